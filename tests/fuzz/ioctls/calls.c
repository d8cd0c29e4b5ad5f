// SPDX-License-Identifier: MIT
// One valid form of each thing that a process can do with a chip's file.
#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "../../chip/code.h"
#include "worker.h"

// On the chip: the programs, a page for them to work on, and places for other bindings.
#define CODE 0x10000
#define DATA 0x20000
#define PLACES 0x40000000ULL
#define PLACE_SIZE (4 * MIB)
#define PROGRAM_WORDS 32

#define PICK(array) ((array)[below(caller, sizeof(array) / sizeof *(array))])
#define FILE_OF(caller) (&(caller)->worker->files[(caller)->file_index])
#define FD_OF(caller) (FIRST_FILE_FD + (int)(caller)->file_index)

static const uint32_t PROGRAMS[][PROGRAM_WORDS] = {
    {HALT},
    {BARRIER, STORE(CORE, K(DATA), K(8)), HALT},
    {COUNT(R(4), K(20000), BARRIER), HALT},
    {OP(TRAP, K(1), K(2), K(3))},
    // From here on they can hold up their queue, or close their system.
    {OP(HOST_CALL, R(4), K(1), K(2), K(3)), HALT},
    {SPIN},
    {STORE(CORE, ARGUMENT, K(0)), HALT},
    {OP(WAIT, K(0), K(DATA), K(1)), HALT},
    {OP(PUSH, K(1), ARGUMENT, K(DATA), K(PAGE)), OP(SIGNAL, K(1), K(DATA), K(1)), HALT},
};
#define HARMLESS_PROGRAMS 4

void calls_load_programs(void *page)
{
    memcpy(page, PROGRAMS, sizeof PROGRAMS);
}

static uint64_t some_size(struct caller *caller)
{
    static const uint64_t sizes[] = {PAGE, PAGE, 3 * PAGE, 16 * PAGE, 2 * MIB + PAGE};
    return PICK(sizes);
}

static uint64_t some_place(struct caller *caller)
{
    return PLACES + below(caller, 8) * PLACE_SIZE - below(caller, 2) * PAGE;
}

static struct drm_vtpu_job_id some_job(struct caller *caller)
{
    struct known_queue *queue = &PICK(FILE_OF(caller)->queues);
    return (struct drm_vtpu_job_id){.queue = queue->id, .seqno = queue->seqno - below(caller, 2)};
}

// Makes `fd` one of the numbers from `first` on.
static void keep_fd(struct caller *caller, int fd, int first)
{
    dup2(fd, first + (int)below(caller, POOL));
    close(fd);
}

static void query(struct caller *caller)
{
    call(caller, DRM_IOCTL_VTPU_QUERY,
         &(struct drm_vtpu_query){below(caller, 5), below(caller, 128),
                                  (uintptr_t)caller->worker->scratch});
}

static void create_buffer(struct caller *caller)
{
    struct drm_vtpu_bo_create create = {some_size(caller), below(caller, 2)};
    if (call(caller, DRM_IOCTL_VTPU_BO_CREATE, &create))
        PICK(FILE_OF(caller)->buffers) = create.handle;
}

static void pin_pages(struct caller *caller)
{
    struct drm_vtpu_bo_from_user user = {(uintptr_t)caller->worker->scratch, some_size(caller),
                                         below(caller, 2) * DRM_VTPU_BO_READ_ONLY};
    if (call(caller, DRM_IOCTL_VTPU_BO_FROM_USER, &user))
        PICK(FILE_OF(caller)->buffers) = user.handle;
}

static void close_buffer(struct caller *caller)
{
    call(caller, DRM_IOCTL_GEM_CLOSE, &(struct drm_gem_close){PICK(FILE_OF(caller)->buffers)});
}

// The mapping lives across another call, which may take away what is behind it.
static void map_buffer(struct caller *caller)
{
    struct drm_vtpu_bo_info info = {.handle = PICK(FILE_OF(caller)->buffers)};
    if (!call(caller, DRM_IOCTL_VTPU_BO_INFO, &info))
        return;
    bool by_dma_buf = !below(caller, 4);
    volatile char *pages =
        mmap(NULL, info.size, PROT_READ | PROT_WRITE, MAP_SHARED,
             by_dma_buf ? FIRST_DMA_BUF_FD + (int)below(caller, POOL) : FD_OF(caller),
             by_dma_buf ? 0 : (off_t)info.mmap_offset);
    if (pages == MAP_FAILED)
        return;
    pages[0]++;
    calls_make_one(caller);
    pages[below(caller, info.size < PLACE_SIZE ? info.size : PLACE_SIZE)]++;
    munmap((void *)pages, info.size);
}

static void share_buffer(struct caller *caller)
{
    struct drm_prime_handle prime = {PICK(FILE_OF(caller)->buffers), DRM_RDWR};
    if (call(caller, DRM_IOCTL_PRIME_HANDLE_TO_FD, &prime))
        keep_fd(caller, prime.fd, FIRST_DMA_BUF_FD);
}

