/* SPDX-License-Identifier: MIT */
/* Gives each scalar its slot, and each constant its place among the executable's constants. */
#include "compiler/codegen/plan.h"

#include "support/map.h"

struct slots {
    struct plan *plan;
    struct text initial;
    struct map by_bits; /* the plan of the first constant with those bits */
    int64_t next;
};

static void place_constant(struct slots *slots, struct ir_value *value)
{
    struct plan *plan = slots->plan;
    const struct ir_dense *dense = ir_constant_of(value);
    struct value_plan *v = plan_value(plan, value);

    if (v->root) {
        struct home *home = plan_home_of(plan, value);
        size_t offset = (size_t)align_up((int64_t)plan->constants.length, ARRAY_ALIGNMENT);

        text_append(&plan->constants, NULL, offset - plan->constants.length);
        text_append(&plan->constants, dense->data, (size_t)home->size);
        home->place = (struct place){PLACE_CONSTANTS, .offset = (int64_t)offset};
        home->read_only = true;
        return;
    }

    size_t size = (size_t)ir_element_bytes(value->type->element);
    void **first = map_slot(plan->arena, &slots->by_bits, dense->data, size);

    if (!*first) {
        *first = v;
        v->slot = VMEM_SLOTS + (int64_t)slots->initial.length;
        text_append(&slots->initial, dense->data, size);
        text_append(&slots->initial, NULL, SLOT_SIZE - size);
    }
    v->slot = ((struct value_plan *)*first)->slot;
}

static void place_constants(struct slots *slots, const struct ir_region *region)
{
    IR_FOR_EACH_OP (op, region) {
        if (op->code == IR_CONSTANT)
            place_constant(slots, op->results[0]);
        else if (op->code == IR_UNDEFINED)
            plan_value(slots->plan, op->results[0])->slot = ZERO_SLOT;
        slots->plan->program->exchanges |= op->code == IR_EXCHANGE;
        for (int i = 0; i < op->region_count; i++)
            place_constants(slots, op->regions[i]);
    }
}

static int64_t give_slot(struct slots *slots, const struct ir_value *value)
{
    struct value_plan *v = plan_value(slots->plan, value);

    if (is_scalar(value) && !v->slot) {
        v->slot = slots->next;
        slots->next += SLOT_SIZE;
    }
    return v->slot;
}

/* An op's scalar results get adjacent slots, which a loop's arguments share. */
static void give_slots(struct slots *slots, const struct ir_region *region)
{
    IR_FOR_EACH_OP (op, region) {
        for (int i = 0; i < op->result_count; i++) {
            int64_t slot = give_slot(slots, op->results[i]);

            for (int r = 0; op->code == IR_WHILE && r < op->region_count; r++)
                plan_value(slots->plan, op->regions[r]->arguments[i])->slot = slot;
        }
        for (int i = 0; op->code != IR_REDUCE && i < op->region_count; i++)
            give_slots(slots, op->regions[i]);
    }
}

void plan_slots(struct plan *plan)
{
    const struct ir_region *body = plan->module->main->body;
    struct slots slots = {plan, .initial = {plan->arena}};

    text_append(&slots.initial, NULL, SLOT_SIZE);
    place_constants(&slots, body);
    if (plan->program->exchanges) {
        plan->counter_slots = VMEM_SLOTS + (int64_t)slots.initial.length;
        text_append(&slots.initial, NULL, 2 * (size_t)counters_size(plan));
    }
    plan->initial_slots_offset = align_up((int64_t)plan->constants.length, ARRAY_ALIGNMENT);
    plan->initial_slots_size = (int64_t)slots.initial.length;
    text_append(&plan->constants, NULL,
                (size_t)plan->initial_slots_offset - plan->constants.length);
    text_append(&plan->constants, slots.initial.data, slots.initial.length);

    slots.next = VMEM_SLOTS + plan->initial_slots_size;
    for (int i = 0; i < body->argument_count; i++)
        give_slot(&slots, body->arguments[i]);
    give_slots(&slots, body);
    if (slots.next > VTPU_ISA_VMEM_SIZE)
        arena_fail(plan->arena, VTPU_RESOURCE_EXHAUSTED,
                   "%s: the program is over the limit of %u scalar values", plan->module->file_name,
                   (VTPU_ISA_VMEM_SIZE - VMEM_SLOTS) / SLOT_SIZE);
}
