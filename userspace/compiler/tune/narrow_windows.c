/* SPDX-License-Identifier: MIT */
/*
 * A slice of an elementwise op is that op on slices, and a slice of a padded or concatenated array
 * is made of slices of its parts. The walk goes backwards, so when it reaches an op it knows all
 * that is read of the result. If that is only a few windows, each is computed where it stands, from
 * windows of the operands, whose own ops the walk reaches later. A window of a window becomes one.
 */
#include "compiler/lower/arrays.h"
#include "compiler/tune/tune.h"
#include "compiler/tune/uses.h"
#include "compiler/tune/windows.h"

enum {
    MOST_WINDOWS = 8,
    /* Such as the indices of one element, which are stacked only to be taken apart. */
    FEW_ELEMENTS = 8,
};

struct demand {
    bool is_whole;
    int count;
    struct ir_op **windows; /* all different */
};

struct narrowing {
    struct ir_module *module;
    LIST(struct demand) demands; /* by value */
};

static struct demand *demand_for(struct narrowing *n, const struct ir_value *value)
{
    while (n->demands.count <= value->id)
        LIST_PUSH(n->module->arena, &n->demands, (struct demand){0});
    return &n->demands.at[value->id];
}

static bool could_narrow(const struct ir_op *op)
{
    return op && (is_real_map(op) || op->code == IR_IOTA || op->code == IR_UPDATE) &&
           op->results[0]->type->rank && has_static_shapes(op);
}

static bool is_in_deeper_loop(const struct ir_op *op, const struct ir_region *region)
{
    for (; op->parent != region; op = op->parent->parent)
        if (op->parent->parent->code != IR_CASE)
            return true;
    return false;
}

static bool is_before(const struct ir_op *op, const struct ir_op *other)
{
    enum {
        FURTHEST = 64
    };

    for (int distance = 0; op && distance < FURTHEST; op = op->next, distance++)
        if (op == other)
            return true;
    return false;
}

/* Records that the window is read. Returns it, or an earlier one like it. */
static struct ir_value *note_window(struct narrowing *n, struct ir_op *op)
{
    struct ir_value *base = op->operands[0];
    struct demand *demand = demand_for(n, base);
    struct ir_window window, other;

    if (demand->is_whole || !could_narrow(base->op) || is_in_deeper_loop(op, base->op->parent)) {
        demand->is_whole = true;
        return op->results[0];
    }
    window_read(&window, op);
    for (int i = 0; i < demand->count; i++) {
        struct ir_op *twin = demand->windows[i];

        window_read(&other, twin);
        if (twin == op || !window_equal(&window, &other))
            continue;
        if (is_before(twin, op))
            return twin->results[0];
        if (is_before(op, twin)) {
            ir_replace(twin->results[0], op->results[0]);
            demand->windows[i] = op;
            return op->results[0];
        }
    }
    demand->is_whole = demand->count == MOST_WINDOWS || !window_has_fixed_shape(&window);
    if (!demand->windows)
        demand->windows = IR_NEW(n->module, struct ir_op *, MOST_WINDOWS);
    if (!demand->is_whole)
        demand->windows[demand->count++] = op;
    return op->results[0];
}

static struct ir_value *take(struct narrowing *n, struct ir_builder *b, struct ir_value *x,
                             const struct ir_window *window)
{
    uint32_t first_new = n->module->value_count;
    struct ir_value *part = window_take(b, x, window);

    if (part->id >= first_new && ir_defined_by(part, IR_WINDOW))
        return note_window(n, part->op);
    demand_for(n, part)->is_whole = true;
    return part;
}

/* Leaves out the dimensions along which the window stays. `rest` puts them back. */
static void split_broadcast(struct ir_window *window, struct ir_window *rest)
{
    *rest = *window;
    window->rank = 0;
    for (int j = 0; j < rest->rank; j++) {
        if (window_stays(rest, j)) {
            rest->dims[j] = -1;
            continue;
        }
        window_append(window, rest->sizes[j], rest->dims[j],
                      index_constant(rest->steps[j].constant));
        rest->dims[j] = window->rank - 1;
        rest->steps[j].constant = 1;
    }
    rest->base_rank = window->rank;
    for (int d = 0; d < rest->base_rank; d++)
        rest->starts[d] = (struct ir_offset){0, NULL};
}

static struct index start_along(const struct ir_window *box, const struct ir_type *base, int d)
{
    struct ir_offset start = box->starts[d];

