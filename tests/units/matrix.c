/* SPDX-License-Identifier: MIT */
/* The matrix unit gives the bits of its chains of fused multiply-adds, whatever the shape. */
#include <math.h>
#include <string.h>

#include "numbers.h"
#include "rig.h"

#define A 0x100000
#define B 0x200000
#define OLD_C 0x300000
#define C_SIZE 0x10000

static uint64_t multiply_add(int type, uint64_t a, uint64_t b, uint64_t c)
{
    long double x = number_value(type, a), y = number_value(type, b), z = number_value(type, c);

    if (type == VTPU_ISA_F32)
        return number_bits(type, fmaf(x, y, z));
    return type == VTPU_ISA_F64 ? number_bits(type, fma(x, y, z)) : a * b + c;
}

static void fill(int type, int64_t address, int64_t bytes)
{
    for (int64_t at = 0; at < bytes; at += rig_width(type))
        number_write(type, address + at,
                     number_class(type) == VTPU_CLASS_FLOAT
                         ? number_bits(type, rig_between(-9999, 9999) / 777.0L)
                         : rig_random());
}

static void check_product(int type, bool accumulate, int64_t m, int64_t n, int64_t k)
{
    int64_t width = rig_width(type), c_stride = (n + rig_between(0, 3)) * width;
    int64_t a_stride = (k + rig_between(0, 3)) * width;
    int64_t b_stride = (k * VTPU_ISA_PANEL + rig_between(0, 3)) * width;
    bool adds = rig_between(0, 1);

    fill(type, A, m * a_stride);
    fill(type, B, (n / VTPU_ISA_PANEL + 1) * b_stride);
    fill(type, 0, (m + 1) * c_stride);
    memcpy(rig.state.vmem + OLD_C, rig.state.vmem, C_SIZE);
    assert_int_equal(
        adds ? EXECUTE(MATMUL_ADD, type, accumulate, m, n, k, 0, c_stride, A, a_stride, B, b_stride)
             : EXECUTE(MATMUL, type, accumulate, m, n, k, 0, c_stride, A, a_stride, B, b_stride),
        0);

    for (int64_t i = 0; i < m; i++) {
        for (int64_t j = 0; j < n; j++) {
            int64_t c = OLD_C + i * c_stride + j * width;
            int64_t b = B + j / VTPU_ISA_PANEL * b_stride + j % VTPU_ISA_PANEL * width;
            uint64_t sum = accumulate && !adds ? number_read(type, c) : 0;

            for (int64_t p = 0; p < k; p++)
                sum = multiply_add(type, number_read(type, A + i * a_stride + p * width),
                                   number_read(type, b + p * VTPU_ISA_PANEL * width), sum);
            if (accumulate && adds)
                sum = multiply_add(type, number_bits(type, 1), number_read(type, c), sum);
            number_write(type, c, sum);
        }
    }
    if (memcmp(rig.state.vmem, rig.state.vmem + OLD_C, C_SIZE) != 0)
        fail_msg("type %d differs at m=%d n=%d k=%d", type, (int)m, (int)n, (int)k);
}

static void ragged_products(void **state)
{
    static const int types[] = {VTPU_ISA_F32, VTPU_ISA_F64, VTPU_ISA_S32, VTPU_ISA_S64};
    static const int64_t columns[] = {1, 15, 16, 17, 40, 64, 183};

    for (size_t t = 0; t < COUNT(types); t++) {
        for (int64_t m = 1; m <= 17; m++)
            for (size_t j = 0; j < COUNT(columns); j++)
                check_product(types[t], rig_between(0, 1), m, columns[j], rig_between(0, 11));
        check_product(types[t], true, 61, 35, 37);
        check_product(types[t], true, 61, 119, 37);
    }
}

static int multiply(int64_t m, int64_t n, int64_t k, int64_t c, int64_t a, int64_t b)
{
    return EXECUTE(MATMUL, VTPU_ISA_F32, 0, m, n, k, c, 4 * n, a, 4 * k, b, 64 * k);
}

