/* SPDX-License-Identifier: MIT */
/* The record of which code does which of the program's ops, for `vtpu explain` and for traces. */
#ifndef VTPU_COMPILER_CODEGEN_STEPS_H
#define VTPU_COMPILER_CODEGEN_STEPS_H

#include "compiler/codegen/emitter.h"
#include "compiler/kernel/passes.h"

struct step_recorder *steps_begin(struct plan *plan);
/* Calls `emit`, and marks the ops that it built as a step, unless that is only scalar work. */
void steps_record(struct emitter *e, struct ir_op *op,
                  void (*emit)(struct emitter *e, struct ir_op *op));
/* Gives the program those of its steps that have any code, with their places in it. */
void steps_end(struct step_recorder *r, const struct kir_code *code);

#endif