    return start.value ? index_in_range(start.value, 0, base->dims[d].bound - window_extent(box, d))
                       : index_constant(start.constant);
}

/* Where a box has no dimension that could be made empty, it must be known to meet the update. */
static bool could_intersect(const struct ir_window *box, const struct ir_op *update)
{
    const struct ir_type *base = update->results[0]->type;
    struct ir_window place;

    window_read(&place, update);
    for (int d = 0; d < base->rank; d++)
        if (box->starts[d].value && window_along(box, d) < 0 &&
            window_extent(&place, d) != base->dims[d].bound)
            return false;
    return window_is_box(box) && window_is_box(&place) && window_is_fixed(&place);
}

static struct ir_value *narrow_update(struct narrowing *n, struct ir_builder *b,
                                      const struct ir_op *op, const struct ir_window *box)
{
    const struct ir_type *base = op->results[0]->type;
    struct ir_window place, from, to;
    bool covers = true;

    window_read(&place, op);
    window_begin(&from, place.rank);
    window_begin(&to, box->rank);
    for (int d = 0; d < base->rank; d++) {
        struct index start = start_along(box, base, d), low = start_along(&place, base, d);
        int64_t extent = window_extent(box, d), room = window_extent(&place, d);
        /* The box's elements that come before the update, and the update's before the box. */
        struct index ahead = index_sub(b, low, start), behind = index_sub(b, start, low);
        struct index before = index_clamp(b, ahead, index_constant(extent));
        struct index skipped = index_clamp(b, behind, index_constant(room));
        struct index left = index_sub(b, index_constant(room), skipped);
        struct index common = index_min(b, index_sub(b, index_constant(extent), before), left);

        if (common.max <= 0)
            return take(n, b, op->operands[0], box);
        covers &= index_is(common, extent);
        if (window_along(&place, d) >= 0)
            from.starts[window_along(&place, d)] = index_offset(skipped);
        if (window_along(box, d) < 0)
            continue;
        to.starts[window_along(box, d)] = index_offset(before);
        window_append(&from, index_dim(common), window_along(&place, d), index_constant(1));
        window_append(&to, index_dim(common), window_along(box, d), index_constant(1));
    }

    struct ir_value *part = take(n, b, op->operands[1], &from);

    return covers ? part : ir_update(b, take(n, b, op->operands[0], box), part, &to);
}

static struct ir_value *narrow_iota(struct ir_builder *b, const struct ir_op *op,
                                    const struct ir_window *window, const struct ir_type *type)
{
    int d = (int)ir_int(op, IR_ATTR_IOTA_DIMENSION);
    enum vtpu_type counted =
        ir_element_is(type->element, IR_TYPES_INTEGER) ? type->element : VTPU_S64;
    struct ir_offset start = window->starts[d];
    struct ir_value *sum =
        ir_convert(b, start.value ? start.value : ir_index(b, start.constant), counted);

    for (int j = 0; j < window->rank; j++) {
        if (window->dims[j] != d)
            continue;

        struct ir_value *steps = ir_iota(b, ir_with_element(b->module, type, counted), j);

        sum = ir_add(b, ir_mul(b, steps, ir_int_like(b, steps, window->steps[j].constant)), sum);
    }
    sum = ir_convert(b, sum, type->element);
    return sum->type->rank ? sum : ir_splat(b, sum, type);
}

static void narrow(struct narrowing *n, const struct ir_op *op, struct ir_op *reader)
{
    struct ir_builder b = ir_builder_before(reader);
    struct ir_value *operands[3], *result;
    struct ir_window window, rest;

    b.location = op->location;
    window_read(&window, reader);
    split_broadcast(&window, &rest);

    const struct ir_type *type =
        ir_tensor_type(n->module, op->results[0]->type->element, window.rank, window.sizes);

    if (op->code == IR_UPDATE) {
        result = narrow_update(n, &b, op, &window);
    } else if (op->code == IR_IOTA) {
        result = narrow_iota(&b, op, &window, type);
    } else {
        for (int i = 0; i < op->operand_count; i++)
            operands[i] = take(n, &b, op->operands[i], &window);
        result = ir_clone_op(&b, op, operands, &type)->results[0];
    }
    ir_replace(reader->results[0], ir_window(&b, result, &rest));
}

