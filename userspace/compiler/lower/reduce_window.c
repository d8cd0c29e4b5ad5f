/* SPDX-License-Identifier: MIT */
/*
 * reduce_window: a reduce over a view that has a dimension for the window's places and one for
 * the elements within it. Running totals, which frameworks write as a window as long as the input,
 * would take quadratic time that way. They become a vtpu.scan, or for a combiner that the chip
 * lacks, a tree of elementwise ops.
 */
#include "compiler/lower/lowerings.h"
#include "compiler/lower/sliding.h"

/* Up to this length, one pass over all the windows is quicker than a tree's many passes. */
#define LONGEST_DIRECT_TOTAL 32

struct scan {
    struct ir_region *region;
    int count;
    int dimension;
    bool backwards;
};

static bool is_unit_step(const struct sliding *sliding)
{
    return index_is(sliding->stride, 1) && index_is(sliding->dilation, 1) &&
           index_is(sliding->padding.step, 1);
}

/* Whether one edge is padded so that the first window holds just one element of the input. */
static bool reaches_in(struct ir_builder *b, const struct sliding *sliding, struct index edge,
                       struct index other_edge)
{
    return index_is(other_edge, 0) && index_proves(IR_EQ, index_plus(b, edge, 1), sliding->size);
}

/* Padding adds the init to a window many times and a scan once: for these ops that may show. */
static bool init_may_repeat(const struct ir_op *op)
{
    enum ir_opcode combiner = ir_region_combiner(op->regions[0]);
    const struct ir_value *init = op->operands[op->result_count];
    const struct ir_op *broadcast = ir_defined_by(init, IR_BROADCAST_IN_DIM);
    const struct ir_dense *constant = ir_constant_of(broadcast ? broadcast->operands[0] : init);

    if (combiner != IR_ADD && combiner != IR_MULTIPLY && combiner != IR_XOR)
        return true;
    if (!constant)
        return false;
    return !ir_element_is(init->type->element, IR_TYPES_REAL) ||
           ir_dense_real(constant, 0) == (combiner == IR_MULTIPLY);
}

/* The type in which the chip can scan with this region, or 0. */
static enum vtpu_type scanned_type(const struct ir_op *op)
{
    const enum ir_opcode combiner = ir_region_combiner(op->regions[0]);
    const enum vtpu_type element = op->results[0]->type->element;

    if (op->result_count != 1 || !ir_element_is(element, IR_TYPES_INTEGER | IR_TYPES_FLOAT) ||
        (combiner != IR_ADD && combiner != IR_MULTIPLY && combiner != IR_MINIMUM &&
         combiner != IR_MAXIMUM))
        return 0;
    if (ir_element_bytes(element) >= 4)
        return element;
    return ir_element_is(element, IR_TYPES_FLOAT) ? VTPU_F32 : VTPU_S32;
}

static bool find_scan(struct ir_builder *b, struct ir_op *op, const struct sliding *slidings,
                      struct scan *scan)
{
    const struct ir_value *x = op->operands[0];

    *scan = (struct scan){op->regions[0], op->result_count, -1, false};
    for (int d = 0; d < x->type->rank; d++) {
        const struct sliding *sliding = &slidings[d];
        struct index low = sliding->padding.low, high = sliding->padding.high;

        if (!is_unit_step(sliding))
            return false;
        if (index_is(sliding->size, 1) && index_is(low, 0) && index_is(high, 0))
            continue;
        if (scan->dimension >= 0 || !index_proves(IR_GE, sliding->size, array_size(x, d)))
            return false;
        scan->dimension = d;
        scan->backwards = !reaches_in(b, sliding, low, high);
        if (scan->backwards && !reaches_in(b, sliding, high, low))
            return false;
    }
    return scan->dimension >= 0 && init_may_repeat(op) &&
           (scanned_type(op) || x->type->dims[scan->dimension].bound > LONGEST_DIRECT_TOTAL);
}

/*
 * Folds into the elements at `first`, first + 2 * gap... the ones that lie `gap` before them.
 * Positions count from the end in a backwards scan, where "before" is also the right operand.
 */
static void scan_step(struct ir_builder *b, const struct scan *scan, struct ir_value **values,
                      struct index first, struct index gap)
{
    int count = scan->count, d = scan->dimension;
    struct ir_value **arguments = IR_NEW(b->module, struct ir_value *, 2 * count);
    struct ir_value **totals = IR_NEW(b->module, struct ir_value *, count);
    struct index length = array_size(values[0], d);
    struct index step = index_add(b, gap, gap);
    struct index pairs = index_steps(b, index_sub(b, length, first), step);
    struct ir_dim dim = index_dim(index_narrow(pairs, 0, length.max / 2));
    struct index left = index_sub(b, first, gap), right = first;

    if (scan->backwards) {
        struct index last = index_plus(b, length, -1);

        right = index_sub(b, last, left);
        left = index_sub(b, last, first);
        step = index_sub(b, index_constant(0), step);
    }
    for (int i = 0; i < count; i++) {
        arguments[i] = array_slice(b, values[i], d, left, dim, step);
        arguments[count + i] = array_slice(b, values[i], d, right, dim, step);
    }
    array_apply(b, scan->region, arguments, totals);
    for (int i = 0; i < count; i++)
        values[i] =
            array_set_slice(b, values[i], d, scan->backwards ? left : right, step, totals[i]);
}

