/* SPDX-License-Identifier: MIT */
/* Arithmetic on indices: each function works out a range and a line, then builds what it must. */
#include "compiler/lower/index.h"

#include <math.h>

/*
 * Lines are kept only while their terms stay below LINE_LIMIT, where a double's rounding errors
 * are far smaller than LINE_SLACK.
 */
#define LINE_LIMIT 0x1p32
#define LINE_SLACK 0x1p-8

static int64_t least(int64_t x, int64_t y)
{
    return x < y ? x : y;
}

static int64_t greatest(int64_t x, int64_t y)
{
    return x > y ? x : y;
}

static struct index_line flat_line(int64_t min, int64_t max)
{
    return (struct index_line){.low = (double)min, .high = (double)max};
}

/* Stands for "no line is known": it is past the limit. */
static const struct index_line no_line = {.low = -4 * LINE_LIMIT, .high = 4 * LINE_LIMIT};

static bool line_is_usable(const struct index_line *line)
{
    double base = fmax(fabs((double)line->base_min), fabs((double)line->base_max));

    return fabs(line->slope) * base < LINE_LIMIT && fabs(line->low) < LINE_LIMIT &&
           fabs(line->high) < LINE_LIMIT;
}

static struct index_line scaled_line(struct index_line line, double factor)
{
    double low = line.low * factor, high = line.high * factor;

    if (!line_is_usable(&line))
        return no_line;
    line.slope *= factor;
    line.low = fmin(low, high);
    line.high = fmax(low, high);
    return line;
}

static struct index_line line_sum(struct index_line x, struct index_line y)
{
    struct index_line sum = x.base ? x : y;

    if ((x.base && y.base && x.base != y.base) || !line_is_usable(&x) || !line_is_usable(&y))
        return no_line;
    sum.slope = x.slope + y.slope;
    sum.low = x.low + y.low;
    sum.high = x.high + y.high;
    if (sum.slope == 0)
        sum.base = NULL;
    return sum;
}

/* A line that holds for a value that is either x or y. */
static struct index_line line_hull(struct index_line x, struct index_line y)
{
    if (x.base != y.base || x.slope != y.slope)
        return no_line;
    x.low = fmin(x.low, y.low);
    x.high = fmax(x.high, y.high);
    return x;
}

/* The range and line of a value that is not built yet, each tightened by the other. */
static struct index outcome(int64_t min, int64_t max, struct index_line line)
{
    if (line_is_usable(&line)) {
        double first = line.slope * (double)line.base_min;
        double last = line.slope * (double)line.base_max;

        min = greatest(min, (int64_t)ceil(fmin(first, last) + line.low - LINE_SLACK));
        max = least(max, (int64_t)floor(fmax(first, last) + line.high + LINE_SLACK));
        if (!line.base)
            line = flat_line(min, max);
    }
    return (struct index){.min = min, .max = max, .line = line};
}

/* Gives an outcome its value. One that follows no line becomes the base of its own. */
static struct index with_value(struct index result, struct ir_value *value)
{
    int64_t constant;

    if (ir_constant_int(value, &constant))
        return index_constant(constant);
    if (!line_is_usable(&result.line))
        result.line = (struct index_line){value, result.min, result.max, 1, 0, 0};
    result.value = value;
    return result;
}

static struct index build(struct ir_builder *b, enum ir_opcode code, struct index x, struct index y,
                          struct index result)
{
    if (result.min >= result.max)
        return index_constant(result.max);

    struct ir_value *left = index_value(b, x);

    return with_value(result, ir_binary(b, code, left, index_value(b, y)));
}

/* The outcome of arithmetic that may wrap. */
static struct index anything(void)
{
    return outcome(INT64_MIN, INT64_MAX, no_line);
}

struct index index_constant(int64_t constant)
{
    return (struct index){NULL, constant, constant, flat_line(constant, constant)};
}

struct index index_in_range(struct ir_value *value, int64_t min, int64_t max)
{
    return min == max ? index_constant(min) : with_value(outcome(min, max, no_line), value);
}

void index_type_range(enum vtpu_type element, int64_t *out_min, int64_t *out_max)
{
    int bits = 8 * ir_element_bytes(element);
    bool is_signed = ir_element_is(element, IR_TYPES_SIGNED);

    if (element == VTPU_PRED)
        *out_max = 1;
    else
        *out_max = bits == 64 ? INT64_MAX : (INT64_C(1) << (bits - is_signed)) - 1;
    *out_min = is_signed ? -*out_max - 1 : 0;
}

struct index index_of_scalar(struct ir_builder *b, struct ir_value *scalar)
{
    int64_t min, max;

    index_type_range(scalar->type->element, &min, &max);
    if (scalar->type->element == VTPU_U64)
        scalar = ir_min(b, scalar, ir_int_like(b, scalar, INT64_MAX));
    return index_in_range(ir_convert(b, scalar, VTPU_S64), min, max);
}

