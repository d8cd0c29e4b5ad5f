/* SPDX-License-Identifier: MIT */
/* The pass that rewrites every op between chips into core ops and vtpu.exchange. */
#ifndef VTPU_COMPILER_COLLECTIVES_COLLECTIVES_H
#define VTPU_COMPILER_COLLECTIVES_COLLECTIVES_H

#include "compiler/ir/ir.h"

/* This follows dynamic_resolve_shapes(), since it needs the sizes of dynamic dimensions. */
void collectives_lower(struct ir_module *module);

#endif
