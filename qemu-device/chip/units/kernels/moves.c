/* SPDX-License-Identifier: MIT */
/* The DMA unit's inner loops: rows, fills, packed rows and transpositions. */
#include "chip/units/kernels/packs.h"

typedef u8 chunk __attribute__((vector_size(SIMD_BYTES), aligned(1)));

/* From this length on, the C library's copy is worth its call. */
#define LONG_ROW 2048

ALWAYS_INLINE void copy_chunks(u8 *to, const u8 *from, int64_t bytes)
{
    for (int64_t i = 0; i + SIMD_BYTES <= bytes; i += SIMD_BYTES)
        *(chunk *)(to + i) = *(const chunk *)(from + i);
    if (bytes % SIMD_BYTES)
        *(chunk *)(to + bytes - SIMD_BYTES) = *(const chunk *)(from + bytes - SIMD_BYTES);
}

/* Rows of `piece` bytes or more, and less than twice that, as two pieces that may overlap. */
ALWAYS_INLINE void copy_short_rows(u8 *to, const u8 *from, struct unit_plane p, int64_t bytes,
                                   const size_t piece)
{
    for (int64_t row = 0; row < p.rows; row++) {
        const u8 *source = from + row * p.from_row;
        u8 head[32], tail[32];

        memcpy(head, source, piece);
        memcpy(tail, source + bytes - piece, piece);
        memcpy(to + row * p.to_row, head, piece);
        memcpy(to + row * p.to_row + bytes - piece, tail, piece);
    }
}

/* The rows have at least 2 bytes. */
static void copy_rows(u8 *to, const u8 *from, const struct unit_plane *plane, int64_t bytes)
{
    const int64_t rows = plane->rows, to_row = plane->to_row, from_row = plane->from_row;
    const int64_t panel_row = VTPU_ISA_PANEL * sizeof(f32);

    if (bytes == panel_row) {
        for (int64_t row = 0; row < rows; row++)
            copy_chunks(to + row * to_row, from + row * from_row, panel_row);
    } else if (bytes >= LONG_ROW) {
        for (int64_t row = 0; row < rows; row++)
            memmove(to + row * to_row, from + row * from_row, bytes);
    } else if (bytes >= 2 * panel_row && from_row >= LONG_ROW) {
        /* The host does not foresee a jump from one tile to the next. */
        for (int64_t row = 0; row < rows; row++) {
            for (int64_t i = 0; i < bytes; i += 64)
                __builtin_prefetch((const void *)((uintptr_t)from + (row + 2) * from_row + i));
            copy_chunks(to + row * to_row, from + row * from_row, bytes);
        }
    } else if (bytes >= SIMD_BYTES) {
        for (int64_t row = 0; row < rows; row++)
            copy_chunks(to + row * to_row, from + row * from_row, bytes);
    } else if (bytes >= 32) {
        copy_short_rows(to, from, *plane, bytes, 32);
    } else if (bytes >= 16) {
        copy_short_rows(to, from, *plane, bytes, 16);
    } else if (bytes >= 8) {
        copy_short_rows(to, from, *plane, bytes, 8);
    } else if (bytes >= 4) {
        copy_short_rows(to, from, *plane, bytes, 4);
    } else {
        copy_short_rows(to, from, *plane, bytes, 2);
    }
}

#ifdef __AVX2__
/* Whole cache lines need not be read before they are written. */
static void copy_uncached(u8 *to, const u8 *from, const struct unit_plane *p)
{
    const int64_t bytes = p->columns * p->to_column, line = 64;

    for (int64_t row = 0; row < p->rows; row++) {
        u8 *destination = to + row * p->to_row;
        const u8 *source = from + row * p->from_row;
        const int64_t head = -(uintptr_t)destination % line, end = bytes - (bytes - head) % line;

        if (head)
            memmove(destination, source, head);
        for (int64_t i = head; i < end; i += sizeof(__m256i))
            _mm256_stream_si256((__m256i *)(destination + i),
                                _mm256_loadu_si256((const __m256i *)(source + i)));
        if (end < bytes)
            memmove(destination + end, source + end, bytes - end);
    }
}

