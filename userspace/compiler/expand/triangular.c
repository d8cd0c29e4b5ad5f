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
    SOLVE_BLOCK = 192,
    /* Cores share the right-hand sides in strips of so many. */
    SOLVE_STRIP = 144,
    WHOLE_FACTOR = 240,
    FACTOR_BLOCK = 128,
};

/* ---- triangular_solve ---- */

struct ir_value *triangular_substitute(struct ir_builder *b, struct ir_value *a, struct ir_value *x,
                                       int options)
{
    struct ir_algebra call = {VTPU_AOP_SUBSTITUTE, options, 1, {x, a}};
    int64_t rows = x->type->dims[ROWS].bound;

    call.blocks[ALGEBRA_LENGTH] = routine_even_strip(
        x->type->dims[COLUMNS].bound, SOLVE_STRIP * (rows < 64 ? 64 / (rows + 1) : 1), 8);
    routine_run(b, &call);
    return call.matrices[0];
}

struct system {
    struct ir_value *a;
    int options;
};

static void solve_block(struct ir_builder *b, struct ir_value **x, struct span block, void *context)
{
    const struct system *system = context;
    const struct span done = system->options & VTPU_ALGEBRA_BACKWARD
                                 ? span_beyond(b, block, array_size(*x, ROWS))
                                 : span_before(block.start);
    struct ir_value *known = matrix_part(b, *x, ROWS, done), *rows;
    struct ir_value *weights = matrix_block(b, system->a, block, done);

    rows = matrix_less_product(b, matrix_part(b, *x, ROWS, block), weights, known);
    rows =
        triangular_substitute(b, matrix_block(b, system->a, block, block), rows, system->options);
    *x = array_set_slice(b, *x, ROWS, block.start, index_constant(1), rows);
}

static struct ir_value *solve(struct ir_builder *b, struct ir_value *a, struct ir_value *x,
                              int options)
{
    const struct blocks blocks = {array_size(x, ROWS), SOLVE_BLOCK, solve_block,
                                  &(struct system){a, options}, options & VTPU_ALGEBRA_BACKWARD};

    if (blocks.n.max <= WHOLE_SOLVE)
        return triangular_substitute(b, a, x, options);
    for_each_block(b, &blocks, 1, &x);
    return x;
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

static struct ir_value *factor_whole(struct ir_builder *b, struct ir_value *a)
{
    struct ir_algebra call = {VTPU_AOP_CHOLESKY, 0, 1, {matrix_transpose(b, a)}};

    routine_run(b, &call);
    return matrix_transpose(b, call.matrices[0]);
}

/*
 * Takes the diagonal of a - l l' again, with its sums as trees. They are of squares, so nothing
 * cancels, and in the matrix unit's chains they would have the largest errors.
 */
static struct ir_value *with_exact_diagonal(struct ir_builder *b, struct ir_value *difference,
                                            struct ir_value *a, struct ir_value *l)
{
    struct ir_value *sums = matrix_squares(b, l), *given[5] = {difference, a};

    sums = ir_reduce(b, IR_ADD, sums, ir_int_like(b, sums, 0), IR_INTS(COLUMNS));
    given[2] = ir_broadcast(b, sums, a->type, IR_INTS(BATCH, ROWS));
    for (int d = ROWS; d <= COLUMNS; d++)
        given[2 + d] = matrix_places(b, a, d);
    return formula_value(b, "(x, a, sum, i, j) i == j ? like(real(a) - sum, a) : x", given);
}

/* Fills in a block of the columns of l, from the diagonal down. The context is the matrix. */
static void factor_block(struct ir_builder *b, struct ir_value **l, struct span block,
                         void *context)
{
    const struct span before = span_before(block.start);
    const struct span rest = span_from(b, block.start, array_size(*l, ROWS));
    const struct span below = span_beyond(b, span_before(block.size), rest.size);
    struct ir_value *known = matrix_block(b, *l, rest, before), *columns, *corner;
    struct ir_value *weights = ir_unary(b, IR_CONJ, matrix_block(b, *l, block, before));

    weights = matrix_transpose(b, weights);
    columns = matrix_less_product(b, matrix_block(b, context, rest, block), known, weights);
    corner = matrix_part(b, columns, ROWS, span_before(block.size));
    if (before.size.max > 0)
        corner = with_exact_diagonal(b, corner, matrix_block(b, context, block, block),
                                     matrix_block(b, *l, block, before));
    corner = factor_whole(b, corner);
    *l = matrix_set_block(b, *l, block.start, block.start, corner);
    if (below.size.max == 0)
        return;
    columns = matrix_transpose(b, matrix_part(b, columns, ROWS, below));
    columns =
        matrix_transpose(b, triangular_substitute(b, ir_unary(b, IR_CONJ, corner), columns, 0));
    *l = matrix_set_block(b, *l, index_add(b, block.start, block.size), block.start, columns);
}

/* Gives the result in its own shape, so that what reads it can run with this last pass. */
static struct ir_value *finish_blocks(struct ir_builder *b, struct ir_value *x, bool lower,
                                      const struct ir_type *type)
{
    const int batch_rank = type->rank - 2;
    struct ir_value *last, *given[4];
    int64_t batch[IR_MAX_RANK];

    /* A NaN in one pivot reaches the last. */
    last = matrix_pivot(b, x, index_positive(b, index_plus(b, array_size(x, ROWS), -1)));
    last = ir_reshape(b, FORMULA(b, "(x) x == x ? like(0, x) : like(nan, x)", last), batch_rank,
                      type->dims);
    for (int d = 0; d < batch_rank; d++)
        batch[d] = d;
    given[0] = ir_reshape(b, x, type->rank, type->dims);
    given[1] = ir_broadcast(b, last, type, (struct ir_ints){batch_rank, batch});
    given[2] = matrix_places(b, given[0], batch_rank + !lower);
    given[3] = matrix_places(b, given[0], batch_rank + lower);
    return formula_value(b, "(x, failed, i, j) (i < j ? 0 : x) - failed", given);
}

/* The other triangle is zero. A matrix that is not positive definite gives NaN throughout. */
void expand_cholesky(struct ir_builder *b, struct ir_op *op)
{
    const bool lower = ir_int(op, IR_ATTR_LOWER) != 0;
    struct ir_value *a = matrix_batch(b, op->operands[0]), *x;
    const bool is_whole = a->type->dims[ROWS].bound <= WHOLE_FACTOR;

    a = lower ? a : matrix_transpose(b, a);
    if (is_whole) {
        x = factor_whole(b, a);
    } else {
        x = ir_undefined(b, a->type);
        for_each_block(b, &(struct blocks){array_size(a, ROWS), FACTOR_BLOCK, factor_block, a}, 1,
                       &x);
    }
    x = lower ? x : matrix_transpose(b, x);
    expand_finish(b, op,
                  IR_VALUES(is_whole ? x : finish_blocks(b, x, lower, op->results[0]->type)));
}
