/* SPDX-License-Identifier: MIT */
/* Sleeping for jobs on a caller's thread. Each of these functions may drop the lock. */
#ifndef VTPU_RUNTIME_EXECUTION_WAIT_H
#define VTPU_RUNTIME_EXECUTION_WAIT_H

#include "runtime/execution/execution.h"

/* Sleeps until the event is done or the deadline passes, and returns whether it is done. */
bool event_await(vtpu_event *event, int64_t deadline);
/* Sleeps until the event is done, and returns its status. NULL is an event that has succeeded. */
VTPU_MUST_CHECK vtpu_status *event_outcome(vtpu_event *event);

/* Back-pressure: sleeps if the caller has run far ahead of the chip. */
void stream_throttle(vtpu_stream *stream, uint32_t chip);

/*
 * For a call that has just given `*status`. If it failed for lack of memory that unfinished jobs
 * will free, this sleeps for them, clears `*status` and returns true. The call should then try once
 * more.
 */
bool await_memory(vtpu_client *client, vtpu_status **status);

#endif
