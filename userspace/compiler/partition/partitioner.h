/* SPDX-License-Identifier: MIT */
/*
 * What the parts of the partitioner share. Each op has a rule that names its dimensions, as an
 * einsum does; a name is a factor. Splits spread between the dimensions of a factor until nothing
 * changes. Then each op picks a split for each factor, has its operands moved to suit, and works on
 * its own pieces. A dimension with no factor must be whole, so an op with no rule gathers all.
 */
#ifndef VTPU_COMPILER_PARTITION_PARTITIONER_H
#define VTPU_COMPILER_PARTITION_PARTITIONER_H

#include "compiler/ir/rewrite.h"
#include "compiler/partition/sharding.h"

#define NO_FACTOR (-1)
#define MOST_FACTORS (3 * IR_MAX_TEXT_RANK)

/* Values, and the factor of each of their dimensions. */
struct rule {
    int count, result_count; /* the results come first */
    struct ir_value **values;
    int8_t (*factors)[IR_MAX_TEXT_RANK];
    /* What joins the chips' results if a factor that the results lack is split. */
    enum ir_opcode combiner;
};

struct spread {
    const struct ir_type *type; /* of the whole array */
    struct sharding wanted;
    const struct split *actual; /* once its op is partitioned */
};

struct partitioner {
    struct ir_module *module;
    struct chips *chips;
    LIST(struct spread) spreads; /* by value, for those that there were at the start */
    struct sharding *results;    /* of main, where they are given */
    const struct rule **rules;   /* by op */
    LIST(const struct rule *) all_rules;
    struct map groups; /* the first value of each sdy.sharding_group, by its id */
    /* Inside manual computations: their axes. Chips that differ in these share nothing. */
    struct split manual;
    bool is_manual;
};

static inline struct spread *spread_of(const struct partitioner *p, const struct ir_value *value)
{
    return &p->spreads.at[value->id];
}

/* ---- rules.c ---- */

const struct rule *rule_of(struct ir_module *module, const struct ir_op *op);
/* The rule that values of one shape are split alike. */
const struct rule *rule_alike(struct ir_module *module, int count, struct ir_value *const *values);
/* Brings the attributes that hold sizes into line with the op's local types. */
void rule_resize(struct ir_op *op, const struct rule *rule);

/* ---- propagate.c ---- */

/* Fills in what is wanted of every value. */
void propagate_shardings(struct partitioner *p);
/* The shardings that a manual computation gives its operands, or its results. */
struct sharding *manual_shardings(struct partitioner *p, const struct ir_op *op, bool of_results,
                                  struct split *out_axes);

/* ---- reshard.c ---- */

/* This chip's piece of the value, under other splits. */
struct ir_value *reshard(struct partitioner *p, struct ir_builder *b, struct ir_value *value,
                         const struct split *to);
/* Joins the pieces of chips that differ in `along`, and agree in `kept`. */
struct ir_value *reduce_across(struct partitioner *p, struct ir_builder *b, struct ir_value *piece,
                               enum ir_opcode combiner, struct split along, struct split kept);
/* The first chip's value, on every chip. */
struct ir_value *broadcast_from_first(struct partitioner *p, struct ir_builder *b,
                                      struct ir_value *value);
/* Where this chip's piece starts, as an i64 scalar. */
struct ir_value *piece_start(struct partitioner *p, struct ir_builder *b, struct split split,
                             int64_t piece_size);
struct ir_value *this_chip(struct ir_builder *b);

#endif
