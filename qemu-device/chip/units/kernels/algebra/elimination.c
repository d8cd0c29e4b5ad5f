/* SPDX-License-Identifier: MIT */
/*
 * Cholesky factors, LU factors and triangular solves. Each does the first half of its lines, takes
 * their part from the second half with one product, and then does that half. So nearly all of the
 * work is in large products, and an element is rounded only once for each level of the recursion.
 */
#include "chip/units/kernels/algebra/solvers.h"

/* ---- cholesky: the lines are columns ---- */

static void factor_definite(const matrix *a, struct range columns)
{
    if (columns.end - columns.first == 1) {
        int64_t j = columns.first;
        pack pivot = get(a, j, j).re;

        pivot = choose(pivot > 0, square_root(pivot), splat(NAN));
        line_divide_by_real(a, j, (struct range){j + 1, a->length}, &pivot);
        put(a, j, j, (struct number){pivot, ZERO});
        return;
    }

    int64_t middle = middle_of(columns);
    struct range left = {columns.first, middle}, right = {middle, columns.end};
    matrix known = lines_of(a, left), rest = lines_of(a, right);
    struct weights weights = weights_across(a, left.first, middle);

    weights.conjugated = true;
    factor_definite(a, left);
    lines_subtract(&rest, &known, &weights, (struct range){middle, a->length}, true);
    factor_definite(a, right);
}

void SOLVER(cholesky)(const struct unit_problem *problem)
{
    const matrix *a = &problem->matrices[0];

    factor_definite(a, (struct range){0, a->lines});
    for (int64_t j = 1; j < a->lines; j++)
        line_fill(a, j, (struct range){0, j}, 0);

    /* A NaN in one pivot reaches all later ones. */
    pack last = get(a, a->lines - 1, a->lines - 1).re;
    pack divisor = choose(is_nan(last), last, splat(1));

    for (int64_t j = 0; j < a->lines && any(is_nan(last)); j++)
        line_divide_by_real(a, j, (struct range){0, a->length}, &divisor);
}

/* ---- lu: the lines are columns ---- */

/* For each problem, the first place in the range that has the largest element of the line. */
static words find_pivots(const matrix *a, int64_t line, struct range r)
{
    const struct range packs = packs_of(a->in_lanes, r);
    words best = splat_word(-1), where = splat_word((word)r.first);

    for (int64_t q = packs.first; q < packs.end; q++) {
        pack *at = pack_at(a, line, q);
        words rank = rank_of(a->imaginary ? magnitude(*at) + magnitude(*imaginary_of(a, at)) : *at);

        if (q == packs.first || q == packs.end - 1)
            rank |= ~within(a->in_lanes, q, r);
        where = choose_words(rank > best, places_in(a->in_lanes, q), where);
        best = larger(rank, best);
    }
    if (a->in_lanes)
        return where;
    return -largest_of_lanes(
        choose_words(best == largest_of_lanes(best), -where, splat_word((word)-r.end)));
}

static void eliminate_column(const struct unit_problem *problem, int64_t j)
{
    const matrix a = problem->matrices[0], *swaps = &problem->matrices[1];
    const matrix *order = &problem->matrices[2];
    words pivots = find_pivots(&a, j, (struct range){j, a.length});

    put(swaps, 0, j, (struct number){(pack)pivots, ZERO});
    for (int lane = 0; lane < problem->lanes; lane++) {
        int64_t other = pivots[lane];

        if (other == j)
            continue;
        swap_elements(order, address_of(order, 0, j), address_of(order, 0, other), lane);
        for (int64_t line = 0; line < a.lines; line++)
            swap_elements(&a, address_of(&a, line, j), address_of(&a, line, other), lane);
    }

    /* A pivot of 0 has only zeros after it. */
    struct number pivot = get(&a, j, j);

    pivot.re = choose((pivot.re == 0) & (pivot.im == 0), splat(1), pivot.re);
    line_divide(&a, j, (struct range){j + 1, a.length}, &pivot);
}

/* Takes the columns `known` of L, times those rows of U, from the `rows` of later columns. */
static void subtract_known(const matrix *a, const matrix *later, struct range known,
                           struct range rows)
{
    matrix lower = lines_of(a, known);
    struct weights upper = weights_along(later, 0, known.first);

    lines_subtract(later, &lower, &upper, rows, false);
}

