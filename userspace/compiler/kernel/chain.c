/* SPDX-License-Identifier: MIT */
#include "compiler/kernel/chain.h"

#include <string.h>

#include "compiler/kernel/forms.h"

/* Where the lists stand among the parameters of the op's row. Their tuples' items follow each. */
enum {
    SCALARS = KIR_CHAIN_DIMS,
    LOADS = SCALARS + 3,
    IOTAS = LOADS + 2,
    OPS = IOTAS + 4,
    STORES = OPS + 6,
    FOLDS = STORES + 3,
};

struct reading {
    struct kir_cursor cursor;
    const char *problem;
    int count, argument_count;
    int values; /* how many of the links give one */
    int64_t words[VTPU_ISA_MAX_LINKS];
    enum vtpu_isa_type types[VTPU_ISA_MAX_LINKS];
    struct kir_pointer arguments[VTPU_ISA_MAX_OPERANDS];
};

static bool require(struct reading *r, bool holds, const char *otherwise)
{
    if (!holds && !r->problem)
        r->problem = otherwise;
    return holds;
}

/* Of the tuple that the cursor has come to the end of. */
static const struct kir_value *item(const struct reading *r, int index)
{
    return r->cursor.latest[r->cursor.list - r->cursor.form->parameters + 1 + index];
}

static void add_argument(struct reading *r, struct kir_value base, struct kir_value offset)
{
    if (require(r, r->argument_count < VTPU_ISA_MAX_OPERANDS, "it has too many operands"))
        r->arguments[r->argument_count++] = (struct kir_pointer){base, offset};
}

/* `type` is 0 for a link that gives no value. */
static void add_link(struct reading *r, int op, int64_t a, int64_t b, int64_t c, int64_t type)
{
    if (r->problem || !require(r, r->count < VTPU_ISA_MAX_LINKS, "it has too many links"))
        return;
    r->types[r->count] = type;
    r->words[r->count++] = VTPU_ISA_LINK(op, a, b, c);
    r->values += type != 0;
}

static int64_t type_of_source(struct reading *r, int64_t source)
{
    return require(r, source >= 0 && source < r->values, "a source is no earlier value")
               ? r->types[source]
               : 0;
}

static void add_window(struct reading *r, int op, int64_t first, const struct kir_window *w)
{
    const int space = kir_is_buffer(w->at.base) ? VTPU_SPACE_VMEM
                      : w->uncached             ? VTPU_SPACE_UNCACHED
                                                : VTPU_SPACE_MEMORY;
    const struct kir_value tiling[] = {KIR_INT(w->tile), w->pitch, w->row, w->column};
    int axes[KIR_CHAIN_DIMS];

    add_argument(r, w->at.base, w->at.offset);
    for (int d = 0; d < KIR_CHAIN_DIMS; d++) {
        axes[d] = kir_chain_moves(&w->dims[d]) ? (int)w->dims[d].axis : VTPU_AXIS_NONE;
        if (axes[d] != VTPU_AXIS_NONE)
            add_argument(r, w->dims[d].step, KIR_INT(0));
    }
    for (int i = 0; w->tile && i < 4; i++)
        add_argument(r, tiling[i], KIR_INT(0));
    add_link(r, op, first, space | (w->tile ? VTPU_ISA_TILED : 0),
             VTPU_ISA_AXES(axes[0], axes[1], axes[2]), op == VTPU_LINK_LOAD ? w->type : 0);
}

