/* SPDX-License-Identifier: MIT */
/*
 * JAX learns shardings and layouts from the "optimised program", and asks for it several times for
 * each compile. So this is only an outline: one chip's signature, the shardings, and a call that
 * stands for the rest. It is HLO, because JAX takes milliseconds to start reading any MLIR.
 */
#include <stdio.h>
#include <stdlib.h>

#include "hlo.pb-c.h"
#include "plugin.h"

/* Values of XLA's enums. */
enum {
    TYPE_TUPLE = 13,
    TYPE_TOKEN = 17,
    SHARDING_TUPLE = 2,
    SHARDING_TILED = 3,
};

/* The messages for one argument or result, and what they point to. */
struct leaf_messages {
    Xla__Shape shape;
    Xla__Layout layout;
    Xla__Sharding sharding;
    Xla__Instruction parameter;
    int64_t tiles[MAX_RANK + 1];
    char name[32];
};

/* The lists have an item for each argument and then for each result, and one to spare. */
struct outline {
    struct leaf_messages *leaves;
    Xla__Shape **shapes;
    Xla__Sharding **shardings;
    Xla__Instruction **instructions;
    char **names;
    int64_t *ids;
};

static void describe_shape(struct leaf_messages *out, const vtpu_leaf_info *leaf)
{
    static protobuf_c_boolean all_static[MAX_RANK];

    xla__shape__init(&out->shape);
    out->shape.type = leaf->shape ? vtpu_type_describe(leaf->shape->type)->xla_number : TYPE_TOKEN;
    if (!leaf->shape)
        return;
    xla__layout__init(out->shape.layout = &out->layout);
    out->shape.n_sizes = out->shape.n_is_dynamic = out->layout.n_minor_to_major = leaf->rank;
    out->shape.sizes = (int64_t *)leaf->dims;
    out->shape.is_dynamic = all_static;
    out->layout.minor_to_major = (int64_t *)layout_describe(NULL, leaf->rank).order;
    out->layout.tail_alignment = 1;
}

/* A sharding with no fields says that every chip has the whole array. */
static void describe_sharding(struct leaf_messages *out, const vtpu_leaf_info *leaf,
                              uint32_t partitions)
{
    xla__sharding__init(&out->sharding);
    if (!leaf->sharding || !leaf->sharding->pieces)
        return;
    memcpy(out->tiles, leaf->sharding->pieces, leaf->rank * sizeof(*out->tiles));
    out->tiles[leaf->rank] = leaf->sharding->copies;
    out->sharding.kind = SHARDING_TILED;
    out->sharding.last_tile_is_copies = leaf->sharding->copies > 1;
    out->sharding.n_tiles = leaf->rank + (leaf->sharding->copies > 1);
    out->sharding.tiles = out->tiles;
    out->sharding.n_devices = partitions;
    out->sharding.devices = (int64_t *)leaf->sharding->holders;
}

/* Leaf i is parameter i, if it is an argument, and that instruction has the id i + 1. */
static void describe_leaf(const struct outline *o, size_t i, const vtpu_leaf_info *leaf,
                          uint32_t partitions)
{
    struct leaf_messages *own = &o->leaves[i];

    describe_shape(own, leaf);
    describe_sharding(own, leaf, partitions);
    snprintf(own->name, sizeof(own->name), "argument_%zu", i);
    xla__instruction__init(o->instructions[i] = &own->parameter);
    own->parameter.name = o->names[i] = own->name;
    own->parameter.opcode = "parameter";
    own->parameter.shape = o->shapes[i] = &own->shape;
    own->parameter.parameter = (int64_t)i;
    own->parameter.id = o->ids[i] = (int64_t)i + 1;
    o->shardings[i] = &own->sharding;
}

