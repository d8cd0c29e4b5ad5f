/* SPDX-License-Identifier: MIT */
/*
 * Which participants take part in a collective with which. A participant is one replica and
 * partition, and has the number `partition * replicas + replica`. Those of one *group* are its
 * *members*, and each has a *position* in it. All participants run the same code, so each looks up
 * its group at run time, in small constant tables.
 */
#ifndef VTPU_COMPILER_COLLECTIVES_GROUPS_H
#define VTPU_COMPILER_COLLECTIVES_GROUPS_H

#include "compiler/lower/arrays.h"

/* In place of a member: nothing is sent, or nothing received. */
#define NO_MEMBER (-1)

/*
 * A group as one of its members sees it. A participant that the op leaves out is an *outsider*,
 * alone in a group of its own.
 */
struct group {
    struct index size, position, is_outsider;
    struct ir_value *members; /* every group's members in turn; NULL if that is 0, 1, 2... */
    struct index first;       /* where this group starts in `members` */
};

/* group_of() and group_uniform_size() refuse groups that the specification does not allow. */
struct group group_of(struct ir_builder *b, const struct ir_op *op);
/* The size of the op's groups. It fails unless they all have the same size. */
int64_t group_uniform_size(const struct ir_op *op);

/* The position `steps` ahead of this member's, wrapping round. `steps` is at least -size. */
struct index group_position(struct ir_builder *b, const struct group *group, struct index steps);

/* Where one member sends to and receives from. Either may be NO_MEMBER. */
struct route {
    struct index to, from;
};

/* The route on which every member of a group sends to the one `steps` ahead of it. */
struct route route_ahead(struct ir_builder *b, const struct group *group, struct index steps);
/* The route that an op's source_target_pairs give. */
struct route route_of_pairs(struct ir_builder *b, const struct ir_op *op);

/* Sends x along the route, and gives the array of that type which arrives; zeros if none does. */
struct ir_value *route_exchange(struct ir_builder *b, struct route route, struct ir_value *x);
/* Fails the launch if the sender's x has other sizes than the receiver's. */
void route_require_same_sizes(struct ir_builder *b, const struct ir_op *op, struct route route,
                              const struct ir_value *x);

#endif
