/* SPDX-License-Identifier: MIT */
/* The algebra unit, by the equations that its results must meet, and bit for bit on every path. */
#include <complex.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "rig.h"

#define TURNS 48
#define LARGEST 70
#define PACK VTPU_ISA_PACK
#define GROUP_OPERANDS 8
#define MOST_MATRICES 6

typedef double complex number;

/* One of an instruction's groups. */
struct matrix {
    int64_t address, planes, plane_stride, lines, stride, length, step, lanes;
};

/* The instruction that is being put together, and the one of its lanes that is checked. */
static struct trial {
    int type, width, planes, lanes, lane; /* no lanes, if the matrices are plain */
    int count;
    int64_t end;
    struct matrix matrices[MOST_MATRICES];
} t;

static uint64_t digest; /* of all results of the test so far */
static number kept[2][LARGEST][LARGEST];

static void begin(int turn)
{
    t = (struct trial){turn & 1 ? VTPU_ISA_F32 : VTPU_ISA_F64, turn & 1 ? 4 : 8,
                       1 + (turn >> 1 & 1)};
    t.lanes = turn & 4 ? (int)rig_between(1, 11) : 0;
    t.lane = t.lanes ? (int)rig_between(0, t.lanes - 1) : 0;
}

static int64_t random_size(void)
{
    return rig_between(1, t.lanes || rig_random() % 2 ? 20 : LARGEST);
}

static int64_t whole_packs(int64_t bytes)
{
    return (bytes + PACK - 1) / PACK * PACK;
}

static uint8_t *find(const struct matrix *m, int plane, int64_t line, int64_t i, int lane)
{
    return rig.state.vmem + m->address + plane * m->plane_stride + line * m->stride + i * m->step +
           lane % m->lanes * t.width;
}

static void put_in_lane(const struct matrix *m, int64_t line, int64_t i, int lane, number z)
{
    for (int plane = 0; plane < m->planes; plane++) {
        double x = plane ? cimag(z) : creal(z);

        memcpy(find(m, plane, line, i, lane), t.width == 4 ? (void *)&(float){(float)x} : &x,
               t.width);
    }
}

static void put(const struct matrix *m, int64_t line, int64_t i, number z)
{
    put_in_lane(m, line, i, t.lane, z);
}

static number get(const struct matrix *m, int64_t line, int64_t i)
{
    double parts[2] = {0};

    for (int plane = 0; plane < m->planes; plane++) {
        const void *at = find(m, plane, line, i, t.lane);

        parts[plane] = t.width == 4 ? *(const float *)at : *(const double *)at;
    }
    for (int plane = 0; plane < 2; plane++) {
        uint64_t bits;

        memcpy(&bits, &parts[plane], sizeof(bits));
        digest = (digest ^ (isnan(parts[plane]) ? 0 : bits ^ bits >> 32)) * 0x100000001b3;
    }
    return CMPLX(parts[0], parts[1]);
}

static int64_t get_integer(const struct matrix *m, int64_t i)
{
    const void *at = find(m, 0, 0, i, t.lane);

    return t.width == 4 ? *(const int32_t *)at : *(const int64_t *)at;
}

static double random_real(void)
{
    return (double)rig_between(-100000, 100000) / 100000;
}

/* Its elements are random, and all between them is NaN, which must reach no result. */
static struct matrix *add_matrix(int planes, int64_t lines, int64_t length, bool plain)
{
    struct matrix *m = &t.matrices[t.count++];
    const int lanes = plain ? 0 : t.lanes;

    *m = (struct matrix){t.end, planes, .lines = lines, .length = length,
                         .lanes = lanes ? lanes : 1};
    m->step = lanes ? whole_packs(lanes * t.width) : t.width;
    m->stride = whole_packs(length * m->step) + PACK * rig_between(0, 1);
    m->plane_stride = lines * m->stride + PACK;
    t.end += planes * m->plane_stride;
    memset(rig.state.vmem + m->address, 0xff, t.end - m->address);
    for (int64_t i = 0; i < lines * length * m->lanes; i++) {
        double re = random_real();

        put_in_lane(m, i % lines, i / lines % length, (int)(i / lines / length),
                    re + I * random_real());
    }
    return m;
}

