/* SPDX-License-Identifier: MIT */
#include "compiler/codegen/tree.h"

int64_t tree_slots(int64_t most_terms)
{
    return most_terms > 1 ? 64 - __builtin_clzll((uint64_t)most_terms) : 1;
}

struct tree tree_begin(struct emitter *e, struct kir_value count, bool has_initial)
{
    struct tree tree = {e, count, .top = KIR_INT(has_initial)};

    /* A lone term that is merged just once, which is the usual case, needs no code to count. */
    if (has_initial && kir_is(count, 1))
        return tree;

    struct kir_op *terms = kir_for(e->k, count, 1, &(struct kir_carried){VTPU_ISA_S64, tree.top});

    tree.turn = kir_named(kir_result(terms, 0), "term");
    tree.top = kir_named(kir_result(terms, 1), "top");
    return tree;
}

void tree_merges_begin(struct tree *tree)
{
    struct kir_builder *k = tree->e->k;

    if (tree->top.def) {
        /* A merge is due while this is even. After the last term it is 0, and so stays even. */
        struct kir_value carries = kir_rem(k, kir_add(k, tree->turn, KIR_INT(1)), tree->count);

        tree->merges = kir_loop(
            k, 2, (struct kir_carried[]){{VTPU_ISA_S64, tree->top}, {VTPU_ISA_S64, carries}});
        tree->top = kir_named(kir_result(tree->merges, 0), "top");
        carries = kir_named(kir_result(tree->merges, 1), "carries");
        kir_while(k, KIR_EQ, KIR_S64(k, AND, carries, KIR_INT(1)), KIR_INT(0));
        kir_while(k, KIR_NE, tree->top, KIR_INT(0));
    }
    tree->top = kir_sub(k, tree->top, KIR_INT(1));
}

void tree_end(struct tree *tree)
{
    struct kir_builder *k = tree->e->k;

    if (!tree->merges)
        return;
    kir_end(k, (struct kir_value[]){tree->top,
                                    KIR_S64(k, SHR, kir_result(tree->merges, 1), KIR_INT(1))});
    kir_end(k, (struct kir_value[]){kir_add(k, kir_result(tree->merges, 0), KIR_INT(1))});
}
