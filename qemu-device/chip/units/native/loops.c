/* SPDX-License-Identifier: MIT */
/*
 * The control flow of a loop, with the loops and branches inside it. Every cycle passes through the
 * head of a loop, so checking there, and after each call, is enough for native code to stop soon.
 */
#include <string.h>

#include "chip/units/native/translator.h"

/* A register that is first read later than this in a loop can come from memory without delay. */
#define INSTRUCTIONS_NEAR_HEAD 96
/* How many registers of each bank a head leaves for what the loop computes. */
#define SPARE_AT_HEAD 3

static unsigned opcode_of(const struct instruction *instruction)
{
    return VTPU_ISA_OPCODE(instruction->words[0]);
}

/* The index of a branch's target, or -1 unless that is fixed and in the loop. */
static int target_of(const struct translator *t, const struct instruction *instruction)
{
    const ptrdiff_t index = instruction->target ? instruction->target - t->instructions : -1;

    return index >= t->first && index <= t->last ? (int)index : -1;
}

/* The register that an instruction writes, or -1. */
static int destination_of(const struct instruction *instruction)
{
    const struct format *format;

    format_check_header(instruction->words[0], &format);
    return format->has_destination ? (int)instruction->op[1] : -1;
}

static void add_register(struct register_set *set, unsigned number)
{
    set->bits[number / 64] |= UINT64_C(1) << number % 64;
}

/* ---- What to hold at a label ---- */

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
            add_register(&live, instruction->from_registers[k].number);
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

static void prepare_labels(struct translator *t)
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
            add_register(&written, d);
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

/* ---- Branches ---- */

static void spend(struct translator *t)
{
    if (t->unspent)
        emit_number(t, &stencil_spend, 0, t->unspent);
    t->unspent = 0;
}

static void jump_to(struct translator *t, size_t position)
{
    stencil_fill_target(&t->buffer, emit(t, &stencil_jump, 0, 0), position);
}

void translate_departure(struct translator *t, size_t hole)
{
    t->departures[t->departure_count++] =
        (struct departure){hole, t->current, t->unspent, t->banks};
}

/* Returns to the interpreter, before the current instruction. */
static void leave(struct translator *t)
{
    banks_write_back(t);
    spend(t);
    emit_number(t, &stencil_leave, 0, t->current);
    t->is_reachable = false;
}

static void place_label(struct translator *t, struct label *label)
{
    if (t->is_reachable) {
        banks_write_back(t);
        spend(t);
        if (!label->is_head)
            label->banks = banks_at_label(&t->banks, &label->live);
        banks_arrange(t, &label->banks);
    } else if (label->has_banks) {
        t->banks = label->banks;
        t->unspent = 0;
        t->is_reachable = true;
    }
    /* What a head holds is about to be used, and matters more the earlier it was chosen. */
    for (enum bank bank = 0; label->is_head && bank < BANKS; bank++)
        for (int host = bank_size(bank); host-- > 0;)
            t->last_used[bank][host] = ++t->clock;
    label->position = t->buffer.size;
    if (label->is_head)
        translate_departure(t, emit(t, &stencil_branch_if_stopped, 0, 0));
}

/* Gives the hole of a branch that is taken when the instruction is, or else when it is not. */
static size_t branch(struct translator *t, enum condition condition, bool when_taken)
{
    if (condition == ALWAYS)
        return emit(t, &stencil_jump, 0, 0);
    return emit(t, &stencil_branch_if, when_taken ? condition : condition ^ 1, 0);
}

static void translate_branch(struct translator *t, const struct instruction *instruction)
{
    static const enum condition conditions[] = {
        [VTPU_OP_JUMP] = ALWAYS, [VTPU_OP_BEQ] = IF_EQUAL,    [VTPU_OP_BNE] = IF_UNEQUAL,
        [VTPU_OP_BLT] = IF_LESS, [VTPU_OP_BGE] = IF_NOT_LESS,
    };
    enum condition condition = conditions[opcode_of(instruction)];
    const int target = target_of(t, instruction);
    struct label *label;

    if (target >= 0) {
        banks_write_back(t);
        t->unspent++;
        spend(t);
    }
    t->is_reachable = condition != ALWAYS;
    if (condition != ALWAYS)
        condition = translate_comparison(t, condition, VTPU_ISA_S64, instruction->words[2],
                                         instruction->words[3]);
    if (target < 0) {
        translate_departure(t, branch(t, condition, true));
        t->unspent++;
        return;
    }
    label = &t->labels[target];
    if (target > (int)t->current) {
        t->edges[t->edge_count++] = (struct edge){branch(t, condition, true), target, t->banks};
        if (!label->has_banks)
            label->banks = banks_at_label(&t->banks, &label->live);
        label->has_banks = true;
    } else if (banks_satisfy(&t->banks, &label->banks)) {
        stencil_fill_target(&t->buffer, branch(t, condition, true), label->position);
    } else {
        const size_t past = condition != ALWAYS ? branch(t, condition, false) : 0;
        const struct banks before = t->banks;

        banks_arrange(t, &label->banks);
        jump_to(t, label->position);
        if (condition != ALWAYS)
            stencil_fill_target(&t->buffer, past, t->buffer.size);
        t->banks = before;
    }
}

