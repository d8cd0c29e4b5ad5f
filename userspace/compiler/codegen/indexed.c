/* SPDX-License-Identifier: MIT */
/*
 * The gather and scatter kernels, which load a block of indices and give it to a take or a put.
 *
 * Each set of indices names an item, a window of the table. The chip is quick in two cases: where
 * each item's elements are adjacent, in the table and in the array of items, and where the items
 * themselves are adjacent in that array. Items that lie otherwise pass through VMEM, which makes it
 * so.
 */
#include "compiler/codegen/space.h"
#include "compiler/codegen/vector.h"
#include "compiler/ir/rewrite.h"

enum {
    ITEMS,
    WINDOW,
    BATCH, /* of a gather: moves along the table and the indices alike */
    TABLE, /* of a scatter with a slab: the dimensions that are indexed */
};

enum {
    BLOCK_ELEMENTS = 32 << 10,
    STAGED_BYTES = 24 << 10, /* stays in the host's first cache */
    MOST_ITEMS = 4096,
    ITEM_DIMS = 3,
    WINDOW_DIMS = 4,
    TILE_ROWS = 8,
    SHORTEST_ROW = 16, /* bytes; a shorter one goes faster element by element */
    /* Cores that write to one row stay so many bytes apart, to keep off each other's cache lines.
     */
    SHARED_ROW_PIECE = 512,
    USUAL_SLAB = 1 << 20, /* bytes */
    LARGEST_SLAB = 4 << 20,
    MOST_RELAYED = 9,    /* parts */
    RELAYED_VISITS = 16, /* to each row, which repay moving the slab once more */
};

struct indexed {
    struct space space;
    const struct ir_type *table_type;
    struct walk *table, *items;
    struct ir_ints dims;
    struct walk *indices[IR_MAX_RANK];
    struct stride strides[IR_MAX_RANK]; /* of the table, along each of `dims` */
    struct ir_dim windows[IR_MAX_RANK]; /* the size of an item along each */
    bool by_rows;                       /* the first of the two quick cases, or else the second */
};

static int innermost(const struct space *space, int group)
{
    int d = space->rank - 1;

    while (d >= 0 && space->dims[d].group != group)
        d--;
    return d;
}

/* Whether the walk's elements are adjacent along the innermost dimension of the window. */
static bool has_rows(const struct indexed *x, const struct walk *walk)
{
    const int d = innermost(&x->space, WINDOW);

    return d >= 0 && walk_is_adjacent(walk, d) &&
           x->space.dims[d].bound * bytes_of(walk->type) >= SHORTEST_ROW;
}

static bool is_packed(const struct walk *walk)
{
    return VTPU_ISA_TILE_LOG_P(walk->view->tile) != 0;
}

static void add_indices(struct indexed *x, const struct ir_op *op, struct ir_value *const *indices,
                        const int *index_dims)
{
    struct emitter *e = x->space.e;

    x->table_type = op->operands[0]->type;
    for (int k = 0; k < x->dims.count; k++) {
        x->indices[k] =
            space_walk(&x->space, view_of(e, indices[k]), type_of(indices[k]), index_dims);
        x->strides[k] = x->table->view->strides[x->dims.at[k]];
    }
    space_simplify(&x->space);
}

/* Sizes the blocks of items, once the window has its own. Says whether they go through VMEM. */
static bool choose_items(struct indexed *x, int64_t most)
{
    struct space *space = &x->space;
    const int d = innermost(space, ITEMS);
    const int64_t window = space_block_bound(space, GROUP(WINDOW));
    bool is_staged = x->by_rows
                         ? !has_rows(x, x->items) || is_packed(x->items)
                         : d >= 0 && (!walk_is_adjacent(x->items, d) || x->items->view->tile ||
                                      x->items->strides[d].step.factor < 0);
    int64_t items = BLOCK_ELEMENTS / window;

    /* One instruction has one dimension of items, which is too few if that is short. */
    is_staged |= d >= 0 && space->dims[d].bound * window < 1024 &&
                 space->dims[d].bound < space_bound(space, GROUP(ITEMS));
    if (is_staged)
        items = STAGED_BYTES / (window * bytes_of(x->items->type)) + TILE_ROWS;
    space_grow(space, GROUP(ITEMS), items < most ? items : most, is_staged ? ITEM_DIMS : 1);
    return is_staged;
}

