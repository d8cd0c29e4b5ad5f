/* SPDX-License-Identifier: MIT */
/* The sorted array of ranges that is a context's TLB. */
#include "chip/tlb.h"

#include <stdlib.h>
#include <string.h>

static uint64_t end_of(const struct tlb_range *range)
{
    return range->start + range->size;
}

/* The index of the first range that ends above the address, or the count. */
static size_t first_above(const struct tlb *tlb, uint64_t address)
{
    size_t low = 0;
    size_t high = tlb->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (end_of(&tlb->ranges[middle]) > address)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

const struct tlb_range *chip_tlb_find(const struct tlb *tlb, uint64_t address)
{
    size_t index = first_above(tlb, address);
    return index < tlb->count && tlb->ranges[index].start <= address ? &tlb->ranges[index] : NULL;
}

bool chip_tlb_overlaps(const struct tlb *tlb, uint64_t start, uint64_t end)
{
    size_t index = first_above(tlb, start);
    return start < end && index < tlb->count && tlb->ranges[index].start < end;
}

static bool open_gap(struct tlb *tlb, size_t index, size_t count)
{
    if (tlb->count + count > tlb->capacity) {
        size_t capacity = 2 * (tlb->count + count);
        struct tlb_range *ranges = reallocarray(tlb->ranges, capacity, sizeof *ranges);
        if (!ranges)
            return false;
        tlb->ranges = ranges;
        tlb->capacity = capacity;
    }
    memmove(&tlb->ranges[index + count], &tlb->ranges[index],
            (tlb->count - index) * sizeof *tlb->ranges);
    tlb->count += count;
    return true;
}

bool chip_tlb_append(struct tlb *tlb, const struct tlb_range *range)
{
    if (!open_gap(tlb, tlb->count, 1))
        return false;
    tlb->ranges[tlb->count - 1] = *range;
    return true;
}

bool chip_tlb_insert(struct tlb *tlb, struct tlb *added)
{
    if (added->count == 0)
        return true;

    size_t index = first_above(tlb, added->ranges[0].start);
    if (!open_gap(tlb, index, added->count))
        return false;
    memcpy(&tlb->ranges[index], added->ranges, added->count * sizeof *tlb->ranges);
    added->count = 0;
    return true;
}

static void keep_from(struct tlb_range *range, uint64_t start)
{
    range->memory += start - range->start;
    range->size -= start - range->start;
    range->start = start;
}

/* The chip caps the ranges in use, so an emptied array must not keep its peak size. */
static void shrink(struct tlb *tlb)
{
    if (tlb->capacity > 4 * tlb->count + 64) {
        size_t capacity = 2 * tlb->count + 1;
        struct tlb_range *ranges = reallocarray(tlb->ranges, capacity, sizeof *ranges);
        if (ranges) {
            tlb->ranges = ranges;
            tlb->capacity = capacity;
        }
    }
}

void chip_tlb_remove(struct tlb *tlb, const struct host_bus *bus, uint64_t start, uint64_t end,
                     bool may_grow)
{
    size_t first = first_above(tlb, start);
    if (start >= end || first == tlb->count)
        return;

    if (tlb->ranges[first].start < start) {
        struct tlb_range upper = tlb->ranges[first];
        tlb->ranges[first++].size = start - upper.start;
        if (end_of(&upper) > end && may_grow && open_gap(tlb, first, 1)) {
            keep_from(&upper, end);
            if (upper.pin)
                upper.pin->users++;
            tlb->ranges[first] = upper;
            return;
        }
    }

    size_t last = first;
    for (; last < tlb->count && end_of(&tlb->ranges[last]) <= end; last++)
        chip_host_unpin(bus, tlb->ranges[last].pin);
    if (last < tlb->count && tlb->ranges[last].start < end)
        keep_from(&tlb->ranges[last], end);
    if (last == first)
        return;
    memmove(&tlb->ranges[first], &tlb->ranges[last], (tlb->count - last) * sizeof *tlb->ranges);
    tlb->count -= last - first;
    shrink(tlb);
}

size_t chip_tlb_revoke(struct tlb *tlb, const struct host_bus *bus, bool (*is_revoked)(void *))
{
    size_t before = tlb->count;
    tlb->count = 0;
    for (size_t i = 0; i < before; i++) {
        struct host_pin *pin = tlb->ranges[i].pin;
        if (pin && is_revoked(pin->reference))
            chip_host_unpin(bus, pin);
        else
            tlb->ranges[tlb->count++] = tlb->ranges[i];
    }
    shrink(tlb);
    return before - tlb->count;
}

void chip_tlb_release(struct tlb *tlb, const struct host_bus *bus)
{
    for (size_t i = 0; i < tlb->count; i++)
        chip_host_unpin(bus, tlb->ranges[i].pin);
    free(tlb->ranges);
    *tlb = (struct tlb){0};
}
