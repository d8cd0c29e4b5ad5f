// SPDX-License-Identifier: MIT
#include "cli/flat_arrays.h"

#include "cli/messages.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>

// Reading a module takes far longer than looking for the 2x2x2... of such a type in it.
static bool has_long_shape(const char *text)
{
    int sizes = 0;
    for (; *text && sizes <= VTPU_MAX_RANK; text++)
        sizes = *text == 'x' ? sizes + 1 : isdigit((unsigned char)*text) ? sizes : 0;
    return sizes > VTPU_MAX_RANK;
}

bool flat_arrays_find(const vtpu_executable *executable, vtpu_module **out_module)
{
    size_t size;
    const char *text = vtpu_executable_module_brief(executable, &size);
    *out_module = NULL;
    return !has_long_shape(text) ||
           succeeded(vtpu_module_parse(text, size, "the executable's module", out_module));
}

bool flat_arrays_check_input(const vtpu_module *module, size_t index, const struct array *input,
                             const char *subject)
{
    int64_t dims[VTPU_MODULE_MAX_RANK];
    size_t rank = vtpu_module_argument_dims(module, index, dims);
    if (rank <= VTPU_MAX_RANK)
        return input->rank <= VTPU_MAX_RANK ||
               fail("%s has rank %zu, and the program expects a lower one", subject, input->rank);
    if (input->rank != rank)
        return fail("%s has rank %zu, and the program expects %zu", subject, input->rank, rank);
    for (size_t d = 0; d < rank; d++)
        if (input->dims[d] != dims[d])
            return fail("%s has size %" PRId64 " in dimension %zu, and the program expects %" PRId64
                        "; no layout divides an array of a rank over %d",
                        subject, input->dims[d], d, dims[d], VTPU_MAX_RANK);
    return true;
}

bool flat_arrays_restore_result(const vtpu_module *module, size_t index, struct array *result)
{
    if (vtpu_module_result_dims(module, index, NULL) <= VTPU_MAX_RANK)
        return true;
    if (result->shape.dims[0] != vtpu_module_result_shape(module, index)->dims[0])
        return fail("result %zu: no layout divides an array of a rank over %d", index,
                    VTPU_MAX_RANK);
    result->rank = vtpu_module_result_dims(module, index, result->dims);
    return true;
}
