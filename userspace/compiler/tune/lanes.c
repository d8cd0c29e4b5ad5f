/* SPDX-License-Identifier: MIT */
#include "compiler/tune/lanes.h"

#include "compiler/lower/index.h"
#include "compiler/tune/costs.h"
#include "compiler/tune/uses.h"
#include "compiler/tune/windows.h"

struct ir_value **new_lanes(const struct ir_builder *b, int count)
{
    return IR_NEW(b->module, struct ir_value *, count);
}

struct ir_value **load_lanes(struct ir_builder *b, struct ir_value *value)
{
    struct ir_value **lanes = new_lanes(b, lane_count(value));
    struct ir_value *source = reshaped_array(value);
    struct ir_window element;

    for (int k = 0; k < lane_count(value); k++) {
        window_on_element(&element, source->type, k);
        lanes[k] = window_take(b, source, &element);
    }
    return lanes;
}

struct ir_value *store_lanes(struct ir_builder *b, struct ir_value *array,
                             const struct ir_window *place, const struct ir_type *type,
                             struct ir_value *const *lanes)
{
    struct ir_window element;

    for (int k = 0; k < ir_element_count(type); k++) {
        window_on_element(&element, type, k);
        window_compose(b, &element, place);
        array = ir_update(b, array, lanes[k], &element);
    }
    return array;
}

static void lanes_of_map(struct ir_builder *b, const struct ir_op *op, struct ir_value ***from,
                         struct ir_value **lanes)
{
    const struct ir_type *type = ir_scalar_type(b->module, op->results[0]->type->element);
    struct ir_value *operands[3];

    for (int k = 0; k < lane_count(op->results[0]); k++) {
        for (int i = 0; i < op->operand_count; i++)
            operands[i] = from[i][k];
        lanes[k] = ir_clone_op(b, op, operands, &type)->results[0];
    }
}

/*
 * The window that has an array's `first` dimensions, then those in neither list, then the `last`.
 * Returns how many elements the last ones hold.
 */
static int arrange(struct ir_window *window, const struct ir_type *type, struct ir_ints first,
                   struct ir_ints last)
{
    int rank = 0, count = 1;

    ir_window_whole(window, type);
    for (int i = 0; i < first.count; i++)
        window->dims[rank++] = (int)first.at[i];
    for (int d = 0; d < type->rank; d++)
        if (ir_ints_find(first, d) < 0 && ir_ints_find(last, d) < 0)
            window->dims[rank++] = d;
    for (int i = 0; i < last.count; i++) {
        window->dims[rank++] = (int)last.at[i];
        count *= (int)type->dims[last.at[i]].bound;
    }
    for (int j = 0; j < rank; j++)
        window->sizes[j] = type->dims[window->dims[j]];
    return count;
}

/* Sums of halves are kept in f32, as the kernels keep them. */
static enum vtpu_type total_type(enum vtpu_type element)
{
    return ir_element_is(element, IR_TYPES_FLOAT) && element != VTPU_F64 ? VTPU_F32 : element;
}

/* Folds neighbours, level by level. Each of the `length` terms has a value for each input. */
static void fold_terms(struct ir_builder *b, struct ir_region *region, enum ir_opcode combiner,
                       struct ir_value **terms, int length, int inputs)
{
    for (; length > 1; length = (length + 1) / 2) {
        for (int k = 0; k < length; k += 2) {
            struct ir_value **pair = terms + k * inputs, **total = terms + k / 2 * inputs;

            if (k + 1 == length)
                memcpy(total, pair, (size_t)inputs * sizeof(struct ir_value *));
            else if (combiner != IR_OPCODE_COUNT)
                *total = ir_binary(b, combiner, pair[0], pair[1]);
            else
                ir_inline_region(b, region, pair, total);
        }
    }
}