static void keep(int which, const struct matrix *m)
{
    for (int64_t i = 0; i < m->lines * m->length; i++)
        kept[which][i / m->length][i % m->length] = get(m, i / m->length, i % m->length);
}

static int run(int64_t op, int64_t options)
{
    int64_t operands[3 + MOST_MATRICES * GROUP_OPERANDS] = {op, t.type, options};

    memcpy(operands + 3, t.matrices, sizeof(t.matrices));
    return rig_execute(VTPU_OP_ALGEBRA, 3 + t.count * GROUP_OPERANDS, operands);
}

static void assert_near(number got, number expected, double roundings)
{
    if (!(cabs(got - expected) <= roundings * (t.width == 4 ? 0x1p-23 : 0x1p-52)))
        fail_msg("%g%+gi is not %g%+gi, with %d bytes, %d planes and %d lanes", creal(got),
                 cimag(got), creal(expected), cimag(expected), t.width, t.planes, t.lanes);
}

/* The first path leaves its digest in `first`, and the others must match it. */
static void assert_same_bits(uint64_t *first)
{
    uint64_t own = digest;

    digest = 0;
    *first = *first ? *first : own;
    assert_int_equal(own, *first);
}

static number root(int64_t k, int64_t n)
{
    return (number)cexpl(-2 * I * acosl(-1) * (long double)(k % n) / (long double)n);
}

static void add_roots_and_work(int64_t n, int64_t packs)
{
    const struct matrix *roots = add_matrix(2, 1, n, true);

    for (int64_t i = 0; i < n; i++)
        put(roots, 0, i, root(i, n));
    add_matrix(1, 1, packs * PACK / t.width, true);
}

static void transforms_are_sums_of_roots(void **state)
{
    static const int64_t lengths[] = {1, 2, 3, 4, 5, 7, 8, 12, 16, 30, 64, 77, 127, 200, 192, 256};
    static number signal[512], roots[512];
    static uint64_t first;

    for (int turn = 0; turn < TURNS; turn++) {
        const bool is_real = turn % 3 == 2, inverse = turn % 3 == 1;
        const int64_t n = lengths[turn / 3] * (1 + is_real), points = is_real ? n / 2 + 1 : n;
        const struct matrix *spectrum, *x, *fine = NULL, *coarse = NULL;

        begin((int)rig_between(4, 5));
        x = spectrum = add_matrix(2, 1, points, false);
        x = is_real ? add_matrix(1, 1, n, false) : x;
        add_roots_and_work(n, is_real ? n : 2 * n);
        if (rig_random() % 3 == 0) {
            fine = add_matrix(2, 1, 5, false);
            coarse = add_matrix(2, 1, (points + 4) / 5, false);
        }
        for (int64_t i = 0; i < n; i++) {
            signal[i] = get(x, 0, i);
            roots[i] = inverse ? conj(root(i, n)) / (double)n : root(i, n);
        }
        assert_int_equal(
            run(is_real ? VTPU_AOP_RFFT : VTPU_AOP_FFT, inverse * VTPU_ALGEBRA_BACKWARD), 0);
        for (int64_t k = 0; k < points; k++) {
            long double complex sum = 0;

            for (int64_t i = 0; i < n; i++)
                sum += signal[i] * roots[i * k % n];
            sum *= fine ? get(fine, 0, k % 5) * get(coarse, 0, k / 5) : 1;
            assert_near(get(spectrum, 0, k), (number)sum, 8 * pow((double)n, inverse ? -0.5 : 0.5));
        }
        if (!is_real || fine)
            continue;

        const struct matrix swapped[] = {*x, *spectrum};

        put(spectrum, 0, 0, get(spectrum, 0, 0) + I);
        memcpy(t.matrices, swapped, sizeof(swapped));
        assert_int_equal(run(VTPU_AOP_IRFFT, 0), 0);
        for (int64_t i = 0; i < n; i++)
            assert_near(get(t.matrices, 0, i), signal[i], 8);
    }
    assert_same_bits(&first);
}

