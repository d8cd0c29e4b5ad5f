/* SPDX-License-Identifier: MIT */
/*
 * A roll or a pad copies an array, and a stencil has several. If only one formula reads them, its
 * result is cut into boxes along their seams. Within a box each of them is just a window of a part.
 */
#include "compiler/tune/tune.h"
#include "compiler/tune/uses.h"
#include "compiler/tune/windows.h"

enum {
    MOST_NODES = 96,
    MOST_VISITS = 256, /* to nodes, on the way to one box */
    MOST_BOXES = 27,
    MOST_CUTS = 5,         /* along one dimension, counting its ends */
    LEAST_SAVED = 1 << 10, /* elements that are not copied, for each box */
    /* In a box with rows shorter than this, each op on an element costs about as many copies. */
    THIN = 8,
};

/*
 * Its nodes are the ops that would go: maps, the updates that patch arrays together, and shifts,
 * which are windows that only move along. Each is read by nodes alone.
 */
struct formula {
    const struct ir_op *root;
    const struct ir_op *nodes[MOST_NODES]; /* a reader before what it reads */
    uint32_t reads[MOST_NODES];
    int node_count, map_count, copy_count, visits;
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

/* Whether a window or an update keeps each dimension where it is, and does not broadcast. */
static bool is_shift(const struct ir_op *op)
{
    struct ir_window window;

    window_read(&window, op);
    for (int j = 0; j < window.rank; j++)
        if (window.sizes[j].bound != 1 && window.dims[j] != j)
            return false;
    return window.rank == window.base_rank && window_is_fixed(&window) && window_is_box(&window);
}

/* Whether the value is boxes of stored arrays, laid on nothing or on a fill. */
static bool is_patchwork(struct ir_value *value)
{
    struct ir_window place;
    int count = 0;

    for (; ir_defined_by(value, IR_UPDATE); value = value->op->operands[0]) {
        const struct ir_value *part = value->op->operands[1];

        window_read(&place, value->op);
        /* A part that is computed goes straight to its place, and is no copy. */
        if (++count > MOST_CUTS || !window_is_fixed(&place) || !window_is_box(&place) ||
            (part->uses == 1 && part->op && is_real_map(part->op)))
            return false;
    }
    return count > 0 && !has_own_memory(viewed_array(value));
}

static int find_node(const struct formula *f, const struct ir_op *op)
{
    for (int i = 0; i < f->node_count; i++)
        if (f->nodes[i] == op)
            return i;
    return -1;
}

/* How many of a node's first operands have the same dimensions as it, give or take a shift. */
static int aligned_operands(const struct ir_op *node)
{
    return node->code == IR_WINDOW   ? 1
           : node->code == IR_UPDATE ? 1 + is_shift(node)
                                     : node->operand_count;
}

static bool could_be_node(const struct formula *f, const struct ir_op *reader,
                          struct ir_value *value)
{
    const struct ir_op *op = value->op;

