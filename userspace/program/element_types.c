/* SPDX-License-Identifier: MIT */
#include "program/element_types.h"

#include <math.h>
#include <string.h>

#include <vtpu/isa.h>

const vtpu_type_info element_types[ELEMENT_TYPE_LIMIT] = {
#define ELEMENT_TYPE(type, name, mlir, numpy, kind, bits, fraction, part, xla) \
    [VTPU_##type] = {name, mlir, numpy, VTPU_KIND_##kind, bits, fraction, VTPU_##part, xla, true},
#define UNSUPPORTED_TYPE(number, name, mlir, numpy, kind, bits, fraction) \
    [number] = {name, mlir, numpy, VTPU_KIND_##kind, bits, fraction},
#include "program/element_types.def"
#undef ELEMENT_TYPE
#undef UNSUPPORTED_TYPE
};

/* The chip's types are the real ones here, so that a cast turns one enum into the other. */
enum {
#define ELEMENT_TYPE(type, name, mlir, numpy, kind, bits, ...) BITS_OF_##type = (bits),
#define UNSUPPORTED_TYPE(...)
#include "program/element_types.def"
};
#define X(type, number, name, bytes, class) \
    _Static_assert(VTPU_##type == (number) && BITS_OF_##type == 8 * (bytes), "as on the chip");
VTPU_ISA_TYPES(X)
#undef X

const vtpu_type_info *vtpu_type_describe(int32_t number)
{
    bool is_type = number >= 0 && number < ELEMENT_TYPE_LIMIT && element_types[number].name;

    return is_type ? &element_types[number] : NULL;
}

const char *vtpu_type_name(enum vtpu_type type)
{
    return vtpu_type_size(type) ? element_types[type].name : "invalid";
}

size_t vtpu_type_size(enum vtpu_type type)
{
    const vtpu_type_info *info = vtpu_type_describe((int32_t)type);

    return info && info->is_supported ? (size_t)info->bits / 8 : 0;
}

enum vtpu_type element_type_in_mlir(const char *name, size_t length)
{
    for (int type = 0; type < ELEMENT_TYPE_LIMIT; type++) {
        const vtpu_type_info *info = &element_types[type];

        if (info->is_supported && strlen(info->mlir_name) == length &&
            memcmp(info->mlir_name, name, length) == 0)
            return type;
    }
    return VTPU_TYPE_INVALID;
}

enum vtpu_type element_type_of_kind(enum vtpu_type_kind kind, int bits)
{
    for (int type = 0; type < ELEMENT_TYPE_LIMIT; type++) {
        const vtpu_type_info *info = &element_types[type];

        if (info->is_supported && info->kind == kind && info->bits == bits)
            return type;
    }
    return VTPU_TYPE_INVALID;
}

/* The exponent field of an infinity or a NaN, in a float that is laid out as IEEE 754 has it. */
static int top_exponent(const vtpu_type_info *info)
{
    return (1 << (info->bits - 1 - info->fraction_bits)) - 1;
}

/* Decodes a float that is narrower than f32. */
static double widen(const vtpu_type_info *info, int bits)
{
    int top = top_exponent(info), width = info->fraction_bits;
    int exponent = (bits >> width) & top;
    int fraction = bits & ((1 << width) - 1);
    double magnitude;

    if (exponent == top)
        magnitude = fraction ? NAN : INFINITY;
    else if (exponent == 0)
        magnitude = ldexp(fraction, 1 - top / 2 - width);
    else
        magnitude = ldexp(fraction + (1 << width), exponent - top / 2 - width);
    return bits >> (info->bits - 1) ? -magnitude : magnitude;
}

/* Encodes a float that is narrower than f32, with one rounding. */
static int narrow(const vtpu_type_info *info, double value)
{
    int top = top_exponent(info), width = info->fraction_bits;
    int sign = signbit(value) ? 1 << (info->bits - 1) : 0;
    int infinity = top << width;
    double magnitude = fabs(value);

    if (isnan(value))
        return sign | infinity | 1 << (width - 1);
    if (magnitude >= ldexp(1, top / 2 + 1))
        return sign | infinity;

    int lowest = 1 - top / 2;
    int exponent = magnitude < ldexp(1, lowest) ? lowest : ilogb(magnitude);
    int significand = (int)nearbyint(ldexp(magnitude, width - exponent));

    /* The significand's leading one, and any carry from rounding, add to the exponent. */
    return sign | (((exponent - lowest) << width) + significand);
}

int64_t element_load_int(enum vtpu_type type, const void *from)
{
    int spare = 64 - element_types[type].bits;
    uint64_t bits = 0;

    memcpy(&bits, from, vtpu_type_size(type));
    return element_types[type].kind == VTPU_KIND_SIGNED ? (int64_t)(bits << spare) >> spare
                                                        : (int64_t)bits;
}

double element_load_real(enum vtpu_type type, const void *from)
{
    enum vtpu_type part = element_types[type].part;
    float single;
    double wide;

    if (part == VTPU_F32) {
        memcpy(&single, from, sizeof(single));
        return single;
    }
    if (part == VTPU_F64) {
        memcpy(&wide, from, sizeof(wide));
        return wide;
    }

    int64_t bits = element_load_int(type, from);

    if (element_types[type].kind == VTPU_KIND_FLOAT)
        return widen(&element_types[type], (int)bits);
    return type == VTPU_U64 ? (double)(uint64_t)bits : (double)bits;
}

void element_store_int(enum vtpu_type type, void *to, int64_t value)
{
    if (element_types[type].kind & (VTPU_KIND_FLOAT | VTPU_KIND_COMPLEX)) {
        element_store_real(type, to, (double)value);
        return;
    }
    if (type == VTPU_PRED)
        value = value != 0;
    memcpy(to, &value, vtpu_type_size(type));
}

void element_store_real(enum vtpu_type type, void *to, double value)
{
    enum vtpu_type part = element_types[type].part;

    memset(to, 0, vtpu_type_size(type));
    if (part == VTPU_F32)
        memcpy(to, &(float){(float)value}, sizeof(float));
    else if (part == VTPU_F64)
        memcpy(to, &value, sizeof(value));
    else if (element_types[type].kind == VTPU_KIND_FLOAT)
        memcpy(to, &(int){narrow(&element_types[type], value)}, vtpu_type_size(type));
    else
        element_store_int(type, to, fabs(value) < 0x1p63 ? (int64_t)value : 0);
}
