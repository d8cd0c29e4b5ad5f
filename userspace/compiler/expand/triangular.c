/* SPDX-License-Identifier: MIT */
/*
 * Triangular solves and Cholesky factors.
 *
 * Both go a block at a time. One matrix product applies all that has been found so far to the
 * next block, which leaves only the work inside a block to the algebra unit.
 */
#include "compiler/expand/triangular.h"

#include "compiler/expand/routines.h"

enum {
    WHOLE_SOLVE = 256,
    SOLVE_BLOCK = 96,
    /* Cores share the right-hand sides in strips of so many. */
    SOLVE_STRIP = 96,
    WHOLE_FACTOR = 240,
    FACTOR_BLOCK = 96,
};

/* ---- triangular_solve ---- */

struct ir_value *triangular_substitute(struct ir_builder *b, struct ir_value *a, struct ir_value *x,
                                       int options)
{
    struct ir_algebra call = {VTPU_AOP_SUBSTITUTE, options, 1, {x, a}};
    int64_t rows = x->type->dims[ROWS].bound;

    call.blocks[ALGEBRA_LENGTH] = SOLVE_STRIP * (rows < 64 ? 64 / (rows + 1) : 1);
    routine_run(b, &call);
    return call.matrices[0];
}

static struct ir_value *solve(struct ir_builder *b, struct ir_value *a, struct ir_value *x,
                              int options)
{
    struct index n = array_size(x, ROWS);
    struct ir_value *known, *weights, *rows;
    struct counted_loop loop;
    struct span block, done;

    if (n.max <= WHOLE_SOLVE)
        return triangular_substitute(b, a, x, options);
    block = span_loop_begin(b, n, SOLVE_BLOCK, 1, &x, &loop);
    done = span_before(block.start);
    if (options & VTPU_ALGEBRA_BACKWARD) {
        done.start = index_narrow(index_sub(b, n, done.size), 0, n.max);
        block.start = index_narrow(index_sub(b, done.start, block.size), 0, n.max - 1);
    }
    x = loop.values[0];
    known = matrix_part(b, x, ROWS, done);
    weights = matrix_block(b, a, block, done);
    rows = matrix_less_product(b, matrix_part(b, x, ROWS, block), weights, known);
    rows = triangular_substitute(b, matrix_block(b, a, block, block), rows, options);
    loop.values[0] = array_set_slice(b, x, ROWS, block.start, index_constant(1), rows);
    return loop_end(b, &loop)[0];
}

void expand_triangular_solve(struct ir_builder *b, struct ir_op *op)
{
    int64_t form = ir_int(op, IR_ATTR_TRANSPOSE_A);
    bool on_right = !ir_int(op, IR_ATTR_LEFT_SIDE);
    bool flips = (form == IR_TRANSPOSE_YES || form == IR_TRANSPOSE_ADJOINT) != on_right;
    bool is_upper = (ir_int(op, IR_ATTR_LOWER) != 0) == flips;
    int options = ir_int(op, IR_ATTR_UNIT_DIAGONAL) ? VTPU_ALGEBRA_UNIT_DIAGONAL : 0;
    struct ir_value *a = matrix_batch(b, op->operands[0]), *x = matrix_batch(b, op->operands[1]);

    /* x a = y is a' x' = y'. */
    if (form == IR_TRANSPOSE_ADJOINT)
        a = ir_unary(b, IR_CONJ, a);
    if (flips)
        a = matrix_transpose(b, a);
    if (on_right)
        x = matrix_transpose(b, x);
    x = solve(b, a, x, options | (is_upper ? VTPU_ALGEBRA_BACKWARD : 0));
    expand_finish(b, op, IR_VALUES(on_right ? matrix_transpose(b, x) : x));
}

/* ---- cholesky ---- */

/* Factors the first rows of a matrix that is no taller than it is wide, as u in u' u. */
static struct ir_value *factor_rows(struct ir_builder *b, struct ir_value *x)
{
    struct ir_algebra call = {VTPU_AOP_CHOLESKY, 0, 1, {x}};

    routine_run(b, &call);
    return call.matrices[0];
}

static struct ir_value *factor_in_blocks(struct ir_builder *b, struct ir_value *a, int64_t size)
{
    struct index n = array_size(a, ROWS);
    struct ir_value *known, *weights, *rows, *last;
    struct span block, before, rest;
    struct counted_loop loop;

    block = span_loop_begin(b, n, size, 1, IR_VALUES(ir_zeros(b, a->type)), &loop);
    before = span_before(block.start);
    rest = span_from(b, block.start, n);
    known = matrix_block(b, loop.values[0], before, rest);
    weights =
        ir_unary(b, IR_CONJ, matrix_transpose(b, matrix_block(b, loop.values[0], before, block)));
    rows = matrix_less_product(b, matrix_block(b, a, block, rest), weights, known);
    rows = factor_rows(b, rows);
    loop.values[0] = matrix_set_block(b, loop.values[0], block.start, block.start, rows);
    a = loop_end(b, &loop)[0];

    /* A NaN in one pivot reaches the last. */
    last = matrix_pivot(b, a, index_positive(b, index_plus(b, n, -1)));
    return FORMULA(b, "(x, good) good ? x : nan", a,
                   matrix_spread(b, ir_compare(b, IR_EQ, last, last), a));
}

/* The other triangle is zero. A matrix that is not positive definite gives NaN throughout. */
void expand_cholesky(struct ir_builder *b, struct ir_op *op)
{
    bool lower = ir_int(op, IR_ATTR_LOWER) != 0;
    struct ir_value *x = matrix_batch(b, op->operands[0]);
    int64_t size = routine_panel_size(x, WHOLE_FACTOR, FACTOR_BLOCK);

    if (size == 0)
        ir_fail(op, VTPU_RESOURCE_EXHAUSTED, "one row of the matrix does not fit VMEM");
    x = lower ? matrix_transpose(b, x) : x;
    x = size >= x->type->dims[ROWS].bound ? factor_rows(b, x) : factor_in_blocks(b, x, size);
    expand_finish(b, op, IR_VALUES(lower ? matrix_transpose(b, x) : x));
}
