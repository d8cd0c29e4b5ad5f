/* SPDX-License-Identifier: MIT */
/*
 * The state of the dynamic pass, and the steps that its rules are written in.
 *
 * A rule meets an op whose operands have their sizes and whose results have the types that the
 * program declared. It requires what the specification does of those sizes, and gives the results
 * theirs. Sizes that must agree end up as one value, so that later passes can compare types.
 */
#ifndef VTPU_COMPILER_DYNAMIC_SIZER_H
#define VTPU_COMPILER_DYNAMIC_SIZER_H

#include "compiler/dynamic/values.h"
#include "compiler/lower/arrays.h"

struct sizer {
    struct value_table *values;
    struct ir_op *op;
    struct ir_builder *b; /* Just before the op. */
};

/* A dimension's size, with all that is known of it. */
struct index sizer_size(struct sizer *s, struct ir_dim dim);
struct index sizer_operand_size(struct sizer *s, int operand, int dimension);
/* The dimension of a size that is known not to be negative. */
struct ir_dim sizer_dim(struct sizer *s, struct index size);
/* The elements of an operand that must hold `count` integers. */
const struct index *sizer_integers(struct sizer *s, int operand, int count);

/*
 * Fails the launch unless the condition holds, or the compilation if it never can. The message is
 * a printf format, in which {0} and {1} stand for x and y.
 */
void sizer_require(struct sizer *s, struct index condition, struct index x, struct index y,
                   const char *format, ...) __attribute__((format(printf, 5, 6)));
#define SIZER_COMPARE(s, x, direction, y, ...) \
    sizer_require(s, index_compare((s)->b, direction, x, y), x, y, __VA_ARGS__)
/*
 * Requires x to be at least `min` and small enough for an i32, so that no sum of sizes wraps. Gives
 * x with that range.
 */
struct index sizer_at_least(struct sizer *s, struct index x, int64_t min, const char *what,
                            int dimension);
/* Requires an operand's dimension to be a multiple of `parts`, and gives the quotient. */
struct index sizer_divide(struct sizer *s, int operand, int dimension, int64_t parts);

/* Requires two operands' dimensions to be equal, and gives both operands the same one. */
void sizer_agree(struct sizer *s, int operand, int dimension, int other, int other_dimension);
/*
 * Does sizer_agree() for `count` adjacent operands, in each dimension but `except`. Scalars are
 * left out.
 */
void sizer_agree_all(struct sizer *s, int first, int count, int except);
/* Requires an operand's dimension to have that size, and gives it that dimension. */
void sizer_expect(struct sizer *s, int operand, int dimension, struct ir_dim dim);

/*
 * Requires a size to fit the dimension that the program declared for it, and gives its dimension.
 */
struct ir_dim sizer_declared_dim(struct sizer *s, struct index size, struct ir_dim declared,
                                 int dimension);
/* Does sizer_declared_dim() for a dimension of the op's first result. */
struct ir_dim sizer_result_dim(struct sizer *s, struct index size, int dimension);
/*
 * Does sizer_declared_dim() for each dimension of a value, and gives the value with those
 * dimensions.
 */
struct ir_value *sizer_conform(struct sizer *s, struct ir_value *value,
                               const struct ir_type *declared);

/*
 * A rule ends with sizer_give_each(), sizer_give() or sizer_replace(). The first two keep the op,
 * and give dims[i] to result i or `dims` to all results.
 */
void sizer_give_each(struct sizer *s, const struct ir_dim *const *dims);
void sizer_give(struct sizer *s, const struct ir_dim *dims);
/* Replaces the op's results with these values. */
void sizer_replace(struct sizer *s, struct ir_value *const *values);

#endif
