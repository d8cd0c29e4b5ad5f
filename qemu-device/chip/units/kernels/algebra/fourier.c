/* SPDX-License-Identifier: MIT */
/*
 * Fourier transforms, one in each lane, by Cooley and Tukey's decimation in time. The first pass
 * reads the source in order, and puts each of its short transforms in the place where it is needed.
 * The later passes join those in place, depth first, so that all but the last few stay in the
 * host's nearest cache. A real transform is a complex one of half the length, and one more pass.
 */
#include "chip/units/kernels/algebra/solvers.h"

#define MOST_PASSES 20 /* for VTPU_ISA_MAX_ELEMENTS */

/* Complex numbers that are `step` bytes apart. */
struct points {
    u8 *at;
    int64_t imaginary, step;
};

struct transform {
    int64_t length;
    int passes; /* the last to be made is number 0 */
    int64_t radices[MOST_PASSES];
    const real *cosines, *sines; /* of -2 pi i / roots */
    int64_t roots;
    struct number *work;
};

/* Each of `count` butterflies takes its points `count` apart, and gives them `count` apart. */
typedef void later_pass(const struct transform *t, int64_t radix, int64_t count,
                        struct number *from, struct points to);
typedef void first_pass(const struct transform *t, int64_t radix, struct points from, real scale);

ALWAYS_INLINE struct number load(struct points p, int64_t i)
{
    const u8 *at = p.at + i * p.step;

    return (struct number){*(const pack *)at, *(const pack *)(at + p.imaginary)};
}

ALWAYS_INLINE void store(struct points p, int64_t i, struct number z)
{
    u8 *at = p.at + i * p.step;

    *(pack *)at = z.re;
    *(pack *)(at + p.imaginary) = z.im;
}

ALWAYS_INLINE struct number root(const struct transform *t, int64_t i)
{
    return (struct number){splat(t->cosines[i]), splat(t->sines[i])};
}

ALWAYS_INLINE struct number times_minus_i(struct number z)
{
    return (struct number){z.im, -z.re};
}

/* Makes a + b and a - b. */
ALWAYS_INLINE void join(struct number a, struct number b, struct number *sum,
                        struct number *difference)
{
    *sum = plus(a, b);
    *difference = minus(a, b);
}

/* Transforms four points that are `apart`. */
ALWAYS_INLINE void butterfly_of_4(const struct number *z, const int apart, struct number *out)
{
    struct number even[2], odd[2];

    join(z[0], z[2 * apart], &even[0], &even[1]);
    join(z[apart], z[3 * apart], &odd[0], &odd[1]);
    join(even[0], odd[0], &out[0], &out[2]);
    join(even[1], times_minus_i(odd[1]), &out[1], &out[3]);
}

ALWAYS_INLINE void butterfly_of_8(const struct number *z, struct number *out)
{
    const pack half = splat((real)M_SQRT1_2);
    struct number even[4], odd[4];

    butterfly_of_4(z, 2, even);
    butterfly_of_4(z + 1, 2, odd);
    join(even[0], odd[0], &out[0], &out[4]);
    join(even[2], times_minus_i(odd[2]), &out[2], &out[6]);
    odd[1] = plus(times_minus_i(odd[1]), odd[1]);
    odd[3] = minus(times_minus_i(odd[3]), odd[3]);
    UNROLLED for (int k = 1; k < 4; k += 2)
    {
        out[k] = plus_scaled(even[k], odd[k], half);
        out[k + 4] = plus_scaled(even[k], odd[k], -half);
    }
}

