/* SPDX-License-Identifier: MIT */
/* gather: a vtpu.gather of one slice for each row of starts, or a window if they are all alike. */
#include "compiler/lower/indexing.h"
#include "compiler/lower/lowerings.h"

static struct ir_dim slice_dim(const struct indexing *indexing, const struct ir_type *result,
                               int dimension)
{
    int in_slices = indexing->window_in_slices[dimension];

    return in_slices < 0 ? ir_static_dim(1) : result->dims[in_slices];
}

/* How far a slice may start into the operand's dimension. */
static struct index room(struct ir_builder *b, const struct indexing *indexing,
                         const struct ir_op *op, int dimension)
{
    struct ir_dim slice = slice_dim(indexing, op->results[0]->type, dimension);

    return index_sub(b, array_size(op->operands[0], dimension), index_of_dim(slice));
}

static struct ir_value *gather_one_slice(struct ir_builder *b, const struct indexing *indexing,
                                         const struct ir_op *op)
{
    const struct ir_type *type = op->results[0]->type;
    struct ir_window window;

    window_begin(&window, indexing->operand_rank);
    for (int d = 0; d < type->rank; d++)
        window_append(&window, type->dims[d], -1, index_constant(0));
    for (int d = 0; d < indexing->operand_rank; d++) {
        struct index start = indexing_only_start(b, indexing, d);
        int in_slices = indexing->window_in_slices[d];

        window.starts[d] = index_offset(index_clamp(b, start, room(b, indexing, op, d)));
        if (in_slices >= 0) {
            window.dims[in_slices] = d;
            window.steps[in_slices].constant = 1;
        }
    }
    return ir_window(b, op->operands[0], &window);
}

static struct ir_value *gather_rows(struct ir_builder *b, const struct indexing *indexing,
                                    const struct ir_op *op)
{
    const struct ir_type *type = op->results[0]->type;
    struct lookup lookup = {0};

    for (int j = 0; j < type->rank; j++)
        lookup.moves[j] = -1;
    for (int d = 0; d < indexing->operand_rank; d++) {
        const int in_slices = indexing->window_in_slices[d];

        if (in_slices >= 0) {
            lookup.moves[in_slices] = d;
            lookup.in_window[in_slices] = true;
        } else if (indexing->batching_row[d] >= 0) {
            lookup.moves[indexing->row_in_slices[indexing->batching_row[d]]] = d;
        }
        if (indexing->start_component[d] >= 0) {
            lookup.indices[lookup.count] = indexing_starts(b, indexing, d);
            lookup.indexed[lookup.count++] = d;
        }
    }
    return lookup_build(b, op->operands[0], &lookup, type);
}

void lower_gather(struct ir_builder *b, struct ir_op *op)
{
    struct indexing indexing;
    struct ir_value *result;
    bool moves = false;

    indexing_of(&indexing, op);
    for (int d = 0; d < indexing.operand_rank; d++)
        moves |= indexing_moves(&indexing, d);
    /* A collapsed dimension's slices may have size 0, and then there may be nothing to read. */
    if (ir_element_count(op->operands[0]->type) == 0)
        result = ir_zeros(b, op->results[0]->type);
    else if (!moves || indexing_has_one_row(&indexing))
        result = gather_one_slice(b, &indexing, op);
    else
        result = gather_rows(b, &indexing, op);
    ir_replace_op(op, &result);
}
