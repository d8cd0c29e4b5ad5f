// SPDX-License-Identifier: MIT
// A dump is lines of "key: value", with a heading before each core's. Unknown keys are skipped, so
// that a later driver can add some. Space around a line does not matter.
#include "cli/coredump.h"

#include "cli/messages.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define FIRST_KEY "vtpu-coredump"
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

enum {
    VERSION = 1
};

struct parser {
    const char *name;
    size_t line;
    struct coredump *dump;
    struct coredump_core *core; // whose heading came last, or NULL
    const char *heading;
    uint32_t seen; // a bit for each key since the heading
};

struct key {
    const char *name;
    // Returns NULL, or what it expected.
    const char *(*parse)(struct parser *p, char *value, void *field);
    size_t offset;
};

static bool take_number(char **text, uint64_t *out)
{
    bool starts_well = isdigit((unsigned char)**text);
    errno = 0;
    *out = strtoull(*text, text, strncmp(*text, "0x", 2) == 0 ? 16 : 10);
    return starts_well && !errno;
}

static const char *parse_number(struct parser *p, char *value, void *field)
{
    return take_number(&value, field) && !*value ? NULL : "a number";
}

static const char *parse_word(struct parser *p, char *value, void *field)
{
    return *value && snprintf(field, COREDUMP_WORD_SIZE, "%s", value) < COREDUMP_WORD_SIZE
               ? NULL
               : "a short word";
}

static const char *parse_status(struct parser *p, char *value, void *field)
{
    p->dump->is_readable = strcmp(value, "unreadable") != 0;
    return p->dump->is_readable ? parse_number(p, value, field) : NULL;
}

static const char *parse_registers(struct parser *p, char *value, void *field)
{
    uint64_t *registers = field;
    for (; *value && p->core->register_count < VTPU_HW_DUMP_REGISTERS;
         value += strspn(value, " \t"))
        if (!take_number(&value, &registers[p->core->register_count++]))
            return "numbers";
    if (*value)
        return "no more numbers than a dump has registers";
    return p->core->register_count == VTPU_HW_DUMP_REGISTERS ? NULL : "a number for each register";
}

static const char *parse_code(struct parser *p, char *value, void *field)
{
    uint8_t *code = field;
    size_t digits = strspn(value, "0123456789abcdefABCDEF");
    if (value[digits] || digits % 2)
        return "pairs of hexadecimal digits";
    for (; *value && p->core->code_size < VTPU_HW_DUMP_CODE_BYTES; value += 2)
        code[p->core->code_size++] = (uint8_t)strtoul((char[]){value[0], value[1], 0}, NULL, 16);
    return *value ? "no more code than a dump holds" : NULL;
}

// In each, the keys that may be absent come last.
static const struct key CHIP_KEYS[] = {
    {"device", parse_word, offsetof(struct coredump, device)},
    {"chip", parse_number, offsetof(struct coredump, chip)},
    {"reason", parse_word, offsetof(struct coredump, reason)},
    {"resets", parse_number, offsetof(struct coredump, resets)},
    {"status", parse_status, offsetof(struct coredump, status)},
    {"beat", parse_number, offsetof(struct coredump, beat)},
    {0},
};
static const struct key CORE_KEYS[] = {
    {"state", parse_word, offsetof(struct coredump_core, state)},
    {"context", parse_number, offsetof(struct coredump_core, context)},
    {"queue", parse_number, offsetof(struct coredump_core, queue)},
    {"job", parse_number, offsetof(struct coredump_core, job)},
    {"pc", parse_number, offsetof(struct coredump_core, pc)},
    {"fault", parse_number, offsetof(struct coredump_core, fault)},
    {"fault-address", parse_number, offsetof(struct coredump_core, fault_address)},
    {"registers", parse_registers, offsetof(struct coredump_core, registers)},
    {"code", parse_code, offsetof(struct coredump_core, code)},
    {0},
};

static bool finish_section(const struct parser *p)
{
    const struct key *keys = p->core ? CORE_KEYS : CHIP_KEYS;
    // A core that never had a job has only a state, and a chip that did not answer has no beat.
    bool is_bare_core = p->core && p->core != &p->dump->last_fault && p->seen == 1;
    for (unsigned i = 0; keys[i].name && !is_bare_core; i++)
        if (!(p->seen >> i & 1) && (p->dump->is_readable || strcmp(keys[i].name, "beat") != 0))
            return fail("%s is corrupt: before line %zu, %s has no '%s'", p->name, p->line,
                        p->heading, keys[i].name);
    return true;
}

