/* SPDX-License-Identifier: MIT */
/*
 * Reads the kernel IR's text. It builds exactly what is written, and folds nothing. A name stays
 * known after its region has ended, so that it is the verifier that judges scopes.
 */
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "compiler/kernel/builder.h"
#include "compiler/kernel/forms.h"
#include "compiler/kernel/text.h"
#include "compiler/text/numbers.h"
#include "program/element_types.h"
#include "support/map.h"

#define DIGITS "0123456789"
#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_"

struct word {
    const char *start;
    int length;
};

/* A def as it is written, before its op is made. */
struct declared {
    struct word word; /* with its % or @ */
    struct kir_def def;
};

typedef LIST(struct declared) declared_list;

struct parser {
    struct arena *arena;
    struct kir_builder k;
    const char *text, *next;
    struct map defs;
    LIST(struct kir_value) operands; /* of the op at hand */
};

static void parse_ops(struct parser *p, const struct kir_op *parent);

/* ---- Words ---- */

__attribute__((format(printf, 3, 4))) static _Noreturn void
fail_at(const struct parser *p, const char *at, const char *format, ...)
{
    const char *line_start = p->text;
    size_t line = 1;
    char reason[200];
    va_list arguments;

    for (const char *c = p->text; c < at; c++) {
        line += *c == '\n';
        line_start = *c == '\n' ? c + 1 : line_start;
    }
    va_start(arguments, format);
    vsnprintf(reason, sizeof(reason), format, arguments);
    va_end(arguments);
    arena_fail(p->arena, VTPU_INVALID_ARGUMENT, "%zu:%td: %s", line, at - line_start + 1, reason);
}

/* Skips spaces and comments, and gives the character after them. */
static char peek(struct parser *p)
{
    for (;;) {
        p->next += strspn(p->next, " \t\r\n");
        if (strncmp(p->next, "//", 2) != 0)
            return *p->next;
        p->next += strcspn(p->next, "\n");
    }
}

/* Takes a mark or a whole word, if that is next. */
static bool take(struct parser *p, const char *wanted)
{
    size_t length = strlen(wanted);

    peek(p);
    if (strncmp(p->next, wanted, length) != 0 ||
        (strchr(LETTERS, *wanted) && strspn(p->next, LETTERS DIGITS) != length))
        return false;
    p->next += length;
    return true;
}

static void expect(struct parser *p, const char *wanted)
{
    if (!take(p, wanted))
        fail_at(p, p->next, "expected '%s'", wanted);
}

static int parse_choice(struct parser *p, const char *const *names, const char *what)
{
    for (int i = 0; names[i]; i++)
        if (take(p, names[i]))
            return i;
    fail_at(p, p->next, "expected %s", what);
}

static enum vtpu_isa_type parse_type(struct parser *p)
{
    for (int type = 1; kir_type(type)->name; type++)
        if (take(p, kir_type(type)->name))
            return type;
    fail_at(p, p->next, "expected a type");
}

/* Gives 0 if none is next. */
static enum vtpu_isa_vector_op take_vector_op(struct parser *p)
{
    for (int op = 1; kir_vector_op(op)->name; op++)
        if (take(p, kir_vector_op(op)->name))
            return op;
    return 0;
}

static int64_t parse_integer(struct parser *p, int64_t least, int64_t most)
{
    bool is_negative = peek(p) == '-';
    char *end;

    if (!strspn(p->next + is_negative, DIGITS))
        fail_at(p, p->next, "expected a number");
    errno = 0;

    int64_t value = strtoll(p->next, &end, 10);

    if (errno || value < least || value > most)
        fail_at(p, p->next, "the number is out of range");
    p->next = end;
    return value;
}

/* In decimal, or else its bits in hexadecimal. */
static int64_t parse_float(struct parser *p, enum vtpu_isa_type type)
{
    bool is_bits = take(p, "0x");
    size_t length = strspn(p->next, is_bits ? DIGITS "abcdefABCDEF" : DIGITS "+-.e");
    uint64_t bits = 0;

    if (!length || length > (is_bits ? 16 : 40))
        fail_at(p, p->next, "expected a number");

    const char *text = arena_printf(p->arena, "%.*s", (int)length, p->next);

    p->next += length;
    if (is_bits)
        return (int64_t)strtoull(text, NULL, 16);
    element_store_real((enum vtpu_type)type, &bits, real_from_text(p->arena, text));
    return (int64_t)bits;
}

static const char *parse_string(struct parser *p)
{
    expect(p, "\"");

    size_t length = strcspn(p->next, "\"\n");
    char *string = memcpy(arena_alloc(p->arena, length + 1), p->next, length);

    p->next += length;
    if (*p->next != '"')
        fail_at(p, p->next, "the string has no end");
    p->next++;
    return string;
}

