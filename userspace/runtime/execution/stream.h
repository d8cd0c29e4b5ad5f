/* SPDX-License-Identifier: MIT */
/* The public calls on streams, and stopping one. */
#ifndef VTPU_RUNTIME_EXECUTION_STREAM_H
#define VTPU_RUNTIME_EXECUTION_STREAM_H

#include "runtime/execution/execution.h"

/*
 * Ends the watchers of a stream that has no unfinished job, and closes its queues. It drops the
 * lock.
 */
void stream_stop(vtpu_stream *stream);

/*
 * Enqueues a *mark*: a job that does nothing, and so ends once the stream's earlier jobs on that
 * chip have. It also waits for `sync_file`, unless that is -1. `out_event` may be NULL.
 */
VTPU_MUST_CHECK vtpu_status *stream_mark(vtpu_stream *stream, uint32_t chip, int sync_file,
                                         vtpu_event **out_event);

#endif
