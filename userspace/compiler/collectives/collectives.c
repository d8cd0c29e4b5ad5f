/* SPDX-License-Identifier: MIT */
/* Lowers each collective op by the functions of algorithms.h, one operand at a time. */
#include "compiler/collectives/collectives.h"

#include "compiler/collectives/algorithms.h"
#include "compiler/collectives/channels.h"

/* Gives the op's result i from x, which is operand i converted to that result's element type. */
typedef struct ir_value *collective(struct ir_builder *b, const struct ir_op *op,
                                    const struct group *group, struct ir_value *x, int i);

static struct ir_value *lower_all_reduce(struct ir_builder *b, const struct ir_op *op,
                                         const struct group *group, struct ir_value *x, int i)
{
    return all_reduce(b, group, op->regions[0], x);
}

static struct ir_value *lower_all_gather(struct ir_builder *b, const struct ir_op *op,
                                         const struct group *group, struct ir_value *x, int i)
{
    return all_gather(b, group, x, (int)ir_int(op, IR_ATTR_ALL_GATHER_DIM), op->results[i]->type);
}

static struct ir_value *lower_reduce_scatter(struct ir_builder *b, const struct ir_op *op,
                                             const struct group *group, struct ir_value *x, int i)
{
    int d = (int)ir_int(op, IR_ATTR_SCATTER_DIMENSION);

    return reduce_scatter(b, group, op->regions[0], x,
                          (struct parts){d, op->results[i]->type->dims[d]});
}

static struct ir_value *lower_all_to_all(struct ir_builder *b, const struct ir_op *op,
                                         const struct group *group, struct ir_value *x, int i)
{
    const struct ir_type *type = op->results[i]->type;
    int split = (int)ir_int(op, IR_ATTR_SPLIT_DIMENSION);
    int concat = (int)ir_int(op, IR_ATTR_CONCAT_DIMENSION);
    struct parts parts = {split, type->dims[split]};

    if (split == concat)
        parts.size = index_dim(index_div(b, array_size(x, split), group->size));
    return all_to_all(b, group, x, parts, concat, type);
}

/*
 * The position of the root for a broadcast's operand i. It is 0, unless the op has_dynamic_root:
 * then an extra last operand lists the roots.
 */
static struct index root_of(struct ir_builder *b, const struct ir_op *op, const struct group *group,
                            int i)
{
    if (op->operand_count == op->result_count)
        return index_constant(0);

    struct ir_value *roots = op->operands[op->result_count];
    struct index root = index_of_scalar(b, array_at(b, roots, 0, index_constant(i)));
    struct index inside = index_clamp(b, root, index_plus(b, group->size, -1));
    struct index fine = index_max(b, group->is_outsider, index_compare(b, IR_EQ, root, inside));
    struct ir_value *values[2];

    values[0] = index_value(b, root);
    values[1] = index_value(b, group->size);
    ir_check(b, index_pred(b, fine),
             "stablehlo.collective_broadcast: the root is {0}, but the group has {1} members", 2,
             values);
    return inside;
}

static struct ir_value *lower_broadcast(struct ir_builder *b, const struct ir_op *op,
                                        const struct group *group, struct ir_value *x, int i)
{
    x = broadcast(b, group, x, root_of(b, op, group, i));
    if (index_is(group->is_outsider, 0))
        return x;
    return ir_select(b, index_pred(b, group->is_outsider), ir_int_like(b, x, 0), x);
}

static collective *const in_groups[IR_OPCODE_COUNT] = {
    [IR_ALL_REDUCE] = lower_all_reduce,          [IR_ALL_GATHER] = lower_all_gather,
    [IR_REDUCE_SCATTER] = lower_reduce_scatter,  [IR_ALL_TO_ALL] = lower_all_to_all,
    [IR_COLLECTIVE_BROADCAST] = lower_broadcast,
};

static void lower_in_groups(struct ir_builder *b, struct ir_op *op)
{
    struct group group = group_of(b, op);

    for (int i = 0; i < op->result_count; i++) {
        const struct ir_type *type = op->results[i]->type;
        struct ir_value *x = ir_convert(b, op->operands[i], type->element);

        if (!ir_is_static(x->type) && group.size.max > 1)
            route_require_same_sizes(b, op, route_ahead(b, &group, index_constant(1)), x);
        ir_replace(op->results[i], ir_element_count(type) ? in_groups[op->code](b, op, &group, x, i)
                                                          : ir_undefined(b, type));
    }
    ir_erase(op);
}

static void lower_permute(struct ir_builder *b, struct ir_op *op)
{
    struct route route = route_of_pairs(b, op);

    route_require_same_sizes(b, op, route, op->operands[0]);
    ir_replace_op(op, IR_VALUES(route_exchange(b, route, op->operands[0])));
}

/* The sends and recvs, which can be lowered only once all of them are known. */
struct channel_ops {
    size_t count, capacity;
    struct ir_op **at;
};

static void note_channel_op(struct channel_ops *ops, struct ir_op *op)
{
    if (ops->count == ops->capacity) {
        struct ir_op **old = ops->at;

        ops->capacity = 2 * ops->capacity + 8;
        ops->at = IR_NEW(op->module, struct ir_op *, ops->capacity);
        for (size_t i = 0; i < ops->count; i++)
            ops->at[i] = old[i];
    }
    ops->at[ops->count++] = op;
}

static void lower_op(struct ir_builder *b, struct ir_op *op, void *channel_ops)
{
    /* Errors name the collective, even if the partitioner gave it another op's location. */
    b->location.op_name = ir_op_name(op);
    if (in_groups[op->code])
        lower_in_groups(b, op);
    else if (op->code == IR_COLLECTIVE_PERMUTE)
        lower_permute(b, op);
    else if (channels_has(op))
        note_channel_op(channel_ops, op);
}

void collectives_lower(struct ir_module *module)
{
    struct channel_ops channel_ops = {0};

    ir_rewrite(module->main->body, lower_op, &channel_ops);
    if (channel_ops.count) {
        channels_lower(channel_ops.at, channel_ops.count);
        ir_resolve_region(module->main->body);
    }
}
