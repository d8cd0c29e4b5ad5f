/* SPDX-License-Identifier: MIT */
/*
 * Copying a module into another arena. Unlike clone.c this writes nothing to the original, so
 * several threads can copy one module at once.
 */
#include "compiler/ir/rewrite.h"

struct copier {
    struct ir_module *module;
    struct ir_value **copies; /* By the original's id. */
};

static void copy_region(const struct copier *c, const struct ir_region *from, struct ir_region *to)
{
    for (int i = 0; i < from->argument_count; i++)
        c->copies[from->arguments[i]->id] = ir_add_argument(to, from->arguments[i]->type);
    IR_FOR_EACH_OP (op, from) {
        struct ir_op *copy =
            ir_op_create(c->module, op->code, op->operand_count, op->operands, 0, NULL);

        copy->attrs = op->attrs;
        copy->location = op->location;
        if (!copy->location.op_name)
            copy->location.op_name = ir_op_name(op);
        for (int i = 0; i < op->operand_count; i++)
            copy->operands[i] = c->copies[op->operands[i]->id];
        for (int r = 0; r < op->region_count; r++)
            copy_region(c, op->regions[r], ir_add_region(copy, NULL));
        for (int i = 0; i < op->result_count; i++)
            c->copies[op->results[i]->id] = ir_add_result(copy, op->results[i]->type);
        ir_insert(to, NULL, copy);
    }
}

static const struct ir_attr **copy_lists(struct ir_module *module, const struct ir_attr **lists,
                                         int count)
{
    const struct ir_attr **copy = IR_NEW(module, const struct ir_attr *, count);

    for (int i = 0; i < count; i++)
        copy[i] = lists[i];
    return copy;
}

struct ir_module *ir_copy_module(struct arena *arena, const struct ir_module *from)
{
    struct ir_module *module = ARENA_NEW(arena, struct ir_module, 1);
    struct copier copier = {module, ARENA_NEW(arena, struct ir_value *, from->value_count)};
    struct ir_function **link = &module->functions;

    *module = *from;
    module->arena = arena;
    module->value_count = module->op_count = 0;
    for (const struct ir_function *function = from->functions; function;
         function = function->next) {
        struct ir_function *copy = IR_NEW(module, struct ir_function, 1);
        const struct ir_region *body = function->body;

        *copy = *function;
        copy->body = ir_region_create(module);
        copy->argument_attrs = copy_lists(module, function->argument_attrs, body->argument_count);
        copy->result_attrs = copy_lists(module, function->result_attrs, body->last->operand_count);
        copy_region(&copier, body, copy->body);
        if (function == from->main)
            module->main = copy;
        *link = copy;
        link = &copy->next;
    }
    return module;
}