static struct packing stage(struct indexed *x)
{
    struct space *space = &x->space;
    const int64_t size = bytes_of(x->items->type);
    const int inner = x->by_rows ? WINDOW : ITEMS, outer = x->by_rows ? ITEMS : WINDOW;
    struct packing packing = {emit_buffer(
        space->e, "items", space_block_bound(space, GROUP(ITEMS) | GROUP(WINDOW)) * size)};

    packing.units[inner] = KIR_INT(size);
    packing.units[outer] = kir_mul(space->e->k, space_elements(space, GROUP(inner)), KIR_INT(size));
    return packing;
}

/* The items are the outermost dimension, even if there is one at a time. */
static struct kir_window with_items(struct kir_window window, struct kir_dim items)
{
    memmove(window.dims + 1, window.dims, (size_t)window.rank++ * sizeof(*window.dims));
    window.dims[0] = items;
    return window;
}

/* The current block of items: where it is staged, or else in its array. */
static struct kir_window near_window(struct indexed *x, const struct packing *staged)
{
    struct space *space = &x->space;
    const int d = innermost(space, ITEMS);
    const struct stride stride = d < 0 ? (struct stride){0} : x->items->strides[d];
    const struct kir_value count = space_elements(space, GROUP(ITEMS));

    if (staged)
        return with_items(space_packed_window(space, GROUP(WINDOW), staged, x->items->type),
                          (struct kir_dim){count, staged->units[ITEMS]});

    struct kir_dim items = {count, emit_term(space->e, stride.step), stride.axis};

    return with_items(space_window(space, GROUP(WINDOW), x->items), items);
}

/* Loads the current block's indices, and moves its items. `far` is the window of the first. */
static void emit_items(struct indexed *x, enum kir_opcode opcode, enum vtpu_isa_vector_op combiner,
                       const struct kir_window *near, struct kir_window far)
{
    struct space *space = &x->space;
    struct emitter *e = space->e;
    struct kir_window *vectors = ARENA_NEW(e->arena, struct kir_window, x->dims.count);
    struct kir_item *operands = ARENA_NEW(e->arena, struct kir_item, 4 + 4 * x->dims.count);
    size_t count = 0;

    far = with_items(far, (struct kir_dim){near->dims[0].size});
    if (opcode == KIR_PUT)
        operands[count++] = KIR_NUMBER(combiner);
    operands[count++].window = opcode == KIR_PUT ? &far : near;
    operands[count++].window = opcode == KIR_PUT ? near : &far;
    operands[count++] = KIR_NUMBER(x->dims.count);
    for (int k = 0; k < x->dims.count; k++) {
        const int64_t size = bytes_of(x->indices[k]->type);
        struct kir_pointer at =
            emit_buffer(e, "indices", space_block_bound(space, GROUP(ITEMS)) * size);
        struct kir_value whole =
            emit_term(e, term_of_dim(e->arena, x->table_type->dims[x->dims.at[k]]));
        struct kir_value window = emit_term(e, term_of_dim(e->arena, x->windows[k]));

        space_load(space, GROUP(ITEMS), &(struct packing){at, .units = {KIR_INT(size)}},
                   x->indices[k]);
        vectors[k] = kir_row(x->indices[k]->type, at, far.dims[0].size);
        operands[count++].window = &vectors[k];
        operands[count++] = KIR_NUMBER(x->strides[k].axis);
        operands[count++] = KIR_VALUE(emit_term(e, x->strides[k].step));
        operands[count++] = KIR_VALUE(kir_sub(e->k, whole, window));
    }
    kir_emit(e->k, opcode, count, operands);
}

/* ---- Gathers ---- */

