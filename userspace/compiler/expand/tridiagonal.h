/* SPDX-License-Identifier: MIT */
/* Eigenvalues and eigenvectors of real symmetric tridiagonal matrices, in f64. */
#ifndef VTPU_COMPILER_EXPAND_TRIDIAGONAL_H
#define VTPU_COMPILER_EXPAND_TRIDIAGONAL_H

#include "compiler/expand/matrices.h"

/*
 * A matrix must be scaled so that its norm lies between about 1 and its size. It may end in spare
 * rows, which have this on the diagonal and nothing beside it. So large an eigenvalue mixes with no
 * other, and keeps its place among the results.
 */
#define SPARE_DIAGONAL 0x1p48

/* The eigenpairs of a matrix of up to so many rows come in ascending order, and others in none. */
#define TRIDIAGONAL_LEAF 32
/* The algebra unit can find one root of a secular equation with this many poles. */
#define TRIDIAGONAL_MOST_ROWS (1 << 17)

struct eigenpairs {
    struct ir_value *values;  /* [batch, n] */
    struct ir_value *vectors; /* [batch, n, n], a row for each value */
};

/*
 * Both are [batch, n], with n at least 1. beside[i] joins rows i and i + 1, and the last is 0. The
 * vectors are in f64, or in `precision` if that saves time.
 */
struct eigenpairs tridiagonal_eigenpairs(struct ir_builder *b, struct ir_value *diagonal,
                                         struct ir_value *beside, enum vtpu_type precision);

/* The same for diag(poles) + rho z z', where rho is [batch] and not negative. In secular.c. */
struct eigenpairs rank_one_eigenpairs(struct ir_builder *b, struct ir_value *poles,
                                      struct ir_value *rho, struct ir_value *z);

#endif
