/* SPDX-License-Identifier: MIT */
#include "compiler/specialize.h"

#include "compiler/ir/rewrite.h"
#include "compiler/module.h"
#include "compiler/optimize.h"
#include "compiler/passes/passes.h"
#include "compiler/signature.h"
#include "program/layout.h"
#include "support/status.h"

struct request {
    const vtpu_compile_options *options;
    const struct argument_binding *bindings;
    struct specialization *out;
};

static bool may_refine(const struct ir_type *type, const vtpu_shape *shape)
{
    if (shape->type != type->element || shape->rank != type->rank)
        return false;
    for (int d = 0; d < type->rank; d++) {
        struct ir_dim dim = type->dims[d];

        if (dim.size ? dim.bound != IR_UNBOUNDED && shape->dims[d] > dim.bound
                     : shape->dims[d] != dim.bound || shape->dynamic >> d & 1)
            return false;
    }
    return true;
}

static void refine(struct signature *s, int index, const vtpu_shape *shape)
{
    struct ir_value *value = s->arguments[index].value;
    vtpu_shape own = module_shape_of(value->type);
    struct ir_dim dims[VTPU_MAX_RANK];
    char came[VTPU_SHAPE_TEXT_SIZE];

    arena_check(s->module->arena,
                status_prefix(vtpu_shape_host_size(shape, &(uint64_t){0}), "argument %d", index));
    if (ir_is_flat_outside(value->type) && shape_equal(shape, &own))
        return;
    if (!may_refine(value->type, shape))
        signature_fail(s, "argument %d: expected %s, got %s", index,
                       ir_type_name(s->module, value->type), vtpu_shape_format(shape, NULL, came));
    for (int d = 0; d < shape->rank; d++)
        dims[d] = (struct ir_dim){shape->dims[d], shape->dynamic >> d & 1 ? IR_UNKNOWN_SIZE : NULL};
    value->type = ir_tensor_type(s->module, shape->type, shape->rank, dims);
}

/* `why` is for the message if the argument has to be donated. */
static void drop_alias(struct signature *s, int index, const char *why)
{
    struct signature_argument *argument = &s->arguments[index];

    if (argument->alias != NO_ALIAS && argument->strength == ALIAS_MUST)
        signature_fail(s, "argument %d must be donated for result %d, and %s", index,
                       argument->alias, why);
    argument->alias = NO_ALIAS;
    argument->is_donor = false;
}

/*
 * Has a variable's new value made in the variable's memory, unless the module already aliases
 * either of them.
 */
static void alias_updates(struct signature *s, const struct argument_binding *bindings)
{
    bool *taken = IR_NEW(s->module, bool, s->result_count);

    for (int i = 0; i < s->argument_count; i++) {
        if (s->arguments[i].alias != NO_ALIAS)
            taken[s->arguments[i].alias] = true;
    }
    for (int i = 0; i < s->argument_count; i++) {
        struct signature_argument *argument = &s->arguments[i];
        int result = bindings[i].update_result;

        if (result < -1 || result >= s->result_count)
            signature_fail(s, "argument %d is updated by result %d, and main has %d", i, result,
                           s->result_count);
        if (result < 0 || (argument->alias == NO_ALIAS
                               ? taken[result]
                               : argument->alias != result || argument->strength == ALIAS_MUST))
            continue;
        taken[result] = true;
        argument->alias = result;
        argument->strength = ALIAS_IF_SAME_SHAPE;
        argument->is_donor = false;
    }
}

/*
 * Merges an argument with the earlier one that it is bound to, unless their types differ. Returns
 * the argument that now stands for it.
 */