/* ---- Values ---- */

static bool is_at_name(struct parser *p)
{
    return peek(p) == '%' || *p->next == '@';
}

static struct word parse_name(struct parser *p)
{
    size_t length = is_at_name(p) ? strspn(p->next + 1, LETTERS DIGITS ".") : 0;

    if (!length || length > 100)
        fail_at(p, p->next, "expected a name");
    p->next += length + 1;
    return (struct word){p->next - length - 1, (int)length + 1};
}

/* `type` is what a constant is taken for, or 0. */
static struct kir_value parse_value(struct parser *p, int64_t type)
{
    if (!is_at_name(p))
        return KIR_INT(kir_type(type)->class == VTPU_CLASS_FLOAT
                           ? parse_float(p, type)
                           : parse_integer(p, INT64_MIN, INT64_MAX));

    struct word name = parse_name(p);
    struct kir_def *def = map_find(&p->defs, name.start, (size_t)name.length);

    if (!def)
        fail_at(p, name.start, "%.*s is not defined", name.length, name.start);
    return kir_value_of(def);
}

static void push(struct parser *p, struct kir_value value)
{
    if (p->operands.count == INT32_MAX / 2)
        fail_at(p, p->next, "the op has too many operands");
    LIST_PUSH(p->arena, &p->operands, value);
}

static struct declared parse_declared(struct parser *p)
{
    struct declared d = {parse_name(p)};

    if (strspn(d.word.start + 1, LETTERS))
        d.def.name = arena_printf(p->arena, "%.*s", (int)strspn(d.word.start + 1, LETTERS DIGITS),
                                  d.word.start + 1);
    if (!strncmp(p->next, ":r", 2) || !strncmp(p->next, ":v", 2)) {
        d.def.placed = p->next[1] == 'r' ? KIR_IN_REGISTER : KIR_IN_VMEM;
        p->next += 2;
        d.def.place = (int32_t)parse_integer(
            p, 0, d.def.placed == KIR_IN_VMEM ? VTPU_ISA_VMEM_SIZE : VTPU_ISA_REGISTERS - 1);
    }
    return d;
}

/* Makes the op, of the operands that were pushed. */
static struct kir_op *add_op(struct parser *p, enum kir_opcode code, const declared_list *results)
{
    struct kir_op *op =
        kir_op_create(p->k.program, code, (int)p->operands.count, (int)results->count);

    for (int i = 0; i < op->operand_count; i++)
        op->operands[i] = p->operands.at[i];
    for (size_t i = 0; i < results->count; i++) {
        const struct declared *d = &results->at[i];
        void **slot = map_slot(p->arena, &p->defs, d->word.start, (size_t)d->word.length);

        if (*slot)
            fail_at(p, d->word.start, "%.*s is defined twice", d->word.length, d->word.start);
        if ((*d->word.start == '@') != (code == KIR_BUFFER))
            fail_at(p, d->word.start, "a buffer's name starts with @, and a scalar's with %%");
        op->results[i] = (struct kir_def){d->def.type, op->results[i].id, d->def.name,
                                          op,          d->def.placed,     d->def.place};
        *slot = &op->results[i];
    }
    op->location = p->k.location;
    kir_append(p->k.region, op);
    return op;
}

/* ---- The ops of ops.def ---- */

static int parse_tile_size(struct parser *p, const char *before)
{
    expect(p, before);

    int64_t size = parse_integer(p, 1, 1 << 12);

    if (size & (size - 1))
        fail_at(p, p->next, "a tile's size should be a power of two");
    return __builtin_ctzll((uint64_t)size);
}

static void parse_tiles(struct parser *p, struct kir_window *w)
{
    int h = parse_tile_size(p, "("), width = parse_tile_size(p, ",");
    int packed = parse_tile_size(p, ",");

    w->tile = VTPU_ISA_TILE(h, width, packed);
    expect(p, ")");
    expect(p, "pitch");
    expect(p, "(");
    w->pitch = parse_value(p, 0);
    expect(p, ")");
    expect(p, "at");
    expect(p, "(");
    w->row = parse_value(p, 0);
    expect(p, ",");
    w->column = parse_value(p, 0);
    expect(p, ")");
}

static void parse_steps(struct parser *p, struct kir_window *w)
{
    w->dims[0].step = KIR_INT(kir_type(w->type)->bytes);
    if (!w->rank || (w->rank == 1 && !take(p, "steps")))
        return;
    if (w->rank > 1)
        expect(p, "steps");
    for (int d = 0; d < w->rank; d++) {
        expect(p, d ? "," : "(");
        w->dims[d].step = parse_value(p, 0);
        if (peek(p) != ',' && *p->next != ')')
            w->dims[d].axis = parse_choice(p, kir_axis_names, "an axis");
    }
    expect(p, ")");
}

