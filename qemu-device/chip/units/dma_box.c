/* SPDX-License-Identifier: MIT */
/* Moving a box: the order of its loops, the ranges of memory that it spans, and its planes. */
#include <stdlib.h>
#include <string.h>

#include "chip/units/dma.h"
#include "chip/units/local.h"

#define SHORTEST_STRETCH 1024

static void combine(const struct dma_transfer *transfer, uint8_t *to, int64_t to_stride,
                    const uint8_t *from, int64_t from_stride, int64_t rows, int64_t columns)
{
    struct vector_blocks blocks = {
        rows, columns, to, to_stride, {{to, to_stride, false}, {from, from_stride, false}},
    };

    vector_apply(transfer->step->path, transfer->combiner, &blocks);
}

static inline void move_element(const struct dma_transfer *transfer, uint8_t *to,
                                const uint8_t *from)
{
    if (transfer->combiner && transfer->combiner->widen)
        combine(transfer, to, 0, from, 0, 1, 1);
    else if (transfer->combiner)
        transfer->combiner->kernel(to, (const void *[]){to, from}, 1);
    else
        dma_copy_element(to, from, transfer->width);
}

/* Steps the origin to the next item of the dimensions from `first` on, the earliest fastest. */
static inline bool next_item(struct dma_window *window, int first, int32_t *counters)
{
    for (int i = first; i < window->rank; i++) {
        const struct dma_dim *dim = &window->dims[i];

        if (++counters[i] < dim->size) {
            dma_advance(window, dim, 1);
            return true;
        }
        counters[i] = 0;
        dma_advance(window, dim, 1 - dim->size);
    }
    return false;
}

bool dma_move_elements(const struct dma_transfer *transfer, struct dma_window *window)
{
    int32_t counters[DMA_MAX_RANK] = {0};

    do {
        uint8_t *at[DMA_SIDES];

        for (int side = DMA_FROM; side >= DMA_TO; side--) {
            at[side] = step_element(transfer->step, transfer->sides[side].in_vmem,
                                    dma_address(transfer, side, window->at[side]), side == DMA_TO);
            if (!at[side])
                return false;
        }
        move_element(transfer, at[DMA_TO], at[DMA_FROM]);
        transfer->step->work += 4;
    } while (next_item(window, 0, counters));
    return true;
}

/* Elements that are not adjacent are brought together first, since kernels take no others. */
static void combine_spaced(const struct dma_transfer *transfer, uint8_t *to, const uint8_t *from,
                           const struct unit_plane *plane)
{
    unit_copy *copy = transfer->step->path->moves->copy[__builtin_ctz(transfer->width)];
    const int64_t width = transfer->width;
    _Alignas(64) uint8_t totals[VECTOR_CHUNK * sizeof(uint64_t)], terms[sizeof(totals)];

    for (int64_t done = 0, count; done < plane->columns; done += count) {
        uint8_t *at = to + done * plane->to_column;

        count = plane->columns - done < VECTOR_CHUNK ? plane->columns - done : VECTOR_CHUNK;
        copy(totals, at, &(struct unit_plane){1, count, 0, width, 0, plane->to_column});
        copy(terms, from + done * plane->from_column,
             &(struct unit_plane){1, count, 0, width, 0, plane->from_column});
        combine(transfer, totals, 0, terms, 0, 1, count);
        copy(at, totals, &(struct unit_plane){1, count, 0, plane->to_column, 0, width});
    }
}

void dma_move_plane(const struct dma_transfer *transfer, uint8_t *to, const uint8_t *from,
                    const struct unit_plane *plane)
{
    if (plane->rows * plane->columns == 1)
        move_element(transfer, to, from);
    else if (!transfer->combiner)
        transfer->step->path->moves->copy[__builtin_ctz(transfer->width)](to, from, plane);
    else if (plane->to_column == transfer->width && plane->from_column == transfer->width)
        combine(transfer, to, plane->to_row, from, plane->from_row, plane->rows, plane->columns);
    else
        for (int64_t row = 0; row < plane->rows; row++)
            combine_spaced(transfer, to + row * plane->to_row, from + row * plane->from_row, plane);
}

/*
 * The host foresees only reads that go in order, which a transposition's do not. If the box's first
 * dimensions read all of a stretch of memory, such as a tile, the next stretch can be asked for in
 * order meanwhile. Gives how many they are, or 0.
 */
static int count_stretch_dims(const struct dma_transfer *transfer, const struct dma_window *box)
{
    int64_t size = transfer->width, span = size;

    if (transfer->sides[DMA_FROM].in_vmem || box->dims[0].step[DMA_FROM] == transfer->width)
        return 0;
    for (int i = 0; i + 1 < box->rank && box->dims[i].step[DMA_FROM] > 0; i++) {
        size *= box->dims[i].size;
        span += (box->dims[i].size - 1) * box->dims[i].step[DMA_FROM];
        if (i > 0 && size == span && size >= SHORTEST_STRETCH)
            return i + 1;
    }
    return 0;
}