static void import_buffer(struct caller *caller)
{
    struct drm_prime_handle prime = {.fd = FIRST_DMA_BUF_FD + (int)below(caller, POOL)};
    if (call(caller, DRM_IOCTL_PRIME_FD_TO_HANDLE, &prime))
        PICK(FILE_OF(caller)->buffers) = prime.handle;
}

static void bind_buffer(struct caller *caller)
{
    call(caller, DRM_IOCTL_VTPU_BIND,
         &(struct drm_vtpu_bind){some_place(caller), below(caller, 4) / 3 * PAGE, some_size(caller),
                                 PICK(FILE_OF(caller)->buffers), below(caller, 2)});
}

static void unbind_range(struct caller *caller)
{
    call(caller, DRM_IOCTL_VTPU_UNBIND,
         &(struct drm_vtpu_unbind){some_place(caller), PLACE_SIZE * (1 + below(caller, 3))});
}

static void create_queue_in(struct caller *caller, unsigned slot)
{
    struct drm_vtpu_queue_create create = {below(caller, 2), below(caller, 2),
                                           below(caller, 2) ? 0 : 1U << below(caller, 4)};
    if (!call(caller, DRM_IOCTL_VTPU_QUEUE_CREATE, &create))
        return;
    struct known_queue *queue = &FILE_OF(caller)->queues[slot];
    queue->id = create.queue;
    queue->fenced = create.type == DRM_VTPU_QUEUE_FENCED;
    queue->seqno = 0;
    queue->status_offset = create.status_offset;
}

static void replace_queue(struct caller *caller)
{
    unsigned slot = below(caller, POOL);
    call(caller, DRM_IOCTL_VTPU_QUEUE_DESTROY,
         &(struct drm_vtpu_queue_destroy){FILE_OF(caller)->queues[slot].id});
    create_queue_in(caller, slot);
}

static void replace_syncobj(struct caller *caller)
{
    atomic_uint *slot = &PICK(FILE_OF(caller)->syncobjs);
    struct drm_syncobj_create create = {.flags =
                                            below(caller, 4) ? DRM_SYNCOBJ_CREATE_SIGNALED : 0};
    call(caller, DRM_IOCTL_SYNCOBJ_DESTROY, &(struct drm_syncobj_destroy){*slot});
    if (call(caller, DRM_IOCTL_SYNCOBJ_CREATE, &create))
        *slot = create.handle;
}

static void share_fence(struct caller *caller)
{
    struct drm_syncobj_handle fence = {PICK(FILE_OF(caller)->syncobjs),
                                       DRM_SYNCOBJ_HANDLE_TO_FD_FLAGS_EXPORT_SYNC_FILE};
    if (call(caller, DRM_IOCTL_SYNCOBJ_HANDLE_TO_FD, &fence))
        keep_fd(caller, fence.fd, FIRST_SYNC_FILE_FD);
}

static void import_fence(struct caller *caller)
{
    call(caller, DRM_IOCTL_SYNCOBJ_FD_TO_HANDLE,
         &(struct drm_syncobj_handle){PICK(FILE_OF(caller)->syncobjs),
                                      DRM_SYNCOBJ_FD_TO_HANDLE_FLAGS_IMPORT_SYNC_FILE,
                                      FIRST_SYNC_FILE_FD + (int)below(caller, POOL)});
}

static struct drm_vtpu_array some_syncs(struct caller *caller, struct drm_vtpu_sync syncs[2],
                                        uint64_t point)
{
    for (unsigned i = 0; i < 2; i++)
        syncs[i] = (struct drm_vtpu_sync){PICK(FILE_OF(caller)->syncobjs), .point = point};
    spoil(caller, syncs, 2 * sizeof *syncs);
    return ARRAY(syncs, below(caller, 2) * (1 + below(caller, 2)));
}

static void submit_job(struct caller *caller)
{
    struct known_queue *queue = &PICK(FILE_OF(caller)->queues);
    size_t programs = below(caller, 3) ? HARMLESS_PROGRAMS : sizeof PROGRAMS / sizeof *PROGRAMS;
    struct drm_vtpu_sync in[2], out[2];
    struct drm_vtpu_job_id waits[2] = {some_job(caller), some_job(caller)};
    struct drm_vtpu_submit job = {
        .queue = queue->id,
        .code = CODE + below(caller, programs) * sizeof *PROGRAMS,
        .argument = below(caller, 2) ? DATA : some_place(caller),
        .cores = below(caller, 3),
        .deadline_ns = below(caller, 2) ? DRM_VTPU_FOREVER : 0,
        .in_syncs = some_syncs(caller, in, below(caller, 4) / 3),
    };
    if (queue->fenced) {
        job.time_limit_ms = below(caller, 30);
        job.out_syncs = some_syncs(caller, out, below(caller, 2) * (queue->seqno + 1));
    } else if (!below(caller, 3)) {
        spoil(caller, waits, sizeof waits);
        job.waits = ARRAY(waits, 1 + below(caller, 2));
    }
    if (call(caller, DRM_IOCTL_VTPU_SUBMIT, &job))
        queue->seqno = job.seqno;
}