static void bad_products_fault(void **state)
{
    const int64_t end = VTPU_ISA_VMEM_SIZE;

    assert_int_equal(multiply(2, 17, 3, end - 136, 0, 0), 0);
    assert_int_equal(multiply(2, 17, 3, end - 132, 0, 0), VTPU_FAULT_VMEM);
    assert_int_equal(multiply(2, 17, 3, 0, end - 24, 0), 0);
    assert_int_equal(multiply(2, 17, 3, 0, end - 20, 0), VTPU_FAULT_VMEM);
    assert_int_equal(multiply(2, 17, 3, 0, 0, end - 384), 0);
    assert_int_equal(multiply(2, 17, 3, 0, 0, end - 380), VTPU_FAULT_VMEM);
    assert_int_equal(multiply(2, 17, 3, 0, 2, 0), VTPU_FAULT_ALIGNMENT);
    assert_int_equal(multiply(2, -1, 3, 0, 0, 0), VTPU_FAULT_OPERAND);
    assert_int_equal(multiply(4097, 1, 1024, 0, 0, 0), VTPU_FAULT_TOO_LARGE);
    assert_int_equal(multiply(1 << 20, 1 << 20, 1 << 20, 0, 0, 0), VTPU_FAULT_TOO_LARGE);
    assert_int_equal(EXECUTE(MATMUL, VTPU_ISA_F32, 0, 1 << 20, 1 << 20, 0, 0, 0, 0, 0, 0, 0),
                     VTPU_FAULT_TOO_LARGE);
    assert_int_equal(EXECUTE(MATMUL, VTPU_ISA_BF16, 0, 1, 1, 1, 0, 0, 0, 0, 0, 0),
                     VTPU_FAULT_OPERAND);
}

/* Takes a from A, and b's elements from the panels at B. */
static void check_lanes(int64_t m, int64_t n, int64_t k, const int64_t *b)
{
    const int64_t f32 = VTPU_ISA_F32, accumulate = rig_between(0, 1),
                  width = n * VTPU_ISA_LANES + 1;
    const float *a = (const float *)(rig.state.vmem + A),
                *panels = (const float *)(rig.state.vmem + B);
    float *expected = (float *)(rig.state.vmem + OLD_C);

    fill(f32, 0, (m + 1) * width * 4);
    memcpy(expected, rig.state.vmem, (m + 1) * width * 4);
    assert_int_equal(EXECUTE(MATVEC_LANES, f32, accumulate, m, n, k, 0, 4 * width, A, 4 * k, b[0],
                             b[1], b[2], b[3], b[4], b[5], b[6], b[7], b[8], b[9]),
                     0);
    for (int64_t i = 0; i < m; i++) {
        for (int64_t j = 0; j < n; j++) {
            float *lanes = expected + i * width + j * VTPU_ISA_LANES;
            const float *column = panels + j / 16 * 16 * k + j % 16;

            if (!accumulate)
                memset(lanes, 0, VTPU_ISA_LANES * sizeof(float));
            for (int64_t p = 0; p < k; p++)
                lanes[p % VTPU_ISA_LANES] =
                    fmaf(a[i * k + p], column[16 * p], lanes[p % VTPU_ISA_LANES]);
        }
    }
    if (memcmp(rig.state.vmem, expected, (m + 1) * width * 4) != 0)
        fail_msg("matvec_lanes differs at m=%d n=%d k=%d", (int)m, (int)n, (int)k);
}

/* b as matvec takes it: space, address, tile, pitch, row, column, k's axis and step, and n's. */
static void check_streamed(int64_t m, int64_t n, int64_t k, const int64_t *b)
{
    const int64_t f32 = VTPU_ISA_F32, accumulate = rig_between(0, 1), c_stride = 4 * (n + 1);
    const int64_t panels = (n + VTPU_ISA_PANEL - 1) / VTPU_ISA_PANEL, b_stride = 64 * k;

    fill(f32, A, m * 4 * k);
    fill(f32, 0, (m + 1) * c_stride);
    memcpy(rig.state.vmem + OLD_C, rig.state.vmem, C_SIZE);
    assert_int_equal(EXECUTE(MATVEC, f32, accumulate, m, n, k, 0, c_stride, A, 4 * k, b[0], b[1],
                             b[2], b[3], b[4], b[5], b[6], b[7], b[8], b[9]),
                     0);
    assert_int_equal(EXECUTE(DMA, f32, VTPU_SPACE_VMEM, B, 0, 0, 0, 0, b[0], b[1], b[2], b[3], b[4],
                             b[5], panels, 0, b_stride, b[8], 16 * b[9], k, 0, 64, b[6], b[7], 16,
                             0, 4, b[8], b[9]),
                     0);
    assert_int_equal(
        EXECUTE(MATMUL, f32, accumulate, m, n, k, OLD_C, c_stride, A, 4 * k, B, b_stride), 0);
    if (memcmp(rig.state.vmem, rig.state.vmem + OLD_C, C_SIZE) != 0)
        fail_msg("matvec differs at m=%d n=%d k=%d", (int)m, (int)n, (int)k);
    check_lanes(m, n, k, b);
}

