// SPDX-License-Identifier: MIT
// The kernel transport: each function of the table as ioctls on /dev/accel/accelN, through libdrm.
// Next in the life of a launch: kernel/vtpu_submit.c.
#include "transport/kernel.h"

#include "support/status.h"
#include "transport/refusal.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>
#include <xf86drm.h>

// A file has one GEM handle for a dma-buf, however often it is imported, and a single close ends
// it. So handles that have been exported or imported are counted here.
struct shared_handle {
    struct shared_handle *next;
    uint32_t handle;
    uint32_t users;
};

struct kernel_chip {
    // Held for reading across each use of `fd`, and for writing when chip_reopen replaces it.
    pthread_rwlock_t file_lock;
    int fd;
    uint32_t context; // how often `fd` has been replaced
    pthread_mutex_t shared_lock;
    struct shared_handle *shared;
    struct chip_node node; // as first found; a replug keeps only its PCI address
};

struct kernel_transport {
    struct transport base;
    pthread_mutex_t reopen_lock; // serialises chip_reopen, which may then read every `fd`
    struct kernel_chip chips[];
};

static struct kernel_transport *kernel_of(struct transport *transport)
{
    return (struct kernel_transport *)transport;
}

// Holds a chip's file open until the matching leave().
static struct kernel_chip *enter(struct transport *transport, uint32_t index)
{
    struct kernel_chip *chip = &kernel_of(transport)->chips[index];
    pthread_rwlock_rdlock(&chip->file_lock);
    return chip;
}

// As enter(), for a buffer or a queue that was made in `context`. NULL if chip_reopen has replaced
// that context since.
static struct kernel_chip *enter_context(struct transport *transport, uint32_t index,
                                         uint32_t context)
{
    struct kernel_chip *chip = enter(transport, index);
    if (chip->context == context)
        return chip;
    pthread_rwlock_unlock(&chip->file_lock);
    return NULL;
}

static int leave(struct kernel_chip *chip, int result)
{
    pthread_rwlock_unlock(&chip->file_lock);
    return result;
}

// libdrm's calls fail with -1 or a negative errno, depending on the call, and all set errno.
static int checked(int result)
{
    return result ? -errno : 0;
}

static int call(const struct kernel_chip *chip, unsigned long request, void *argument)
{
    return checked(drmIoctl(chip->fd, request, argument));
}

static int call_chip(struct transport *transport, uint32_t index, unsigned long request,
                     void *argument)
{
    struct kernel_chip *chip = enter(transport, index);
    return leave(chip, call(chip, request, argument));
}

static int call_context(struct transport *transport, uint32_t index, uint32_t context,
                        unsigned long request, void *argument)
{
    struct kernel_chip *chip = enter_context(transport, index, context);
    return chip ? leave(chip, call(chip, request, argument)) : -ENODEV;
}

static int kernel_query(struct transport *transport, uint32_t chip, enum drm_vtpu_query_type type,
                        void *out, size_t size)
{
    struct drm_vtpu_query query = {.type = type, .size = (uint32_t)size, .pointer = (uintptr_t)out};
    return call_chip(transport, chip, DRM_IOCTL_VTPU_QUERY, &query);
}

// Memory

// Maps part of the chip's file. A forked child does not inherit the mapping, since that would keep
// the whole context alive.
static int map_file(const struct kernel_chip *chip, uint64_t offset, size_t size, int protection,
                    void **out)
{
    void *mapping = mmap(NULL, size, protection, MAP_SHARED, chip->fd, (off_t)offset);
    if (mapping == MAP_FAILED)
        return -errno;
    madvise(mapping, size, MADV_DONTFORK);
    *out = mapping;
    return 0;
}

static int map_buffer(const struct kernel_chip *chip, struct transport_memory *memory)
{
    struct drm_vtpu_bo_info info = {.handle = memory->handle};
    int error = call(chip, DRM_IOCTL_VTPU_BO_INFO, &info);
    if (error)
        return error;
    return map_file(chip, info.mmap_offset, memory->size, PROT_READ | PROT_WRITE, &memory->host);
}

