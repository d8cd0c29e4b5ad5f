/* SPDX-License-Identifier: MIT */
/*
 * The host's registers, as a cache of the chip's that is managed while code is translated. Unless
 * one is of no more use, the one that was used longest ago makes room: whatever reads that from
 * memory later has no need to wait.
 */
#include "chip/units/native/translator.h"

static const struct stencil_family *const extensions[] = {
    [VTPU_ISA_PRED] = &stencil_extend_pred, [VTPU_ISA_S8] = &stencil_extend_s8,
    [VTPU_ISA_S16] = &stencil_extend_s16,   [VTPU_ISA_S32] = &stencil_extend_s32,
    [VTPU_ISA_U8] = &stencil_extend_u8,     [VTPU_ISA_U16] = &stencil_extend_u16,
    [VTPU_ISA_U32] = &stencil_extend_u32,   [VTPU_ISA_F16] = &stencil_extend_u16,
    [VTPU_ISA_BF16] = &stencil_extend_u16,
};

static void emit_for_register(struct translator *t, const struct stencil_family *family, int host,
                              unsigned number)
{
    stencil_fill_offset(&t->buffer, emit(t, family, host, 0), number * sizeof(uint64_t));
}

/* The host register that holds one of the chip's, or -1. */
static int find(const struct banks *banks, enum bank bank, unsigned number)
{
    for (int host = 0; host < bank_size(bank); host++)
        if (banks->held[bank][host].type && banks->held[bank][host].number == number)
            return host;
    return -1;
}

static int use(struct translator *t, enum bank bank, int host)
{
    t->last_used[bank][host] = ++t->clock;
    return host;
}

static void complete_integer(struct translator *t, int host)
{
    struct holding *held = &t->banks.held[BANK_INTEGER][host];

    if (held->is_partial)
        emit(t, extensions[held->type], host, host);
    held->is_partial = false;
}

static void write_back(struct translator *t, enum bank bank, int host)
{
    struct holding *held = &t->banks.held[bank][host];

    if (!held->is_dirty)
        return;
    if (bank == BANK_INTEGER)
        complete_integer(t, host);
    emit_for_register(t, bank == BANK_INTEGER ? &stencil_write : OF_FLOAT(write, held->type), host,
                      held->number);
    held->is_dirty = false;
}

static void evict(struct translator *t, enum bank bank, int host)
{
    write_back(t, bank, host);
    t->banks.held[bank][host] = (struct holding){0};
}

int banks_take(struct translator *t, enum bank bank)
{
    uint32_t oldest = UINT32_MAX;
    int chosen = 0;

    for (int host = 0; host < bank_size(bank); host++) {
        const struct holding *held = &t->banks.held[bank][host];
        const bool is_wanted =
            held->is_dirty ||
            (held->type && register_set_has(&t->labels[t->current].live, held->number));
        const uint32_t age = is_wanted ? 1 + t->last_used[bank][host] : 0;

        if (t->last_used[bank][host] <= t->clock_at_instruction && age < oldest) {
            oldest = age;
            chosen = host;
        }
    }
    t->buffer.has_failed |= oldest == UINT32_MAX; /* no instruction needs so many */
    evict(t, bank, chosen);
    return use(t, bank, chosen);
}

int banks_constant(struct translator *t, uint64_t value)
{
    const int host = banks_take(t, BANK_INTEGER);

    if (value <= UINT32_MAX || (int64_t)value == (int32_t)value) {
        emit_number(t, &stencil_number, host, (uint32_t)value);
        if (value > UINT32_MAX)
            emit(t, &stencil_extend_s32, host, host);
    } else {
        const int other = banks_constant(t, 32);

        emit_number(t, &stencil_number, host, (uint32_t)(value >> 32));
        emit(t, &stencil_shl, host, other);
        emit_number(t, &stencil_number, other, (uint32_t)value);
        emit(t, &stencil_or, host, other);
    }
    return host;
}

int banks_duplicate(struct translator *t, enum bank bank, int host)
{
    const int copy = banks_take(t, bank);

    emit(t, bank == BANK_FLOAT ? &stencil_move_float : &stencil_move, copy, host);
    return copy;
}

int banks_writable(struct translator *t, enum bank bank, int host, int64_t d)
{
    return banks_may_write(t, bank, host, d) ? host : banks_duplicate(t, bank, host);
}

