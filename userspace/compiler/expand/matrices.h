/* SPDX-License-Identifier: MIT */
/* The steps that factorisations are written in, on batches of matrices: [batch, rows, columns]. */
#ifndef VTPU_COMPILER_EXPAND_MATRICES_H
#define VTPU_COMPILER_EXPAND_MATRICES_H

#include "compiler/expand/expansions.h"

enum {
    BATCH,
    ROWS,
    COLUMNS
};

struct span {
    struct index start, size;
};

/* Of `size` positions, those from i on, and those after it. */
struct span span_from(struct ir_builder *b, struct index i, struct index size);
struct span span_after(struct ir_builder *b, struct index i, struct index size);
/* Of `size` positions, those after a block that has at least one. */
struct span span_beyond(struct ir_builder *b, struct span block, struct index size);
struct span span_before(struct index i);

/* A pass over n positions, `most` at a time. Each step replaces some of the values. */
struct blocks {
    struct index n;
    int64_t most;
    void (*step)(struct ir_builder *b, struct ir_value **values, struct span block, void *context);
    void *context;
    bool backward;
};

void for_each_block(struct ir_builder *b, const struct blocks *blocks, int count,
                    struct ir_value **values);

/* Any array of matrices as one batch, in f32 or wider. */
struct ir_value *matrix_batch(struct ir_builder *b, struct ir_value *x);
struct ir_value *matrix_transpose(struct ir_builder *b, struct ir_value *x);
struct ir_value *matrix_part(struct ir_builder *b, struct ir_value *x, int dimension,
                             struct span span);
struct ir_value *matrix_block(struct ir_builder *b, struct ir_value *x, struct span rows,
                              struct span columns);
struct ir_value *matrix_set_block(struct ir_builder *b, struct ir_value *x, struct index top,
                                  struct index left, struct ir_value *block);
/* Each matrix's element (i, i). */
struct ir_value *matrix_pivot(struct ir_builder *b, struct ir_value *x, struct index i);
/* Part of row i, as [batch, columns]; and x with `values` there, from `column` on. */
struct ir_value *matrix_row(struct ir_builder *b, struct ir_value *x, struct index i,
                            struct span columns);
struct ir_value *matrix_set_row(struct ir_builder *b, struct ir_value *x, struct index i,
                                struct index column, struct ir_value *values);
/* The rows at these places, which are i64[batch, count]; and x with `rows` put there, in order. */
struct ir_value *matrix_take_rows(struct ir_builder *b, struct ir_value *x,
                                  struct ir_value *places);
struct ir_value *matrix_put_rows(struct ir_builder *b, struct ir_value *x, struct ir_value *places,
                                 struct ir_value *rows);
/* Vectors or square matrices with their sides made up to n by `fill`. */
struct ir_value *matrix_lengthen(struct ir_builder *b, struct ir_value *x, struct ir_dim n,
                                 double fill);
/* The type of square matrices whose rows are like these vectors. */
const struct ir_type *matrix_square_type(struct ir_builder *b, const struct ir_value *vectors);

/* Each element's index along a dimension of x, as an i64. */
struct ir_value *matrix_indices(struct ir_builder *b, const struct ir_value *x, int dimension);
/* The same as an i32, which is quicker, for the rows or the columns of a square matrix. */
struct ir_value *matrix_places(struct ir_builder *b, const struct ir_value *x, int dimension);
struct ir_value *matrix_identity(struct ir_builder *b, const struct ir_value *like);
/* One value for each member of the batch, at every element of `like`. */
struct ir_value *matrix_spread(struct ir_builder *b, struct ir_value *each,
                               const struct ir_value *like);
/* Each member's largest element, of numbers that are not negative. It is 0 if there is none. */
struct ir_value *matrix_largest(struct ir_builder *b, struct ir_value *sizes);
/* Each element's magnitude, or for a complex one that of its larger part. */
struct ir_value *matrix_sizes(struct ir_builder *b, struct ir_value *x);
/* The square of each element's magnitude. */
struct ir_value *matrix_squares(struct ir_builder *b, struct ir_value *x);
/* Each size rounded down to a power of two that is not subnormal. For a NaN it is infinite. */
struct ir_value *matrix_unit(struct ir_builder *b, struct ir_value *sizes);
/* Each member of the batch times its own real factor. */
struct ir_value *matrix_scale(struct ir_builder *b, struct ir_value *x, struct ir_value *factors);

/* Sums the products of each matrix with its vector, which lies along `dimension`. */
struct ir_value *matrix_times_vector(struct ir_builder *b, struct ir_value *x,
                                     struct ir_value *vector, int dimension);
struct ir_value *matrix_product(struct ir_builder *b, struct ir_value *left,
                                struct ir_value *right);
struct ir_value *matrix_less_product(struct ir_builder *b, struct ir_value *x,
                                     struct ir_value *left, struct ir_value *right);

#endif
