/* SPDX-License-Identifier: MIT */
#include "compiler/codegen/links.h"

#include "compiler/codegen/vector.h"
#include "program/assembler.h"

/* In the order of the op's lists, which is that of their numbers. */
enum link_kind {
    SCALAR,
    LOAD,
    IOTA,
    OP,
    STORE,
    FOLD,
    KINDS,
};

struct link {
    enum link_kind kind; /* an op whose instruction is over has become a load */
    enum vtpu_isa_type type;
    enum vtpu_isa_vector_op op; /* 0 keeps the bits */
    int source_count, dimension;
    struct link *sources[3];
    struct kir_value value;
    const struct kir_window *window;
    int readers;     /* that are in no instruction yet */
    int instruction; /* the last that it was put in, from 1 */
    int number;      /* in that */
};

struct links links_begin(struct emitter *e, const struct kir_value *sizes, int64_t most_elements)
{
    return (struct links){e, {sizes[0], sizes[1], sizes[2]}, most_elements ? most_elements : 1};
}

struct kir_window links_dense(const struct links *links, enum vtpu_isa_type type,
                              struct kir_pointer at)
{
    struct kir_window window = {type, at, KIR_CHAIN_DIMS};
    struct kir_value step = KIR_INT(bytes_of(type));

    for (int d = KIR_COLUMNS; d >= 0; d--) {
        window.dims[d] = (struct kir_dim){links->sizes[d], step};
        if (d > 0)
            step = kir_mul(links->e->k, step, links->sizes[d]);
    }
    return window;
}

enum vtpu_isa_type link_type(const struct link *link)
{
    return link->type;
}

static struct link *keep(struct links *links, struct link link, const struct kir_window *window)
{
    if (window)
        link.window = arena_copy(links->e->arena, window, sizeof(*window));
    for (int i = 0; i < link.source_count; i++)
        /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): a comparison has two sources */
        link.sources[i]->readers++;

    struct link *kept = arena_copy(links->e->arena, &link, sizeof(link));

    if (link.kind == OP)
        LIST_PUSH(links->e->arena, &links->ops, kept);
    else if (link.kind > OP)
        LIST_PUSH(links->e->arena, &links->outputs, kept);
    return kept;
}

struct link *link_scalar(struct links *links, enum vtpu_isa_type type, struct kir_value value)
{
    /* A constant that a long chain has not had lately would be in another instruction anyway. */
    for (size_t i = links->scalars.count; i-- > 0 && links->scalars.count - i < VTPU_ISA_MAX_LINKS;)
        if (links->scalars.at[i]->type == type && kir_same(links->scalars.at[i]->value, value))
            return links->scalars.at[i];

    struct link *link = keep(links, (struct link){SCALAR, type, .value = value}, NULL);

    LIST_PUSH(links->e->arena, &links->scalars, link);
    return link;
}

struct link *link_load(struct links *links, const struct kir_window *from)
{
    return keep(links, (struct link){LOAD, from->type}, from);
}

struct link *link_iota(struct links *links, enum vtpu_isa_type type, int dimension,
                       struct kir_value start)
{
    return keep(links, (struct link){IOTA, type, .dimension = dimension, .value = start}, NULL);
}

struct link *link_compute(struct links *links, enum vtpu_isa_vector_op op,
                          struct link *const *sources)
{
    const struct kir_vector_op_info *info = kir_vector_op(op);
    struct link link = {OP, info->gives_pred ? VTPU_ISA_PRED : sources[info->sources - 1]->type, op,
                        info->sources};

    for (int i = 0; i < info->sources; i++)
        link.sources[i] = sources[i];
    return keep(links, link, NULL);
}

struct link *link_convert(struct links *links, struct link *from, enum vtpu_isa_type type)
{
    if (from->type == type)
        return from;
    return keep(links, (struct link){OP, type, VTPU_VOP_COPY, 1, .sources = {from}}, NULL);
}

