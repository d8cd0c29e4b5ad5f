/* SPDX-License-Identifier: MIT */
#include "runtime/client.h"

#include <stdarg.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/arguments.h"
#include "runtime/meeting.h"
#include "runtime/scheduler.h"
#include "runtime/system.h"
#include "runtime/tracing.h"
#include "support/settings.h"
#include "support/thread.h"
#include "trace/trace.h"

enum {
    DEFAULT_TERMINATE_DELAY_MS = 5000,
};

static atomic_uint forks;

static void count_fork(void)
{
    atomic_fetch_add(&forks, 1);
}

static void watch_for_forks(void)
{
    pthread_atfork(NULL, NULL, count_fork);
}

static bool client_is_inherited(const vtpu_client *client)
{
    return client->forks != atomic_load_explicit(&forks, memory_order_relaxed);
}

bool client_try_lock(vtpu_client *client)
{
    if (client_is_inherited(client))
        return false;
    pthread_mutex_lock(&client->lock);
    return true;
}

vtpu_status *client_enter(vtpu_client *client)
{
    if (client_try_lock(client))
        return NULL;
    return status_new(VTPU_FAILED_PRECONDITION,
                      "this process was forked from the one that created the client, and must "
                      "create its own");
}

static void client_free(vtpu_client *client)
{
    while (!LIST_EMPTY(&client->streams))
        stream_free(LIST_FIRST(&client->streams));
    /* A transfer that raced with the client's destruction may have left staging memory. */
    for (uint32_t i = 0; i < client->chip_count && client->chips[i].client; i++)
        pool_trim(&client->chips[i].host);
    TRANSPORT(client, destroy);
    arena_release(&client->code_arena);
    vtpu_status_free(client->closed);
    sem_destroy(&client->cancel_asked);
    pthread_cond_destroy(&client->callback_due);
    pthread_cond_destroy(&client->changed);
    pthread_mutex_destroy(&client->lock);
    pthread_mutex_destroy(&client->system_lock);
    free(client);
}

vtpu_status *client_leave(vtpu_client *client, vtpu_status *status)
{
    bool last = !client->references;

    pthread_mutex_unlock(&client->lock);
    if (last)
        client_free(client);
    return status;
}

vtpu_status *client_check_chip(const vtpu_client *client, uint32_t chip)
{
    if (chip < client->chip_count)
        return NULL;
    return status_new(VTPU_INVALID_ARGUMENT, "there is no chip %u: the client has %u", chip,
                      client->chip_count);
}

void client_log(const vtpu_client *client, enum vtpu_log_level level, const char *format, ...)
{
    va_list arguments;

    if (!client->options.log)
        return;
    va_start(arguments, format);
    vtpu_status *message = status_new_v(VTPU_UNKNOWN, format, arguments);
    va_end(arguments);
    client->options.log(client->options.context, level, vtpu_status_message(message));
    vtpu_status_free(message);
}

const char *vtpu_backend_name(enum vtpu_backend backend)
{
    return backend == VTPU_BACKEND_KERNEL ? "kernel"
           : backend == VTPU_BACKEND_SIM  ? "sim"
                                          : "default";
}

const char *vtpu_cancel_policy_name(enum vtpu_cancel_policy policy)
{
    static const char *const names[] = {
        [VTPU_CANCEL_DEFAULT] = "default",
        [VTPU_CANCEL_CLOSE_CHIPS] = "close-chips",
        [VTPU_CANCEL_ABORT_LAUNCH] = "abort-launch",
        [VTPU_CANCEL_TERMINATE] = "terminate",
        [VTPU_CANCEL_IGNORE] = "ignore",
    };

    return names[(unsigned)policy <= VTPU_CANCEL_IGNORE ? policy : VTPU_CANCEL_DEFAULT];
}

static void warn(void *context, const char *message)
{
    const vtpu_client_options *options = context;

    if (options->log)
        options->log(options->context, VTPU_LOG_WARNING, message);
}

