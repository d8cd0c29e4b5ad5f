/* SPDX-License-Identifier: MIT */
#include "runtime/memory/holes.h"

#include <stdlib.h>

enum {
    PAGE = DRM_VTPU_PAGE_SIZE,
    LOOKS_IN_A_BIN = 16,
};

int bin_of(uint64_t size)
{
    int log = 63 - __builtin_clzll(size);

    return log * 4 + (int)(size >> (log - 2) & 3);
}

void bin_add(struct block_bin *bin, struct block *block)
{
    LIST_INSERT_HEAD(bin, block, bin);
    block->binned = true;
}

void bin_remove(struct block *block)
{
    struct segment *segment = block->segment;

    if (block->binned)
        LIST_REMOVE(block, bin);
    if (segment->idle)
        segment->pool->idle_segments--;
    block->binned = segment->idle = false;
}

/* The bytes of the hole that come before the first start of a page. */
static uint64_t head_of(const struct block *hole)
{
    uint64_t to_page = -hole->address % PAGE;

    return to_page < hole->size ? to_page : hole->size;
}

/* The largest block that can be cut from the hole. This size chooses the hole's bin. */
static uint64_t room_in(const struct block *hole)
{
    uint64_t head = head_of(hole);

    return head > hole->size - head ? head : hole->size - head;
}

static uint64_t whole_pages_in(const struct block *hole)
{
    return room_in(hole) / PAGE * PAGE;
}

void holes_add(struct block *hole)
{
    struct segment *segment = hole->segment;
    struct pool *pool = segment->pool;
    unsigned bin = bin_of(room_in(hole));

    bin_add(&pool->holes[segment->kind][bin], hole);
    pool->worth_a_look[segment->kind][bin / 64] |= UINT64_C(1) << bin % 64;
    segment->idle = block_fills_segment(hole);
    pool->idle_segments += segment->idle;
}

/* The first bin from `bin` on that has a hole, or POOL_BINS. */
static unsigned next_filled(struct pool *pool, enum segment_kind kind, unsigned bin)
{
    while (bin < POOL_BINS) {
        uint64_t *word = &pool->worth_a_look[kind][bin / 64], ahead = *word >> bin % 64;

        if (!ahead) {
            bin = bin / 64 * 64 + 64;
            continue;
        }
        bin += (unsigned)__builtin_ctzll(ahead);
        if (!LIST_EMPTY(&pool->holes[kind][bin]))
            break;
        *word &= ~(UINT64_C(1) << bin % 64);
    }
    return bin;
}

struct block *holes_find(struct pool *pool, enum segment_kind kind, uint64_t size, uint64_t most)
{
    unsigned last = bin_of(most);

    for (unsigned bin = bin_of(size); (bin = next_filled(pool, kind, bin)) <= last; bin++) {
        struct block *hole;
        int looks = 0;

        LIST_FOREACH (hole, &pool->holes[kind][bin], bin) {
            if (kind == SEGMENT_GATHERED ? hole->size == size : room_in(hole) >= size)
                return hole;
            if (++looks == LOOKS_IN_A_BIN)
                break;
        }
    }
    return NULL;
}

struct block *holes_find_largest(struct pool *pool, uint64_t *out_size)
{
    for (int bin = POOL_BINS - 1; bin >= bin_of(PAGE); bin--) {
        for (int kind = 0; kind < SEGMENT_GATHERED; kind++) {
            struct block *hole = LIST_FIRST(&pool->holes[kind][bin]);

            if (hole) {
                *out_size = whole_pages_in(hole);
                return hole;
            }
        }
    }
    return NULL;
}

uint64_t holes_count_pages(const struct pool *pool)
{
    const struct block *hole;
    uint64_t total = 0;

    for (int kind = 0; kind < SEGMENT_GATHERED; kind++)
        for (int bin = bin_of(PAGE); bin < POOL_BINS; bin++)
            LIST_FOREACH (hole, &pool->holes[kind][bin], bin)
                total += whole_pages_in(hole);
    return total;
}

struct block *block_split(struct block *block, uint64_t size)
{
    struct block *rest = malloc(sizeof(*rest));

    if (!rest)
        return NULL;
    *rest = (struct block){
        .segment = block->segment, .address = block->address + size, .size = block->size - size};
    block->size = size;
    TAILQ_INSERT_AFTER(&block->segment->blocks, block, rest, neighbours);
    return rest;
}

struct block *holes_take(struct block *hole, uint64_t size)
{
    uint64_t skipped = head_of(hole) < size ? head_of(hole) : 0;
    struct block *block = skipped ? block_split(hole, skipped) : hole;

    if (!block)
        return NULL;
    bin_remove(hole);
    if (block->size > size) {
        struct block *rest = block_split(block, size);

        if (!rest) {
            holes_add(holes_merge(block));
            return NULL;
        }
        holes_add(rest);
    }
    if (skipped)
        holes_add(hole);
    return block;
}

static void merge(struct block *first, struct block *second)
{
    bin_remove(first);
    bin_remove(second);
    first->size += second->size;
    TAILQ_REMOVE(&first->segment->blocks, second, neighbours);
    free(second);
}

struct block *holes_merge(struct block *block)
{
    struct block *before = TAILQ_PREV(block, block_row, neighbours);
    struct block *after = TAILQ_NEXT(block, neighbours);

    if (block_is_free(after))
        merge(block, after);
    if (!block_is_free(before))
        return block;
    merge(before, block);
    return before;
}
