/* SPDX-License-Identifier: MIT */
/*
 * scatter. One slice is an update. Many become rows for a vtpu.scatter if the chip has their
 * combiner or they never overlap, and otherwise for a loop.
 *
 * A slice that is partly outside the operand is dropped whole, as XLA drops it. The specification
 * would apply the part that is inside, but JAX's gradients rely on what XLA does.
 */
#include "compiler/lower/indexing.h"
#include "compiler/lower/lowerings.h"

#include <string.h>

#define OVERWRITE IR_OPCODE_COUNT

struct scatter {
    struct indexing indexing;
    struct ir_region *region;
    int count;
    struct ir_value **targets, **updates; /* Both in the region's types. */
};

/* The updates as [rows, slice...], and where each row goes. */
struct rows {
    struct ir_dim count;
    int start_count;
    struct ir_value *starts[IR_MAX_RANK];
    int64_t dims[IR_MAX_RANK];
    struct ir_dim slice[IR_MAX_RANK];
};

static struct ir_value **combine(struct ir_builder *b, const struct scatter *scatter,
                                 struct ir_value **current, struct ir_value **updates)
{
    int count = scatter->count;
    struct ir_value **arguments = IR_NEW(b->module, struct ir_value *, 2 * count);
    struct ir_value **results = IR_NEW(b->module, struct ir_value *, count);

    for (int i = 0; i < count; i++) {
        arguments[i] = current[i];
        arguments[count + i] = updates[i];
    }
    array_apply(b, scatter->region, arguments, results);
    return results;
}

/*
 * A slice that is outside writes back what is at the nearest place inside. Where the operand may be
 * too short to have such a place, the slice is made empty instead.
 */
static void scatter_one_slice(struct ir_builder *b, struct scatter *scatter)
{
    const struct indexing *indexing = &scatter->indexing;
    struct ir_value **current = IR_NEW(b->module, struct ir_value *, scatter->count);
    struct ir_value *update = scatter->updates[0], *inside = NULL;
    struct ir_window place, kept;

    window_begin(&place, indexing->operand_rank);
    window_begin(&kept, update->type->rank);
    for (int d = 0; d < indexing->operand_rank; d++) {
        int in_slices = indexing->window_in_slices[d];
        struct index size = array_size(scatter->targets[0], d);
        struct index length = in_slices < 0 ? index_constant(1) : array_size(update, in_slices);

        /* A window along a dimension that is not indexed starts at 0, and is known to fit. */
        if (in_slices < 0 || indexing_moves(indexing, d)) {
            struct index start = indexing_only_start(b, indexing, d);
            struct index last = index_sub(b, size, length);
            struct index nearest = index_clamp(b, start, last);
            struct ir_value *same = index_pred(b, index_compare(b, IR_EQ, start, nearest));

            inside = inside ? ir_and(b, inside, same) : same;
            place.starts[d] = index_offset(nearest);
            length = index_mul(b, length, index_compare(b, IR_GE, last, index_constant(0)));
        }
        if (length.max == 0)
            return;
        if (in_slices < 0 && index_is(length, 1))
            continue;
        window_append(&place, index_dim(length), d, index_constant(1));
        window_append(&kept, index_dim(length), in_slices, index_constant(1));
    }
    for (int i = 0; i < scatter->count; i++) {
        current[i] = ir_window(b, scatter->targets[i], &place);
        scatter->updates[i] = ir_window(b, scatter->updates[i], &kept);
    }

    struct ir_value **combined = combine(b, scatter, current, scatter->updates);

    for (int i = 0; i < scatter->count; i++) {
        struct ir_value *slice =
            inside ? ir_select(b, inside, combined[i], current[i]) : combined[i];

        scatter->targets[i] = ir_update(b, scatter->targets[i], slice, &place);
    }
}

/* The shape of the updates' row dimensions. */
static const struct ir_type *row_grid(struct ir_builder *b, const struct scatter *scatter)
{
    const struct indexing *indexing = &scatter->indexing;
    struct ir_dim grid[IR_MAX_RANK];

    for (int r = 0; r < indexing->row_rank; r++)
        grid[r] = scatter->updates[0]->type->dims[indexing->row_in_slices[r]];
    return ir_tensor_type(b->module, VTPU_S64, indexing->row_rank, grid);
}

