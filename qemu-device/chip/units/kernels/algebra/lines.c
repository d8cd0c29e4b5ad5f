/* SPDX-License-Identifier: MIT */
/*
 * Nearly all of a factorisation's arithmetic is in the two products here. Each keeps a tile of its
 * sums in registers. A complex product is four real ones.
 */
#include "chip/units/kernels/algebra/lines.h"

#define TILE_LINES 4
#define TILE_PACKS 3
/* Roundings all lean one way in a long chain of like terms, such as a matrix of low rank has. */
#define PACKS_IN_CHAIN 32

/* One of the real products that make up a complex one: the planes that it takes, and its sign. */
static const struct part {
    bool of_left, of_right, of_result;
    signed char sign, sign_if_left_is_conjugated;
} parts[] = {
    {0, 0, 0, 1, 1},
    {1, 1, 0, -1, 1},
    {0, 1, 1, 1, 1},
    {1, 0, 1, 1, -1},
};

/* ---- Sums of weighted lines ---- */

struct subtraction {
    u8 *y;
    const u8 *x, *weights;
    int64_t y_stride, x_stride, y_step, x_step, weight_line, weight_term;
    int64_t lines, terms;
    struct range range;
    bool triangle;
    real sign;
};

ALWAYS_INLINE void subtract_tile(const struct subtraction *s, int64_t line, int64_t q,
                                 const int lines, const int packs, const bool in_lanes)
{
    const int64_t x_step = in_lanes ? s->x_step : PACK, y_step = in_lanes ? s->y_step : PACK;
    const int64_t x_stride = s->x_stride, apart = s->weight_line, onward = s->weight_term;
    const u8 *x = s->x + q * x_step, *weights = s->weights + line * apart;
    u8 *y = s->y + line * s->y_stride + q * y_step;
    pack sums[TILE_LINES][TILE_PACKS] = {0}, terms[TILE_PACKS];

    for (int64_t left = s->terms; left > 0; left--, x += x_stride, weights += onward) {
        UNROLLED for (int i = 0; i < packs; i++) terms[i] = *(const pack *)(x + i * x_step);
        UNROLLED for (int j = 0; j < lines; j++)
        {
            pack weight = load_number(weights + j * apart, in_lanes);

            UNROLLED for (int i = 0; i < packs; i++) sums[j][i] =
                multiply_add(weight, terms[i], sums[j][i]);
        }
    }

    const int64_t y_stride = s->y_stride;
    const struct range range = s->range;
    const pack sign = splat(s->sign);

    if (in_lanes || (q * LANES >= range.first && (q + packs) * LANES <= range.end)) {
        UNROLLED for (int j = 0; j < lines; j++) UNROLLED for (int i = 0; i < packs; i++)
        {
            pack *to = (pack *)(y + j * y_stride + i * y_step);

            *to = multiply_add(sums[j][i], sign, *to);
        }
        return;
    }
    UNROLLED for (int i = 0; i < packs; i++)
    {
        words inside = within(in_lanes, q + i, range);

        UNROLLED for (int j = 0; j < lines; j++)
        {
            pack *to = (pack *)(y + j * y_stride + i * y_step);

            *to = choose(inside, multiply_add(sums[j][i], sign, *to), *to);
        }
    }
}

/* The strip of x that these packs make stays in the nearest cache while all of y's lines pass. */
ALWAYS_INLINE void subtract_strip(const struct subtraction *s, int64_t q, const int packs,
                                  const bool in_lanes)
{
    int64_t reach = (q + packs) * (in_lanes ? 1 : LANES) - s->range.first;
    int64_t lines = s->triangle ? least(s->lines, reach) : s->lines, line = 0;

    for (; line + TILE_LINES <= lines; line += TILE_LINES)
        subtract_tile(s, line, q, TILE_LINES, packs, in_lanes);
    if (line + 2 <= lines)
        subtract_tile(s, line, q, 2, packs, in_lanes);
    if (lines % 2)
        subtract_tile(s, lines - 1, q, 1, packs, in_lanes);
}

ALWAYS_INLINE void subtract(const struct subtraction *s, const bool in_lanes)
{
    struct range packs = packs_of(in_lanes, s->range);
    int64_t q = packs.first;

    for (; q + TILE_PACKS <= packs.end; q += TILE_PACKS)
        subtract_strip(s, q, TILE_PACKS, in_lanes);
    for (; q < packs.end; q++)
        subtract_strip(s, q, 1, in_lanes);
}

