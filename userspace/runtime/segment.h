/* SPDX-License-Identifier: MIT */
/*
 * A segment: a range of a chip's address space. It is one of the driver's buffers, or else it is
 * gathered: made of pieces, which are pages of other segments that it binds a second time.
 */
#ifndef VTPU_RUNTIME_SEGMENT_H
#define VTPU_RUNTIME_SEGMENT_H

#include <sys/queue.h>

#include <vtpu/executable.h>
#include <vtpu/status.h>

#include "transport/transport.h"

struct chip;

enum segment_kind {
    SEGMENT_FOR_LARGE, /* Large blocks are cut from it. */
    SEGMENT_FOR_SMALL, /* Small ones are, so that they pin no large segment. */
    SEGMENT_GATHERED,  /* It is one block. */
    SEGMENT_KINDS,
};

struct segment {
    struct chip *chip;
    struct pool *pool; /* NULL for imported and pinned memory, which is one block */
    enum segment_kind kind;
    struct transport_memory memory; /* of a gathered one, only the chip and the context */
    bool has_memory;
    vtpu_executable *owner; /* of pinned memory, which it holds; or NULL */
    uint64_t address, size;
    vtpu_status *lost;                   /* why it is no longer bound, or NULL */
    TAILQ_HEAD(block_row, block) blocks; /* by address */
    struct block *pieces;                /* the first of a gathered one's, which the pool holds */
    bool idle;                           /* It is all one hole. */
    bool after_gap;                      /* There are unused addresses just below it. */
    TAILQ_ENTRY(segment) link;
    LIST_ENTRY(segment) gap_link;
};

TAILQ_HEAD(segment_row, segment);

/* Takes `memory`, even if it fails. Returns 0 or a negated errno, as does segment_gather(). */
int segment_create(struct chip *chip, struct transport_memory *memory, uint32_t bind_flags,
                   struct segment **out_segment);
/* The pieces are whole pages, `size` bytes in all, and must be held for as long as it lasts. */
int segment_gather(struct chip *chip, struct block *pieces, uint64_t size,
                   struct segment **out_segment);
/* Unbinds it for good. HBM goes back at once, but the CPU may still be using host memory. */
void segment_lose(struct segment *segment, const vtpu_status *why);
void segment_destroy(struct segment *segment);

#endif
