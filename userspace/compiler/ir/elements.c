/* SPDX-License-Identifier: MIT */
/* Single elements of constants. The host is little-endian, as the chip is. */
#include "compiler/ir/elements.h"

#include <math.h>
#include <string.h>

/* The two 16-bit formats differ only in where the exponent ends. */
static int mantissa_bits(enum vtpu_type element)
{
    return element == VTPU_F16 ? 10 : 7;
}

static double widen(uint16_t bits, int mantissa)
{
    int top = (1 << (15 - mantissa)) - 1;
    int exponent = (bits >> mantissa) & top;
    int fraction = bits & ((1 << mantissa) - 1);
    double magnitude;

    if (exponent == top)
        magnitude = fraction ? NAN : INFINITY;
    else if (exponent == 0)
        magnitude = ldexp(fraction, 1 - top / 2 - mantissa);
    else
        magnitude = ldexp(fraction + (1 << mantissa), exponent - top / 2 - mantissa);
    return bits >> 15 ? -magnitude : magnitude;
}

static uint16_t narrow(double value, int mantissa)
{
    int top = (1 << (15 - mantissa)) - 1;
    int sign = signbit(value) ? 0x8000 : 0;
    int infinity = top << mantissa;
    double magnitude = fabs(value);

    if (isnan(value))
        return (uint16_t)(sign | infinity | 1 << (mantissa - 1));
    if (magnitude >= ldexp(1, top / 2 + 1))
        return (uint16_t)(sign | infinity);

    int lowest = 1 - top / 2;
    int exponent = magnitude < ldexp(1, lowest) ? lowest : ilogb(magnitude);
    int significand = (int)nearbyint(ldexp(magnitude, mantissa - exponent));

    /* The significand's leading one, and any carry from rounding, add to the exponent. */
    return (uint16_t)(sign | (((exponent - lowest) << mantissa) + significand));
}

int64_t ir_load_int(enum vtpu_type element, const void *from)
{
    int spare = 64 - 8 * ir_element_bytes(element);
    uint64_t bits = 0;

    memcpy(&bits, from, (size_t)ir_element_bytes(element));
    return ir_element_is(element, IR_TYPES_SIGNED) ? (int64_t)(bits << spare) >> spare
                                                   : (int64_t)bits;
}

double ir_load_real(enum vtpu_type element, const void *from)
{
    float single;
    double wide;

    switch (ir_real_element(element)) {
    case VTPU_F16:
    case VTPU_BF16:
        return widen((uint16_t)ir_load_int(element, from), mantissa_bits(element));
    case VTPU_F32:
        memcpy(&single, from, sizeof(single));
        return single;
    case VTPU_F64:
        memcpy(&wide, from, sizeof(wide));
        return wide;
    case VTPU_U64:
        return (double)(uint64_t)ir_load_int(element, from);
    default:
        return (double)ir_load_int(element, from);
    }
}

void ir_store_int(enum vtpu_type element, void *to, int64_t value)
{
    if (ir_element_is(element, IR_TYPES_INEXACT)) {
        ir_store_real(element, to, (double)value);
        return;
    }
    if (element == VTPU_PRED)
        value = value != 0;
    memcpy(to, &value, (size_t)ir_element_bytes(element));
}

void ir_store_real(enum vtpu_type element, void *to, double value)
{
    memset(to, 0, (size_t)ir_element_bytes(element));
    switch (ir_real_element(element)) {
    case VTPU_F16:
    case VTPU_BF16:
        memcpy(to, &(uint16_t){narrow(value, mantissa_bits(element))}, sizeof(uint16_t));
        break;
    case VTPU_F32:
        memcpy(to, &(float){(float)value}, sizeof(float));
        break;
    case VTPU_F64:
        memcpy(to, &value, sizeof(value));
        break;
    default:
        ir_store_int(element, to, fabs(value) < 0x1p63 ? (int64_t)value : 0);
    }
}

struct ir_dense ir_preds_of_bits(struct arena *arena, const struct ir_type *type, const void *bits)
{
    struct ir_dense packed = {type, bits, .form = IR_DENSE_BITS};
    int64_t count = ir_element_count(type);

