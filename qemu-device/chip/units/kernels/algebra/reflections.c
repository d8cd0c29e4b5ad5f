/* SPDX-License-Identifier: MIT */
/*
 * Householder's reflections, I - tau v v', in LAPACK's form. The lines are columns. Each v starts
 * with a 1, whose place holds something else.
 */
#include "chip/units/kernels/algebra/solvers.h"

/* So many reflections are applied at once, to so many lines at a time. Short ones gain less. */
#define BLOCK 16
#define SHORT_BLOCK 4
#define SHORT_LINE 48
#define STRIP MOST_OVERLAPS

/* A matrix on the stack, with room for two planes of `lines` lines of `length` numbers. */
#define SMALL_MATRIX(name, like, lines, length) \
    pack name##_room[2 * (lines) * (length)];   \
    matrix name = small_matrix(name##_room, like, lines, length)

ALWAYS_INLINE matrix small_matrix(pack *room, const matrix *like, int64_t lines, int64_t length)
{
    const int64_t step = like->in_lanes ? PACK : sizeof(real);
    const int64_t stride = (length * step + PACK - 1) / PACK * PACK;

    return (matrix){
        (u8 *)room,    like->imaginary ? lines * stride : 0, stride, step, lines, length,
        like->in_lanes};
}

/*
 * Finds the reflection whose adjoint makes (beta, 0, 0, ...) of a line from element `head` on, with
 * beta real. Leaves beta and then the rest of v there, and gives tau.
 */
static struct number choose_reflection(const matrix *a, int64_t line, int64_t head)
{
    const struct range rest = {head + 1, a->length}, packs = packs_of(a->in_lanes, rest);
    const struct number first = get(a, line, head);
    const matrix v = line_of(a, line);
    words largest = {0};
    SMALL_MATRIX(squares, a, 1, 1);

    for (int64_t q = packs.first; q < packs.end; q++) {
        pack *at = pack_at(a, line, q);
        words rank = larger((words)magnitude(*at), (words)magnitude(*imaginary_of(a, at)));

        largest = larger(largest, rank & within(a->in_lanes, q, rest));
    }
    largest = a->in_lanes ? largest : largest_of_lanes(largest);

    /* In this unit no square overflows, and subnormal numbers keep their precision. */
    const pack unit = unit_of(larger(largest, larger(rank_of(first.re), rank_of(first.im))));
    const words done = (largest == 0) & (first.im == 0);
    const struct number shrink = {1 / unit, ZERO}, h = scaled(first, shrink.re);

    line_multiply(a, line, rest, &shrink);
    lines_overlap(&squares, &v, &v, rest);

    /* beta is on the side away from the head, so that nothing cancels. */
    pack beta = multiply_add(h.re, h.re, multiply_add(h.im, h.im, get(&squares, 0, 0).re));

    beta = square_root(beta);
    beta = choose((words)h.re < 0, beta, -beta);

    const struct number step = {choose(done, splat(1), h.re - beta), h.im};

    line_divide(a, line, rest, &step);
    put(a, line, head, (struct number){choose(done, first.re, beta * unit), ZERO});
    return (struct number){only(~done, -step.re / beta), only(~done, -step.im / beta)};
}

/*
 * Applies at most BLOCK reflections to the lines of y: the adjoint of each from the first on, or
 * else each from the last back. A reflection's share of a line is its overlap with the line, less
 * what the earlier ones have taken from that, which their overlaps with each other tell.
 */
static void reflect_block(const matrix *y, const matrix *vectors, const matrix *taus,
                          struct range block, bool backward)
{
    const matrix v = lines_of(vectors, block);
    const struct range rows = {block.first, y->length};
    SMALL_MATRIX(kept, y, BLOCK, BLOCK);
    SMALL_MATRIX(overlaps, y, BLOCK, BLOCK);
    SMALL_MATRIX(shares, y, BLOCK, STRIP);

    for (int64_t p = 0; p < v.lines; p++) {
        for (int64_t i = 0; i <= p; i++) {
            put(&kept, p, i, get(&v, p, block.first + i));
            put(&v, p, block.first + i, (struct number){splat(i == p), ZERO});
        }
    }
    if (v.lines > 1)
        lines_overlap(&overlaps, &v, &v, rows);
    for (int64_t first = 0; first < y->lines; first += STRIP) {
        const matrix strip = lines_of(y, (struct range){first, least(first + STRIP, y->lines)});
        const struct weights weights = weights_across(&shares, 0, 0);
        const struct range all = {0, strip.lines};

        lines_overlap(&shares, &v, &strip, rows);
        for (int64_t done = 0; done < v.lines; done++) {
            const int64_t p = backward ? v.lines - 1 - done : done, from = backward ? p + 1 : 0;
            const matrix own = line_of(&shares, p);
            const matrix earlier = lines_of(&shares, (struct range){from, from + done});
            struct weights taken =
                backward ? weights_across(&overlaps, from, p) : weights_along(&overlaps, p, 0);
            struct number tau = get(taus, 0, block.first + p);

            taken.conjugated = backward;
            if (done)
                lines_subtract(&own, &earlier, &taken, all, false);
            tau = backward ? tau : conjugate(tau);
            line_multiply(&shares, p, all, &tau);
        }
        lines_subtract(&strip, &v, &weights, rows, false);
    }
    for (int64_t p = 0; p < v.lines; p++)
        for (int64_t i = 0; i <= p; i++)
            put(&v, p, block.first + i, get(&kept, p, i));
}

static void reflect(const matrix *y, const matrix *vectors, const matrix *taus, struct range which,
                    bool backward)
{
    const int64_t size = y->length - which.first < SHORT_LINE ? SHORT_BLOCK : BLOCK;
    const int64_t blocks = (which.end - which.first + size - 1) / size;

    for (int64_t i = 0; i < blocks && y->lines; i++) {
        int64_t first = which.first + size * (backward ? blocks - 1 - i : i);

        reflect_block(y, vectors, taus, (struct range){first, least(first + size, which.end)},
                      backward);
    }
}

void SOLVER(reflect)(const struct unit_problem *problem)
{
    const int64_t first = (problem->options & VTPU_ALGEBRA_BELOW) != 0;
    const matrix *y = &problem->matrices[0];
    matrix vectors = problem->matrices[1], taus = problem->matrices[2];

    /* Each reflection goes by the number of the element at which it starts. */
    vectors.at -= first * vectors.stride;
    taus.at -= first * taus.step;
    reflect(y, &vectors, &taus, (struct range){first, least(first + taus.length, y->length)},
            problem->options & VTPU_ALGEBRA_BACKWARD);
}

/* Makes those reflections, and applies them to the columns up to `end`. */
static void factor(const matrix *a, const matrix *taus, struct range which, int64_t end)
{
    const matrix later = lines_of(a, (struct range){which.end, end});

    if (which.end - which.first == 1) {
        put(taus, 0, which.first, choose_reflection(a, which.first, which.first));
    } else {
        int64_t middle = least(middle_of(which), which.first + BLOCK);

        factor(a, taus, (struct range){which.first, middle}, which.end);
        factor(a, taus, (struct range){middle, which.end}, which.end);
    }
    reflect(&later, a, taus, which, false);
}

void SOLVER(qr)(const struct unit_problem *problem)
{
    const matrix *a = &problem->matrices[0], *taus = &problem->matrices[1];

    for (int64_t first = 0; first < taus->length; first += BLOCK)
        factor(a, taus, (struct range){first, least(first + BLOCK, taus->length)}, a->lines);
}

/* ---- tridiagonalize ---- */

/*
 * Reflecting from both sides takes v w' + w v' from the matrix, where w follows from the matrix
 * times v. One pass over the triangle both takes that for the last step and multiplies for the
 * next.
 */
enum {
    LAST_V,
    LAST_W,
    NEXT_V,
    BELOW,   /* the part of the product that the triangle gives, from the last few columns */
    PRODUCT, /* the rest of it */
};

#define COLUMNS_IN_CHAIN 32

struct sweep {
    u8 *a, *work;
    int64_t a_stride, a_imaginary, work_stride, work_imaginary;
    struct number last_v[2], last_w[2], next_v[2], above[2]; /* for each column in hand */
};

ALWAYS_INLINE struct number load_pack(const u8 *at, int64_t imaginary, const bool is_complex)
{
    return (struct number){*(const pack *)at, is_complex ? *(const pack *)(at + imaginary) : ZERO};
}

ALWAYS_INLINE void store_pack(u8 *at, int64_t imaginary, struct number z, const bool is_complex)
{
    *(pack *)at = z.re;
    if (is_complex)
        *(pack *)(at + imaginary) = z.im;
}

/* sum + a * b */
ALWAYS_INLINE struct number add_product(struct number sum, struct number a, struct number b,
                                        const bool is_complex)
{
    if (!is_complex)
        return (struct number){multiply_add(a.re, b.re, sum.re), ZERO};
    return plus_scaled(plus_scaled(sum, a, b.re), (struct number){-a.im, a.re}, b.im);
}

/* `below` says how far each lane is below the first column's diagonal, where that may matter. */
ALWAYS_INLINE void sweep_pack(struct sweep *s, int64_t offset, const words *below,
                              const int columns, const bool is_complex)
{
    u8 *work = s->work + offset;
    struct number lines[BELOW + 1];

    UNROLLED for (int i = 0; i <= BELOW; i++) lines[i] =
        load_pack(work + i * s->work_stride, s->work_imaginary, is_complex);
    UNROLLED for (int j = 0; j < columns; j++)
    {
        u8 *at = s->a + j * s->a_stride + offset;
        struct number x = load_pack(at, s->a_imaginary, is_complex);

        x = add_product(x, lines[LAST_V], s->last_w[j], is_complex);
        x = add_product(x, lines[LAST_W], s->last_v[j], is_complex);
        if (below)
            x = (struct number){only(*below >= j, x.re), only(*below > j, x.im)};
        store_pack(at, s->a_imaginary, x, is_complex);
        lines[BELOW] = add_product(lines[BELOW], x, s->next_v[j], is_complex);
        if (below)
            x.re = only(*below > j, x.re);
        s->above[j] = add_product(s->above[j], conjugate(x), lines[NEXT_V], is_complex);
    }
    store_pack(work + BELOW * s->work_stride, s->work_imaginary, lines[BELOW], is_complex);
}

ALWAYS_INLINE void sweep_columns(const matrix *a, const matrix *work, int64_t first,
                                 const int columns, const bool is_complex, const bool in_lanes)
{
    const struct range head = packs_of(in_lanes, (struct range){first, first + columns});
    const int64_t step = in_lanes ? a->step : PACK;
    const int64_t end = packs_of(in_lanes, (struct range){0, a->length}).end * step;
    matrix w = *work;

    w.in_lanes = in_lanes;
    w.imaginary = is_complex ? w.imaginary : 0;

    struct sweep s = {
        address_of(a, first, 0), w.at, a->stride, a->imaginary, w.stride, w.imaginary};

    UNROLLED for (int j = 0; j < columns; j++)
    {
        s.last_v[j] = scaled(conjugate(get(&w, LAST_V, first + j)), splat(-1));
        s.last_w[j] = scaled(conjugate(get(&w, LAST_W, first + j)), splat(-1));
        s.next_v[j] = get(&w, NEXT_V, first + j);
    }
    for (int64_t q = head.first; q < head.end; q++) {
        words below = places_in(in_lanes, q) - (word)first;

        sweep_pack(&s, q * step, &below, columns, is_complex);
    }
    for (int64_t offset = head.end * step; offset < end; offset += step)
        sweep_pack(&s, offset, NULL, columns, is_complex);
    UNROLLED for (int j = 0; j < columns; j++)
    {
        struct number sum = s.above[j];

        if (!in_lanes)
            sum = (struct number){sum_of_lanes(sum.re), sum_of_lanes(sum.im)};
        put(&w, PRODUCT, first + j, plus(get(&w, PRODUCT, first + j), sum));
    }
}

ALWAYS_INLINE void sweep(const matrix *a, const matrix *work, struct range r, const bool in_lanes)
{
    if (a->imaginary) {
        for (; r.first < r.end; r.first++)
            sweep_columns(a, work, r.first, 1, true, in_lanes);
        return;
    }
    if ((r.end - r.first) % 2)
        sweep_columns(a, work, r.first++, 1, false, in_lanes);
    for (; r.first < r.end; r.first += 2)
        sweep_columns(a, work, r.first, 2, false, in_lanes);
}

/* Sets, or adds to, a line of `to` from the pack with element `first` on. */
static void take_line(const matrix *to, int64_t to_line, const matrix *from, int64_t from_line,
                      int64_t first, bool adds)
{
    const struct range packs = packs_of(to->in_lanes, (struct range){first, to->length});
    const int64_t step = pack_step(to);

    for (int plane = 0; plane <= (to->imaginary != 0); plane++) {
        u8 *x = address_of(to, to_line, 0) + plane * to->imaginary;
        const u8 *y = address_of(from, from_line, 0) + plane * from->imaginary;

        for (int64_t i = packs.first * step; i < packs.end * step; i += step)
            *(pack *)(x + i) =
                adds ? *(pack *)(x + i) + *(const pack *)(y + i) : *(const pack *)(y + i);
    }
}

/* Takes v w' + w v' of the last step from those columns. */
static void catch_up(const matrix *a, const matrix *work, struct range columns)
{
    const matrix later = lines_of(a, columns), last = lines_of(work, (struct range){0, 2});
    struct weights weights = weights_across(work, LAST_W, columns.first);

    weights.term = -weights.term;
    weights.conjugated = true;
    lines_subtract(&later, &last, &weights, (struct range){columns.first, a->length}, true);
}

/* Makes the reflection for column k, and leaves its v and w as the last step's. Gives tau. */
static struct number reduce_column(const matrix *a, const matrix *work, int64_t k)
{
    const struct range rest = {k + 1, a->length};
    const struct number tau = choose_reflection(a, k, rest.first);
    const matrix v = line_of(work, LAST_V), w = line_of(work, LAST_W);
    SMALL_MATRIX(overlap, a, 1, 1);

    take_line(work, NEXT_V, a, k, rest.first, false);
    put(work, NEXT_V, rest.first, (struct number){splat(1), ZERO});
    line_fill(work, PRODUCT, rest, 0);
    for (int64_t first = rest.first; first < rest.end; first += COLUMNS_IN_CHAIN) {
        const struct range columns = {first, least(first + COLUMNS_IN_CHAIN, rest.end)};

        line_fill(work, BELOW,
                  (struct range){a->in_lanes ? first : first / LANES * LANES, rest.end}, 0);
        if (a->in_lanes)
            sweep(a, work, columns, true);
        else
            sweep(a, work, columns, false);
        take_line(work, PRODUCT, work, BELOW, first, true);
    }
    take_line(work, LAST_V, work, NEXT_V, rest.first, false);
    take_line(work, LAST_W, work, PRODUCT, rest.first, false);
    line_multiply(work, LAST_W, rest, &tau);
    lines_overlap(&overlap, &v, &w, rest);
    put(&overlap, 0, 0, (struct number){times(conjugate(tau), get(&overlap, 0, 0)).re / 2, ZERO});

    const struct weights weights = weights_along(&overlap, 0, 0);

    lines_subtract(&w, &v, &weights, rest, false);
    return tau;
}

void SOLVER(tridiagonalize)(const struct unit_problem *problem)
{
    const matrix *a = &problem->matrices[0], *taus = &problem->matrices[1];
    const matrix *diagonal = &problem->matrices[2], *beside = &problem->matrices[3];
    const matrix *work = &problem->matrices[4];
    const int64_t n = a->lines, padded = a->in_lanes ? n : (n + LANES - 1) / LANES * LANES;

    /* A sweep takes whole packs, so the rest of each line's last one must add nothing. */
    for (int64_t j = 0; j < n; j++)
        line_fill(a, j, (struct range){n, padded}, 0);
    for (int64_t j = 0; j < work->lines; j++)
        line_fill(work, j, (struct range){0, padded}, 0);
    for (int64_t k = 0; k < taus->length; k++) {
        const struct number none = {ZERO, ZERO};

        catch_up(a, work, (struct range){k, k + 1});
        put(taus, 0, k, k + 1 < n ? reduce_column(a, work, k) : none);
        put(diagonal, 0, k, get(a, k, k));
        put(beside, 0, k, k + 1 < n ? get(a, k, k + 1) : none);
    }
    catch_up(a, work, (struct range){taus->length, n});
}
