/* SPDX-License-Identifier: MIT */
/* Follows isa.h's tables, as the disassembler does: an operand's name says what it names. */
#include "program/needs.h"

#include <string.h>

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))

struct form {
    const char *name;
    const char *operands; /* the fixed ones of an instruction, or a link's fields */
};

#define X(name, number, mnemonic, unit, fixed, ...) [number] = {#mnemonic, VTPU_ISA_NAMES fixed},
static const struct form instructions[VTPU_ISA_SET_NUMBERS] = {VTPU_ISA_INSTRUCTIONS(X)};
#undef X
#define X(name, number, text, fields, ...) [number] = {#text, VTPU_ISA_NAMES fields},
static const struct form links[VTPU_ISA_SET_NUMBERS] = {VTPU_ISA_LINKS(X)};
#undef X
#define X(name, number, text, ...) [number] = {text},
static const struct form types[VTPU_ISA_SET_NUMBERS] = {VTPU_ISA_TYPES(X)};
static const struct form vector_ops[VTPU_ISA_SET_NUMBERS] = {VTPU_ISA_VECTOR_OPS(X)};
static const struct form algebra_ops[VTPU_ISA_SET_NUMBERS] = {VTPU_ISA_ALGEBRA_OPS(X)};
#undef X

static const struct {
    const char *kind;
    const struct form *forms;
} tables[] = {
    [VTPU_TABLE_INSTRUCTIONS] = {"instruction", instructions},
    [VTPU_TABLE_TYPES] = {"element type", types},
    [VTPU_TABLE_VECTOR_OPS] = {"vector op", vector_ops},
    [VTPU_TABLE_LINKS] = {"link of a chain", links},
    [VTPU_TABLE_ALGEBRA_OPS] = {"algebra op", algebra_ops},
};

struct search {
    const struct vtpu_isa_set *chip;
    struct need *need;
};

struct vtpu_isa_set needs_met_by_silent_chips(void)
{
    static const uint8_t runs[][3] = {
        {VTPU_TABLE_INSTRUCTIONS, VTPU_OP_CONST, VTPU_OP_SHR},
        {VTPU_TABLE_INSTRUCTIONS, VTPU_OP_JUMP, VTPU_OP_BGE},
        {VTPU_TABLE_INSTRUCTIONS, VTPU_OP_LOAD, VTPU_OP_STORE},
        {VTPU_TABLE_INSTRUCTIONS, VTPU_OP_DMA, VTPU_OP_SCATTER},
        {VTPU_TABLE_INSTRUCTIONS, VTPU_OP_VECTOR, VTPU_OP_REDUCE_COLUMNS},
        {VTPU_TABLE_INSTRUCTIONS, VTPU_OP_MATMUL, VTPU_OP_MATVEC},
        {VTPU_TABLE_INSTRUCTIONS, VTPU_OP_HALT, VTPU_OP_STAMP},
        {VTPU_TABLE_TYPES, VTPU_ISA_PRED, VTPU_ISA_BF16},
        {VTPU_TABLE_VECTOR_OPS, VTPU_VOP_COPY, VTPU_VOP_ERFC},
    };
    struct vtpu_isa_set set = {0};

    for (size_t i = 0; i < COUNT(runs); i++)
        for (unsigned number = runs[i][1]; number <= runs[i][2]; number++)
            set.tables[runs[i][0]][number / 64] |= UINT64_C(1) << number % 64;
    return set;
}

static bool lacks(struct search *s, enum vtpu_isa_table table, uint32_t number)
{
    if (number >= VTPU_ISA_SET_NUMBERS || !tables[table].forms[number].name ||
        s->chip->tables[table][number / 64] >> number % 64 & 1)
        return false;
    *s->need = (struct need){tables[table].kind, tables[table].forms[number].name};
    return true;
}