static int kernel_memory_create(struct transport *transport, uint32_t index, uint64_t size,
                                uint32_t flags, struct transport_memory *out)
{
    struct kernel_chip *chip = enter(transport, index);
    struct drm_vtpu_bo_create create = {.size = size, .flags = flags};
    int error = call(chip, DRM_IOCTL_VTPU_BO_CREATE, &create);
    if (error)
        return leave(chip, error);
    *out = (struct transport_memory){
        .chip = index,
        .handle = create.handle,
        .flags = flags,
        .context = chip->context,
        .size = create.size,
    };
    if (flags & DRM_VTPU_BO_HOST)
        error = map_buffer(chip, out);
    if (error)
        drmCloseBufferHandle(chip->fd, create.handle);
    return leave(chip, error);
}

static int kernel_memory_from_user(struct transport *transport, uint32_t index, void *pages,
                                   uint64_t size, uint32_t flags, struct transport_memory *out)
{
    struct kernel_chip *chip = enter(transport, index);
    struct drm_vtpu_bo_from_user pin = {.pointer = (uintptr_t)pages, .size = size, .flags = flags};
    int error = call(chip, DRM_IOCTL_VTPU_BO_FROM_USER, &pin);
    if (!error)
        *out = (struct transport_memory){
            .chip = index,
            .handle = pin.handle,
            .flags = flags | DRM_VTPU_BO_HOST | DRM_VTPU_BO_USER,
            .context = chip->context,
            .size = size,
            .host = pages,
        };
    return leave(chip, error);
}

// The list's pointer to the handle's entry, or to NULL at the list's end if it has none.
static struct shared_handle **find_shared(struct kernel_chip *chip, uint32_t handle)
{
    struct shared_handle **link = &chip->shared;
    while (*link && (*link)->handle != handle)
        link = &(*link)->next;
    return link;
}

static int start_counting(struct shared_handle **link, uint32_t handle)
{
    *link = malloc(sizeof(**link));
    if (!*link)
        return -ENOMEM;
    **link = (struct shared_handle){.handle = handle, .users = 1};
    return 0;
}

// The caller holds shared_lock.
static void release_handle(struct kernel_chip *chip, uint32_t handle)
{
    struct shared_handle **link = find_shared(chip, handle);
    struct shared_handle *shared = *link;
    if (shared) {
        if (--shared->users)
            return;
        *link = shared->next;
        free(shared);
    }
    drmCloseBufferHandle(chip->fd, handle);
}

// The caller holds shared_lock.
static int import_handle(struct kernel_chip *chip, int fd, struct drm_vtpu_bo_info *info)
{
    int error = checked(drmPrimeFDToHandle(chip->fd, fd, &info->handle));
    if (error)
        return error;
    struct shared_handle **link = find_shared(chip, info->handle);
    if (*link)
        (*link)->users++;
    else
        error = start_counting(link, info->handle);
    if (!error)
        error = call(chip, DRM_IOCTL_VTPU_BO_INFO, info);
    if (error)
        release_handle(chip, info->handle);
    return error;
}

static int kernel_memory_import(struct transport *transport, uint32_t index, int fd,
                                struct transport_memory *out)
{
    struct kernel_chip *chip = enter(transport, index);
    struct drm_vtpu_bo_info info = {0};
    pthread_mutex_lock(&chip->shared_lock);
    int error = import_handle(chip, fd, &info);
    pthread_mutex_unlock(&chip->shared_lock);
    if (!error)
        *out = (struct transport_memory){
            .chip = index,
            .handle = info.handle,
            .flags = info.flags,
            .context = chip->context,
            .size = info.size,
        };
    return leave(chip, error);
}

