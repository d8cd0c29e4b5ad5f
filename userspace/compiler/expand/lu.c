/* SPDX-License-Identifier: MIT */
/*
 * LU factors by Gaussian elimination with partial pivoting. The results are both factors in one
 * matrix, the row that each step swapped in, and the permutation that those swaps add up to.
 *
 * The algebra unit factors a panel of columns. Its swaps are then made in the rest of the matrix,
 * and one matrix product applies it to all that is right of it.
 */
#include "compiler/expand/routines.h"
#include "compiler/expand/triangular.h"

enum {
    WHOLE = 240,
    PANEL = 112,
};

enum {
    FACTORS,
    SWAPS,
    ORDER,
    RESULTS,
};

/* For a panel of one column, which is too long for VMEM. */
static void factor_long_column(struct ir_builder *b, struct ir_value *panel, struct ir_value **out)
{
    struct ir_value *x = array_at(b, panel, COLUMNS, index_constant(0));
    struct ir_value *i = matrix_indices(b, x, 1), *none = ir_index(b, x->type->dims[1].bound);
    struct ir_value *sizes =
        FORMULA(b, is_complex(x) ? "(z) abs(real(z)) + abs(imag(z))" : "(x) abs(x)", x);
    struct ir_value *largest = matrix_spread(b, matrix_largest(b, sizes), sizes), *place;

    place = FORMULA(b, "(x, largest, none, i) x == largest | x != x ? i : none", sizes, largest,
                    none, i);
    place = ir_reduce(b, IR_MINIMUM, place, none, IR_INTS(1));
    out[SWAPS] = array_slice(b, matrix_spread(b, place, x), 1, index_constant(0), ir_static_dim(1),
                             index_constant(1));
    out[ORDER] =
        FORMULA(b, "(i, place) i == 0 ? place : i == place ? 0 : i", i, matrix_spread(b, place, x));
    panel = matrix_take_rows(b, panel, out[ORDER]);
    i = matrix_indices(b, panel, ROWS);
    /* A pivot of 0 has only zeros after it. */
    out[FACTORS] = FORMULA(b, "(x, i, pivot) i == 0 | pivot == 0 ? x : x / pivot", panel, i,
                           matrix_spread(b, matrix_pivot(b, panel, index_constant(0)), panel));
}

/* The swaps and the order are of some integer type. */
static void factor_panel(struct ir_builder *b, struct ir_value *panel, struct index steps,
                         struct ir_value **out)
{
    enum vtpu_type real = ir_real_element(panel->type->element);
    struct ir_algebra call = {VTPU_AOP_LU, 0, RESULTS, {matrix_transpose(b, panel)}};

    call.matrices[SWAPS] = routine_vector(b, panel, real, steps);
    call.matrices[ORDER] = routine_vector(b, panel, real, array_size(panel, ROWS));
    routine_run(b, &call);
    out[FACTORS] = matrix_transpose(b, call.matrices[FACTORS]);
    for (int i = SWAPS; i <= ORDER; i++)
        out[i] = ir_bitcast(b, call.matrices[i], real == VTPU_F32 ? VTPU_S32 : VTPU_S64);
}

/* x[i, places[i, j]], for vectors. */
static struct ir_value *take_elements(struct ir_builder *b, struct ir_value *x,
                                      struct ir_value *places)
{
    const struct ir_dim dims[] = {x->type->dims[BATCH], x->type->dims[1], ir_static_dim(1)};

    x = matrix_take_rows(b, ir_reshape(b, x, 3, dims), places);
    return ir_reshape(b, x, 2, places->type->dims);
}

/* Only the rows of the block, and those that it swapped with, have moved. */
static struct ir_value *swap_rows(struct ir_builder *b, struct ir_value *a, struct span block,
                                  struct ir_value *swaps, struct ir_value *order)
{
    struct ir_value *start = index_value(b, block.start);
    struct ir_value *top =
        matrix_take_rows(b, a, matrix_part(b, order, 1, span_before(block.size)));
    struct ir_value *moved = take_elements(b, order, ir_sub(b, swaps, start));

    a = matrix_put_rows(b, a, swaps, matrix_take_rows(b, a, moved));
    return array_set_slice(b, a, ROWS, block.start, index_constant(1), top);
}

/* Applies a block of columns that has been factored to all that is right of it. */
static struct ir_value *apply_panel(struct ir_builder *b, struct ir_value *a, struct span block,
                                    struct ir_value *panel)
{
    struct span right = span_beyond(b, block, array_size(a, COLUMNS));
    struct span below = span_beyond(b, block, array_size(a, ROWS));
    struct ir_value *lower = matrix_part(b, panel, ROWS, span_before(block.size)), *upper, *rest;

    if (right.size.max == 0)
        return a;
    upper = matrix_block(b, a, block, right);
    upper = triangular_substitute(b, lower, upper, VTPU_ALGEBRA_UNIT_DIAGONAL);
    a = matrix_set_block(b, a, block.start, right.start, upper);
    if (below.size.max == 0)
        return a;
    lower = matrix_part(b, panel, ROWS, (struct span){block.size, below.size});
    rest = matrix_less_product(b, matrix_block(b, a, below, right), lower, upper);
    return matrix_set_block(b, a, below.start, right.start, rest);
}

/* The context says whether the columns fit VMEM. */
static void factor_block(struct ir_builder *b, struct ir_value **now, struct span block,
                         void *context)
{
    struct span rows = span_from(b, block.start, array_size(now[FACTORS], ROWS));
    struct ir_value *found[RESULTS], *a = now[FACTORS];

    if (*(bool *)context)
        factor_panel(b, matrix_block(b, a, rows, block), block.size, found);
    else
        factor_long_column(b, matrix_block(b, a, rows, block), found);
    for (int i = SWAPS; i <= ORDER; i++) {
        found[i] = ir_convert(b, found[i], VTPU_S64);
        found[i] = ir_add(b, found[i], index_value(b, block.start));
    }
    now[SWAPS] = array_set_slice(b, now[SWAPS], 1, block.start, index_constant(1), found[SWAPS]);
    now[ORDER] = array_set_slice(b, now[ORDER], 1, block.start, index_constant(1),
                                 take_elements(b, now[ORDER], found[ORDER]));
    a = swap_rows(b, a, block, found[SWAPS], found[ORDER]);
    a = matrix_set_block(b, a, block.start, block.start, found[FACTORS]);
    now[FACTORS] = apply_panel(b, a, block, found[FACTORS]);
}

void expand_lu(struct ir_builder *b, struct ir_op *op)
{
    struct ir_value *a = matrix_batch(b, op->operands[0]), *values[RESULTS] = {[FACTORS] = a};
    const struct ir_type *result = op->results[SWAPS]->type;
    struct index steps = index_of_dim(result->dims[result->rank - 1]);
    int64_t size = routine_panel_size(matrix_transpose(b, a), WHOLE, PANEL);

    if (steps.max > 0 && size >= a->type->dims[COLUMNS].bound) {
        factor_panel(b, a, steps, values);
        expand_finish(b, op, values);
        return;
    }
    values[SWAPS] = routine_vector(b, a, VTPU_S64, steps);
    values[ORDER] = ir_iota(b, ir_tensor_type(b->module, VTPU_S32, 2, a->type->dims), ROWS);
    for_each_block(b, &(struct blocks){steps, size ? size : 1, factor_block, &(bool){size > 0}},
                   RESULTS, values);
    expand_finish(b, op, values);
}
