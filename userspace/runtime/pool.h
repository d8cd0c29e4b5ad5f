/* SPDX-License-Identifier: MIT */
/*
 * The caching allocator: blocks cut from segments, which it keeps.
 *
 * A block has holders, who own its contents, and uses, by unfinished jobs. It is free once it has
 * neither. With no holder and all its uses on one lane it is recyclable: later work on that lane
 * may have it at once, so a loop that runs ahead of the chip needs no more memory than one in step.
 *
 * A block never moves. If HBM is short and no hole is large enough, the free pages of many holes
 * are gathered into a new segment, so whatever fits in the free pages can be had.
 */
#ifndef VTPU_RUNTIME_POOL_H
#define VTPU_RUNTIME_POOL_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/queue.h>

#include <vtpu/status.h>

#include "runtime/segment.h"

struct chip;
struct lane;

enum {
    POOL_BINS = 256 /* four for each power of two */
};

struct block {
    struct segment *segment;
    uint64_t address, size;
    uint32_t holders, uses;
    const struct lane *lane; /* which has `lane_uses` of the uses */
    uint32_t lane_uses;
    uint64_t last_call;       /* the last function call that had it among its arguments */
    uint64_t spare;           /* its last bytes, which only uses from before it was recycled need */
    uint64_t abandoned;       /* its share of its pool's `abandoned` */
    bool binned;              /* it is in a list of free or of recyclable blocks */
    struct block *next_piece; /* of the gathered segment that it is a piece of */
    TAILQ_ENTRY(block) neighbours;
    LIST_ENTRY(block) bin;
};

LIST_HEAD(block_bin, block);

struct pool {
    struct chip *chip;
    bool host;
    uint64_t limit;
    uint64_t reserved, in_use, peak;
    uint64_t abandoned; /* the part of `in_use` that unfinished jobs will free */
    uint64_t lacked;    /* the size that it last had no room for; see memory_await() */
    size_t idle_segments;
    struct block_bin holes[SEGMENT_KINDS][POOL_BINS];
    uint64_t worth_a_look[SEGMENT_KINDS][POOL_BINS / 64]; /* A bin whose bit is 0 is empty. */
    struct block_bin recyclable[POOL_BINS];
};

static inline uint64_t round_up_to(uint64_t size, uint64_t multiple)
{
    return (size + multiple - 1) / multiple * multiple;
}

/*
 * A block with one holder. If `lane` is not NULL, a job of that lane must be the first to touch it.
 * Returns 0 or a negated errno, as does block_adopt().
 */
int pool_allocate(struct pool *pool, uint64_t size, const struct lane *lane,
                  struct block **out_block);
/* Takes `memory`, even if it fails, and makes one block of it. */
int block_adopt(struct chip *chip, struct transport_memory *memory, uint32_t bind_flags,
                struct block **out_block);

/* How much more HBM the pool could get from the driver now, in whole pages. */
uint64_t pool_headroom(const struct pool *pool);

/* Gives back the segments that are wholly free. */
void pool_trim(struct pool *pool);
/* Gives up all of the chip's memory, which no job may be using. Its blocks then report `why`. */
void pool_lose_all(struct chip *chip, const vtpu_status *why);

void block_hold(struct block *block);
void block_release(struct block *block); /* takes NULL */
/* `lane` is NULL unless it runs its jobs in order. Returns what to give to block_end_use(). */
bool block_use(struct block *block, const struct lane *lane);
void block_end_use(struct block *block, bool on_its_lane);

/* Where the CPU sees a block of host memory. */
static inline void *block_host(const struct block *block)
{
    return (char *)block->segment->memory.host + (block->address - block->segment->address);
}

static inline bool block_is_foreign(const struct block *block)
{
    return !block->segment->pool;
}

static inline const vtpu_status *block_lost(const struct block *block)
{
    return block->segment->lost;
}

#endif
