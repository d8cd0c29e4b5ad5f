/* SPDX-License-Identifier: MIT */
#include "runtime/arguments.h"

#include <string.h>

/* A larger `size` is taken to be uninitialised: no later release's structure will be so large. */
#define LARGEST_TAG 4096

static vtpu_status *read_tag(const void *structure, size_t *out_size)
{
    memcpy(out_size, structure, sizeof(*out_size));
    if (*out_size < sizeof(size_t) || *out_size > LARGEST_TAG)
        return status_new(VTPU_INVALID_ARGUMENT,
                          "a structure's `size` is %zu: set it to the sizeof the structure",
                          *out_size);
    return NULL;
}

vtpu_status *tagged_read(void *ours, size_t size, const void *theirs)
{
    size_t their_size;

    memset(ours, 0, size);
    if (!theirs)
        return NULL;
    RETURN_IF_FAILED(read_tag(theirs, &their_size));
    for (size_t i = size; i < their_size; i++)
        if (((const char *)theirs)[i])
            return status_new(VTPU_UNIMPLEMENTED,
                              "an option at byte %zu is set, which this release does not know", i);
    memcpy(ours, theirs, their_size < size ? their_size : size);
    return NULL;
}

vtpu_status *tagged_write(void *theirs, const void *ours, size_t size)
{
    size_t their_size;

    RETURN_IF_FAILED(read_tag(theirs, &their_size));
    memset(theirs, 0, their_size);
    memcpy(theirs, ours, their_size < size ? their_size : size);
    memcpy(theirs, &their_size, sizeof(their_size));
    return NULL;
}
