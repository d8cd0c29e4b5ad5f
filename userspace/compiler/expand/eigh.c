/* SPDX-License-Identifier: MIT */
/*
 * Eigenvectors and eigenvalues of Hermitian matrices. Reflections from both sides make a matrix
 * real and tridiagonal, tridiagonal.c solves that, and the same reflections carry its eigenvectors
 * back. As in householder.h, every matrix is held transposed.
 */
#include "compiler/expand/householder.h"
#include "compiler/expand/tridiagonal.h"

/*
 * What the reduction's loops carry. A reflection with the vector v takes v w' + w v' from the
 * matrix. Within a block of steps those terms stay pending, and only the block's end applies them.
 */
enum {
    VECTORS,  /* each step's v */
    PARTNERS, /* the w of each step in this block */
    TAUS,
    DIAGONAL,
    BESIDE,
    MATRIX, /* The inner loop leaves it alone. */
    CARRIED,
};

/* The transpose of the whole matrix, from one triangle. */
static struct ir_value *complete(struct ir_builder *b, struct ir_value *a, bool lower)
{
    struct ir_value *mirrored = matrix_transpose(b, a), *i = matrix_indices(b, a, !lower + ROWS);
    struct ir_value *j = matrix_indices(b, a, lower + ROWS);

    return FORMULA(b, "(a, mirrored, i, j) i > j ? conj(a) : i < j ? mirrored : like(real(a), a)",
                   a, mirrored, i, j);
}

/* Row i of `pending` times the conjugate of shares[i], summed over i and taken from x. */
static struct ir_value *less_pending(struct ir_builder *b, struct ir_value *x,
                                     struct ir_value *pending, struct ir_value *shares)
{
    return ir_sub(b, x, matrix_times_vector(b, pending, ir_unary(b, IR_CONJ, shares), ROWS));
}

/* Column k from the diagonal down. `pending` are the rows of the v and the w that it still lacks.
 */
static struct ir_value *current_column(struct ir_builder *b, struct ir_value *a,
                                       struct ir_value *const *pending, struct index k)
{
    struct span rest = span_from(b, k, array_size(a, COLUMNS));
    struct ir_value *x = matrix_row(b, a, k, rest);

    for (int i = 0; i < 2; i++) {
        struct ir_value *shares = array_at(b, pending[!i], COLUMNS, k);

        x = less_pending(b, x, matrix_part(b, pending[i], COLUMNS, rest), shares);
    }
    return x;
}

/* The w of a reflection that acts on the positions `rest`. */
static struct ir_value *find_partner(struct ir_builder *b, struct ir_value *a,
                                     struct ir_value *const *pending, struct span rest,
                                     struct reflection h)
{
    struct ir_value *conjugate = ir_unary(b, IR_CONJ, h.v), *parts[2], *w, *overlap;

    w = matrix_times_vector(b, matrix_block(b, a, rest, rest), conjugate, COLUMNS);
    w = ir_unary(b, IR_CONJ, w);
    for (int i = 0; i < 2; i++)
        parts[i] = matrix_part(b, pending[i], COLUMNS, rest);
    for (int i = 0; i < 2; i++)
        w = less_pending(b, w, parts[i], matrix_times_vector(b, parts[!i], conjugate, COLUMNS));
    w = ir_mul(b, w, matrix_spread(b, h.tau, w));
    overlap = ir_reduce(b, IR_ADD, ir_mul(b, w, conjugate), ir_int_like(b, w, 0), IR_INTS(1));
    overlap =
        FORMULA(b, "(overlap, tau) like(0.5 * real(conj(tau) * overlap), tau)", overlap, h.tau);
    return FORMULA(b, "(w, v, overlap) w - overlap * v", w, h.v, matrix_spread(b, overlap, w));
}

