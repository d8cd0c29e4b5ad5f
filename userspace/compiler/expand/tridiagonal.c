/* SPDX-License-Identifier: MIT */
/*
 * Cuppen's divide and conquer. A tridiagonal matrix is two halves, plus a matrix of rank one that
 * holds the element which joins them. In the basis of the halves' eigenvectors it is therefore a
 * diagonal matrix plus one of rank one, which secular.c solves.
 *
 * The halves of a batch are one batch of twice as many, so each level of the recursion is written
 * once, and works on all of its matrices together.
 */
#include "compiler/expand/tridiagonal.h"

static struct ir_value *element(struct ir_builder *b, struct ir_value *x, int dimension, int i)
{
    return array_at(b, x, dimension, index_constant(i));
}

/* Matrices of two rows need one rotation. */
static struct eigenpairs rotate(struct ir_builder *b, struct ir_value *diagonal,
                                struct ir_value *beside)
{
    struct ir_value *first = element(b, diagonal, 1, 0), *second = element(b, diagonal, 1, 1);
    struct ir_value *found[4], *given[4];
    struct eigenpairs pairs;

    formula_values(b,
                   "(first, second, shared) cotangent = 0.5 * (second - first) / shared;"
                   "t = copysign(1 / (abs(cotangent) + sqrt(1 + cotangent * cotangent)), cotangent);"
                   "t = shared == 0 ? 0 : t; c = 1 / sqrt(1 + t * t);"
                   "first - t * shared, second + t * shared, c, t * c",
                   IR_VALUES(first, second, element(b, beside, 1, 0)), found);
    pairs.values = array_set_at(b, diagonal, 1, index_constant(0), found[0]);
    pairs.values = array_set_at(b, pairs.values, 1, index_constant(1), found[1]);
    for (int i = 0; i < 2; i++) {
        given[i] = ir_broadcast(b, found[2 + i], matrix_square_type(b, diagonal), IR_INTS(BATCH));
        given[2 + i] = matrix_indices(b, given[i], ROWS + i);
    }
    pairs.vectors = formula_value(b, "(c, s, i, j) i == j ? c : i < j ? -s : s", given);
    return pairs;
}

/* For matrices of twice `half` rows. */
static struct eigenpairs divide(struct ir_builder *b, struct ir_value *diagonal,
                                struct ir_value *beside, struct index half)
{
    const struct ir_dim batch = diagonal->type->dims[BATCH], n = diagonal->type->dims[1];
    const struct ir_dim two = ir_static_dim(2), h = index_dim(half);
    const struct ir_dim halves[] = {index_dim(index_mul(b, index_of_dim(batch), index_constant(2))),
                                    h};
    struct index last = index_plus(b, half, -1);
    struct ir_value *joint = array_at(b, beside, 1, last), *i = matrix_indices(b, diagonal, 1);
    struct ir_value *joints = matrix_spread(b, joint, diagonal), *torn[2], *ends[2], *basis, *z, *x;
    struct eigenpairs pairs;

    formula_values(b,
                   "(d, e, joint, i, last)"
                   "i == last | i == last + 1 ? d - abs(joint) : d, i == last ? 0 : e",
                   IR_VALUES(diagonal, beside, joints, i, index_value(b, last)), torn);
    for (int k = 0; k < 2; k++)
        torn[k] = ir_reshape(b, torn[k], 2, halves);
    pairs = tridiagonal_eigenpairs(b, torn[0], torn[1]);
    basis = ir_reshape(b, pairs.vectors, 4, (const struct ir_dim[]){batch, two, h, h});

    /* z has each eigenvector's element at the end that touches the other half. */
    ends[0] = array_at(b, element(b, basis, 1, 0), COLUMNS, last);
    ends[1] = element(b, element(b, basis, 1, 1), COLUMNS, 0);
    z = array_concatenate(b, 2, ends, 1, diagonal->type);
    z = FORMULA(b, "(z, joint, i, last) i > last & joint < 0 ? -z : z", z, joints, i,
                index_value(b, last));
    x = ir_reshape(b, pairs.values, 2, diagonal->type->dims);
    pairs = rank_one_eigenpairs(b, x, ir_unary(b, IR_ABS, joint), z);

    x = ir_reshape(b, pairs.vectors, 4, (const struct ir_dim[]){batch, n, two, h});
    x = matrix_product(b, ir_transpose(b, x, IR_INTS(0, 2, 1, 3)), basis);
    x = ir_transpose(b, x, IR_INTS(0, 2, 1, 3));
    pairs.vectors = ir_reshape(b, x, 3, (const struct ir_dim[]){batch, n, n});
    return pairs;
}

struct eigenpairs tridiagonal_eigenpairs(struct ir_builder *b, struct ir_value *diagonal,
                                         struct ir_value *beside)
{
    const struct ir_type *square = matrix_square_type(b, diagonal);
    struct index half = index_steps(b, array_size(diagonal, 1), index_constant(2));
    struct eigenpairs pairs;
    struct ir_dim even;

    half = half.max == 1 ? index_constant(1) : index_narrow(half, 1, half.max);
    even = index_dim(index_mul(b, half, index_constant(2)));
    diagonal = matrix_lengthen(b, diagonal, even, SPARE_DIAGONAL);
    beside = matrix_lengthen(b, beside, even, 0);
    pairs = half.max == 1 ? rotate(b, diagonal, beside) : divide(b, diagonal, beside, half);
    pairs.values = array_crop(b, pairs.values, square->dims);
    pairs.vectors = array_crop(b, pairs.vectors, square->dims);
    return pairs;
}
