// SPDX-License-Identifier: MIT
// The table of functions between the runtime and its chips: through the kernel driver, or through
// a chip model in this process (the sim).
//
// A transport is one system: a context on each of its chips, joined. `chip` is always a member's
// index in that system. Each function mirrors the ioctl of the same name in <drm/vtpu_accel.h>,
// whose structures, flags and rules hold for both transports, and returns 0 or that ioctl's errno,
// negated. All are thread-safe, except that the caller serialises the submits of any one queue,
// and does not destroy what another thread is using.
//
// A system may span several hosts (hosts/hosts.h). Each host's transport then has only its own
// members, and fails with EREMOTE for any other. Its chips write to the others' as to each other.
// - Opening, and system_init, are collective: every host is in them at once, and may use
//   hosts_gather(). The runtime has closed the system on every host before any calls system_init.
// - system_close needs to halt only this host's members, and never waits for another host: the
//   runtime tells the others. After it, no write that was begun before it lands here, ever.
// - A host that is slow or stopped only makes writes to it wait. One that ends, in whatever way,
//   does the same, and closes nothing: the runtime aborts the jobs that need it. So an abort ends
//   a job without any help from another host.
#ifndef VTPU_TRANSPORT_TRANSPORT_H
#define VTPU_TRANSPORT_TRANSPORT_H

#include <drm/vtpu_accel.h>
#include <vtpu/slice.h>

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    TRANSPORT_MAX_CHIPS = 64
};

struct transport {
    const struct transport_ops *ops;
    uint32_t chip_count; // of the whole system
    // Copied from the options by whoever opens the transport.
    struct hosts *hosts;
    uint32_t host; // this one's index
    uint8_t chip_hosts[TRANSPORT_MAX_CHIPS];
    // Why system_init last failed with ECOMM, which means that the hosts could not be joined.
    struct vtpu_status *failure;
};

// Whether the chip is this host's.
bool transport_has_chip(const struct transport *transport, uint32_t chip);
// The lowest of this host's chips.
uint32_t transport_first_chip(const struct transport *transport);

// A buffer. The caller keeps the structure, and the transport fills it in.
struct transport_memory {
    uint32_t chip;
    uint32_t handle;
    uint32_t flags;   // DRM_VTPU_BO_*
    uint32_t context; // the chip's context that it was made in; see chip_reopen
    uint64_t size;    // whole pages
    void *host;       // where the CPU sees it; NULL for HBM and for imported buffers
};

// A queue. The caller keeps the structure, and the transport fills it in.
struct transport_queue {
    uint32_t chip;
    uint32_t id;
    uint32_t depth;
    uint32_t context;
    uint64_t submitted; // the last job's sequence number
    const struct drm_vtpu_queue_status *status;
    size_t status_size;
    uint32_t timeline; // kernel, fenced queues: the syncobj whose point N is job N
    void *state;       // the transport's own
};

struct transport_job {
    uint64_t code;
    uint64_t argument;
    uint32_t cores;         // at most this many; 0 for all
    uint32_t time_limit_ms; // fenced queues only; 0 for the longest
    int64_t deadline_ns;    // until when to sleep for room on a full queue; 0 for not at all
    const struct drm_vtpu_job_id *waits; // jobs on the same chip; long-running queues only
    uint32_t wait_count;
    const int *fences; // sync_file descriptors to wait for, which stay the caller's
    uint32_t fence_count;
};

// X(enumerator, name)
#define TRANSPORT_FAULTS(X)                                                                \
    X(STOP_HEARTBEAT, "stop-heartbeat")   /* the chip falls silent, and is then reset */   \
    X(WEDGE_CORE, "wedge-core")           /* argument: the core */                         \
    X(DROP_INTERRUPTS, "drop-interrupts") /* argument: how many */                         \
    X(FAIL_DMA, "fail-dma")               /* argument: how many */                         \
    X(CUT_LINK, "cut-link")               /* argument: 0 to 5, for x+, x-, y+ and on */    \
    X(MEND_LINK, "mend-link")             /* argument: as for cut-link */                  \
    X(RESET, "reset")                     /* recovery, at once */                          \
    X(UNPLUG, "unplug")                   /* the chip is gone: the driver lets go of it */ \
    X(REPLUG, "replug")                   /* it is back, ready for chip_reopen */

