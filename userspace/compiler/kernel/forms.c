/* SPDX-License-Identifier: MIT */
#include "compiler/kernel/forms.h"

#include <ctype.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#define COUNT(array) ((int)(sizeof(array) / sizeof(*(array))))
#define VTPU_OP_NONE 0

static const struct {
    const char *name;
    enum vtpu_isa_opcode instruction;
    const char *parameters, *fields;
} rows[KIR_OPCODE_COUNT] = {
    [KIR_COMPUTE] = {"compute"},   [KIR_CONVERT] = {"convert"}, [KIR_BITCAST] = {"bitcast"},
    [KIR_CONSTANT] = {"constant"}, [KIR_BUFFER] = {"buffer"},   [KIR_IF] = {"if"},
    [KIR_FOR] = {"for"},           [KIR_CLAIM] = {"claim"},     [KIR_LOOP] = {"loop"},
    [KIR_WHILE] = {"while"},       [KIR_YIELD] = {"yield"},
#define KIR_OP(code, name, instruction, parameters, fields) \
    [KIR_##code] = {name, VTPU_OP_##instruction, parameters, fields},
#include "compiler/kernel/ops.def"
#undef KIR_OP
};

static struct kir_form forms[KIR_OPCODE_COUNT];
static const char *malformed; /* the name of such a row */

/* ---- Reading a row ---- */

struct row_reader {
    struct kir_form *form;
    const char *next;
    char word[KIR_LONGEST_NAME + 1];
    /* Of the parameters, and the variables. */
    struct {
        char word[KIR_LONGEST_NAME + 1];
        struct kir_field field;
    } names[KIR_MOST_FIELDS];
    int name_count;
};

/* Notes a mistake, and drops the rest of the text so that the reader's loops end. */
static bool require(struct row_reader *r, bool holds)
{
    if (!holds) {
        malformed = r->form->name;
        r->next = "";
    }
    return holds;
}

static bool take(struct row_reader *r, const char *mark)
{
    r->next += strspn(r->next, " ");
    if (strncmp(r->next, mark, strlen(mark)) != 0)
        return false;
    r->next += strlen(mark);
    return true;
}

static bool take_word(struct row_reader *r)
{
    size_t length = 0;

    take(r, "");
    while (length < KIR_LONGEST_NAME && (isalnum(*r->next) || *r->next == '_' || *r->next == '*'))
        r->word[length++] = *r->next++;
    r->word[length] = 0;
    return length;
}

static int find_word(struct row_reader *r, const char *const *words, int count)
{
    for (int i = 0; i < count; i++)
        if (words[i] && !strcmp(words[i], r->word))
            return i;
    require(r, false);
    return 0;
}

/* What the word stands for. A new name comes to stand for `meaning`, and gives no field. */
static struct kir_field look_up(struct row_reader *r, struct kir_field meaning)
{
    if (isdigit(*r->word))
        return (struct kir_field){KIR_FIELD_NUMBER, .number = (int)strtol(r->word, NULL, 10)};
    for (int type = 1; kir_type(type)->name; type++)
        if (!strcmp(kir_type(type)->name, r->word))
            return (struct kir_field){KIR_FIELD_NUMBER, .number = type};
    for (int i = 0; i < r->name_count; i++)
        if (!strcmp(r->names[i].word, r->word))
            return r->names[i].field;
    if (strcmp(r->word, "_") != 0 && require(r, meaning.kind && r->name_count < KIR_MOST_FIELDS)) {
        memcpy(r->names[r->name_count].word, r->word, sizeof(r->word));
        r->names[r->name_count++].field = meaning;
    }
    return (struct kir_field){0};
}

static void read_shape(struct row_reader *r, struct kir_parameter *parameter, int index)
{
    require(r, take_word(r) && take(r, "["));
    parameter->type = look_up(r, (struct kir_field){KIR_FIELD_TYPE, index});
    while (take_word(r) && require(r, (unsigned)parameter->rank < VTPU_ISA_MAX_DIMS)) {
        struct kir_field size = {KIR_FIELD_SIZE, index, parameter->rank};

        parameter->sizes[parameter->rank] = look_up(r, size);
        parameter->rank = *r->word == '*' ? KIR_ANY_RANK : parameter->rank + 1;
    }
    require(r, take(r, "]"));
}

static void read_parameters(struct row_reader *r, bool in_list)
{
    static const char *const kinds[] = {"int", "vop", "type",  "axis",   "list", "scalar",
                                        "in",  "out", "inout", "spread", "from", "to"};
    struct kir_form *form = r->form;

    while (take_word(r) && require(r, form->parameter_count < KIR_MOST_PARAMETERS)) {
        int index = form->parameter_count++;
        struct kir_parameter *parameter = &form->parameters[index];

        parameter->kind = find_word(r, kinds, COUNT(kinds));
        require(r, take_word(r) && !look_up(r, (struct kir_field){KIR_FIELD_VALUE, index}).kind);
        memcpy(parameter->name, r->word, sizeof(r->word));
        if (kir_takes_window(parameter)) {
            read_shape(r, parameter, index);
        } else if (parameter->kind == KIR_KIND_SCALAR && take_word(r)) {
            parameter->type = look_up(r, (struct kir_field){0});
        } else if (parameter->kind == KIR_KIND_LIST && require(r, !in_list && take(r, "{"))) {
            read_parameters(r, true);
            parameter->members = form->parameter_count - index - 1;
            require(r, parameter->members && take(r, "}"));
        }
        take(r, ",");
    }
}

static void read_member(struct row_reader *r, struct kir_field *field)
{
    static const char *const members[] = {
        [KIR_FIELD_VALUE] = "count",     [KIR_FIELD_TYPE] = "type", [KIR_FIELD_RANK] = "rank",
        [KIR_FIELD_SPACE] = "space",     [KIR_FIELD_BASE] = "base", [KIR_FIELD_OFFSET] = "offset",
        [KIR_FIELD_ADDRESS] = "address", [KIR_FIELD_SIDE] = "side", [KIR_FIELD_MOVES] = "moves",
        [KIR_FIELD_SIZE] = "size",       [KIR_FIELD_STEP] = "step", [KIR_FIELD_AXIS] = "axis",
    };
    const struct kir_parameter *parameter = &r->form->parameters[field->parameter];

    require(r, field->kind == KIR_FIELD_VALUE && take_word(r));

    char *digit = r->word + strcspn(r->word, "0123456789");

    field->number = *digit ? *digit - '0' : -1;
    *digit = 0;
    field->kind = find_word(r, members, COUNT(members));
    require(r, kir_takes_window(parameter) == (field->kind != KIR_FIELD_VALUE) &&
                   (field->number < 0 || field->number < parameter->rank));
}

static void read_fields(struct row_reader *r)
{
    struct kir_form *form = r->form;

    while (take_word(r) && require(r, form->field_count < KIR_MOST_FIELDS)) {
        struct kir_field *field = &form->fields[form->field_count++];

        *field = strcmp(r->word, "result") ? look_up(r, (struct kir_field){0})
                                           : (struct kir_field){KIR_FIELD_RESULT};
        if (take(r, ".")) {
            read_member(r, field);
        } else if (take(r, "{")) {
            field->kind = KIR_FIELD_EACH;
            read_fields(r);
            field->number = (int)(&form->fields[form->field_count] - field) - 1;
            require(r, take(r, "}"));
        }
    }
}

static void read_rows(void)
{
    for (int code = 0; code < KIR_OPCODE_COUNT; code++) {
        struct row_reader r = {&forms[code], rows[code].parameters};

        r.form->name = rows[code].name;
        r.form->instruction = rows[code].instruction;
        if (code < KIR_FIRST_LISTED)
            continue;
        read_parameters(&r, false);
        if (take(&r, "->") && require(&r, take_word(&r)))
            r.form->result = look_up(&r, (struct kir_field){0});
        require(&r, !*r.next);
        r.next = rows[code].fields;
        read_fields(&r);
        require(&r, !*r.next);
    }
}

void kir_read_forms(struct arena *arena)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, read_rows);
    if (malformed)
        arena_fail(arena, VTPU_INTERNAL, "the row of '%s' in kernel/ops.def is malformed",
                   malformed);
}

