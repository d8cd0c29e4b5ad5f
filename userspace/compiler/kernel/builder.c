/* SPDX-License-Identifier: MIT */
#include "compiler/kernel/builder.h"

#include "compiler/kernel/fold.h"
#include "compiler/kernel/forms.h"
#include "compiler/kernel/passes.h"

struct kir_builder kir_builder_create(struct arena *arena)
{
    struct kir_program *program = kir_program_create(arena);

    kir_read_forms(arena);
    return kir_builder_at(program, &program->body);
}

struct kir_builder kir_builder_at(struct kir_program *program, struct kir_region *region)
{
    return (struct kir_builder){program, region, region};
}

struct kir_mark kir_mark(const struct kir_builder *k)
{
    return (struct kir_mark){k->region->last, k->block_bytes};
}

void kir_go_back(struct kir_builder *k, struct kir_mark mark)
{
    *(mark.last ? &mark.last->next : &k->region->first) = NULL;
    k->region->last = mark.last;
    k->block_bytes = mark.block_bytes;
}

struct kir_value kir_named(struct kir_value value, const char *name)
{
    if (value.def && !value.def->name)
        value.def->name = name;
    return value;
}

static struct kir_op *add_op(struct kir_builder *k, enum kir_opcode code, int operand_count,
                             const struct kir_value *operands, int result_count)
{
    struct kir_op *op = kir_op_create(k->program, code, operand_count, result_count);

    for (int i = 0; operands && i < operand_count; i++)
        op->operands[i] = operands[i];
    op->location = k->location;
    kir_append(k->region, op);
    return op;
}

/* ---- Scalars ---- */

struct kir_value kir_compute(struct kir_builder *k, enum vtpu_isa_vector_op op,
                             enum vtpu_isa_type type, const struct kir_value *sources)
{
    const struct kir_vector_op_info *info = kir_vector_op(op);
    struct kir_value folded;

    if (kir_fold_compute(op, type, sources, &folded))
        return folded;

    struct kir_op *made = add_op(k, KIR_COMPUTE, info->sources, sources, 1);

    made->variant = op;
    made->type = type;
    made->results->type = info->gives_pred ? VTPU_ISA_PRED : type;
    return kir_result(made, 0);
}

static struct kir_value retype(struct kir_builder *k, enum kir_opcode code,
                               enum vtpu_isa_type to_type, enum vtpu_isa_type type,
                               struct kir_value value)
{
    struct kir_value folded;

    if (kir_fold_convert(code, to_type, type, value, &folded))
        return folded;

    struct kir_op *made = add_op(k, code, 1, &value, 1);

    made->type = type;
    made->results->type = to_type;
    return kir_result(made, 0);
}

struct kir_value kir_convert(struct kir_builder *k, enum vtpu_isa_type to_type,
                             enum vtpu_isa_type type, struct kir_value value)
{
    return retype(k, KIR_CONVERT, to_type, type, value);
}

struct kir_value kir_bitcast(struct kir_builder *k, enum vtpu_isa_type to_type,
                             enum vtpu_isa_type type, struct kir_value value)
{
    return retype(k, KIR_BITCAST, to_type, type, value);
}

struct kir_value kir_add_product(struct kir_builder *k, struct kir_value x, struct kir_value y,
                                 struct kir_value z)
{
    return kir_add(k, x, kir_mul(k, y, z));
}

struct kir_value kir_divide_up(struct kir_builder *k, struct kir_value x, int64_t divisor)
{
    return kir_div(k, kir_add(k, x, KIR_INT(divisor - 1)), KIR_INT(divisor));
}

/* ---- Memory ---- */

struct kir_pointer kir_buffer(struct kir_builder *k, const char *name, enum kir_storage storage,
                              int64_t size)
{
    struct kir_op *op = add_op(k, KIR_BUFFER, 1, &KIR_INT(size), 1);

    op->variant = storage;
    if (storage == KIR_BLOCK)
        k->block_bytes += kir_buffer_room(op);
    return (struct kir_pointer){kir_named(kir_result(op, 0), name)};
}

struct kir_pointer kir_index(struct kir_builder *k, struct kir_pointer pointer,
                             struct kir_value count, struct kir_value size)
{
    return (struct kir_pointer){pointer.base, kir_add_product(k, pointer.offset, count, size)};
}

struct kir_pointer kir_after(struct kir_builder *k, struct kir_pointer pointer, int64_t bytes)
{
    return (struct kir_pointer){pointer.base, kir_add(k, pointer.offset, KIR_INT(bytes))};
}

struct kir_window kir_element(enum vtpu_isa_type type, struct kir_pointer at)
{
    return (struct kir_window){type, at};
}

struct kir_window kir_row(enum vtpu_isa_type type, struct kir_pointer at, struct kir_value count)
{
    return (struct kir_window){type, at, 1, {{count, KIR_INT(kir_type(type)->bytes)}}};
}

struct kir_window kir_rows(enum vtpu_isa_type type, struct kir_pointer at, struct kir_value rows,
                           struct kir_value columns, struct kir_value stride)
{
    return (struct kir_window){
        type, at, 2, {{rows, stride}, {columns, KIR_INT(kir_type(type)->bytes)}}};
}

struct kir_value kir_load(struct kir_builder *k, enum vtpu_isa_type type, struct kir_pointer at)
{
    struct kir_window from = kir_element(type, at);

    return KIR_EMIT(k, LOAD, {&from});
}

void kir_store(struct kir_builder *k, enum vtpu_isa_type type, struct kir_pointer at,
               struct kir_value value)
{
    struct kir_window to = kir_element(type, at);

