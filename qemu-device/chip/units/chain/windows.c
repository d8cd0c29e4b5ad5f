/* SPDX-License-Identifier: MIT */
#include "chip/units/chain/windows.h"

#include "chip/units/dma.h"

/* Beyond any address, and small enough that a strip's worth of such steps add up safely. */
#define LONGEST_STEP (INT64_C(1) << 50)

static bool decode_tile(struct step *step, const int64_t *arguments, struct window *out)
{
    int64_t tile = arguments[0];

    out->log_h = VTPU_ISA_TILE_LOG_H(tile);
    out->log_w = VTPU_ISA_TILE_LOG_W(tile);
    out->log_p = VTPU_ISA_TILE_LOG_P(tile);
    out->pitch = arguments[1];
    out->origin[VTPU_AXIS_ROWS] = arguments[2];
    out->origin[VTPU_AXIS_COLUMNS] = arguments[3];
    return (tile == VTPU_ISA_TILE(out->log_h, out->log_w, out->log_p) && out->log_h <= 12 &&
            out->log_w <= 12 && out->log_p <= out->log_h) ||
           step_bad_operand(step);
}

bool chain_window_decode(struct step *step, const struct link *link, int64_t word,
                         const int64_t *arguments, struct window *out)
{
    const int form = VTPU_ISA_LINK_B(word), space = form & ~VTPU_ISA_TILED;
    uint64_t offsets = out->origin[VTPU_AXIS_BYTES] = *arguments++;

    out->width = link->width;
    out->in_vmem = space == VTPU_SPACE_VMEM;
    out->is_written = link->op == VTPU_LINK_STORE;
    out->uncached = out->needs_slot = out->is_written && space == VTPU_SPACE_UNCACHED;
    out->is_tiled = form & VTPU_ISA_TILED;
    out->range.size = 0;
    out->held_rows = 0;
    for (int d = 0; d < CHAIN_DIMS; d++) {
        const int axis = VTPU_ISA_AXIS_OF(VTPU_ISA_LINK_C(word), d);
        const int64_t distance = axis == VTPU_AXIS_NONE ? 0 : *arguments++;

        if (distance <= -LONGEST_STEP || distance >= LONGEST_STEP)
            return step_bad_operand(step);
        out->axes[d] = axis;
        out->steps[d] = distance;
        offsets |= axis == VTPU_AXIS_BYTES ? distance : 0;
    }
    if (offsets & (out->width - 1))
        return step_fault(step, VTPU_FAULT_ALIGNMENT, out->origin[VTPU_AXIS_BYTES]);
    return !out->is_tiled || decode_tile(step, arguments, out);
}

bool chain_window_follows_tiles(const struct window *w, int64_t *out_columns)
{
    if (w->axes[CHAIN_ROWS] != VTPU_AXIS_ROWS || w->axes[CHAIN_COLUMNS] != VTPU_AXIS_COLUMNS)
        return false;
    *out_columns = INT64_C(1) << w->log_w;
    return true;
}

/* A rectangle of a strip in which addresses are linear in the row and the column. */
struct piece {
    uint64_t address;
    int64_t sizes[CHAIN_DIMS], strides[CHAIN_DIMS]; /* those of planes are not used */
};

static inline void locate(const struct window *w, const int64_t *index, uint64_t *out_position)
{
    for (int axis = 0; axis < VTPU_AXIS_NONE; axis++) {
        out_position[axis] = w->origin[axis];
        for (int d = 0; d < CHAIN_DIMS; d++)
            out_position[axis] += w->axes[d] == axis ? (uint64_t)index[d] * w->steps[d] : 0;
    }
}

static inline uint64_t low_bits(uint64_t value, int count)
{
    return value & ((UINT64_C(1) << count) - 1);
}

static inline uint64_t tiled_address(const struct window *w, const uint64_t *position)
{
    uint64_t row = position[VTPU_AXIS_ROWS], column = position[VTPU_AXIS_COLUMNS];
    uint64_t tile = (row >> w->log_h) * w->pitch + (column >> w->log_w);
    uint64_t group = ((tile << w->log_h) + low_bits(row, w->log_h)) >> w->log_p;
    uint64_t element = (group << w->log_w) + low_bits(column, w->log_w);

    return position[VTPU_AXIS_BYTES] + ((element << w->log_p) + low_bits(row, w->log_p)) * w->width;
}

/* Cuts a dimension of the piece off where it would leave its tile, or its packed rows. */
static inline void keep_to_tile(const struct window *w, const uint64_t *position, int d,
                                struct piece *piece)
{
    const int axis = w->axes[d];
    int log_period = w->log_w, log_spacing = w->log_p;
    int64_t most = 1, step = w->steps[d];