/* Points j and radix - j meet the same cosines and opposite sines, and so do results. */
#define ODD_BUTTERFLY(unrolling)                                               \
    const int64_t half = radix / 2, spacing = t->roots / radix;                \
                                                                               \
    out[0] = z[0];                                                             \
    unrolling for (int64_t j = 1; j <= half; j++)                              \
    {                                                                          \
        join(z[j], z[radix - j], &z[j], &z[radix - j]);                        \
        out[0] = plus(out[0], z[j]);                                           \
    }                                                                          \
    unrolling for (int64_t k = 1; k <= half; k++)                              \
    {                                                                          \
        struct number even = plus_scaled(z[0], z[1], root(t, k * spacing).re); \
        struct number odd = scaled(z[radix - 1], root(t, k * spacing).im);     \
        int64_t power = k;                                                     \
                                                                               \
        unrolling for (int64_t j = 2; j <= half; j++)                          \
        {                                                                      \
            power += power + k < radix ? k : k - radix;                        \
            even = plus_scaled(even, z[j], root(t, power * spacing).re);       \
            odd = plus_scaled(odd, z[radix - j], root(t, power * spacing).im); \
        }                                                                      \
        join(even, times_minus_i(odd), &out[radix - k], &out[k]);              \
    }

ALWAYS_INLINE void butterfly(const struct transform *t, const int64_t radix, struct number *z,
                             struct number *out)
{
    if (radix == 2) {
        join(z[0], z[1], &out[0], &out[1]);
    } else if (radix == 4) {
        butterfly_of_4(z, 1, out);
    } else if (radix == 8) {
        butterfly_of_8(z, out);
    } else {
        ODD_BUTTERFLY(UNROLLED)
    }
}

static void large_butterfly(const struct transform *t, int64_t radix, struct number *z,
                            struct number *out)
{
    ODD_BUTTERFLY()
}

/* Steps on through the places of the first pass's transforms, whose digits are in reverse. */
struct reversal {
    int64_t place, digits[MOST_PASSES], values[MOST_PASSES];
};

static struct reversal reversal_of(const struct transform *t)
{
    struct reversal r = {0};

    for (int64_t i = t->passes - 1, value = 1; i >= 0; value *= t->radices[i--])
        r.values[i] = value;
    return r;
}

ALWAYS_INLINE void step_reversal(const struct transform *t, struct reversal *r)
{
    for (int i = 0; i < t->passes - 1; i++) {
        r->place += r->values[i];
        if (++r->digits[i] < t->radices[i])
            break;
        r->digits[i] = 0;
        r->place -= r->values[i] * t->radices[i];
    }
}

/*
 * The next of a butterfly's points. The C compiler would keep an address for each of them from one
 * butterfly to the next, and those are more than it has registers for.
 */
ALWAYS_INLINE struct points onward(struct points p)
{
    p.at += p.step;
    __asm__("" : "+r"(p.at));
    return p;
}

ALWAYS_INLINE struct points points_at(struct number *work)
{
    return (struct points){(u8 *)work, PACK, sizeof(*work)};
}

/* From point i on, every `count`th. */
ALWAYS_INLINE struct points every(struct points p, int64_t i, int64_t count)
{
    return (struct points){p.at + i * p.step, p.imaginary, count * p.step};
}

/* RADIX is a constant, or else `radix`. */
#define PASSES(name, RADIX, most, butterfly, unrolling)                                            \
    static void first_##name(const struct transform *given, int64_t radix, struct points from,     \
                             real scale)                                                           \
    {                                                                                              \
        const struct transform t = *given;                                                         \
        const int64_t count = t.length / radix;                                                    \
        struct reversal r = reversal_of(&t);                                                       \
        struct number z[most], out[most];                                                          \
                                                                                                   \
        for (int64_t i = 0; i < count; i++, step_reversal(&t, &r)) {                               \
            struct points source = every(from, i, count);                                          \
            struct number *to = t.work + r.place;                                                  \
                                                                                                   \
            z[0] = load(source, 0);                                                                \
            unrolling for (int64_t j = 1; j < (RADIX); j++) z[j] =                                 \
                load(source = onward(source), 0);                                                  \
            butterfly(&t, RADIX, z, out);                                                          \
            unrolling for (int64_t j = 0; j < (RADIX); j++) to[j] = scaled(out[j], splat(scale));  \
        }                                                                                          \
    }                                                                                              \
                                                                                                   \
    static void later_##name(const struct transform *given, int64_t radix, int64_t count,          \
                             struct number *from, struct points to)                                \
    {                                                                                              \
        const struct transform t = {                                                               \
            .cosines = given->cosines, .sines = given->sines, .roots = given->roots};              \
        const int64_t spacing = (uint32_t)t.roots / (uint32_t)(radix * count);                     \
        struct number z[most], out[most];                                                          \
                                                                                                   \
        for (int64_t i = 0; i < count; i++) {                                                      \
            struct points source = every(points_at(from), i, count), target = every(to, i, count); \
            int64_t power = 0;                                                                     \
                                                                                                   \
            z[0] = load(source, 0);                                                                \
            unrolling for (int64_t j = 1; j < (RADIX); j++)                                        \
            {                                                                                      \
                power += i * spacing;                                                              \
                __asm__("" : "+r"(power));                                                         \
                z[j] = times(load(source = onward(source), 0), root(&t, power));                   \
            }                                                                                      \
            butterfly(&t, RADIX, z, out);                                                          \
            store(target, 0, out[0]);                                                              \
            unrolling for (int64_t j = 1; j < (RADIX); j++)                                        \
                store(target = onward(target), 0, out[j]);                                         \
        }                                                                                          \
    }

