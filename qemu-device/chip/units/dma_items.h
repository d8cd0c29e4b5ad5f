/* SPDX-License-Identifier: MIT */
/*
 * A decoded take, put, gather or scatter. An item is a step of its outermost dimension. The far
 * side is the one that the indices move, and the other is the near side.
 */
#ifndef VTPU_CHIP_UNITS_DMA_ITEMS_H
#define VTPU_CHIP_UNITS_DMA_ITEMS_H

#include "chip/units/dma_decode.h"

#define MOST_VECTORS (VTPU_ISA_MAX_OPERANDS / VTPU_ISA_LENGTH(VTPU_ISA_INDEX))

/* What becomes of an index that is not from 0 to `last`. */
enum index_rule {
    INDEX_CLAMPS,
    INDEX_SKIPS, /* its item */
    INDEX_FREE,  /* it is negative, and is used as it is */
};

struct index_vector {
    const uint8_t *at;
    int64_t type, axis, step, last;
    enum index_rule rule;
};

struct items {
    struct decoded decoded; /* its window is one item */
    struct dma_dim outermost;
    int far;
    int64_t type, combiner;
    struct vector_plan plan; /* of the combiner */
    int vector_count;        /* 0 if there is nothing to move */
    struct index_vector vectors[MOST_VECTORS];
};

/* Moves all the items. Those that suit no batch, and any that faults, go to dma_move_item(). */
bool dma_move_batches(const struct items *items);
bool dma_move_item(const struct items *items, int64_t item);

#endif
