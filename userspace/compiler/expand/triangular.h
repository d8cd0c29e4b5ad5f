/* SPDX-License-Identifier: MIT */
#ifndef VTPU_COMPILER_EXPAND_TRIANGULAR_H
#define VTPU_COMPILER_EXPAND_TRIANGULAR_H

#include "compiler/expand/matrices.h"

/* Solves a y = x for y, where a has at most 256 rows. The options are the `substitute` routine's.
 */
struct ir_value *triangular_substitute(struct ir_builder *b, struct ir_value *a, struct ir_value *x,
                                       int options);

#endif