static bool start_section(struct parser *p, const char *heading)
{
    struct coredump *dump = p->dump;
    char next[32];
    if (!finish_section(p))
        return false;
    snprintf(next, sizeof(next), "core-%zu", dump->core_count);
    if (!p->core && strcmp(heading, "last-fault") == 0)
        p->core = &dump->last_fault;
    else if (dump->core_count < VTPU_HW_MAX_CORES && strcmp(heading, next) == 0)
        p->core = &dump->cores[dump->core_count++];
    else
        return fail("%s is corrupt: on line %zu, '%.40s' is out of place", p->name, p->line,
                    heading);
    p->heading = heading;
    p->seen = 0;
    return true;
}

static bool take_line(struct parser *p, const char *key, char *value)
{
    if (strcmp(key, "last-fault") == 0 || strncmp(key, "core-", strlen("core-")) == 0)
        return start_section(p, key);
    const struct key *keys = p->core ? CORE_KEYS : CHIP_KEYS;
    char *fields = p->core ? (char *)p->core : (char *)p->dump;
    for (unsigned i = 0; keys[i].name; i++) {
        if (strcmp(key, keys[i].name) != 0)
            continue;
        if (p->seen >> i & 1)
            return fail("%s is corrupt: on line %zu, '%s' is there twice", p->name, p->line, key);
        p->seen |= 1U << i;
        const char *expected = keys[i].parse(p, value, fields + keys[i].offset);
        return !expected || fail("%s is corrupt: on line %zu, '%s' is '%.40s'; expected %s",
                                 p->name, p->line, key, value, expected);
    }
    return true;
}

static char *trim(char *text)
{
    size_t length = strlen(text);
    while (length && isspace((unsigned char)text[length - 1]))
        text[--length] = '\0';
    return text + strspn(text, " \t");
}

// Gives the next line that is not empty, or NULL.
static char *next_line(struct parser *p, char **rest)
{
    for (char *line; (line = strsep(rest, "\n"));) {
        p->line++;
        line = trim(line);
        if (*line)
            return line;
    }
    return NULL;
}

static bool take_first_line(struct parser *p, char *line)
{
    uint64_t version;
    if (!line)
        return fail("%s is empty", p->name);
    if (strncmp(line, FIRST_KEY ":", strlen(FIRST_KEY ":")) != 0)
        return fail("%s is not a vtpu dump, which starts with '" FIRST_KEY ":'", p->name);
    line = trim(line + strlen(FIRST_KEY ":"));
    if (parse_number(p, line, &version) || !version)
        return fail("%s is %s: it has no version", p->name, *line ? "corrupt" : "truncated");
    return version <= VERSION ||
           fail("%s has version %s, and needs a later release of vtpu", p->name, line);
}

bool coredump_parse(struct input_file *file, struct coredump *out_dump)
{
    struct parser p = {.name = file->name, .dump = out_dump, .heading = "the chip"};
    size_t length = strlen(file->bytes);
    char *rest = file->bytes;
    *out_dump = (struct coredump){0};
    if (strncmp(rest, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)) == 0)
        rest += strlen(BYTE_ORDER_MARK);
    bool has_end = strstr(rest, "end: " FIRST_KEY) != NULL;
    if (length < file->size && !strstr(rest, FIRST_KEY))
        return fail("%s is not a vtpu dump, which is ASCII text", file->name);
    if (!take_first_line(&p, next_line(&p, &rest)))
        return false;
    if (length < file->size)
        return fail("%s is corrupt: byte %zu is zero", file->name, length);
    if (!has_end)
        return fail("%s is truncated: it ends after %zu bytes, with no 'end: " FIRST_KEY "'",
                    file->name, file->size);
    for (char *line; (line = next_line(&p, &rest));) {
        char *value = line;
        const char *key = strsep(&value, ":");
        if (!value)
            return fail("%s is corrupt: line %zu is '%.40s'; expected 'key: value'", p.name, p.line,
                        line);
        if (strcmp(key, "end") == 0)
            return finish_section(&p) &&
                   (!out_dump->is_readable || out_dump->core_count ||
                    fail("%s is corrupt: it has no core", p.name)) &&
                   (!next_line(&p, &rest) ||
                    fail("%s goes on after its end, on line %zu", p.name, p.line));
        if (!take_line(&p, key, trim(value)))
            return false;
    }
    return fail("%s is corrupt: its end is not on a line of its own", p.name);
}
