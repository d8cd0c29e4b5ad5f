/* SPDX-License-Identifier: MIT */
#include "runtime/lifecycle/cancel.h"

#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "runtime/arguments.h"
#include "runtime/execution/client.h"
#include "runtime/execution/job.h"
#include "runtime/execution/scheduler.h"
#include "runtime/execution/system.h"
#include "runtime/execution/token.h"
#include "runtime/lifecycle/close.h"
#include "support/settings.h"
#include "trace/trace.h"

/* Whether the job is tied to `scope` or to a token nested in it. NULL stands for every token. */
static bool is_within(const struct job *job, const vtpu_token *scope)
{
    const vtpu_token *token = job->token;

    while (scope && token && token != scope)
        token = token->parent;
    return token != NULL;
}

/* ---- The policies ---- */

/* A cancel that has reached some unfinished jobs, which have `cancel_seen` set. */
struct cancel {
    vtpu_client *client;
    const vtpu_token *scope; /* It concerns only the jobs that are within this; see is_within(). */
    uint32_t chip;           /* the lowest chip that one of those jobs is on */
};

struct policy {
    /* Acts on the cancel, and must not drop the lock. It may be NULL. */
    void (*act)(const struct cancel *cancel);
    bool halts; /* `act` closes the system, so the chips are halted afterwards. */
    enum vtpu_log_level level;
    /* The log's line, as a format that may take the chip, and then `terminate_delay_ms`. */
    const char *message;
};

static void close_system(const struct cancel *cancel)
{
    system_note_closed(cancel->client, CAUSE_CANCEL, cancel->chip);
}

/*
 * Aborts the cancelled jobs. The job at the head of each queue goes last, since its end would let
 * the next one start.
 */
static void abort_cancelled(const struct cancel *cancel)
{
    for (int pass = 0; pass < 2; pass++) {
        FOR_EACH_JOB (job, cancel->client) {
            if (!job->cancel_seen || job->abort_reason || !is_within(job, cancel->scope) ||
                (job->seqno == job->queue->completed + 1) != pass)
                continue;

            vtpu_status *abort_reason = token_cancelled(job->queue->chip->index);

            job_abort(job, abort_reason);
            vtpu_status_free(abort_reason);
        }
    }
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

static void start_terminating(const struct cancel *cancel)
{
    vtpu_client *client = cancel->client;

    TRANSPORT(client, heartbeat_stop);

    vtpu_status *status = worker_start(&client->terminator, end_process, client);

    if (status)
        _exit(VTPU_TERMINATE_STATUS);
}

/* Their names are the choices of CANCEL_POLICY in support/settings.def, in the same order. */
static const struct policy policies[] = {
    [VTPU_CANCEL_CLOSE_CHIPS] =
        {
            .act = close_system,
            .halts = true,
            .level = VTPU_LOG_INFO,
            .message = "a launch on chip %u is cancelled: closing the chips",
        },
    [VTPU_CANCEL_ABORT_LAUNCH] =
        {
            .act = abort_cancelled,
            .level = VTPU_LOG_INFO,
            .message = "a launch on chip %u is cancelled: aborting it",
        },
    [VTPU_CANCEL_TERMINATE] =
        {
            .act = start_terminating,
            .level = VTPU_LOG_WARNING,
            .message = "a launch on chip %u is cancelled: the heartbeats have stopped, and the "
                       "process will end in %u ms",
        },
    [VTPU_CANCEL_IGNORE] =
        {
            .level = VTPU_LOG_WARNING,
            .message =
                "a launch on chip %u is cancelled, but the policy is to ignore that: it runs on",
        },
};

bool cancel_policy_exists(enum vtpu_cancel_policy policy)
{
    return (unsigned)policy < sizeof(policies) / sizeof(*policies);
}

const char *vtpu_cancel_policy_name(enum vtpu_cancel_policy policy)
{
    if (policy == VTPU_CANCEL_DEFAULT || !cancel_policy_exists(policy))
        return "default";
    return setting_rows[SETTING_CANCEL_POLICY].choices[policy - 1];
}

/* ---- Applying one ---- */

static void apply(vtpu_client *client, const struct policy *policy, const vtpu_token *scope)
{
    uint32_t chip = VTPU_MAX_CHIPS;

    scheduler_refresh(client);
    FOR_EACH_JOB (job, client) {
        if (!is_within(job, scope) || job->cancel_seen || !vtpu_token_is_cancelled(job->token))
            continue;
        job->cancel_seen = true;
        if (job->queue->chip->index < chip)
            chip = job->queue->chip->index;
    }
    if (chip == VTPU_MAX_CHIPS || client->destroyed)
        return;
    if (policy->act)
        policy->act(&(struct cancel){client, scope, chip});
    scheduler_advance(client);

    pthread_mutex_unlock(&client->lock);
    client_log(client, policy->level, policy->message, chip, client->options.terminate_delay_ms);
    pthread_mutex_lock(&client->lock);
    if (policy->halts)
        vtpu_status_free(close_halt_chips(client));
}

void cancel_apply_policy(vtpu_client *client)
{
    apply(client, &policies[client->options.cancel_policy], NULL);
}

/* The thread that applies the policy for vtpu_token_cancel_async(). */
static void *serve_cancels(void *context)
{
    vtpu_client *client = context;

    for (bool destroyed = false; !destroyed;) {
        sem_wait(&client->cancel_asked);
        pthread_mutex_lock(&client->lock);
        destroyed = client->destroyed;
        if (!destroyed)
            cancel_apply_policy(client);
        pthread_mutex_unlock(&client->lock);
    }
    return NULL;
}

/* ---- The public calls ---- */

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
        apply(client, &policies[VTPU_CANCEL_ABORT_LAUNCH], token);
    else
        cancel_apply_policy(client);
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
