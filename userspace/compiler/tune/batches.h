/* SPDX-License-Identifier: MIT */
/* Core ops on batches. A value's batch has a new first dimension, with a row for each of `count`.
 */
#ifndef VTPU_COMPILER_TUNE_BATCHES_H
#define VTPU_COMPILER_TUNE_BATCHES_H

#include "compiler/ir/builder.h"

/* Gives the window a first dimension, which goes along the base's d, or broadcasts if that is -1.
 */
void batch_add_dimension(struct ir_window *window, struct ir_dim count, int d, int64_t step);
/* The batch whose rows are all x. */
struct ir_value *batch_repeat(struct ir_builder *b, struct ir_dim count, struct ir_value *x);

/*
 * Does a map, a reshape, a window, an update, a reduce or a product for each row. An operand whose
 * batch is NULL is the same for all rows, as steps, an update's starts and initial values must be.
 * A window's starts may differ if its base does not, and it is a box.
 */
void batch_op(struct ir_builder *b, struct ir_dim count, const struct ir_op *op,
              struct ir_value *const *batches, struct ir_value **out_results);

/* The sum over the rows of two batches of what the product gives for each. */
struct ir_value *batch_sum_of_products(struct ir_builder *b, const struct ir_op *dot,
                                       struct ir_value *const *batches);

#endif
