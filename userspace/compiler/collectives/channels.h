/* SPDX-License-Identifier: MIT */
/* Lowering stablehlo.send and stablehlo.recv between chips. */
#ifndef VTPU_COMPILER_COLLECTIVES_CHANNELS_H
#define VTPU_COMPILER_COLLECTIVES_CHANNELS_H

#include "compiler/ir/ir.h"

/* Whether the op is a send or a recv whose other end is a chip. */
bool channels_has(const struct ir_op *op);
/* Replaces `ops`, which are all of a module's such ops in program order. `count` is not 0. */
void channels_lower(struct ir_op *const *ops, size_t count);

#endif
