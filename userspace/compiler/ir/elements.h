/* SPDX-License-Identifier: MIT */
/* Single elements of constants: finding them, and computing them on the host. */
#ifndef VTPU_COMPILER_IR_ELEMENTS_H
#define VTPU_COMPILER_IR_ELEMENTS_H

#include "compiler/ir/ir.h"

#define IR_MAX_ELEMENT_BYTES 16

/*
 * Makes a constant of preds from bits that are packed as in IR_DENSE_BITS. A large constant refers
 * to `bits`, and a small one is unpacked.
 */
struct ir_dense ir_preds_of_bits(struct arena *arena, const struct ir_type *type, const void *bits);
/* `bytes` if each is 0 or 1, and otherwise a copy with 1 for each that is not 0. */
const void *ir_preds_of_bytes(struct arena *arena, const void *bytes, size_t count);

/* The address of an element, by its row-major index. */
const void *ir_dense_at(const struct ir_dense *dense, int64_t index);

/*
 * Computes one element of an elementwise op's result from its operands' elements. Returns false
 * unless the specification fixes the result's bits, so that a folded program and an unfolded one
 * never differ.
 */
bool ir_evaluate(const struct ir_op *op, const void *const *operands, void *out_result);

#endif
