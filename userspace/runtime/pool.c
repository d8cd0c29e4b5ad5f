/* SPDX-License-Identifier: MIT */
#include "runtime/pool.h"

#include <errno.h>
#include <stdlib.h>

#include "runtime/client.h"
#include "runtime/holes.h"

enum {
    ALIGNMENT = 256,
    PAGE = DRM_VTPU_PAGE_SIZE,
    HOST_SEGMENT = 256 << 10,
    /* Larger staging memory is rare, and is not worth keeping. */
    LARGEST_KEPT_HOST_SEGMENT = 16 << 20,
    /* A block is not cut from one that is larger by this and twice its size: it would pin it. */
    TOLERATED_SPARE = 32 << 20,
    /* Another client may take some of the chip's last pages between our look and our request. */
    TRIES_FOR_THE_REST = 4,
};

#define LARGEST_BLOCK (UINT64_C(1) << 47)

static uint64_t segment_unit(const struct pool *pool)
{
    return pool->host ? HOST_SEGMENT : DRM_VTPU_LARGE_PAGE_SIZE;
}

/* The pool that counts the block and may hand it out again, or NULL. */
static struct pool *pool_of(const struct block *block)
{
    return block->segment->lost ? NULL : block->segment->pool;
}

/* ---- Segments come and go ---- */

/* Gives a new segment its one block, or else destroys it. */
static int add_block(struct segment *segment, uint64_t size, struct block **out_block)
{
    struct block *block = malloc(sizeof(*block));

    if (!block) {
        segment_destroy(segment);
        return -ENOMEM;
    }
    *block = (struct block){.segment = segment, .address = segment->address, .size = size};
    TAILQ_INSERT_HEAD(&segment->blocks, block, neighbours);
    *out_block = block;
    return 0;
}

static int add_segment(struct chip *chip, struct transport_memory *memory, uint32_t bind_flags,
                       struct block **out_block)
{
    struct segment *segment;
    int error = segment_create(chip, memory, bind_flags, &segment);

    return error ? error : add_block(segment, segment->size, out_block);
}

int block_adopt(struct chip *chip, struct transport_memory *memory, uint32_t bind_flags,
                struct block **out_block)
{
    int error = add_segment(chip, memory, bind_flags, out_block);

    if (!error)
        (*out_block)->holders = 1;
    return error;
}

static void give_back(struct block *block);

static void give_back_pieces(struct block *first)
{
    for (struct block *piece = first, *next; piece; piece = next) {
        next = piece->next_piece;
        piece->next_piece = NULL;
        piece->holders = 0;
        give_back(piece);
    }
}

static void remove_segment(struct block *only)
{
    struct block *pieces = only->segment->pieces;

    bin_remove(only);
    segment_destroy(only->segment);
    free(only);
    give_back_pieces(pieces);
}

static void give_back(struct block *block)
{
    struct pool *pool = pool_of(block);
    struct block *hole = holes_merge(block);

    if (block_fills_segment(hole) &&
        (!pool || (pool->host && hole->size > LARGEST_KEPT_HOST_SEGMENT)))
        remove_segment(hole);
    else if (pool)
        holes_add(hole);
}

/*
 * Like pool_lose_all(), this goes from the highest address down, since the chip unbinds a range
 * faster the fewer there are above it. It may go round again: removing a gathered segment frees its
 * pieces, which can leave idle a segment that the walk has passed.
 */
void pool_trim(struct pool *pool)
{
    for (struct segment *segment = NULL, *below; pool->idle_segments; segment = below) {
        if (!segment)
            segment = TAILQ_LAST(&pool->chip->segments, segment_row);
        below = TAILQ_PREV(segment, segment_row, link);
        if (segment->idle && segment->pool == pool)
            /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): a removed segment has left the list */
            remove_segment(TAILQ_FIRST(&segment->blocks));
    }
}

