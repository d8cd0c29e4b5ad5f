/* SPDX-License-Identifier: MIT */
/*
 * Who takes part in a collective with whom. A group's members are participants, numbered partition
 * * replicas + replica. All run the same code, so each looks up its own part in small constant
 * tables.
 */
#ifndef VTPU_COMPILER_COLLECTIVES_GROUPS_H
#define VTPU_COMPILER_COLLECTIVES_GROUPS_H

#include "compiler/lower/arrays.h"

/* In place of a member: nothing is sent, or nothing received. */
#define NO_MEMBER (-1)

/* A group as one of its members sees it. A member of no group is alone in one, as an outsider. */
struct group {
    struct index size, position, is_outsider;
    struct ir_value *members; /* Those of one group after another, or NULL if that is 0, 1, 2... */
    struct index first;       /* Where this group's begin. */
};

/* These two refuse groups that the specification does not allow. */
struct group group_of(struct ir_builder *b, const struct ir_op *op);
/* For an op whose groups must all be of one size. */
int64_t group_uniform_size(const struct ir_op *op);

/* The position `steps` on round the group, where the steps are no fewer than minus its size. */
struct index group_position(struct ir_builder *b, const struct group *group, struct index steps);

/* Where one member sends to and receives from. Either may be NO_MEMBER. */
struct route {
    struct index to, from;
};

/* The route on which every member of a group sends to the one `steps` ahead of it. */
struct route route_ahead(struct ir_builder *b, const struct group *group, struct index steps);
/* The route that an op's source_target_pairs give. */
struct route route_of_pairs(struct ir_builder *b, const struct ir_op *op);

/* Sends x, and gives the array of its type that arrives, or zeros. */
struct ir_value *route_exchange(struct ir_builder *b, struct route route, struct ir_value *x);
/* Fails the launch if the sender's x has other sizes than the receiver's. */
void route_require_same_sizes(struct ir_builder *b, const struct ir_op *op, struct route route,
                              const struct ir_value *x);

#endif
