/* SPDX-License-Identifier: MIT */
/* The trace's record of a job that has ended. Each core's stamps become nested slices. */
#ifndef VTPU_TRACE_TIMELINE_H
#define VTPU_TRACE_TIMELINE_H

#include <vtpu/client.h>
#include <vtpu/hw.h>
#include <vtpu/isa.h>

#include "program/executable.h"
#include "trace/trace.h"

#define TIMELINE_LOG_FULL "a launch ran more steps than its log has room for"

/* The JSON that describes each step of a program. Records share it, and may outlive the program. */
struct step_labels;

/* step_labels_create() gives NULL if there is no memory. The other two accept NULL. */
struct step_labels *step_labels_create(const struct program_steps *steps);
struct step_labels *step_labels_retain(struct step_labels *labels);
void step_labels_release(struct step_labels *labels);

struct timeline_core {
    size_t count;
    uint64_t dropped; /* the stamps that found no room, just before the core's last one */
};

/* A timeline owns `labels` and `span.status`. `span.name` is stored after the stamps. */
struct timeline {
    struct trace_record record;
    vtpu_span span;
    struct step_labels *labels; /* or NULL */
    struct trace_track caller;

    /* The first core's track. Core i's has a `tid` that is higher by i. */
    struct trace_track track;
    const char *new_queue; /* the queue's name, a literal, if its tracks are yet to be named */
    uint32_t core_count;
    struct timeline_core cores[VTPU_HW_MAX_CORES];
    /*
     * The first core's stamps, then the next one's. A core's are in order, on the host's clock, and
     * none is after `span.ended_ns`.
     */
    struct vtpu_isa_stamp stamps[];
};

/* Gives a timeline with a copy of the span and room for so many stamps; NULL if malloc() fails. */
struct timeline *timeline_create(const vtpu_span *span, size_t stamp_count);

#endif
