/* SPDX-License-Identifier: MIT */
/*
 * How an array is spread over the chips. A *split* cuts one dimension into equal *pieces*, and
 * lists the piece that each chip holds. A *sharding* is a split for each dimension. Only notation.c
 * has to know of meshes, axes and sub-axes.
 */
#ifndef VTPU_COMPILER_PARTITION_SHARDING_H
#define VTPU_COMPILER_PARTITION_SHARDING_H

#include "compiler/ir/ir.h"
#include "support/map.h"

/* A dimension cut into `last` + 1 equal pieces. A split of zeros leaves it whole on every chip. */
struct split {
    int last;
    const uint16_t *pieces; /* the piece that each chip holds */
};

_Static_assert(IR_MAX_CHIPS <= UINT16_MAX, "a piece's number fits");

/* A program's chips, and its splits. Each is stored once, so that splits compare by address. */
struct chips {
    struct ir_module *module;
    int count;
    struct map splits;
};

#define WHOLE ((struct split){0})

static inline int split_count(struct split split)
{
    return split.last + 1;
}

static inline int split_piece(struct split split, int chip)
{
    return split.last ? split.pieces[chip] : 0;
}

static inline bool split_equal(struct split a, struct split b)
{
    return a.pieces == b.pieces;
}

/* The split into `count` pieces that gives each chip its entry of `pieces`, which is copied. */
struct split split_of(struct chips *chips, int count, const uint16_t *pieces);
/*
 * Whether two splits can cut one array: each pair of a piece of `a` and a piece of `b` must be on
 * equally many chips. If so, `*out_both` cuts by `a`, and then cuts each piece by `b`.
 */
bool split_combine(struct chips *chips, struct split a, struct split b, struct split *out_both);
/* Whether the split leaves the dimension whole, or divides its static size evenly. */
bool split_fits(struct split split, struct ir_dim dim);

/* The splits of an array's dimensions. */
struct sharding {
    struct split *dims;
    uint32_t open; /* the dimensions that the user leaves to the partitioner, a bit each */
};

_Static_assert(IR_MAX_TEXT_RANK <= 32, "each dimension has a bit");

struct sharding sharding_whole(struct ir_module *module, const struct ir_type *type);
const struct ir_type *sharding_local_type(struct ir_module *module, const struct ir_type *type,
                                          const struct split *dims);
struct ir_tiling sharding_tiling(struct chips *chips, int rank, const struct split *dims);

/* ---- notation.c ---- */

/* The state of reading one sharding attribute. Errors are reported at `location`. */
struct notation {
    struct ir_module *module;
    struct chips *chips;
    struct ir_location location;
    const struct ir_attr *manual_axes; /* if set, only these axes count */
    struct split manual;               /* the combined split of all `manual_axes` */
};

/* Reads #sdy.sharding<...>, or #sdy.sharding_per_value<...> with a sharding for each value. */
void read_shardings(struct notation *n, const struct ir_attr *attr, int count,
                    const struct ir_type *const *types, struct sharding *out_shardings);

#endif
