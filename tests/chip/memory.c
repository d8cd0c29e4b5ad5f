/* SPDX-License-Identifier: MIT */
/* Page tables, TLB commands and HBM. */
#include "rig.h"

#define AREA 0x40000000ULL
#define RW VTPU_HW_PTE_WRITABLE
#define HOST VTPU_HW_PTE_HOST
#define LARGE VTPU_HW_LARGE_PAGE_SIZE

static struct rig_context *context;
static struct rig_queue *queue;
static uint64_t reader;
static uint64_t writer;

static uint64_t *start(void)
{
    context = rig_context(rig_start(1, 2));
    queue = rig_queue(context);
    reader = rig_load(context, PROGRAM(LOAD(R(4), ARGUMENT, K(0)), OP(TRAP, K(0), R(4), K(0))));
    writer = rig_load(context, PROGRAM(STORE(K(7), ARGUMENT, K(0)), OP(TRAP, K(0), K(7), K(0))));
    return vtpu_chip_hbm(context->chip->chip);
}

/* The value that the program read or wrote, or its fault, negated. */
static int64_t touch(uint64_t code, uint64_t address)
{
    struct vtpu_hw_job job = {.code = code, .argument = address, .cores = 1};
    const struct vtpu_hw_job_result *result = rig_wait(queue, rig_submit(queue, job));
    DO(context->chip, REOPEN_CONTEXT, context->id);
    return result->end == VTPU_HW_END_FAULT ? -(int64_t)result->code : (int64_t)result->values[0];
}

static enum vtpu_hw_result load(uint64_t address, uint64_t size)
{
    return TRY(context->chip, TLB_LOAD, context->id, .range = {address, size});
}

static void small_large_host_and_read_only_pages(void **state)
{
    uint64_t *hbm = start();
    uint64_t *host = rig_pages(PAGE);
    *rig_entry(context, AREA, 1) = 2 * LARGE | VTPU_HW_PTE_LARGE | VTPU_HW_PTE_VALID;
    *rig_entry(context, AREA + LARGE, 0) = rig_dma(host) | HOST | RW | VTPU_HW_PTE_VALID;
    hbm[3 * LARGE / 8 - 1] = 11;

    assert_int_equal(touch(reader, AREA), -VTPU_FAULT_UNMAPPED);
    assert_int_equal(load(AREA, 2 * LARGE), VTPU_HW_OK);
    assert_int_equal(touch(reader, AREA + LARGE - 8), 11);
    assert_int_equal(touch(writer, AREA), -VTPU_FAULT_READ_ONLY);
    assert_int_equal(touch(writer, AREA + LARGE + 8), 7);
    assert_int_equal(host[1], 7);
    assert_int_equal(touch(reader, AREA + LARGE + PAGE), -VTPU_FAULT_UNMAPPED);
    assert_int_equal(touch(reader, AREA | 1ULL << VTPU_HW_VA_BITS), -VTPU_FAULT_UNMAPPED);

    assert_int_equal(rig_map(context, 0, 2 * PAGE, RW), VTPU_HW_OK);
    assert_int_equal(touch(reader, 0), -VTPU_FAULT_UNMAPPED);
    assert_int_equal(touch(reader, PAGE), 0);
}

static void a_bad_entry_fails_the_whole_load(void **state)
{
    start();
    const struct {
        unsigned level;
        uint64_t entry;
        enum vtpu_hw_result result;
    } cases[] = {
        {0, RIG_HBM_SIZE, VTPU_HW_BAD_ADDRESS},
        {0, -PAGE, VTPU_HW_BAD_ADDRESS},
        {0, (RIG_RAM_BASE + RIG_RAM_SIZE) | HOST, VTPU_HW_BAD_ADDRESS},
        {0, -PAGE | HOST, VTPU_HW_BAD_ADDRESS},
        {1, PAGE | VTPU_HW_PTE_LARGE, VTPU_HW_BAD_ADDRESS},
        {1, PAGE, VTPU_HW_BAD_ADDRESS},
        {2, VTPU_HW_PTE_LARGE, VTPU_HW_BAD_VALUE},
    };
    int references = rig_references();
    for (unsigned i = 0; i < sizeof cases / sizeof *cases; i++) {
        assert_int_equal(rig_map(context, AREA - PAGE, PAGE, RIG_RAM_BASE | HOST), VTPU_HW_OK);
        *rig_entry(context, AREA, cases[i].level) = cases[i].entry | VTPU_HW_PTE_VALID;
        assert_int_equal(load(AREA - PAGE, 2 * PAGE), cases[i].result);
        assert_int_equal(touch(reader, AREA - PAGE), -VTPU_FAULT_UNMAPPED);
        assert_int_equal(rig_references(), references);
    }
}

