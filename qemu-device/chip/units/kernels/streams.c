/* SPDX-License-Identifier: MIT */
/*
 * matvec's loops. They are bound by memory, so as they cross one block they ask for a quarter of
 * each of the next four. Hosts fetch several streams faster than one.
 */
#include "chip/units/kernels/packs.h"

#define LINE 16 /* elements in a cache line */
#define AHEAD 4
#define QUARTER_LINES (UNIT_STREAM_LINES / AHEAD)
#define CACHE_LINES (UNIT_STREAM_LENGTH / LINE) /* in one of a block's lines */

/* Where the quarters start. */
struct ahead {
    const u8 *at[AHEAD];
};

/* Asks for the quarters' share of one of the CACHE_LINES steps across a block. */
ALWAYS_INLINE void ask_ahead(const struct ahead *next, int64_t line_step, size_t step, size_t i)
{
    size_t number = step * QUARTER_LINES + i / AHEAD;

    __builtin_prefetch(next->at[i % AHEAD] + number / CACHE_LINES * line_step +
                           number % CACHE_LINES * LINE * sizeof(f32),
                       0, 1);
}

ALWAYS_INLINE const f32 *row_of_a(const struct unit_stream *s, int64_t i)
{
    return (const f32 *)(s->a + i * s->a_stride);
}

ALWAYS_INLINE f32 *row_of_c(const struct unit_stream *s, int64_t i)
{
    return (f32 *)(s->c + i * s->c_stride);
}

/* Any steps, for b's rows from `first_k` on and its columns from `first_n` on. */
static void stream_elements(const struct unit_stream *s, int64_t first_k, int64_t first_n)
{
    for (int64_t i = 0; i < s->m; i++) {
        f32 *c = row_of_c(s, i);

        for (int64_t p = first_k; p < s->k; p++)
            for (int64_t j = first_n; j < s->n; j++)
                c[j] = fmaf(row_of_a(s, i)[p], *(const f32 *)(s->b + p * s->k_step + j * s->n_step),
                            c[j]);
    }
}

/* Each of a full block's rows has adjacent columns. Gives how many columns it has done. */
static int64_t stream_rows(const struct unit_stream *s, const struct ahead *next)
{
    const int64_t whole = s->n / LINE * LINE, k_step = s->k_step;

    for (int64_t i = 0; i < s->m; i++) {
        f32 *c = row_of_c(s, i), a[UNIT_STREAM_LINES];

        memcpy(a, row_of_a(s, i), sizeof(a));
        for (int64_t j = 0; j < whole; j += LINE) {
            const u8 *b = s->b + j * sizeof(f32);
            f32_pack sums[LINE / F32_LANES];

            UNROLLED for (int v = 0; v < LINE / F32_LANES; v++) sums[v] =
                ((const f32_pack *)(c + j))[v];
            UNROLLED for (int p = 0; p < UNIT_STREAM_LINES; p++)
            {
                if (i == 0)
                    ask_ahead(next, k_step, (uint64_t)j / LINE, p);
                UNROLLED for (int v = 0; v < LINE / F32_LANES; v++) sums[v] =
                    multiply_add_f32(a[p], ((const f32_pack *)(b + p * k_step))[v], sums[v]);
            }
            UNROLLED for (int v = 0; v < LINE / F32_LANES; v++)((f32_pack *)(c + j))[v] = sums[v];
        }
    }
    return whole;
}

#ifdef __AVX2__
ALWAYS_INLINE void stream_columns_for(const struct unit_stream *s, const struct ahead *next,
                                      int64_t whole, const int64_t m)
{
    const int64_t n_step = s->n_step;
    __m256 sums[VTPU_ISA_MAX_MATVEC_ROWS];

    for (int64_t i = 0; i < m; i++)
        sums[i] = _mm256_loadu_ps(row_of_c(s, i));
    for (int64_t p = 0; p < whole; p += 4) {
        __m256 rows[4];

        ask_ahead(next, n_step, (size_t)p / LINE, (size_t)p % LINE / 2);
        ask_ahead(next, n_step, (size_t)p / LINE, (size_t)p % LINE / 2 + 1);
        load_transposed(rows, s->b + p * sizeof(f32), n_step);
        for (int64_t i = 0; i < m; i++)
            UNROLLED for (int q = 0; q < 4; q++) sums[i] =
                _mm256_fmadd_ps(_mm256_set1_ps(row_of_a(s, i)[p + q]), rows[q], sums[i]);
    }
    for (int64_t i = 0; i < m; i++)
        _mm256_storeu_ps(row_of_c(s, i), sums[i]);
}

/* Each of a full block's columns has adjacent rows. Gives how many rows it has done. */
static int64_t stream_columns(const struct unit_stream *s, const struct ahead *next)
{
    int64_t whole = s->k / 4 * 4;

    if (s->m == 1)
        stream_columns_for(s, next, whole, 1);
    else
        stream_columns_for(s, next, whole, s->m);
    return whole;
}
#else
static int64_t stream_columns(const struct unit_stream *s, const struct ahead *next)
{
    (void)next;
    for (int64_t i = 0; i < s->m; i++) {
        const f32 *a = row_of_a(s, i);
        f32 sums[UNIT_STREAM_LINES];

        memcpy(sums, row_of_c(s, i), sizeof(sums));
        for (int64_t p = 0; p < s->k; p++)
            UNROLLED for (int j = 0; j < UNIT_STREAM_LINES; j++) sums[j] =
                fmaf(a[p], ((const f32 *)(s->b + j * s->n_step))[p], sums[j]);
        memcpy(row_of_c(s, i), sums, sizeof(sums));
    }
    return s->k;
}
#endif

