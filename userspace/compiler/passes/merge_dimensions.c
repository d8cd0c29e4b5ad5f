/* SPDX-License-Identifier: MIT */
/*
 * A product moves its operands in blocks that span only a few dimensions each way. If those are
 * short, as in a network of tensors with a dimension for each qubit, its blocks are tiny. Such a
 * product is done on matrices instead, which costs at most a copy of each operand.
 */
#include "compiler/ir/rewrite.h"
#include "compiler/passes/passes.h"

enum {
    BLOCK_DIMS = 4,
    SHORTEST_GOOD_BLOCK = 128,
    /* With a side shorter than this, the copies would cost as much as the product. */
    SHORTEST_SIDE = 32,
};

enum group {
    BATCH,
    FREE,
    SUMMED,
    GROUP_COUNT,
};

/* An operand's dimensions, group by group. */
struct grouping {
    int64_t order[IR_MAX_TEXT_RANK];
    struct ir_dim sizes[GROUP_COUNT];
    bool has_small_blocks[GROUP_COUNT];
};

static struct grouping grouping_of(const struct ir_op *op, int side)
{
    const struct ir_type *type = op->operands[side]->type;
    int64_t free_dims[IR_MAX_TEXT_RANK];
    struct ir_ints lists[GROUP_COUNT] = {
        [BATCH] =
            ir_ints(op, side ? IR_ATTR_RHS_BATCHING_DIMENSIONS : IR_ATTR_LHS_BATCHING_DIMENSIONS),
        [FREE] = {0, free_dims},
        [SUMMED] = ir_ints(op, side ? IR_ATTR_RHS_CONTRACTING_DIMENSIONS
                                    : IR_ATTR_LHS_CONTRACTING_DIMENSIONS),
    };
    struct grouping g = {0};
    int placed = 0;

    for (int d = 0; d < type->rank; d++)
        if (ir_ints_find(lists[BATCH], d) < 0 && ir_ints_find(lists[SUMMED], d) < 0)
            free_dims[lists[FREE].count++] = d;
    for (int group = 0; group < GROUP_COUNT; group++) {
        int64_t size = 1, block = 1;

        for (int i = lists[group].count - 1, spanned = 0; i >= 0; i--) {
            int64_t length = type->dims[lists[group].at[i]].bound;

            g.order[placed + i] = lists[group].at[i];
            size *= length;
            if (length != 1 && spanned++ < BLOCK_DIMS)
                block = size;
        }
        placed += lists[group].count;
        g.sizes[group] = ir_static_dim(size);
        g.has_small_blocks[group] = block < size && block < SHORTEST_GOOD_BLOCK;
    }
    return g;
}

static bool is_worth_merging(const struct grouping *lhs, const struct grouping *rhs)
{
    return lhs->has_small_blocks[SUMMED] ||
           ((lhs->has_small_blocks[FREE] || rhs->has_small_blocks[FREE]) &&
            lhs->sizes[FREE].bound >= SHORTEST_SIDE && rhs->sizes[FREE].bound >= SHORTEST_SIDE);
}

static struct ir_value *merged(struct ir_builder *b, struct ir_value *x, const struct grouping *g)
{
    const struct ir_type *type = x->type;
    struct ir_dim dims[IR_MAX_TEXT_RANK];

    for (int d = 0; d < type->rank; d++)
        dims[d] = type->dims[g->order[d]];
    x = ir_build_value(b, IR_TRANSPOSE, 1, &x,
                       ir_tensor_type(b->module, type->element, type->rank, dims));
    ir_set_ints(x->op, IR_ATTR_PERMUTATION, (struct ir_ints){type->rank, g->order});
    return ir_reshape(b, x, GROUP_COUNT, g->sizes);
}

static void merge_in_product(struct ir_builder *b, struct ir_op *op, void *context)
{
    if (op->code != IR_DOT_GENERAL || !ir_is_static(op->operands[0]->type) ||
        !ir_is_static(op->operands[1]->type) || !ir_is_static(op->results[0]->type))
        return;

    const struct ir_type *type = op->results[0]->type;
    struct grouping lhs = grouping_of(op, 0), rhs = grouping_of(op, 1);

    if (!is_worth_merging(&lhs, &rhs))
        return;

    struct ir_dim dims[] = {lhs.sizes[BATCH], lhs.sizes[FREE], rhs.sizes[FREE]};
    const struct ir_type *matrices = ir_tensor_type(b->module, type->element, 3, dims);
    struct ir_value *operands[2];

    operands[0] = merged(b, op->operands[0], &lhs);
    operands[1] = merged(b, op->operands[1], &rhs);

    struct ir_op *product = ir_clone_op(b, op, operands, &matrices);

    ir_set_ints(product, IR_ATTR_LHS_BATCHING_DIMENSIONS, IR_INTS(BATCH));
    ir_set_ints(product, IR_ATTR_RHS_BATCHING_DIMENSIONS, IR_INTS(BATCH));
    ir_set_ints(product, IR_ATTR_LHS_CONTRACTING_DIMENSIONS, IR_INTS(SUMMED));
    ir_set_ints(product, IR_ATTR_RHS_CONTRACTING_DIMENSIONS, IR_INTS(SUMMED));
    ir_replace_op(op, IR_VALUES(ir_reshape(b, product->results[0], type->rank, type->dims)));
}

void merge_dimensions(struct ir_module *module)
{
    ir_rewrite(module->main->body, merge_in_product, NULL);
}