static void a_table_that_names_itself_does_no_harm(void **state)
{
    start();
    uint64_t entry = rig_dma(context->root) | HOST | VTPU_HW_PTE_VALID;
    for (unsigned i = 1; i < VTPU_HW_PT_ENTRIES; i++)
        context->root[i] = entry;
    uint64_t address = 1ULL << 39 | 1ULL << 30 | LARGE | PAGE;
    assert_int_equal(load(address, 64 * PAGE), VTPU_HW_OK);
    assert_int_equal(touch(reader, address + 8), entry);
}

static void an_invalidation_cuts_a_range_and_lets_go_of_ram(void **state)
{
    start();
    for (unsigned scattered = 0; scattered < 2; scattered++) {
        rig_scattered = scattered;
        uint64_t *host = rig_pages(3 * PAGE);
        int references = rig_references();
        host[2 * PAGE / 8] = 22;
        assert_int_equal(rig_map(context, AREA, 3 * PAGE, rig_dma(host) | HOST), VTPU_HW_OK);

        DO(context->chip, TLB_INVALIDATE, context->id, .range = {AREA + PAGE, PAGE});
        assert_int_equal(touch(reader, AREA), 0);
        assert_int_equal(touch(reader, AREA + PAGE), -VTPU_FAULT_UNMAPPED);
        assert_int_equal(touch(reader, AREA + 2 * PAGE), 22);
        DO(context->chip, TLB_INVALIDATE, context->id,
           .range = {AREA, (1ULL << VTPU_HW_VA_BITS) - AREA});
        assert_int_equal(rig_references(), references);
    }
}

static void a_running_job_loses_memory_at_once_and_keeps_the_rest(void **state)
{
    start();
    LAUNCH_ON(1, queue, REPEAT_WHILE(BEQ, K(0), K(0), STORE(K(1), K(DATA), K(0))));
    for (unsigned i = 0; i < 100; i++) {
        assert_int_equal(rig_map(context, AREA + 2 * i * PAGE, PAGE, 0), VTPU_HW_OK);
        assert_int_equal(load(DATA, DATA_SIZE), VTPU_HW_OK);
    }
    rig_await_running(queue);

    DO(context->chip, TLB_INVALIDATE, context->id, .range = {DATA, PAGE});
    context->data[0] = 0;
    assert_int_equal(rig_wait(queue, 1)->code, VTPU_FAULT_UNMAPPED);
    assert_int_equal(context->data[0], 0);
}

static void clear_zeroes_exactly_its_range(void **state)
{
    uint8_t *hbm = (uint8_t *)start();
    static const uint64_t ranges[][2] = {
        {LARGE + PAGE, 2 * PAGE}, {LARGE, LARGE}, {LARGE - PAGE, 2 * LARGE + 3 * PAGE}};

    for (unsigned i = 0; i < 3; i++) {
        uint64_t first = ranges[i][0], end = first + ranges[i][1];
        for (uint64_t at = PAGE - 1; at < 4 * LARGE; at += PAGE)
            hbm[at] = 1;
        DO(context->chip, CLEAR, 0, .range = {first, end - first});
        for (uint64_t at = PAGE - 1; at < 4 * LARGE; at += PAGE)
            assert_int_equal(hbm[at], at < first || at >= end);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(small_large_host_and_read_only_pages),
        RIG_TEST(a_bad_entry_fails_the_whole_load),
        RIG_TEST(a_table_that_names_itself_does_no_harm),
        RIG_TEST(an_invalidation_cuts_a_range_and_lets_go_of_ram),
        RIG_TEST(a_running_job_loses_memory_at_once_and_keeps_the_rest),
        RIG_TEST(clear_zeroes_exactly_its_range),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
