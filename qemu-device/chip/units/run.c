/* SPDX-License-Identifier: MIT */
/* The loop that fetches, decodes and dispatches instructions. */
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
    bool (*run)(struct step *step, const void *op); /* NULL for a sync instruction */
};

#define UNLESS_SYNC_SCALAR(...) __VA_ARGS__
#define UNLESS_SYNC_DMA(...) __VA_ARGS__
#define UNLESS_SYNC_VECTOR(...) __VA_ARGS__
#define UNLESS_SYNC_MATRIX(...) __VA_ARGS__
#define UNLESS_SYNC_SYNC(...)

#define X(name, number, mnemonic, unit, ...)                                           \
    UNLESS_SYNC_##unit(static bool run_##mnemonic(struct step *step, const void *op) { \
        return unit_##mnemonic(step, op);                                              \
    })
VTPU_ISA_INSTRUCTIONS(X)
#undef X

#define STARTS_WITH_D(names) ((names ",,")[0] == 'd' && (names ",,")[1] == ',')

static const struct format formats[] = {
#define X(name, number, mnemonic, unit, fixed, group)                             \
    [number] = {true, STARTS_WITH_D(VTPU_ISA_NAMES fixed), VTPU_ISA_LENGTH fixed, \
                VTPU_ISA_LENGTH group, UNLESS_SYNC_##unit(run_##mnemonic)},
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

/* Fills in a struct op_MNEMONIC and step->advance, and gives the opcode, or 0 on a fault. */
static inline unsigned decode(struct step *step, struct unit_range *code, uint64_t pc, int64_t *op)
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
    if (count != format.fixed &&
        (!format.group || count < format.fixed || count > VTPU_ISA_MAX_OPERANDS ||
         (count - format.fixed) % format.group))
        return step_bad_operand(step);

    if (pc - code->start + 4 * (count + 1) <= code->size)
        words = (const uint32_t *)(code->memory + (pc - code->start)) + 1;
    else if (!collect_words(step, code, pc + 4, count, collected))
        return 0;

    if (format.has_destination) {
        named = __atomic_load_n(&words[i], __ATOMIC_RELAXED);
        if (!VTPU_ISA_IS_REG(named))
            return step_bad_operand(step);
        op[++i] = VTPU_ISA_REG_NUMBER(named);
    }
    for (; i < count; i++) {
        uint32_t word = __atomic_load_n(&words[i], __ATOMIC_RELAXED);

        op[1 + i] = operand_value(registers, word, &named);
    }
    if (VTPU_ISA_REG_NUMBER(named) >= VTPU_ISA_REGISTERS)
        return step_bad_operand(step);
    op[0] = format.group ? (count - format.fixed) / format.group : 0;
    step->advance = 1 + count;
    return opcode;
}

bool step_is_fixed(const struct step *step, const int64_t *first, const int64_t *last)
{
    return false;
}

void step_keep_plan(struct step *step, const void *plan, size_t size)
{
}

/* Carries out the instruction at *pc, and moves that on unless it faults or is a sync one. */
static inline enum unit_stop execute(struct step *step, unsigned opcode, const int64_t *op,
                                     uint64_t *pc)
{
    if (!formats[opcode].run) {
        step->event->opcode = opcode;
        step->event->next_pc = *pc + 4 * step->advance;
        memcpy(step->event->operands, op + 1, formats[opcode].fixed * sizeof(*op));
        return UNIT_STOP_SYNC;
    }
    if (!formats[opcode].run(step, op))
        return UNIT_STOP_FAULT;
    step->work += opcode < VTPU_OP_DMA ? SCALAR_WORK : BLOCK_WORK;
    *pc += 4 * (uint64_t)step->advance;
    return UNIT_STOP_PAUSED;
}

enum unit_stop units_run(struct unit_local *local, struct unit_state *state,
                         const struct unit_memory *memory, const atomic_uint *interrupt,
                         uint64_t work, struct unit_event *out_event)
{
    struct step step = {
        .state = state,
        .memory = memory,
        .path = unit_current_path(),
        .event = out_event,
        .local = local,
    };
    int64_t op[1 + VTPU_ISA_MAX_OPERANDS];
    struct unit_range code = {0};
    enum unit_stop stop;

    *out_event = (struct unit_event){0};
    if (state->pc % 4) {
        step_fault(&step, VTPU_FAULT_ALIGNMENT, state->pc);
        return UNIT_STOP_FAULT;
    }
    do {
        unsigned opcode = decode(&step, &code, state->pc, op);

        stop = opcode ? execute(&step, opcode, op, &state->pc) : UNIT_STOP_FAULT;
        if (stop != UNIT_STOP_PAUSED)
            break;
        out_event->instructions++;
    } while (step.work < work && !atomic_load_explicit(interrupt, memory_order_relaxed));
    return stop;
}

void units_prepare_thread(void)
{
    fesetenv(FE_DFL_ENV);
}
