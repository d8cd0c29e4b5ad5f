// SPDX-License-Identifier: MIT
// What a 32-bit and a 64-bit caller find: a job runs, with the layouts that abi/uapi.layout
// records, and the DRM core's ioctls are filtered. This is built with no C library, so that neither
// needs more than a compiler.
#include <drm/vtpu_accel.h>
#include <linux/errno.h>
#include <stddef.h>
#include <vtpu/isa.h>

#ifdef __i386__
enum {
    CALL_EXIT = 1,
    CALL_WRITE = 4,
    CALL_OPEN = 5,
    CALL_IOCTL = 54
};
#else
enum {
    CALL_EXIT = 60,
    CALL_WRITE = 1,
    CALL_OPEN = 2,
    CALL_IOCTL = 16
};
#endif

enum {
    OPEN_READ_WRITE = 2,
    CODE_ADDRESS = 1 << 20
};

static long system_call(long number, long a, long b, long c)
{
    long result;
#ifdef __i386__
    __asm__ volatile("int $0x80" : "=a"(result) : "a"(number), "b"(a), "c"(b), "d"(c) : "memory");
#else
    __asm__ volatile("syscall"
                     : "=a"(result)
                     : "a"(number), "D"(a), "S"(b), "d"(c)
                     : "rcx", "r11", "memory");
#endif
    return result;
}

#define SAY(text) system_call(CALL_WRITE, 1, (long)(text), sizeof(text) - 1)
#define IOCTL(NAME, argument) \
    system_call(CALL_IOCTL, fd, (long)DRM_IOCTL_VTPU_##NAME, (long)(argument))

// Stores its argument at CODE_ADDRESS + 64.
static _Alignas(DRM_VTPU_PAGE_SIZE) volatile __u32 page[DRM_VTPU_PAGE_SIZE / 4] = {
    VTPU_ISA_HEADER(VTPU_OP_STORE, 5), VTPU_ISA_REG(VTPU_ISA_R_ARGUMENT),
    VTPU_ISA_IMM(VTPU_ISA_U64),        VTPU_ISA_IMM(VTPU_SPACE_MEMORY),
    VTPU_ISA_IMM(CODE_ADDRESS),        VTPU_ISA_IMM(64),
    VTPU_ISA_HEADER(VTPU_OP_HALT, 0),
};

// Whatever has been unplugged, some node below number 10 is there.
static long open_a_chip(void)
{
    static char node[] = "/dev/accel/accel0";
    long fd;
    while ((fd = system_call(CALL_OPEN, (long)node, OPEN_READ_WRITE, 0)) < 0 &&
           node[sizeof node - 2] < '9')
        node[sizeof node - 2]++;
    return fd;
}

static int runs_a_job(long fd)
{
    static struct drm_vtpu_limits limits;
    static struct drm_vtpu_query query = {DRM_VTPU_QUERY_LIMITS, sizeof limits};
    static struct drm_vtpu_bo_from_user user = {.size = sizeof page};
    static struct drm_vtpu_bind bind = {.address = CODE_ADDRESS, .size = sizeof page};
    static struct drm_vtpu_queue_create queue;
    static struct drm_vtpu_submit job = {.code = CODE_ADDRESS, .argument = 0x200000001};
    static struct drm_vtpu_job_id first = {.seqno = 1};
    static struct drm_vtpu_wait wait = {.seqno = 2, .deadline_ns = DRM_VTPU_FOREVER};

    query.pointer = (unsigned long)&limits;
    user.pointer = (unsigned long)page;
    if (IOCTL(QUERY, &query) || IOCTL(BO_FROM_USER, &user) || IOCTL(QUEUE_CREATE, &queue))
        return 0;

    bind.handle = user.handle;
    job.queue = first.queue = wait.queue = queue.queue;
    if (IOCTL(BIND, &bind) || IOCTL(SUBMIT, &job))
        return 0;

    job.waits.pointer = (unsigned long)&first;
    job.waits.count = 1;
    job.waits.stride = sizeof first;
    if (IOCTL(SUBMIT, &job) || IOCTL(WAIT, &wait))
        return 0;

    return limits.members == 16 && job.seqno == 2 && page[16] == 1 && page[17] == 2;
}

static int is_for_accel_nodes(unsigned number)
{
    static const unsigned requests[] = {
        DRM_IOCTL_VERSION,
        DRM_IOCTL_GET_CAP,
        DRM_IOCTL_GEM_CLOSE,
        DRM_IOCTL_PRIME_HANDLE_TO_FD,
        DRM_IOCTL_PRIME_FD_TO_HANDLE,
        DRM_IOCTL_SYNCOBJ_CREATE,
        DRM_IOCTL_SYNCOBJ_DESTROY,
        DRM_IOCTL_SYNCOBJ_HANDLE_TO_FD,
        DRM_IOCTL_SYNCOBJ_FD_TO_HANDLE,
        DRM_IOCTL_SYNCOBJ_WAIT,
        DRM_IOCTL_SYNCOBJ_RESET,
        DRM_IOCTL_SYNCOBJ_SIGNAL,
        DRM_IOCTL_SYNCOBJ_TIMELINE_WAIT,
        DRM_IOCTL_SYNCOBJ_QUERY,
        DRM_IOCTL_SYNCOBJ_TRANSFER,
        DRM_IOCTL_SYNCOBJ_TIMELINE_SIGNAL,
        DRM_IOWR(0xcf, __u64), // SYNCOBJ_EVENTFD, which older headers lack
    };
    for (size_t i = 0; i < sizeof requests / sizeof *requests; i++) {
        if (_IOC_NR(requests[i]) == number)
            return 1;
    }
    return 0;
}

static long call_with_zeros(long fd, unsigned request)
{
    static volatile char argument[256];
    for (size_t i = 0; i < sizeof argument; i++)
        argument[i] = 0;
    return system_call(CALL_IOCTL, fd, (long)request, (long)argument);
}

// Tries every number, in each direction, with no argument and with a long one.
static int filters_the_core(long fd)
{
    for (unsigned number = 0; number <= _IOC_NRMASK; number++) {
        if (call_with_zeros(fd, _IOWR('x', number, char[256])) != -ENOTTY)
            return 0;
        if (number >= DRM_COMMAND_BASE && number < DRM_COMMAND_END)
            continue;

        for (unsigned form = 0; form < 8; form++) {
            unsigned request = _IOC(form % 4, DRM_IOCTL_BASE, number, form / 4 * 256);
            if ((call_with_zeros(fd, request) != -EACCES) != is_for_accel_nodes(number))
                return 0;
        }
    }
    return 1;
}

static int names_the_driver(long fd)
{
    static char name[8];
    static struct drm_version version = {.name_len = sizeof name, .name = name};
    return system_call(CALL_IOCTL, fd, (long)DRM_IOCTL_VERSION, (long)&version) == 0 &&
           version.name_len == 4 && name[0] == 'v' && name[3] == 'u';
}

static int failures;

#define REPORT(passed, text) \
    ((passed) ? SAY("ok " text "\n") : (failures++, SAY("not ok " text "\n")))

void start(void);

__attribute__((force_align_arg_pointer)) void start(void)
{
    long fd = open_a_chip();
    SAY("TAP version 13\n1..3\n");
    REPORT(runs_a_job(fd), "1 a_caller_of_this_width_runs_a_job");
    REPORT(filters_the_core(fd), "2 only_core_ioctls_for_accel_nodes_are_let_through");
    REPORT(names_the_driver(fd), "3 the_version_names_the_driver");
    system_call(CALL_EXIT, failures, 0, 0);
}
