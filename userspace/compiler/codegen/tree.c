/* SPDX-License-Identifier: MIT */
#include "compiler/codegen/tree.h"

int64_t tree_slots(int64_t most_terms)
{
    return most_terms > 1 ? 64 - __builtin_clzll((uint64_t)most_terms) : 1;
}

struct tree tree_begin(struct emitter *e, struct operand count, bool has_initial)
{
    struct tree tree = {e, count, IMM(has_initial)};

    /* A lone term that is merged just once, which is the usual case, needs no code to count. */
    if (!has_initial || !operand_is(count, 1))
        tree.top = asm_variable(e->a, tree.top);
    return tree;
}

struct loop tree_merges_begin(struct tree *tree, struct operand turn)
{
    struct assembler *a = tree->e->a;
    struct loop merges = {.is_loop = tree->top.is_register, .taken = a->taken};

    if (!merges.is_loop) {
        tree->top = IMM(0);
        return merges;
    }

    struct operand odd = asm_register(a);

    /* After the last term this is 0, which stays even until the whole stack is merged. */
    tree->carries = asm_register(a);
    ASM(a, ADD, tree->carries, turn, IMM(1));
    ASM(a, REM, tree->carries, tree->carries, tree->count);
    asm_place(a, &merges.top);
    ASM(a, AND, odd, tree->carries, IMM(1));
    asm_branch(a, VTPU_OP_BNE, odd, IMM(0), &merges.end);
    asm_branch(a, VTPU_OP_BEQ, tree->top, IMM(0), &merges.end);
    ASM(a, SUB, tree->top, tree->top, IMM(1));
    return merges;
}

void tree_merges_end(struct tree *tree, struct loop *merges)
{
    struct assembler *a = tree->e->a;

    if (merges->is_loop)
        ASM(a, SHR, tree->carries, tree->carries, IMM(1));
    emit_loop_end(tree->e, merges);
    if (merges->is_loop)
        ASM(a, ADD, tree->top, tree->top, IMM(1));
}
