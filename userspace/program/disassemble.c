/* SPDX-License-Identifier: MIT */
/* Follows isa.h's tables alone: an operand's name says how its value is written. */
#include "program/disassemble.h"

#include <inttypes.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include <vtpu/isa.h>

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))

struct format {
    const char *mnemonic;
    enum vtpu_isa_unit unit;
    unsigned fixed, group;
    const char *names, *group_names;
};

static const struct format formats[] = {
#define X(name, number, mnemonic, unit, fixed, group) \
    [number] = {#mnemonic,                            \
                VTPU_UNIT_##unit,                     \
                VTPU_ISA_LENGTH fixed,                \
                VTPU_ISA_LENGTH group,                \
                VTPU_ISA_NAMES fixed,                 \
                VTPU_ISA_NAMES group},
    VTPU_ISA_INSTRUCTIONS(X)
#undef X
};

#define X(name, number, text, ...) [number] = (text),
static const char *const types[] = {VTPU_ISA_TYPES(X)};
static const char *const vector_ops[] = {[0] = "none", VTPU_ISA_VECTOR_OPS(X)};
#undef X
static const char *const spaces[] = {
    [VTPU_SPACE_MEMORY] = "memory", [VTPU_SPACE_VMEM] = "vmem", [VTPU_SPACE_UNCACHED] = "uncached"};
static const char *const axes[] = {
    [VTPU_AXIS_BYTES] = "bytes",
    [VTPU_AXIS_ROWS] = "rows",
    [VTPU_AXIS_COLUMNS] = "columns",
};

/* The words for the operands whose names end in `kind`. */
static const struct {
    const char *kind;
    const char *const *words;
    size_t count;
} vocabularies[] = {
    {"type", types, COUNT(types)},
    {"op", vector_ops, COUNT(vector_ops)},
    {"combiner", vector_ops, COUNT(vector_ops)},
    {"space", spaces, COUNT(spaces)},
    {"axis", axes, COUNT(axes)},
};

struct name {
    const char *text;
    int length;
};

struct cursor {
    struct text *text;
    const uint8_t *code;
    uint64_t address; /* of the code */
    size_t start;     /* of the instruction */
    size_t at, end;
};

/* Takes the first of the names that are left. */
static struct name next_name(const char **names)
{
    struct name name = {*names, (int)strcspn(*names, ",")};

    *names += name.length + strspn(name.text + name.length, ", ");
    return name;
}

static bool ends_with(struct name name, const char *kind)
{
    int length = (int)strlen(kind);

    return name.length >= length && !memcmp(name.text + name.length - length, kind, length);
}

static uint32_t word_at(const uint8_t *code, size_t at)
{
    return code[at] | code[at + 1] << 8 | code[at + 2] << 16 | (uint32_t)code[at + 3] << 24;
}

static void print_value(struct text *text, struct name name, uint32_t word)
{
    int32_t value = VTPU_ISA_IMM_VALUE(word);
    int log_h = VTPU_ISA_TILE_LOG_H(value), log_w = VTPU_ISA_TILE_LOG_W(value);
    int log_p = VTPU_ISA_TILE_LOG_P(value);

    if (VTPU_ISA_IS_REG(word)) {
        text_printf(text, "r%u", VTPU_ISA_REG_NUMBER(word));
        return;
    }
    for (size_t i = 0; i < COUNT(vocabularies); i++) {
        if (ends_with(name, vocabularies[i].kind) && (size_t)value < vocabularies[i].count &&
            vocabularies[i].words[value]) {
            text_printf(text, "%s", vocabularies[i].words[value]);
            return;
        }
    }
    if (ends_with(name, "tile") && value == VTPU_ISA_TILE(log_h, log_w, log_p))
        text_printf(text, "%dx%dp%d", 1 << log_h, 1 << log_w, 1 << log_p);
    else
        text_printf(text, "%d", value);
}

