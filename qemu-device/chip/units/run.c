/* SPDX-License-Identifier: MIT */
/* The loop that fetches, decodes and dispatches instructions, and the scalar unit's arithmetic. */
/* Next in the life of a launch: qemu-device/chip/units/matrix.c. */
#include <fenv.h>
#include <string.h>

#include "chip/units/path.h"
#include "chip/units/step.h"

/* What an instruction costs before it touches an element. */
#define SCALAR_WORK 2
#define BLOCK_WORK 24

struct format {
    bool exists;
    bool has_destination;
    uint8_t fixed, group;
};

static const struct format formats[] = {
#define X(name, number, mnemonic, unit, fixed, group, names) \
    [number] = {true, (names "  ")[0] == 'd' && (names "  ")[1] <= ' ', fixed, group},
    VTPU_ISA_INSTRUCTIONS(X)
#undef X
};

/* Gathers the bits of the registers' numbers in *named, to be checked all at once. */
static inline int64_t operand_value(const uint64_t *registers, uint32_t word, uint32_t *named)
{
    if (!VTPU_ISA_IS_REG(word))
        return VTPU_ISA_IMM_VALUE(word);
    *named |= word;
    return registers[VTPU_ISA_REG_NUMBER(word) % VTPU_ISA_REGISTERS];
}

static inline bool find_code(struct step *step, uint64_t address, struct unit_range *code)
{
    int fault;

    if (address - code->start < code->size)
        return true;
    fault = step->memory->find(step->memory->opaque, address, true, code);
    return !fault || step_fault(step, fault, address);
}

static inline uint32_t read_word(const struct unit_range *code, uint64_t address)
{
    return __atomic_load_n((const uint32_t *)(code->memory + (address - code->start)),
                           __ATOMIC_RELAXED);
}

/* For an instruction that runs on into another range. */
static bool collect_words(struct step *step, struct unit_range *code, uint64_t address, int count,
                          uint32_t *out_words)
{
    for (int i = 0; i < count; i++, address += 4) {
        if (!find_code(step, address, code))
            return false;
        out_words[i] = read_word(code, address);
    }
    return true;
}

/* Fills in the step's operands, and gives the opcode, or 0 on a fault. */
static inline unsigned decode(struct step *step, struct unit_range *code, uint64_t pc)
{
    const uint64_t *registers = step->state->registers;
    uint32_t collected[VTPU_ISA_MAX_OPERANDS], named = 0;
    const uint32_t *words = collected;
    unsigned header, opcode, count, i = 0;
    struct format format;

    if (!find_code(step, pc, code))
        return 0;
    header = read_word(code, pc);
    opcode = VTPU_ISA_OPCODE(header);
    count = VTPU_ISA_OPERANDS(header);
    if (opcode >= sizeof(formats) / sizeof(formats[0]) || !formats[opcode].exists)
        return step_fault(step, VTPU_FAULT_OPCODE, 0);
    format = formats[opcode];
    /* The unit checks that what follows the fixed operands is whole groups. */
    if (count != format.fixed &&
        (!format.group || count < format.fixed || count > VTPU_ISA_MAX_OPERANDS))
        return step_bad_operand(step);

    if (pc - code->start + 4 * (count + 1) <= code->size)
        words = (const uint32_t *)(code->memory + (pc - code->start)) + 1;
    else if (!collect_words(step, code, pc + 4, count, collected))
        return 0;

    if (format.has_destination) {
        named = __atomic_load_n(&words[i], __ATOMIC_RELAXED);
        if (!VTPU_ISA_IS_REG(named))
            return step_bad_operand(step);
        step->operands[i++] = VTPU_ISA_REG_NUMBER(named);
    }
    for (; i < count; i++) {
        uint32_t word = __atomic_load_n(&words[i], __ATOMIC_RELAXED);

        step->operands[i] = operand_value(registers, word, &named);
    }
    if (VTPU_ISA_REG_NUMBER(named) >= VTPU_ISA_REGISTERS)
        return step_bad_operand(step);
    step->count = count;
    return opcode;
}

static uint64_t divide(int64_t a, int64_t b)
{
    if (b == 0)
        return UINT64_MAX;
    return b == -1 ? -(uint64_t)a : (uint64_t)(a / b);
}

static uint64_t remainder_of(int64_t a, int64_t b)
{
    if (b == 0)
        return a;
    return b == -1 ? 0 : a % b;
}

/* These two give false for an opcode that is not theirs. */
/* clang-format off */
static inline __attribute__((always_inline)) bool
compute(unsigned opcode, uint64_t a, uint64_t b, uint64_t *d)
{
    switch (opcode) {
    case VTPU_OP_ADD: *d = a + b; return true;
    case VTPU_OP_SUB: *d = a - b; return true;
    case VTPU_OP_MUL: *d = a * b; return true;
    case VTPU_OP_DIV: *d = divide(a, b); return true;
    case VTPU_OP_REM: *d = remainder_of(a, b); return true;
    case VTPU_OP_MIN: *d = (int64_t)a < (int64_t)b ? a : b; return true;
    case VTPU_OP_MAX: *d = (int64_t)a > (int64_t)b ? a : b; return true;
    case VTPU_OP_AND: *d = a & b; return true;
    case VTPU_OP_OR:  *d = a | b; return true;
    case VTPU_OP_XOR: *d = a ^ b; return true;
    case VTPU_OP_SHL: *d = a << (b & 63); return true;
    case VTPU_OP_SHR: *d = a >> (b & 63); return true;
    default: return false;
    }
}

