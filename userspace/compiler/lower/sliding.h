/* SPDX-License-Identifier: MIT */
/* Sliding windows, as reduce_window, select_and_scatter and convolution have them. */
#ifndef VTPU_COMPILER_LOWER_SLIDING_H
#define VTPU_COMPILER_LOWER_SLIDING_H

#include "compiler/lower/arrays.h"

/* How a window slides along one dimension of its input, once that is padded. */
struct sliding {
    struct padding padding;
    struct index size, stride, dilation;
};

/* From the attributes of a reduce_window or a select_and_scatter. */
struct sliding sliding_of_op(const struct ir_op *op, int dimension);
/* From a convolution's attributes and kernel, for one of its spatial dimensions. */
struct sliding sliding_of_convolution(const struct ir_op *op, int spatial);

/* In how many places the window fits. */
struct index sliding_places(struct ir_builder *b, struct index input_size,
                            const struct sliding *sliding);

/*
 * Builds what a reduce_window computes. `op` gives the inputs, inits, region and result types, so
 * it may also be the custom call whose windows are given at run time.
 */
void sliding_reduce(struct ir_builder *b, struct ir_op *op, const struct sliding *slidings,
                    struct ir_value **out_results);
/* The same for any windows, as one reduce. `shape` is that of the results. */
void sliding_reduce_directly(struct ir_builder *b, struct ir_region *region,
                             const struct sliding *slidings, struct ir_value *const *inputs,
                             struct ir_value *const *inits, const struct ir_type *shape,
                             struct ir_value **out_results);
/* For a reduce_window whose init changes nothing. NULL unless its input is spread out by padding.
 */
struct ir_value *sliding_reduce_by_phases(struct ir_builder *b, struct ir_op *op);

#endif
