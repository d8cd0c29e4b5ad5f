/* SPDX-License-Identifier: MIT */
/*
 * Once a short loop is unrolled its indices are constants, and split_small_arrays can keep what it
 * indexes in scalars. That pays only inside another loop.
 */
#include "compiler/ir/rewrite.h"
#include "compiler/tune/costs.h"
#include "compiler/tune/counters.h"
#include "compiler/tune/tune.h"
#include "compiler/tune/uses.h"

enum {
    MOST_TURNS = 8,
    MOST_OPS = 512,      /* in an unrolled loop */
    MOST_NEW_OPS = 4096, /* in a program */
};

/* Returns 0 if the region holds anything that would not become scalars. */
static int count_ops(const struct ir_region *region)
{
    int count = 0;

    IR_FOR_EACH_OP (op, region) {
        if (op->code == IR_WHILE || op->code == IR_CASE || !has_static_shapes(op) ||
            (op != region->last && ir_has_effects(op)))
            return 0;
        for (int i = 0; i < op->result_count; i++)
            if (ir_element_count(op->results[i]->type) > MOST_SPLIT_ELEMENTS)
                return 0;
        count++;
    }
    return count;
}

static void unroll_in(struct ir_region *region, bool in_loop, int64_t *room)
{
    IR_FOR_EACH_OP (op, region) {
        struct counted counted;

        ir_resolve_op(op);
        for (int r = 0; is_loop_or_case(op) && r < op->region_count; r++)
            unroll_in(op->regions[r], in_loop || op->code == IR_WHILE, room);
        if (op->code != IR_WHILE || !in_loop || !is_counted(op, &counted))
            continue;

        int64_t turns = counted.turns;
        int64_t ops = turns > MOST_TURNS ? 0 : turns * count_ops(op->regions[1]);

        if (ops <= 0 || ops > MOST_OPS || ops > *room || !count_ops(op->regions[0]))
            continue;

        struct ir_builder b = ir_builder_before(op);
        struct ir_value **values = op->operands;

        *room -= ops;
        while (turns-- > 0) {
            struct ir_value **nexts = IR_NEW(op->module, struct ir_value *, op->result_count);

            ir_inline_region(&b, op->regions[1], values, nexts);
            values = nexts;
        }
        ir_replace_op(op, values);
    }
}

void unroll_loops(struct ir_module *module)
{
    unroll_in(module->main->body, false, &(int64_t){MOST_NEW_OPS});
    if (module->has_size_values)
        ir_resolve_region(module->main->body);
}