/* Finds those rows of U in later columns. */
static void solve_rows(const matrix *a, const matrix *later, struct range rows)
{
    if (rows.end - rows.first == 1)
        return;

    struct range top = {rows.first, middle_of(rows)}, bottom = {top.end, rows.end};

    solve_rows(a, later, top);
    subtract_known(a, later, top, bottom);
    solve_rows(a, later, bottom);
}

static void factor_pivoting(const struct unit_problem *problem, struct range columns)
{
    const matrix *a = &problem->matrices[0];

    if (columns.end - columns.first == 1) {
        eliminate_column(problem, columns.first);
        return;
    }

    struct range left = {columns.first, middle_of(columns)}, right = {left.end, columns.end};
    matrix later = lines_of(a, right);

    factor_pivoting(problem, left);
    solve_rows(a, &later, left);
    subtract_known(a, &later, left, (struct range){left.end, a->length});
    factor_pivoting(problem, right);
}

void SOLVER(lu)(const struct unit_problem *problem)
{
    const matrix *a = &problem->matrices[0], *order = &problem->matrices[2];
    struct range steps = {0, least(a->lines, a->length)};
    matrix later = lines_of(a, (struct range){steps.end, a->lines});

    for (int64_t q = 0; q < packs_of(a->in_lanes, (struct range){0, a->length}).end; q++)
        *pack_at(order, 0, q) = (pack)places_in(a->in_lanes, q);
    if (steps.end == 0)
        return;
    factor_pivoting(problem, steps);
    if (later.lines)
        solve_rows(a, &later, steps);
}

/* ---- substitute: the lines are rows ---- */

/* So few real rows stay in registers, a pack of each at a time. */
#define FEW_ROWS 8

ALWAYS_INLINE void substitute_few(matrix x, matrix a, int64_t rows, bool unit_diagonal,
                                  const bool in_lanes)
{
    const int64_t step = in_lanes ? x.step : PACK;

    for (int64_t left = packs_of(in_lanes, (struct range){0, x.length}).end; left > 0; left--) {
        pack known[FEW_ROWS];

        UNROLLED for (int j = 0; j < FEW_ROWS; j++)
        {
            if (j >= rows)
                break;

            pack *at = (pack *)address_of(&x, j, 0), sum = ZERO;

            UNROLLED for (int p = 0; p < j; p++) sum =
                multiply_add(load_number(address_of(&a, j, p), in_lanes), known[p], sum);
            known[j] = *at - sum;
            if (!unit_diagonal)
                known[j] /= load_number(address_of(&a, j, j), in_lanes);
            *at = known[j];
        }
        x.at += step;
    }
}

static void substitute(const matrix *x, const matrix *a, struct range rows, bool unit_diagonal)
{
    const struct range all = {0, x->length};

    if (rows.end - rows.first <= FEW_ROWS && !x->imaginary) {
        const matrix few = lines_of(x, rows);
        matrix corner = *a;

        corner.at = address_of(a, rows.first, rows.first);
        if (x->in_lanes)
            substitute_few(few, corner, few.lines, unit_diagonal, true);
        else
            substitute_few(few, corner, few.lines, unit_diagonal, false);
        return;
    }
    if (rows.end - rows.first == 1) {
        struct number pivot = get(a, rows.first, rows.first);

        if (!unit_diagonal)
            line_divide(x, rows.first, all, &pivot);
        return;
    }

    struct range top = {rows.first, middle_of(rows)}, bottom = {top.end, rows.end};
    matrix known = lines_of(x, top), rest = lines_of(x, bottom);
    struct weights weights = weights_along(a, bottom.first, top.first);

    substitute(x, a, top, unit_diagonal);
    lines_subtract(&rest, &known, &weights, all, false);
    substitute(x, a, bottom, unit_diagonal);
}

void SOLVER(substitute)(const struct unit_problem *problem)
{
    matrix x = problem->matrices[0], a = problem->matrices[1];

    /* An upper triangle is a lower one read backwards. */
    if (problem->options & VTPU_ALGEBRA_BACKWARD) {
        x.at = address_of(&x, x.lines - 1, 0);
        a.at = address_of(&a, x.lines - 1, x.lines - 1);
        x.stride = -x.stride;
        a.stride = -a.stride;
        a.step = -a.step;
    }
    substitute(&x, &a, (struct range){0, x.lines}, problem->options & VTPU_ALGEBRA_UNIT_DIAGONAL);
}
