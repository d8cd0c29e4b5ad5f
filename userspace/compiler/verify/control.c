/* SPDX-License-Identifier: MIT */
/* The rules of control flow, calls and tuples. */
#include "compiler/verify/checks.h"

void verify_while(const struct ir_op *op)
{
    const struct ir_region *condition = op->regions[0];
    const struct ir_region *body = op->regions[1];
    const struct ir_op *test = condition->last;
    int count = op->operand_count;

    expect_types(op, "the results", op->result_count, op->results, count, op->operands);
    expect_types(op, "the condition's arguments", condition->argument_count, condition->arguments,
                 count, op->operands);
    expect_types(op, "the body's arguments", body->argument_count, body->arguments, count,
                 op->operands);
    expect_types(op, "the body's results", body->last->operand_count, body->last->operands, count,
                 op->operands);
    REQUIRE(op,
            test->operand_count == 1 &&
                ir_same_type(operand_type(test, 0), ir_scalar_type(op->module, VTPU_PRED)),
            "the condition must give one tensor<i1>");
}

void verify_case(const struct ir_op *op)
{
    expect_scalar_operand(op, 0, op->code == IR_IF ? VTPU_PRED : VTPU_S32);
    REQUIRE(op, op->region_count > 0, "it needs a branch");
    for (int r = 0; r < op->region_count; r++) {
        const struct ir_op *end = op->regions[r]->last;

        REQUIRE(op, !op->regions[r]->argument_count, "branch %d may not have arguments", r);
        expect_types(end, "the branch's results", end->operand_count, end->operands,
                     op->result_count, op->results);
    }
}

void verify_return(const struct ir_op *op)
{
    REQUIRE(op, !op->next, "it must be the last op of its region");
}

/* verify_module() compares the op with its callee. */
void verify_call(const struct ir_op *op)
{
    if (op->region_count)
        ir_fail(op, VTPU_UNIMPLEMENTED, "a composite with regions is not supported");
}

/*
 * Checks what all custom calls share. verify_target() checks the rest, just before the call is
 * lowered.
 */
void verify_custom_call(const struct ir_op *op)
{
    const struct ir_attr *called = ir_find_attr(op, IR_ATTR_CALLED_COMPUTATIONS);

    REQUIRE(op, !called || called->kind == IR_KIND_LIST, "called_computations must be a list");
    for (const struct ir_attr *item = called ? called->items : NULL; item; item = item->next)
        REQUIRE(op, item->kind == IR_KIND_SYMBOL, "called_computations must name functions");
}

void verify_tuple(const struct ir_op *op)
{
    const struct ir_type *tuple = result_type(op, 0);

    REQUIRE(op, tuple->kind == IR_TYPE_TUPLE && tuple->member_count == op->operand_count,
            "the result is %s, expected a tuple of %d", type_text(op, tuple), op->operand_count);
    for (int i = 0; i < op->operand_count; i++)
        REQUIRE(op, types_agree(operand_type(op, i), tuple->members[i]),
                "operand %d is %s, expected %s", i, type_text(op, operand_type(op, i)),
                type_text(op, tuple->members[i]));
}

void verify_get_tuple_element(const struct ir_op *op)
{
    const struct ir_type *tuple = operand_type(op, 0);
    int64_t index = ir_int(op, IR_ATTR_INDEX);

    REQUIRE(op, index >= 0 && index < tuple->member_count, "%s has no member %" PRId64,
            type_text(op, tuple), index);
    REQUIRE(op, types_agree(result_type(op, 0), tuple->members[index]),
            "the result is %s, expected %s", type_text(op, result_type(op, 0)),
            type_text(op, tuple->members[index]));
}

void verify_optimization_barrier(const struct ir_op *op)
{
    expect_types(op, "the results", op->result_count, op->results, op->operand_count, op->operands);
}

/*
 * Inside a manual computation, each array is one chip's part. The partitioner checks its sizes
 * against the shardings.
 */
static void expect_parts(const struct ir_op *op, const char *what, int count,
                         struct ir_value *const *parts, int whole_count,
                         struct ir_value *const *wholes)
{
    REQUIRE(op, count == whole_count, "the region has %d %ss, expected %d", count, what,
            whole_count);
    for (int i = 0; i < count; i++) {
        const struct ir_type *part = parts[i]->type;
        const struct ir_type *whole = wholes[i]->type;

        REQUIRE(op,
                part->kind != IR_TYPE_TUPLE && part->kind == whole->kind &&
                    part->element == whole->element && part->rank == whole->rank,
                "the region's %s %d is %s, which is no part of %s", what, i, type_text(op, part),
                type_text(op, whole));
    }
}

void verify_manual_computation(const struct ir_op *op)
{
    const struct ir_region *region = op->regions[0];

    expect_parts(op, "argument", region->argument_count, region->arguments, op->operand_count,
                 op->operands);
    expect_parts(op, "result", region->last->operand_count, region->last->operands,
                 op->result_count, op->results);
}

void verify_named_computation(const struct ir_op *op)
{
    const struct ir_region *region = op->regions[0];

    expect_types(op, "the region's arguments", region->argument_count, region->arguments,
                 op->operand_count, op->operands);
    expect_types(op, "the results", op->result_count, op->results, region->last->operand_count,
                 region->last->operands);
}

/* The op is defined by what the normalising pass turns it into, and that is what is verified. */
void verify_by_expansion(const struct ir_op *op)
{
}