static void lanes_of_reduce(struct ir_builder *b, const struct ir_op *op, struct ir_value ***from,
                            struct ir_value **totals)
{
    const struct ir_type *type = op->operands[0]->type;
    enum ir_opcode combiner = ir_region_combiner(op->regions[0]);
    struct ir_window order;
    int inputs = op->result_count, count = lane_count(op->results[0]);
    int length = arrange(&order, type, IR_NO_INTS, ir_ints(op, IR_ATTR_DIMENSIONS));
    struct ir_value **terms = new_lanes(b, (length + 1) * inputs);
    bool widens = combiner == IR_ADD || combiner == IR_MULTIPLY;

    for (int k = 0; k < count; k++) {
        for (int i = 0; i < inputs; i++) {
            terms[i] = from[inputs + i][0];
            for (int j = 0; j < length; j++)
                terms[(1 + j) * inputs + i] = from[i][window_place(&order, type, k * length + j)];
        }
        for (int j = 0; widens && j <= length; j++)
            terms[j] = ir_convert(b, terms[j], total_type(type->element));
        /* The initial value comes first, and joins the others last. */
        fold_terms(b, op->regions[0], combiner, terms + inputs, length, inputs);
        fold_terms(b, op->regions[0], combiner, terms, 2, inputs);
        for (int i = 0; i < inputs; i++)
            totals[i * count + k] = ir_convert(b, terms[i], op->results[i]->type->element);
    }
}

static void lanes_of_dot(struct ir_builder *b, const struct ir_op *op, struct ir_value ***from,
                         struct ir_value **totals)
{
    static const enum ir_attr_key keys[2][2] = {
        {IR_ATTR_LHS_BATCHING_DIMENSIONS, IR_ATTR_LHS_CONTRACTING_DIMENSIONS},
        {IR_ATTR_RHS_BATCHING_DIMENSIONS, IR_ATTR_RHS_CONTRACTING_DIMENSIONS},
    };
    struct ir_value *result = op->results[0], **rows[2], *terms[MOST_SPLIT_ELEMENTS + 1];
    enum vtpu_type element = result->type->element, wide = total_type(element);
    int length = 1, count[2], batches = 1;

    if (op->operands[0]->type->element == VTPU_F64 || op->operands[1]->type->element == VTPU_F64)
        wide = VTPU_F64;
    for (int i = 0; i < ir_ints(op, keys[0][0]).count; i++)
        batches *= (int)result->type->dims[i].bound;
    for (int side = 0; side < 2; side++) {
        struct ir_value *operand = op->operands[side];
        struct ir_window order;

        length =
            arrange(&order, operand->type, ir_ints(op, keys[side][0]), ir_ints(op, keys[side][1]));
        count[side] = lane_count(operand) / batches / length;
        rows[side] = new_lanes(b, lane_count(operand));
        for (int k = 0; k < lane_count(operand); k++)
            rows[side][k] = ir_convert(b, from[side][window_place(&order, operand->type, k)], wide);
    }
    for (int k = 0; k < lane_count(result); k++) {
        int left = k / count[1], right = left / count[0] * count[1] + k % count[1];

        for (int j = 0; j < length; j++)
            terms[j] = ir_mul(b, rows[0][left * length + j], rows[1][right * length + j]);
        fold_terms(b, NULL, IR_ADD, terms, length, 1);
        totals[k] = ir_convert(b, terms[0], element);
    }
}

static void lanes_of_scan(struct ir_builder *b, const struct ir_op *op, struct ir_value ***from,
                          struct ir_value **lanes)
{
    const struct ir_type *type = op->results[0]->type;
    struct ir_window order;
    int length = arrange(&order, type, IR_NO_INTS, IR_INTS(ir_int(op, IR_ATTR_DIMENSION)));
    struct ir_value *total = NULL;

    for (int k = 0; k < lane_count(op->results[0]); k++) {
        int index = ir_int(op, IR_ATTR_BACKWARDS) ? lane_count(op->results[0]) - 1 - k : k;
        int64_t place = window_place(&order, type, index);

        lanes[place] = total = ir_binary(b, ir_region_combiner(op->regions[0]),
                                         k % length ? total : from[1][0], from[0][place]);
    }
}

