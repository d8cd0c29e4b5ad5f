/* SPDX-License-Identifier: MIT */
/*
 * Some ops go over a whole array only to change a part of it, which in a loop takes quadratic time.
 * Each of these becomes updates of that part:
 *
 *     select(p, update(x, ...), x)                a loop or a branch under vmap
 *     update(x, update(window(x), ...))           one layer of a cache
 *     add(sum, update(zeros, ...))                the gradient of an index
 */
#include "compiler/lower/arrays.h"
#include "compiler/tune/tune.h"
#include "compiler/tune/uses.h"
#include "compiler/tune/windows.h"

enum {
    MOST_CHANGES = 16,
    LEAST_ELEMENTS = 32,
};

/* An array's history in one region: arrays[k] is an update or a scatter of arrays[k + 1]. */
struct history {
    int changes;
    struct ir_value *arrays[MOST_CHANGES + 1];
};

static bool is_change(const struct ir_op *op)
{
    return op && (op->code == IR_UPDATE || op->code == IR_ROW_SCATTER) && has_static_shapes(op);
}

static struct history history_of(struct ir_value *array, const struct ir_region *region)
{
    struct history h = {0, {array}};

    for (; h.changes < MOST_CHANGES && is_change(array->op) && array->op->parent == region;)
        array = h.arrays[++h.changes] = ir_resolve(array->op->operands[0]);
    return h;
}

static bool is_worth_it(const struct ir_value *array, double changed)
{
    double elements = (double)ir_element_count(array->type);

    return elements >= LEAST_ELEMENTS && changed <= elements / 4;
}

static double elements_changed(const struct history *h)
{
    double elements = 0;

    for (int k = 0; k < h->changes; k++)
        elements += (double)ir_element_count(h->arrays[k]->op->operands[1]->type);
    return elements;
}

/* ---- A select between two versions of an array ---- */

/* Cuts both histories at the last array that they share. */
static bool find_common_past(struct history *a, struct history *b)
{
    for (int i = 0; i <= a->changes; i++) {
        for (int j = 0; j <= b->changes; j++) {
            if (a->arrays[i] != b->arrays[j])
                continue;
            a->changes = i;
            b->changes = j;
            return i + j > 0 &&
                   is_worth_it(a->arrays[0], elements_changed(a) + elements_changed(b));
        }
    }
    return false;
}

static bool has_no_other_readers(const struct history *h)
{
    for (int k = 0; k < h->changes; k++)
        if (h->arrays[k]->uses != 1)
            return false;
    return true;
}

/* A scatter can drop only whole rows, so the predicate must be the same all over each. */
static bool could_mask(const struct history *h, const struct ir_value *pred)
{
    struct ir_window spread;
    bool is_view = window_of_view(&spread, pred->op);

    for (int k = 0; k < h->changes; k++) {
        const struct ir_op *op = h->arrays[k]->op;

        for (int d = 0; op->code == IR_ROW_SCATTER && d < pred->type->rank; d++)
            if (op->operands[1]->type->dims[d + 1].bound != 1 &&
                !(is_view && window_stays(&spread, d)))
                return false;
    }
    return true;
}

/* The rows of `array` that the scatter would write, in that shape. A dropped row reads any. */
static struct ir_value *gather_rows_of(struct ir_builder *b, const struct ir_op *scatter,
                                       struct ir_value *array, const struct ir_dim *row)
{
    return ir_row_gather(b, array, scatter->operands + 2, ir_ints(scatter, IR_ATTR_DIMS), row);
}

/* What an update or a scatter is about to overwrite. */
static struct ir_value *save(struct ir_op *change)
{
    struct ir_builder b = ir_builder_before(change);
    struct ir_window place;

    if (change->code == IR_ROW_SCATTER)
        return gather_rows_of(&b, change, change->operands[0], change->operands[1]->type->dims + 1);
    window_read(&place, change);
    return ir_window(&b, change->operands[0], &place);
}

/* Changes `array` as `change` does, but with `contents`, and only where `pred` equals `wanted`. */
static struct ir_value *change_where(struct ir_builder *b, const struct ir_op *change,
                                     struct ir_value *array, struct ir_value *contents,
                                     struct ir_value *pred, bool wanted)
{
    if (change->code == IR_UPDATE) {
        struct ir_window place;

        window_read(&place, change);

        struct ir_value *mask = window_take(b, pred, &place);
        struct ir_value *sides[] = {ir_window(b, array, &place), contents};

        return ir_update(b, array, ir_select(b, mask, sides[wanted], sides[!wanted]), &place);
    }