const struct kir_form *kir_form(enum kir_opcode code)
{
    return &forms[code];
}

/* ---- Windows among the operands ---- */

/* Where each part of a window's header starts, in bits. */
enum {
    HEADER_TYPE = 0,
    HEADER_RANK = 8,
    HEADER_UNCACHED = 15,
    HEADER_AXES = 16, /* two bits each */
    HEADER_TILE = 32,
};

static int header_bits(const struct kir_value *window, int first, int count)
{
    return (int)(window[KIR_AT_HEADER].constant >> first) & ((1 << count) - 1);
}

static int packed_length(int rank, int64_t tile)
{
    return KIR_AT_DIMS + 2 * rank + (tile ? 3 : 0);
}

int kir_window_length(const struct kir_window *window)
{
    return packed_length(window->rank, window->tile);
}

void kir_window_pack(const struct kir_window *window, struct kir_value *operands)
{
    int64_t header = window->type << HEADER_TYPE | window->rank << HEADER_RANK |
                     window->uncached << HEADER_UNCACHED | window->tile << HEADER_TILE;
    struct kir_value *next = operands + KIR_AT_DIMS;

    for (int d = 0; d < window->rank; d++) {
        header |= (int64_t)window->dims[d].axis << (HEADER_AXES + 2 * d);
        *next++ = window->dims[d].size;
        *next++ = window->dims[d].step;
    }
    operands[KIR_AT_HEADER] = KIR_INT(header);
    operands[KIR_AT_BASE] = window->at.base;
    operands[KIR_AT_OFFSET] = window->at.offset;
    if (window->tile) {
        next[0] = window->pitch;
        next[1] = window->row;
        next[2] = window->column;
    }
}

