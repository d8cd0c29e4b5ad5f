/* SPDX-License-Identifier: MIT */
/*
 * Holes: a pool's free blocks, which are kept in bins by size, cut to measure and merged.
 *
 * A block of a page or more starts a page, and a smaller one lies within a page. So no block keeps
 * more pages from being free than its size, rounded up, fills.
 */
#ifndef VTPU_RUNTIME_HOLES_H
#define VTPU_RUNTIME_HOLES_H

#include "runtime/pool.h"

/* The bin for a block of `size` bytes, which is at least 4. */
int bin_of(uint64_t size);
void bin_add(struct block_bin *bin, struct block *block);
/* Takes the block out of its bin, if it is in one. */
void bin_remove(struct block *block);

/* A hole with room for `size` bytes and not for much more than `most`, or NULL. */
struct block *holes_find(struct pool *pool, enum segment_kind kind, uint64_t size, uint64_t most);
/* One of the largest holes, and the bytes of its whole pages. NULL if none has a whole page. */
struct block *holes_find_largest(struct pool *pool, uint64_t *out_size);
/* The bytes of the whole pages in all the pool's holes. */
uint64_t holes_count_pages(const struct pool *pool);

/* Cuts a block of that size from a hole with room for it. NULL if the host is out of memory. */
struct block *holes_take(struct block *hole, uint64_t size);
/* Splits off what follows the first `size` bytes, in no bin. NULL if the host is out of memory. */
struct block *block_split(struct block *block, uint64_t size);
/* Merges a block that has become free with the holes beside it. Returns the hole, in no bin. */
struct block *holes_merge(struct block *block);
/* Makes the hole, which is in a pool's segment, one that can be found. */
void holes_add(struct block *hole);

static inline bool block_is_free(const struct block *block)
{
    return block && !block->holders && !block->uses;
}

static inline bool block_fills_segment(const struct block *block)
{
    return block->address == block->segment->address && !TAILQ_NEXT(block, neighbours);
}

#endif
