/* SPDX-License-Identifier: MIT */
/* A scan fills each of its outputs with zeros, and then writes every row of it. */
#include "compiler/tune/counters.h"
#include "compiler/tune/tune.h"
#include "compiler/tune/uses.h"
#include "compiler/tune/windows.h"

/* Each turn's window is in range, so if the turns' windows add up to the array, they cover it. */
static bool is_covered(const struct counted *counted, const struct ir_op *update)
{
    const struct ir_type *type = update->results[0]->type;
    struct ir_window place;
    int moving = 0;

    window_read(&place, update);
    for (int d = 0; d < type->rank; d++) {
        int64_t extent = window_extent(&place, d);
        struct line line;

        if (extent == type->dims[d].bound)
            continue;
        if (moving++ || !extent || !place.starts[d].value ||
            !counted_line(counted, place.starts[d].value, &line) ||
            (line.slope != extent && line.slope != -extent) ||
            counted->turns * extent != type->dims[d].bound)
            return false;
    }
    return window_is_box(&place);
}

static void visit(struct ir_builder *b, struct ir_op *op, void *context)
{
    struct counted counted;

    if (op->code != IR_WHILE || !is_counted(op, &counted) || counted.turns == 0)
        return;
    for (int i = 0; i < op->operand_count; i++) {
        const struct ir_value *array = op->regions[1]->arguments[i];
        const struct ir_value *next = op->regions[1]->last->operands[i];
        const struct ir_op *update = ir_defined_by(next, IR_UPDATE);

        if (update && update->operands[0] == array && array->uses == 1 && next->uses == 1 &&
            !op->regions[0]->arguments[i]->uses && has_static_shapes(update) &&
            is_covered(&counted, update))
            op->operands[i] = ir_undefined(b, array->type);
    }
}

void skip_fills(struct ir_module *module)
{
    ir_count_uses(module->main->body);
    ir_rewrite(module->main->body, visit, NULL);
}
