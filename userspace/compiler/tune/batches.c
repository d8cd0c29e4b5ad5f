/* SPDX-License-Identifier: MIT */
/*
 * Kernels go fastest along an array's last dimension. Where that is short, an op is done on
 * transposed batches, and gives a transposed view of its result. The next op's transpose undoes
 * that.
 */
#include "compiler/tune/batches.h"

#include "compiler/tune/costs.h"
#include "compiler/tune/windows.h"

enum {
    SHORTEST_ROW = 32,
    MOST_SMALL_PRODUCTS = 128,
};

struct batcher {
    struct ir_builder *b;
    struct ir_dim count;
    const struct ir_op *op;
    struct ir_value *const *batches;
    bool count_is_last;
};

void batch_add_dimension(struct ir_window *window, struct ir_dim count, int d, int64_t step)
{
    for (int j = window->rank++; j > 0; j--) {
        window->sizes[j] = window->sizes[j - 1];
        window->dims[j] = window->dims[j - 1];
        window->steps[j] = window->steps[j - 1];
    }
    window->sizes[0] = count;
    window->dims[0] = d;
    window->steps[0] = (struct ir_offset){step, NULL};
}

struct ir_value *batch_repeat(struct ir_builder *b, struct ir_dim count, struct ir_value *x)
{
    struct ir_window window;

    ir_window_whole(&window, x->type);
    batch_add_dimension(&window, count, -1, 0);
    return window_take(b, x, &window);
}

/* The same window on each row of a batch. */
static void lift(struct ir_window *window, struct ir_dim count)
{
    for (int d = window->base_rank++; d > 0; d--)
        window->starts[d] = window->starts[d - 1];
    window->starts[0] = (struct ir_offset){0, NULL};
    for (int j = 0; j < window->rank; j++)
        window->dims[j] += window->dims[j] >= 0;
    batch_add_dimension(window, count, 0, 1);
}

/* Moves the first dimension to the end if `by` is 1, and the last to the front if it is -1. */
static struct ir_value *rotate(const struct batcher *t, struct ir_value *x, int by)
{
    struct ir_window window;

    if (!t->count_is_last)
        return x;
    ir_window_whole(&window, x->type);
    for (int j = 0; j < window.rank; j++) {
        window.dims[j] = (j + by + window.rank) % window.rank;
        window.sizes[j] = x->type->dims[window.dims[j]];
    }
    return window_take(t->b, x, &window);
}

/* These two have the count where the op is to have it. */
static const struct ir_type *type_for(const struct batcher *t, const struct ir_type *type)
{
    struct ir_dim dims[IR_MAX_RANK];

    memcpy(dims + !t->count_is_last, type->dims, (size_t)type->rank * sizeof(*dims));
    dims[t->count_is_last ? type->rank : 0] = t->count;
    return ir_tensor_type(t->b->module, type->element, type->rank + 1, dims);
}

static struct ir_value *operand_for(const struct batcher *t, int i)
{
    struct ir_value *x = t->op->operands[i];

    if (ir_defined_by(x, IR_UNDEFINED))
        return ir_undefined(t->b, type_for(t, x->type));
    return rotate(t, t->batches[i] ? t->batches[i] : batch_repeat(t->b, t->count, x), 1);
}

static struct ir_value *gather_boxes(const struct batcher *t, struct ir_window *box)
{
    struct ir_ints starts = ir_ints(t->op, IR_ATTR_STARTS);
    struct ir_value *indices[IR_MAX_RANK];
    struct ir_dim row[IR_MAX_RANK];
    int64_t dims[IR_MAX_RANK];
    int count = 0;

    for (int d = 0, operand = 1; d < box->base_rank; d++) {
        row[d] = ir_static_dim(window_extent(box, d));
        box->starts[d] = (struct ir_offset){0, NULL};
        if (starts.at[d] == 0)
            continue;
        indices[count] = starts.at[d] == IR_DYNAMIC
                             ? operand_for(t, operand++)
                             : batch_repeat(t->b, t->count, ir_index(t->b, starts.at[d]));
        dims[count++] = d;
    }
    lift(box, t->count);
    return ir_window(
        t->b, ir_row_gather(t->b, t->op->operands[0], indices, (struct ir_ints){count, dims}, row),
        box);
}