static void parse_window(struct parser *p)
{
    struct kir_window w = {parse_type(p)};

    expect(p, "[");
    while (!take(p, "]")) {
        if (w.rank == VTPU_ISA_MAX_DIMS)
            fail_at(p, p->next, "a window has at most %d dimensions", VTPU_ISA_MAX_DIMS);
        if (w.rank)
            expect(p, ",");
        w.dims[w.rank++].size = parse_value(p, 0);
    }
    w.at.base = parse_value(p, 0);
    if (take(p, "+"))
        w.at.offset = parse_value(p, 0);
    if (take(p, "tiles"))
        parse_tiles(p, &w);
    parse_steps(p, &w);
    w.uncached = take(p, "uncached");

    size_t first = p->operands.count;

    for (int i = 0; i < kir_window_length(&w); i++)
        push(p, KIR_INT(0));
    kir_window_pack(&w, p->operands.at + first);
}

/* The operands move as they grow, so `starts` has each parameter's latest by its index. */
static int64_t type_named(const struct parser *p, struct kir_cursor *c, const size_t *starts,
                          struct kir_field field)
{
    c->latest[field.parameter] =
        starts[field.parameter] ? p->operands.at + starts[field.parameter] - 1 : NULL;
    return kir_cursor_field(c, field, 0).constant;
}

static void parse_parameter(struct parser *p, struct kir_cursor *c, const size_t *starts)
{
    enum kir_kind kind = c->parameter->kind;

    if (kir_takes_window(c->parameter))
        parse_window(p);
    else if (kind == KIR_KIND_SCALAR)
        push(p, parse_value(p, type_named(p, c, starts, c->parameter->type)));
    else if (kind == KIR_KIND_TYPE)
        push(p, KIR_INT(parse_type(p)));
    else if (kind == KIR_KIND_AXIS)
        push(p, KIR_INT(parse_choice(p, kir_axis_names, "an axis")));
    else if (kind == KIR_KIND_INT)
        push(p, KIR_INT(parse_integer(p, INT64_MIN, INT64_MAX)));
    else
        push(p, KIR_INT(take_vector_op(p)));
    if (kind == KIR_KIND_VOP && kir_is(p->operands.at[p->operands.count - 1], 0) &&
        !take(p, "none"))
        fail_at(p, p->next, "expected a vector op");
}

/* Gives the type of its result. */
static enum vtpu_isa_type parse_parameters(struct parser *p, enum kir_opcode code)
{
    size_t starts[KIR_MOST_PARAMETERS] = {0}; /* from 1 */
    struct kir_cursor c;

    for (kir_cursor_start(&c, code, NULL); c.parameter;) {
        int64_t tuples = 0;

        if (!c.list) {
            if (c.parameter > c.form->parameters)
                expect(p, ",");
            expect(p, c.parameter->name);
            expect(p, "=");
        }
        starts[c.parameter - c.form->parameters] = p->operands.count + 1;
        if (c.parameter->kind == KIR_KIND_LIST) {
            expect(p, "(");
            tuples = !take(p, ")");
            push(p, KIR_INT(tuples));
        } else {
            parse_parameter(p, &c, starts);
        }
        if (c.list && c.parameter < c.list + c.list->members) {
            expect(p, ",");
        } else if (c.list && take(p, ";")) {
            p->operands.at[starts[c.list - c.form->parameters] - 1].constant++;
            c.tuples_left++;
        } else if (c.list) {
            expect(p, ")");
        }
        kir_cursor_skip(&c, tuples);
    }
    return type_named(p, &c, starts, c.form->result);
}

/* ---- Structure ---- */

static void parse_region(struct parser *p, struct kir_op *op, int index)
{
    struct kir_region *outer = p->k.region;

    expect(p, "{");
    if (p->k.open.count == KIR_MAX_NESTING)
        fail_at(p, p->next, "loops and branches are nested over %d deep", KIR_MAX_NESTING);
    LIST_PUSH(p->arena, &p->k.open, op);
    p->k.region = &op->regions[index];
    parse_ops(p, op);
    expect(p, "}");
    p->k.region = outer;
    p->k.open.count--;
}

static void parse_loop(struct parser *p, enum kir_opcode code)
{
    declared_list results = {0};

    while (peek(p) != '{' || (code != KIR_LOOP && !results.count)) {
        if (results.count)
            expect(p, ",");

        struct declared d = parse_declared(p);
        bool counts = code != KIR_LOOP && !results.count;

        expect(p, counts ? "<" : "=");
        d.def.type = counts ? VTPU_ISA_S64 : parse_type(p);
        push(p, parse_value(p, d.def.type));
        LIST_PUSH(p->arena, &results, d);
    }
    parse_region(p, add_op(p, code, &results), 0);
}