enum transport_fault {
#define X(enumerator, name) TRANSPORT_FAULT_##enumerator,
    TRANSPORT_FAULTS(X)
#undef X
    TRANSPORT_FAULT_COUNT
};

struct transport_ops {
    const char *name; // "kernel" or "sim"

    // Halts what is running and releases the contexts. Free memory and queues first.
    void (*destroy)(struct transport *transport);

    int (*query)(struct transport *transport, uint32_t chip, enum drm_vtpu_query_type type,
                 void *out, size_t size);

    // Makes zeroed memory. `flags` is 0 for HBM, or DRM_VTPU_BO_HOST, which the CPU can reach too.
    int (*memory_create)(struct transport *transport, uint32_t chip, uint64_t size, uint32_t flags,
                         struct transport_memory *out);
    // Pins whole pages of the caller's memory. `flags` is 0 or DRM_VTPU_BO_READ_ONLY.
    int (*memory_from_user)(struct transport *transport, uint32_t chip, void *pages, uint64_t size,
                            uint32_t flags, struct transport_memory *out);
    // Imports a dma-buf, whose descriptor stays the caller's. The sim takes any file that it can
    // map. Every import is freed by itself, even where two of them name the same memory.
    int (*memory_import)(struct transport *transport, uint32_t chip, int fd,
                         struct transport_memory *out);
    // Gives a dma-buf, for the caller to close. The sim refuses with EOPNOTSUPP.
    int (*memory_export)(struct transport *transport, const struct transport_memory *memory,
                         int *out_fd);
    // The memory must have been unbound.
    void (*memory_free)(struct transport *transport, struct transport_memory *memory);

    // Binds all of `memory` on its chip. `flags` is 0 or DRM_VTPU_BIND_READ_ONLY.
    int (*bind)(struct transport *transport, const struct transport_memory *memory,
                uint64_t address, uint32_t flags);
    int (*unbind)(struct transport *transport, const struct transport_memory *memory,
                  uint64_t address);
    // Binds `size` bytes of `memory` from `offset`, writable. Pages may be bound more than once.
    int (*bind_part)(struct transport *transport, const struct transport_memory *memory,
                     uint64_t offset, uint64_t size, uint64_t address);
    // Revokes every binding in the range. `context` is that of the memory which is bound there.
    int (*unbind_range)(struct transport *transport, uint32_t chip, uint32_t context,
                        uint64_t address, uint64_t size);

    // `depth` is a power of two, or 0 for the default.
    int (*queue_create)(struct transport *transport, uint32_t chip, enum drm_vtpu_queue_type type,
                        enum drm_vtpu_priority priority, uint32_t depth,
                        struct transport_queue *out);
    void (*queue_destroy)(struct transport *transport, struct transport_queue *queue);

    // On success the job's sequence number is in queue->submitted.
    int (*submit)(struct transport *transport, struct transport_queue *queue,
                  const struct transport_job *job);
    // `flags` is 0 or DRM_VTPU_WAIT_HOST_CALL. The deadline is absolute, on CLOCK_MONOTONIC.
    int (*wait)(struct transport *transport, const struct transport_queue *queue, uint64_t seqno,
                uint32_t flags, int64_t deadline_ns);
    int (*abort)(struct transport *transport, const struct transport_queue *queue, uint64_t seqno);
    int (*answer)(struct transport *transport, const struct transport_queue *queue, uint64_t call,
                  uint64_t value);
    // A sync_file, for the caller to close, that signals when a job of a fenced queue has ended.
    // The sim gives some other descriptor that polls readable then.
    int (*fence_export)(struct transport *transport, const struct transport_queue *queue,
                        uint64_t seqno, int *out_fd);

