/* SPDX-License-Identifier: MIT */
#include "runtime/lifecycle/together.h"

#include <stdlib.h>

#include "hosts/hosts.h"
#include "runtime/arguments.h"
#include "runtime/execution/client.h"
#include "runtime/execution/job.h"
#include "runtime/execution/pairing.h"
#include "runtime/execution/post.h"
#include "runtime/execution/questions.h"
#include "runtime/execution/rendezvous.h"
#include "runtime/execution/scheduler.h"
#include "runtime/execution/system.h"
#include "runtime/lifecycle/close.h"
#include "runtime/lifecycle/host_faults.h"
#include "support/slice.h"

enum {
    POLL_MS = 10,
    /*
     * How long a job may wait for what a lost host sent before its launch ended there. Polls do not
     * pass while this process is stopped, as time does.
     */
    LAST_WORDS_POLLS = 200,
    WIND_DOWN_MS = 1000,
};

static const char *own_name(const vtpu_client *client)
{
    return hosts_name(client->transport->hosts, client->transport->host);
}

/* ---- Hearing ---- */

static void hear(vtpu_client *client, uint32_t host, const struct message *message)
{
    vtpu_status *error;

    switch ((enum message_kind)message->kind) {
    case MESSAGE_LAUNCH:
        pairing_hear_launch(client, host, message);
        break;
    case MESSAGE_FAILURE:
    case MESSAGE_DEADLOCK:
        pairing_hear_failure(client, host, message);
        break;
    case MESSAGE_END:
        pairing_hear_end(client, host, message);
        break;
    case MESSAGE_DISORDER:
        error = vtpu_status_create(message->error.code, message->error.text);
        pairing_stop(client, error, false);
        vtpu_status_free(error);
        break;
    case MESSAGE_CLOSE:
        system_note_closed(client, message->close.cause, message->close.culprit);
        break;
    case MESSAGE_QUESTION:
        questions_answer(client, host, message);
        break;
    case MESSAGE_ANSWER:
        questions_hear_answer(client, host, message);
        break;
    case MESSAGE_PARCEL:
        post_hear(client, host, message);
        break;
    case MESSAGE_FAULT:
        vtpu_status_free(host_fault_suffer(client, (enum host_fault)message->fault.kind,
                                           (uint32_t)message->fault.ms));
        break;
    }
}

bool together_receive(void *context, uint32_t host, const void *data, size_t size)
{
    vtpu_client *client = context;
    struct message message;

    if (!message_read(client, host, data, size, &message))
        return false;
    pthread_mutex_lock(&client->lock);
    hear(client, host, &message);
    if (message.kind != MESSAGE_END)
        scheduler_advance(client);
    pthread_mutex_unlock(&client->lock);
    return true;
}

void together_lose(void *context, uint32_t host, const vtpu_status *why)
{
    vtpu_client *client = context;

    pthread_mutex_lock(&client->lock);
    /* A job that the chip has finished has had all that it needs from the host. */
    scheduler_refresh(client);
    pairing_lose_host(client, host, why);
    scheduler_advance(client);
    client->hosts->must_poll = true;
    pthread_cond_signal(&client->hosts->chore_due);
    pthread_cond_broadcast(&client->changed);
    pthread_mutex_unlock(&client->lock);
}

/*
 * Whether a job that says it waits for that host, where its launch has ended, can mean it. A kernel
 * that waits on a semaphore names any teammate, though only those that still run can raise it.
 */
static bool may_wait_for(vtpu_client *client, const struct meeting *meeting, uint32_t host)
{
    uint64_t begun = 0, landed = 0;

    if (client->transport->ops->count_writes)
        TRANSPORT(client, count_writes, host, &begun, &landed);
    return landed < begun || meeting->ended == meeting->hosts;
}

/* The loss of a host that one of the rendezvous's jobs waits for, or NULL. */
static const vtpu_status *awaited_loss(vtpu_client *client, const struct rendezvous *rendezvous)
{
    for (uint32_t i = 0; i < rendezvous->count; i++) {
        const struct chip_doing doing = job_doing(rendezvous->jobs[i]);
        const uint32_t host = client->transport->chip_hosts[doing.peer];

        if ((doing.activity == VTPU_WAITS_FOR_PEER || doing.activity == VTPU_WAITS_FOR_LINK) &&
            client->hosts->lost & BIT(host) && may_wait_for(client, rendezvous->meeting, host))
            return client->hosts->others[host].loss;
    }
    return NULL;
}

/*
 * A launch runs on if it had ended on a host before that was lost. But the loss may still have
 * swallowed the host's last acknowledgements, and a job would then wait for ever.
 */
