// SPDX-License-Identifier: MIT
// The DRM core's ioctls: a valid form of those for syncobjs, and any number at all.
#include <fcntl.h>
#include <linux/sync_file.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "actions.h"
#include "worker.h"

// Linux keeps sw_sync's interface out of its headers.
struct sw_sync_fence {
    uint32_t value;
    char name[32];
    int32_t fd;
};
#define SW_SYNC_CREATE_FENCE _IOWR('W', 0, struct sw_sync_fence)
#define SW_SYNC_ADVANCE _IOW('W', 1, uint32_t)

#define I386_IOCTL 54

static uint32_t some_syncobj(struct caller *caller)
{
    return PICK(FILE_OF(caller)->syncobjs);
}

// One of the latest that were given, or 0 for the whole syncobj.
static uint64_t some_point(struct caller *caller)
{
    uint64_t last = FILE_OF(caller)->last_point;
    return below(caller, 3) && last ? last - below(caller, last < 4 ? last : 4) : 0;
}

static int some_sync_file(struct caller *caller)
{
    return FIRST_SYNC_FILE_FD + (int)below(caller, POOL);
}

void create_syncobj_in(struct caller *caller, unsigned slot)
{
    struct drm_syncobj_create create = {.flags =
                                            below(caller, 4) ? DRM_SYNCOBJ_CREATE_SIGNALED : 0};
    if (call(caller, DRM_IOCTL_SYNCOBJ_CREATE, &create))
        FILE_OF(caller)->syncobjs[slot] = create.handle;
}

static void replace_syncobj(struct caller *caller)
{
    unsigned slot = below(caller, POOL);
    call(caller, DRM_IOCTL_SYNCOBJ_DESTROY,
         &(struct drm_syncobj_destroy){FILE_OF(caller)->syncobjs[slot]});
    create_syncobj_in(caller, slot);
}

static void export_fence(struct caller *caller)
{
    struct drm_syncobj_handle fence = {some_syncobj(caller),
                                       DRM_SYNCOBJ_HANDLE_TO_FD_FLAGS_EXPORT_SYNC_FILE};
    if (call(caller, DRM_IOCTL_SYNCOBJ_HANDLE_TO_FD, &fence))
        keep_fd(caller, fence.fd, FIRST_SYNC_FILE_FD, POOL);
}

static void import_fence_from(struct caller *caller, int sync_file)
{
    call(caller, DRM_IOCTL_SYNCOBJ_FD_TO_HANDLE,
         &(struct drm_syncobj_handle){some_syncobj(caller),
                                      DRM_SYNCOBJ_FD_TO_HANDLE_FLAGS_IMPORT_SYNC_FILE, sync_file});
}

static void import_fence(struct caller *caller)
{
    import_fence_from(caller, some_sync_file(caller));
}

void foreign_timeline_open(void)
{
    int fd = open("/sys/kernel/debug/sync/sw_sync", O_RDWR);
    dup2(fd, SW_SYNC_FD);
    close(fd);
}

// Linux's sw_sync deadlocks if it is closed while only a callback keeps one of its fences alive.
// So it outlives the workers, and its fences are signalled first.
void foreign_timeline_close(void)
{
    ioctl(SW_SYNC_FD, SW_SYNC_ADVANCE, &(uint32_t){MOST_STEPS});
    close(SW_SYNC_FD);
}

// Another driver's fence, which signals at a later step of this kind or once the workers have
// ended.
static void import_foreign_fence(struct caller *caller)
{
    ioctl(SW_SYNC_FD, SW_SYNC_ADVANCE, &(uint32_t){1});
    struct sw_sync_fence fence = {.value = below(caller, 6)};
    if (ioctl(SW_SYNC_FD, SW_SYNC_CREATE_FENCE, &fence) != 0)
        return;
    import_fence_from(caller, fence.fd);
    keep_fd(caller, fence.fd, FIRST_SYNC_FILE_FD, POOL);
}

static void merge_fences(struct caller *caller)
{
    struct sync_merge_data merge = {.fd2 = some_sync_file(caller)};
    if (ioctl(some_sync_file(caller), SYNC_IOC_MERGE, &merge) == 0)
        keep_fd(caller, merge.fence, FIRST_SYNC_FILE_FD, POOL);
}

static void describe_fences(struct caller *caller)
{
    struct sync_fence_info fences[8];
    ioctl(some_sync_file(caller), SYNC_IOC_FILE_INFO,
          &(struct sync_file_info){.num_fences = 8, .sync_fence_info = (uintptr_t)fences});
}