static void convolutions_are_circular(void **state)
{
    static uint64_t first;

    for (int turn = 0; turn < TURNS / 4; turn++) {
        begin(4 + turn % 2);

        const int64_t m = random_size(), n = rig_between(1, m);
        const struct matrix *x = add_matrix(2, 1, n, false);

        add_roots_and_work(m, 4 * m);

        const struct matrix *weights = add_matrix(2, 1, n, true),
                            *filter = add_matrix(2, 1, m, true);

        keep(0, x);
        assert_int_equal(run(VTPU_AOP_CONVOLVE, 0), 0);
        for (int64_t d = 0; d < m; d++) {
            kept[1][0][d] = 0;
            for (int64_t k = 0; k < m; k++)
                kept[1][0][d] += get(filter, 0, k) * conj(root(d * k, m)) / (double)m;
        }
        for (int64_t i = 0; i < n; i++) {
            number sum = 0;

            for (int64_t j = 0; j < n; j++)
                sum += kept[0][0][j] * get(weights, 0, j) * kept[1][0][(i - j + m) % m];
            assert_near(get(x, 0, i), sum * get(weights, 0, i), 12);
        }
    }
    assert_same_bits(&first);
}

static void cholesky_factors_give_the_matrix_or_nan(void **state)
{
    static uint64_t first;

    for (int turn = 0; turn < TURNS; turn++) {
        begin(turn);

        const int64_t m = random_size(), n = rig_between(1, m), bad = rig_between(0, 4 * n);
        const struct matrix *a = add_matrix(t.planes, n, m, false);

        for (int64_t j = 0; j < n; j++)
            put(a, j, j, j == bad ? 0 : 2 * m);
        keep(0, a);
        assert_int_equal(run(VTPU_AOP_CHOLESKY, 0), 0);
        for (int64_t j = 0; j < n; j++) {
            for (int64_t i = 0; i < m; i++) {
                number sum = 0;

                for (int64_t p = 0; p <= j; p++)
                    sum += get(a, p, i) * conj(get(a, p, j));
                if (bad < n)
                    assert_true(isnan(creal(get(a, j, i))));
                else if (i < j)
                    assert_true(get(a, j, i) == 0);
                else
                    assert_near(sum, kept[0][j][i], i == j ? 8 * (double)m : 4);
            }
        }
    }
    assert_same_bits(&first);
}

static void lu_factors_give_the_permuted_matrix(void **state)
{
    static uint64_t first;

    for (int turn = 0; turn < TURNS; turn++) {
        begin(turn);

        const int64_t m = random_size(), n = random_size(), k = m < n ? m : n;
        const struct matrix *a = add_matrix(t.planes, n, m, false);
        const struct matrix *swaps = add_matrix(1, 1, k, false),
                            *order = add_matrix(1, 1, m, false);

        for (int64_t i = 0; turn % 3 == 0 && i < m; i++)
            put(a, k / 2, i, 0);
        keep(0, a);
        assert_int_equal(run(VTPU_AOP_LU, 0), 0);
        keep(1, a);
        for (int64_t i = 0; i < m; i++) {
            int64_t row = i;

            for (int64_t j = k - 1; j >= 0; j--)
                row = row == j ? get_integer(swaps, j) : row == get_integer(swaps, j) ? j : row;
            assert_int_equal(get_integer(order, i), row);
            for (int64_t j = 0; j < n; j++) {
                number sum = 0;

                for (int64_t p = 0; p <= i && p <= j; p++)
                    sum += (p == i ? 1 : kept[1][p][i]) * kept[1][j][p];
                assert_near(sum, kept[0][j][row], 50);
                assert_true(i <= j || cabs(kept[1][j][i]) <= (t.planes == 1 ? 1 : 1.42));
            }
        }
    }
    assert_same_bits(&first);
}

static void substitution_reads_one_triangle(void **state)
{
    static uint64_t first;

    for (int turn = 0; turn < TURNS; turn++) {
        begin(turn);

        const int64_t n = random_size(), m = random_size(), options = turn / 8 % 4;
        const struct matrix *x = add_matrix(t.planes, n, m, false),
                            *a = add_matrix(t.planes, n, n, false);

        for (int64_t i = 0; i < n * n; i++) {
            int64_t row = i / n, column = i % n;
            bool unread = row == column ? options & VTPU_ALGEBRA_UNIT_DIAGONAL
                                        : (row < column) != (options & VTPU_ALGEBRA_BACKWARD);

            put(a, row, column,
                unread ? NAN : get(a, row, column) / (double)n + 2 * (row == column));
            kept[1][row][column] = unread ? row == column : get(a, row, column);
        }
        keep(0, x);
        assert_int_equal(run(VTPU_AOP_SUBSTITUTE, options), 0);
        for (int64_t i = 0; i < n * m; i++) {
            number sum = 0;

            for (int64_t p = 0; p < n; p++)
                sum += kept[1][i / m][p] * get(x, p, i % m);
            assert_near(sum, kept[0][i / m][i % m], 8);
        }
    }
    assert_same_bits(&first);
}

