/* SPDX-License-Identifier: MIT */
/* Size rules for ops that make up a shape, read one or change one. */
#include "compiler/dynamic/rules.h"

/* Gives a dimension the size of its bound, for a result whose size nothing else gives. */
static struct ir_dim whole_bound(struct sizer *s, struct ir_dim declared, int dimension)
{
    if (declared.bound == IR_UNBOUNDED)
        ir_fail(s->op, VTPU_INVALID_ARGUMENT, "nothing gives the size of the result's dimension %d",
                dimension);
    return ir_static_dim(declared.bound);
}

/*
 * Sizes an op whose last result has no operand to take sizes from. Any result before that is a
 * random generator's next state.
 */
void size_source(struct sizer *s)
{
    const struct ir_type *declared = s->op->results[s->op->result_count - 1]->type;
    struct ir_dim dims[IR_MAX_RANK];
    const struct ir_dim *each[] = {dims, dims};

    for (int d = 0; d < declared->rank; d++)
        dims[d] = whole_bound(s, declared->dims[d], d);
    if (s->op->operand_count)
        each[0] = s->op->operands[0]->type->dims;
    sizer_give_each(s, each);
}

void size_from_operand(struct sizer *s, int operand, int result, struct ir_dim *out_dims)
{
    const struct ir_type *declared = s->op->results[result]->type;
    const struct index *sizes = sizer_integers(s, operand, declared->rank);

    for (int d = 0; d < declared->rank; d++)
        out_dims[d] = sizer_declared_dim(s, sizes[d], declared->dims[d], d);
}

void size_dynamic_iota(struct sizer *s)
{
    const struct ir_type *type = s->op->results[0]->type;
    enum vtpu_type element = type->element == VTPU_PRED ? VTPU_S32 : type->element;
    struct ir_dim dims[IR_MAX_RANK];

    size_from_operand(s, 0, 0, dims);

    struct ir_value *iota = ir_iota(s->b, ir_tensor_type(s->b->module, element, type->rank, dims),
                                    (int)ir_int(s->op, IR_ATTR_IOTA_DIMENSION));

    sizer_replace(s, IR_VALUES(ir_convert(s->b, iota, type->element)));
}

void size_rng(struct sizer *s)
{
    struct ir_dim dims[IR_MAX_RANK];

    size_from_operand(s, 2, 0, dims);
    sizer_give(s, dims);
}

/* A dynamic dimension that turns out to have size 1 expands, by a step of 0. */
static void broadcast_to(struct sizer *s, const struct ir_dim *dims)
{
    struct ir_value *x = s->op->operands[0];
    struct ir_ints mapping = ir_ints(s->op, IR_ATTR_BROADCAST_DIMENSIONS);
    struct index one = index_constant(1);
    struct ir_window window;

    window_begin(&window, x->type->rank);
    for (int j = 0; j < s->op->results[0]->type->rank; j++) {
        int d = ir_ints_find(mapping, j);
        struct index size = d < 0 ? one : sizer_operand_size(s, 0, d);
        struct index wanted = sizer_size(s, dims[j]), equal = one;

        if (index_is(size, 1)) {
            d = -1;
        } else {
            equal = index_compare(s->b, IR_EQ, size, wanted);
            sizer_require(s, index_max(s->b, equal, index_compare(s->b, IR_EQ, size, one)), size,
                          wanted, "dimension %d has size {0}, which does not broadcast to {1}", d);
        }
        window_append(&window, dims[j], d, equal);
    }
    sizer_replace(s, IR_VALUES(ir_window(s->b, x, &window)));
}

void size_broadcast_in_dim(struct sizer *s)
{
    const struct ir_type *operand = s->op->operands[0]->type, *declared = s->op->results[0]->type;
    struct ir_ints mapping = ir_ints(s->op, IR_ATTR_BROADCAST_DIMENSIONS);
    struct ir_dim dims[IR_MAX_RANK];
    bool plain = ir_is_static(operand) && ir_is_static(declared);

    for (int j = 0; j < declared->rank; j++) {
        int d = ir_ints_find(mapping, j);
        bool expands = d < 0 || ir_same_dim(operand->dims[d], ir_static_dim(1));

        if (d >= 0 && declared->dims[j].size)
            dims[j] = operand->dims[d];
        else
            dims[j] = whole_bound(s, declared->dims[j], j);
        plain &= expands || ir_same_dim(dims[j], operand->dims[d]);
    }
    if (!plain)
        broadcast_to(s, dims);
}

void size_dynamic_broadcast_in_dim(struct sizer *s)
{
    struct ir_dim dims[IR_MAX_RANK] = {0};

    size_from_operand(s, 1, 0, dims);
    broadcast_to(s, dims);
}

static struct index product(struct sizer *s, const struct ir_dim *dims, int first, int end)
{
    struct index count = index_constant(1);

