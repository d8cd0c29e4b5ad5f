/* SPDX-License-Identifier: MIT */
#include "fixture.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

void *client;
void *const *devices;

const char double_text[] =
    MAIN("(%x: !i {tf.aliasing_output = 0 : i32}) -> !i", "%r = stablehlo.add %x, %x : !i\n"
                                                          "return %r : !i");

static const struct {
    struct pjrt_header header, version_header;
    int major_version, minor_version;
    vtpu_status *(*calls[])(void *arguments);
} * api;

static struct {
    enum slot destroy;
    void *handle;
} kept[256];
static size_t kept_count;

void fixture_load(int argc, char **argv)
{
    void *plugin = argc > 1 ? dlopen(argv[1], RTLD_NOW) : NULL;
    const void *(*get_api)(void) = plugin ? dlsym(plugin, "GetPjrtApi") : NULL;

    if (!get_api) {
        fprintf(stderr, "%s\n", argc > 1 ? dlerror() : "the first argument must be the plugin");
        exit(2);
    }
    api = get_api();
    setenv("VTPU_CHIPS", "4", 1);
    cmocka_set_test_filter(argc > 2 ? argv[2] : NULL);
}

int fixture_open(void **state)
{
    struct pjrt_create_client create = ARGUMENTS(create_client);

    OK(call(Client_Create, &create));
    client = create.out;
    devices = ask_list(Client_Devices, client).items;
    return 0;
}

int fixture_close(void **state)
{
    while (kept_count)
        drop(kept[kept_count - 1].handle);
    for (int i = 0; i < 4; i++)
        assert_int_equal(bytes_in_use(devices[i]), 0);
    tell(Client_Destroy, client);
    return 0;
}

vtpu_status *call(enum slot slot, void *arguments)
{
    return api->calls[slot](arguments);
}

void check_error(vtpu_status *error, enum vtpu_code code, const char *phrase, const char *file,
                 int line)
{
    struct pjrt_get_int got = ARGUMENTS(get_int, error);
    struct pjrt_get_list text = ARGUMENTS(get_list, error, "");

    if (error) {
        call(Error_GetCode, &got);
        call(Error_Message, &text);
    }
    if (got.out != (int)code || !memmem(text.items, text.count, phrase, strlen(phrase))) {
        print_error("expected code %d and \"%s\", but got code %d: %.*s\n", code, phrase, got.out,
                    (int)text.count, (const char *)text.items);
        _fail(file, line);
    }
    call(Error_Destroy, &ARGUMENTS(object, error));
}

void tell(enum slot slot, void *self)
{
    OK(call(slot, &ARGUMENTS(object, self)));
}

#define ASK(type, kind)                                                \
    type ask_##kind(enum slot slot, void *self)                        \
    {                                                                  \
        struct pjrt_get_##kind question = ARGUMENTS(get_##kind, self); \
                                                                       \
        OK(call(slot, &question));                                     \
        return question.out;                                           \
    }
ASK(bool, bool)
ASK(size_t, size)
ASK(void *, object)

struct pjrt_get_list ask_list(enum slot slot, void *self)
{
    struct pjrt_get_list question = ARGUMENTS(get_list, self);

    OK(call(slot, &question));
    return question;
}

void *keep(enum slot destroy, void *handle)
{
    assert_true(kept_count < COUNT(kept));
    kept[kept_count].destroy = destroy;
    return kept[kept_count++].handle = handle;
}

void drop(void *handle)
{
    size_t i = kept_count - 1;

    while (kept[i].handle != handle)
        i--;
    tell(kept[i].destroy, handle);
    memmove(&kept[i], &kept[i + 1], (--kept_count - i) * sizeof(*kept));
}

vtpu_status *await(void *event)
{
    vtpu_status *error = call(Event_Await, &ARGUMENTS(object, event));

    tell(Event_Destroy, event);
    return error;
}

int64_t bytes_in_use(void *device)
{
    struct pjrt_device_memory memory = ARGUMENTS(device_memory, device);

    OK(call(Device_MemoryStats, &memory));
    return memory.in_use;
}

vtpu_status *try_upload(struct pjrt_upload *upload)
{
    upload->self = client;
    upload->type = upload->type ? upload->type : VTPU_S32;
    upload->device = upload->device ? upload->device : devices[0];

    vtpu_status *error = call(Client_BufferFromHostBuffer, upload);

    if (error)
        return error;
    OK(await(upload->out_done));
    return await(ask_object(Buffer_ReadyEvent, keep(Buffer_Destroy, upload->out)));
}

void *upload_to(void *device, const int32_t *data, const int64_t *dims, size_t rank)
{
    struct pjrt_upload upload =
        ARGUMENTS(upload, .data = data, .dims = dims, .rank = rank, .device = device);

    OK(try_upload(&upload));
    return upload.out;
}

vtpu_status *try_download(void *buffer, const struct pjrt_layout *layout, void *data, size_t size)
{
    struct pjrt_download download = ARGUMENTS(download, buffer, layout, data, size);
    vtpu_status *error = call(Buffer_ToHostBuffer, &download);

    return error ? error : await(download.out_done);
}

int32_t value_of(void *buffer)
{
    int32_t value = 0;

    OK(try_download(buffer, NULL, &value, sizeof(value)));
    return value;
}

vtpu_status *try_compile(const char *text, const char *options, size_t size, void **out_loaded)
{
    struct pjrt_program source = {{sizeof(source)}, (char *)text, strlen(text), "mlir", 4};
    struct pjrt_compile request = ARGUMENTS(compile, client, &source, options, size);
    vtpu_status *error = call(Client_Compile, &request);

    if (out_loaded)
        *out_loaded = request.out;
    keep(LoadedExecutable_Destroy, request.out);
    return error;
}

void *compile(const char *text, const char *options, size_t size)
{
    void *loaded;

    OK(try_compile(text, options, size, &loaded));
    return loaded;
}

void *program_of(void *loaded)
{
    return keep(Executable_Destroy, ask_object(LoadedExecutable_GetExecutable, loaded));
}

void *reload(void *loaded, const char *options, size_t size)
{
    struct pjrt_get_owned saved = ARGUMENTS(get_owned, program_of(loaded));

    OK(call(Executable_Serialize, &saved));

    struct pjrt_deserialize load = ARGUMENTS(deserialize, client, saved.items, saved.count,
                                             .options = options, .options_size = size);

    OK(call(Executable_DeserializeAndLoad, &load));
    saved.release(saved.owner);
    return keep(LoadedExecutable_Destroy, load.out);
}

vtpu_status *try_launch(struct launch *launch)
{
    void *const *arguments[4];
    void **results[4];

    for (int i = 0; i < 4; i++) {
        arguments[i] = launch->arguments[i];
        results[i] = launch->results[i];
    }

    struct pjrt_execute execute = ARGUMENTS(
        execute, launch->loaded, launch->options ? launch->options : &ARGUMENTS(execute_options),
        arguments, launch->device_count ? launch->device_count : 1,
        launch->argument_count ? launch->argument_count : 1, results, launch->events,
        launch->device);
    vtpu_status *error = call(LoadedExecutable_Execute, &execute);

    for (size_t i = 0; !error && i < execute.device_count; i++) {
        keep(Buffer_Destroy, results[i][0]);
        keep(Buffer_Destroy, results[i][1]);
    }
    return error;
}

void *run(void *loaded, void *argument)
{
    struct launch launch = {loaded, .arguments = {{argument}}};

    OK(try_launch(&launch));
    OK(await(launch.events[0]));
    return launch.results[0][0];
}
