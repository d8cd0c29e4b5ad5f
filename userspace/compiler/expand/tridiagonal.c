/* SPDX-License-Identifier: MIT */
/*
 * Cuppen's divide and conquer. A tridiagonal matrix is two halves, plus a matrix of rank one that
 * holds the element which joins them. In the basis of the halves' eigenvectors it is therefore a
 * diagonal matrix plus one of rank one, which secular.c solves.
 *
 * The halves of a batch are one batch of twice as many, so each level of the recursion is written
 * once, and works on all of its matrices together. It ends at leaves of a few rows, which Jacobi's
 * rotations solve more quickly.
 */
#include "compiler/expand/tridiagonal.h"

#define LEAF 4
/* A leaf takes about five sweeps of rotations, so this only bounds the time. */
#define MOST_SWEEPS 30

static struct ir_value *element(struct ir_builder *b, struct ir_value *x, int dimension, int i)
{
    return array_at(b, x, dimension, index_constant(i));
}

/* ---- Leaves ---- */

/* Each element is an array over the batch. Of `a`, only those on and above the diagonal are used.
 */
struct leaf {
    int n;
    struct ir_value *a[LEAF][LEAF], *vectors[LEAF][LEAF];
};

/* Copies a leaf's elements to a list, or from it, and gives their number. */
static int list_leaf(struct leaf *leaf, struct ir_value **list, bool from_list)
{
    int count = 0;

    for (int i = 0; i < leaf->n; i++) {
        for (int j = 0; j < 2 * leaf->n - i; j++, count++) {
            struct ir_value **x = j < leaf->n ? &leaf->vectors[i][j] : &leaf->a[i][i + j - leaf->n];

            if (from_list)
                *x = list[count];
            list[count] = *x;
        }
    }
    return count;
}

static struct ir_value **shared(struct leaf *leaf, int i, int j)
{
    return i < j ? &leaf->a[i][j] : &leaf->a[j][i];
}

static struct ir_value *is_negligible(struct ir_builder *b, const struct leaf *leaf, int p, int q)
{
    return FORMULA(b,
                   "(x, first, second) abs(x) <= 0x1p-56 * (abs(first) + abs(second)) + 0x1p-100",
                   leaf->a[p][q], leaf->a[p][p], leaf->a[q][q]);
}

static void turn(struct ir_builder *b, struct ir_value *const *rotation, struct ir_value **x,
                 struct ir_value **y)
{
    struct ir_value *turned[2];

    formula_values(b, "(x, y, c, s) c * x - s * y, s * x + c * y",
                   IR_VALUES(*x, *y, rotation[0], rotation[1]), turned);
    *x = turned[0];
    *y = turned[1];
}

/* Makes 0 of the element that rows p and q share. */
static void rotate(struct ir_builder *b, struct leaf *leaf, int p, int q)
{
    struct ir_value *skip = is_negligible(b, leaf, p, q), *found[4];

    formula_values(
        b,
        "(first, second, x, skip) cotangent = 0.5 * (second - first) / x;"
        "t = copysign(1 / (abs(cotangent) + sqrt(1 + cotangent * cotangent)), cotangent);"
        "t = skip ? 0 : t; c = 1 / sqrt(1 + t * t);"
        "c, t * c, first - t * x, second + t * x",
        IR_VALUES(leaf->a[p][p], leaf->a[q][q], leaf->a[p][q], skip), found);
    leaf->a[p][p] = found[2];
    leaf->a[q][q] = found[3];
    leaf->a[p][q] = ir_zeros(b, found[0]->type);
    for (int i = 0; i < leaf->n; i++) {
        turn(b, found, &leaf->vectors[p][i], &leaf->vectors[q][i]);
        if (i != p && i != q)
            turn(b, found, shared(leaf, p, i), shared(leaf, q, i));
    }
}

/* Jacobi's method, for a leaf of two rows or more. */
static void diagonalize(struct ir_builder *b, struct leaf *leaf)
{
    struct ir_value *list[1 + 2 * LEAF * LEAF] = {ir_index(b, MOST_SWEEPS)}, **now, *done = NULL;

    now = ir_while_begin(b, 1 + list_leaf(leaf, list + 1, false), list);
    list_leaf(leaf, now + 1, true);
    for (int p = 0; p < leaf->n; p++)
        for (int q = p + 1; q < leaf->n; q++)
            done =
                done ? ir_and(b, done, is_negligible(b, leaf, p, q)) : is_negligible(b, leaf, p, q);
    done = ir_reduce(b, IR_AND, done, ir_scalar_int(b, VTPU_PRED, 1), IR_INTS(BATCH));
    now = ir_while_body(b, FORMULA(b, "(done, sweeps) ~done & sweeps > 0", done, now[0]));
    list_leaf(leaf, now + 1, true);
    for (int p = 0; p < leaf->n; p++)
        for (int q = p + 1; q < leaf->n; q++)
            rotate(b, leaf, p, q);
    list[0] = FORMULA(b, "(sweeps) sweeps - 1", now[0]);
    list_leaf(leaf, list + 1, false);
    list_leaf(leaf, ir_while_end(b, list) + 1, true);
}

/* For matrices whose size is static, and at most LEAF. */
static struct eigenpairs conquer(struct ir_builder *b, struct ir_value *diagonal,
                                 struct ir_value *beside)
{
    const struct ir_type *each = ir_tensor_type(b->module, VTPU_F64, 1, diagonal->type->dims);
    struct leaf leaf = {(int)diagonal->type->dims[1].bound};
    struct eigenpairs pairs = {diagonal, ir_undefined(b, matrix_square_type(b, diagonal))};

    for (int i = 0; i < leaf.n; i++) {
        for (int j = 0; j < leaf.n; j++)
            leaf.vectors[i][j] = ir_splat(b, ir_real_like(b, diagonal, i == j), each);
        leaf.a[i][i] = element(b, diagonal, 1, i);
        for (int j = i + 1; j < leaf.n; j++)
            leaf.a[i][j] = j == i + 1 ? element(b, beside, 1, i) : ir_zeros(b, each);
    }
    if (leaf.n > 1)
        diagonalize(b, &leaf);
    for (int i = 0; i < leaf.n; i++) {
        pairs.values = array_set_at(b, pairs.values, 1, index_constant(i), leaf.a[i][i]);
        for (int j = 0; j < leaf.n; j++)
            pairs.vectors = matrix_set_element(b, pairs.vectors, index_constant(i),
                                               index_constant(j), leaf.vectors[i][j]);
    }
    return pairs;
}

/* ---- The recursion ---- */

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
    struct index n = array_size(diagonal, 1), half = index_steps(b, n, index_constant(2));
    bool is_leaf = n.max <= LEAF;
    struct ir_dim padded =
        is_leaf ? ir_static_dim(n.max) : index_dim(index_mul(b, half, index_constant(2)));
    struct eigenpairs pairs;

    diagonal = matrix_lengthen(b, diagonal, padded, SPARE_DIAGONAL);
    beside = matrix_lengthen(b, beside, padded, 0);
    pairs = is_leaf ? conquer(b, diagonal, beside)
                    : divide(b, diagonal, beside, index_narrow(half, 1, half.max));
    pairs.values = array_crop(b, pairs.values, square->dims);
    pairs.vectors = array_crop(b, pairs.vectors, square->dims);
    return pairs;
}