    if (count > IR_MOST_UNPACKED)
        return packed;

    uint8_t *preds = arena_alloc(arena, (size_t)count);

    for (int64_t i = 0; i < count; i++)
        preds[i] = *(const uint8_t *)ir_dense_at(&packed, i);
    return (struct ir_dense){type, preds};
}

const void *ir_preds_of_bytes(struct arena *arena, const void *bytes, size_t count)
{
    const uint8_t *from = bytes;
    uint8_t seen = 0;

    for (size_t i = 0; i < count; i++)
        seen |= from[i];
    if (seen <= 1)
        return bytes;

    uint8_t *preds = arena_alloc(arena, count);

    for (size_t i = 0; i < count; i++)
        preds[i] = from[i] != 0;
    return preds;
}

const void *ir_dense_at(const struct ir_dense *dense, int64_t index)
{
    static const uint8_t preds[] = {0, 1};
    const uint8_t *data = dense->data;

    if (dense->splat)
        return data;
    if (dense->form == IR_DENSE_BITS)
        return &preds[data[index / 8] >> index % 8 & 1];
    return data +
           index * ir_element_bytes(dense->type->element) * (dense->form == IR_DENSE_PART ? 2 : 1);
}

int64_t ir_dense_int(const struct ir_dense *dense, int64_t index)
{
    return ir_load_int(dense->type->element, ir_dense_at(dense, index));
}

double ir_dense_real(const struct ir_dense *dense, int64_t index)
{
    return ir_load_real(dense->type->element, ir_dense_at(dense, index));
}

const struct ir_dense *ir_constant_of(const struct ir_value *value)
{
    return ir_defined_by(value, IR_CONSTANT) ? ir_dense(value->op, IR_ATTR_VALUE) : NULL;
}

bool ir_constant_int(const struct ir_value *value, int64_t *out_integer)
{
    const struct ir_dense *dense = ir_constant_of(value);

    if (!dense || dense->type->rank || !ir_element_is(dense->type->element, IR_TYPES_BITS))
        return false;
    *out_integer = ir_dense_int(dense, 0);
    return true;
}

/* `order` is negative, zero or positive, as from strcmp(). */
static bool holds(const struct ir_op *compare, int order)
{
    switch (ir_int(compare, IR_ATTR_COMPARISON_DIRECTION)) {
    case IR_EQ:
        return order == 0;
    case IR_NE:
        return order != 0;
    case IR_GE:
        return order >= 0;
    case IR_GT:
        return order > 0;
    case IR_LE:
        return order <= 0;
    default:
        return order < 0;
    }
}

static bool evaluate_integers(const struct ir_op *op, enum vtpu_type element, int64_t x, int64_t y,
                              uint64_t *out)
{
    bool is_signed = ir_element_is(element, IR_TYPES_SIGNED);
    uint64_t width = 8 * (uint64_t)ir_element_bytes(element);
    uint64_t a = (uint64_t)x;
    uint64_t b = (uint64_t)y;
    int order = is_signed ? (x > y) - (x < y) : (a > b) - (a < b);
    bool divides = y != 0 && !(is_signed && y == -1);

    switch (op->code) {
    case IR_ADD:
        *out = a + b;
        return true;
    case IR_SUBTRACT:
        *out = a - b;
        return true;
    case IR_MULTIPLY:
        *out = a * b;
        return true;
    case IR_DIVIDE:
        *out = !divides ? 0 : is_signed ? (uint64_t)(x / y) : a / b;
        return divides;
    case IR_REMAINDER:
        *out = !divides ? 0 : is_signed ? (uint64_t)(x % y) : a % b;
        return divides;
    case IR_MAXIMUM:
        *out = order > 0 ? a : b;
        return true;
    case IR_MINIMUM:
        *out = order < 0 ? a : b;
        return true;
    case IR_AND:
        *out = a & b;
        return true;
    case IR_OR:
        *out = a | b;
        return true;
    case IR_XOR:
        *out = a ^ b;
        return true;
    case IR_NOT:
        *out = element == VTPU_PRED ? !a : ~a;
        return true;
    case IR_NEGATE:
        *out = -a;
        return true;
    case IR_ABS:
        *out = x < 0 ? -a : a;
        return true;
    case IR_SIGN:
        *out = (uint64_t)(int64_t)((x > 0) - (x < 0));
        return true;
    case IR_SHIFT_LEFT:
        *out = b < width ? a << b : 0;
        return true;
    case IR_SHIFT_RIGHT_LOGICAL:
        *out = b < width ? a << (64 - width) >> (64 - width) >> b : 0;
        return true;
    case IR_COMPARE:
        *out = holds(op, order);
        return true;
    default:
        return false;
    }
}

