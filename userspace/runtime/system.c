/* SPDX-License-Identifier: MIT */
#include "runtime/system.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <vtpu/isa.h>

#include "runtime/arguments.h"
#include "runtime/job.h"
#include "runtime/meeting.h"
#include "runtime/scheduler.h"
#include "runtime/stream.h"
#include "runtime/token.h"
#include "transport/refusal.h"

static bool is_hardware_cause(uint32_t cause)
{
    return cause == DRM_VTPU_CAUSE_RESET || cause == DRM_VTPU_CAUSE_GONE;
}

/* Gives its format, which takes the culprit. */
static const char *cause_text(uint32_t cause)
{
    switch (cause) {
    case CAUSE_CANCEL:
        return "a launch on chip %u was cancelled";
    case CAUSE_DESTROY:
        return "the client was destroyed";
    case CAUSE_NO_VMEM:
        return "chip %u has no VMEM left in its pool for this user";
    case DRM_VTPU_CAUSE_CLIENT:
        return "its client closed it";
    case DRM_VTPU_CAUSE_ADMIN:
        return "an administrator closed the chips";
    case DRM_VTPU_CAUSE_HEARTBEAT:
        return "the client's heartbeat stopped on chip %u";
    case DRM_VTPU_CAUSE_FAULT:
        return "a program faulted on chip %u";
    case DRM_VTPU_CAUSE_TIMEOUT:
        return "a launch ran over its time limit on chip %u";
    case DRM_VTPU_CAUSE_RESET:
        return "chip %u was reset";
    case DRM_VTPU_CAUSE_GONE:
        return "chip %u was unplugged";
    default:
        return "chip %u left it";
    }
}

/* Whichever job met that fault, it concerns the whole client, and is no fault of a program's. */
static bool ran_out_of_vmem(const vtpu_client *client)
{
    FOR_EACH_JOB (job, client) {
        const struct transport_queue *queue = &job->lane->queue;

        if (!job->seqno ||
            job->seqno > __atomic_load_n(&queue->status->completed, __ATOMIC_ACQUIRE))
            continue;

        const struct drm_vtpu_job_end *end = &queue->status->ends[job->seqno % queue->depth];

        if (end->reason == DRM_VTPU_END_FAULT && end->code == VTPU_FAULT_NO_VMEM)
            return true;
    }
    return false;
}

void system_note_closed(vtpu_client *client, uint32_t cause, uint32_t culprit)
{
    if (client->closed && cause != CAUSE_DESTROY)
        return;
    if (cause == DRM_VTPU_CAUSE_FAULT && ran_out_of_vmem(client))
        cause = CAUSE_NO_VMEM;
    vtpu_status_free(client->closed);
    client->close_cause = cause;
    snprintf(client->close_reason, sizeof(client->close_reason), cause_text(cause), culprit);
    client->closed =
        status_new(is_hardware_cause(cause) ? VTPU_UNAVAILABLE : VTPU_FAILED_PRECONDITION,
                   "the system is closed, because %s%s", client->close_reason,
                   cause == CAUSE_DESTROY ? "" : "; initialise it to go on");
}

vtpu_status *system_interrupted(const struct chip *chip)
{
    const vtpu_client *client = chip->client;

    return status_new(is_hardware_cause(client->close_cause) ? VTPU_UNAVAILABLE : VTPU_ABORTED,
                      "chip %u: the system was closed, because %s", chip->index,
                      client->close_reason);
}

static void look_at_chip(struct chip *chip)
{
    struct drm_vtpu_system_info info = {0};
    int error =
        TRANSPORT(chip->client, query, chip->index, DRM_VTPU_QUERY_SYSTEM, &info, sizeof(info));

    if (error == -ENODEV)
        system_note_closed(chip->client, DRM_VTPU_CAUSE_GONE, chip->index);
    else if (!error && info.cause != DRM_VTPU_CAUSE_NONE)
        system_note_closed(chip->client, info.cause, info.culprit);
}

vtpu_status *system_check(vtpu_client *client)
{
    /* Any member knows of a close, whichever it began on. */
    if (!client->closed) {
        look_at_chip(&client->chips[0]);
        if (client->closed)
            scheduler_refresh(client);
    }
    return status_share(client->closed);
}

/* Any queue's status tells of a close, whichever chip it began on. */
static bool is_shown_open(const vtpu_client *client)
{
    const vtpu_stream *streams[] = {client->compute, client->uploads};

    for (uint32_t chip = 0; chip < client->chip_count; chip++) {
        for (size_t i = 0; i < sizeof(streams) / sizeof(*streams); i++) {
            const struct lane *lane = streams[i]->lanes[chip];

            if (lane && lane->has_queue)
                return !__atomic_load_n(&lane->queue.status->closed, __ATOMIC_RELAXED);
        }
    }
    return false;
}

vtpu_status *system_admit(vtpu_client *client)
{
    return !client->closed && is_shown_open(client) ? NULL : system_check(client);
}

vtpu_status *system_error(struct chip *chip, int error, const char *what)
{
    if (error == -ECANCELED || error == -ENODEV || error == -EIO) {
        look_at_chip(chip);
        if (chip->client->closed)
            return status_share(chip->client->closed);
    }

    enum vtpu_code code = VTPU_UNAVAILABLE;
    char text[REFUSAL_TEXT];

    if (error == -ENOMEM || error == -ENOSPC || error == -EDQUOT)
        code = VTPU_RESOURCE_EXHAUSTED;
    else if (error == -EACCES || error == -EPERM)
        code = VTPU_PERMISSION_DENIED;
    else if (error == -EINVAL || error == -EBADF || error == -EFAULT)
        code = VTPU_INVALID_ARGUMENT;
    else if (error == -EOPNOTSUPP)
        code = VTPU_UNIMPLEMENTED;
    return status_new(code, "chip %u: cannot %s: %s", chip->index, what,
                      refusal_explain(chip->client->transport, chip->index, error, text));
}

