/* SPDX-License-Identifier: MIT */
/*
 * The eigenvalues of a tridiagonal matrix. Bisection finds them alone. With their vectors, and in
 * f64, the QL method solves a small matrix, and the secular equation joins the halves of a large
 * one.
 */
#include "chip/units/kernels/algebra/solvers.h"

/* ---- bisect ---- */

/* So many searches go on together, to hide the time that a division takes. */
#define SEARCHES 5
#define SIGN_BIT ((words)splat(-0.0F))

/* Keys are in the order of their numbers, if they are read as unsigned integers. */
ALWAYS_INLINE pack number_of_key(words key)
{
    return (pack)choose_words(key < 0, key ^ SIGN_BIT, ~key);
}

/*
 * As many eigenvalues are at most x as there are negative pivots in the matrix less x (Sylvester).
 * Each step settles one bit of the least number that has more than the wanted count.
 */
ALWAYS_INLINE void search(const matrix *m, int64_t first, const int searches)
{
    const matrix diagonal = m[1], beside = m[2];
    words keys[SEARCHES] = {0};

    for (int place = REAL_BITS - 1; place >= 0; place--) {
        const word below = (word)((UINT64_C(1) << place) - 1);
        pack x[SEARCHES], pivots[SEARCHES], square = ZERO;
        words counts[SEARCHES] = {0};

        UNROLLED for (int s = 0; s < searches; s++)
        {
            x[s] = number_of_key(keys[s] | below);
            pivots[s] = splat(1);
        }
        for (int64_t i = 0; i < diagonal.length; i++) {
            const pack own = load_number(address_of(&diagonal, 0, i), diagonal.in_lanes);

            UNROLLED for (int s = 0; s < searches; s++)
            {
                pack pivot = own - x[s] - square / pivots[s];

                pivots[s] = choose(pivot == 0, splat(-LEAST_NORMAL), pivot);
                counts[s] -= pivot <= 0;
            }
            square = load_number(address_of(&beside, 0, i), beside.in_lanes);
            square *= square;
        }
        UNROLLED for (int s = 0; s < searches; s++) keys[s] |=
            (__builtin_convertvector(counts[s], pack) <= *pack_at(m, 0, first + s)) &
            (word)(UINT64_C(1) << place);
    }
    UNROLLED for (int s = 0; s < searches; s++) * pack_at(m, 0, first + s) =
        number_of_key(keys[s]) + 0;
}

void SOLVER(bisect)(const struct unit_problem *problem)
{
    const matrix *m = problem->matrices;
    const int64_t packs = packs_of(m->in_lanes, (struct range){0, m->length}).end;
    int64_t q = 0;

    for (; q + SEARCHES <= packs && packs - q != 6; q += SEARCHES)
        search(m, q, SEARCHES);
    for (; q + 3 <= packs; q += 3)
        search(m, q, 3);
    for (; q < packs; q++)
        search(m, q, 1);
}

#if REAL_BITS == 64

/* ---- diagonalize ---- */

/* Fewer than three sweeps for each eigenvalue are usual, so this only bounds the time. */
#define SWEEPS_FOR_EACH 30

enum {
    DIAGONAL,
    BESIDE,
};

/* Two matrices of one line, as one. */
static matrix two_lines(const matrix *m)
{
    matrix both = m[0];

    both.stride = m[1].at - m[0].at;
    return both;
}

ALWAYS_INLINE pack band(const matrix *bands, int which, int64_t i)
{
    return load_number(address_of(bands, which, i), bands->in_lanes);
}

ALWAYS_INLINE void set_band(const matrix *bands, int which, int64_t i, words where, pack x)
{
    store_number(address_of(bands, which, i), bands->in_lanes,
                 choose(where, x, band(bands, which, i)));
}

/* For each problem, the first row from `top` on that is as good as parted from the next. */
static words find_ends(const matrix *bands, int64_t top)
{
    words ends = splat_word(bands->length - 1);

    for (int64_t i = bands->length - 2; i >= top; i--) {
        pack size = magnitude(band(bands, DIAGONAL, i)) + magnitude(band(bands, DIAGONAL, i + 1));
        words joined = magnitude(band(bands, BESIDE, i)) > size * 0x1p-54 + 0x1p-100;

        ends = choose_words(joined, ends, splat_word(i));
    }
    return ends;
}

