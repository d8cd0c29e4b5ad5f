/* SPDX-License-Identifier: MIT */
/* Scans, sorts, merges and searches, against plain loops that follow isa.h. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "rig.h"

enum {
    FROM = 0,
    OTHER = 1 << 20,
    TO = 2 << 20,
    SPARE = 3 << 20,
    EXPECTED = 4 << 20,
    END = VTPU_ISA_VMEM_SIZE,
    TOO_MANY = VTPU_ISA_MAX_ELEMENTS + 1,
};

#define AT(type, address) ((type *)(rig.state.vmem + (address)))

static int by_value(const void *a, const void *b)
{
    return (*(const int64_t *)a > *(const int64_t *)b) -
           (*(const int64_t *)a < *(const int64_t *)b);
}

/* Of every size, so that there are ties, and digits that all keys share. */
static int64_t random_key(int bits, int dropped)
{
    return (int64_t)rig_random() >> (64 - bits + dropped);
}

/* Scans a block in two parts, the second resuming the first. */
static void scan_in_two(int op, int type, bool down, int64_t rows, int64_t columns)
{
    const int64_t stride = columns * rig_width(type), cut = rig_between(1, down ? rows : columns);
    const int64_t rest = cut * (down ? stride : rig_width(type));

    assert_int_equal(EXECUTE(SCAN, op, type, down, down ? cut : rows, down ? columns : cut, TO,
                             stride, FROM, stride, SPARE, 0, OTHER),
                     0);
    assert_int_equal(EXECUTE(SCAN, op, type, down, rows - down * cut, columns - !down * cut,
                             TO + rest, stride, FROM + rest, stride, SPARE, 1, -1),
                     0);
}

/* Where no total is rounded, the vector unit gives each from the one before. */
static void scans_follow_the_vector_unit(void **state)
{
    static const int ops[] = {VTPU_VOP_ADD, VTPU_VOP_MUL, VTPU_VOP_MIN, VTPU_VOP_MAX};
    static const int types[] = {VTPU_ISA_S32, VTPU_ISA_U32, VTPU_ISA_S64,
                                VTPU_ISA_U64, VTPU_ISA_F32, VTPU_ISA_F64};

    for (int round = 0; round < 4 * 6 * 2 * 3; round++) {
        const int op = ops[round % 4], type = types[round / 4 % 6], width = rig_width(type);
        const int64_t rows = rig_between(1, 20), columns = rig_between(1, 40),
                      down = round / 24 % 2;

        for (int64_t i = 0; i <= rows * columns; i++)
            AT(int8_t, SPARE)[i] = rig_between(0, 30) ? rig_between(0, 1) * 3 - 2 : 0;
        assert_int_equal(
            EXECUTE(CONVERT, type, VTPU_ISA_S8, 1, rows * columns, FROM, 0, SPARE + 1, 0, 1), 0);
        assert_int_equal(EXECUTE(CONVERT, type, VTPU_ISA_S8, 1, 1, OTHER, 0, SPARE, 0, 1), 0);
        scan_in_two(op, type, down, rows, columns);
        for (int64_t i = 0; i < rows * columns; i++) {
            const bool is_first = down ? i < columns : i % columns == 0;
            const int64_t before = is_first ? OTHER : EXPECTED + (i - (down ? columns : 1)) * width;

            assert_int_equal(EXECUTE(VECTOR, op, type, 1, 1, EXPECTED + i * width, 0, before, 0, 1,
                                     FROM + i * width, 0, 1),
                             0);
        }
        assert_memory_equal(AT(void, TO), AT(void, EXPECTED), rows * columns * width);
    }
}

static void running_sums_gather_no_error(void **state)
{
    const int64_t count = 100000;

    for (int down = 0; down < 2; down++) {
        *AT(double, OTHER) = 0;
        for (int64_t i = 0; i < count; i++)
            AT(float, FROM)[i] = 0.1F;
        scan_in_two(VTPU_VOP_ADD, VTPU_ISA_F32, down, down ? count : 1, down ? 1 : count);
        for (int64_t i = 0; i < count; i++)
            assert_true(AT(float, TO)[i] == (float)((double)(i + 1) * 0.1F));
        for (int64_t i = 0; i < count; i++)
            AT(double, FROM)[i] = i < count - 2 ? 0.1 : INFINITY;
        scan_in_two(VTPU_VOP_ADD, VTPU_ISA_F64, down, down ? count : 1, down ? 1 : count);
        for (int64_t i = 0; i < count; i++)
            assert_true(AT(double, TO)[i] == (i < count - 2 ? (double)(i + 1) * 0.1 : INFINITY));
    }
}

