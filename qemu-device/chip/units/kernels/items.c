/* SPDX-License-Identifier: MIT */
/* Locating the items of a gather or a scatter, and moving those that are elements or rows. */
#include "chip/units/items.h"
#include "chip/units/kernels/extremes.h"

#define CACHE_LINE 64
/* Of a run. The host finds the rest of a longer one by itself. */
#define MOST_PREFETCHED 1024
/* About how many bytes of items are on their way from memory at once. */
#define BYTES_AHEAD 2048

#define LOCATE(type)                                                                        \
    ALWAYS_INLINE void locate_##type##_as(u32 *offsets, const type *indices, int64_t count, \
                                          const struct unit_term t, const bool tiled)       \
    {                                                                                       \
        const u32 mark = t.skips ? UNIT_SKIPPED : 0;                                        \
                                                                                            \
        NO_OVERLAP                                                                          \
        for (int64_t i = 0; i < count; i++) {                                               \
            const type index = indices[i], above = index > 0 ? index : 0;                   \
            const type clamped = above < (type)t.last ? above : (type)t.last;               \
            u32 x = t.origin + (u32)clamped * t.step;                                       \
                                                                                            \
            if (tiled)                                                                      \
                x = unit_term_offset(&t, x);                                                \
            offsets[i] = (offsets[i] + x - t.least) | (clamped == index ? 0 : mark);        \
        }                                                                                   \
    }                                                                                       \
    static void locate_##type(u32 *offsets, const void *indices, int64_t count,             \
                              const struct unit_term *term)                                 \
    {                                                                                       \
        if (term->log_tile == 0 && term->tile == 1)                                         \
            locate_##type##_as(offsets, indices, count, *term, false);                      \
        else                                                                                \
            locate_##type##_as(offsets, indices, count, *term, true);                       \
    }

LOCATE(s32)
LOCATE(u32)
LOCATE(s64)

/* ---- Elements ---- */

#define GROUP 8
_Static_assert(GROUP <= UNIT_ITEMS_AHEAD, "a group may start at a batch's last offset");

/* Whether none of them is skipped. */
ALWAYS_INLINE bool hold_offsets(u32 *held, const volatile u32 *offsets, const int count)
{
    u32 all = 0;

    UNROLLED for (int k = 0; k < count; k++) all |= held[k] = offsets[k];
    return !(all & UNIT_SKIPPED);
}

/* Vector code would only take these loads apart again. */
#define TAKE(type)                                                                              \
    static void take_##type(void *result, const void *table, const u32 *offsets, int64_t count) \
    {                                                                                           \
        volatile type *to = result;                                                             \
                                                                                                \
        _Pragma("GCC unroll 8") for (int64_t i = 0; i < count; i++) to[i] =                     \
            ((const type *)table)[offsets[i]];                                                  \
    }

/*
 * `expression` is in a, the element that is there, and b, the one that comes. A host may hold a
 * load back until it knows where all earlier stores go, so a group's offsets are read before any
 * store.
 */
#define PUT(name, type, expression)                                                            \
    ALWAYS_INLINE void name##_one(type *to, u32 offset, const type b)                          \
    {                                                                                          \
        const type a = to[offset];                                                             \
                                                                                               \
        (void)a;                                                                               \
        to[offset] = (type)(expression);                                                       \
    }                                                                                          \
    static void name(void *to, const void *items, const u32 *offsets, int64_t count)           \
    {                                                                                          \
        const type *from = items;                                                              \
                                                                                               \
        for (int64_t i = 0; i < count; i += GROUP) {                                           \
            u32 held[GROUP];                                                                   \
                                                                                               \
            if (hold_offsets(held, offsets + i, GROUP) && i + GROUP <= count) {                \
                UNROLLED for (int k = 0; k < GROUP; k++) name##_one(to, held[k], from[i + k]); \
                continue;                                                                      \
            }                                                                                  \
            for (int64_t k = i; k < i + GROUP && k < count; k++)                               \
                if (!(offsets[k] & UNIT_SKIPPED))                                              \
                    name##_one(to, offsets[k], from[k]);                                       \
        }                                                                                      \
    }

/* ---- Rows ---- */

typedef void run_mover(u8 *to, const u8 *from, int64_t count);

ALWAYS_INLINE void prefetch_run(const u8 *at, int64_t bytes)
{
    for (int64_t i = 0; i < bytes && i < MOST_PREFETCHED; i += CACHE_LINE)
        __builtin_prefetch(at + i);
}