/* Operands in order, with no names. A branch shows its target, if that is known. */
static void print_plainly(struct cursor *c, const char *names)
{
    for (bool first = true; c->at < c->end; c->at += 4, first = false) {
        struct name name = next_name(&names);
        uint32_t word = word_at(c->code, c->at);
        int64_t target = (int64_t)(c->address + c->start + 4 * (uint64_t)VTPU_ISA_IMM_VALUE(word));

        text_printf(c->text, first ? " " : ", ");
        if (first && ends_with(name, "offset") && !VTPU_ISA_IS_REG(word) && target >= 0)
            text_printf(c->text, "@%06llx", (long long)target);
        else
            print_value(c->text, name, word);
    }
}

/* A DMA side's tile, pitch, row and column are mostly 0, and are then left out. */
static bool goes_without_saying(struct name name, uint32_t word)
{
    return word == VTPU_ISA_IMM(0) && (ends_with(name, "_tile") || ends_with(name, "_pitch") ||
                                       ends_with(name, "_row") || ends_with(name, "_column"));
}

/* Up to `count` operands as name=value. */
static void print_named(struct cursor *c, const char *names, size_t count, const char *first)
{
    for (size_t i = 0; i < count && c->at < c->end; i++, c->at += 4) {
        struct name name = next_name(&names);
        uint32_t word = word_at(c->code, c->at);

        if (goes_without_saying(name, word))
            continue;
        text_printf(c->text, "%s%.*s=", i ? " " : first, name.length, name.text);
        print_value(c->text, name, word);
    }
}

static void print_groups(struct cursor *c, const char *names, size_t most)
{
    size_t size = 1;

    for (const char *letter = names; *letter; letter++)
        size += *letter == ',';
    for (size_t i = 0; i < most && c->at < c->end; i++) {
        print_named(c, names, size, " [");
        text_printf(c->text, "]");
    }
}

static uint32_t next_word(struct cursor *c)
{
    c->at += 4;
    return word_at(c->code, c->at - 4);
}

/* A window's space, and its arguments. A step is named by its dimension and its axis. */
static void print_chain_window(struct cursor *c, int form, int link_axes)
{
    static const char *const dimensions[] = {"plane", "row", "column"};

    text_printf(c->text, " ");
    print_value(c->text, (struct name){"space", 5}, VTPU_ISA_IMM(form & ~VTPU_ISA_TILED));
    print_named(c, "address", 1, " ");
    for (int d = 0; d < 3 && c->at < c->end; d++) {
        if (VTPU_ISA_AXIS_OF(link_axes, d) == VTPU_AXIS_NONE)
            continue;
        text_printf(c->text, " %s_step=", dimensions[d]);
        print_value(c->text, (struct name){"", 0}, next_word(c));
        text_printf(c->text, ":%s", axes[VTPU_ISA_AXIS_OF(link_axes, d)]);
    }
    print_named(c, "tile, pitch, row, column", form & VTPU_ISA_TILED ? 4 : 0, " ");
}

