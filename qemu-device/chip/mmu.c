/* SPDX-License-Identifier: MIT */
/*
 * A core keeps what it has looked up until its instruction is over. So taking a range away waits
 * for the context's instructions in flight, while adding one waits only for lookups.
 */
#include "chip/mmu.h"

#include "chip/page_walk.h"
#include "chip/scheduler.h"

#define VA_END (1ULL << VTPU_HW_VA_BITS)

static bool take_injected_failure(struct injected_faults *faults)
{
    unsigned left = atomic_load_explicit(&faults->accesses_to_fail, memory_order_relaxed);
    while (left && !atomic_compare_exchange_weak(&faults->accesses_to_fail, &left, left - 1))
        continue;
    return left;
}

int chip_mmu_find(void *opaque, uint64_t address, bool fetch, struct unit_range *out_range)
{
    struct core *core = opaque;
    if (!fetch && take_injected_failure(&core->chip->faults))
        return VTPU_FAULT_DMA;

    pthread_mutex_lock(&core->lookup_lock);
    const struct tlb_range *range = chip_tlb_find(&core->strand->queue->context->tlb, address);
    if (range) {
        *out_range = (struct unit_range){
            .start = range->start,
            .size = range->size,
            .memory = range->memory,
            .writable = range->writable,
        };
    }
    pthread_mutex_unlock(&core->lookup_lock);
    return range ? 0 : VTPU_FAULT_UNMAPPED;
}

static bool is_address_range(uint64_t start, uint64_t size)
{
    return (start | size) % VTPU_HW_PAGE_SIZE == 0 && start <= VA_END && size <= VA_END - start;
}

static void remove_range(struct context *context, uint64_t start, uint64_t end)
{
    struct vtpu_chip *chip = context->chip;
    if (!chip_tlb_overlaps(&context->tlb, start, end))
        return;

    chip_hold_context(context);
    bool may_grow = chip->tlb_ranges < VTPU_HW_TLB_SIZE(chip->hbm_size);
    chip->tlb_ranges -= context->tlb.count;
    chip_tlb_remove(&context->tlb, &chip->bus, start, end, may_grow);
    chip->tlb_ranges += context->tlb.count;
    chip_release_context(context);
}

static bool insert_ranges(struct context *context, struct tlb *found)
{
    struct vtpu_chip *chip = context->chip;
    size_t count = found->count;
    if (count > VTPU_HW_TLB_SIZE(chip->hbm_size) - chip->tlb_ranges)
        return false;

    for (unsigned i = 0; i < chip->core_count; i++)
        pthread_mutex_lock(&chip->cores[i].lookup_lock);
    bool inserted = chip_tlb_insert(&context->tlb, found);
    for (unsigned i = 0; i < chip->core_count; i++)
        pthread_mutex_unlock(&chip->cores[i].lookup_lock);

    if (inserted)
        chip->tlb_ranges += count;
    return inserted;
}

enum vtpu_hw_result chip_mmu_load(struct context *context, uint64_t start, uint64_t size)
{
    struct vtpu_chip *chip = context->chip;
    if (!is_address_range(start, size) || size > VTPU_HW_MAX_RANGE)
        return VTPU_HW_BAD_VALUE;

    const struct page_walk walk = {
        .bus = &chip->bus,
        .hbm = chip->hbm,
        .hbm_size = chip->hbm_size,
        .root = context->page_table,
    };
    struct tlb found = {0};
    chip_unlock(chip);
    enum vtpu_hw_result result = chip_page_walk(&walk, start, start + size, &found);
    chip_lock(chip);

    /* The lock is kept from the release of a range to its return, so no core finds a hole. */
    remove_range(context, start, start + size);
    if (result == VTPU_HW_OK && !insert_ranges(context, &found))
        result = VTPU_HW_NO_ROOM;
    chip_tlb_release(&found, &chip->bus);
    return result;
}

enum vtpu_hw_result chip_mmu_invalidate(struct context *context, uint64_t start, uint64_t size)
{
    if (!is_address_range(start, size))
        return VTPU_HW_BAD_VALUE;
    remove_range(context, start, start + size);
    return VTPU_HW_OK;
}

void chip_mmu_release(struct context *context)
{
    context->chip->tlb_ranges -= context->tlb.count;
    chip_tlb_release(&context->tlb, &context->chip->bus);
}
