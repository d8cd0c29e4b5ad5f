/* SPDX-License-Identifier: MIT */
#include "runtime/arrays/strided.h"

#include <stdlib.h>
#include <string.h>

#include "program/layout.h"
#include "runtime/shapes.h"

#define LARGEST_SPAN (INT64_C(1) << 47)

static vtpu_status *check_dims(const vtpu_shape *shape, const int64_t *dims, size_t rank)
{
    char text[VTPU_SHAPE_TEXT_SIZE];
    int64_t size = (int64_t)vtpu_type_size(shape->type);
    bool is_bad = false;

    if (rank > VTPU_MAX_HOST_RANK)
        return status_new(VTPU_UNIMPLEMENTED, "the host array has rank %zu, and the limit is %d",
                          rank, VTPU_MAX_HOST_RANK);
    for (size_t d = 0; d < rank; d++)
        is_bad |= dims[d] < 0 || __builtin_mul_overflow(size, dims[d], &size);
    if (is_bad || (uint64_t)size != shape_bytes(shape))
        return status_new(VTPU_INVALID_ARGUMENT,
                          "the host array's `dims` do not hold as many elements as %s",
                          vtpu_shape_format(shape, NULL, text));
    return NULL;
}

static void add_dimension(struct strided *array, int64_t size, int64_t stride)
{
    int last = array->rank - 1;

    if (last >= 0 && array->strides[last] == size * stride) {
        array->dims[last] *= size;
        array->strides[last] = stride;
    } else {
        array->dims[array->rank] = size;
        array->strides[array->rank++] = stride;
    }
}

void strided_describe_dense(const vtpu_shape *shape, const void *data, struct strided *out_array)
{
    int64_t size = (int64_t)shape_bytes(shape);

    *out_array = (struct strided){(char *)data, (int64_t)vtpu_type_size(shape->type), size,
                                  .span = size, .suits_dma = true};
}

vtpu_status *strided_describe(const vtpu_shape *shape, const void *data, const int64_t *strides,
                              const int64_t *dims, size_t rank, struct strided *out_array)
{
    int64_t part = (int64_t)vtpu_type_size((enum vtpu_type)shape_plane_type(shape->type));
    struct strided *array = out_array;
    bool is_aligned = true;

    if (rank && !dims)
        return status_new(VTPU_INVALID_ARGUMENT, "the host array has a `rank` but no `dims`");
    if (dims)
        RETURN_IF_FAILED(check_dims(shape, dims, rank));
    strided_describe_dense(shape, data, array);
    if (!strides || !array->size)
        return NULL;

    array->span = array->item;
    for (size_t d = 0; d < (dims ? rank : (size_t)shape->rank); d++) {
        int64_t size = dims ? dims[d] : shape->dims[d], reach;

        if (size == 1)
            continue;
        if (__builtin_mul_overflow(strides[d], size - 1, &reach) || reach > LARGEST_SPAN ||
            reach < -LARGEST_SPAN)
            return status_new(VTPU_INVALID_ARGUMENT, "the stride of dimension %zu is too large", d);
        array->start += reach < 0 ? reach : 0;
        array->span += llabs(reach);
        is_aligned &= strides[d] % part == 0;
        add_dimension(array, size, strides[d]);
    }
    if (array->rank == 1 && array->strides[0] == array->item)
        array->rank = 0;
    if (array->rank) {
        array->suits_dma = is_aligned && !dims;
        array->dma_strides = strides;
    }
    return NULL;
}

bool strided_is_disjoint(const struct strided *array)
{
    for (int d = 0; d < array->rank; d++) {
        int64_t stride = llabs(array->strides[d]), inner = array->item;

        for (int other = 0; other < array->rank; other++)
            if (other != d && llabs(array->strides[other]) <= stride)
                inner += llabs(array->strides[other]) * (array->dims[other] - 1);
        if (stride < inner)
            return false;
    }
    return true;
}

/* This is inlined with a constant `item`, so that each element is one load and one store. */
static inline __attribute__((always_inline)) void copy_items(char *to, int64_t to_step,
                                                             const char *from, int64_t from_step,
                                                             int64_t count, size_t item)
{
    for (int64_t i = 0; i < count; i++)
        memcpy(to + i * to_step, from + i * from_step, item);
}

static void copy_row(char *to, int64_t to_step, const char *from, int64_t from_step, int64_t count,
                     int64_t item)
{
    if (to_step == item && from_step == item)
        memcpy(to, from, (size_t)(count * item));
    else if (item == 1)
        copy_items(to, to_step, from, from_step, count, 1);
    else if (item == 2)
        copy_items(to, to_step, from, from_step, count, 2);
    else if (item == 4)
        copy_items(to, to_step, from, from_step, count, 4);
    else if (item == 8)
        copy_items(to, to_step, from, from_step, count, 8);
    else
        copy_items(to, to_step, from, from_step, count, (size_t)item);
}

static void copy_rows(const struct strided *array, char *dense, bool gathers)
{
    int last = array->rank - 1;
    int64_t item = array->item, index[VTPU_MAX_HOST_RANK] = {0}, offset = 0;
    int64_t count = last < 0 ? array->size / item : array->dims[last];
    int64_t stride = last < 0 ? item : array->strides[last];

    for (int64_t done = 0; done < array->size; done += count * item) {
        if (gathers)
            copy_row(dense + done, item, array->data + offset, stride, count, item);
        else
            copy_row(array->data + offset, stride, dense + done, item, count, item);
        for (int d = last - 1; d >= 0; d--) {
            offset += array->strides[d];
            if (++index[d] < array->dims[d])
                break;
            offset -= array->strides[d] * array->dims[d];
            index[d] = 0;
        }
    }
}

void strided_gather(const struct strided *array, void *dense)
{
    copy_rows(array, dense, true);
}

void strided_scatter(const struct strided *array, const void *dense)
{
    copy_rows(array, (char *)dense, false);
}
