/* SPDX-License-Identifier: MIT */
/*
 * In a `loop`, moves an op whose only use is far off to just before that use.
 *
 * A small array that was split into scalars comes op by op, so all its elements are alive at once,
 * and the host has registers for only a dozen. This goes element by element instead, but only a few
 * ops deep: the host can overlap short chains of different elements, and not long ones.
 */
#include "compiler/kernel/passes.h"

enum {
    FAR = 12, /* ops */
    DEEPEST = 6,
};

struct usage {
    const struct kir_op *user; /* the last */
    const struct kir_region *region;
    uint8_t count;  /* stops at 2 */
    uint8_t height; /* of the tree of waiting ops that it heads; 0 unless it waits for its use */
};

struct sinking {
    struct kir_program *program;
    struct usage *usages; /* by def, once there is a loop */
};

static void count_uses(struct sinking *s, const struct kir_region *region)
{
    uint32_t place = 0;

    KIR_FOR_EACH_OP (op, region) {
        op->start = place++;
        for (int i = 0; i < op->operand_count; i++) {
            struct usage *usage = op->operands[i].def ? &s->usages[op->operands[i].def->id] : NULL;

            if (usage && usage->user != op)
                *usage = (struct usage){op, region, usage->count ? 2 : 1};
        }
        for (int r = 0; r < op->region_count; r++)
            count_uses(s, &op->regions[r]);
    }
}

/* A counter's step goes last, where it can overwrite the counter. Other yielded values stay. */
static bool should_wait(const struct sinking *s, const struct kir_op *op,
                        const struct kir_region *region)
{
    const struct usage *usage = op->result_count ? &s->usages[op->results->id] : NULL;

    if (!kir_is_pure(op) || !usage || usage->count != 1 || usage->region != region)
        return false;
    if (usage->user->code == KIR_YIELD)
        return op->code == KIR_COMPUTE && op->operand_count == 2 && !op->operands[1].def &&
               kir_is_integer(op->type);
    return usage->user->start - op->start > FAR && !usage->user->region_count;
}

static int height_of(const struct sinking *s, const struct kir_op *op)
{
    int height = 0;

    for (int i = 0; i < op->operand_count; i++)
        if (op->operands[i].def && s->usages[op->operands[i].def->id].height > height)
            height = s->usages[op->operands[i].def->id].height;
    return height + 1;
}

static void add_after_operands(struct sinking *s, struct kir_region *region, struct kir_op *op)
{
    for (int i = 0; i < op->operand_count; i++) {
        const struct kir_def *def = op->operands[i].def;

        if (def && s->usages[def->id].height) {
            s->usages[def->id].height = 0;
            add_after_operands(s, region, def->op);
        }
    }
    kir_append(region, op);
}

static void sink_in(struct sinking *s, struct kir_region *region, bool in_loop)
{
    struct kir_op *next = region->first;

    if (in_loop)
        *region = (struct kir_region){0};
    while (next) {
        struct kir_op *op = next;

        next = op->next;
        if (op->code == KIR_LOOP && !in_loop) {
            if (!s->usages)
                s->usages = ARENA_NEW(s->program->arena, struct usage, s->program->def_count);
            count_uses(s, op->regions);
        }
        for (int r = 0; !kir_first_yielded(op) && r < op->region_count; r++)
            sink_in(s, &op->regions[r], in_loop || op->code == KIR_LOOP);
        if (in_loop && should_wait(s, op, region) && height_of(s, op) < DEEPEST)
            s->usages[op->results->id].height = (uint8_t)height_of(s, op);
        else if (in_loop)
            add_after_operands(s, region, op);
    }
}

void kir_sink(struct kir_program *program)
{
    sink_in(&(struct sinking){program}, &program->body, false);
}