PASSES(of_2, 2, 2, butterfly, UNROLLED)
PASSES(of_3, 3, 3, butterfly, UNROLLED)
PASSES(of_4, 4, 4, butterfly, UNROLLED)
PASSES(of_5, 5, 5, butterfly, UNROLLED)
PASSES(of_7, 7, 7, butterfly, UNROLLED)
PASSES(of_8, 8, 8, butterfly, UNROLLED)
PASSES(of_any, radix, VTPU_ISA_MAX_RADIX, large_butterfly, )

struct passes {
    first_pass *first;
    later_pass *later;
};

static struct passes passes_for(int64_t radix)
{
    static const struct passes known[] = {
        [2] = {first_of_2, later_of_2}, [3] = {first_of_3, later_of_3},
        [4] = {first_of_4, later_of_4}, [5] = {first_of_5, later_of_5},
        [7] = {first_of_7, later_of_7}, [8] = {first_of_8, later_of_8},
    };

    return radix <= 8 && known[radix].first ? known[radix]
                                            : (struct passes){first_of_any, later_of_any};
}

/* Finishes the transform of `length` points that the first pass has begun at `work`. */
static void finish(const struct transform *t, int pass, int64_t length, struct number *work,
                   struct points to)
{
    const int64_t radix = t->radices[pass], count = (uint32_t)length / (uint32_t)radix;

    for (int64_t j = 0; j < radix && pass + 2 < t->passes; j++)
        finish(t, pass + 1, count, work + j * count, points_at(work + j * count));
    passes_for(radix).later(t, radix, count, work, to);
}

/* `to` may be the same as `from`, or the transform's own work. */
static void run(const struct transform *t, struct points from, struct points to, real scale)
{
    if (t->passes == 0) {
        t->work[0] = scaled(load(from, 0), splat(scale));
    } else {
        int64_t radix = t->radices[t->passes - 1];

        passes_for(radix).first(t, radix, from, scale);
    }
    if (t->passes > 1)
        finish(t, 0, t->length, t->work, to);
    for (int64_t i = 0; t->passes <= 1 && i < t->length; i++)
        store(to, i, t->work[i]);
}

/* The first pass has no twiddles, and so takes the largest radix. */
static struct transform plan(const matrix *roots, const matrix *work, int64_t length)
{
    struct transform t = {
        .length = length,
        .cosines = (const real *)roots->at,
        .sines = (const real *)(roots->at + roots->imaginary),
        .roots = roots->length,
        .work = (struct number *)work->at,
    };

    while (length > 1) {
        int64_t radix = unit_next_radix(length), i = t.passes++;

        for (; i > 0 && t.radices[i - 1] > radix; i--)
            t.radices[i] = t.radices[i - 1];
        t.radices[i] = radix;
        length /= radix;
    }
    return t;
}

ALWAYS_INLINE struct points complex_points(const matrix *m)
{
    return (struct points){m->at, m->imaginary, m->step};
}

/* The even elements of a real line as real parts, and the odd ones as imaginary parts. */
ALWAYS_INLINE struct points paired_points(const matrix *m)
{
    return (struct points){m->at, m->step, 2 * m->step};
}

