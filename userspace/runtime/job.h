/* SPDX-License-Identifier: MIT */
/*
 * A job: one run of a program on one lane. It is created, told what it depends on and uses, sealed
 * and committed; until then it can be discarded. scheduler.c takes it from there to job_end().
 *
 * Every job follows the launch convention, so one whose argument was never made traps at its guards
 * and touches nothing, with no help from the host.
 */
#ifndef VTPU_RUNTIME_JOB_H
#define VTPU_RUNTIME_JOB_H

#include <vtpu/launch.h>

#include "runtime/event.h"
#include "runtime/stream.h"

struct array;

/* A kind of job, whose structure starts with a struct job. Any of the functions may be NULL. */
struct job_type {
    size_t size;
    /* It ran to its end. This may still fail it. */
    vtpu_status *(*collect)(struct job *job);
    vtpu_status *(*explain_trap)(const struct job *job, const struct drm_vtpu_job_end *end);
    /* Answers a host call, and may drop the lock. An error fails the job. */
    vtpu_status *(*serve)(struct job *job, uint64_t command, uint64_t argument);
    /* It has ended. `undone` says that it is to be as if it had never been asked for. */
    void (*finish)(struct job *job, const vtpu_status *status, bool undone);
    /* It has ended or is discarded. */
    void (*release)(struct job *job);
};

struct dependency {
    vtpu_event *event;
    bool inherits; /* its error; otherwise it only has to end first */
};

struct use {
    struct block *block;
    bool on_its_lane;
};

struct job {
    const struct job_type *type;
    struct lane *lane;
    vtpu_event *event;
    uint64_t id;
    uint64_t seqno; /* 0 until it is submitted */
    TAILQ_ENTRY(job) link;

    struct dependency *dependencies;
    struct use *uses;
    size_t dependency_count, dependency_capacity, use_count, use_capacity;
    struct dependency few_dependencies[2];
    struct use few_uses[6];
    int sync_file;    /* to wait for, or -1 */
    bool keeps_order; /* An inherited error ends it only once all its dependencies have ended. */

    struct block *control; /* in host memory: its done word, launch block, guards and the like */
    uint64_t code, argument;
    uint64_t entry; /* where it starts, if that is not at `code` */
    uint32_t cores;
    uint64_t prefetch_key;

    vtpu_token *token;
    bool cancel_seen;     /* the policy has been applied for it */
    vtpu_status *verdict; /* why it is being ended early */
    bool attended;        /* It counts in the client's `attention`. */
    bool in_handler;      /* It cannot end now. */
    bool refusable;       /* Its caller will report a failure to submit it. */
    struct meeting *meeting;

    vtpu_span *span;             /* NULL unless the client traces */
    struct callback *tracer;     /* takes the span */
    struct job_tracing *tracing; /* NULL unless it goes in the process's trace */
};

/* `name` is copied, if it is needed. */
VTPU_MUST_CHECK vtpu_status *job_create(struct lane *lane, const struct job_type *type,
                                        enum vtpu_span_kind kind, const char *name,
                                        struct job **out_job);
void job_discard(struct job *job);

/* `event` may be NULL. Fails with its error if it has one already. */
VTPU_MUST_CHECK vtpu_status *job_depend(struct job *job, vtpu_event *event);
/* Keeps the block, which may be NULL, from being freed. */
VTPU_MUST_CHECK vtpu_status *job_use(struct job *job, struct block *block);
/* Both, for an array. */
VTPU_MUST_CHECK vtpu_status *job_read(struct job *job, const struct array *array);
/* The job goes after the event, but does not inherit its error. Call job_depend() first. */
VTPU_MUST_CHECK vtpu_status *job_follow(struct job *job, vtpu_event *event);
/* The job overwrites the block, so it goes after its users on other lanes. Call this last. */
VTPU_MUST_CHECK vtpu_status *job_follow_users(struct job *job, const struct block *block);

/*
 * Makes its launch block, with room for so many buffers, and `extra_size` more bytes, which are at
 * `*out_extra` for the CPU and `*out_extra_address` for the chip. No dependency may be added later.
 */
VTPU_MUST_CHECK vtpu_status *job_seal(struct job *job, size_t buffer_count, size_t extra_size,
                                      struct vtpu_launch_block **out_block, void **out_extra,
                                      uint64_t *out_extra_address);
/* Seals a job whose code `emit` writes. */
VTPU_MUST_CHECK vtpu_status *job_seal_code(struct job *job,
                                           void (*emit)(struct assembler *a, const void *context),
                                           const void *context);
/* Leaves what `emit` writes in the client's assembler. */
VTPU_MUST_CHECK vtpu_status *job_assemble(vtpu_client *client,
                                          void (*emit)(struct assembler *a, const void *context),
                                          const void *context);
static inline uint64_t job_done_address(const struct job *job)
{
    return job->control->address;
}

/* Hands it to the scheduler. It may have ended, and been freed, by the time that this returns. */
void job_commit(struct job *job);
/* Has its end noticed as soon as it comes, even if nobody waits for it. */
void job_attend(struct job *job);
/* Asks for a committed job to end with this error. scheduler_advance() must follow. */
void job_abort(struct job *job, const vtpu_status *verdict);
/* Takes `status`, completes the event and frees the job. */
void job_end(struct job *job, vtpu_status *status, bool undone);

/* The error that it inherits so far, or NULL. */
const vtpu_status *job_inherited_error(const struct job *job);

/* A lane's unfinished jobs, oldest first. */
struct job *job_first(const struct lane *lane);
struct job *job_next(const struct job *job);

#define FOR_EACH_JOB(each, client)                                               \
    for (struct lane *each_lane = TAILQ_FIRST(&(client)->busy_lanes); each_lane; \
         each_lane = TAILQ_NEXT(each_lane, busy))                                \
        for (struct job *each = job_first(each_lane); each; each = job_next(each))

#endif
