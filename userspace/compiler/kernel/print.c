/* SPDX-License-Identifier: MIT */
#include <inttypes.h>

#include "compiler/kernel/forms.h"
#include "compiler/kernel/text.h"
#include "compiler/text/numbers.h"
#include "support/map.h"

enum {
    INDENT = 2,
    DEEPEST_INDENTED = 40,
    LONGEST_LINE = 100,
};

const char *const kir_condition_names[] = {"eq", "ne", "lt", "ge", NULL};
const char *const kir_storage_names[] = {"kept", "scalars", "array", "block", NULL};
const char *const kir_axis_names[] = {"bytes", "rows", "columns", NULL};

struct printer {
    struct text *out;
    const char **names; /* by def */
    struct map name_counts;
    unsigned unnamed;
    const struct kir_location *location;
    int depth;
    int wrap; /* the column for parameters that each get a line, or 0 */
    const struct kir_op *wanted;
    const char *wanted_text;
};

static const char *type_name(int64_t type)
{
    return kir_type(type)->name ? kir_type(type)->name : "none";
}

static const char *vector_op_name(int64_t op)
{
    return kir_vector_op(op)->name ? kir_vector_op(op)->name : "none";
}

/* Defs are numbered as they are met, so a program's text does not depend on its history. */
static void print_name(struct printer *p, const struct kir_def *def)
{
    struct arena *arena = p->out->arena;
    const char **name = &p->names[def->id];

    if (!*name && !def->name) {
        *name = arena_printf(arena, "%u", p->unnamed++);
    } else if (!*name) {
        unsigned **count =
            (unsigned **)map_slot(arena, &p->name_counts, def->name, strlen(def->name));

        *name = *count ? arena_printf(arena, "%s.%u", def->name, **count + 1) : def->name;
        if (!*count)
            *count = ARENA_NEW(arena, unsigned, 1);
        ++**count;
    }
    text_add(p->out, def->type ? "%" : "@");
    text_add(p->out, *name);
}

static void print_def(struct printer *p, const struct kir_def *def)
{
    print_name(p, def);
    if (def->placed)
        text_printf(p->out, ":%c%" PRId32, def->placed == KIR_IN_REGISTER ? 'r' : 'v', def->place);
}

/* `type` is what a constant is taken for, or 0. */
static void print_value(struct printer *p, struct kir_value value, int64_t type)
{
    if (value.def)
        print_name(p, value.def);
    else if (kir_type(type)->class == VTPU_CLASS_FLOAT)
        print_float(p->out, (enum vtpu_type)type, &value.constant);
    else
        text_printf(p->out, "%" PRId64, value.constant);
}

static void print_after(struct printer *p, const char *before, struct kir_value value)
{
    text_add(p->out, before);
    print_value(p, value, 0);
}

static void print_steps(struct printer *p, const struct kir_window *w)
{
    if (!w->rank ||
        (w->rank == 1 && !w->dims->axis && kir_is(w->dims->step, kir_type(w->type)->bytes)))
        return;
    for (int d = 0; d < w->rank; d++) {
        print_after(p, d ? ", " : " steps(", w->dims[d].step);
        if (w->dims[d].axis)
            text_printf(p->out, " %s", kir_axis_names[w->dims[d].axis]);
    }
    text_add(p->out, ")");
}

static void print_window(struct printer *p, const struct kir_value *operands)
{
    struct kir_window w;

    kir_window_unpack(operands, &w);
    text_printf(p->out, "%s[", type_name(w.type));
    for (int d = 0; d < w.rank; d++)
        print_after(p, d ? ", " : "", w.dims[d].size);
    print_after(p, "] ", w.at.base);
    if (!kir_is(w.at.offset, 0))
        print_after(p, "+", w.at.offset);
    if (w.tile) {
        text_printf(p->out, " tiles(%d, %d, %d)", 1 << VTPU_ISA_TILE_LOG_H(w.tile),
                    1 << VTPU_ISA_TILE_LOG_W(w.tile), 1 << VTPU_ISA_TILE_LOG_P(w.tile));
        print_after(p, " pitch(", w.pitch);
        print_after(p, ") at(", w.row);
        print_after(p, ", ", w.column);
        text_add(p->out, ")");
    }
    print_steps(p, &w);
    if (w.uncached)
        text_add(p->out, " uncached");
}

