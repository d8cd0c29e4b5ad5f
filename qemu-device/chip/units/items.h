/* SPDX-License-Identifier: MIT */
/*
 * The inner loops of gathers and scatters. A batch of items is first located, which turns indices
 * into offsets, and then moved. Offsets count elements, and have 31 bits.
 */
#ifndef VTPU_CHIP_UNITS_ITEMS_H
#define VTPU_CHIP_UNITS_ITEMS_H

#include "chip/units/path.h"

#define UNIT_SKIPPED 0x80000000U /* set in the offset of an item that is not to be moved */
/* Kernels look so far beyond a batch's last offset, for what to prefetch. */
#define UNIT_ITEMS_AHEAD 16

/*
 * How one index moves an item. It names the position x = origin + index * step along an axis, which
 * adds the offset of x, less the `least` that any index gives, to the item's.
 */
struct unit_term {
    uint32_t last; /* the greatest index; it is below 2^31 */
    bool skips;    /* an item with any other, where otherwise that is clamped */
    uint32_t origin, step;
    uint32_t log_tile, tile, middle, spread, low, least;
};

static inline uint32_t unit_term_offset(const struct unit_term *t, uint32_t x)
{
    return (x >> t->log_tile) * t->tile + ((x & t->middle) << t->spread) + (x & t->low);
}

typedef void unit_locate(uint32_t *offsets, const void *indices, int64_t count,
                         const struct unit_term *term);

/* Some of an item's elements, which are evenly spaced on each side. The starts are in bytes. */
struct unit_run {
    int64_t to, from, count;
};

/* Items of one form, whose runs are adjacent elements. The near side has none that are skipped. */
struct unit_rows {
    int64_t count;
    uint8_t *to;
    const uint8_t *from;
    const uint32_t *to_offsets, *from_offsets;
    bool gathers;  /* so the source is the far side, and the destination is not worth prefetching */
    bool uncached; /* needs unit_moves' fence afterwards */
    bool are_dense;     /* each is one run, and on the near side follows the one before */
    uintptr_t upcoming; /* 0, or as many bytes as the items have, which are worth prefetching */
    int run_count;
    const struct unit_run *runs;
};

typedef void unit_move_rows(const struct unit_rows *rows);
/* Items of one element, which are adjacent on the side that has no offsets. */
typedef void unit_move_elements(void *to, const void *from, const uint32_t *offsets, int64_t count);

struct unit_items {
    unit_locate *locate[UNIT_TYPES];       /* for s32, u32 and s64 */
    unit_move_elements *take[UNIT_WIDTHS]; /* skips nothing */
    unit_move_elements *put[UNIT_WIDTHS];
    unit_move_rows *copy_rows[UNIT_WIDTHS];
    /* The usual combiners have these. The others are NULL. */
    unit_move_elements *combine[UNIT_OPS][UNIT_TYPES];
    unit_move_rows *combine_rows[UNIT_OPS][UNIT_TYPES];
};

#endif