/* Runs `reflect` on y, with the first of the vectors that the last instruction has made. */
static void reflect(struct matrix y, struct matrix vectors, struct matrix taus, int options)
{
    vectors.lines = taus.length;
    memcpy(t.matrices, (struct matrix[]){y, vectors, taus}, 3 * sizeof(y));
    t.count = 3;
    assert_int_equal(run(VTPU_AOP_REFLECT, options), 0);
}

static void reflections_lead_to_r_and_back(void **state)
{
    static uint64_t first;

    for (int turn = 0; turn < TURNS; turn++) {
        begin(turn);

        const int64_t m = random_size(), n = random_size();
        const struct matrix a = *add_matrix(t.planes, n, m, false);
        const struct matrix taus = *add_matrix(t.planes, 1, m < n ? m : n, false);

        keep(0, &a);
        assert_int_equal(run(VTPU_AOP_QR, 0), 0);

        const struct matrix y = *add_matrix(t.planes, n, m, false);

        for (int64_t i = 0; i < n * m; i++)
            put(&y, i / m, i % m, kept[0][i / m][i % m]);
        reflect(y, a, taus, 0);
        for (int64_t i = 0; i < n * m; i++)
            assert_near(get(&y, i / m, i % m), i % m <= i / m ? get(&a, i / m, i % m) : 0, 30);
        reflect(y, a, taus, VTPU_ALGEBRA_BACKWARD);
        for (int64_t i = 0; i < n * m; i++)
            assert_near(get(&y, i / m, i % m), kept[0][i / m][i % m], 40);
    }
    assert_same_bits(&first);
}

/* With A = Q T Q', Q times T's columns is A times Q's. */
static void tridiagonal_forms_are_similar(void **state)
{
    static uint64_t first;

    for (int turn = 0; turn < TURNS; turn++) {
        begin(turn);

        const int64_t n = random_size(), k = turn % 3 ? n : rig_between(0, n);
        const struct matrix a = *add_matrix(t.planes, n, n, false);
        const struct matrix taus = *add_matrix(t.planes, 1, k, false);
        const struct matrix diagonal = *add_matrix(1, 1, k, false),
                            beside = *add_matrix(1, 1, k, false);

        add_matrix(t.planes, 5, n, false);
        for (int64_t j = 0; j < n; j++)
            put(&a, j, j, creal(get(&a, j, j)));
        keep(0, &a);
        assert_int_equal(run(VTPU_AOP_TRIDIAGONALIZE, 0), 0);
        t.count = 0;

        const struct matrix q = *add_matrix(t.planes, n, n, false),
                            y = *add_matrix(t.planes, n, n, false);

        for (int64_t i = 0; i < n * n; i++) {
            int64_t line = i / n, at = i % n, low = line < at ? line : at, apart = llabs(line - at);
            number z = low >= k     ? get(&a, low, low + apart)
                       : apart <= 1 ? get(apart ? &beside : &diagonal, 0, low)
                                    : 0;

            put(&q, line, at, line == at);
            put(&y, line, at, at < line ? conj(z) : z);
        }
        reflect(q, a, taus, VTPU_ALGEBRA_BACKWARD | VTPU_ALGEBRA_BELOW);
        reflect(y, a, taus, VTPU_ALGEBRA_BACKWARD | VTPU_ALGEBRA_BELOW);
        keep(1, &q);
        for (int64_t i = 0; i < n * n; i++) {
            number sum = 0;

            for (int64_t p = 0, row = i % n; p < n; p++)
                sum += (p <= row ? kept[0][p][row] : conj(kept[0][row][p])) * kept[1][i / n][p];
            assert_near(get(&y, i / n, i % n), sum, 40);
        }
    }
    assert_same_bits(&first);
}