static void fence(void)
{
    _mm_sfence();
}
#else
static void copy_uncached(u8 *to, const u8 *from, const struct unit_plane *p)
{
    copy_rows(to, from, p, p->columns * p->to_column);
}

static void fence(void)
{
}
#endif

/* ---- Transpositions ---- */

typedef u8 u8_line __attribute__((vector_size(16), aligned(1)));
typedef u16 u16_line __attribute__((vector_size(16), aligned(1)));
typedef u32 u32_line __attribute__((vector_size(16), aligned(1)));
typedef u64 u64_line __attribute__((vector_size(16), aligned(1)));

/* The lanes that interleave two lines of n elements, from element i of each on. */
#define ZIP_1(i, n) (i), (i) + (n)
#define ZIP_2(i, n) ZIP_1(i, n), ZIP_1((i) + 1, n)
#define ZIP_4(i, n) ZIP_2(i, n), ZIP_2((i) + 2, n)
#define ZIP_8(i, n) ZIP_4(i, n), ZIP_4((i) + 4, n)

/* Each round of interleaving moves one bit of an element's row to its column. */
#define TRANSPOSE_LINES(type, half)                                                              \
    ALWAYS_INLINE void transpose_lines_##type(u8 *to, int64_t to_stride, const u8 *from,         \
                                              int64_t from_stride)                               \
    {                                                                                            \
        type##_line lines[2 * (half)], zipped[2 * (half)];                                       \
                                                                                                 \
        UNROLLED for (int i = 0; i < 2 * (half); i++) lines[i] =                                 \
            *(const type##_line *)(from + i * from_stride);                                      \
        UNROLLED for (int round = 0; round <= __builtin_ctz(half); round++)                      \
        {                                                                                        \
            UNROLLED for (int i = 0; i < (half); i++)                                            \
            {                                                                                    \
                const type##_line a = lines[i], b = lines[i + (half)];                           \
                                                                                                 \
                zipped[2 * i] = __builtin_shufflevector(a, b, ZIP_##half(0, 2 * (half)));        \
                zipped[2 * i + 1] = __builtin_shufflevector(a, b, ZIP_##half(half, 2 * (half))); \
            }                                                                                    \
            UNROLLED for (int i = 0; i < 2 * (half); i++) lines[i] = zipped[i];                  \
        }                                                                                        \
        UNROLLED for (int i = 0; i < 2 * (half); i++) * (type##_line *)(to + i * to_stride) =    \
            lines[i];                                                                            \
    }

TRANSPOSE_LINES(u8, 8)
TRANSPOSE_LINES(u16, 4)
TRANSPOSE_LINES(u32, 2)
TRANSPOSE_LINES(u64, 1)

#ifdef __AVX2__
ALWAYS_INLINE void transpose_eight_words(u8 *to, int64_t to_stride, const u8 *from,
                                         int64_t from_stride)
{
    UNROLLED for (int half = 0; half < 2; half++)
    {
        __m256 rows[4];

        load_transposed(rows, from + 16 * half, from_stride);
        UNROLLED for (int i = 0; i < 4; i++)
            _mm256_storeu_ps((f32 *)(to + (4 * half + i) * to_stride), rows[i]);
    }
}
#endif

ALWAYS_INLINE void prefetch_some(uintptr_t *upcoming, const int bytes)
{
    if (!*upcoming)
        return;
    UNROLLED for (int i = 0; i < bytes; i += 64) __builtin_prefetch((const void *)(*upcoming + i));
    *upcoming += bytes;
}

typedef void block_transposer(u8 *to, int64_t to_stride, const u8 *from, int64_t from_stride);

/* False unless there is a block each way. The last block overlaps the one before it. */
ALWAYS_INLINE bool transpose_blocks(u8 *to, const u8 *from, const struct unit_plane *plane,
                                    const int width, const int block, block_transposer *transpose)
{
    const int64_t rows = plane->rows, columns = plane->columns;
    const int64_t to_row = plane->to_row, from_column = plane->from_column, strip = 64;
    uintptr_t upcoming = plane->upcoming;

    if (rows < block || columns < block)
        return false;
    /* A tile's rows make such a plane, on which the loops below would take most of the time. */
    if (columns == block && rows % block == 0) {
        for (int64_t row = 0; row < rows; row += block) {
            prefetch_some(&upcoming, block * block * width);
            transpose(to + row * to_row, to_row, from + width * row, from_column);
        }
        return true;
    }
    for (int64_t first = 0; first < columns; first += strip) {
        for (int64_t i = 0; i < rows; i += block) {
            int64_t row = i + block < rows ? i : rows - block;

            for (int64_t j = first; j < columns && j < first + strip; j += block) {
                int64_t column = j + block < columns ? j : columns - block;

                prefetch_some(&upcoming, block * block * width);
                transpose(to + row * to_row + width * column, to_row,
                          from + width * row + column * from_column, from_column);
            }
        }
    }
    return true;
}

static bool transpose_quickly(u8 *to, const u8 *from, const struct unit_plane *plane, int width)
{
    if (width == 1)
        return transpose_blocks(to, from, plane, 1, 16, transpose_lines_u8);
    if (width == 2)
        return transpose_blocks(to, from, plane, 2, 8, transpose_lines_u16);
    if (width == 8)
        return transpose_blocks(to, from, plane, 8, 2, transpose_lines_u64);
#ifdef __AVX2__
    if (transpose_blocks(to, from, plane, 4, 8, transpose_eight_words))
        return true;
#endif
    return transpose_blocks(to, from, plane, 4, 4, transpose_lines_u32);
}

#define TRANSPOSE_SQUARES(type, bytes, ...)                                                      \
    static void transpose_squares_##type(u8 *to, const u8 *from, const struct unit_plane *plane) \
    {                                                                                            \
        typedef type square __attribute__((vector_size(bytes), aligned(1)));                     \
        struct unit_plane p = *plane;                                                            \
                                                                                                 \
        for (int64_t i = 0; i < p.columns; i++) {                                                \
            for (int64_t row = 0; row < p.rows; row++) {                                         \
                const square x = *(const square *)(from + row * p.from_row + i * p.from_column); \
                                                                                                 \
                prefetch_some(&p.upcoming, bytes);                                               \
                *(square *)(to + row * p.to_row + i * p.to_column) =                             \
                    __builtin_shufflevector(x, x, __VA_ARGS__);                                  \
            }                                                                                    \
        }                                                                                        \
    }

TRANSPOSE_SQUARES(u8, 16, 0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15)
TRANSPOSE_SQUARES(u16, 8, 0, 2, 1, 3)

/* `packed` rows of a narrow type share each word of a tile. A pair is also a complex number. */
#define MOVES(type, packed)                                                                     \
    static void fill_##type(void *result, const void *const *from, size_t count)                \
    {                                                                                           \
        type *to = result, value = *(const type *)from[0];                                      \
                                                                                                \
        for (size_t i = 0; i < count; i++)                                                      \
            to[i] = value;                                                                      \
    }                                                                                           \
                                                                                                \
    static void unpack_##type(u8 *to, int64_t to_row, const type *from, int64_t count)          \
    {                                                                                           \
        NO_OVERLAP                                                                              \
        for (int64_t i = 0; i < count; i++)                                                     \
            UNROLLED for (int row = 0; row < (packed); row++)((type *)(to + row * to_row))[i] = \
                from[i * (packed) + row];                                                       \
    }                                                                                           \
                                                                                                \
    static void pack_##type(type *to, const u8 *from, int64_t from_row, int64_t count)          \
    {                                                                                           \
        NO_OVERLAP                                                                              \
        for (int64_t i = 0; i < count; i++)                                                     \
            UNROLLED for (int row = 0; row < (packed); row++) to[i * (packed) + row] =          \
                ((const type *)(from + row * from_row))[i];                                     \
    }                                                                                           \
                                                                                                \
    /* Reads every `step`th element, where the step is a constant that vectorises. */           \
    ALWAYS_INLINE void pick_##type(u8 *to, const u8 *from, struct unit_plane p, const int step) \
    {                                                                                           \
        for (int64_t row = 0; row < p.rows; row++) {                                            \
            const type *source = (const type *)(from + row * p.from_row);                       \
            type *destination = (type *)(to + row * p.to_row);                                  \
                                                                                                \
            NO_OVERLAP                                                                          \
            for (int64_t i = 0; i < p.columns; i++)                                             \
                destination[i] = source[i * step];                                              \
        }                                                                                       \
    }                                                                                           \
                                                                                                \
    /* In strips, so that a transposition's lines are still cached when they are next used. */  \
    static void stride_##type(u8 *to, const u8 *from, struct unit_plane p)                      \
    {                                                                                           \
        if (p.columns <= 4 && p.rows > p.columns)                                               \
            p = (struct unit_plane){p.columns, p.rows,        p.to_column,                      \
                                    p.to_row,  p.from_column, p.from_row};                      \
        for (int64_t first = 0; first < p.columns; first += 64) {                               \
            int64_t end = first + 64 < p.columns ? first + 64 : p.columns;                      \
                                                                                                \
            for (int64_t row = 0; row < p.rows; row++)                                          \
                _Pragma("GCC unroll 4") for (int64_t i = first; i < end; i++) *                 \
                    (type *)(to + row * p.to_row + i * p.to_column) =                           \
                    *(const type *)(from + row * p.from_row + i * p.from_column);               \
        }                                                                                       \
    }                                                                                           \
                                                                                                \
    static void copy_##type(u8 *to, const u8 *from, const struct unit_plane *p)                 \
    {                                                                                           \
        const int64_t width = sizeof(type), bytes = p->columns * width;                         \
        bool adjacent = p->to_column == width, crossed = adjacent && p->from_row == width;      \
                                                                                                \
        if (adjacent && p->from_column == width && p->columns > 1)                              \
            copy_rows(to, from, p, bytes);                                                      \
        else if (adjacent && p->from_column == 0 && bytes >= 32)                                \
            for (int64_t row = 0; row < p->rows; row++)                                         \
                fill_##type(to + row * p->to_row, (const void *[]){from + row * p->from_row},   \
                            p->columns);                                                        \
        else if (crossed && p->rows == (packed) && p->from_column == (packed)*width)            \
            unpack_##type(to, p->to_row, (const type *)from, p->columns);                       \
        else if (crossed && p->columns == (packed) && p->to_row == (packed)*width)              \
            pack_##type((type *)to, from, p->from_column, p->rows);                             \
        else if (adjacent && p->from_column == -width)                                          \
            pick_##type(to, from, *p, -1);                                                      \
        else if (adjacent && p->from_column == 2 * width)                                       \
            pick_##type(to, from, *p, 2);                                                       \
        else if (adjacent && p->from_column == (packed)*width)                                  \
            pick_##type(to, from, *p, packed);                                                  \
        else if (!crossed || !transpose_quickly(to, from, p, width))                            \
            stride_##type(to, from, *p);                                                        \
    }

MOVES(u8, 4)
MOVES(u16, 2)
MOVES(u32, 2)
MOVES(u64, 2)

#define COUNT_UP(type)                                                 \
    static void count_up_##type(void *result, u64 start, size_t count) \
    {                                                                  \
        type *to = result, next = (type)start;                         \
                                                                       \
        for (size_t i = 0; i < count; i++)                             \
            to[i] = next++;                                            \
    }

COUNT_UP(u32)
COUNT_UP(u64)

const struct unit_moves FOR_THIS_PATH(unit_moves) = {
    .fill = {fill_u8, fill_u16, fill_u32, fill_u64},
    .copy = {copy_u8, copy_u16, copy_u32, copy_u64},
    .transpose_squares = {transpose_squares_u8, transpose_squares_u16},
    .copy_uncached = copy_uncached,
    .fence = fence,
    .count_up = {count_up_u32, count_up_u64},
};
