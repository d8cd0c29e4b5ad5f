/* SPDX-License-Identifier: MIT */
/* A stream's queue on one chip: opening it in the driver, and sleeping on it. */
#ifndef VTPU_RUNTIME_EXECUTION_QUEUE_H
#define VTPU_RUNTIME_EXECUTION_QUEUE_H

#include "runtime/execution/execution.h"

/* Gives the stream's queue on that chip, which it creates and opens if need be. */
VTPU_MUST_CHECK vtpu_status *queue_get(vtpu_stream *stream, uint32_t chip,
                                       struct queue **out_queue);
/* Destroys the driver's queue, which must have no unfinished job and no sleeper. */
void queue_close(struct queue *queue);
/* Frees a queue that is closed, or NULL. */
void queue_free(struct queue *queue);

/*
 * Sleeps in the driver, with the lock dropped, until job `seqno` ends or the deadline passes.
 * `flags` are DRM_VTPU_WAIT_*.
 */
void queue_sleep(struct queue *queue, uint64_t seqno, uint32_t flags, int64_t deadline);
/* Has the driver bring the queue's status page up to date. */
void queue_refresh(struct queue *queue);

#endif
