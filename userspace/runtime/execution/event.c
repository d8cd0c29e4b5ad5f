/* SPDX-License-Identifier: MIT */
#include "runtime/execution/event.h"

#include <stdlib.h>

#include "runtime/execution/client.h"

vtpu_event *event_create(vtpu_client *client, uint32_t members)
{
    vtpu_event *event = malloc(sizeof(*event) + members * sizeof(*event->members));

    if (!event)
        return NULL;
    *event = (vtpu_event){.client = client, .references = 1};
    STAILQ_INIT(&event->callbacks);
    client->references++;
    return event;
}

void event_unref(vtpu_event *event)
{
    if (!event || --event->references)
        return;
    for (uint32_t i = 0; i < event->member_count; i++)
        event_unref(event->members[i]);
    if (event->fenced_queue)
        event->fenced_queue->stream->references--;
    event->client->references--;
    if (event->status)
        vtpu_status_free(event->status);
    free(event);
}

void event_add_member(vtpu_event *join, vtpu_event *member)
{
    join->members[join->member_count++] = event_ref(member);
    join->unfinished_members++;
    member->join = event_ref(join);
}

static void make_due(vtpu_event *event, struct callback *callback)
{
    callback->event = event_ref(event);
    STAILQ_INSERT_TAIL(&event->client->callbacks, callback, link);
    pthread_cond_signal(&event->client->callback_due);
}

void event_complete(vtpu_event *event, vtpu_status *status)
{
    vtpu_event *join = event->join;

    event->done = true;
    event->status = status;
    event->job = NULL;
    event->join = NULL;
    for (struct callback *callback; (callback = STAILQ_FIRST(&event->callbacks));) {
        STAILQ_REMOVE_HEAD(&event->callbacks, link);
        event->client->watch_requests--;
        make_due(event, callback);
    }
    if (!join)
        return;
    if (!join->first_error)
        join->first_error = status_share(status);
    if (!--join->unfinished_members)
        event_complete(join, join->first_error);
    event_unref(join);
}

vtpu_status *callback_create(vtpu_client *client, void (*function)(void *, const vtpu_status *),
                             void *context, struct callback **out_callback)
{
    *out_callback = NULL;
    if (client->destroyed)
        return status_new(VTPU_FAILED_PRECONDITION, "the client was destroyed");
    *out_callback = malloc(sizeof(**out_callback));
    if (!*out_callback)
        return status_out_of_memory();
    **out_callback = (struct callback){.function = function, .context = context};
    return NULL;
}

void event_add_callback(vtpu_event *event, struct callback *callback)
{
    if (event->done) {
        make_due(event, callback);
    } else {
        STAILQ_INSERT_TAIL(&event->callbacks, callback, link);
        event->client->watch_requests++;
    }
}

vtpu_event *vtpu_event_retain(vtpu_event *event)
{
    if (event && client_try_enter(event->client))
        client_leave(event_ref(event)->client, NULL);
    return event;
}

void vtpu_event_release(vtpu_event *event)
{
    vtpu_client *client = event ? event->client : NULL;

    if (!client_try_enter(client))
        return;
    event_unref(event);
    client_leave(client, NULL);
}
