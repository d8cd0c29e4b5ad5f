/* SPDX-License-Identifier: MIT */
/* The compiler's side of an executable's leaves, which program/leaves.h describes. */
#ifndef VTPU_COMPILER_LEAVES_H
#define VTPU_COMPILER_LEAVES_H

#include "compiler/ir/ir.h"
#include "program/executable.h"

/* The leaves of a module whose main has no tuples. They are in the module's arena. */
struct saved_leaves leaves_of_module(struct ir_module *module);

#endif
