// SPDX-License-Identifier: MIT
// The sim's buffers.
#include "transport/sim.h"

#include <errno.h>
#include <search.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#define PAGE VTPU_HW_PAGE_SIZE

static int compare_handles(const void *a, const void *b)
{
    uint32_t left = ((const struct sim_buffer *)a)->handle;
    uint32_t right = ((const struct sim_buffer *)b)->handle;
    return (left > right) - (left < right);
}

struct sim_buffer *sim_buffer_find(struct sim *sim, const struct transport_memory *memory)
{
    const struct sim_buffer key = {.handle = memory->handle};
    struct sim_buffer **node = tfind(&key, &sim->buffers, compare_handles);
    return node ? *node : NULL;
}

static void give_back_hbm(struct sim_member *member, struct sim_extent extent)
{
    for (uint64_t done = 0; done < extent.size; done += VTPU_HW_MAX_RANGE) {
        uint64_t left = extent.size - done;
        const struct vtpu_hw_command clear = {
            .opcode = VTPU_HW_CMD_CLEAR,
            .range = {extent.start + done, left < VTPU_HW_MAX_RANGE ? left : VTPU_HW_MAX_RANGE},
        };
        sim_chip_command(member, &clear);
    }
    sim_heap_give(&member->heap, extent);
}

void sim_buffer_put(void *argument)
{
    struct sim_buffer *buffer = argument;
    if (--buffer->users)
        return;

    if (buffer->mapped_here)
        sim_pages_free((void *)(uintptr_t)buffer->extents[0].start, buffer->extents[0].size);
    if (!(buffer->flags & DRM_VTPU_BO_HOST) && buffer->context == buffer->member->context) {
        for (size_t i = 0; i < buffer->extent_count; i++)
            give_back_hbm(buffer->member, buffer->extents[i]);
    }
    free(buffer->extents);
    free(buffer);
}

// Makes a buffer that has no extent yet, but room for one.
static int new_buffer(struct sim *sim, uint32_t chip, uint32_t flags, struct sim_buffer **out)
{
    struct sim_member *member;
    int error = sim_chip_find(sim, chip, &member);
    if (error)
        return error;

    struct sim_buffer *buffer = malloc(sizeof *buffer);
    struct sim_extent *extents = malloc(sizeof *extents);
    if (!buffer || !extents) {
        free(buffer);
        free(extents);
        return -ENOMEM;
    }
    *buffer = (struct sim_buffer){
        .users = 1,
        .flags = flags,
        .member = member,
        .context = member->context,
        .extents = extents,
    };
    *out = buffer;
    return 0;
}

// Gives the buffer a handle. If `error` says that it could not be filled, frees it instead.
static int publish(struct sim_buffer *buffer, int error, struct transport_memory *out)
{
    struct sim *sim = buffer->member->sim;
    for (struct sim_buffer **node = NULL; !error && (!node || *node != buffer);) {
        sim->last_handle = sim->last_handle % UINT32_MAX + 1;
        buffer->handle = sim->last_handle;
        node = tsearch(buffer, &sim->buffers, compare_handles);
        error = node ? 0 : -ENOMEM;
    }
    if (error) {
        sim_buffer_put(buffer);
        return error;
    }

    *out = (struct transport_memory){
        .chip = buffer->member->index,
        .handle = buffer->handle,
        .flags = buffer->flags,
        .context = buffer->context,
    };
    for (size_t i = 0; i < buffer->extent_count; i++)
        out->size += buffer->extents[i].size;
    if ((buffer->flags & (DRM_VTPU_BO_HOST | DRM_VTPU_BO_IMPORTED)) == DRM_VTPU_BO_HOST)
        out->host = (void *)(uintptr_t)buffer->extents[0].start;
    return 0;
}

static void set_pages(struct sim_buffer *buffer, void *pages, uint64_t size, bool mapped_here)
{
    buffer->extents[0] = (struct sim_extent){(uintptr_t)pages, size};
    buffer->extent_count = 1;
    buffer->mapped_here = mapped_here;
}

static int fill_from_hbm(struct sim_buffer *buffer, uint64_t size)
{
    struct sim_member *member = buffer->member;
    if (size > member->sim->hbm_size - member->heap.used)
        return -ENOSPC;

    while (size) {
        struct sim_extent *extents =
            reallocarray(buffer->extents, buffer->extent_count + 1, sizeof *extents);
        if (!extents)
            return -ENOMEM;
        buffer->extents = extents;
        int error = sim_heap_take(&member->heap, size, &extents[buffer->extent_count]);
        if (error)
            return error;
        size -= extents[buffer->extent_count++].size;
    }
    return 0;
}

