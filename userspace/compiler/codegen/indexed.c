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
    enum vtpu_isa_opcode opcode;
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
static void pack_items(struct space *space, const struct walk *items, struct dma *scatter)
{
    struct emitter *e = space->e;
    int64_t size = bytes_of(items->type);
    struct operand item_size = asm_mul(e->a, space_elements(space, GROUP(WINDOW)), IMM(size));
    struct packing packing = {
        IMM(emit_take_vmem(e, space_block_bound(space, ALL_GROUPS) * size)),
        .units = {[ITEMS] = item_size, [WINDOW] = IMM(size)},
    };

    space_load(space, ALL_GROUPS, &packing, items);
    space_packed_side(space, ALL_GROUPS, &packing, scatter->rank, &scatter->from);
}

static void emit_indexed(struct emitter *e, const struct ir_op *op, const struct indexed *x)
{
    struct ir_ints indexed_dims = ir_ints(op, IR_ATTR_DIMS);
    const struct ir_type *shape = x->items->type;
    const struct view *array = view_of(e, x->array);
    int array_dims[IR_MAX_RANK], index_dims[IR_MAX_RANK];
    struct walk *index_walks[IR_MAX_RANK];
    struct dma_index indices[IR_MAX_RANK] = {0};
    struct dma dma = {type_of(x->array), .indices = indices, .combiner = x->combiner};
    struct space space;

    space_begin(&space, e);
    for (int d = 0; d < shape->rank; d++) {
        space_add(&space, d == 0 ? ITEMS : WINDOW, shape->dims[d]);
        array_dims[d] = d - 1;
        index_dims[d] = d == 0 ? 0 : -1;
    }

    struct walk *array_walk = space_walk(&space, array, dma.type, array_dims);
    struct walk *items_walk = space_walk(&space, view_of(e, x->items), dma.type, NULL);

    for (int k = 0; k < indexed_dims.count; k++)
        index_walks[k] = space_walk(&space, view_of(e, x->indices[k]), VTPU_ISA_S64, index_dims);
    choose_blocks(&space);

    int64_t most_items = space_block_bound(&space, GROUP(ITEMS));

    /* The instruction wants a vector even where there is nothing to index. */
    if (indexed_dims.count == 0) {
        indices[dma.index_count++].address = IMM(emit_take_vmem(e, most_items * 8));
        emit_convert(e, (struct extent){IMM(1), IMM(most_items)}, VTPU_ISA_S64,
                     row_block(indices[0].address), VTPU_ISA_S64, scalar_block(ZERO_SLOT));
    }

    struct loop loop = space_loop(&space, ALL_GROUPS, true);

    for (int k = 0; k < indexed_dims.count; k++) {
        struct stride stride = array->strides[indexed_dims.at[k]];
        struct packing vector = {IMM(emit_take_vmem(e, most_items * 8)), .units = {IMM(8)}};

        space_load(&space, GROUP(ITEMS), &vector, index_walks[k]);
        indices[dma.index_count++] =
            (struct dma_index){vector.address, stride.axis, emit_term(e, stride.step)};
    }
    /* The items are the outermost dimension, even if there is one at a time. */
    if (most_items == 1)
        dma.sizes[dma.rank++] = IMM(1);

    int first_dim = dma.rank;
    bool gathers = x->opcode == VTPU_OP_GATHER;

    space_window(&space, ALL_GROUPS, &dma);
    space_side(&space, ALL_GROUPS, array_walk, first_dim, gathers ? &dma.from : &dma.to);
    if (!gathers && has_spread_windows(&space, items_walk))
        pack_items(&space, items_walk, &dma);
    else
        space_side(&space, ALL_GROUPS, items_walk, first_dim, gathers ? &dma.to : &dma.from);
    asm_dma(e->a, x->opcode, &dma);
    emit_loop_end(e, &loop);
}

void emit_gather(struct emitter *e, struct ir_op *op)
{
    emit_indexed(
        e, op,
        &(struct indexed){op->operands[0], op->results[0], op->operands + 1, VTPU_OP_GATHER});
}

void emit_scatter(struct emitter *e, struct ir_op *op)
{
    emit_indexed(e, op,
                 &(struct indexed){
                     op->operands[0], op->operands[1], op->operands + 2, VTPU_OP_SCATTER,
                     op->region_count ? vector_combiner(ir_region_combiner(op->regions[0])) : 0});
}