static void reduce_block(struct ir_builder *b, struct ir_value **values, struct span block)
{
    struct counted_loop loop = loop_begin(b, block.size, MATRIX, values);
    struct index k = index_add(b, block.start, loop.counter);
    struct ir_value **now = loop.values, *a = values[MATRIX], *pending[2], *column, *head, *w;
    struct span rest = span_after(b, k, array_size(a, ROWS));
    struct reflection h;

    rest.size = index_narrow(rest.size, 1, rest.size.max);
    pending[0] = matrix_part(b, now[VECTORS], ROWS, (struct span){block.start, loop.counter});
    pending[1] = matrix_part(b, now[PARTNERS], ROWS, span_before(loop.counter));
    column = current_column(b, a, pending, k);
    head = ir_unary(b, IR_REAL, array_at(b, column, 1, index_constant(0)));
    h = householder_choose(b,
                           matrix_part(b, column, 1, (struct span){index_constant(1), rest.size}));
    w = find_partner(b, a, pending, rest, h);

    now[VECTORS] = matrix_set_row(b, now[VECTORS], k, rest.start, h.v);
    now[PARTNERS] = matrix_set_row(b, now[PARTNERS], loop.counter, rest.start, w);
    now[TAUS] = array_set_at(b, now[TAUS], 1, k, h.tau);
    now[DIAGONAL] = array_set_at(b, now[DIAGONAL], 1, k, head);
    now[BESIDE] = array_set_at(b, now[BESIDE], 1, k, ir_unary(b, IR_REAL, h.beta));
    memcpy(values, loop_end(b, &loop), MATRIX * sizeof(*values));
}

/* Adding one product to its own adjoint keeps the matrix exactly Hermitian. */
static struct ir_value *apply_block(struct ir_builder *b, struct ir_value *const *values,
                                    struct span block)
{
    struct span rest = span_beyond(b, block, array_size(values[MATRIX], ROWS));
    struct ir_value *v = matrix_block(b, values[VECTORS], block, rest);
    struct ir_value *w = matrix_block(b, values[PARTNERS], span_before(block.size), rest);
    struct ir_value *product = matrix_product(b, matrix_transpose(b, ir_unary(b, IR_CONJ, w)), v);
    struct ir_value *a = matrix_block(b, values[MATRIX], rest, rest);

    a = FORMULA(b, "(a, p, mirrored) a - (p + conj(mirrored))", a, product,
                matrix_transpose(b, product));
    return matrix_set_block(b, values[MATRIX], rest.start, rest.start, a);
}

/* Sets element i of the DIAGONAL or of BESIDE to the matrix's element (i, j). */
static void copy_element(struct ir_builder *b, struct ir_value **values, int to, struct index i,
                         struct index j)
{
    struct ir_value *x = array_at(b, array_at(b, values[MATRIX], COLUMNS, j), ROWS, i);

    values[to] = array_set_at(b, values[to], 1, i, ir_unary(b, IR_REAL, x));
}

/* The matrices have at least one row. */
static void reduce(struct ir_builder *b, struct ir_value *a, struct ir_value **out_values)
{
    const struct ir_type *vector = ir_tensor_type(b->module, a->type->element, 2, a->type->dims);
    const struct ir_type *real =
        ir_with_element(b->module, vector, ir_real_element(vector->element));
    struct index last = index_positive(b, index_plus(b, array_size(a, ROWS), -1));
    /* The last reflection would only make an element real. */
    struct index steps = is_complex(a) ? last : index_positive(b, index_plus(b, last, -1));
    struct ir_dim most = ir_static_dim(steps.max < MATRIX_BLOCK ? steps.max : MATRIX_BLOCK);

    out_values[VECTORS] = ir_zeros(b, a->type);
    out_values[PARTNERS] = ir_undefined(b, array_resized_type(b, a, ROWS, most));
    out_values[TAUS] = ir_zeros(b, vector);
    out_values[DIAGONAL] = ir_zeros(b, real);
    out_values[BESIDE] = ir_zeros(b, real);
    out_values[MATRIX] = a;
    if (steps.max > 0) {
        struct counted_loop loop;
        struct span block = span_loop_begin(b, steps, CARRIED, out_values, &loop);

        reduce_block(b, loop.values, block);
        loop.values[MATRIX] = apply_block(b, loop.values, block);
        memcpy(out_values, loop_end(b, &loop), CARRIED * sizeof(*out_values));
    }
    out_values[TAUS] = matrix_part(b, out_values[TAUS], 1, span_before(steps));
    copy_element(b, out_values, DIAGONAL, steps, steps);
    copy_element(b, out_values, DIAGONAL, last, last);
    copy_element(b, out_values, BESIDE, steps, last);
    out_values[BESIDE] =
        array_set_at(b, out_values[BESIDE], 1, last,
                     ir_zeros(b, ir_tensor_type(b->module, real->element, 1, real->dims)));
}

/*
 * Marks the rows of zeros at the end of each matrix. JAX pads a matrix with such rows, and counts
 * on their eigenvalues staying at the end if it does not ask for them to be sorted.
 */
static struct ir_value *find_padding(struct ir_builder *b, struct ir_value *a,
                                     const struct ir_value *like)
{
    struct ir_value *ends = FORMULA(b, "(a, i) a == 0 ? 0 : i + 1", a, matrix_indices(b, a, ROWS));

    ends = matrix_spread(b, matrix_largest(b, ends), like);
    return ir_compare(b, IR_GE, matrix_indices(b, like, 1), ends);
}

