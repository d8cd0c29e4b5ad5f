/* SPDX-License-Identifier: MIT */
/*
 * Changing a module: replacing values, walking ops, cloning and counting uses.
 *
 * Replacing a value only leaves a pointer to its successor. Users follow that pointer when a walk
 * reaches them, so a pass takes linear time, and sizes in types need no special care.
 */
#ifndef VTPU_COMPILER_IR_REWRITE_H
#define VTPU_COMPILER_IR_REWRITE_H

#include "compiler/ir/builder.h"

/* Every use of `old`, as an operand or as a size, is to become a use of `replacement`. */
void ir_replace(struct ir_value *old, struct ir_value *replacement);
/* Replaces each of the op's results, and erases it. */
void ir_replace_op(struct ir_op *op, struct ir_value *const *replacements);

/*
 * Gives the value that has replaced this one, or the value itself. NULL and IR_UNKNOWN_SIZE stay as
 * they are.
 */
struct ir_value *ir_resolve(struct ir_value *value);
/* Applies replacements to the op's operands and result types, but not inside its regions. */
void ir_resolve_op(struct ir_op *op);
/*
 * Applies replacements to all ops of the region, at any depth. A pass that does not use
 * ir_rewrite() ends with this call.
 */
void ir_resolve_region(struct ir_region *region);

/*
 * Calls `visit` for each op in order, with the op resolved and the builder just before it, at its
 * location. If `visit` erases the op, the walk goes on from the first op that it built, so a
 * rewrite may be written in terms of ops that are themselves rewritten. Otherwise the walk enters
 * the op's regions, and skips what was built. All replacements are applied by the end.
 */
typedef void ir_visitor(struct ir_builder *b, struct ir_op *op, void *context);
void ir_rewrite(struct ir_region *region, ir_visitor *visit, void *context);

/* Sets `uses` of every value in a function's body. A mention as a size is a use. */
void ir_count_uses(struct ir_region *body);

/* Builds a copy of the op, regions and all. NULL operands or result types mean the op's own. */
struct ir_op *ir_clone_op(struct ir_builder *b, const struct ir_op *op,
                          struct ir_value *const *operands,
                          const struct ir_type *const *result_types);
/* Copies a region. The copy belongs to no op yet, and uses the same outer values. */
struct ir_region *ir_clone_region(struct ir_region *region);

/*
 * A copy in another arena, of a module whose dimensions have no size values yet. It shares the
 * original's types and attributes, so the original must outlive it.
 */
struct ir_module *ir_copy_module(struct arena *arena, const struct ir_module *from);

/* Builds a copy of the region's ops on `arguments`, and gives what it returns. */
void ir_inline_region(struct ir_builder *b, struct ir_region *region,
                      struct ir_value *const *arguments, struct ir_value **out_results);

/* Whether the region holds only constants and elementwise ops, all on scalars. */
bool ir_region_is_elementwise(const struct ir_region *region);
/*
 * Builds the ops of a region that passes ir_region_is_elementwise() on whole arrays. The arguments
 * have one shape or are scalars, and every result has that shape.
 */
void ir_inline_on_arrays(struct ir_builder *b, struct ir_region *region,
                         struct ir_value *const *arguments, struct ir_value **out_results);
/*
 * If the region returns one binary op of its two arguments, gives that op's code. Otherwise gives
 * IR_OPCODE_COUNT.
 */
enum ir_opcode ir_region_combiner(const struct ir_region *region);

#endif