static void eigenpairs_are_orthonormal_and_sorted(void **state)
{
    static uint64_t first;

    for (int turn = 0; turn < TURNS; turn++) {
        begin(turn % 2 * 4);

        const int64_t n = random_size();
        const struct matrix *vectors = add_matrix(1, n, n, false);
        const struct matrix *diagonal = add_matrix(1, 1, n, false),
                            *beside = add_matrix(1, 1, n, false);

        put(beside, 0, rig_between(0, n - 1), 0);
        keep(0, diagonal);
        keep(1, beside);
        assert_int_equal(run(VTPU_AOP_DIAGONALIZE, 0), 0);
        for (int64_t j = 0; j < n; j++) {
            assert_true(j == 0 || creal(get(diagonal, 0, j - 1)) <= creal(get(diagonal, 0, j)));
            for (int64_t i = 0; i < n; i++) {
                number product = kept[0][0][i] * get(vectors, j, i), overlap = 0;

                product += i > 0 ? kept[1][0][i - 1] * get(vectors, j, i - 1) : 0;
                product += i + 1 < n ? kept[1][0][i] * get(vectors, j, i + 1) : 0;
                assert_near(product, get(diagonal, 0, j) * get(vectors, j, i), 40);
                for (int64_t p = 0; p < n; p++)
                    overlap += get(vectors, i, p) * get(vectors, j, p);
                assert_near(overlap, i == j, 40);
            }
        }
    }
    assert_same_bits(&first);
}

/* The second difference has known eigenvalues, and a diagonal matrix gives its own exactly. */
static void bisection_finds_each_eigenvalue(void **state)
{
    static uint64_t first;

    for (int turn = 0; turn < TURNS; turn++) {
        begin(turn);

        const int64_t m = random_size(), n = rig_between(1, m);
        const bool is_diagonal = turn & 2;
        const struct matrix *values = add_matrix(1, 1, n, false);
        const struct matrix *diagonal = add_matrix(1, 1, m, false),
                            *beside = add_matrix(1, 1, m, false);

        for (int64_t i = 0; i < m; i++) {
            put(diagonal, 0, i, is_diagonal ? (double)((m - 1 - i) >> 1) - 3 : 0);
            put(beside, 0, i, !is_diagonal);
            put(values, 0, i % n, (double)(m - 1 - i % n));
        }
        assert_int_equal(run(VTPU_AOP_BISECT, 0), 0);
        for (int64_t i = 0; i < n; i++)
            assert_near(get(values, 0, i),
                        is_diagonal ? get(diagonal, 0, i) : 2 * creal(root(i + 1, 2 * m + 2)),
                        is_diagonal ? 0 : 3);
    }
    assert_same_bits(&first);
}

static void secular_roots_solve_their_equation(void **state)
{
    static uint64_t first;

    for (int turn = 0; turn < TURNS; turn++) {
        begin(0);

        const int64_t n = random_size();
        const struct matrix *heights = add_matrix(1, n, n, true),
                            *roots = add_matrix(1, n, 1, true);
        const struct matrix *poles = add_matrix(1, 1, n, true), *ranks = add_matrix(1, 1, n, true);
        const struct matrix *weights = add_matrix(1, 1, n, true);

        /* The poles descend, and some are equal. */
        for (int64_t j = 0; j < n; j++) {
            put(poles, 0, j, j ? get(poles, 0, j - 1) - (double)rig_between(0, 3) / 64 : 1);
            put(ranks, 0, j, (double)(n - 1 - j));
            put(roots, j, 0, (double)(n - 1 - j));
            put(weights, 0, j, exp2((double)-rig_between(5, turn + 5)));
        }
        assert_int_equal(run(VTPU_AOP_SECULAR, 0), 0);
        for (int64_t i = 0; i < n; i++) {
            double sum = 1, size = 1;

            for (int64_t j = 0; j < n; j++) {
                double height = creal(get(heights, i, j)),
                       term = creal(get(weights, 0, j)) / height;

                assert_true(j >= i ? height > 0 : height < 0);
                assert_near(get(roots, i, 0) - get(poles, 0, j), height, 4);
                sum -= term;
                size += fabs(term);
            }
            assert_near(sum / size, 0, 10);
        }
    }
    assert_same_bits(&first);
}