/* ---- The whole loop ---- */

/* Leaves `current` at the next instruction. */
static void translate_instruction(struct translator *t, struct instruction *instruction)
{
    const unsigned opcode = opcode_of(instruction);
    const bool is_access = opcode == VTPU_OP_LOAD || opcode == VTPU_OP_STORE;
    bool is_call = false;

    t->clock_at_instruction = t->clock;
    if (!instruction->run) {
        leave(t);
    } else if (is_branch(opcode)) {
        translate_branch(t, instruction);
    } else {
        is_call =
            !(is_access ? translate_access(t, instruction) : translate_arithmetic(t, instruction));
        if (is_call) {
            banks_write_back(t);
            t->banks = (struct banks){0};
            emit_number(t, &stencil_call, 0, t->current);
            translate_departure(t, emit(t, &stencil_branch_if_failed, 0, 0));
        }
        t->unspent++;
    }
    t->current++;
    if (is_call)
        translate_departure(t, emit(t, &stencil_branch_if_stopped, 0, 0));
}

/* Adds the code that lies beside the loop: the ways into it and out, and between its labels. */
static void add_side_paths(struct translator *t)
{
    size_t way_out = 0;

    for (const struct edge *edge = t->edges; edge < t->edges + t->edge_count; edge++) {
        const struct label *label = &t->labels[edge->target];

        if (banks_satisfy(&edge->banks, &label->banks)) {
            stencil_fill_target(&t->buffer, edge->hole, label->position);
            continue;
        }
        stencil_fill_target(&t->buffer, edge->hole, t->buffer.size);
        t->banks = edge->banks;
        banks_arrange(t, &label->banks);
        jump_to(t, label->position);
    }
    for (const struct departure *d = t->departures; d < t->departures + t->departure_count; d++) {
        /* The two checks of one access leave in the same state. */
        const bool is_shared = d > t->departures && d[-1].next == d->next &&
                               d[-1].unspent == d->unspent &&
                               memcmp(&d[-1].banks, &d->banks, sizeof(d->banks)) == 0;

        way_out = is_shared ? way_out : t->buffer.size;
        stencil_fill_target(&t->buffer, d->hole, way_out);
        t->current = d->next;
        t->unspent = d->unspent;
        t->banks = d->banks;
        if (!is_shared)
            leave(t);
    }
    for (struct label *label = &t->labels[t->first]; label <= &t->labels[t->last]; label++) {
        if (!label->is_head)
            continue;
        label->entrance = t->buffer.size;
        emit(t, &stencil_enter, 0, 0);
        t->banks = (struct banks){0};
        banks_arrange(t, &label->banks);
        jump_to(t, label->position);
    }
}

bool translate_loop(struct translator *t, struct instruction *instructions, unsigned first,
                    unsigned last)
{
    t->buffer = (struct stencil_buffer){.bytes = t->bytes, .capacity = sizeof(t->bytes)};
    t->instructions = instructions;
    t->first = first;
    t->last = last;
    t->is_reachable = false;
    t->edge_count = t->departure_count = t->clock = 0;
    memset(t->last_used, 0, sizeof(t->last_used));
    prepare_labels(t);

    for (t->current = first; t->current <= last && !t->buffer.has_failed;) {
        if (t->labels[t->current].is_target)
            place_label(t, &t->labels[t->current]);
        if (t->is_reachable)
            translate_instruction(t, &instructions[t->current]);
        else
            t->current++;
    }
    if (t->is_reachable)
        leave(t);
    if (!t->buffer.has_failed)
        add_side_paths(t);
    return !t->buffer.has_failed;
}