    KIR_EMIT(k, STORE, {&to}, KIR_VALUE(value));
}

struct kir_value kir_launch_word(struct kir_builder *k, const char *name, size_t offset)
{
    struct kir_window from =
        kir_element(VTPU_ISA_S64, (struct kir_pointer){kir_input(k, KIR_LAUNCH), KIR_INT(offset)});

    return kir_named(KIR_EMIT(k, LOAD_FIXED, {&from}), name);
}

/* ---- The ops of ops.def ---- */

/* Gives the number of operands that the items make, or -1 if they do not suit the op. */
static int count_operands(enum kir_opcode code, size_t count, const struct kir_item *items)
{
    struct kir_cursor cursor;
    int length = 0;

    kir_cursor_start(&cursor, code, NULL);
    for (size_t i = 0; i < count; i++) {
        const struct kir_item *item = &items[i];

        if (!cursor.parameter || kir_takes_window(cursor.parameter) != !!item->window ||
            (cursor.parameter->kind < KIR_KIND_SCALAR && item->value.def) ||
            (item->window && (unsigned)item->window->rank > VTPU_ISA_MAX_DIMS))
            return -1;
        length += item->window ? kir_window_length(item->window) : 1;
        kir_cursor_skip(&cursor, item->value.constant);
    }
    return cursor.parameter ? -1 : length;
}

struct kir_value kir_emit(struct kir_builder *k, enum kir_opcode code, size_t count,
                          const struct kir_item *items)
{
    const struct kir_form *form = kir_form(code);
    int length = count_operands(code, count, items);

    if (length < 0)
        arena_fail(k->program->arena, VTPU_INTERNAL,
                   "'%s' was given items that do not suit its row in kernel/ops.def", form->name);

    struct kir_op *op = add_op(k, code, length, NULL, form->result.kind != KIR_FIELD_NONE);
    struct kir_value *next = op->operands;

    for (size_t i = 0; i < count; i++) {
        const struct kir_item *item = &items[i];

        if (item->window) {
            kir_window_pack(item->window, next);
            next += kir_window_length(item->window);
        } else {
            *next++ = item->value;
        }
    }
    if (!op->result_count)
        return KIR_INT(0);

    struct kir_cursor cursor;

    for (kir_cursor_start(&cursor, code, op->operands); cursor.parameter;)
        kir_cursor_next(&cursor);
    op->results->type = kir_cursor_field(&cursor, form->result, 0).constant;
    return kir_result(op, 0);
}

/* ---- Loops and branches ---- */

static struct kir_op *open_op(struct kir_builder *k, struct kir_op *op)
{
    if (k->open.count == KIR_MAX_NESTING)
        arena_fail(k->program->arena, VTPU_RESOURCE_EXHAUSTED,
                   "loops and branches are nested over %d deep", KIR_MAX_NESTING);
    LIST_PUSH(k->program->arena, &k->open, op);
    k->region = op->regions;
    return op;
}

static struct kir_op *open_loop(struct kir_builder *k, enum kir_opcode code, struct kir_value turns,
                                int count, const struct kir_carried *carried)
{
    int first = code != KIR_LOOP;
    struct kir_op *op = add_op(k, code, first + count, NULL, first + count);

    if (first) {
        op->operands[0] = turns;
        op->results[0].type = VTPU_ISA_S64;
    }
    for (int i = 0; i < count; i++) {
        op->operands[first + i] = carried[i].first;
        op->results[first + i].type = carried[i].type;
    }
    return open_op(k, op);
}

struct kir_op *kir_for(struct kir_builder *k, struct kir_value turns, int count,
                       const struct kir_carried *carried)
{
    return open_loop(k, KIR_FOR, turns, count, carried);
}

struct kir_op *kir_claim(struct kir_builder *k, struct kir_value turns)
{
    return open_loop(k, KIR_CLAIM, turns, 0, NULL);
}

struct kir_op *kir_loop(struct kir_builder *k, int count, const struct kir_carried *carried)
{
    return open_loop(k, KIR_LOOP, KIR_INT(0), count, carried);
}

struct kir_op *kir_if(struct kir_builder *k, enum kir_condition condition, struct kir_value a,
                      struct kir_value b, int result_count, const enum vtpu_isa_type *types)
{
    struct kir_op *op = add_op(k, KIR_IF, 2, (struct kir_value[]){a, b}, result_count);

    op->variant = condition;
    for (int i = 0; i < result_count; i++)
        op->results[i].type = types[i];
    return open_op(k, op);
}

void kir_while(struct kir_builder *k, enum kir_condition condition, struct kir_value a,
               struct kir_value b)
{
    add_op(k, KIR_WHILE, 2, (struct kir_value[]){a, b}, 0)->variant = condition;
}

static struct kir_op *yield(struct kir_builder *k, const struct kir_value *yielded)
{
    struct kir_op *op = k->open.at[k->open.count - 1];
    int count = op->result_count - kir_first_yielded(op);

    if (count && yielded)
        add_op(k, KIR_YIELD, count, yielded, 0);
    return op;
}

void kir_else(struct kir_builder *k, const struct kir_value *yielded)
{
    k->region = &yield(k, yielded)->regions[1];
}

void kir_end(struct kir_builder *k, const struct kir_value *yielded)
{
    struct kir_op *closed = yield(k, yielded);

    if (--k->open.count == 0) {
        k->region = k->outermost;
        return;
    }
    k->region = k->open.at[k->open.count - 1]->regions;
    if (k->region->last != closed)
        k->region++;
}