    if (axis == VTPU_AXIS_BYTES || axis == VTPU_AXIS_NONE)
        return;
    if (axis == VTPU_AXIS_ROWS) {
        log_period = w->log_p ? w->log_p : w->log_h;
        log_spacing = w->log_p ? 0 : w->log_w;
    }

    const int64_t before = low_bits(position[axis], log_period);
    const int64_t after = (1 << log_period) - 1 - before;

    if (d == CHAIN_COLUMNS || axis != w->axes[CHAIN_COLUMNS])
        most += step == 1 ? after : step > 0 ? after / step : step ? before / -step : INT32_MAX;
    if (piece->sizes[d] > most)
        piece->sizes[d] = most;
    piece->strides[d] = most > 1 ? step * (w->width << log_spacing) : 0;
}

/* The largest piece that starts at `index`, up to the sizes given. */
static inline struct piece find_piece(const struct window *w, const int64_t *index, int64_t rows,
                                      int64_t columns)
{
    struct piece piece = {w->origin[VTPU_AXIS_BYTES],
                          {1, rows, columns},
                          {0, w->steps[CHAIN_ROWS], w->steps[CHAIN_COLUMNS]}};
    uint64_t position[VTPU_AXIS_NONE];

    if (!w->is_tiled) {
        for (int d = 0; d < CHAIN_DIMS; d++)
            piece.address += (uint64_t)index[d] * w->steps[d];
        return piece;
    }
    locate(w, index, position);
    piece.address = tiled_address(w, position);
    keep_to_tile(w, position, CHAIN_ROWS, &piece);
    keep_to_tile(w, position, CHAIN_COLUMNS, &piece);
    return piece;
}

/* The piece's first element, if all of it lies in the window's range. */
static inline uint8_t *within_range(const struct window *w, const struct piece *piece)
{
    uint64_t offset = piece->address - w->range.start;
    int64_t low = 0, high = 0;

    for (int d = CHAIN_ROWS; d < CHAIN_DIMS; d++) {
        int64_t span = (piece->sizes[d] - 1) * piece->strides[d];

        *(span < 0 ? &low : &high) += span;
    }
    if (offset >= w->range.size || offset < (uint64_t)-low || offset + high >= w->range.size)
        return NULL;
    return w->range.memory + offset;
}

/* Whether the piece's elements lie as they do in a slot whose rows are so long. */
static inline bool is_like_slot(const struct window *w, const struct piece *piece, int64_t columns)
{
    return piece->sizes[CHAIN_COLUMNS] == columns &&
           (columns == 1 || piece->strides[CHAIN_COLUMNS] == w->width) &&
           (piece->sizes[CHAIN_ROWS] == 1 || piece->strides[CHAIN_ROWS] == columns * w->width);
}

/* A strip on its way between a window and a slot. */
struct passage {
    struct step *step;
    struct window *window;
    const struct strip *strip;
    uint8_t *slot;
    struct prefetches *prefetches; /* or NULL */
    uint64_t to_next;              /* from this strip's first address to the next one's */
};

static inline void plan_prefetches(const struct passage *passage, struct piece piece)
{
    struct prefetches *prefetches = passage->prefetches;
    int64_t rows = piece.sizes[CHAIN_ROWS], row_stride = piece.strides[CHAIN_ROWS];
    int64_t bytes = piece.sizes[CHAIN_COLUMNS] * piece.strides[CHAIN_COLUMNS];

    if (!prefetches || bytes < CACHE_LINE || piece.strides[CHAIN_COLUMNS] > WIDEST_ELEMENT)
        return;
    piece.address += passage->to_next;

    const uint8_t *at = within_range(passage->window, &piece);

    bytes -= piece.strides[CHAIN_COLUMNS] - 1;
    if (row_stride >= 0 && row_stride < bytes + CACHE_LINE) {
        bytes += (rows - 1) * row_stride;
        rows = 1;
    }
    for (int64_t row = 0; at && row < rows && prefetches->count < MOST_RUNS; row++) {
        prefetches->runs[prefetches->count].at = at + row * row_stride;
        prefetches->runs[prefetches->count++].end = at + row * row_stride + bytes;
        prefetches->lines += bytes / CACHE_LINE + 1;
    }
}