ALWAYS_INLINE void rotate_lines(const matrix *vectors, int64_t line, pack c, pack s)
{
    const int64_t step = pack_step(vectors), stride = vectors->stride;
    int64_t left = packs_of(vectors->in_lanes, (struct range){0, vectors->length}).end;

    for (u8 *at = address_of(vectors, line, 0); left > 0; left--, at += step) {
        pack *upper = (pack *)at, *lower = (pack *)(at + stride), x = *upper, y = *lower;

        *upper = multiply_add(c, x, -(s * y));
        *lower = multiply_add(c, y, s * x);
    }
}

/*
 * One step of the QL method with Wilkinson's shift, on rows `top` to `ends`: rotations chase a
 * bulge from the last of those rows to the first. A problem waits until the chase reaches its own
 * rows.
 */
static void chase(const matrix *vectors, const matrix *bands, int64_t top, words ends)
{
    const pack first = band(bands, DIAGONAL, top), joint = band(bands, BESIDE, top);
    const pack slope = (band(bands, DIAGONAL, top + 1) - first) / (2 * joint);
    const pack root = square_root(multiply_add(slope, slope, splat(1)));
    const pack shift = first - joint / (slope + choose(slope < 0, -root, root));
    pack c = splat(1), s = c, change = ZERO, g = ZERO;

    for (int64_t i = largest_of_lanes(ends)[0] - 1; i >= top; i--) {
        const words active = ends > i, starts = ends == i + 1;
        const pack beside = band(bands, BESIDE, i);
        pack below = band(bands, DIAGONAL, i + 1);

        g = choose(starts, below - shift, g);

        const pack f = choose(starts, beside, s * beside), b = choose(starts, beside, c * beside);
        const pack square = multiply_add(f, f, g * g), length = square_root(square);
        /* A bulge whose square would lose digits is far too small to matter. */
        const words turns = active & (square > 0x1p-900);

        c = choose(turns, g / length, splat(1));
        s = only(turns, f / length);
        set_band(bands, BESIDE, i + 1, active, only(~starts, length));
        below -= change;

        const pack r = multiply_add(band(bands, DIAGONAL, i) - below, s, 2 * c * b);

        change = only(active, s * r);
        set_band(bands, DIAGONAL, i + 1, active, below + change);
        g = multiply_add(c, r, -b);
        rotate_lines(vectors, i, c, s);
    }
    set_band(bands, DIAGONAL, top, ends > top, first - change);
    set_band(bands, BESIDE, top, ends > top, g);
}

/* By selection, which leaves equal values in their order if no smaller one follows them. */
static void sort(const struct unit_problem *problem, const matrix *vectors, const matrix *bands)
{
    for (int64_t i = 0; i + 1 < bands->length; i++) {
        pack lowest = band(bands, DIAGONAL, i);
        words where = splat_word(i);

        for (int64_t j = i + 1; j < bands->length; j++) {
            pack other = band(bands, DIAGONAL, j);

            where = choose_words(other < lowest, splat_word(j), where);
            lowest = choose(other < lowest, other, lowest);
        }
        for (int lane = 0; lane < problem->lanes; lane++) {
            int64_t j = where[lane];

            swap_elements(bands, address_of(bands, 0, i), address_of(bands, 0, j), lane);
            for (int64_t k = 0; j != i && k < vectors->length; k++)
                swap_elements(vectors, address_of(vectors, i, k), address_of(vectors, j, k), lane);
        }
    }
}

