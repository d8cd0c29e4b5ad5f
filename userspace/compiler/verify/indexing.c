/* SPDX-License-Identifier: MIT */
/* The rules of gather and scatter, which are the same under different names. */
#include "compiler/verify/checks.h"

/* The gather's result, or the scatter's updates. */
struct slices {
    struct shape shape; /* Any size in the window's dimensions. */
    /* The operand's dimension for each window dimension, and -1 for the others. */
    int operand_dim[2 * IR_MAX_RANK];
    /* The operand's dimensions that no window dimension stands for, a bit each. */
    uint64_t dropped;
};

static struct ir_ints expect_sorted(const struct ir_op *op, enum ir_attr_key key, int rank,
                                    uint64_t *seen)
{
    struct ir_ints list = expect_dimensions(op, key, rank, seen);

    for (int i = 1; i < list.count; i++)
        REQUIRE(op, list.at[i - 1] < list.at[i], "%s must be sorted", ir_attr_table[key].name);
    return list;
}

/* Returns index_vector_dim. */
static int verify_indices(const struct ir_op *op, const struct ir_indexing_keys *keys,
                          const struct ir_type *indices)
{
    const struct ir_type *x = operand_type(op, 0);
    int vector_dim = expect_dimension(op, IR_ATTR_INDEX_VECTOR_DIM, indices->rank + 1);
    uint64_t mapped = 0;
    struct ir_ints batching = expect_sorted(op, keys->operand_batching, x->rank, &mapped);
    struct ir_ints map = expect_dimensions(op, keys->start_map, x->rank, &mapped);
    struct ir_ints partners = expect_count(op, keys->indices_batching, batching.count);
    struct ir_dim length =
        vector_dim < indices->rank ? indices->dims[vector_dim] : ir_static_dim(1);

    REQUIRE(op, ir_element_is(indices->element, IR_TYPES_INTEGER),
            "the indices are %s, expected integers", type_text(op, indices));
    REQUIRE(op, !length.size && length.bound == map.count,
            "%s has %d numbers, which is not the length of an index in %s",
            ir_attr_table[keys->start_map].name, map.count, type_text(op, indices));
    expect_dimensions(op, keys->indices_batching, indices->rank,
                      &(uint64_t){UINT64_C(1) << vector_dim});
    for (int i = 0; i < batching.count; i++)
        REQUIRE(op, dims_agree(x->dims[batching.at[i]], indices->dims[partners.at[i]]),
                "batching dimension %" PRId64 " of %s differs from dimension %" PRId64 " of %s",
                batching.at[i], type_text(op, x), partners.at[i], type_text(op, indices));
    return vector_dim;
}

static struct slices verify_indexing(const struct ir_op *op, const struct ir_indexing_keys *keys,
                                     const struct ir_type *indices)
{
    int rank = operand_type(op, 0)->rank;
    int vector_dim = verify_indices(op, keys, indices);
    struct slices slices = {0};
    int dropped = expect_sorted(op, keys->operand_batching, rank, &slices.dropped).count;
    uint64_t in_window = 0;

    dropped += expect_sorted(op, keys->collapsed, rank, &slices.dropped).count;
    expect_count(op, keys->window, rank - dropped);
    slices.shape = any_shape(op, rank - dropped + indices->rank - (vector_dim < indices->rank));
    expect_sorted(op, keys->window, slices.shape.rank, &in_window);
    for (int d = 0, from_operand = 0, from_indices = 0; d < slices.shape.rank; d++) {
        if (in_window >> d & 1) {
            while (slices.dropped >> from_operand & 1)
                from_operand++;
            slices.operand_dim[d] = from_operand++;
        } else {
            from_indices += from_indices == vector_dim;
            slices.operand_dim[d] = -1;
            slices.shape.dims[d] = indices->dims[from_indices++];
        }
    }
    return slices;
}

void verify_gather(const struct ir_op *op)
{
    const struct ir_type *x = operand_type(op, 0);
    struct slices slices = verify_indexing(op, ir_indexing_keys(op), operand_type(op, 1));

    if (op->code == IR_DYNAMIC_GATHER) {
        expect_index_vector(op, 2, x->rank, false);
        expect_result(op, 0, x->element, &slices.shape);
        return;
    }

    struct ir_ints sizes = expect_count(op, IR_ATTR_SLICE_SIZES, x->rank);

    for (int d = 0; d < x->rank; d++) {
        REQUIRE(op,
                sizes.at[d] >= 0 &&
                    (x->dims[d].bound == IR_UNBOUNDED || sizes.at[d] <= x->dims[d].bound),
                "a slice of %" PRId64 " does not fit in dimension %d of %s", sizes.at[d], d,
                type_text(op, x));
        REQUIRE(op, sizes.at[d] <= 1 || !(slices.dropped >> d & 1),
                "dimension %d is collapsed or batching, so its slice cannot be of %" PRId64, d,
                sizes.at[d]);
    }
    for (int d = 0; d < slices.shape.rank; d++) {
        if (slices.operand_dim[d] >= 0)
            slices.shape.dims[d] = ir_static_dim(sizes.at[slices.operand_dim[d]]);
    }
    expect_result(op, 0, x->element, &slices.shape);
}

void verify_scatter(const struct ir_op *op)
{
    int count = op->result_count;

    REQUIRE(op, count > 0 && op->operand_count == 2 * count + 1,
            "expected an input and an update for each of its %d results, and the indices", count);

    const struct ir_region *region = expect_reducer(op, 0, count);
    struct slices slices = verify_indexing(op, ir_indexing_keys(op), operand_type(op, count));
    struct shape shape = shape_of(operand_type(op, 0));

    for (int i = 0; i < count; i++) {
        enum vtpu_type element = operand_type(op, i)->element;

        expect_operand(op, i, element, &shape);
        expect_operand(op, count + 1 + i, element, &slices.shape);
        expect_result(op, i, region->arguments[i]->type->element, &shape);
    }
    for (int d = 0; d < slices.shape.rank; d++) {
        struct ir_dim window = slices.shape.dims[d];
        struct ir_dim room =
            slices.operand_dim[d] < 0 ? ANY_DIM : shape.dims[slices.operand_dim[d]];

        REQUIRE(op, window.size || room.bound == IR_UNBOUNDED || window.bound <= room.bound,
                "dimension %d of the updates does not fit in dimension %d of the inputs", d,
                slices.operand_dim[d]);
    }
}
