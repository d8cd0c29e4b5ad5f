/* SPDX-License-Identifier: MIT */
/*
 * Cores share a reduction by its results, so one with few results would keep only one core busy.
 * This makes it two. The first folds each of several consecutive parts of what is reduced, with no
 * initial value, and the second folds the parts. Shapes alone say whether and where it is cut.
 */
#include "compiler/codegen/plan.h"
#include "compiler/ir/rewrite.h"

enum {
    PARTS = 16,
    LEAST_ELEMENTS = 128 << 10,
    /* More results than these make several blocks, of rows or of columns. */
    FEW_ROWS = 16,
    FEW_COLUMNS = 512,
};

bool reduces_by_instruction(const struct ir_op *op)
{
    enum ir_opcode code = ir_region_combiner(op->regions[0]);

    return op->result_count == 1 && code != IR_OPCODE_COUNT &&
           ir_opcode_is(code, IR_FLAG_COMMUTATIVE);
}

enum vtpu_type reduction_total_type(const struct ir_op *op, int index)
{
    enum vtpu_type element = op->results[index]->type->element;

    /* Halves are summed as f32 and rounded once, as XLA does. */
    return reduces_by_instruction(op) && (element == VTPU_F16 || element == VTPU_BF16) ? VTPU_F32
                                                                                       : element;
}

static bool is_worth_cutting(const struct ir_op *op)
{
    if (op->code != IR_REDUCE || !ir_is_static(op->operands[0]->type))
        return false;

    int64_t elements = ir_element_count(op->operands[0]->type);
    int64_t results = ir_element_count(op->results[0]->type);

    struct ir_ints reduced = ir_ints(op, IR_ATTR_DIMENSIONS);
    /* Of more dimensions, a layout may put any last. */
    bool has_rows = reduced.count == 1 && reduced.at[0] == op->operands[0]->type->rank - 1 &&
                    reduces_by_instruction(op);

    return elements >= LEAST_ELEMENTS && op->operands[0]->type->rank < IR_MAX_RANK &&
           results <= (has_rows ? FEW_ROWS : FEW_COLUMNS);
}

static void cut(struct plan *plan, struct ir_op *op)
{
    struct ir_builder b = ir_builder_before(op);
    const struct ir_type *kept = op->results[0]->type;
    const struct ir_type **types = IR_NEW(plan->module, const struct ir_type *, op->result_count);
    struct ir_dim dims[IR_MAX_RANK] = {ir_static_dim(PARTS)};

    for (int d = 0; d < kept->rank; d++)
        dims[d + 1] = kept->dims[d];
    for (int i = 0; i < op->result_count; i++)
        types[i] = ir_tensor_type(plan->module, reduction_total_type(op, i), kept->rank + 1, dims);

    struct ir_op *first = ir_clone_op(&b, op, NULL, types);

    plan_op(plan, first)->parts = PARTS;
    for (int i = 0; i < op->result_count; i++)
        op->operands[i] = first->results[i];
    ir_set_ints(op, IR_ATTR_DIMENSIONS, IR_INTS(0));
}

static void cut_in_region(struct plan *plan, struct ir_region *region)
{
    IR_FOR_EACH_OP (op, region) {
        if (is_worth_cutting(op))
            cut(plan, op);
        else if ((op->code == IR_WHILE || op->code == IR_CASE) && !plan_op(plan, op)->stripes)
            for (int i = 0; i < op->region_count; i++)
                cut_in_region(plan, op->regions[i]);
    }
}

void plan_parts(struct plan *plan)
{
    cut_in_region(plan, plan->module->main->body);
}
