/* SPDX-License-Identifier: MIT */
/* Shapes as PJRT has them, which may have more dimensions than the library's. */
#include <inttypes.h>

#include "plugin.h"

static vtpu_status *check_type(int type)
{
    /* The types that follow ours. */
    static const char *const others[] = {
        "f8E5M2",    "f8E4M3FN", "f8E4M3B11FNUZ", "f8E5M2FNUZ", "f8E4M3FNUZ", "int4",
        "uint4",     "token",    "int2",          "uint2",      "f8E4M3",     "f8E3M4",
        "f8E8M0FNU", "f4E2M1FN", "int1",          "uint1",      "f6E2M3FN",   "f6E3M2FN",
    };
    size_t other = (size_t)type - VTPU_C128 - 1;

    if (type < VTPU_PRED)
        return failure(VTPU_INVALID_ARGUMENT, "%d is not an element type", type);
    if (type <= VTPU_C128)
        return NULL;
    if (other < sizeof(others) / sizeof(*others))
        return failure(VTPU_UNIMPLEMENTED, "the element type %s is not supported", others[other]);
    return failure(VTPU_UNIMPLEMENTED, "the element type numbered %d is not supported", type);
}

vtpu_status *shape_read(int type, const int64_t *dims, size_t rank, struct shape *out_shape)
{
    int64_t count = 1; /* as if no dimension were empty */

    *out_shape = (struct shape){(enum vtpu_type)PJRT_TYPE_TOKEN};
    if (type == PJRT_TYPE_TOKEN)
        return NULL;

    vtpu_status *status = check_type(type);

    if (status)
        return status;
    if (rank > MAX_RANK)
        return failure(VTPU_UNIMPLEMENTED, "the array has rank %zu, and the limit is %d", rank,
                       MAX_RANK);
    if (rank && !dims)
        return failure(VTPU_INVALID_ARGUMENT, "the array has rank %zu, but no dimensions", rank);
    *out_shape = (struct shape){(enum vtpu_type)type, rank};
    for (size_t d = 0; d < rank; d++) {
        if (dims[d] < 0)
            return failure(VTPU_INVALID_ARGUMENT, "the array's dimension %zu is %" PRId64, d,
                           dims[d]);
        if (dims[d] > VTPU_MAX_ELEMENTS / count)
            return failure(VTPU_INVALID_ARGUMENT, "the array has over %" PRId64 " elements",
                           VTPU_MAX_ELEMENTS);
        count *= dims[d] ? dims[d] : 1;
        out_shape->dims[d] = dims[d];
    }
    return NULL;
}

static int64_t count_elements(const struct shape *shape)
{
    int64_t count = 1;

    for (size_t d = 0; d < shape->rank; d++)
        count *= shape->dims[d];
    return count;
}

size_t shape_bytes(const struct shape *shape)
{
    return (size_t)count_elements(shape) * vtpu_type_size(shape->type);
}

vtpu_shape shape_in_library(const struct shape *shape)
{
    if (shape->rank > VTPU_MAX_RANK)
        return VTPU_SHAPE(shape->type, count_elements(shape));

    vtpu_shape same = {shape->type, (int32_t)shape->rank};

    memcpy(same.dims, shape->dims, shape->rank * sizeof(*same.dims));
    return same;
}