/* The box's first dimension gives a plane's columns, and its second the rows. */
static void move_planes(const struct dma_transfer *transfer, const struct dma_window *box,
                        uint8_t *to, const uint8_t *from)
{
    const struct unit_moves *moves = transfer->step->path->moves;
    unit_copy *copy = transfer->copy ? transfer->copy : moves->copy[__builtin_ctz(transfer->width)];
    const struct dma_dim *dims = box->dims;
    struct unit_plane plane = {
        .rows = dims[1].size,
        .columns = dims[0].size,
        .to_row = dims[1].step[DMA_TO],
        .to_column = dims[0].step[DMA_TO],
        .from_row = dims[1].step[DMA_FROM],
        .from_column = dims[0].step[DMA_FROM],
    };
    const int stretch = count_stretch_dims(transfer, box);
    int32_t counters[DMA_MAX_RANK] = {0};
    int i = box->rank;

    if (transfer->sides[DMA_TO].uncached && !transfer->copy && plane.to_column == transfer->width &&
        plane.from_column == transfer->width &&
        plane.columns * transfer->width >= UNIT_SHORTEST_UNCACHED_ROW)
        copy = moves->copy_uncached;
    for (;;) {
        if (stretch && i >= stretch)
            plane.upcoming = (uintptr_t)from + dims[stretch].step[DMA_FROM];
        else if (stretch)
            plane.upcoming += plane.rows * plane.columns * transfer->width;
        if (transfer->combiner)
            dma_move_plane(transfer, to, from, &plane);
        else
            copy(to, from, &plane);
        for (i = 2; i < box->rank && ++counters[i] == dims[i].size; i++) {
            counters[i] = 0;
            to -= (dims[i].size - 1) * dims[i].step[DMA_TO];
            from -= (dims[i].size - 1) * dims[i].step[DMA_FROM];
        }
        if (i == box->rank)
            break;
        to += dims[i].step[DMA_TO];
        from += dims[i].step[DMA_FROM];
    }
    if (stretch)
        transfer->step->local->upcoming = plane.upcoming;
    /* Such stores are not ordered with any others until a fence. */
    if (copy == moves->copy_uncached)
        moves->fence();
}

static void reverse(struct dma_window *box, struct dma_dim *dim)
{
    dma_advance(box, dim, dim->size - 1);
    for (int side = 0; side < DMA_SIDES; side++)
        dim->step[side] = -dim->step[side];
}

/* Where one side of a box lies, in the range that holds its lowest element. */
struct placement {
    uint8_t *origin;
    int64_t excess;           /* how far its highest element lies beyond the range's last one */
    struct dma_dim *coarsest; /* any, if it is one element */
};

static bool place(const struct dma_transfer *transfer, struct dma_window *box, int side,
                  struct placement *out)
{
    int64_t origin = box->at[side][VTPU_AXIS_BYTES], low = origin, high = origin, largest = 0;
    struct unit_range range;

    out->coarsest = &box->dims[0];
    for (int i = 0; i < box->rank; i++) {
        struct dma_dim *dim = &box->dims[i];
        int64_t span = dim->step[side] * (dim->size - 1);

        *(span < 0 ? &low : &high) += span;
        if (span != 0 && llabs(dim->step[side]) > largest) {
            largest = llabs(dim->step[side]);
            out->coarsest = dim;
        }
    }
    if (!step_find(transfer->step, transfer->sides[side].in_vmem, low, side == DMA_TO, &range))
        return false;
    out->excess = high + transfer->width - (int64_t)(range.start + range.size);
    out->origin = out->excess > 0 ? NULL : range.memory + (origin - range.start);
    return true;
}

/* Cuts the box until each side of each piece lies in one range. */
static bool move_across_ranges(const struct dma_transfer *transfer, struct dma_window *box)
{
    for (;;) {
        struct placement placements[DMA_SIDES];
        struct dma_window part;
        struct dma_dim *dim;
        int64_t items;
        int side;

        for (side = DMA_FROM; side >= DMA_TO; side--) {
            if (!place(transfer, box, side, &placements[side]))
                return false;
            if (!placements[side].origin)
                break;
        }
        if (side < DMA_TO) {
            move_planes(transfer, box, placements[DMA_TO].origin, placements[DMA_FROM].origin);
            return true;
        }

        /* Elements are aligned, so it takes two to span ranges, and there is a coarsest. */
        dim = placements[side].coarsest;
        if (dim->step[side] < 0)
            reverse(box, dim);
        items = dim->size - (placements[side].excess + dim->step[side] - 1) / dim->step[side];
        if (items < 1)
            items = 1;
        dma_copy_window(&part, box);
        part.dims[dim - box->dims].size = items;
        if (!move_across_ranges(transfer, &part))
            return false;
        dma_advance(box, dim, items);
        dim->size -= items;
        transfer->step->work += 64;
    }
}