static void fail_the_stranded(vtpu_client *client)
{
    struct rendezvous *each;

    scheduler_refresh(client);
    TAILQ_FOREACH (each, &client->hosts->meetings, meeting_link) {
        struct meeting *meeting = each->meeting;

        if (each->failure || meeting->has_ended || !(meeting->hosts & client->hosts->lost))
            continue;

        const vtpu_status *loss = awaited_loss(client, each);

        meeting->stuck_polls = loss ? meeting->stuck_polls + 1 : 0;
        if (meeting->stuck_polls > LAST_WORDS_POLLS)
            rendezvous_fail(each, loss, true);
        client->hosts->must_poll = true;
    }
    scheduler_advance(client);
}

/* The thread for what the channel's must not sleep for, and no caller may be there to do. */
static void *do_chores(void *context)
{
    vtpu_client *client = context;
    struct client_hosts *hosts = client->hosts;

    pthread_mutex_lock(&client->lock);
    while (!client->destroyed) {
        if (hosts->must_halt) {
            hosts->must_halt = false;
            vtpu_status_free(close_halt_chips(client));
        } else if (hosts->must_poll) {
            condition_wait_until(&hosts->chore_due, &client->lock, time_after(POLL_MS * NS_PER_MS));
            hosts->must_poll = false;
            fail_the_stranded(client);
            rendezvous_settle_meetings(client);
        } else {
            pthread_cond_wait(&hosts->chore_due, &client->lock);
        }
    }
    pthread_mutex_unlock(&client->lock);
    return NULL;
}

/* ---- Starting, and starting again ---- */

static vtpu_status *check_alike(const vtpu_client *client, const struct chip *theirs)
{
    const struct drm_vtpu_chip_info *ours = &client->chips[client->first_chip].info;
    const vtpu_slice slices[] = {transport_slice(ours), transport_slice(&theirs->info)};
    char names[2][VTPU_SLICE_NAME_SIZE];

    if (!vtpu_generation_describe(slices[1].generation))
        return status_new(VTPU_FAILED_PRECONDITION, "chip %u is of an unknown generation",
                          theirs->index);
    if (slice_equals(&slices[0], &slices[1]) && ours->cores == theirs->info.cores)
        return NULL;
    return status_new(
        VTPU_FAILED_PRECONDITION,
        "the hosts are not set up alike: %s has chips of %u cores in a %s, and %s of %u in a %s",
        own_name(client), ours->cores, vtpu_slice_format(&slices[0], names[0]),
        hosts_name(client->transport->hosts, client->transport->chip_hosts[theirs->index]),
        theirs->info.cores, vtpu_slice_format(&slices[1], names[1]));
}

static vtpu_status *trade_chips(vtpu_client *client)
{
    const struct transport *transport = client->transport;
    const size_t count = client->chip_count;
    struct drm_vtpu_chip_info *mine =
        calloc((hosts_count(transport->hosts) + 1) * count, sizeof(*mine));

    if (!mine)
        return status_out_of_memory();
    for (size_t i = 0; i < count; i++)
        mine[i] = client->chips[i].info;

    struct drm_vtpu_chip_info *all = mine + count;
    vtpu_status *status = hosts_gather(transport->hosts, "chips", mine, count * sizeof(*mine), all);

    for (size_t i = 0; !status && i < count; i++) {
        client->chips[i].info = all[transport->chip_hosts[i] * count + i];
        status = check_alike(client, &client->chips[i]);
    }
    free(mine);
    return status;
}

vtpu_status *together_start(vtpu_client *client)
{
    vtpu_status *status = worker_start(&client->hosts->chore_worker, do_chores, client);

    /* No other thread knows of the client yet, so the lock may be held over this wait. */
    if (!status)
        status = trade_chips(client);
    hosts_heed_interrupts(client->transport->hosts, client->options.is_interrupted,
                          client->options.context);
    together_resume(client, status);
    return status;
}

static bool is_well(const vtpu_client *client)
{
    return !client->closed && !client->hosts->lost && !client->hosts->obstacle;
}

vtpu_status *together_check(vtpu_client *client, bool *out_is_well)
{
    const uint32_t timeout_ms = hosts_timeout_ms(client->transport->hosts);
    const int64_t deadline = time_after(timeout_ms * NS_PER_MS);
    const uint64_t question = questions_send(client, UINT64_MAX, 0);

    while (is_well(client)) {
        const uint64_t silent = questions_await(client, UINT64_MAX, question,
                                                time_after(INTERRUPT_POLL_MS * NS_PER_MS));

        if (!silent)
            break;

        const char *name = hosts_name(client->transport->hosts, __builtin_ctzll(silent));

        if (client_is_interrupted(client))
            return status_new(VTPU_CANCELLED, "the wait for %s was interrupted", name);
        if (time_now() >= deadline)
            return status_new(VTPU_DEADLINE_EXCEEDED, "%s has not answered within %u ms", name,
                              timeout_ms);
    }
    *out_is_well = is_well(client);
    return NULL;
}

