/* SPDX-License-Identifier: MIT */
/* Next in the life of a launch: userspace/transport/kernel.c. */
#include "runtime/scheduler.h"

#include <errno.h>

#include "runtime/job.h"
#include "runtime/outcome.h"
#include "runtime/system.h"
#include "support/thread.h"

enum {
    MOST_WAITS = 4, /* what every chip can wait for by itself */
};

static bool has_ended(const struct job *job)
{
    return job->seqno <= job->lane->seen || job->lane->broken;
}

/* A job's outcome depends on its dependencies', which their lanes may not have reported yet. */
static bool dependencies_done(const struct job *job)
{
    for (size_t i = 0; i < job->dependency_count; i++)
        if (!job->dependencies[i].event->done)
            return false;
    return true;
}

static bool retire_running(struct lane *lane)
{
    bool progress = false;
    struct job *job = TAILQ_FIRST(&lane->running);

    if (job)
        lane->seen = __atomic_load_n(&lane->queue.status->completed, __ATOMIC_ACQUIRE);
    for (; job && has_ended(job) && !job->in_handler && dependencies_done(job);
         job = TAILQ_FIRST(&lane->running)) {
        struct drm_vtpu_job_end end = {
            .reason = DRM_VTPU_END_GONE,
            .flags = DRM_VTPU_JOB_STARTED,
            .code = DRM_VTPU_CAUSE_GONE,
            .member = lane->chip->index,
        };

        if (job->seqno <= lane->seen)
            end = lane->queue.status->ends[job->seqno % lane->queue.depth];
        outcome_of_run(job, &end);
        progress = true;
    }
    return progress;
}

/* Says whether the job may go to the chip now, and what the chip must then wait for. */
static bool gather_waits(const struct job *job, struct drm_vtpu_job_id *waits, uint32_t *count)
{
    const struct lane *lane = job->lane;
    const struct job *oldest = TAILQ_FIRST(&lane->running);

    /* A record lasts only until its slot is used again. */
    if (oldest && lane->queue.submitted - oldest->seqno + 1 >= lane->queue.depth)
        return false;
    for (size_t i = 0; i < job->dependency_count; i++) {
        const struct job *other = job->dependencies[i].event->job;
        uint32_t slot = 0;

        if (!other || (other->lane == lane && other->seqno))
            continue;
        if (!other->seqno || other->lane->chip != lane->chip || lane->stream->unordered ||
            lane->stream->options.fenced)
            return false;
        while (slot < *count && waits[slot].queue != other->lane->queue.id)
            slot++;
        if (slot == MOST_WAITS)
            return false;
        if (slot == *count)
            waits[(*count)++] = (struct drm_vtpu_job_id){.queue = other->lane->queue.id};
        if (waits[slot].seqno < other->seqno)
            waits[slot].seqno = other->seqno;
    }
    return true;
}

/* Says whether the job has left the held list. */
static bool try_submit(struct job *job)
{
    struct lane *lane = job->lane;
    vtpu_client *client = lane->stream->client;
    struct drm_vtpu_job_id waits[MOST_WAITS];
    struct transport_job request = {
        .code = job->entry ? job->entry : job->code,
        .argument = job->argument,
        .cores = job->cores,
        .time_limit_ms = lane->stream->options.time_limit_ms,
        .waits = waits,
        .fences = &job->sync_file,
        .fence_count = job->sync_file >= 0,
    };

    if (!gather_waits(job, waits, &request.wait_count))
        return false;

    int64_t before = job->span ? time_now() : 0;
    int error = TRANSPORT(client, submit, &lane->queue, &request);

    if (error) {
        outcome_of_refusal(job, error);
        return true;
    }
    TAILQ_REMOVE(&lane->held, job, link);
    TAILQ_INSERT_TAIL(&lane->running, job, link);
    client->attention--;
    job->seqno = job->event->seqno = lane->queue.submitted;
    if (job->span)
        job->span->submitted_ns = before;
    pthread_cond_broadcast(&client->changed);
    return true;
}

/* A job that will never run may be a link in a chain: ending it now would let the next overtake. */
static bool waits_to_fail(const struct job *job)
{
    return job->keeps_order && !job->verdict && !job->lane->stream->client->closed &&
           job_inherited_error(job) && !dependencies_done(job);
}

static bool release_held(struct lane *lane)
{
    bool progress = false, blocked = false;

    for (struct job *job = TAILQ_FIRST(&lane->held), *next; job; job = next) {
        next = TAILQ_NEXT(job, link);
        if (!waits_to_fail(job) && (outcome_without_run(job) || (!blocked && try_submit(job)))) {
            progress = true;
        } else {
            job->refusable = false;
            blocked = !lane->stream->unordered;
        }
    }
    return progress;
}

