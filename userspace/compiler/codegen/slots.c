/* SPDX-License-Identifier: MIT */
/*
 * Gives each scalar its slot, and each constant its place among the executable's constants.
 *
 * A scalar that only passes from one piece of arithmetic to others gives its slot back after the
 * last of them, so a long formula takes few. Any other keeps its slot, because a kernel may read a
 * size, a start or an operand long after the op that named it.
 */
#include "compiler/codegen/plan.h"

#include "support/map.h"

struct slots {
    struct plan *plan;
    struct text initial;
    struct map by_bits;  /* the plan of the first constant with those bits */
    struct map by_piece; /* the home of an earlier array with those very elements */
    int64_t next;
    LIST(int64_t) spare; /* slots that were given back */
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

static bool is_arithmetic(const struct ir_op *op)
{
    return op && ir_opcode_is(op->code, IR_FLAG_ELEMENTWISE) && is_scalar(op->results[0]);
}

static void keep_sizes(struct plan *plan, int count, struct ir_value *const *values)
{
    for (int i = 0; i < count; i++)
        for (int d = 0; d < values[i]->type->rank; d++)
            if (values[i]->type->dims[d].size)
                plan_value(plan, values[i]->type->dims[d].size)->keeps_slot = true;
}

static void count_reads(struct plan *plan, const struct ir_region *region)
{
    keep_sizes(plan, region->argument_count, region->arguments);
    IR_FOR_EACH_OP (op, region) {
        keep_sizes(plan, op->result_count, op->results);
        for (int i = 0; i < op->operand_count; i++) {
            const struct ir_op *maker = op->operands[i]->op;
            struct value_plan *v = plan_value(plan, op->operands[i]);

            v->reads_left++;
            v->keeps_slot |= !is_arithmetic(op) || !is_arithmetic(maker) || maker->parent != region;
        }
        for (int i = 0; i < op->region_count; i++)
            count_reads(plan, op->regions[i]);
    }
}

static int64_t give_slot(struct slots *slots, const struct ir_value *value)
{
    struct value_plan *v = plan_value(slots->plan, value);

    if (!is_scalar(value) || v->slot)
        return v->slot;
    if (is_arithmetic(value->op) && !v->keeps_slot && slots->spare.count) {
        v->slot = slots->spare.at[--slots->spare.count];
    } else {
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
        for (int i = 0; i < op->operand_count; i++) {
            struct value_plan *v = plan_value(slots->plan, op->operands[i]);

            if (--v->reads_left == 0 && !v->keeps_slot)
                LIST_PUSH(slots->plan->arena, &slots->spare, v->slot);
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
    count_reads(plan, body);
    give_slots(&slots, body);
    if (slots.next > VTPU_ISA_VMEM_SIZE)
        arena_fail(plan->arena, VTPU_RESOURCE_EXHAUSTED,
                   "%s: the program is over the limit of %u scalars that are kept at once",
                   plan->module->file_name, (VTPU_ISA_VMEM_SIZE - VMEM_SLOTS) / SLOT_SIZE);
}