static int kernel_memory_export(struct transport *transport, const struct transport_memory *memory,
                                int *out_fd)
{
    struct kernel_chip *chip = enter_context(transport, memory->chip, memory->context);
    if (!chip)
        return -ENODEV;
    pthread_mutex_lock(&chip->shared_lock);
    struct shared_handle **link = find_shared(chip, memory->handle);
    int error = *link ? 0 : start_counting(link, memory->handle);
    pthread_mutex_unlock(&chip->shared_lock);
    if (!error)
        error =
            checked(drmPrimeHandleToFD(chip->fd, memory->handle, DRM_CLOEXEC | DRM_RDWR, out_fd));
    return leave(chip, error);
}

static void kernel_memory_free(struct transport *transport, struct transport_memory *memory)
{
    if (memory->host && !(memory->flags & DRM_VTPU_BO_USER))
        munmap(memory->host, memory->size);
    struct kernel_chip *chip = enter_context(transport, memory->chip, memory->context);
    if (chip) {
        pthread_mutex_lock(&chip->shared_lock);
        release_handle(chip, memory->handle);
        pthread_mutex_unlock(&chip->shared_lock);
        leave(chip, 0);
    }
    *memory = (struct transport_memory){0};
}

static int kernel_bind(struct transport *transport, const struct transport_memory *memory,
                       uint64_t address, uint32_t flags)
{
    struct drm_vtpu_bind bind = {
        .address = address, .size = memory->size, .handle = memory->handle, .flags = flags};
    return call_context(transport, memory->chip, memory->context, DRM_IOCTL_VTPU_BIND, &bind);
}

static int kernel_bind_part(struct transport *transport, const struct transport_memory *memory,
                            uint64_t offset, uint64_t size, uint64_t address)
{
    struct drm_vtpu_bind bind = {
        .address = address, .offset = offset, .size = size, .handle = memory->handle};
    return call_context(transport, memory->chip, memory->context, DRM_IOCTL_VTPU_BIND, &bind);
}

static int kernel_unbind_range(struct transport *transport, uint32_t chip, uint32_t context,
                               uint64_t address, uint64_t size)
{
    struct drm_vtpu_unbind unbind = {.address = address, .size = size};
    int error = call_context(transport, chip, context, DRM_IOCTL_VTPU_UNBIND, &unbind);
    return error == -ENODEV ? 0 : error; // A chip that is gone has no bindings to revoke.
}

static int kernel_unbind(struct transport *transport, const struct transport_memory *memory,
                         uint64_t address)
{
    return kernel_unbind_range(transport, memory->chip, memory->context, address, memory->size);
}

// Queues and jobs

static void release_queue(const struct kernel_chip *chip, const struct transport_queue *queue)
{
    struct drm_vtpu_queue_destroy destroy = {.queue = queue->id};
    call(chip, DRM_IOCTL_VTPU_QUEUE_DESTROY, &destroy);
    if (queue->timeline)
        drmSyncobjDestroy(chip->fd, queue->timeline);
}

static int kernel_queue_create(struct transport *transport, uint32_t index,
                               enum drm_vtpu_queue_type type, enum drm_vtpu_priority priority,
                               uint32_t depth, struct transport_queue *out)
{
    struct kernel_chip *chip = enter(transport, index);
    struct drm_vtpu_queue_create create = {.type = type, .priority = priority, .depth = depth};
    int error = call(chip, DRM_IOCTL_VTPU_QUEUE_CREATE, &create);
    if (error)
        return leave(chip, error);
    *out = (struct transport_queue){
        .chip = index,
        .id = create.queue,
        .depth = create.depth,
        .context = chip->context,
        .status_size = create.status_size,
    };
    void *status = NULL;
    if (type == DRM_VTPU_QUEUE_FENCED)
        error = checked(drmSyncobjCreate(chip->fd, 0, &out->timeline));
    if (!error)
        error = map_file(chip, create.status_offset, create.status_size, PROT_READ, &status);
    if (error)
        release_queue(chip, out);
    out->status = status;
    return leave(chip, error);
}

