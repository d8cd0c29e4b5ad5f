/* SPDX-License-Identifier: MIT */
#include "runtime/execution/callbacks.h"

#include <stdlib.h>

#include "runtime/arguments.h"
#include "runtime/execution/client.h"
#include "runtime/execution/event.h"
#include "runtime/execution/scheduler.h"

static void *run_callbacks(void *context)
{
    vtpu_client *client = context;

    pthread_mutex_lock(&client->lock);
    for (;;) {
        struct callback *callback = STAILQ_FIRST(&client->callbacks);

        if (callback) {
            STAILQ_REMOVE_HEAD(&client->callbacks, link);
            pthread_mutex_unlock(&client->lock);
            callback->function(callback->context, callback->event->status);
            pthread_mutex_lock(&client->lock);
            event_unref(callback->event);
            free(callback);
        } else if (client->destroyed && TAILQ_EMPTY(&client->busy_queues)) {
            break;
        } else if (client->watcher_missing || client->destroyed) {
            scheduler_sleep(client, time_after(UNWATCHED_POLL_MS * NS_PER_MS));
        } else {
            pthread_cond_wait(&client->callback_due, &client->lock);
        }
    }
    pthread_mutex_unlock(&client->lock);
    return NULL;
}

vtpu_status *callbacks_start(vtpu_client *client)
{
    return worker_start(&client->callback_worker, run_callbacks, client);
}

vtpu_status *vtpu_event_on_done(vtpu_event *event,
                                void (*callback)(void *context, const vtpu_status *status),
                                void *context)
{
    struct callback *entry;

    REQUIRE(event);
    REQUIRE(callback);

    vtpu_client *client = event->client;

    RETURN_IF_FAILED(client_enter(client));

    vtpu_status *status = callback_create(client, callback, context, &entry);

    if (!status)
        status = callbacks_start(client);
    if (status) {
        free(entry);
    } else {
        event_add_callback(event, entry);
        scheduler_advance(client);
    }
    return client_leave(client, status);
}
