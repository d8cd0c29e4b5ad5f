/* SPDX-License-Identifier: MIT */
#include "compiler/tune/windows.h"

#include "compiler/ir/elements.h"

/* window_take() looks behind this many views, so that a long chain of them takes linear time. */
enum {
    MOST_VIEWS = 16
};

static void settle(struct ir_offset *offset)
{
    offset->value = ir_resolve(offset->value);
    if (offset->value && ir_constant_int(offset->value, &offset->constant))
        offset->value = NULL;
}

void window_read(struct ir_window *window, const struct ir_op *op)
{
    ir_window_of(window, op);
    for (int d = 0; d < window->base_rank; d++)
        settle(&window->starts[d]);
    for (int j = 0; j < window->rank; j++)
        settle(&window->steps[j]);
}

static bool is_one(struct ir_dim dim)
{
    return !dim.size && dim.bound == 1;
}

bool window_of_view(struct ir_window *window, const struct ir_op *op)
{
    if (op && op->code == IR_WINDOW) {
        window_read(window, op);
        return true;
    }
    if (!op || op->code != IR_RESHAPE)
        return false;

    const struct ir_type *from = op->operands[0]->type, *to = op->results[0]->type;
    int d = 0;

    ir_window_whole(window, to);
    window->base_rank = from->rank;
    for (int j = 0; j <= to->rank; j++) {
        if (j < to->rank && is_one(to->dims[j])) {
            window->dims[j] = -1;
            continue;
        }
        while (d < from->rank && is_one(from->dims[d]))
            d++;
        if (j == to->rank)
            break;
        if (d == from->rank || !ir_same_dim(from->dims[d], to->dims[j]))
            return false;
        window->dims[j] = d++;
    }
    return d == from->rank;
}

bool window_has_fixed_shape(const struct ir_window *window)
{
    for (int j = 0; j < window->rank; j++)
        if (window->sizes[j].size || window->steps[j].value)
            return false;
    return true;
}

bool window_is_fixed(const struct ir_window *window)
{
    for (int d = 0; d < window->base_rank; d++)
        if (window->starts[d].value)
            return false;
    return window_has_fixed_shape(window);
}

static bool same_offset(struct ir_offset a, struct ir_offset b)
{
    return a.value == b.value && (a.value || a.constant == b.constant);
}

bool window_stays(const struct ir_window *window, int j)
{
    return window->dims[j] < 0 || is_one(window->sizes[j]);
}

bool window_equal(const struct ir_window *a, const struct ir_window *b)
{
    if (a->rank != b->rank || a->base_rank != b->base_rank)
        return false;
    for (int d = 0; d < a->base_rank; d++)
        if (!same_offset(a->starts[d], b->starts[d]))
            return false;
    for (int j = 0; j < a->rank; j++) {
        if (!ir_same_dim(a->sizes[j], b->sizes[j]) || window_stays(a, j) != window_stays(b, j))
            return false;
        if (!window_stays(a, j) &&
            (a->dims[j] != b->dims[j] || !same_offset(a->steps[j], b->steps[j])))
            return false;
    }
    return true;
}

bool window_is_box(const struct ir_window *window)
{
    for (int j = 0, last = -1; j < window->rank; j++) {
        if (window_stays(window, j))
            continue;
        if (window->dims[j] <= last || window->steps[j].value || window->steps[j].constant != 1)
            return false;
        last = window->dims[j];
    }
    return true;
}

int window_along(const struct ir_window *box, int d)
{
    for (int j = 0; j < box->rank; j++)
        if (box->dims[j] == d && !window_stays(box, j))
            return j;
    return -1;
}

int64_t window_extent(const struct ir_window *box, int d)
{
    return window_along(box, d) < 0 ? 1 : box->sizes[window_along(box, d)].bound;
}

/*
 * Takes the small constants that were added to a start out of its value. Even if a sum wrapped, two
 * starts with the same value are then no nearer than their constants are.
 */
static struct ir_offset peeled(struct ir_offset start)
{
    enum {
        MOST_OPS = 8,
        LARGEST = 1 << 20
    };
    struct ir_offset rest = {start.value ? 0 : start.constant, start.value};

    for (int ops = 0; ops < MOST_OPS && rest.value && rest.value->op; ops++) {
        const struct ir_op *op = rest.value->op;
        int64_t constant = 0;

        if (op->code != IR_CONVERT && !((op->code == IR_ADD || op->code == IR_SUBTRACT) &&
                                        ir_constant_int(op->operands[1], &constant) &&
                                        constant > -LARGEST && constant < LARGEST))
            break;
        if (!ir_element_is(op->operands[0]->type->element, IR_TYPES_INTEGER) ||
            ir_element_bytes(op->operands[0]->type->element) < 4)
            break;
        rest.constant += op->code == IR_ADD ? constant : -constant;
        rest.value = op->operands[0];
    }
    return rest;
}

bool is_safe_beside(const struct ir_op *update, const struct ir_value *base,
                    const struct ir_value *value)
{
    struct ir_window read, written;

    if (update->code != IR_UPDATE || !ir_defined_by(value, IR_WINDOW) ||
        value->op->operands[0] != base)
        return false;
    window_read(&read, value->op);
    window_read(&written, update);
    for (int d = 0; d < read.base_rank && window_is_box(&read) && window_is_box(&written); d++) {
        struct ir_offset from = peeled(read.starts[d]), to = peeled(written.starts[d]);

        if (from.value == to.value && base->type->dims[d].bound <= INT32_MAX &&
            (from.constant + window_extent(&read, d) <= to.constant ||
             to.constant + window_extent(&written, d) <= from.constant))
            return true;
    }
    return window_equal(&read, &written);
}