static void parse_conditional(struct parser *p, enum kir_opcode code, declared_list *results)
{
    int condition = parse_choice(p, kir_condition_names, "eq, ne, lt or ge");

    push(p, parse_value(p, 0));
    expect(p, ",");
    push(p, parse_value(p, 0));
    for (size_t i = 0; i < results->count; i++) {
        expect(p, i ? "," : "->");
        results->at[i].def.type = parse_type(p);
    }

    struct kir_op *op = add_op(p, code, results);

    op->variant = condition;
    for (int r = 0; r < op->region_count && (r == 0 || take(p, "else")); r++)
        parse_region(p, op, r);
}

static void parse_yield(struct parser *p, const struct kir_op *parent)
{
    int index = parent ? kir_first_yielded(parent) : 0;

    do {
        push(p, parse_value(p, parent && index < parent->result_count ? parent->results[index].type
                                                                      : 0));
        index++;
    } while (take(p, ","));
    add_op(p, KIR_YIELD, &(declared_list){0});
}

/* The ops that are not in ops.def and have one result. `variant` is a compute's. */
static void parse_maker(struct parser *p, enum kir_opcode code, int variant, declared_list *results)
{
    enum vtpu_isa_type *result_type = &results->at->def.type, type = 0;

    if (code == KIR_BUFFER)
        variant = parse_choice(p, kir_storage_names, "kept, scalars, array or block");
    else
        *result_type = type = parse_type(p);
    if (code == KIR_CONVERT || code == KIR_BITCAST) {
        expect(p, "from");
        type = parse_type(p);
    }
    if (code == KIR_COMPUTE && kir_vector_op(variant)->gives_pred)
        *result_type = VTPU_ISA_PRED;
    push(p, parse_value(p, code == KIR_COMPUTE && variant == VTPU_VOP_SELECT ? 0 : type));
    while (code == KIR_COMPUTE && take(p, ","))
        push(p, parse_value(p, type));

    struct kir_op *op = add_op(p, code, results);

    op->variant = variant;
    op->type = type;
}

static void parse_op(struct parser *p, const struct kir_op *parent)
{
    declared_list results = {0};
    enum kir_opcode code = KIR_OPCODE_COUNT - 1;

    for (bool more = is_at_name(p); more; more = !take(p, "=")) {
        if (results.count)
            expect(p, ",");

        struct declared d = parse_declared(p);

        LIST_PUSH(p->arena, &results, d);
    }
    peek(p);

    const char *start = p->next;

    while (code != KIR_COMPUTE && !take(p, kir_form(code)->name))
        code--;

    int variant = code == KIR_COMPUTE ? (int)take_vector_op(p) : 0;
    size_t wanted = code <= KIR_BUFFER || kir_form(code)->result.kind;

    if (code == KIR_COMPUTE && !variant)
        fail_at(p, start, "expected an op");
    if (code != KIR_IF && results.count != wanted)
        fail_at(p, start, "the op has %s result", wanted ? "one" : "no");
    p->operands.count = 0;
    if (code <= KIR_BUFFER) {
        parse_maker(p, code, variant, &results);
    } else if (code == KIR_IF || code == KIR_WHILE) {
        parse_conditional(p, code, &results);
    } else if (code == KIR_YIELD) {
        parse_yield(p, parent);
    } else if (code < KIR_FIRST_LISTED) {
        parse_loop(p, code);
    } else {
        enum vtpu_isa_type type = parse_parameters(p, code);

        if (results.count)
            results.at->def.type = type;
        add_op(p, code, &results);
    }
}

static void parse_location(struct parser *p)
{
    struct kir_location location;

    p->k.location = NULL;
    if (peek(p) != '"')
        return;
    location.what = parse_string(p);
    location.file = parse_string(p);
    expect(p, ":");
    location.line = (uint32_t)parse_integer(p, 0, UINT32_MAX);
    expect(p, ":");
    location.column = (uint32_t)parse_integer(p, 0, UINT32_MAX);
    p->k.location = arena_copy(p->arena, &location, sizeof(location));
}

static void parse_ops(struct parser *p, const struct kir_op *parent)
{
    while (peek(p) && (!parent || *p->next != '}')) {
        if (take(p, "loc"))
            parse_location(p);
        else
            parse_op(p, parent);
    }
}

struct kir_program *kir_parse(struct arena *arena, const char *text)
{
    struct parser p = {arena, kir_builder_create(arena), text, text};

    for (int i = 0; i < KIR_INPUT_COUNT; i++) {
        struct kir_def *input = &p.k.program->inputs[i];
        const char *name = arena_printf(arena, "%%%s", input->name);

        *map_slot(arena, &p.defs, name, strlen(name)) = input;
    }
    parse_ops(&p, NULL);
    return p.k.program;
}
