/* SPDX-License-Identifier: MIT */
/*
 * How a group moves an array about. Each algorithm is a loop over the group, so its code depends on
 * neither the array's size nor the group's.
 */
#ifndef VTPU_COMPILER_COLLECTIVES_ALGORITHMS_H
#define VTPU_COMPILER_COLLECTIVES_ALGORITHMS_H

#include "compiler/collectives/groups.h"

/* An array's dimension, cut into one equal part for each member. */
struct parts {
    int dimension;
    struct ir_dim size;
};

/* Reduces all the members' x, and gives this member's part of the result. */
struct ir_value *reduce_scatter(struct ir_builder *b, const struct group *group,
                                struct ir_region *reducer, struct ir_value *x, struct parts parts);
/* Joins all the members' x along `dimension`, into an array of `type`. */
struct ir_value *all_gather(struct ir_builder *b, const struct group *group, struct ir_value *x,
                            int dimension, const struct ir_type *type);
struct ir_value *all_reduce(struct ir_builder *b, const struct group *group,
                            struct ir_region *reducer, struct ir_value *x);
/* Takes this member's part of every member's x, and joins those as all_gather() does. */
struct ir_value *all_to_all(struct ir_builder *b, const struct group *group, struct ir_value *x,
                            struct parts parts, int dimension, const struct ir_type *type);
/* Gives every member the x of the one at position `root`. */
struct ir_value *broadcast(struct ir_builder *b, const struct group *group, struct ir_value *x,
                           struct index root);

#endif
