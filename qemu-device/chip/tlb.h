/* SPDX-License-Identifier: MIT */
/*
 * A context's TLB: sorted, disjoint ranges of virtual addresses, each contiguous in the memory of
 * the emulating process. It holds all that is mapped, so a lookup never walks a table or waits.
 */
#ifndef VTPU_CHIP_TLB_H
#define VTPU_CHIP_TLB_H

#include <stddef.h>

#include "chip/host_memory.h"

struct tlb_range {
    uint64_t start;
    uint64_t size;
    uint8_t *memory;
    struct host_pin *pin; /* NULL for HBM */
    bool writable;
};

#define TLB_LEAF_RANGES 256

/* Some neighbouring ranges, in room for TLB_LEAF_RANGES. */
struct tlb_leaf {
    uint64_t end; /* of its last range */
    size_t count;
    struct tlb_range *ranges;
};

/* All zero is empty. */
struct tlb {
    struct tlb_leaf *leaves;
    size_t leaf_count;
    size_t leaf_capacity;
    size_t count; /* of ranges */
};

const struct tlb_range *chip_tlb_find(const struct tlb *tlb, uint64_t address);
bool chip_tlb_overlaps(const struct tlb *tlb, uint64_t start, uint64_t end);

/* Adds a range above all others, and takes over its pin. False if out of memory. */
bool chip_tlb_append(struct tlb *tlb, const struct tlb_range *range);

/*
 * Removes [start, end). This cannot fail: where a range would have to be cut in two and there is
 * no memory for that, or `may_grow` is false, its upper part goes too.
 */
void chip_tlb_remove(struct tlb *tlb, const struct host_bus *bus, uint64_t start, uint64_t end,
                     bool may_grow);

/* Removes the ranges of host memory whose references are revoked, and gives their number. */
size_t chip_tlb_revoke(struct tlb *tlb, const struct host_bus *bus, bool (*is_revoked)(void *));

/*
 * Moves all of `added`, which chip_tlb_append() has made and which must fall in one gap of `tlb`.
 * False if out of memory.
 */
bool chip_tlb_insert(struct tlb *tlb, struct tlb *added);

void chip_tlb_release(struct tlb *tlb, const struct host_bus *bus);

#endif
