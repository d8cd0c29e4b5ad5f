/* SPDX-License-Identifier: MIT */
#include "compiler/kernel/lifetimes.h"

enum {
    TURNS_GUESSED = 16,
    DEEPEST_WEIGHED = 16,
};

struct search {
    struct arena *arena;
    struct kir_lifetime *lifetimes;
    LIST(const struct kir_op *) loops; /* around the current op, the outermost first */
};

static uint32_t number_ops(const struct kir_region *region, uint32_t time)
{
    KIR_FOR_EACH_OP (op, region) {
        op->start = ++time;
        for (int r = 0; r < op->region_count; r++)
            time = number_ops(&op->regions[r], time);
        op->end = op->region_count ? ++time : time;
    }
    return time;
}

static void use(struct search *s, const struct kir_def *def, uint32_t time, float weight)
{
    struct kir_lifetime *lifetime = &s->lifetimes[def->id];
    const struct kir_op *loop =
        lifetime->depth < s->loops.count ? s->loops.at[lifetime->depth] : NULL;
    uint32_t last = loop ? loop->end : time;

    if (!lifetime->first_use)
        lifetime->first_use = loop ? loop->start : time;
    if (last > lifetime->last)
        lifetime->last = last;
    lifetime->weight += weight;
}

static void search_region(struct search *s, const struct kir_region *region, float weight);

static void search_loop(struct search *s, const struct kir_op *loop, float weight)
{
    LIST_PUSH(s->arena, &s->loops, loop);
    weight *= s->loops.count < DEEPEST_WEIGHED ? TURNS_GUESSED : 1;
    for (int i = 0; i < loop->result_count; i++)
        s->lifetimes[loop->results[i].id] =
            (struct kir_lifetime){.depth = (uint32_t)s->loops.count, .weight = weight};
    if (loop->code != KIR_LOOP && loop->operands[0].def)
        use(s, loop->operands[0].def, loop->end, weight);
    search_region(s, loop->regions, weight);
    s->loops.count--;
    for (int i = 0; i < loop->result_count; i++) {
        struct kir_lifetime *lifetime = &s->lifetimes[loop->results[i].id];

        lifetime->last_in_turn = lifetime->last;
        lifetime->last = loop->end;
        lifetime->depth--;
    }
}

static void search_region(struct search *s, const struct kir_region *region, float weight)
{
    KIR_FOR_EACH_OP (op, region) {
        for (int i = 0; i < op->operand_count; i++)
            if (op->operands[i].def)
                use(s, op->operands[i].def, op->start, weight);
        if (kir_is_loop(op)) {
            search_loop(s, op, weight);
            continue;
        }
        /* The loop may end here, and then its carried values are its results. */
        if (op->code == KIR_WHILE && s->loops.count) {
            const struct kir_op *loop = s->loops.at[s->loops.count - 1];

            for (int i = 0; i < loop->result_count; i++)
                use(s, &loop->results[i], op->start, 0);
        }
        for (int r = 0; r < op->region_count; r++)
            search_region(s, &op->regions[r], weight);
        for (int i = 0; i < op->result_count; i++)
            s->lifetimes[op->results[i].id] = (struct kir_lifetime){
                .last = op->end, .depth = (uint32_t)s->loops.count, .weight = weight};
    }
}

struct kir_lifetime *kir_find_lifetimes(struct kir_program *program)
{
    struct search s = {program->arena,
                       ARENA_NEW(program->arena, struct kir_lifetime, program->def_count)};

    number_ops(&program->body, 0);
    search_region(&s, &program->body, 1);
    return s.lifetimes;
}