void SOLVER(diagonalize)(const struct unit_problem *problem)
{
    const matrix vectors = problem->matrices[0], bands = two_lines(&problem->matrices[1]);
    const words in_use = LANE_NUMBERS < (bands.in_lanes ? problem->lanes : LANES);
    const int64_t n = bands.length;
    int64_t sweeps = SWEEPS_FOR_EACH * n;

    for (int64_t i = 0; i < n; i++) {
        line_fill(&vectors, i, (struct range){0, n}, 0);
        put(&vectors, i, i, (struct number){splat(1), ZERO});
    }
    for (int64_t top = 0; top + 1 < n && sweeps > 0;) {
        words ends = choose_words(in_use, find_ends(&bands, top), splat_word(top));

        if (any(ends > top)) {
            chase(&vectors, &bands, top, ends);
            sweeps--;
        } else {
            top++;
        }
    }
    sort(problem, &vectors, &bands);
}

/* ---- secular ---- */

/*
 * A root is held as its offset from the nearer of the two poles that it lies between, its origin,
 * so that its distance from every pole is accurate even where that is far below a rounding of the
 * poles. Seen from there, with the axis reversed if the origin is the upper pole, it is the x
 * between 0 and gap / 2 at which direction + sum of weight[j] / (distance[j] - x) rises through 0.
 */
#define TINY VTPU_ISA_POLE_SPACING
/* What is smaller than this may be only an effect of TINY, and becomes 0. */
#define NEGLIGIBLE (1024 * TINY)
/* No root is nearer to its origin. */
#define LEAST_OFFSET 0x1p-600
/* Five steps are usual. Bisection, which takes over after FAST_STEPS, needs no more than 64. */
#define FAST_STEPS 40
#define MOST_STEPS (FAST_STEPS + 64)
#define PACKS_IN_CHAIN 16

struct pole {
    real place, rank, weight;
};

struct equation {
    int64_t packs;
    const pack *places, *ranks, *weights;
    pack *distances;
    real direction, gap, origin_weight;
};

/* The terms of the poles behind x and of those ahead of it, and their slopes. */
struct sums {
    real behind, ahead, slope_behind, slope_ahead;
};

/* Its weight is 0 if there is none. */
static struct pole pole_of_rank(const struct equation *e, real rank)
{
    pack place = ZERO, weight = ZERO;

    for (int64_t q = 0; q < e->packs; q++) {
        words found = e->ranks[q] == rank;

        place += only(found, e->places[q]);
        weight += only(found, e->weights[q]);
    }
    return (struct pole){sum_of_lanes(place)[0], rank, sum_of_lanes(weight)[0]};
}

static void set_origin(struct equation *e, struct pole origin, real direction)
{
    for (int64_t q = 0; q < e->packs; q++)
        e->distances[q] =
            (e->places[q] - origin.place + (e->ranks[q] - origin.rank) * TINY) * direction;
    e->direction = direction;
    e->origin_weight = origin.weight;
}

static struct sums evaluate(const struct equation *e, real x)
{
    pack totals[4] = {0};

    for (int64_t first = 0; first < e->packs; first += PACKS_IN_CHAIN) {
        pack sums[4] = {0};

        for (int64_t q = first; q < least(first + PACKS_IN_CHAIN, e->packs); q++) {
            pack inverse = 1 / (e->distances[q] - x), term = e->weights[q] * inverse;
            pack behind = only(term < 0, term), ahead = term - behind;

            sums[0] += behind;
            sums[1] += ahead;
            sums[2] = multiply_add(behind, inverse, sums[2]);
            sums[3] = multiply_add(ahead, inverse, sums[3]);
        }
        UNROLLED for (int i = 0; i < 4; i++) totals[i] += sums[i];
    }
    return (struct sums){sum_of_lanes(totals[0])[0], sum_of_lanes(totals[1])[0],
                         sum_of_lanes(totals[2])[0], sum_of_lanes(totals[3])[0]};
}

/* The root of c - s / y + t / (gap - y), which has only the two nearest poles. */
static real solve_two_poles(real c, real s, real t, real gap)
{
    real u = s / gap, v = t / gap, a = c + u + v, r = c + v - u;

    r = sqrt(r * r + 4 * u * v);
    return a > 0 ? 2 * s / (a + r) : (a - r) * gap / (2 * c);
}

