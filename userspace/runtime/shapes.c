/* SPDX-License-Identifier: MIT */
#include "runtime/shapes.h"

#include <inttypes.h>
#include <stdbool.h>

uint64_t shape_bytes(const vtpu_shape *shape)
{
    uint64_t size = vtpu_type_size(shape->type);

    for (int d = 0; d < shape->rank; d++)
        size *= (uint64_t)shape->dims[d];
    return size;
}

static vtpu_status *misfit(const vtpu_shape *wanted, const vtpu_shape *given, vtpu_status *why)
{
    char texts[2][VTPU_SHAPE_TEXT_SIZE];

    return status_prefix(why, "expected %s, but got %s", vtpu_shape_format(wanted, NULL, texts[0]),
                         vtpu_shape_format(given, NULL, texts[1]));
}

vtpu_status *shape_check_fit(const vtpu_shape *wanted, const vtpu_shape *given)
{
    if (wanted->type != given->type)
        return misfit(wanted, given, status_new(VTPU_INVALID_ARGUMENT, "the element types differ"));
    if (wanted->rank != given->rank)
        return misfit(wanted, given, status_new(VTPU_INVALID_ARGUMENT, "the ranks differ"));
    for (int d = 0; d < wanted->rank; d++) {
        bool bounded = wanted->dynamic >> d & 1, known = !(given->dynamic >> d & 1);
        int64_t size = given->dims[d], limit = wanted->dims[d];

        if (bounded && known && limit >= 0 && size > limit)
            return misfit(wanted, given,
                          status_new(VTPU_INVALID_ARGUMENT,
                                     "dimension %d is %" PRId64 ", over its bound of %" PRId64, d,
                                     size, limit));
        if (!bounded && (known ? size != limit : size < limit))
            return misfit(
                wanted, given,
                status_new(VTPU_INVALID_ARGUMENT, "dimension %d must be %" PRId64, d, limit));
    }
    return NULL;
}

vtpu_status *host_array_check(const vtpu_shape *shape, const void *data, size_t size)
{
    char text[VTPU_SHAPE_TEXT_SIZE];
    uint64_t expected;

    RETURN_IF_FAILED(vtpu_shape_host_size(shape, &expected));
    if (shape->dynamic)
        return status_new(VTPU_INVALID_ARGUMENT, "a host array needs its real sizes, and not %s",
                          vtpu_shape_format(shape, NULL, text));
    if (size != expected)
        return status_new(VTPU_INVALID_ARGUMENT, "%s has %" PRIu64 " bytes, but %zu were given",
                          vtpu_shape_format(shape, NULL, text), expected, size);
    return size && !data ? status_new(VTPU_INVALID_ARGUMENT, "the array's data is NULL") : NULL;
}
