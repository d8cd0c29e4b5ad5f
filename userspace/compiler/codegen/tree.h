/* SPDX-License-Identifier: MIT */
/*
 * Combines the terms that a loop makes, one in each turn, as a balanced tree. Added one by one to a
 * total, small terms would be lost in it: in f32, 16,777,216 + 1 is 16,777,216.
 *
 * The partial totals are a stack in VMEM, which works as a binary counter does. Each term is
 * pushed, and two totals of equally many terms become one. So n terms take n - 1 combinations, in
 * their own order, and room for log2(n) + 1. After the last term, the whole is at the stack's
 * bottom.
 *
 *     struct tree tree = tree_begin(e, count, totals_already_there);
 *         ...make the term number tree.turn, in slot tree.top...
 *     tree_merges_begin(&tree);
 *         ...combine slots tree.top and tree.top + 1 into the first...
 *     tree_end(&tree);
 */
#ifndef VTPU_COMPILER_CODEGEN_TREE_H
#define VTPU_COMPILER_CODEGEN_TREE_H

#include "compiler/codegen/emitter.h"

struct tree {
    struct emitter *e;
    struct kir_value count; /* of terms */
    struct kir_value turn, top;
    struct kir_op *merges; /* their loop, or NULL if there is just one */
};

/* The slots that so many terms need. */
int64_t tree_slots(int64_t most_terms);

/* With `has_initial`, slot 0 holds a value that goes before all the terms, and is combined last. */
struct tree tree_begin(struct emitter *e, struct kir_value count, bool has_initial);
void tree_merges_begin(struct tree *tree);
void tree_end(struct tree *tree);

#endif
