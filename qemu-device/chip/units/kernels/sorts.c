/* SPDX-License-Identifier: MIT */
/* Sorting, merging and searching. An item is an s64, with its key above its position. */
#include "chip/units/kernels/kernel.h"
#include "chip/units/order.h"

#define KEY_LANES (SIMD_BYTES / 4)
/* Up to this many items, comparing every pair is quicker than counting digits. */
#define MOST_RANKED (12 * KEY_LANES)
#define DIGITS 256
#define SCREENED 32 /* keys that are compared with a bar at once */
#define MERGES 4    /* that run side by side, since each step of one waits for the last */
#define SEARCHES 64 /* likewise */

typedef s32 key_pack __attribute__((vector_size(SIMD_BYTES), aligned(4)));

ALWAYS_INLINE s64 item_of(s32 key, u32 position)
{
    return (s64)((u64)(u32)key << 32 | position);
}

ALWAYS_INLINE s32 key_of(s64 item)
{
    return (s32)(item >> 32);
}

/* An item's place is the number of those before it that are not greater, and after it less. */
static void sort_by_rank(s64 *to, const s64 *items, int count)
{
    s32 keys[MOST_RANKED];
    key_pack lanes;

    for (int lane = 0; lane < KEY_LANES; lane++)
        lanes[lane] = lane;
    *(key_pack *)(keys + (count - 1) / KEY_LANES * KEY_LANES) = lanes;
    _Pragma("GCC unroll 1") for (int i = 0; i < count; i++) keys[i] = key_of(items[i]);
    for (int first = 0; first < count; first += KEY_LANES) {
        const key_pack own = *(const key_pack *)(keys + first);
        const int end = first + KEY_LANES < count ? first + KEY_LANES : count;
        key_pack places = first + (key_pack){0};

        _Pragma("GCC unroll 4") for (int j = 0; j < first; j++) places += keys[j] > own;
        for (int j = first; j < end; j++)
            places -= (keys[j] < own) | ((keys[j] == own) & (j - first < lanes));
        _Pragma("GCC unroll 4") for (int j = end; j < count; j++) places -= keys[j] < own;
        for (int i = first; i < end; i++)
            to[places[i - first]] = items[i];
    }
}

ALWAYS_INLINE unsigned digit_of(s64 item, int place)
{
    return (u8)(((u64)item ^ UINT64_C(1) << 63) >> (32 + 8 * place));
}

/* Sorts stably by keys, moving the items to and fro between the arrays. Gives where they end. */
static s64 *sort_items(s64 *items, s64 *other, int64_t count)
{
    u32 counts[4][DIGITS];

    if (count <= MOST_RANKED) {
        sort_by_rank(other, items, (int)count);
        return other;
    }
    memset(counts, 0, sizeof(counts));
    for (int64_t i = 0; i < count; i++) {
        const s64 item = items[i];

        UNROLLED for (int place = 0; place < 4; place++) counts[place][digit_of(item, place)]++;
    }
    UNROLLED for (int place = 0; place < 4; place++)
    {
        u32 *next = counts[place], before = 0;
        s64 *const from = items;

        if (next[digit_of(from[0], place)] == count)
            continue;
        for (int digit = 0; digit < DIGITS; digit++) {
            const u32 own = next[digit];

            next[digit] = before;
            before += own;
        }
        _Pragma("GCC unroll 4") for (int64_t i = 0; i < count; i++)
        {
            const s64 item = from[i];

            other[next[digit_of(item, place)]++] = item;
        }
        items = other;
        other = from;
    }
    return items;
}

ALWAYS_INLINE bool any_below(const s32 *keys, s32 bar)
{
    s32 any = 0;

    _Pragma("GCC unroll 1") for (int i = 0; i < SCREENED; i++) any |= -(keys[i] < bar);
    return any;
}

/*
 * To keep a few of many, it sorts a first lot and keeps the best. From then on only a key that is
 * below the last of those has a chance, and the lot is sorted again whenever enough have come.
 */
static void sort(s64 *to, int64_t kept, const s32 *keys, int64_t count, u32 first, s64 *spare)
{
    const int64_t lot = 2 * kept + 16;
    int64_t held = lot + SCREENED < count ? lot : count, next = held;
    s64 *items = spare, *const second = spare + (held < count ? lot + SCREENED : count);

    for (int64_t i = 0; i < held; i++)
        items[i] = item_of(keys[i], first + (u32)i);
    items = sort_items(items, second, held);
    while (next < count) {
        const s32 bar = key_of(items[kept - 1]);

        for (held = kept; held < lot && next < count; next += SCREENED) {
            const int64_t end = next + SCREENED < count ? next + SCREENED : count;

            if (end - next == SCREENED && !any_below(keys + next, bar))
                continue;
            for (int64_t i = next; i < end; i++) {
                items[held] = item_of(keys[i], first + (u32)i);
                held += keys[i] < bar;
            }
        }
        if (held > kept)
            items = sort_items(items, items == spare ? second : spare, held);
    }
    memcpy(to, items, kept * sizeof(*to));
}

