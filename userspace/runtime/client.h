/* SPDX-License-Identifier: MIT */
/*
 * The client, and its lock. That one lock covers every object of the runtime, reference counts
 * included, and each internal function expects it to be held unless it says otherwise. It is never
 * held over a sleep, a compile or a user's callback.
 */
#ifndef VTPU_RUNTIME_CLIENT_H
#define VTPU_RUNTIME_CLIENT_H

#include <pthread.h>
#include <semaphore.h>
#include <sys/queue.h>

#include <vtpu/runtime.h>

#include "program/assembler.h"
#include "runtime/pool.h"
#include "runtime/status.h"
#include "support/thread.h"
#include "transport/transport.h"

struct chip {
    vtpu_client *client;
    uint32_t index;
    struct drm_vtpu_chip_info info;
    uint32_t resets;  /* as of the last initialisation */
    uint32_t replugs; /* each ends all its queues */
    bool gone;        /* it was seen to be unplugged, and has not been reopened */
    struct pool hbm, host;
    struct segment_row segments;     /* all that is bound, by address */
    LIST_HEAD(, segment) after_gaps; /* those of them that follow unused addresses */
    TAILQ_HEAD(, array) arrays;      /* all that hold memory */
    uint64_t driver_allocations;
};

struct client_tracing {
    bool is_on, is_aligned;
    /* From the pod's clock to the host's, and the bounds that jobs have put on it. */
    int64_t offset, least_offset, most_offset;
    size_t log_bytes; /* of unfinished jobs */
};

struct vtpu_client {
    /* These never change. */
    struct transport *transport;
    vtpu_client_options options; /* with the defaults settled */
    unsigned forks;              /* the process's count when the client was made */
    uint32_t chip_count;

    pthread_mutex_t system_lock; /* Serialises closing and opening. It is taken before `lock`. */
    pthread_mutex_t lock;
    pthread_cond_t changed; /* a job has ended, or a sleeper has left a lane */
    size_t references;      /* the creator's, and one for each handle and event */
    uint64_t last_id;
    bool destroyed;

    vtpu_status *closed; /* why, or NULL while it is open */
    uint32_t close_cause;
    char close_reason[64];
    bool quiet; /* it is closed, and the chips are known to have halted */

    vtpu_stream *compute, *uploads, *downloads, *pushes;
    LIST_HEAD(, vtpu_stream) streams;
    TAILQ_HEAD(, lane) busy_lanes;  /* those with unfinished jobs */
    TAILQ_HEAD(, meeting) meetings; /* those that still expect a process */
    /* How many things need jobs' ends to be noticed even if no caller is waiting for them. */
    size_t attention;
    bool watcher_missing; /* a lane's thread could not be started */
    bool was_unwatched;
    struct pool *short_pool; /* see memory_await() */

    STAILQ_HEAD(callback_list, callback) callbacks; /* that are due */
    pthread_cond_t callback_due;
    sem_t cancel_asked;
    struct worker callback_worker, cancel_worker, terminator;

    /* For the programs that move arrays. Its memory is kept from one to the next. */
    struct arena code_arena;
    struct assembler assembler;

    struct client_tracing tracing;

    struct chip chips[];
};

/* Takes the lock, unless this is a forked child. */
VTPU_MUST_CHECK vtpu_status *client_enter(vtpu_client *client);
/* The same, for calls that cannot report. The second takes NULL. */
VTPU_MUST_CHECK bool client_try_lock(vtpu_client *client);
VTPU_MUST_CHECK static inline bool client_try_enter(vtpu_client *client)
{
    return client && client_try_lock(client);
}
/* Drops the lock, frees the client if nothing refers to it any more, and returns `status`. */
vtpu_status *client_leave(vtpu_client *client, vtpu_status *status);

/* These need no lock. client_log() must not have it. */
vtpu_status *client_check_chip(const vtpu_client *client, uint32_t chip);
void client_log(const vtpu_client *client, enum vtpu_log_level level, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* A number that nothing else of this client has had. */
static inline uint64_t client_new_id(vtpu_client *client)
{
    return ++client->last_id;
}

#define TRANSPORT(client, function, ...) \
    ((client)->transport->ops->function((client)->transport, ##__VA_ARGS__))

#endif
