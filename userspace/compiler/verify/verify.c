/* SPDX-License-Identifier: MIT */
/* What holds for every op and function. The other files here have each op's own rules. */
#include "compiler/verify/verify.h"

#include "compiler/verify/checks.h"
#include "support/map.h"

static op_verifier *const verifiers[IR_OPCODE_COUNT] = {
#define IR_OP(code, name, flags, operands, results, regions, types, syntax, verifier, attrs) \
    verify_##verifier,
#include "compiler/ir/ops.def"
#undef IR_OP
};

static void verify_count(const struct ir_op *op, const char *what, int count, int expected)
{
    REQUIRE(op, expected == IR_ANY_COUNT || count == expected, "expected %d %s%s, found %d",
            expected, what, expected == 1 ? "" : "s", count);
}

static void verify_tensors(const struct ir_op *op, const char *what, int count,
                           struct ir_value *const *values)
{
    for (int i = 0; i < count; i++)
        REQUIRE(op, values[i]->type->kind == IR_TYPE_TENSOR, "%s %d is %s, expected a tensor", what,
                i, type_text(op, values[i]->type));
}

/* Limits the integers in the op's attributes, so that sums of a few of them cannot overflow. */
static void verify_magnitudes(const struct ir_op *op)
{
    for (const struct ir_attr *attr = op->attrs; attr; attr = attr->next) {
        if (attr->key == IR_ATTR_OTHER || attr->key == IR_ATTR_CHANNEL_ID ||
            attr->key == IR_ATTR_GROUP_ID ||
            (attr->kind != IR_KIND_INT && attr->kind != IR_KIND_INTS))
            continue;

        struct ir_ints list =
            attr->kind == IR_KIND_INT ? (struct ir_ints){1, &attr->integer} : attr->ints;

        for (int i = 0; i < list.count; i++)
            REQUIRE(op, list.at[i] >= -IR_MAX_ELEMENTS && list.at[i] <= IR_MAX_ELEMENTS,
                    "%s holds %" PRId64 ", and the limit is %" PRId64, attr->name, list.at[i],
                    IR_MAX_ELEMENTS);
    }
}

void verify_op(const struct ir_op *op)
{
    const struct ir_op_info *info = &ir_op_table[op->code];

    verify_count(op, "operand", op->operand_count, info->operands);
    verify_count(op, "result", op->result_count, info->results);
    verify_count(op, "region", op->region_count, info->regions);
    for (int r = 0; r < op->region_count; r++)
        REQUIRE(op, op->regions[r]->last && op->regions[r]->last->code == IR_RETURN,
                "region %d does not end in a return", r);
    if (!(info->flags & IR_FLAG_MIXED)) {
        verify_tensors(op, "operand", op->operand_count, op->operands);
        verify_tensors(op, "result", op->result_count, op->results);
    }
    if (info->types != IR_TYPES_ANY) {
        enum vtpu_type element = (op->operand_count ? op->operands : op->results)[0]->type->element;

        REQUIRE(op, ir_element_is(element, info->types), "it is not defined for %s",
                ir_element_name(element));
    }
    if (!(info->flags & IR_FLAG_INTERNAL))
        verify_magnitudes(op);
    verifiers[op->code](op);
}

struct module_verifier {
    struct map functions;
    bool *in_scope; /* By a value's id. */
};

static const struct ir_function *find_callee(const struct module_verifier *v,
                                             const struct ir_op *op, const char *name)
{
    const struct ir_function *callee = map_find(&v->functions, name, strlen(name));

    REQUIRE(op, callee, "there is no function @%s with a body", name);
    return callee;
}

static void verify_callees(const struct module_verifier *v, const struct ir_op *op)
{
    const struct ir_attr *listed = ir_find_attr(op, IR_ATTR_CALLED_COMPUTATIONS);
    const char *name = ir_callee_name(op);

    for (const struct ir_attr *item = listed ? listed->items : NULL; item; item = item->next)
        find_callee(v, op, item->text);
    if (!name)
        return;

    const struct ir_region *body = find_callee(v, op, name)->body;

    expect_types(op, "the operands", op->operand_count, op->operands, body->argument_count,
                 body->arguments);
    expect_types(op, "the results", op->result_count, op->results, body->last->operand_count,
                 body->last->operands);
}

