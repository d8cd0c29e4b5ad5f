/* SPDX-License-Identifier: MIT */
/* Variables, and the public calls on them. */
#ifndef VTPU_RUNTIME_FUNCTIONS_VARIABLE_H
#define VTPU_RUNTIME_FUNCTIONS_VARIABLE_H

#include "runtime/functions/functions.h"

/* The variable's array, or NULL. This first takes back the updates whose launches were undone. */
struct array *variable_value(vtpu_variable *variable);
/* Has the variable hold `array`, which may be NULL, in place of its old value. */
void variable_set(vtpu_variable *variable, struct array *array);
/* Fails if the variable holds an array of another element type. */
VTPU_MUST_CHECK vtpu_status *variable_check_type(vtpu_variable *variable, enum vtpu_type type);
void variable_unref(vtpu_variable *variable); /* `variable` may be NULL. */

#endif