static void extremes_keep_nans_and_order_zeros(void **state)
{
    for (int down = 0; down < 2; down++) {
        const float *to = AT(float, TO);

        *AT(float, OTHER) = -INFINITY;
        memcpy(AT(float, FROM), (float[]){-0.0F, 0, -0.0F, NAN, 1}, 5 * sizeof(float));
        scan_in_two(VTPU_VOP_MAX, VTPU_ISA_F32, down, down ? 5 : 1, down ? 1 : 5);
        assert_memory_equal(to, ((float[]){-0.0F, 0, 0}), 3 * sizeof(float));
        assert_true(isnan(to[3]) && isnan(to[4]));
    }
}

static void sorts_are_stable(void **state)
{
    for (int round = 0; round < 400; round++) {
        const int64_t rows = rig_between(1, 3), first = rig_between(0, 1) * 1000;
        const int64_t columns = rig_between(1, round % 4 ? 250 : 5000), stride = 4 * columns + 8;
        const int64_t kept = round % 3 ? rig_between(1, round % 2 ? 10 : columns + 3) : columns;
        const int dropped = round % 5 < 2 ? 0 : rig_between(0, 31);

        for (int64_t i = 0; i < rows * stride / 4; i++)
            AT(int32_t, FROM)[i] = round % 7 ? random_key(32, dropped) : -i;
        assert_int_equal(EXECUTE(SORT, rows, columns, kept, TO, FROM, stride, first, SPARE), 0);
        for (int64_t row = 0; row < rows; row++) {
            int64_t *items = AT(int64_t, EXPECTED);

            for (int64_t i = 0; i < columns + kept; i++)
                items[i] = i < columns ? AT(int32_t, FROM + row * stride)[i] * (INT64_C(1) << 32) +
                                             first + i
                                       : INT64_MAX;
            qsort(items, columns, sizeof(*items), by_value);
            assert_memory_equal(AT(int64_t, TO) + row * kept, items, kept * sizeof(*items));
        }
    }
}

static void merges_give_the_least(void **state)
{
    for (int round = 0; round < 500; round++) {
        const int64_t counts[] = {rig_between(0, round), rig_between(0, round)};
        const int64_t count = rig_between(0, counts[0] + counts[1]);
        int64_t *runs[] = {AT(int64_t, FROM), AT(int64_t, OTHER)}, *all = AT(int64_t, EXPECTED);

        for (int r = 0; r < 2; r++) {
            const int dropped = rig_between(0, 2) ? 0 : rig_between(0, 63);

            for (int64_t i = 0; i < counts[r]; i++)
                all[r * counts[0] + i] = runs[r][i] = random_key(64, dropped);
            qsort(runs[r], counts[r], sizeof(*all), by_value);
        }
        qsort(all, counts[0] + counts[1], sizeof(*all), by_value);
        AT(int64_t, TO)[count] = 77;
        assert_int_equal(EXECUTE(MERGE, count, TO, FROM, counts[0], OTHER, counts[1]), 0);
        all[count] = 77;
        assert_memory_equal(AT(void, TO), all, (count + 1) * sizeof(*all));
    }
}

/* The tables are not sorted, since the steps alone define the result. */
static void searches_take_their_steps(void **state)
{
    for (int round = 0; round < 200; round++) {
        const int type = round % 2 ? VTPU_ISA_S32 : VTPU_ISA_S64, width = rig_width(type);
        const int64_t count = rig_between(0, 200), length = rig_between(1, 3 * round + 1);
        const int64_t steps = rig_between(0, 12), inclusive = round / 2 % 2;
        const int dropped = round % 3 ? 0 : 8 * width - 3;
        int64_t *table = AT(int64_t, EXPECTED), *queries = table + length;

        for (int64_t i = 0; i < length + count; i++) {
            table[i] = random_key(8 * width, dropped);
            memcpy(AT(uint8_t, FROM + i * width), &table[i], width);
        }
        assert_int_equal(
            EXECUTE(SEARCH, type, count, TO, FROM + length * width, FROM, length, steps, inclusive),
            0);
        for (int64_t i = 0; i < count; i++) {
            int64_t low = 0, high = length;

            for (int64_t step = 0; step < steps; step++) {
                const int64_t middle = (low + high) / 2, met = table[middle];

                *(queries[i] < met || (inclusive && queries[i] == met) ? &high : &low) = middle;
            }
            assert_int_equal(AT(int32_t, TO)[i], high);
        }
    }
}

#define FAULTS(fault, ...) assert_int_equal(EXECUTE(__VA_ARGS__), VTPU_FAULT_##fault)