/* The float register that holds all of one of the chip's, or -1. */
static int find_whole_float(const struct translator *t, unsigned number)
{
    const int host = find(&t->banks, BANK_FLOAT, number);

    return host >= 0 && !t->banks.held[BANK_FLOAT][host].is_partial ? host : -1;
}

/* The integer register that holds one of the chip's, perhaps partly. */
static int hold_integer(struct translator *t, unsigned number)
{
    int host = find(&t->banks, BANK_INTEGER, number), from, type = VTPU_ISA_U64;

    if (host >= 0)
        return use(t, BANK_INTEGER, host);
    host = banks_take(t, BANK_INTEGER);
    from = find_whole_float(t, number);
    if (from >= 0) {
        const int float_type = t->banks.held[BANK_FLOAT][from].type;

        emit(t, OF_FLOAT(bits_of, float_type), host, from);
        type = float_type == VTPU_ISA_F32 ? VTPU_ISA_U32 : VTPU_ISA_U64;
    } else {
        emit_for_register(t, &stencil_read, host, number);
    }
    t->banks.held[BANK_INTEGER][host] = (struct holding){type, number};
    return host;
}

int banks_element(struct translator *t, uint32_t word, int type)
{
    const int64_t immediate = VTPU_ISA_IMM_VALUE(word);
    int host;

    if (!VTPU_ISA_IS_REG(word))
        return banks_constant(t, unit_type_width(type) < 8 ? (uint32_t)immediate : immediate);
    host = hold_integer(t, VTPU_ISA_REG_NUMBER(word));
    if (unit_type_width(t->banks.held[BANK_INTEGER][host].type) < unit_type_width(type))
        complete_integer(t, host);
    return host;
}

int banks_extended(struct translator *t, uint32_t word, int type)
{
    int host, extended;

    if (!VTPU_ISA_IS_REG(word))
        return banks_constant(t, unit_extend(type, VTPU_ISA_IMM_VALUE(word)));
    host = banks_element(t, word, type);
    if (unit_type_width(type) == 8 || t->banks.held[BANK_INTEGER][host].type == type) {
        complete_integer(t, host);
        return host;
    }
    extended = banks_take(t, BANK_INTEGER);
    emit(t, extensions[type], extended, host);
    return extended;
}

int banks_float(struct translator *t, uint32_t word, int type)
{
    const unsigned number = VTPU_ISA_REG_NUMBER(word);
    const bool is_register = VTPU_ISA_IS_REG(word);
    struct holding held = {VTPU_ISA_F64, number};
    int host = is_register ? find(&t->banks, BANK_FLOAT, number) : -1;

    if (host >= 0 && (type == VTPU_ISA_F32 || t->banks.held[BANK_FLOAT][host].type == type))
        return use(t, BANK_FLOAT, host);
    if (host >= 0)
        evict(t, BANK_FLOAT, host);
    host = banks_take(t, BANK_FLOAT);
    if (!is_register && type == VTPU_ISA_F32) {
        emit_number(t, &stencil_float_of_number, host, VTPU_ISA_IMM_VALUE(word));
    } else if (!is_register || find(&t->banks, BANK_INTEGER, number) >= 0) {
        emit(t, &stencil_float_of_bits, host, banks_element(t, word, type));
        held = (struct holding){type, number, .is_partial = type == VTPU_ISA_F32};
    } else {
        emit_for_register(t, &stencil_read_float, host, number);
    }
    if (is_register)
        t->banks.held[BANK_FLOAT][host] = held;
    return host;
}

static void give(struct translator *t, int64_t d, enum bank bank, int host, int type,
                 bool is_partial)
{
    for (enum bank each = 0; each < BANKS; each++) {
        const int old = find(&t->banks, each, d);

        if (old >= 0)
            t->banks.held[each][old] = (struct holding){0};
    }
    t->banks.held[bank][host] = (struct holding){type, d, true, is_partial};
}

void banks_give_element(struct translator *t, int64_t d, int host, int type)
{
    give(t, d, BANK_INTEGER, host, type, unit_type_width(type) < 8);
    /* Extending a pred may change its own byte. */
    if (type == VTPU_ISA_PRED)
        complete_integer(t, host);
}

void banks_give_extended(struct translator *t, int64_t d, int host, int type)
{
    give(t, d, BANK_INTEGER, host, type, false);
}

