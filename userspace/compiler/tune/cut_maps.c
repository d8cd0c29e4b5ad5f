/* SPDX-License-Identifier: MIT */
/*
 * A roll or a pad copies an array, and a stencil has several. If only one formula reads them, its
 * result is cut into boxes along their seams. Within a box each of them is just a window of a part.
 */
#include "compiler/tune/tune.h"
#include "compiler/tune/uses.h"
#include "compiler/tune/windows.h"

enum {
    MOST_NODES = 48, /* in a formula: its maps, and the updates behind them */
    MOST_BOXES = 27,
    MOST_CUTS = 5,         /* along one dimension, counting its ends */
    LEAST_SAVED = 1 << 10, /* elements that are not copied, for each box */
};

struct formula {
    const struct ir_region *region;
    const struct ir_op *nodes[MOST_NODES];
    int node_count, copy_count;
    int64_t cuts[IR_MAX_RANK][MOST_CUTS];
    int cut_counts[IR_MAX_RANK];
    bool is_too_large;
};

static void add_cut(struct formula *f, int d, int64_t place)
{
    int64_t *cuts = f->cuts[d];
    int i = 0;

    while (i < f->cut_counts[d] && cuts[i] < place)
        i++;
    if (i < f->cut_counts[d] && cuts[i] == place)
        return;
    f->is_too_large |= f->cut_counts[d] == MOST_CUTS;
    if (f->is_too_large)
        return;
    memmove(cuts + i + 1, cuts + i, (size_t)(f->cut_counts[d]++ - i) * sizeof(*cuts));
    cuts[i] = place;
}

static bool is_private(const struct formula *f, const struct ir_value *value)
{
    return value->op && value->uses == 1 && value->op->parent == f->region &&
           has_static_shapes(value->op);
}

/* Whether the value is boxes of stored arrays, laid on nothing or on a fill. */
static bool is_patchwork(const struct formula *f, struct ir_value *value)
{
    struct ir_window place;
    int count = 0;

    for (; ir_defined_by(value, IR_UPDATE); value = value->op->operands[0]) {
        const struct ir_value *part = value->op->operands[1];

        window_read(&place, value->op);
        /* A part that is computed goes straight to its place, and is no copy. */
        if (++count > MOST_CUTS || !is_private(f, value) || !window_is_fixed(&place) ||
            !window_is_box(&place) || (is_private(f, part) && is_real_map(part->op)))
            return false;
    }
    return count > 0 && !has_own_memory(viewed_array(value));
}

static bool add_node(struct formula *f, const struct ir_op *op)
{
    f->is_too_large |= f->node_count == MOST_NODES;
    if (!f->is_too_large)
        f->nodes[f->node_count++] = op;
    return !f->is_too_large;
}

static void explore(struct formula *f, const struct ir_op *map)
{
    struct ir_window place;

    for (int i = 0; (i > 0 || add_node(f, map)) && i < map->operand_count; i++) {
        struct ir_value *value = map->operands[i];

        if (is_private(f, value) && is_real_map(value->op))
            explore(f, value->op);
        if (!is_patchwork(f, value))
            continue;
        f->copy_count++;
        for (; ir_defined_by(value, IR_UPDATE) && add_node(f, value->op);
             value = value->op->operands[0]) {
            window_read(&place, value->op);
            for (int d = 0; d < place.base_rank; d++) {
                add_cut(f, d, place.starts[d].constant);
                add_cut(f, d, place.starts[d].constant + window_extent(&place, d));
            }
        }
    }
}

static bool is_node(const struct formula *f, const struct ir_op *op)
{
    for (int i = 0; i < f->node_count; i++)
        if (f->nodes[i] == op)
            return true;
    return false;
}

static struct ir_value *piece_of(const struct formula *f, struct ir_builder *b,
                                 struct ir_value *value, const struct ir_window *box)
{
    const struct ir_op *op = value->op;
    struct ir_window place, within = *box;
    struct ir_value *operands[3];