static vtpu_status *pack(const struct outline *o, struct program *program)
{
    const vtpu_signature *leaves = program->signature;
    size_t arguments = leaves->argument_count, results = leaves->result_count;
    Xla__Shape tuple = XLA__SHAPE__INIT;
    Xla__Sharding tuple_sharding = XLA__SHARDING__INIT;
    Xla__Signature signature = XLA__SIGNATURE__INIT;
    Xla__Instruction call = XLA__INSTRUCTION__INIT;
    Xla__Computation main = XLA__COMPUTATION__INIT;
    Xla__Module module = XLA__MODULE__INIT;
    Xla__ModuleConfig config = XLA__MODULE_CONFIG__INIT;
    Xla__ModuleWithConfig whole = XLA__MODULE_WITH_CONFIG__INIT;
    Xla__Computation *computations[] = {&main};
    char target[sizeof("vtpu_") + sizeof(program->fingerprint)];

    tuple.type = TYPE_TUPLE;
    tuple.n_members = tuple_sharding.n_members = results;
    tuple.members = o->shapes + arguments;
    tuple_sharding.kind = SHARDING_TUPLE;
    tuple_sharding.members = o->shardings + arguments;

    signature.n_arguments = signature.n_argument_names = arguments;
    signature.arguments = o->shapes;
    signature.argument_names = o->names;
    signature.result = results == 1 ? tuple.members[0] : &tuple;

    snprintf(target, sizeof(target), "vtpu_%s", program->fingerprint);
    call.name = "results";
    call.opcode = "custom-call";
    call.shape = signature.result;
    call.target = target;
    call.api_version = 1;
    call.id = (int64_t)arguments + 1;
    call.n_operand_ids = arguments;
    call.operand_ids = o->ids;
    o->instructions[arguments] = &call;

    main.name = module.entry_name = "main";
    main.id = module.entry_id = 1;
    main.root_id = call.id;
    main.n_instructions = arguments + 1;
    main.instructions = o->instructions;

    module.name = "outline";
    module.n_computations = 1;
    module.computations = computations;
    module.signature = config.signature = &signature;
    module.n_argument_shardings = arguments && leaves->arguments[0]->sharding ? arguments : 0;
    module.argument_shardings = o->shardings;
    if (results && leaves->results[0]->sharding)
        module.result_sharding = results == 1 ? tuple_sharding.members[0] : &tuple_sharding;
    config.replicas = program->build.replicas;
    config.partitions = program->build.partitions;
    whole.module = &module;
    whole.config = &config;

    program->outline = malloc(xla__module_with_config__get_packed_size(&whole));
    if (program->outline)
        program->outline_size = xla__module_with_config__pack(&whole, program->outline);
    o->instructions[arguments] = NULL;
    return program->outline ? NULL : OUT_OF_MEMORY();
}

static vtpu_status *fill_and_pack(const struct outline *o, struct program *program)
{
    const vtpu_signature *signature = program->signature;
    size_t arguments = signature->argument_count;

    if (!o->leaves || !o->shapes || !o->shardings || !o->instructions || !o->names || !o->ids)
        return OUT_OF_MEMORY();
    for (size_t i = 0; i < arguments + signature->result_count; i++)
        describe_leaf(o, i,
                      i < arguments ? signature->arguments[i] : signature->results[i - arguments],
                      program->build.partitions);
    return pack(o, program);
}

vtpu_status *outline_write(struct program *program)
{
    size_t count = program->signature->argument_count + program->signature->result_count + 1;
    struct outline o = {
        calloc(count, sizeof(*o.leaves)),    calloc(count, sizeof(*o.shapes)),
        calloc(count, sizeof(*o.shardings)), calloc(count, sizeof(*o.instructions)),
        calloc(count, sizeof(*o.names)),     calloc(count, sizeof(*o.ids)),
    };
    vtpu_status *status = fill_and_pack(&o, program);

    free(o.leaves);
    free(o.shapes);
    free(o.shardings);
    free(o.instructions);
    free(o.names);
    free(o.ids);
    return status;
}

/* JAX calls this once for the size, and again with room for the bytes. */
vtpu_status *program_outline(struct pjrt_get_program *call)
{
    const struct program *program = call->self;
    struct pjrt_program *outline = call->program;
    vtpu_status *status = check_size("Program", (struct pjrt_header *)outline, sizeof(*outline));

    if (status)
        return status;

    size_t room = outline->code_size;

    outline->code_size = program->outline_size;
    outline->format = "hlo_with_config";
    outline->format_size = strlen(outline->format);
    if (outline->code && room < program->outline_size)
        return failure(VTPU_INVALID_ARGUMENT, "the program's outline needs %zu bytes",
                       program->outline_size);
    if (outline->code)
        memcpy(outline->code, program->outline, program->outline_size);
    return NULL;
}