static void kernel_queue_destroy(struct transport *transport, struct transport_queue *queue)
{
    struct kernel_chip *chip = enter_context(transport, queue->chip, queue->context);
    if (chip) {
        release_queue(chip, queue);
        leave(chip, 0);
    }
    munmap((void *)queue->status, queue->status_size);
    *queue = (struct transport_queue){0};
}

static struct drm_vtpu_array array_of(const void *elements, uint32_t count, size_t stride)
{
    return (struct drm_vtpu_array){(uintptr_t)elements, count, (uint32_t)stride};
}

static int submit_job(const struct kernel_chip *chip, struct transport_queue *queue,
                      const struct transport_job *job, const struct drm_vtpu_sync *in_syncs)
{
    struct drm_vtpu_sync out_sync = {.handle = queue->timeline, .point = queue->submitted + 1};
    struct drm_vtpu_submit submit = {
        .queue = queue->id,
        .code = job->code,
        .argument = job->argument,
        .cores = job->cores,
        .time_limit_ms = job->time_limit_ms,
        .deadline_ns = job->deadline_ns,
        .waits = array_of(job->waits, job->wait_count, sizeof(*job->waits)),
        .in_syncs = array_of(in_syncs, job->fence_count, sizeof(*in_syncs)),
        .out_syncs = array_of(&out_sync, queue->timeline ? 1 : 0, sizeof(out_sync)),
    };
    int error = call(chip, DRM_IOCTL_VTPU_SUBMIT, &submit);
    if (!error)
        queue->submitted = submit.seqno;
    return error;
}

// The ioctl takes syncobjs, so each sync_file is put into one for the length of the call.
static int submit_after_fences(const struct kernel_chip *chip, struct transport_queue *queue,
                               const struct transport_job *job)
{
    struct drm_vtpu_sync *syncs = calloc(job->fence_count, sizeof(*syncs));
    if (!syncs)
        return -ENOMEM;
    int error = 0;
    for (uint32_t i = 0; !error && i < job->fence_count; i++) {
        error = checked(drmSyncobjCreate(chip->fd, 0, &syncs[i].handle));
        if (!error)
            error = checked(drmSyncobjImportSyncFile(chip->fd, syncs[i].handle, job->fences[i]));
    }
    if (!error)
        error = submit_job(chip, queue, job, syncs);
    for (uint32_t i = 0; i < job->fence_count && syncs[i].handle; i++)
        drmSyncobjDestroy(chip->fd, syncs[i].handle);
    free(syncs);
    return error;
}

static int kernel_submit(struct transport *transport, struct transport_queue *queue,
                         const struct transport_job *job)
{
    struct kernel_chip *chip = enter_context(transport, queue->chip, queue->context);
    if (!chip)
        return -ENODEV;
    return leave(chip, job->fence_count ? submit_after_fences(chip, queue, job)
                                        : submit_job(chip, queue, job, NULL));
}

static int kernel_wait(struct transport *transport, const struct transport_queue *queue,
                       uint64_t seqno, uint32_t flags, int64_t deadline_ns)
{
    struct drm_vtpu_wait wait = {
        .queue = queue->id, .flags = flags, .seqno = seqno, .deadline_ns = deadline_ns};
    return call_context(transport, queue->chip, queue->context, DRM_IOCTL_VTPU_WAIT, &wait);
}

static int kernel_abort(struct transport *transport, const struct transport_queue *queue,
                        uint64_t seqno)
{
    struct drm_vtpu_job_id job = {.queue = queue->id, .seqno = seqno};
    return call_context(transport, queue->chip, queue->context, DRM_IOCTL_VTPU_ABORT, &job);
}

static int kernel_answer(struct transport *transport, const struct transport_queue *queue,
                         uint64_t call_number, uint64_t value)
{
    struct drm_vtpu_answer answer = {.queue = queue->id, .call = call_number, .value = value};
    return call_context(transport, queue->chip, queue->context, DRM_IOCTL_VTPU_ANSWER, &answer);
}

