/* SPDX-License-Identifier: MIT */
/* A pad is a fill and then an update of most of it, which would write most elements twice. */
#include "compiler/tune/tune.h"
#include "compiler/tune/uses.h"
#include "compiler/tune/windows.h"

enum {
    /* Each border is a kernel of its own, and one beside short rows touches every cache line. */
    LEAST_ELEMENTS = 64 << 10,
    SHORTEST_ROW = 32,
};

static bool is_worth_it(const struct ir_op *update, const struct ir_window *inside)
{
    const struct ir_type *type = update->results[0]->type;
    const int64_t covered = ir_element_count(update->operands[1]->type);
    const int last = type->rank - 1;

    return covered >= LEAST_ELEMENTS && covered >= ir_element_count(type) / 2 &&
           inside->rank == type->rank && window_is_fixed(inside) && window_is_box(inside) &&
           (window_extent(inside, last) == type->dims[last].bound ||
            window_extent(inside, last) >= SHORTEST_ROW);
}

static void visit(struct ir_builder *b, struct ir_op *op, void *context)
{
    const struct ir_op *splat =
        op->code == IR_UPDATE ? ir_defined_by(op->operands[0], IR_WINDOW) : NULL;
    struct ir_window inside, border;

    if (!splat || splat->operands[0]->type->rank > 0 || !has_static_shapes(op))
        return;
    window_read(&inside, op);
    if (!is_worth_it(op, &inside))
        return;

    const struct ir_type *type = op->results[0]->type;
    struct ir_value *array = ir_undefined(b, type);

    /* A dimension's two borders span the inside of those before it, and all of those after it. */
    ir_window_whole(&border, type);
    for (int d = 0; d < type->rank; d++) {
        const int64_t first = inside.starts[d].constant, end = first + window_extent(&inside, d);

        for (int is_after = 0; is_after < 2; is_after++) {
            border.starts[d].constant = is_after ? end : 0;
            border.sizes[d].bound = is_after ? type->dims[d].bound - end : first;
            if (border.sizes[d].bound == 0)
                continue;

            const struct ir_type *shape =
                ir_tensor_type(b->module, type->element, type->rank, border.sizes);

            array = ir_update(b, array, ir_splat(b, splat->operands[0], shape), &border);
        }
        border.starts[d].constant = first;
        border.sizes[d].bound = end - first;
    }
    op->operands[0] = array;
}

void fill_borders(struct ir_module *module)
{
    ir_rewrite(module->main->body, visit, NULL);
}