    for (int d = first; d < end; d++)
        count = index_mul(s->b, count, sizer_size(s, dims[d]));
    return count;
}

static void require_same_count(struct sizer *s, const struct ir_dim *dims)
{
    const struct ir_type *operand = s->op->operands[0]->type;
    struct index have = product(s, operand->dims, 0, operand->rank);
    struct index wanted = product(s, dims, 0, s->op->results[0]->type->rank);

    SIZER_COMPARE(s, have, IR_EQ, wanted,
                  "the operand's sizes make {0} elements, and the result's {1}");
}

/* The product of the static sizes between one dynamic dimension and the next, or the end. */
static struct index static_run(struct sizer *s, const struct ir_type *type, int *dimension)
{
    int first = *dimension;

    while (*dimension < type->rank && !type->dims[*dimension].size)
        ++*dimension;
    return product(s, type->dims, first, *dimension);
}

/* With several dynamic dimensions, only a reshape that passes each one through has one meaning. */
static void pass_sizes_through(struct sizer *s, struct ir_dim *dims)
{
    const struct ir_type *operand = s->op->operands[0]->type, *declared = s->op->results[0]->type;

    for (int from = 0, to = 0; from <= operand->rank; from++, to++) {
        struct index before = static_run(s, operand, &from);

        if (before.min != static_run(s, declared, &to).min ||
            (from == operand->rank) != (to == declared->rank))
            ir_fail(s->op, VTPU_INVALID_ARGUMENT,
                    "the sizes of the result's dynamic dimensions do not follow from the "
                    "operand's; use stablehlo.dynamic_reshape");
        if (from < operand->rank)
            dims[to] = operand->dims[from];
    }
}

void size_reshape(struct sizer *s)
{
    const struct ir_type *operand = s->op->operands[0]->type, *declared = s->op->results[0]->type;
    struct ir_dim dims[IR_MAX_RANK];
    int open = 0, open_count = 0;

    for (int d = 0; d < declared->rank; d++) {
        dims[d] = declared->dims[d];
        if (dims[d].size) {
            dims[d] = ir_static_dim(1);
            open = d;
            open_count++;
        }
    }
    if (open_count > 1) {
        pass_sizes_through(s, dims);
    } else if (open_count == 1) {
        struct index rest = product(s, dims, 0, declared->rank), size = index_constant(0);

        if (rest.min > 0)
            size = index_div(s->b, product(s, operand->dims, 0, operand->rank), rest);
        for (int d = 0; d < operand->rank; d++)
            if (index_proves(IR_EQ, size, sizer_operand_size(s, 0, d)))
                size = sizer_operand_size(s, 0, d);
        dims[open] = sizer_result_dim(s, size, open);
    }
    require_same_count(s, dims);
    sizer_give(s, dims);
}

void size_dynamic_reshape(struct sizer *s)
{
    struct ir_dim dims[IR_MAX_RANK] = {0};

    size_from_operand(s, 1, 0, dims);
    require_same_count(s, dims);
    sizer_replace(
        s, IR_VALUES(ir_reshape(s->b, s->op->operands[0], s->op->results[0]->type->rank, dims)));
}

void size_get_dimension_size(struct sizer *s)
{
    int dimension = (int)ir_int(s->op, IR_ATTR_DIMENSION);
    struct index *size = IR_NEW(s->b->module, struct index, 1);

    *size = sizer_at_least(s, sizer_operand_size(s, 0, dimension), 0, "size", dimension);

    struct ir_value *result = ir_convert(s->b, index_value(s->b, *size), VTPU_S32);

    values_facts(s->values, result)->elements = size;
    sizer_replace(s, &result);
}

/* A dimension that grows gains zeros. */
void size_set_dimension_size(struct sizer *s)
{
    struct ir_value *x = s->op->operands[0];
    int d = (int)ir_int(s->op, IR_ATTR_DIMENSION);
    struct ir_dim declared = s->op->results[0]->type->dims[d];
    struct index zero = index_constant(0), one = index_constant(1);

    if (declared.bound == IR_UNBOUNDED)
        declared.bound = x->type->dims[d].bound;

    struct ir_dim dim = sizer_declared_dim(s, *sizer_integers(s, 1, 1), declared, d);
    struct index kept = index_min(s->b, sizer_size(s, dim), sizer_operand_size(s, 0, d));
    struct ir_value *result = array_slice(s->b, x, d, zero, sizer_dim(s, kept), one);

    if (!ir_same_dim(result->type->dims[d], dim)) {
        struct ir_value *zeros = ir_zeros(s->b, array_resized_type(s->b, x, d, dim));

        result = array_set_slice(s->b, zeros, d, zero, one, result);
    }
    sizer_replace(s, &result);
}
