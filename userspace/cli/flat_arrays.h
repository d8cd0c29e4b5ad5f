// SPDX-License-Identifier: MIT
// An argument or a result of a rank over VTPU_MAX_RANK is flat in an executable's signature. Its
// file has the dimensions that the program gives it, and those are in the executable's module.
#ifndef VTPU_CLI_FLAT_ARRAYS_H
#define VTPU_CLI_FLAT_ARRAYS_H

#include "cli/arrays.h"

#include <vtpu/executable.h>

// Gives the executable's module, for the caller to release; or NULL if it can have no flat array.
bool flat_arrays_find(const vtpu_executable *executable, vtpu_module **out_module);

// Whether the input has the dimensions of that argument, if either is flat. If not, says so.
bool flat_arrays_check_input(const vtpu_module *module, size_t index, const struct array *input,
                             const char *subject);

// Gives a flat result its dimensions. It fails if the result was put together from parts.
bool flat_arrays_restore_result(const vtpu_module *module, size_t index, struct array *result);

#endif