/* Reshapes the updates to [rows, slice...]. */
static void arrange_updates(struct ir_builder *b, struct scatter *scatter, const struct rows *rows)
{
    const struct indexing *indexing = &scatter->indexing;
    struct ir_dim shape[IR_MAX_RANK] = {rows->count};
    int64_t order[IR_MAX_RANK];
    int rank = 0;

    for (int r = 0; r < indexing->row_rank; r++)
        order[rank++] = indexing->row_in_slices[r];
    for (int d = 0; d < indexing->operand_rank; d++) {
        shape[d + 1] = rows->slice[d];
        if (indexing->window_in_slices[d] >= 0)
            order[rank++] = indexing->window_in_slices[d];
    }
    for (int i = 0; i < scatter->count; i++) {
        struct ir_value *ordered =
            ir_transpose(b, scatter->updates[i], (struct ir_ints){rank, order});

        scatter->updates[i] = ir_reshape(b, ordered, indexing->operand_rank + 1, shape);
    }
}

static void make_rows(struct ir_builder *b, struct scatter *scatter, struct rows *rows)
{
    const struct indexing *indexing = &scatter->indexing;
    const struct ir_type *grid = row_grid(b, scatter);
    int64_t leading[IR_MAX_RANK];

    for (int r = 0; r < indexing->row_rank; r++)
        leading[r] = r;
    rows->count = index_dim(index_product(b, grid->rank, grid->dims));
    rows->start_count = 0;
    for (int d = 0; d < indexing->operand_rank; d++) {
        const struct index size = array_size(scatter->targets[0], d);
        int in_slices = indexing->window_in_slices[d];
        struct ir_value *start;

        rows->slice[d] =
            in_slices < 0 ? ir_static_dim(1) : scatter->updates[0]->type->dims[in_slices];
        if (indexing_moves(indexing, d))
            start = ir_broadcast(b, indexing_starts(b, indexing, d), grid,
                                 (struct ir_ints){indexing->row_rank, leading});
        else if (in_slices < 0 && size.min == 0)
            start = ir_zeros(b, grid); /* Even 0 may be out of range. */
        else
            continue;
        /* One that wraps was out of range, and stays so. */
        if (start->type->element == VTPU_U32)
            start = ir_convert(b, start, size.max <= INT32_MAX ? VTPU_S32 : VTPU_S64);
        rows->starts[rows->start_count] = ir_reshape(b, start, 1, &rows->count);
        rows->dims[rows->start_count++] = d;
    }
    arrange_updates(b, scatter, rows);
}

static void scatter_rows(struct ir_builder *b, struct scatter *scatter, const struct rows *rows,
                         enum ir_opcode combiner)
{
    for (int i = 0; i < scatter->count; i++)
        scatter->targets[i] =
            ir_row_scatter(b, scatter->targets[i], scatter->updates[i], rows->starts,
                           (struct ir_ints){rows->start_count, rows->dims}, combiner);
}

/* Rows that never overlap can all be read, combined and written back at once. */
static void scatter_unique_rows(struct ir_builder *b, struct scatter *scatter, struct rows *rows)
{
    struct ir_value **current = IR_NEW(b->module, struct ir_value *, scatter->count);

    for (int i = 0; i < scatter->count; i++)
        current[i] = ir_row_gather(b, scatter->targets[i], rows->starts,
                                   (struct ir_ints){rows->start_count, rows->dims}, rows->slice);
    scatter->updates = combine(b, scatter, current, scatter->updates);
    scatter_rows(b, scatter, rows, OVERWRITE);
}