static inline bool compare(unsigned opcode, int64_t a, int64_t b, bool *out_taken)
{
    switch (opcode) {
    case VTPU_OP_BEQ: *out_taken = a == b; return true;
    case VTPU_OP_BNE: *out_taken = a != b; return true;
    case VTPU_OP_BLT: *out_taken = a < b; return true;
    case VTPU_OP_BGE: *out_taken = a >= b; return true;
    default: return false;
    }
}
/* clang-format on */

static bool (*const units[])(struct step *) = {
    [VTPU_OP_LOAD] = unit_load,
    [VTPU_OP_STORE] = unit_store,
    [VTPU_OP_DMA] = unit_dma,
    [VTPU_OP_GATHER] = unit_gather,
    [VTPU_OP_SCATTER] = unit_scatter,
    [VTPU_OP_VECTOR] = unit_vector,
    [VTPU_OP_CONVERT] = unit_convert,
    [VTPU_OP_IOTA] = unit_iota,
    [VTPU_OP_REDUCE_ROWS] = unit_reduce_rows,
    [VTPU_OP_REDUCE_COLUMNS] = unit_reduce_columns,
    [VTPU_OP_SUM_ROWS] = unit_sum_rows,
    [VTPU_OP_SUM_COLUMNS] = unit_sum_columns,
    [VTPU_OP_MATMUL] = unit_matmul,
    [VTPU_OP_MATMUL_ADD] = unit_matmul_add,
    [VTPU_OP_MATVEC] = unit_matvec,
    [VTPU_OP_MATVEC_LANES] = unit_matvec_lanes,
};

/* Most instructions are arithmetic or branches, which need no more than their own four words. */
static inline bool try_scalar(uint64_t *registers, const struct unit_range *code, uint64_t *pc)
{
    uint32_t header, first, named = 0;
    uint64_t *d, a, b;
    bool taken;

    if (*pc - code->start >= code->size || *pc - code->start + 16 > code->size)
        return false;
    header = read_word(code, *pc);
    if (VTPU_ISA_OPERANDS(header) != 3 || VTPU_ISA_OPCODE(header) > VTPU_OP_BGE)
        return false;
    first = read_word(code, *pc + 4);
    a = operand_value(registers, read_word(code, *pc + 8), &named);
    b = operand_value(registers, read_word(code, *pc + 12), &named);
    if (VTPU_ISA_REG_NUMBER(named) >= VTPU_ISA_REGISTERS)
        return false;
    if (!VTPU_ISA_IS_REG(first)) {
        if (!compare(VTPU_ISA_OPCODE(header), a, b, &taken))
            return false;
        *pc += taken ? 4 * (int64_t)VTPU_ISA_IMM_VALUE(first) : 16;
        return true;
    }
    if (VTPU_ISA_REG_NUMBER(first) >= VTPU_ISA_REGISTERS)
        return false;
    d = &registers[VTPU_ISA_REG_NUMBER(first)];
    if (!compute(VTPU_ISA_OPCODE(header), a, b, d))
        return false;
    *pc += 16;
    return true;
}

/* Carries out the instruction at *pc, and moves that on unless it faults or is a sync one. */
static inline enum unit_stop execute(struct step *step, unsigned opcode, uint64_t *pc)
{
    uint64_t *registers = step->state->registers, words = step->count + 1, result;
    const uint64_t *o = (const uint64_t *)step->operands;
    bool taken = true;

    if (opcode < sizeof(units) / sizeof(units[0]) && units[opcode]) {
        if (!units[opcode](step))
            return UNIT_STOP_FAULT;
        step->work += BLOCK_WORK;
    } else if (opcode == VTPU_OP_CONST) {
        registers[o[0]] = (o[1] << 60) + (o[2] << 30) + o[3];
    } else if (opcode == VTPU_OP_JUMP || compare(opcode, o[1], o[2], &taken)) {
        words = taken ? o[0] : words;
    } else if (compute(opcode, o[1], o[2], &result)) {
        registers[o[0]] = result;
    } else {
        step->event->opcode = opcode;
        step->event->next_pc = *pc + 4 * words;
        for (int i = 0; i < UNIT_SYNC_OPERANDS; i++)
            step->event->operands[i] = i < step->count ? o[i] : 0;
        return UNIT_STOP_SYNC;
    }
    *pc += 4 * words;
    return UNIT_STOP_PAUSED;
}

enum unit_stop units_run(struct unit_state *state, const struct unit_memory *memory,
                         const atomic_uint *interrupt, uint64_t work, struct unit_event *out_event)
{
    struct unit_range code = {0};
    uint64_t pc = state->pc, completed = 0;
    enum unit_stop stop = UNIT_STOP_PAUSED;
    struct step step;

    /* Most of the step is room for operands, and execute() reads the first few regardless. */
    memset(&step, 0, offsetof(struct step, operands[UNIT_SYNC_OPERANDS]));
    step.state = state;
    step.memory = memory;
    step.path = unit_current_path();
    step.event = out_event;
    *out_event = (struct unit_event){0};

    if (pc % 4) {
        step_fault(&step, VTPU_FAULT_ALIGNMENT, pc);
        return UNIT_STOP_FAULT;
    }
    do {
        if (!try_scalar(state->registers, &code, &pc)) {
            unsigned opcode = decode(&step, &code, pc);

            stop = opcode ? execute(&step, opcode, &pc) : UNIT_STOP_FAULT;
            if (stop != UNIT_STOP_PAUSED)
                break;
        }
        completed++;
        step.work += SCALAR_WORK;
    } while (step.work < work && !atomic_load_explicit(interrupt, memory_order_relaxed));
    state->pc = pc;
    out_event->instructions = completed;
    return stop;
}

void units_prepare_thread(void)
{
    fesetenv(FE_DFL_ENV);
}