static void begin_gather(struct indexed *x, struct emitter *e, const struct ir_op *op)
{
    static const int groups[] = {BATCH, ITEMS, WINDOW};
    const struct ir_ints moves = ir_ints(op, IR_ATTR_MOVES), rows = ir_ints(op, IR_ATTR_ROWS);
    const struct ir_type *shape = op->results[0]->type;
    int table_dims[IR_MAX_RANK], item_dims[IR_MAX_RANK], index_dims[IR_MAX_RANK];

    space_begin(&x->space, e);
    x->dims = ir_ints(op, IR_ATTR_DIMS);
    for (int g = 0; g < 3; g++) {
        for (int j = 0; j < shape->rank; j++) {
            const int row = ir_ints_find(rows, j), d = x->space.rank;

            if ((row < 0 ? WINDOW : moves.at[j] < 0 ? ITEMS : BATCH) != groups[g])
                continue;
            space_add(&x->space, groups[g], shape->dims[j]);
            table_dims[d] = (int)moves.at[j];
            item_dims[d] = j;
            index_dims[d] = row;
        }
    }
    for (int k = 0; k < x->dims.count; k++) {
        const int j = ir_ints_find(moves, x->dims.at[k]);

        x->windows[k] = j < 0 ? ir_static_dim(1) : shape->dims[j];
    }

    const enum vtpu_isa_type type = type_of(op->results[0]);

    x->table = space_walk(&x->space, view_of(e, op->operands[0]), type, table_dims);
    x->items = space_walk(&x->space, view_of(e, op->results[0]), type, item_dims);
    add_indices(x, op, op->operands + 1, index_dims);
}

void emit_gather(struct emitter *e, struct ir_op *op)
{
    const unsigned moved = GROUP(ITEMS) | GROUP(WINDOW);
    struct indexed x;
    struct space *space = &x.space;

    begin_gather(&x, e, op);
    x.by_rows = has_rows(&x, x.table);
    space_grow(space, GROUP(WINDOW), x.by_rows ? BLOCK_ELEMENTS / TILE_ROWS : TILE_ROWS,
               WINDOW_DIMS);
    /* With few items, an instruction has time for more of each. */
    if (!x.by_rows && space_bound(space, GROUP(ITEMS)) < 64)
        space_grow(space, GROUP(WINDOW), 2048, WINDOW_DIMS);

    const bool is_staged = choose_items(&x, MOST_ITEMS);
    /* Where an item is spread over the table, each part of the table is gone through once. */
    const unsigned inner = x.by_rows ? moved : GROUP(ITEMS);
    struct kir_value inner_count = space_count(space, inner);
    struct loop loop = emit_loop_begin(e, space_count(space, ALL_GROUPS), true);

    space_locate(space, inner, kir_rem(e->k, loop.index, inner_count));
    space_locate(space, ~inner, kir_div(e->k, loop.index, inner_count));

    struct packing staged = is_staged ? stage(&x) : (struct packing){0};
    struct kir_window near = near_window(&x, is_staged ? &staged : NULL);

    near.uncached = !is_staged && x.items->view->is_vast;
    emit_items(&x, KIR_TAKE, 0, &near, space_window(space, GROUP(WINDOW), x.table));
    if (is_staged)
        space_store(space, moved, x.items, &staged);
    emit_loop_end(e, &loop);
}

/* ---- Scatters ---- */

/*
 * Cores share a scatter by parts of the window. Each goes through all the items in order, and no
 * two touch one element, so the result is the same for any number of them.
 *
 * Where items keep coming back to the same rows of a small table, a core works on a slab: its part
 * of every row, copied into VMEM. There the rows are adjacent, whatever the table's layout.
 */
struct scatter {
    struct indexed x;
    bool overlaps; /* an index moves along a dimension of the window, so its parts may meet */
    int64_t rows;  /* that the indices choose among */
    bool has_slab, is_staged;
    enum vtpu_isa_vector_op combiner;
};

static bool wants_slab(const struct scatter *s, const struct ir_op *op, const struct view *table)
{
    const struct ir_type *shape = op->operands[1]->type;
    const int64_t items = shape->dims[0].bound, window = ir_element_count(shape) / items;
    const int64_t bytes = bytes_of(type_of(op->results[0]));
    const bool is_awkward = VTPU_ISA_TILE_LOG_P(table->tile) ||
                            table->strides[s->x.dims.at[0]].axis == VTPU_AXIS_COLUMNS;
    const int64_t least = s->rows * (window < TILE_ROWS ? window : TILE_ROWS);

    return !s->overlaps && window > 1 && s->x.dims.count <= ITEM_DIMS && items >= 64 &&
           s->rows <= items * (is_awkward ? 4 : 1) && least <= VTPU_ISA_MAX_ELEMENTS &&
           least * bytes <= (is_awkward ? LARGEST_SLAB : USUAL_SLAB);
}

