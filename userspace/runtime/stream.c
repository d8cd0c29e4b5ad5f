/* SPDX-License-Identifier: MIT */
#include "runtime/stream.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/sync_file.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>

#include "program/launch.h"
#include "runtime/arguments.h"
#include "runtime/job.h"
#include "runtime/system.h"
#include "support/thread.h"

enum {
    /* A caller that is this many jobs ahead sleeps until it is half as many. */
    MOST_UNFINISHED = 128,
    INTERRUPT_POLL_MS = 100,
};

vtpu_status *stream_create(vtpu_client *client, const vtpu_stream_options *options,
                           vtpu_stream **out_stream)
{
    vtpu_stream *stream = malloc(sizeof(*stream));

    *out_stream = stream;
    if (!stream)
        return status_out_of_memory();
    *stream = (vtpu_stream){.client = client, .options = *options, .references = 1};
    LIST_INSERT_HEAD(&client->streams, stream, link);
    return NULL;
}

static vtpu_status *open_queue(struct lane *lane)
{
    const vtpu_stream_options *options = &lane->stream->options;
    int error = TRANSPORT(lane->stream->client, queue_create, lane->chip->index,
                          options->fenced ? DRM_VTPU_QUEUE_FENCED : DRM_VTPU_QUEUE_LONG_RUNNING,
                          (enum drm_vtpu_priority)options->priority, 0, &lane->queue);

    if (error)
        return system_error(lane->chip, error, "create a queue");
    lane->has_queue = true;
    lane->broken = false;
    lane->seen = lane->last_call = 0;
    lane->prefetch_key = 0;
    return NULL;
}

vtpu_status *stream_lane(vtpu_stream *stream, uint32_t chip, struct lane **out_lane)
{
    struct lane *lane = stream->lanes[chip];

    if (!lane) {
        lane = stream->lanes[chip] = malloc(sizeof(*lane));
        if (!lane)
            return status_out_of_memory();
        *lane = (struct lane){.stream = stream, .chip = &stream->client->chips[chip]};
        TAILQ_INIT(&lane->running);
        TAILQ_INIT(&lane->held);
        condition_init(&lane->wake);
    }
    *out_lane = lane;
    return lane->has_queue ? NULL : open_queue(lane);
}

void lane_drop_queue(struct lane *lane)
{
    if (lane->has_queue)
        TRANSPORT(lane->stream->client, queue_destroy, &lane->queue);
    lane->has_queue = false;
}

void lane_sleep(struct lane *lane, uint64_t seqno, uint32_t flags, int64_t deadline)
{
    vtpu_client *client = lane->stream->client;

    lane->sleepers++;
    pthread_mutex_unlock(&client->lock);
    int error = TRANSPORT(client, wait, &lane->queue, seqno, flags, deadline);
    pthread_mutex_lock(&client->lock);
    lane->broken |= error == -ENODEV;
    if (!--lane->sleepers && !lane->unfinished)
        pthread_cond_broadcast(&client->changed);
}

void lane_refresh(struct lane *lane)
{
    lane->broken |= TRANSPORT(lane->stream->client, wait, &lane->queue, 0, 0, 0) == -ENODEV;
}

static bool caller_is_interrupted(vtpu_client *client)
{
    pthread_mutex_unlock(&client->lock);
    bool is_interrupted = client->options.is_interrupted(client->options.context);
    pthread_mutex_lock(&client->lock);
    return is_interrupted;
}

void stream_throttle(vtpu_stream *stream, uint32_t chip)
{
    struct lane *lane = stream->lanes[chip];

    if (!lane || lane->unfinished <= MOST_UNFINISHED)
        return;

    size_t skipped = lane->unfinished - MOST_UNFINISHED / 2;
    struct job *job = job_first(lane);

    while (skipped--)
        job = job_next(job);
    if (!stream->client->options.is_interrupted) {
        event_await(job->event, DRM_VTPU_FOREVER);
        return;
    }

    vtpu_event *event = event_ref(job->event);

    while (!caller_is_interrupted(event->client) &&
           !event_await(event, time_after(INTERRUPT_POLL_MS * NS_PER_MS)))
        continue;
    event_unref(event);
}

void stream_stop(vtpu_stream *stream)
{
    vtpu_client *client = stream->client;

    stream->stopping = true;
    for (uint32_t chip = 0; chip < client->chip_count; chip++) {
        struct lane *lane = stream->lanes[chip];

        if (!lane)
            continue;
        pthread_cond_signal(&lane->wake);
        pthread_mutex_unlock(&client->lock);
        worker_join(&lane->watcher);
        pthread_mutex_lock(&client->lock);
        while (lane->sleepers)
            pthread_cond_wait(&client->changed, &client->lock);
        lane_drop_queue(lane);
    }
}

void stream_free(vtpu_stream *stream)
{
    LIST_REMOVE(stream, link);
    for (uint32_t chip = 0; chip < VTPU_MAX_CHIPS; chip++) {
        if (stream->lanes[chip])
            pthread_cond_destroy(&stream->lanes[chip]->wake);
        free(stream->lanes[chip]);
    }
    free(stream);
}

