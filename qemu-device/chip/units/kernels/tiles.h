/* SPDX-License-Identifier: MIT */
/*
 * The loops of a packed product. A tile of c stays in registers for the whole of k. Its rows of a
 * stay in the host's first cache, while b's panels stream past from the second. With AVX2 or NEON
 * an f32 tile is 6 by 16, and with AVX-512 it is 6 by 64.
 */
#ifndef VTPU_CHIP_UNITS_KERNELS_TILES_H
#define VTPU_CHIP_UNITS_KERNELS_TILES_H

#include "chip/units/kernels/packs.h"
#include "chip/units/products.h"

/* The vector registers in a tile of one panel. With AVX-512, more would have too many rows of a. */
#ifdef PATH_IS_neon
#define ACCUMULATORS 24
#else
#define ACCUMULATORS 12
#endif
#define MOST_TILE_ROWS 12
#define STEPS_TO_ASK 4 /* along k, for each pair of cache lines that a panel's tile asks for */

#define PACKS(type) ((int)(VTPU_ISA_PANEL * sizeof(type) / SIMD_BYTES))
#define TILE_ROWS(type) (ACCUMULATORS / PACKS(type))

struct tile {
    u8 *c;
    const u8 *a, *b;
    int64_t c_stride, a_stride, b_stride, k;
    enum unit_accumulation accumulation;
    const uintptr_t *wanted, *last_wanted;
};

/* Does as many of the rows as suit it, and gives their number. */
typedef int tile_runner(struct tile *tile, int64_t rows);

/* Adds term i to each sum of a tile. */
#define TILE_STEP(type, multiply_add, i)                                                   \
    UNROLLED for (int row = 0; row < rows; row++) UNROLLED for (int j = 0; j < WIDTH; j++) \
        sums[row][j] = multiply_add(a[row][i], b[j][(i)*PACKS(type)], sums[row][j])

