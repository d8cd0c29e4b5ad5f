/* SPDX-License-Identifier: MIT */
/*
 * The functions in lower.c's table, one for each op.
 *
 * A lowering builds before its op and replaces it, or leaves alone an op that is in core form. It
 * may build any op: what it builds is lowered in turn. Its results must have exactly the op's
 * result types, which is where it finds the sizes that the dynamic pass worked out.
 */
#ifndef VTPU_COMPILER_LOWER_LOWERINGS_H
#define VTPU_COMPILER_LOWER_LOWERINGS_H

#include "compiler/lower/arrays.h"

typedef void lowering(struct ir_builder *b, struct ir_op *op);

/* elementwise.c */
lowering lower_clamp, lower_select, lower_map;
/* dot.c */
lowering lower_dot_general;
/* movement.c */
lowering lower_broadcast_in_dim, lower_transpose, lower_reverse, lower_slice, lower_dynamic_slice,
    lower_dynamic_update_slice, lower_concatenate, lower_pad;
/* Each in the file of its name. */
lowering lower_reduce, lower_reduce_window, lower_select_and_scatter, lower_convolution,
    lower_gather, lower_scatter;

/* Replaces the loops that are binary searches, once their ops are lowered. */
void lower_searches(struct ir_module *module);

/* Replaces a reduce that is an argmax or an argmin, and says whether it was one. */
bool lower_argmax(struct ir_builder *b, struct ir_op *op);

#endif
