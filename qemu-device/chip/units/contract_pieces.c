/* SPDX-License-Identifier: MIT */
/* Packing a piece of a product's factor, from whichever ranges of memory it lies in. */
#include <string.h>

#include "chip/units/contract.h"

#define WORK_FOR_CUT 16
#define MOST_IN_LINE 256 /* pairs of cache lines that are listed for each line of a piece */

static void load(const struct contraction *p, const struct piece *piece, uintptr_t from)
{
    const struct factor *f = piece->factor;

    p->step->path->loads->load(&(struct unit_load){p->type, f->type, p->width, f->width, f->convert,
                                                   from, piece->lines, piece->along, piece->to,
                                                   piece->line_stride, piece->panel_stride});
}

struct span {
    int64_t low, high;
};

static struct span span_of(struct unit_offsets items)
{
    struct span span = {items.at[0], items.at[0]};

    for (int i = 1; i < items.count; i++) {
        span.low = items.at[i] < span.low ? items.at[i] : span.low;
        span.high = items.at[i] > span.high ? items.at[i] : span.high;
    }
    return span;
}

/* Halves the piece until each part lies in one range, as a single element does. */
static bool pack_across_ranges(const struct contraction *p, const struct piece *piece)
{
    const struct span down = span_of(piece->lines), along = span_of(piece->along);
    const int64_t first = piece->factor->address + piece->offset;
    struct piece parts[2] = {*piece, *piece};
    struct unit_range range;

    p->step->work += WORK_FOR_CUT;
    if (!step_find(p->step, piece->factor->in_vmem, first + down.low + along.low, false, &range))
        return false;
    if ((uint64_t)(first + down.high + along.high) - range.start < range.size) {
        load(p, piece, (uintptr_t)range.memory + (first - range.start));
        return true;
    }
    if (down.high - down.low > along.high - along.low) {
        const int half = piece->lines.count / 2;

        parts[0].lines.count = half;
        parts[1].lines = some_of(piece->lines, half, piece->lines.count);
        parts[1].to += half * piece->line_stride;
    } else {
        /* A part starts a panel, or else lies within one. */
        const int count = piece->along.count;
        const int half = count > VTPU_ISA_PANEL ? round_up(count / 2, VTPU_ISA_PANEL) : count / 2;

        parts[0].along.count = half;
        parts[1].along = some_of(piece->along, half, count);
        parts[1].to +=
            half / VTPU_ISA_PANEL * piece->panel_stride + half % VTPU_ISA_PANEL * p->width;
    }
    return pack_across_ranges(p, &parts[0]) && pack_across_ranges(p, &parts[1]);
}

bool contract_pack(const struct contraction *p, const struct piece *piece)
{
    const int count = piece->along.count, panel_row = VTPU_ISA_PANEL * p->width;

    if (piece->lines.count == 0 || count == 0)
        return true;
    /* What is left there from other work could be subnormal, which slows some hosts down. */
    if (count % VTPU_ISA_PANEL && piece->line_stride == panel_row)
        memset(piece->to + count / VTPU_ISA_PANEL * piece->panel_stride, 0,
               (size_t)piece->lines.count * panel_row);
    if (!piece->factor->is_whole)
        return pack_across_ranges(p, piece);
    load(p, piece, piece->factor->host + piece->offset);
    return true;
}

/* Gives an offset for each pair of cache lines that the items lie in, if they start from `base`. */
static int list_in_line(uintptr_t base, struct unit_offsets items, int64_t *out_offsets)
{
    uintptr_t last = 0;
    int count = 0;

    for (int i = 0, run; i < items.count; i += run) {
        run = (int)least(items.run[i], items.count - i);

        const uintptr_t start = base + items.at[i], end = start + (uintptr_t)(run - 1) * items.step;

        for (uintptr_t line = start / UNIT_CACHE_LINE; line <= end / UNIT_CACHE_LINE; line++) {
            if (line - last < 2 || count == MOST_IN_LINE)
                continue;
            last = line;
            out_offsets[count++] = (int64_t)(line * UNIT_CACHE_LINE + UNIT_CACHE_LINE / 2 - base);
        }
    }
    return count;
}

/* Asking the host for an address is harmless, whatever is there or not. */
uintptr_t *contract_list_lines(const struct piece *piece, uintptr_t *list, const uintptr_t *limit)
{
    const bool across = piece->lines.longest > piece->along.longest;
    const struct unit_offsets outer = across ? piece->along : piece->lines;
    const struct unit_offsets inner = across ? piece->lines : piece->along;
    const uintptr_t base = piece->factor->host + piece->offset;
    int64_t offsets[MOST_IN_LINE];
    uintptr_t last = 0;

    if (outer.count == 0)
        return list;

    const int count = list_in_line(base + outer.at[0], inner, offsets);

    for (int i = 0; i < outer.count && limit - list >= count; i++) {
        const uintptr_t start = base + outer.at[i];

        if (start / UNIT_CACHE_LINE == last)
            continue;
        last = start / UNIT_CACHE_LINE;
        for (int j = 0; j < count; j++)
            *list++ = start + offsets[j];
    }
    return list;
}
