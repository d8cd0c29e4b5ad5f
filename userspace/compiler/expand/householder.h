/* SPDX-License-Identifier: MIT */
/*
 * Householder's reflections, I - tau v v'. These functions take matrices transposed, so that each
 * vector, whether it makes a reflection or undergoes one, is a row with adjacent elements.
 */
#ifndef VTPU_COMPILER_EXPAND_HOUSEHOLDER_H
#define VTPU_COMPILER_EXPAND_HOUSEHOLDER_H

#include "compiler/expand/matrices.h"

/* One for each member of a batch. */
struct reflection {
    struct ir_value *v; /* It starts with a 1. */
    struct ir_value *tau;
    struct ir_value *beta; /* a real number, in the type of the other two */
};

/* The reflection whose adjoint turns each vector of [batch, length] into (beta, 0, 0, ...). */
struct reflection householder_choose(struct ir_builder *b, struct ir_value *x);

/*
 * Multiplies each row of x by the product of the reflections that `taus` and the rows of `vectors`
 * give. Vector k has a 1 as its element k, or k + 1 if it is `below` the diagonal, and its row
 * holds what follows that. It saves time to know that x is the identity.
 */
struct ir_value *householder_multiply(struct ir_builder *b, struct ir_value *x, bool is_identity,
                                      struct ir_value *vectors, struct ir_value *taus, bool below);

#endif
