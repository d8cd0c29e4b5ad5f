/* SPDX-License-Identifier: MIT */
/*
 * A stencil cannot write its array where it is reading it, so each turn would make a new one and
 * copy that back. With two turns in the body, the second writes where the first has read.
 */
#include "compiler/lower/arrays.h"
#include "compiler/tune/counters.h"
#include "compiler/tune/tune.h"
#include "compiler/tune/uses.h"
#include "compiler/tune/windows.h"

enum {
    LEAST_ELEMENTS = 2048,
    MOST_OPS = 512,
};

/* Whether the value is a formula in which a view of the array stands, other than `harmless`. */
static bool reads_elsewhere(struct ir_value *value, const struct ir_value *array,
                            const struct ir_op *harmless, int *budget)
{
    if (makes_view(value->op))
        return viewed_array(value) == array && !is_small_part(value, array) &&
               !(harmless && is_safe_beside(harmless, harmless->operands[0], value));
    if (!value->op || !is_real_map(value->op) || region_of(value) != array->region || --*budget < 0)
        return false;
    for (int i = 0; i < value->op->operand_count; i++)
        if (reads_elsewhere(value->op->operands[i], array, harmless, budget))
            return true;
    return false;
}

/* Has an update of a box make a new array, and copy only the edges around the box. */
static void leave_old_array(struct ir_op *update, const struct ir_window *box)
{
    struct ir_builder b = ir_builder_before(update);
    struct ir_value *old = update->operands[0], *array = ir_undefined(&b, old->type);
    struct ir_window edge;

    ir_window_whole(&edge, old->type);
    for (int d = 0; d < edge.rank; d++) {
        int64_t first = box->starts[d].constant, extent = window_extent(box, d);
        const int64_t cuts[] = {0, first, first + extent, old->type->dims[d].bound};

        for (int side = 0; side < 4; side += 2) {
            edge.starts[d].constant = cuts[side];
            edge.sizes[d].bound = cuts[side + 1] - cuts[side];
            if (edge.sizes[d].bound)
                array = ir_update(&b, array, ir_window(&b, old, &edge), &edge);
        }
        edge.starts[d].constant = first;
        edge.sizes[d].bound = extent;
    }
    update->operands[0] = array;
}

/* Whether the next value of a loop's array must be made somewhere else. */
static bool moves_each_turn(const struct ir_region *body, int index)
{
    const struct ir_value *array = body->arguments[index];
    struct ir_value *next = body->last->operands[index];
    int budget = MOST_OPS;
    struct ir_window box;

    if (ir_element_count(array->type) < LEAST_ELEMENTS || next == array)
        return false;
    if (next->region == body)
        return true;
    /* Boundary conditions may follow. */
    while (ir_defined_by(next, IR_UPDATE) && region_of(next) == body &&
           is_small_part(next->op->operands[1], next))
        next = next->op->operands[0];
    if (!ir_defined_by(next, IR_UPDATE))
        return reads_elsewhere(next, array, NULL, &budget);
    window_read(&box, next->op);
    /* It may be the largest piece of a new array. */
    if (next->op->operands[0] != array)
        return reads_elsewhere(next->op->operands[1], array, NULL, &budget);
    if (!window_is_fixed(&box) || !window_is_box(&box) ||
        !reads_elsewhere(next->op->operands[1], array, next->op, &budget))
        return false;
    leave_old_array(next->op, &box);
    return true;
}

static bool is_short_and_straight(const struct ir_region *region)
{
    int count = 0;

    IR_FOR_EACH_OP (op, region)
        if (++count > MOST_OPS || is_loop_or_case(op) || !has_static_shapes(op))
            return false;
    return true;
}

static void take_two_turns(struct ir_op *loop)
{
    struct ir_region *body = loop->regions[1], *turn = ir_clone_region(body);
    struct ir_builder b = ir_builder_before(body->last);
    struct ir_value **first = body->last->operands, *goes_on;
    struct ir_value **second = IR_NEW(loop->module, struct ir_value *, loop->result_count);
    struct counted counted;

    if (is_counted(loop, &counted) && counted.turns % 2 == 0) {
        ir_inline_region(&b, turn, first, second);
        /* So that the loop is still seen to count. */
        second[counted.index] = ir_add(&b, body->arguments[counted.index],
                                       ir_int_like(&b, counted.counter, 2 * counted.line.slope));
    } else {
        /* The usual branch is the first, whose copies are the first to be made free. */
        ir_inline_region(&b, loop->regions[0], first, &goes_on);
        ir_if_begin(&b, ir_unary(&b, IR_NOT, goes_on));
        ir_if_else(&b, loop->result_count, first);
        ir_inline_region(&b, turn, first, second);
        second = ir_if_end(&b, second);
    }
    ir_set_operands(body->last, loop->result_count, second);
}

static void visit(struct ir_builder *b, struct ir_op *op, void *context)
{
    bool alternates = false;

    if (op->code != IR_WHILE || !has_static_shapes(op) || !is_short_and_straight(op->regions[0]) ||
        !is_short_and_straight(op->regions[1]) || ir_has_effects(op))
        return;
    for (int i = 0; i < op->result_count; i++)
        alternates |= moves_each_turn(op->regions[1], i);
    if (alternates)
        take_two_turns(op);
}

void alternate_arrays(struct ir_module *module)
{
    ir_rewrite(module->main->body, visit, NULL);
}
