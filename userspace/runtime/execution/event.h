/* SPDX-License-Identifier: MIT */
/* Making and completing events. wait.h sleeps for them, and callbacks.h runs their callbacks. */
#ifndef VTPU_RUNTIME_EXECUTION_EVENT_H
#define VTPU_RUNTIME_EXECUTION_EVENT_H

#include "runtime/execution/execution.h"

/* Gives an event with one reference and room for so many members, or NULL if malloc() fails. */
vtpu_event *event_create(vtpu_client *client, uint32_t members);

/* event_ref() and event_unref() accept NULL. */
static inline vtpu_event *event_ref(vtpu_event *event)
{
    if (event)
        event->references++;
    return event;
}

void event_unref(vtpu_event *event);

void event_add_member(vtpu_event *join, vtpu_event *member);
/* Marks the event done, and makes its callbacks due. The event owns `status` from then on. */
void event_complete(vtpu_event *event, vtpu_status *status);

/* Allocates a callback, so that event_add_callback() cannot fail. */
VTPU_MUST_CHECK vtpu_status *callback_create(vtpu_client *client,
                                             void (*function)(void *, const vtpu_status *),
                                             void *context, struct callback **out_callback);
/* Has the callback called, and freed, once the event is done. callbacks_start() must have run. */
void event_add_callback(vtpu_event *event, struct callback *callback);

#endif