static inline void copy_piece(const struct passage *passage, const struct piece *piece,
                              uint8_t *memory, uint8_t *slot)
{
    const struct unit_moves *moves = passage->step->path->moves;
    const struct window *w = passage->window;
    const int64_t width = w->width, slot_row = passage->strip->columns * width;
    int64_t rows = piece->sizes[CHAIN_ROWS], columns = piece->sizes[CHAIN_COLUMNS];
    int64_t row = piece->strides[CHAIN_ROWS], column = piece->strides[CHAIN_COLUMNS];
    unit_copy *copy = moves->copy[__builtin_ctz(width)];

    if (is_like_slot(w, piece, passage->strip->columns)) {
        columns *= rows;
        rows = 1;
        column = width;
    }
    if (!w->is_written) {
        copy(slot, memory, &(struct unit_plane){rows, columns, slot_row, width, row, column});
        return;
    }
    if (w->uncached && column == width && columns * width >= UNIT_SHORTEST_UNCACHED_ROW)
        copy = moves->copy_uncached;
    /* The kernels are quickest when they write adjacent elements one after another. */
    if (column != width && row == width)
        copy(memory, slot, &(struct unit_plane){columns, rows, column, row, width, slot_row});
    else
        copy(memory, slot, &(struct unit_plane){rows, columns, row, column, slot_row, width});
}

/* Copies a rectangle of the strip, which starts at (`top`, `left`) in it. */
static bool pass(const struct passage *passage, int64_t top, int64_t bottom, int64_t left,
                 int64_t right)
{
    const struct strip *strip = passage->strip;
    struct window *w = passage->window;
    struct piece piece = {0};

    for (int64_t row = top; row < bottom; row += piece.sizes[CHAIN_ROWS]) {
        for (int64_t column = left; column < right; column += piece.sizes[CHAIN_COLUMNS]) {
            const int64_t index[] = {strip->at[CHAIN_PLANES], strip->at[CHAIN_ROWS] + row,
                                     strip->at[CHAIN_COLUMNS] + column};

            piece = find_piece(w, index, bottom - row, right - column);

            uint8_t *memory = within_range(w, &piece);

            if (!memory) {
                if (!step_find(passage->step, w->in_vmem, piece.address, w->is_written, &w->range))
                    return false;
                memory = within_range(w, &piece);
            }
            if (memory) {
                plan_prefetches(passage, piece);
                copy_piece(passage, &piece, memory,
                           passage->slot + (row * strip->columns + column) * w->width);
                continue;
            }

            /* Memory is not contiguous here. One aligned element always lies in one range. */
            const int64_t rows = piece.sizes[CHAIN_ROWS], columns = piece.sizes[CHAIN_COLUMNS];
            const int64_t down = rows / 2, across = rows > 1 ? 0 : columns / 2;

            if (!pass(passage, row, row + (down ? down : 1), column,
                      column + (across ? across : columns)) ||
                !pass(passage, row + down, row + rows, column + across, column + columns))
                return false;
        }
    }
    return true;
}

uint8_t *chain_window_open(struct step *step, struct window *w, const struct strip *strip,
                           const struct strip *next, uint8_t *slot, struct prefetches *prefetches)
{
    if (w->is_written && w->needs_slot)
        return slot;

    const struct piece piece = find_piece(w, strip->at, strip->rows, strip->columns);
    struct passage passage = {step, w, strip, slot};

    if (next && !w->in_vmem) {
        passage.to_next = find_piece(w, next->at, 1, 1).address - piece.address;
        passage.prefetches = passage.to_next ? prefetches : NULL;
    }
    if (!w->needs_slot && piece.sizes[CHAIN_ROWS] == strip->rows &&
        is_like_slot(w, &piece, strip->columns)) {
        if (!w->range.size && !step_find(step, w->in_vmem, piece.address, w->is_written, &w->range))
            return NULL;

        uint8_t *memory = within_range(w, &piece);

        if (memory) {
            plan_prefetches(&passage, piece);
            return memory;
        }
    }
    if (w->is_written)
        return slot;
    if (window_repeats(w->axes[CHAIN_ROWS], w->axes[CHAIN_COLUMNS])) {
        /* A tiled address does not say where the piece ends, so only untiled strips are kept. */
        if (w->held_address == piece.address && w->held_rows >= strip->rows &&
            w->held_columns == strip->columns)
            return slot;
        w->held_address = piece.address;
        w->held_rows = w->is_tiled ? 0 : strip->rows;
        w->held_columns = strip->columns;
    }
    return pass(&passage, 0, strip->rows, 0, strip->columns) ? slot : NULL;
}

bool chain_window_read_first(struct step *step, const struct window *w, uint64_t *out_element)
{
    const uint64_t address = w->is_tiled ? tiled_address(w, w->origin) : w->origin[VTPU_AXIS_BYTES];
    const uint8_t *element = step_element(step, w->in_vmem, address, false);

    if (element)
        dma_copy_element((uint8_t *)out_element, element, w->width);
    return element != NULL;
}

bool chain_window_store(struct step *step, struct window *w, const struct strip *strip,
                        uint8_t *from)
{
    return pass(&(struct passage){step, w, strip, from}, 0, strip->rows, 0, strip->columns);
}
