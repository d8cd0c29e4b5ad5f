/* SPDX-License-Identifier: MIT */
/*
 * A branch that the host mispredicts costs as much as a few dozen scalar ops. So in a loop, a case
 * whose branches hold less than that computes them all, and selects. So do larger ones where that
 * is all that keeps batch_turns from doing away with the loop.
 */
#include <math.h>

#include "compiler/ir/rewrite.h"
#include "compiler/tune/bands.h"
#include "compiler/tune/costs.h"
#include "compiler/tune/tune.h"
#include "compiler/tune/uses.h"

enum {
    MOST_COST = 16,
    MOST_BATCHED_COST = 1024, /* of a turn, with all its branches */
};

static bool is_cheap(const struct ir_op *op)
{
    double cost = (double)op->result_count * (op->region_count - 1);

    for (int r = 0; r < op->region_count; r++) {
        if (!ir_region_is_elementwise(op->regions[r]))
            return false;
        IR_FOR_EACH_OP (inner, op->regions[r])
            cost += cost_as_scalars(inner);
    }
    return cost <= MOST_COST;
}

static double cost_in_batches(const struct ir_region *region)
{
    double cost = 0;

    for (const struct ir_op *op = region->first; op != region->last; op = op->next) {
        if (!has_static_shapes(op) ||
            !(is_real_map(op) || op->code == IR_CASE || op->code == IR_WINDOW ||
              op->code == IR_RESHAPE || op->code == IR_UPDATE || op->code == IR_REDUCE ||
              op->code == IR_CONSTANT || op->code == IR_UNDEFINED))
            return INFINITY;
        cost += fmax(cost_as_scalars(op), work_of(op));
        for (int r = 0; op->code == IR_CASE && r < op->region_count; r++)
            cost += cost_in_batches(op->regions[r]);
    }
    return cost;
}

static bool has_independent_turns(const struct ir_op *loop, struct versions versions)
{
    struct counted counted;

    if (!is_counted(loop, &counted) || counted.turns < LEAST_HOT_TURNS ||
        cost_in_batches(loop->regions[1]) > MOST_BATCHED_COST)
        return false;

    const bool *is_banded = find_banded(loop, &counted, versions);

    for (int i = 0; i < loop->result_count; i++)
        if (!is_banded[i] && i != counted.index)
            return false;
    return true;
}

/* An index that is out of range takes the last branch. */
static void flatten(struct ir_op *op)
{
    struct ir_builder b = ir_builder_before(op);
    struct ir_value *index = op->operands[0];
    const struct ir_op *convert = ir_defined_by(index, IR_CONVERT);
    bool is_if =
        op->region_count == 2 && convert && convert->operands[0]->type->element == VTPU_PRED;
    struct ir_value **chosen = IR_NEW(op->module, struct ir_value *, op->result_count);
    struct ir_value **values = IR_NEW(op->module, struct ir_value *, op->result_count);

    ir_inline_region(&b, op->regions[op->region_count - 1], NULL, chosen);
    for (int r = op->region_count - 2; r >= 0; r--) {
        struct ir_value *is_other =
            is_if ? convert->operands[0] : ir_compare(&b, IR_NE, index, ir_int_like(&b, index, r));

        ir_inline_region(&b, op->regions[r], NULL, values);
        for (int i = 0; i < op->result_count; i++)
            chosen[i] = ir_select(&b, is_other, chosen[i], values[i]);
    }
    ir_replace_op(op, chosen);
}

static void flatten_in(struct ir_region *region, struct versions versions, bool in_loop,
                       bool always)
{
    IR_FOR_EACH_OP (op, region) {
        bool is_loop = op->code == IR_WHILE;

        ir_resolve_op(op);

        bool always_inside = is_loop ? has_independent_turns(op, versions) : always;

        for (int r = 0; is_loop_or_case(op) && r < op->region_count; r++)
            flatten_in(op->regions[r], versions, in_loop || is_loop,
                       always_inside && (!is_loop || r == 1));
        if (in_loop && op->code == IR_CASE && (always || is_cheap(op)))
            flatten(op);
    }
}

void flatten_branches(struct ir_module *module)
{
    flatten_in(module->main->body, versions_create(module), false, false);
    if (module->has_size_values)
        ir_resolve_region(module->main->body);
}
