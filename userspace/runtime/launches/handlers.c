/* SPDX-License-Identifier: MIT */
#include "runtime/launches/handlers.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/shapes.h"

static const char *const kind_names[] = {
    [VTPU_SEND] = "send",
    [VTPU_RECV] = "recv",
    [VTPU_OUTFEED] = "outfeed",
    [VTPU_INFEED] = "infeed",
};

static const vtpu_handler *find(const vtpu_handler *handlers, size_t count,
                                enum vtpu_transfer_kind kind, int64_t channel)
{
    for (size_t i = 0; i < count; i++)
        if (handlers[i].kind == kind && handlers[i].channel == channel)
            return &handlers[i];
    return NULL;
}

vtpu_status *handlers_check(const vtpu_handler *handlers, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (handlers[i].kind < VTPU_SEND || handlers[i].kind > VTPU_INFEED || !handlers[i].handle)
            return status_new(VTPU_INVALID_ARGUMENT, "handler %zu lacks its kind or its function",
                              i);
        if (find(handlers, i, handlers[i].kind, handlers[i].channel))
            return status_new(VTPU_INVALID_ARGUMENT, "%s on channel %" PRId64 " has two handlers",
                              kind_names[handlers[i].kind], handlers[i].channel);
    }
    return NULL;
}

static vtpu_status *check_size(const vtpu_shape *bound, int d, int64_t size)
{
    char text[VTPU_SHAPE_TEXT_SIZE];

    if (bound->dynamic >> d & 1 ? size >= 0 && size <= bound->dims[d] : size == bound->dims[d])
        return NULL;
    return status_new(VTPU_OUT_OF_RANGE, "dimension %d of %s cannot be %" PRId64, d,
                      vtpu_shape_format(bound, NULL, text), size);
}

static vtpu_status *read_sizes(const struct program_staged *staged, const char *staging,
                               vtpu_shape *shape)
{
    for (int d = 0; d < shape->rank; d++) {
        int32_t size;

        if (!(shape->dynamic >> d & 1))
            continue;
        memcpy(&size, staging + staged->sizes_offset + d * sizeof(size), sizeof(size));
        RETURN_IF_FAILED(check_size(&staged->shape, d, size));
        shape->dims[d] = size;
    }
    shape->dynamic = 0;
    return NULL;
}

static vtpu_status *write_sizes(const struct program_staged *staged, char *staging,
                                const vtpu_shape *shape)
{
    for (int d = 0; d < staged->shape.rank; d++) {
        int32_t size = (int32_t)shape->dims[d];

        RETURN_IF_FAILED(check_size(&staged->shape, d, shape->dims[d]));
        if (staged->shape.dynamic)
            memcpy(staging + staged->sizes_offset + d * sizeof(size), &size, sizeof(size));
    }
    return NULL;
}

static vtpu_status *run_handler(const vtpu_handler *handler,
                                const struct program_transfer *transfer, char *staging,
                                vtpu_transfer who)
{
    bool to_host = who.kind == VTPU_SEND || who.kind == VTPU_OUTFEED;
    vtpu_host_array *arrays = who.arrays;

    for (size_t i = 0; i < transfer->array_count; i++) {
        arrays[i].shape = transfer->arrays[i].shape;
        if (to_host)
            RETURN_IF_FAILED(read_sizes(&transfer->arrays[i], staging, &arrays[i].shape));
        arrays[i].data = staging + transfer->arrays[i].offset;
        arrays[i].size = shape_bytes(&arrays[i].shape);
    }
    RETURN_IF_FAILED(handler->handle(handler->context, &who));
    for (size_t i = 0; !to_host && i < transfer->array_count; i++)
        RETURN_IF_FAILED(write_sizes(&transfer->arrays[i], staging, &arrays[i].shape));
    return NULL;
}

vtpu_status *handlers_serve(const vtpu_handler *handlers, size_t count,
                            const struct program_transfer *transfer, char *staging,
                            vtpu_transfer who)
{
    who.kind = (enum vtpu_transfer_kind)transfer->kind;
    who.channel = transfer->channel;
    who.array_count = transfer->array_count;
    who.arrays = calloc(transfer->array_count + 1, sizeof(*who.arrays));

    const vtpu_handler *handler = find(handlers, count, who.kind, who.channel);
    vtpu_status *status = !handler ? status_new(VTPU_NOT_FOUND, "the launch has no handler for it")
                          : who.arrays ? run_handler(handler, transfer, staging, who)
                                       : status_out_of_memory();

    free(who.arrays);
    return status_prefix(status, "chip %u: %s on channel %" PRId64, who.chip, kind_names[who.kind],
                         who.channel);
}