/* Moves an element's window by an index, as far as `room` allows. Gives whether it did. */
static struct ir_value *move_by(struct ir_builder *b, struct ir_offset *start,
                                struct ir_value *scalar, int64_t room)
{
    struct index wanted = index_of_scalar(b, scalar);
    struct index nearest = index_clamp(b, wanted, index_constant(room));

    *start = index_offset(index_plus(b, nearest, start->constant));
    return index_pred(b, index_compare(b, IR_EQ, wanted, nearest));
}

static void lanes_of_gather(struct ir_builder *b, const struct ir_op *op, struct ir_value ***from,
                            struct ir_value **lanes)
{
    const struct ir_type *base = op->operands[0]->type, *type = op->results[0]->type;
    struct ir_ints dims = ir_ints(op, IR_ATTR_DIMS), moves = ir_ints(op, IR_ATTR_MOVES);
    struct ir_ints rows = ir_ints(op, IR_ATTR_ROWS);
    struct ir_window in_result, element;

    for (int k = 0; k < lane_count(op->results[0]); k++) {
        int64_t room[IR_MAX_RANK], row = 0;

        window_on_element(&in_result, type, k);
        window_on_element(&element, base, 0);
        for (int d = 0; d < base->rank; d++)
            room[d] = base->dims[d].bound - 1;
        for (int j = 0; j < type->rank; j++) {
            if (moves.at[j] >= 0) {
                element.starts[moves.at[j]].constant += in_result.starts[j].constant;
                room[moves.at[j]] -= type->dims[j].bound - 1;
            }
        }
        for (int r = 0; r < rows.count; r++)
            row = row * type->dims[rows.at[r]].bound + in_result.starts[rows.at[r]].constant;
        for (int i = 0; i < dims.count; i++)
            move_by(b, &element.starts[dims.at[i]], from[1 + i][row], room[dims.at[i]]);
        lanes[k] = from[0] && window_is_fixed(&element) ? from[0][window_place(&element, base, 0)]
                                                        : window_take(b, op->operands[0], &element);
    }
}

struct ir_value **compute_lanes(struct ir_builder *b, const struct ir_op *op,
                                struct ir_value ***from)
{
    struct ir_value **lanes = new_lanes(b, op->result_count * lane_count(op->results[0]));

    if (op->code == IR_REDUCE)
        lanes_of_reduce(b, op, from, lanes);
    else if (op->code == IR_DOT_GENERAL)
        lanes_of_dot(b, op, from, lanes);
    else if (op->code == IR_SCAN)
        lanes_of_scan(b, op, from, lanes);
    else if (op->code == IR_ROW_GATHER)
        lanes_of_gather(b, op, from, lanes);
    else
        lanes_of_map(b, op, from, lanes);
    return lanes;
}

/* A row that is out of range writes back what it read. */
struct ir_value *scatter_lanes(struct ir_builder *b, const struct ir_op *op,
                               struct ir_value ***from)
{
    struct ir_value *array = op->operands[0];
    const struct ir_type *rows = op->operands[1]->type;
    struct ir_ints dims = ir_ints(op, IR_ATTR_DIMS);
    struct ir_window in_rows, element;

    for (int k = 0; k < lane_count(op->operands[1]); k++) {
        struct ir_value *inside = NULL, *value = from[1][k];

        window_on_element(&in_rows, rows, k);
        window_on_element(&element, array->type, 0);
        memcpy(element.starts, in_rows.starts + 1,
               (size_t)element.base_rank * sizeof(*element.starts));
        for (int i = 0; i < dims.count; i++) {
            int64_t d = dims.at[i], room = array->type->dims[d].bound - rows->dims[d + 1].bound;
            struct ir_value *fits =
                move_by(b, &element.starts[d], from[2 + i][in_rows.starts[0].constant], room);

            inside = inside ? ir_and(b, inside, fits) : fits;
        }

        struct ir_value *old = ir_window(b, array, &element);

        if (op->region_count)
            value = ir_binary(b, ir_region_combiner(op->regions[0]), old, value);
        array = ir_update(b, array, inside ? ir_select(b, inside, value, old) : value, &element);
    }
    return array;
}