static void add_op(struct reading *r)
{
    const int64_t op = item(r, 0)->constant, type = item(r, 1)->constant;
    const struct kir_vector_op_info *info = kir_vector_op(op);
    const int count = op ? info->sources : 1;
    int64_t sources[3] = {0};

    for (int i = 0; i < count; i++)
        sources[i] = item(r, 2 + i)->constant;

    const int64_t last = type_of_source(r, sources[count ? count - 1 : 0]);

    if (!op || (op == VTPU_VOP_COPY && type != last)) {
        require(r, op || kir_type(type)->bytes == kir_type(last)->bytes,
                "a bitcast's types differ in width");
        add_link(r, op ? VTPU_LINK_CONVERT : VTPU_LINK_BITCAST, sources[0], type, 0, type);
        return;
    }
    require(r, info->classes & kir_type(last)->class, "an op does not take its sources' type");
    require(r, type == (info->gives_pred ? VTPU_ISA_PRED : last), "an op gives another type");
    for (int i = 0; i < count - 1; i++)
        require(r, type_of_source(r, sources[i]) == (count == 3 && i == 0 ? VTPU_ISA_PRED : last),
                "an op's sources differ in type");
    add_link(r, (int)op, sources[0], sources[1], sources[2], type);
}

static void add_tuple(struct reading *r)
{
    const int64_t first = item(r, 0)->constant;
    struct kir_window w;

    switch (r->cursor.list - r->cursor.form->parameters) {
    case SCALARS:
        add_argument(r, *item(r, 1), KIR_INT(0));
        add_link(r, VTPU_LINK_SCALAR, first, 0, 0, first);
        break;
    case LOADS:
        kir_window_unpack(item(r, 0), &w);
        add_window(r, VTPU_LINK_LOAD, w.type, &w);
        break;
    case IOTAS:
        require(r, first == VTPU_ISA_S32 || first == VTPU_ISA_S64, "an iota should be s32 or s64");
        require(r, (uint64_t)item(r, 1)->constant < KIR_CHAIN_DIMS, "there is no such dimension");
        add_argument(r, *item(r, 2), KIR_INT(0));
        add_link(r, VTPU_LINK_IOTA, first, item(r, 1)->constant, 0, first);
        break;
    case OPS:
        add_op(r);
        break;
    case STORES:
        kir_window_unpack(item(r, 1), &w);
        require(r, type_of_source(r, first) == w.type, "a store's window is of another type");
        add_window(r, VTPU_LINK_STORE, first, &w);
        break;
    case FOLDS:
        kir_window_unpack(item(r, 3), &w);
        require(r, r->cursor.tuples_left == 1, "it has more than one fold");
        require(r, type_of_source(r, first) == w.type, "a fold's window is of another type");
        require(r, kir_is(*item(r, 2), KIR_ROWS) || kir_is(*item(r, 2), KIR_COLUMNS),
                "a fold should go along dimension 1 or 2");
        add_argument(r, w.at.base, w.at.offset);
        add_link(r, kir_is(*item(r, 2), KIR_COLUMNS) ? VTPU_LINK_FOLD_ROWS : VTPU_LINK_FOLD_COLUMNS,
                 first, item(r, 1)->constant, 0, 0);
        break;
    }
}

const char *kir_chain_operands(const struct kir_op *op, struct kir_chain_operands *out)
{
    struct reading r;
    struct kir_cursor *c = &r.cursor;

    r.problem = NULL;
    r.count = r.argument_count = r.values = 0;
    for (kir_cursor_start(c, KIR_CHAIN, op->operands); c->parameter; kir_cursor_next(c))
        if (c->list && c->parameter == c->list + c->list->members)
            add_tuple(&r);
    require(&r, r.count > 0, "it has no links");
    require(&r, KIR_CHAIN_DIMS + 1 + r.count + r.argument_count <= VTPU_ISA_MAX_OPERANDS,
            "it has too many operands");
    if (r.problem)
        return r.problem;
    out->count = 0;
    for (int d = 0; d < KIR_CHAIN_DIMS; d++)
        out->at[out->count++] = (struct kir_pointer){op->operands[d]};
    out->at[out->count++] = (struct kir_pointer){KIR_INT(r.count)};
    for (int i = 0; i < r.count; i++)
        out->at[out->count++] = (struct kir_pointer){KIR_INT(r.words[i])};
    memcpy(out->at + out->count, r.arguments, (size_t)r.argument_count * sizeof(*r.arguments));
    out->count += r.argument_count;
    return NULL;
}
