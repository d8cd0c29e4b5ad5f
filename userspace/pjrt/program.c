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

struct program *program_retain(struct program *program)
{
    program->references++;
    return program;
}

void program_release(struct program *program)
{
    if (!program || --program->references)
        return;
    vtpu_executable_release(program->executable);
    free_leaves(&program->arguments);
    free_leaves(&program->results);
    free(program->options);
    free(program);
}

/* Only the module has the dimensions of an array whose rank is beyond the library's. */
static size_t find_dims(const vtpu_module *module, bool of_results, size_t index,
                        const vtpu_shape *shape, int64_t dims[MAX_RANK])
{
    size_t rank = of_results ? vtpu_module_result_dims(module, index, dims)
                             : vtpu_module_argument_dims(module, index, dims);

    if (rank > VTPU_MAX_RANK)
        return rank;
    memcpy(dims, shape->dims, (size_t)shape->rank * sizeof(*dims));
    return (size_t)shape->rank;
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
        calloc(count + 1, MAX_RANK * sizeof(*leaves->dims)),
        calloc(count + 1, sizeof(*leaves->ranks)),
        calloc(count + 1, sizeof(*leaves->memory_kinds)),
        calloc(count + 1, sizeof(*leaves->memory_kind_sizes)),
    };
    if (!leaves->is_token || !leaves->types || !leaves->dims || !leaves->ranks ||
        !leaves->memory_kinds || !leaves->memory_kind_sizes)
        return OUT_OF_MEMORY();
    find_tokens(module, leaves->is_token, count);
    for (size_t i = 0; i < count; i++) {
        leaves->memory_kinds[i] = MEMORY_KIND;
        leaves->memory_kind_sizes[i] = strlen(MEMORY_KIND);
        leaves->types[i] = PJRT_TYPE_TOKEN;
        if (leaves->is_token[i])
            continue;
        if (arrays == array_count)
            return failure(VTPU_DATA_LOSS, "the executable does not match its module");

        const vtpu_shape *shape =
            of_results ? &vtpu_executable_result(program->executable, arrays)->shape
                       : &vtpu_executable_argument(program->executable, arrays)->shape;

        if (of_results && shape->dynamic)
            return failure(VTPU_UNIMPLEMENTED, "JAX cannot take result %zu, whose shape is dynamic",
                           i);
        leaves->types[i] = (int)shape->type;
        leaves->ranks[i] = find_dims(module, of_results, arrays++, shape, leaves->dims + dims);
        dims += leaves->ranks[i];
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
    program->options = malloc(size + 1);
    if (!program->options)
        return OUT_OF_MEMORY();
    if (size)
        memcpy(program->options, options, size);
    program->options_size = size;
    program->build.compile_flags = client->settings.compile_flags;
    return options_read(program->options, size, &program->build);
}

/* `module` says which leaves are tokens, and has the dimensions of those of a high rank. */
static vtpu_status *describe(struct program *program, const vtpu_module *module)
{
    const vtpu_executable_info *info = vtpu_executable_describe(program->executable);
    const struct build_options *build = &program->build;

    if (info->replicas != build->replicas || info->partitions != build->partitions)
        return failure(VTPU_INVALID_ARGUMENT, "the executable is for %u replicas of %u partitions",
                       info->replicas, info->partitions);
    snprintf(program->fingerprint, sizeof(program->fingerprint), "%016" PRIx64, info->fingerprint);
    program->cost[0] = PJRT_VALUE("flops", PJRT_FLOAT, 1, .real = (float)info->flops);
    program->cost[1] =
        PJRT_VALUE("bytes accessed", PJRT_FLOAT, 1, .real = (float)info->bytes_accessed);

    vtpu_status *status = list_leaves(program, module, false);

    return status ? status : list_leaves(program, module, true);
}

/* The last step of both ways to make a program. */
static vtpu_status *finish(vtpu_status *status, struct client *client, struct program *program,
                           vtpu_module *module, void **out_loaded)
{
    if (!status)
        status = describe(program, module);
    vtpu_module_release(module);
    if (!status)
        status = loaded_create(client, program, out_loaded);
    program_release(program);
    return status;
}