/* Takes the first of the names, and gives the table of which it names a row, or else -1. */
static int next_table(const char **names, enum vtpu_isa_table of_ops)
{
    const char *name = *names;
    const size_t length = strcspn(name, ",");

    *names += length + strspn(name + length, ", ");
    if (length >= 4 && !memcmp(name + length - 4, "type", 4))
        return VTPU_TABLE_TYPES;
    if ((length == 2 && !memcmp(name, "op", 2)) || (length == 8 && !memcmp(name, "combiner", 8)))
        return (int)of_ops;
    return -1;
}

static bool lacks_link(struct search *s, uint32_t link)
{
    const uint32_t op = VTPU_ISA_LINK_OP(link);
    const uint32_t fields[] = {VTPU_ISA_LINK_A(link), VTPU_ISA_LINK_B(link), VTPU_ISA_LINK_C(link)};
    const char *names = links[op].operands;

    if (lacks(s, names ? VTPU_TABLE_LINKS : VTPU_TABLE_VECTOR_OPS, op))
        return true;
    for (size_t i = 0; names && *names && i < COUNT(fields); i++) {
        const int table = next_table(&names, VTPU_TABLE_VECTOR_OPS);

        if (table >= 0 && lacks(s, table, fields[i]))
            return true;
    }
    return false;
}

static bool is_float(uint32_t type_word)
{
#define X(name, number, text, bytes, class) \
    (VTPU_CLASS_##class == VTPU_CLASS_FLOAT && type_word == VTPU_ISA_IMM(number)) ||
    return VTPU_ISA_TYPES(X) false;
#undef X
}

static bool lacks_instruction(struct search *s, unsigned opcode, const uint32_t *operands,
                              size_t count)
{
    const char *names = opcode < COUNT(instructions) ? instructions[opcode].operands : NULL;
    size_t i = 0;

    if (lacks(s, VTPU_TABLE_INSTRUCTIONS, opcode))
        return true;
    /* Loads and stores gained floats together with `scalar`. */
    if ((opcode == VTPU_OP_LOAD || opcode == VTPU_OP_STORE) && count > 1 && is_float(operands[1]) &&
        lacks(s, VTPU_TABLE_INSTRUCTIONS, VTPU_OP_SCALAR))
        return true;
    for (; names && *names && i < count; i++) {
        const int table = next_table(&names, opcode == VTPU_OP_ALGEBRA ? VTPU_TABLE_ALGEBRA_OPS
                                                                       : VTPU_TABLE_VECTOR_OPS);

        if (table >= 0 && !VTPU_ISA_IS_REG(operands[i]) &&
            lacks(s, table, VTPU_ISA_IMM_VALUE(operands[i])))
            return true;
    }
    /* A chain's last fixed operand counts the links, which come next. */
    if (opcode == VTPU_OP_CHAIN && i > 0 && !VTPU_ISA_IS_REG(operands[i - 1]))
        for (uint32_t left = VTPU_ISA_IMM_VALUE(operands[i - 1]); left > 0 && i < count;
             left--, i++)
            if (!VTPU_ISA_IS_REG(operands[i]) && lacks_link(s, VTPU_ISA_IMM_VALUE(operands[i])))
                return true;
    return false;
}

static bool lacks_any_row(struct search *s)
{
    for (size_t table = 0; table < COUNT(tables); table++)
        for (uint32_t number = 0; number < VTPU_ISA_SET_NUMBERS; number++)
            if (lacks(s, table, number))
                return true;
    return false;
}

bool needs_find_unmet(const uint32_t *words, size_t count, const struct vtpu_isa_set *chip,
                      struct need *out_need)
{
    struct search s = {chip, out_need};

    if (!lacks_any_row(&s))
        return false;
    for (size_t at = 0; at < count && VTPU_ISA_OPERANDS(words[at]) < count - at;
         at += 1 + VTPU_ISA_OPERANDS(words[at]))
        if (lacks_instruction(&s, VTPU_ISA_OPCODE(words[at]), words + at + 1,
                              VTPU_ISA_OPERANDS(words[at])))
            return true;
    return false;
}
