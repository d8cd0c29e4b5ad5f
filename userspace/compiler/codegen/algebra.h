/* SPDX-License-Identifier: MIT */
#ifndef VTPU_COMPILER_CODEGEN_ALGEBRA_H
#define VTPU_COMPILER_CODEGEN_ALGEBRA_H

#include "compiler/codegen/emitter.h"

void emit_algebra(struct emitter *e, struct ir_op *op);
/* A rough count. */
double algebra_flops(const struct ir_op *op);
/* Whether it is worth sharing between cores. */
bool algebra_is_large(const struct ir_op *op);

#endif
