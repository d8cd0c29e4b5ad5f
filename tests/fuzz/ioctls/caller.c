// SPDX-License-Identifier: MIT
// Spoils arguments, keeps them from harming the worker itself, and judges what comes back.
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "failing.h"
#include "worker.h"

#define LONGEST_SLEEP (2 * MILLISECOND)
#define LARGEST_HOST_BUFFER (4 * MIB)
#define USER_SPACE_END (1ULL << 47)

uint64_t below(struct caller *caller, uint64_t limit)
{
    return random_next(&caller->choices) % limit;
}

// True once in `chances` times, and never in a step that does not spoil.
static bool spoils_now(struct caller *caller, unsigned chances)
{
    return caller->spoils && random_next(&caller->spoils) % chances == 0;
}

static uint64_t awkward(uint64_t *random, uint64_t value)
{
    uint64_t power = 1ULL << random_next(random) % 64;
    const uint64_t values[] = {
        0,     1,         value + 1, value - 1,    value ^ power, value + PAGE,
        power, power - 1, -power,    power - PAGE, UINT64_MAX,    random_next(random),
    };
    return values[random_next(random) % (sizeof values / sizeof *values)];
}

void spoil(struct caller *caller, void *argument, size_t size)
{
    if (spoils_now(caller, 3) || !caller->spoils)
        return;
    size_t width = size >= 8 && spoils_now(caller, 2) ? 8 : 4;
    char *field = (char *)argument + random_next(&caller->spoils) % (size / width) * width;
    uint64_t value = 0;
    memcpy(&value, field, width);
    value = awkward(&caller->spoils, value);
    memcpy(field, &value, width);
}

static void confine_pointer(const struct worker *worker, __u64 *pointer)
{
    bool may_be_mapped = *pointer >= PAGE && *pointer < USER_SPACE_END;
    if (may_be_mapped && *pointer - (uintptr_t)worker->scratch > SCRATCH_SIZE)
        *pointer = (uintptr_t)worker->scratch + *pointer % SCRATCH_SIZE;
}

static void confine_deadline(__s64 *deadline_ns)
{
    if (*deadline_ns > now_ns() + LONGEST_SLEEP)
        *deadline_ns = now_ns() + LONGEST_SLEEP;
}

// A valid call may overwrite its caller, sleep for long or use up the guest's memory.
static void confine(const struct worker *worker, unsigned long request, void *argument)
{
    struct drm_vtpu_bo_from_user *user = argument;
    struct drm_vtpu_bo_create *create = argument;

    switch (request) {
    case DRM_IOCTL_VTPU_QUERY:
        confine_pointer(worker, &((struct drm_vtpu_query *)argument)->pointer);
        break;
    case DRM_IOCTL_VTPU_BO_FROM_USER:
        if (!(user->flags & DRM_VTPU_BO_READ_ONLY))
            confine_pointer(worker, &user->pointer);
        break;
    case DRM_IOCTL_VTPU_BO_CREATE:
        if (create->flags && create->size > LARGEST_HOST_BUFFER && create->size < USER_SPACE_END)
            create->size = LARGEST_HOST_BUFFER;
        break;
    case DRM_IOCTL_VTPU_SUBMIT:
        confine_deadline(&((struct drm_vtpu_submit *)argument)->deadline_ns);
        break;
    case DRM_IOCTL_VTPU_WAIT:
        confine_deadline(&((struct drm_vtpu_wait *)argument)->deadline_ns);
        break;
    case DRM_IOCTL_SYNCOBJ_WAIT:
        confine_deadline(&((struct drm_syncobj_wait *)argument)->timeout_nsec);
        break;
    case DRM_IOCTL_SYNCOBJ_TIMELINE_WAIT:
        confine_deadline(&((struct drm_syncobj_timeline_wait *)argument)->timeout_nsec);
        break;
    case DRM_IOCTL_SYNCOBJ_QUERY:
        confine_pointer(worker, &((struct drm_syncobj_timeline_array *)argument)->points);
        break;
    case DRM_IOCTL_SYNCOBJ_TRANSFER:
        ((struct drm_syncobj_transfer *)argument)->flags &= ~DRM_SYNCOBJ_WAIT_FLAGS_WAIT_FOR_SUBMIT;
        break;
    default:
        break;
    }
}

// EIO is documented too, but only for a chip that a reset did not revive.
static bool is_documented(int error)
{
    static const int errors[] = {EINVAL, EFAULT, ENOENT, ENOMEM,    ENOSPC, EDQUOT,
                                 ENODEV, E2BIG,  EEXIST, EACCES,    EBUSY,  ETIME,
                                 ESTALE, EBADF,  EPERM,  ECANCELED, ENOLINK};
    for (size_t i = 0; i < sizeof errors / sizeof *errors; i++) {
        if (error == errors[i])
            return true;
    }
    return false;
}

void failure_arm(const struct caller *caller)
{
    if (!caller->failure || caller->fail_nth < 0)
        return;
    char text[8];
    int length = snprintf(text, sizeof text, "%u", caller->failure);
    REQUIRE(write(caller->fail_nth, text, length) == length);
}

void failure_disarm(const struct caller *caller)
{
    int error = errno;
    if (caller->failure && caller->fail_nth >= 0)
        failing_disarm(caller->fail_nth);
    errno = error;
}

bool call(struct caller *caller, unsigned long request, void *argument)
{
    size_t size = _IOC_SIZE(request);
    spoil(caller, argument, size);
    confine(caller->worker, request, argument);
    // As from an older caller, whose structure ends sooner.
    if (spoils_now(caller, 16))
        request = _IOC(_IOC_DIR(request), _IOC_TYPE(request), _IOC_NR(request),
                       random_next(&caller->spoils) % (size / 8) * 8);

    failure_arm(caller);
    bool accepted = ioctl(FD_OF(caller), request, argument) == 0;
    failure_disarm(caller);

    // The errors of the core's ioctls are not the driver's to document.
    unsigned number = _IOC_NR(request) - DRM_COMMAND_BASE;
    if (number >= VTPU_IOCTLS)
        return accepted;
    if (!accepted && !is_documented(errno)) {
        printf("# ioctl %#x failed with an error that is not documented: %m\n", number);
        REQUIRE(false);
    }
    struct board *board = caller->worker->board;
    (accepted ? board->accepted : board->refused)[number]++;
    return accepted;
}

void keep_fd(struct caller *caller, int fd, int first, unsigned count)
{
    dup2(fd, first + (int)below(caller, count));
    close(fd);
}
