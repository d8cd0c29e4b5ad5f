/* SPDX-License-Identifier: MIT */
/* Core ops on small arrays, done on scalars. An array's lanes are its elements, in row-major order.
 */
#ifndef VTPU_COMPILER_TUNE_LANES_H
#define VTPU_COMPILER_TUNE_LANES_H

#include "compiler/ir/builder.h"

static inline int lane_count(const struct ir_value *value)
{
    return (int)ir_element_count(value->type);
}

struct ir_value **new_lanes(const struct ir_builder *b, int count);
/* Loads them from behind the value's views, so that the views themselves may die. */
struct ir_value **load_lanes(struct ir_builder *b, struct ir_value *value);
/* Writes the lanes of a value of that type to a window of an array. */
struct ir_value *store_lanes(struct ir_builder *b, struct ir_value *array,
                             const struct ir_window *place, const struct ir_type *type,
                             struct ir_value *const *lanes);

/*
 * The lanes of a map, a reduce, a product, a scan or a gather, one result after another. `from` has
 * each operand's. The array that is gathered from need have none.
 */
struct ir_value **compute_lanes(struct ir_builder *b, const struct ir_op *op,
                                struct ir_value ***from);
/* A scatter's result, by a load and a store for each lane of its rows. */
struct ir_value *scatter_lanes(struct ir_builder *b, const struct ir_op *op,
                               struct ir_value ***from);

#endif
