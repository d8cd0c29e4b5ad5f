/* SPDX-License-Identifier: MIT */
/*
 * Triangular solves and Cholesky factors.
 *
 * Both go a block at a time. One matrix product applies all that has been found so far to the
 * next block, which leaves only the work inside a block to a loop over its rows or columns.
 */
#include "compiler/expand/matrices.h"

/* ---- triangular_solve ---- */

static struct ir_value *solve_lower(struct ir_builder *b, struct ir_value *a, struct ir_value *x,
                                    bool unit_diagonal)
{
    struct ir_value *known, *rows, *weights;
    struct counted_loop loop;
    struct span block, before;

    if (x->type->dims[ROWS].bound <= MATRIX_BLOCK)
        return matrix_substitute(b, a, x, unit_diagonal);
    block = span_loop_begin(b, array_size(x, ROWS), 1, &x, &loop);
    before = span_before(block.start);
    x = loop.values[0];
    known = matrix_part(b, x, ROWS, before);
    weights = matrix_block(b, a, block, before);
    rows = matrix_less_product(b, matrix_part(b, x, ROWS, block), weights, known);
    rows = matrix_substitute(b, matrix_block(b, a, block, block), rows, unit_diagonal);
    loop.values[0] = array_set_slice(b, x, ROWS, block.start, index_constant(1), rows);
    return loop_end(b, &loop)[0];
}

void expand_triangular_solve(struct ir_builder *b, struct ir_op *op)
{
    int64_t form = ir_int(op, IR_ATTR_TRANSPOSE_A);
    bool on_right = !ir_int(op, IR_ATTR_LEFT_SIDE);
    bool flips = (form == IR_TRANSPOSE_YES || form == IR_TRANSPOSE_ADJOINT) != on_right;
    bool is_upper = (ir_int(op, IR_ATTR_LOWER) != 0) == flips;
    struct ir_value *a = matrix_batch(b, op->operands[0]), *x = matrix_batch(b, op->operands[1]);

    /* x a = y is a' x' = y', and an upper triangle is a lower one read backwards. */
    if (form == IR_TRANSPOSE_ADJOINT)
        a = ir_unary(b, IR_CONJ, a);
    if (flips)
        a = matrix_transpose(b, a);
    if (on_right)
        x = matrix_transpose(b, x);
    if (is_upper) {
        a = array_reverse(b, a, IR_INTS(ROWS, COLUMNS));
        x = array_reverse(b, x, IR_INTS(ROWS));
    }
    x = solve_lower(b, a, x, ir_int(op, IR_ATTR_UNIT_DIAGONAL) != 0);
    if (is_upper)
        x = array_reverse(b, x, IR_INTS(ROWS));
    expand_finish(b, op, IR_VALUES(on_right ? matrix_transpose(b, x) : x));
}

/* ---- cholesky ---- */

/* For matrix_long_product(). The sums on the diagonal are of squares, so nothing cancels. */
#define RUN 128

/* Factors the first rows of a matrix that is no taller than it is wide, as u in u' u. */
static struct ir_value *factor_rows(struct ir_builder *b, struct ir_value *x)
{
    struct index n = array_size(x, ROWS);
    struct counted_loop loop = loop_begin(b, n, 1, &x);
    struct ir_value *row = array_at(b, loop.values[0], ROWS, loop.counter);
    struct ir_value *j = matrix_indices(b, row, 1);
    struct ir_value *pivot = ir_unary(b, IR_REAL, array_at(b, row, 1, loop.counter));

    pivot = FORMULA(b, "(p) p > 0 ? sqrt(p) : nan", pivot);
    pivot = matrix_spread(b, pivot, row);
    row = FORMULA(b,
                  is_complex(row) ? "(z, p, j, i) j < i ? 0 : j == i ? like(p, z)"
                                    ": complex(real(z) / p, imag(z) / p)"
                                  : "(x, p, j, i) j < i ? 0 : j == i ? p : x / p",
                  row, pivot, j, index_value(b, loop.counter));
    loop.values[0] = array_set_at(b, loop.values[0], ROWS, loop.counter, row);
    if (n.max > 1) {
        struct span below = span_after(b, loop.counter, n);
        struct ir_value *column = ir_unary(b, IR_CONJ, matrix_part(b, row, 1, below));

        loop.values[0] =
            matrix_eliminate(b, loop.values[0], below.start, index_constant(0), column, row);
    }
    return loop_end(b, &loop)[0];
}

static struct ir_value *factor_upper(struct ir_builder *b, struct ir_value *a)
{
    struct index n = array_size(a, ROWS);
    struct ir_value *known, *weights, *rows;
    struct span block, before, rest;
    struct counted_loop loop;

    if (n.max <= MATRIX_BLOCK)
        return factor_rows(b, a);
    block = span_loop_begin(b, n, 1, IR_VALUES(ir_zeros(b, a->type)), &loop);
    before = span_before(block.start);
    rest = span_from(b, block.start, n);
    known = matrix_block(b, loop.values[0], before, rest);
    weights =
        ir_unary(b, IR_CONJ, matrix_transpose(b, matrix_block(b, loop.values[0], before, block)));
    rows = matrix_long_product(b, weights, known, RUN);
    rows = factor_rows(b, ir_sub(b, matrix_block(b, a, block, rest), rows));
    loop.values[0] = matrix_set_block(b, loop.values[0], block.start, block.start, rows);
    return loop_end(b, &loop)[0];
}

/* The other triangle is zero. A matrix that is not positive definite gives NaN throughout. */
void expand_cholesky(struct ir_builder *b, struct ir_op *op)
{
    bool lower = ir_int(op, IR_ATTR_LOWER) != 0;
    struct ir_value *x = matrix_batch(b, op->operands[0]), *good;

    x = factor_upper(b, lower ? matrix_transpose(b, x) : x);
    good = ir_compare(b, IR_EQ, x, x);
    good = ir_reduce(b, IR_AND, good, ir_int_like(b, good, 1), IR_INTS(ROWS, COLUMNS));
    good = matrix_spread(b, good, x);
    x = lower ? matrix_transpose(b, x) : x;
    expand_finish(b, op, IR_VALUES(FORMULA(b, "(x, good) good ? x : nan", x, good)));
}