/* A row that is outside writes back what is at the nearest place inside. */
static void scatter_rows_in_loop(struct ir_builder *b, struct scatter *scatter,
                                 const struct rows *rows, struct index has_elements)
{
    int count = scatter->count;
    struct ir_value **current = IR_NEW(b->module, struct ir_value *, count);
    struct index trips = index_mul(b, index_of_dim(rows->count), has_elements);
    struct counted_loop loop = loop_begin(b, trips, count, scatter->targets);
    struct ir_value *inside = ir_scalar_int(b, VTPU_PRED, 1);
    struct ir_window place;

    ir_window_whole(&place, scatter->targets[0]->type);
    memcpy(place.sizes, rows->slice, (size_t)place.rank * sizeof(*place.sizes));
    for (int k = 0; k < rows->start_count; k++) {
        const int d = (int)rows->dims[k];
        struct index start = index_of_scalar(b, array_at(b, rows->starts[k], 0, loop.counter));
        struct index last =
            index_sub(b, array_size(loop.values[0], d), index_of_dim(rows->slice[d]));
        struct index nearest = index_clamp(b, start, last);

        inside = ir_and(b, inside, index_pred(b, index_compare(b, IR_EQ, start, nearest)));
        place.starts[d] = index_offset(nearest);
    }
    for (int i = 0; i < count; i++) {
        current[i] = ir_window(b, loop.values[i], &place);
        scatter->updates[i] = array_at(b, scatter->updates[i], 0, loop.counter);
    }

    struct ir_value **combined = combine(b, scatter, current, scatter->updates);

    for (int i = 0; i < count; i++)
        loop.values[i] =
            ir_update(b, loop.values[i], ir_select(b, inside, combined[i], current[i]), &place);
    scatter->targets = loop_end(b, &loop);
}

/* Whether vtpu.scatter can do what the region does, and with which combiner. */
static bool find_combiner(struct ir_builder *b, struct scatter *scatter, enum ir_opcode *out)
{
    const struct ir_region *region = scatter->region;
    struct ir_value *const *returned = region->last->operands;
    enum vtpu_type element = returned[0]->type->element;
    bool overwrites = true;

    for (int i = 0; i < scatter->count; i++)
        overwrites &= returned[i] == region->arguments[scatter->count + i];
    *out = overwrites ? OVERWRITE : ir_region_combiner(region);
    switch (*out) {
    case IR_SUBTRACT:
        if (returned[0]->op->operands[0] != region->arguments[0])
            return false;
        scatter->updates[0] = ir_unary(b, IR_NEGATE, scatter->updates[0]);
        *out = IR_ADD;
        return true;
    case IR_ADD:
    case IR_AND:
    case IR_OR:
        return true;
    case IR_MULTIPLY:
    case IR_MINIMUM:
    case IR_MAXIMUM:
        /* Complex values are scattered as their two parts, which these would mix. */
        return ir_element_is(element, IR_TYPES_REAL);
    default:
        return overwrites;
    }
}

static void scatter_many_slices(struct ir_builder *b, struct scatter *scatter, bool unique)
{
    const struct ir_type *type = scatter->targets[0]->type;
    struct index elements = index_product(b, type->rank, type->dims);
    struct index has_elements = index_compare(b, IR_GT, elements, index_constant(0));
    enum ir_opcode combiner;
    struct rows rows;

    make_rows(b, scatter, &rows);
    if (rows.start_count > 0 && find_combiner(b, scatter, &combiner))
        scatter_rows(b, scatter, &rows, combiner);
    else if (rows.start_count > 0 && unique && index_is(has_elements, 1))
        scatter_unique_rows(b, scatter, &rows);
    else
        scatter_rows_in_loop(b, scatter, &rows, has_elements);
}

void lower_scatter(struct ir_builder *b, struct ir_op *op)
{
    int count = op->result_count;
    struct scatter scatter = {
        .region = op->regions[0],
        .count = count,
        .targets = IR_NEW(b->module, struct ir_value *, count),
        .updates = IR_NEW(b->module, struct ir_value *, count),
    };

    indexing_of(&scatter.indexing, op);
    for (int i = 0; i < count; i++) {
        enum vtpu_type element = op->results[i]->type->element;

        scatter.targets[i] = ir_convert(b, op->operands[i], element);
        scatter.updates[i] = ir_convert(b, op->operands[count + 1 + i], element);
    }
    if (ir_element_count(scatter.updates[0]->type) != 0) {
        if (indexing_has_one_row(&scatter.indexing))
            scatter_one_slice(b, &scatter);
        else
            scatter_many_slices(b, &scatter, ir_int(op, IR_ATTR_UNIQUE_INDICES) != 0);
    }
    ir_replace_op(op, scatter.targets);
}
