/* SPDX-License-Identifier: MIT */
/*
 * The eigenvalues of diag(poles) + rho z z' are the roots of the secular equation,
 *
 *     1 + sum of weight[j] / (pole[j] - x) = 0, where weight[j] = rho z[j]^2.
 *
 * Root i lies between pole i and the next higher one. The algebra unit finds it, and how far it is
 * from each pole. The eigenvectors are made from the z for which the roots that were found are
 * exact, which keeps them orthogonal however close their roots are: M. Gu and S. Eisenstat, "A
 * divide-and-conquer algorithm for the symmetric tridiagonal eigenproblem".
 *
 * LAPACK first sets aside equal poles and negligible weights, one after another, which leaves
 * problems of many sizes. Here each pole is instead taken to be higher by TINY times its rank, and
 * rho and z are kept from 0. That changes the matrix by far less than a rounding does, and leaves
 * no special case.
 */
#include "compiler/expand/routines.h"
#include "compiler/expand/tridiagonal.h"

#define TINY VTPU_ISA_POLE_SPACING
/* What is smaller than this may be only an effect of TINY, and becomes 0. */
#define NEGLIGIBLE (1024 * TINY)
/* Cores share the roots in strips of so many. */
#define STRIP 32

enum {
    ROOTS = ROWS,
    POLES = COLUMNS,
};

/* A vector's elements, along one dimension of an array that has one for each root and pole. */
static struct ir_value *along(struct ir_builder *b, struct ir_value *x, int dimension)
{
    return ir_broadcast(b, x, matrix_square_type(b, x), IR_INTS(BATCH, dimension));
}

static struct ir_value *sum_over(struct ir_builder *b, struct ir_value *x, int dimension)
{
    return ir_reduce(b, IR_ADD, x, ir_int_like(b, x, 0), IR_INTS(dimension));
}

/* How many poles come before each, with equal ones in the order of their places. */
static struct ir_value *rank_poles(struct ir_builder *b, struct ir_value *poles)
{
    struct ir_value *given[4], *places = matrix_indices(b, poles, 1);

    for (int i = 0; i < 2; i++) {
        given[i] = along(b, poles, ROOTS + i);
        given[2 + i] = along(b, places, ROOTS + i);
    }
    return sum_over(
        b, formula_value(b, "(other, own, j, i) f64(j < i ? other <= own : other < own)", given),
        ROOTS);
}

/* `above` says how far each root is above each pole. */
static struct ir_value *make_vectors(struct ir_builder *b, struct ir_value *above,
                                     struct ir_value *poles, struct ir_value *ranks,
                                     struct ir_value *z)
{
    struct ir_value *given[6] = {above, ir_real_like(b, z, TINY)}, *x, *scales;

    for (int i = 0; i < 2; i++) {
        given[2 + i] = along(b, poles, ROOTS + i);
        given[4 + i] = along(b, ranks, ROOTS + i);
    }
    /* Loewner's formula gives the weights for which these roots are exact. */
    x = formula_value(
        b,
        "(above, tiny, q, p, its_rank, rank) apart = p - q + (rank - its_rank) * tiny;"
        "above / (apart == 0 ? 1 : apart)",
        given);
    x = ir_reduce(b, IR_MULTIPLY, x, ir_int_like(b, x, 1), IR_INTS(ROOTS));
    z = FORMULA(b, "(weight, z) size = sqrt(abs(weight)); z < 0 ? -size : size", x, z);
    x = ir_div(b, along(b, z, POLES), above);
    scales = ir_unary(b, IR_SQRT, sum_over(b, ir_mul(b, x, x), POLES));
    return FORMULA(b, "(x, length, least) y = x / length; abs(y) < least ? 0 : y", x,
                   along(b, scales, ROOTS), ir_real_like(b, z, NEGLIGIBLE));
}

struct eigenpairs rank_one_eigenpairs(struct ir_builder *b, struct ir_value *poles,
                                      struct ir_value *rho, struct ir_value *z)
{
    const struct ir_dim column[] = {poles->type->dims[BATCH], poles->type->dims[1],
                                    ir_static_dim(1)};
    struct ir_value *ranks = rank_poles(b, poles), *least = ir_real_like(b, z, TINY * TINY);
    struct ir_value *above = ir_undefined(b, matrix_square_type(b, poles));
    struct ir_value *weights = FORMULA(b, "(z, least, rho) max(rho, least) * max(z * z, least)", z,
                                       least, matrix_spread(b, rho, z));
    struct ir_algebra call = {
        VTPU_AOP_SECULAR, 0, 2, {above, ir_reshape(b, ranks, 3, column), poles, ranks, weights}};
    int64_t most = routine_most_lines(above, VTPU_ISA_FIXED_DEPTH);

    call.blocks[ALGEBRA_LINES] = most < STRIP ? most : STRIP;
    routine_run(b, &call);

    struct ir_value *values = ir_reshape(b, call.matrices[1], 2, poles->type->dims);

    return (struct eigenpairs){values, make_vectors(b, call.matrices[0], poles, ranks, z)};
}