ALWAYS_INLINE void move_items(const struct unit_rows *rows, const int width, run_mover *move)
{
    const struct unit_rows r = *rows;
    int64_t ahead = 1 + BYTES_AHEAD / (r.runs[0].count * width * r.run_count);

    ahead = ahead < UNIT_ITEMS_AHEAD ? ahead : UNIT_ITEMS_AHEAD;
    for (int64_t i = 0; i < r.count; i++) {
        const int64_t to = r.to_offsets[i], from = r.from_offsets[i];
        const u8 *next_to = r.to + (int64_t)(r.to_offsets[i + ahead] & ~UNIT_SKIPPED) * width;
        const u8 *next_from = r.from + (int64_t)(r.from_offsets[i + ahead] & ~UNIT_SKIPPED) * width;

        if ((to | from) & UNIT_SKIPPED)
            continue;
        for (int k = 0; k < r.run_count; k++) {
            const struct unit_run run = r.runs[k];

            prefetch_run(next_from + run.from, run.count * width);
            if (!r.gathers)
                prefetch_run(next_to + run.to, run.count * width);
            move(r.to + to * width + run.to, r.from + from * width + run.from, run.count);
        }
    }
}

/* For items that are one run of `length`, and follow each other on the near side. */
ALWAYS_INLINE void move_short_items(const struct unit_rows *rows, const int width, run_mover *move,
                                    const int64_t length, const bool gathers)
{
    const int64_t count = rows->count;
    const uintptr_t upcoming = rows->upcoming ? rows->upcoming : (uintptr_t)rows->from;
    const u32 *offsets = gathers ? rows->from_offsets : rows->to_offsets;
    u8 *to = rows->to + rows->runs[0].to + (gathers ? (int64_t)rows->to_offsets[0] * width : 0);
    const u8 *from =
        rows->from + rows->runs[0].from + (gathers ? 0 : (int64_t)rows->from_offsets[0] * width);

    for (int64_t i = 0; i < count; i += GROUP / 2) {
        u32 held[GROUP / 2];

        hold_offsets(held, offsets + i, GROUP / 2);
        UNROLLED for (int64_t k = 0; k < GROUP / 2 * length * width; k += CACHE_LINE)
            __builtin_prefetch((const void *)(upcoming + i * length * width + k), 0, 2);
        UNROLLED for (int k = 0; k < GROUP / 2; k++)
        {
            const int64_t next = offsets[i + k + UNIT_ITEMS_AHEAD - GROUP / 2] & ~UNIT_SKIPPED;
            const int64_t near = (i + k) * length * width, far = (int64_t)held[k] * width;

            __builtin_prefetch((gathers ? from : to) + next * width);
            if (i + k < count && !(held[k] & UNIT_SKIPPED))
                move(to + (gathers ? near : far), from + (gathers ? far : near), length);
        }
    }
}

/* An item of one or two vectors would spend most of its time on loops that are not needed. */
ALWAYS_INLINE void move_rows(const struct unit_rows *rows, const int width, run_mover *move,
                             const bool gathers)
{
    const int64_t bytes = rows->are_dense ? rows->runs[0].count * width : 0;

    if (bytes == 32)
        move_short_items(rows, width, move, 32 / width, gathers);
    else if (bytes == 64)
        move_short_items(rows, width, move, 64 / width, gathers);
    else
        move_items(rows, width, move);
}