static bool is_worth_narrowing(const struct ir_op *op, const struct demand *demand)
{
    double whole = (double)ir_element_count(op->results[0]->type), read = 0;
    struct ir_window window, rest;

    for (int i = 0; i < demand->count; i++) {
        double elements = 1;

        window_read(&window, demand->windows[i]);
        split_broadcast(&window, &rest);
        for (int j = 0; j < window.rank; j++)
            elements *= (double)window.sizes[j].bound;
        if (elements == 0 || (op->code == IR_UPDATE && !could_intersect(&window, op)))
            return false;
        read += elements;
    }
    if (read <= whole / 2 || (read <= whole && whole <= FEW_ELEMENTS && read == demand->count))
        return true;
    /* Even a large slice of a map is worth it, since the map can then be fused with its reader. */
    return demand->count == 1 && read < whole && window_is_box(&window) && op->code != IR_UPDATE;
}

/* The dimensions of size 1 that a view adds to an update would keep it from being fused. */
static void look_behind_update(struct ir_op *op)
{
    struct ir_value *part = op->operands[1];
    struct ir_window view, place;

    window_read(&place, op);
    while (window_of_view(&view, part->op) && window_is_box(&view) &&
           window_undo_view(&place, &part))
        continue;
    if (part == op->operands[1])
        return;

    struct ir_builder b = ir_builder_before(op);
    struct ir_op *simpler = ir_update(&b, op->operands[0], part, &place)->op;

    ir_set_operands(op, simpler->operand_count, simpler->operands);
    op->attrs = simpler->attrs;
    ir_erase(simpler);
}

static void drop_covered_base(struct ir_op *update)
{
    struct ir_builder b = ir_builder_before(update);
    struct ir_value *part = update->operands[1], *result = update->results[0];
    struct ir_window place;

    if (!has_static_shapes(update) ||
        ir_element_count(part->type) != ir_element_count(result->type))
        return;
    window_read(&place, update);
    if (ir_same_shape(part->type, result->type) && window_is_box(&place))
        ir_replace(result, part);
    else if (!ir_defined_by(update->operands[0], IR_UNDEFINED))
        update->operands[0] = ir_undefined(&b, result->type);
}

/* Whether window_take() would give something simpler than the view is. */
static bool could_simplify(const struct ir_op *view)
{
    const struct ir_op *source = view->operands[0]->op;
    struct ir_window window;

    if (window_of_view(&window, source))
        return true;
    if (view->code == IR_RESHAPE)
        return could_narrow(source) || !view->results[0]->type->rank;
    return source && !source->operand_count && !view->results[0]->type->rank;
}

static void visit_view(struct narrowing *n, struct ir_op *op)
{
    struct ir_builder b = ir_builder_before(op);
    struct ir_window window;

    /* One reshape does the work of two. */
    while (op->code == IR_RESHAPE && has_static_shapes(op) &&
           reshaped_array(op->operands[0]) != op->operands[0])
        op->operands[0] = reshaped_array(op->operands[0]);
    if (window_of_view(&window, op) && could_simplify(op))
        ir_replace(op->results[0], take(n, &b, op->operands[0], &window));
    else if (op->code == IR_WINDOW)
        ir_replace(op->results[0], note_window(n, op));
    else
        demand_for(n, op->operands[0])->is_whole = true;
}

static void walk(struct narrowing *n, struct ir_region *region)
{
    for (struct ir_op *op = region->last, *before; op; op = before) {
        bool is_view = op->code == IR_WINDOW || op->code == IR_RESHAPE;

        before = op->prev;
        for (int r = 0; r < op->region_count; r++)
            walk(n, op->regions[r]);
        if (is_view || could_narrow(op)) {
            struct demand demand = *demand_for(n, op->results[0]);

            if (!demand.is_whole && !demand.count && op->results[0]->type->rank)
                continue;
            if (is_view) {
                visit_view(n, op);
                continue;
            }
            if (!demand.is_whole && is_worth_narrowing(op, &demand)) {
                for (int i = 0; i < demand.count; i++)
                    narrow(n, op, demand.windows[i]);
                continue;
            }
        }
        if (op->code == IR_UPDATE) {
            look_behind_update(op);
            drop_covered_base(op);
        }
        for (int i = 0; i < op->operand_count; i++)
            demand_for(n, op->operands[i])->is_whole = true;
    }
}

void narrow_windows(struct ir_module *module)
{
    uint64_t before = module->replacement_count;

    walk(&(struct narrowing){module}, module->main->body);
    if (module->replacement_count != before)
        ir_resolve_region(module->main->body);
}