void pool_lose_all(struct chip *chip, const vtpu_status *why)
{
    pool_trim(&chip->hbm);
    pool_trim(&chip->host);
    while (!TAILQ_EMPTY(&chip->segments)) {
        struct segment *segment = TAILQ_LAST(&chip->segments, segment_row);
        struct block *block;

        TAILQ_FOREACH (block, &segment->blocks, neighbours)
            bin_remove(block);
        segment_lose(segment, why);
    }
    chip->hbm.in_use = chip->hbm.abandoned = 0;
    chip->host.in_use = chip->host.abandoned = 0;
}

/* ---- Finding room ---- */

static int grow(struct pool *pool, uint64_t size, enum segment_kind kind, struct block **out_hole)
{
    struct chip *chip = pool->chip;
    struct transport_memory memory;

    if (pool->reserved + size > pool->limit)
        return -ENOSPC;
    chip->driver_allocations++;

    int error = TRANSPORT(chip->client, memory_create, chip->index, size,
                          pool->host ? DRM_VTPU_BO_HOST : 0, &memory);

    if (!error)
        error = add_segment(chip, &memory, 0, out_hole);
    if (error)
        return error;
    (*out_hole)->segment->pool = pool;
    (*out_hole)->segment->kind = kind;
    pool->reserved += memory.size;
    holes_add(*out_hole);
    return 0;
}

