/* SPDX-License-Identifier: MIT */
/*
 * Fourier transforms of any length. The algebra unit does many at once, one in each lane. One that
 * is alone, or too long for the host's caches, is seen as a matrix: its columns are transformed,
 * and then its rows (Bailey's four steps). A length with a large prime factor becomes a convolution
 * of a longer one that has none (Bluestein). The roots of unity are computed on the chip, in f64.
 */
#include "compiler/expand/expansions.h"
#include "compiler/ir/algebra.h"

/* The square of an index must fit in an i64. */
#define LONGEST (INT64_C(1) << 31)

enum {
    LONGEST_DIRECT = 8192, /* complex points */
    /* With fewer transforms than this, most lanes would be idle, which only a short one can afford.
     */
    FEWEST_DIRECT = 4,
    LONGEST_ALONE = 1024,
    BLOCK_BYTES = 32 << 10,
    ADJACENT_BLOCK_BYTES = 256 << 10,
    FEWEST_BLOCKS = 8,
    MOST_LANES = 128,
    SHORTEST_MIRRORED = 32,
};

/* What the points of a transform are, before and after it. */
enum form {
    COMPLEX_TO_COMPLEX,
    REAL_TO_HALF, /* of the spectrum */
    HALF_TO_REAL,
};

struct direction {
    bool inverse;           /* and so divided by its length */
    enum vtpu_type element; /* complex */
};

/*
 * exp(-2 pi i k / n), or its inverse, for 0 <= k < n. Whole quarter turns are taken off exactly,
 * which keeps the angle small and makes 1, i, -1 and -i exact.
 */
static struct ir_value *root(struct ir_builder *b, struct direction direction, struct ir_value *k,
                             int64_t n)
{
    struct ir_value *parts[2];

    formula_values(b,
                   "(k, n) k = f64(k); n = f64(n); nearest = round(4 * k / n);"
                   "angle = (4 * k - nearest * n) / n * (pi / 2); quarters = s32(nearest);"
                   "c = cos(angle); s = sin(angle); odd = (quarters & 1) == 1;"
                   "x = odd ? -s : c; y = odd ? c : s; back = (quarters & 2) == 2;"
                   "back ? -x : x, back ? -y : y",
                   IR_VALUES(k, ir_index(b, n)), parts);
    if (!direction.inverse)
        parts[1] = ir_unary(b, IR_NEGATE, parts[1]);
    return ir_convert(b, ir_binary(b, IR_COMPLEX, parts[0], parts[1]), direction.element);
}

static struct ir_value *count_up(struct ir_builder *b, int64_t n)
{
    return ir_iota(b, ir_static_type(b->module, VTPU_S64, 1, &n), 0);
}

/* The first `count` points along dimension d. */
static struct ir_value *first_points(struct ir_builder *b, struct ir_value *x, int d, int64_t count)
{
    return array_slice(b, x, d, index_constant(0), ir_static_dim(count), index_constant(1));
}

/* The points from `count` down to 1. */
static struct ir_value *points_down(struct ir_builder *b, struct ir_value *x, int d, int64_t count)
{
    return array_slice(b, x, d, index_constant(count), ir_static_dim(count), index_constant(-1));
}

/* The whole spectrum of a real signal of n points, from its first half. */
static struct ir_value *mirror(struct ir_builder *b, struct ir_value *x, int d, int64_t n)
{
    int64_t missing = n - x->type->dims[d].bound;

    if (missing == 0)
        return x;
    return array_concatenate(
        b, 2, IR_VALUES(x, ir_unary(b, IR_CONJ, points_down(b, x, d, missing))), d, NULL);
}

/* x with `removed` dimensions from d on replaced by `added` static ones. */
static struct ir_value *regroup(struct ir_builder *b, struct ir_value *x, int d, int removed,
                                struct ir_ints added)
{
    struct ir_dim dims[IR_MAX_RANK];
    int rank = x->type->rank - removed + added.count;

