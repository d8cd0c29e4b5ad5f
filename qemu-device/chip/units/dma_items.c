/* SPDX-License-Identifier: MIT */
/*
 * The gather and scatter instructions. Items lie anywhere, so each would wait for the host's memory
 * in turn. Those that are single rows are therefore found in batches, and asked for all at once.
 */
#include <string.h>

#include "chip/units/dma_decode.h"

#define BATCH_ITEMS 64
#define BATCH_BYTES (16 << 10)
#define CACHE_LINE 64

struct index_vector {
    const int64_t *at;
    int64_t step;
    int axis;
};

struct indices {
    int side;
    int count;
    struct index_vector vectors[VTPU_ISA_MAX_OPERANDS / INDEX_OPERANDS];
};

static bool decode_indices(const struct dma_transfer *transfer, const struct op_index *groups,
                           int64_t items, struct indices *indices)
{
    for (int i = 0; i < indices->count; i++) {
        const struct op_index *op = &groups[i];
        const uint8_t *at = step_block(transfer->step, op->address, 0, 1, items, sizeof(int64_t));

        if (!at)
            return false;
        if (!has_axis(&transfer->sides[indices->side], op->axis))
            return step_bad_operand(transfer->step);
        indices->vectors[i] = (struct index_vector){(const int64_t *)at, op->step, (int)op->axis};
    }
    transfer->step->work += items * (indices->count + 8);
    return true;
}

static bool move_item(const struct decoded *decoded, const struct dma_dim *outermost,
                      const struct indices *indices, int64_t item)
{
    struct dma_window window;
    int64_t *at = window.at[indices->side];

    if (indices->vectors[0].at[item] < 0)
        return true;
    dma_copy_window(&window, &decoded->window);
    dma_advance(&window, outermost, item);
    for (int i = 0; i < indices->count; i++) {
        const struct index_vector *vector = &indices->vectors[i];
        int64_t distance;

        if (__builtin_mul_overflow(vector->at[item], vector->step, &distance) || !is_near(distance))
            return too_far(&decoded->transfer, indices->side, at[VTPU_AXIS_BYTES]);
        at[vector->axis] += distance;
    }
    return check_and_move(decoded, &window);
}

/* One side of an item that is a row: runs of elements, which end at the edges of its tiles. */
struct row {
    uint8_t *at;
    int64_t left; /* elements in the first run */
};

struct row_form {
    int64_t spacing; /* in bytes, within a run */
    int64_t run,
        gap; /* the elements in a later run, and the bytes from the end of one to the next */
    struct unit_range range; /* where the last row was */
};

struct rows {
    const struct decoded *decoded;
    const struct dma_dim *outermost;
    const struct indices *indices;
    int64_t length;
    struct row_form forms[DMA_SIDES];
};

/* Whether every item is a row, or one element. */
static bool describe_rows(struct rows *rows)
{
    const struct dma_transfer *transfer = &rows->decoded->transfer;
    const struct dma_window *window = &rows->decoded->window;

    if (window->rank > 1 || (transfer->combiner && transfer->combiner->widen))
        return false;
    rows->length = window->rank ? window->dims[0].size : 1;
    for (int side = 0; side < DMA_SIDES; side++) {
        const struct dma_layout *s = &transfer->sides[side];
        struct row_form *form = &rows->forms[side];

        *form = (struct row_form){transfer->width};
        if (window->rank == 0)
            continue;
        if (window->dims[0].axis[side] == VTPU_AXIS_COLUMNS && window->dims[0].step[side] == 1) {
            form->spacing <<= s->log_p;
            form->run = 1 << s->log_w;
            form->gap =
                ((int64_t)transfer->width << (s->log_h + s->log_w)) - form->run * form->spacing;
        } else if (window->dims[0].axis[side] != VTPU_AXIS_BYTES ||
                   window->dims[0].step[side] != transfer->width) {
            return false;
        }
        if (transfer->combiner && form->spacing != transfer->width)
            return false;
    }
    return true;
}

