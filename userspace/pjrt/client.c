/* SPDX-License-Identifier: MIT */
/* The client and its devices. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "plugin.h"

static void log_message(void *context, enum vtpu_log_level level, const char *message)
{
    if (level >= VTPU_LOG_WARNING)
        fprintf(stderr, "vtpu: %s\n", message);
}

static vtpu_status *describe_device(struct client *client, uint32_t chip)
{
    struct device *device = &client->devices[chip];
    vtpu_chip_info info = {sizeof(info)};
    vtpu_status *status = vtpu_client_chip_info(client->runtime, chip, &info);

    *device = (struct device){client, chip, device, {info.x, info.y}};
    device->attributes[0] = PJRT_VALUE("coords", PJRT_INTS, 3, .integers = device->coordinates);
    device->attributes[1] = PJRT_VALUE("core_on_chip", PJRT_INT, 1, .integer = 0);
    device->attributes[2] = PJRT_VALUE("num_cores", PJRT_INT, 1, .integer = info.cores);
    snprintf(device->short_name, sizeof(device->short_name), "TPU_%u", chip);
    snprintf(device->name, sizeof(device->name),
             "TpuDevice(id=%u, process_index=0, coords=(%u,%u,0), core_on_chip=0)", chip, info.x,
             info.y);
    snprintf(device->memory_name, sizeof(device->memory_name), "HBM(chip=%u)", chip);
    client->device_list[chip] = device;
    return status;
}

static void free_client(struct client *client)
{
    cancel_detach(client);
    if (client->runtime)
        vtpu_client_destroy(client->runtime);
    pthread_mutex_destroy(&client->lock);
    free(client);
}

static vtpu_status *open_runtime(struct client *client)
{
    vtpu_settings *settings = &client->settings;

    settings->size = sizeof(*settings);

    vtpu_status *status = vtpu_settings_read(settings);

    if (status)
        return status;
    /* JAX's persistent cache has the version in its keys, so all that changes a compile is here. */
    snprintf(client->version, sizeof(client->version),
             settings->compile_flags ? "vtpu %s with compile flags %#" PRIx64 : "vtpu %s",
             VTPU_BUILD, settings->compile_flags);
    return vtpu_client_create(VTPU_OPTIONS(client, .chips = settings->chips, .log = log_message,
                                           .is_interrupted = interrupt_is_unheard),
                              &client->runtime);
}

vtpu_status *client_create(struct pjrt_create_client *call)
{
    vtpu_status *status = client_options_check(call);

    if (status)
        return status;

    struct client *client = calloc(1, sizeof(*client));

    if (!client)
        return OUT_OF_MEMORY();
    pthread_mutex_init(&client->lock, NULL);
    status = open_runtime(client);
    if (!status)
        client->device_count = vtpu_client_chip_count(client->runtime);
    for (uint32_t chip = 0; !status && chip < client->device_count; chip++)
        status = describe_device(client, chip);
    if (status) {
        free_client(client);
        return status;
    }
    call->out = client;
    cancel_attach(client);
    return NULL;
}

vtpu_status *client_destroy(struct pjrt_object *call)
{
    if (call->self)
        free_client(call->self);
    return NULL;
}

vtpu_status *platform_name(struct pjrt_get_list *call)
{
    return give_text(call, "tpu");
}

vtpu_status *platform_version(struct pjrt_get_list *call)
{
    return give_text(call, ((struct client *)call->self)->version);
}

vtpu_status *client_devices(struct pjrt_get_list *call)
{
    const struct client *client = call->self;

    call->items = client->device_list;
    call->count = client->device_count;
    return NULL;
}

vtpu_status *client_device(struct pjrt_look_up *call)
{
    struct client *client = call->self;

    if (call->id < 0 || (size_t)call->id >= client->device_count)
        return failure(VTPU_INVALID_ARGUMENT, "there is no device %d: the client has %zu chips",
                       call->id, client->device_count);
    call->out = &client->devices[call->id];
    return NULL;
}

vtpu_status *client_default_assignment(struct pjrt_default_assignment *call)
{
    const struct client *client = call->self;
    int64_t count = (int64_t)call->replicas * call->partitions;

    if (call->replicas < 1 || count < 1 || (size_t)count > client->device_count ||
        (size_t)count > call->count)
        return failure(VTPU_INVALID_ARGUMENT, "%d replicas of %d partitions do not fit %zu chips",
                       call->replicas, call->partitions, client->device_count);
    for (int i = 0; i < count; i++)
        call->chips[i] = i % call->partitions * call->replicas + i / call->partitions;
    return NULL;
}

vtpu_status *device_id(struct pjrt_get_int *call)
{
    call->out = (int)((struct device *)call->self)->chip;
    return NULL;
}

vtpu_status *device_itself(struct pjrt_get_object *call)
{
    call->out = call->self;
    return NULL;
}

vtpu_status *device_alone(struct pjrt_get_list *call)
{
    call->items = &((struct device *)call->self)->itself;
    call->count = 1;
    return NULL;
}

vtpu_status *device_attributes(struct pjrt_get_values *call)
{
    const struct device *device = call->self;

    call->items = device->attributes;
    call->count = sizeof(device->attributes) / sizeof(*device->attributes);
    return NULL;
}

vtpu_status *device_owned_attributes(struct pjrt_get_owned *call)
{
    const struct device *device = call->self;

    call->items = device->attributes;
    call->count = sizeof(device->attributes) / sizeof(*device->attributes);
    call->owner = NULL;
    call->release = free;
    return NULL;
}

vtpu_status *device_kind(struct pjrt_get_list *call)
{
    return give_text(call, "vtpu");
}

vtpu_status *device_short_name(struct pjrt_get_list *call)
{
    return give_text(call, ((struct device *)call->self)->short_name);
}

vtpu_status *device_name(struct pjrt_get_list *call)
{
    return give_text(call, ((struct device *)call->self)->name);
}

vtpu_status *memory_kind(struct pjrt_get_list *call)
{
    return give_text(call, MEMORY_KIND);
}

vtpu_status *memory_name(struct pjrt_get_list *call)
{
    return give_text(call, ((struct device *)call->self)->memory_name);
}

vtpu_status *device_memory(struct pjrt_device_memory *call)
{
    const struct device *device = call->self;
    vtpu_chip_info info = {sizeof(info)};
    vtpu_status *status = vtpu_client_chip_info(device->client->runtime, device->chip, &info);

    /* The caller does not clear the statistics that we have no field for. */
    memset(&call->in_use, 0, call->header.size - offsetof(struct pjrt_device_memory, in_use));
    call->in_use = (int64_t)info.bytes_in_use;
    call->peak_in_use = (struct pjrt_statistic){(int64_t)info.peak_bytes_in_use, true};
    call->limit = (struct pjrt_statistic){(int64_t)info.hbm_size, true};
    call->reserved = (struct pjrt_statistic){(int64_t)info.bytes_reserved, true};
    return status;
}