/* Adds one term to each of `count` adjacent chains. */
ALWAYS_INLINE void extend_chains(f32 *chains, const f32 *a, const u8 *b, int64_t k_step,
                                 int64_t count)
{
    NO_OVERLAP
    for (int64_t p = 0; p < count; p++)
        chains[p] = fmaf(a[p], *(const f32 *)(b + p * k_step), chains[p]);
}

/* Adds one column of a block to the lanes that it has for one row of a. */
ALWAYS_INLINE void stream_column_into_lanes(const struct unit_stream *s, f32 *lanes, const f32 *a,
                                            const u8 *b)
{
    const int64_t k = s->k, k_step = s->k_step;
    int64_t lane = s->first_k % VTPU_ISA_LANES;

    for (int64_t p = 0, count; p < k; p += count, lane = 0) {
        count = VTPU_ISA_LANES - lane < k - p ? VTPU_ISA_LANES - lane : k - p;
        if (k_step != sizeof(f32))
            extend_chains(lanes + lane, a + p, b + p * k_step, k_step, count);
        else if (count < VTPU_ISA_LANES)
            extend_chains(lanes + lane, a + p, b + p * k_step, sizeof(f32), count);
        else
            extend_chains(lanes, a + p, b + p * k_step, sizeof(f32), VTPU_ISA_LANES);
    }
}

static void stream_into_lanes(const struct unit_stream *s, const struct ahead *next)
{
    for (int64_t j = 0; j < s->n; j++) {
        UNROLLED for (int i = 0; i < UNIT_STREAM_LINES; i++)
            ask_ahead(next, s->n_step, (size_t)j % CACHE_LINES, i);
        for (int64_t i = 0; i < s->m; i++)
            stream_column_into_lanes(s, row_of_c(s, i) + j * VTPU_ISA_LANES, row_of_a(s, i),
                                     s->b + j * s->n_step);
    }
}

static void stream_block(const struct unit_stream *s, const struct ahead *next)
{
    if (s->has_lanes) {
        stream_into_lanes(s, next);
    } else if (s->n_step == sizeof(f32) && s->k == UNIT_STREAM_LINES) {
        int64_t done = stream_rows(s, next);

        if (done < s->n)
            stream_elements(s, 0, done);
    } else if (s->k_step == sizeof(f32) && s->n == UNIT_STREAM_LINES) {
        int64_t done = stream_columns(s, next);

        if (done < s->k)
            stream_elements(s, done, 0);
    } else {
        stream_elements(s, 0, 0);
    }
}

/* A block's place in the grid, counted in blocks. */
struct cursor {
    int64_t k, n;
};

/* Gives false, and stays where it is, at the last block. */
ALWAYS_INLINE bool advance(struct cursor *at, struct cursor last, bool along_k)
{
    if (at->k == last.k && at->n == last.n)
        return false;
    if (along_k)
        *at = at->k < last.k ? (struct cursor){at->k + 1, at->n} : (struct cursor){0, at->n + 1};
    else
        *at = at->n < last.n ? (struct cursor){at->k, at->n + 1} : (struct cursor){at->k + 1, 0};
    return true;
}

static void stream(const struct unit_stream *grid)
{
    const int64_t height = grid->along_k ? UNIT_STREAM_LENGTH : UNIT_STREAM_LINES;
    const int64_t width = grid->along_k ? UNIT_STREAM_LINES : UNIT_STREAM_LENGTH;
    const struct cursor last = {(grid->k - 1) / height, (grid->n - 1) / width};
    const int64_t quarter = QUARTER_LINES * (grid->along_k ? grid->n_step : grid->k_step);
    struct cursor at = {0}, furthest = {0};
    struct unit_stream block = *grid;
    struct ahead next = {{grid->b, grid->b, grid->b, grid->b}};

    /* Each block is asked for from its first quarter to its last, as it comes nearer. */
    for (int64_t blocks = -AHEAD;; blocks++) {
        for (int i = 0; i < AHEAD - 1; i++)
            next.at[i] = next.at[i + 1] + quarter;
        next.at[AHEAD - 1] =
            grid->b + furthest.k * grid->k_block_step + furthest.n * grid->n_block_step;
        advance(&furthest, last, grid->along_k);
        if (blocks < 0)
            continue;
        block.k = at.k < last.k ? height : grid->k - at.k * height;
        block.n = at.n < last.n ? width : grid->n - at.n * width;
        block.a = grid->a + at.k * height * sizeof(f32);
        block.first_k = grid->first_k + at.k * height;
        block.c = grid->c + at.n * width * unit_stream_chains(grid) * sizeof(f32);
        block.b = grid->b + at.k * grid->k_block_step + at.n * grid->n_block_step;
        stream_block(&block, &next);
        if (!advance(&at, last, grid->along_k))
            return;
    }
}

const struct unit_streams FOR_THIS_PATH(unit_streams) = {stream};
