/* SPDX-License-Identifier: MIT */
/* What the algebra unit hands to its kernels, which are in kernels/algebra/. */
#ifndef VTPU_CHIP_UNITS_ALGEBRA_H
#define VTPU_CHIP_UNITS_ALGEBRA_H

#include <stdbool.h>
#include <stdint.h>

#include <vtpu/isa.h>

#define UNIT_MOST_MATRICES 6

/* Element i of line j is at `at + j * stride + i * step`. All distances are in bytes. */
struct unit_matrix {
    uint8_t *at;
    int64_t imaginary; /* from a real part to its imaginary one, or 0 if the matrix is real */
    int64_t stride, step;
    int64_t lines, length;
    bool in_lanes; /* an element is a pack, whose lanes belong to as many separate problems */
};

/* An instruction that has been checked, or one pack of its lanes. */
struct unit_problem {
    int64_t options;
    int lanes; /* how many of a pack's are in use; 1 if the matrices are not in lanes */
    struct unit_matrix matrices[UNIT_MOST_MATRICES]; /* in the instruction's order */
};

typedef void unit_solver(const struct unit_problem *problem);

/* clang-format off */
#define X(name, ...) UNIT_COUNTED_ALGEBRA_##name,
enum { UNIT_NO_ALGEBRA_OP, VTPU_ISA_ALGEBRA_OPS(X) UNIT_ALGEBRA_OPS };
#undef X
/* clang-format on */

/* For one of f32 and f64. */
struct unit_algebra {
    unit_solver *ops[UNIT_ALGEBRA_OPS]; /* or NULL */
};

/* A radix for one pass of a transform of two or more points, or 0 if there is none. */
static inline int64_t unit_next_radix(int64_t length)
{
    if (length % 8 == 0 && length % 32 != 16)
        return 8;
    if (length % 4 == 0)
        return 4;
    for (int64_t radix = 2; radix <= VTPU_ISA_MAX_RADIX; radix++)
        if (length % radix == 0)
            return radix;
    return 0;
}

#endif