static vtpu_status *settle_options(const vtpu_client_options *given, vtpu_client_options *options)
{
    struct setting_value policy;

    RETURN_IF_FAILED(tagged_read(options, sizeof(*options), given));
    if ((unsigned)options->backend > VTPU_BACKEND_SIM)
        return status_new(VTPU_INVALID_ARGUMENT, "%d is not a backend", (int)options->backend);
    if ((unsigned)options->cancel_policy > VTPU_CANCEL_IGNORE)
        return status_new(VTPU_INVALID_ARGUMENT, "%d is not a cancel policy",
                          (int)options->cancel_policy);
    if (!options->terminate_delay_ms)
        options->terminate_delay_ms = DEFAULT_TERMINATE_DELAY_MS;
    settings_find_misspelt(warn, options);
    RETURN_IF_FAILED(setting_read(SETTING_CANCEL_POLICY, &policy));
    if (!options->cancel_policy)
        options->cancel_policy =
            policy.is_set ? (enum vtpu_cancel_policy)policy.number : VTPU_CANCEL_CLOSE_CHIPS;
    return NULL;
}

static void init(vtpu_client *client, const vtpu_client_options *options,
                 struct transport *transport)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, watch_for_forks);
    client->transport = transport;
    client->options = *options;
    client->options.backend =
        strcmp(transport->ops->name, "sim") == 0 ? VTPU_BACKEND_SIM : VTPU_BACKEND_KERNEL;
    client->forks = atomic_load(&forks);
    client->chip_count = transport->chip_count;
    client->references = 1;
    client->assembler.arena = &client->code_arena;
    pthread_mutex_init(&client->system_lock, NULL);
    pthread_mutex_init(&client->lock, NULL);
    condition_init(&client->changed);
    condition_init(&client->callback_due);
    sem_init(&client->cancel_asked, 0, 0);
    TAILQ_INIT(&client->busy_lanes);
    TAILQ_INIT(&client->meetings);
    STAILQ_INIT(&client->callbacks);
}

static vtpu_status *init_chip(vtpu_client *client, uint32_t index)
{
    struct chip *chip = &client->chips[index];
    struct drm_vtpu_usage usage;

    chip->client = client;
    chip->index = index;
    chip->hbm.chip = chip->host.chip = chip;
    chip->hbm.limit = client->options.memory_limit ? client->options.memory_limit : UINT64_MAX;
    chip->host.limit = UINT64_MAX;
    chip->host.host = true;
    TAILQ_INIT(&chip->segments);
    TAILQ_INIT(&chip->arrays);

    int error =
        TRANSPORT(client, query, index, DRM_VTPU_QUERY_CHIP, &chip->info, sizeof(chip->info));

    if (!error)
        error = TRANSPORT(client, query, index, DRM_VTPU_QUERY_USAGE, &usage, sizeof(usage));
    if (error)
        return system_error(chip, error, "describe the chip");
    chip->resets = usage.resets;
    return NULL;
}

static vtpu_status *equip(vtpu_client *client)
{
    const vtpu_stream_options plain = {0};

    for (uint32_t i = 0; i < client->chip_count; i++)
        RETURN_IF_FAILED(init_chip(client, i));
    RETURN_IF_FAILED(stream_create(client, &plain, &client->compute));
    RETURN_IF_FAILED(stream_create(client, &plain, &client->uploads));
    RETURN_IF_FAILED(stream_create(client, &plain, &client->downloads));
    RETURN_IF_FAILED(stream_create(client, &plain, &client->pushes));
    client->downloads->unordered = client->pushes->unordered = true;
    return NULL;
}

static void warn_if_unmet(vtpu_client *client, enum setting_id id, uint64_t actual)
{
    struct setting_value asked;

    vtpu_status_free(setting_read(id, &asked));
    if (client->options.backend == VTPU_BACKEND_KERNEL && asked.is_set && asked.number != actual)
        client_log(client, VTPU_LOG_WARNING,
                   "%s is for the sim; the kernel's chips have what vtpu-vm's options gave them",
                   setting_rows[id].variable);
}

vtpu_status *vtpu_client_create(const vtpu_client_options *options, vtpu_client **out_client)
{
    vtpu_client_options settled;
    struct transport *transport;

    REQUIRE_OUT(out_client);
    RETURN_IF_FAILED(settle_options(options, &settled));
    RETURN_IF_FAILED(transport_open(
        &(struct transport_options){
            .backend = (enum transport_backend)settled.backend,
            .chips = settled.chips,
            .sim_hbm_size = settled.sim_hbm_size,
        },
        &transport));

    vtpu_client *client = calloc(1, sizeof(*client) + transport->chip_count * sizeof(struct chip));

    if (!client) {
        transport->ops->destroy(transport);
        return status_out_of_memory();
    }
    init(client, &settled, transport);

    vtpu_status *status = equip(client);

    if (status) {
        client_free(client);
        return status;
    }
    warn_if_unmet(client, SETTING_CORES, client->chips[0].info.cores);
    warn_if_unmet(client, SETTING_HBM, client->chips[0].info.hbm_size);
    pthread_mutex_lock(&client->lock);
    status = client_leave(client, tracing_start(client));
    if (status)
        vtpu_client_destroy(client);
    else
        *out_client = client;
    return status;
}

