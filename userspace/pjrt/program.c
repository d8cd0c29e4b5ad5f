/* SPDX-License-Identifier: MIT */
/* A program's life: compiling it, saving and restoring it, and freeing it. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "plugin.h"

/* A serialised program is this, its compile options, and then a saved executable. */
struct envelope {
    char magic[8];
    uint64_t options_size;
};

static const char envelope_magic[8] = "vtpu.jx1";

static void free_leaves(struct leaves *leaves)
{
    free(leaves->is_token);
    free(leaves->types);
    free(leaves->dims);
    free(leaves->ranks);
    free(leaves->memory_kinds);
    free(leaves->memory_kind_sizes);
}

static void destroy(struct program *program)
{
    if (!program)
        return;
    vtpu_program_release(program->loaded);
    vtpu_executable_release(program->executable);
    free_leaves(&program->arguments);
    free_leaves(&program->results);
    free(program->options);
    free(program);
}

/* The executable leaves tokens out, and JAX counts them. */
static vtpu_status *list_leaves(struct program *program, const vtpu_module *module, bool of_results)
{
    struct leaves *leaves = of_results ? &program->results : &program->arguments;
    const vtpu_executable_info *info = vtpu_executable_describe(program->executable);
    size_t (*find_tokens)(const vtpu_module *, bool *, size_t) =
        of_results ? vtpu_module_result_tokens : vtpu_module_argument_tokens;
    size_t count = find_tokens(module, NULL, 0), arrays = 0, dims = 0;
    size_t array_count = of_results ? info->result_count : info->argument_count;

    *leaves = (struct leaves){
        count,
        calloc(count + 1, sizeof(*leaves->is_token)),
        calloc(count + 1, sizeof(*leaves->types)),
        calloc(count + 1, VTPU_MAX_RANK * sizeof(*leaves->dims)),
        calloc(count + 1, sizeof(*leaves->ranks)),
        calloc(count + 1, sizeof(*leaves->memory_kinds)),
        calloc(count + 1, sizeof(*leaves->memory_kind_sizes)),
    };
    if (!leaves->is_token || !leaves->types || !leaves->dims || !leaves->ranks ||
        !leaves->memory_kinds || !leaves->memory_kind_sizes)
        return OUT_OF_MEMORY();
    find_tokens(module, leaves->is_token, count);
    for (size_t i = 0; i < count; i++) {
        const vtpu_shape *shape = &token_shape;

        if (!leaves->is_token[i] && arrays == array_count)
            return failure(VTPU_DATA_LOSS, "the executable does not match its module");
        if (!leaves->is_token[i])
            shape = of_results ? &vtpu_executable_result(program->executable, arrays++)->shape
                               : &vtpu_executable_argument(program->executable, arrays++)->shape;
        if (of_results && shape->dynamic)
            return failure(VTPU_UNIMPLEMENTED, "JAX cannot take result %zu, whose shape is dynamic",
                           i);
        leaves->types[i] = leaves->is_token[i] ? PJRT_TYPE_TOKEN : (int)shape->type;
        leaves->ranks[i] = leaves->is_token[i] ? 0 : (size_t)shape->rank;
        for (size_t d = 0; d < leaves->ranks[i]; d++)
            leaves->dims[dims++] = shape->dims[d];
        leaves->memory_kinds[i] = MEMORY_KIND;
        leaves->memory_kind_sizes[i] = strlen(MEMORY_KIND);
    }
    return arrays == array_count
               ? NULL
               : failure(VTPU_DATA_LOSS, "the executable does not match its module");
}

static vtpu_status *begin(struct client *client, const char *options, size_t size,
                          struct program **out_program)
{
    struct program *program = *out_program = calloc(1, sizeof(*program));

    if (!program)
        return OUT_OF_MEMORY();
    program->references = 1;
    program->client = client;
    program->options = malloc(size + 1);
    if (!program->options)
        return OUT_OF_MEMORY();
    if (size)
        memcpy(program->options, options, size);
    program->options_size = size;
    program->build.compile_flags = client->settings.compile_flags;
    return options_read(program->options, size, &program->build);
}

