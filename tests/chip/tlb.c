/* SPDX-License-Identifier: MIT */
/* The structure that holds a context's ranges, by itself. */
#include <stdlib.h>

#include "chip/tlb.h"
#include "rig.h"

#define PAGES (12 * TLB_LEAF_RANGES)

static uint8_t memory[2 * PAGES * PAGE];

/* Maps `count` pages to `target`, in ranges of `step` pages. */
static void map(struct tlb *tlb, uint64_t first, unsigned count, unsigned step, uint8_t *target)
{
    struct tlb added = {0};
    for (unsigned i = 0; i < count; i += step) {
        unsigned pages = count - i < step ? count - i : step;
        assert_true(chip_tlb_append(
            &added, &(struct tlb_range){(first + i) * PAGE, pages * PAGE, target + i * PAGE}));
    }
    assert_true(chip_tlb_insert(tlb, &added));
    assert_int_equal(added.count, 0);
    chip_tlb_release(&added, NULL);
}

static void unmap(struct tlb *tlb, uint64_t first, uint64_t count)
{
    chip_tlb_remove(tlb, NULL, first * PAGE, (first + count) * PAGE, true);
    assert_false(chip_tlb_overlaps(tlb, first * PAGE, (first + count) * PAGE));
}

static void assert_leaves_are_well_filled(const struct tlb *tlb)
{
    size_t count = 0;
    for (size_t i = 0; i < tlb->leaf_count; i++) {
        assert_in_range(tlb->leaves[i].count, 1, TLB_LEAF_RANGES);
        if (i)
            assert_true(tlb->leaves[i - 1].count + tlb->leaves[i].count > TLB_LEAF_RANGES / 2);
        count += tlb->leaves[i].count;
    }
    assert_int_equal(count, tlb->count);
}

static void the_tlb_agrees_with_a_table_of_pages(void **state)
{
    uint8_t *expected[PAGES] = {0};
    struct tlb tlb = {0};
    unsigned seed = 1;

    for (unsigned step = 0; step < 3000; step++) {
        unsigned first = rand_r(&seed) % PAGES;
        unsigned most = 1U << rand_r(&seed) % 12;
        unsigned count = 1 + rand_r(&seed) % (most < PAGES - first ? most : PAGES - first);
        uint8_t *target = rand_r(&seed) % 3 ? memory + rand_r(&seed) % PAGES * PAGE : NULL;
        unmap(&tlb, first, count);
        assert_leaves_are_well_filled(&tlb);
        if (target)
            map(&tlb, first, count, rand_r(&seed) % 3 ? 1 : 1 + rand_r(&seed) % 8, target);
        assert_leaves_are_well_filled(&tlb);

        for (unsigned i = 0; i < count; i++)
            expected[first + i] = target ? target + i * PAGE : NULL;
        for (unsigned page = 0; page < PAGES; page++) {
            const struct tlb_range *range = chip_tlb_find(&tlb, page * PAGE);
            assert_ptr_equal(range ? range->memory + (page * PAGE - range->start) : NULL,
                             expected[page]);
        }
    }
    chip_tlb_release(&tlb, NULL);
}

static void a_change_at_the_bottom_moves_no_distant_range(void **state)
{
    struct tlb tlb = {0};
    map(&tlb, 1, PAGES, 1, memory);
    const struct tlb_range *distant = chip_tlb_find(&tlb, PAGES / 2 * PAGE);

    map(&tlb, 0, 1, 1, memory);
    assert_ptr_equal(chip_tlb_find(&tlb, PAGES / 2 * PAGE), distant);
    unmap(&tlb, 0, 2);
    assert_ptr_equal(chip_tlb_find(&tlb, PAGES / 2 * PAGE), distant);
    chip_tlb_release(&tlb, NULL);
}

static void a_thinned_tlb_gives_its_leaves_back(void **state)
{
    struct tlb tlb = {0};
    map(&tlb, 0, PAGES, 1, memory);
    for (unsigned page = 0; page < PAGES; page += TLB_LEAF_RANGES)
        unmap(&tlb, page + 1, TLB_LEAF_RANGES - 1);
    assert_int_equal(tlb.count, PAGES / TLB_LEAF_RANGES);
    assert_int_equal(tlb.leaf_count, 1);
    unmap(&tlb, 0, PAGES);
    assert_int_equal(tlb.leaf_count, 0);
    chip_tlb_release(&tlb, NULL);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_tlb_agrees_with_a_table_of_pages),
        cmocka_unit_test(a_change_at_the_bottom_moves_no_distant_range),
        cmocka_unit_test(a_thinned_tlb_gives_its_leaves_back),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