/* Defines a tile_runner for tiles of so many panels, and of up to so many rows. */
#define TILE(name, type, multiply_add, panels, most_rows)                                        \
    ALWAYS_INLINE void name##_of(struct tile *tile, const int rows)                              \
    {                                                                                            \
        enum {                                                                                   \
            WIDTH = PACKS(type) * (panels)                                                       \
        };                                                                                       \
        const uintptr_t *wanted = tile->wanted, *last_wanted = tile->last_wanted;                \
        const int64_t k = tile->k;                                                               \
        const type##_pack *b[WIDTH];                                                             \
        type##_pack sums[most_rows][WIDTH];                                                      \
        const type *a[most_rows];                                                                \
        int64_t i = 0;                                                                           \
                                                                                                 \
        UNROLLED for (int j = 0; j < WIDTH; j++) b[j] =                                          \
            (const type##_pack *)(tile->b + j / PACKS(type) * tile->b_stride) + j % PACKS(type); \
        UNROLLED for (int row = 0; row < rows; row++)                                            \
        {                                                                                        \
            const type##_pack *c = (const type##_pack *)(tile->c + row * tile->c_stride);        \
                                                                                                 \
            a[row] = (const type *)(tile->a + row * tile->a_stride);                             \
            UNROLLED for (int j = 0; j < WIDTH; j += UNIT_CACHE_LINE / SIMD_BYTES)               \
                __builtin_prefetch(c + j, 1);                                                    \
            UNROLLED for (int j = 0; j < WIDTH; j++) sums[row][j] =                              \
                tile->accumulation == UNIT_START_CHAIN ? c[j] : (type##_pack){0};                \
        }                                                                                        \
        ONE_BY_ONE for (; i + STEPS_TO_ASK <= k; i += STEPS_TO_ASK)                              \
        {                                                                                        \
            UNROLLED for (int j = 0; j < (panels); j++)                                          \
            {                                                                                    \
                __builtin_prefetch((const void *)*wanted, 0, 2);                                 \
                __builtin_prefetch((const void *)(*wanted + UNIT_CACHE_LINE), 0, 2);             \
                wanted += wanted < last_wanted;                                                  \
            }                                                                                    \
            UNROLLED for (int step = 0; step < STEPS_TO_ASK; step++)                             \
                TILE_STEP(type, multiply_add, i + step);                                         \
        }                                                                                        \
        ONE_BY_ONE for (; i < k; i++) TILE_STEP(type, multiply_add, i);                          \
        tile->wanted = wanted;                                                                   \
                                                                                                 \
        const bool adds = tile->accumulation == UNIT_ADD_TO_CHAIN;                               \
        const int64_t c_stride = tile->c_stride;                                                 \
        u8 *const corner = tile->c;                                                              \
                                                                                                 \
        UNROLLED for (int row = 0; row < rows; row++)                                            \
        {                                                                                        \
            type##_pack *c = (type##_pack *)(corner + row * c_stride);                           \
                                                                                                 \
            UNROLLED for (int j = 0; j < WIDTH; j++) c[j] =                                      \
                adds ? c[j] + sums[row][j] : sums[row][j];                                       \
        }                                                                                        \
    }                                                                                            \
                                                                                                 \
    static int name(struct tile *tile, int64_t rows)                                             \
    {                                                                                            \
        enum {                                                                                   \
            MOST = (most_rows),                                                                  \
            MANY = (2 * MOST + 2) / 3,                                                           \
            FEW = (MOST + 2) / 3                                                                 \
        };                                                                                       \
                                                                                                 \
        if (rows >= MOST && rows != MOST + FEW)                                                  \
            return name##_of(tile, MOST), MOST;                                                  \
        if (rows >= MANY)                                                                        \
            return name##_of(tile, MANY), MANY;                                                  \
        if (rows >= FEW)                                                                         \
            return name##_of(tile, FEW), FEW;                                                    \
        return name##_of(tile, 1), 1;                                                            \
    }

/* For a last panel that is wider than what is left of c. */
static inline int run_narrow_tile(tile_runner *run, struct tile *tile, int64_t rows, size_t bytes)
{
    u64 whole[MOST_TILE_ROWS][VTPU_ISA_PANEL];
    struct tile wide = *tile;
    int done;

    for (int row = 0; tile->accumulation != UNIT_OVERWRITE && row < rows && row < MOST_TILE_ROWS;
         row++) {
        memset(whole[row], 0, sizeof(whole[row]));
        memcpy(whole[row], tile->c + row * tile->c_stride, bytes);
    }
    wide.c = (u8 *)whole;
    wide.c_stride = sizeof(whole[0]);
    done = run(&wide, rows);
    for (int row = 0; row < done; row++)
        memcpy(tile->c + row * tile->c_stride, whole[row], bytes);
    tile->wanted = wide.wanted;
    return done;
}

/* Does c's columns from `first` to `end`, in tiles of so many panels. Gives what is still wanted.
 */
ALWAYS_INLINE const uintptr_t *run_tiles(const struct unit_product *p, const uintptr_t *wanted,
                                         int64_t first, int64_t end, tile_runner *run, int width,
                                         int panels)
{
    struct tile tile = {
        .c_stride = p->c_stride,
        .a_stride = p->a_stride,
        .b_stride = p->b_stride,
        .k = p->k,
        .accumulation = p->accumulation,
        .wanted = wanted,
        .last_wanted = p->last_wanted,
    };

    for (int64_t row = 0, rows = 0; row < p->m && first < end; row += rows) {
        tile.a = p->a + row * p->a_stride;
        tile.b = p->b + first / VTPU_ISA_PANEL * p->b_stride;
        ONE_BY_ONE for (int64_t column = first; column < end; column += panels * VTPU_ISA_PANEL)
        {
            tile.c = p->c + row * p->c_stride + column * width;
            rows = end - column >= VTPU_ISA_PANEL
                       ? run(&tile, p->m - row)
                       : run_narrow_tile(run, &tile, p->m - row, (end - column) * width);
            tile.b += panels * p->b_stride;
        }
    }
    return tile.wanted;
}

/* Defines a unit_multiply. */
#define PRODUCT(name, type, multiply_add)                               \
    TILE(name##_tile, type, multiply_add, 1, TILE_ROWS(type))           \
    static void name(const struct unit_product *p)                      \
    {                                                                   \
        run_tiles(p, p->wanted, 0, p->n, name##_tile, sizeof(type), 1); \
    }

/* Likewise, for 32 bits. The wider a tile, the fewer its loads, and its pointers into a. */
#ifdef PATH_IS_avx512
#define WIDE_PRODUCT(name, type, multiply_add)                                         \
    TILE(name##_tile_of_4, type, multiply_add, 4, 6)                                   \
    TILE(name##_tile_of_2, type, multiply_add, 2, 8)                                   \
    TILE(name##_tile, type, multiply_add, 1, TILE_ROWS(type))                          \
    static void name(const struct unit_product *p)                                     \
    {                                                                                  \
        const int64_t fours = p->n - p->n % (4 * VTPU_ISA_PANEL);                      \
        const int64_t twos = p->n - p->n % (2 * VTPU_ISA_PANEL);                       \
        const uintptr_t *wanted = p->wanted;                                           \
                                                                                       \
        wanted = run_tiles(p, wanted, 0, fours, name##_tile_of_4, sizeof(type), 4);    \
        wanted = run_tiles(p, wanted, fours, twos, name##_tile_of_2, sizeof(type), 2); \
        run_tiles(p, wanted, twos, p->n, name##_tile, sizeof(type), 1);                \
    }
#else
#define WIDE_PRODUCT PRODUCT
#endif

#endif