/*
 * Brent and Kung's scan: a sweep up a binary tree totals blocks of doubling length, and a sweep
 * down it hands each total on. That is two combinations an element, in two short loops.
 */
static struct ir_value **build_scan(struct ir_builder *b, const struct scan *scan,
                                    struct ir_value **values)
{
    struct index length = array_size(values[0], scan->dimension);
    struct index levels = index_highest_bit(b, length);

    for (int down = 0; down < 2; down++) {
        struct counted_loop loop = loop_begin(b, levels, scan->count, values);
        struct index level = loop.counter;

        if (down)
            level = index_sub(b, levels, index_plus(b, level, 1));

        struct index gap = index_power_of_2(b, level, length.max);
        struct index first = index_plus(b, index_mul(b, gap, index_constant(2 + down)), -1);

        scan_step(b, scan, loop.values, first, gap);
        values = loop_end(b, &loop);
    }
    return values;
}

static struct ir_value *scan_on_chip(struct ir_builder *b, const struct ir_op *op,
                                     const struct scan *scan, struct ir_value *x,
                                     struct ir_value *init)
{
    const struct ir_type *type = op->results[0]->type;

    x = ir_convert(b, x, scanned_type(op));
    init = ir_convert(b, init, scanned_type(op));
    x = ir_scan(b, ir_region_combiner(scan->region), x, init, scan->dimension, scan->backwards);
    return ir_convert(b, array_crop(b, x, type->dims), type->element);
}

static void reduce_by_tree(struct ir_builder *b, const struct ir_op *op, const struct scan *scan,
                           struct ir_value **inputs, struct ir_value **inits,
                           struct ir_value **results)
{
    int count = scan->count;
    struct ir_value **totals = build_scan(b, scan, inputs);
    struct ir_value **arguments = IR_NEW(b->module, struct ir_value *, 2 * count);

    for (int i = 0; i < count; i++) {
        arguments[i] = inits[i];
        arguments[count + i] = array_crop(b, totals[i], op->results[i]->type->dims);
    }
    array_apply(b, scan->region, arguments, results);
}

void sliding_reduce_directly(struct ir_builder *b, struct ir_region *region,
                             const struct sliding *slidings, struct ir_value *const *inputs,
                             struct ir_value *const *inits, const struct ir_type *shape,
                             struct ir_value **out_results)
{
    int count = region->last->operand_count;
    struct ir_value **operands = IR_NEW(b->module, struct ir_value *, 2 * count);
    const struct ir_type **types = IR_NEW(b->module, const struct ir_type *, count);
    struct padding paddings[IR_MAX_RANK];
    int64_t reduced[IR_MAX_RANK];
    struct ir_window windows;

    /* The elements within a window come first, so that whole rows of places combine at once. */
    window_begin(&windows, shape->rank);
    for (int d = 0; d < shape->rank; d++) {
        paddings[d] = slidings[d].padding;
        if (index_is(slidings[d].size, 1))
            continue;
        reduced[windows.rank] = windows.rank;
        window_append(&windows, index_dim(slidings[d].size), d, slidings[d].dilation);
    }

    struct ir_ints dimensions = {windows.rank, reduced};

    for (int d = 0; d < shape->rank; d++)
        window_append(&windows, shape->dims[d], d, slidings[d].stride);
    for (int i = 0; i < count; i++) {
        operands[i] = ir_window(b, array_pad(b, inputs[i], inits[i], paddings, NULL), &windows);
        operands[count + i] = inits[i];
        types[i] = ir_with_element(b->module, shape, inits[i]->type->element);
    }

    struct ir_op *reduce = ir_build(b, IR_REDUCE, 2 * count, operands, count, types);

    ir_set_ints(reduce, IR_ATTR_DIMENSIONS, dimensions);
    ir_add_region(reduce, ir_clone_region(region));
    for (int i = 0; i < count; i++)
        out_results[i] = reduce->results[i];
}

void sliding_reduce(struct ir_builder *b, struct ir_op *op, const struct sliding *slidings,
                    struct ir_value **out_results)
{
    int count = op->result_count;
    struct ir_value **operands = IR_NEW(b->module, struct ir_value *, 2 * count);
    struct scan scan;

    for (int i = 0; i < 2 * count; i++)
        operands[i] = ir_convert(b, op->operands[i], op->results[i % count]->type->element);
    if (!find_scan(b, op, slidings, &scan))
        sliding_reduce_directly(b, op->regions[0], slidings, operands, operands + count,
                                op->results[0]->type, out_results);
    else if (scanned_type(op))
        out_results[0] = scan_on_chip(b, op, &scan, operands[0], operands[1]);
    else
        reduce_by_tree(b, op, &scan, operands, operands + count, out_results);
}

void lower_reduce_window(struct ir_builder *b, struct ir_op *op)
{
    struct ir_value **results = IR_NEW(b->module, struct ir_value *, op->result_count);
    const enum ir_opcode combiner = ir_region_combiner(op->regions[0]);
    struct sliding slidings[IR_MAX_RANK] = {0};

    for (int d = 0; d < op->operands[0]->type->rank; d++)
        slidings[d] = sliding_of_op(op, d);
    if (combiner != IR_OPCODE_COUNT && ir_opcode_is(combiner, IR_FLAG_COMMUTATIVE) &&
        init_may_repeat(op))
        results[0] = sliding_reduce_by_phases(b, op);
    if (!results[0])
        sliding_reduce(b, op, slidings, results);
    ir_replace_op(op, results);
}
