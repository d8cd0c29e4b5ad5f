/* SPDX-License-Identifier: MIT */
/*
 * Arithmetic on sizes and positions that may be known only at run time.
 *
 * An index is an i64 scalar together with the range that it is known to lie in. Each function
 * builds an op only if the ranges leave its outcome open, so one piece of code serves static and
 * dynamic shapes, and a computed size comes with the bound that its buffer needs.
 */
#ifndef VTPU_COMPILER_LOWER_INDEX_H
#define VTPU_COMPILER_LOWER_INDEX_H

#include "compiler/ir/builder.h"

/*
 * Says that an index lies between slope * base + low and slope * base + high. Ranges alone forget
 * that two values move together: they put n - n / 2 anywhere up to n, and the padding of a strided
 * convolution anywhere up to its input's size. The slope is 0 where there is no base.
 */
struct index_line {
    const struct ir_value *base;
    int64_t base_min, base_max;
    double slope, low, high;
};

struct index {
    struct ir_value *value; /* NULL for a constant, whose min and max are equal. */
    int64_t min, max;
    struct index_line line;
};

struct index index_constant(int64_t constant);
/* An i64 scalar that the caller knows to lie in min..max. */
struct index index_in_range(struct ir_value *value, int64_t min, int64_t max);
/* Any integer or pred scalar. A ui64 too large for an i64 becomes the largest one. */
struct index index_of_scalar(struct ir_builder *b, struct ir_value *scalar);
struct index index_of_dim(struct ir_dim dim);
/* x, once the caller knows that it also lies in min..max. */
struct index index_narrow(struct index x, int64_t min, int64_t max);

struct ir_value *index_value(struct ir_builder *b, struct index x);
struct ir_offset index_offset(struct index x);
/* The dimension of this size, which the caller knows is not negative. */
struct ir_dim index_dim(struct index size);

/* The values of an integer or pred type that an i64 can hold. */
void index_type_range(enum vtpu_type element, int64_t *out_min, int64_t *out_max);

static inline bool index_is(struct index x, int64_t constant)
{
    return !x.value && x.min == constant;
}

/* Whether the comparison is certain to hold. It builds nothing. */
bool index_proves(enum ir_direction direction, struct index x, struct index y);

struct index index_add(struct ir_builder *b, struct index x, struct index y);
struct index index_sub(struct ir_builder *b, struct index x, struct index y);
struct index index_mul(struct ir_builder *b, struct index x, struct index y);
/* These two round towards zero, as StableHLO does. */
struct index index_div(struct ir_builder *b, struct index x, struct index y);
struct index index_rem(struct ir_builder *b, struct index x, struct index y);
struct index index_min(struct ir_builder *b, struct index x, struct index y);
struct index index_max(struct ir_builder *b, struct index x, struct index y);

/* A condition is an index that is 1 or 0, so index_min() is "and" and index_max() is "or". */
struct index index_compare(struct ir_builder *b, enum ir_direction direction, struct index x,
                           struct index y);
struct index index_select(struct ir_builder *b, struct index condition, struct index on_true,
                          struct index on_false);
/* The condition as a pred scalar. */
struct ir_value *index_pred(struct ir_builder *b, struct index condition);

struct index index_plus(struct ir_builder *b, struct index x, int64_t constant);
/* x, or 0 where x is negative. */
struct index index_positive(struct ir_builder *b, struct index x);
/* x limited to 0..limit. It is 0 if the limit is negative. */
struct index index_clamp(struct ir_builder *b, struct index x, struct index limit);
/* How many of 0, step, 2 * step... are less than `extent`. The step is positive. */
struct index index_steps(struct ir_builder *b, struct index extent, struct index step);
/* The extent of `count` elements that lie `step` apart. */
struct index index_dilate(struct ir_builder *b, struct index count, struct index step);
/* The place of the highest bit of x, which is not negative. It is -1 for 0. */
struct index index_highest_bit(struct ir_builder *b, struct index x);
/* 2 to the power of `exponent`, which the caller knows to be at most `most`. */
struct index index_power_of_2(struct ir_builder *b, struct index exponent, int64_t most);
struct index index_product(struct ir_builder *b, int count, const struct ir_dim *dims);

#endif
