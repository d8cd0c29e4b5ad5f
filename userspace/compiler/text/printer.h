/* SPDX-License-Identifier: MIT */
/* Printing attributes, for print.c. */
#ifndef VTPU_COMPILER_TEXT_PRINTER_H
#define VTPU_COMPILER_TEXT_PRINTER_H

#include "compiler/ir/ir.h"

/* Bit i stands for the attribute in place i of the op's entry in the op table. */
typedef uint32_t attr_mask;

void print_symbol(struct text *out, const char *name);
bool prints_as_hex(const struct ir_dense *dense);
void print_dense(struct text *out, const struct ir_dense *dense);
/* Prints a list such as [1, 2]. */
void print_ints(struct text *out, struct ir_ints ints);
/* Prints an op's attribute as it stands after its keyword in the pretty form. */
void print_keyword_value(struct text *out, const struct ir_attr *attr);
/* Prints `prefix` and {name = value, ...}, unless the list is empty. */
void print_dictionary(struct text *out, const char *prefix, const struct ir_attr *list);
/* Prints " {...}" with the op's attributes, leaving out those that are `shown` elsewhere. */
void print_op_attributes(struct text *out, const struct ir_op *op, attr_mask shown);

#endif