struct index index_of_dim(struct ir_dim dim)
{
    if (!dim.size)
        return index_constant(dim.bound);
    /* Even a size that can be told stays a value, so that index_dim() gives `dim` back. */
    return (struct index){dim.size, 0, dim.bound, {dim.size, 0, dim.bound, 1, 0, 0}};
}

struct index index_narrow(struct index x, int64_t min, int64_t max)
{
    /* Ranges that do not meet describe code that never runs: any value in min..max will do. */
    x.min = least(greatest(x.min, min), max);
    x.max = greatest(least(x.max, max), min);
    if (x.min == x.max)
        return index_constant(x.min);
    if (x.line.base == x.value) {
        x.line.base_min = x.min;
        x.line.base_max = x.max;
    }
    return x;
}

struct ir_value *index_value(struct ir_builder *b, struct index x)
{
    return x.value ? x.value : ir_index(b, x.min);
}

struct ir_offset index_offset(struct index x)
{
    return (struct ir_offset){x.value ? 0 : x.min, x.value};
}

struct ir_dim index_dim(struct index size)
{
    return (struct ir_dim){greatest(size.max, 0), size.value};
}

static struct index difference(struct index x, struct index y)
{
    int64_t min, max;

    if (x.value && x.value == y.value)
        return index_constant(0);
    if (__builtin_sub_overflow(x.min, y.max, &min) || __builtin_sub_overflow(x.max, y.min, &max))
        return anything();
    return outcome(min, max, line_sum(x.line, scaled_line(y.line, -1)));
}

bool index_proves(enum ir_direction direction, struct index x, struct index y)
{
    switch (direction) {
    case IR_EQ:
        return index_proves(IR_LE, x, y) && index_proves(IR_LE, y, x);
    case IR_NE:
        return index_proves(IR_LT, x, y) || index_proves(IR_LT, y, x);
    case IR_GE:
        return index_proves(IR_LE, y, x);
    case IR_GT:
        return index_proves(IR_LT, y, x);
    case IR_LE:
        return x.max <= y.min || ((x.value || y.value) && difference(x, y).max <= 0);
    case IR_LT:
        return x.max < y.min || ((x.value || y.value) && difference(x, y).max < 0);
    }
    return false;
}

struct index index_add(struct ir_builder *b, struct index x, struct index y)
{
    int64_t min, max;

    if (index_is(x, 0) || index_is(y, 0))
        return index_is(y, 0) ? x : y;
    if (__builtin_add_overflow(x.min, y.min, &min) || __builtin_add_overflow(x.max, y.max, &max))
        return build(b, IR_ADD, x, y, anything());
    return build(b, IR_ADD, x, y, outcome(min, max, line_sum(x.line, y.line)));
}

struct index index_sub(struct ir_builder *b, struct index x, struct index y)
{
    return index_is(y, 0) ? x : build(b, IR_SUBTRACT, x, y, difference(x, y));
}

struct index index_mul(struct ir_builder *b, struct index x, struct index y)
{
    int64_t min = INT64_MAX, max = INT64_MIN;
    struct index_line line = no_line;

    if (index_is(x, 1) || index_is(y, 1))
        return index_is(y, 1) ? x : y;
    for (int corner = 0; corner < 4; corner++) {
        int64_t product;

        if (__builtin_mul_overflow(corner & 1 ? x.min : x.max, corner & 2 ? y.min : y.max,
                                   &product))
            return build(b, IR_MULTIPLY, x, y, anything());
        min = least(min, product);
        max = greatest(max, product);
    }
    if (!x.value)
        line = scaled_line(y.line, (double)x.min);
    else if (!y.value)
        line = scaled_line(x.line, (double)y.min);
    return build(b, IR_MULTIPLY, x, y, outcome(min, max, line));
}

struct index index_div(struct ir_builder *b, struct index x, struct index y)
{
    struct index_line line = no_line;

    if (index_is(y, 1))
        return x;
    /* Division by 0 gives -1, and by a negative number no more than x's magnitude. */
    if (y.min <= 0) {
        if (x.min == INT64_MIN)
            return build(b, IR_DIVIDE, x, y, anything());

        int64_t magnitude = greatest(greatest(x.max, -x.min), 1);

        return build(b, IR_DIVIDE, x, y, outcome(-magnitude, magnitude, no_line));
    }
    if (!y.value) {
        double lost = 1 - 1 / (double)y.min;

        line = scaled_line(x.line, 1 / (double)y.min);
        line.low -= x.max > 0 ? lost : 0;
        line.high += x.min < 0 ? lost : 0;
    }
    return build(
        b, IR_DIVIDE, x, y,
        outcome(least(x.min / y.min, x.min / y.max), greatest(x.max / y.min, x.max / y.max), line));
}