    struct ir_value *indices[IR_MAX_RANK];
    struct ir_dim ones[IR_MAX_RANK];
    struct ir_ints dims = ir_ints(change, IR_ATTR_DIMS);
    bool combines = change->region_count && contents == change->operands[1];

    for (int d = 0; d < array->type->rank; d++)
        ones[d] = ir_static_dim(1);
    memcpy(indices, change->operands + 2, (size_t)dims.count * sizeof(struct ir_value *));

    struct ir_value *mask =
        ir_reshape(b, gather_rows_of(b, change, pred, ones), 1, indices[0]->type->dims);
    struct ir_value *sides[] = {ir_int_like(b, indices[0], -1), indices[0]};

    indices[0] = ir_select(b, mask, sides[wanted], sides[!wanted]);
    return ir_row_scatter(b, array, contents, indices, dims,
                          combines ? ir_region_combiner(change->regions[0]) : IR_OPCODE_COUNT);
}

/*
 * A side's changes are made only where it is chosen. If something else reads what they give, they
 * are made everywhere, and undone where it is not chosen. Returns NULL if neither would do.
 */
static struct ir_value *select_in_place(struct ir_builder *b, struct ir_value *pred,
                                        struct ir_value *on_true, struct ir_value *on_false)
{
    struct history sides[] = {history_of(on_false, b->region), history_of(on_true, b->region)};

    if (!find_common_past(&sides[0], &sides[1]))
        return NULL;

    const bool is_read[] = {!has_no_other_readers(&sides[0]), !has_no_other_readers(&sides[1])};

    if (!pred->type->rank)
        pred = ir_splat(b, pred, on_true->type);
    if ((is_read[0] && is_read[1]) || !could_mask(&sides[0], pred) || !could_mask(&sides[1], pred))
        return NULL;

    struct ir_value *array = is_read[0]   ? on_false
                             : is_read[1] ? on_true
                                          : sides[0].arrays[sides[0].changes];

    for (int side = 0; side < 2; side++) {
        for (int k = 0; is_read[side] && k < sides[side].changes; k++) {
            struct ir_op *change = sides[side].arrays[k]->op;

            array = change_where(b, change, array, save(change), pred, !side);
        }
    }
    for (int side = 0; side < 2; side++) {
        for (int k = sides[side].changes - 1; !is_read[side] && k >= 0; k--) {
            const struct ir_op *change = sides[side].arrays[k]->op;

            array = change_where(b, change, array, change->operands[1], pred, side);
        }
    }
    return array;
}

/* A case of two branches is a select, for each result that both only hand on. */
static void case_in_place(struct ir_builder *b, struct ir_op *op)
{
    for (int i = 0; op->region_count == 2 && i < op->result_count; i++) {
        struct ir_value *first = ir_resolve(op->regions[0]->last->operands[i]);
        struct ir_value *second = ir_resolve(op->regions[1]->last->operands[i]);

        if (region_of(first) == op->regions[0] || region_of(second) == op->regions[1] ||
            !(is_change(first->op) || is_change(second->op)))
            continue;

        struct ir_value *index = op->operands[0];
        struct ir_value *array = select_in_place(
            b, ir_compare(b, IR_EQ, index, ir_int_like(b, index, 0)), first, second);

        if (array)
            ir_replace(op->results[i], array);
    }
}

/* ---- An update of a window that is then put back ---- */

static void put_back_in_place(struct ir_op *op)
{
    struct history h = history_of(op->operands[1], op->parent);
    struct ir_window place, taken;
    struct ir_value *array = op->operands[0], *part = h.arrays[h.changes];

    if (!h.changes || !ir_defined_by(part, IR_WINDOW) || part->op->operands[0] != array)
        return;
    for (int k = 0; k < h.changes; k++)
        if (h.arrays[k]->op->code != IR_UPDATE)
            return;
    window_read(&taken, part->op);
    window_read(&place, op);
    if (!window_equal(&place, &taken))
        return;
    for (int k = h.changes - 1; k >= 0; k--) {
        struct ir_op *inner = h.arrays[k]->op;
        struct ir_builder b = ir_builder_before(inner);

        window_read(&place, inner);
        window_compose(&b, &place, &taken);
        array = ir_update(&b, array, ir_resolve(inner->operands[1]), &place);
        ir_replace(h.arrays[k], ir_window(&b, array, &taken));
    }
    ir_replace(op->results[0], array);
}

