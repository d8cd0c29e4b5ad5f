/* SPDX-License-Identifier: MIT */
/*
 * JAX learns shardings and layouts from the "optimised program", and asks for it several times for
 * each compile. So this is only an outline: one chip's signature, the shardings, and a call that
 * stands for the rest. It is HLO, because JAX takes milliseconds to start reading any MLIR.
 */
#include <stdio.h>
#include <stdlib.h>

#include "plugin.h"
#include "protobuf.h"

/* Field numbers, and then values. */
enum {
    TOP_MODULE = 1,
    TOP_CONFIG = 2,
    CONFIG_SIGNATURE = 1,
    CONFIG_REPLICAS = 4,
    CONFIG_PARTITIONS = 5,
    MODULE_NAME = 1,
    MODULE_ENTRY_NAME = 2,
    MODULE_COMPUTATION = 3,
    MODULE_SIGNATURE = 4,
    MODULE_ENTRY_ID = 6,
    MODULE_RESULT_SHARDING = 12,
    MODULE_ARGUMENT_SHARDING = 14,
    COMPUTATION_NAME = 1,
    COMPUTATION_INSTRUCTION = 2,
    COMPUTATION_ID = 5,
    COMPUTATION_ROOT_ID = 6,
    INSTRUCTION_NAME = 1,
    INSTRUCTION_OPCODE = 2,
    INSTRUCTION_SHAPE = 3,
    INSTRUCTION_PARAMETER = 9,
    INSTRUCTION_TARGET = 28,
    INSTRUCTION_ID = 35,
    INSTRUCTION_OPERAND_ID = 36,
    INSTRUCTION_API_VERSION = 77,
    SIGNATURE_ARGUMENT = 1,
    SIGNATURE_RESULT = 2,
    SIGNATURE_ARGUMENT_NAME = 3,
    SHAPE_TYPE = 2,
    SHAPE_SIZE = 3,
    SHAPE_MEMBER = 4,
    SHAPE_LAYOUT = 5,
    SHAPE_IS_DYNAMIC = 6,
    LAYOUT_MINOR_TO_MAJOR = 1,
    LAYOUT_TAIL_ALIGNMENT = 16,
    SHARDING_KIND = 1,
    SHARDING_TILES = 3,
    SHARDING_DEVICE = 4,
    SHARDING_MEMBER = 5,
    SHARDING_HAS_COPIES = 6,

    TYPE_TUPLE = 13,
    TYPE_BF16 = 16,
    TYPE_TOKEN = 17,
    TYPE_C64 = 15,
    TYPE_C128 = 18,
    SHARDING_TUPLE = 2,
    SHARDING_TILED = 3,
};

/* Writes leaf i, whose sizes are at *dims, and moves that on. */
static void put_shape(struct writer *w, int field, const struct leaves *leaves, size_t i,
                      const int64_t **dims)
{
    size_t shape = begin_nested(w, field), rank = leaves->ranks[i];
    int type = (int)leaves->types[i]; /* XLA's numbers are PJRT's, up to f64 */

    put_number(w, SHAPE_TYPE,
               leaves->is_token[i] ? TYPE_TOKEN
               : type == VTPU_BF16 ? TYPE_BF16
               : type == VTPU_C64  ? TYPE_C64
               : type == VTPU_C128 ? TYPE_C128
                                   : (uint64_t)type);
    if (!leaves->is_token[i]) {
        for (size_t d = 0; d < rank; d++) {
            put_number(w, SHAPE_SIZE, (uint64_t)(*dims)[d]);
            put_number(w, SHAPE_IS_DYNAMIC, false);
        }

        size_t layout = begin_nested(w, SHAPE_LAYOUT);

        for (size_t d = rank; d-- > 0;)
            put_number(w, LAYOUT_MINOR_TO_MAJOR, d);
        put_number(w, LAYOUT_TAIL_ALIGNMENT, 1);
        end_nested(w, layout);
    }
    *dims += rank;
    end_nested(w, shape);
}

static void put_result_shape(struct writer *w, int field, const struct leaves *results)
{
    const int64_t *dims = results->dims;

    if (results->count == 1) {
        put_shape(w, field, results, 0, &dims);
        return;
    }

    size_t tuple = begin_nested(w, field);

    put_number(w, SHAPE_TYPE, TYPE_TUPLE);
    for (size_t i = 0; i < results->count; i++)
        put_shape(w, SHAPE_MEMBER, results, i, &dims);
    end_nested(w, tuple);
}

static void put_argument_name(struct writer *w, int field, size_t i)
{
    char name[32];

    snprintf(name, sizeof(name), "argument_%zu", i);
    put_string(w, field, name);
}

static void put_signature(struct writer *w, int field, const struct program *program)
{
    size_t signature = begin_nested(w, field);
    const int64_t *dims = program->arguments.dims;

    for (size_t i = 0; i < program->arguments.count; i++) {
        put_shape(w, SIGNATURE_ARGUMENT, &program->arguments, i, &dims);
        put_argument_name(w, SIGNATURE_ARGUMENT_NAME, i);
    }
    put_result_shape(w, SIGNATURE_RESULT, &program->results);
    end_nested(w, signature);
}