static void print_parameter(struct printer *p, const struct kir_cursor *c)
{
    int64_t constant = c->operands->constant;

    if (kir_takes_window(c->parameter))
        print_window(p, c->operands);
    else if (c->parameter->kind == KIR_KIND_LIST)
        text_add(p->out, constant > 0 ? "(" : "()");
    else if (c->parameter->kind == KIR_KIND_VOP)
        text_add(p->out, vector_op_name(constant));
    else if (c->parameter->kind == KIR_KIND_TYPE)
        text_add(p->out, type_name(constant));
    else if (c->parameter->kind == KIR_KIND_AXIS && (uint64_t)constant <= VTPU_AXIS_COLUMNS)
        text_add(p->out, kir_axis_names[constant]);
    else
        print_value(p, *c->operands, kir_cursor_field(c, c->parameter->type, 0).constant);
}

static void print_break(struct printer *p, const char *mark, int indent)
{
    text_printf(p->out, "%s%s%*s", mark, p->wrap ? "\n" : " ", p->wrap ? p->wrap + indent : 0, "");
}

/* A list is "name=(a, b; a, b)". */
static void print_parameters(struct printer *p, const struct kir_op *op)
{
    struct kir_cursor c;

    for (kir_cursor_start(&c, op->code, op->operands); c.parameter; kir_cursor_next(&c)) {
        if (!c.list) {
            if (c.parameter == c.form->parameters)
                text_add(p->out, " ");
            else
                print_break(p, ",", 0);
            text_printf(p->out, "%s=", c.parameter->name);
        }
        print_parameter(p, &c);
        if (c.list && c.parameter < c.list + c.list->members)
            text_add(p->out, ", ");
        else if (c.list && c.tuples_left > 1)
            print_break(p, ";", (int)strlen(c.list->name) + 2);
        else if (c.list)
            text_add(p->out, ")");
    }
}

static void print_loop(struct printer *p, const struct kir_op *op)
{
    for (int i = 0; i < op->result_count; i++) {
        bool counts = i < kir_first_yielded(op);

        text_add(p->out, i ? ", " : " ");
        print_def(p, &op->results[i]);
        if (counts)
            text_add(p->out, " < ");
        else
            text_printf(p->out, " = %s ", type_name(op->results[i].type));
        print_value(p, op->operands[i], op->results[i].type);
    }
}

/* What a constant is taken for, as that operand of an op that is not in ops.def. */
static enum vtpu_isa_type operand_type(const struct kir_op *op, int index,
                                       const struct kir_op *parent)
{
    if (op->code == KIR_COMPUTE && op->variant == VTPU_VOP_SELECT && index == 0)
        return VTPU_ISA_PRED;
    if (op->code != KIR_YIELD || !parent)
        return op->type;
    index += kir_first_yielded(parent);
    return index < parent->result_count ? parent->results[index].type : 0;
}