void vtpu_client_destroy(vtpu_client *client)
{
    vtpu_stream *stream;

    if (!client_try_enter(client))
        return;
    client->destroyed = true;
    system_note_closed(client, CAUSE_DESTROY, 0);
    scheduler_refresh(client);
    if (!TAILQ_EMPTY(&client->busy_lanes))
        vtpu_status_free(system_quiesce(client));
    scheduler_drain(client);
    meeting_forget_all(client);
    pthread_cond_signal(&client->callback_due);
    sem_post(&client->cancel_asked);

    pthread_mutex_unlock(&client->lock);
    worker_join(&client->callback_worker);
    worker_join(&client->cancel_worker);
    worker_join(&client->terminator);
    if (client->tracing.is_on) {
        trace_flush();
        tracing_warn(client);
    }
    pthread_mutex_lock(&client->lock);

    LIST_FOREACH (stream, &client->streams, link)
        if (!stream->stopping)
            stream_stop(stream);
    for (uint32_t i = 0; i < client->chip_count; i++)
        pool_lose_all(&client->chips[i], client->closed);
    client->references--;
    client_leave(client, NULL);
}

uint32_t vtpu_client_chip_count(const vtpu_client *client)
{
    return client ? client->chip_count : 0;
}

enum vtpu_backend vtpu_client_backend(const vtpu_client *client)
{
    return client ? client->options.backend : VTPU_BACKEND_DEFAULT;
}

enum vtpu_cancel_policy vtpu_client_cancel_policy(const vtpu_client *client)
{
    return client ? client->options.cancel_policy : VTPU_CANCEL_DEFAULT;
}

static vtpu_status *describe(struct chip *chip, vtpu_chip_info *out_info)
{
    struct drm_vtpu_usage usage;
    int error =
        TRANSPORT(chip->client, query, chip->index, DRM_VTPU_QUERY_USAGE, &usage, sizeof(usage));

    if (error)
        return system_error(chip, error, "describe the chip");
    scheduler_refresh(chip->client);

    vtpu_chip_info info = {
        .x = chip->info.x,
        .y = chip->info.y,
        .cores = chip->info.cores,
        .resets = usage.resets,
        .hbm_size = chip->info.hbm_size,
        .hbm_free = usage.hbm_free,
        .bytes_in_use = chip->hbm.in_use,
        .peak_bytes_in_use = chip->hbm.peak,
        .bytes_reserved = chip->hbm.reserved,
        .host_bytes_reserved = chip->host.reserved,
        .driver_allocations = chip->driver_allocations,
    };

    return tagged_write(out_info, &info, sizeof(info));
}

vtpu_status *vtpu_client_chip_info(vtpu_client *client, uint32_t chip, vtpu_chip_info *info)
{
    REQUIRE(client);
    REQUIRE(info);
    RETURN_IF_FAILED(client_check_chip(client, chip));
    RETURN_IF_FAILED(client_enter(client));
    return client_leave(client, describe(&client->chips[chip], info));
}

vtpu_status *vtpu_client_trim(vtpu_client *client)
{
    REQUIRE(client);
    RETURN_IF_FAILED(client_enter(client));
    scheduler_refresh(client);
    for (uint32_t i = 0; i < client->chip_count; i++) {
        pool_trim(&client->chips[i].hbm);
        pool_trim(&client->chips[i].host);
    }
    return client_leave(client, NULL);
}

vtpu_status *vtpu_client_inject_fault(vtpu_client *client, uint32_t chip, const char *fault,
                                      uint64_t argument)
{
    enum transport_fault kind;

    REQUIRE(client);
    REQUIRE(fault);
    RETURN_IF_FAILED(client_check_chip(client, chip));
    if (!transport_fault_by_name(fault, &kind))
        return status_new(VTPU_INVALID_ARGUMENT, "there is no fault called \"%s\"", fault);
    RETURN_IF_FAILED(client_enter(client));
    pthread_mutex_unlock(&client->lock);
    int error = TRANSPORT(client, inject_fault, chip, kind, argument);
    pthread_mutex_lock(&client->lock);
    return client_leave(client,
                        error ? system_error(&client->chips[chip], error, "inject a fault") : NULL);
}
