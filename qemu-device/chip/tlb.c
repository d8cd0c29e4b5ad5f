/* SPDX-License-Identifier: MIT */
/*
 * A context's TLB, as a sorted array of leaves, each a short sorted array of ranges. A change is
 * made while the whole pod waits, so it moves the ranges of a few leaves and no others.
 *
 * No leaf is empty, and two neighbours together hold more than HALF_A_LEAF. So memory follows the
 * number of ranges, which the chip caps.
 */
#include "chip/tlb.h"

#include <stdlib.h>
#include <string.h>

#define HALF_A_LEAF (TLB_LEAF_RANGES / 2)

static uint64_t end_of(const struct tlb_range *range)
{
    return range->start + range->size;
}

static void note_end(struct tlb_leaf *leaf)
{
    leaf->end = end_of(&leaf->ranges[leaf->count - 1]);
}

/*
 * The index of the first leaf that ends above the address, or the number of leaves. The search
 * takes the same steps for every address, which leaves the CPU no branch to guess wrong.
 */
static size_t leaf_above(const struct tlb *tlb, uint64_t address)
{
    size_t low = 0;
    for (size_t choices = tlb->leaf_count + 1; choices > 1; choices -= choices / 2)
        low = tlb->leaves[low + choices / 2 - 1].end > address ? low : low + choices / 2;
    return low;
}

/* The index of the leaf's first range that ends above the address, or its count. */
static size_t range_above(const struct tlb_leaf *leaf, uint64_t address)
{
    size_t low = 0;
    for (size_t choices = leaf->count + 1; choices > 1; choices -= choices / 2)
        low = end_of(&leaf->ranges[low + choices / 2 - 1]) > address ? low : low + choices / 2;
    return low;
}

/* The first range that ends above the address, or NULL. */
static struct tlb_range *first_above(const struct tlb *tlb, uint64_t address)
{
    size_t index = leaf_above(tlb, address);
    if (index == tlb->leaf_count)
        return NULL;
    return &tlb->leaves[index].ranges[range_above(&tlb->leaves[index], address)];
}

const struct tlb_range *chip_tlb_find(const struct tlb *tlb, uint64_t address)
{
    const struct tlb_range *range = first_above(tlb, address);
    return range && range->start <= address ? range : NULL;
}

bool chip_tlb_overlaps(const struct tlb *tlb, uint64_t start, uint64_t end)
{
    const struct tlb_range *range = first_above(tlb, start);
    return start < end && range && range->start < end;
}

static bool set_capacity(struct tlb *tlb, size_t capacity)
{
    struct tlb_leaf *leaves = reallocarray(tlb->leaves, capacity, sizeof *leaves);
    if (leaves) {
        tlb->leaves = leaves;
        tlb->leaf_capacity = capacity;
    }
    return leaves;
}

static bool insert_leaves(struct tlb *tlb, size_t index, const struct tlb_leaf *added, size_t count)
{
    size_t total = tlb->leaf_count + count;
    if ((!tlb->leaves || total > tlb->leaf_capacity) && !set_capacity(tlb, 2 * total))
        return false;
    memmove(&tlb->leaves[index + count], &tlb->leaves[index],
            (tlb->leaf_count - index) * sizeof *added);
    memcpy(&tlb->leaves[index], added, count * sizeof *added);
    tlb->leaf_count = total;
    return true;
}

static void copy_into(struct tlb_leaf *leaf, size_t index, const struct tlb_range *ranges,
                      size_t count)
{
    memmove(&leaf->ranges[index + count], &leaf->ranges[index],
            (leaf->count - index) * sizeof *ranges);
    memcpy(&leaf->ranges[index], ranges, count * sizeof *ranges);
    leaf->count += count;
    note_end(leaf);
}

static bool add_leaf(struct tlb *tlb, size_t index, const struct tlb_range *ranges, size_t count)
{
    struct tlb_leaf leaf = {.ranges = malloc(TLB_LEAF_RANGES * sizeof *ranges)};
    if (!leaf.ranges)
        return false;
    copy_into(&leaf, 0, ranges, count);
    if (insert_leaves(tlb, index, &leaf, 1))
        return true;
    free(leaf.ranges);
    return false;
}

/* Leaves `kept` ranges in a leaf, and moves the others to a new one. Neither may be left empty. */
static bool split_leaf(struct tlb *tlb, size_t index, size_t kept)
{
    if (!add_leaf(tlb, index + 1, &tlb->leaves[index].ranges[kept],
                  tlb->leaves[index].count - kept))
        return false;
    tlb->leaves[index].count = kept;
    note_end(&tlb->leaves[index]);
    return true;
}

/* Drops the empty leaves among [first, last), and merges the small ones with their neighbours. */
static void tidy_leaves(struct tlb *tlb, size_t first, size_t last)
{
    first -= first > 0;
    last = last < tlb->leaf_count ? last + 1 : tlb->leaf_count;

    size_t kept = first;
    for (size_t i = first; i < last; i++) {
        struct tlb_leaf leaf = tlb->leaves[i];
        struct tlb_leaf *below = kept > first ? &tlb->leaves[kept - 1] : NULL;
        if (below && below->count + leaf.count <= HALF_A_LEAF) {
            copy_into(below, below->count, leaf.ranges, leaf.count);
            free(leaf.ranges);
        } else if (leaf.count) {
            note_end(&leaf);
            tlb->leaves[kept++] = leaf;
        } else {
            free(leaf.ranges);
        }
    }
    if (kept == last)
        return;
    memmove(&tlb->leaves[kept], &tlb->leaves[last], (tlb->leaf_count - last) * sizeof *tlb->leaves);
    tlb->leaf_count -= last - kept;
    if (tlb->leaf_capacity > 4 * tlb->leaf_count + 64)
        set_capacity(tlb, 2 * tlb->leaf_count + 1);
}

