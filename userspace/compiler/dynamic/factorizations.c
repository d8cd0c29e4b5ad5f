/* SPDX-License-Identifier: MIT */
/* The sizes of the custom calls that JAX makes to factor matrices on a TPU. */
#include "compiler/dynamic/rules.h"

#include <string.h>

#include "compiler/ir/custom_calls.h"

/* Gives the matrices' type. Operands that hold the results' shapes tell nothing new, and go. */
static const struct ir_type *begin(struct sizer *s)
{
    s->op->operand_count -= ir_shape_operands(s->op);
    return s->op->operands[0]->type;
}

/* The dimensions of a result that has a vector of that length for each matrix. */
static const struct ir_dim *vectors(struct sizer *s, struct ir_dim length)
{
    const struct ir_type *a = s->op->operands[0]->type;
    struct ir_dim *dims = IR_NEW(s->b->module, struct ir_dim, a->rank);

    memcpy(dims, a->dims, (size_t)a->rank * sizeof(*dims));
    dims[a->rank - 2] = length;
    return dims;
}

static struct ir_dim shorter_side(struct sizer *s, const struct ir_type *a)
{
    struct index rows = sizer_size(s, a->dims[a->rank - 2]);

    return sizer_dim(s, index_min(s->b, rows, sizer_size(s, a->dims[a->rank - 1])));
}

void size_qr(struct sizer *s)
{
    const struct ir_type *a = begin(s);

    sizer_give_each(s, (const struct ir_dim *[]){a->dims, vectors(s, shorter_side(s, a))});
}

void size_lu(struct sizer *s)
{
    const struct ir_type *a = begin(s);
    const struct ir_dim *pivots = vectors(s, shorter_side(s, a));

    sizer_give_each(s,
                    (const struct ir_dim *[]){a->dims, pivots, vectors(s, a->dims[a->rank - 2])});
}

void size_eigh(struct sizer *s)
{
    const struct ir_type *a = begin(s);

    sizer_agree(s, 0, a->rank - 2, 0, a->rank - 1);
    a = s->op->operands[0]->type;
    sizer_give_each(s, (const struct ir_dim *[]){a->dims, vectors(s, a->dims[a->rank - 1])});
}

void size_householder_product(struct sizer *s)
{
    const struct ir_type *a = begin(s);

    for (int d = 0; d < a->rank - 2; d++)
        sizer_agree(s, 0, d, 1, d);

    struct index rows = sizer_operand_size(s, 0, a->rank - 2);
    struct index columns = sizer_operand_size(s, 0, a->rank - 1);
    struct index reflections = sizer_operand_size(s, 1, a->rank - 2);

    SIZER_COMPARE(s, rows, IR_GE, columns, "a matrix has {0} rows, fewer than its {1} columns");
    SIZER_COMPARE(s, reflections, IR_LE, columns, "there are {0} reflections for {1} columns");
    sizer_give(s, s->op->operands[0]->type->dims);
}
