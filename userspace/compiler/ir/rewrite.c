/* SPDX-License-Identifier: MIT */
/* Replacing values, walking a region to rewrite it, and counting uses. */
#include "compiler/ir/rewrite.h"

void ir_replace(struct ir_value *old, struct ir_value *replacement)
{
    if (ir_resolve(replacement) == old)
        return;
    old->replacement = replacement;
    (old->op ? old->op->module : old->region->module)->replacement_count++;
}

void ir_replace_op(struct ir_op *op, struct ir_value *const *replacements)
{
    for (int i = 0; i < op->result_count; i++)
        ir_replace(op->results[i], replacements[i]);
    ir_erase(op);
}

struct ir_value *ir_resolve(struct ir_value *value)
{
    struct ir_value *last = value;

    while (last && last->replacement)
        last = last->replacement;
    /* Points each value of the chain straight at the last, so that the next lookup is short. */
    while (value != last) {
        struct ir_value *next = value->replacement;

        value->replacement = last;
        value = next;
    }
    return last;
}

static const struct ir_type *ir_resolve_type(struct ir_module *module, const struct ir_type *type)
{
    struct ir_dim dims[IR_MAX_RANK];
    bool changed = false;

    for (int d = 0; d < type->rank; d++) {
        dims[d] = (struct ir_dim){type->dims[d].bound, ir_resolve(type->dims[d].size)};
        changed |= dims[d].size != type->dims[d].size;
    }
    return changed ? ir_tensor_type(module, type->element, type->rank, dims) : type;
}

static void resolve_types(struct ir_module *module, int count, struct ir_value **values)
{
    for (int i = 0; module->has_size_values && i < count; i++)
        values[i]->type = ir_resolve_type(module, values[i]->type);
}

void ir_resolve_op(struct ir_op *op)
{
    for (int i = 0; i < op->operand_count; i++)
        op->operands[i] = ir_resolve(op->operands[i]);
    /* An operand's type may name a size that was replaced after the walk passed the operand. */
    resolve_types(op->module, op->operand_count, op->operands);
    resolve_types(op->module, op->result_count, op->results);
}

void ir_resolve_region(struct ir_region *region)
{
    resolve_types(region->module, region->argument_count, region->arguments);
    IR_FOR_EACH_OP (op, region) {
        ir_resolve_op(op);
        for (int r = 0; r < op->region_count; r++)
            ir_resolve_region(op->regions[r]);
    }
}

static void walk(struct ir_region *region, ir_visitor *visit, void *context)
{
    resolve_types(region->module, region->argument_count, region->arguments);
    for (struct ir_op *op = region->first; op;) {
        struct ir_builder b = ir_builder_before(op);
        struct ir_op *before = op->prev;

        ir_resolve_op(op);
        visit(&b, op, context);
        if (!op->parent) {
            while (before && !before->parent)
                before = before->prev;
            op = before ? before->next : region->first;
            continue;
        }
        for (int r = 0; r < op->region_count; r++)
            walk(op->regions[r], visit, context);
        op = op->next;
    }
}

void ir_rewrite(struct ir_region *region, ir_visitor *visit, void *context)
{
    uint64_t before = region->module->replacement_count;

    walk(region, visit, context);
    if (region->module->replacement_count != before)
        ir_resolve_region(region);
}

static void clear_uses(struct ir_region *region)
{
    for (int i = 0; i < region->argument_count; i++)
        region->arguments[i]->uses = 0;
    IR_FOR_EACH_OP (op, region) {
        for (int i = 0; i < op->result_count; i++)
            op->results[i]->uses = 0;
        for (int r = 0; r < op->region_count; r++)
            clear_uses(op->regions[r]);
    }
}

static void count_sizes(int count, struct ir_value *const *values)
{
    for (int i = 0; i < count; i++) {
        for (int d = 0; d < values[i]->type->rank; d++) {
            struct ir_value *size = values[i]->type->dims[d].size;

            if (size && size != IR_UNKNOWN_SIZE)
                size->uses++;
        }
    }
}

static void add_uses(struct ir_region *region)
{
    count_sizes(region->argument_count, region->arguments);
    IR_FOR_EACH_OP (op, region) {
        for (int i = 0; i < op->operand_count; i++)
            op->operands[i]->uses++;
        count_sizes(op->result_count, op->results);
        for (int r = 0; r < op->region_count; r++)
            add_uses(op->regions[r]);
    }
}

void ir_count_uses(struct ir_region *body)
{
    clear_uses(body);
    add_uses(body);
}
