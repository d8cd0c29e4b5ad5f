/* SPDX-License-Identifier: MIT */
/* The verifier. Passes rely on all that it checks, and check none of it again. */
#ifndef VTPU_COMPILER_VERIFY_VERIFY_H
#define VTPU_COMPILER_VERIFY_VERIFY_H

#include "compiler/ir/ir.h"

/*
 * Fails unless the module meets the specification's constraints. Two dimensions agree if they may
 * be equal: where one is dynamic, that is checked when the program runs.
 */
void verify_module(struct ir_module *module);
/* Verifies one op, but not the ops in its regions. The op may not be one that names a function. */
void verify_op(const struct ir_op *op);
/*
 * Fails unless a custom call has a known target, and the form that the target needs. A pass asks
 * this just before it lowers the call, since until then its tuples and callees may be in the way.
 */
void verify_target(const struct ir_op *op);
/*
 * Checks that no array has too many elements. The readers do that for the types that a program
 * spells out, and this is for those that passes infer.
 */
void verify_element_counts(const struct ir_region *region);

#endif