static void begin_scatter(struct scatter *s, struct emitter *e, const struct ir_op *op)
{
    const struct ir_type *shape = op->operands[1]->type, *table = op->operands[0]->type;
    const struct view *table_view = view_of(e, op->operands[0]);
    const enum vtpu_isa_type type = type_of(op->results[0]);
    int table_dims[SPACE_MOST_DIMS], item_dims[SPACE_MOST_DIMS], index_dims[SPACE_MOST_DIMS];
    struct indexed *x = &s->x;

    x->dims = ir_ints(op, IR_ATTR_DIMS);
    s->overlaps = false;
    s->rows = 1;
    for (int k = 0; k < x->dims.count; k++) {
        x->windows[k] = shape->dims[1 + x->dims.at[k]];
        s->overlaps |= x->windows[k].bound > 1;
        s->rows *= table->dims[x->dims.at[k]].bound;
    }
    s->has_slab = ir_element_count(shape) > 0 && wants_slab(s, op, table_view);

    space_begin(&x->space, e);
    for (int d = 0; d < shape->rank + (s->has_slab ? x->dims.count : 0); d++) {
        const bool in_items = d < shape->rank;

        table_dims[d] = in_items ? d - 1 : (int)x->dims.at[d - shape->rank];
        item_dims[d] = in_items ? d : -1;
        index_dims[d] = d == 0 ? 0 : -1;
        space_add(&x->space,
                  d == 0     ? ITEMS
                  : in_items ? WINDOW
                             : TABLE,
                  in_items ? shape->dims[d] : table->dims[table_dims[d]]);
    }
    x->table = space_walk(&x->space, table_view, type, table_dims);
    x->items = space_walk(&x->space, view_of(e, op->operands[1]), type, item_dims);
    add_indices(x, op, op->operands + 2, index_dims);
}

/* How many elements of the window go together. */
static int64_t choose_part(struct scatter *s)
{
    struct indexed *x = &s->x;
    const int64_t window = space_bound(&x->space, GROUP(WINDOW)), bytes = bytes_of(x->items->type);
    int64_t part = TILE_ROWS;

    x->by_rows = s->has_slab ? window >= TILE_ROWS || has_rows(x, x->items)
                             : has_rows(x, x->table) || (window > 1 && s->overlaps);
    if (s->overlaps || (window > 1 && !s->has_slab && !x->table->view->tile &&
                        window * bytes < 2 * SHARED_ROW_PIECE)) {
        x->by_rows = true;
        return BLOCK_ELEMENTS;
    }
    if (!x->by_rows)
        return 1;
    if (!s->has_slab) {
        part = SHARED_ROW_PIECE / bytes;
        while (part * 16 < window && part < BLOCK_ELEMENTS / TILE_ROWS)
            part *= 2;
        return part;
    }
    /* Each part costs a pass over the indices, and one over short rows wastes cache lines. */
    while (part * bytes < SHARED_ROW_PIECE && s->rows * 2 * part * bytes <= USUAL_SLAB &&
           (part * 4 < window || (has_rows(x, x->items) && part * bytes < 128)))
        part *= 2;
    return part;
}

/* Copies the current part's slab into VMEM, and has the indices move along that. */
static struct packing load_slab(struct scatter *s)
{
    struct indexed *x = &s->x;
    struct space *space = &x->space;
    const int64_t size = bytes_of(x->table->type);
    struct term step = TERM(space_block_bound(space, GROUP(WINDOW)) * size);
    struct packing slab = {emit_buffer(space->e, "slab", s->rows * step.factor),
                           .units = {[WINDOW] = KIR_INT(size), [TABLE] = KIR_INT(step.factor)}};

    space_load(space, GROUP(WINDOW) | GROUP(TABLE), &slab, x->table);
    for (int k = x->dims.count - 1; k >= 0; k--) {
        x->strides[k] = (struct stride){VTPU_AXIS_BYTES, step};
        step = term_product(space->e->arena, step,
                            term_of_dim(space->e->arena, x->table_type->dims[x->dims.at[k]]));
    }
    return slab;
}

/* One part's segment of the items, of so many. A `shared` of 0 leaves the parts to the inner loop.
 */
static void emit_segment(struct scatter *s, unsigned shared, struct kir_value segment,
                         struct kir_value segments)
{
    struct indexed *x = &s->x;
    struct space *space = &x->space;
    struct emitter *e = space->e;
    struct packing slab = s->has_slab ? load_slab(s) : (struct packing){0};
    struct kir_value blocks = space_count(space, ~shared);
    struct kir_value first = kir_div(e->k, kir_mul(e->k, segment, blocks), segments);
    struct kir_value end = kir_div(e->k, kir_add_product(e->k, blocks, segment, blocks), segments);
    struct loop loop = emit_loop_begin(e, kir_sub(e->k, end, first), false);