// Only a binary syncobj can become a sync_file, so the timeline's point is moved to one first.
static int kernel_fence_export(struct transport *transport, const struct transport_queue *queue,
                               uint64_t seqno, int *out_fd)
{
    if (!queue->timeline)
        return -EINVAL;
    struct kernel_chip *chip = enter_context(transport, queue->chip, queue->context);
    if (!chip)
        return -ENODEV;
    uint32_t binary;
    int error = checked(drmSyncobjCreate(chip->fd, 0, &binary));
    if (error)
        return leave(chip, error);
    error = checked(drmSyncobjTransfer(chip->fd, binary, 0, queue->timeline, seqno, 0));
    if (!error)
        error = checked(drmSyncobjExportSyncFile(chip->fd, binary, out_fd));
    drmSyncobjDestroy(chip->fd, binary);
    return leave(chip, error);
}

// The system

// Makes an ioctl that acts on the whole system. Any member's file will do, so this uses the first
// whose chip is still there.
static int call_system(struct transport *transport, unsigned long request, void *argument)
{
    int error = -ENODEV;
    for (uint32_t i = 0; error == -ENODEV && i < transport->chip_count; i++)
        error = call_chip(transport, i, request, argument);
    return error;
}

static int kernel_system_close(struct transport *transport)
{
    return call_system(transport, DRM_IOCTL_VTPU_SYSTEM_CLOSE, &(struct drm_vtpu_system_close){0});
}

static int kernel_system_init(struct transport *transport)
{
    return call_system(transport, DRM_IOCTL_VTPU_SYSTEM_INIT, &(struct drm_vtpu_system_init){0});
}

static int kernel_heartbeat_stop(struct transport *transport)
{
    int result = 0;
    for (uint32_t i = 0; i < transport->chip_count; i++) {
        struct drm_vtpu_heartbeat_stop stop = {0};
        int error = call_chip(transport, i, DRM_IOCTL_VTPU_HEARTBEAT_STOP, &stop);
        if (error && error != -ENODEV)
            result = error;
    }
    return result;
}

static int join_members(struct kernel_transport *kernel)
{
    if (kernel->base.chip_count == 1)
        return 0; // a context starts out as a system of its own
    int32_t fds[TRANSPORT_MAX_CHIPS];
    for (uint32_t i = 0; i < kernel->base.chip_count; i++)
        fds[i] = kernel->chips[i].fd;
    struct drm_vtpu_system_join join = {.fds = (uintptr_t)fds, .count = kernel->base.chip_count};
    return call(&kernel->chips[0], DRM_IOCTL_VTPU_SYSTEM_JOIN, &join);
}

static bool is_gone(struct transport *transport, uint32_t index)
{
    struct drm_vtpu_system_info info;
    return kernel_query(transport, index, DRM_VTPU_QUERY_SYSTEM, &info, sizeof(info)) == -ENODEV;
}

static void close_file(struct kernel_chip *chip)
{
    while (chip->shared) {
        struct shared_handle *shared = chip->shared;
        chip->shared = shared->next;
        free(shared);
    }
    if (chip->fd >= 0)
        close(chip->fd);
}

// Opens a chip that was plugged back in. It is looked up again, since it gets a new accelN while
// files of its old node are open.
static int replace_file(struct kernel_chip *chip)
{
    struct chip_node nodes[TRANSPORT_MAX_CHIPS];
    uint32_t count = chip_nodes_find(nodes);
    uint32_t i = 0;
    while (i < count && nodes[i].chip_index != chip->node.chip_index)
        i++;
    if (i == count)
        return -ENODEV;
    int fd = open(nodes[i].path, O_RDWR | O_CLOEXEC);
    if (fd < 0)
        return -errno;
    pthread_rwlock_wrlock(&chip->file_lock);
    close_file(chip);
    chip->fd = fd;
    chip->context++;
    return leave(chip, 0);
}

