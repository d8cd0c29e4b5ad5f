/* SPDX-License-Identifier: MIT */
/*
 * Building a job. It is created, told what it depends on and uses, and sealed. Then it is either
 * discarded or given to scheduler_enqueue().
 *
 * Every job follows the launch convention of <vtpu/launch.h>. It starts by testing its *guards*,
 * the *done words* of the jobs that it depends on, and ends by setting its own. So a job whose
 * input was never made traps and touches nothing, with no help from the host.
 */
#ifndef VTPU_RUNTIME_EXECUTION_JOB_H
#define VTPU_RUNTIME_EXECUTION_JOB_H

#include <vtpu/launch.h>

#include "runtime/execution/execution.h"

/* `kind` and `name` are for the job's span, which has its own copy of the name. */
VTPU_MUST_CHECK vtpu_status *job_create(struct queue *queue, const struct job_type *type,
                                        enum vtpu_span_kind kind, const char *name,
                                        struct job **out_job);
/* Frees a job that was never enqueued, or NULL. */
void job_discard(struct job *job);
/* Frees a job that has ended. Only outcome.c calls this. */
void job_free(struct job *job);

/*
 * The job runs after `event`, which may be NULL, and inherits its error. If the event has failed
 * already, so does this call.
 */
VTPU_MUST_CHECK vtpu_status *job_depend(struct job *job, vtpu_event *event);
/* The job runs after `event`, but does not inherit its error. Call job_depend() first. */
VTPU_MUST_CHECK vtpu_status *job_follow(struct job *job, vtpu_event *event);
/*
 * The job overwrites the block, so it runs after the block's users on other queues. Call this after
 * job_depend() and job_follow().
 */
VTPU_MUST_CHECK vtpu_status *job_follow_users(struct job *job, const struct block *block);
/* Keeps the block, which may be NULL, from being freed until the job ends. */
VTPU_MUST_CHECK vtpu_status *job_use(struct job *job, struct block *block);

/*
 * Makes the job's *host block*, in staging memory. That holds its done word, its launch block with
 * room for `buffer_count` addresses, its guards, and `extra_size` bytes for the caller. Those bytes
 * are at `*out_extra` for the CPU and at `*out_extra_address` for the chip. No dependency may be
 * added afterwards.
 */
VTPU_MUST_CHECK vtpu_status *job_seal(struct job *job, size_t buffer_count, size_t extra_size,
                                      struct vtpu_launch_block **out_block, void **out_extra,
                                      uint64_t *out_extra_address);
/* Seals a job with the code that is in its client's assembler, which goes in the host block. */
VTPU_MUST_CHECK vtpu_status *job_seal_code(struct job *job);

static inline uint64_t job_done_address(const struct job *job)
{
    return job->host_block->address;
}

/* Has the job's end noticed as soon as it comes, even if no caller waits for it. */
void job_request_watch(struct job *job);
/* Asks for an enqueued job to end with this error. scheduler_advance() must follow. */
void job_abort(struct job *job, const vtpu_status *abort_reason);

/* The error of a dependency that has failed so far, which the job inherits; or NULL. */
const vtpu_status *job_inherited_error(const struct job *job);

#endif
