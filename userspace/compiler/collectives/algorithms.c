/* SPDX-License-Identifier: MIT */
/* Rings, the all-to-all rotation and the broadcast tree. */
#include "compiler/collectives/algorithms.h"

static struct ir_value *part_at(struct ir_builder *b, struct ir_value *x, struct parts parts,
                                struct index position)
{
    struct index start = index_mul(b, position, index_of_dim(parts.size));

    return array_slice(b, x, parts.dimension, start, parts.size, index_constant(1));
}

static struct ir_value *set_part(struct ir_builder *b, struct ir_value *x, int dimension,
                                 struct index position, struct ir_value *part)
{
    struct index start = index_mul(b, position, array_size(part, dimension));

    return array_set_slice(b, x, dimension, start, index_constant(1), part);
}

/* A loop with a turn for each of the other members. */
static struct counted_loop begin_round(struct ir_builder *b, const struct group *group,
                                       struct ir_value *value)
{
    return loop_begin(b, index_plus(b, group->size, -1), 1, &value);
}

/* The position that is `turn` + `more` places behind this member's, wrapping round. */
static struct index behind(struct ir_builder *b, const struct group *group, struct index turn,
                           int64_t more)
{
    return group_position(b, group, index_sub(b, index_constant(-more), turn));
}

static struct ir_value *combine(struct ir_builder *b, struct ir_region *reducer,
                                struct ir_value *left, struct ir_value *right)
{
    struct ir_value *result;

    array_apply(b, reducer, IR_VALUES(left, right), &result);
    return result;
}

/*
 * A reduce-scatter round a ring. Each part starts at the member after its owner, and every member
 * that it passes combines its own share into it.
 */
static struct ir_value *reduce_round_ring(struct ir_builder *b, const struct group *group,
                                          struct ir_region *reducer, struct ir_value *x,
                                          struct parts parts)
{
    struct route ring = route_ahead(b, group, index_constant(1));
    struct index first = behind(b, group, index_constant(0), 1);
    struct counted_loop loop = begin_round(b, group, part_at(b, x, parts, first));
    struct ir_value *arrived = route_exchange(b, ring, loop.values[0]);
    struct ir_value *own = part_at(b, x, parts, behind(b, group, loop.counter, 2));

    loop.values[0] = combine(b, reducer, arrived, own);
    return loop_end(b, &loop)[0];
}

/* A reduce-scatter in which each share goes straight to its owner, who combines them in order. */
static struct ir_value *reduce_in_order(struct ir_builder *b, const struct group *group,
                                        struct ir_region *reducer, struct ir_value *x,
                                        struct parts parts)
{
    struct ir_value *shares = all_to_all(b, group, x, parts, parts.dimension, x->type);
    struct counted_loop loop = begin_round(b, group, part_at(b, shares, parts, index_constant(0)));
    struct ir_value *next = part_at(b, shares, parts, index_plus(b, loop.counter, 1));

    loop.values[0] = combine(b, reducer, loop.values[0], next);
    return loop_end(b, &loop)[0];
}

/*
 * The specification fixes the order of a reduction's operands, and a ring rotates that order. So
 * only a commutative reducer goes round the ring.
 */
struct ir_value *reduce_scatter(struct ir_builder *b, const struct group *group,
                                struct ir_region *reducer, struct ir_value *x, struct parts parts)
{
    enum ir_opcode combiner = ir_region_combiner(reducer);

    if (group->size.max == 1)
        return part_at(b, x, parts, index_constant(0));
    if (combiner != IR_OPCODE_COUNT && ir_opcode_is(combiner, IR_FLAG_COMMUTATIVE))
        return reduce_round_ring(b, group, reducer, x, parts);
    return reduce_in_order(b, group, reducer, x, parts);
}