struct link *link_of_op(struct links *links, const struct ir_op *op, struct link *const *operands)
{
    if (op->code == IR_CONVERT || op->code == IR_BITCAST_CONVERT)
        return keep(links,
                    (struct link){OP, type_of(op->results[0]),
                                  op->code == IR_CONVERT ? VTPU_VOP_COPY : 0, 1,
                                  .sources = {operands[0]}},
                    NULL);
    if (vector_op_swaps(op))
        return link_compute(links, vector_op_of(op), (struct link *[3]){operands[1], operands[0]});
    return link_compute(links, vector_op_of(op), operands);
}

void link_store(struct links *links, struct link *from, const struct kir_window *to)
{
    keep(links, (struct link){STORE, from->type, .source_count = 1, .sources = {from}}, to);
}

void link_fold(struct links *links, struct link *from, enum vtpu_isa_vector_op combiner,
               int dimension, struct kir_pointer to)
{
    const struct kir_value *sizes = links->sizes;
    const struct kir_window row =
        kir_row(from->type, to,
                dimension == KIR_ROWS ? sizes[KIR_COLUMNS]
                                      : kir_mul(links->e->k, sizes[KIR_PLANES], sizes[KIR_ROWS]));

    keep(links, (struct link){FOLD, from->type, combiner, 1, dimension, {from}}, &row);
}

/* ---- Cutting the links into instructions ---- */

/* What an instruction has only so much of. The encoder may need a register for any run-time value.
 */
struct cost {
    int links, operands, registers;
};

struct instruction {
    struct links *links;
    int number;
    LIST(struct link *) of[KINDS];
    struct cost cost;
    int open_values; /* that it computes, and that links outside it read */
};

static void add_value_cost(struct cost *cost, struct kir_value value)
{
    cost->operands++;
    cost->registers += value.def ? !kir_is_buffer(value) : kir_is_wide(value.constant);
}

static void add_cost(struct cost *cost, const struct link *link)
{
    const struct kir_window *w = link->window;

    cost->links++;
    cost->operands++;
    if (link->kind == SCALAR || link->kind == IOTA)
        add_value_cost(cost, link->value);
    if (!w)
        return;
    add_value_cost(cost, w->at.base);
    cost->registers += kir_is(w->at.offset, 0) ? 0 : 2;
    for (int d = 0; link->kind != FOLD && d < KIR_CHAIN_DIMS; d++)
        if (kir_chain_moves(&w->dims[d]))
            add_value_cost(cost, w->dims[d].step);
    for (int i = 0; w->tile && i < 4; i++)
        add_value_cost(cost, (struct kir_value[]){KIR_INT(0), w->pitch, w->row, w->column}[i]);
}

static bool is_new_source(const struct instruction *in, const struct link *link, int i)
{
    for (int earlier = 0; earlier < i; earlier++)
        if (link->sources[earlier] == link->sources[i])
            return false;
    return link->sources[i]->instruction != in->number;
}

/* Whether there is room for the link and its sources, and then for saving every open value. */
static bool has_room(const struct instruction *in, const struct link *link)
{
    const int64_t most_links = VTPU_ISA_MAX_ELEMENTS / in->links->most_elements;
    const struct kir_value *sizes = in->links->sizes;
    const int saves = in->open_values + (link->kind == OP) -
                      (link->kind > OP && !is_new_source(in, link, 0) &&
                       link->sources[0]->kind == OP && link->sources[0]->readers == 1);
    struct cost cost = in->cost;

    add_cost(&cost, link);
    for (int i = 0; i < link->source_count; i++)
        if (is_new_source(in, link, i))
            add_cost(&cost, link->sources[i]);
    cost.links += saves;
    cost.operands += KIR_CHAIN_DIMS + 1 + saves * (2 + KIR_CHAIN_DIMS);
    cost.registers +=
        KIR_CHAIN_DIMS + (sizes[KIR_ROWS].def || sizes[KIR_COLUMNS].def ? 2 * saves : 0);
    return cost.links <= most_links && cost.links <= VTPU_ISA_MAX_LINKS &&
           cost.operands <= VTPU_ISA_MAX_OPERANDS &&
           cost.registers <= VTPU_ISA_REGISTERS - ASM_REGISTERS;
}

