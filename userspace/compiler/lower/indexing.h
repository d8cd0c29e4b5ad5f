/* SPDX-License-Identifier: MIT */
/*
 * What gather and scatter share. Each pairs an operand with an array of slices of it: the gather's
 * result, or the scatter's updates. That array has "row" dimensions, which choose a start index,
 * and "window" dimensions, which move within the slice.
 */
#ifndef VTPU_COMPILER_LOWER_INDEXING_H
#define VTPU_COMPILER_LOWER_INDEXING_H

#include "compiler/lower/arrays.h"

struct indexing {
    struct ir_value *indices;
    int vector_dimension; /* Of the indices. It may be their rank, where a start is one number. */

    /* For each row dimension, which it is in the slices and in the indices. */
    int row_rank;
    int row_in_slices[IR_MAX_RANK];
    int row_in_indices[IR_MAX_RANK];

    /* For each dimension of the operand; -1 where it has none. */
    int operand_rank;
    int window_in_slices[IR_MAX_RANK];
    int start_component[IR_MAX_RANK]; /* The entry of the index vector that gives its start. */
    int batching_row[IR_MAX_RANK];    /* The row dimension that it moves with. */
};

/* Reads a gather, a dynamic_gather or a scatter. */
void indexing_of(struct indexing *indexing, const struct ir_op *op);

static inline bool indexing_moves(const struct indexing *indexing, int dimension)
{
    return indexing->start_component[dimension] >= 0 || indexing->batching_row[dimension] >= 0;
}

/* The slices' starts in an operand dimension that moves: i32, ui32 or i64, with the row dimensions.
 */
struct ir_value *indexing_starts(struct ir_builder *b, const struct indexing *indexing,
                                 int dimension);
/* The same where there is just one row. */
struct index indexing_only_start(struct ir_builder *b, const struct indexing *indexing,
                                 int dimension);
bool indexing_has_one_row(const struct indexing *indexing);

/* A vtpu.gather that is yet to be built. builder.h says what these mean. */
struct lookup {
    int count;
    struct ir_value *indices[IR_MAX_RANK];
    int64_t indexed[IR_MAX_RANK];
    int64_t moves[IR_MAX_RANK];
    bool
        in_window[IR_MAX_RANK]; /* for each of the result's dimensions: it is not one of the rows */
};

/* A row dimension that moves is a batch. Where a batch is too small to go by itself, it is indexed.
 */
struct ir_value *lookup_build(struct ir_builder *b, struct ir_value *x, struct lookup *lookup,
                              const struct ir_type *type);

#endif
