/* SPDX-License-Identifier: MIT */
/*
 * The instructions that move indexed items: take and put, whose indices have bounds, and gather and
 * scatter, whose indices have none. Most go in batches. The rest, and all that fault, go one by
 * one.
 */
#include "chip/units/dma_items.h"

static int64_t index_at(const struct index_vector *vector, int64_t item)
{
    if (vector->type == VTPU_ISA_S32)
        return ((const int32_t *)vector->at)[item];
    if (vector->type == VTPU_ISA_U32)
        return ((const uint32_t *)vector->at)[item];
    return ((const int64_t *)vector->at)[item];
}

bool dma_move_item(const struct items *items, int64_t item)
{
    const struct decoded *decoded = &items->decoded;
    int64_t indices[MOST_VECTORS];
    struct dma_window window;
    int64_t *at = window.at[items->far];

    for (int i = 0; i < items->vector_count; i++) {
        const struct index_vector *vector = &items->vectors[i];
        const int64_t index = index_at(vector, item);

        indices[i] = index > vector->last ? vector->last : index;
        indices[i] = indices[i] < 0 && vector->rule != INDEX_FREE ? 0 : indices[i];
        if (vector->rule == INDEX_SKIPS && (index < 0 || index > vector->last))
            return true;
    }
    dma_copy_window(&window, &decoded->window);
    dma_advance(&window, &items->outermost, item);
    for (int i = 0; i < items->vector_count; i++) {
        int64_t distance;

        if (__builtin_mul_overflow(indices[i], items->vectors[i].step, &distance) ||
            !is_near(distance))
            return too_far(&decoded->transfer, items->far, at[VTPU_AXIS_BYTES]);
        at[items->vectors[i].axis] += distance;
    }
    decoded->transfer.step->work += 32;
    return check_and_move(decoded, &window);
}

/* `words` operands follow the fixed ones: `rank` dimensions, then groups of `group` for vectors. */
static bool decode_items(struct step *step, const struct op_window *op, int64_t rank,
                         const struct op_dim *dims, int64_t words, int group, struct items *out)
{
    struct decoded *decoded = &out->decoded;

    if (rank < 1 || rank > VTPU_ISA_MAX_DIMS)
        return step_bad_operand(step);
    words -= rank * DIM_OPERANDS;
    if (words < group || words % group)
        return step_bad_operand(step);
    if (!dma_decode(step, op, dims, rank, 1, decoded))
        return false;
    out->type = op->type;
    out->vector_count = decoded->elements ? (int)(words / group) : 0;
    if (decoded->elements == 0)
        return true;
    for (int side = 0; side < DMA_SIDES; side++)
        for (int axis = 0; axis < DMA_AXES; axis++)
            if (!is_near(decoded->window.at[side][axis]))
                return too_far(&decoded->transfer, side, decoded->window.at[side][VTPU_AXIS_BYTES]);
    step->work += dims[0].size * out->vector_count;
    return dma_decode_dim(decoded, dims, &out->outermost);
}

static bool decode_vector(struct items *items, const struct op_bounded_index *op,
                          enum index_rule rule, struct index_vector *out)
{
    const struct dma_transfer *transfer = &items->decoded.transfer;

    if (op->type != VTPU_ISA_S32 && op->type != VTPU_ISA_U32 && op->type != VTPU_ISA_S64)
        return step_bad_operand(transfer->step);
    *out = (struct index_vector){
        step_block(transfer->step, op->address, 0, 1, items->outermost.size,
                   unit_type_width(op->type)),
        op->type,
        op->axis,
        op->step,
        op->last,
        rule,
    };
    return out->at &&
           (has_axis(&transfer->sides[items->far], op->axis) || step_bad_operand(transfer->step));
}

static bool move_items(struct items *items)
{
    if (items->vector_count == 0)
        return true;
    items->decoded.transfer.combiner = items->combiner ? &items->plan : NULL;
    return dma_move_batches(items);
}

static bool move_bounded(struct step *step, const struct op_window *op, int64_t rank,
                         const struct op_dim *dims, int64_t words, struct items *items)
{
    if (!decode_items(step, op, rank, dims, words, VTPU_ISA_LENGTH(VTPU_ISA_BOUNDED_INDEX), items))
        return false;
    for (int i = 0; i < items->vector_count; i++)
        if (!decode_vector(items, OP_AS(bounded_index, dims[rank]) + i,
                           items->far == DMA_TO ? INDEX_SKIPS : INDEX_CLAMPS, &items->vectors[i]))
            return false;
    return move_items(items);
}

/* Batches need bounds, so these are read off the indices. */
static void find_bounds(struct index_vector *vector, int64_t count)
{
    int64_t least = 0;

    vector->last = 0;
    for (int64_t item = 0; item < count; item++) {
        const int64_t index = index_at(vector, item);

        least = index < least ? index : least;
        vector->last = index > vector->last ? index : vector->last;
    }
    if (least == 0)
        vector->rule = INDEX_CLAMPS;
}

static bool move_unbounded(struct step *step, const struct op_window *op, int64_t rank,
                           const struct op_dim *dims, int64_t words, struct items *items)
{
    if (!decode_items(step, op, rank, dims, words, VTPU_ISA_LENGTH(VTPU_ISA_INDEX), items))
        return false;
    for (int i = 0; i < items->vector_count; i++) {
        const struct op_index *index = OP_AS(index, dims[rank]) + i;
        const struct op_bounded_index bounded = {index->address, VTPU_ISA_S64, index->axis,
                                                 index->step};

        if (!decode_vector(items, &bounded, i == 0 ? INDEX_SKIPS : INDEX_FREE, &items->vectors[i]))
            return false;
        find_bounds(&items->vectors[i], items->outermost.size);
    }
    return move_items(items);
}

static bool begin_items(struct step *step, int far, int64_t combiner, int64_t type,
                        struct items *out)
{
    out->far = far;
    out->combiner = combiner;
    if (combiner == VTPU_VOP_XOR)
        return step_bad_operand(step);
    return !combiner || vector_plan_combiner(step, combiner, type, &out->plan);
}

/* The four instructions name these operands alike. */
#define MOVE(how, far, combiner)                                                                 \
    struct items items;                                                                          \
                                                                                                 \
    return begin_items(step, far, combiner, op->type, &items) &&                                 \
           how(step, OP_AS(window, op->type), op->rank, OP_AS(dim, op->groups), op->group_count, \
               &items)

bool unit_take(struct step *step, const struct op_take *op)
{
    MOVE(move_bounded, DMA_FROM, 0);
}

bool unit_put(struct step *step, const struct op_put *op)
{
    MOVE(move_bounded, DMA_TO, op->combiner);
}

bool unit_gather(struct step *step, const struct op_gather *op)
{
    MOVE(move_unbounded, DMA_FROM, 0);
}

bool unit_scatter(struct step *step, const struct op_scatter *op)
{
    MOVE(move_unbounded, DMA_TO, op->combiner);
}