static void print_head(struct printer *p, const struct kir_op *op, const struct kir_op *parent)
{
    for (int i = 0; !kir_is_loop(op) && i < op->result_count; i++) {
        print_def(p, &op->results[i]);
        text_add(p->out, i + 1 < op->result_count ? ", " : " = ");
    }
    text_add(p->out,
             op->code == KIR_COMPUTE ? vector_op_name(op->variant) : kir_form(op->code)->name);
    if (op->code >= KIR_FIRST_LISTED) {
        print_parameters(p, op);
        return;
    }
    if (kir_is_loop(op)) {
        print_loop(p, op);
        return;
    }
    if (op->code == KIR_CONVERT || op->code == KIR_BITCAST)
        text_printf(p->out, " %s from", type_name(op->results->type));
    if (op->code == KIR_IF || op->code == KIR_WHILE)
        text_printf(p->out, " %s", kir_condition_names[op->variant]);
    else if (op->code == KIR_BUFFER)
        text_printf(p->out, " %s", kir_storage_names[op->variant]);
    else if (op->code != KIR_YIELD)
        text_printf(p->out, " %s", type_name(op->type));
    for (int i = 0; i < op->operand_count; i++) {
        text_add(p->out, i ? ", " : " ");
        print_value(p, op->operands[i], operand_type(op, i, parent));
    }
    for (int i = 0; op->code == KIR_IF && i < op->result_count; i++)
        text_printf(p->out, "%s%s", i ? ", " : " -> ", type_name(op->results[i].type));
}

static int indent(struct printer *p)
{
    int columns = INDENT * (p->depth < DEEPEST_INDENTED ? p->depth : DEEPEST_INDENTED);

    text_printf(p->out, "%*s", columns, "");
    return columns;
}

static void print_string(struct printer *p, const char *string)
{
    text_add(p->out, " \"");
    for (const char *c = string; c && *c; c++)
        text_append(p->out, *c == '"' || (unsigned char)*c < ' ' ? "?" : c, 1);
    text_add(p->out, "\"");
}

/* A location holds until the next one. */
static void print_location(struct printer *p, const struct kir_location *location)
{
    if (location == p->location)
        return;
    p->location = location;
    indent(p);
    text_add(p->out, "loc");
    if (location) {
        print_string(p, location->what);
        print_string(p, location->file);
        text_printf(p->out, ":%" PRIu32 ":%" PRIu32, location->line, location->column);
    }
    text_add(p->out, "\n");
}

static void print_line(struct printer *p, const struct kir_op *op, const struct kir_op *parent)
{
    int columns = indent(p);
    size_t start = p->out->length;

    p->wrap = 0;
    print_head(p, op, parent);
    if (op == p->wanted)
        p->wanted_text = arena_printf(p->out->arena, "%s", p->out->data + start);
    if (op->code >= KIR_FIRST_LISTED && columns + p->out->length - start > LONGEST_LINE) {
        p->out->length = start;
        p->wrap = columns + (int)strlen(kir_form(op->code)->name) + 1;
        print_head(p, op, parent);
    }
}

static void print_region(struct printer *p, const struct kir_region *region,
                         const struct kir_op *parent)
{
    KIR_FOR_EACH_OP (op, region) {
        print_location(p, op->location);
        print_line(p, op, parent);
        for (int r = 0; r < op->region_count && (r == 0 || op->regions[r].first); r++) {
            text_add(p->out, r ? " else {\n" : " {\n");
            p->depth++;
            print_region(p, &op->regions[r], op);
            p->depth--;
            indent(p);
            text_add(p->out, "}");
        }
        text_add(p->out, "\n");
    }
}

static void print_program(struct printer *p, const struct kir_program *program)
{
    size_t start = p->out->length;

    kir_read_forms(p->out->arena);
    p->names = ARENA_NEW(p->out->arena, const char *, program->def_count);
    /* The inputs have the first claim to their names. */
    for (int i = 0; i < KIR_INPUT_COUNT; i++)
        print_name(p, &program->inputs[i]);
    p->out->length = start;
    text_add(p->out, "");
    print_region(p, &program->body, NULL);
}

void kir_print(struct text *out, const struct kir_program *program)
{
    print_program(&(struct printer){out}, program);
}

const char *kir_op_text(const struct kir_program *program, const struct kir_op *op)
{
    struct printer p = {&(struct text){program->arena}, .wanted = op};

    print_program(&p, program);
    return p.wanted_text;
}
