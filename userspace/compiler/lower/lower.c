/* SPDX-License-Identifier: MIT */
/* The table of lowerings, and the walk that applies them until only core ops are left. */
#include "compiler/lower/lower.h"

#include "compiler/lower/lowerings.h"

static lowering *const lowerings[IR_OPCODE_COUNT] = {
    [IR_CLAMP] = lower_clamp,
    [IR_SELECT] = lower_select,
    [IR_MAP] = lower_map,
    [IR_BROADCAST_IN_DIM] = lower_broadcast_in_dim,
    [IR_TRANSPOSE] = lower_transpose,
    [IR_REVERSE] = lower_reverse,
    [IR_SLICE] = lower_slice,
    [IR_DYNAMIC_SLICE] = lower_dynamic_slice,
    [IR_DYNAMIC_UPDATE_SLICE] = lower_dynamic_update_slice,
    [IR_CONCATENATE] = lower_concatenate,
    [IR_PAD] = lower_pad,
    [IR_REDUCE] = lower_reduce,
    [IR_REDUCE_WINDOW] = lower_reduce_window,
    [IR_SELECT_AND_SCATTER] = lower_select_and_scatter,
    [IR_CONVOLUTION] = lower_convolution,
    [IR_DOT_GENERAL] = lower_dot_general,
    [IR_GATHER] = lower_gather,
    [IR_SCATTER] = lower_scatter,
};

static ir_visitor lower_op;

/* Replaces an op whose results never have an element, so that no lowering has to allow for one. */
static bool drop_if_empty(struct ir_builder *b, struct ir_op *op)
{
    for (int i = 0; i < op->result_count; i++)
        if (ir_element_count(op->results[i]->type) != 0)
            return false;
    if (op->result_count == 0 || ir_has_effects(op))
        return false;
    for (int i = 0; i < op->result_count; i++)
        ir_replace(op->results[i], ir_undefined(b, op->results[i]->type));
    ir_erase(op);
    return true;
}

static bool holds_regions(const struct ir_region *region)
{
    for (const struct ir_op *op = region->first; op; op = op->next)
        if (op->region_count > 0)
            return true;
    return false;
}

static void lower_op(struct ir_builder *b, struct ir_op *op, void *context)
{
    lowering *lower = lowerings[op->code];

    if (!lower) {
        if (ir_opcode_is(op->code, IR_FLAG_CORE))
            return;
        ir_fail(op, VTPU_UNIMPLEMENTED, "this op is not supported");
    }
    if (drop_if_empty(b, op))
        return;
    /*
     * A lowering asks whether its op's regions are elementwise, which is settled only once they
     * are lowered. One that holds regions is not, and is left until it has been inlined.
     */
    for (int i = 0; i < op->region_count; i++)
        if (!holds_regions(op->regions[i]))
            ir_rewrite(op->regions[i], lower_op, context);
    lower(b, op);
}

void lower_to_core(struct ir_module *module)
{
    ir_rewrite(module->main->body, lower_op, NULL);
    lower_searches(module);
}