#define ASSERT_FAULT(op, change, fault)                         \
    do {                                                        \
        const struct trial before = t;                          \
                                                                \
        change;                                                 \
        assert_int_equal(run(op, options), VTPU_FAULT_##fault); \
        t = before;                                             \
        options = 0;                                            \
    } while (0)

static void bad_operands_fault(void **state)
{
    struct matrix *m = t.matrices;
    int64_t options = 0;

    begin(1);
    add_matrix(1, 3, 9, false);
    add_matrix(1, 1, 3, false);
    assert_int_equal(run(VTPU_AOP_QR, 0), 0);
    ASSERT_FAULT(0, , OPERAND);
    ASSERT_FAULT(VTPU_AOP_BISECT + 1, , OPERAND);
    ASSERT_FAULT(VTPU_AOP_DIAGONALIZE, , OPERAND);
    ASSERT_FAULT(VTPU_AOP_CHOLESKY, , OPERAND);
    ASSERT_FAULT(VTPU_AOP_CHOLESKY, (t.count = 1, m->length = 2), OPERAND);
    ASSERT_FAULT(VTPU_AOP_QR, t.type = VTPU_ISA_S32, OPERAND);
    ASSERT_FAULT(VTPU_AOP_QR, options = VTPU_ALGEBRA_BELOW, OPERAND);
    ASSERT_FAULT(VTPU_AOP_QR, t.count = 0, OPERAND);
    ASSERT_FAULT(VTPU_AOP_QR, t.count = 1, OPERAND);
    ASSERT_FAULT(VTPU_AOP_QR, m[1].length = 4, OPERAND);
    ASSERT_FAULT(VTPU_AOP_QR, m[1].planes = 2, OPERAND);
    ASSERT_FAULT(VTPU_AOP_QR, m[1].step = PACK, OPERAND);
    ASSERT_FAULT(VTPU_AOP_QR, m->lanes = m[1].lanes = 2, OPERAND);
    ASSERT_FAULT(VTPU_AOP_QR, m->lines = -1, OPERAND);
    ASSERT_FAULT(VTPU_AOP_QR, m->stride = -PACK, OPERAND);
    ASSERT_FAULT(VTPU_AOP_QR, m->stride += 4, ALIGNMENT);
    ASSERT_FAULT(VTPU_AOP_QR, m->address = 16, ALIGNMENT);
    ASSERT_FAULT(VTPU_AOP_QR, m->address = -PACK, VMEM);
    ASSERT_FAULT(VTPU_AOP_QR, m->stride = INT64_C(1) << 62, VMEM);
    ASSERT_FAULT(VTPU_AOP_QR, m->address = VTPU_ISA_VMEM_SIZE - 2 * m->stride - PACK, VMEM);
    ASSERT_FAULT(VTPU_AOP_QR, m->lines = m->length = m[1].length = 500, TOO_LARGE);

    begin(5);
    add_matrix(2, 1, 262, false);
    add_roots_and_work(262, 524);
    ASSERT_FAULT(VTPU_AOP_FFT, , OPERAND);
    m[0].length = m[1].length = 256;
    assert_int_equal(run(VTPU_AOP_FFT, 0), 0);
    ASSERT_FAULT(VTPU_AOP_FFT, m[2].length = 512 * 8 - 1, OPERAND);
    ASSERT_FAULT(VTPU_AOP_FFT, (m->step = 4, m->lanes = 1), OPERAND);
    ASSERT_FAULT(VTPU_AOP_FFT, m->lanes = 1000, TOO_LARGE);
    add_matrix(2, 1, 16, false);
    ASSERT_FAULT(VTPU_AOP_FFT, , OPERAND);
    add_matrix(2, 1, 15, false);
    ASSERT_FAULT(VTPU_AOP_FFT, , OPERAND);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(transforms_are_sums_of_roots),
        cmocka_unit_test(convolutions_are_circular),
        cmocka_unit_test(cholesky_factors_give_the_matrix_or_nan),
        cmocka_unit_test(lu_factors_give_the_permuted_matrix),
        cmocka_unit_test(substitution_reads_one_triangle),
        cmocka_unit_test(reflections_lead_to_r_and_back),
        cmocka_unit_test(tridiagonal_forms_are_similar),
        cmocka_unit_test(eigenpairs_are_orthonormal_and_sorted),
        cmocka_unit_test(bisection_finds_each_eigenvalue),
        cmocka_unit_test(secular_roots_solve_their_equation),
        cmocka_unit_test(bad_operands_fault),
    };

    return rig_run_tests(tests, COUNT(tests));
}