    for (int i = 0; i < rank; i++)
        dims[i] = i < d                 ? x->type->dims[i]
                  : i < d + added.count ? ir_static_dim(added.at[i - d])
                                        : x->type->dims[i - added.count + removed];
    return ir_reshape(b, x, rank, dims);
}

/* ---- Transforms that are one routine ---- */

/* The dimension, other than d, whose items go in the lanes: the last that can fill them. */
static int lane_dimension(const struct ir_type *type, int d)
{
    int best = -1;

    for (int i = type->rank - 1; i >= 0; i--) {
        if (i != d && (best < 0 || type->dims[i].bound > type->dims[best].bound))
            best = i;
        if (best >= 0 && type->dims[best].bound >= 4 * FEWEST_DIRECT)
            break;
    }
    return best;
}

static bool has_many(const struct ir_type *type, int d)
{
    return type->rank > 1 && type->dims[lane_dimension(type, d)].bound >= FEWEST_DIRECT;
}

/* Like x, but with `count` points i along d, each the root of order n to the power i * step * j. */
static struct ir_value *twiddles(struct ir_builder *b, struct direction direction,
                                 struct ir_value *x, int d, int64_t count, int64_t step, int64_t n)
{
    const struct ir_type *like = array_resized_type(b, x, d, ir_static_dim(count));
    const struct ir_type *type = ir_tensor_type(b->module, VTPU_S64, 2, &like->dims[d]);
    struct ir_value *i = ir_mul(b, ir_iota(b, type, 0), ir_index(b, step));
    struct ir_value *roots = root(b, direction, ir_mul(b, i, ir_iota(b, type, 1)), n);

    return ir_broadcast(b, roots, like, IR_INTS(d, d + 1));
}

/* Adds the roots and the work for n points to a call, whose matrices end at `next`. */
static struct ir_value **add_roots_and_work(struct ir_builder *b, struct ir_value **next,
                                            enum vtpu_type element, int64_t n, int64_t packs)
{
    const enum vtpu_type real = ir_real_element(element);
    const int64_t room = packs * VTPU_ISA_PACK / ir_element_bytes(real);

    *next++ = root(b, (struct direction){false, element}, count_up(b, n), n);
    *next++ = ir_undefined(b, ir_static_type(b->module, real, 1, &room));
    return next;
}

/* Runs a call whose transforms have n points along dimension d, and so many numbers each. */
static struct ir_value *run_in_lanes(struct ir_builder *b, struct ir_algebra *call, int d,
                                     int64_t n, int64_t numbers)
{
    const struct ir_type *type = call->matrices[0]->type;
    const int64_t width = ir_element_bytes(ir_real_element(type->element));
    const int dimension = lane_dimension(type, d);
    const int64_t items = ir_element_count(type) / type->dims[d].bound;
    /* Lanes that are adjacent in memory are best moved in long runs. */
    const int64_t bytes = dimension > d ? ADJACENT_BLOCK_BYTES : BLOCK_BYTES;
    int64_t lanes = VTPU_ISA_PACK / width * (dimension > d ? 2 : 1);

    while (lanes < MOST_LANES && 2 * lanes * numbers * width <= bytes &&
           FEWEST_BLOCKS * lanes < items)
        lanes *= 2;
    while (lanes * VTPU_ISA_ALGEBRA_COST(1, n, VTPU_ISA_FIXED_DEPTH) > VTPU_ISA_MAX_PRODUCTS)
        lanes /= 2;
    call->dims[ALGEBRA_LINES] = -1;
    call->dims[ALGEBRA_LENGTH] = d;
    call->dims[ALGEBRA_LANES] = dimension;
    call->blocks[ALGEBRA_LANES] = lanes;
    ir_algebra(b, call);
    return call->matrices[0];
}

/*
 * Transforms n points along dimension d. Unless `whole` is 0, point i is then multiplied by the
 * root of that order to the power i * j, where j is the place along the next dimension.
 */