struct index index_rem(struct ir_builder *b, struct index x, struct index y)
{
    /* A remainder has x's sign and at most its magnitude, even when y is 0. */
    int64_t min = least(x.min, 0), max = greatest(x.max, 0);

    if (y.min > 0) {
        min = greatest(min, 1 - y.max);
        max = least(max, y.max - 1);
    }
    return build(b, IR_REMAINDER, x, y, outcome(min, max, flat_line(min, max)));
}

struct index index_min(struct ir_builder *b, struct index x, struct index y)
{
    if (index_proves(IR_LE, x, y))
        return x;
    if (index_proves(IR_LE, y, x))
        return y;
    return build(b, IR_MINIMUM, x, y,
                 outcome(least(x.min, y.min), least(x.max, y.max), line_hull(x.line, y.line)));
}

struct index index_max(struct ir_builder *b, struct index x, struct index y)
{
    if (index_proves(IR_GE, x, y))
        return x;
    if (index_proves(IR_GE, y, x))
        return y;
    return build(
        b, IR_MAXIMUM, x, y,
        outcome(greatest(x.min, y.min), greatest(x.max, y.max), line_hull(x.line, y.line)));
}

struct index index_compare(struct ir_builder *b, enum ir_direction direction, struct index x,
                           struct index y)
{
    static const enum ir_direction opposite[] = {[IR_EQ] = IR_NE, [IR_NE] = IR_EQ, [IR_GE] = IR_LT,
                                                 [IR_GT] = IR_LE, [IR_LE] = IR_GT, [IR_LT] = IR_GE};

    if (index_proves(direction, x, y))
        return index_constant(1);
    if (index_proves(opposite[direction], x, y))
        return index_constant(0);

    struct ir_value *left = index_value(b, x);
    struct ir_value *pred = ir_compare(b, direction, left, index_value(b, y));

    return with_value(outcome(0, 1, flat_line(0, 1)), ir_convert(b, pred, VTPU_S64));
}

struct ir_value *index_pred(struct ir_builder *b, struct index condition)
{
    struct ir_value *value = index_value(b, condition);
    const struct ir_op *convert = ir_defined_by(value, IR_CONVERT);

    if (convert && convert->operands[0]->type->element == VTPU_PRED)
        return convert->operands[0];
    return ir_convert(b, value, VTPU_PRED);
}

struct index index_select(struct ir_builder *b, struct index condition, struct index on_true,
                          struct index on_false)
{
    if (!condition.value)
        return condition.min ? on_true : on_false;
    if (index_proves(IR_EQ, on_true, on_false))
        return on_true;

    struct ir_value *pred = index_pred(b, condition);
    struct ir_value *first = index_value(b, on_true);
    struct ir_value *value = ir_select(b, pred, first, index_value(b, on_false));

    return with_value(outcome(least(on_true.min, on_false.min), greatest(on_true.max, on_false.max),
                              line_hull(on_true.line, on_false.line)),
                      value);
}

struct index index_plus(struct ir_builder *b, struct index x, int64_t constant)
{
    return index_add(b, x, index_constant(constant));
}

struct index index_positive(struct ir_builder *b, struct index x)
{
    return index_max(b, x, index_constant(0));
}

struct index index_clamp(struct ir_builder *b, struct index x, struct index limit)
{
    return index_positive(b, index_min(b, x, limit));
}

struct index index_steps(struct ir_builder *b, struct index extent, struct index step)
{
    struct index rounded_up = index_add(b, extent, index_plus(b, step, -1));
    struct index count = index_div(b, index_positive(b, rounded_up), step);

    return index_narrow(count, 0, greatest(extent.max, 0));
}

struct index index_dilate(struct ir_builder *b, struct index count, struct index step)
{
    if (index_is(step, 1))
        return count;

    struct index last = index_mul(b, index_plus(b, count, -1), step);

    return index_positive(b, index_plus(b, last, 1));
}

struct index index_product(struct ir_builder *b, int count, const struct ir_dim *dims)
{
    struct index product = index_constant(1);

    for (int d = 0; d < count; d++)
        product = index_mul(b, product, index_of_dim(dims[d]));
    return product;
}

struct index index_highest_bit(struct ir_builder *b, struct index x)
{
    struct ir_value *zeros = ir_unary(b, IR_COUNT_LEADING_ZEROS, index_value(b, x));

    return index_in_range(ir_sub(b, ir_index(b, 63), zeros), -1, 62);
}

struct index index_power_of_2(struct ir_builder *b, struct index exponent, int64_t most)
{
    struct ir_value *one = ir_index(b, 1);

    return index_in_range(ir_binary(b, IR_SHIFT_LEFT, one, index_value(b, exponent)), 1, most);
}