static int fill_from_host(struct sim_buffer *buffer, uint64_t size)
{
    void *pages = size <= SIZE_MAX ? sim_pages_create(size) : NULL;
    if (!pages)
        return -ENOMEM;
    if (size >= VTPU_HW_LARGE_PAGE_SIZE)
        madvise(pages, size, MADV_HUGEPAGE);
    set_pages(buffer, pages, size, true);
    return 0;
}

static uint64_t whole_pages(uint64_t size)
{
    return (size + PAGE - 1) / PAGE * PAGE;
}

int sim_memory_create(struct transport *transport, uint32_t chip, uint64_t size, uint32_t flags,
                      struct transport_memory *out)
{
    *out = (struct transport_memory){0};
    size = whole_pages(size);
    if (!size || flags & ~DRM_VTPU_BO_HOST)
        return -EINVAL;

    SIM_LOCKED(sim, transport);
    struct sim_buffer *buffer;
    int error = new_buffer(sim, chip, flags, &buffer);
    if (error)
        return error;
    return publish(buffer, flags ? fill_from_host(buffer, size) : fill_from_hbm(buffer, size), out);
}

// Tests the caller's pages now. The kernel would refuse to pin a bad page, but on the sim a core
// would touch it and crash the process.
static bool is_accessible(void *pages, uint64_t size, bool write)
{
    int advice = write ? MADV_POPULATE_WRITE : MADV_POPULATE_READ;
    bool can_tell = madvise(NULL, 0, advice) == 0;
    uintptr_t slack = (uintptr_t)pages % (uintptr_t)getpagesize();
    return !can_tell || madvise((char *)pages - slack, size + slack, advice) == 0;
}

int sim_memory_from_user(struct transport *transport, uint32_t chip, void *pages, uint64_t size,
                         uint32_t flags, struct transport_memory *out)
{
    *out = (struct transport_memory){0};
    if (!size || ((uintptr_t)pages | size) % PAGE || flags & ~DRM_VTPU_BO_READ_ONLY)
        return -EINVAL;
    if (size > UINTPTR_MAX - (uintptr_t)pages || !is_accessible(pages, size, !flags))
        return -EFAULT;

    SIM_LOCKED(sim, transport);
    struct sim_buffer *buffer;
    int error = new_buffer(sim, chip, flags | DRM_VTPU_BO_HOST | DRM_VTPU_BO_USER, &buffer);
    if (error)
        return error;
    set_pages(buffer, pages, size, false);
    return publish(buffer, 0, out);
}

static int fill_from_file(struct sim_buffer *buffer, int fd)
{
    struct stat file;
    if (fstat(fd, &file) != 0)
        return -errno;

    uint64_t size = whole_pages((uint64_t)file.st_size);
    void *pages = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (pages == MAP_FAILED && (errno == EACCES || errno == EPERM)) {
        buffer->flags |= DRM_VTPU_BO_READ_ONLY;
        pages = mmap(NULL, size, PROT_READ, MAP_SHARED, fd, 0);
    }
    if (pages == MAP_FAILED)
        return errno == ENOMEM ? -ENOMEM : -EINVAL;
    set_pages(buffer, pages, size, true);
    return 0;
}

int sim_memory_import(struct transport *transport, uint32_t chip, int fd,
                      struct transport_memory *out)
{
    *out = (struct transport_memory){0};
    SIM_LOCKED(sim, transport);
    struct sim_buffer *buffer;
    int error = new_buffer(sim, chip, DRM_VTPU_BO_HOST | DRM_VTPU_BO_IMPORTED, &buffer);
    return error ? error : publish(buffer, fill_from_file(buffer, fd), out);
}

// Only a kernel can make a dma-buf.
int sim_memory_export(struct transport *transport, const struct transport_memory *memory,
                      int *out_fd)
{
    *out_fd = -1;
    return -EOPNOTSUPP;
}

void sim_memory_free(struct transport *transport, struct transport_memory *memory)
{
    SIM_LOCKED(sim, transport);
    struct sim_buffer *buffer = sim_buffer_find(sim, memory);
    if (buffer) {
        tdelete(buffer, &sim->buffers, compare_handles);
        sim_buffer_put(buffer);
    }
    *memory = (struct transport_memory){0};
}