/* False if the row is at fault or is not in one range that is at hand. move_item() finds which. */
static inline bool find_row(struct rows *rows, const int side, int64_t item, struct row *out)
{
    const struct dma_transfer *transfer = &rows->decoded->transfer;
    const struct dma_layout *s = &transfer->sides[side];
    struct row_form *form = &rows->forms[side];
    int64_t at[DMA_AXES], address, size = (rows->length - 1) * form->spacing + transfer->width;

    memcpy(at, rows->decoded->window.at[side], sizeof(at));
    at[rows->outermost->axis[side]] += item * rows->outermost->step[side];
    for (int i = 0; side == rows->indices->side && i < rows->indices->count; i++) {
        const struct index_vector *vector = &rows->indices->vectors[i];
        int64_t distance;

        if (__builtin_mul_overflow(vector->at[item], vector->step, &distance) || !is_near(distance))
            return false;
        at[vector->axis] += distance;
    }
    if (s->tiled && !check_origin(rows->decoded, side, at))
        return false;
    address = dma_address(transfer, side, at);
    out->left = rows->length;
    if (form->run) {
        out->left = form->run - (at[VTPU_AXIS_COLUMNS] & (form->run - 1));
        size += ((rows->length - out->left + form->run - 1) >> s->log_w) * form->gap;
    }
    out->at = within(&form->range, address, size, transfer->width);
    if (out->at)
        return true;
    form->range = step_known_range(transfer->step, s->in_vmem, address);
    if (side == DMA_TO && !form->range.writable)
        form->range = (struct unit_range){0};
    out->at = within(&form->range, address, size, transfer->width);
    return out->at != NULL;
}

static inline void advance(struct row *row, const struct row_form *form, int64_t elements)
{
    row->at += elements * form->spacing;
    row->left -= elements;
    if (row->left == 0) {
        row->at += form->gap;
        row->left = form->run;
    }
}

static inline void prefetch_row(const struct rows *rows, int side, struct row row)
{
    const struct row_form *form = &rows->forms[side];
    int64_t left = rows->length < BATCH_BYTES / 8 ? rows->length : BATCH_BYTES / 8;

    while (left > 0) {
        int64_t count = row.left < left ? row.left : left;

        for (int64_t i = 0; i < count * form->spacing; i += CACHE_LINE)
            __builtin_prefetch(row.at + i);
        left -= count;
        advance(&row, form, count);
    }
}

static inline void move_row(const struct rows *rows, struct row to, struct row from)
{
    const struct dma_transfer *transfer = &rows->decoded->transfer;
    const struct row_form *to_form = &rows->forms[DMA_TO], *from_form = &rows->forms[DMA_FROM];

    for (int64_t left = rows->length; left > 0;) {
        int64_t count = to.left < from.left ? to.left : from.left;

        count = count < left ? count : left;
        if (transfer->combiner)
            transfer->combiner->kernel(to.at, (const void *[]){to.at, from.at}, count);
        else
            transfer->step->path->moves->copy[__builtin_ctz(transfer->width)](
                to.at, from.at,
                &(struct unit_plane){1, count, .to_column = to_form->spacing,
                                     .from_column = from_form->spacing});
        left -= count;
        advance(&to, to_form, count);
        advance(&from, from_form, count);
    }
}

/* Moves items from this one on, and gives the number of the first that it has to leave. */
static int64_t move_rows(struct rows *rows, int64_t item)
{
    const struct dma_transfer *transfer = &rows->decoded->transfer;
    const int64_t items = rows->outermost->size, fit = BATCH_BYTES / transfer->width / rows->length;
    const int64_t batch = fit < 1 ? 1 : fit < BATCH_ITEMS ? fit : BATCH_ITEMS;
    const int indexed = rows->indices->side;
    struct row found[BATCH_ITEMS][DMA_SIDES];
    int count;

    do {
        for (count = 0; count < batch && item < items; item++) {
            if (rows->indices->vectors[0].at[item] < 0)
                continue;
            if (!find_row(rows, DMA_TO, item, &found[count][DMA_TO]) ||
                !find_row(rows, DMA_FROM, item, &found[count][DMA_FROM]))
                break;
            prefetch_row(rows, indexed, found[count++][indexed]);
        }
        for (int i = 0; i < count; i++)
            move_row(rows, found[i][DMA_TO], found[i][DMA_FROM]);
    } while (count == batch);
    return item;
}

/*
 * The commonest items are single untiled elements with one index, and these need the shortest loop.
 * It stops where move_rows() would, or at the end of the ranges that that last used.
 */
