/* SPDX-License-Identifier: MIT */
/* StableHLO text to the IR and back. */
#ifndef VTPU_COMPILER_TEXT_STABLEHLO_H
#define VTPU_COMPILER_TEXT_STABLEHLO_H

#include "compiler/ir/ir.h"

enum text_dialects {
    TEXT_STABLEHLO,
    TEXT_WITH_INTERNAL_OPS, /* The vtpu.* ops too, for tests of the passes. */
};

/*
 * Reads the pretty or the generic form, which need not end in a zero byte. The module does not
 * refer to the text afterwards, and is not verified yet.
 */
struct ir_module *stablehlo_read(struct arena *arena, const char *text, size_t size,
                                 const char *file_name, enum text_dialects dialects);

/* For any reader: one attribute in its text form, which stands `depth` levels deep. */
struct ir_attr *stablehlo_read_attribute(struct ir_module *module, const char *text, size_t size,
                                         int depth);
/* For any reader: gives the attributes that the op table names their keys, forms and defaults. */
void settle_op_attributes(struct ir_op *op);
/* For any reader: takes a function's name, visibility and lists from its generic attributes. */
void settle_function_attributes(struct ir_function *function);
/* For any reader: finds the entry function and the counts of replicas and partitions. */
void finish_module(struct ir_module *module);

/*
 * Prints into `arena`, and does not change the module. The text reads back as the same module,
 * less its locations, until dimensions are given size values: those are shown in comments.
 */
struct text stablehlo_print(struct arena *arena, const struct ir_module *module);

/* What to say of an op, and of each argument and result, in comments under them. */
struct stablehlo_notes {
    void (*of_op)(struct stablehlo_notes *notes, const struct ir_op *op);
    void (*of_value)(struct stablehlo_notes *notes, const struct ir_value *value);
    struct printer *printer;
};

struct text stablehlo_print_noted(struct arena *arena, const struct ir_module *module,
                                  struct stablehlo_notes *notes);
/* For those two: starts a comment, and gives the text to append to. `subject` may be NULL. */
struct text *stablehlo_begin_note(struct stablehlo_notes *notes, const struct ir_value *subject);
void stablehlo_name_in_note(struct stablehlo_notes *notes, const struct ir_value *value);

struct executable_contents;

/*
 * As stablehlo_print(), for an executable's module. Large constants are left out, and the contents'
 * elisions refer to their data.
 */
void stablehlo_print_for_saving(struct arena *arena, const struct ir_module *module,
                                struct executable_contents *contents);

#endif