#define ROWS(name, type, expression)                                            \
    ALWAYS_INLINE void name##_some(type *to, const type *from, const int count) \
    {                                                                           \
        NO_OVERLAP                                                              \
        _Pragma("GCC unroll 1") for (int i = 0; i < count; i++)                 \
        {                                                                       \
            const type a = to[i], b = from[i];                                  \
                                                                                \
            to[i] = (type)(expression);                                         \
        }                                                                       \
    }                                                                           \
    ALWAYS_INLINE void name##_run(u8 *to, const u8 *from, int64_t count)        \
    {                                                                           \
        const int lanes = 32 / sizeof(type);                                    \
        int64_t i = 0;                                                          \
                                                                                \
        _Pragma("GCC unroll 2") for (; i + lanes <= count; i += lanes)          \
            name##_some((type *)to + i, (const type *)from + i, lanes);         \
        if (i + lanes / 2 <= count) {                                           \
            name##_some((type *)to + i, (const type *)from + i, lanes / 2);     \
            i += lanes / 2;                                                     \
        }                                                                       \
        _Pragma("GCC unroll 1") for (; i < count; i++)                          \
            name##_some((type *)to + i, (const type *)from + i, 1);             \
    }                                                                           \
    static void name(const struct unit_rows *rows)                              \
    {                                                                           \
        move_rows(rows, sizeof(type), name##_run, false);                       \
    }

/* From one piece up. The last piece overlaps the one before it. */
#define COPY_IN_PIECES(piece)                                                                    \
    do {                                                                                         \
        typedef u8 unit __attribute__((vector_size(piece), aligned(1)));                         \
        const int64_t last = bytes - (int64_t)(piece);                                           \
                                                                                                 \
        _Pragma("GCC unroll 2") for (int64_t i = 0; i < last; i += (piece)) * (unit *)(to + i) = \
            *(const unit *)(from + i);                                                           \
        *(unit *)(to + last) = *(const unit *)(from + last);                                     \
    } while (0)

ALWAYS_INLINE void stream_bytes(u8 *to, const u8 *from, int64_t bytes)
{
#ifdef __AVX2__
    if (((uintptr_t)to | (uintptr_t)bytes) % CACHE_LINE == 0) {
        for (int64_t i = 0; i < bytes; i += sizeof(__m256i))
            _mm256_stream_si256((__m256i *)(to + i),
                                _mm256_loadu_si256((const __m256i *)(from + i)));
        return;
    }
#endif
    memmove(to, from, bytes);
}

#define COPIES(type)                                                            \
    TAKE(type)                                                                  \
    PUT(put_##type, type, b)                                                    \
    ALWAYS_INLINE void copy_run_##type(u8 *to, const u8 *from, int64_t count)   \
    {                                                                           \
        const int64_t bytes = count * (int64_t)sizeof(type);                    \
                                                                                \
        if (bytes >= 32)                                                        \
            COPY_IN_PIECES(32);                                                 \
        else if (bytes >= 8)                                                    \
            COPY_IN_PIECES(8);                                                  \
        else                                                                    \
            COPY_IN_PIECES(sizeof(type));                                       \
    }                                                                           \
    ALWAYS_INLINE void stream_run_##type(u8 *to, const u8 *from, int64_t count) \
    {                                                                           \
        stream_bytes(to, from, count *(int64_t)sizeof(type));                   \
    }                                                                           \
    static void copy_rows_##type(const struct unit_rows *rows)                  \
    {                                                                           \
        if (rows->uncached)                                                     \
            move_items(rows, sizeof(type), stream_run_##type);                  \
        else if (rows->gathers)                                                 \
            move_rows(rows, sizeof(type), copy_run_##type, true);               \
        else                                                                    \
            move_rows(rows, sizeof(type), copy_run_##type, false);              \
    }

COPIES(u8)
COPIES(u16)
COPIES(u32)
COPIES(u64)

#define COMBINER(name, type, expression) \
    PUT(name, type, expression)          \
    ROWS(name##_rows, type, expression)

COMBINER(add_u32, u32, a + b)
COMBINER(add_u64, u64, a + b)
COMBINER(add_f32, f32, a + b)
COMBINER(add_f64, f64, a + b)
COMBINER(mul_f32, f32, (a * b))
COMBINER(min_s32, s32, a < b ? a : b)
COMBINER(max_s32, s32, a > b ? a : b)
COMBINER(min_f32, f32, minimum_f32(a, b))
COMBINER(max_f32, f32, maximum_f32(a, b))

/* clang-format off */
#define COMBINERS(suffix) {                                                                        \
    [VTPU_VOP_ADD] = {                                                                             \
        [VTPU_ISA_S32] = add_u32##suffix, [VTPU_ISA_U32] = add_u32##suffix,                        \
        [VTPU_ISA_S64] = add_u64##suffix, [VTPU_ISA_U64] = add_u64##suffix,                        \
        [VTPU_ISA_F32] = add_f32##suffix, [VTPU_ISA_F64] = add_f64##suffix,                        \
    },                                                                                             \
    [VTPU_VOP_MUL] = {[VTPU_ISA_F32] = mul_f32##suffix},                                           \
    [VTPU_VOP_MIN] = {[VTPU_ISA_S32] = min_s32##suffix, [VTPU_ISA_F32] = min_f32##suffix},         \
    [VTPU_VOP_MAX] = {[VTPU_ISA_S32] = max_s32##suffix, [VTPU_ISA_F32] = max_f32##suffix},         \
}
/* clang-format on */

const struct unit_items FOR_THIS_PATH(unit_items) = {
    .locate =
        {[VTPU_ISA_S32] = locate_s32, [VTPU_ISA_U32] = locate_u32, [VTPU_ISA_S64] = locate_s64},
    .take = {take_u8, take_u16, take_u32, take_u64},
    .put = {put_u8, put_u16, put_u32, put_u64},
    .copy_rows = {copy_rows_u8, copy_rows_u16, copy_rows_u32, copy_rows_u64},
    .combine = COMBINERS(),
    .combine_rows = COMBINERS(_rows),
};