static vtpu_status *load(struct program *program, const vtpu_module *module)
{
    const vtpu_executable_info *info = vtpu_executable_describe(program->executable);
    const struct build_options *build = &program->build;
    vtpu_status *status;

    if (info->replicas != build->replicas || info->partitions != build->partitions)
        return failure(VTPU_INVALID_ARGUMENT, "the executable is for %u replicas of %u partitions",
                       info->replicas, info->partitions);
    program->process_count = (size_t)info->replicas * info->partitions;
    for (size_t i = 0; i < program->process_count; i++) {
        if (build->chips[i] >= program->client->device_count)
            return failure(VTPU_INVALID_ARGUMENT, "there is no device %u: the client has %zu chips",
                           build->chips[i], program->client->device_count);
        program->devices[i] = &program->client->devices[build->chips[i]];
        program->logical_ids[i] =
            (struct pjrt_logical_id){(int)(i % info->replicas), (int)(i / info->replicas)};
    }
    snprintf(program->fingerprint, sizeof(program->fingerprint), "%016" PRIx64, info->fingerprint);
    program->cost[0] = PJRT_VALUE("flops", PJRT_FLOAT, 1, .real = (float)info->flops);
    program->cost[1] =
        PJRT_VALUE("bytes accessed", PJRT_FLOAT, 1, .real = (float)info->bytes_accessed);
    if ((status = list_leaves(program, module, false)) ||
        (status = list_leaves(program, module, true)))
        return status;
    return vtpu_program_load(program->client->runtime, program->executable, &program->loaded);
}

/* The last step of both ways to make a program. */
static vtpu_status *finish(vtpu_status *status, struct program *program, vtpu_module *module,
                           void **out_program)
{
    if (!status)
        status = load(program, module);
    vtpu_module_release(module);
    if (status)
        destroy(program);
    else
        *out_program = program;
    return status;
}

vtpu_status *program_compile(struct pjrt_compile *call)
{
    const struct pjrt_program *source = call->program;
    vtpu_compile_options options = VTPU_COMPILE_OPTIONS_INIT;
    struct program *program;
    vtpu_module *module = NULL;

    if (source->format_size != strlen("mlir") ||
        memcmp(source->format, "mlir", strlen("mlir")) != 0)
        return failure(VTPU_UNIMPLEMENTED, "vtpu compiles StableHLO, and this program is \"%.*s\"",
                       (int)source->format_size, source->format);

    vtpu_status *status = begin(call->self, call->options, call->options_size, &program);

    if (!status)
        status = vtpu_module_parse(source->code, source->code_size, "jax", &module);
    if (!status) {
        options.flags = program->build.compile_flags;
        options.replicas = program->build.replicas;
        options.partitions = program->build.partitions;
        status = vtpu_compile(module, &options, &program->executable);
    }
    return finish(status, program, module, &call->out);
}

vtpu_status *program_serialize(struct pjrt_get_owned *call)
{
    const struct program *program = call->self;
    struct envelope envelope = {.options_size = program->options_size};
    size_t size;
    const void *saved = vtpu_executable_bytes(program->executable, &size);
    char *bytes = malloc(call->count = sizeof(envelope) + program->options_size + size);

    if (!bytes)
        return OUT_OF_MEMORY();
    memcpy(envelope.magic, envelope_magic, sizeof(envelope.magic));
    memcpy(mempcpy(mempcpy(bytes, &envelope, sizeof(envelope)), program->options,
                   program->options_size),
           saved, size);
    call->items = call->owner = bytes;
    call->release = free;
    return NULL;
}

vtpu_status *program_deserialize(struct pjrt_deserialize *call)
{
    struct envelope envelope = {0};
    struct program *program;
    vtpu_module *module = NULL;
    size_t size;

    if (call->size >= sizeof(envelope))
        memcpy(&envelope, call->bytes, sizeof(envelope));
    if (memcmp(envelope.magic, envelope_magic, sizeof(envelope.magic)) != 0 ||
        envelope.options_size > call->size - sizeof(envelope))
        return failure(VTPU_DATA_LOSS, "this is not a whole program that vtpu's plugin serialised");

    const char *options = call->bytes + sizeof(envelope), *saved = options + envelope.options_size;
    vtpu_status *status = call->options_size
                              ? begin(call->self, call->options, call->options_size, &program)
                              : begin(call->self, options, envelope.options_size, &program);

    if (!status)
        status = vtpu_executable_load(saved, (size_t)(call->bytes + call->size - saved),
                                      &program->executable);
    if (!status) {
        const char *text = vtpu_executable_module(program->executable, &size);

        status = vtpu_module_parse(text, size, "jax", &module);
    }
    return finish(status, program, module, &call->out);
}

vtpu_status *program_retain(struct pjrt_get_object *call)
{
    ((struct program *)call->self)->references++;
    call->out = call->self;
    return NULL;
}

vtpu_status *program_release(struct pjrt_object *call)
{
    struct program *program = call->self;

    if (program && --program->references == 0)
        destroy(program);
    return NULL;
}

vtpu_status *program_delete(struct pjrt_object *call)
{
    ((struct program *)call->self)->deleted = true;
    return NULL;
}

vtpu_status *program_is_deleted(struct pjrt_get_bool *call)
{
    call->out = ((struct program *)call->self)->deleted;
    return NULL;
}
