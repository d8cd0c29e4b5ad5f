/* SPDX-License-Identifier: MIT */
/* Chip code as text, in the form that docs/isa.md describes. */
#ifndef VTPU_PROGRAM_DISASSEMBLE_H
#define VTPU_PROGRAM_DISASSEMBLE_H

#include <stddef.h>
#include <stdint.h>

#include "support/text.h"

/*
 * Appends a line for each instruction. The code may hold anything and lie anywhere: what is not
 * an instruction is shown as a `.word` or a `.byte`.
 */
void disassemble(struct text *text, const void *code, size_t size);
/* As disassemble(), for code that starts at `address` and not at 0. */
void disassemble_at(struct text *text, const void *code, size_t size, uint64_t address);

/* Describes an enum vtpu_isa_fault in words. */
const char *fault_meaning(uint64_t fault);

#endif