void lines_subtract(const matrix *y, const matrix *x, const struct weights *weights, struct range r,
                    bool triangle)
{
    for (const struct part *part = parts; part < parts + (y->imaginary ? 4 : 1); part++) {
        const struct subtraction s = {
            y->at + part->of_result * y->imaginary,
            x->at + part->of_right * x->imaginary,
            weights->at + part->of_left * weights->imaginary,
            y->stride,
            x->stride,
            y->step,
            x->step,
            weights->line,
            weights->term,
            y->lines,
            x->lines,
            r,
            triangle,
            (real) - (weights->conjugated ? part->sign_if_left_is_conjugated : part->sign),
        };

        if (y->in_lanes)
            subtract(&s, true);
        else
            subtract(&s, false);
    }
}

/* ---- Sums along lines ---- */

struct overlap {
    const u8 *x, *y;
    int64_t x_stride, y_stride, x_step, y_step;
    int64_t xs, ys; /* lines */
    bool in_lanes, triangle;
    struct range range;
    pack totals[MOST_OVERLAPS][MOST_OVERLAPS]; /* of each lane */
};

/* With `inside`, only those lanes count, whatever the others hold. */
ALWAYS_INLINE void add_products(pack sums[TILE_LINES][TILE_PACKS], const u8 *x, int64_t x_stride,
                                const u8 *y, int64_t y_stride, const int xs, const int ys,
                                const words *inside)
{
    pack right[TILE_PACKS];

    UNROLLED for (int j = 0; j < ys; j++)
    {
        right[j] = *(const pack *)(y + j * y_stride);
        right[j] = inside ? only(*inside, right[j]) : right[j];
    }
    UNROLLED for (int p = 0; p < xs; p++)
    {
        pack left = *(const pack *)(x + p * x_stride);

        left = inside ? only(*inside, left) : left;
        UNROLLED for (int j = 0; j < ys; j++) sums[p][j] = multiply_add(left, right[j], sums[p][j]);
    }
}

/* Adds one chain, over those packs, to a tile of the totals. */
ALWAYS_INLINE void overlap_tile(struct overlap *o, struct range packs, bool is_first,
                                int64_t first_x, int64_t first_y, const int xs, const int ys)
{
    const int64_t x_stride = o->x_stride, y_stride = o->y_stride;
    const int64_t x_step = o->x_step, y_step = o->y_step;
    const u8 *x = o->x + first_x * x_stride + packs.first * x_step;
    const u8 *y = o->y + first_y * y_stride + packs.first * y_step;
    const bool cut_before = !o->in_lanes && packs.first * LANES < o->range.first;
    const bool cut_after = !o->in_lanes && packs.end * LANES > o->range.end;
    pack sums[TILE_LINES][TILE_PACKS] = {0};

    for (int64_t q = packs.first; q < packs.end; q++, x += x_step, y += y_step) {
        if (!cut_before || q > packs.first)
            for (; q < packs.end - cut_after; q++, x += x_step, y += y_step)
                add_products(sums, x, x_stride, y, y_stride, xs, ys, NULL);
        if (q < packs.end) {
            words inside = within(false, q, o->range);

            add_products(sums, x, x_stride, y, y_stride, xs, ys, &inside);
        }
    }
    UNROLLED for (int p = 0; p < xs; p++) UNROLLED for (int j = 0; j < ys; j++)
    {
        pack *total = &o->totals[first_x + p][first_y + j];

        *total = is_first ? sums[p][j] : *total + sums[p][j];
    }
}

ALWAYS_INLINE void overlap_strip(struct overlap *o, struct range packs, bool is_first,
                                 int64_t first_y, const int ys)
{
    int64_t p = o->triangle ? first_y / TILE_LINES * TILE_LINES : 0;

    for (; p + TILE_LINES <= o->xs; p += TILE_LINES)
        overlap_tile(o, packs, is_first, p, first_y, TILE_LINES, ys);
    for (; p < o->xs; p++)
        overlap_tile(o, packs, is_first, p, first_y, 1, ys);
}

