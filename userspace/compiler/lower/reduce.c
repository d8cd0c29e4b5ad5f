/* SPDX-License-Identifier: MIT */
/* Brings a reduce to core form: inputs of the accumulators' types, and an elementwise region. */
#include "compiler/lower/lowerings.h"

#define MOST_VALUES_IN_KERNEL 1024

/* The input as a matrix, with a row for each element of the result. */
static struct ir_value *as_rows(struct ir_builder *b, struct ir_value *x, struct ir_ints reduced,
                                const struct ir_dim *matrix)
{
    int64_t order[IR_MAX_RANK];
    int rank = 0;

    for (int last = 0; last < 2; last++)
        for (int d = 0; d < x->type->rank; d++)
            if ((ir_ints_find(reduced, d) >= 0) == last)
                order[rank++] = d;
    return ir_reshape(b, ir_transpose(b, x, (struct ir_ints){rank, order}), 2, matrix);
}

/* Folds into the columns at 0, 2 * gap, 4 * gap... the ones that lie `gap` after them. */
static void fold_neighbours(struct ir_builder *b, struct ir_region *region, int count,
                            struct ir_value **rows, struct index gap)
{
    struct ir_value **arguments = IR_NEW(b->module, struct ir_value *, 2 * count);
    struct ir_value **totals = IR_NEW(b->module, struct ir_value *, count);
    struct index length = array_size(rows[0], 1), step = index_add(b, gap, gap);
    struct index pairs = index_steps(b, index_sub(b, length, gap), step);
    struct ir_dim dim = index_dim(index_narrow(pairs, 0, length.max / 2));

    for (int i = 0; i < count; i++) {
        arguments[i] = array_slice(b, rows[i], 1, index_constant(0), dim, step);
        arguments[count + i] = array_slice(b, rows[i], 1, gap, dim, step);
    }
    array_apply(b, region, arguments, totals);
    for (int i = 0; i < count; i++)
        rows[i] = array_set_slice(b, rows[i], 1, index_constant(0), step, totals[i]);
}

/* Folds each row as a tree, a level in each turn of a loop, which any region can do. */
static void reduce_in_loop(struct ir_builder *b, struct ir_op *op)
{
    int count = op->result_count;
    struct ir_ints reduced = ir_ints(op, IR_ATTR_DIMENSIONS);
    const struct ir_type *shape = op->results[0]->type;
    struct ir_value **rows = IR_NEW(b->module, struct ir_value *, count);
    struct index length = index_constant(1);

    for (int i = 0; i < reduced.count; i++)
        length = index_mul(b, length, array_size(op->operands[0], (int)reduced.at[i]));

    struct ir_dim matrix[] = {index_dim(index_product(b, shape->rank, shape->dims)),
                              index_dim(length)};
    const struct padding initial_first[] = {padding_of(0, 0, 1), padding_of(1, 0, 1)};
    struct ir_dim padded[] = {matrix[0], index_dim(index_plus(b, length, 1))};

    for (int i = 0; i < count; i++)
        rows[i] = array_pad(b, as_rows(b, op->operands[i], reduced, matrix),
                            op->operands[count + i], initial_first, padded);
    if (length.max > 0) {
        struct index levels = index_plus(b, index_highest_bit(b, length), 1);
        struct counted_loop loop = loop_begin(b, levels, count, rows);

        fold_neighbours(b, op->regions[0], count, loop.values,
                        index_power_of_2(b, loop.counter, length.max));
        rows = loop_end(b, &loop);
    }
    for (int i = 0; i < count; i++) {
        struct ir_value *totals = array_at(b, rows[i], 1, index_constant(0));

        ir_replace(op->results[i], ir_reshape(b, totals, shape->rank, shape->dims));
    }
    ir_erase(op);
}

/* The reduce kernel keeps a few blocks in VMEM for each argument of its region, and each op. */
static bool suits_kernel(const struct ir_region *region)
{
    int values = region->argument_count;

    IR_FOR_EACH_OP (op, region)
        values++;
    return values <= MOST_VALUES_IN_KERNEL && ir_region_is_elementwise(region);
}

/* If each result has one element to fold, the reduce is elementwise. */
static bool lower_single(struct ir_builder *b, struct ir_op *op)
{
    const struct ir_ints reduced = ir_ints(op, IR_ATTR_DIMENSIONS);
    const struct ir_type *shape = op->results[0]->type;
    const int count = op->result_count;

    for (int i = 0; i < reduced.count; i++)
        if (!ir_same_dim(op->operands[0]->type->dims[reduced.at[i]], ir_static_dim(1)))
            return false;

    struct ir_value **arguments = IR_NEW(b->module, struct ir_value *, 2 * count);
    struct ir_value **results = IR_NEW(b->module, struct ir_value *, count);

    for (int i = 0; i < count; i++) {
        arguments[i] = op->operands[count + i];
        arguments[count + i] = ir_reshape(b, op->operands[i], shape->rank, shape->dims);
    }
    array_apply(b, op->regions[0], arguments, results);
    ir_replace_op(op, results);
    return true;
}

void lower_reduce(struct ir_builder *b, struct ir_op *op)
{
    for (int i = 0; i < op->operand_count; i++) {
        enum vtpu_type accumulator = op->results[i % op->result_count]->type->element;

        op->operands[i] = ir_convert(b, op->operands[i], accumulator);
    }
    if (!lower_single(b, op) && !lower_argmax(b, op) && !suits_kernel(op->regions[0]))
        reduce_in_loop(b, op);
}
