/* SPDX-License-Identifier: MIT */
/* What is worked out before a loop is translated: its labels, and what to hold at each head. */
#include <string.h>

#include "chip/units/native/translator.h"

/* A register that is first read later than this in a loop can come from memory without delay. */
#define INSTRUCTIONS_NEAR_HEAD 96
/* How many registers of each bank a head leaves for what the loop computes. */
#define SPARE_AT_HEAD 3

/* One pass from the end. A register that it overlooks is merely read from memory. */
static void find_live_registers(struct translator *t)
{
    struct register_set live = {0};

    for (unsigned i = t->last + 1; i-- > t->first;) {
        const struct instruction *instruction = &t->instructions[i];
        const int target = target_of(t, instruction), d = destination_of(instruction);

        if (opcode_of(instruction) == VTPU_OP_JUMP || !instruction->run)
            live = (struct register_set){0};
        for (unsigned word = 0; target >= 0 && word < VTPU_ISA_REGISTERS / 64; word++)
            live.bits[word] |= t->labels[target].live.bits[word];
        if (d >= 0)
            live.bits[d / 64] &= ~(UINT64_C(1) << d % 64);
        for (unsigned k = 0; k < instruction->register_count; k++)
            register_set_add(&live, instruction->from_registers[k].number);
        t->labels[i].live = live;
    }
}

/* How native code holds an operand: as an f32, an f64 or a u64; or 0 if it is only passed on. */
static int type_of_operand(const struct instruction *instruction, unsigned operand)
{
    const int64_t *field = instruction->op + 1 + operand;
    const struct op_scalar *scalar = (const struct op_scalar *)instruction->op;
    const struct op_cast *cast = (const struct op_cast *)instruction->op;
    const struct op_store *store = (const struct op_store *)instruction->op;
    int64_t type = VTPU_ISA_U64;

    switch (opcode_of(instruction)) {
    case VTPU_OP_SCALAR:
        if (scalar->op != VTPU_VOP_SELECT || field != &scalar->groups[0].a)
            type = scalar->type;
        break;
    case VTPU_OP_CAST:
        type = cast->type;
        break;
    case VTPU_OP_STORE:
        if (field == &store->value)
            type = store->type;
        break;
    case VTPU_OP_ADD:
        return instruction->words[3] == VTPU_ISA_IMM(0) ? 0 : VTPU_ISA_U64;
    default:
        if (opcode_of(instruction) >= VTPU_OP_DMA)
            return 0;
    }
    return is_host_float(type) ? (int)type : VTPU_ISA_U64;
}

/* Adds the registers of `among` that are read soon after a head, and takes them out of that set. */
static void hold_first_read(const struct translator *t, unsigned head, struct register_set *among,
                            struct banks *banks, int *counts)
{
    for (unsigned i = head; i <= t->last && i < head + INSTRUCTIONS_NEAR_HEAD; i++) {
        const struct instruction *instruction = &t->instructions[i];

        for (unsigned k = 0; k < instruction->register_count; k++) {
            const struct register_operand from = instruction->from_registers[k];
            const int type = type_of_operand(instruction, from.operand);
            const enum bank bank = is_host_float(type) ? BANK_FLOAT : BANK_INTEGER;

            if (!type)
                break;
            if (!register_set_has(among, from.number) ||
                counts[bank] == bank_size(bank) - SPARE_AT_HEAD)
                continue;
            among->bits[from.number / 64] &= ~(UINT64_C(1) << from.number % 64);
            banks->held[bank][counts[bank]++] = (struct holding){type, from.number};
        }
        if (target_of(t, instruction) == (int)head && opcode_of(instruction) != VTPU_OP_JUMP)
            break;
    }
}

/* Registers that the loop writes come first, since each turn would wait for them in memory. */
static struct banks banks_at_head(const struct translator *t, unsigned head,
                                  const struct register_set *written)
{
    const struct register_set *live = &t->labels[head].live;
    struct register_set carried, constant;
    struct banks banks = {0};
    int counts[BANKS] = {0};

    for (unsigned word = 0; word < VTPU_ISA_REGISTERS / 64; word++) {
        carried.bits[word] = live->bits[word] & written->bits[word];
        constant.bits[word] = live->bits[word] & ~written->bits[word];
    }
    hold_first_read(t, head, &carried, &banks, counts);
    hold_first_read(t, head, &constant, &banks, counts);
    return banks_at_label(&banks, live);
}

void labels_prepare(struct translator *t)
{
    /* From the instruction in hand to the end: a superset of what a loop from there writes. */
    struct register_set written = {0};

    memset(&t->labels[t->first], 0, (t->last - t->first + 1) * sizeof(struct label));
    /* The second pass carries what the first found at each head round its loop. */
    find_live_registers(t);
    find_live_registers(t);
    for (unsigned i = t->last + 1; i-- > t->first;) {
        const int target = target_of(t, &t->instructions[i]),
                  d = destination_of(&t->instructions[i]);

        if (d >= 0)
            register_set_add(&written, d);
        if (target >= 0) {
            t->labels[target].is_target = true;
            t->labels[target].is_head |= target <= (int)i;
        }
        if (t->labels[i].is_head) {
            t->labels[i].banks = banks_at_head(t, i, &written);
            t->labels[i].has_banks = true;
        }
    }
}
