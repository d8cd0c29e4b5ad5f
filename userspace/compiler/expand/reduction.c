/* SPDX-License-Identifier: MIT */
/*
 * Each step of the reduction reads all that is left of the matrix, so the algebra unit can take
 * over only once that fits VMEM. The steps before then are LAPACK's blocked ones, in tensor ops.
 */
#include "compiler/expand/reduction.h"

#include "compiler/expand/householder.h"
#include "compiler/expand/routines.h"

enum {
    BLOCK = 32,
    WORK_LINES = 5,
    /* A kernel's share of VMEM, less the padding of the lines and a little more. */
    MOST_BYTES = 8100000,
    MOST_ROWS = 1024, /* for one DMA */
};

/* What the loops carry. The first four are in the order of the `tridiagonalize` routine. */
enum {
    MATRIX,
    TAUS,
    DIAGONAL,
    BESIDE,
    RESULTS,
    VECTORS = RESULTS, /* each step's v */
    PARTNERS,          /* the w of each step in this block */
    CARRIED,
};

/*
 * ---- Matrices that do not fit VMEM ----
 *
 * A reflection with the vector v takes v w' + w v' from the matrix. Within a block of steps those
 * terms stay pending, and only the block's end applies them.
 */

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
    struct counted_loop loop = loop_begin(b, block.size, CARRIED, values);
    struct index k = index_add(b, block.start, loop.counter);
    struct ir_value **now = loop.values, *a = now[MATRIX], *pending[2], *column, *head, *w;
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
    memcpy(values, loop_end(b, &loop), CARRIED * sizeof(*values));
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

static void reduce_and_apply(struct ir_builder *b, struct ir_value **values, struct span block,
                             void *context)
{
    reduce_block(b, values, block);
    values[MATRIX] = apply_block(b, values, block);
}

static void reduce_first_rows(struct ir_builder *b, struct ir_value **values, struct index count)
{
    struct ir_value *a = values[MATRIX], *vectors;

    values[VECTORS] = ir_zeros(b, a->type);
    values[PARTNERS] = ir_undefined(b, array_resized_type(b, a, ROWS, ir_static_dim(BLOCK)));
    for_each_block(b, &(struct blocks){count, BLOCK, reduce_and_apply}, CARRIED, values);
    vectors = matrix_part(b, values[VECTORS], ROWS, span_before(count));
    values[MATRIX] =
        matrix_set_block(b, values[MATRIX], index_constant(0), index_constant(0), vectors);
}

/* ---- Matrices that do ---- */

static void reduce_in_vmem(struct ir_builder *b, struct ir_value *a, struct index steps,
                           struct ir_value **out)
{
    enum vtpu_type element = a->type->element;
    struct ir_algebra call = {VTPU_AOP_TRIDIAGONALIZE, 0, RESULTS, {a}};

    for (int i = TAUS; i < RESULTS; i++)
        call.matrices[i] =
            routine_vector(b, a, i == TAUS ? element : ir_real_element(element), steps);
    call.matrices[RESULTS] =
        ir_undefined(b, array_resized_type(b, a, ROWS, ir_static_dim(WORK_LINES)));
    routine_run(b, &call);
    memcpy(out, call.matrices, RESULTS * sizeof(*out));
}

/* The block is within the last rows, and the context is the index that counts those. */
static void reduce_last_rows(struct ir_builder *b, struct ir_value **now, struct span block,
                             void *context)
{
    const struct index count = *(struct index *)context;
    const struct index first = index_sub(b, array_size(now[MATRIX], ROWS), count);
    struct span rest = span_from(b, block.start, count);
    struct ir_value *found[RESULTS];

    rest.start = index_add(b, first, rest.start);
    reduce_in_vmem(b, matrix_block(b, now[MATRIX], rest, rest), block.size, found);
    now[MATRIX] = matrix_set_block(b, now[MATRIX], rest.start, rest.start, found[MATRIX]);
    for (int i = TAUS; i < RESULTS; i++)
        now[i] = array_set_slice(b, now[i], 1, rest.start, index_constant(1), found[i]);
}

struct reduction reduce_to_tridiagonal(struct ir_builder *b, struct ir_value *a)
{
    const enum vtpu_type element = a->type->element;
    const struct index n = array_size(a, ROWS);
    struct ir_value *values[CARRIED] = {[MATRIX] = a};
    int64_t fit = n.max < MOST_ROWS ? n.max : MOST_ROWS, most;

    while (fit * (fit + 8) * ir_element_bytes(element) > MOST_BYTES - 128 * fit * is_complex(a))
        fit--;
    most = VTPU_ISA_MAX_PRODUCTS / VTPU_ISA_ALGEBRA_COST(fit, fit, -3) - 4;
    if (most >= n.max) {
        reduce_in_vmem(b, a, n, values);
    } else {
        for (int i = TAUS; i < RESULTS; i++)
            values[i] = routine_vector(b, a, i == TAUS ? element : ir_real_element(element), n);
        if (fit < n.max)
            reduce_first_rows(b, values, index_positive(b, index_plus(b, n, -fit)));

        struct index count = index_min(b, n, index_constant(fit));

        for_each_block(b, &(struct blocks){count, most, reduce_last_rows, &count}, RESULTS, values);
    }
    return (struct reduction){values[MATRIX], values[TAUS], values[DIAGONAL], values[BESIDE]};
}
