/* SPDX-License-Identifier: MIT */
/*
 * The matrix unit's loops. A tile of c stays in registers for the whole of k, while its panels stay
 * in the host's nearest caches and a's rows stream past. With AVX2 or NEON an f32 tile is 6 by 16,
 * and with AVX-512 it is 6 by 64.
 */
#include "chip/units/kernels/packs.h"

/* The vector registers in a tile of one panel. With AVX-512, more would have too many rows of a. */
#ifdef PATH_IS_neon
#define ACCUMULATORS 24
#else
#define ACCUMULATORS 12
#endif
#define NARROW_ROWS 8 /* of a tile that is narrower than a panel */
#define CACHE_LINE 64

#define multiply_add_u32(a, b, c) ((a) * (b) + (c))
#define multiply_add_u64(a, b, c) ((a) * (b) + (c))

#define PACKS(type) ((int)(VTPU_ISA_PANEL * sizeof(type) / SIMD_BYTES))
#define TILE_ROWS(type) (ACCUMULATORS / PACKS(type))

struct tile {
    u8 *c;
    const u8 *a, *b;
    int64_t c_stride, a_stride, b_stride, k;
    enum unit_accumulation accumulation;
};

/* Defines a tile_runner for tiles of so many panels, and of up to so many rows. */
#define TILE(name, type, panels, most_rows, unrolling)                                             \
    ALWAYS_INLINE void name##_of(const struct tile *tile, const int rows)                          \
    {                                                                                              \
        enum {                                                                                     \
            WIDTH = PACKS(type) * (panels)                                                         \
        };                                                                                         \
        const bool adds = tile->accumulation == UNIT_ADD_TO_CHAIN;                                 \
        const int64_t k = tile->k;                                                                 \
        const type##_pack *b[WIDTH];                                                               \
        type##_pack sums[most_rows][WIDTH];                                                        \
        const type *a[most_rows];                                                                  \
                                                                                                   \
        UNROLLED for (int j = 0; j < WIDTH; j++) b[j] =                                            \
            (const type##_pack *)(tile->b + j / PACKS(type) * tile->b_stride) + j % PACKS(type);   \
        UNROLLED for (int row = 0; row < rows; row++)                                              \
        {                                                                                          \
            const type##_pack *c = (const type##_pack *)(tile->c + row * tile->c_stride);          \
                                                                                                   \
            a[row] = (const type *)(tile->a + row * tile->a_stride);                               \
            UNROLLED for (int j = 0; j < WIDTH; j++) sums[row][j] =                                \
                tile->accumulation == UNIT_START_CHAIN ? c[j] : (type##_pack){0};                  \
        }                                                                                          \
        _Pragma(unrolling) for (int64_t i = 0; i < k; i++)                                         \
        {                                                                                          \
            UNROLLED for (int row = 0; row < rows; row++) UNROLLED for (int j = 0; j < WIDTH; j++) \
                sums[row][j] =                                                                     \
                    multiply_add_##type(a[row][i], b[j][i * PACKS(type)], sums[row][j]);           \
        }                                                                                          \
        UNROLLED for (int row = 0; row < rows; row++)                                              \
        {                                                                                          \
            type##_pack *c = (type##_pack *)(tile->c + row * tile->c_stride);                      \
                                                                                                   \
            UNROLLED for (int j = 0; j < WIDTH; j++) c[j] =                                        \
                adds ? c[j] + sums[row][j] : sums[row][j];                                         \
        }                                                                                          \
    }                                                                                              \
                                                                                                   \
    static int name(const struct tile *tile, int64_t rows)                                         \
    {                                                                                              \
        enum {                                                                                     \
            MOST = (most_rows),                                                                    \
            MANY = (2 * MOST + 2) / 3,                                                             \
            FEW = (MOST + 2) / 3                                                                   \
        };                                                                                         \
                                                                                                   \
        if (rows >= MOST && rows != MOST + FEW)                                                    \
            return name##_of(tile, MOST), MOST;                                                    \
        if (rows >= MANY)                                                                          \
            return name##_of(tile, MANY), MANY;                                                    \
        if (rows >= FEW)                                                                           \
            return name##_of(tile, FEW), FEW;                                                      \
        return name##_of(tile, 1), 1;                                                              \
    }

TILE(run_tile_f32, f32, 1, TILE_ROWS(f32), "GCC unroll 4")
TILE(run_tile_f64, f64, 1, TILE_ROWS(f64), "GCC unroll 1")
TILE(run_tile_u32, u32, 1, TILE_ROWS(u32), "GCC unroll 1")
TILE(run_tile_u64, u64, 1, TILE_ROWS(u64), "GCC unroll 1")

/* Does as many of the rows as suit it, and gives their number. */
typedef int tile_runner(const struct tile *tile, int64_t rows);

/* For a last panel that is wider than what is left of c. */
static int run_narrow_tile(tile_runner *run, struct tile tile, int64_t rows, size_t bytes)
{
    u64 whole[NARROW_ROWS][VTPU_ISA_PANEL] = {{0}};
    int64_t c_stride = tile.c_stride;
    u8 *c = tile.c;
    int done;

    if (rows > NARROW_ROWS)
        rows = NARROW_ROWS;
    for (int row = 0; tile.accumulation != UNIT_OVERWRITE && row < rows; row++)
        memcpy(whole[row], c + row * c_stride, bytes);
    tile.c = (u8 *)whole;
    tile.c_stride = sizeof(whole[0]);
    done = run(&tile, rows);
    for (int row = 0; row < done; row++)
        memcpy(c + row * c_stride, whole[row], bytes);
    return done;
}

/* Does c's columns from `first` to `end`, in tiles of so many panels and rows. */
ALWAYS_INLINE void multiply(const struct unit_product *p, int64_t first, int64_t end,
                            tile_runner *run, int width, int panels, int tile_rows)
{
    const int64_t panel_bytes = p->k * VTPU_ISA_PANEL * width, columns = panels * VTPU_ISA_PANEL;
    const int64_t tiles = (p->m + tile_rows - 1) / tile_rows;
    /* Each tile asks for its share of the next panels, if that is few enough lines to be free. */
    const int64_t share = tiles < 8 ? 0 : (panel_bytes / CACHE_LINE / tiles + 1) * CACHE_LINE;

    for (int64_t column = first; column < end; column += columns) {
        const u8 *panel = p->b + column / VTPU_ISA_PANEL * p->b_stride;
        int64_t left = p->n - column, asked = left > columns ? 0 : panel_bytes;

        for (int64_t row = 0; row < p->m;) {
            struct tile tile = {
                p->c + row * p->c_stride + column * width,
                p->a + row * p->a_stride,
                panel,
                p->c_stride,
                p->a_stride,
                p->b_stride,
                p->k,
                p->accumulation,
            };

            for (int i = tile_rows; i < 2 * tile_rows && row + i < p->m; i++)
                for (int j = 0; j < panels; j++)
                    __builtin_prefetch(tile.c + i * p->c_stride + j * VTPU_ISA_PANEL * width, 1);
            for (int64_t last = asked + share; asked < last && asked < panel_bytes;
                 asked += CACHE_LINE)
                for (int j = panels; j < 2 * panels; j++)
                    __builtin_prefetch(panel + j * p->b_stride + asked, 0, 2);
            if (left >= VTPU_ISA_PANEL)
                row += run(&tile, p->m - row);
            else
                row += run_narrow_tile(run, tile, p->m - row, left * width);
        }
    }
}

#define PRODUCT(type)                                                            \
    static void multiply_##type(const struct unit_product *p)                    \
    {                                                                            \
        multiply(p, 0, p->n, run_tile_##type, sizeof(type), 1, TILE_ROWS(type)); \
    }

#ifdef PATH_IS_avx512
/* The wider a tile, the fewer its loads for each multiply-add, and the fewer pointers into a. */
TILE(run_tile_of_4, f32, 4, 6, "GCC unroll 2")
TILE(run_tile_of_2, f32, 2, 8, "GCC unroll 2")

static void multiply_f32(const struct unit_product *p)
{
    const int64_t fours = p->n - p->n % (4 * VTPU_ISA_PANEL);
    const int64_t twos = p->n - p->n % (2 * VTPU_ISA_PANEL);

    multiply(p, 0, fours, run_tile_of_4, sizeof(f32), 4, 6);
    multiply(p, fours, twos, run_tile_of_2, sizeof(f32), 2, 8);
    multiply(p, twos, p->n, run_tile_f32, sizeof(f32), 1, TILE_ROWS(f32));
}
#else
PRODUCT(f32)
#endif
PRODUCT(f64)
PRODUCT(u32)
PRODUCT(u64)

const struct unit_products FOR_THIS_PATH(unit_products) = {{
    [VTPU_ISA_F32] = multiply_f32,
    [VTPU_ISA_F64] = multiply_f64,
    [VTPU_ISA_S32] = multiply_u32,
    [VTPU_ISA_S64] = multiply_u64,
}};