    if (!is_node(f, op))
        return window_take(b, value, box);
    if (op->code != IR_UPDATE) {
        const struct ir_type *type =
            ir_tensor_type(b->module, value->type->element, box->rank, box->sizes);

        for (int i = 0; i < op->operand_count; i++)
            operands[i] = piece_of(f, b, op->operands[i], box);
        b->location = op->location;
        return ir_clone_op(b, op, operands, &type)->results[0];
    }
    window_read(&place, op);
    within.base_rank = place.rank;
    for (int j = 0; j < place.rank; j++)
        within.starts[j].constant = 0;
    for (int d = 0; d < box->rank; d++) {
        int64_t start = box->starts[d].constant - place.starts[d].constant;

        if (start < 0 || start >= window_extent(&place, d))
            return piece_of(f, b, op->operands[0], box);
        within.dims[d] = window_along(&place, d);
        if (within.dims[d] >= 0)
            within.starts[within.dims[d]].constant = start;
    }
    return window_take(b, op->operands[1], &within);
}

/* `is_stored` says that the result would be stored anyway. */
static void cut(struct ir_op *op, bool is_stored)
{
    struct ir_value *result = op->results[0];
    const struct ir_type *type = result->type;
    struct formula f = {op->parent};
    struct ir_window box;
    int64_t boxes = 1;

    for (int d = 0; d < type->rank; d++) {
        add_cut(&f, d, 0);
        add_cut(&f, d, type->dims[d].bound);
    }
    explore(&f, op);
    for (int d = 0; d < type->rank && boxes <= MOST_BOXES; d++)
        boxes *= f.cut_counts[d] - 1;
    if (f.is_too_large || boxes > MOST_BOXES ||
        (f.copy_count - !is_stored) * ir_element_count(type) < boxes * LEAST_SAVED)
        return;

    struct ir_builder b = ir_builder_before(op);
    struct ir_value *array = ir_undefined(&b, type);

    ir_window_whole(&box, type);
    for (int64_t k = 0; k < boxes; k++) {
        for (int64_t d = type->rank - 1, rest = k; d >= 0; rest /= f.cut_counts[d--] - 1) {
            const int64_t *ends = &f.cuts[d][rest % (f.cut_counts[d] - 1)];

            box.starts[d].constant = ends[0];
            box.sizes[d].bound = ends[1] - ends[0];
        }
        array = ir_update(&b, array, piece_of(&f, &b, result, &box), &box);
    }
    ir_replace(result, array);
}

/* Each formula is found from the op that reads its result. */
static void cut_in(const struct ir_region *region, uint32_t op_count, bool *is_tried)
{
    IR_FOR_EACH_OP (op, region) {
        for (int r = 0; is_loop_or_case(op) && r < op->region_count; r++)
            cut_in(op->regions[r], op_count, is_tried);
        for (int i = 0; op->id < op_count && i < op->operand_count; i++) {
            const struct ir_value *value = op->operands[i];
            struct ir_op *map = value->op;
            bool is_fused = value->uses == 1 && map && map->parent == region;

            if (!map || !is_real_map(map) || (is_fused && is_real_map(op)) || is_tried[map->id] ||
                !ir_is_static(value->type) || ir_element_count(value->type) < LEAST_SAVED ||
                !has_static_shapes(map))
                continue;
            is_tried[map->id] = true;
            cut(map, !is_real_map(op) &&
                         !(is_fused && (op->code == IR_REDUCE || op->code == IR_UPDATE)));
        }
    }
}

void cut_maps(struct ir_module *module)
{
    uint64_t before = module->replacement_count;

    ir_count_uses(module->main->body);
    cut_in(module->main->body, module->op_count, IR_NEW(module, bool, module->op_count));
    if (module->replacement_count != before)
        ir_resolve_region(module->main->body);
}
