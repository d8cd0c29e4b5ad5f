/* SPDX-License-Identifier: MIT */
/*
 * Reflections, and QR factors in LAPACK's form. There Q is a product of reflections, each of whose
 * vectors starts with a 1 on the diagonal and is kept below it. R is kept on and above the
 * diagonal.
 *
 * The algebra unit factors a panel of vectors, and then applies all of its reflections to the rest,
 * which the cores share in strips. Vectors that are too long for VMEM go one at a time.
 */
#include "compiler/expand/householder.h"

#include "compiler/expand/routines.h"

enum {
    WHOLE = 96,
    PANEL = 48,
    STRIP = 48,
    /* Short vectors make up for it in number. */
    LEAST_STRIP_ELEMENTS = 4096,
};

static struct ir_value *with_first(struct ir_builder *b, struct ir_value *x, struct ir_value *first)
{
    return FORMULA(b, "(x, first, i) i == 0 ? first : x", x, first, matrix_indices(b, x, 1));
}

struct reflection householder_choose(struct ir_builder *b, struct ir_value *x)
{
    struct ir_value *head = array_at(b, x, 1, index_constant(0));
    struct ir_value *rest = with_first(b, x, ir_int_like(b, x, 0));
    struct ir_value *largest = matrix_largest(b, matrix_sizes(b, rest));
    struct ir_value *unit = matrix_unit(b, ir_max(b, largest, matrix_sizes(b, head)));
    struct ir_value *shrink = FORMULA(b, "(unit) 1 / unit", unit), *squares, *found[3], *v;

    /* In this unit no square overflows, and subnormal numbers keep their precision. */
    rest = matrix_scale(b, rest, shrink);
    squares =
        FORMULA(b, is_complex(x) ? "(z) real(z) * real(z) + imag(z) * imag(z)" : "(x) x * x", rest);
    squares = ir_reduce(b, IR_ADD, squares, ir_int_like(b, squares, 0), IR_INTS(1));
    /* beta is on the side away from the head, so that nothing cancels. */
    formula_values(b,
                   "(head, h, squares, largest, unit) done = largest == 0 & imag(head) == 0;"
                   "x = real(h); y = imag(h); beta = -copysign(sqrt(squares + y * y + x * x), x);"
                   "step = h - like(beta, h);"
                   "done ? head : like(beta * unit, h), done ? 0 : -step / like(beta, h),"
                   "done ? 1 : step",
                   IR_VALUES(head, matrix_scale(b, head, shrink), squares, largest, unit), found);
    if (is_complex(x))
        v = ir_mul(b, rest, matrix_spread(b, FORMULA(b, "(z) 1 / z", found[2]), rest));
    else
        v = ir_div(b, rest, matrix_spread(b, found[2], rest));
    return (struct reflection){with_first(b, v, ir_int_like(b, v, 1)), found[1], found[0]};
}

/* Applies the one reflection that `vectors` and `taus` hold, whatever its length. */
static struct ir_value *reflect_once(struct ir_builder *b, struct ir_value *x,
                                     struct ir_value *vectors, struct ir_value *taus, int options)
{
    const struct index zero = index_constant(0);
    struct ir_value *v = array_at(b, vectors, ROWS, zero), *tau = array_at(b, taus, 1, zero);
    struct ir_value *head = ir_index(b, (options & VTPU_ALGEBRA_BELOW) != 0), *shares;

    v = FORMULA(b, "(v, head, i) i > head ? v : like(i == head, v)", v, head,
                matrix_indices(b, v, 1));
    tau = options & VTPU_ALGEBRA_BACKWARD ? tau : ir_unary(b, IR_CONJ, tau);
    shares = matrix_times_vector(b, x, ir_unary(b, IR_CONJ, v), COLUMNS);
    shares = ir_mul(b, shares, matrix_spread(b, tau, shares));
    shares = ir_broadcast(b, shares, x->type, IR_INTS(BATCH, ROWS));
    v = ir_broadcast(b, v, x->type, IR_INTS(BATCH, COLUMNS));
    return FORMULA(b, "(x, share, v) x - share * v", x, shares, v);
}

/* What the `reflect` routine does. There is one reflection if the vectors are too long for it. */
static struct ir_value *reflect(struct ir_builder *b, struct ir_value *x, struct ir_value *vectors,
                                struct ir_value *taus, int options)
{
    struct ir_algebra call = {VTPU_AOP_REFLECT, options, 1, {x, vectors, taus}};
    int64_t most = routine_most_lines(x, taus->type->dims[1].bound);
    int64_t strip = STRIP * (1 + LEAST_STRIP_ELEMENTS / (STRIP * x->type->dims[COLUMNS].bound));

    if (most == 0)
        return reflect_once(b, x, vectors, taus, options);
    call.blocks[ALGEBRA_LINES] = strip < most ? strip : most;
    routine_run(b, &call);
    return call.matrices[0];
}