// Takes the syncobj that the last such step offered, perhaps from another file, and offers one.
static void trade_syncobjs(struct caller *caller)
{
    struct drm_syncobj_handle offered = {.fd = SYNCOBJ_FD}, own = {some_syncobj(caller)};
    if (call(caller, DRM_IOCTL_SYNCOBJ_FD_TO_HANDLE, &offered))
        PICK(FILE_OF(caller)->syncobjs) = offered.handle;
    if (call(caller, DRM_IOCTL_SYNCOBJ_HANDLE_TO_FD, &own))
        keep_fd(caller, own.fd, SYNCOBJ_FD, 1);
}

static void transfer_point(struct caller *caller)
{
    struct drm_syncobj_transfer transfer = {.src_handle = some_syncobj(caller)};
    transfer.dst_handle = some_syncobj(caller);
    transfer.src_point = some_point(caller);
    transfer.dst_point = below(caller, 2) ? 0 : ++FILE_OF(caller)->last_point;
    call(caller, DRM_IOCTL_SYNCOBJ_TRANSFER, &transfer);
}

static void call_on_syncobjs(struct caller *caller)
{
    uint32_t handles[2];
    uint64_t points[2];
    for (unsigned i = 0; i < 2; i++) {
        handles[i] = some_syncobj(caller);
        points[i] = below(caller, 2) ? some_point(caller) : ++FILE_OF(caller)->last_point;
    }
    spoil(caller, points, sizeof points);
    uint32_t count = 1 + below(caller, 2), flags = below(caller, 4);
    struct drm_syncobj_array binary = {(uintptr_t)handles, count};
    struct drm_syncobj_timeline_array timeline = {(uintptr_t)handles, (uintptr_t)points, count};

    switch (below(caller, 8)) {
    case 0:
        call(caller, DRM_IOCTL_SYNCOBJ_RESET, &binary);
        break;
    case 1:
        call(caller, DRM_IOCTL_SYNCOBJ_SIGNAL, &binary);
        break;
    case 2:
        call(caller, DRM_IOCTL_SYNCOBJ_QUERY, &timeline);
        break;
    case 3:
        call(caller, DRM_IOCTL_SYNCOBJ_WAIT,
             &(struct drm_syncobj_wait){binary.handles, DRM_VTPU_FOREVER, count, flags});
        break;
    case 4:
        call(caller, DRM_IOCTL_SYNCOBJ_TIMELINE_WAIT,
             &(struct drm_syncobj_timeline_wait){timeline.handles, timeline.points,
                                                 DRM_VTPU_FOREVER, count, flags});
        break;
    default:
        call(caller, DRM_IOCTL_SYNCOBJ_TIMELINE_SIGNAL, &timeline);
    }
}

// libdrm 2.4.114 does not have this ioctl yet.
static void watch_syncobj(struct caller *caller)
{
    struct {
        uint32_t handle, flags;
        uint64_t point;
        int32_t fd;
        uint32_t pad;
    } watch = {.handle = some_syncobj(caller)};
    int event = watch.fd = eventfd(0, 0);
    watch.point = some_point(caller);
    call(caller, DRM_IOWR(0xcf, watch), &watch);
    close(event);
}

static void ioctl_as_i386(int fd, uint32_t request, void *argument)
{
    long result = I386_IOCTL;
    __asm__ volatile("int $0x80"
                     : "+a"(result)
                     : "b"(fd), "c"(request), "d"(argument)
                     : "memory", "r8", "r9", "r10", "r11");
}

// Its argument is made of 0s and 1s, which as pointers and deadlines cannot harm the worker.
static void call_any_number(struct caller *caller)
{
    unsigned number = below(caller, 256), type = DRM_IOCTL_BASE + !below(caller, 16);
    if (number - DRM_COMMAND_BASE < VTPU_IOCTLS)
        number = _IOC_NR(DRM_IOCTL_VERSION);
    unsigned size = 4 * below(caller, 32), direction = below(caller, 4);
    unsigned long request = _IOC(direction, type, number, size);

    uint32_t *words = caller->worker->low_page + (size_t)caller->lane * 32;
    for (unsigned i = 0; i < 32; i++)
        words[i] = !below(caller, 4);
    if (below(caller, 2))
        ioctl(FD_OF(caller), request, words);
    else
        ioctl_as_i386(FD_OF(caller), request, words);
}

const struct action core_actions[] = {
    ACTION(replace_syncobj, 20),      ACTION(export_fence, 30),    ACTION(import_fence, 30),
    ACTION(import_foreign_fence, 20), ACTION(merge_fences, 10),    ACTION(describe_fences, 10),
    ACTION(trade_syncobjs, 10),       ACTION(transfer_point, 50),  ACTION(call_on_syncobjs, 70),
    ACTION(watch_syncobj, 10),        ACTION(call_any_number, 60), {0},
};
