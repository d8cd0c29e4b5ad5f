/* SPDX-License-Identifier: MIT */
#include "compiler/kernel/ir.h"

struct kir_program *kir_program_create(struct arena *arena)
{
    static const char *const names[] = {"launch", "core", "cores"};
    static const int registers[] = {VTPU_ISA_R_ARGUMENT, VTPU_ISA_R_CORE, VTPU_ISA_R_CORES};
    struct kir_program *program = ARENA_NEW(arena, struct kir_program, 1);

    program->arena = arena;
    for (int i = 0; i < KIR_INPUT_COUNT; i++)
        program->inputs[i] = (struct kir_def){VTPU_ISA_S64, program->def_count++, names[i],
                                              .placed = KIR_IN_REGISTER, .place = registers[i]};
    return program;
}

struct kir_op *kir_op_create(struct kir_program *program, enum kir_opcode code, int operand_count,
                             int result_count)
{
    struct kir_op shape = {.code = code};
    int region_count = code == KIR_IF ? 2 : kir_is_loop(&shape);
    struct kir_op *op =
        arena_alloc(program->arena, sizeof(*op) + (size_t)operand_count * sizeof(*op->operands) +
                                        (size_t)result_count * sizeof(*op->results) +
                                        (size_t)region_count * sizeof(*op->regions));

    if (program->def_count > INT32_MAX - (uint32_t)result_count)
        arena_fail(program->arena, VTPU_RESOURCE_EXHAUSTED, "the program has over 2^31 values");
    op->code = code;
    op->operand_count = operand_count;
    op->result_count = result_count;
    op->region_count = region_count;
    op->operands = (struct kir_value *)(op + 1);
    op->results = (struct kir_def *)(op->operands + operand_count);
    op->regions = (struct kir_region *)(op->results + result_count);
    for (int i = 0; i < result_count; i++)
        op->results[i] = (struct kir_def){.id = program->def_count++, .op = op};
    return op;
}

void kir_append(struct kir_region *region, struct kir_op *op)
{
    op->next = NULL;
    *(region->last ? &region->last->next : &region->first) = op;
    region->last = op;
}

bool kir_is_pure(const struct kir_op *op)
{
    return op->code == KIR_COMPUTE || op->code == KIR_CONVERT || op->code == KIR_BITCAST ||
           op->code == KIR_CONSTANT || op->code == KIR_LOAD_FIXED;
}

bool kir_condition_holds(enum kir_condition condition, int64_t a, int64_t b)
{
    return (condition < KIR_LT ? a == b : a < b) != (condition & 1);
}

const struct kir_type_info *kir_type(int64_t type)
{
    static const struct kir_type_info types[] = {
#define X(code, number, name, bytes, class) [number] = {name, bytes, VTPU_CLASS_##class},
        VTPU_ISA_TYPES(X)
#undef X
    };

    return &types[(uint64_t)type < sizeof(types) / sizeof(*types) ? type : 0];
}

const struct kir_vector_op_info *kir_vector_op(int64_t op)
{
    enum {
        GIVES_SAME,
        GIVES_PRED,
    };
    static const struct kir_vector_op_info ops[] = {
#define X(code, number, name, sources, classes, result) \
    [number] = {name, sources, VTPU_CLASS_##classes, GIVES_##result},
        VTPU_ISA_VECTOR_OPS(X)
#undef X
    };

    return &ops[(uint64_t)op < sizeof(ops) / sizeof(*ops) ? op : 0];
}

int64_t kir_extend(enum vtpu_isa_type type, int64_t bits)
{
    const struct kir_type_info *info = kir_type(type);
    int unused = 64 - 8 * info->bytes;
    uint64_t high = (uint64_t)bits << unused;

    if (info->class == VTPU_CLASS_PRED)
        return high != 0;
    return info->class == VTPU_CLASS_SIGNED ? (int64_t)high >> unused : (int64_t)(high >> unused);
}
