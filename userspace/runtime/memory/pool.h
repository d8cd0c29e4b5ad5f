/* SPDX-License-Identifier: MIT */
/* Allocating blocks, and counting their holders and uses. Errors are negated errnos. */
#ifndef VTPU_RUNTIME_MEMORY_POOL_H
#define VTPU_RUNTIME_MEMORY_POOL_H

#include "runtime/memory/memory.h"

/*
 * Gives a block with one holder. If `queue` is not NULL the block may be a recycled one, so a job
 * of that queue must be the first to touch it.
 */
int pool_allocate(struct pool *pool, uint64_t size, const void *queue, struct block **out_block);
/* Makes a foreign block of `memory`, with one holder. If that fails, `memory` is freed. */
int block_adopt(struct address_space *space, struct transport_memory *memory, uint32_t bind_flags,
                struct block **out_block);

/* How many more bytes a pool in HBM could get from the driver now, in whole pages. */
uint64_t pool_headroom(const struct pool *pool);
/* The headroom of a pool in HBM, and the bytes in its holes. */
uint64_t pool_free_bytes(const struct pool *pool);

/* Gives every pool's wholly free segments back to the driver. */
void pool_trim_all(struct address_space *space);
/*
 * Gives up all of the address space's memory, which no job may be using. Blocks then report `why`.
 */
void pool_lose_all(struct address_space *space, const vtpu_status *why);

void block_hold(struct block *block);
void block_release(struct block *block); /* The block may be NULL. */
/*
 * Counts a use by a job of `queue`, which is NULL if the job may run out of order. Returns the
 * `on_its_queue` to give to block_end_use().
 */
bool block_use(struct block *block, const void *queue);
void block_end_use(struct block *block, bool on_its_queue);

#endif
