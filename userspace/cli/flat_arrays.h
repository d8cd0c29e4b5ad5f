// SPDX-License-Identifier: MIT
// An argument or a result of a rank over VTPU_MAX_RANK has a flat shape. Its file has the
// dimensions that the program gives it, and those are in the executable's signature.
#ifndef VTPU_CLI_FLAT_ARRAYS_H
#define VTPU_CLI_FLAT_ARRAYS_H

#include "cli/arrays.h"

#include <vtpu/executable.h>

// The leaves of an executable's arrays, without those of its tokens. NULL if none can be flat.
struct flat_arrays {
    const vtpu_leaf_info **arguments, **results;
};

bool flat_arrays_find(const vtpu_executable *executable, struct flat_arrays *out_arrays);
void flat_arrays_free(struct flat_arrays *arrays);

// Whether the input has the dimensions of that argument, if either is flat. If not, says so.
bool flat_arrays_check_input(const struct flat_arrays *arrays, size_t index,
                             const struct array *input, const char *subject);

// Gives a flat result its dimensions. It fails if the result was put together from parts.
bool flat_arrays_restore_result(const struct flat_arrays *arrays, size_t index,
                                struct array *result);

#endif
