/* SPDX-License-Identifier: MIT */
/*
 * Reflections, and QR factors in LAPACK's form. There Q is a product of reflections, each of whose
 * vectors starts with a 1 on the diagonal and is kept below it. R is kept on and above the
 * diagonal.
 *
 * Reflections are applied one at a time only within a panel of a few vectors. The rest of the
 * matrix gets all of a panel's at once, by matrix products, which is quicker and rounds it less
 * often.
 */
#include "compiler/expand/householder.h"

/* For matrix_long_product(). Nearly parallel vectors magnify its errors, so this is short. */
#define RUN 32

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

/* Applies one reflection to a block of x. */
static struct ir_value *reflect(struct ir_builder *b, struct ir_value *x, struct span rows,
                                struct span columns, struct ir_value *v, struct ir_value *tau)
{
    struct ir_value *block = matrix_block(b, x, rows, columns);
    struct ir_value *shares = matrix_times_vector(b, block, ir_unary(b, IR_CONJ, v), COLUMNS);

    shares = ir_mul(b, shares, matrix_spread(b, tau, shares));
    return matrix_eliminate(b, x, rows.start, columns.start, shares, v);
}

/*
 * Applies the product of a few reflections, or its adjoint, to a block of x. That product is
 * I - V T V', where T is triangular, and follows from the products of the vectors with each other.
 */
static struct ir_value *reflect_at_once(struct ir_builder *b, struct ir_value *x, struct span rows,
                                        struct span columns, struct ir_value *vectors,
                                        struct ir_value *taus, bool adjoint)
{
    struct ir_value *block = matrix_block(b, x, rows, columns), *t, *shares;
    struct ir_value *across = matrix_transpose(b, ir_unary(b, IR_CONJ, vectors));
    struct ir_value *overlaps = matrix_long_product(b, vectors, across, RUN);

    taus = ir_broadcast(b, taus, overlaps->type, IR_INTS(BATCH, ROWS));
    t = ir_mul(b, taus, matrix_identity(b, overlaps));
    t = matrix_substitute(b, ir_mul(b, taus, overlaps), t, true);
    if (adjoint)
        t = matrix_transpose(b, ir_unary(b, IR_CONJ, t));
    shares = matrix_product(b, matrix_long_product(b, block, across, RUN), t);
    block = matrix_less_product(b, block, shares, vectors);
    return matrix_set_block(b, x, rows.start, columns.start, block);
}

struct ir_value *householder_multiply(struct ir_builder *b, struct ir_value *x, bool is_identity,
                                      struct ir_value *vectors, struct ir_value *taus)
{
    struct index count = array_size(taus, 1), height = array_size(x, ROWS), start, size;
    bool is_blocked = height.max > MATRIX_BLOCK;
    struct index step = index_constant(is_blocked ? MATRIX_BLOCK : 1);
    struct index steps = index_steps(b, count, step);
    struct counted_loop loop;
    struct span block, rows, columns;

    if (count.max == 0)
        return x;
    /* From the last reflection to the first, each of which touches only a corner of the identity.
     */
    loop = loop_begin(b, steps, 1, &x);
    start = index_mul(b, index_sub(b, index_plus(b, steps, -1), loop.counter), step);
    start = index_narrow(start, 0, count.max - 1);
    rows = span_from(b, is_identity ? start : index_constant(0), height);
    columns = span_from(b, start, array_size(x, COLUMNS));
    vectors = matrix_part(b, vectors, COLUMNS, columns);
    if (is_blocked) {
        size = index_min(b, index_sub(b, count, start), step);
        block = (struct span){start, index_narrow(size, 1, MATRIX_BLOCK)};
        vectors = matrix_part(b, vectors, ROWS, block);
        x = reflect_at_once(b, loop.values[0], rows, columns, vectors,
                            matrix_part(b, taus, 1, block), false);
    } else {
        vectors = array_at(b, vectors, ROWS, start);
        x = reflect(b, loop.values[0], rows, columns, vectors, array_at(b, taus, 1, start));
    }
    loop.values[0] = x;
    return loop_end(b, &loop)[0];
}

