/* SPDX-License-Identifier: MIT */
#include "runtime/functions/variable.h"

#include <stdlib.h>

#include "runtime/arguments.h"
#include "runtime/arrays/array.h"
#include "runtime/arrays/buffer.h"
#include "runtime/execution/client.h"

void variable_set(vtpu_variable *variable, struct array *array)
{
    struct array *old = variable->array;

    variable->array = array_hold(array);
    array_release(old);
}

struct array *variable_value(vtpu_variable *variable)
{
    while (variable->array && variable->array->undone)
        variable_set(variable, variable->array->predecessor);
    return variable->array;
}

vtpu_status *variable_check_type(vtpu_variable *variable, enum vtpu_type type)
{
    const struct array *value = variable_value(variable);

    if (!value || value->shape.type == type)
        return NULL;
    return status_new(VTPU_INVALID_ARGUMENT, "cannot write %s to a variable that holds %s",
                      vtpu_type_name(type), vtpu_type_name(value->shape.type));
}

void variable_unref(vtpu_variable *variable)
{
    if (!variable || --variable->references)
        return;
    array_release(variable->array);
    variable->client->references--;
    free(variable);
}

static vtpu_status *assign(vtpu_variable *variable, const vtpu_buffer *value)
{
    struct array *array = NULL, *own = NULL;

    if (value) {
        RETURN_IF_FAILED(buffer_array(value, variable->client, &array));
        RETURN_IF_FAILED(variable_check_type(variable, array->shape.type));
        /*
         * The variable gets its own alias of the array. The array may be another variable's new
         * value, and undoing that update must not change this variable.
         */
        RETURN_IF_FAILED(array_alias(array, &own));
        array_define(own, array->definition);
    }
    variable_set(variable, own);
    array_release(own);
    return NULL;
}

vtpu_status *vtpu_variable_create(vtpu_client *client, vtpu_buffer *value,
                                  vtpu_variable **out_variable)
{
    REQUIRE_OUT(out_variable);
    REQUIRE(client);
    RETURN_IF_FAILED(client_enter(client));

    vtpu_variable *variable = malloc(sizeof(*variable));

    if (!variable)
        return client_leave(client, status_out_of_memory());
    *variable = (vtpu_variable){.client = client, .references = 1};
    client->references++;

    vtpu_status *status = assign(variable, value);

    if (status)
        variable_unref(variable);
    else
        *out_variable = variable;
    return client_leave(client, status);
}

vtpu_variable *vtpu_variable_retain(vtpu_variable *variable)
{
    if (variable && client_try_enter(variable->client)) {
        variable->references++;
        client_leave(variable->client, NULL);
    }
    return variable;
}

void vtpu_variable_release(vtpu_variable *variable)
{
    vtpu_client *client = variable ? variable->client : NULL;

    if (!client_try_enter(client))
        return;
    variable_unref(variable);
    client_leave(client, NULL);
}

vtpu_status *vtpu_variable_assign(vtpu_variable *variable, vtpu_buffer *value)
{
    REQUIRE(variable);
    RETURN_IF_FAILED(client_enter(variable->client));
    return client_leave(variable->client, assign(variable, value));
}

vtpu_status *vtpu_variable_read(vtpu_variable *variable, vtpu_buffer **out_buffer)
{
    REQUIRE_OUT(out_buffer);
    REQUIRE(variable);
    RETURN_IF_FAILED(client_enter(variable->client));

    struct array *value = variable_value(variable);

    return client_leave(variable->client, value ? buffer_new(value, out_buffer)
                                                : status_new(VTPU_FAILED_PRECONDITION,
                                                             "the variable is uninitialised"));
}

bool vtpu_variable_is_initialized(vtpu_variable *variable)
{
    if (!variable || !client_try_enter(variable->client))
        return false;

    bool initialized = variable_value(variable) != NULL;

    client_leave(variable->client, NULL);
    return initialized;
}
