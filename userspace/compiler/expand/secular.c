/* SPDX-License-Identifier: MIT */
/*
 * The eigenvalues of diag(poles) + rho z z' are the roots of the secular equation,
 *
 *     1 + sum of weight[j] / (pole[j] - x) = 0, where weight[j] = rho z[j]^2.
 *
 * Root i lies between pole i and the next higher one, and all roots are sought together. Each is
 * held as its offset from the nearer of those two poles, its origin, so that its distance from
 * every pole is accurate even where that is far below a rounding of the poles. The eigenvectors
 * are made from the z for which the roots that were found are exact, which keeps them orthogonal
 * however close their roots are: M. Gu and S. Eisenstat, "A divide-and-conquer algorithm for the
 * symmetric tridiagonal eigenproblem".
 *
 * LAPACK first sets aside equal poles and negligible weights, one after another, which leaves
 * problems of many sizes. Here each pole is instead taken to be higher by TINY times its rank, and
 * rho and z are kept from 0. That changes the matrix by far less than a rounding does, and leaves
 * no special case.
 */
#include "compiler/expand/tridiagonal.h"

#define TINY "0x1p-100"
/* What is smaller than this may be only an effect of TINY, and becomes 0. */
#define NEGLIGIBLE "0x1p-90"
/* No root is nearer to its origin. */
#define LEAST_OFFSET 0x1p-600

/* Ten steps are usual. Bisection, which takes over after FAST_STEPS, needs no more than 64. */
#define FAST_STEPS 40
#define MOST_STEPS (FAST_STEPS + 64)

enum {
    ROOTS = ROWS,
    POLES = COLUMNS,
};

/* Where the dimensions lie in arrays with an element for each root and pole, and in vectors. */
struct arrangement {
    int64_t pairs[3]; /* by BATCH, ROOTS and POLES */
    int64_t vectors[2];
};

/* The vector unit wants long rows, so many small problems have their batch last. */
static const struct arrangement batch_first = {{0, 1, 2}, {0, 1}}, batch_last = {{2, 1, 0}, {1, 0}};
#define MOST_POLES_WITH_BATCH_LAST 32

/*
 * Seen from its origin, with the axis reversed if that is the upper pole, a root is the x between
 * 0 and gap / 2 at which direction + sum of weight[j] / (distance[j] - x) rises through 0.
 */
struct equation {
    const struct arrangement *at;
    const struct ir_type *pairs;
    struct ir_value *weights;                                  /* one for each pole */
    struct ir_value *distances;                                /* one for each root and pole */
    struct ir_value *origin, *origin_weight, *direction, *gap; /* one for each root */
};

/* What the search carries, each but the last with an element for each root. */
enum {
    OFFSET,
    LOW,
    HIGH,
    FOUND,
    STEPS,
    CARRIED,
};

/* Sets y to the root of c - s / y + t / (gap - y), which has only the two nearest poles. */
#define SOLVE_TWO_POLES                                                                    \
    "u = s / gap; v = t / gap; a = c + u + v; r = c + v - u; r = sqrt(r * r + 4 * u * v);" \
    "y = a > 0 ? 2 * s / (a + r) : (a - r) * gap / (2 * c);"

static struct ir_value *along(struct ir_builder *b, const struct equation *e, struct ir_value *x,
                              int dimension)
{
    int64_t dims[2];

    dims[e->at->vectors[BATCH]] = e->at->pairs[BATCH];
    dims[e->at->vectors[1]] = e->at->pairs[dimension];
    return ir_broadcast(b, x, e->pairs, (struct ir_ints){2, dims});
}

/* One value for each member of the batch, at every element of a vector. */
static struct ir_value *spread(struct ir_builder *b, const struct equation *e,
                               struct ir_value *each, const struct ir_value *like)
{
    return ir_broadcast(b, each, like->type, IR_INTS(e->at->vectors[BATCH]));
}

static struct ir_value *sum_over_poles(struct ir_builder *b, const struct equation *e,
                                       struct ir_value *x)
{
    return ir_reduce(b, IR_ADD, x, ir_int_like(b, x, 0), IR_INTS(e->at->pairs[POLES]));
}

/* How many poles come before each, with equal ones in the order of their places. */
static struct ir_value *rank_poles(struct ir_builder *b, const struct equation *e,
                                   struct ir_value *poles)
{
    struct ir_value *given[4];

    for (int i = 0; i < 2; i++) {
        given[i] = along(b, e, poles, ROOTS + i);
        given[2 + i] = along(b, e, matrix_indices(b, poles, (int)e->at->vectors[1]), ROOTS + i);
    }
    return sum_over_poles(
        b, e,
        formula_value(b, "(own, other, i, j) f64(j < i ? other <= own : other < own)", given));
}

/* How far each pole is above the one that each root has in `from`. Both are a pole and its rank. */
static struct ir_value *heights(struct ir_builder *b, const struct equation *e,
                                struct ir_value *const *poles, struct ir_value *const *from)
{
    struct ir_value *given[4];

