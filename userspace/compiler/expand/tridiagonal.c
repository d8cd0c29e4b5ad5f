/* SPDX-License-Identifier: MIT */
/*
 * Cuppen's divide and conquer. A tridiagonal matrix is two halves, plus a matrix of rank one that
 * holds the element which joins them. In the basis of the halves' eigenvectors it is therefore a
 * diagonal matrix plus one of rank one, which secular.c solves.
 *
 * The halves of a batch are one batch of twice as many, so each level of the recursion is written
 * once, and works on all of its matrices together. It ends at leaves that the algebra unit
 * solves more quickly by rotations.
 */
#include "compiler/expand/tridiagonal.h"

#include "compiler/expand/routines.h"

static struct ir_value *element(struct ir_builder *b, struct ir_value *x, int dimension, int i)
{
    return array_at(b, x, dimension, index_constant(i));
}

static struct eigenpairs conquer(struct ir_builder *b, struct ir_value *diagonal,
                                 struct ir_value *beside)
{
    struct ir_value *vectors = ir_undefined(b, matrix_square_type(b, diagonal));
    struct ir_algebra call = {VTPU_AOP_DIAGONALIZE, 0, 2, {vectors, diagonal, beside}};

    routine_run(b, &call);
    return (struct eigenpairs){call.matrices[1], call.matrices[0]};
}

/* For matrices of twice `half` rows. */
static struct eigenpairs divide(struct ir_builder *b, struct ir_value *diagonal,
                                struct ir_value *beside, struct index half,
                                enum vtpu_type precision)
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
    pairs = tridiagonal_eigenpairs(b, torn[0], torn[1], VTPU_F64);
    basis = ir_reshape(b, pairs.vectors, 4, (const struct ir_dim[]){batch, two, h, h});

    /* z has each eigenvector's element at the end that touches the other half. */
    ends[0] = array_at(b, element(b, basis, 1, 0), COLUMNS, last);
    ends[1] = element(b, element(b, basis, 1, 1), COLUMNS, 0);
    z = array_concatenate(b, 2, ends, 1, diagonal->type);
    z = FORMULA(b, "(z, joint, i, last) i > last & joint < 0 ? -z : z", z, joints, i,
                index_value(b, last));
    x = ir_reshape(b, pairs.values, 2, diagonal->type->dims);
    pairs = rank_one_eigenpairs(b, x, ir_unary(b, IR_ABS, joint), z);

    x = ir_convert(b, pairs.vectors, precision);
    x = ir_reshape(b, x, 4, (const struct ir_dim[]){batch, n, two, h});
    basis = ir_convert(b, basis, precision);
    x = ir_dot(b, x, basis,
               (struct ir_dot_dims){IR_INTS(0, 2), IR_INTS(0, 1), IR_INTS(3), IR_INTS(2)},
               precision);
    x = ir_transpose(b, x, IR_INTS(0, 2, 1, 3));
    pairs.vectors = ir_reshape(b, x, 3, (const struct ir_dim[]){batch, n, n});
    return pairs;
}

struct eigenpairs tridiagonal_eigenpairs(struct ir_builder *b, struct ir_value *diagonal,
                                         struct ir_value *beside, enum vtpu_type precision)
{
    const struct ir_type *square = matrix_square_type(b, diagonal);
    struct index n = array_size(diagonal, 1);

    if (n.max <= TRIDIAGONAL_LEAF)
        return conquer(b, diagonal, beside);

    struct index half = index_steps(b, n, index_constant(2));
    struct ir_dim padded = index_dim(index_mul(b, half, index_constant(2)));
    struct eigenpairs pairs;

    diagonal = matrix_lengthen(b, diagonal, padded, SPARE_DIAGONAL);
    beside = matrix_lengthen(b, beside, padded, 0);
    pairs = divide(b, diagonal, beside, index_narrow(half, 1, half.max), precision);
    pairs.values = array_crop(b, pairs.values, square->dims);
    pairs.vectors = array_crop(b, pairs.vectors, square->dims);
    return pairs;
}
