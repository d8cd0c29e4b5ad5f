/* SPDX-License-Identifier: MIT */
/* How a matrix product is cut into the chunks that cores claim. No choice changes a result. */
#ifndef VTPU_COMPILER_CODEGEN_CHUNKS_H
#define VTPU_COMPILER_CODEGEN_CHUNKS_H

#include <stdbool.h>
#include <stdint.h>

#define CHUNK_ROW_UNIT 24 /* whole tiles of memory, and of the matrix unit */

/* Whole tiles of memory if b is streamed, and else the four panels of the widest host's tile. */
static inline int64_t chunk_column_unit(bool streams)
{
    return streams ? 128 : 64;
}

struct product_sizes {
    int64_t batches, m, n;
    int64_t element; /* the bytes in the widest of its elements */
    double share;    /* of its usual area that a chunk may have */
    bool streams, is_shared;
};

/* A chunk is a stack of blocks, each of so many rows and columns. */
struct chunk {
    int64_t rows, stacked, columns;
};

struct chunk choose_chunk(const struct product_sizes *sizes);

#endif
