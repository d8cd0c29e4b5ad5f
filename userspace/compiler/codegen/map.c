/* SPDX-License-Identifier: MIT */
/* The kernels that make an array element by element: copies, chains of ops, and updates. */
#include "compiler/codegen/fused.h"
#include "compiler/codegen/nesting.h"

enum {
    COPY_BLOCK = 32 << 10,
    /* Cores share a kernel in at least so many blocks, unless those would be shorter than this. */
    FEWEST_BLOCKS = 16,
    SHORTEST_SHARED_BLOCK = 2048,
};

static void add_dims(struct space *space, struct emitter *e, const struct ir_type *type)
{
    space_begin(space, e);
    for (int d = 0; d < type->rank; d++)
        space_add(space, 0, type->dims[d]);
}

static struct loop begin_blocks(struct space *space, int64_t elements)
{
    int order[SPACE_MOST_DIMS];

    order_in_memory(space, ALL_GROUPS, order);
    order_space(space, order);
    space_simplify(space);
    space_favour_walks(space, ALL_GROUPS, elements, VTPU_ISA_MAX_DIMS);
    space_grow(space, ALL_GROUPS, elements, VTPU_ISA_MAX_DIMS);
    return space_loop(space, ALL_GROUPS, true);
}

void emit_copy(struct emitter *e, const struct ir_type *type, const struct view *to,
               const struct view *from)
{
    enum vtpu_isa_type element = shape_plane_type(type->element);
    struct space space;

    if (ir_is_static(type) && ir_element_count(type) == 1) {
        emit_write_element(e, to, element, emit_read_element(e, from, element));
        return;
    }
    add_dims(&space, e, type);

    struct walk *target = space_walk(&space, to, element, NULL);
    struct walk *source = space_walk(&space, from, element, NULL);
    struct loop loop = begin_blocks(&space, COPY_BLOCK);

    space_copy(&space, target, source);
    emit_loop_end(e, &loop);
}

static void emit_blocks(struct fused *fused)
{
    struct space *space = fused->space;
    int64_t elements = fused_block_elements(fused);
    struct chain chain;

    while (space->e->crew == CREW_SHARED && elements > SHORTEST_SHARED_BLOCK &&
           elements * FEWEST_BLOCKS > space_bound(space, ALL_GROUPS))
        elements /= 2;

    struct loop loop = begin_blocks(space, elements);

    chain_begin(&chain, space, ALL_GROUPS, 0);
    fused_link(fused, &chain);
    chain_end(&chain);
    emit_loop_end(space->e, &loop);
}

void emit_map(struct emitter *e, struct ir_op *op)
{
    struct ir_value *result = op->results[0];
    struct space space;
    struct fused fused;

    if (is_copy(op)) {
        emit_copy(e, result->type, view_of(e, result), view_of(e, op->operands[0]));
        return;
    }
    if (plan_op(e->plan, op)->product) {
        emit_dot(e, plan_op(e->plan, op)->product);
        return;
    }
    add_dims(&space, e, result->type);
    fused_begin(&fused, &space, NULL, op);
    emit_blocks(&fused);
}

void emit_update(struct emitter *e, struct ir_op *op)
{
    struct ir_value *update = op->operands[1];
    struct ir_window window;
    struct space space;
    struct fused fused;

    ir_window_of(&window, op);

    struct view target = view_window(e->arena, view_of(e, op->operands[0]), &window);

    if (!plan_op(e->plan, op)->first_member) {
        emit_copy(e, update->type, &target, view_of(e, update));
        return;
    }
    add_dims(&space, e, update->type);
    fused_begin(&fused, &space, NULL, op);
    fused_write(&fused, update, space_walk(&space, &target, type_of(update), NULL));
    emit_blocks(&fused);
}
