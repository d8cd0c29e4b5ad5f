/* SPDX-License-Identifier: MIT */
/*
 * The layouts that a client asks for. PJRT is told that an array in the default layout is row-major
 * with no tiles. So a request for that layout gets the default one.
 */
#include <inttypes.h>
#include <stdlib.h>

#include "plugin.h"

/* Checks what every layout must have. `name` is the field that it came in. */
static vtpu_status *check(const struct pjrt_layout *given, const char *name,
                          const struct shape *shape)
{
    uint64_t seen = 0;

    if (given->kind != PJRT_LAYOUT_TILED && given->kind != PJRT_LAYOUT_STRIDES)
        return failure(VTPU_INVALID_ARGUMENT, "%s has the unknown type %d", name, given->kind);
    if (given->rank != shape->rank || (given->rank && !given->order))
        return failure(VTPU_INVALID_ARGUMENT, "%s has %zu dimensions, and the array has %zu", name,
                       given->order ? given->rank : 0, shape->rank);
    if (given->kind == PJRT_LAYOUT_STRIDES)
        return NULL;
    for (size_t i = 0; i < shape->rank; i++)
        if ((uint64_t)given->order[i] < shape->rank)
            seen |= UINT64_C(1) << given->order[i];
    if (seen != (UINT64_C(1) << shape->rank) - 1)
        return failure(VTPU_INVALID_ARGUMENT, "%s does not list each dimension once", name);
    return NULL;
}

bool is_row_major(const int64_t *order, size_t rank)
{
    for (size_t i = 0; i < rank; i++)
        if ((size_t)order[i] != rank - 1 - i)
            return false;
    return true;
}

/* The order, minor to major, that has these strides; the nearest to row-major if several have. */
static bool find_order(const struct shape *shape, const int64_t *strides, int64_t *order)
{
    int64_t step = (int64_t)vtpu_type_size(shape->type);
    bool is_empty = shape_bytes(shape) == 0, placed[MAX_RANK] = {0};

    for (size_t i = 0; i < shape->rank; i++) {
        int64_t d = (int64_t)shape->rank - 1;

        while (d >= 0 && (placed[d] || !(is_empty || shape->dims[d] == 1 || strides[d] == step)))
            d--;
        if (d < 0)
            return false;
        order[i] = d;
        placed[d] = true;
        step *= is_empty ? 1 : shape->dims[d];
    }
    return true;
}

static bool is_tile_side(int64_t side)
{
    return side > 0 && side <= 4096 && (side & (side - 1)) == 0;
}

/* A chip has XLA's T(rows,columns), and T(rows,columns)(packing,1). */
static bool read_tiles(const struct pjrt_layout *given, struct layout *layout)
{
    int64_t *sides = layout->tile_dims;

    if (given->tile_count > 2 || given->rank < 2 || !given->tile_ranks || !given->tile_dims)
        return false;
    sides[2] = sides[3] = 1;
    for (size_t i = 0; i < given->tile_count; i++) {
        if (given->tile_ranks[i] != 2)
            return false;
        sides[2 * i] = given->tile_dims[2 * i];
        sides[2 * i + 1] = given->tile_dims[2 * i + 1];
    }
    layout->tile_count = given->tile_count;
    return is_tile_side(sides[0]) && is_tile_side(sides[1]) && is_tile_side(sides[2]) &&
           sides[2] <= sides[0] && sides[3] == 1;
}

vtpu_status *layout_read(const struct pjrt_layout *given, const struct shape *shape,
                         struct layout **out_layout)
{
    struct layout layout = {0};

    *out_layout = NULL;
    if (!given)
        return NULL;

    vtpu_status *status = check(given, "device_layout", shape);

    if (status)
        return status;
    if (given->kind == PJRT_LAYOUT_STRIDES && !find_order(shape, given->strides, layout.order))
        return failure(VTPU_UNIMPLEMENTED,
                       "device_layout has strides that leave gaps, overlap or run backwards");
    for (size_t i = 0; given->kind == PJRT_LAYOUT_TILED && i < shape->rank; i++)
        layout.order[i] = given->order[i];
    if (given->kind == PJRT_LAYOUT_TILED && given->tile_count && !read_tiles(given, &layout))
        return failure(VTPU_UNIMPLEMENTED,
                       "device_layout has tiles that a chip cannot have: it has T(rows,columns) "
                       "and T(rows,columns)(packing,1), in powers of two up to 4096");
    if (!layout.tile_count && is_row_major(layout.order, shape->rank))
        return NULL;
    if (shape->rank > VTPU_MAX_RANK)
        return failure(VTPU_UNIMPLEMENTED,
                       "device_layout must be row-major with no tiles above rank %d, and the array "
                       "has rank %zu",
                       VTPU_MAX_RANK, shape->rank);
    return layout_copy(&layout, out_layout);
}