struct ir_value *householder_multiply(struct ir_builder *b, struct ir_value *x, bool is_identity,
                                      struct ir_value *vectors, struct ir_value *taus, bool below)
{
    const int options = VTPU_ALGEBRA_BACKWARD | (below ? VTPU_ALGEBRA_BELOW : 0);
    struct index count = array_size(taus, 1), size, steps;
    struct counted_loop loop;
    struct span block, rows, columns;

    if (count.max == 0)
        return x;
    vectors = matrix_part(b, vectors, ROWS, span_before(count));
    size = index_constant(routine_panel_size(vectors, is_identity ? WHOLE : 3 * WHOLE, PANEL));
    if (size.max >= count.max)
        return reflect(b, x, vectors, taus, options);

    /* From the last panel to the first, each of which touches only a corner of the identity. */
    size = index_max(b, size, index_constant(1));
    steps = index_steps(b, count, size);
    loop = loop_begin(b, steps, 1, &x);
    block.start = index_mul(b, index_sub(b, index_plus(b, steps, -1), loop.counter), size);
    block.start = index_narrow(block.start, 0, count.max - 1);
    block.size = index_narrow(index_min(b, index_sub(b, count, block.start), size), 1, size.max);
    rows = span_from(b, is_identity ? block.start : index_constant(0), array_size(x, ROWS));
    columns = span_from(b, block.start, array_size(x, COLUMNS));
    vectors = matrix_block(b, vectors, block, columns);
    taus = matrix_part(b, taus, 1, block);
    x = reflect(b, matrix_block(b, loop.values[0], rows, columns), vectors, taus, options);
    loop.values[0] = matrix_set_block(b, loop.values[0], rows.start, columns.start, x);
    return loop_end(b, &loop)[0];
}

/* Gives a panel's packed factors and its taus. It is one vector if those are too long for VMEM. */
static void factor_panel(struct ir_builder *b, struct ir_value *panel, struct index steps,
                         struct ir_value **out)
{
    struct ir_algebra call = {VTPU_AOP_QR, 0, 2, {panel}};

    call.matrices[1] = routine_vector(b, panel, panel->type->element, steps);
    if (routine_most_lines(panel, 1) > 0) {
        routine_run(b, &call);
        memcpy(out, call.matrices, 2 * sizeof(*out));
        return;
    }

    struct reflection h = householder_choose(b, array_at(b, panel, ROWS, index_constant(0)));

    h.v = with_first(b, h.v, matrix_spread(b, h.beta, h.v));
    out[0] = ir_broadcast(b, h.v, panel->type, IR_INTS(BATCH, COLUMNS));
    out[1] = matrix_spread(b, h.tau, call.matrices[1]);
}

static struct ir_value **factor_in_panels(struct ir_builder *b, struct ir_value *a,
                                          struct index steps, int64_t size)
{
    struct ir_value *taus = routine_vector(b, a, a->type->element, steps), *found[2];
    struct counted_loop loop;
    struct span block = span_loop_begin(b, steps, size, 2, IR_VALUES(a, taus), &loop);
    struct span columns = span_from(b, block.start, array_size(a, COLUMNS));
    struct span later = span_beyond(b, block, array_size(a, ROWS));

    factor_panel(b, matrix_block(b, loop.values[0], block, columns), block.size, found);
    a = matrix_set_block(b, loop.values[0], block.start, block.start, found[0]);
    if (later.size.max > 0) {
        struct ir_value *rest =
            reflect(b, matrix_block(b, a, later, columns), found[0], found[1], 0);

        a = matrix_set_block(b, a, later.start, block.start, rest);
    }
    loop.values[0] = a;
    loop.values[1] =
        array_set_slice(b, loop.values[1], 1, block.start, index_constant(1), found[1]);
    return loop_end(b, &loop);
}

void expand_qr(struct ir_builder *b, struct ir_op *op)
{
    struct ir_value *a = matrix_transpose(b, matrix_batch(b, op->operands[0])), *found[2];
    const struct ir_type *result = op->results[1]->type;
    struct index steps = index_of_dim(result->dims[result->rank - 1]);
    int64_t size = routine_panel_size(a, WHOLE, PANEL);

    if (size >= a->type->dims[ROWS].bound)
        factor_panel(b, a, steps, found);
    else
        memcpy(found, factor_in_panels(b, a, steps, size ? size : 1), sizeof(found));
    expand_finish(b, op, IR_VALUES(matrix_transpose(b, found[0]), found[1]));
}

void expand_householder_product(struct ir_builder *b, struct ir_op *op)
{
    struct ir_value *a = matrix_transpose(b, matrix_batch(b, op->operands[0]));
    const struct ir_type *given = op->operands[1]->type;
    const struct ir_dim dims[] = {a->type->dims[BATCH], given->dims[given->rank - 1]};
    struct ir_value *taus =
        ir_reshape(b, ir_convert(b, op->operands[1], a->type->element), 2, dims);
    struct ir_value *q = householder_multiply(b, matrix_identity(b, a), true, a, taus, false);

    expand_finish(b, op, IR_VALUES(matrix_transpose(b, q)));
}