/* ---- A sum of arrays that are nearly all zeros ---- */

static bool is_zeros(struct ir_value *value)
{
    const struct ir_dense *dense = ir_constant_of(viewed_array(ir_resolve(value)));

    return dense && dense->splat && ir_dense_real(dense, 0) == 0;
}

static bool adds_rows(const struct ir_op *op)
{
    return op->code == IR_ROW_SCATTER && op->region_count &&
           ir_region_combiner(op->regions[0]) == IR_ADD;
}

typedef LIST(const struct ir_op *) op_list;

/* Lists the updates and scatters whose sum the value is. */
static bool find_terms(struct arena *arena, struct ir_value *value, op_list *terms, int *budget)
{
    const struct ir_op *op = value->op;

    if (is_zeros(value))
        return true;
    if (!op || --*budget < 0)
        return false;
    if (op->code == IR_ADD)
        return find_terms(arena, op->operands[0], terms, budget) &&
               find_terms(arena, op->operands[1], terms, budget);
    if (!is_change(op) || !(adds_rows(op) ? find_terms(arena, op->operands[0], terms, budget)
                                          : op->code == IR_UPDATE && is_zeros(op->operands[0])))
        return false;
    LIST_PUSH(arena, terms, op);
    return true;
}

/*
 * As on XLA, a -0 that only zeros are added to stays -0, and terms that meet are added in another
 * order. That would cost halves too much accuracy.
 */
static void add_in_place(struct ir_builder *b, struct ir_op *op, int sparse)
{
    struct ir_value *sum = op->operands[!sparse];
    enum vtpu_type element = sum->type->element;
    bool is_float = ir_element_is(element, IR_TYPES_FLOAT);
    op_list terms = {0};
    double changed = 0;

    if (!find_terms(b->module->arena, op->operands[sparse], &terms, &(int){2 * MOST_CHANGES}) ||
        !terms.count)
        return;
    for (size_t k = 0; k < terms.count; k++) {
        changed += (double)ir_element_count(terms.at[k]->operands[1]->type);
        if (is_float && ir_element_bytes(element) < 4 && (k > 0 || adds_rows(terms.at[k])))
            return;
    }
    if (!is_worth_it(sum, changed))
        return;
    for (size_t k = 0; k < terms.count; k++) {
        const struct ir_op *term = terms.at[k];
        struct ir_window place;

        if (term->code == IR_ROW_SCATTER) {
            sum = ir_row_scatter(b, sum, term->operands[1], term->operands + 2,
                                 ir_ints(term, IR_ATTR_DIMS), IR_ADD);
            continue;
        }
        window_read(&place, term);
        sum = ir_update(b, sum, ir_add(b, ir_window(b, sum, &place), term->operands[1]), &place);
    }
    ir_replace(op->results[0], sum);
}

/* It resolves nothing, so that a sum of sums still finds the terms as they were written. */
static void find_sums(struct ir_region *region, bool in_loop)
{
    IR_FOR_EACH_OP (op, region) {
        struct ir_builder b = ir_builder_before(op);

        for (int r = 0; is_loop_or_case(op) && r < op->region_count; r++)
            find_sums(op->regions[r], in_loop || op->code == IR_WHILE);
        if (!in_loop || op->code != IR_ADD || !op->results[0]->type->rank ||
            !has_static_shapes(op) || op->results[0]->type->element == VTPU_PRED)
            continue;
        for (int sparse = 0; sparse < 2 && !op->results[0]->replacement; sparse++)
            add_in_place(&b, op, sparse);
    }
}

static void visit(struct ir_builder *b, struct ir_op *op, void *context)
{
    if (op->code == IR_CASE) {
        case_in_place(b, op);
    } else if (op->code == IR_UPDATE && has_static_shapes(op)) {
        put_back_in_place(op);
    } else if (op->code == IR_SELECT && has_static_shapes(op)) {
        struct ir_value *array =
            select_in_place(b, op->operands[0], op->operands[1], op->operands[2]);

        if (!array)
            return;
        array->uses = op->results[0]->uses;
        ir_replace_op(op, &array);
    }
}

void keep_in_place(struct ir_module *module)
{
    struct ir_region *body = module->main->body;

    find_sums(body, false);
    ir_resolve_region(body);
    ir_count_uses(body);
    ir_rewrite(body, visit, NULL);
}