/* The vectors of the reflections that the rows of `packed` hold, without R. */
static struct ir_value *unpack(struct ir_builder *b, struct ir_value *packed)
{
    struct ir_value *i = matrix_indices(b, packed, ROWS);

    return FORMULA(b, "(x, i, j) j > i ? x : like(i == j, x)", packed, i,
                   matrix_indices(b, packed, COLUMNS));
}

/* `values` are a panel and all the taus. `block` says which reflections the panel makes. */
static struct ir_value **factor_panel(struct ir_builder *b, struct ir_value *const *values,
                                      struct span block)
{
    struct counted_loop loop = loop_begin(b, block.size, 2, values);
    struct ir_value *panel = loop.values[0], *packed;
    struct index k = loop.counter;
    struct span columns = span_from(b, k, array_size(panel, COLUMNS));
    struct reflection h = householder_choose(b, matrix_row(b, panel, k, columns));

    packed = with_first(b, h.v, matrix_spread(b, h.beta, h.v));
    panel = matrix_set_row(b, panel, k, k, packed);
    if (panel->type->dims[ROWS].bound > 1) {
        struct span rows = span_after(b, k, array_size(panel, ROWS));

        panel = reflect(b, panel, rows, columns, h.v, ir_unary(b, IR_CONJ, h.tau));
    }
    loop.values[0] = panel;
    loop.values[1] = array_set_at(b, loop.values[1], 1, index_add(b, block.start, k), h.tau);
    return loop_end(b, &loop);
}

void expand_qr(struct ir_builder *b, struct ir_op *op)
{
    struct ir_value *a = matrix_transpose(b, matrix_batch(b, op->operands[0])), *panel, **found;
    const struct ir_type *result = op->results[1]->type;
    const struct ir_dim dims[] = {a->type->dims[BATCH], result->dims[result->rank - 1]};
    struct ir_value *taus = ir_undefined(b, ir_tensor_type(b->module, a->type->element, 2, dims));
    struct index height = array_size(a, ROWS);
    struct counted_loop loop;
    struct span block = span_loop_begin(b, index_of_dim(dims[1]), 2, IR_VALUES(a, taus), &loop);
    struct span columns = span_from(b, block.start, array_size(a, COLUMNS));
    /* A wide matrix has more vectors than reflections, and its last panel is filled with those. */
    struct span rows = span_from(b, block.start, height);

    rows.size = index_min(b, rows.size, index_constant(MATRIX_BLOCK));
    panel = matrix_block(b, loop.values[0], rows, columns);
    found = factor_panel(b, IR_VALUES(panel, loop.values[1]), block);
    a = matrix_set_block(b, loop.values[0], block.start, block.start, found[0]);
    if (height.max > MATRIX_BLOCK) {
        struct span later = span_beyond(b, rows, height);

        panel = unpack(b, matrix_part(b, found[0], ROWS, span_before(block.size)));
        a = reflect_at_once(b, a, later, columns, panel, matrix_part(b, found[1], 1, block), true);
    }
    loop.values[0] = a;
    loop.values[1] = found[1];
    found = loop_end(b, &loop);
    expand_finish(b, op, IR_VALUES(matrix_transpose(b, found[0]), found[1]));
}

void expand_householder_product(struct ir_builder *b, struct ir_op *op)
{
    struct ir_value *a = matrix_transpose(b, matrix_batch(b, op->operands[0]));
    const struct ir_type *given = op->operands[1]->type;
    const struct ir_dim dims[] = {a->type->dims[BATCH], given->dims[given->rank - 1]};
    struct ir_value *taus =
        ir_reshape(b, ir_convert(b, op->operands[1], a->type->element), 2, dims);
    struct ir_value *q = matrix_identity(b, a);

    q = householder_multiply(b, q, true, unpack(b, a), taus);
    expand_finish(b, op, IR_VALUES(matrix_transpose(b, q)));
}
