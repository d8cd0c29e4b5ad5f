/* SPDX-License-Identifier: MIT */
/* Ordering by keys that are 32-bit integers, which the chip's sort and merge instructions do. */
#ifndef VTPU_COMPILER_EXPAND_RANKING_H
#define VTPU_COMPILER_EXPAND_RANKING_H

#include "compiler/lower/arrays.h"

/*
 * The positions of the `wanted` least keys along a dimension, in order, with equal keys as they
 * came. Keys and positions are i32.
 */
struct ir_value *ranking_positions(struct ir_builder *b, struct ir_value *keys, int dimension,
                                   struct ir_dim wanted);

/* The elements of x at these positions along a dimension. Their other dimensions are alike. */
struct ir_value *ranking_permute(struct ir_builder *b, struct ir_value *x, int dimension,
                                 struct ir_value *positions);

#endif
