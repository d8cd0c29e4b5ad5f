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
 *     for each of `count` turns:
 *         ...make the term in slot tree.top...
 *         struct loop merges = tree_merges_begin(&tree, turn);
 *             ...combine slots tree.top and tree.top + 1 into the first...
 *         tree_merges_end(&tree, &merges);
 */
#ifndef VTPU_COMPILER_CODEGEN_TREE_H
#define VTPU_COMPILER_CODEGEN_TREE_H

#include "compiler/codegen/emitter.h"

struct tree {
    struct emitter *e;
    struct operand count; /* of terms */
    struct operand top;
    struct operand carries; /* while merging: one more merge is due if this is even */
};

/* The slots that so many terms need. */
int64_t tree_slots(int64_t most_terms);

/* With `has_initial`, slot 0 holds a value that goes before all the terms, and is combined last. */
struct tree tree_begin(struct emitter *e, struct operand count, bool has_initial);
struct loop tree_merges_begin(struct tree *tree, struct operand turn);
void tree_merges_end(struct tree *tree, struct loop *merges);

#endif
