/* SPDX-License-Identifier: MIT */
/*
 * The partitioner's model, and what its files share. sharding.h defines splits and shardings.
 *
 * - An op's *rule* names the dimensions of its results and operands, as an einsum does. Each name
 *   is a *factor*, and the dimensions of one factor must be split alike. A dimension with no factor
 *   must be whole, so an op that has no rule of its own gathers all its operands.
 * - A value's *spread* is the sharding that is wanted for it, and the one that it ends up with.
 * - A *manual computation* (JAX's shard_map) has a body that is written for one chip already.
 *
 * First propagate.c carries the user's splits to the other dimensions of their factors, until
 * nothing changes. Then partition.c picks a split for each factor of each op, has reshard.c move
 * the operands to suit, and makes the op work on one chip's pieces.
 */
#ifndef VTPU_COMPILER_PARTITION_PARTITIONER_H
#define VTPU_COMPILER_PARTITION_PARTITIONER_H

#include "compiler/ir/rewrite.h"
#include "compiler/partition/sharding.h"

#define NO_FACTOR (-1)
#define MOST_FACTORS (3 * IR_MAX_TEXT_RANK)

/*
 * Some values, and the factor of each of their dimensions. A factor from IR_MAX_TEXT_RANK up is one
 * that the op reduces over, and that its results therefore lack.
 */
struct rule {
    int count, result_count; /* the results come first */
    struct ir_value **values;
    int8_t (*factors)[IR_MAX_TEXT_RANK];
    /* The op that combines the chips' partial results, if a reduced factor is split. */
    enum ir_opcode combiner;
};

struct spread {
    const struct ir_type *type; /* of the whole array */
    struct sharding wanted;
    const struct split *actual; /* NULL until the op that makes the value is partitioned */
};

struct partitioner {
    struct ir_module *module;
    struct chips *chips;
    LIST(struct spread) spreads; /* by id, for the values from before partitioning */
    struct sharding *results;    /* the shardings of main's results, where the user gave them */
    const struct rule **rules;   /* by the op's id */
    LIST(const struct rule *) all_rules;
    struct map groups; /* the first value of each sdy.sharding_group, by its id */
    /* The axes of the enclosing manual computations. No array moves along those axes. */
    struct split manual;
    bool is_manual;
};

static inline struct spread *spread_of(const struct partitioner *p, const struct ir_value *value)
{
    return &p->spreads.at[value->id];
}

/* ---- rules.c ---- */

const struct rule *rule_of(struct ir_module *module, const struct ir_op *op);
/* A rule which says that these values, all of one shape, are split alike. */
const struct rule *rule_alike(struct ir_module *module, int count, struct ir_value *const *values);
/* Shrinks the op's attributes that hold sizes, once its types are those of one chip's pieces. */
void rule_resize(struct ir_op *op, const struct rule *rule);

/* ---- propagate.c ---- */

/* Sets every value's `wanted` sharding, and every op's rule. */
void propagate_shardings(struct partitioner *p);
/* The shardings that a manual computation gives its operands, or its results. */
struct sharding *manual_shardings(struct partitioner *p, const struct ir_op *op, bool of_results,
                                  struct split *out_axes);

/* ---- reshard.c ---- */

/* Gives this chip's piece of the value as the splits `to` cut it, moving data if need be. */
struct ir_value *reshard(struct partitioner *p, struct ir_builder *b, struct ir_value *value,
                         const struct split *to);
/* Combines the pieces of the chips that differ in the split `along`, and agree in `kept`. */
struct ir_value *reduce_across(struct partitioner *p, struct ir_builder *b, struct ir_value *piece,
                               enum ir_opcode combiner, struct split along, struct split kept);
/* Gives every chip the value that chip 0 has. */
struct ir_value *broadcast_from_first(struct partitioner *p, struct ir_builder *b,
                                      struct ir_value *value);
/* The index at which this chip's piece of a dimension starts, as an i64 scalar. */
struct ir_value *piece_start(struct partitioner *p, struct ir_builder *b, struct split split,
                             int64_t piece_size);
struct ir_value *this_chip(struct ir_builder *b);

#endif