static inline __attribute__((always_inline)) int64_t move_elements_of(const struct rows *rows,
                                                                      int64_t item, const int width)
{
    const struct index_vector vector = rows->indices->vectors[0];
    const int indexed = rows->indices->side;
    const struct unit_range near = rows->forms[!indexed].range, far = rows->forms[indexed].range;
    const int64_t near_step = rows->outermost->step[!indexed],
                  far_step = rows->outermost->step[indexed];
    const int64_t near_start = rows->decoded->window.at[!indexed][VTPU_AXIS_BYTES];
    const int64_t far_start = rows->decoded->window.at[indexed][VTPU_AXIS_BYTES];
    const struct dma_transfer *transfer = &rows->decoded->transfer;
    unit_kernel *const kernel = transfer->combiner ? transfer->combiner->kernel : NULL;
    unit_kernel *const *additions = transfer->step->path->arithmetic->ops[VTPU_VOP_ADD];
    const int64_t items = rows->outermost->size;

    for (; item < items; item++) {
        uint64_t ahead = (uint64_t)vector.at[item + 32 < items ? item + 32 : item] * vector.step;
        uint8_t *listed, *chosen;
        int64_t distance;

        __builtin_prefetch((const void *)((uintptr_t)far.memory + far_start - far.start + ahead));
        if (vector.at[item] < 0)
            continue;
        if (__builtin_mul_overflow(vector.at[item], vector.step, &distance) || !is_near(distance))
            break;
        listed = within(&near, near_start + item * near_step, width, width);
        chosen = within(&far, far_start + item * far_step + distance, width, width);
        if (!listed || !chosen)
            break;
        if (indexed == DMA_FROM)
            dma_copy_element(listed, chosen, width);
        else if (width == 4 && kernel == additions[VTPU_ISA_F32])
            *(float *)chosen += *(const float *)listed;
        else if (width == 4 && kernel == additions[VTPU_ISA_U32])
            *(uint32_t *)chosen += *(const uint32_t *)listed;
        else if (kernel)
            kernel(chosen, (const void *[]){chosen, listed}, 1);
        else
            dma_copy_element(chosen, listed, width);
    }
    return item;
}

static int64_t move_elements(struct rows *rows, int64_t item)
{
    int width = rows->decoded->transfer.width;
    struct row first;

    if (rows->indices->vectors[0].at[item] < 0 || !find_row(rows, DMA_TO, item, &first) ||
        !find_row(rows, DMA_FROM, item, &first))
        return item;
    return width == 4   ? move_elements_of(rows, item, 4)
           : width == 8 ? move_elements_of(rows, item, 8)
                        : move_elements_of(rows, item, width);
}

/* `dims` starts the `words` operands of all the groups. */
static bool move_items(struct step *step, const struct op_window *op, int64_t rank,
                       const struct op_dim *dims, int words, int indexed_side,
                       const struct vector_plan *combiner)
{
    struct dma_dim outermost;
    struct decoded decoded;
    struct indices indices;
    int rest;

    if (rank < 1 || rank > VTPU_ISA_MAX_DIMS)
        return step_bad_operand(step);
    rest = words - (int)rank * DIM_OPERANDS;
    if (rest < INDEX_OPERANDS || rest % INDEX_OPERANDS)
        return step_bad_operand(step);
    if (!dma_decode(step, op, dims, rank, 1, &decoded))
        return false;
    if (decoded.elements == 0)
        return true;
    decoded.transfer.combiner = combiner;
    for (int side = 0; side < DMA_SIDES; side++)
        for (int axis = 0; axis < DMA_AXES; axis++)
            if (!is_near(decoded.window.at[side][axis]))
                return too_far(&decoded.transfer, side, decoded.window.at[side][VTPU_AXIS_BYTES]);

    indices.side = indexed_side;
    indices.count = rest / INDEX_OPERANDS;
    if (!dma_decode_dim(&decoded, dims, &outermost) ||
        !decode_indices(&decoded.transfer, OP_AS(index, dims[rank]), outermost.size, &indices))
        return false;

    struct rows rows = {&decoded, &outermost, &indices};
    bool are_rows = describe_rows(&rows);
    bool are_elements = are_rows && rows.length == 1 && indices.count == 1 &&
                        !decoded.transfer.sides[DMA_TO].tiled &&
                        !decoded.transfer.sides[DMA_FROM].tiled;

    for (int64_t item = 0; item < outermost.size; item++) {
        if (are_rows)
            item = are_elements ? move_elements(&rows, item) : move_rows(&rows, item);
        if (item < outermost.size && !move_item(&decoded, &outermost, &indices, item))
            return false;
    }
    return true;
}

bool unit_gather(struct step *step, const struct op_gather *op)
{
    return move_items(step, OP_AS(window, op->type), op->rank, OP_AS(dim, op->groups),
                      op->group_count, DMA_FROM, NULL);
}

bool unit_scatter(struct step *step, const struct op_scatter *op)
{
    struct vector_plan combiner;

    if (op->combiner == VTPU_VOP_XOR)
        return step_bad_operand(step);
    if (op->combiner && !vector_plan_combiner(step, op->combiner, op->type, &combiner))
        return false;
    return move_items(step, OP_AS(window, op->type), op->rank, OP_AS(dim, op->groups),
                      op->group_count, DMA_TO, op->combiner ? &combiner : NULL);
}
