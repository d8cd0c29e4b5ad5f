// SPDX-License-Identifier: MIT
#include "sample.h"

#include "program/saved.h"

#include <stdlib.h>
#include <string.h>

#define MODULE "module @sample {" VTPU_SAVED_ELIDED VTPU_SAVED_ELIDED "}"

static struct program_buffer buffer_of(vtpu_shape shape, int32_t alias, bool prefetched)
{
    struct program_buffer buffer = {.shape = shape, .alias = alias, .prefetched = prefetched};
    if (vtpu_shape_default_layout(&shape, &buffer.layout))
        abort();
    return buffer;
}

vtpu_executable *sample_executable(void)
{
    const vtpu_shape matrix = VTPU_SHAPE(VTPU_F32, 8, 128), pair = VTPU_SHAPE(VTPU_S32, 2);
    const vtpu_shape bounded = {VTPU_BF16, 1, {20}, .dynamic = 1};
    struct program_buffer parameters[] = {buffer_of(matrix, -1, false),
                                          buffer_of(bounded, -1, true)};
    struct program_buffer outputs[] = {buffer_of(pair, -1, false), buffer_of(matrix, 0, false)};
    struct program_staged staged[] = {{pair, 0, 0}, {bounded, 16, 56}};
    struct program_transfer transfers[] = {{PROGRAM_SEND, 7, 1, &staged[0]},
                                           {PROGRAM_INFEED, 0, 1, &staged[1]}};
    vtpu_argument_info arguments[] = {
        {matrix, .parameter = 0, .must_alias = true},
        {VTPU_SHAPE(VTPU_F32, 0), .parameter = -1},
        {bounded, .parameter = 1},
        {bounded, .parameter = 1},
    };
    vtpu_result_info results[] = {
        {pair, .source = VTPU_RESULT_CONSTANT, .constant = (const int32_t[]){42, -1}},
        {pair, .source = VTPU_RESULT_COMPUTED, .index = 0},
        {bounded, .source = VTPU_RESULT_FORWARDED, .index = 2},
        {matrix, .source = VTPU_RESULT_COMPUTED, .index = 1},
    };
    const struct vtpu_saved_step steps[] = {
        {VTPU_STEP_LOOP, .parent = -1, .op_count = 1, .end = 8, .turns = 3},
        {VTPU_STEP_MAP, .shapes = 1, .first_op = 1, .op_count = 1, .start = 4, .end = 8,
         .flops = 2},
        {VTPU_STEP_COPY, .parent = -1, .start = 8, .end = 12},
    };
    const struct vtpu_saved_op ops[] = {{.line = 1}, {.name = 8, .line = 2}};
    static const char texts[] = "\0s32[2]\0stablehlo.add";
    static const char constants[] = "abcde";
    const struct elision elisions[] = {
        {strlen("module @sample {"), VTPU_U8, 2, {constants + 1}},
        {strlen("module @sample {" VTPU_SAVED_ELIDED), VTPU_C64, 2, {"00001111", "22223333"}},
    };
    struct executable_contents contents = {
        .name = "sample",
        .module = MODULE " and no more",
        .module_size = strlen(MODULE),
        .elision_count = 2,
        .elisions = elisions,
        .argument_count = 4,
        .arguments = arguments,
        .result_count = 4,
        .results = results,
        .program = {.parameter_count = 2,
                    .parameters = parameters,
                    .result_count = 2,
                    .results = outputs,
                    .replicas = 2,
                    .partitions = 3,
                    .code = (const uint32_t[]){1, 2, 3},
                    .code_words = 3,
                    .constants = constants,
                    .constants_size = 5,
                    .scratch_size = 4096,
                    .staging_size = 64,
                    .cores = 1,
                    .exchanges = true,
                    .transfer_count = 2,
                    .transfers = transfers,
                    .message_count = 3,
                    .messages = (const char *[]){"size {0} is over {1}", "", "last"},
                    .flops = 2048,
                    .bytes_accessed = 8200,
                    .steps = {3, steps, 2, ops, sizeof(texts), texts}},
    };
    vtpu_executable *executable;
    if (executable_create(&contents, &executable))
        abort();
    return executable;
}

void sample_reseal(void *bytes, size_t size)
{
    if (size < sizeof(struct vtpu_saved_header))
        return;
    memcpy((char *)bytes + offsetof(struct vtpu_saved_header, size), &(uint64_t){size}, 8);
    uint64_t checksum = saved_checksum(bytes, size);
    memcpy((char *)bytes + offsetof(struct vtpu_saved_header, checksum), &checksum, 8);
}