static struct ir_value *transform_directly(struct ir_builder *b, struct direction direction,
                                           enum form form, struct ir_value *x, int d, int64_t n,
                                           int64_t whole)
{
    static const enum vtpu_isa_algebra_op routines[] = {VTPU_AOP_FFT, VTPU_AOP_RFFT,
                                                        VTPU_AOP_IRFFT};
    const enum vtpu_type real = ir_real_element(direction.element);
    const int64_t numbers = form == COMPLEX_TO_COMPLEX ? 2 * n : n;
    const int64_t points = form == REAL_TO_HALF ? n / 2 + 1 : n;
    int64_t fine = 1;
    struct ir_algebra call = {routines[form], .results = 1};
    struct ir_value **next = call.matrices;

    if (form != COMPLEX_TO_COMPLEX)
        *next++ = ir_undefined(
            b, ir_with_element(b->module, array_resized_type(b, x, d, ir_static_dim(points)),
                               form == HALF_TO_REAL ? real : direction.element));
    else if (direction.inverse)
        call.options = VTPU_ALGEBRA_BACKWARD;
    *next++ = x;
    next = add_roots_and_work(b, next, direction.element, n, numbers);
    if (whole) {
        while (fine * fine < points)
            fine++;
        *next++ = twiddles(b, direction, x, d, fine, 1, whole);
        *next++ = twiddles(b, direction, x, d, (points + fine - 1) / fine, fine, whole);
    }
    return run_in_lanes(b, &call, d, n, numbers);
}

/* ---- The others ---- */

static struct ir_value *transform(struct ir_builder *b, struct direction direction, enum form form,
                                  struct ir_value *x, int d, int64_t n);

static bool has_small_factors(int64_t n)
{
    for (int64_t factor = 2; factor <= VTPU_ISA_MAX_RADIX && n > 1; factor++)
        while (n % factor == 0)
            n /= factor;
    return n == 1;
}

/* The divisor of n that is nearest above its square root, as far as one routine can take it. */
static int64_t choose_side(int64_t n, enum form form)
{
    int64_t best = 0;

    for (int64_t side = 2; side <= LONGEST_DIRECT && side < n && best * best < n; side++) {
        int64_t real_side = form == REAL_TO_HALF ? side : n / side;

        if (n % side == 0 && (form == COMPLEX_TO_COMPLEX || real_side % 2 == 0))
            best = side;
    }
    return best;
}

static struct ir_value *swap_sides(struct ir_builder *b, struct ir_value *x, int d)
{
    int64_t order[IR_MAX_RANK];

    for (int i = 0; i < x->type->rank; i++)
        order[i] = i == d ? d + 1 : i == d + 1 ? d : i;
    return ir_transpose(b, x, (struct ir_ints){x->type->rank, order});
}

/* A real signal has only half of the columns of its spectrum transformed. The rest mirror those. */
static struct ir_value *transform_as_matrix(struct ir_builder *b, struct direction direction,
                                            enum form form, struct ir_value *x, int d, int64_t n)
{
    const int64_t rows = choose_side(n, form), columns = n / rows;
    struct ir_value *opposite;

    x = regroup(b, form == HALF_TO_REAL ? mirror(b, x, d, n) : x, d, 1, IR_INTS(rows, columns));
    if (form == HALF_TO_REAL)
        x = first_points(b, x, d + 1, columns / 2 + 1);
    x = transform_directly(b, direction, form == REAL_TO_HALF ? form : COMPLEX_TO_COMPLEX, x, d,
                           rows, n);
    x = swap_sides(b, x, d);
    x = transform(b, direction, form == HALF_TO_REAL ? form : COMPLEX_TO_COMPLEX, x, d, columns);
    if (form != REAL_TO_HALF)
        return regroup(b, x, d, 2, IR_INTS(n));

    opposite = points_down(b, array_reverse(b, x, IR_INTS(d)), d + 1, rows / 2 - 1);
    opposite = ir_unary(b, IR_CONJ, first_points(b, opposite, d, columns / 2 + 1));
    x = array_concatenate(b, 2, IR_VALUES(first_points(b, x, d, columns / 2 + 1), opposite), d + 1,
                          NULL);
    return first_points(b, regroup(b, x, d, 2, IR_INTS((columns / 2 + 1) * rows)), d, n / 2 + 1);
}

