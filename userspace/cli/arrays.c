// SPDX-License-Identifier: MIT
// Between NumPy's arrays and the chip's shapes.
#include "cli/arrays.h"

#include "cli/messages.h"
#include "cli/npy.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>

_Static_assert(NPY_MAX_RANK == VTPU_MODULE_MAX_RANK, "a file's shape is always an argument's");

enum {
    PRINTED_ELEMENTS = 8
};

static const struct {
    char kind;
    const char *name; // in Python
} NUMPY_TYPES[] = {
    [VTPU_PRED] = {'b', "bool"},       [VTPU_S8] = {'i', "int8"},
    [VTPU_S16] = {'i', "int16"},       [VTPU_S32] = {'i', "int32"},
    [VTPU_S64] = {'i', "int64"},       [VTPU_U8] = {'u', "uint8"},
    [VTPU_U16] = {'u', "uint16"},      [VTPU_U32] = {'u', "uint32"},
    [VTPU_U64] = {'u', "uint64"},      [VTPU_F16] = {'f', "float16"},
    [VTPU_F32] = {'f', "float32"},     [VTPU_F64] = {'f', "float64"},
    [VTPU_BF16] = {'V', "bfloat16"},   [VTPU_C64] = {'c', "complex64"},
    [VTPU_C128] = {'c', "complex128"},
};

static enum vtpu_type type_of(const struct npy_array *npy)
{
    for (size_t type = 0; type < sizeof(NUMPY_TYPES) / sizeof(*NUMPY_TYPES); type++)
        if (NUMPY_TYPES[type].kind == npy->kind && vtpu_type_size(type) == npy->item_size)
            return type;
    return VTPU_TYPE_INVALID;
}

bool array_read(struct array *out_array, size_t index, const char *path)
{
    FILE *file = strcmp(path, "-") == 0 ? stdin : fopen(path, "re");
    if (!file)
        return fail("argument %zu: cannot open %s: %s", index, path, strerror(errno));
    struct npy_array npy;
    char error[NPY_ERROR_SIZE];
    bool ok = npy_read(file, &npy, error);
    if (file != stdin)
        fclose(file);
    if (!ok)
        return fail("argument %zu: cannot read %s: %s", index, path, error);
    vtpu_shape shape = {type_of(&npy), 1, .dims = {(int64_t)(npy.size / npy.item_size)}};
    if (npy.rank <= VTPU_MAX_RANK) {
        shape.rank = (int32_t)npy.rank;
        memcpy(shape.dims, npy.dims, sizeof(shape.dims));
    }
    *out_array = (struct array){shape, npy.data, npy.size, npy.rank};
    memcpy(out_array->dims, npy.dims, sizeof(npy.dims));
    return true;
}

void array_take_dims(struct array *array)
{
    array->rank = (size_t)array->shape.rank;
    memcpy(array->dims, array->shape.dims, sizeof(array->shape.dims));
}

bool array_write(const struct array *array, FILE *file)
{
    struct npy_array npy = {
        .kind = NUMPY_TYPES[array->shape.type].kind,
        .item_size = vtpu_type_size(array->shape.type),
        .rank = array->rank,
        .data = array->data,
        .size = array->size,
    };
    memcpy(npy.dims, array->dims, sizeof(npy.dims));
    return npy_write(file, &npy);
}

static double half_value(uint16_t bits)
{
    int exponent = bits >> 10 & 31, fraction = bits & 1023;
    double size = exponent == 31 ? (fraction ? NAN : INFINITY)
                  : exponent     ? ldexp(1024 + fraction, exponent - 25)
                                 : ldexp(fraction, -24);
    return bits >> 15 ? -size : size;
}

static void print_element(enum vtpu_type type, const void *element)
{
    union {
        uint64_t bits;
        float floats[2];
        double doubles[2];
    } value = {.doubles = {0, 0}};
    size_t size = vtpu_type_size(type);
    memcpy(&value, element, size);
    if (type == VTPU_BF16)
        value.bits <<= 16;
    int spare_bits = 64 - 8 * (int)size;

    if (type == VTPU_PRED)
        fputs(value.bits ? "true" : "false", stdout);
    else if (NUMPY_TYPES[type].kind == 'i')
        printf("%" PRId64, (int64_t)(value.bits << spare_bits) >> spare_bits);
    else if (NUMPY_TYPES[type].kind == 'u')
        printf("%" PRIu64, value.bits);
    else if (type == VTPU_C64)
        printf("%g%+gj", value.floats[0], value.floats[1]);
    else if (type == VTPU_C128)
        printf("%g%+gj", value.doubles[0], value.doubles[1]);
    else if (type == VTPU_F16)
        printf("%g", half_value((uint16_t)value.bits));
    else
        printf("%g", type == VTPU_F64 ? value.doubles[0] : value.floats[0]);
}

void array_print(const struct array *array)
{
    size_t item_size = vtpu_type_size(array->shape.type);
    size_t count = array->size / item_size;
    printf("%s[", vtpu_type_name(array->shape.type));
    for (size_t d = 0; d < array->rank; d++)
        printf("%s%" PRId64, d ? "," : "", array->dims[d]);
    putchar(']');
    for (size_t i = 0; i < count && i < PRINTED_ELEMENTS; i++) {
        putchar(' ');
        print_element(array->shape.type, (const char *)array->data + i * item_size);
    }
    puts(count > PRINTED_ELEMENTS ? " ..." : "");
}

static bool find_difference(const vtpu_shape *given, const vtpu_shape *expected, char *text,
                            size_t size)
{
    if (given->type != expected->type)
        return snprintf(text, size, "it holds %s; convert it with .astype(%s.%s) before saving it",
                        NUMPY_TYPES[given->type].name,
                        expected->type == VTPU_BF16 ? "ml_dtypes" : "numpy",
                        expected->type == VTPU_PRED ? "bool_" : NUMPY_TYPES[expected->type].name);
    if (given->rank != expected->rank)
        return snprintf(text, size, "its rank is %d, and not %d", given->rank, expected->rank);
    for (int d = 0; d < given->rank; d++) {
        bool is_bound = expected->dynamic >> d & 1;
        if (is_bound ? given->dims[d] > expected->dims[d] : given->dims[d] != expected->dims[d])
            return snprintf(text, size, "dimension %d has size %" PRId64 ", %s %" PRId64, d,
                            given->dims[d], is_bound ? "over the bound of" : "and not",
                            expected->dims[d]);
    }
    return false;
}

bool array_fits(const char *subject, const vtpu_shape *given, const vtpu_shape *expected)
{
    char difference[128], came[VTPU_SHAPE_TEXT_SIZE], wanted[VTPU_SHAPE_TEXT_SIZE];
    if (!find_difference(given, expected, difference, sizeof(difference)))
        return true;
    return fail("%s is %s, and the program expects %s: %s", subject,
                vtpu_shape_format(given, NULL, came), vtpu_shape_format(expected, NULL, wanted),
                difference);
}
