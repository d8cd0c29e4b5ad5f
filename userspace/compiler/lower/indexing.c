/* SPDX-License-Identifier: MIT */
/* Decoding the dimension numbers of gather and scatter, and reading their start indices. */
#include "compiler/lower/indexing.h"

/* A batch with fewer elements is not worth an instruction of its own. */
#define SMALLEST_BATCH 256

void indexing_of(struct indexing *indexing, const struct ir_op *op)
{
    const struct ir_indexing_keys *keys = ir_indexing_keys(op);
    struct ir_ints window = ir_ints(op, keys->window);
    int in_slices = 0, windows = 0;

    indexing->indices = op->operands[op->result_count];
    indexing->vector_dimension = (int)ir_int(op, IR_ATTR_INDEX_VECTOR_DIM);
    indexing->row_rank = 0;
    for (int d = 0; d < indexing->indices->type->rank; d++) {
        if (d == indexing->vector_dimension)
            continue;
        while (ir_ints_find(window, in_slices) >= 0)
            in_slices++;
        indexing->row_in_slices[indexing->row_rank] = in_slices++;
        indexing->row_in_indices[indexing->row_rank++] = d;
    }

    indexing->operand_rank = op->operands[0]->type->rank;
    for (int d = 0; d < indexing->operand_rank; d++) {
        int batching = ir_ints_find(ir_ints(op, keys->operand_batching), d);
        bool collapsed = batching >= 0 || ir_ints_find(ir_ints(op, keys->collapsed), d) >= 0;

        indexing->window_in_slices[d] = collapsed ? -1 : (int)window.at[windows++];
        indexing->start_component[d] = ir_ints_find(ir_ints(op, keys->start_map), d);
        indexing->batching_row[d] = -1;
        if (batching >= 0) {
            int in_indices = (int)ir_ints(op, keys->indices_batching).at[batching];

            indexing->batching_row[d] = in_indices - (in_indices > indexing->vector_dimension);
        }
    }
}

static struct ir_value *count_along(struct ir_builder *b, int rank, const struct ir_dim *dims,
                                    int dimension)
{
    enum vtpu_type element = dims[dimension].bound <= INT32_MAX ? VTPU_S32 : VTPU_S64;

    return ir_iota(b, ir_tensor_type(b->module, element, rank, dims), dimension);
}

/*
 * Whether the window takes a whole array of that type in order, once its dimension `extra` is left
 * out. If `is_base`, the array has that dimension too, and the window may be anywhere along it.
 */
static bool is_whole_but_for(const struct ir_window *window, const struct ir_type *type, int extra,
                             bool is_base)
{
    if (type->rank != window->rank - !is_base)
        return false;
    for (int j = 0; j < window->rank; j++) {
        const int d = j - (!is_base && j > extra);

        if (j == extra && !is_base)
            continue;
        if (window->dims[j] != d || window->steps[j].value || window->steps[j].constant != 1 ||
            window->starts[d].value)
            return false;
        if (j != extra &&
            (window->starts[d].constant || !ir_same_dim(window->sizes[j], type->dims[d])))
            return false;
    }
    return true;
}

/*
 * One entry of each index vector. Frameworks stack these from arrays of the row dimensions, which
 * are used as they were, so that the stack need never be made.
 */
static struct ir_value *component_of(struct ir_builder *b, struct ir_value *indices, int dimension,
                                     int64_t component)
{
    struct ir_window window;

    while (ir_defined_by(indices, IR_UPDATE)) {
        ir_window_of(&window, indices->op);
        if (!is_whole_but_for(&window, indices->type, dimension, true) ||
            window.sizes[dimension].size)
            break;

        const int64_t within = component - window.starts[dimension].constant;
        const bool is_updated = within >= 0 && within < window.sizes[dimension].bound;

        indices = indices->op->operands[is_updated];
        component = is_updated ? within : component;
    }
    if (ir_defined_by(indices, IR_WINDOW) && indices->type->dims[dimension].bound == 1) {
        ir_window_of(&window, indices->op);
        if (is_whole_but_for(&window, indices->op->operands[0]->type, dimension, false))
            return indices->op->operands[0];
    }
    return array_at(b, indices, dimension, index_constant(component));
}

struct ir_value *indexing_starts(struct ir_builder *b, const struct indexing *indexing,
                                 int dimension)
{
    struct ir_value *starts = indexing->indices;
    enum vtpu_type element = starts->type->element;
    int component = indexing->start_component[dimension];

    if (component < 0) {
        struct ir_dim rows[IR_MAX_RANK];

        for (int r = 0; r < indexing->row_rank; r++)
            rows[r] = starts->type->dims[indexing->row_in_indices[r]];
        return count_along(b, indexing->row_rank, rows, indexing->batching_row[dimension]);
    }
    if (indexing->vector_dimension < starts->type->rank)
        starts = component_of(b, starts, indexing->vector_dimension, component);
    if (element == VTPU_U64)
        return ir_convert(b, ir_min(b, starts, ir_int_like(b, starts, INT64_MAX)), VTPU_S64);
    return ir_element_bytes(element) < 4 ? ir_convert(b, starts, VTPU_S32) : starts;
}

struct index indexing_only_start(struct ir_builder *b, const struct indexing *indexing,
                                 int dimension)
{
    struct ir_value *indices = indexing->indices;
    const struct ir_dense *constant = ir_constant_of(indices);
    int component = indexing->start_component[dimension];
    struct ir_window element;

    if (component < 0)
        return index_constant(0);
    if (constant)
        return index_of_scalar(b, ir_int_like(b, indices, ir_dense_int(constant, component)));
    window_begin(&element, indices->type->rank);
    if (indexing->vector_dimension < indices->type->rank)
        element.starts[indexing->vector_dimension].constant = component;
    return index_of_scalar(b, ir_window(b, indices, &element));
}

bool indexing_has_one_row(const struct indexing *indexing)
{
    for (int r = 0; r < indexing->row_rank; r++)
        if (!ir_same_dim(indexing->indices->type->dims[indexing->row_in_indices[r]],
                         ir_static_dim(1)))
            return false;
    return true;
}

struct ir_value *lookup_build(struct ir_builder *b, struct ir_value *x, struct lookup *lookup,
                              const struct ir_type *type)
{
    struct ir_dim grid[IR_MAX_RANK];
    int64_t rows[IR_MAX_RANK], elements = 1;
    int rank = 0, batches = 0;

    for (int j = 0; j < type->rank; j++) {
        if (!lookup->in_window[j]) {
            batches += batches == rank && lookup->moves[j] >= 0;
            grid[rank] = type->dims[j];
            rows[rank++] = j;
        }
        if (lookup->in_window[j] || batches < rank)
            elements *= type->dims[j].bound;
    }
    while (batches > 0 && elements < SMALLEST_BATCH)
        elements *= grid[--batches].bound;
    /* A gather must have an index. */
    for (int r = lookup->count ? batches : 0; r < rank; r++) {
        if (lookup->moves[rows[r]] < 0)
            continue;
        lookup->indices[lookup->count] = count_along(b, rank, grid, r);
        lookup->indexed[lookup->count++] = lookup->moves[rows[r]];
        lookup->moves[rows[r]] = -1;
    }
    return ir_gather(b, x, lookup->indices, (struct ir_ints){lookup->count, lookup->indexed},
                     lookup->moves, (struct ir_ints){rank, rows}, type);
}
