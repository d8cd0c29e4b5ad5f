/* SPDX-License-Identifier: MIT */
/* Writes chip code, with labels and with constants of any size. It fails through its arena. */
#ifndef VTPU_PROGRAM_ASSEMBLER_H
#define VTPU_PROGRAM_ASSEMBLER_H

#include <stdbool.h>
#include <stdint.h>

#include <vtpu/isa.h>

#include "support/arena.h"

/* A register, or a constant. All zero is the constant 0. */
struct operand {
    bool is_register;
    int64_t value;
};

#define IMM(constant) ((struct operand){false, (int64_t)(constant)})
#define REG(number) ((struct operand){true, (number)})

/* The registers from here up are the assembler's, for constants that no immediate can hold. */
#define ASM_REGISTERS 192
/* Those below this are set at the start of a job. */
#define ASM_FIRST_FREE_REGISTER 4

/* Start one as {.arena = arena}. */
struct assembler {
    struct arena *arena;
    LIST(uint32_t) words;
    /* How many registers asm_register() has given out. Restore it to take them back. */
    int taken;
};

/* A place in the code. All zero is one that is not placed yet. */
struct label {
    bool placed;
    size_t position; /* Until it is placed: after the last branch to it, or 0. */
};

/* Replaces the assembler's code with what `write` emits, and gives any failure as a status. */
typedef void asm_writer(struct assembler *a, const void *context);
vtpu_status *asm_write(struct assembler *a, asm_writer *write, const void *context);

void asm_emit(struct assembler *a, enum vtpu_isa_opcode opcode, size_t count,
              const struct operand *operands);
#define ASM(a, opcode, ...)                                                          \
    asm_emit(a, VTPU_OP_##opcode,                                                    \
             sizeof((const struct operand[]){__VA_ARGS__}) / sizeof(struct operand), \
             (const struct operand[]){__VA_ARGS__})

struct operand asm_register(struct assembler *a);
/* A new register that holds `value`. */
struct operand asm_variable(struct assembler *a, struct operand value);
void asm_move(struct assembler *a, struct operand to, struct operand from);

/* Scalar arithmetic that gives a constant, x or y where it can, and otherwise a new register. */
struct operand asm_compute(struct assembler *a, enum vtpu_isa_opcode opcode, struct operand x,
                           struct operand y);
#define asm_add(a, x, y) asm_compute(a, VTPU_OP_ADD, x, y)
#define asm_sub(a, x, y) asm_compute(a, VTPU_OP_SUB, x, y)
#define asm_mul(a, x, y) asm_compute(a, VTPU_OP_MUL, x, y)
#define asm_div(a, x, y) asm_compute(a, VTPU_OP_DIV, x, y)
#define asm_rem(a, x, y) asm_compute(a, VTPU_OP_REM, x, y)
#define asm_min(a, x, y) asm_compute(a, VTPU_OP_MIN, x, y)
#define asm_max(a, x, y) asm_compute(a, VTPU_OP_MAX, x, y)
/* x + y * z, in at most one new register. */
struct operand asm_add_product(struct assembler *a, struct operand x, struct operand y,
                               struct operand z);
/* Loads into a new register. */
struct operand asm_load(struct assembler *a, enum vtpu_isa_type type, enum vtpu_isa_space space,
                        struct operand address, int64_t offset);

static inline bool operand_is(struct operand operand, int64_t constant)
{
    return !operand.is_register && operand.value == constant;
}

void asm_place(struct assembler *a, struct label *label);
void asm_jump(struct assembler *a, struct label *label);
/* `opcode` is VTPU_OP_BEQ or one of its kin. */
void asm_branch(struct assembler *a, enum vtpu_isa_opcode opcode, struct operand x,
                struct operand y, struct label *label);

/* One side of a DMA. */
struct dma_side {
    enum vtpu_isa_space space;
    struct operand origin[3]; /* by axis: the address, the row and the column */
    int64_t tile, pitch;
    enum vtpu_isa_axis axes[VTPU_ISA_MAX_DIMS];
    struct operand steps[VTPU_ISA_MAX_DIMS];
};

struct dma_index {
    struct operand address;
    enum vtpu_isa_axis axis;
    struct operand step;
};

struct dma {
    enum vtpu_isa_type type;
    int rank;
    struct operand sizes[VTPU_ISA_MAX_DIMS];
    struct dma_side to, from;
    /* For a gather or a scatter. */
    int index_count;
    const struct dma_index *indices;
    enum vtpu_isa_vector_op combiner;
};

/* `opcode` is VTPU_OP_DMA, VTPU_OP_GATHER or VTPU_OP_SCATTER. */
void asm_dma(struct assembler *a, enum vtpu_isa_opcode opcode, const struct dma *dma);

#endif
