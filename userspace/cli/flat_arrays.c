// SPDX-License-Identifier: MIT
#include "cli/flat_arrays.h"

#include "cli/messages.h"
#include "program/executable.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static const vtpu_leaf_info **without_tokens(const vtpu_leaf_info *const *leaves, size_t count)
{
    const vtpu_leaf_info **arrays = calloc(count + 1, sizeof(*arrays));
    for (size_t i = 0, kept = 0; arrays && i < count; i++)
        if (leaves[i]->shape)
            arrays[kept++] = leaves[i];
    return arrays;
}

bool flat_arrays_find(const vtpu_executable *executable, struct flat_arrays *out_arrays)
{
    const vtpu_signature *signature;
    // Release 0.1.0 saved no leaves, and had no flat arrays either.
    if (!executable->contents.leaves.count)
        return true;
    if (!succeeded(vtpu_executable_signature(executable, &signature)))
        return false;
    out_arrays->arguments = without_tokens(signature->arguments, signature->argument_count);
    out_arrays->results = without_tokens(signature->results, signature->result_count);
    return (out_arrays->arguments && out_arrays->results) || fail("out of host memory");
}

void flat_arrays_free(struct flat_arrays *arrays)
{
    free(arrays->arguments);
    free(arrays->results);
}

bool flat_arrays_check_input(const struct flat_arrays *arrays, size_t index,
                             const struct array *input, const char *subject)
{
    const vtpu_leaf_info *leaf = arrays->arguments ? arrays->arguments[index] : NULL;
    size_t rank = leaf ? leaf->rank : 0;
    if (rank <= VTPU_MAX_RANK)
        return input->rank <= VTPU_MAX_RANK ||
               fail("%s has rank %zu, and the program expects a lower one", subject, input->rank);
    if (input->rank != rank)
        return fail("%s has rank %zu, and the program expects %zu", subject, input->rank, rank);
    for (size_t d = 0; d < rank; d++)
        if (input->dims[d] != leaf->dims[d])
            return fail("%s has size %" PRId64 " in dimension %zu, and the program expects %" PRId64
                        "; no layout divides an array of a rank over %d",
                        subject, input->dims[d], d, leaf->dims[d], VTPU_MAX_RANK);
    return true;
}

bool flat_arrays_restore_result(const struct flat_arrays *arrays, size_t index,
                                struct array *result)
{
    const vtpu_leaf_info *leaf = arrays->results ? arrays->results[index] : NULL;
    if (!leaf || leaf->rank <= VTPU_MAX_RANK)
        return true;
    if (result->shape.dims[0] != leaf->shape->dims[0])
        return fail("result %zu: no layout divides an array of a rank over %d", index,
                    VTPU_MAX_RANK);
    result->rank = leaf->rank;
    memcpy(result->dims, leaf->dims, leaf->rank * sizeof(*leaf->dims));
    return true;
}