int64_t window_place(const struct ir_window *window, const struct ir_type *base, int64_t index)
{
    int64_t at[IR_MAX_RANK], place = 0;

    for (int d = 0; d < base->rank; d++)
        at[d] = window->starts[d].constant;
    for (int j = window->rank - 1; j >= 0; index /= window->sizes[j--].bound)
        if (window->dims[j] >= 0)
            at[window->dims[j]] += index % window->sizes[j].bound * window->steps[j].constant;
    for (int d = 0; d < base->rank; d++)
        place = place * base->dims[d].bound + at[d];
    return place;
}

void window_on_element(struct ir_window *window, const struct ir_type *type, int64_t index)
{
    window->base_rank = type->rank;
    window->rank = 0;
    for (int d = type->rank - 1; d >= 0; index /= type->dims[d--].bound)
        window->starts[d] = (struct ir_offset){index % type->dims[d].bound, NULL};
}

static struct ir_value *offset_value(struct ir_builder *b, struct ir_offset x)
{
    return x.value ? x.value : ir_index(b, x.constant);
}

/* It wraps only for a step that is never taken. */
static struct ir_offset combine(struct ir_builder *b, enum ir_opcode code, struct ir_offset x,
                                struct ir_offset y)
{
    uint64_t p = (uint64_t)x.constant, q = (uint64_t)y.constant;
    bool adds = code == IR_ADD;

    if (!x.value && !y.value)
        return (struct ir_offset){(int64_t)(adds ? p + q : p * q), NULL};
    if (!y.value && q == !adds)
        return x;
    if (!x.value && p <= !adds)
        return p == !adds ? y : x;

    struct ir_value *left = offset_value(b, x);

    return (struct ir_offset){0, ir_binary(b, code, left, offset_value(b, y))};
}

void window_compose(struct ir_builder *b, struct ir_window *window, const struct ir_window *inner)
{
    struct ir_offset starts[IR_MAX_RANK];

    memcpy(starts, inner->starts, (size_t)inner->base_rank * sizeof(*starts));
    for (int k = 0; k < inner->rank; k++) {
        if (window_stays(inner, k))
            continue;

        struct ir_offset distance = combine(b, IR_MULTIPLY, window->starts[k], inner->steps[k]);

        starts[inner->dims[k]] = combine(b, IR_ADD, starts[inner->dims[k]], distance);
    }
    for (int j = 0; j < window->rank; j++) {
        int k = window->dims[j];

        if (window_stays(window, j) || window_stays(inner, k)) {
            window->dims[j] = -1;
            window->steps[j] = (struct ir_offset){0, NULL};
        } else {
            window->dims[j] = inner->dims[k];
            window->steps[j] = combine(b, IR_MULTIPLY, window->steps[j], inner->steps[k]);
        }
    }
    window->base_rank = inner->base_rank;
    memcpy(window->starts, starts, (size_t)inner->base_rank * sizeof(*starts));
}

bool window_undo_view(struct ir_window *place, struct ir_value **part)
{
    struct ir_window view, direct = *place;

    if (!window_of_view(&view, (*part)->op))
        return false;

    struct ir_value *source = (*part)->op->operands[0];

    ir_window_whole(&direct, source->type);
    direct.base_rank = place->base_rank;
    memcpy(direct.starts, place->starts, sizeof(direct.starts));
    for (int d = 0; d < direct.rank; d++) {
        direct.dims[d] = -1;
        if (view.starts[d].value || view.starts[d].constant)
            return false;
    }
    for (int j = 0; j < view.rank; j++) {
        int d = view.dims[j];

        if (is_one(view.sizes[j]))
            continue;
        if (d < 0 || direct.dims[d] >= 0 || place->dims[j] < 0 || view.steps[j].value ||
            view.steps[j].constant != 1 || !ir_same_dim(view.sizes[j], source->type->dims[d]))
            return false;
        direct.dims[d] = place->dims[j];
        direct.steps[d] = place->steps[j];
    }
    for (int d = 0; d < direct.rank; d++)
        if (direct.dims[d] < 0 && !is_one(source->type->dims[d]))
            return false;
    *place = direct;
    *part = source;
    return true;
}

/* The element of x at the window's start, if that needs no array. */
static struct ir_value *known_element(struct ir_builder *b, struct ir_value *x,
                                      const struct ir_window *window)
{
    const struct ir_dense *dense = ir_constant_of(x);
    enum vtpu_type element = x->type->element;

    if (ir_defined_by(x, IR_UNDEFINED))
        return ir_scalar_int(b, element, 0);
    if (ir_defined_by(x, IR_IOTA))
        return ir_convert(b, offset_value(b, window->starts[ir_int(x->op, IR_ATTR_IOTA_DIMENSION)]),
                          element);
    if (!dense || !(dense->splat || window_is_fixed(window)))
        return NULL;

    int64_t place = dense->splat ? 0 : window_place(window, x->type, 0);

    /* Code that never runs may have a constant start that is out of range. */
    if (place < 0 || place >= ir_element_count(x->type))
        return NULL;
    return ir_constant(b, ir_scalar_type(b->module, element), ir_dense_at(dense, place), true);
}

struct ir_value *window_take(struct ir_builder *b, struct ir_value *x,
                             const struct ir_window *window)
{
    struct ir_window whole = *window, inner;
    struct ir_value *element = NULL;

    x = ir_resolve(x);
    for (int views = 0; views < MOST_VIEWS && window_of_view(&inner, x->op); views++) {
        window_compose(b, &whole, &inner);
        x = ir_resolve(x->op->operands[0]);
    }
    if (whole.rank == 0 && x->type->rank > 0)
        element = known_element(b, x, &whole);
    return element ? element : ir_window(b, x, &whole);
}
