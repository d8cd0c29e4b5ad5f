/* SPDX-License-Identifier: MIT */
#include "runtime/execution/outcome.h"

#include <inttypes.h>

#include "program/disassemble.h"
#include "runtime/execution/event.h"
#include "runtime/execution/job.h"
#include "runtime/execution/system.h"
#include "runtime/execution/token.h"
#include "runtime/execution/tracing.h"

/* Gives `status` to the job's event, and frees the job. struct job_type explains `undone`. */
static void job_end(struct job *job, vtpu_status *status, bool undone)
{
    struct queue *queue = job->queue;
    vtpu_client *client = queue->stream->client;

    TAILQ_REMOVE(job->seqno ? &queue->running : &queue->pending, job, link);
    client->watch_requests -= !job->seqno + job->requests_watch;
    if (!--queue->unfinished)
        TAILQ_REMOVE(&client->busy_queues, queue, busy);
    if (queue->last_job == job)
        queue->last_job = NULL;
    /* A job that fails may have left anything in VMEM. */
    if (status && !queue->last_job)
        queue->prefetch_key = 0;
    if (job->span)
        job->span->ended_ns = time_now();
    if (job->tracing)
        tracing_end(job, status);
    event_complete(job->event, status);
    if (job->type->finish)
        job->type->finish(job, status, undone);
    job_free(job);
    pthread_cond_broadcast(&client->changed);
}

/*
 * The error for a job that was stopped from outside. If its token is cancelled then that is the
 * cause, even if the cancel went on to close the system.
 */
static vtpu_status *stopped(const struct job *job)
{
    const struct chip *chip = job->queue->chip;

    if (job->token && vtpu_token_is_cancelled(job->token))
        return token_cancelled(chip->index);
    if (job->abort_reason)
        return status_share(job->abort_reason);
    if (chip->client->closed)
        return system_interrupted(chip);
    return status_new(VTPU_ABORTED, "chip %u: the driver ended the job", chip->index);
}

static vtpu_status *trapped(const struct job *job, const struct drm_vtpu_job_end *end)
{
    const vtpu_status *inherited = job_inherited_error(job);
    vtpu_status *status = NULL;

    if (end->code == VTPU_TRAP_HOST)
        return stopped(job);
    if (inherited && job->token && vtpu_token_is_cancelled(job->token))
        return stopped(job);
    if (inherited)
        return status_share(inherited);
    if (job->type->explain_trap)
        status = job->type->explain_trap(job, end);
    return status ? status
                  : status_new(VTPU_INTERNAL, "chip %u: the program trapped with code %u",
                               job->queue->chip->index, end->code);
}

static vtpu_status *finished(struct job *job)
{
    const vtpu_status *inherited = job_inherited_error(job);

    if (inherited)
        return status_share(inherited);
    return job->type->collect ? job->type->collect(job) : NULL;
}

static vtpu_status *explain(struct job *job, const struct drm_vtpu_job_end *end)
{
    struct chip *chip = job->queue->chip;

    switch (end->reason) {
    case DRM_VTPU_END_DONE:
        return finished(job);
    case DRM_VTPU_END_TRAPPED:
        return trapped(job, end);
    case DRM_VTPU_END_CANCELLED:
        return stopped(job);
    case DRM_VTPU_END_TIMED_OUT:
        system_note_closed(chip->client, DRM_VTPU_CAUSE_TIMEOUT, chip->index);
        return status_new(VTPU_DEADLINE_EXCEEDED,
                          "chip %u: the launch ran over its fenced stream's time limit, which "
                          "closed the system",
                          chip->index);
    case DRM_VTPU_END_FAULT:
        system_note_closed(chip->client, DRM_VTPU_CAUSE_FAULT, chip->index);
        return status_new(VTPU_INTERNAL,
                          "chip %u: the program faulted, which closed the system: %s (address "
                          "%#" PRIx64 ", at word %" PRId64 " of its code)",
                          chip->index, fault_meaning(end->code), (uint64_t)end->address,
                          (int64_t)(end->pc - job->code) / 4);
    default:
        system_note_closed(chip->client, end->code, end->member);
        return stopped(job);
    }
}

void outcome_of_run(struct job *job, const struct drm_vtpu_job_end *end)
{
    bool untouched = !(end->flags & DRM_VTPU_JOB_STARTED) ||
                     (end->reason == DRM_VTPU_END_TRAPPED && end->code == VTPU_TRAP_GUARD);
    vtpu_status *status = explain(job, end);

    if (job->span)
        job->span->run_ns = (int64_t)end->run_ns;
    job_end(job, status, status && untouched && job->queue->stream->client->closed);
}

void outcome_of_refusal(struct job *job, int error)
{
    vtpu_client *client = job->queue->stream->client;
    vtpu_status *status = driver_error(job->queue->chip, error,
                                       job->sync_file >= 0 ? "wait for a sync_file" : "submit");

    job_end(job, status, job->refusable || client->closed);
}

bool outcome_without_run(struct job *job)
{
    bool closed = job->queue->stream->client->closed != NULL;
    const vtpu_status *inherited = job_inherited_error(job);
    bool cancelled = job->token && vtpu_token_is_cancelled(job->token);

    if (!closed && !job->abort_reason && !inherited)
        return false;
    job_end(job, inherited && !cancelled ? status_share(inherited) : stopped(job),
            closed || job->refusable);
    return true;
}