    int (*system_close)(struct transport *transport);
    // Fails with ENOLINK or ENODEV while a member's chip is gone.
    int (*system_init)(struct transport *transport);
    // Counts, in any unit, the writes of this host's chips to that host's: those that have begun,
    // and how many of the first of them that host has acknowledged. The runtime tells it that it
    // may reuse a launch's memory only once the second count has reached what the first was when
    // it failed. A job that ends well has landed its writes. NULL if that holds for any job.
    void (*count_writes)(struct transport *transport, uint32_t host, uint64_t *out_begun,
                         uint64_t *out_landed);
    // Stops this client's heartbeat on all its chips.
    int (*heartbeat_stop)(struct transport *transport);

    // After an unplug and a replug: gives the chip a new, empty context, and once no member is
    // missing joins them all again. Memory and queues of the old context can still be unbound,
    // freed and destroyed, which leaves the new one alone; other calls on them fail with ENODEV.
    // Does nothing to a chip that was never gone, and fails with ENODEV while it still is.
    int (*chip_reopen)(struct transport *transport, uint32_t chip);

    // On the kernel transport this needs root and debugfs, and affects every client of the chip.
    int (*inject_fault)(struct transport *transport, uint32_t chip, enum transport_fault fault,
                        uint64_t argument);
};

// Calls one of those functions on `owner->transport`: TRANSPORT(client, system_close).
#define TRANSPORT(owner, function, ...) \
    ((owner)->transport->ops->function((owner)->transport, ##__VA_ARGS__))

enum transport_backend {
    TRANSPORT_BACKEND_DEFAULT, // VTPU_BACKEND; if unset, the kernel if it has a chip, else the sim
    TRANSPORT_BACKEND_KERNEL,
    TRANSPORT_BACKEND_SIM,
};

// Zero is the default for every field.
struct transport_options {
    enum transport_backend backend;
    // How many chips to use. Default: all the kernel's; on the sim VTPU_CHIPS, the slice's, or 1.
    uint32_t chips;
    uint64_t sim_hbm_size; // default: VTPU_HBM, or the generation's
    uint32_t sim_cores;    // default: VTPU_CORES, or 2
    vtpu_slice slice;      // what the pod must be; default: VTPU_TPU
    // NULL for a system of one host. Otherwise it outlasts the transport, `chips` counts those of
    // all the hosts, and `chip_hosts` says which host has each. Every host has at least one.
    struct hosts *hosts;
    uint32_t host; // this one's index
    uint8_t chip_hosts[TRANSPORT_MAX_CHIPS];
    // transport_open() sets `host` and `chip_hosts`: the latter from this list, if there is one.
    const uint32_t *given_hosts;
    size_t given_count;
};

struct vtpu_status;

// Picks a transport by `options` and the environment, and opens it.
struct vtpu_status *transport_open(const struct transport_options *options,
                                   struct transport **out_transport);

// The pod that a chip says it is in.
vtpu_slice transport_slice(const struct drm_vtpu_chip_info *info);

// Opens the sim, for transport_open(), which has set options->chips and read the environment.
// If that fails with ECOMM, *out_failure says why, and is the caller's.
int transport_sim_open(const struct transport_options *options, struct transport **out_transport,
                       struct vtpu_status **out_failure);
// Has this process's sims use the SIMD path that VTPU_SIMD names, if it names one.
struct vtpu_status *transport_choose_simd(void);
// The name of the SIMD path that the sims use.
const char *transport_simd_path(void);
// Has the sims use that path. Returns false if the host cannot run it.
bool transport_sim_use_simd(const char *path);
// Has the sims run hot code in the way that a value of VTPU_ENGINE names.
void transport_sim_use_engine(const char *engine);

const char *transport_fault_name(enum transport_fault fault);
bool transport_fault_by_name(const char *name, enum transport_fault *out_fault);

#endif
