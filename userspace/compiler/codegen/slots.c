/* SPDX-License-Identifier: MIT */
/* Gives each scalar its slot, and each constant its place among the executable's constants. */
#include "compiler/codegen/plan.h"

#include "support/map.h"

struct slots {
    struct plan *plan;
    struct text initial;
    struct map by_bits;  /* the plan of the first constant with those bits */
    struct map by_piece; /* the home of an earlier array with those very elements */
    int64_t next;
};

static int64_t add_piece(struct plan *plan, struct piece piece)
{
    return (int64_t)pieces_add(plan->arena, &plan->program->constant_pieces, piece,
                               ARRAY_ALIGNMENT);
}

/* Inlining can leave one constant in several branches, where nothing merges them. */
static void place_array(struct slots *slots, const struct ir_dense *dense, struct home *home)
{
    size_t size = (size_t)ir_element_bytes(dense->type->element);
    const size_t steps[] = {
        [IR_DENSE_PLAIN] = size, [IR_DENSE_PART] = 2 * size, [IR_DENSE_BITS] = PIECE_OF_BITS};
    struct piece piece = {dense->data, (size_t)ir_element_count(dense->type), size,
                          steps[dense->form]};
    void **slot = map_slot(slots->plan->arena, &slots->by_piece, &piece, sizeof(piece));
    const struct home *earlier = *slot;

    home->place = earlier
                      ? earlier->place
                      : (struct place){PLACE_CONSTANTS, .offset = add_piece(slots->plan, piece)};
    home->read_only = true;
    *slot = home;
}

static void place_constant(struct slots *slots, struct ir_value *value)
{
    struct plan *plan = slots->plan;
    const struct ir_dense *dense = ir_constant_of(value);
    struct value_plan *v = plan_value(plan, value);

    if (v->root) {
        place_array(slots, dense, plan_home_of(plan, value));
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
    plan->initial_slots_offset =
        add_piece(plan, piece_of_bytes(slots.initial.data, slots.initial.length));
    plan->initial_slots_size = (int64_t)slots.initial.length;

    slots.next = VMEM_SLOTS + plan->initial_slots_size;
    for (int i = 0; i < body->argument_count; i++)
        give_slot(&slots, body->arguments[i]);
    give_slots(&slots, body);
    if (slots.next > VTPU_ISA_VMEM_SIZE)
        arena_fail(plan->arena, VTPU_RESOURCE_EXHAUSTED,
                   "%s: the program is over the limit of %u scalar values", plan->module->file_name,
                   (VTPU_ISA_VMEM_SIZE - VMEM_SLOTS) / SLOT_SIZE);
}