static int kernel_chip_reopen(struct transport *transport, uint32_t index)
{
    struct kernel_transport *kernel = kernel_of(transport);
    int error = 0;
    pthread_mutex_lock(&kernel->reopen_lock);
    if (is_gone(transport, index)) {
        error = replace_file(&kernel->chips[index]);
        bool whole = !error;
        for (uint32_t i = 0; whole && i < transport->chip_count; i++)
            whole = !is_gone(transport, i);
        if (whole)
            error = join_members(kernel);
    }
    pthread_mutex_unlock(&kernel->reopen_lock);
    return error;
}

static int kernel_inject_fault(struct transport *transport, uint32_t index,
                               enum transport_fault fault, uint64_t argument)
{
    return chip_node_inject_fault(&kernel_of(transport)->chips[index].node, fault, argument);
}

static void kernel_destroy(struct transport *transport)
{
    struct kernel_transport *kernel = kernel_of(transport);
    for (uint32_t i = 0; i < transport->chip_count; i++) {
        close_file(&kernel->chips[i]);
        pthread_rwlock_destroy(&kernel->chips[i].file_lock);
        pthread_mutex_destroy(&kernel->chips[i].shared_lock);
    }
    pthread_mutex_destroy(&kernel->reopen_lock);
    free(kernel);
}

static const struct transport_ops kernel_ops = {
    .name = "kernel",
    .destroy = kernel_destroy,
    .query = kernel_query,
    .memory_create = kernel_memory_create,
    .memory_from_user = kernel_memory_from_user,
    .memory_import = kernel_memory_import,
    .memory_export = kernel_memory_export,
    .memory_free = kernel_memory_free,
    .bind = kernel_bind,
    .unbind = kernel_unbind,
    .bind_part = kernel_bind_part,
    .unbind_range = kernel_unbind_range,
    .queue_create = kernel_queue_create,
    .queue_destroy = kernel_queue_destroy,
    .submit = kernel_submit,
    .wait = kernel_wait,
    .abort = kernel_abort,
    .answer = kernel_answer,
    .fence_export = kernel_fence_export,
    .system_close = kernel_system_close,
    .system_init = kernel_system_init,
    .heartbeat_stop = kernel_heartbeat_stop,
    .chip_reopen = kernel_chip_reopen,
    .inject_fault = kernel_inject_fault,
};

static struct vtpu_status *open_members(struct kernel_transport *kernel,
                                        const struct chip_node *nodes, uint32_t count)
{
    for (uint32_t i = 0; i < count; i++) {
        struct kernel_chip *chip = &kernel->chips[kernel->base.chip_count++];
        pthread_rwlock_init(&chip->file_lock, NULL);
        pthread_mutex_init(&chip->shared_lock, NULL);
        chip->node = nodes[i];
        chip->fd = open(nodes[i].path, O_RDWR | O_CLOEXEC);
        if (chip->fd < 0)
            return status_new(VTPU_UNAVAILABLE, "cannot open %s: %s", nodes[i].path,
                              refusal_explain_open(errno));
    }
    int error = join_members(kernel);
    if (error)
        return status_new(VTPU_UNAVAILABLE, "cannot join %u chips into one system: %s", count,
                          strerror(-error));
    return NULL;
}

struct vtpu_status *transport_kernel_open(const struct chip_node *nodes, uint32_t count,
                                          struct transport **out_transport)
{
    struct kernel_transport *kernel = calloc(1, sizeof(*kernel) + count * sizeof(kernel->chips[0]));
    if (!kernel)
        return status_out_of_memory();
    kernel->base.ops = &kernel_ops;
    pthread_mutex_init(&kernel->reopen_lock, NULL);
    struct vtpu_status *status = open_members(kernel, nodes, count);
    if (status)
        kernel_destroy(&kernel->base);
    else
        *out_transport = &kernel->base;
    return status;
}