vtpu_status *together_rejoin(vtpu_client *client)
{
    vtpu_status *why =
        status_new(VTPU_UNAVAILABLE, "%s is being initialised again", own_name(client));

    pairing_stop(client, why, true);
    vtpu_status_free(why);
    scheduler_advance(client);
    client->hosts->is_in_session = false;

    pthread_mutex_unlock(&client->lock);
    vtpu_status *status = hosts_rejoin(client->transport->hosts);
    pthread_mutex_lock(&client->lock);
    return status;
}

vtpu_status *together_step(vtpu_client *client, const char *step)
{
    pthread_mutex_unlock(&client->lock);
    vtpu_status *status = hosts_gather(client->transport->hosts, step, NULL, 0, NULL);
    pthread_mutex_lock(&client->lock);
    return status;
}

void together_resume(vtpu_client *client, const vtpu_status *failure)
{
    if (failure) {
        hosts_give_up(client->transport->hosts, failure);
        vtpu_status_free(client->hosts->obstacle);
        client->hosts->obstacle = status_share(failure);
    } else {
        pairing_reset(client);
        client->hosts->is_in_session = true;
    }
    if (!client->destroyed)
        hosts_listen(client->transport->hosts,
                     &(struct hosts_listener){together_receive, together_lose, client});
}

/* ---- Parting ---- */

/* Whether a host that still runs a launch that has failed may write to this one's memory. */
static bool may_be_written_to(const vtpu_client *client)
{
    const struct rendezvous *each;

    TAILQ_FOREACH (each, &client->hosts->meetings, meeting_link)
        if (each->failure && each->meeting->paired & ~each->meeting->ended & ~client->hosts->lost)
            return true;
    return false;
}

bool together_wind_down(vtpu_client *client)
{
    const int64_t deadline = time_after(WIND_DOWN_MS * NS_PER_MS);

    scheduler_refresh(client);
    if (client->closed)
        return false;

    vtpu_status *why = status_new(VTPU_UNAVAILABLE, "%s has exited", own_name(client));
    const struct rendezvous *each;
    uint64_t concerned = 0;

    pairing_stop(client, why, true);
    FOR_EACH_JOB (job, client)
        job_abort(job, why);
    scheduler_advance(client);
    TAILQ_FOREACH (each, &client->hosts->meetings, meeting_link)
        concerned |= each->failure ? each->meeting->hosts : 0;

    bool have_all_heard = !questions_ask(client, concerned, 0, deadline);

    while ((!TAILQ_EMPTY(&client->busy_queues) || may_be_written_to(client)) &&
           time_now() < deadline)
        scheduler_sleep(client, deadline);
    /* Other threads may have added jobs meanwhile. */
    FOR_EACH_JOB (job, client)
        job_abort(job, why);
    vtpu_status_free(why);
    return have_all_heard && !may_be_written_to(client);
}

void together_part(vtpu_client *client)
{
    client->hosts->is_in_session = false;
    pthread_cond_signal(&client->hosts->chore_due);
    pthread_mutex_unlock(&client->lock);
    hosts_exit(client->transport->hosts);
    worker_join(&client->hosts->chore_worker);
    pthread_mutex_lock(&client->lock);
    pairing_reset(client);
}

/* ---- The public calls ---- */

uint32_t vtpu_client_host_index(const vtpu_client *client)
{
    return client ? client->transport->host : 0;
}

uint32_t vtpu_client_host_count(const vtpu_client *client)
{
    return !client ? 0 : client->hosts ? hosts_count(client->transport->hosts) : 1;
}

const char *vtpu_client_host_name(const vtpu_client *client, uint32_t host)
{
    if (host >= vtpu_client_host_count(client))
        return NULL;
    return client->hosts ? hosts_name(client->transport->hosts, host) : "host 0";
}

vtpu_status *vtpu_client_host_status(vtpu_client *client, uint32_t host)
{
    REQUIRE(client);
    if (host >= vtpu_client_host_count(client))
        return status_new(VTPU_INVALID_ARGUMENT, "there is no host %u: the job has %u", host,
                          vtpu_client_host_count(client));
    RETURN_IF_FAILED(client_enter(client));
    if (client->destroyed)
        return client_leave(client, status_share(client->closed));
    return client_leave(client,
                        client->hosts ? status_share(client->hosts->others[host].loss) : NULL);
}
