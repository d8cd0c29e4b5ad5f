/* SPDX-License-Identifier: MIT */
/* The builder's ops that move data: windows, updates, gathers, scatters and scans. */
#include "compiler/ir/builder.h"

/* The most operands of a vtpu.update: two arrays, and every start and step. */
#define MAX_OPERANDS (2 + 2 * IR_MAX_RANK)

void ir_window_whole(struct ir_window *window, const struct ir_type *type)
{
    window->base_rank = window->rank = type->rank;
    for (int d = 0; d < IR_MAX_RANK; d++) {
        window->starts[d] = (struct ir_offset){0, NULL};
        window->steps[d] = (struct ir_offset){1, NULL};
        window->dims[d] = d < type->rank ? d : -1;
        window->sizes[d] = d < type->rank ? type->dims[d] : ir_static_dim(1);
    }
}

static void decode(struct ir_offset *offsets, struct ir_ints list, struct ir_value *const **scalars)
{
    for (int i = 0; i < list.count; i++) {
        offsets[i] = list.at[i] == IR_DYNAMIC ? (struct ir_offset){0, *(*scalars)++}
                                              : (struct ir_offset){list.at[i], NULL};
    }
}

void ir_window_of(struct ir_window *window, const struct ir_op *op)
{
    bool is_update = op->code == IR_UPDATE;
    const struct ir_type *shape = is_update ? op->operands[1]->type : op->results[0]->type;
    struct ir_value *const *scalars = op->operands + (is_update ? 2 : 1);
    struct ir_ints dims = ir_ints(op, IR_ATTR_DIMS);

    ir_window_whole(window, shape);
    window->base_rank = op->operands[0]->type->rank;
    decode(window->starts, ir_ints(op, IR_ATTR_STARTS), &scalars);
    decode(window->steps, ir_ints(op, IR_ATTR_STEPS), &scalars);
    for (int j = 0; j < dims.count; j++)
        window->dims[j] = (int)dims.at[j];
}

static int64_t encode(struct ir_offset offset)
{
    int64_t constant = offset.constant;

    return !offset.value || ir_constant_int(offset.value, &constant) ? constant : IR_DYNAMIC;
}

static bool is_one(struct ir_dim dim)
{
    return !dim.size && dim.bound == 1;
}

static bool ir_window_is_whole(const struct ir_window *window, const struct ir_type *base)
{
    if (window->rank != base->rank)
        return false;
    for (int d = 0; d < base->rank; d++) {
        if (!ir_same_dim(window->sizes[d], base->dims[d]) || encode(window->starts[d]) != 0)
            return false;
        /* Two unknown sizes may differ, so the window cannot be shown to be the whole array. */
        if (base->dims[d].size == IR_UNKNOWN_SIZE)
            return false;
        if (!is_one(base->dims[d]) && (window->dims[d] != d || encode(window->steps[d]) != 1))
            return false;
    }
    return true;
}

/* `operands` holds the arrays, and has room for the scalars. */
static struct ir_value *build_window_op(struct ir_builder *b, enum ir_opcode code,
                                        struct ir_value **operands, const struct ir_window *window,
                                        int rank, const struct ir_type *type)
{
    int64_t starts[IR_MAX_RANK];
    int64_t dims[IR_MAX_RANK];
    int64_t steps[IR_MAX_RANK];
    int base_rank = operands[0]->type->rank;
    int count = code == IR_UPDATE ? 2 : 1;

    for (int d = 0; d < base_rank; d++) {
        starts[d] = encode(window->starts[d]);
        if (starts[d] == IR_DYNAMIC)
            operands[count++] = window->starts[d].value;
    }
    for (int j = 0; j < rank; j++) {
        dims[j] = window->dims[j];
        steps[j] = dims[j] < 0 ? 0 : encode(window->steps[j]);
        if (steps[j] == IR_DYNAMIC)
            operands[count++] = window->steps[j].value;
    }

    struct ir_value *value = ir_build_value(b, code, count, operands, type);

    ir_set_ints(value->op, IR_ATTR_STEPS, (struct ir_ints){rank, steps});
    ir_set_ints(value->op, IR_ATTR_DIMS, (struct ir_ints){rank, dims});
    ir_set_ints(value->op, IR_ATTR_STARTS, (struct ir_ints){base_rank, starts});
    return value;
}

struct ir_value *ir_window(struct ir_builder *b, struct ir_value *x, const struct ir_window *window)
{
    struct ir_value *operands[MAX_OPERANDS] = {x};

    if (ir_window_is_whole(window, x->type))
        return x;
    return build_window_op(
        b, IR_WINDOW, operands, window, window->rank,
        ir_tensor_type(b->module, x->type->element, window->rank, window->sizes));
}

