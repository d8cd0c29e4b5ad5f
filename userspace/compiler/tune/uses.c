/* SPDX-License-Identifier: MIT */
#include "compiler/tune/uses.h"

void visit_uses(struct ir_op *op, use_visitor *visit, void *context)
{
    for (int i = 0; i < op->operand_count; i++)
        visit(context, op, i, op->operands[i]);
    for (int i = 0; op->module->has_size_values && i < op->result_count; i++) {
        const struct ir_type *type = op->results[i]->type;

        for (int d = 0; d < type->rank; d++)
            if (type->dims[d].size && type->dims[d].size != IR_UNKNOWN_SIZE)
                visit(context, op, -1, type->dims[d].size);
    }
    for (int r = 0; r < op->region_count; r++)
        IR_FOR_EACH_OP (inner, op->regions[r])
            visit_uses(inner, visit, context);
}

static bool are_static(int count, struct ir_value *const *values)
{
    for (int i = 0; i < count; i++)
        if (values[i]->type->kind != IR_TYPE_TENSOR || !ir_is_static(values[i]->type))
            return false;
    return true;
}

bool has_static_shapes(const struct ir_op *op)
{
    return are_static(op->operand_count, op->operands) && are_static(op->result_count, op->results);
}

bool makes_view(const struct ir_op *op)
{
    return op && (op->code == IR_WINDOW || op->code == IR_RESHAPE) && op->results[0]->type->rank;
}

struct ir_value *viewed_array(struct ir_value *value)
{
    while (makes_view(value->op))
        value = value->op->operands[0];
    return value;
}

struct ir_value *reshaped_array(struct ir_value *value)
{
    while (ir_defined_by(value, IR_RESHAPE) && has_static_shapes(value->op) &&
           value->op->operands[0]->type->rank)
        value = value->op->operands[0];
    return value;
}

bool has_own_memory(const struct ir_value *value)
{
    return value->type->rank && !makes_view(value->op) && !ir_defined_by(value, IR_CONSTANT) &&
           !ir_defined_by(value, IR_UNDEFINED);
}

bool is_small_part(const struct ir_value *view, const struct ir_value *base)
{
    return ir_element_count(view->type) <= ir_element_count(base->type) / 2;
}

bool would_overwrite(const struct ir_op *op, int operand)
{
    if (operand < 0 || !op->operands[operand]->type->rank)
        return false;
    if (op->code == IR_UPDATE || op->code == IR_ROW_SCATTER)
        return operand == 0;
    if (op->code == IR_WHILE)
        return op->regions[1]->last->operands[operand] != op->operands[operand];
    /* The result of a case is where each branch leaves it. */
    return op->code == IR_RETURN && op->parent->parent && op->parent->parent->code == IR_CASE;
}
