/* SPDX-License-Identifier: MIT */
/*
 * Places constants. An array goes among the executable's constants. A scalar or a splat that a
 * kernel reads gets a slot: a word of scalar memory, which one DMA fills with all the others as the
 * program starts. Any other is an operand of the instruction that needs it.
 */
#include "compiler/codegen/plan.h"

#include "support/map.h"

enum {
    /* Beyond this, a kernel stores a constant for itself, as it does a computed scalar. */
    MOST_SLOT_BYTES = 256 << 10,
};

struct slots {
    struct plan *plan;
    struct text initial;
    struct map by_bits;  /* the plan of the first constant with those bits */
    struct map by_piece; /* the home of an earlier array with those very elements */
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

static void give_slot(struct slots *slots, const struct ir_value *value)
{
    struct plan *plan = slots->plan;
    const struct ir_dense *dense = ir_constant_of(value);

    if (!dense || plan_value(plan, value)->root || slots->initial.length >= MOST_SLOT_BYTES)
        return;

    struct value_plan *v = plan_value(plan, value);
    size_t size = (size_t)ir_element_bytes(value->type->element);
    void **first = map_slot(plan->arena, &slots->by_bits, dense->data, size);

    if (!*first) {
        *first = v;
        v->slot = kir_after(plan->k, plan->slots, (int64_t)slots->initial.length);
        text_append(&slots->initial, dense->data, size);
        text_append(&slots->initial, NULL, SLOT_SIZE - size);
    }
    v->slot = ((struct value_plan *)*first)->slot;
}

static void place_constants(struct slots *slots, const struct ir_region *region, bool in_kernel)
{
    struct plan *plan = slots->plan;

    IR_FOR_EACH_OP (op, region) {
        bool is_kernel = in_kernel || (!has_control(op) && op->result_count && op->operand_count &&
                                       (is_array(op->results[0]) || is_array(op->operands[0])));

        if (op->code == IR_CONSTANT && plan_value(plan, op->results[0])->root)
            place_array(slots, ir_constant_of(op->results[0]), plan_home_of(plan, op->results[0]));
        for (int i = 0; is_kernel && i < op->operand_count; i++)
            give_slot(slots, op->operands[i]);
        plan->program->exchanges |= op->code == IR_EXCHANGE;
        for (int i = 0; i < op->region_count; i++)
            place_constants(slots, op->regions[i], is_kernel);
    }
}

void plan_slots(struct plan *plan)
{
    struct slots slots = {plan, .initial = {plan->arena}};

    plan->slots = kir_buffer(plan->k, "slots", KIR_SCALARS, 0);
    place_constants(&slots, plan->module->main->body, false);
    if (plan->program->exchanges) {
        plan->counter_slots = (int64_t)slots.initial.length;
        text_append(&slots.initial, NULL, 2 * (size_t)counters_size(plan));
    }
    if (!slots.initial.length)
        return;
    plan->slots_offset = add_piece(plan, piece_of_bytes(slots.initial.data, slots.initial.length));
    plan->slots_size = (int64_t)slots.initial.length;
    plan->slots.base.def->op->operands[0] = KIR_INT(plan->slots_size);
}
