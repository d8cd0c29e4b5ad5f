/* SPDX-License-Identifier: MIT */
/* The gather and scatter kernels, which load a block of indices and give it to the DMA. */
#include "compiler/codegen/space.h"
#include "compiler/codegen/vector.h"
#include "compiler/ir/rewrite.h"

enum {
    ITEMS,
    WINDOW,
};

enum {
    BLOCK_ELEMENTS = 32 << 10,
    MOST_ITEMS = 2048,
};

struct indexed {
    struct ir_value *array; /* that the indices point into */
    struct ir_value *items; /* [N, window...] */
    struct ir_value *const *indices;
    enum kir_opcode opcode;
    enum vtpu_isa_vector_op combiner;
};

/* Several items share a block only if it holds their whole windows, which keeps them in order. */
static void choose_blocks(struct space *space)
{
    space_simplify(space);
    space_grow(space, GROUP(WINDOW), BLOCK_ELEMENTS, VTPU_ISA_MAX_DIMS - 1);
    if (space_count_bound(space, GROUP(WINDOW)) == 1) {
        int64_t items = BLOCK_ELEMENTS / space_block_bound(space, GROUP(WINDOW));

        space_grow(space, GROUP(ITEMS), items < MOST_ITEMS ? items : MOST_ITEMS, 1);
    }
}

static bool has_spread_windows(const struct space *space, const struct walk *items)
{
    return space_block_bound(space, GROUP(WINDOW)) > 1 && !walk_is_adjacent(items, space->rank - 1);
}

/* A scatter is quick only where an item's elements are adjacent, which this makes them in VMEM. */
static struct kir_window pack_items(struct space *space, const struct walk *items)
{
    struct emitter *e = space->e;
    int64_t size = bytes_of(items->type);
    struct kir_value item_size = kir_mul(e->k, space_elements(space, GROUP(WINDOW)), KIR_INT(size));
    struct packing packing = {
        emit_buffer(e, "items", space_block_bound(space, ALL_GROUPS) * size),
        .units = {[ITEMS] = item_size, [WINDOW] = KIR_INT(size)},
    };

    space_load(space, ALL_GROUPS, &packing, items);
    return space_packed_window(space, ALL_GROUPS, &packing, items->type);
}

/* The items are the outermost dimension, even if there is one at a time. */
static void add_item_dim(struct kir_window *window)
{
    memmove(window->dims + 1, window->dims, (size_t)window->rank++ * sizeof(*window->dims));
    window->dims[0] = (struct kir_dim){KIR_INT(1)};
}

static void emit_indexed(struct emitter *e, const struct ir_op *op, const struct indexed *x)
{
    struct ir_ints indexed_dims = ir_ints(op, IR_ATTR_DIMS);
    const struct ir_type *shape = x->items->type;
    const struct view *array = view_of(e, x->array);
    int array_dims[IR_MAX_RANK], index_dims[IR_MAX_RANK];
    struct walk *index_walks[IR_MAX_RANK];
    enum vtpu_isa_type type = type_of(x->array);
    struct space space;

    space_begin(&space, e);
    for (int d = 0; d < shape->rank; d++) {
        space_add(&space, d == 0 ? ITEMS : WINDOW, shape->dims[d]);
        array_dims[d] = d - 1;
        index_dims[d] = d == 0 ? 0 : -1;
    }

    struct walk *array_walk = space_walk(&space, array, type, array_dims);
    struct walk *items_walk = space_walk(&space, view_of(e, x->items), type, NULL);

    for (int k = 0; k < indexed_dims.count; k++)
        index_walks[k] = space_walk(&space, view_of(e, x->indices[k]), VTPU_ISA_S64, index_dims);
    choose_blocks(&space);

    const int64_t most_items = space_block_bound(&space, GROUP(ITEMS));
    /* The instruction wants a vector even where there is nothing to index. */
    const int count = indexed_dims.count ? indexed_dims.count : 1;
    const bool gathers = x->opcode == KIR_GATHER;
    struct kir_window *vectors = ARENA_NEW(e->arena, struct kir_window, count);
    struct kir_item *items = ARENA_NEW(e->arena, struct kir_item, 4 + 3 * count);

    for (int k = 0; k < count; k++) {
        vectors[k] =
            kir_row(VTPU_ISA_S64, emit_buffer(e, "indices", most_items * 8), KIR_INT(most_items));
        items[4 + 3 * k].window = &vectors[k];
    }
    if (indexed_dims.count == 0)
        emit_convert(e, (struct extent){KIR_INT(1), KIR_INT(most_items)}, VTPU_ISA_S64,
                     row_block(vectors[0].at), VTPU_ISA_S64, scalar_block(emit_slot(e, NULL)));

    struct loop loop = space_loop(&space, ALL_GROUPS, true);

    for (int k = 0; k < indexed_dims.count; k++) {
        struct stride stride = array->strides[indexed_dims.at[k]];

        space_load(&space, GROUP(ITEMS), &(struct packing){vectors[k].at, .units = {KIR_INT(8)}},
                   index_walks[k]);
        items[5 + 3 * k] = KIR_NUMBER(stride.axis);
        items[6 + 3 * k] = KIR_VALUE(emit_term(e, stride.step));
    }

    struct kir_window indexed = space_window(&space, ALL_GROUPS, array_walk);
    struct kir_window in_order = !gathers && has_spread_windows(&space, items_walk)
                                     ? pack_items(&space, items_walk)
                                     : space_window(&space, ALL_GROUPS, items_walk);

    if (most_items == 1) {
        add_item_dim(&indexed);
        add_item_dim(&in_order);
    }
    items[0] = KIR_NUMBER(x->combiner);
    items[1].window = gathers ? &in_order : &indexed;
    items[2].window = gathers ? &indexed : &in_order;
    items[3] = KIR_NUMBER(count);
    kir_emit(e->k, x->opcode, (size_t)(4 + 3 * count - gathers), items + gathers);
    emit_loop_end(e, &loop);
}

void emit_gather(struct emitter *e, struct ir_op *op)
{
    emit_indexed(e, op,
                 &(struct indexed){op->operands[0], op->results[0], op->operands + 1, KIR_GATHER});
}

void emit_scatter(struct emitter *e, struct ir_op *op)
{
    emit_indexed(e, op,
                 &(struct indexed){
                     op->operands[0], op->operands[1], op->operands + 2, KIR_SCATTER,
                     op->region_count ? vector_combiner(ir_region_combiner(op->regions[0])) : 0});
}
