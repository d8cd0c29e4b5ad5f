/* SPDX-License-Identifier: MIT */
#include "runtime/execution/rendezvous.h"

#include <stdlib.h>
#include <string.h>

#include "runtime/execution/allocate.h"
#include "runtime/execution/job.h"
#include "runtime/execution/meeting.h"

static void release_scratch(struct rendezvous *rendezvous)
{
    for (uint32_t i = 0; i < rendezvous->count; i++) {
        if (rendezvous->scratch[i])
            block_end_use(rendezvous->scratch[i], false);
        rendezvous->scratch[i] = NULL;
    }
}

void rendezvous_settle(struct rendezvous *rendezvous)
{
    vtpu_client *client = rendezvous->stream->client;
    /* After a cancel here, the participants that have not been launched never will be. */
    bool expecting = rendezvous->launched && rendezvous->launched != rendezvous->own &&
                     !client->closed && !rendezvous->is_cancelled;
    bool is_busy = rendezvous->being_joined;

    if (expecting && !rendezvous->listed)
        TAILQ_INSERT_TAIL(&client->open_rendezvous, rendezvous, link);
    if (!expecting && rendezvous->listed)
        TAILQ_REMOVE(&client->open_rendezvous, rendezvous, link);
    rendezvous->listed = expecting;
    for (uint32_t i = 0; !is_busy && i < rendezvous->count; i++)
        is_busy = rendezvous->jobs[i];
    if (is_busy)
        return;
    if (rendezvous->meeting && (rendezvous->failure || !expecting)) {
        meeting_tell_end(rendezvous);
        /* A peer writes to scratch only where a job of this host's has asked it to. */
        if (!meeting_is_ready(rendezvous->meeting))
            release_scratch(rendezvous);
    }
    if (expecting || (rendezvous->meeting && !meeting_is_over(rendezvous)))
        return;
    for (uint32_t i = 0; i < rendezvous->count; i++)
        block_release(rendezvous->mailboxes[i]);
    release_scratch(rendezvous);
    if (rendezvous->meeting)
        meeting_free(rendezvous);
    rendezvous->stream->references--;
    vtpu_status_free(rendezvous->failure);
    free(rendezvous);
}

/*
 * Another host signals only once it has been told of the mailbox. The stores are atomic because
 * ThreadSanitizer cannot see an order that passes through another process.
 */
static void clear_mailbox(uint64_t *words, size_t size)
{
    for (size_t i = 0; i < size / sizeof(*words); i++)
        __atomic_store_n(&words[i], 0, __ATOMIC_RELAXED);
}

static vtpu_status *make_mailboxes(struct rendezvous *rendezvous)
{
    const size_t size = rendezvous->count * sizeof(struct vtpu_mailbox_slot);
    struct chip *chips = rendezvous->stream->client->chips;

    for (uint32_t i = 0; i < rendezvous->count; i++) {
        if (!(rendezvous->own & BIT(i)))
            continue;
        RETURN_IF_FAILED(allocate_block(&chips[rendezvous->chips[i]], MEMORY_STAGING, size, NULL,
                                        "a mailbox", &rendezvous->mailboxes[i]));
        clear_mailbox(block_host(rendezvous->mailboxes[i]), size);
    }
    return NULL;
}

static vtpu_status *create(vtpu_stream *stream, const uint32_t *chips, uint32_t count,
                           bool has_mailboxes, struct rendezvous **out_rendezvous)
{
    struct rendezvous *rendezvous = calloc(1, sizeof(*rendezvous));

    if (!rendezvous)
        return status_out_of_memory();
    rendezvous->stream = stream;
    rendezvous->count = count;
    memcpy(rendezvous->chips, chips, count * sizeof(*chips));
    for (uint32_t i = 0; i < count; i++)
        rendezvous->own |= (stream->client->own_chips >> chips[i] & 1) << i;
    stream->references++;

    vtpu_status *status = meeting_create(rendezvous);

    if (!status && has_mailboxes)
        status = make_mailboxes(rendezvous);
    if (status) {
        rendezvous_settle(rendezvous);
        return status;
    }
    *out_rendezvous = rendezvous;
    return NULL;
}

static struct rendezvous *find_open(const vtpu_stream *stream, const uint32_t *chips,
                                    uint32_t count, uint64_t participants)
{
    struct rendezvous *rendezvous;

    TAILQ_FOREACH (rendezvous, &stream->client->open_rendezvous, link)
        if (rendezvous->stream == stream && rendezvous->count == count &&
            !(rendezvous->launched & participants) &&
            memcmp(rendezvous->chips, chips, count * sizeof(*chips)) == 0)
            break;
    return rendezvous;
}