/* Multiplies each point along dimension d by its element of a vector. */
static struct ir_value *scale_points(struct ir_builder *b, struct ir_value *x, int d,
                                     struct ir_value *vector)
{
    return ir_mul(b, x, ir_broadcast(b, vector, x->type, IR_INTS(d)));
}

/* The least length from `least` on that is a power of two times a small odd number. */
static int64_t quick_length(int64_t least)
{
    static const int odd[] = {1, 3, 5, 9, 15, 25};
    int64_t best = INT64_MAX;

    for (size_t i = 0; i < sizeof(odd) / sizeof(*odd); i++) {
        int64_t length = odd[i];

        while (length < least)
            length *= 2;
        best = length < best ? length : best;
    }
    return best;
}

/* With j k = (j^2 + k^2 - (k - j)^2) / 2, the transform is a convolution with a chirp. */
static struct ir_value *transform_by_chirps(struct ir_builder *b, struct direction direction,
                                            struct ir_value *x, int d, int64_t n)
{
    const int64_t length = quick_length(2 * n - 1);
    const struct direction forward = {false, direction.element}, back = {true, direction.element};
    struct ir_value *j = count_up(b, n), *chirp, *filter, *tail;
    struct ir_value *scale =
        ir_scalar_real(b, ir_real_element(direction.element), direction.inverse ? 1.0 / n : 1);
    const struct ir_type *longer = array_resized_type(b, x, d, ir_static_dim(length));
    const struct index zero = index_constant(0), one = index_constant(1);

    chirp = root(b, direction, FORMULA(b, "(j, n) j * j % (2 * n)", j, ir_index(b, n)), 2 * n);
    filter = FORMULA(b, "(z, scale) complex(real(z) * scale, -imag(z) * scale)", chirp, scale);
    tail = points_down(b, filter, 0, n - 1);
    filter = array_set_slice(b, ir_zeros(b, array_resized_type(b, filter, 0, longer->dims[d])), 0,
                             zero, one, filter);
    filter = array_set_slice(b, filter, 0, index_constant(length - n + 1), one, tail);
    filter = transform(b, forward, COMPLEX_TO_COMPLEX, filter, 0, length);

    if (length <= LONGEST_DIRECT && has_many(x->type, d)) {
        struct ir_algebra call = {VTPU_AOP_CONVOLVE, 0, 1, {x, NULL, NULL, chirp, filter}};

        add_roots_and_work(b, call.matrices + 1, direction.element, length, 4 * length);
        return run_in_lanes(b, &call, d, length, 2 * n);
    }
    x = scale_points(b, x, d, chirp);
    x = array_set_slice(b, ir_zeros(b, longer), d, zero, one, x);
    x = scale_points(b, transform(b, forward, COMPLEX_TO_COMPLEX, x, d, length), d, filter);
    x = first_points(b, transform(b, back, COMPLEX_TO_COMPLEX, x, d, length), d, n);
    return scale_points(b, x, d, chirp);
}

/* n is the length of the signal, along dimension d. */
static struct ir_value *transform(struct ir_builder *b, struct direction direction, enum form form,
                                  struct ir_value *x, int d, int64_t n)
{
    const int64_t points = form == COMPLEX_TO_COMPLEX ? n : n / 2;

    if (form != COMPLEX_TO_COMPLEX && (n % 2 || !has_small_factors(n))) {
        x = form == REAL_TO_HALF ? ir_convert(b, x, direction.element) : mirror(b, x, d, n);
        x = transform(b, direction, COMPLEX_TO_COMPLEX, x, d, n);
        return form == REAL_TO_HALF ? first_points(b, x, d, n / 2 + 1) : ir_unary(b, IR_REAL, x);
    }
    if (n == 1)
        return x;
    if (!has_small_factors(n))
        return transform_by_chirps(b, direction, x, d, n);
    if (points > (has_many(x->type, d) ? LONGEST_DIRECT : LONGEST_ALONE))
        return transform_as_matrix(b, direction, form, x, d, n);
    if (x->type->rank > 1)
        return transform_directly(b, direction, form, x, d, n, 0);
    x = transform_directly(b, direction, form, regroup(b, x, 0, 0, IR_INTS(1)), 1, n, 0);
    return regroup(b, x, 0, 1, (struct ir_ints){0});
}

