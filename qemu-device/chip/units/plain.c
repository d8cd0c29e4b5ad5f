/* SPDX-License-Identifier: MIT */
#include "chip/units/plain.h"

#include "chip/units/format.h"

/* Each word is read once, because the guest can change code while it runs. */
static inline bool fetch(struct step *step, uint64_t address, unsigned count, uint32_t *out_words)
{
    const uint32_t *word = NULL, *end = NULL;

    for (unsigned i = 0; i < count; i++) {
        if (word == end) {
            if (!plain_find_code(step, address + 4 * i))
                return false;
            word = (const uint32_t *)(step->code.memory + (address + 4 * i - step->code.start));
            end = (const uint32_t *)(step->code.memory + step->code.size);
        }
        out_words[i] = __atomic_load_n(word++, __ATOMIC_RELAXED);
    }
    return true;
}

/* Fills in a struct op_MNEMONIC. Gives NULL on a fault. */
static const struct format *decode(struct step *step, uint32_t *out_header, int64_t *out_op)
{
    const struct unit_state *state = step->state;
    uint32_t operands[VTPU_ISA_MAX_OPERANDS];
    const struct format *format;
    unsigned count;
    int fault;

    if (!fetch(step, state->pc, 1, out_header))
        return NULL;
    fault = format_check_header(*out_header, &format);
    if (fault) {
        step_fault(step, fault, 0);
        return NULL;
    }
    count = VTPU_ISA_OPERANDS(*out_header);
    if (!fetch(step, state->pc + 4, count, operands))
        return NULL;
    if (!format_accepts(format, operands, count)) {
        step_bad_operand(step);
        return NULL;
    }
    out_op[0] = format_group_count(format, count);
    for (unsigned i = 0; i < count; i++) {
        if (VTPU_ISA_IS_REG(operands[i]) && (i > 0 || !format->has_destination))
            out_op[1 + i] = state->registers[VTPU_ISA_REG_NUMBER(operands[i])];
        else
            out_op[1 + i] = VTPU_ISA_IMM_VALUE(operands[i]);
    }
    return format;
}

enum unit_stop plain_run_one(struct step *step)
{
    int64_t op[1 + VTPU_ISA_MAX_OPERANDS];
    uint32_t header;
    const struct format *format = decode(step, &header, op);

    if (!format)
        return UNIT_STOP_FAULT;
    if (!format->run)
        return format_hand_back(step, header, op);
    step->instruction = NULL;
    step->plan = NULL;
    step->advance = 1 + VTPU_ISA_OPERANDS(header);
    if (!format->run(step, op))
        return UNIT_STOP_FAULT;
    step->work += format->work;
    step->event->instructions++;
    step->state->pc += 4 * (uint64_t)step->advance;
    return UNIT_STOP_PAUSED;
}