/* ---- Merging ---- */

struct runs {
    const s64 *a, *b;
    int64_t a_count, b_count;
};

/* How many of the first `count` items of the merged runs are a's. */
static int64_t share_of_a(const struct runs *r, int64_t count)
{
    int64_t low = count > r->b_count ? count - r->b_count : 0;
    int64_t high = count < r->a_count ? count : r->a_count;

    while (low < high) {
        const int64_t middle = (low + high) / 2;

        if (r->a[middle] <= r->b[count - middle - 1])
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* Gives item `place` of the result, when both runs have items left and `taken` were a's. */
ALWAYS_INLINE int64_t merge_one(s64 *to, const struct runs *r, int64_t place, int64_t taken)
{
    const s64 x = r->a[taken], y = r->b[place - taken];

    to[place] = x <= y ? x : y;
    return taken + (x <= y);
}

static int64_t steps_left(const struct runs *r, int64_t place, int64_t taken, int64_t most)
{
    const int64_t in_a = r->a_count - taken, in_b = r->b_count - (place - taken);

    most = in_a < most ? in_a : most;
    return in_b < most ? in_b : most;
}

static void merge(s64 *to, int64_t count, const s64 *a, int64_t a_count, const s64 *b,
                  int64_t b_count)
{
    const struct runs r = {a, b, a_count, b_count};
    const int64_t part = count / MERGES;
    int64_t taken[MERGES], done = 0, steps;

    UNROLLED for (int m = 0; m < MERGES; m++) taken[m] = share_of_a(&r, m * part);
    do {
        steps = part - done;
        UNROLLED for (int m = 0; m < MERGES; m++) steps =
            steps_left(&r, m * part + done, taken[m], steps);
        _Pragma("GCC unroll 1") for (int64_t i = done; i < done + steps; i++)
            UNROLLED for (int m = 0; m < MERGES; m++) taken[m] =
                merge_one(to, &r, m * part + i, taken[m]);
        done += steps;
    } while (steps > 0);

    UNROLLED for (int m = 0; m < MERGES; m++)
    {
        const int64_t end = m + 1 < MERGES ? (m + 1) * part : count;
        int64_t place = m * part + done, from_a = taken[m];

        for (; steps_left(&r, place, from_a, end - place) > 0; place++)
            from_a = merge_one(to, &r, place, from_a);
        memmove(to + place, from_a < a_count ? a + from_a : b + (place - from_a),
                (end - place) * sizeof(*to));
    }
}

/* ---- Searching ---- */

#define SEARCH(type)                                                                     \
    static void search_##type(const struct unit_search *search)                          \
    {                                                                                    \
        const struct unit_search s = *search;                                            \
        const type *table = s.table;                                                     \
        const s32 on_a_tie = -(s32)s.inclusive;                                          \
                                                                                         \
        for (int64_t done = 0; done < s.count; done += SEARCHES) {                       \
            const int64_t count = s.count - done < SEARCHES ? s.count - done : SEARCHES; \
            type queries[SEARCHES] = {0}, met[SEARCHES];                                 \
            u32 lows[SEARCHES], highs[SEARCHES], middles[SEARCHES];                      \
                                                                                         \
            memcpy(queries, (const type *)s.queries + done, count * sizeof(type));       \
            for (int i = 0; i < SEARCHES; i++) {                                         \
                lows[i] = 0;                                                             \
                highs[i] = (u32)s.length;                                                \
                middles[i] = highs[i] / 2;                                               \
            }                                                                            \
            for (int64_t step = 0; step < s.steps; step++) {                             \
                UNROLLED for (int i = 0; i < SEARCHES; i++)((volatile type *)met)[i] =   \
                    table[middles[i]];                                                   \
                for (int i = 0; i < SEARCHES; i++) {                                     \
                    const u32 left =                                                     \
                        -(queries[i] < met[i]) | (-(queries[i] == met[i]) & on_a_tie);   \
                                                                                         \
                    highs[i] ^= (highs[i] ^ middles[i]) & left;                          \
                    lows[i] ^= (lows[i] ^ middles[i]) & ~left;                           \
                    middles[i] = (lows[i] + highs[i]) / 2;                               \
                }                                                                        \
            }                                                                            \
            memcpy(s.to + done, highs, count * sizeof(*highs));                          \
        }                                                                                \
    }

SEARCH(s32)
SEARCH(s64)

const struct unit_sorts FOR_THIS_PATH(unit_sorts) = {sort, merge, {search_s32, search_s64}};
