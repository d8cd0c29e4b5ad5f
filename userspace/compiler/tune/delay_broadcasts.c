/* SPDX-License-Identifier: MIT */
/* An elementwise op whose operands are all broadcast along a dimension is done before that. */
#include "compiler/lower/arrays.h"
#include "compiler/tune/tune.h"
#include "compiler/tune/uses.h"
#include "compiler/tune/windows.h"

/* The op can no longer be fused with its reader, so it must save this many times its work. */
enum {
    LEAST_REPEATS = 16
};

/* The dimensions along which the value's elements are all the same, a bit for each. */
static uint64_t repeats_along(const struct ir_value *value)
{
    const struct ir_dense *dense = ir_constant_of(value);
    struct ir_window window;
    uint64_t dims = 0;

    if (!ir_defined_by(value, IR_WINDOW))
        return dense && dense->splat ? UINT64_MAX : 0;
    window_read(&window, value->op);
    for (int j = 0; j < window.rank; j++)
        dims |= (uint64_t)window_stays(&window, j) << j;
    return dims;
}

static void visit(struct ir_builder *b, struct ir_op *op, void *context)
{
    if (!is_real_map(op) || !op->results[0]->type->rank || !has_static_shapes(op))
        return;

    const struct ir_type *type = op->results[0]->type;
    uint64_t repeated = UINT64_MAX;
    struct ir_window once, spread;
    struct ir_value *operands[3];
    int64_t repeats = 1;

    for (int i = 0; repeated && i < op->operand_count; i++)
        repeated &= repeats_along(op->operands[i]);
    if (!repeated)
        return;
    window_begin(&once, type->rank);
    ir_window_whole(&spread, type);
    for (int d = 0; d < type->rank; d++) {
        spread.dims[d] = repeated >> d & 1 ? -1 : once.rank;
        if (spread.dims[d] < 0)
            repeats *= type->dims[d].bound;
        else
            window_append(&once, type->dims[d], d, index_constant(1));
    }
    if (repeats < (once.rank ? LEAST_REPEATS : 1))
        return;
    for (int i = 0; i < op->operand_count; i++)
        operands[i] = window_take(b, op->operands[i], &once);
    type = ir_tensor_type(b->module, type->element, once.rank, once.sizes);
    spread.base_rank = once.rank;
    ir_replace_op(
        op, IR_VALUES(ir_window(b, ir_clone_op(b, op, operands, &type)->results[0], &spread)));
}

void delay_broadcasts(struct ir_module *module)
{
    ir_rewrite(module->main->body, visit, NULL);
}