static void streamed_products(void **state)
{
    enum {
        BYTES = VTPU_AXIS_BYTES,
        ROWS = VTPU_AXIS_ROWS,
        COLUMNS = VTPU_AXIS_COLUMNS
    };
    const int64_t usual = VTPU_ISA_TILE(3, 7, 0), middle = RIG_MEMORY + RIG_MEMORY_SIZE / 2;
    const int64_t forms[][10] = {
        {0, RIG_MEMORY, usual, 3, 0, 0, ROWS, 1, COLUMNS, 1},
        {0, RIG_MEMORY, usual, 3, 0, 0, COLUMNS, 1, ROWS, 1},
        {0, RIG_MEMORY + 100, usual, 3, 5, 77, ROWS, 1, COLUMNS, 1},
        {0, RIG_MEMORY + 100, usual, 3, 5, 77, COLUMNS, 1, ROWS, 1},
        {0, RIG_MEMORY, usual, 0, 0, 0, ROWS, 1, COLUMNS, 1},
        {0, RIG_MEMORY, VTPU_ISA_TILE(4, 8, 0), 2, 0, 0, COLUMNS, 1, ROWS, 1},
        {0, RIG_MEMORY, usual, 1, 3, 0, BYTES, 8192, COLUMNS, 1},
        {0, RIG_MEMORY, usual, 5, 0, 9, COLUMNS, 1, COLUMNS, 1},
        {0, RIG_MEMORY, usual, 5, 400, 0, ROWS, -1, COLUMNS, 2},
        {0, RIG_MEMORY, VTPU_ISA_TILE(2, 3, 1), 40, 1, 2, ROWS, 1, COLUMNS, 1},
        {0, RIG_MEMORY + 4, 0, 0, 0, 0, BYTES, 1204, BYTES, 4},
        {0, RIG_MEMORY + 4, 0, 0, 0, 0, BYTES, 4, BYTES, 1204},
        {0, middle, 0, 0, 0, 0, BYTES, -1204, BYTES, 4},
        {0, middle, 0, 0, 0, 0, BYTES, 0, BYTES, -8},
        {VTPU_SPACE_VMEM, 8 << 20, 0, 0, 0, 0, BYTES, 4, BYTES, 1204},
    };
    static const int64_t sizes[] = {0, 1, 7, 8, 24, 131, 270};

    for (size_t i = 0; i < RIG_MEMORY_SIZE / 4; i++)
        ((float *)rig.memory)[i] = (float)rig_between(-9999, 9999) / 777;
    memcpy(rig.state.vmem + (8 << 20), rig.memory, RIG_MEMORY_SIZE);
    for (size_t i = 0; i < 20 * COUNT(forms); i++) {
        int64_t m = i % 2 ? 1 : rig_between(2, VTPU_ISA_MAX_MATVEC_ROWS);
        int64_t n = sizes[rig_between(1, 6)], k = sizes[rig_between(0, 6)];

        rig.scattered = rig_between(0, 2) == 0;
        check_streamed(m, n, k, forms[i % COUNT(forms)]);
    }
}

static int stream(int64_t type, int64_t m, int64_t n, int64_t c, int64_t b, int64_t n_axis)
{
    return EXECUTE(MATVEC, type, 0, m, n, 8, c, 4 * n, 0, 32, 0, b, 0, 0, 0, 0, 0, 4 * n, n_axis,
                   4);
}

static void bad_streamed_products_fault(void **state)
{
    const int64_t f32 = VTPU_ISA_F32, last = RIG_MEMORY + RIG_MEMORY_SIZE - 512;

    assert_int_equal(stream(f32, 8, 16, 0, last, 0), 0);
    assert_int_equal(stream(f32, 8, 16, 0, last + 4, 0), VTPU_FAULT_UNMAPPED);
    assert_int_equal(stream(f32, 8, 16, 0, last - 2, 0), VTPU_FAULT_ALIGNMENT);
    assert_int_equal(stream(f32, 8, 16, VTPU_ISA_VMEM_SIZE - 508, last, 0), VTPU_FAULT_VMEM);
    assert_int_equal(stream(f32, 8, 16, 0, last, VTPU_AXIS_ROWS), VTPU_FAULT_OPERAND);
    assert_int_equal(stream(f32, 9, 16, 0, last, 0), VTPU_FAULT_TOO_LARGE);
    assert_int_equal(stream(f32, 1, 1 << 18, 0, RIG_MEMORY, 0), VTPU_FAULT_TOO_LARGE);
    assert_int_equal(stream(VTPU_ISA_F64, 1, 16, 0, last, 0), VTPU_FAULT_OPERAND);
    for (int64_t past = 0; past <= 4; past += 4)
        assert_int_equal(EXECUTE(MATVEC_LANES, f32, 0, 1, 2, 8, VTPU_ISA_VMEM_SIZE - 256 + past, 0,
                                 0, 32, 0, last, 0, 0, 0, 0, 0, 4, 0, 32),
                         past ? VTPU_FAULT_VMEM : 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(ragged_products),
        cmocka_unit_test(bad_products_fault),
        cmocka_unit_test(streamed_products),
        cmocka_unit_test(bad_streamed_products_fault),
    };

    return rig_run_tests(tests, COUNT(tests));
}