/* Argument i has the id i + 1, and the call has the next. */
static void put_computation(struct writer *w, const struct program *program)
{
    const size_t count = program->arguments.count;
    const int64_t *dims = program->arguments.dims;
    size_t computation = begin_nested(w, MODULE_COMPUTATION), instruction;
    char target[sizeof("vtpu_") + sizeof(program->fingerprint)];

    put_string(w, COMPUTATION_NAME, "main");
    put_number(w, COMPUTATION_ID, 1);
    put_number(w, COMPUTATION_ROOT_ID, count + 1);
    for (size_t i = 0; i < count; i++) {
        instruction = begin_nested(w, COMPUTATION_INSTRUCTION);
        put_argument_name(w, INSTRUCTION_NAME, i);
        put_string(w, INSTRUCTION_OPCODE, "parameter");
        put_shape(w, INSTRUCTION_SHAPE, &program->arguments, i, &dims);
        put_number(w, INSTRUCTION_PARAMETER, i);
        put_number(w, INSTRUCTION_ID, i + 1);
        end_nested(w, instruction);
    }
    snprintf(target, sizeof(target), "vtpu_%s", program->fingerprint);
    instruction = begin_nested(w, COMPUTATION_INSTRUCTION);
    put_string(w, INSTRUCTION_NAME, "results");
    put_string(w, INSTRUCTION_OPCODE, "custom-call");
    put_result_shape(w, INSTRUCTION_SHAPE, &program->results);
    put_string(w, INSTRUCTION_TARGET, target);
    put_number(w, INSTRUCTION_API_VERSION, 1);
    put_number(w, INSTRUCTION_ID, count + 1);
    for (size_t i = 0; i < count; i++)
        put_number(w, INSTRUCTION_OPERAND_ID, i + 1);
    end_nested(w, instruction);
    end_nested(w, computation);
}

/* Writes the numbers that follow *text, with commas between them. */
static void put_list(struct writer *w, int field, const char **text)
{
    do {
        char *end;

        put_number(w, field, strtoull(*text + 1, &end, 10));
        *text = end;
    } while (**text == ',');
}

static bool skip(const char **text, const char *word)
{
    bool is_there = strncmp(*text, word, strlen(word)) == 0;

    *text += is_there ? strlen(word) : 0;
    return is_there;
}

/*
 * Writes the next `count` shardings that the partitioner left in the module's text. Each is
 * "{replicated}", or like "{devices=[2,1,2]0,1,2,3 last_tile_dim_replicate}".
 */
static void put_shardings(struct writer *w, int field, const char *text, size_t count)
{
    for (; count > 0 && (text = strchr(text, '{')); count--) {
        size_t sharding = begin_nested(w, field);

        text += strspn(text, "{");
        if (skip(&text, "devices=") && *text == '[') {
            put_number(w, SHARDING_KIND, SHARDING_TILED);
            put_list(w, SHARDING_TILES, &text);
            if (*text == ']')
                put_list(w, SHARDING_DEVICE, &text);
            put_number(w, SHARDING_HAS_COPIES, skip(&text, " last_tile_dim_replicate"));
        }
        end_nested(w, sharding);
    }
}

static void put_module_shardings(struct writer *w, const struct program *program)
{
    static const char of_arguments[] = "mhlo.spmd_parameters_shardings = ";
    static const char of_results[] = "mhlo.spmd_output_sharding = ";
    const char *module = vtpu_executable_module_brief(program->executable, NULL);
    size_t length = strcspn(module, "\n"), results = program->results.count;
    const char *text = memmem(module, length, of_arguments, strlen(of_arguments));

    if (text)
        put_shardings(w, MODULE_ARGUMENT_SHARDING, text, program->arguments.count);
    text = memmem(module, length, of_results, strlen(of_results));
    if (text && results == 1) {
        put_shardings(w, MODULE_RESULT_SHARDING, text, 1);
    } else if (text && results > 1) {
        size_t tuple = begin_nested(w, MODULE_RESULT_SHARDING);

        put_number(w, SHARDING_KIND, SHARDING_TUPLE);
        put_shardings(w, SHARDING_MEMBER, text, results);
        end_nested(w, tuple);
    }
}

/* It is called once for the size, and again with room for the bytes. */
vtpu_status *program_outline(struct pjrt_get_program *call)
{
    const struct program *program = call->self;
    struct pjrt_program *outline = call->program;
    vtpu_status *status = check_size("Program", (struct pjrt_header *)outline, sizeof(*outline));

    if (status)
        return status;

    struct writer w = {outline->code, outline->code ? outline->code_size : 0};
    size_t part = begin_nested(&w, TOP_MODULE);

    put_string(&w, MODULE_NAME, "outline");
    put_string(&w, MODULE_ENTRY_NAME, "main");
    put_number(&w, MODULE_ENTRY_ID, 1);
    put_computation(&w, program);
    put_signature(&w, MODULE_SIGNATURE, program);
    put_module_shardings(&w, program);
    end_nested(&w, part);

    part = begin_nested(&w, TOP_CONFIG);
    put_signature(&w, CONFIG_SIGNATURE, program);
    put_number(&w, CONFIG_REPLICAS, program->build.replicas);
    put_number(&w, CONFIG_PARTITIONS, program->build.partitions);
    end_nested(&w, part);

    outline->code_size = w.size;
    outline->format = "hlo_with_config";
    outline->format_size = strlen(outline->format);
    if (outline->code && w.room < w.size)
        return failure(VTPU_INVALID_ARGUMENT, "the program's outline needs %zu bytes", w.size);
    return NULL;
}