/* The root with the origin's own term, and the tangent of all the others. */
static real solve_with_tangent(const struct equation *e, const struct sums *sums, real f, real x)
{
    real own = e->origin_weight / x, behind = sums->slope_behind - own / x;
    real slope = (behind > 0 ? behind : 0) + sums->slope_ahead, c = f + own - slope * x;
    real r = sqrt(c * c + 4 * slope * e->origin_weight);

    return c > 0 ? 2 * e->origin_weight / (c + r) : (r - c) / (2 * slope);
}

/*
 * A step fits the two nearest poles to the value and slope of the terms behind x and of those ahead
 * of it. That is slow where the origin has little weight, so every other step also tries the
 * tangent. No step goes beyond the geometric middle of the bracket, or the search could swing from
 * end to end.
 */
static real find_offset(const struct equation *e, real x, real high)
{
    real low = LEAST_OFFSET;

    for (int step = 0; step < MOST_STEPS; step++) {
        const struct sums sums = evaluate(e, x);
        const real f = e->direction + sums.ahead + sums.behind, rest = e->gap - x;

        *(f < 0 ? &low : &high) = x;
        if (fabs(f) <= 0x1p-50 * (1 + sums.ahead - sums.behind) || high - low <= 0x1p-51 * high)
            break;

        const real s = sums.slope_behind * x, t = sums.slope_ahead * rest;
        const real middle = sqrt(low) * sqrt(high);
        real y = solve_two_poles(f + s - t, s * x, t * rest, e->gap);

        if (step % 2 && f > 0) {
            real other = solve_with_tangent(e, &sums, f, x);

            y = other > low && other < y ? other : y;
        }
        x = step < FAST_STEPS && ((y > x && y < middle) || (y < x && y > middle)) ? y : middle;
    }
    return x;
}

/* Gives the root just above the pole of that rank, and leaves its heights as e's distances. */
static real find_root(struct equation *e, real rank, real total_weight)
{
    const struct pole lower = pole_of_rank(e, rank), upper = pole_of_rank(e, rank + 1);

    /* No root is further above its lower pole than the total weight, so the last has a bound too.
     */
    e->gap = upper.weight == 0 ? 4 * total_weight : upper.place - lower.place + TINY;
    set_origin(e, lower, 1);

    const real half = e->gap / 2 < 2 * total_weight ? e->gap / 2 : 2 * total_weight;
    const struct sums sums = evaluate(e, half);
    const real f = 1 + (sums.behind + sums.ahead);
    const struct pole origin = f < 0 ? upper : lower, other = f < 0 ? lower : upper;

    if (f < 0)
        set_origin(e, upper, -1);

    /* The first guess takes all but the two nearest poles to add a constant. */
    real c = e->direction * f + origin.weight / half - other.weight / (e->gap - half);
    real x = solve_two_poles(c, origin.weight, other.weight, e->gap);

    x = find_offset(e, x > 0 && x < half ? x : half, 1.001 * half);
    for (int64_t q = 0; q < e->packs; q++)
        e->distances[q] = (x - e->distances[q]) * e->direction;
    return x < NEGLIGIBLE ? origin.place : origin.place + e->direction * x;
}

void SOLVER(secular)(const struct unit_problem *problem)
{
    const matrix *heights = &problem->matrices[0], *roots = &problem->matrices[1];
    const matrix *given = &problem->matrices[2];
    struct equation e = {
        .packs = packs_of(false, (struct range){0, heights->length}).end,
        .places = pack_at(&given[0], 0, 0),
        .ranks = pack_at(&given[1], 0, 0),
        .weights = pack_at(&given[2], 0, 0),
    };
    const real spare_pole[] = {0x1p200, -2, 0};
    pack total = ZERO;

    for (int i = 0; i < 3; i++)
        line_fill(&given[i], 0, (struct range){heights->length, e.packs * LANES}, spare_pole[i]);
    for (int64_t q = 0; q < e.packs; q++)
        total += e.weights[q];
    for (int64_t i = 0; i < heights->lines; i++) {
        real *root = (real *)address_of(roots, i, 0);

        e.distances = pack_at(heights, i, 0);
        *root = find_root(&e, *root, sum_of_lanes(total)[0]);
    }
}

#endif