struct ir_value *ir_update(struct ir_builder *b, struct ir_value *x, struct ir_value *update,
                           const struct ir_window *window)
{
    struct ir_value *operands[MAX_OPERANDS] = {x, update};

    return build_window_op(b, IR_UPDATE, operands, window, update->type->rank, x->type);
}

struct ir_value *ir_broadcast(struct ir_builder *b, struct ir_value *x, const struct ir_type *shape,
                              struct ir_ints dims)
{
    struct ir_window window;

    ir_window_whole(&window, shape);
    window.base_rank = x->type->rank;
    for (int j = 0; j < shape->rank; j++) {
        int d = ir_ints_find(dims, j);

        window.dims[j] = d >= 0 && is_one(x->type->dims[d]) && !is_one(shape->dims[j]) ? -1 : d;
    }
    return ir_window(b, x, &window);
}

struct ir_value *ir_splat(struct ir_builder *b, struct ir_value *scalar,
                          const struct ir_type *shape)
{
    return ir_broadcast(b, scalar, shape, IR_NO_INTS);
}

struct ir_value *ir_transpose(struct ir_builder *b, struct ir_value *x, struct ir_ints permutation)
{
    struct ir_window window;

    ir_window_whole(&window, x->type);
    for (int j = 0; j < permutation.count; j++) {
        window.dims[j] = (int)permutation.at[j];
        window.sizes[j] = x->type->dims[permutation.at[j]];
    }
    return ir_window(b, x, &window);
}

struct ir_value *ir_gather(struct ir_builder *b, struct ir_value *x,
                           struct ir_value *const *indices, struct ir_ints dims,
                           const int64_t *moves, struct ir_ints rows, const struct ir_type *type)
{
    struct ir_value *operands[MAX_OPERANDS] = {x};

    for (int k = 0; k < dims.count; k++)
        operands[1 + k] = indices[k];

    struct ir_value *value = ir_build_value(b, IR_ROW_GATHER, 1 + dims.count, operands, type);

    ir_set_ints(value->op, IR_ATTR_ROWS, rows);
    ir_set_ints(value->op, IR_ATTR_MOVES, (struct ir_ints){type->rank, moves});
    ir_set_ints(value->op, IR_ATTR_DIMS, dims);
    return value;
}

struct ir_value *ir_row_gather(struct ir_builder *b, struct ir_value *x,
                               struct ir_value *const *indices, struct ir_ints dims,
                               const struct ir_dim *window)
{
    struct ir_dim sizes[1 + IR_MAX_RANK] = {indices[0]->type->dims[0]};
    int64_t moves[1 + IR_MAX_RANK] = {-1};

    for (int d = 0; d < x->type->rank; d++) {
        sizes[1 + d] = window[d];
        moves[1 + d] = d;
    }
    return ir_gather(b, x, indices, dims, moves, IR_INTS(0),
                     ir_tensor_type(b->module, x->type->element, 1 + x->type->rank, sizes));
}

static void add_combiner(struct ir_builder *b, struct ir_op *op, enum ir_opcode combiner)
{
    struct ir_region *region = ir_add_region(op, NULL);

    ir_add_argument(region, ir_scalar_type(b->module, op->results[0]->type->element));
    ir_add_argument(region, region->arguments[0]->type);
    ir_return_combined(b, region, combiner);
}

struct ir_value *ir_row_scatter(struct ir_builder *b, struct ir_value *x, struct ir_value *updates,
                                struct ir_value *const *indices, struct ir_ints dims,
                                enum ir_opcode combiner)
{
    struct ir_value *operands[MAX_OPERANDS] = {x, updates};

    for (int k = 0; k < dims.count; k++)
        operands[2 + k] = indices[k];

    struct ir_value *value = ir_build_value(b, IR_ROW_SCATTER, 2 + dims.count, operands, x->type);

    ir_set_ints(value->op, IR_ATTR_DIMS, dims);
    if (combiner != IR_OPCODE_COUNT)
        add_combiner(b, value->op, combiner);
    return value;
}

struct ir_value *ir_scan(struct ir_builder *b, enum ir_opcode combiner, struct ir_value *x,
                         struct ir_value *init, int dimension, bool backwards)
{
    struct ir_value *value = ir_build_value(b, IR_SCAN, 2, IR_VALUES(x, init), x->type);

    ir_set_int(value->op, IR_ATTR_BACKWARDS, backwards);
    ir_set_int(value->op, IR_ATTR_DIMENSION, dimension);
    add_combiner(b, value->op, combiner);
    return value;
}
