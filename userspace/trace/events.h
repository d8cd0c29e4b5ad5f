/* SPDX-License-Identifier: MIT */
/* Events in the JSON form that Perfetto reads. Times are nanoseconds of CLOCK_MONOTONIC. */
#ifndef VTPU_TRACE_EVENTS_H
#define VTPU_TRACE_EVENTS_H

#include "support/json.h"

/*
 * A row of the timeline, which the format calls a thread. A chip is shown as if it were a process,
 * with a thread for each core of each queue.
 */
struct trace_track {
    uint32_t pid, tid;
};

/* Starts the event of a slice of time. The caller adds more members, and closes the object. */
struct json trace_event_slice(FILE *out, struct trace_track track, int64_t start, int64_t end);

/* Names the thread, or with a `tid` of 0 the process. */
void trace_event_name(FILE *out, struct trace_track track, const char *name);

/* Makes the event one end of an arrow, whose other end has the same `flow`. */
void trace_event_flow(struct json *event, uint64_t flow, bool is_source);

/* Marks a place where the trace is not complete. */
void trace_event_dropped(FILE *out, struct trace_track track, int64_t time, const char *reason);

#endif