static struct ir_value *batch_window(const struct batcher *t)
{
    struct ir_window window;

    window_read(&window, t->op);
    for (int i = 1; i < t->op->operand_count; i++)
        if (t->batches[i])
            return gather_boxes(t, &window);
    lift(&window, t->count);
    return window_take(t->b, operand_for(t, 0), &window);
}

static struct ir_value *batch_update(const struct batcher *t)
{
    struct ir_value *base = operand_for(t, 0), *part = operand_for(t, 1);
    struct ir_window place;

    window_read(&place, t->op);
    if (t->count_is_last) {
        place.starts[place.base_rank] = (struct ir_offset){0, NULL};
        place.steps[place.rank] = (struct ir_offset){1, NULL};
        place.dims[place.rank++] = place.base_rank++;
    } else {
        lift(&place, t->count);
    }
    return rotate(t, ir_update(t->b, base, part, &place), -1);
}

/* An attribute's dimensions in a batch, after the batch's own if `with_count`. */
static struct ir_ints shifted(const struct batcher *t, struct ir_ints dims, bool with_count)
{
    int64_t *at = IR_NEW(t->b->module, int64_t, dims.count + 1);

    for (int i = 0; i < dims.count; i++)
        at[with_count + i] = dims.at[i] + 1;
    return (struct ir_ints){dims.count + with_count, at};
}

static struct ir_ints batching_of(const struct ir_op *dot, int side)
{
    return ir_ints(dot, side ? IR_ATTR_RHS_BATCHING_DIMENSIONS : IR_ATTR_LHS_BATCHING_DIMENSIONS);
}

static struct ir_ints summed_of(const struct ir_op *dot, int side)
{
    return ir_ints(dot,
                   side ? IR_ATTR_RHS_CONTRACTING_DIMENSIONS : IR_ATTR_LHS_CONTRACTING_DIMENSIONS);
}

/* If only one side differs between rows, the batch is more rows of that side, which goes first. */
static struct ir_value *batch_dot(const struct batcher *t)
{
    const struct ir_op *op = t->op;
    bool both = !t->batches[0] == !t->batches[1];
    int first = !both && t->batches[1], second = !first;
    struct ir_value *rows = operand_for(t, first);
    struct ir_value *other = both ? operand_for(t, second) : op->operands[second];
    struct ir_dot_dims dims = {
        shifted(t, batching_of(op, first), both),
        both ? shifted(t, batching_of(op, second), true) : batching_of(op, second),
        shifted(t, summed_of(op, first), false),
        both ? shifted(t, summed_of(op, second), false) : summed_of(op, second),
    };
    struct ir_value *product = ir_dot(t->b, rows, other, dims, op->results[0]->type->element);
    int shared = batching_of(op, 0).count, rank = op->results[0]->type->rank;
    int own = op->operands[first]->type->rank - shared - summed_of(op, 0).count;
    int64_t order[IR_MAX_RANK] = {shared};

    if (both)
        return product;
    for (int d = 0; d < rank; d++)
        order[1 + d] = d < shared ? d : 1 + shared + (d - shared + first * own) % (rank - shared);
    return ir_transpose(t->b, product, (struct ir_ints){rank + 1, order});
}

struct ir_value *batch_sum_of_products(struct ir_builder *b, const struct ir_op *dot,
                                       struct ir_value *const *batches)
{
    const struct batcher t = {b};
    struct ir_dot_dims dims = {
        shifted(&t, batching_of(dot, 0), false),
        shifted(&t, batching_of(dot, 1), false),
        shifted(&t, summed_of(dot, 0), true),
        shifted(&t, summed_of(dot, 1), true),
    };

    return ir_dot(b, batches[0], batches[1], dims, dot->results[0]->type->element);
}

