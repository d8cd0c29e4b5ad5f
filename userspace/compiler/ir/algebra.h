/* SPDX-License-Identifier: MIT */
/*
 * vtpu.algebra runs one of the routines of the chip's algebra unit (VTPU_ISA_ALGEBRA_OPS) on each
 * item of a batch. Its operands are the planes of the routine's matrices, and its results are what
 * the first few of them become. An operand that is vtpu.undefined is only given room.
 *
 * An operand of rank 1 is one plain line, which all items share. The others have one rank, and DIMS
 * says which of their dimensions has which role. All but the lines and the length are the batch.
 * BLOCK says how much of each dimension of the results one instruction takes: of the lanes, so many
 * items, and of the rest of the batch, one. Lines or a length that it cuts are cut in the results
 * alone, and are what the routine treats one by one.
 */
#ifndef VTPU_COMPILER_IR_ALGEBRA_H
#define VTPU_COMPILER_IR_ALGEBRA_H

#include <vtpu/isa.h>

#include "compiler/ir/builder.h"

#define ALGEBRA_MOST_MATRICES 6

enum algebra_role {
    ALGEBRA_LINES, /* -1 if a matrix is one line */
    ALGEBRA_LENGTH,
    ALGEBRA_LANES, /* -1 if the matrices are plain */
    ALGEBRA_ROLES,
};

struct ir_algebra {
    enum vtpu_isa_algebra_op routine;
    int options;
    int results; /* how many of the matrices */
    /* Real or complex, up to the first NULL. Those that are results are replaced by them. */
    struct ir_value *matrices[ALGEBRA_MOST_MATRICES];
    int64_t dims[ALGEBRA_ROLES];
    int64_t blocks[ALGEBRA_ROLES]; /* 0 takes all */
};

void ir_algebra(struct ir_builder *b, struct ir_algebra *call);
/* 0 if the op names none. */
enum vtpu_isa_algebra_op ir_algebra_routine(const struct ir_op *op);

#endif
