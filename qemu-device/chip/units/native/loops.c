/* SPDX-License-Identifier: MIT */
/*
 * The control flow of a loop, with the loops and branches inside it. Every cycle has a backward
 * branch, so checking there, and after each call, is enough for native code to stop soon.
 */
#include <string.h>

#include "chip/units/native/translator.h"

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
    t->opening = NULL;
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
    t->opening = label->is_head ? label : NULL;
    t->read_in_opening = (struct register_set){0};
}

/* Gives the hole of a branch that is taken when the instruction is, or else when it is not. */
static size_t branch(struct translator *t, enum condition condition, bool when_taken)
{
    if (condition == ALWAYS)
        return emit(t, &stencil_jump, 0, 0);
    return emit(t, &stencil_branch_if, when_taken ? condition : condition ^ 1, 0);
}

/* The way back to a head. It leaves the translator as it was, for the way that goes on. */
static void repeat(struct translator *t, unsigned head)
{
    const struct label *label = &t->labels[head];
    const unsigned current = t->current, unspent = t->unspent;
    const struct banks banks = t->banks;

    spend(t);
    t->current = head;
    translate_departure(t, emit(t, &stencil_branch_if_stopped, 0, 0));
    banks_drop(t, &label->doomed);
    banks_write_back(t);
    banks_arrange(t, &label->banks);
    jump_to(t, label->position);
    t->current = current;
    t->unspent = unspent;
    t->banks = banks;
}

static void translate_branch(struct translator *t, const struct instruction *instruction)
{
    static const enum condition conditions[] = {
        [VTPU_OP_JUMP] = ALWAYS, [VTPU_OP_BEQ] = IF_EQUAL,    [VTPU_OP_BNE] = IF_UNEQUAL,
        [VTPU_OP_BLT] = IF_LESS, [VTPU_OP_BGE] = IF_NOT_LESS,
    };
    enum condition condition = conditions[opcode_of(instruction)];
    const int target = target_of(t, instruction);
    const bool is_forward = target > (int)t->current;

    if (is_forward) {
        banks_write_back(t);
        t->unspent++;
        spend(t);
    }
    t->opening = NULL;
    t->is_reachable = condition != ALWAYS;
    if (condition != ALWAYS)
        condition = translate_comparison(t, condition, VTPU_ISA_S64, instruction->words[2],
                                         instruction->words[3]);
    if (is_forward) {
        struct label *label = &t->labels[target];

        t->edges[t->edge_count++] = (struct edge){branch(t, condition, true), target, t->banks};
        if (!label->has_banks)
            label->banks = banks_at_label(&t->banks, &label->live);
        label->has_banks = true;
    } else if (target < 0) {
        translate_departure(t, branch(t, condition, true));
        t->unspent++;
    } else {
        const size_t past = condition != ALWAYS ? branch(t, condition, false) : 0;

        t->unspent++;
        repeat(t, target);
        if (condition != ALWAYS)
            stencil_fill_target(&t->buffer, past, t->buffer.size);
    }
}

/* ---- The whole loop ---- */

/* For an instruction that has been translated with no way back to the interpreter. */
static void extend_opening(struct translator *t, const struct instruction *instruction)
{
    const int d = destination_of(instruction);

    for (unsigned k = 0; k < instruction->register_count; k++)
        register_set_add(&t->read_in_opening, instruction->from_registers[k].number);
    if (d >= 0 && !register_set_has(&t->read_in_opening, d))
        register_set_add(&t->opening->doomed, d);
}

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
        if (t->opening)
            extend_opening(t, instruction);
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
    t->opening = NULL;
    t->edge_count = t->departure_count = t->clock = 0;
    memset(t->last_used, 0, sizeof(t->last_used));
    labels_prepare(t);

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