static void set_in_scope(const struct module_verifier *v, int count, struct ir_value *const *values,
                         bool in_scope)
{
    for (int i = 0; i < count; i++)
        v->in_scope[values[i]->id] = in_scope;
}

static void verify_sizes(const struct module_verifier *v, const struct ir_op *op)
{
    for (int i = 0; i < op->result_count; i++) {
        const struct ir_type *type = result_type(op, i);

        for (int d = 0; d < type->rank; d++) {
            const struct ir_value *size = type->dims[d].size;

            if (!size || size == IR_UNKNOWN_SIZE)
                continue;
            REQUIRE(op,
                    v->in_scope[size->id] || (ir_defined_by(size, IR_SIZE) && size->op->parent &&
                                              size->op->operands[0]->op == op),
                    "the size of result %d's dimension %d is not defined before it", i, d);
            REQUIRE(op, size->type->element == VTPU_S64 && !size->type->rank,
                    "the size of result %d's dimension %d is not an i64 scalar", i, d);
        }
    }
}

static void verify_region(const struct module_verifier *v, const struct ir_region *region)
{
    set_in_scope(v, region->argument_count, region->arguments, true);
    IR_FOR_EACH_OP (op, region) {
        for (int i = 0; i < op->operand_count; i++)
            REQUIRE(op, v->in_scope[op->operands[i]->id], "operand %d is not defined before it", i);
        verify_op(op);
        if (op->code == IR_CUSTOM_CALL || ir_opcode_is(op->code, IR_FLAG_EARLY))
            verify_callees(v, op);
        for (int r = 0; r < op->region_count; r++)
            verify_region(v, op->regions[r]);
        set_in_scope(v, op->result_count, op->results, true);
        verify_sizes(v, op);
    }
    set_in_scope(v, region->argument_count, region->arguments, false);
    IR_FOR_EACH_OP (op, region)
        set_in_scope(v, op->result_count, op->results, false);
}

/* A shape of rank 1 has no place for the sizes of a flat array's dimensions. */
static void verify_flat_is_static(const struct ir_function *main, const struct ir_type *type)
{
    struct ir_module *module = main->body->module;

    if (ir_is_flat_outside(type) && !ir_is_static(type))
        ir_fail_at(module, main->location, VTPU_UNIMPLEMENTED,
                   "an argument or a result of a rank over %d must have a static shape, and one "
                   "is %s",
                   VTPU_MAX_RANK, ir_type_name(module, type));
    for (int i = 0; i < type->member_count; i++)
        verify_flat_is_static(main, type->members[i]);
}

static void verify_entry(const struct ir_function *main)
{
    for (int i = 0; i < main->body->argument_count; i++)
        verify_flat_is_static(main, main->body->arguments[i]->type);
    for (int i = 0; i < main->body->last->operand_count; i++)
        verify_flat_is_static(main, main->body->last->operands[i]->type);
}

void verify_module(struct ir_module *module)
{
    struct module_verifier v = {.in_scope = IR_NEW(module, bool, module->value_count)};

    for (struct ir_function *function = module->functions; function; function = function->next) {
        void **slot = map_slot(module->arena, &v.functions, function->name, strlen(function->name));

        if (*slot)
            ir_fail_at(module, function->location, VTPU_INVALID_ARGUMENT, "@%s is defined twice",
                       function->name);
        *slot = function;
    }
    for (struct ir_function *function = module->functions; function; function = function->next)
        verify_region(&v, function->body);
    if (module->main)
        verify_entry(module->main);
}

void verify_element_counts(const struct ir_region *region)
{
    IR_FOR_EACH_OP (op, region) {
        for (int i = 0; i < op->result_count; i++) {
            const struct ir_type *type = result_type(op, i);

            REQUIRE(op, ir_within_limit(type->rank, type->dims),
                    "it needs an array, %s, that is over the limit of 2^40 elements",
                    type_text(op, type));
        }
        for (int r = 0; r < op->region_count; r++)
            verify_element_counts(op->regions[r]);
    }
}
