/* SPDX-License-Identifier: MIT */
#include "runtime/execution/queue.h"

#include <errno.h>
#include <stdlib.h>

#include "runtime/execution/system.h"

static vtpu_status *queue_open(struct queue *queue)
{
    const vtpu_stream_options *options = &queue->stream->options;
    int error = TRANSPORT(queue->stream->client, queue_create, queue->chip->index,
                          options->fenced ? DRM_VTPU_QUEUE_FENCED : DRM_VTPU_QUEUE_LONG_RUNNING,
                          (enum drm_vtpu_priority)options->priority, 0, &queue->driver);

    if (error)
        return driver_error(queue->chip, error, "create a queue");
    queue->is_open = true;
    queue->broken = false;
    queue->completed = queue->last_call = 0;
    queue->prefetch_key = 0;
    return NULL;
}

vtpu_status *queue_get(vtpu_stream *stream, uint32_t chip, struct queue **out_queue)
{
    struct queue *queue = stream->queues[chip];

    if (!queue) {
        queue = stream->queues[chip] = malloc(sizeof(*queue));
        if (!queue)
            return status_out_of_memory();
        *queue = (struct queue){.stream = stream, .chip = &stream->client->chips[chip]};
        TAILQ_INIT(&queue->running);
        TAILQ_INIT(&queue->pending);
        condition_init(&queue->wake);
    }
    *out_queue = queue;
    return queue->is_open ? NULL : queue_open(queue);
}

void queue_close(struct queue *queue)
{
    if (queue->is_open)
        TRANSPORT(queue->stream->client, queue_destroy, &queue->driver);
    queue->is_open = false;
}

void queue_free(struct queue *queue)
{
    if (queue)
        pthread_cond_destroy(&queue->wake);
    free(queue);
}

void queue_sleep(struct queue *queue, uint64_t seqno, uint32_t flags, int64_t deadline)
{
    vtpu_client *client = queue->stream->client;

    queue->sleepers++;
    pthread_mutex_unlock(&client->lock);
    int error = TRANSPORT(client, wait, &queue->driver, seqno, flags, deadline);
    pthread_mutex_lock(&client->lock);
    queue->broken |= error == -ENODEV;
    if (!--queue->sleepers && !queue->unfinished)
        pthread_cond_broadcast(&client->changed);
}

void queue_refresh(struct queue *queue)
{
    queue->broken |= TRANSPORT(queue->stream->client, wait, &queue->driver, 0, 0, 0) == -ENODEV;
}
