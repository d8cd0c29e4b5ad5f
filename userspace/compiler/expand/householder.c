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
    PANEL = 64,
    STRIP = 96,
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
    squares = matrix_squares(b, rest);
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
    int64_t lines = x->type->dims[ROWS].bound, strip = STRIP;

    if (x->type->dims[COLUMNS].bound * STRIP < LEAST_STRIP_ELEMENTS)
        strip = LEAST_STRIP_ELEMENTS / (x->type->dims[COLUMNS].bound + 1) + 1;
    strip = routine_even_strip(lines, strip, 3);

    if (most == 0)
        return reflect_once(b, x, vectors, taus, options);
    call.blocks[ALGEBRA_LINES] = strip < most ? strip : most;
    routine_run(b, &call);
    return call.matrices[0];
}

struct reflections {
    struct ir_value *vectors, *taus;
    int options;
    bool on_identity; /* of which each panel touches only a corner */
};

static void multiply_by_panel(struct ir_builder *b, struct ir_value **x, struct span block,
                              void *context)
{
    const struct reflections *q = context;
    const struct span rows =
        span_from(b, q->on_identity ? block.start : index_constant(0), array_size(*x, ROWS));
    const struct span columns = span_from(b, block.start, array_size(*x, COLUMNS));
    struct ir_value *vectors = matrix_block(b, q->vectors, block, columns);
    struct ir_value *taus = matrix_part(b, q->taus, 1, block),
                    *part = matrix_block(b, *x, rows, columns);

    *x = matrix_set_block(b, *x, rows.start, columns.start,
                          reflect(b, part, vectors, taus, q->options));
}

struct ir_value *householder_multiply(struct ir_builder *b, struct ir_value *x, bool is_identity,
                                      struct ir_value *vectors, struct ir_value *taus, bool below)
{
    const int options = VTPU_ALGEBRA_BACKWARD | (below ? VTPU_ALGEBRA_BELOW : 0);
    const struct index count = array_size(taus, 1);
    struct reflections q = {matrix_part(b, vectors, ROWS, span_before(count)), taus, options,
                            is_identity};
    const int64_t size = is_identity ? routine_panel_size(q.vectors, WHOLE, PANEL)
                                     : routine_panel_size(q.vectors, 3 * WHOLE, 2 * PANEL);

    if (count.max > 0 && size >= count.max)
        return reflect(b, x, q.vectors, taus, options);
    for_each_block(b, &(struct blocks){count, size ? size : 1, multiply_by_panel, &q, true}, 1, &x);
    return x;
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

/* `values` are the matrix and all the taus. */
static void factor_block(struct ir_builder *b, struct ir_value **values, struct span block,
                         void *context)
{
    struct ir_value *a = values[0], *found[2], *rest;
    struct span columns = span_from(b, block.start, array_size(a, COLUMNS));
    struct span later = span_beyond(b, block, array_size(a, ROWS));

    factor_panel(b, matrix_block(b, a, block, columns), block.size, found);
    values[0] = matrix_set_block(b, a, block.start, block.start, found[0]);
    values[1] = array_set_slice(b, values[1], 1, block.start, index_constant(1), found[1]);
    if (later.size.max == 0)
        return;
    rest = reflect(b, matrix_block(b, values[0], later, columns), found[0], found[1], 0);
    values[0] = matrix_set_block(b, values[0], later.start, block.start, rest);
}

void expand_qr(struct ir_builder *b, struct ir_op *op)
{
    struct ir_value *a = matrix_transpose(b, matrix_batch(b, op->operands[0])), *found[2];
    const struct ir_type *result = op->results[1]->type;
    struct index steps = index_of_dim(result->dims[result->rank - 1]);
    int64_t size = routine_panel_size(a, WHOLE, PANEL);

    if (size >= a->type->dims[ROWS].bound) {
        factor_panel(b, a, steps, found);
    } else {
        found[0] = a;
        found[1] = routine_vector(b, a, a->type->element, steps);
        for_each_block(b, &(struct blocks){steps, size ? size : 1, factor_block}, 2, found);
    }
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
