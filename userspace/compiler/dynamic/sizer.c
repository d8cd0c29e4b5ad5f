/* SPDX-License-Identifier: MIT */
/* Requiring things of sizes, and giving results their types. */
#include "compiler/dynamic/sizer.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#define MESSAGE_SIZE 256

struct index sizer_size(struct sizer *s, struct ir_dim dim)
{
    const struct value_facts *facts = dim.size ? values_find(s->values, dim.size) : NULL;
    struct index size = index_of_dim(dim);

    if (facts && facts->line.base)
        size.line = facts->line;
    return size;
}

struct index sizer_operand_size(struct sizer *s, int operand, int dimension)
{
    return sizer_size(s, s->op->operands[operand]->type->dims[dimension]);
}

/*
 * A size's range may depend on a check that only some paths make. So only its line, which relates
 * it to another value, is recorded.
 */
struct ir_dim sizer_dim(struct sizer *s, struct index size)
{
    if (size.value && size.line.base != size.value)
        values_facts(s->values, size.value)->line = size.line;
    return index_dim(size);
}

const struct index *sizer_integers(struct sizer *s, int operand, int count)
{
    struct ir_value *value = s->op->operands[operand];

    if (!values_can_track(value) || ir_element_count(value->type) != count)
        ir_fail(s->op, VTPU_INVALID_ARGUMENT, "operand %d must hold exactly %d integers, but is %s",
                operand, count, ir_type_name(s->b->module, value->type));
    return values_elements(s->values, value);
}

static _Noreturn void fail_always(struct sizer *s, const char *message, const struct index *values)
{
    char text[2 * MESSAGE_SIZE];
    size_t length = 0;

    for (; *message; message++) {
        if (*message != '{') {
            text[length++] = *message;
            continue;
        }

        struct index x = values[message[1] - '0'];

        length += (size_t)snprintf(text + length, sizeof(text) - length, "%" PRId64, x.min);
        if (x.value)
            length += (size_t)snprintf(text + length, sizeof(text) - length, "..%" PRId64, x.max);
        message += 2;
    }
    ir_fail(s->op, VTPU_INVALID_ARGUMENT, "%.*s", (int)length, text);
}

void sizer_require(struct sizer *s, struct index condition, struct index x, struct index y,
                   const char *format, ...)
{
    char message[MESSAGE_SIZE];
    va_list arguments;

    if (index_is(condition, 1))
        return;

    int prefix = snprintf(message, sizeof(message), "%s: ", ir_op_name(s->op));

    va_start(arguments, format);
    vsnprintf(message + prefix, sizeof(message) - (size_t)prefix, format, arguments);
    va_end(arguments);
    if (index_is(condition, 0))
        fail_always(s, message + prefix, (struct index[]){x, y});

    struct ir_value *values[2];

    values[0] = index_value(s->b, x);
    values[1] = index_value(s->b, y);
    ir_check(s->b, index_pred(s->b, condition), message, 2, values);
}

struct index sizer_at_least(struct sizer *s, struct index x, int64_t min, const char *what,
                            int dimension)
{
    SIZER_COMPARE(s, x, IR_GE, index_constant(min),
                  "the %s in dimension %d is {0}, and must be at least {1}", what, dimension);
    SIZER_COMPARE(s, x, IR_LE, index_constant(INT32_MAX),
                  "the %s in dimension %d is {0}, and must be at most {1}", what, dimension);
    return index_narrow(x, min, INT32_MAX);
}

struct index sizer_divide(struct sizer *s, int operand, int dimension, int64_t parts)
{
    struct index size = sizer_operand_size(s, operand, dimension), divisor = index_constant(parts);
    struct index left = index_rem(s->b, size, divisor);

    sizer_require(s, index_compare(s->b, IR_EQ, left, index_constant(0)), size, divisor,
                  "dimension %d of operand %d has size {0}, which is not a multiple of {1}",
                  dimension, operand);
    return index_div(s->b, size, divisor);
}

static void set_operand_dim(struct sizer *s, int operand, int dimension, struct ir_dim dim)
{
    struct ir_value **x = &s->op->operands[operand];

    if (!ir_same_dim((*x)->type->dims[dimension], dim))
        *x = array_slice(s->b, *x, dimension, index_constant(0), dim, index_constant(1));
}

/* Requires `dim`, which stands for a dimension of `operand`, to equal one of another operand. */
static struct ir_dim meet(struct sizer *s, struct ir_dim dim, int operand, int dimension, int other,
                          int other_dimension)
{
    struct ir_dim theirs = s->op->operands[other]->type->dims[other_dimension];

    if (ir_same_dim(dim, theirs))
        return dim;
    SIZER_COMPARE(s, sizer_size(s, dim), IR_EQ, sizer_size(s, theirs),
                  "dimension %d of operand %d has size {0} and dimension %d of operand %d has "
                  "size {1}, but they must agree",
                  dimension, operand, other_dimension, other);
    return !theirs.size || (dim.size && theirs.bound < dim.bound) ? theirs : dim;
}

void sizer_agree(struct sizer *s, int operand, int dimension, int other, int other_dimension)
{
    struct ir_dim dim = meet(s, s->op->operands[operand]->type->dims[dimension], operand, dimension,
                             other, other_dimension);

    set_operand_dim(s, operand, dimension, dim);
    set_operand_dim(s, other, other_dimension, dim);
}

