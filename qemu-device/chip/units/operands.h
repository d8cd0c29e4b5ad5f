/* SPDX-License-Identifier: MIT */
/*
 * An instruction's operands by name. Each row of isa.h's table gives a struct op_MNEMONIC, whose
 * fields hold values, whether they came from registers or immediates. `d` is a register's number.
 */
#ifndef VTPU_CHIP_UNITS_OPERANDS_H
#define VTPU_CHIP_UNITS_OPERANDS_H

#include <stdint.h>

#include <vtpu/isa.h>

#define OP_FIELDS(...) __VA_OPT__(int64_t __VA_ARGS__;)

#define X(name, number, mnemonic, unit, fixed, group)          \
    struct op_##mnemonic##_group {                             \
        OP_FIELDS group                                        \
    };                                                         \
    struct op_##mnemonic {                                     \
        int64_t group_count;                                   \
        OP_FIELDS fixed struct op_##mnemonic##_group groups[]; \
    };
VTPU_ISA_INSTRUCTIONS(X)
#undef X

/* Runs of operands that several instructions have, for the functions that those share. */
/* clang-format off */
struct op_side { int64_t VTPU_ISA_SIDE(); };
struct op_window { int64_t type; struct op_side sides[2]; /* to, from */ };
struct op_dim { int64_t VTPU_ISA_DIM; };
struct op_index { int64_t VTPU_ISA_INDEX; };
struct op_bounded_index { int64_t VTPU_ISA_BOUNDED_INDEX; };
struct op_factor { int64_t type; struct op_side side; };
struct op_reduction { int64_t VTPU_ISA_REDUCTION; };
/* clang-format on */

static inline uint64_t op_const_value(const struct op_const *op)
{
    return ((uint64_t)op->high << 60) + ((uint64_t)op->middle << 30) + op->low;
}

/* The operands from `field` on, as a struct op_`form`. */
#define OP_AS(form, field) ((const struct op_##form *)&(field))

#endif
