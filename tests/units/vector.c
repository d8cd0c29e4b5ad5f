/* SPDX-License-Identifier: MIT */
/* Every vector op, conversion and reduction on every type, against the C library's long doubles. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "numbers.h"
#include "rig.h"

#define LAST_TYPE VTPU_ISA_BF16
#define AREA 0x100000 /* the destination's is first, and then each source's */

struct op {
    const char *name;
    int sources;
    unsigned classes;
    bool gives_pred;
};

#define GIVES_SAME false
#define GIVES_PRED true
static const struct op ops[] = {
#define X(name, number, text, sources, classes, result) \
    [number] = {text, sources, VTPU_CLASS_##classes, GIVES_##result},
    VTPU_ISA_VECTOR_OPS(X)
#undef X
};

/* The exact result, and how many of the type's steps the chip's may be from it. */
struct expectation {
    long double value;
    double steps; /* 0: correctly rounded */
};

static long double ordered(long double a, long double b, bool larger)
{
    if (isnan(a) || isnan(b))
        return NAN;
    return (a == b ? signbit(a) != 0 : a < b) == larger ? b : a;
}

/* On x86, glibc's powl() is wrong for an infinity to the power -2^63. */
static struct expectation float_result(int op, int type, long double a, long double b)
{
    /* clang-format off */
    switch (op) {
    case VTPU_VOP_ADD: return (struct expectation){a + b};
    case VTPU_VOP_SUB: return (struct expectation){a - b};
    case VTPU_VOP_MUL: return (struct expectation){a * b};
    case VTPU_VOP_DIV: return (struct expectation){a / b};
    case VTPU_VOP_REM: return (struct expectation){fmodl(a, b)};
    case VTPU_VOP_MIN: return (struct expectation){ordered(a, b, false)};
    case VTPU_VOP_MAX: return (struct expectation){ordered(a, b, true)};
    case VTPU_VOP_NEG: return (struct expectation){-a};
    case VTPU_VOP_ABS: return (struct expectation){fabsl(a)};
    case VTPU_VOP_SIGN: return (struct expectation){a == 0 || isnan(a) ? a : copysignl(1, a)};
    case VTPU_VOP_IS_FINITE: return (struct expectation){isfinite(a)};
    case VTPU_VOP_FLOOR: return (struct expectation){floorl(a)};
    case VTPU_VOP_CEIL: return (struct expectation){ceill(a)};
    case VTPU_VOP_ROUND: return (struct expectation){roundl(a)};
    case VTPU_VOP_ROUND_EVEN: return (struct expectation){rintl(a)};
    case VTPU_VOP_SQRT: return (struct expectation){sqrtl(a)};
    case VTPU_VOP_RSQRT: return (struct expectation){1 / sqrtl(a), 1.5};
    case VTPU_VOP_POW: return (struct expectation){isinf(a) ? pow(a, b) : powl(a, b), 1};
    case VTPU_VOP_CBRT: return (struct expectation){cbrtl(a), 1};
    case VTPU_VOP_EXP: return (struct expectation){expl(a), 1.1};
    case VTPU_VOP_EXPM1: return (struct expectation){expm1l(a), 1};
    case VTPU_VOP_LOG: return (struct expectation){logl(a), 1};
    case VTPU_VOP_LOG1P: return (struct expectation){log1pl(a), 1};
    case VTPU_VOP_LOGISTIC: return (struct expectation){1 / (1 + expl(-a)), 3};
    case VTPU_VOP_SIN: return (struct expectation){sinl(a), 1};
    case VTPU_VOP_COS: return (struct expectation){cosl(a), 1};
    case VTPU_VOP_TAN: return (struct expectation){tanl(a), 1};
    case VTPU_VOP_TANH: return (struct expectation){tanhl(a), 1.5};
    case VTPU_VOP_ATAN2: return (struct expectation){atan2l(a, b), 1};
    case VTPU_VOP_ERF: return (struct expectation){erfl(a), type == VTPU_ISA_F32 ? 1.5 : 1};
    case VTPU_VOP_ERFC: return (struct expectation){erfcl(a), type == VTPU_ISA_F32 ? 4 : 1.5};
    }
    /* clang-format on */
    fail_msg("%s has no reference", ops[op].name);
    abort();
}

static uint64_t integer_power(__int128 base, __int128 exponent)
{
    uint64_t half;

    if (exponent < 0)
        return base == 1 || base == -1 ? integer_power(base, -exponent) : 0;
    if (exponent == 0)
        return 1;
    half = integer_power(base, exponent / 2);
    return half * half * (exponent % 2 ? (uint64_t)base : 1);
}

static uint64_t integer_result(int op, int type, __int128 a, __int128 b)
{
    int bits = 8 * rig_width(type), count = 0;
    uint64_t all = UINT64_MAX >> (64 - bits), x = a & all, y = b & all;

    /* clang-format off */
    switch (op) {
    case VTPU_VOP_ADD: return type == VTPU_ISA_PRED ? x | y : x + y;
    case VTPU_VOP_SUB: return x - y;
    case VTPU_VOP_MUL: return x * y;
    case VTPU_VOP_DIV: return b ? a / b : -1;
    case VTPU_VOP_REM: return b ? a % b : a;
    case VTPU_VOP_MIN: return a < b ? a : b;
    case VTPU_VOP_MAX: return a > b ? a : b;
    case VTPU_VOP_POW: return integer_power(a, b);
    case VTPU_VOP_NEG: return -a;
    case VTPU_VOP_ABS: return a < 0 ? -a : a;
    case VTPU_VOP_SIGN: return a < 0 ? -1 : a > 0;
    case VTPU_VOP_AND: return x & y;
    case VTPU_VOP_OR: return x | y;
    case VTPU_VOP_XOR: return x ^ y;
    case VTPU_VOP_NOT: return type == VTPU_ISA_PRED ? !x : ~x;
    case VTPU_VOP_SHL: return y < (uint64_t)bits ? x << y : 0;
    case VTPU_VOP_SHR: return y < (uint64_t)bits ? x >> y : 0;
    case VTPU_VOP_SAR: return ((__int128)x - (x > all / 2 ? (__int128)all + 1 : 0)) >> (y < 64 ? y : 64);
    case VTPU_VOP_POPCNT: for (; x; x >>= 1) count += x & 1; return count;
    case VTPU_VOP_CLZ: for (; x; x >>= 1) count++; return bits - count;
    }
    /* clang-format on */
    fail_msg("%s has no reference", ops[op].name);
    abort();
}

/* Long doubles have too few extra bits to round an f64 result only once. */
static uint64_t f64_result(int op, double a, double b)
{
    return number_bits(VTPU_ISA_F64, op == VTPU_VOP_ADD   ? a + b
                                     : op == VTPU_VOP_SUB ? a - b
                                     : op == VTPU_VOP_MUL ? a * b
                                     : op == VTPU_VOP_DIV ? a / b
                                                          : sqrt(a));
}

static uint64_t rounded_result(int op, int type, const uint64_t *in)
{
    long double a = number_value(type, in[0]), b = number_value(type, in[1]);

    if (op == VTPU_VOP_COPY)
        return number_bits(type, a);
    if (op == VTPU_VOP_SELECT)
        return number_bits(type, number_value(type, in[0] ? in[1] : in[2]));
    if (op >= VTPU_VOP_EQ && op <= VTPU_VOP_LE)
        return (bool[]){a == b, a != b, a < b, a <= b}[op - VTPU_VOP_EQ];
    if (number_class(type) != VTPU_CLASS_FLOAT)
        return integer_result(op, type, a, b) & UINT64_MAX >> (64 - 8 * rig_width(type));
    if (type == VTPU_ISA_F64 && ((op >= VTPU_VOP_ADD && op <= VTPU_VOP_DIV) || op == VTPU_VOP_SQRT))
        return f64_result(op, a, b);
    return number_bits(ops[op].gives_pred ? VTPU_ISA_PRED : type,
                       float_result(op, type, a, b).value);
}

static void check_result(int op, int type, const uint64_t *in, uint64_t result)
{
    int to_type = ops[op].gives_pred ? VTPU_ISA_PRED : type;
    long double a = number_value(type, in[0]), b = number_value(type, in[1]);
    long double got = number_value(to_type, result);
    uint64_t nearest = rounded_result(op, type, in);

    if (number_same(to_type, result, nearest))
        return;
    if (number_class(to_type) == VTPU_CLASS_FLOAT && op != VTPU_VOP_COPY && op != VTPU_VOP_SELECT) {
        struct expectation exact = float_result(op, type, a, b);

        if (exact.steps > 0 && exact.value != 0 && isfinite(exact.value) &&
            fabsl(got - exact.value) <= exact.steps * number_spacing(type, exact.value))
            return;
    }
    fail_msg("%s on type %d of %La and %La gives %La, not %La", ops[op].name, type, a, b, got,
             number_value(to_type, nearest));
}

/* The operands of a vector or convert instruction, on fresh random sources. */
struct block {
    int64_t operands[15];
    int count, sources, to_type, types[3];
};

static void choose_block(struct block *block, int round)
{
    static const int64_t shapes[][2] = {{1, 1}, {1, 1100}, {5, 37}, {40, 1}, {3, 64}, {2, 520}};
    int64_t *o = block->operands, rows = shapes[round % 6][0], columns = shapes[round % 6][1];

    o[2] = rows;
    o[3] = columns;
    o[4] = rig_between(0, 3) * rig_width(block->to_type);
    o[5] = (columns + rig_between(0, 1)) * rig_width(block->to_type);
    memset(rig.state.vmem, 0xa5, 3 * 8 + rows * o[5] + 64);
    for (int i = 0; i < block->sources; i++) {
        int64_t width = rig_width(block->types[i]), *group = o + 6 + 3 * i;

        group[0] = (i + 1) * AREA + rig_between(0, 3) * width;
        group[1] = (int64_t[]){columns, columns, columns + 3, 0}[rig_between(0, 3)] * width;
        group[2] = round < 6 || rig_between(0, 1);
        for (int64_t j = 0; j < rows * (columns + 3); j++)
            number_write(block->types[i], group[0] + j * width, number_random(block->types[i]));
    }
    block->count = 6 + 3 * block->sources;
}

/* Of every result, with all NaNs alike. run-on-arm compares it between kinds of host. */
static uint64_t digest;

static int print_digest(void **state)
{
    printf("digest: %016llx\n", (unsigned long long)digest);
    digest = 0;
    return 0;
}

typedef void element_check(int first_operand, int type, const uint64_t *in, uint64_t result);

/* Also checks that the portable path gives the same bits, and that nothing else is written. */
static void check_block(enum vtpu_isa_opcode opcode, const struct block *block,
                        element_check *check)
{
    const int64_t *o = block->operands, width = rig_width(block->to_type);
    const char *path = units_path();
    int64_t portable[15];

    memcpy(portable, o, sizeof(portable));
    portable[4] += 4 * AREA;
    assert_true(units_use_path("portable"));
    assert_int_equal(rig_execute(opcode, block->count, portable), 0);
    assert_true(units_use_path(path));
    assert_int_equal(rig_execute(opcode, block->count, o), 0);

    for (int64_t row = 0; row < o[2]; row++) {
        for (int64_t column = 0; column < o[3]; column++) {
            int64_t to = o[4] + row * o[5] + column * width;
            uint64_t in[3] = {0}, result = number_read(block->to_type, to);

            for (int i = 0; i < block->sources; i++)
                in[i] = number_read(block->types[i],
                                    o[6 + 3 * i] + row * o[7 + 3 * i] +
                                        column * o[8 + 3 * i] * rig_width(block->types[i]));
            check(o[0], o[1], in, result);
            digest = digest * 1000003 + (isnan(number_value(block->to_type, result)) ? 1 : result);
            assert_true(
                number_same(block->to_type, result, number_read(block->to_type, to + 4 * AREA)));
        }
        if (row == o[2] - 1 || o[5] > o[3] * width)
            assert_int_equal(rig.state.vmem[o[4] + row * o[5] + o[3] * width], 0xa5);
    }
}

static void every_op(void **state)
{
    for (int op = 1; op < (int)COUNT(ops); op++) {
        for (int type = 1; type <= LAST_TYPE; type++) {
            struct block block = {
                .operands = {op, type},
                .sources = ops[op].sources,
                .to_type = ops[op].gives_pred ? VTPU_ISA_PRED : type,
                .types = {op == VTPU_VOP_SELECT ? VTPU_ISA_PRED : type, type, type},
            };

            if (!(ops[op].classes & number_class(type))) {
                choose_block(&block, 0);
                assert_int_equal(rig_execute(VTPU_OP_VECTOR, block.count, block.operands),
                                 VTPU_FAULT_OPERAND);
                continue;
            }
            for (int round = 0; round < 12; round++) {
                choose_block(&block, round);
                check_block(VTPU_OP_VECTOR, &block, check_result);
            }
        }
    }
}

/* These are not SLEEF's for f32, so they get a closer look. */
static void own_functions(void **state)
{
    static const int own[] = {VTPU_VOP_EXP, VTPU_VOP_EXPM1, VTPU_VOP_TANH, VTPU_VOP_LOGISTIC,
                              VTPU_VOP_ERF, VTPU_VOP_ERFC,  VTPU_VOP_LOG,  VTPU_VOP_LOG1P,
                              VTPU_VOP_SIN, VTPU_VOP_COS,   VTPU_VOP_POW};
    /* Each is the middle of a run of neighbours, where a function changes its method. */
    static const uint32_t edges[] = {0x3e800000, 0x3eb17218, 0x3f000000, 0x3f200000, 0x3f400000,
                                     0x3f800000, 0x3fc00000, 0x40490fdb, 0x42ae0000, 0x4e800000};
    const int64_t count = 1 << 14, run = 64;

    for (int64_t i = 0; i < count; i++) {
        int64_t size = i / run < (int64_t)COUNT(edges) ? edges[i / run] + i % run / 2 - run / 4
                                                       : rig_between(0x38000000, 0x42e00000);

        number_write(VTPU_ISA_F32, AREA + 4 * i, size | i << 31);
        number_write(VTPU_ISA_F32, 2 * AREA + 4 * i,
                     rig_between(0x3d000000, 0x42000000) | i / 2 << 31);
    }
    for (size_t i = 0; i < COUNT(own); i++) {
        struct block block = {
            .operands = {own[i], VTPU_ISA_F32, 1, count, 0, 0, AREA, 0, 1, 2 * AREA, 0, 1},
            .count = 6 + 3 * ops[own[i]].sources,
            .sources = ops[own[i]].sources,
            .to_type = VTPU_ISA_F32,
            .types = {VTPU_ISA_F32, VTPU_ISA_F32},
        };

        rig.state.vmem[4 * count] = 0xa5;
        check_block(VTPU_OP_VECTOR, &block, check_result);
    }
}

static void check_conversion(int to, int from, const uint64_t *in, uint64_t result)
{
    long double value = number_value(from, in[0]);
    uint64_t expected = number_bits(to, value);

    if ((number_class(to) & VTPU_CLASS_INTEGER) && (number_class(from) & VTPU_CLASS_BITS))
        expected = (uint64_t)(__int128)value & UINT64_MAX >> (64 - 8 * rig_width(to));
    if (!number_same(to, result, expected))
        fail_msg("%La of type %d as type %d is %La, not %La", value, from, to,
                 number_value(to, result), number_value(to, expected));
}

static void every_conversion(void **state)
{
    for (int to = 1; to <= LAST_TYPE; to++) {
        for (int from = 1; from <= LAST_TYPE; from++) {
            struct block block = {{to, from}, .sources = 1, .to_type = to, .types = {from}};

            for (int round = 0; round < 12; round++) {
                choose_block(&block, round);
                check_block(VTPU_OP_CONVERT, &block, check_conversion);
            }
        }
    }
}

static void in_place(void **state)
{
    float *x = (float *)rig.state.vmem;

    assert_int_equal(EXECUTE(IOTA, VTPU_ISA_F32, 1000, 0, 0), 0);
    assert_int_equal(EXECUTE(VECTOR, VTPU_VOP_MUL, VTPU_ISA_F32, 1, 1000, 0, 0, 0, 0, 1, 0, 0, 1),
                     0);
    for (int i = 0; i < 1000; i++)
        assert_true(x[i] == (float)(i * i));
}

static void iota(void **state)
{
    for (int type = 1; type <= LAST_TYPE; type++) {
        assert_int_equal(EXECUTE(IOTA, type, 1300, 64, -600), 0);
        for (int64_t i = 0; i < 1300; i++)
            check_conversion(type, VTPU_ISA_S64, &(uint64_t){i - 600},
                             number_read(type, 64 + i * rig_width(type)));
    }
}

/* Folds elements `step` bytes apart into `lanes` partial results, and then those as a tree. */
static uint64_t fold(int op, int type, int64_t first, int64_t step, int64_t count, int lanes)
{
    int wide = type == VTPU_ISA_F16 || type == VTPU_ISA_BF16 ? VTPU_ISA_F32 : type;
    uint64_t partials[VTPU_ISA_LANES] = {0};

    for (int64_t i = 0; i < count; i++) {
        uint64_t next = number_bits(wide, number_value(type, number_read(type, first + i * step)));
        uint64_t *lane = &partials[i % lanes];

        *lane = i < lanes ? next : rounded_result(op, wide, (uint64_t[]){*lane, next});
    }
    for (int n = lanes / 2; n > 0; n /= 2)
        for (int i = 0; i < n && i + n < count; i++)
            partials[i] = rounded_result(op, wide, (uint64_t[]){partials[i], partials[i + n]});
    return number_bits(type, number_value(wide, partials[0]));
}

/* Tame numbers are of one size, so that the order of their sum shows. */
static void fill_to_fold(int type, int64_t count, bool tame)
{
    for (int64_t i = 0; i < count; i++)
        number_write(type, AREA + i * rig_width(type),
                     tame ? number_bits(type, rig_between(-3000, 3000) / 1111.0L)
                          : number_random(type));
}

static void check_reductions(int op, int type, int64_t rows, int64_t columns, bool tame)
{
    int64_t width = rig_width(type), stride = (columns + 1) * width;

    fill_to_fold(type, rows * (columns + 1), tame);
    assert_int_equal(EXECUTE(REDUCE_ROWS, op, type, rows, columns, 0, AREA, stride), 0);
    for (int64_t i = 0; i < rows; i++)
        assert_true(number_same(type, number_read(type, i * width),
                                fold(op, type, AREA + i * stride, width, columns, VTPU_ISA_LANES)));
    assert_int_equal(EXECUTE(REDUCE_COLUMNS, op, type, rows, columns, 0, AREA, stride), 0);
    for (int64_t i = 0; i < columns; i++)
        assert_true(number_same(type, number_read(type, i * width),
                                fold(op, type, AREA + i * width, stride, rows, 1)));
}

static void reductions_keep_their_order(void **state)
{
    static const int combiners[] = {VTPU_VOP_ADD, VTPU_VOP_MUL, VTPU_VOP_MIN, VTPU_VOP_MAX,
                                    VTPU_VOP_AND, VTPU_VOP_OR,  VTPU_VOP_XOR};
    static const int64_t shapes[][2] = {{1, 1},  {60, 1}, {60, 2}, {9, 5},
                                        {4, 19}, {3, 32}, {3, 33}, {3, 600}};

    for (size_t i = 0; i < COUNT(combiners); i++)
        for (int type = 1; type <= LAST_TYPE; type++)
            for (size_t j = 0; j < 2 * COUNT(shapes); j++)
                if (ops[combiners[i]].classes & number_class(type))
                    check_reductions(combiners[i], type, shapes[j / 2][0], shapes[j / 2][1], j % 2);
}

/* The pairwise sum of elements `step` bytes apart. */
static uint64_t sum_pairwise(int type, int64_t first, int64_t step, int64_t count)
{
    int64_t half = 1;

    if (count == 1)
        return number_read(type, first);
    while (2 * half < count)
        half *= 2;
    return rounded_result(
        VTPU_VOP_ADD, type,
        (uint64_t[]){sum_pairwise(type, first, step, half),
                     sum_pairwise(type, first + half * step, step, count - half)});
}

static void check_sums(int type, int64_t rows, int64_t columns, bool tame)
{
    const int64_t width = rig_width(type), stride = (columns + 1) * width, lanes = 2 * AREA;

    fill_to_fold(type, rows * (columns + 1), tame);
    assert_int_equal(EXECUTE(SUM_ROWS, type, rows, columns, 0, AREA, stride), 0);
    for (int64_t i = 0; i < rows; i++) {
        int64_t held = columns < VTPU_ISA_LANES ? columns : VTPU_ISA_LANES;

        for (int64_t j = 0; j < held; j++)
            number_write(type, lanes + j * width,
                         sum_pairwise(type, AREA + i * stride + j * width, VTPU_ISA_LANES * width,
                                      (columns - j - 1) / VTPU_ISA_LANES + 1));
        assert_true(number_same(type, number_read(type, i * width),
                                fold(VTPU_VOP_ADD, type, lanes, width, held, VTPU_ISA_LANES)));
    }
    assert_int_equal(EXECUTE(SUM_COLUMNS, type, rows, columns, 0, AREA, stride), 0);
    for (int64_t i = 0; i < columns; i++)
        assert_true(number_same(type, number_read(type, i * width),
                                sum_pairwise(type, AREA + i * width, stride, rows)));
}

static void sums_are_pairwise(void **state)
{
    static const int64_t shapes[][2] = {{1, 1},   {2, 3},   {7, 19},   {15, 32}, {16, 33},
                                        {31, 70}, {117, 9}, {3, 1000}, {2, 2077}};

    for (size_t j = 0; j < 2 * COUNT(shapes); j++) {
        check_sums(VTPU_ISA_F32, shapes[j / 2][0], shapes[j / 2][1], j % 2);
        check_sums(VTPU_ISA_F64, shapes[j / 2][0], shapes[j / 2][1], j % 2);
    }
}

static int negate(int64_t rows, int64_t columns, int64_t to, int64_t stride, int64_t step)
{
    return EXECUTE(VECTOR, VTPU_VOP_NEG, VTPU_ISA_F32, rows, columns, to, stride, 0, 0, step);
}

static void bad_blocks_fault(void **state)
{
    const int64_t end = VTPU_ISA_VMEM_SIZE, f32 = VTPU_ISA_F32, add = VTPU_VOP_ADD;

    assert_int_equal(negate(2, 4, end - 32, 16, 1), 0);
    assert_int_equal(negate(2, 4, end - 28, 16, 1), VTPU_FAULT_VMEM);
    assert_int_equal(negate(2, 4, -16, 16, 1), VTPU_FAULT_VMEM);
    assert_int_equal(negate(5, 4, 0, INT64_C(1) << 62, 1), VTPU_FAULT_VMEM);
    assert_int_equal(negate(2, 4, 64, -16, 1), VTPU_FAULT_OPERAND);
    assert_int_equal(negate(2, 4, 2, 16, 1), VTPU_FAULT_ALIGNMENT);
    assert_int_equal(negate(2, 4, 0, 18, 1), VTPU_FAULT_ALIGNMENT);
    assert_int_equal(negate(2, 4, 0, 16, 2), VTPU_FAULT_OPERAND);
    assert_int_equal(negate(-1, 4, 0, 16, 1), VTPU_FAULT_OPERAND);
    assert_int_equal(negate(0, 4, end, 16, 1), 0);
    assert_int_equal(negate(1025, 1024, 0, 0, 1), VTPU_FAULT_TOO_LARGE);
    assert_int_equal(negate(INT64_C(1) << 32, INT64_C(1) << 32, 0, 0, 1), VTPU_FAULT_TOO_LARGE);

    assert_int_equal(EXECUTE(VECTOR, add, f32, 1, 1, 0, 0, 0, 0, 1), VTPU_FAULT_OPERAND);
    assert_int_equal(EXECUTE(VECTOR, 0, f32, 1, 1, 0, 0), VTPU_FAULT_OPERAND);
    assert_int_equal(EXECUTE(VECTOR, COUNT(ops), f32, 1, 1, 0, 0, 0, 0, 1), VTPU_FAULT_OPERAND);
    assert_int_equal(EXECUTE(CONVERT, f32, LAST_TYPE + 1, 1, 1, 0, 0, 0, 0, 1), VTPU_FAULT_OPERAND);
    assert_int_equal(EXECUTE(CONVERT, f32, VTPU_ISA_F64, 1, 2, 0, 0, end - 8, 0, 1),
                     VTPU_FAULT_VMEM);
    assert_int_equal(EXECUTE(IOTA, f32, 2, end - 4, 0), VTPU_FAULT_VMEM);
    assert_int_equal(EXECUTE(REDUCE_ROWS, VTPU_VOP_SUB, f32, 1, 1, 0, 0, 0), VTPU_FAULT_OPERAND);
    assert_int_equal(EXECUTE(REDUCE_ROWS, add, f32, 1, 0, 0, 0, 0), VTPU_FAULT_OPERAND);
    assert_int_equal(EXECUTE(REDUCE_ROWS, add, f32, 2, 1, end - 4, 0, 4), VTPU_FAULT_VMEM);
    assert_int_equal(EXECUTE(REDUCE_COLUMNS, add, f32, 2, 1, 0, end - 4, 4), VTPU_FAULT_VMEM);
    assert_int_equal(EXECUTE(SUM_ROWS, VTPU_ISA_S32, 1, 1, 0, 0, 0), VTPU_FAULT_OPERAND);
    assert_int_equal(EXECUTE(SUM_ROWS, f32, 1, 0, 0, 0, 0), VTPU_FAULT_OPERAND);
    assert_int_equal(EXECUTE(SUM_ROWS, f32, 1, 3, 0, end - 12, 0), 0);
    assert_int_equal(EXECUTE(SUM_COLUMNS, f32, 2, 1, 0, end - 4, 4), VTPU_FAULT_VMEM);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(every_op, print_digest),
        cmocka_unit_test_teardown(own_functions, print_digest),
        cmocka_unit_test_teardown(every_conversion, print_digest),
        cmocka_unit_test(in_place),
        cmocka_unit_test(iota),
        cmocka_unit_test(reductions_keep_their_order),
        cmocka_unit_test(sums_are_pairwise),
        cmocka_unit_test(bad_blocks_fault),
    };

    return rig_run_tests(tests, COUNT(tests));
}
