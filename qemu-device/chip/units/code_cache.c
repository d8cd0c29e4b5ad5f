/* SPDX-License-Identifier: MIT */
#include "chip/units/code_cache.h"

#include <string.h>

#include "chip/units/local.h"

/* Decoding costs about as much as running the same code plainly twice. */
#define SIGHTINGS_BEFORE_DECODING 4
#define MOST_PROBES 16
#define WORDS_COMPARED_PER_WORK 4
#define WORDS_COMPARED_SINGLY 512

#define ROUND_UP(size) (((size) + 15) & ~(size_t)15)

void code_cache_clear(struct code_cache *cache)
{
    memset(cache->entries, 0, sizeof(cache->entries));
    cache->used = 0;
    cache->is_full = false;
}

static bool has_room(struct code_cache *cache, size_t size)
{
    cache->is_full |= size > CODE_CACHE_BYTES - cache->used;
    return !cache->is_full;
}

/* The caller has asked has_room(). */
static void *take(struct code_cache *cache, size_t size)
{
    cache->used += ROUND_UP(size);
    return cache->bytes + cache->used - ROUND_UP(size);
}

/* Finds an entry or makes one. NULL if there is no room. */
static struct code_entry *entry_for(struct code_cache *cache, const uint8_t *code)
{
    const uint64_t hash = (uintptr_t)code * UINT64_C(0x9e3779b97f4a7c15) >> 40;

    for (unsigned i = 0; i < MOST_PROBES; i++) {
        struct code_entry *entry = &cache->entries[(hash + i) % CODE_CACHE_ENTRIES];

        if (!entry->code)
            entry->code = code;
        if (entry->code == code)
            return entry;
    }
    cache->is_full = true;
    return NULL;
}

/*
 * Copies whole, valid instructions, up to the first that is not followed by the next and that no
 * earlier branch goes past. Gives how many there are.
 */
static unsigned copy_words(struct passage *passage, const uint32_t *code, size_t available)
{
    int64_t furthest_target = 0;
    unsigned count = 0;

    while (count < PASSAGE_INSTRUCTIONS && passage->word_count < available) {
        const uint32_t start = passage->word_count;
        const uint32_t header = __atomic_load_n(&code[start], __ATOMIC_RELAXED);
        const unsigned opcode = VTPU_ISA_OPCODE(header), operands = VTPU_ISA_OPERANDS(header);
        uint32_t *words = passage->words + start;
        const struct format *format;

        if (format_check_header(header, &format) || operands >= available - start)
            break;
        words[0] = header;
        for (unsigned i = 1; i <= operands; i++)
            words[i] = __atomic_load_n(&code[start + i], __ATOMIC_RELAXED);
        if (!format_accepts(format, words + 1, operands))
            break;
        count++;
        passage->word_count += 1 + operands;

        if (is_branch(opcode) && !VTPU_ISA_IS_REG(words[1]) &&
            (int64_t)start + VTPU_ISA_IMM_VALUE(words[1]) > furthest_target)
            furthest_target = (int64_t)start + VTPU_ISA_IMM_VALUE(words[1]);
        if ((!format->run || opcode == VTPU_OP_JUMP) && furthest_target < passage->word_count)
            break;
    }
    return count;
}

static struct instruction decode(struct code_cache *cache, const uint32_t *words)
{
    const unsigned count = VTPU_ISA_OPERANDS(words[0]);
    int64_t *op = take(cache, (1 + count) * sizeof(*op) + count * sizeof(struct register_operand));
    struct register_operand *from_registers = (struct register_operand *)(op + 1 + count);
    const struct format *format;
    unsigned registers = 0;

    format_check_header(words[0], &format);
    op[0] = format_group_count(format, count);
    for (unsigned i = 0; i < count; i++) {
        const uint32_t word = words[1 + i];

        op[1 + i] = VTPU_ISA_IMM_VALUE(word);
        if (VTPU_ISA_IS_REG(word) && (i > 0 || !format->has_destination))
            from_registers[registers++] = (struct register_operand){i, VTPU_ISA_REG_NUMBER(word)};
    }
    return (struct instruction){
        .run = format->run,
        .op = op,
        .words = words,
        .from_registers = from_registers,
        .length = 1 + count,
        .register_count = registers,
        .work = format->work,
    };
}

/* The instruction that starts so many words into the passage, if any. */
static struct instruction *find_instruction(const struct passage *passage, unsigned count,
                                            int64_t word)
{
    for (unsigned low = 0, high = count; low < high;) {
        const unsigned middle = (low + high) / 2;
        const int64_t start = passage->instructions[middle].words - passage->words;

        if (start == word)
            return &passage->instructions[middle];
        if (start < word)
            low = middle + 1;
        else
            high = middle;
    }
    return NULL;
}