/* The stretch of x that a chain takes stays in the nearest cache while all of y's lines pass. */
static void find_totals(struct overlap *o)
{
    const struct range all = packs_of(o->in_lanes, o->range);
    int64_t q = all.first;

    do {
        const struct range packs = {q, least(q + PACKS_IN_CHAIN, all.end)};
        int64_t j = 0;

        for (; j + TILE_PACKS <= o->ys; j += TILE_PACKS)
            overlap_strip(o, packs, q == all.first, j, TILE_PACKS);
        for (; j < o->ys; j++)
            overlap_strip(o, packs, q == all.first, j, 1);
        q = packs.end;
    } while (q < all.end);
}

void lines_overlap(const matrix *out, const matrix *x, const matrix *y, struct range r)
{
    const matrix to = *out;
    struct overlap o;

    o.x_stride = x->stride, o.x_step = pack_step(x), o.xs = x->lines;
    o.y_stride = y->stride, o.y_step = pack_step(y), o.ys = y->lines;
    o.in_lanes = to.in_lanes, o.triangle = x == y, o.range = r;
    for (int i = 0; i < (y->imaginary ? 4 : 1); i++) {
        const real sign = parts[i].sign_if_left_is_conjugated;

        o.x = x->at + parts[i].of_left * x->imaginary;
        o.y = y->at + parts[i].of_right * y->imaginary;
        find_totals(&o);
        for (int64_t p = 0; p < o.xs; p++) {
            u8 *at = address_of(&to, p, 0) + parts[i].of_result * to.imaginary;

            for (int64_t j = 0; j < (o.triangle ? p + 1 : o.ys); j++, at += to.step) {
                pack sum = to.in_lanes ? o.totals[p][j] : sum_of_lanes(o.totals[p][j]);

                store_number(at, to.in_lanes,
                             i % 2 ? load_number(at, to.in_lanes) + sum * sign : sum);
            }
        }
    }
}

/* ---- Single lines ---- */

/* Sets each element in the range, in both planes, to an expression in itself, x. */
#define CHANGE_EACH(m, line, r, expression)                                    \
    for (int plane = 0; plane <= ((m)->imaginary != 0); plane++) {             \
        const bool in_lanes = (m)->in_lanes;                                   \
        const struct range packs = packs_of(in_lanes, r);                      \
        const int64_t step = pack_step(m);                                     \
        u8 *at = (u8 *)pack_at(m, line, packs.first) + plane * (m)->imaginary; \
                                                                               \
        for (int64_t q = packs.first; q < packs.end; q++, at += step) {        \
            const pack x = *(pack *)at;                                        \
                                                                               \
            if (in_lanes || (q > packs.first && q < packs.end - 1))            \
                *(pack *)at = (expression);                                    \
            else                                                               \
                *(pack *)at = choose(within(false, q, r), expression, x);      \
        }                                                                      \
    }

void line_fill(const matrix *m, int64_t line, struct range r, real value)
{
    CHANGE_EACH(m, line, r, splat(value))
}

void line_divide_by_real(const matrix *m, int64_t line, struct range r, const pack *divisor)
{
    const pack by = *divisor;

    CHANGE_EACH(m, line, r, x / by)
}

void line_multiply(const matrix *m, int64_t line, struct range r, const struct number *factor)
{
    const struct number by = *factor;

    if (!m->imaginary) {
        CHANGE_EACH(m, line, r, x * by.re)
        return;
    }
    for (struct range packs = packs_of(m->in_lanes, r); packs.first < packs.end; packs.first++) {
        pack *re = pack_at(m, line, packs.first), *im = imaginary_of(m, re);
        struct number product = times((struct number){*re, *im}, by);
        words inside = within(m->in_lanes, packs.first, r);

        *re = choose(inside, product.re, *re);
        *im = choose(inside, product.im, *im);
    }
}

void line_divide(const matrix *m, int64_t line, struct range r, const struct number *divisor)
{
    pack unit = divisor->re;

    if (m->imaginary) {
        /* In this unit the divisor's square neither overflows nor vanishes. */
        unit = unit_of(larger(rank_of(divisor->re), rank_of(divisor->im)));

        pack re = divisor->re / unit, im = divisor->im / unit;
        pack square = multiply_add(re, re, im * im);

        line_multiply(m, line, r, &(struct number){re / square, -im / square});
    }
    line_divide_by_real(m, line, r, &unit);
}
