/* SPDX-License-Identifier: MIT */
/* Creating a function from a module and the descriptions of its arguments, and releasing it. */
#include <stdlib.h>

#include "compiler/module.h"
#include "runtime/arguments.h"
#include "runtime/execution/client.h"
#include "runtime/functions/variant.h"
#include "runtime/shapes.h"

enum {
    DEFAULT_CAPACITY = 64,
    FLAGS_OF_VARIABLES = VTPU_ARGUMENT_UPDATED | VTPU_ARGUMENT_UNALIASED | VTPU_ARGUMENT_FORWARDED,
    KNOWN_FLAGS = VTPU_ARGUMENT_CONSTANT | VTPU_ARGUMENT_VARIABLE | FLAGS_OF_VARIABLES,
};

static vtpu_status *describe(const vtpu_module *module, size_t index, const vtpu_argument *given,
                             struct argument_description *description)
{
    uint64_t size;

    *description = (struct argument_description){
        .flags = given->flags,
        .shape = *vtpu_module_argument_shape(module, index),
        .refined = given->bound != NULL,
        .aliased = module->aliased[index],
        .update = -1,
    };
    if (given->flags & ~(uint32_t)KNOWN_FLAGS)
        return status_new(VTPU_INVALID_ARGUMENT, "its flags %#x are not all known", given->flags);
    if (given->flags & FLAGS_OF_VARIABLES && !(given->flags & VTPU_ARGUMENT_VARIABLE))
        return status_new(VTPU_INVALID_ARGUMENT,
                          "only a variable can be updated, unaliased or forwarded");
    if (given->bound) {
        RETURN_IF_FAILED(vtpu_shape_host_size(given->bound, &size));
        RETURN_IF_FAILED(shape_check_fit(&description->shape, given->bound));
        if (given->bound->dynamic & ~description->shape.dynamic)
            return status_new(VTPU_INVALID_ARGUMENT, "it has a bound for a static dimension");
        description->shape = *given->bound;
    }
    for (int d = 0; d < description->shape.rank; d++)
        description->refined |= description->shape.dims[d] == VTPU_UNBOUNDED;
    return NULL;
}

static vtpu_status *describe_all(vtpu_function *function, const vtpu_function_options *options)
{
    size_t result_count = vtpu_module_result_count(function->module);

    for (size_t i = 0; i < function->argument_count; i++) {
        const vtpu_argument *given =
            i < options->argument_count ? &options->arguments[i] : &(vtpu_argument){0};

        RETURN_IF_FAILED(status_prefix(
            describe(function->module, i, given, &function->arguments[i]), "argument %zu", i));
        function->update_count += (given->flags & VTPU_ARGUMENT_UPDATED) != 0;
    }
    if (function->update_count > result_count)
        return status_new(VTPU_INVALID_ARGUMENT,
                          "%zu variables are updated, but the module has only %zu results",
                          function->update_count, result_count);
    function->result_count = result_count - function->update_count;
    for (size_t i = 0, next = function->result_count; i < function->argument_count; i++)
        if (function->arguments[i].flags & VTPU_ARGUMENT_UPDATED)
            function->arguments[i].update = (int)next++;
    return NULL;
}

vtpu_status *vtpu_function_create(vtpu_client *client, vtpu_module *module,
                                  const vtpu_function_options *options,
                                  vtpu_function **out_function)
{
    vtpu_function_options settled;

    REQUIRE_OUT(out_function);
    REQUIRE(client);
    REQUIRE(module);
    RETURN_IF_FAILED(tagged_read(&settled, sizeof(settled), options));
    if (settled.argument_count)
        REQUIRE(settled.arguments);

    size_t count = vtpu_module_argument_count(module);

    if (settled.argument_count > count)
        return status_new(VTPU_INVALID_ARGUMENT,
                          "%zu arguments are described, but the module has %zu",
                          settled.argument_count, count);

    vtpu_function *function =
        calloc(1, sizeof(*function) + count * sizeof(struct argument_description));

    if (!function)
        return status_out_of_memory();
    function->client = client;
    function->module = module;
    function->argument_count = count;
    function->capacity = settled.cache_capacity ? settled.cache_capacity : DEFAULT_CAPACITY;
    TAILQ_INIT(&function->variants);

    vtpu_status *status = describe_all(function, &settled);

    if (!status)
        status = client_enter(client);
    if (status) {
        free(function);
        return status;
    }
    vtpu_module_retain(module);
    client->references++;
    *out_function = function;
    return client_leave(client, NULL);
}

void vtpu_function_release(vtpu_function *function)
{
    vtpu_client *client = function ? function->client : NULL;

    if (!client_try_enter(client))
        return;
    for (struct variant *variant = TAILQ_FIRST(&function->variants), *next; variant;
         variant = next) {
        next = TAILQ_NEXT(variant, link);
        variant_unref(variant);
    }
    vtpu_module_release(function->module);
    free(function);
    client->references--;
    client_leave(client, NULL);
}

vtpu_status *vtpu_function_get_info(vtpu_function *function, vtpu_function_info *info)
{
    REQUIRE(function);
    REQUIRE(info);
    RETURN_IF_FAILED(client_enter(function->client));
    return client_leave(function->client, tagged_write(info, &function->info, sizeof(*info)));
}

void vtpu_values_release(vtpu_value *values, size_t count)
{
    for (size_t i = 0; values && i < count; i++) {
        if (values[i].kind == VTPU_VALUE_BUFFER)
            vtpu_buffer_release(values[i].buffer);
        if (values[i].kind == VTPU_VALUE_VARIABLE)
            vtpu_variable_release(values[i].variable);
        values[i] = (vtpu_value){0};
    }
}