/* Exchanging the parts before and after a transform makes it the inverse one. */
ALWAYS_INLINE struct points exchanged(struct points p)
{
    return (struct points){p.at + p.imaginary, -p.imaginary, p.step};
}

/* Multiplies point i by fine[i % n] * coarse[i / n], where n is the length of `fine`. */
static void apply_factors(const matrix *spectrum, const matrix *fine, const matrix *coarse)
{
    const struct points x = complex_points(spectrum), low = complex_points(fine);
    const int64_t n = fine->length, length = spectrum->length;

    for (int64_t first = 0; n > 0 && first < length; first += n) {
        const struct number high = load(complex_points(coarse), first / n);

        for (int64_t i = 0; i < least(n, length - first); i++)
            store(x, first + i, times(load(x, first + i), times(load(low, i), high)));
    }
}

void SOLVER(fft)(const struct unit_problem *problem)
{
    const matrix *m = problem->matrices;
    const struct transform t = plan(&m[1], &m[2], m->length);
    const struct points x = complex_points(m);

    if (problem->options & VTPU_ALGEBRA_BACKWARD)
        run(&t, exchanged(x), exchanged(x), 1 / (real)t.length);
    else
        run(&t, x, x, 1);
    apply_factors(m, &m[3], &m[4]);
}

void SOLVER(rfft)(const struct unit_problem *problem)
{
    const matrix *m = problem->matrices;
    const struct transform t = plan(&m[2], &m[3], m[1].length / 2);
    const struct points spectrum = complex_points(&m[0]);

    /* A pair of opposite points holds the transforms of the even elements and of the odd ones. */
    run(&t, paired_points(&m[1]), points_at(t.work), 0.5F);
    for (int64_t k = 0; 2 * k <= t.length; k++) {
        struct number even, odd;

        join(t.work[k], conjugate(t.work[k ? t.length - k : 0]), &even, &odd);
        odd = times(times_minus_i(odd), root(&t, k));
        store(spectrum, k, plus(even, odd));
        store(spectrum, t.length - k, (struct number){even.re - odd.re, odd.im - even.im});
    }
    apply_factors(m, &m[4], &m[5]);
}

void SOLVER(irfft)(const struct unit_problem *problem)
{
    const matrix *m = problem->matrices;
    const struct transform t = plan(&m[2], &m[3], m->length / 2);
    const struct points spectrum = complex_points(&m[1]), pairs = paired_points(m);
    const pack first = load(spectrum, 0).re, last = load(spectrum, t.length).re;

    store(pairs, 0, (struct number){first + last, first - last});
    for (int64_t k = 1; 2 * k <= t.length; k++) {
        struct number even, odd;

        join(load(spectrum, k), conjugate(load(spectrum, t.length - k)), &even, &odd);
        odd = times_minus_i(times(odd, conjugate(root(&t, k))));
        store(pairs, k, minus(even, odd));
        store(pairs, t.length - k, conjugate(plus(even, odd)));
    }
    run(&t, exchanged(pairs), exchanged(pairs), 1 / (real)m->length);
}

/* Point i of `from` times element i of a plain line, for all of that line. */
static void weigh(struct points to, struct points from, const matrix *weights)
{
    const matrix line = *weights;

    for (int64_t i = 0; i < line.length; i++)
        store(to, i, times(load(from, i), get(&line, 0, i)));
}

void SOLVER(convolve)(const struct unit_problem *problem)
{
    const matrix *m = problem->matrices;
    const struct transform t = plan(&m[1], &m[2], m[1].length);
    const struct points padded = points_at(t.work + t.length), work = points_at(t.work);

    weigh(padded, complex_points(m), &m[3]);
    memset(t.work + t.length + m->length, 0, (t.length - m->length) * sizeof(*t.work));
    run(&t, padded, work, 1);
    weigh(padded, work, &m[4]);
    run(&t, exchanged(padded), exchanged(padded), 1 / (real)t.length);
    weigh(complex_points(m), padded, &m[3]);
}
