/* SPDX-License-Identifier: MIT */
/* Takes and puts of many items with two indices, and with every combiner. dma.c tries all windows.
 */
#include <string.h>

#include "rig.h"

enum {
    HEIGHT = 37,
    WIDTH = 150,
    MOST_ITEMS = 700,
    LONGEST_ROW = 40,
    /* In VMEM. */
    ROWS = 0,
    COLUMNS = 4096,
    ITEMS = 8192,
    EXPECTED = 1 << 20,
};

static int32_t *indices_at(int64_t address)
{
    return (int32_t *)(rig.state.vmem + address);
}

static int64_t choose_indices(void)
{
    const int64_t count = rig_between(1, MOST_ITEMS), reach = rig_between(0, 1) ? WIDTH + 1 : 3;

    rig.scattered = false;
    for (int64_t i = 0; i < count; i++) {
        indices_at(ROWS)[i] = rig_between(-2, reach < HEIGHT ? reach : HEIGHT + 1);
        indices_at(COLUMNS)[i] = rig_between(-1, reach);
    }
    return count;
}

static int64_t clamp(int64_t index, int64_t size)
{
    return index < 0 ? 0 : index < size ? index : size - 1;
}

static void elements_are_taken_from_tiles(void **state)
{
    rig_randomize(rig.memory, 1 << 17);
    for (int round = 0; round < 100; round++) {
        const int type = VTPU_ISA_U8 + round % 4, width = rig_width(type), log_p = round % 3;
        const int64_t count = choose_indices(), p = 1 << log_p;

        rig.scattered = round % 5 == 0;
        assert_int_equal(EXECUTE(TAKE, type, VTPU_SPACE_VMEM, ITEMS, 0, 0, 0, 0, VTPU_SPACE_MEMORY,
                                 RIG_MEMORY, VTPU_ISA_TILE(3, 7, log_p), 2, 1, 2, 1, count, 0,
                                 width, 0, 0, ROWS, VTPU_ISA_S32, VTPU_AXIS_ROWS, 1, HEIGHT - 1,
                                 COLUMNS, VTPU_ISA_S32, VTPU_AXIS_COLUMNS, 1, WIDTH - 1),
                         0);
        for (int64_t i = 0; i < count; i++) {
            const int64_t r = 1 + clamp(indices_at(ROWS)[i], HEIGHT);
            const int64_t c = 2 + clamp(indices_at(COLUMNS)[i], WIDTH);
            const int64_t at =
                (r / 8 * 2 + c / 128) * 1024 + r % 8 / p * 128 * p + c % 128 * p + r % p;

            assert_memory_equal(rig.state.vmem + ITEMS + i * width, rig_byte(at * width), width);
        }
    }
}

/* Small whole numbers of any type, which keep floats clear of NaNs. */
static void fill(int type, int64_t address, int64_t count)
{
    const int64_t bytes = 8 << 20;

    for (int64_t i = 0; i < count; i++)
        rig.state.vmem[bytes + i] = (uint8_t)(rig_between(0, 1) ? 1 : -rig_between(1, 3));
    assert_int_equal(EXECUTE(CONVERT, type, VTPU_ISA_S8, 1, count, address, 0, bytes, 0, 1), 0);
}

/* The vector unit, one item at a time, is the reference. */
static void puts_combine_in_order(void **state)
{
    static const int ops[] = {VTPU_VOP_ADD, VTPU_VOP_MUL, VTPU_VOP_MIN, VTPU_VOP_MAX};
    static const int64_t lengths[] = {1, 3, 8, 16, LONGEST_ROW};

    for (int type = VTPU_ISA_S8; type <= VTPU_ISA_BF16; type++) {
        for (int round = 0; round < 4 * (int)COUNT(lengths); round++) {
            const int64_t op = ops[round % 4], length = lengths[round / 4], width = rig_width(type);
            const int64_t count = choose_indices(), size = length * width;

            fill(type, ITEMS, count * length);
            fill(type, EXPECTED, HEIGHT * 4 * length);
            memcpy(rig.memory, rig.state.vmem + EXPECTED, HEIGHT * 4 * size);
            assert_int_equal(EXECUTE(PUT, type, VTPU_SPACE_MEMORY, RIG_MEMORY, 0, 0, 0, 0,
                                     VTPU_SPACE_VMEM, ITEMS, 0, 0, 0, 0, 2, op, count, 0, 0, 0,
                                     size, length, 0, width, 0, width, ROWS, VTPU_ISA_S32, 0,
                                     4 * size, HEIGHT - 1, COLUMNS, VTPU_ISA_S32, 0, size, 3),
                             0);
            for (int64_t i = 0; i < count; i++) {
                const int64_t r = indices_at(ROWS)[i], c = indices_at(COLUMNS)[i];
                const int64_t at = EXPECTED + (r * 4 + c) * size;

                if (r == clamp(r, HEIGHT) && c == clamp(c, 4))
                    assert_int_equal(EXECUTE(VECTOR, op, type, 1, length, at, 0, at, 0, 1,
                                             ITEMS + i * size, 0, 1),
                                     0);
            }
            assert_memory_equal(rig.memory, rig.state.vmem + EXPECTED, HEIGHT * 4 * size);
        }
    }
}

