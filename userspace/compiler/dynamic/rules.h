/* SPDX-License-Identifier: MIT */
/* The size rules, one for each op or family of ops. sizer.h says what a rule must do. */
#ifndef VTPU_COMPILER_DYNAMIC_RULES_H
#define VTPU_COMPILER_DYNAMIC_RULES_H

#include "compiler/dynamic/sizer.h"

typedef void size_rule(struct sizer *s);

/* Applies the rules to each op of a region whose arguments have their sizes. */
void size_region(struct value_table *values, struct ir_region *region);
/* Sizes an array that comes from the host with its sizes at its end. */
void size_from_host(struct ir_builder *b, struct ir_value *array);

/* shapes.c */
size_rule size_source, size_dynamic_iota, size_rng, size_broadcast_in_dim,
    size_dynamic_broadcast_in_dim, size_reshape, size_dynamic_reshape, size_get_dimension_size,
    size_set_dimension_size;
/* The dimensions of a result whose sizes an operand holds. */
void size_from_operand(struct sizer *s, int operand, int result, struct ir_dim *out_dims);

/* movement.c */
size_rule size_transpose, size_slice, size_dynamic_slice, size_real_dynamic_slice,
    size_dynamic_update_slice, size_concatenate, size_pad, size_dynamic_pad;
/* indexing.c */
size_rule size_gather, size_scatter;
/* arithmetic.c */
size_rule size_elementwise, size_bitcast_convert, size_reduce, size_top_k, size_dot_general,
    size_fft, size_cholesky, size_triangular_solve, size_batch_norm;
/* The dimensions of the k greatest along a dimension of the first operand. */
void size_greatest(struct sizer *s, int dimension, struct index k, struct ir_dim *out_dims);

/* sliding.c */
size_rule size_reduce_window, size_dynamic_reduce_window, size_select_and_scatter, size_convolution,
    size_dynamic_conv;
/* control_flow.c. These two size their own regions. */
size_rule size_while, size_case;
/* custom_calls.c */
size_rule size_custom_call;

/* factorizations.c */
size_rule size_eigh, size_householder_product, size_lu, size_qr;

/* transfers.c */
size_rule size_like_operands, size_all_gather, size_reduce_scatter, size_all_to_all, size_receive;

#endif
