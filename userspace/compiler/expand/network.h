/* SPDX-License-Identifier: MIT */
/* A bitonic sorting network, in two nested loops over whole arrays, whatever their size. */
#ifndef VTPU_COMPILER_EXPAND_NETWORK_H
#define VTPU_COMPILER_EXPAND_NETWORK_H

#include "compiler/lower/arrays.h"

/* An item is one element of each array, at the same place. */
struct network {
    int count;
    /* Matrices whose columns are sorted, each by itself. Their height is a power of 2. */
    struct ir_value **arrays;
    /* Puts pairs of items in order, in place. No two items may be equal. */
    void (*order)(struct ir_builder *b, const struct network *network, struct ir_value **firsts,
                  struct ir_value **seconds);
    void *context;
};

/* The least power of 2 that is at least n and at least 2. */
struct index network_height(struct ir_builder *b, struct index n);

/* Sorts the arrays in place. */
void network_sort(struct ir_builder *b, struct network *network);

#endif