/* A stream's last job may end on its own thread, which could not join itself. */
static void stream_reap(vtpu_client *client)
{
    vtpu_stream *stream = LIST_FIRST(&client->streams);

    while (stream && !client->destroyed) {
        if (stream->references || stream->stopping) {
            stream = LIST_NEXT(stream, link);
            continue;
        }
        stream_stop(stream);
        stream_free(stream);
        pthread_cond_broadcast(&client->changed);
        stream = LIST_FIRST(&client->streams);
    }
}

vtpu_status *vtpu_stream_create(vtpu_client *client, const vtpu_stream_options *options,
                                vtpu_stream **out_stream)
{
    vtpu_stream_options settled;

    REQUIRE_OUT(out_stream);
    REQUIRE(client);
    RETURN_IF_FAILED(tagged_read(&settled, sizeof(settled), options));
    if ((unsigned)settled.priority > VTPU_PRIORITY_HIGH)
        return status_new(VTPU_INVALID_ARGUMENT, "%d is not a priority", (int)settled.priority);
    if (settled.time_limit_ms && !settled.fenced)
        return status_new(VTPU_INVALID_ARGUMENT, "only a fenced stream can have a time limit");
    RETURN_IF_FAILED(client_enter(client));
    stream_reap(client);

    struct drm_vtpu_limits limits;
    vtpu_status *status;

    if (settled.time_limit_ms &&
        TRANSPORT(client, query, 0, DRM_VTPU_QUERY_LIMITS, &limits, sizeof(limits)) == 0 &&
        settled.time_limit_ms > limits.time_limit_ms)
        status = status_new(VTPU_INVALID_ARGUMENT, "a time limit can be at most %u ms, and not %u",
                            limits.time_limit_ms, settled.time_limit_ms);
    else
        status = stream_create(client, &settled, out_stream);
    if (!status)
        client->references++;
    return client_leave(client, status);
}

void vtpu_stream_release(vtpu_stream *stream)
{
    vtpu_client *client = stream ? stream->client : NULL;

    if (!client_try_enter(client))
        return;
    stream->references--;
    stream_reap(client);
    client->references--;
    client_leave(client, NULL);
}

/* The sim takes any descriptor that can be polled, and those have no outcome. */
static vtpu_status *fence_outcome(struct job *job)
{
    struct sync_file_info info = {0};

    if (job->sync_file < 0 || ioctl(job->sync_file, SYNC_IOC_FILE_INFO, &info) || info.status >= 0)
        return NULL;
    return status_new(VTPU_ABORTED, "the fence of an imported sync_file failed: %s",
                      strerror(-info.status));
}

static const struct job_type mark_type = {.size = sizeof(struct job), .collect = fence_outcome};

static void emit_mark(struct assembler *a, const void *unused)
{
    launch_emit_end(a);
}

vtpu_status *stream_mark(vtpu_stream *stream, uint32_t chip, int sync_file, vtpu_event **out_event)
{
    struct lane *lane = NULL;
    struct job *job;
    vtpu_status *status = NULL;

    RETURN_IF_FAILED(client_check_chip(stream->client, chip));
    RETURN_IF_FAILED(system_admit(stream->client));
    RETURN_IF_FAILED(stream_lane(stream, chip, &lane));
    RETURN_IF_FAILED(job_create(lane, &mark_type, VTPU_SPAN_WAIT, "mark", &job));
    if (sync_file >= 0 && (job->sync_file = fcntl(sync_file, F_DUPFD_CLOEXEC, 0)) < 0)
        status = status_new(VTPU_INVALID_ARGUMENT, "cannot import descriptor %d: %s", sync_file,
                            strerror(errno));
    if (!status)
        status = job_seal_code(job, emit_mark, NULL);
    if (status) {
        job_discard(job);
        return status;
    }

    vtpu_event *event = event_ref(job->event);

    job_commit(job);
    /* The driver is the judge of what is a sync_file. */
    status = status_share(event->status);
    if (out_event && !status)
        *out_event = event;
    else
        event_unref(event);
    return status;
}

vtpu_status *vtpu_stream_mark(vtpu_stream *stream, uint32_t chip, vtpu_event **out_event)
{
    REQUIRE_OUT(out_event);
    REQUIRE(stream);
    RETURN_IF_FAILED(client_enter(stream->client));
    return client_leave(stream->client, stream_mark(stream, chip, -1, out_event));
}

vtpu_status *vtpu_stream_import(vtpu_stream *stream, uint32_t chip, int sync_file,
                                vtpu_event **out_event)
{
    if (out_event)
        *out_event = NULL;
    REQUIRE(stream);
    if (sync_file < 0)
        return status_new(VTPU_INVALID_ARGUMENT, "%d is not a descriptor", sync_file);
    RETURN_IF_FAILED(client_enter(stream->client));
    return client_leave(stream->client, stream_mark(stream, chip, sync_file, out_event));
}
