/* SPDX-License-Identifier: MIT */
/*
 * dot_general is a core op, but the matrix unit wastes most of its work on a product that uses each
 * element once. This makes such a product a sum of elementwise products, which is quicker, shares
 * a long sum between cores, and is more accurate.
 */
#include "compiler/lower/lowerings.h"

#define SHORTEST_SUM 64

/* One operand, with its dimensions listed as the batching ones, the free ones, then the summed. */
struct factor {
    struct ir_value *array;
    int64_t order[IR_MAX_RANK];
    int batching, free, summed; /* how many of each */
    bool is_vector;             /* its free dimensions all have size 1 */
};

static struct factor factor_of(struct ir_value *array, struct ir_ints batching,
                               struct ir_ints summed)
{
    struct factor f = {array, .batching = batching.count, .summed = summed.count,
                       .is_vector = true};

    for (int i = 0; i < batching.count; i++)
        f.order[i] = batching.at[i];
    for (int d = 0; d < array->type->rank; d++) {
        if (ir_ints_find(batching, d) < 0 && ir_ints_find(summed, d) < 0) {
            f.order[f.batching + f.free++] = d;
            f.is_vector &= ir_same_dim(array->type->dims[d], ir_static_dim(1));
        }
    }
    for (int i = 0; i < summed.count; i++)
        f.order[f.batching + f.free + i] = summed.at[i];
    return f;
}

/* The factor as a view with the dimensions of the other one, in that one's order. */
static struct ir_value *spread(struct ir_builder *b, const struct factor *own,
                               const struct factor *other)
{
    struct ir_window view;

    window_begin(&view, own->array->type->rank);
    for (int i = 0; i < other->array->type->rank; i++) {
        int64_t along = own == other || i < own->batching ? own->order[i]
                        : i < other->batching + other->free
                            ? -1
                            : own->order[i - other->free + own->free];

        window_append(&view, other->array->type->dims[other->order[i]], (int)along,
                      index_constant(1));
    }
    return ir_window(b, own->array, &view);
}

static bool is_better_as_sum(const struct factor *vector, const struct factor *other)
{
    const struct ir_type *type = other->array->type;
    double length = 1;
    bool along_rows = false;

    for (int i = type->rank - other->summed; i < type->rank; i++) {
        length *= (double)type->dims[other->order[i]].bound;
        along_rows |= other->order[i] == type->rank - 1;
    }
    /* The matrix unit streams a matrix past a vector, but only with sums of 32 bits. */
    return vector->is_vector && length >= SHORTEST_SUM &&
           (other->is_vector || (along_rows && type->element == VTPU_F64));
}

/* The matrix unit converts f16 and bf16 only to f32. */
static void widen_halves(struct ir_builder *b, struct ir_op *op)
{
    for (int side = 0; side < 2; side++) {
        const enum vtpu_type element = op->operands[side]->type->element;

        if ((element == VTPU_F16 || element == VTPU_BF16) &&
            (op->results[0]->type->element == VTPU_F64 ||
             op->operands[!side]->type->element == VTPU_F64))
            op->operands[side] = ir_convert(b, op->operands[side], VTPU_F32);
    }
}

void lower_dot_general(struct ir_builder *b, struct ir_op *op)
{
    const struct ir_type *type = op->results[0]->type;
    enum vtpu_type element = op->operands[0]->type->element;
    struct factor factors[] = {
        factor_of(op->operands[0], ir_ints(op, IR_ATTR_LHS_BATCHING_DIMENSIONS),
                  ir_ints(op, IR_ATTR_LHS_CONTRACTING_DIMENSIONS)),
        factor_of(op->operands[1], ir_ints(op, IR_ATTR_RHS_BATCHING_DIMENSIONS),
                  ir_ints(op, IR_ATTR_RHS_CONTRACTING_DIMENSIONS)),
    };
    const struct factor *vector = &factors[factors[1].is_vector];
    const struct factor *other = &factors[!factors[1].is_vector];

    if (!ir_element_is(element, IR_TYPES_FLOAT) || !is_better_as_sum(vector, other)) {
        widen_halves(b, op);
        return;
    }

    enum vtpu_type wide = element == VTPU_F64 || type->element == VTPU_F64 ? VTPU_F64 : VTPU_F32;
    struct ir_value *x = ir_convert(b, spread(b, other, other), wide);
    struct ir_value *y = ir_convert(b, spread(b, vector, other), wide);
    int64_t summed[IR_MAX_RANK];

    for (int i = 0; i < other->summed; i++)
        summed[i] = other->batching + other->free + i;

    struct ir_value *sums = ir_reduce(b, IR_ADD, ir_mul(b, x, y), ir_scalar_int(b, wide, 0),
                                      (struct ir_ints){other->summed, summed});

    sums = ir_convert(b, sums, type->element);
    ir_replace_op(op, IR_VALUES(ir_reshape(b, sums, type->rank, type->dims)));
}