struct ir_value *all_gather(struct ir_builder *b, const struct group *group, struct ir_value *x,
                            int dimension, const struct ir_type *type)
{
    struct parts parts = {dimension, x->type->dims[dimension]};
    struct ir_value *all = set_part(b, ir_undefined(b, type), dimension, group->position, x);

    if (group->size.max == 1)
        return all;

    struct route ring = route_ahead(b, group, index_constant(1));
    struct counted_loop loop = begin_round(b, group, all);
    struct ir_value *latest = part_at(b, loop.values[0], parts, behind(b, group, loop.counter, 0));
    struct ir_value *arrived = route_exchange(b, ring, latest);

    loop.values[0] =
        set_part(b, loop.values[0], dimension, behind(b, group, loop.counter, 1), arrived);
    return loop_end(b, &loop)[0];
}

/* One member computes each element and the others copy it, so all have the same bits. */
struct ir_value *all_reduce(struct ir_builder *b, const struct group *group,
                            struct ir_region *reducer, struct ir_value *x)
{
    if (group->size.max == 1)
        return x;

    struct index length = index_product(b, x->type->rank, x->type->dims);
    struct index share = index_steps(b, length, group->size);
    struct index whole =
        index_narrow(index_mul(b, share, group->size), 0, length.max + group->size.max - 1);
    struct ir_dim flat_dim = index_dim(length), whole_dim = index_dim(whole);
    struct ir_value *flat = ir_reshape(b, x, 1, &flat_dim);

    if (!ir_same_dim(flat_dim, whole_dim)) {
        struct ir_value *zeros = ir_zeros(b, array_resized_type(b, flat, 0, whole_dim));

        flat = array_set_slice(b, zeros, 0, index_constant(0), index_constant(1), flat);
    }

    struct ir_value *own =
        reduce_scatter(b, group, reducer, flat, (struct parts){0, index_dim(share)});
    struct ir_value *all = array_crop(b, all_gather(b, group, own, 0, flat->type), &flat_dim);

    return ir_reshape(b, all, x->type->rank, x->type->dims);
}

struct ir_value *all_to_all(struct ir_builder *b, const struct group *group, struct ir_value *x,
                            struct parts parts, int dimension, const struct ir_type *type)
{
    struct ir_value *kept = part_at(b, x, parts, group->position);
    struct ir_value *all = set_part(b, ir_undefined(b, type), dimension, group->position, kept);

    if (group->size.max == 1)
        return all;

    struct counted_loop loop = begin_round(b, group, all);
    struct index steps = index_plus(b, loop.counter, 1);
    struct route route = route_ahead(b, group, steps);
    struct ir_value *theirs = part_at(b, x, parts, group_position(b, group, steps));
    struct ir_value *arrived = route_exchange(b, route, theirs);

    loop.values[0] =
        set_part(b, loop.values[0], dimension, behind(b, group, loop.counter, 1), arrived);
    return loop_end(b, &loop)[0];
}

/* In each round every member that has the array sends it to one that lacks it. */
struct ir_value *broadcast(struct ir_builder *b, const struct group *group, struct ir_value *x,
                           struct index root)
{
    struct index rank = behind(b, group, root, 0), nobody = index_constant(NO_MEMBER);

    for (int64_t holders = 1; holders < group->size.max; holders *= 2) {
        struct index gap = index_constant(holders);
        struct index has = index_compare(b, IR_LT, rank, gap);
        struct index reach = index_min(b, group->size, index_constant(2 * holders));
        struct index sends = index_compare(b, IR_LT, index_add(b, rank, gap), reach);
        struct index receives = index_compare(b, IR_GT, index_compare(b, IR_LT, rank, reach), has);
        struct route route = route_ahead(b, group, index_min(b, gap, group->size));

        route.to = index_select(b, sends, route.to, nobody);
        route.from = index_select(b, receives, route.from, nobody);

        struct ir_value *arrived = route_exchange(b, route, x);

        x = ir_select(b, index_pred(b, receives), arrived, x);
    }
    return x;
}
