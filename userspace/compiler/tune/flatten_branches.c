/* SPDX-License-Identifier: MIT */
/*
 * A branch that the host mispredicts costs as much as a few dozen scalar ops. So in a loop, a case
 * whose branches hold less than that computes them all, and selects.
 */
#include "compiler/ir/rewrite.h"
#include "compiler/tune/costs.h"
#include "compiler/tune/tune.h"
#include "compiler/tune/uses.h"

enum {
    MOST_COST = 16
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

static void flatten_in(struct ir_region *region, bool in_loop)
{
    IR_FOR_EACH_OP (op, region) {
        ir_resolve_op(op);
        for (int r = 0; is_loop_or_case(op) && r < op->region_count; r++)
            flatten_in(op->regions[r], in_loop || op->code == IR_WHILE);
        if (in_loop && op->code == IR_CASE && is_cheap(op))
            flatten(op);
    }
}

void flatten_branches(struct ir_module *module)
{
    flatten_in(module->main->body, false);
    if (module->has_size_values)
        ir_resolve_region(module->main->body);
}