static int merge(struct signature *s, const struct argument_binding *bindings, int index)
{
    int first = index;

    while (bindings[first].kind == BIND_SAME_AS && bindings[first].same_as < (size_t)first)
        first = (int)bindings[first].same_as;
    if (bindings[first].kind != BIND_PARAMETER)
        signature_fail(s, "argument %d is not the same as an earlier parameter", index);
    drop_alias(s, first, arena_printf(s->module->arena, "is passed as argument %d too", index));
    drop_alias(s, index, arena_printf(s->module->arena, "is passed as argument %d too", first));
    if (!ir_same_type(s->arguments[first].value->type, s->arguments[index].value->type))
        return index;
    ir_replace(s->arguments[index].value, s->arguments[first].value);
    s->arguments[index].is_removed = true;
    return first;
}

/* Applies an argument's binding. Returns the argument that now stands for it. */
static int bind(struct signature *s, const struct argument_binding *bindings, int index)
{
    const struct argument_binding *binding = &bindings[index];
    struct signature_argument *argument = &s->arguments[index];

    argument->is_variable = binding->forwarded;
    if (binding->no_alias && argument->strength != ALIAS_MUST)
        drop_alias(s, index, "");
    switch (binding->kind) {
    case BIND_SAME_AS:
        return merge(s, bindings, index);
    case BIND_CONSTANT:
        drop_alias(s, index, "is a constant");
        if (!ir_is_static(argument->value->type))
            signature_fail(s, "argument %d is a constant, so it needs a static shape", index);
        signature_fix_argument(s, index, binding->data);
        break;
    case BIND_ABSENT:
        drop_alias(s, index, "has no value");
        argument->is_removed = true;
        break;
    default:
        break;
    }
    return index;
}

static void refuse_reads_of_absent(struct signature *s, const struct argument_binding *bindings)
{
    ir_count_uses(s->module->main->body);
    for (int i = 0; i < s->result_count; i++)
        signature_result_value(s, i)->uses -= s->results[i].is_removed;
    for (int i = 0; i < s->argument_count; i++) {
        if (bindings[i].kind == BIND_ABSENT && s->arguments[i].value->uses)
            ir_fail_at(s->module, s->module->main->location, VTPU_FAILED_PRECONDITION,
                       "argument %d is an uninitialised variable, and the program reads it", i);
    }
}

static struct ir_module *specialize(struct arena *arena, struct ir_module *module, void *context)
{
    const struct request *request = context;
    const struct argument_binding *bindings = request->bindings;
    struct specialization *out = request->out;
    struct pipeline pipeline = pipeline_start(module, request->options);

    pipeline_prepare(&pipeline);

    struct signature s = signature_read(module);
    int *parameter_of = IR_NEW(module, int, s.argument_count);

    for (int i = 0; i < s.argument_count; i++) {
        if (bindings[i].shape)
            refine(&s, i, bindings[i].shape);
    }
    alias_updates(&s, bindings);
    for (int i = 0; i < s.argument_count; i++)
        parameter_of[i] = bind(&s, bindings, i);
    signature_remove_empty_arguments(&s);
    for (int i = 0; i < s.argument_count; i++) {
        if (parameter_of[i] != i)
            parameter_of[i] = parameter_of[parameter_of[i]];
        else
            parameter_of[i] = s.arguments[i].is_removed ? -1 : (int)out->parameter_count++;
    }
    ir_resolve_region(module->main->body);
    pipeline_optimize(&pipeline);
    out->parameter_of = parameter_of;
    out->result_count = (size_t)s.result_count;
    out->results = signature_remove_known_results(&s);
    refuse_reads_of_absent(&s, bindings);
    signature_write(&s);
    remove_dead_code(module);
    return module;
}

vtpu_status *compiler_specialize(const vtpu_module *module, const vtpu_compile_options *options,
                                 const struct argument_binding *bindings,
                                 struct specialization *out)
{
    struct specialization made = {0};

    *out = made;
    RETURN_IF_FAILED(module_create(module, specialize, &(struct request){options, bindings, &made},
                                   &made.module));
    made.module->optimized = true;
    *out = made;
    return NULL;
}
