/* SPDX-License-Identifier: MIT */
/*
 * When each def is needed, for giving out VMEM and registers. Time is an op's place in the text,
 * from 1. What a loop uses from outside is needed all through it, since another turn may follow.
 */
#ifndef VTPU_COMPILER_KERNEL_LIFETIMES_H
#define VTPU_COMPILER_KERNEL_LIFETIMES_H

#include "compiler/kernel/ir.h"

struct kir_lifetime {
    uint32_t first_use; /* 0 if it has none */
    uint32_t last;
    uint32_t last_in_turn; /* of a loop's own result: after this, a turn has no more use for it */
    uint32_t depth;        /* the loops around its def */
    float weight;          /* its uses, with those in loops counted many times */
};

struct kir_lifetimes {
    struct kir_lifetime *of; /* by def */
    LIST(struct kir_op *) buffers;
};

/* Sets each op's `start` and `end` too. It is done once: no op may come or go afterwards. */
const struct kir_lifetimes *kir_find_lifetimes(struct kir_program *program);

#endif
