/* SPDX-License-Identifier: MIT */
/*
 * Marks the defs that ops with effects need, and what those need in turn, and removes the rest.
 * So a carried value that only feeds itself goes too.
 */
#include "compiler/kernel/passes.h"

struct marking {
    struct arena *arena;
    struct kir_def **live; /* by id: the def, or where it has moved to; NULL if it is dead */
    LIST(struct kir_def *) pending;
};

static void mark(struct marking *m, struct kir_value value)
{
    if (value.def && !m->live[value.def->id]) {
        m->live[value.def->id] = value.def;
        LIST_PUSH(m->arena, &m->pending, value.def);
    }
}

static bool is_removable(const struct kir_op *op)
{
    return kir_is_pure(op) || op->code == KIR_LOAD || op->code == KIR_BUFFER;
}

static void mark_sources(struct marking *m, const struct kir_def *def)
{
    const struct kir_op *op = def->op;

    if (!op)
        return;
    for (int i = 0; is_removable(op) && i < op->operand_count; i++)
        mark(m, op->operands[i]);

    int index = (int)(def - op->results), yielded = index - kir_first_yielded(op);

    if (kir_is_loop(op))
        mark(m, op->operands[index]);
    for (int r = 0; r < op->region_count && yielded >= 0; r++)
        mark(m, op->regions[r].last->operands[yielded]);
}

static void mark_region(struct marking *m, const struct kir_region *region)
{
    KIR_FOR_EACH_OP (op, region) {
        if (kir_first_yielded(op))
            mark(m, kir_value_of(op->results));
        else if (!is_removable(op) && op->code != KIR_YIELD && op->code != KIR_LOOP)
            for (int i = 0; i < op->operand_count; i++)
                mark(m, op->operands[i]);
        while (m->pending.count)
            mark_sources(m, m->pending.at[--m->pending.count]);
        for (int r = 0; r < op->region_count; r++)
            mark_region(m, &op->regions[r]);
    }
}

/* Keeps the values that go with the live ones among so many defs, and returns how many. */
static int keep_live(const struct marking *m, int count, const struct kir_def *defs,
                     struct kir_value *values)
{
    int kept = 0;

    for (int i = 0; i < count; i++) {
        if (m->live[defs[i].id] && values)
            values[kept] = values[i];
        kept += m->live[defs[i].id] != NULL;
    }
    return kept;
}

static void drop_dead_results(struct marking *m, struct kir_op *op)
{
    const struct kir_def *old = op->results;
    int count = op->result_count, first = kir_first_yielded(op);
    int kept = keep_live(m, count, old, NULL);

    if (kept == count)
        return;
    if (kir_is_loop(op))
        op->operand_count = keep_live(m, count, old, op->operands);
    for (int r = 0; r < op->region_count; r++) {
        struct kir_op *yield = op->regions[r].last;

        yield->operand_count = keep_live(m, count - first, old + first, yield->operands);
    }
    op->results = ARENA_NEW(m->arena, struct kir_def, kept);
    op->result_count = 0;
    for (int i = 0; i < count; i++) {
        if (m->live[old[i].id]) {
            op->results[op->result_count] = old[i];
            m->live[old[i].id] = &op->results[op->result_count++];
        }
    }
}

static bool is_dead(const struct marking *m, const struct kir_op *op)
{
    if (op->code == KIR_IF)
        return !op->regions[0].first && !op->regions[1].first;
    if (op->code == KIR_YIELD)
        return !op->operand_count;
    return is_removable(op) && !m->live[op->results->id];
}

static void sweep(struct marking *m, struct kir_region *region)
{
    struct kir_op *next = region->first;

    *region = (struct kir_region){0};
    while (next) {
        struct kir_op *op = next;

        next = op->next;
        if (op->region_count)
            drop_dead_results(m, op);
        for (int r = 0; r < op->region_count; r++)
            sweep(m, &op->regions[r]);
        if (is_dead(m, op))
            continue;
        for (int i = 0; i < op->operand_count; i++)
            if (op->operands[i].def)
                op->operands[i].def = m->live[op->operands[i].def->id];
        kir_append(region, op);
    }
}

void kir_remove_dead_code(struct kir_program *program)
{
    struct marking m = {program->arena,
                        ARENA_NEW(program->arena, struct kir_def *, program->def_count)};

    mark_region(&m, &program->body);
    sweep(&m, &program->body);
}