/* One link, whose arguments the cursor is at. A source is shown as % and its link's number. */
static void print_link(struct cursor *c, uint32_t word)
{
    static const struct link_format {
        const char *name, *fields, *arguments;
    } links[VTPU_ISA_MAX_LINKS] = {
#define X(name, number, text, sources, ...) \
    [number] = {text, &"source, source, source"[8 * (3 - (sources))], ""},
        VTPU_ISA_VECTOR_OPS(X)
#undef X
#define X(name, number, text, fields, arguments) \
    [number] = {#text, VTPU_ISA_NAMES fields, VTPU_ISA_NAMES arguments},
            VTPU_ISA_LINKS(X)
#undef X
    };
    const struct link_format *format = &links[VTPU_ISA_LINK_OP(word)];
    const int values[] = {VTPU_ISA_LINK_A(word), VTPU_ISA_LINK_B(word), VTPU_ISA_LINK_C(word)};
    const char *fields = format->name ? format->fields : "";

    text_printf(c->text, "%s", format->name ? format->name : "?");
    for (int i = 0; *fields; i++) {
        struct name name = next_name(&fields);

        if (ends_with(name, "form")) {
            print_chain_window(c, values[1], values[2]);
            return;
        }
        text_printf(c->text, ends_with(name, "source") ? " %%" : " ");
        print_value(c->text, name, VTPU_ISA_IMM(values[i]));
    }
    if (format->name && *format->arguments)
        print_named(c, format->arguments, 1, " ");
}

/* Leaves the words to be shown plainly unless immediates say what the links are. */
static void print_chain(struct cursor *c)
{
    const uint32_t links = word_at(c->code, c->at - 4);
    const size_t first = c->at, count = (uint32_t)VTPU_ISA_IMM_VALUE(links);

    if (VTPU_ISA_IS_REG(links) || count > (c->end - first) / 4)
        return;
    for (size_t i = 0; i < count; i++)
        if (VTPU_ISA_IS_REG(word_at(c->code, first + 4 * i)))
            return;
    c->at += 4 * count;
    for (size_t i = 0; i < count; i++) {
        text_printf(c->text, " [%%%zu=", i);
        print_link(c, VTPU_ISA_IMM_VALUE(word_at(c->code, first + 4 * i)));
        text_printf(c->text, "]");
    }
}

static void print_block_operands(struct cursor *c, unsigned opcode)
{
    const struct format *format = &formats[opcode];
    const char *rest = format->group_names;

    print_named(c, format->names, format->fixed, " ");
    if (opcode == VTPU_OP_CHAIN)
        print_chain(c);
    if (opcode >= VTPU_OP_GATHER && opcode <= VTPU_OP_PUT) {
        uint32_t rank = word_at(c->code, c->start + 4 * formats[VTPU_OP_GATHER].fixed);

        /* With a rank in a register, nothing says where the dimensions end. */
        if (VTPU_ISA_IS_REG(rank)) {
            print_plainly(c, "");
            return;
        }
        print_groups(c, VTPU_ISA_NAMES(VTPU_ISA_DIM), (size_t)VTPU_ISA_IMM_VALUE(rank));
        rest = opcode < VTPU_OP_TAKE ? VTPU_ISA_NAMES(VTPU_ISA_INDEX)
                                     : VTPU_ISA_NAMES(VTPU_ISA_BOUNDED_INDEX);
    }
    print_groups(c, rest, SIZE_MAX);
}

static bool is_instruction(uint32_t header, size_t words_left)
{
    unsigned opcode = VTPU_ISA_OPCODE(header), count = VTPU_ISA_OPERANDS(header);
    const struct format *format;

    if (opcode >= COUNT(formats) || !formats[opcode].mnemonic)
        return false;
    format = &formats[opcode];
    if (count >= words_left || count > VTPU_ISA_MAX_OPERANDS || count < format->fixed)
        return false;
    return format->group ? (count - format->fixed) % format->group == 0 : count == format->fixed;
}

void disassemble_at(struct text *text, const void *code, size_t size, uint64_t address)
{
    struct cursor c = {.text = text, .code = code, .address = address};

    for (; size - c.start >= 4; c.start = c.end) {
        uint32_t header = word_at(code, c.start);
        unsigned opcode = VTPU_ISA_OPCODE(header);

        c.at = c.end = c.start + 4;
        if (!is_instruction(header, (size - c.start) / 4)) {
            text_printf(text, "%06" PRIx64 "  .word 0x%08x\n", address + c.start, header);
            continue;
        }
        c.end += 4 * (size_t)VTPU_ISA_OPERANDS(header);
        text_printf(text, "%06" PRIx64 "  %s", address + c.start, formats[opcode].mnemonic);
        if (formats[opcode].unit == VTPU_UNIT_SCALAR || formats[opcode].unit == VTPU_UNIT_SYNC)
            print_plainly(&c, formats[opcode].names);
        else
            print_block_operands(&c, opcode);
        text_printf(text, "\n");
    }
    for (; c.start < size; c.start++)
        text_printf(text, "%06" PRIx64 "  .byte 0x%02x\n", address + c.start, c.code[c.start]);
}

void disassemble(struct text *text, const void *code, size_t size)
{
    disassemble_at(text, code, size, 0);
}

const char *fault_meaning(uint64_t fault)
{
    switch (fault) {
#define X(name, number, meaning) \
    case number:                 \
        return meaning;
        VTPU_ISA_FAULTS(X)
#undef X
    default:
        return "an unknown fault";
    }
}