/* The real array that x was converted from, or NULL. */
static struct ir_value *real_source(struct ir_value *x)
{
    const struct ir_op *pair = ir_defined_by(x, IR_COMPLEX);
    const struct ir_op *splat = pair ? ir_defined_by(pair->operands[1], IR_WINDOW) : NULL;
    const struct ir_dense *fill = splat ? ir_constant_of(splat->operands[0]) : NULL;

    if (!fill || splat->operands[0]->type->rank != 0 ||
        memcmp(fill->data, &(uint64_t){0}, (size_t)ir_element_bytes(fill->type->element)) != 0)
        return NULL;
    return pair->operands[0];
}

/* The whole spectrum of a real image, from its first half: (-i, -j) is the conjugate of (i, j). */
static struct ir_value *mirror_image(struct ir_builder *b, struct ir_value *half,
                                     const struct ir_type *type)
{
    const int d = type->rank - 2;
    const int64_t rows = type->dims[d].bound, known = half->type->dims[d + 1].bound;
    struct ir_value *opposite = points_down(b, half, d + 1, type->dims[d + 1].bound - known);
    struct ir_value *parts[] = {first_points(b, opposite, d, 1),
                                points_down(b, opposite, d, rows - 1)};
    struct ir_value *whole = ir_undefined(b, type);
    struct ir_window place;

    ir_window_whole(&place, type);
    whole = ir_update(b, whole, half, &place);
    place.starts[d + 1].constant = known;
    for (int i = 0; i < 2; i++) {
        place.starts[d].constant = i;
        whole = ir_update(b, whole, ir_unary(b, IR_CONJ, parts[i]), &place);
    }
    return whole;
}

void expand_fft(struct ir_builder *b, struct ir_op *op)
{
    enum ir_fft_type kind = (enum ir_fft_type)ir_int(op, IR_ATTR_FFT_TYPE);
    struct ir_ints lengths = ir_ints(op, IR_ATTR_FFT_LENGTH);
    const struct ir_type *type = op->results[0]->type;
    struct ir_value *x = expand_widen(b, op->operands[0], WORK_IN_SINGLE);
    struct direction direction = {
        kind == IR_FFT_IFFT || kind == IR_FFT_IRFFT,
        ir_complex_element(ir_real_element(x->type->element)),
    };
    int last = type->rank - 1;

    if (ir_element_count(x->type) == 0) {
        ir_replace_op(op, IR_VALUES(ir_zeros(b, type)));
        return;
    }

    /* JAX makes a real image complex before it transforms it. */
    const bool is_image = kind == IR_FFT_FFT && lengths.count == 2 && real_source(x) &&
                          lengths.at[0] >= SHORTEST_MIRRORED &&
                          lengths.at[1] >= SHORTEST_MIRRORED && lengths.at[1] % 2 == 0;

    if (is_image) {
        x = real_source(x);
        kind = IR_FFT_RFFT;
    }
    for (int i = 0; i < lengths.count; i++) {
        int d = direction.inverse ? last - lengths.count + 1 + i : last - i;
        enum form form = d == last && kind == IR_FFT_RFFT    ? REAL_TO_HALF
                         : d == last && kind == IR_FFT_IRFFT ? HALF_TO_REAL
                                                             : COMPLEX_TO_COMPLEX;
        int64_t n = (form == HALF_TO_REAL ? type : x->type)->dims[d].bound;

        if (n > LONGEST)
            ir_fail(op, VTPU_UNIMPLEMENTED, "a transform may have at most 2^31 points a side");
        x = transform(b, direction, form, x, d, n);
    }
    expand_finish(b, op, IR_VALUES(is_image ? mirror_image(b, x, type) : x));
}
