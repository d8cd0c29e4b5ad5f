/* SPDX-License-Identifier: MIT */
/* Going through a space in the order in which its arrays lie, whatever their dimensions' order. */
#ifndef VTPU_COMPILER_CODEGEN_NESTING_H
#define VTPU_COMPILER_CODEGEN_NESTING_H

#include "compiler/codegen/space.h"

/*
 * Gives the space's dimensions from the one along which elements lie furthest apart, for most of
 * the walks that move along all those of `groups`. If there are none, the order is the space's own.
 */
void order_in_memory(const struct space *space, unsigned groups, int *out_order);

/* The space's dimension d becomes what its dimension order[d] was, in every walk too. */
void order_space(struct space *space, const int *order);

#endif
