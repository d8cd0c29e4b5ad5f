/* SPDX-License-Identifier: MIT */
/* The `chain` op, whose instruction is too irregular for the notation of ops.def. */
#ifndef VTPU_COMPILER_KERNEL_CHAIN_H
#define VTPU_COMPILER_KERNEL_CHAIN_H

#include "compiler/kernel/ir.h"

enum {
    KIR_PLANES,
    KIR_ROWS,
    KIR_COLUMNS,
    KIR_CHAIN_DIMS,
};

/* The instruction's operands. Each is a sum, as an address is. */
struct kir_chain_operands {
    int count;
    struct kir_pointer at[VTPU_ISA_MAX_OPERANDS];
};

/* Gives what is wrong with the op, or NULL. Each parameter must be right in itself. */
const char *kir_chain_operands(const struct kir_op *op, struct kir_chain_operands *out);

/* Whether the instruction has a step for this dimension of a window. */
static inline bool kir_chain_moves(const struct kir_dim *dim)
{
    return !kir_is(dim->step, 0) && !kir_is(dim->size, 1);
}

#endif
