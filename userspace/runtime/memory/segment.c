/* SPDX-License-Identifier: MIT */
#include "runtime/memory/segment.h"

#include <errno.h>
#include <stdlib.h>

/* The address just past the segment `before`, or the lowest address if that is NULL. */
static uint64_t end_of(const struct address_space *space, const struct segment *before)
{
    return before ? before->address + before->size : space->start;
}

static uint64_t gap_start(const struct segment *segment)
{
    return end_of(segment->space, TAILQ_PREV(segment, segment_row, link));
}

/* Lists the segment in `after_gaps` exactly if a gap lies just below it. It may be NULL. */
static void note_gap(struct segment *segment)
{
    if (!segment || segment->after_gap == (gap_start(segment) < segment->address))
        return;
    segment->after_gap = !segment->after_gap;
    if (segment->after_gap)
        LIST_INSERT_HEAD(&segment->space->after_gaps, segment, gap_link);
    else
        LIST_REMOVE(segment, gap_link);
}

/*
 * Gives the segment free addresses, and lists it. Segments fill gaps, which keeps the page tables
 * few. The exception is a large gathered segment, which goes above all others: it may be very many
 * ranges, and the chip binds a range faster the fewer there are above it.
 */
static void place(struct segment *segment)
{
    struct address_space *space = segment->space;
    bool large = segment->size >= DRM_VTPU_LARGE_PAGE_SIZE;
    uint64_t alignment = large ? DRM_VTPU_LARGE_PAGE_SIZE : DRM_VTPU_PAGE_SIZE;
    uint64_t top = round_up_to(end_of(space, TAILQ_LAST(&space->segments, segment_row)), alignment);
    struct segment *next = NULL;

    if (!large || segment->kind != SEGMENT_GATHERED || top > space->end / 2)
        LIST_FOREACH (next, &space->after_gaps, gap_link)
            if (round_up_to(gap_start(next), alignment) + segment->size <= next->address)
                break;
    segment->address = next ? round_up_to(gap_start(next), alignment) : top;
    if (next)
        TAILQ_INSERT_BEFORE(next, segment, link);
    else
        TAILQ_INSERT_TAIL(&space->segments, segment, link);
    note_gap(segment);
    note_gap(next);
}

static void unplace(struct segment *segment)
{
    struct segment *next = TAILQ_NEXT(segment, link);

    if (segment->after_gap)
        LIST_REMOVE(segment, gap_link);
    TAILQ_REMOVE(&segment->space->segments, segment, link);
    note_gap(next);
}

static struct segment *new_segment(struct address_space *space, enum segment_kind kind,
                                   uint64_t size)
{
    struct segment *segment = malloc(sizeof(*segment));

    if (segment) {
        *segment = (struct segment){.space = space, .kind = kind, .size = size};
        TAILQ_INIT(&segment->blocks);
        place(segment);
    }
    return segment;
}

int segment_create(struct address_space *space, struct transport_memory *memory,
                   uint32_t bind_flags, struct segment **out_segment)
{
    struct segment *segment = new_segment(space, SEGMENT_FOR_LARGE, memory->size);
    int error = segment ? TRANSPORT(space, bind, memory, segment->address, bind_flags) : -ENOMEM;

    if (error) {
        TRANSPORT(space, memory_free, memory);
        if (segment)
            unplace(segment);
        free(segment);
        return error;
    }
    segment->memory = *memory;
    segment->has_memory = true;
    *out_segment = segment;
    return 0;
}

static void unbind(struct segment *segment)
{
    TRANSPORT(segment->space, unbind_range, segment->memory.chip, segment->memory.context,
              segment->address, segment->size);
    unplace(segment);
    if (segment->pool && segment->kind != SEGMENT_GATHERED)
        segment->pool->reserved -= segment->size;
}

int segment_gather(struct address_space *space, struct block *pieces, uint64_t size,
                   struct segment **out_segment)
{
    struct segment *segment = new_segment(space, SEGMENT_GATHERED, size);

    if (!segment)
        return -ENOMEM;
    segment->memory.chip = space->chip;
    segment->memory.context = pieces->segment->memory.context;

    uint64_t address = segment->address;

    for (const struct block *piece = pieces; piece; piece = piece->next_piece) {
        const struct segment *lender = piece->segment;
        int error = TRANSPORT(space, bind_part, &lender->memory, piece->address - lender->address,
                              piece->size, address);

        if (error) {
            unbind(segment);
            free(segment);
            return error;
        }
        address += piece->size;
    }
    segment->pieces = pieces;
    *out_segment = segment;
    return 0;
}

static void free_memory(struct segment *segment)
{
    if (segment->has_memory)
        TRANSPORT(segment->space, memory_free, &segment->memory);
    segment->has_memory = false;
}

void segment_lose(struct segment *segment, const vtpu_status *why)
{
    unbind(segment);
    segment->lost = status_share(why);
    if (!segment->memory.host)
        free_memory(segment);
}

void segment_destroy(struct segment *segment)
{
    if (!segment->lost)
        unbind(segment);
    free_memory(segment);
    vtpu_executable_release(segment->owner);
    vtpu_status_free(segment->lost);
    free(segment);
}
