/* SPDX-License-Identifier: MIT */
/*
 * Sizes through while and case. A size that may differ from one turn or branch to another becomes
 * one more value of the op, beside the array that it describes.
 */
#include "compiler/dynamic/rules.h"

/* A dimension of a value of a while or a case, whose size the op carries as an extra value. */
struct carried {
    int value, dimension;
    int64_t bound;
};

struct carried_list {
    int count;
    struct carried *at;
};

static struct carried_list no_carried(struct sizer *s)
{
    size_t room = 1;

    for (int i = 0; i < s->op->result_count; i++)
        room += (size_t)s->op->results[i]->type->rank;
    return (struct carried_list){0, IR_NEW(s->b->module, struct carried, room)};
}

/* Appends the carried sizes to a while's or a return's operands, and gives arrays those bounds. */
static void pass_sizes(struct ir_op *op, struct carried_list carried)
{
    struct ir_builder b = ir_builder_before(op);
    int count = op->operand_count;

    if (carried.count == 0)
        return;

    struct ir_value **operands = IR_NEW(op->module, struct ir_value *, count + carried.count);

    for (int i = 0; i < count; i++)
        operands[i] = op->operands[i];
    for (int k = 0; k < carried.count; k++) {
        const struct carried *c = &carried.at[k];
        struct ir_value **x = &operands[c->value];
        struct ir_dim dim = {c->bound, ir_size(&b, (*x)->type->dims[c->dimension])};

        *x = array_slice(&b, *x, c->dimension, index_constant(0), dim, index_constant(1));
        operands[count + k] = dim.size;
    }
    ir_set_operands(op, count + carried.count, operands);
}

/* Points the types of `count` results or arguments at the sizes that follow them. */
static void receive_sizes(struct ir_builder *b, struct ir_value **values, int count,
                          struct carried_list carried)
{
    for (int k = 0; k < carried.count; k++) {
        const struct carried *c = &carried.at[k];

        values[c->value]->type = array_resized_type(b, values[c->value], c->dimension,
                                                    (struct ir_dim){c->bound, values[count + k]});
    }
}

static void add_size_results(struct sizer *s, struct carried_list carried)
{
    int count = s->op->result_count;

    for (int k = 0; k < carried.count; k++)
        ir_add_result(s->op, ir_scalar_type(s->b->module, VTPU_S64));
    receive_sizes(s->b, s->op->results, count, carried);
}

static void size_loop_region(struct sizer *s, struct ir_region *region, struct carried_list carried)
{
    int count = region->argument_count;

    for (int i = 0; i < count; i++)
        region->arguments[i]->type = s->op->operands[i]->type;
    for (int k = 0; k < carried.count; k++)
        ir_add_argument(region, ir_scalar_type(s->b->module, VTPU_S64));
    receive_sizes(s->b, region->arguments, count, carried);
    size_region(s->values, region);
}

/* Makes what the body returns fit the loop's types, which are still as they were declared. */
static void close_loop(struct sizer *s, struct ir_op *end)
{
    struct ir_builder b = ir_builder_before(end);
    struct sizer inner = {s->values, s->op, &b};

    b.location = s->op->location;
    for (int i = 0; i < end->operand_count; i++) {
        const struct ir_type *declared = s->op->results[i]->type;
        struct ir_dim dims[IR_MAX_RANK];

        if (declared->rank == 0)
            continue;
        for (int d = 0; d < declared->rank; d++) {
            struct index size = sizer_size(s, end->operands[i]->type->dims[d]);

            if (declared->dims[d].bound != IR_UNBOUNDED) {
                dims[d] = sizer_declared_dim(&inner, size, declared->dims[d], d);
                continue;
            }
            dims[d] = s->op->operands[i]->type->dims[d];
            SIZER_COMPARE(&inner, sizer_size(s, dims[d]), IR_EQ, size,
                          "the size of dimension %d of value %d changes from {0} to {1}, which "
                          "only one with #stablehlo.bounds in the loop's type may do",
                          d, i);
        }
        end->operands[i] = array_crop(&b, end->operands[i], dims);
    }
}

/* A carried size that the body only hands on is the one that the loop began with. */
static void forward_steady_sizes(struct ir_op *loop, int count)
{
    const struct ir_region *body = loop->regions[1];

    for (int i = count; i < loop->result_count; i++) {
        if (ir_resolve(body->last->operands[i]) != body->arguments[i])
            continue;
        ir_replace(loop->regions[0]->arguments[i], loop->operands[i]);
        ir_replace(body->arguments[i], loop->operands[i]);
        ir_replace(loop->results[i], loop->operands[i]);
    }
}

/*
 * A dimension with a bound in the loop's type may change within it. One with none, which is how
 * jax.export writes them, has no room to grow into and keeps the size that it came with.
 */
void size_while(struct sizer *s)
{
    struct ir_op *op = s->op;
    int count = op->result_count;
    struct carried_list carried = no_carried(s);

    for (int i = 0; i < count; i++) {
        const struct ir_type *declared = op->results[i]->type;

        op->operands[i] = sizer_conform(s, op->operands[i], declared);
        for (int d = 0; d < declared->rank; d++)
            if (declared->dims[d].size && declared->dims[d].bound != IR_UNBOUNDED)
                carried.at[carried.count++] = (struct carried){i, d, declared->dims[d].bound};
    }
    pass_sizes(op, carried);
    size_loop_region(s, op->regions[0], carried);
    size_loop_region(s, op->regions[1], carried);
    close_loop(s, op->regions[1]->last);
    pass_sizes(op->regions[1]->last, carried);
    for (int i = 0; i < count; i++)
        op->results[i]->type = op->operands[i]->type;
    add_size_results(s, carried);
    forward_steady_sizes(op, count);
}

/*
 * Whether every branch gives the dimension the same size value, which must then be defined outside
 * them.
 */
static bool branches_agree(const struct ir_op *op, int value, int dimension, int64_t *out_bound)
{
    struct ir_dim first = op->regions[0]->last->operands[value]->type->dims[dimension];
    bool same = op->region_count > 1 || !first.size;

    *out_bound = 0;
    for (int r = 0; r < op->region_count; r++) {
        struct ir_dim dim = op->regions[r]->last->operands[value]->type->dims[dimension];

        same &= ir_same_dim(dim, first);
        if (dim.bound > *out_bound)
            *out_bound = dim.bound;
    }
    return same;
}

void size_case(struct sizer *s)
{
    struct ir_op *op = s->op;
    struct carried_list carried = no_carried(s);

    for (int r = 0; r < op->region_count; r++) {
        struct ir_op *end = op->regions[r]->last;
        struct ir_builder b = ir_builder_before(end);
        struct sizer inner = {s->values, op, &b};

        size_region(s->values, op->regions[r]);
        for (int i = 0; i < op->result_count; i++)
            end->operands[i] = sizer_conform(&inner, end->operands[i], op->results[i]->type);
    }
    for (int i = 0; i < op->result_count; i++) {
        int64_t bound;

        op->results[i]->type = op->regions[0]->last->operands[i]->type;
        for (int d = 0; d < op->results[i]->type->rank; d++)
            if (!branches_agree(op, i, d, &bound))
                carried.at[carried.count++] = (struct carried){i, d, bound};
    }
    for (int r = 0; r < op->region_count; r++)
        pass_sizes(op->regions[r]->last, carried);
    add_size_results(s, carried);
}