    for (int i = 0; i < 2; i++) {
        given[i] = along(b, e, poles[i], POLES);
        given[2 + i] = along(b, e, from[i], ROOTS);
    }
    return formula_value(b, "(p, rank, q, its_rank) p - q + (rank - its_rank) * " TINY, given);
}

/* For each pole, what x has for the next higher one, or 0 if there is none. */
static struct ir_value *of_next(struct ir_builder *b, const struct equation *e,
                                struct ir_value *ranks, struct ir_value *x)
{
    struct ir_value *next = along(b, e, FORMULA(b, "(rank) rank + 1", ranks), ROOTS);
    struct ir_value *is_next = ir_compare(b, IR_EQ, along(b, e, ranks, POLES), next);

    return sum_over_poles(
        b, e, FORMULA(b, "(x, is_next) is_next ? x : 0", along(b, e, x, POLES), is_next));
}

/*
 * Fills in the equation from its sign half way between the poles, and starts the search. `poles`
 * are the poles and their ranks, and `apart` has their heights above each other.
 */
static void choose_origins(struct ir_builder *b, struct equation *e, struct ir_value *const *poles,
                           struct ir_value *apart, struct ir_value **out_search)
{
    struct ir_value *upper = of_next(b, e, poles[1], poles[0]), *middle[2], *found[6], *sum;
    struct ir_value *upper_weight = of_next(b, e, poles[1], e->weights);
    struct ir_value *total =
        ir_reduce(b, IR_ADD, e->weights, ir_int_like(b, upper, 0), IR_INTS(e->at->vectors[1]));

    /* No root is further above its lower pole than the total weight, so the last has a bound too.
     */
    formula_values(b,
                   "(lower, upper, upper_weight, total)"
                   "gap = upper_weight == 0 ? 4 * total : upper - lower + " TINY ";"
                   "gap, min(0.5 * gap, 2 * total)",
                   IR_VALUES(poles[0], upper, upper_weight, spread(b, e, total, upper)), middle);
    e->gap = middle[0];
    sum = ir_sub(b, apart, along(b, e, middle[1], ROOTS));
    sum = sum_over_poles(b, e, ir_div(b, along(b, e, e->weights, POLES), sum));
    /* The first guess takes all but the two nearest poles to add a constant. */
    formula_values(
        b,
        "(x, gap, sum, lower, rank, weight, upper, upper_weight) up = sum < -1;"
        "direction = up ? -1 : 1;"
        "s = up ? upper_weight : weight; t = up ? weight : upper_weight;"
        "c = direction * (1 + sum) + s / x - t / (gap - x);" SOLVE_TWO_POLES
        "up ? upper : lower, up ? rank + 1 : rank, s, direction,"
        "y > 0 & y < x ? y : x, 1.001 * x",
        IR_VALUES(middle[1], e->gap, sum, poles[0], poles[1], e->weights, upper, upper_weight),
        found);
    e->origin = found[0];
    e->origin_weight = found[2];
    e->direction = found[3];
    e->distances = heights(b, e, poles, found);
    e->distances = ir_mul(b, e->distances, along(b, e, e->direction, ROOTS));
    out_search[OFFSET] = found[4];
    out_search[LOW] = ir_splat(b, ir_real_like(b, upper, LEAST_OFFSET), upper->type);
    out_search[HIGH] = found[5];
    out_search[FOUND] = ir_zeros(b, ir_with_element(b->module, upper->type, VTPU_PRED));
    out_search[STEPS] = ir_index(b, 0);
}

/*
 * A step fits the two nearest poles to the value and slope of the terms behind x and of those ahead
 * of it. That is slow where the origin has little weight, so every other step also tries the
 * origin's own term plus the tangent of all the others. No step goes beyond the geometric
 * middle of the bracket, or the search could swing from end to end.
 */
static void improve(struct ir_builder *b, const struct equation *e, struct ir_value *const *now,
                    struct ir_value **out_next)
{
    struct ir_value *weights = along(b, e, e->weights, POLES), *sums[4], *kinds[2];