static void wait_for_job(struct caller *caller)
{
    struct drm_vtpu_job_id job = some_job(caller);
    call(caller, DRM_IOCTL_VTPU_WAIT,
         &(struct drm_vtpu_wait){job.queue, below(caller, 2), job.seqno, DRM_VTPU_FOREVER});
}

static void abort_job(struct caller *caller)
{
    struct drm_vtpu_job_id job = some_job(caller);
    call(caller, DRM_IOCTL_VTPU_ABORT, &job);
}

static void answer_calls(struct caller *caller)
{
    for (unsigned slot = 0; slot < POOL; slot++) {
        struct known_queue *queue = &FILE_OF(caller)->queues[slot];
        const volatile struct drm_vtpu_queue_status *status =
            mmap(NULL, PAGE, PROT_READ, MAP_SHARED, FD_OF(caller), (off_t)queue->status_offset);
        if (status == MAP_FAILED)
            continue;
        if (status->call || !below(caller, POOL))
            call(caller, DRM_IOCTL_VTPU_ANSWER,
                 &(struct drm_vtpu_answer){queue->id, .call = status->call});
        munmap((void *)status, PAGE);
    }
}

static void read_news(struct caller *caller)
{
    struct pollfd file = {.fd = FD_OF(caller), .events = POLLIN};
    char event[16];
    size_t room = below(caller, sizeof event);
    if (poll(&file, 1, 0) >= 0)
        REQUIRE(read(file.fd, event, room) <= (ssize_t)sizeof(struct drm_event));
}

static void join_files(struct caller *caller)
{
    int32_t fds[] = {FD_OF(caller), FIRST_FILE_FD + (int)below(caller, FILES)};
    spoil(caller, fds, sizeof fds);
    call(caller, DRM_IOCTL_VTPU_SYSTEM_JOIN,
         &(struct drm_vtpu_system_join){(uintptr_t)fds, below(caller, 4) ? 2 : 1});
}

static void close_system(struct caller *caller)
{
    call(caller, DRM_IOCTL_VTPU_SYSTEM_CLOSE, &(struct drm_vtpu_system_close){0});
}

static void init_system(struct caller *caller)
{
    call(caller, DRM_IOCTL_VTPU_SYSTEM_INIT, &(struct drm_vtpu_system_init){0});
}

static void stop_heartbeat(struct caller *caller)
{
    call(caller, DRM_IOCTL_VTPU_HEARTBEAT_STOP, &(struct drm_vtpu_heartbeat_stop){0});
}

static void bind_own_page(struct caller *caller, void *page, uint64_t address, bool read_only)
{
    struct drm_vtpu_bo_from_user user = {(uintptr_t)page, PAGE,
                                         read_only ? DRM_VTPU_BO_READ_ONLY : 0};
    if (call(caller, DRM_IOCTL_VTPU_BO_FROM_USER, &user))
        call(caller, DRM_IOCTL_VTPU_BIND,
             &(struct drm_vtpu_bind){address, 0, PAGE, user.handle, read_only});
}

void calls_reopen(struct caller *caller)
{
    const struct worker *worker = caller->worker;
    int fd = open(worker->paths[caller->file_index % CHIPS].node, O_RDWR | O_NONBLOCK);
    // The chip can be away, but not at the start.
    REQUIRE(fd >= 0 || caller->spoils);
    if (fd < 0)
        return;
    dup2(fd, FD_OF(caller));
    close(fd);

    struct caller careful = {caller->worker, random_next(&caller->random), false,
                             caller->file_index};
    bind_own_page(&careful, worker->code, CODE, true);
    bind_own_page(&careful, worker->scratch, DATA, false);
    for (unsigned slot = 0; slot < POOL; slot++) {
        create_queue_in(&careful, slot);
        create_buffer(&careful);
        replace_syncobj(&careful);
    }
}

void calls_make_one(struct caller *caller)
{
    static const struct {
        void (*make)(struct caller *caller);
        unsigned weight;
    } calls[] = {
        {query, 4},        {create_buffer, 6},  {pin_pages, 3},       {close_buffer, 4},
        {map_buffer, 5},   {share_buffer, 3},   {import_buffer, 3},   {bind_buffer, 10},
        {unbind_range, 5}, {replace_queue, 4},  {replace_syncobj, 4}, {share_fence, 3},
        {import_fence, 3}, {submit_job, 50},    {wait_for_job, 8},    {abort_job, 8},
        {answer_calls, 4}, {read_news, 2},      {join_files, 4},      {close_system, 2},
        {init_system, 12}, {stop_heartbeat, 1}, {calls_reopen, 1},
    };
    unsigned total = 0;
    for (size_t i = 0; i < sizeof calls / sizeof *calls; i++)
        total += calls[i].weight;

    size_t index = 0;
    for (unsigned ticket = below(caller, total); ticket >= calls[index].weight; index++)
        ticket -= calls[index].weight;
    calls[index].make(caller);
}