static uint64_t least(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

uint64_t pool_headroom(const struct pool *pool)
{
    struct chip *chip = pool->chip;
    struct drm_vtpu_limits limits;
    struct drm_vtpu_usage usage;

    if (TRANSPORT(chip->client, query, chip->index, DRM_VTPU_QUERY_LIMITS, &limits,
                  sizeof(limits)) ||
        TRANSPORT(chip->client, query, chip->index, DRM_VTPU_QUERY_USAGE, &usage, sizeof(usage)))
        return 0;

    uint64_t allowed =
        least(pool->limit - pool->reserved, limits.hbm_bytes - usage.client_hbm_used);

    return least(allowed, usage.hbm_free) / PAGE * PAGE;
}

/* Takes `size` bytes of whole pages from as few holes as it can. Those taken stay if it fails. */
static int take_pieces(struct pool *pool, uint64_t size, struct block **link)
{
    for (uint64_t room; size; link = &(*link)->next_piece) {
        struct block *hole = holes_find_largest(pool, &room);

        if (!hole)
            return -ENOSPC;
        *link = holes_take(hole, least(size, room));
        if (!*link)
            return -ENOMEM;
        (*link)->holders = 1;
        size -= (*link)->size;
    }
    return 0;
}

/* Makes a hole of exactly `size` bytes, from the pool's free pages and the driver's last ones. */
static int gather(struct pool *pool, uint64_t size, struct block **out_hole)
{
    uint64_t pages = round_up_to(size, PAGE);
    struct block *pieces = NULL, *rest;
    struct segment *segment;

    for (int tries = 0; tries < TRIES_FOR_THE_REST; tries++) {
        uint64_t headroom = pool_headroom(pool);

        if (pages > headroom + pool->reserved - pool->in_use)
            return -ENOSPC;
        if (!headroom || !grow(pool, least(headroom, pages), SEGMENT_FOR_LARGE, &rest))
            break;
    }

    int error = take_pieces(pool, pages, &pieces);

    if (!error)
        error = segment_gather(pool->chip, pieces, pages, &segment);
    if (!error)
        error = add_block(segment, size, out_hole);
    if (error)
        give_back_pieces(pieces);
    else
        segment->pool = pool;
    pool_trim(pool);
    if (!error)
        holes_add(*out_hole);
    return error;
}

static bool is_shortage(int error)
{
    return error == -ENOSPC || error == -EDQUOT || error == -ENOMEM;
}

static int find_hole(struct pool *pool, uint64_t size, struct block **out_hole)
{
    bool small = size <= segment_unit(pool) / 2;
    enum segment_kind kind = small ? SEGMENT_FOR_SMALL : SEGMENT_FOR_LARGE;
    enum segment_kind other = small ? SEGMENT_FOR_LARGE : SEGMENT_FOR_SMALL;

    *out_hole = holes_find(pool, kind, size, 2 * size + TOLERATED_SPARE);
    if (*out_hole)
        return 0;

    int error = grow(pool, round_up_to(size, segment_unit(pool)), kind, out_hole);

    if (!is_shortage(error))
        return error;
    *out_hole = holes_find(pool, SEGMENT_GATHERED, size, size);
    if (*out_hole)
        return 0;
    pool_trim(pool);
    *out_hole = holes_find(pool, kind, size, LARGEST_BLOCK);
    if (!*out_hole)
        *out_hole = holes_find(pool, other, size, LARGEST_BLOCK);
    if (*out_hole)
        return 0;
    error = grow(pool, round_up_to(size, PAGE), kind, out_hole);
    /* The CPU would not see gathered host memory in one piece, and the host has no fixed size. */
    return is_shortage(error) && !pool->host ? gather(pool, size, out_hole) : error;
}

static struct block *find_recyclable(struct pool *pool, uint64_t size, const struct lane *lane)
{
    struct block *block;

    LIST_FOREACH (block, &pool->recyclable[bin_of(size)], bin)
        if (block->lane == lane &&
            (block->segment->kind == SEGMENT_GATHERED ? block->size == size : block->size >= size))
            return block;
    return NULL;
}

int pool_allocate(struct pool *pool, uint64_t size, const struct lane *lane,
                  struct block **out_block)
{
    *out_block = NULL;
    if (size > LARGEST_BLOCK)
        return -ENOSPC;
    size = round_up_to(size ? size : 1, ALIGNMENT);

    struct block *block = lane ? find_recyclable(pool, size, lane) : NULL;

    if (!block) {
        struct block *hole;
        int error = find_hole(pool, size, &hole);

        if (error)
            return error;
        block = holes_take(hole, size);
        if (!block)
            return -ENOMEM;
        pool->in_use += size;
        if (pool->in_use > pool->peak)
            pool->peak = pool->in_use;
    }
    block->spare = block->size - size;
    block_hold(block);
    *out_block = block;
    return 0;
}

/* ---- Holders and uses ---- */

/* Without the memory to describe its spare end, the block just stays larger than it need be. */
static void shed_spare(struct pool *pool, struct block *block)
{
    struct block *end =
        pool && block->holders ? block_split(block, block->size - block->spare) : NULL;

    block->spare = 0;
    if (end) {
        pool->in_use -= end->size;
        give_back(end);
    }
}

/* After its holders or uses have changed, makes the block a hole, recyclable, or neither. */
static void settle(struct block *block)
{
    struct pool *pool = pool_of(block);

    bin_remove(block);
    if (block->spare && !block->uses)
        shed_spare(pool, block);

    uint64_t abandoned = block->uses && !block->holders ? block->size : block->spare;

    if (pool)
        pool->abandoned += abandoned - block->abandoned;
    block->abandoned = abandoned;
    if (block_is_free(block)) {
        if (pool)
            pool->in_use -= block->size;
        give_back(block);
    } else if (pool && !pool->host && !block->holders && block->uses == block->lane_uses) {
        bin_add(&pool->recyclable[bin_of(block->size)], block);
    }
}

void block_hold(struct block *block)
{
    if (!block->holders++)
        settle(block);
}

void block_release(struct block *block)
{
    if (block && !--block->holders)
        settle(block);
}

bool block_use(struct block *block, const struct lane *lane)
{
    if (!block->lane_uses)
        block->lane = lane;

    bool on_its_lane = lane && block->lane == lane;

    block->uses++;
    block->lane_uses += on_its_lane;
    if (!block->holders)
        settle(block);
    return on_its_lane;
}

void block_end_use(struct block *block, bool on_its_lane)
{
    block->uses--;
    block->lane_uses -= on_its_lane;
    if (!block->holders || (block->spare && !block->uses))
        settle(block);
}