void banks_give_float(struct translator *t, int64_t d, int host, int type)
{
    give(t, d, BANK_FLOAT, host, type, false);
}

void banks_copy(struct translator *t, int64_t d, uint32_t word)
{
    const unsigned number = VTPU_ISA_REG_NUMBER(word);
    enum bank bank = BANK_FLOAT;
    struct holding held;
    int from;

    if (!VTPU_ISA_IS_REG(word)) {
        banks_give_extended(t, d, banks_constant(t, VTPU_ISA_IMM_VALUE(word)), VTPU_ISA_S32);
        return;
    }
    from = find_whole_float(t, number);
    if (from < 0) {
        bank = BANK_INTEGER;
        from = hold_integer(t, number);
    }
    held = t->banks.held[bank][use(t, bank, from)];
    give(t, d, bank, banks_writable(t, bank, from, d), held.type, held.is_partial);
}

void banks_write_back(struct translator *t)
{
    for (enum bank bank = 0; bank < BANKS; bank++)
        for (int host = 0; host < bank_size(bank); host++)
            write_back(t, bank, host);
}

void banks_drop(struct translator *t, const struct register_set *registers)
{
    for (enum bank bank = 0; bank < BANKS; bank++)
        for (int host = 0; host < bank_size(bank); host++)
            if (register_set_has(registers, t->banks.held[bank][host].number))
                t->banks.held[bank][host] = (struct holding){0};
}

struct banks banks_at_label(const struct banks *banks, const struct register_set *live)
{
    struct banks wanted = {0};

    for (enum bank bank = 0; bank < BANKS; bank++) {
        for (int host = 0; host < bank_size(bank); host++) {
            const struct holding *held = &banks->held[bank][host];

            if (held->type && register_set_has(live, held->number))
                wanted.held[bank][host] = (struct holding){
                    .type = bank == BANK_INTEGER ? VTPU_ISA_U64 : held->type,
                    .number = held->number,
                    .is_partial = bank == BANK_FLOAT && held->type == VTPU_ISA_F32,
                };
        }
    }
    return wanted;
}

static bool will_do(const struct holding *held, const struct holding *wanted)
{
    return held->type && wanted->type && held->number == wanted->number &&
           (wanted->type != VTPU_ISA_F64 || held->type == VTPU_ISA_F64);
}

static bool is_lacking(const struct banks *banks, const struct banks *wanted, enum bank bank,
                       int host)
{
    return wanted->held[bank][host].type &&
           !will_do(&banks->held[bank][host], &wanted->held[bank][host]);
}

bool banks_satisfy(const struct banks *banks, const struct banks *wanted)
{
    for (enum bank bank = 0; bank < BANKS; bank++)
        for (int host = 0; host < bank_size(bank); host++)
            if (is_lacking(banks, wanted, bank, host))
                return false;
    return true;
}

/* Whether a host register holds what another has yet to be given. */
static bool is_awaited(const struct banks *banks, const struct banks *wanted, enum bank bank,
                       int host)
{
    const struct holding *held = &banks->held[bank][host];
    const int other = held->type ? find(wanted, bank, held->number) : -1;

    return other >= 0 && other != host && is_lacking(banks, wanted, bank, other);
}

/* The host register to fill next, or -1. In a cycle of moves, one value comes from memory. */
static int next_to_fill(const struct banks *banks, const struct banks *wanted, enum bank bank)
{
    int chosen = -1;

    for (int host = 0; host < bank_size(bank); host++) {
        if (!is_lacking(banks, wanted, bank, host))
            continue;
        chosen = host;
        if (!is_awaited(banks, wanted, bank, host))
            break;
    }
    return chosen;
}

void banks_arrange(struct translator *t, const struct banks *wanted)
{
    for (enum bank bank = 0; bank < BANKS; bank++) {
        const bool is_float = bank == BANK_FLOAT;

        for (int host; (host = next_to_fill(&t->banks, wanted, bank)) >= 0;) {
            const struct holding *goal = &wanted->held[bank][host];
            const int from = find(&t->banks, bank, goal->number);

            if (from >= 0 && will_do(&t->banks.held[bank][from], goal))
                emit(t, is_float ? &stencil_move_float : &stencil_move, host, from);
            else
                emit_for_register(t, is_float ? &stencil_read_float : &stencil_read, host,
                                  goal->number);
            t->banks.held[bank][host] = *goal;
        }
    }
    t->banks = *wanted;
}