vtpu_status *rendezvous_find(vtpu_stream *stream, const uint32_t *chips, uint32_t count,
                             uint64_t participants, struct rendezvous **out_rendezvous)
{
    struct rendezvous *rendezvous = find_open(stream, chips, count, participants);

    *out_rendezvous = NULL;
    if (!rendezvous)
        RETURN_IF_FAILED(create(stream, chips, count, true, &rendezvous));

    vtpu_status *status = status_share(rendezvous->failure);

    if (!status) {
        rendezvous->being_joined = true;
        *out_rendezvous = rendezvous;
    } else if (!rendezvous->meeting) {
        rendezvous->launched |= participants;
        rendezvous_settle(rendezvous);
    }
    return status;
}

vtpu_status *rendezvous_turn_away(vtpu_stream *stream, const uint32_t *chips, uint32_t count,
                                  uint64_t participants, const vtpu_status *why,
                                  struct rendezvous **out_rendezvous)
{
    *out_rendezvous = find_open(stream, chips, count, participants);
    if (!*out_rendezvous)
        RETURN_IF_FAILED(create(stream, chips, count, false, out_rendezvous));
    (*out_rendezvous)->being_joined = true;
    (*out_rendezvous)->launched |= participants;
    rendezvous_fail(*out_rendezvous, why, true);
    return NULL;
}

void rendezvous_describe_peers(const struct rendezvous *rendezvous, struct vtpu_launch_peer *peers)
{
    for (uint32_t i = 0; i < rendezvous->count; i++)
        peers[i] = (struct vtpu_launch_peer){
            rendezvous->chips[i],
            rendezvous->mailboxes[i] ? rendezvous->mailboxes[i]->address
                                     : rendezvous->meeting->mailboxes[i],
        };
}

void rendezvous_place_mailbox(struct rendezvous *rendezvous, uint32_t participant, uint64_t address)
{
    rendezvous->meeting->mailboxes[participant] = address;
    for (uint32_t i = 0; i < rendezvous->count; i++)
        if (rendezvous->jobs[i])
            rendezvous->jobs[i]->peers[participant].mailbox = address;
}

void rendezvous_join(struct rendezvous *rendezvous, uint32_t participant, struct job *job,
                     struct block *scratch)
{
    rendezvous->launched |= BIT(participant);
    rendezvous->jobs[participant] = job;
    rendezvous->scratch[participant] = scratch;
    if (scratch)
        block_use(scratch, NULL);
    job->rendezvous = rendezvous;
    job_request_watch(job);
}

void rendezvous_let_go(struct rendezvous *rendezvous)
{
    rendezvous->being_joined = false;
    rendezvous_settle(rendezvous);
}

void rendezvous_fail(struct rendezvous *rendezvous, const vtpu_status *status, bool tells_hosts)
{
    if (rendezvous->failure)
        return;
    rendezvous->failure = status_share(status);
    if (rendezvous->meeting && tells_hosts)
        meeting_tell_failure(rendezvous);
    for (uint32_t i = 0; i < rendezvous->count && !rendezvous->stream->client->closed; i++)
        if (rendezvous->jobs[i])
            job_abort(rendezvous->jobs[i], status);
}

void rendezvous_leave(struct rendezvous *rendezvous, uint32_t participant,
                      const vtpu_status *status)
{
    rendezvous->jobs[participant] = NULL;
    if (!rendezvous->failure && vtpu_status_code(status) == VTPU_CANCELLED)
        rendezvous->is_cancelled = true;
    if (status)
        rendezvous_fail(rendezvous, status, true);
    rendezvous_settle(rendezvous);
}

void rendezvous_settle_meetings(vtpu_client *client)
{
    for (struct rendezvous *each = TAILQ_FIRST(&client->hosts->meetings), *next; each;
         each = next) {
        next = TAILQ_NEXT(each, meeting_link);
        rendezvous_settle(each);
    }
}

void rendezvous_forget_all(vtpu_client *client)
{
    for (struct rendezvous *rendezvous = TAILQ_FIRST(&client->open_rendezvous), *next; rendezvous;
         rendezvous = next) {
        next = TAILQ_NEXT(rendezvous, link);
        rendezvous_settle(rendezvous);
    }
    if (client->hosts)
        rendezvous_settle_meetings(client);
}