void kir_window_unpack(const struct kir_value *operands, struct kir_window *out_window)
{
    const struct kir_value *next = operands + KIR_AT_DIMS;
    struct kir_window *w = out_window;

    w->type = header_bits(operands, HEADER_TYPE, 8);
    w->rank = header_bits(operands, HEADER_RANK, 4);
    w->uncached = header_bits(operands, HEADER_UNCACHED, 1);
    w->tile = header_bits(operands, HEADER_TILE, 16);
    w->at = (struct kir_pointer){operands[KIR_AT_BASE], operands[KIR_AT_OFFSET]};
    for (int d = 0; d < w->rank; d++, next += 2)
        w->dims[d] =
            (struct kir_dim){next[0], next[1], header_bits(operands, HEADER_AXES + 2 * d, 2)};
    w->pitch = w->tile ? next[0] : KIR_INT(0);
    w->row = w->tile ? next[1] : KIR_INT(0);
    w->column = w->tile ? next[2] : KIR_INT(0);
}

/* ---- Going through the parameters ---- */

void kir_cursor_start(struct kir_cursor *cursor, enum kir_opcode code,
                      const struct kir_value *operands)
{
    const struct kir_form *form = &forms[code];

    cursor->form = form;
    cursor->parameter = form->parameter_count ? form->parameters : NULL;
    cursor->list = NULL;
    memset(cursor->latest, 0, (size_t)form->parameter_count * sizeof(*cursor->latest));
    cursor->operands = cursor->latest[0] = operands;
}

void kir_cursor_skip(struct kir_cursor *cursor, int64_t length)
{
    const struct kir_parameter *at = cursor->parameter;

    if (at->kind == KIR_KIND_LIST && length > 0) {
        cursor->list = at;
        cursor->tuples_left = length;
    } else if (at->kind == KIR_KIND_LIST) {
        at += at->members;
    } else if (cursor->list && at == cursor->list + cursor->list->members) {
        if (--cursor->tuples_left)
            at = cursor->list;
        else
            cursor->list = NULL;
    }
    cursor->parameter = ++at < cursor->form->parameters + cursor->form->parameter_count ? at : NULL;
}

void kir_cursor_next(struct kir_cursor *cursor)
{
    const struct kir_value *operands = cursor->operands;

    cursor->operands += kir_takes_window(cursor->parameter)
                            ? packed_length(header_bits(operands, HEADER_RANK, 4),
                                            header_bits(operands, HEADER_TILE, 16))
                            : 1;
    kir_cursor_skip(cursor, operands->constant);
    if (cursor->parameter)
        cursor->latest[cursor->parameter - cursor->form->parameters] = cursor->operands;
}

struct kir_value kir_cursor_field(const struct kir_cursor *cursor, struct kir_field field, int dim)
{
    if (field.kind < KIR_FIELD_VALUE)
        return KIR_INT(field.number);

    const struct kir_value *at = cursor->latest[field.parameter];

    if (!at)
        return KIR_INT(0);
    dim = field.number < 0 ? dim : field.number;
    switch (field.kind) {
    case KIR_FIELD_TYPE:
        return KIR_INT(header_bits(at, HEADER_TYPE, 8));
    case KIR_FIELD_RANK:
        return KIR_INT(header_bits(at, HEADER_RANK, 4));
    case KIR_FIELD_SPACE:
        return KIR_INT(kir_is_buffer(at[KIR_AT_BASE]) ? VTPU_SPACE_VMEM : VTPU_SPACE_MEMORY);
    case KIR_FIELD_BASE:
        return at[KIR_AT_BASE];
    case KIR_FIELD_OFFSET:
        return at[KIR_AT_OFFSET];
    case KIR_FIELD_MOVES:
        return KIR_INT(!kir_is(at[KIR_AT_DIMS + 2 * header_bits(at, HEADER_RANK, 4) - 1], 0));
    case KIR_FIELD_SIZE:
        return at[KIR_AT_DIMS + 2 * dim];
    case KIR_FIELD_STEP:
        return at[KIR_AT_DIMS + 2 * dim + 1];
    case KIR_FIELD_AXIS:
        return KIR_INT(header_bits(at, HEADER_AXES + 2 * dim, 2));
    default:
        return *at;
    }
}