static int put_two(int64_t to, int64_t vector, int64_t type, int64_t axis, int64_t step,
                   int64_t last)
{
    return EXECUTE(PUT, VTPU_ISA_F32, VTPU_SPACE_MEMORY, to, 0, 0, 0, 0, VTPU_SPACE_VMEM, ITEMS, 0,
                   0, 0, 0, 1, 0, 2, 0, 0, 0, 4, vector, type, axis, step, last);
}

static void only_items_that_are_moved_can_fault(void **state)
{
    const int64_t s32 = VTPU_ISA_S32, beyond = RIG_MEMORY_SIZE / 4;

    rig.scattered = false;
    memcpy(indices_at(ROWS), (int32_t[]){1, beyond}, 8);
    assert_int_equal(put_two(RIG_MEMORY, ROWS, s32, 0, 4, beyond - 1), 0);
    assert_int_equal(put_two(RIG_MEMORY, ROWS, s32, 0, 4, beyond), VTPU_FAULT_UNMAPPED);
    assert_int_equal(put_two(RIG_MEMORY, ROWS, s32, 0, 4, INT64_MAX), VTPU_FAULT_UNMAPPED);
    assert_int_equal(put_two(RIG_MEMORY, ROWS, s32, 0, INT64_MAX, 1), VTPU_FAULT_UNMAPPED);
    assert_int_equal(put_two(RIG_MEMORY, ROWS, s32, 0, -4, 1), VTPU_FAULT_UNMAPPED);
    assert_int_equal(put_two(RIG_MEMORY, ROWS, s32, 0, 2, 1), VTPU_FAULT_ALIGNMENT);
    assert_int_equal(put_two(RIG_CODE, ROWS, s32, 0, 4, 1), VTPU_FAULT_READ_ONLY);
    assert_int_equal(put_two(0, ROWS, s32, 0, 4, -1), 0);
    assert_int_equal(put_two(RIG_MEMORY, ROWS, VTPU_ISA_S16, 0, 4, 1), VTPU_FAULT_OPERAND);
    assert_int_equal(put_two(RIG_MEMORY, ROWS, s32, VTPU_AXIS_ROWS, 1, 1), VTPU_FAULT_OPERAND);
    assert_int_equal(put_two(RIG_MEMORY, VTPU_ISA_VMEM_SIZE - 4, s32, 0, 4, 1), VTPU_FAULT_VMEM);
    indices_at(ROWS)[1] = 2;
    assert_int_equal(put_two(RIG_MEMORY, ROWS, s32, 0, 4, INT32_MAX / 2), 0);
}

static void a_failed_transfer_is_reported(void **state)
{
    const int64_t last = RIG_PAGE;

    /* The first look-up is for the whole batch, and the second for an item in another page. */
    rig.scattered = true;
    memcpy(indices_at(ROWS), (int32_t[]){1, last}, 8);
    for (int failing = 1; failing <= 2; failing++) {
        rig.failing = failing;
        assert_int_equal(put_two(RIG_MEMORY, ROWS, VTPU_ISA_S32, 0, 4, last), VTPU_FAULT_DMA);
    }
    assert_int_equal(put_two(RIG_MEMORY, ROWS, VTPU_ISA_S32, 0, 4, last), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(elements_are_taken_from_tiles),
        cmocka_unit_test(puts_combine_in_order),
        cmocka_unit_test(only_items_that_are_moved_can_fault),
        cmocka_unit_test(a_failed_transfer_is_reported),
    };

    return rig_run_tests(tests, COUNT(tests));
}