    if (!op || op->parent != f->root->parent || !has_static_shapes(op))
        return false;
    if (op->code == IR_WINDOW)
        return is_patchwork(op->operands[0]) && is_shift(op);
    return is_real_map(op) ? is_real_map(reader) && value->uses == 1 : is_patchwork(value);
}

/* An op becomes a node once the nodes are found to be all its readers. */
static void find_nodes(struct formula *f)
{
    struct formula met = {0};

    f->nodes[f->node_count++] = f->root;
    for (int k = 0; k < f->node_count && !f->is_too_large; k++) {
        const struct ir_op *reader = f->nodes[k];

        f->map_count += is_real_map(reader);
        for (int i = 0; i < aligned_operands(reader) && !f->is_too_large; i++) {
            struct ir_value *value = reader->operands[i];
            int place = find_node(&met, value->op);

            if (!could_be_node(f, reader, value))
                continue;
            if (place < 0)
                met.nodes[place = met.node_count++] = value->op;
            f->is_too_large = met.node_count == MOST_NODES - 1;
            if (++met.reads[place] < value->uses)
                continue;
            f->nodes[f->node_count++] = value->op;
            f->copy_count += value->op->code == IR_UPDATE && (reader->code != IR_UPDATE || i > 0);
        }
    }
}

/* `offsets` say where the result's first element would be in the value. */
static void find_cuts(struct formula *f, const struct ir_value *value, const int64_t *offsets)
{
    const struct ir_op *op = value->op;
    const struct ir_type *whole = f->root->results[0]->type;
    int64_t moved[IR_MAX_RANK];
    struct ir_window window;

    f->is_too_large |= ++f->visits > MOST_VISITS;
    if (f->is_too_large || find_node(f, op) < 0)
        return;
    if (!is_real_map(op))
        window_read(&window, op);
    for (int d = 0; !is_real_map(op) && d < whole->rank; d++) {
        int64_t start = window.starts[d].constant;
        const int64_t ends[] = {start - offsets[d], start + window_extent(&window, d) - offsets[d]};

        moved[d] = op->code == IR_WINDOW ? offsets[d] + start : offsets[d] - start;
        for (int i = 0; op->code == IR_UPDATE && i < 2; i++)
            if (ends[i] > 0 && ends[i] < whole->dims[d].bound)
                add_cut(f, d, ends[i]);
    }
    for (int i = 0; i < aligned_operands(op); i++)
        find_cuts(f, op->operands[i],
                  is_real_map(op) || (op->code == IR_UPDATE && i == 0) ? offsets : moved);
}

static struct ir_value *piece_of(const struct formula *f, struct ir_builder *b,
                                 struct ir_value *value, const struct ir_window *box)
{
    const struct ir_op *op = value->op;
    struct ir_window place, within = *box;
    struct ir_value *operands[3];

    if (find_node(f, op) < 0)
        return window_take(b, value, box);
    if (is_real_map(op)) {
        const struct ir_type *type =
            ir_tensor_type(b->module, value->type->element, box->rank, box->sizes);

        for (int i = 0; i < op->operand_count; i++)
            operands[i] = piece_of(f, b, op->operands[i], box);
        b->location = op->location;
        return ir_clone_op(b, op, operands, &type)->results[0];
    }
    window_read(&place, op);
    for (int d = 0; d < box->rank; d++) {
        int64_t *start = &within.starts[d].constant;

        *start += op->code == IR_WINDOW ? place.starts[d].constant : -place.starts[d].constant;
        if (op->code == IR_UPDATE && (*start < 0 || *start >= window_extent(&place, d)))
            return piece_of(f, b, op->operands[0], box);
    }
    if (is_shift(op))
        return piece_of(f, b, op->operands[op->code == IR_UPDATE], &within);

    struct ir_window in_part = {.base_rank = place.rank, .rank = box->rank};

    for (int d = 0; d < box->rank; d++) {
        in_part.sizes[d] = box->sizes[d];
        in_part.steps[d].constant = 1;
        in_part.dims[d] = window_along(&place, d);
        if (in_part.dims[d] >= 0)
            in_part.starts[in_part.dims[d]] = within.starts[d];
    }
    return window_take(b, op->operands[1], &in_part);
}

/* The share of the result that is in thin boxes. */
static double thin_share(const struct formula *f, int d)
{
    const int64_t *cuts = f->cuts[d];
    int64_t thin = 0;

    for (int i = 1; f->cut_counts[d] > 2 && i < f->cut_counts[d]; i++)
        thin += cuts[i] - cuts[i - 1] < THIN ? cuts[i] - cuts[i - 1] : 0;
    return (double)thin / (double)cuts[f->cut_counts[d] - 1];
}

/* `is_stored` says that the result would be stored anyway. */
static void cut(struct ir_op *op, bool is_stored)
{
    struct ir_value *result = op->results[0];
    const struct ir_type *type = result->type;
    struct formula f = {op};
    struct ir_window box;
    int64_t boxes = 1;

    find_nodes(&f);

    int saved = f.copy_count - !is_stored;

    if (saved <= 0)
        return;
    for (int d = 0; d < type->rank; d++) {
        add_cut(&f, d, 0);
        add_cut(&f, d, type->dims[d].bound);
    }
    find_cuts(&f, result, (int64_t[IR_MAX_RANK]){0});
    for (int d = 0; d < type->rank && boxes <= MOST_BOXES; d++)
        boxes *= f.cut_counts[d] - 1;
    if (f.is_too_large || boxes > MOST_BOXES ||
        saved * ir_element_count(type) < boxes * LEAST_SAVED ||
        thin_share(&f, type->rank - 1) * THIN * f.map_count > saved)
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