    space_locate(space, ~shared, kir_add(e->k, first, loop.index));

    struct packing staged = s->is_staged ? stage(x) : (struct packing){0};
    struct kir_window far = s->has_slab
                                ? space_packed_window(space, GROUP(WINDOW), &slab, x->table->type)
                                : space_window(space, GROUP(WINDOW), x->table);
    /* The slab has room for whole parts, so a short last one can go in whole vectors too. */
    const bool is_padded = s->has_slab && s->is_staged && x->by_rows && far.rank == 1;

    if (is_padded)
        staged.units[ITEMS] = slab.units[TABLE];

    struct kir_window near = near_window(x, s->is_staged ? &staged : NULL);

    if (is_padded)
        near.dims[1].size = far.dims[0].size = KIR_INT(space_block_bound(space, GROUP(WINDOW)));
    if (s->is_staged)
        space_load(space, GROUP(ITEMS) | GROUP(WINDOW), &staged, x->items);
    emit_items(x, KIR_PUT, s->combiner, &near, far);
    emit_loop_end(e, &loop);
    if (s->has_slab)
        space_store(space, GROUP(WINDOW) | GROUP(TABLE), x->table, &slab);
}

/*
 * A few long parts leave cores idle at the end, unless they divide evenly among them. So then the
 * items are cut into a segment for each core, and cores relay the parts in rounds. A round has a
 * segment each of different parts, and a barrier puts it after the segments before.
 */
static void emit_relay(struct scatter *s, int64_t part_count)
{
    struct space *space = &s->x.space;
    struct emitter *e = space->e;
    struct kir_builder *k = e->k;
    const struct kir_value parts = KIR_INT(part_count), one = KIR_INT(1);
    struct kir_value busy = kir_min(k, kir_input(k, KIR_CORES), parts);
    struct kir_value is_even = KIR_S64(k, EQ, kir_rem(k, parts, busy), KIR_INT(0));
    struct kir_value segments =
        kir_compute(k, VTPU_VOP_SELECT, VTPU_ISA_S64, (struct kir_value[]){is_even, one, busy});
    struct loop rounds = emit_loop_begin(e, kir_div(k, kir_mul(k, parts, segments), busy), false);
    struct loop turns = emit_loop_begin(e, busy, true);
    struct kir_value task = kir_add_product(k, turns.index, rounds.index, busy);

    space_locate(space, ~GROUP(ITEMS), kir_rem(k, task, parts));
    emit_segment(s, ~GROUP(ITEMS), kir_div(k, task, parts), segments);
    emit_loop_end(e, &turns);
    kir_emit(k, KIR_BARRIER, 0, NULL);
    emit_loop_end(e, &rounds);
}

void emit_scatter(struct emitter *e, struct ir_op *op)
{
    struct scatter s;
    struct space *space = &s.x.space;

    begin_scatter(&s, e, op);
    space_grow(space, GROUP(WINDOW), choose_part(&s), WINDOW_DIMS);
    space_grow(space, GROUP(TABLE), s.rows, ITEM_DIMS);

    const int64_t parts = space_count_bound(space, GROUP(WINDOW));
    /* Items that overlap keep their order only if each is finished before the next. */
    const bool one_by_one = s.overlaps && parts > 1;
    const unsigned shared = one_by_one ? 0 : ~GROUP(ITEMS);

    s.is_staged = choose_items(&s.x, one_by_one ? 1 : MOST_ITEMS);
    s.combiner = op->region_count ? vector_combiner(ir_region_combiner(op->regions[0])) : 0;
    if (e->crew == CREW_SHARED && s.has_slab && parts > 2 && parts <= MOST_RELAYED &&
        space_bound(space, GROUP(ITEMS)) >= RELAYED_VISITS * s.rows &&
        !space_may_be_empty(space, shared)) {
        emit_relay(&s, parts);
        return;
    }

    struct loop loop = space_loop(space, shared, true);

    emit_segment(&s, shared, KIR_INT(0), KIR_INT(1));
    emit_loop_end(e, &loop);
}
