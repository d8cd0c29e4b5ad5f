/* SPDX-License-Identifier: MIT */
/*
 * The process's trace, which VTPU_TRACE turns on. Any thread hands it records, and a thread of its
 * own turns those into events and writes them, so tracing holds up no launch.
 */
#ifndef VTPU_TRACE_TRACE_H
#define VTPU_TRACE_TRACE_H

#include <vtpu/status.h>

#include "trace/events.h"

/* Opens the file if VTPU_TRACE names one, and it is not open yet. */
vtpu_status *trace_start(bool *out_tracing);

/* Returns once every record submitted so far is in the file. It also runs as the process exits. */
void trace_flush(void);

/* The calling thread's track. */
struct trace_track trace_this_thread(void);
/* A number for trace_event_flow(), unique among the processes that share the file. */
uint64_t trace_new_flow(void);

/* Something for the writer to turn into events. It starts a larger structure from malloc(). */
struct trace_record {
    struct trace_record *next;
    size_t size; /* the bytes that the whole record takes */
    /*
     * The trace calls each of these at most once, and then frees the record. `release` may be NULL.
     */
    void (*write)(const struct trace_record *record, FILE *out);
    void (*release)(struct trace_record *record);
};

/*
 * Takes over the record, and returns whether it will be written. Pass NULL for a record that could
 * not be allocated, so that its loss is noted.
 */
bool trace_submit(struct trace_record *record);
void trace_discard(struct trace_record *record);

/* Notes that the trace lacks something. `reason` is a literal. */
void trace_note_loss(const char *reason);
/* Gives a warning about a loss that has not been reported yet, or NULL if there is none. */
vtpu_status *trace_take_warning(void);

/*
 * Call trace_begin() before some work on this thread, and give its result to trace_end(), which
 * records the work as a slice. If there is no trace, neither does anything.
 */
int64_t trace_begin(void);
void trace_end(int64_t began, const char *category, const char *name, const vtpu_status *outcome);

#endif