static bool is_small_product(const struct ir_op *dot)
{
    enum vtpu_type element = dot->results[0]->type->element;

    return work_of(dot) <= MOST_SMALL_PRODUCTS && ir_element_bytes(element) >= 4 &&
           dot->operands[0]->type->element == element && dot->operands[1]->type->element == element;
}

/* A sum of elementwise products, of the shape [summed..., result..., count]. */
static struct ir_value *batch_small_dot(const struct batcher *t)
{
    const struct ir_type *type = t->op->results[0]->type;
    int summed = summed_of(t->op, 0).count, next = summed + batching_of(t->op, 0).count;
    struct ir_dim dims[IR_MAX_RANK];
    struct ir_value *factors[2];
    int64_t leading[IR_MAX_RANK];

    for (int i = 0; i < summed; i++) {
        dims[i] = t->op->operands[0]->type->dims[summed_of(t->op, 0).at[i]];
        leading[i] = i;
    }
    memcpy(dims + summed, type_for(t, type)->dims, (size_t)(type->rank + 1) * sizeof(*dims));

    const struct ir_type *all =
        ir_tensor_type(t->b->module, type->element, summed + type->rank + 1, dims);

    for (int side = 0; side < 2; side++) {
        int rank = t->op->operands[side]->type->rank;
        int64_t places[IR_MAX_RANK];

        for (int d = 0; d < rank; d++) {
            int in_sum = ir_ints_find(summed_of(t->op, side), d);
            int in_batch = ir_ints_find(batching_of(t->op, side), d);

            places[d] = in_sum >= 0 ? in_sum : in_batch >= 0 ? summed + in_batch : next++;
        }
        places[rank] = all->rank - 1;
        factors[side] =
            ir_broadcast(t->b, operand_for(t, side), all, (struct ir_ints){rank + 1, places});
    }

    struct ir_value *terms = ir_mul(t->b, factors[0], factors[1]);

    return rotate(t,
                  ir_reduce(t->b, IR_ADD, terms, ir_int_like(t->b, terms, 0),
                            (struct ir_ints){summed, leading}),
                  -1);
}

static void batch_by_cloning(const struct batcher *t, struct ir_value **out_results)
{
    const struct ir_op *op = t->op;
    struct ir_value **operands = IR_NEW(op->module, struct ir_value *, op->operand_count);
    const struct ir_type **types = IR_NEW(op->module, const struct ir_type *, op->result_count);
    int arrays = op->code == IR_REDUCE ? op->result_count : op->operand_count;

    for (int i = 0; i < op->operand_count; i++)
        operands[i] = i < arrays ? operand_for(t, i) : op->operands[i];
    for (int i = 0; i < op->result_count; i++)
        types[i] = type_for(t, op->results[i]->type);

    struct ir_op *clone = ir_clone_op(t->b, op, operands, types);

    if (op->code == IR_REDUCE && !t->count_is_last)
        ir_set_ints(clone, IR_ATTR_DIMENSIONS, shifted(t, ir_ints(op, IR_ATTR_DIMENSIONS), false));
    for (int i = 0; i < op->result_count; i++)
        out_results[i] = rotate(t, clone->results[i], -1);
}

static bool has_short_rows(const struct ir_type *type)
{
    int d = type->rank - 1;

    while (d >= 0 && type->dims[d].bound == 1)
        d--;
    return d < 0 || type->dims[d].bound < SHORTEST_ROW;
}

void batch_op(struct ir_builder *b, struct ir_dim count, const struct ir_op *op,
              struct ir_value *const *batches, struct ir_value **out_results)
{
    struct batcher t = {b, count, op, batches};

    if (op->code == IR_WINDOW) {
        *out_results = batch_window(&t);
    } else if (op->code == IR_DOT_GENERAL) {
        t.count_is_last = is_small_product(op);
        *out_results = t.count_is_last ? batch_small_dot(&t) : batch_dot(&t);
    } else {
        t.count_is_last = has_short_rows(op->operands[0]->type);
        if (op->code == IR_UPDATE)
            *out_results = batch_update(&t);
        else
            batch_by_cloning(&t, out_results);
    }
}