/* NULL if there is no room, or no valid instruction. */
static struct passage *decode_passage(struct code_cache *cache, const uint8_t *code, size_t bytes)
{
    /* An instruction's operands are rounded up by less than 16 bytes, as are three more things. */
    const size_t largest = sizeof(struct passage) +
                           PASSAGE_WORDS * (4 + 8 + sizeof(struct register_operand)) +
                           (PASSAGE_INSTRUCTIONS + 3) * (sizeof(struct instruction) + 16);
    struct passage *passage;
    const uint32_t *words;
    unsigned count;

    if (!has_room(cache, largest))
        return NULL;
    passage = take(cache, sizeof(*passage));
    *passage = (struct passage){.code = code, .words = take(cache, 0)};
    count = copy_words(passage, (const uint32_t *)code,
                       bytes / 4 < PASSAGE_WORDS ? bytes / 4 : PASSAGE_WORDS);
    if (count == 0) {
        cache->used = (uint8_t *)passage - cache->bytes;
        return NULL;
    }
    words = take(cache, 4 * passage->word_count);
    passage->instructions = take(cache, (count + 1) * sizeof(struct instruction));
    for (unsigned i = 0; i < count; i++) {
        passage->instructions[i] = decode(cache, words);
        words += passage->instructions[i].length;
    }
    passage->instructions[count] = (struct instruction){.words = words};

    for (struct instruction *branch = passage->instructions; branch->op; branch++)
        if (is_branch(VTPU_ISA_OPCODE(branch->words[0])) && !VTPU_ISA_IS_REG(branch->words[1]))
            branch->target =
                find_instruction(passage, count, branch->words - passage->words + branch->op[1]);
    return passage;
}

/*
 * A shorter program may have taken the passage's place, and the host may be writing what follows
 * it. So the first words are compared one by one, and nothing after a difference is read.
 */
static bool has_same_words(const struct passage *passage, const uint32_t *code)
{
    size_t i = 0;

    for (; i < passage->word_count && i < WORDS_COMPARED_SINGLY; i++)
        if (__atomic_load_n(&code[i], __ATOMIC_RELAXED) != passage->words[i])
            return false;
    return memcmp(code + i, passage->words + i, 4 * (passage->word_count - i)) == 0;
}

/* Whether the passage lies in step->code, and that still holds the words that it was made from. */
static bool is_current(struct step *step, struct passage *passage)
{
    const uint64_t offset = (uintptr_t)passage->code - (uintptr_t)step->code.memory;
    const size_t size = 4 * (size_t)passage->word_count;

    if (offset >= step->code.size || size > step->code.size - offset)
        return false;
    passage->pc = step->code.start + offset;
    if (passage->checked_in_run == step->local->code.run)
        return true;
    step->work += passage->word_count / WORDS_COMPARED_PER_WORK;
    if (!has_same_words(passage, (const uint32_t *)(step->code.memory + offset)))
        return false;
    passage->checked_in_run = step->local->code.run;
    return true;
}

const struct code_entry *code_cache_enter(struct step *step)
{
    struct code_cache *cache = &step->local->code;
    const uint64_t offset = step->state->pc - step->code.start;
    const uint8_t *code = step->code.memory + offset;
    struct code_entry *entry = entry_for(cache, code);

    if (!entry || (entry->passage && is_current(step, entry->passage)))
        return entry;
    if (entry->passage)
        *entry = (struct code_entry){code};
    if (++entry->index < SIGHTINGS_BEFORE_DECODING && !step->local->is_eager)
        return NULL;

    *entry = (struct code_entry){code, decode_passage(cache, code, step->code.size - offset)};
    if (!entry->passage)
        return NULL;
    entry->passage->checked_in_run = cache->run;
    entry->passage->pc = step->state->pc;
    step->work += 4 * entry->passage->word_count;
    return entry;
}

void code_cache_mark(struct code_cache *cache, struct passage *passage,
                     const struct instruction *instruction)
{
    struct code_entry *entry =
        entry_for(cache, passage->code + 4 * (instruction->words - passage->words));

    if (entry) {
        entry->passage = passage;
        entry->index = instruction - passage->instructions;
    }
}

bool step_is_fixed(const struct step *step, const int64_t *first, const int64_t *last)
{
    if (!step->instruction)
        return false;
    for (const int64_t *field = first; field <= last; field++)
        if (VTPU_ISA_IS_REG(instruction_word(step->instruction, field)))
            return false;
    return true;
}

void step_keep_plan(struct step *step, const void *plan, size_t size)
{
    struct code_cache *cache = &step->local->code;

    if (step->instruction && has_room(cache, ROUND_UP(size)))
        step->instruction->plan = memcpy(take(cache, size), plan, size);
}
