/* SPDX-License-Identifier: MIT */
/* Gives constant arrays their places. A scalar or a splat is an operand of whatever needs it. */
#include "compiler/codegen/plan.h"

#include "support/map.h"

/* Inlining can leave one constant in several branches, where nothing merges them. */
static void place_array(struct plan *plan, struct map *by_piece, const struct ir_dense *dense,
                        struct home *home)
{
    size_t size = (size_t)ir_element_bytes(dense->type->element);
    const size_t steps[] = {
        [IR_DENSE_PLAIN] = size, [IR_DENSE_PART] = 2 * size, [IR_DENSE_BITS] = PIECE_OF_BITS};
    struct piece piece = {dense->data, (size_t)ir_element_count(dense->type), size,
                          steps[dense->form]};
    void **slot = map_slot(plan->arena, by_piece, &piece, sizeof(piece));
    const struct home *earlier = *slot;

    if (earlier) {
        home->place = earlier->place;
    } else {
        size_t offset =
            pieces_add(plan->arena, &plan->program->constant_pieces, piece, ARRAY_ALIGNMENT);

        home->place = (struct place){PLACE_CONSTANTS, .offset = (int64_t)offset};
    }
    home->read_only = true;
    *slot = home;
}

/* `by_piece` has the home of each array so far, by its very elements. */
static void place_constants(struct plan *plan, struct map *by_piece, const struct ir_region *region)
{
    IR_FOR_EACH_OP (op, region) {
        if (op->code == IR_CONSTANT && plan_value(plan, op->results[0])->root)
            place_array(plan, by_piece, ir_constant_of(op->results[0]),
                        plan_home_of(plan, op->results[0]));
        for (int i = 0; i < op->region_count; i++)
            place_constants(plan, by_piece, op->regions[i]);
    }
}

void plan_constants(struct plan *plan)
{
    place_constants(plan, &(struct map){0}, plan->module->main->body);
}