static struct eigenpairs sort_pairs(struct ir_builder *b, struct eigenpairs pairs)
{
    const struct ir_dim *dims = pairs.vectors->type->dims;
    const struct ir_dim row[] = {ir_static_dim(1), ir_static_dim(1), dims[COLUMNS]};
    struct ir_value *places = matrix_indices(b, pairs.values, 1), *from[2];
    const struct ir_type *types[] = {pairs.values->type, places->type};
    struct ir_op *sort = ir_build(b, IR_SORT, 2, IR_VALUES(pairs.values, places), 2, types);
    struct ir_region *region = ir_add_region(sort, NULL);
    struct ir_builder inner = ir_builder_in(b, region);

    ir_set_int(sort, IR_ATTR_DIMENSION, 1);
    ir_set_int(sort, IR_ATTR_IS_STABLE, true);
    for (int i = 0; i < 4; i++)
        ir_add_argument(region, ir_scalar_type(b->module, types[i / 2]->element));
    ir_return(&inner, 1, IR_VALUES(formula_value(&inner, "(x, y) x < y", region->arguments)));

    from[0] = array_merge(b, matrix_indices(b, places, BATCH), 0, 2);
    from[1] = ir_reshape(b, sort->results[1], 1, from[0]->type->dims);
    pairs.vectors = ir_row_gather(b, pairs.vectors, from, IR_INTS(BATCH, ROWS), row);
    return (struct eigenpairs){sort->results[0], ir_reshape(b, pairs.vectors, 3, dims)};
}

/* The matrices have at least one row, and their largest elements are near 1. */
static struct eigenpairs solve(struct ir_builder *b, struct ir_value *a, bool sorted)
{
    struct ir_value *reduced[CARRIED], *diagonal, *padding = NULL;
    struct eigenpairs pairs;

    reduce(b, a, reduced);
    diagonal = ir_convert(b, reduced[DIAGONAL], VTPU_F64);
    if (!sorted) {
        padding = find_padding(b, a, diagonal);
        diagonal = ir_select(b, padding, ir_real_like(b, diagonal, SPARE_DIAGONAL), diagonal);
    }
    pairs = tridiagonal_eigenpairs(b, diagonal, ir_convert(b, reduced[BESIDE], VTPU_F64));
    pairs.vectors = ir_convert(b, pairs.vectors, ir_real_element(a->type->element));
    if (sorted)
        pairs = sort_pairs(b, pairs);
    else
        pairs.values = FORMULA(b, "(x, padding) padding ? 0 : x", pairs.values, padding);
    pairs.vectors = householder_multiply(b, ir_convert(b, pairs.vectors, a->type->element), false,
                                         reduced[VECTORS], reduced[TAUS]);
    return pairs;
}

/* The backend_config is "LOWER,SORTED,SWEEPS,TOLERANCE". The last two are always bettered. */
void expand_eigh(struct ir_builder *b, struct ir_op *op)
{
    const char *config = ir_find_attr(op, IR_ATTR_BACKEND_CONFIG)->text;
    struct ir_value *given = matrix_batch(b, op->operands[0]), *a, *unit, *finite, *v, *w;
    struct index n = index_max(b, array_size(given, ROWS), index_constant(1));
    struct eigenpairs pairs;

    a = complete(b, given, config[0] == '1');
    unit = matrix_unit(b, matrix_largest(b, matrix_sizes(b, a)));
    finite = ir_unary(b, IR_IS_FINITE, unit);
    /* A matrix with an infinity or a NaN is solved as zeros, and then gives NaN throughout. */
    a = matrix_scale(b, a, FORMULA(b, "(unit) 1 / unit", unit));
    a = FORMULA(b, "(a, finite) finite ? a : 0", a, matrix_spread(b, finite, a));
    pairs = solve(b, matrix_lengthen(b, a, index_dim(n), 0), config[2] == '1');

    v = matrix_transpose(b, array_crop(b, pairs.vectors, given->type->dims));
    w = array_crop(b, pairs.values, given->type->dims);
    w = matrix_scale(b, w, ir_convert(b, unit, VTPU_F64));
    v = FORMULA(b, "(x, finite) finite ? x : nan", v, matrix_spread(b, finite, v));
    w = FORMULA(b, "(x, finite) finite ? x : nan", w, matrix_spread(b, finite, w));
    expand_finish(b, op, IR_VALUES(v, w));
}
