/* SPDX-License-Identifier: MIT */
/* Products of packed factors, in the type of their sums. */
#include "chip/units/kernels/tiles.h"

#define multiply_add_integers(a, b, c) ((a) * (b) + (c))

WIDE_PRODUCT(multiply_f32, f32, multiply_add_f32)
PRODUCT(multiply_f64, f64, multiply_add_f64)
PRODUCT(multiply_u32, u32, multiply_add_integers)
PRODUCT(multiply_u64, u64, multiply_add_integers)

#define ACROSS_SUMS 4 /* elements of each product that are made at once */

/* Defines the kernel for a unit_across. Its tiles are 2 by 2, or 4 by 1 where n is 1. */
#define ACROSS(type, fuse)                                                                      \
    ALWAYS_INLINE void across_tile_##type(const struct unit_across *p, int64_t row,             \
                                          int64_t column, const int width)                      \
    {                                                                                           \
        const type##_pack *a[ACROSS_SUMS], *b[ACROSS_SUMS];                                     \
        type##_pack sums[ACROSS_SUMS][PACKS(type)];                                             \
                                                                                                \
        /* Beyond an edge the last row or column is made again, and dropped. */                 \
        UNROLLED for (int s = 0; s < ACROSS_SUMS; s++)                                          \
        {                                                                                       \
            const int64_t i = row + s / width < p->m ? row + s / width : row;                   \
            const int64_t j = column + s % width < p->n ? column + s % width : column;          \
                                                                                                \
            a[s] = (const type##_pack *)p->a + i * p->k * PACKS(type);                          \
            b[s] = (const type##_pack *)p->b + j * PACKS(type);                                 \
            UNROLLED for (int v = 0; v < PACKS(type); v++) sums[s][v] = (type##_pack){0};       \
        }                                                                                       \
        ONE_BY_ONE for (int64_t i = 0, j = 0; i < p->k * PACKS(type);                           \
                        i += PACKS(type), j += p->n * PACKS(type))                              \
            UNROLLED for (int v = 0; v < PACKS(type); v++)                                      \
                UNROLLED for (int s = 0; s < ACROSS_SUMS; s++) sums[s][v] =                     \
                    fuse(a[s - s % width][i + v], b[s % width][j + v], sums[s][v]);             \
        UNROLLED for (int s = 0; s < ACROSS_SUMS; s++)                                          \
        {                                                                                       \
            if (row + s / width >= p->m || column + s % width >= p->n)                          \
                continue;                                                                       \
                                                                                                \
            type##_pack *c =                                                                    \
                (type##_pack *)(p->c +                                                          \
                                ((row + s / width) * p->n + column + s % width) * p->c_stride); \
            type##_pack whole[PACKS(type)];                                                     \
                                                                                                \
            if (p->columns == VTPU_ISA_PANEL) {                                                 \
                UNROLLED for (int v = 0; v < PACKS(type); v++) c[v] =                           \
                    p->accumulates ? c[v] + sums[s][v] : sums[s][v];                            \
            } else {                                                                            \
                UNROLLED for (int v = 0; v < PACKS(type); v++) whole[v] = sums[s][v];           \
                store_some_##type(p, (type *)c, (const type *)whole);                           \
            }                                                                                   \
        }                                                                                       \
    }                                                                                           \
                                                                                                \
    static void across_##type(const struct unit_across *across)                                 \
    {                                                                                           \
        const struct unit_across p = *across;                                                   \
                                                                                                \
        for (int64_t row = 0; p.n == 1 && row < p.m; row += ACROSS_SUMS)                        \
            across_tile_##type(&p, row, 0, 1);                                                  \
        for (int64_t row = 0; p.n > 1 && row < p.m; row += 2)                                   \
            ONE_BY_ONE for (int64_t column = 0; column < p.n; column += 2)                      \
                across_tile_##type(&p, row, column, 2);                                         \
    }

#define STORE_SOME(type)                                                                         \
    ALWAYS_INLINE void store_some_##type(const struct unit_across *p, type *c, const type *sums) \
    {                                                                                            \
        ONE_BY_ONE for (int64_t i = 0; i < p->columns; i++) c[i] =                               \
            p->accumulates ? c[i] + sums[i] : sums[i];                                           \
    }

STORE_SOME(f32)
STORE_SOME(f64)
STORE_SOME(u32)
STORE_SOME(u64)
ACROSS(f32, fuse_f32)
ACROSS(f64, fuse_f64)
ACROSS(u32, multiply_add_integers)
ACROSS(u64, multiply_add_integers)

const struct unit_products FOR_THIS_PATH(unit_products) = {
    .multiply =
        {
            [VTPU_ISA_F32] = multiply_f32,
            [VTPU_ISA_F64] = multiply_f64,
            [VTPU_ISA_S32] = multiply_u32,
            [VTPU_ISA_S64] = multiply_u64,
        },
    .across =
        {
            [VTPU_ISA_F32] = across_f32,
            [VTPU_ISA_F64] = across_f64,
            [VTPU_ISA_S32] = across_u32,
            [VTPU_ISA_S64] = across_u64,
        },
};
