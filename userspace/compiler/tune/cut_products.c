/* SPDX-License-Identifier: MIT */
/*
 * A recurrent cell often multiplies its input and its state, side by side, by one matrix. As a sum
 * of two products it needs no concatenation, and batch_turns can take the input's out of the loop.
 */
#include "compiler/lower/arrays.h"
#include "compiler/tune/costs.h"
#include "compiler/tune/counters.h"
#include "compiler/tune/tune.h"
#include "compiler/tune/uses.h"
#include "compiler/tune/windows.h"

/* The update's part with the array's rank, if it is a slab across dimension d; else NULL. */
static struct ir_value *slab_of(struct ir_builder *b, const struct ir_op *update, int d,
                                int64_t *out_start)
{
    const struct ir_type *type = update->results[0]->type;
    struct ir_window place;

    window_read(&place, update);
    for (int k = 0; k < type->rank; k++)
        if (k != d && window_extent(&place, k) != type->dims[k].bound)
            return NULL;
    if (!window_is_fixed(&place) || !window_is_box(&place))
        return NULL;
    *out_start = place.starts[d].constant;
    type = array_resized_type(b, update->results[0], d, ir_static_dim(window_extent(&place, d)));
    return ir_reshape(b, update->operands[1], type->rank, type->dims);
}

static void cut(struct ir_op *dot, int side)
{
    static const enum ir_attr_key keys[] = {IR_ATTR_LHS_CONTRACTING_DIMENSIONS,
                                            IR_ATTR_RHS_CONTRACTING_DIMENSIONS};
    const struct ir_op *second = ir_defined_by(dot->operands[side], IR_UPDATE);
    const struct ir_op *first = second ? ir_defined_by(second->operands[0], IR_UPDATE) : NULL;
    struct ir_value *weights = dot->operands[!side], *slabs[2], *products[2];
    struct ir_builder b = ir_builder_before(dot);
    int64_t starts[2], lengths[2];
    bool has_input = false;

    if (!first || region_of(weights) == dot->parent || ir_ints(dot, keys[side]).count != 1)
        return;

    int d = (int)ir_ints(dot, keys[side]).at[0], along = (int)ir_ints(dot, keys[!side]).at[0];
    int64_t length = weights->type->dims[along].bound;

    for (int i = 0; i < 2; i++) {
        slabs[i] = slab_of(&b, i ? second : first, d, &starts[i]);
        if (!slabs[i])
            return;
        lengths[i] = slabs[i]->type->dims[d].bound;
        has_input |= region_of(viewed_array(slabs[i])) != dot->parent && lengths[i] >= length / 8;
    }
    if (!has_input || starts[0] != 0 || starts[1] != lengths[0] ||
        lengths[0] + lengths[1] != length)
        return;
    for (int i = 0; i < 2; i++) {
        struct ir_value *operands[2];

        operands[side] = slabs[i];
        operands[!side] = array_slice(&b, weights, along, index_constant(starts[i]),
                                      ir_static_dim(lengths[i]), index_constant(1));
        products[i] = ir_clone_op(&b, dot, operands, NULL)->results[0];
    }
    ir_replace(dot->results[0], ir_add(&b, products[0], products[1]));
}

static void visit(struct ir_builder *b, struct ir_op *op, void *context)
{
    const struct ir_op *loop = op->parent->parent;
    struct counted counted;

    /* A sum of halves would be rounded twice. */
    if (op->code != IR_DOT_GENERAL || !loop || loop->code != IR_WHILE || !has_static_shapes(op) ||
        ir_element_bytes(op->results[0]->type->element) < 4 || !is_counted(loop, &counted) ||
        counted.turns < LEAST_HOT_TURNS)
        return;
    for (int side = 0; side < 2 && !op->results[0]->replacement; side++)
        cut(op, side);
}

void cut_products(struct ir_module *module)
{
    ir_rewrite(module->main->body, visit, NULL);
}
