/* SPDX-License-Identifier: MIT */
/* Elementwise ops as instructions of the vector unit. */
#ifndef VTPU_COMPILER_CODEGEN_VECTOR_H
#define VTPU_COMPILER_CODEGEN_VECTOR_H

#include "compiler/codegen/emitter.h"

/* Rows of elements in VMEM. A step of 0 repeats each row's first, so all zeros is one scalar. */
struct block {
    struct kir_pointer address;
    struct kir_value stride;
    int step;
};

struct extent {
    struct kir_value rows, columns;
};

#define ONE_ELEMENT ((struct extent){KIR_INT(1), KIR_INT(1)})

static inline struct block scalar_block(struct kir_pointer address)
{
    return (struct block){address, KIR_INT(0), 0};
}

static inline struct block row_block(struct kir_pointer address)
{
    return (struct block){address, KIR_INT(0), 1};
}

struct kir_window block_window(enum vtpu_isa_type type, struct extent extent, struct block block);

/* The vector op for an elementwise op that is no conversion, and whether its sources trade places.
 */
enum vtpu_isa_vector_op vector_op_of(const struct ir_op *op);
bool vector_op_swaps(const struct ir_op *op);
/* The vector op that folds with this binary op, or 0. */
enum vtpu_isa_vector_op vector_combiner(enum ir_opcode code);

void emit_vector(struct emitter *e, enum vtpu_isa_vector_op op, enum vtpu_isa_type type,
                 struct extent extent, struct block to, int count, const struct block *from);
/* A copy, if the types are the same. */
void emit_convert(struct emitter *e, struct extent extent, enum vtpu_isa_type to_type,
                  struct block to, enum vtpu_isa_type from_type, struct block from);

#endif
