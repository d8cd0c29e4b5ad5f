/* SPDX-License-Identifier: MIT */
/* The kernel IR as text, in the form that docs/kernel-ir.md describes. */
#ifndef VTPU_COMPILER_KERNEL_TEXT_H
#define VTPU_COMPILER_KERNEL_TEXT_H

#include "compiler/kernel/ir.h"
#include "support/text.h"

/* These take a program that would not pass the verifier too. */
void kir_print(struct text *out, const struct kir_program *program);
/* One of its ops, on one line and without its regions, with the names that kir_print() gives. */
const char *kir_op_text(const struct kir_program *program, const struct kir_op *op);

/*
 * Reads what kir_print() writes. The text ends in a zero byte, and may hold anything: a mistake
 * fails with VTPU_INVALID_ARGUMENT and its line and column. The program is not verified yet.
 */
struct kir_program *kir_parse(struct arena *arena, const char *text);

/* Words of the text, by number. Each list ends with NULL. */
extern const char *const kir_condition_names[], *const kir_storage_names[], *const kir_axis_names[];

#endif