static void put(struct instruction *in, struct link *link)
{
    for (int i = 0; i < link->source_count; i++) {
        struct link *source = link->sources[i];

        if (source->instruction != in->number)
            put(in, source);
        in->open_values -= --source->readers == 0 && source->kind == OP;
    }
    link->instruction = in->number;
    add_cost(&in->cost, link);
    in->open_values += link->kind == OP && link->readers > 0;
    LIST_PUSH(in->links->e->arena, &in->of[link->kind], link);
}

/* Its tuple of the op's parameters. Returns how many items that is. */
static int tuple_of(const struct link *link, struct kir_item *items)
{
    int sources[3] = {0}, count = 0;

    for (int i = 0; i < link->source_count; i++)
        sources[i] = link->sources[i]->number;
    if (link->kind > OP)
        items[count++] = KIR_NUMBER(sources[0]);
    if (link->kind == OP || link->kind == FOLD)
        items[count++] = KIR_NUMBER(link->op);
    if (!link->window)
        items[count++] = KIR_NUMBER(link->type);
    if (link->kind == IOTA || link->kind == FOLD)
        items[count++] = KIR_NUMBER(link->dimension);
    for (int i = 0; link->kind == OP && i < 3; i++)
        items[count++] = KIR_NUMBER(sources[i]);
    if (link->kind != OP)
        items[count++] = (struct kir_item){link->window, link->value};
    return count;
}

static void emit_instruction(const struct instruction *in)
{
    struct kir_item items[KIR_CHAIN_DIMS + KINDS + 5 * VTPU_ISA_MAX_LINKS];
    int count = 0, number = 0;

    for (int d = 0; d < KIR_CHAIN_DIMS; d++)
        items[count++] = KIR_VALUE(in->links->sizes[d]);
    for (int kind = 0; kind < KINDS; kind++) {
        items[count++] = KIR_NUMBER(in->of[kind].count);
        for (size_t i = 0; i < in->of[kind].count; i++) {
            in->of[kind].at[i]->number = number++;
            count += tuple_of(in->of[kind].at[i], items + count);
        }
    }
    kir_emit(in->links->e->k, KIR_CHAIN, (size_t)count, items);
}

/* Ends the instruction, in which each open value is saved, and starts the next. */
static void finish(struct instruction *in)
{
    struct links *links = in->links;
    struct arena *arena = links->e->arena;
    const size_t first_save = in->of[STORE].count;

    for (size_t i = 0; i < in->of[OP].count; i++) {
        struct link *op = in->of[OP].at[i];

        if (op->readers > 0) {
            const int64_t size = links->most_elements * bytes_of(op->type);
            struct kir_window saved =
                links_dense(links, op->type, emit_buffer(links->e, "saved", size));
            struct link save = {STORE, op->type, .source_count = 1, .sources = {op},
                                .window = arena_copy(arena, &saved, sizeof(saved))};

            LIST_PUSH(arena, &in->of[STORE], arena_copy(arena, &save, sizeof(save)));
        }
    }
    emit_instruction(in);
    for (size_t i = first_save; i < in->of[STORE].count; i++) {
        const struct link *save = in->of[STORE].at[i];
        struct link *op = save->sources[0];

        *op = (struct link){LOAD, op->type, .window = save->window, .readers = op->readers};
    }
    *in = (struct instruction){links, in->number + 1};
}

static void place(struct instruction *in, struct link *link)
{
    if (!has_room(in, link))
        finish(in);
    put(in, link);
}

/* Stores come last, because one may overwrite what is loaded. */
void links_end(struct links *links)
{
    struct instruction in = {links, 1};

    for (size_t i = 0; i < links->ops.count; i++)
        place(&in, links->ops.at[i]);
    for (enum link_kind kind = FOLD; kind >= STORE; kind--)
        for (size_t i = 0; i < links->outputs.count; i++)
            if (links->outputs.at[i]->kind == kind)
                place(&in, links->outputs.at[i]);
    if (in.cost.links)
        finish(&in);
}
