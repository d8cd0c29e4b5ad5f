/* SPDX-License-Identifier: MIT */
/* The small chip programs that move arrays: by DMA, which tiles and untiles, or over a link. */
#ifndef VTPU_RUNTIME_ARRAYS_MOVES_H
#define VTPU_RUNTIME_ARRAYS_MOVES_H

#include "program/assembler.h"
#include "program/layout.h"

/*
 * The trap of a move whose source does not fit. The trap's values are the dimension and its size.
 */
#define MOVE_TRAP_SIZE 255

/* An array in memory that the chip can reach. */
struct move_side {
    uint64_t address;
    struct geometry geometry;
    const vtpu_shape *shape; /* with its bounds */
};

/* `strides` are in bytes, or NULL for a dense row-major array. */
struct move_side move_side_on_host(const vtpu_shape *shape, const int64_t *strides,
                                   uint64_t address);

struct move {
    struct move_side to, from;
    const int64_t *sizes; /* the real sizes; NULL has the chip read and check them */
};

/*
 * Emits a program that copies the elements of `context`, a struct move. A dynamic destination gets
 * its padding and its sizes too.
 */
void emit_move(struct assembler *a, const void *context);

struct byte_move {
    uint64_t to, from, size;
    bool remote; /* `to` is an address on `chip`, which is another chip. */
    uint32_t chip;
};

/* Emits a program that copies the bytes of `context`, a struct byte_move. */
void emit_byte_move(struct assembler *a, const void *context);

#endif