static vtpu_status *parse_compiled(const struct program *program, vtpu_module **out_module)
{
    size_t size;
    const char *text = vtpu_executable_module_brief(program->executable, &size);

    return vtpu_module_parse(text, size, "jax", out_module);
}

static bool has_high_rank(const vtpu_module *module)
{
    int64_t dims[MAX_RANK];
    bool has = false;

    for (size_t i = 0; i < vtpu_module_argument_count(module); i++)
        has |= vtpu_module_argument_dims(module, i, dims) > VTPU_MAX_RANK;
    for (size_t i = 0; i < vtpu_module_result_count(module); i++)
        has |= vtpu_module_result_dims(module, i, dims) > VTPU_MAX_RANK;
    return has;
}

static vtpu_status *compile(const struct pjrt_program *source, struct program *program,
                            vtpu_module **out_module)
{
    vtpu_compile_options options = {
        sizeof(options),
        .flags = program->build.compile_flags,
        .replicas = program->build.replicas,
        .partitions = program->build.partitions,
    };
    /* The module is released before JAX's call returns, so it need not copy the constants. */
    const vtpu_parse_options parsing = {sizeof(parsing), VTPU_PARSE_BORROW, "jax"};
    vtpu_status *status =
        vtpu_module_parse_with(source->code, source->code_size, &parsing, out_module);

    if (!status)
        status = vtpu_compile(*out_module, &options, &program->executable);
    if (status || !has_high_rank(*out_module))
        return status;
    /* The source has the dimensions of whole arrays, and the compiled module those of one chip's.
     */
    vtpu_module_release(*out_module);
    *out_module = NULL;
    return parse_compiled(program, out_module);
}

vtpu_status *program_compile(struct pjrt_compile *call)
{
    const struct pjrt_program *source = call->program;
    struct program *program;
    vtpu_module *module = NULL;
    vtpu_status *status =
        check_size("Program", (const struct pjrt_header *)source, sizeof(*source));

    if (status)
        return status;
    if (source->format_size != strlen("mlir") ||
        memcmp(source->format, "mlir", strlen("mlir")) != 0)
        return failure(VTPU_UNIMPLEMENTED, "vtpu compiles StableHLO, and this program is \"%.*s\"",
                       source->format_size < 100 ? (int)source->format_size : 100, source->format);
    status = begin(call->self, call->options, call->options_size, &program);
    if (!status)
        status = compile(source, program, &module);
    /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): it does not follow the count of references */
    return finish(status, call->self, program, module, &call->out);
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

static vtpu_status *check_load_options(const struct pjrt_load_options *given)
{
    struct pjrt_load_options options = {0};

    if (given)
        memcpy(&options, given, given->size < sizeof(options) ? given->size : sizeof(options));
    if (options.multi_slice)
        return failure(VTPU_UNIMPLEMENTED, "vtpu does not have the load option multi_slice_config");
    for (size_t i = 0; options.origin && i < options.origin_count; i++)
        if (options.origin[i])
            return failure(VTPU_UNIMPLEMENTED,
                           "vtpu does not have the load option computation_origin");
    return NULL;
}

vtpu_status *program_deserialize(struct pjrt_deserialize *call)
{
    struct envelope envelope = {0};
    struct program *program;
    vtpu_module *module = NULL;
    vtpu_status *status = check_load_options(call->load_options);

    if (status)
        return status;
    if (call->size >= sizeof(envelope))
        memcpy(&envelope, call->bytes, sizeof(envelope));
    if (memcmp(envelope.magic, envelope_magic, sizeof(envelope.magic)) != 0 ||
        envelope.options_size > call->size - sizeof(envelope))
        return failure(VTPU_DATA_LOSS, "this is not a whole program that vtpu's plugin serialised");

    const char *options = call->bytes + sizeof(envelope), *saved = options + envelope.options_size;

    status = call->options && call->options_size
                 ? begin(call->self, call->options, call->options_size, &program)
                 : begin(call->self, options, envelope.options_size, &program);
    if (!status)
        status = vtpu_executable_load(saved, (size_t)(call->bytes + call->size - saved),
                                      &program->executable);
    if (!status)
        status = parse_compiled(program, &module);
    return finish(status, call->self, program, module, &call->out);
}

vtpu_status *program_destroy(struct pjrt_object *call)
{
    program_release(call->self);
    return NULL;
}