/* Sorts the dimensions from `first` on by their strides on one side, the smallest first. */
static void sort_dims(struct dma_window *box, int first, int side)
{
    for (int i = first + 1; i < box->rank; i++) {
        struct dma_dim dim = box->dims[i];
        int j = i;

        for (; j > first && llabs(box->dims[j - 1].step[side]) > llabs(dim.step[side]); j--)
            box->dims[j] = box->dims[j - 1];
        box->dims[j] = dim;
    }
}

static void merge_dims(struct dma_window *box)
{
    int last = 0;

    for (int i = 1; i < box->rank; i++) {
        struct dma_dim *inner = &box->dims[last];
        const struct dma_dim *outer = &box->dims[i];

        if (outer->step[DMA_TO] == inner->step[DMA_TO] * inner->size &&
            outer->step[DMA_FROM] == inner->step[DMA_FROM] * inner->size)
            inner->size *= outer->size;
        else
            box->dims[++last] = *outer;
    }
    box->rank = last + 1;
}

/* Which dimension, after the first, is best as a plane's rows. */
static int choose_rows(const struct dma_window *box, int width)
{
    const struct dma_dim *dims = box->dims;
    int best = 1;

    /* A transposition reads along one dimension and writes along the other. */
    if (dims[0].step[DMA_FROM] != width && dims[0].step[DMA_FROM] != 0)
        for (int i = 1; i < box->rank; i++)
            if (dims[i].step[DMA_FROM] == width && dims[0].size * dims[i].size >= 32)
                return i;
    /* A small plane would not be worth its call. */
    if (dims[0].size * dims[1].size * width < 256)
        for (int i = 2; i < box->rank; i++)
            if (dims[i].size > dims[best].size)
                best = i;
    return best;
}

static bool has_steps(const struct dma_dim *dim, int64_t size, int64_t to, int64_t from)
{
    return dim->size == size && dim->step[DMA_TO] == to && dim->step[DMA_FROM] == from;
}

/* Drops the first `count` dimensions, if they make up an aligned element of that width. */
static bool absorb_dims(struct dma_window *box, int count, int64_t width)
{
    int64_t bits = box->at[DMA_TO][VTPU_AXIS_BYTES] | box->at[DMA_FROM][VTPU_AXIS_BYTES];

    for (int i = count; i < box->rank; i++)
        bits |= box->dims[i].step[DMA_TO] | box->dims[i].step[DMA_FROM];
    if (box->rank <= count || (bits & (width - 1)))
        return false;
    box->rank -= count;
    memmove(box->dims, box->dims + count, box->rank * sizeof(*box->dims));
    return true;
}

/*
 * Packed rows give a box innermost dimensions of two or four elements, which no loop is good at.
 * Such a group moves as one wider element. So does a square of them that is to be transposed.
 */
static bool widen_elements(const struct dma_transfer *transfer, struct dma_window *box,
                           struct dma_transfer *out)
{
    const int64_t width = transfer->width, size = box->dims[0].size, bytes = size * width;

    if (transfer->combiner || (bytes != 2 && bytes != 4 && bytes != 8))
        return false;
    *out = *transfer;
    if (has_steps(&box->dims[0], size, width, width) && absorb_dims(box, 1, bytes)) {
        out->width = (int)bytes;
        return true;
    }
    if (bytes != 4 || size == 1 || box->rank < 2 || !has_steps(&box->dims[0], size, width, 4) ||
        !has_steps(&box->dims[1], size, 4, width) || !absorb_dims(box, 2, 4 * size))
        return false;
    out->width = (int)(4 * size);
    out->copy = transfer->step->path->moves->transpose_squares[width - 1];
    return true;
}

bool dma_move_box(const struct dma_transfer *transfer, struct dma_window *box)
{
    struct dma_transfer wider;
    struct dma_dim rows;
    int chosen;

    for (int i = 0; i < box->rank; i++)
        if (box->dims[i].step[DMA_TO] < 0)
            reverse(box, &box->dims[i]);
    sort_dims(box, 0, DMA_TO);
    merge_dims(box);
    if (widen_elements(transfer, box, &wider))
        transfer = &wider;
    if (box->rank == 1)
        box->dims[box->rank++] = (struct dma_dim){.size = 1};

    /* VMEM is in the host's caches. Memory is not, so it is gone through in order. */
    if (!transfer->sides[DMA_FROM].in_vmem)
        sort_dims(box, 1, DMA_FROM);
    chosen = choose_rows(box, transfer->width);
    rows = box->dims[chosen];
    memmove(&box->dims[2], &box->dims[1], (chosen - 1) * sizeof(rows));
    box->dims[1] = rows;
    return move_across_ranges(transfer, box);
}