vtpu_status *layout_copy(const struct layout *layout, struct layout **out_layout)
{
    *out_layout = layout ? malloc(sizeof(*layout)) : NULL;
    if (*out_layout)
        **out_layout = *layout;
    return layout && !*out_layout ? OUT_OF_MEMORY() : NULL;
}

vtpu_layout layout_on_chip(const struct layout *layout)
{
    vtpu_layout on_chip = {0};

    for (size_t i = 0; i < VTPU_MAX_RANK; i++)
        on_chip.minor_to_major[i] = (uint8_t)layout->order[i];
    if (layout->tile_count) {
        on_chip.tile_rows = (uint32_t)layout->tile_dims[0];
        on_chip.tile_columns = (uint32_t)layout->tile_dims[1];
        on_chip.packing = (uint32_t)layout->tile_dims[2];
    }
    return on_chip;
}

struct pjrt_layout layout_describe(const struct layout *layout, size_t rank)
{
    static const int64_t descending[MAX_RANK] = {31, 30, 29, 28, 27, 26, 25, 24, 23, 22, 21,
                                                 20, 19, 18, 17, 16, 15, 14, 13, 12, 11, 10,
                                                 9,  8,  7,  6,  5,  4,  3,  2,  1,  0};
    static const size_t tile_ranks[] = {2, 2};

    return (struct pjrt_layout){
        .header = {offsetof(struct pjrt_layout, kind) + sizeof(int)},
        .inner_header = {offsetof(struct pjrt_layout, kind) - sizeof(struct pjrt_header)},
        .order = layout ? layout->order : descending + MAX_RANK - rank,
        .rank = rank,
        .tile_dims = layout ? layout->tile_dims : NULL,
        .tile_ranks = tile_ranks,
        .tile_count = layout ? layout->tile_count : 0,
        .kind = PJRT_LAYOUT_TILED,
    };
}

static vtpu_status *measure(const struct shape *shape, const int64_t *strides, size_t *out_span)
{
    int64_t span = (int64_t)vtpu_type_size(shape->type), reach;

    for (size_t d = 0; d < shape->rank; d++)
        if (__builtin_mul_overflow(strides[d], shape->dims[d] - 1, &reach) ||
            (reach < 0 ? __builtin_sub_overflow(span, reach, &span)
                       : __builtin_add_overflow(span, reach, &span)))
            return failure(VTPU_INVALID_ARGUMENT,
                           "host_layout's stride for dimension %zu, %" PRId64 ", is too large", d,
                           strides[d]);
    *out_span = (size_t)span;
    return NULL;
}

vtpu_status *layout_on_host(const struct pjrt_layout *given, const struct buffer *buffer,
                            int64_t out_strides[MAX_RANK], size_t *out_span)
{
    const struct shape *shape = &buffer->shape;
    struct pjrt_layout own = layout_describe(buffer->layout, shape->rank);
    const struct pjrt_layout *layout = given ? given : &own;
    int64_t step = (int64_t)vtpu_type_size(shape->type);
    vtpu_status *status = check(layout, "host_layout", shape);

    *out_span = 0;
    if (!status && given && given->kind == PJRT_LAYOUT_TILED && given->tile_count)
        return failure(VTPU_UNIMPLEMENTED,
                       "host_layout has tiles, which only a chip's arrays have");
    if (status || !shape_bytes(shape))
        return status;
    for (size_t i = 0; i < shape->rank; i++) {
        if (layout->kind == PJRT_LAYOUT_STRIDES) {
            out_strides[i] = layout->strides[i];
        } else {
            out_strides[layout->order[i]] = step;
            step *= shape->dims[layout->order[i]];
        }
    }
    return measure(shape, out_strides, out_span);
}
