/* SPDX-License-Identifier: MIT */
#include "compiler/kernel/lifetimes.h"

enum {
    TURNS_GUESSED = 16,
    DEEPEST_WEIGHED = 16,
};

/* The `last` of a def that waits for a loop's end. */
#define WAITING UINT32_MAX

struct open_loop {
    const struct kir_op *op;
    LIST(uint32_t) waiting; /* the defs from just outside it that it uses */
};

struct search {
    struct arena *arena;
    struct kir_lifetimes *found;
    struct kir_lifetime *lifetimes;
    uint32_t time;
    /* Around the current op, the outermost first. Those beyond `depth` keep their lists' room. */
    LIST(struct open_loop) loops;
    uint32_t depth;
};

static void use(struct search *s, const struct kir_def *def, float weight)
{
    struct kir_lifetime *lifetime = &s->lifetimes[def->id];
    struct open_loop *loop = lifetime->depth < s->depth ? &s->loops.at[lifetime->depth] : NULL;

    if (!lifetime->first_use)
        lifetime->first_use = loop ? loop->op->start : s->time;
    if (loop && lifetime->last != WAITING)
        LIST_PUSH(s->arena, &loop->waiting, def->id);
    lifetime->last = loop ? WAITING : s->time;
    lifetime->weight += weight;
}

static void search_region(struct search *s, const struct kir_region *region, float weight);

static void search_loop(struct search *s, struct kir_op *op, float weight)
{
    if (s->depth == s->loops.count)
        LIST_PUSH(s->arena, &s->loops, (struct open_loop){0});
    s->loops.at[s->depth++].op = op;
    weight *= s->depth < DEEPEST_WEIGHED ? TURNS_GUESSED : 1;
    for (int i = 0; i < op->result_count; i++)
        s->lifetimes[op->results[i].id] =
            (struct kir_lifetime){.depth = s->depth, .weight = weight};
    if (op->code != KIR_LOOP && op->operands[0].def)
        use(s, op->operands[0].def, weight);
    search_region(s, op->regions, weight);
    op->end = ++s->time;

    struct open_loop *loop = &s->loops.at[--s->depth];

    while (loop->waiting.count)
        s->lifetimes[loop->waiting.at[--loop->waiting.count]].last = op->end;
    for (int i = 0; i < op->result_count; i++) {
        struct kir_lifetime *lifetime = &s->lifetimes[op->results[i].id];

        lifetime->last_in_turn = lifetime->last;
        lifetime->last = op->end;
        lifetime->depth--;
    }
}

static void search_region(struct search *s, const struct kir_region *region, float weight)
{
    KIR_FOR_EACH_OP (op, region) {
        op->start = op->end = ++s->time;
        for (int i = 0; i < op->operand_count; i++)
            if (op->operands[i].def)
                use(s, op->operands[i].def, weight);
        if (kir_is_loop(op)) {
            search_loop(s, op, weight);
            continue;
        }
        if (op->code == KIR_BUFFER)
            LIST_PUSH(s->arena, &s->found->buffers, op);
        /* The loop may end here, and then its carried values are its results. */
        if (op->code == KIR_WHILE && s->depth) {
            const struct kir_op *loop = s->loops.at[s->depth - 1].op;

            for (int i = 0; i < loop->result_count; i++)
                use(s, &loop->results[i], 0);
        }
        for (int r = 0; r < op->region_count; r++) {
            search_region(s, &op->regions[r], weight);
            op->end = ++s->time;
        }
        for (int i = 0; i < op->result_count; i++)
            s->lifetimes[op->results[i].id] =
                (struct kir_lifetime){.last = op->end, .depth = s->depth, .weight = weight};
    }
}

const struct kir_lifetimes *kir_find_lifetimes(struct kir_program *program)
{
    if (program->lifetimes)
        return program->lifetimes;

    struct kir_lifetimes *found = ARENA_NEW(program->arena, struct kir_lifetimes, 1);

    found->of = ARENA_NEW(program->arena, struct kir_lifetime, program->def_count);
    search_region(&(struct search){program->arena, found, found->of}, &program->body, 1);
    return program->lifetimes = found;
}
