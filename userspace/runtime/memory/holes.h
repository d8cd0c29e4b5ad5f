/* SPDX-License-Identifier: MIT */
/*
 * A pool's holes, which are kept in bins by size, cut to measure, and merged with their neighbours.
 *
 * A block of a page or more begins at the start of a page, and a smaller one lies within one page.
 * So no block keeps more pages from being free than its size, rounded up, fills.
 */
#ifndef VTPU_RUNTIME_MEMORY_HOLES_H
#define VTPU_RUNTIME_MEMORY_HOLES_H

#include "runtime/memory/memory.h"

/* The bin for a block of `size` bytes, which is at least 4. */
int bin_of(uint64_t size);
void bin_add(struct block_bin *bin, struct block *block);
/* Takes the block out of its bin, if it is in one. */
void bin_remove(struct block *block);

/* A hole with room for `size` bytes and not for much more than `most`, or NULL. */
struct block *holes_find(struct pool *pool, enum segment_kind kind, uint64_t size, uint64_t most);
/* One of the largest holes, and the bytes of its whole pages. NULL if no hole has a whole page. */
struct block *holes_find_largest(struct pool *pool, uint64_t *out_size);
/* The bytes of the whole pages in all the pool's holes. */
uint64_t holes_count_pages(const struct pool *pool);

/* Cuts a block of `size` bytes from a hole with room for it. NULL if malloc() fails. */
struct block *holes_take(struct block *hole, uint64_t size);
/* Makes a new block, in no bin, of what follows the first `size` bytes. NULL if malloc() fails. */
struct block *block_split(struct block *block, uint64_t size);
/* Merges a block that has become free with the holes beside it. Returns the hole, in no bin. */
struct block *holes_merge(struct block *block);
/* Puts a hole in its pool's bins, where holes_find() looks. */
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
