/* SPDX-License-Identifier: MIT */
/*
 * The steps that the factorisations are written in. Each works on a range of the elements of some
 * lines. It goes through whole packs, and leaves the elements outside the range as they are.
 */
#ifndef VTPU_CHIP_UNITS_KERNELS_ALGEBRA_LINES_H
#define VTPU_CHIP_UNITS_KERNELS_ALGEBRA_LINES_H

#include "chip/units/kernels/algebra/numbers.h"

typedef struct unit_matrix matrix;

struct range {
    int64_t first, end;
};

/* Where a recursion cuts a range of two or more: near the middle, and at a round number. */
ALWAYS_INLINE int64_t middle_of(struct range r)
{
    int64_t size = r.end - r.first;

    return r.first + (size > 16  ? (size + 8) / 16 * 8
                      : size > 8 ? 8
                      : size > 4 ? 4
                                 : (size + 1) / 2);
}

ALWAYS_INLINE u8 *address_of(const matrix *m, int64_t line, int64_t i)
{
    return m->at + line * m->stride + i * m->step;
}

/* Some of m's lines. */
ALWAYS_INLINE matrix lines_of(const matrix *m, struct range lines)
{
    matrix part = *m;

    part.at += lines.first * m->stride;
    part.lines = lines.end - lines.first;
    return part;
}

ALWAYS_INLINE matrix line_of(const matrix *m, int64_t line)
{
    return lines_of(m, (struct range){line, line + 1});
}

ALWAYS_INLINE pack load_number(const u8 *at, bool in_lanes)
{
    return in_lanes ? *(const pack *)at : splat(*(const real *)at);
}

ALWAYS_INLINE void store_number(u8 *at, bool in_lanes, pack x)
{
    if (in_lanes)
        *(pack *)at = x;
    else
        *(real *)at = x[0];
}

ALWAYS_INLINE struct number get(const matrix *m, int64_t line, int64_t i)
{
    const u8 *at = address_of(m, line, i);

    return (struct number){load_number(at, m->in_lanes),
                           m->imaginary ? load_number(at + m->imaginary, m->in_lanes) : ZERO};
}

ALWAYS_INLINE void put(const matrix *m, int64_t line, int64_t i, struct number z)
{
    u8 *at = address_of(m, line, i);

    store_number(at, m->in_lanes, z.re);
    if (m->imaginary)
        store_number(at + m->imaginary, m->in_lanes, z.im);
}

/* Swaps two elements of one problem: that of the lane, which is 0 if m is not in lanes. */
ALWAYS_INLINE void swap_elements(const matrix *m, u8 *a, u8 *b, int lane)
{
    for (int plane = 0; plane <= (m->imaginary != 0); plane++) {
        word *x = (word *)(a + plane * m->imaginary) + lane, kept = *x;
        word *y = (word *)(b + plane * m->imaginary) + lane;

        *x = *y;
        *y = kept;
    }
}

/* A line is a sequence of packs, so many bytes apart. In lanes, each element is one. */
ALWAYS_INLINE int64_t pack_step(const matrix *m)
{
    return m->in_lanes ? m->step : PACK;
}

/* The packs that hold a range of elements. */
ALWAYS_INLINE struct range packs_of(bool in_lanes, struct range r)
{
    if (in_lanes || r.first >= r.end)
        return r;
    return (struct range){(u64)r.first / LANES, (u64)(r.end + LANES - 1) / LANES};
}

ALWAYS_INLINE pack *pack_at(const matrix *m, int64_t line, int64_t q)
{
    return (pack *)(m->at + line * m->stride + q * pack_step(m));
}

ALWAYS_INLINE pack *imaginary_of(const matrix *m, pack *re)
{
    return (pack *)((u8 *)re + m->imaginary);
}

/* Which element of its line each lane of pack q belongs to. */
ALWAYS_INLINE words places_in(bool in_lanes, int64_t q)
{
    return in_lanes ? splat_word((word)q) : splat_word((word)(q * LANES)) + LANE_NUMBERS;
}

ALWAYS_INLINE words within(bool in_lanes, int64_t q, struct range r)
{
    words places = places_in(in_lanes, q);

    return (places > (word)r.first - 1) & (places < (word)r.end);
}

/* The numbers by which lines are multiplied. For line j and term p it is at j * line + p * term. */
struct weights {
    const u8 *at;
    int64_t imaginary, line, term;
    bool conjugated;
};

/* Weight (j, p) is m's element i + p of line `line` + j, and for the second the other way round. */
ALWAYS_INLINE struct weights weights_along(const matrix *m, int64_t line, int64_t i)
{
    return (struct weights){address_of(m, line, i), m->imaginary, m->stride, m->step, false};
}

ALWAYS_INLINE struct weights weights_across(const matrix *m, int64_t line, int64_t i)
{
    return (struct weights){address_of(m, line, i), m->imaginary, m->step, m->stride, false};
}

#define lines_subtract FOR_THIS_TYPE(lines_subtract)
#define lines_overlap FOR_THIS_TYPE(lines_overlap)
#define line_fill FOR_THIS_TYPE(line_fill)
#define line_multiply FOR_THIS_TYPE(line_multiply)
#define line_divide FOR_THIS_TYPE(line_divide)
#define line_divide_by_real FOR_THIS_TYPE(line_divide_by_real)

/*
 * Takes from each line j of y the sum of weight (j, p) times line p of x. For a `triangle`, line j
 * is only needed from element r.first + j on, and what it has before that is left in any state.
 */
void lines_subtract(const matrix *y, const matrix *x, const struct weights *weights, struct range r,
                    bool triangle);
/*
 * Makes element j of line p of `out` the sum of conj(line p of x) times line j of y; if x is y,
 * only for j <= p. Each has at most MOST_OVERLAPS lines.
 */
#define MOST_OVERLAPS 24
void lines_overlap(const matrix *out, const matrix *x, const matrix *y, struct range r);

void line_fill(const matrix *m, int64_t line, struct range r, real value);
void line_multiply(const matrix *m, int64_t line, struct range r, const struct number *factor);
void line_divide(const matrix *m, int64_t line, struct range r, const struct number *divisor);
void line_divide_by_real(const matrix *m, int64_t line, struct range r, const pack *divisor);

#endif
