/* SPDX-License-Identifier: MIT */
/*
 * LU factors by Gaussian elimination with partial pivoting. The results are both factors in one
 * matrix, the row that each step swapped in, and the permutation that those swaps add up to.
 *
 * Elimination goes a column at a time only within a panel of a few columns, and one matrix product
 * then applies the panel to the rest. A panel is kept transposed, so that its long side is
 * adjacent.
 */
#include "compiler/expand/matrices.h"

/* What the loops carry. Only the inner one has the panel. */
enum {
    FACTORS,
    SWAPS,
    ORDER,
    PANEL,
};

/* For each panel, the first place from k on that has the largest element of its row k. */
static struct ir_value *choose_pivot(struct ir_builder *b, struct ir_value *panel, struct index k)
{
    struct span rest = span_from(b, k, array_size(panel, COLUMNS));
    struct ir_value *sizes = array_at(b, matrix_part(b, panel, COLUMNS, rest), ROWS, k);
    struct ir_value *largest, *places, *none = ir_index(b, panel->type->dims[COLUMNS].bound);

    sizes = FORMULA(b, is_complex(panel) ? "(z) abs(real(z)) + abs(imag(z))" : "(x) abs(x)", sizes);
    largest = matrix_spread(b, matrix_largest(b, sizes), sizes);
    places = FORMULA(b, "(x, largest, none, i) x == largest | x != x ? i : none", sizes, largest,
                     none, matrix_indices(b, sizes, 1));
    places = ir_reduce(b, IR_MINIMUM, places, none, IR_INTS(1));
    return ir_add(b, places, index_value(b, k));
}

/* Swaps row or column k of each matrix with the one that `others` has for it. */
static struct ir_value *swap(struct ir_builder *b, struct ir_value *x, int dimension,
                             struct index k, struct ir_value *others)
{
    struct ir_dim line[] = {ir_static_dim(1), x->type->dims[ROWS], x->type->dims[COLUMNS]};
    const struct ir_ints dims = IR_INTS(BATCH, dimension);
    struct ir_value *theirs[] = {matrix_indices(b, others, BATCH), others};
    struct ir_value *mine[] = {theirs[0], ir_splat(b, index_value(b, k), others->type)};
    struct ir_value *coming, *going;

    line[dimension] = ir_static_dim(1);
    coming = ir_row_gather(b, x, theirs, dims, line);
    going = ir_row_gather(b, x, mine, dims, line);
    x = ir_row_scatter(b, x, going, theirs, dims, IR_OPCODE_COUNT);
    return ir_row_scatter(b, x, coming, mine, dims, IR_OPCODE_COUNT);
}

static struct ir_value *eliminate(struct ir_builder *b, struct ir_value *panel, struct index k)
{
    struct span after = span_after(b, k, array_size(panel, COLUMNS)), later;
    struct ir_value *scales = matrix_block(b, panel, (struct span){k, index_constant(1)}, after);

    /* A pivot of 0 has only zeros after it. */
    scales = FORMULA(b, "(x, pivot) pivot == 0 ? x : x / pivot", scales,
                     matrix_spread(b, matrix_pivot(b, panel, k), scales));
    panel = matrix_set_block(b, panel, k, after.start, scales);
    if (panel->type->dims[ROWS].bound == 1)
        return panel;
    later = span_after(b, k, array_size(panel, ROWS));
    return matrix_eliminate(b, panel, later.start, after.start, matrix_column(b, panel, later, k),
                            array_at(b, scales, ROWS, index_constant(0)));
}

/* Factors a block of columns from the diagonal down, and swaps whole rows as it goes. */
static void factor_panel(struct ir_builder *b, struct ir_value **values, struct span block)
{
    struct span rows = span_from(b, block.start, array_size(values[FACTORS], ROWS));
    struct ir_value *panel = matrix_transpose(b, matrix_block(b, values[FACTORS], rows, block));
    struct counted_loop loop = loop_begin(
        b, block.size, PANEL + 1, IR_VALUES(values[FACTORS], values[SWAPS], values[ORDER], panel));
    struct ir_value **now = loop.values, *chosen = choose_pivot(b, now[PANEL], loop.counter);
    struct index row = index_add(b, block.start, loop.counter);

    now[PANEL] = swap(b, now[PANEL], COLUMNS, loop.counter, chosen);
    if (rows.size.max > 1)
        now[PANEL] = eliminate(b, now[PANEL], loop.counter);
    chosen = ir_add(b, chosen, index_value(b, block.start));
    now[FACTORS] = swap(b, now[FACTORS], ROWS, row, chosen);
    now[SWAPS] = array_set_at(b, now[SWAPS], 1, row, chosen);
    now[ORDER] = swap(b, now[ORDER], ROWS, row, chosen);
    now = loop_end(b, &loop);
    panel = matrix_transpose(b, now[PANEL]);
    values[FACTORS] = matrix_set_block(b, now[FACTORS], block.start, block.start, panel);
    values[SWAPS] = now[SWAPS];
    values[ORDER] = now[ORDER];
}

/* Applies a block of columns that has been factored to all that is right of it. */
static struct ir_value *apply_panel(struct ir_builder *b, struct ir_value *a, struct span block)
{
    struct span right = span_beyond(b, block, array_size(a, COLUMNS));
    struct span below = span_beyond(b, block, array_size(a, ROWS));
    struct ir_value *upper, *rest;

    if (right.size.max == 0)
        return a;
    upper = matrix_block(b, a, block, right);
    upper = matrix_substitute(b, matrix_block(b, a, block, block), upper, true);
    a = matrix_set_block(b, a, block.start, right.start, upper);
    if (below.size.max == 0)
        return a;
    rest = matrix_block(b, a, below, right);
    rest = matrix_less_product(b, rest, matrix_block(b, a, below, block), upper);
    return matrix_set_block(b, a, below.start, right.start, rest);
}

void expand_lu(struct ir_builder *b, struct ir_op *op)
{
    struct ir_value *a = matrix_batch(b, op->operands[0]), *values[PANEL] = {[FACTORS] = a};
    const struct ir_type *result = op->results[SWAPS]->type;
    const struct ir_dim steps[] = {a->type->dims[BATCH], result->dims[result->rank - 1]};
    const struct ir_dim order[] = {a->type->dims[BATCH], a->type->dims[ROWS], ir_static_dim(1)};
    struct counted_loop loop;
    struct span block;

    values[SWAPS] = ir_undefined(b, ir_tensor_type(b->module, VTPU_S64, 2, steps));
    values[ORDER] = ir_iota(b, ir_tensor_type(b->module, VTPU_S32, 3, order), ROWS);
    if (steps[1].bound == 0) {
        expand_finish(b, op, values);
        return;
    }
    block = span_loop_begin(b, index_of_dim(steps[1]), PANEL, values, &loop);
    factor_panel(b, loop.values, block);
    loop.values[FACTORS] = apply_panel(b, loop.values[FACTORS], block);
    expand_finish(b, op, loop_end(b, &loop));
}
