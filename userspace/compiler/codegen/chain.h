/* SPDX-License-Identifier: MIT */
/*
 * Runs links (links.h) on a space's current block. The block's dimensions are sorted into a chain's
 * planes, rows and columns. An array is read or written where it lies if it moves evenly along each
 * of those, and otherwise a DMA takes it through a buffer.
 */
#ifndef VTPU_COMPILER_CODEGEN_CHAIN_H
#define VTPU_COMPILER_CODEGEN_CHAIN_H

#include "compiler/codegen/links.h"
#include "compiler/codegen/space.h"

/* A DMA that follows the links. */
struct late_store {
    struct kir_window to, from;
};

struct chain {
    struct space *space;
    unsigned groups;
    /* The space's dimensions along which the block has more than one element, and where each went.
     */
    int rank, dims[VTPU_ISA_MAX_DIMS], went_to[VTPU_ISA_MAX_DIMS];
    struct links links;
    LIST(struct late_store) late_stores;
};

/*
 * The dimensions of `column_groups` make the columns, and come after those of `row_groups` in the
 * space. With no column_groups, the last dimension does.
 */
void chain_begin(struct chain *chain, struct space *space, unsigned row_groups,
                 unsigned column_groups);
void chain_end(struct chain *chain);

struct link *chain_load(struct chain *chain, const struct walk *walk);
/* The index along the one dimension that the walk moves along, in its type. */
struct link *chain_iota(struct chain *chain, const struct walk *walk);
void chain_store(struct chain *chain, struct link *link, const struct walk *walk);

#endif
