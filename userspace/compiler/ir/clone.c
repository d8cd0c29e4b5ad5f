/* SPDX-License-Identifier: MIT */
/*
 * Copying ops and regions. While a region is copied, each of its values points at its copy, so
 * that a copy costs no more than the region's own size.
 */
#include "compiler/ir/rewrite.h"

static struct ir_value *mapped(struct ir_value *value)
{
    value = ir_resolve(value);
    return value && value->copy ? value->copy : value;
}

/*
 * Gives copied values types whose sizes are copies too. Call it once all of an op's results, or all
 * of a region's arguments, have copies, since the type of one may name another as a size.
 */
static void map_types(struct ir_module *module, int count, struct ir_value **values)
{
    for (int i = 0; i < count; i++) {
        const struct ir_type *type = values[i]->type;
        struct ir_dim dims[IR_MAX_RANK];
        bool changed = false;

        for (int d = 0; d < type->rank; d++) {
            dims[d] = (struct ir_dim){type->dims[d].bound, mapped(type->dims[d].size)};
            changed |= dims[d].size != type->dims[d].size;
        }
        if (changed)
            values[i]->type = ir_tensor_type(module, type->element, type->rank, dims);
    }
}

static void forget_copies(struct ir_region *region)
{
    for (int i = 0; i < region->argument_count; i++)
        region->arguments[i]->copy = NULL;
    IR_FOR_EACH_OP (op, region) {
        for (int i = 0; i < op->result_count; i++)
            op->results[i]->copy = NULL;
    }
}

static struct ir_op *copy_op(struct ir_builder *b, const struct ir_op *op,
                             struct ir_value *const *operands,
                             const struct ir_type *const *result_types)
{
    struct ir_op *copy =
        ir_build(b, op->code, op->operand_count, operands ? operands : op->operands,
                 result_types ? op->result_count : 0, result_types);

    copy->attrs = op->attrs;
    copy->location = op->location;
    for (int i = 0; !operands && i < op->operand_count; i++)
        copy->operands[i] = mapped(op->operands[i]);
    for (int r = 0; r < op->region_count; r++)
        ir_add_region(copy, ir_clone_region(op->regions[r]));
    for (int i = 0; i < op->result_count; i++)
        op->results[i]->copy =
            result_types ? copy->results[i] : ir_add_result(copy, op->results[i]->type);
    map_types(b->module, copy->result_count, copy->results);
    return copy;
}

struct ir_op *ir_clone_op(struct ir_builder *b, const struct ir_op *op,
                          struct ir_value *const *operands,
                          const struct ir_type *const *result_types)
{
    struct ir_op *copy = copy_op(b, op, operands, result_types);

    for (int i = 0; i < op->result_count; i++)
        op->results[i]->copy = NULL;
    return copy;
}

struct ir_region *ir_clone_region(struct ir_region *region)
{
    struct ir_region *copy = ir_region_create(region->module);
    struct ir_builder b = {.module = region->module, .region = copy};

    for (int i = 0; i < region->argument_count; i++)
        region->arguments[i]->copy = ir_add_argument(copy, region->arguments[i]->type);
    map_types(b.module, copy->argument_count, copy->arguments);
    IR_FOR_EACH_OP (op, region)
        copy_op(&b, op, NULL, NULL);
    forget_copies(region);
    return copy;
}

void ir_inline_region(struct ir_builder *b, struct ir_region *region,
                      struct ir_value *const *arguments, struct ir_value **out_results)
{
    for (int i = 0; i < region->argument_count; i++)
        region->arguments[i]->copy = arguments[i];
    for (struct ir_op *op = region->first; op != region->last; op = op->next)
        copy_op(b, op, NULL, NULL);
    for (int i = 0; i < region->last->operand_count; i++)
        out_results[i] = mapped(region->last->operands[i]);
    forget_copies(region);
}

static bool are_scalars(int count, struct ir_value *const *values)
{
    for (int i = 0; i < count; i++) {
        if (values[i]->type->kind != IR_TYPE_TENSOR || values[i]->type->rank)
            return false;
    }
    return true;
}

bool ir_region_is_elementwise(const struct ir_region *region)
{
    IR_FOR_EACH_OP (op, region) {
        if (op->code != IR_CONSTANT && op->code != IR_RETURN &&
            !ir_opcode_is(op->code, IR_FLAG_ELEMENTWISE))
            return false;
        if (!are_scalars(op->operand_count, op->operands) ||
            !are_scalars(op->result_count, op->results))
            return false;
    }
    return true;
}

static struct ir_value *with_shape(struct ir_builder *b, struct ir_value *value,
                                   const struct ir_type *shape)
{
    return value->type->rank ? value : ir_splat(b, value, shape);
}

void ir_inline_on_arrays(struct ir_builder *b, struct ir_region *region,
                         struct ir_value *const *arguments, struct ir_value **out_results)
{
    const struct ir_type *shape = ir_scalar_type(b->module, VTPU_PRED);

    for (int i = 0; i < region->argument_count; i++) {
        region->arguments[i]->copy = arguments[i];
        if (!shape->rank)
            shape = arguments[i]->type;
    }
    for (struct ir_op *op = region->first; op != region->last; op = op->next) {
        const struct ir_type *type = op->results[0]->type;
        struct ir_value *operands[3];
        bool on_arrays = false;

        for (int i = 0; i < op->operand_count; i++) {
            operands[i] = mapped(op->operands[i]);
            on_arrays |= operands[i]->type->rank > 0;
        }
        for (int i = 0; on_arrays && i < op->operand_count; i++)
            operands[i] = with_shape(b, operands[i], shape);
        if (on_arrays)
            type = ir_with_element(b->module, shape, type->element);
        copy_op(b, op, operands, &type);
    }
    for (int i = 0; i < region->last->operand_count; i++)
        out_results[i] = with_shape(b, mapped(region->last->operands[i]), shape);
    forget_copies(region);
}

enum ir_opcode ir_region_combiner(const struct ir_region *region)
{
    const struct ir_op *op = region->first;

    if (region->argument_count != 2 || op->next != region->last || op->operand_count != 2 ||
        !ir_opcode_is(op->code, IR_FLAG_ELEMENTWISE) || op->code == IR_COMPARE ||
        region->last->operand_count != 1 || ir_resolve(region->last->operands[0]) != op->results[0])
        return IR_OPCODE_COUNT;

    struct ir_value *x = ir_resolve(op->operands[0]);
    struct ir_value *y = ir_resolve(op->operands[1]);
    bool in_order = x == region->arguments[0] && y == region->arguments[1];
    bool swapped = y == region->arguments[0] && x == region->arguments[1];

    if (in_order || (swapped && ir_opcode_is(op->code, IR_FLAG_COMMUTATIVE)))
        return op->code;
    return IR_OPCODE_COUNT;
}