/* The job that the lane's watcher should sleep for, or NULL. */
static struct job *job_to_watch(const struct lane *lane)
{
    struct job *job = lane->stream->client->attention ? TAILQ_FIRST(&lane->running) : NULL;

    while (job && has_ended(job))
        job = TAILQ_NEXT(job, link);
    return job;
}

/* A call's job is the lane's oldest that has not ended on the chip. */
static void serve_host_call(struct lane *lane)
{
    const struct drm_vtpu_queue_status *status = lane->queue.status;
    uint64_t call = __atomic_load_n(&status->call, __ATOMIC_ACQUIRE);
    struct job *job = TAILQ_FIRST(&lane->running);

    if (!call || call == lane->last_call)
        return;

    uint64_t seqno = status->call_seqno, command = status->call_command;
    uint64_t argument = status->call_args[0];

    /* An abort may have withdrawn the call, and the next job made another, while we read it. */
    if (call != __atomic_load_n(&status->call, __ATOMIC_ACQUIRE))
        return;
    while (job && job->seqno != seqno)
        job = TAILQ_NEXT(job, link);
    if (!job)
        return;
    lane->last_call = call;
    if (!job->verdict && !lane->stream->client->closed) {
        job->in_handler = true;

        vtpu_status *failure =
            job->type->serve ? job->type->serve(job, command, argument)
                             : status_new(VTPU_INTERNAL, "a transfer's program called the host");

        job->in_handler = false;
        if (job->verdict)
            vtpu_status_free(failure);
        else
            job->verdict = failure;
    }
    TRANSPORT(lane->stream->client, answer, &lane->queue, call,
              job->verdict || lane->stream->client->closed);
}

static void *watch(void *context)
{
    struct lane *lane = context;
    vtpu_client *client = lane->stream->client;

    pthread_mutex_lock(&client->lock);
    while (!lane->stream->stopping) {
        struct job *job = job_to_watch(lane);

        if (job) {
            lane_sleep(lane, job->seqno, DRM_VTPU_WAIT_HOST_CALL, DRM_VTPU_FOREVER);
            serve_host_call(lane);
            scheduler_advance(client);
        } else {
            pthread_cond_wait(&lane->wake, &client->lock);
        }
    }
    pthread_mutex_unlock(&client->lock);
    return NULL;
}

vtpu_status *lane_start_watcher(struct lane *lane)
{
    return worker_start(&lane->watcher, watch, lane);
}

static void wake_watchers(vtpu_client *client)
{
    struct lane *lane;

    client->watcher_missing = false;
    TAILQ_FOREACH (lane, &client->busy_lanes, busy) {
        if (!job_to_watch(lane))
            continue;

        vtpu_status *status = lane_start_watcher(lane);

        client->watcher_missing |= status != NULL;
        vtpu_status_free(status);
        pthread_cond_signal(&lane->wake);
    }
    if (client->watcher_missing) {
        pthread_cond_signal(&client->callback_due);
        if (!client->was_unwatched)
            pthread_cond_broadcast(&client->changed);
    }
    client->was_unwatched = client->watcher_missing;
}

void scheduler_advance(vtpu_client *client)
{
    for (bool progress = true; progress;) {
        bool was_closed = client->closed != NULL;

        progress = false;
        for (struct lane *lane = TAILQ_FIRST(&client->busy_lanes), *next; lane; lane = next) {
            next = TAILQ_NEXT(lane, busy);
            progress |= retire_running(lane);
            progress |= release_held(lane);
        }
        progress |= !was_closed && client->closed;
    }
    wake_watchers(client);
}

void scheduler_refresh(vtpu_client *client)
{
    struct lane *lane;

    TAILQ_FOREACH (lane, &client->busy_lanes, busy)
        lane_refresh(lane);
    scheduler_advance(client);
}

void scheduler_sleep(vtpu_client *client, int64_t deadline)
{
    client->attention++;
    wake_watchers(client);
    if (client->watcher_missing) {
        int64_t soon = time_after(UNWATCHED_POLL_MS * NS_PER_MS);

        condition_wait_until(&client->changed, &client->lock, soon < deadline ? soon : deadline);
        scheduler_refresh(client);
    } else {
        condition_wait_until(&client->changed, &client->lock, deadline);
    }
    client->attention--;
}

static bool has_sleepers(const vtpu_client *client)
{
    const vtpu_stream *stream;

    LIST_FOREACH (stream, &client->streams, link)
        for (uint32_t chip = 0; chip < client->chip_count; chip++)
            if (stream->lanes[chip] && stream->lanes[chip]->sleepers)
                return true;
    return false;
}

void scheduler_drain(vtpu_client *client)
{
    scheduler_refresh(client);
    while (!TAILQ_EMPTY(&client->busy_lanes) || has_sleepers(client))
        scheduler_sleep(client, DRM_VTPU_FOREVER);
}