void sizer_agree_all(struct sizer *s, int first, int count, int except)
{
    struct ir_value *const *operands = s->op->operands;
    int end = first + count;

    while (first < end && operands[first]->type->rank == 0)
        first++;
    for (int d = 0; first < end && d < operands[first]->type->rank; d++) {
        struct ir_dim dim = operands[first]->type->dims[d];

        if (d == except)
            continue;
        for (int i = first + 1; i < end; i++)
            if (operands[i]->type->rank)
                dim = meet(s, dim, first, d, i, d);
        for (int i = first; i < end; i++)
            if (operands[i]->type->rank)
                set_operand_dim(s, i, d, dim);
    }
}

void sizer_expect(struct sizer *s, int operand, int dimension, struct ir_dim dim)
{
    SIZER_COMPARE(s, sizer_operand_size(s, operand, dimension), IR_EQ, sizer_size(s, dim),
                  "dimension %d of operand %d has size {0}, where {1} is needed", dimension,
                  operand);
    set_operand_dim(s, operand, dimension, dim);
}

struct ir_dim sizer_declared_dim(struct sizer *s, struct index size, struct ir_dim declared,
                                 int dimension)
{
    struct index limit = index_constant(declared.bound);

    if (!declared.size) {
        SIZER_COMPARE(s, size, IR_EQ, limit,
                      "dimension %d comes to size {0}, but its type says {1}", dimension);
        return declared;
    }
    SIZER_COMPARE(s, size, IR_GE, index_constant(0), "dimension %d comes to the negative size {0}",
                  dimension);
    if (declared.bound != IR_UNBOUNDED)
        SIZER_COMPARE(s, size, IR_LE, limit,
                      "dimension %d comes to size {0}, over its bound of {1}", dimension);
    else if (size.value && size.max >= INT32_MAX)
        ir_fail(s->op, VTPU_INVALID_ARGUMENT,
                "dimension %d has no bound below 2^31. If its size comes from the arguments' "
                "sizes, lower their --bound ARG:DIM=N; if from data, clamp it or give the type "
                "#stablehlo.bounds",
                dimension);
    if (!size.value)
        return ir_static_dim(size.min);

    struct ir_dim dim = sizer_dim(s, size);

    if (declared.bound != IR_UNBOUNDED && declared.bound < dim.bound)
        dim.bound = declared.bound;
    return dim;
}

struct ir_dim sizer_result_dim(struct sizer *s, struct index size, int dimension)
{
    return sizer_declared_dim(s, size, s->op->results[0]->type->dims[dimension], dimension);
}

struct ir_value *sizer_conform(struct sizer *s, struct ir_value *value,
                               const struct ir_type *declared)
{
    struct ir_dim dims[IR_MAX_RANK];

    if (ir_same_shape(value->type, declared))
        return value;
    for (int d = 0; d < declared->rank; d++)
        dims[d] = sizer_declared_dim(s, sizer_size(s, value->type->dims[d]), declared->dims[d], d);
    return array_crop(s->b, value, dims);
}

void sizer_replace(struct sizer *s, struct ir_value *const *values)
{
    for (int i = 0; i < s->op->result_count; i++) {
        struct ir_value *result = s->op->results[i];

        if (ir_element_count(values[i]->type) > IR_MAX_ELEMENTS)
            ir_fail(s->op, VTPU_INVALID_ARGUMENT,
                    "at its bounds the result is %s, which has more than 2^40 elements",
                    ir_type_name(s->b->module, values[i]->type));
        ir_replace(result, sizer_conform(s, values[i], result->type));
    }
    ir_erase(s->op);
}

static bool has_dims(const struct ir_type *type, const struct ir_dim *dims)
{
    for (int d = 0; d < type->rank; d++)
        if (!ir_same_dim(type->dims[d], dims[d]))
            return false;
    return true;
}

void sizer_give_each(struct sizer *s, const struct ir_dim *const *dims)
{
    struct ir_op *op = s->op;
    bool declared = true;

    for (int i = 0; i < op->result_count; i++)
        declared &= has_dims(op->results[i]->type, dims[i]);
    if (declared)
        return;

    struct ir_op *sized = ir_build(s->b, op->code, op->operand_count, op->operands, 0, NULL);

    sized->attrs = op->attrs;
    for (int r = 0; r < op->region_count; r++)
        ir_add_region(sized, op->regions[r]);
    for (int i = 0; i < op->result_count; i++) {
        const struct ir_type *type = op->results[i]->type;

        if (type->rank)
            type = ir_tensor_type(s->b->module, type->element, type->rank, dims[i]);
        ir_add_result(sized, type);
    }
    sizer_replace(s, sized->results);
}

void sizer_give(struct sizer *s, const struct ir_dim *dims)
{
    const struct ir_dim **each = &dims;

    if (s->op->result_count > 1) {
        each = IR_NEW(s->b->module, const struct ir_dim *, s->op->result_count);
        for (int i = 0; i < s->op->result_count; i++)
            each[i] = dims;
    }
    sizer_give_each(s, each);
}