static void take_system_lock(vtpu_client *client)
{
    pthread_mutex_unlock(&client->lock);
    pthread_mutex_lock(&client->system_lock);
    pthread_mutex_lock(&client->lock);
}

static vtpu_status *halt_chips(vtpu_client *client)
{
    if (!client->closed || client->quiet)
        return NULL;
    pthread_mutex_unlock(&client->lock);
    int error = TRANSPORT(client, system_close);
    pthread_mutex_lock(&client->lock);

    /* Chips that are gone are as quiet as can be. */
    client->quiet = !error || error == -ENODEV;
    scheduler_refresh(client);
    meeting_forget_all(client);
    return client->quiet
               ? NULL
               : status_new(VTPU_UNAVAILABLE, "cannot close the system: %s", strerror(-error));
}

vtpu_status *system_quiesce(vtpu_client *client)
{
    if (client->quiet)
        return NULL;
    take_system_lock(client);

    vtpu_status *status = halt_chips(client);

    pthread_mutex_unlock(&client->system_lock);
    return status;
}

vtpu_status *vtpu_client_close(vtpu_client *client)
{
    REQUIRE(client);
    RETURN_IF_FAILED(client_enter(client));
    vtpu_status_free(system_check(client));
    system_note_closed(client, DRM_VTPU_CAUSE_CLIENT, 0);
    return client_leave(client, system_quiesce(client));
}

vtpu_status *vtpu_client_status(vtpu_client *client)
{
    REQUIRE(client);
    RETURN_IF_FAILED(client_enter(client));
    return client_leave(client, system_check(client));
}

static void lose_memory(struct chip *chip, const char *what_happened)
{
    vtpu_status *why = status_new(VTPU_DATA_LOSS, "the buffer was lost when chip %u was %s",
                                  chip->index, what_happened);

    pool_lose_all(chip, why);
    vtpu_status_free(why);
}

/* Reopening one chip needs all the others to be there, or to be known to be missing. */
static void let_go_if_gone(struct chip *chip)
{
    struct drm_vtpu_usage usage;
    vtpu_stream *stream;

    if (chip->gone || TRANSPORT(chip->client, query, chip->index, DRM_VTPU_QUERY_USAGE, &usage,
                                sizeof(usage)) != -ENODEV)
        return;
    chip->gone = true;
    chip->replugs++;
    lose_memory(chip, "unplugged");
    LIST_FOREACH (stream, &chip->client->streams, link)
        if (stream->lanes[chip->index])
            lane_drop_queue(stream->lanes[chip->index]);
}

static vtpu_status *reopen_chips(vtpu_client *client)
{
    for (uint32_t i = 0; i < client->chip_count; i++)
        let_go_if_gone(&client->chips[i]);
    for (uint32_t i = 0; i < client->chip_count; i++) {
        int error = client->chips[i].gone ? TRANSPORT(client, chip_reopen, i) : 0;

        if (error)
            return status_new(VTPU_UNAVAILABLE, "cannot initialise: chip %u was unplugged: %s", i,
                              error == -ENODEV ? "it is not back" : strerror(-error));
        client->chips[i].gone = false;
    }
    return NULL;
}

/* A reset may have come after the close, and so not be its cause. */
static void note_resets(vtpu_client *client)
{
    for (uint32_t i = 0; i < client->chip_count; i++) {
        struct chip *chip = &client->chips[i];
        struct drm_vtpu_usage usage;

        if (TRANSPORT(client, query, i, DRM_VTPU_QUERY_USAGE, &usage, sizeof(usage)) ||
            usage.resets == chip->resets)
            continue;
        chip->resets = usage.resets;
        lose_memory(chip, "reset");
    }
}

static void forget_vmem(vtpu_client *client)
{
    vtpu_stream *stream;

    LIST_FOREACH (stream, &client->streams, link)
        for (uint32_t chip = 0; chip < client->chip_count; chip++)
            if (stream->lanes[chip])
                stream->lanes[chip]->prefetch_key = 0;
}

static vtpu_status *initialize(vtpu_client *client)
{
    vtpu_status_free(system_check(client));
    if (!client->closed)
        return NULL;
    RETURN_IF_FAILED(halt_chips(client));
    scheduler_drain(client);
    meeting_forget_all(client);
    if (client->destroyed)
        return status_share(client->closed);
    if (client->terminator.started)
        return status_new(VTPU_FAILED_PRECONDITION,
                          "cannot initialise: a cancel is terminating the process");
    RETURN_IF_FAILED(reopen_chips(client));

    pthread_mutex_unlock(&client->lock);
    int error = TRANSPORT(client, system_init);
    pthread_mutex_lock(&client->lock);

    if (error)
        return status_new(VTPU_UNAVAILABLE, "cannot initialise: %s",
                          error == -ENOLINK || error == -ENODEV ? "a chip was unplugged"
                                                                : strerror(-error));
    client->quiet = false;
    if (client->destroyed)
        return status_share(client->closed);
    note_resets(client);
    forget_vmem(client);
    vtpu_status_free(client->closed);
    client->closed = NULL;
    return NULL;
}

vtpu_status *vtpu_client_initialize(vtpu_client *client)
{
    REQUIRE(client);
    RETURN_IF_FAILED(client_enter(client));
    /* A cancel that was asked for earlier must not close the system after this has returned. */
    token_apply_cancels(client);
    take_system_lock(client);

    vtpu_status *status = initialize(client);

    pthread_mutex_unlock(&client->system_lock);
    return client_leave(client, status);
}