    formula_values(
        b,
        "(distance, weight, x) r = 1 / (distance - x); term = weight * r;"
        "behind = min(term, 0); ahead = max(term, 0); behind, ahead, behind * r, ahead * r",
        IR_VALUES(e->distances, weights, along(b, e, now[OFFSET], ROOTS)), sums);
    for (int i = 0; i < 4; i++)
        sums[i] = sum_over_poles(b, e, sums[i]);
    formula_values(b, "(step, most) step < most, step % 2 == 1",
                   IR_VALUES(now[STEPS], ir_index(b, FAST_STEPS)), kinds);
    formula_values(
        b,
        "(x, low, high, found, behind, ahead, slope_behind, slope_ahead, direction, gap, weight,"
        " fast, odd) f = direction + ahead + behind;"
        "low = f < 0 ? x : low; high = f < 0 ? high : x;"
        "s = slope_behind * x; t = slope_ahead * (gap - x); c = f + s - t;"
        "s = s * x; t = t * (gap - x);" SOLVE_TWO_POLES
        "own = weight / x; slope = max(slope_behind - own / x, 0) + slope_ahead;"
        "c = f + own - slope * x; r = sqrt(c * c + 4 * slope * weight);"
        "other = c > 0 ? 2 * weight / (c + r) : (r - c) / (2 * slope);"
        "y = odd & f > 0 & other > low & other < y ? other : y;"
        "middle = sqrt(low) * sqrt(high);"
        "y = fast & y > min(x, middle) & y < max(x, middle) ? y : middle;"
        "found = found | abs(f) <= 0x1p-50 * (1 + ahead - behind) | high - low <= 0x1p-51 * high;"
        "found ? x : y, low, high, found",
        IR_VALUES(now[OFFSET], now[LOW], now[HIGH], now[FOUND], sums[0], sums[1], sums[2], sums[3],
                  e->direction, e->gap, e->origin_weight, kinds[0], kinds[1]),
        out_next);
    out_next[STEPS] = FORMULA(b, "(step) step + 1", now[STEPS]);
}

static struct ir_value *find_offsets(struct ir_builder *b, const struct equation *e,
                                     struct ir_value *const *start)
{
    struct ir_value **now = ir_while_begin(b, CARRIED, start), *next[CARRIED];
    struct ir_value *all =
        ir_reduce(b, IR_AND, now[FOUND], ir_int_like(b, now[FOUND], 1), IR_INTS(0, 1));

    now = ir_while_body(b, FORMULA(b, "(all, step, most) ~all & step < most", all, now[STEPS],
                                   ir_index(b, MOST_STEPS)));
    improve(b, e, now, next);
    return ir_while_end(b, next)[OFFSET];
}

/* `above` says how far each root is above each pole, and `apart` each pole above each other. */
static struct ir_value *make_vectors(struct ir_builder *b, const struct equation *e,
                                     struct ir_value *above, struct ir_value *apart,
                                     struct ir_value *z)
{
    struct ir_value *x =
        FORMULA(b, "(above, apart) above / (apart == 0 ? 1 : apart)", above, apart);
    struct ir_value *lengths;

    /* Loewner's formula gives the weights for which these roots are exact. */
    x = ir_reduce(b, IR_MULTIPLY, x, ir_int_like(b, x, 1), IR_INTS(e->at->pairs[ROOTS]));
    z = FORMULA(b, "(weight, z) size = sqrt(abs(weight)); z < 0 ? -size : size", x, z);
    x = ir_div(b, along(b, e, z, POLES), above);
    lengths = ir_unary(b, IR_SQRT, sum_over_poles(b, e, ir_mul(b, x, x)));
    return FORMULA(b, "(x, length) y = x / length; abs(y) < " NEGLIGIBLE " ? 0 : y", x,
                   along(b, e, lengths, ROOTS));
}

struct eigenpairs rank_one_eigenpairs(struct ir_builder *b, struct ir_value *poles,
                                      struct ir_value *rho, struct ir_value *z)
{
    const struct ir_dim batch = poles->type->dims[BATCH], n = poles->type->dims[1];
    bool is_small = n.bound <= MOST_POLES_WITH_BATCH_LAST && n.bound < batch.bound;
    struct equation e = {is_small ? &batch_last : &batch_first};
    const struct ir_ints vector_order = {2, e.at->vectors};
    struct ir_dim dims[] = {n, n, n};
    struct ir_value *ranked[2], *search[CARRIED], *apart, *offsets, *above;
    struct eigenpairs pairs;

    dims[e.at->pairs[BATCH]] = batch;
    e.pairs = ir_tensor_type(b->module, VTPU_F64, 3, dims);
    z = ir_transpose(b, z, vector_order);
    ranked[0] = ir_transpose(b, poles, vector_order);
    ranked[1] = rank_poles(b, &e, ranked[0]);
    apart = heights(b, &e, ranked, ranked);
    e.weights =
        FORMULA(b, "(z, rho) least = " TINY " * " TINY "; max(rho, least) * max(z * z, least)", z,
                spread(b, &e, rho, z));
    choose_origins(b, &e, ranked, apart, search);
    offsets = find_offsets(b, &e, search);
    pairs.values =
        FORMULA(b, "(origin, direction, x) x < " NEGLIGIBLE " ? origin : origin + direction * x",
                e.origin, e.direction, offsets);
    above = ir_sub(b, along(b, &e, offsets, ROOTS), e.distances);
    above = ir_mul(b, above, along(b, &e, e.direction, ROOTS));
    pairs.vectors = make_vectors(b, &e, above, apart, z);
    pairs.vectors = ir_transpose(b, pairs.vectors, (struct ir_ints){3, e.at->pairs});
    pairs.values = ir_transpose(b, pairs.values, vector_order);
    return pairs;
}
