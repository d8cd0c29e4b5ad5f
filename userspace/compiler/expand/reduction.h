/* SPDX-License-Identifier: MIT */
/* Making Hermitian matrices real and tridiagonal, by reflections from both sides. */
#ifndef VTPU_COMPILER_EXPAND_REDUCTION_H
#define VTPU_COMPILER_EXPAND_REDUCTION_H

#include "compiler/expand/matrices.h"

struct reduction {
    struct ir_value *vectors, *taus;    /* for householder_multiply(), below the diagonal */
    struct ir_value *diagonal, *beside; /* for tridiagonal_eigenpairs(), but in a's precision */
};

/* The matrices are transposed, have both triangles, and have at least one row. */
struct reduction reduce_to_tridiagonal(struct ir_builder *b, struct ir_value *a);

#endif
