/* SPDX-License-Identifier: MIT */
#include "runtime/token.h"

#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "runtime/arguments.h"
#include "runtime/job.h"
#include "runtime/scheduler.h"
#include "runtime/system.h"
#include "support/thread.h"
#include "trace/trace.h"

void token_unref(vtpu_token *token)
{
    while (token && !--token->references) {
        vtpu_token *parent = token->parent;

        token->client->references--;
        free(token);
        token = parent;
    }
}

vtpu_status *token_cancelled(uint32_t chip)
{
    return status_new(VTPU_CANCELLED, "chip %u: the launch was cancelled", chip);
}

static void *end_process(void *context)
{
    const vtpu_client *client = context;
    struct timespec left = {client->options.terminate_delay_ms / 1000,
                            client->options.terminate_delay_ms % 1000 * NS_PER_MS};

    while (nanosleep(&left, &left))
        continue;
    trace_flush();
    /* The other threads are still running, so the exit handlers could not run safely. */
    _exit(VTPU_TERMINATE_STATUS);
}

static void start_terminating(vtpu_client *client)
{
    TRANSPORT(client, heartbeat_stop);

    vtpu_status *status = worker_start(&client->terminator, end_process, client);

    if (status)
        _exit(VTPU_TERMINATE_STATUS);
}

static void report(const vtpu_client *client, enum vtpu_cancel_policy policy, uint32_t chip)
{
    switch (policy) {
    case VTPU_CANCEL_ABORT_LAUNCH:
        client_log(client, VTPU_LOG_INFO, "a launch on chip %u is cancelled: aborting it", chip);
        break;
    case VTPU_CANCEL_TERMINATE:
        client_log(client, VTPU_LOG_WARNING,
                   "a launch on chip %u is cancelled: the heartbeats have stopped, and the process "
                   "will end in %u ms",
                   chip, client->options.terminate_delay_ms);
        break;
    case VTPU_CANCEL_IGNORE:
        client_log(client, VTPU_LOG_WARNING,
                   "a launch on chip %u is cancelled, but the policy is to ignore that: it runs on",
                   chip);
        break;
    default:
        client_log(client, VTPU_LOG_INFO, "a launch on chip %u is cancelled: closing the chips",
                   chip);
    }
}

/* Whether the job is tied to `scope` or to a token nested in it. NULL stands for every token. */
static bool is_within(const struct job *job, const vtpu_token *scope)
{
    const vtpu_token *token = job->token;

    while (scope && token && token != scope)
        token = token->parent;
    return token != NULL;
}

/* Those that the chip is on go last, or their ends would let the others start. */
static void abort_cancelled(vtpu_client *client, const vtpu_token *scope)
{
    for (int pass = 0; pass < 2; pass++) {
        FOR_EACH_JOB (job, client) {
            if (!job->cancel_seen || job->verdict || !is_within(job, scope) ||
                (job->seqno == job->lane->seen + 1) != pass)
                continue;

            vtpu_status *verdict = token_cancelled(job->lane->chip->index);

            job_abort(job, verdict);
            vtpu_status_free(verdict);
        }
    }
}

static void apply(vtpu_client *client, enum vtpu_cancel_policy policy, const vtpu_token *scope)
{
    uint32_t chip = VTPU_MAX_CHIPS;

    scheduler_refresh(client);
    FOR_EACH_JOB (job, client) {
        if (!is_within(job, scope) || job->cancel_seen || !vtpu_token_is_cancelled(job->token))
            continue;
        job->cancel_seen = true;
        if (job->lane->chip->index < chip)
            chip = job->lane->chip->index;
    }
    if (chip == VTPU_MAX_CHIPS || client->destroyed)
        return;
    if (policy == VTPU_CANCEL_CLOSE_CHIPS)
        system_note_closed(client, CAUSE_CANCEL, chip);
    else if (policy == VTPU_CANCEL_ABORT_LAUNCH)
        abort_cancelled(client, scope);
    else if (policy == VTPU_CANCEL_TERMINATE)
        start_terminating(client);
    scheduler_advance(client);

    pthread_mutex_unlock(&client->lock);
    report(client, policy, chip);
    pthread_mutex_lock(&client->lock);
    if (policy == VTPU_CANCEL_CLOSE_CHIPS)
        vtpu_status_free(system_quiesce(client));
}

void token_apply_cancels(vtpu_client *client)
{
    apply(client, client->options.cancel_policy, NULL);
}

static void *serve_cancels(void *context)
{
    vtpu_client *client = context;

    for (bool destroyed = false; !destroyed;) {
        sem_wait(&client->cancel_asked);
        pthread_mutex_lock(&client->lock);
        destroyed = client->destroyed;
        if (!destroyed)
            token_apply_cancels(client);
        pthread_mutex_unlock(&client->lock);
    }
    return NULL;
}

static vtpu_status *create(vtpu_client *client, vtpu_token *parent, vtpu_token **out_token)
{
    if (client->destroyed)
        return status_share(client->closed);
    RETURN_IF_FAILED(worker_start(&client->cancel_worker, serve_cancels, client));
    *out_token = malloc(sizeof(**out_token));
    if (!*out_token)
        return status_out_of_memory();
    **out_token = (vtpu_token){.client = client, .parent = token_ref(parent), .references = 1};
    client->references++;
    return NULL;
}

vtpu_status *vtpu_token_create(vtpu_client *client, vtpu_token *parent, vtpu_token **out_token)
{
    REQUIRE_OUT(out_token);
    REQUIRE(client);
    if (parent && parent->client != client)
        return status_new(VTPU_INVALID_ARGUMENT, "the parent token is another client's");
    RETURN_IF_FAILED(client_enter(client));
    return client_leave(client, create(client, parent, out_token));
}

void vtpu_token_release(vtpu_token *token)
{
    vtpu_client *client = token ? token->client : NULL;

    if (!client_try_enter(client))
        return;
    token_unref(token);
    client_leave(client, NULL);
}

static void cancel(vtpu_token *token, bool aborts)
{
    vtpu_client *client = token ? token->client : NULL;

    if (!client_try_enter(client))
        return;
    atomic_store(&token->cancelled, true);
    client->references++; /* The log callback may release the token. */
    if (aborts)
        apply(client, VTPU_CANCEL_ABORT_LAUNCH, token);
    else
        token_apply_cancels(client);
    client->references--;
    client_leave(client, NULL);
}

void vtpu_token_cancel(vtpu_token *token)
{
    cancel(token, false);
}

void vtpu_token_abort(vtpu_token *token)
{
    cancel(token, true);
}

bool vtpu_token_is_busy(vtpu_token *token)
{
    vtpu_client *client = token ? token->client : NULL;
    bool is_busy = false;

    if (!client_try_enter(client))
        return false;
    scheduler_refresh(client);
    FOR_EACH_JOB (job, client)
        is_busy |= is_within(job, token);
    client_leave(client, NULL);
    return is_busy;
}

void vtpu_token_cancel_async(vtpu_token *token)
{
    if (token && !atomic_exchange(&token->cancelled, true))
        sem_post(&token->client->cancel_asked);
}

bool vtpu_token_is_cancelled(const vtpu_token *token)
{
    while (token && !atomic_load(&token->cancelled))
        token = token->parent;
    return token != NULL;
}
