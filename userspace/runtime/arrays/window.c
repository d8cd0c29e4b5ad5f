/* SPDX-License-Identifier: MIT */
#include "runtime/arrays/window.h"

#include <string.h>

#include "runtime/execution/allocate.h"

enum {
    /* Below this, a copy costs less than the four ioctls of pinning. */
    SMALLEST_PINNED = 128 << 10,
    /* If an array spans more than this many times its size, the CPU picks out its elements. */
    SPARSEST_READ = 8,
};

static bool pin(struct chip *chip, const void *data, size_t size, bool read_only, bool unlocks,
                struct window *window)
{
    vtpu_client *client = chip->client;
    size_t offset = (uintptr_t)data % DRM_VTPU_PAGE_SIZE;
    struct transport_memory memory;

    if (unlocks)
        pthread_mutex_unlock(&client->lock);

    int error = TRANSPORT(client, memory_from_user, chip->index, (char *)data - offset,
                          round_up_to(offset + size, DRM_VTPU_PAGE_SIZE),
                          read_only ? DRM_VTPU_BO_READ_ONLY : 0, &memory);

    if (unlocks)
        pthread_mutex_lock(&client->lock);
    if (error || block_adopt(&chip->memory, &memory, read_only ? DRM_VTPU_BIND_READ_ONLY : 0,
                             &window->block))
        return false;
    window->address = window->block->address + offset;
    window->pinned = true;
    return true;
}

bool window_pin_executable(struct chip *chip, vtpu_executable *executable, const void *data,
                           size_t size, struct window *out_window)
{
    *out_window = (struct window){0};
    if (size < SMALLEST_PINNED || !pin(chip, data, size, true, false, out_window))
        return false;
    out_window->block->segment->owner = vtpu_executable_retain(executable);
    return true;
}

/* Whether the window is the array's whole span, gaps included, rather than a dense copy. */
static bool takes_span(const struct strided *array, enum window_use use)
{
    if (use == WINDOW_WRITE)
        return array->suits_dma && array->span == array->size;
    return array->suits_dma && array->span / SPARSEST_READ <= array->size;
}

static void copy_in(const struct window *window, const struct strided *array, void *staging)
{
    if (window->strides)
        memcpy(staging, array->data + array->start, (size_t)array->span);
    else
        strided_gather(array, staging);
}

void window_copy_out(const struct window *window, const struct strided *array)
{
    if (!window->block || window->pinned)
        return;
    if (window->strides)
        memcpy(array->data + array->start, block_host(window->block), (size_t)array->span);
    else
        strided_scatter(array, block_host(window->block));
}

vtpu_status *window_open(struct chip *chip, const struct strided *array, size_t alignment,
                         enum window_use use, struct window *out_window)
{
    bool is_span = takes_span(array, use);
    size_t size = (size_t)(is_span ? array->span : array->size);
    int64_t start = is_span ? array->start : 0;
    bool may_unlock = size >= SMALLEST_PINNED && use != WINDOW_SNAPSHOT;

    *out_window = (struct window){.strides = is_span ? array->dma_strides : NULL};
    if (!size)
        return NULL;
    /* If pinning is refused, as it is beyond RLIMIT_MEMLOCK, the array is copied instead. */
    if (is_span && may_unlock && (uintptr_t)array->data % alignment == 0 &&
        pin(chip, array->data + start, size, use == WINDOW_READ, true, out_window)) {
        out_window->address -= (uint64_t)start;
        return NULL;
    }
    RETURN_IF_FAILED(
        allocate_block(chip, MEMORY_STAGING, size, NULL, "staging", &out_window->block));
    out_window->address = out_window->block->address - (uint64_t)start;
    if (use == WINDOW_WRITE)
        return NULL;

    void *staging = block_host(out_window->block);

    if (may_unlock)
        pthread_mutex_unlock(&chip->client->lock);
    copy_in(out_window, array, staging);
    if (may_unlock)
        pthread_mutex_lock(&chip->client->lock);
    return NULL;
}