/* A double holds more than twice a float's digits, so rounding to it first changes nothing. */
static bool evaluate_floats(const struct ir_op *op, double x, double y, double *out)
{
    switch (op->code) {
    case IR_ADD:
        *out = x + y;
        return true;
    case IR_SUBTRACT:
        *out = x - y;
        return true;
    case IR_MULTIPLY:
        *out = x * y;
        return true;
    case IR_DIVIDE:
        *out = x / y;
        return true;
    case IR_NEGATE:
        *out = -x;
        return true;
    case IR_ABS:
        *out = fabs(x);
        return true;
    case IR_COMPARE:
        *out = holds(op, (x > y) - (x < y));
        return ir_int(op, IR_ATTR_COMPARE_TYPE) == IR_COMPARE_FLOAT;
    default:
        return false;
    }
}

static bool convert(enum vtpu_type from, const void *operand, enum vtpu_type to, void *result)
{
    double value = ir_load_real(from, operand);

    if (ir_element_is(from, IR_TYPES_BITS) && ir_element_is(to, IR_TYPES_BITS)) {
        ir_store_int(to, result, ir_load_int(from, operand));
        return true;
    }
    if (isnan(value))
        return false;
    if (to == VTPU_PRED) {
        ir_store_int(to, result, value != 0);
        return true;
    }
    ir_store_real(to, result, value);
    if (ir_element_is(to, IR_TYPES_INTEGER))
        return ir_load_real(to, result) == trunc(value);
    /* What is left is where rounding once and rounding twice could differ. */
    if (ir_element_is(from, IR_TYPES_BITS) && fabs(value) >= 0x1p53)
        return false;
    return ir_element_bytes(to) >= 4 || (double)(float)value == value;
}

bool ir_evaluate(const struct ir_op *op, const void *const *operands, void *out_result)
{
    enum vtpu_type from = op->operands[0]->type->element;
    enum vtpu_type to = op->results[0]->type->element;
    size_t bytes = (size_t)ir_element_bytes(to);
    const void *second = operands[op->operand_count > 1];

    if (op->code == IR_SELECT) {
        memcpy(out_result, operands[ir_load_int(from, operands[0]) ? 1 : 2], bytes);
        return true;
    }
    if (ir_element_is(from, IR_TYPES_COMPLEX) || ir_element_is(to, IR_TYPES_COMPLEX))
        return false;
    if (op->code == IR_CONVERT)
        return convert(from, operands[0], to, out_result);
    if (op->code == IR_BITCAST_CONVERT) {
        if (ir_element_bytes(from) != ir_element_bytes(to))
            return false;
        memcpy(out_result, operands[0], bytes);
        return true;
    }
    if (ir_element_is(from, IR_TYPES_BITS)) {
        uint64_t bits;

        if (!evaluate_integers(op, from, ir_load_int(from, operands[0]), ir_load_int(from, second),
                               &bits))
            return false;
        ir_store_int(to, out_result, (int64_t)bits);
        return true;
    }

    double x = ir_load_real(from, operands[0]);
    double y = ir_load_real(from, second);
    double value = 0;

    if (isnan(x) || isnan(y) || !evaluate_floats(op, x, y, &value) || isnan(value))
        return false;
    ir_store_real(to, out_result, value);
    return true;
}