static void bad_operands_fault(void **state)
{
    const int add = VTPU_VOP_ADD, f32 = VTPU_ISA_F32, s32 = VTPU_ISA_S32;

    FAULTS(OPERAND, SCAN, VTPU_VOP_SUB, f32, 0, 2, 2, TO, 8, FROM, 8, SPARE, 0, OTHER);
    FAULTS(OPERAND, SCAN, -1, f32, 0, 2, 2, TO, 8, FROM, 8, SPARE, 0, OTHER);
    FAULTS(OPERAND, SCAN, add, VTPU_ISA_BF16, 0, 2, 2, TO, 8, FROM, 8, SPARE, 0, OTHER);
    FAULTS(OPERAND, SCAN, add, f32, 2, 2, 2, TO, 8, FROM, 8, SPARE, 0, OTHER);
    FAULTS(TOO_LARGE, SCAN, add, f32, 0, 2048, 1024, TO, 0, FROM, 0, SPARE, 0, OTHER);
    FAULTS(VMEM, SCAN, add, f32, 0, 2, 2, END - 12, 8, FROM, 8, SPARE, 0, OTHER);
    FAULTS(VMEM, SCAN, add, f32, 0, 2, 2, TO, 8, END - 12, 8, SPARE, 0, OTHER);
    FAULTS(VMEM, SCAN, add, f32, 1, 1, 2, TO, 8, FROM, 8, END - 24, 0, OTHER);
    FAULTS(VMEM, SCAN, add, f32, 0, 2, 2, TO, 8, FROM, 8, SPARE, 0, END);
    FAULTS(ALIGNMENT, SCAN, add, f32, 0, 2, 2, TO, 8, FROM, 8, SPARE + 4, 0, OTHER);

    FAULTS(OPERAND, SORT, 1, 0, 1, TO, FROM, 0, 0, SPARE);
    FAULTS(OPERAND, SORT, 1, 4, 4, FROM + 8, FROM, 0, 0, SPARE);
    FAULTS(OPERAND, SORT, 1, 4, 4, SPARE + 56, FROM, 0, 0, SPARE);
    FAULTS(OPERAND, SORT, 2, 4, 4, TO, FROM, 64, 0, FROM + 72);
    FAULTS(TOO_LARGE, SORT, 1, TOO_MANY, 1, TO, FROM, 0, 0, SPARE);
    FAULTS(TOO_LARGE, SORT, 2048, 1, 1024, TO, FROM, 0, 0, SPARE);
    FAULTS(VMEM, SORT, 1, 4, 4, TO, FROM, 0, 0, END - 56);
    FAULTS(VMEM, SORT, 2, 4, 4, END - 56, FROM, 0, 0, SPARE);
    FAULTS(VMEM, SORT, 2, 4, 4, TO, END - 28, 16, 0, SPARE);

    FAULTS(OPERAND, MERGE, 5, TO, FROM, 2, OTHER, 2);
    FAULTS(OPERAND, MERGE, 1, TO, FROM, -1, OTHER, 2);
    FAULTS(TOO_LARGE, MERGE, 1, TO, FROM, 2, OTHER, TOO_MANY);
    FAULTS(VMEM, MERGE, 2, END - 8, FROM, 2, OTHER, 2);
    FAULTS(VMEM, MERGE, 2, TO, END - 8, 2, OTHER, 2);
    FAULTS(VMEM, MERGE, 2, TO, FROM, 2, END - 8, 2);

    FAULTS(OPERAND, SEARCH, f32, 2, TO, FROM, OTHER, 2, 2, 0);
    FAULTS(OPERAND, SEARCH, s32, 2, TO, FROM, OTHER, 0, 2, 0);
    FAULTS(OPERAND, SEARCH, s32, 2, TO, FROM, OTHER, 2, VTPU_ISA_MAX_SEARCH_STEPS + 1, 0);
    FAULTS(TOO_LARGE, SEARCH, s32, 1 << 16, TO, FROM, OTHER, 2, 17, 0);
    FAULTS(VMEM, SEARCH, s32, 2, END - 4, FROM, OTHER, 2, 2, 0);
    FAULTS(VMEM, SEARCH, s32, 2, TO, END - 4, OTHER, 2, 2, 0);
    FAULTS(VMEM, SEARCH, s32, 2, TO, FROM, END - 4, 2, 2, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(scans_follow_the_vector_unit),
        cmocka_unit_test(running_sums_gather_no_error),
        cmocka_unit_test(extremes_keep_nans_and_order_zeros),
        cmocka_unit_test(sorts_are_stable),
        cmocka_unit_test(merges_give_the_least),
        cmocka_unit_test(searches_take_their_steps),
        cmocka_unit_test(bad_operands_fault),
    };

    return rig_run_tests(tests, COUNT(tests));
}
