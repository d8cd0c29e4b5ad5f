/* SPDX-License-Identifier: MIT */
/*
 * The elementwise ops that are fused into one kernel, computed a block at a time in VMEM. The
 * space has two groups, which are the rows and the columns of a block.
 */
#ifndef VTPU_COMPILER_CODEGEN_CHAIN_H
#define VTPU_COMPILER_CODEGEN_CHAIN_H

#include "compiler/codegen/space.h"
#include "compiler/codegen/vector.h"

enum {
    CHAIN_ROWS,
    CHAIN_COLUMNS,
};

enum chain_form {
    FORM_FULL,
    FORM_ROW,    /* the same in every row */
    FORM_COLUMN, /* the same in every column */
    FORM_SCALAR,
};

/* A value that the chain reads or computes. */
struct link {
    struct ir_value *value;
    bool computed;
    struct walk *source; /* where it is read from; of an iota, what it counts */
    struct walk *target; /* where it is stored, or NULL */
    struct link *operands[3];
    int readers; /* that have yet to run */
    bool ready;
    bool in_place; /* its block is the array itself */
    enum chain_form form;
    struct kir_pointer address;
};

struct chain {
    struct space *space;
    const int *dims; /* as space_walk() takes them */
    LIST(struct link *) links;
    int64_t block_size; /* in bytes, of every buffer */
    LIST(struct kir_pointer) free_blocks;
    struct extent extent;
    struct kir_value elements;
};

/* Adds the ops that are fused into `kernel`, to a space that has its dimensions. */
void chain_begin(struct chain *chain, struct space *space, const int *dims, struct ir_op *kernel);
struct link *chain_compute(struct chain *chain, struct ir_op *op);
/* Says that the kernel itself will read the value. */
struct link *chain_read(struct chain *chain, struct ir_value *value);

/* How many elements a block may have, and should, if the kernel needs so many buffers of its own.
 */
int64_t chain_longest_block(const struct chain *chain, int other_buffers);
int64_t chain_block_elements(const struct chain *chain, int other_buffers);

/* Computes the space's current block, and stores what has a target. */
void chain_emit(struct chain *chain);
/* Afterwards: the block of a value that the kernel reads, with every element in its own place. */
struct block chain_block(struct chain *chain, struct link *link);
/* How such a block is packed. */
struct packing chain_packing(struct block block, enum vtpu_isa_type type);

#endif