bool chip_tlb_append(struct tlb *tlb, const struct tlb_range *range)
{
    struct tlb_leaf *top = tlb->leaf_count ? &tlb->leaves[tlb->leaf_count - 1] : NULL;
    if (top && top->count < TLB_LEAF_RANGES)
        copy_into(top, top->count, range, 1);
    else if (!add_leaf(tlb, tlb->leaf_count, range, 1))
        return false;
    tlb->count++;
    return true;
}

/* Copies at most HALF_A_LEAF ranges into a TLB that is not empty. */
static bool insert_few(struct tlb *tlb, const struct tlb_range *ranges, size_t count)
{
    size_t index = leaf_above(tlb, ranges->start);
    index -= index == tlb->leaf_count;
    bool full = tlb->leaves[index].count + count > TLB_LEAF_RANGES;
    if (full && !split_leaf(tlb, index, HALF_A_LEAF))
        return false;

    struct tlb_leaf *leaf = &tlb->leaves[index];
    if (full && leaf->end <= ranges->start)
        leaf++;
    copy_into(leaf, range_above(leaf, ranges->start), ranges, count);
    tlb->count += count;
    tidy_leaves(tlb, index, index + 2);
    return true;
}

/* Takes over the leaves of `added`. */
static bool insert_many(struct tlb *tlb, struct tlb *added)
{
    uint64_t start = added->leaves[0].ranges[0].start;
    size_t index = leaf_above(tlb, start);
    size_t below = index < tlb->leaf_count ? range_above(&tlb->leaves[index], start) : 0;
    if (below && !split_leaf(tlb, index, below))
        return false;

    bool inserted = insert_leaves(tlb, index + (below > 0), added->leaves, added->leaf_count);
    tidy_leaves(tlb, index, index + added->leaf_count + 2);
    if (inserted) {
        tlb->count += added->count;
        added->leaf_count = 0;
    }
    return inserted;
}

static void free_leaves(struct tlb *tlb)
{
    for (size_t i = 0; i < tlb->leaf_count; i++)
        free(tlb->leaves[i].ranges);
    free(tlb->leaves);
    *tlb = (struct tlb){0};
}

bool chip_tlb_insert(struct tlb *tlb, struct tlb *added)
{
    if (added->count == 0)
        return true;

    bool inserted = tlb->count && added->count <= HALF_A_LEAF
                        ? insert_few(tlb, added->leaves[0].ranges, added->count)
                        : insert_many(tlb, added);
    if (inserted)
        free_leaves(added);
    return inserted;
}

static void keep_from(struct tlb_range *range, uint64_t start)
{
    range->memory += start - range->start;
    range->size -= start - range->start;
    range->start = start;
}

/* Gives the number of ranges that went. None may cross `start`. */
static size_t remove_from_leaf(struct tlb_leaf *leaf, const struct host_bus *bus, uint64_t start,
                               uint64_t end)
{
    size_t first = range_above(leaf, start);
    size_t last = first;
    for (; last < leaf->count && end_of(&leaf->ranges[last]) <= end; last++)
        chip_host_unpin(bus, leaf->ranges[last].pin);
    if (last < leaf->count && leaf->ranges[last].start < end)
        keep_from(&leaf->ranges[last], end);
    memmove(&leaf->ranges[first], &leaf->ranges[last], (leaf->count - last) * sizeof *leaf->ranges);
    leaf->count -= last - first;
    return last - first;
}

void chip_tlb_remove(struct tlb *tlb, const struct host_bus *bus, uint64_t start, uint64_t end,
                     bool may_grow)
{
    struct tlb_range *lowest = first_above(tlb, start);
    if (start >= end || !lowest)
        return;

    size_t first = leaf_above(tlb, start);
    if (lowest->start < start) {
        struct tlb_range upper = *lowest;
        lowest->size = start - lowest->start;
        note_end(&tlb->leaves[first]);
        if (end_of(&upper) > end) {
            keep_from(&upper, end);
            if (may_grow && insert_few(tlb, &upper, 1) && upper.pin)
                upper.pin->users++;
            return;
        }
    }

    size_t last = first;
    for (; last < tlb->leaf_count && tlb->leaves[last].ranges[0].start < end; last++)
        tlb->count -= remove_from_leaf(&tlb->leaves[last], bus, start, end);
    tidy_leaves(tlb, first, last);
}

size_t chip_tlb_revoke(struct tlb *tlb, const struct host_bus *bus, bool (*is_revoked)(void *))
{
    size_t before = tlb->count;
    for (size_t index = 0; index < tlb->leaf_count; index++) {
        struct tlb_leaf *leaf = &tlb->leaves[index];
        size_t kept = 0;
        for (size_t i = 0; i < leaf->count; i++) {
            struct host_pin *pin = leaf->ranges[i].pin;
            if (pin && is_revoked(pin->reference))
                chip_host_unpin(bus, pin);
            else
                leaf->ranges[kept++] = leaf->ranges[i];
        }
        tlb->count -= leaf->count - kept;
        leaf->count = kept;
    }
    tidy_leaves(tlb, 0, tlb->leaf_count);
    return before - tlb->count;
}

void chip_tlb_release(struct tlb *tlb, const struct host_bus *bus)
{
    for (size_t index = 0; index < tlb->leaf_count; index++) {
        for (size_t i = 0; i < tlb->leaves[index].count; i++)
            chip_host_unpin(bus, tlb->leaves[index].ranges[i].pin);
    }
    free_leaves(tlb);
}
