/* SPDX-License-Identifier: MIT */
/* Follows shape arithmetic back from where it is used, and redoes it on indices. */
#include "compiler/dynamic/values.h"

#include <string.h>

#include "compiler/ir/rewrite.h"
#include "compiler/lower/arrays.h"

/*
 * Arithmetic is followed back only this far. A value beyond that is still right, but its range is
 * not known.
 */
#define MAX_DEPTH 256

static const struct index *elements_of(struct value_table *table, struct ir_value *value,
                                       int depth);

const struct value_facts *values_find(const struct value_table *table, const struct ir_value *value)
{
    return value->id < table->capacity ? table->facts[value->id] : NULL;
}

struct value_facts *values_facts(struct value_table *table, const struct ir_value *value)
{
    if (value->id >= table->capacity) {
        size_t capacity = 2 * (size_t)table->module->value_count;
        struct value_facts **facts = IR_NEW(table->module, struct value_facts *, capacity);

        if (table->capacity)
            memcpy(facts, table->facts, table->capacity * sizeof(*facts));
        table->facts = facts;
        table->capacity = capacity;
    }
    if (!table->facts[value->id])
        table->facts[value->id] = IR_NEW(table->module, struct value_facts, 1);
    return table->facts[value->id];
}

bool values_can_track(const struct ir_value *value)
{
    const struct ir_type *type = value->type;

    return type->kind == IR_TYPE_TENSOR && ir_element_is(type->element, IR_TYPES_BITS) &&
           ir_is_static(type) && ir_element_count(type) <= MAX_TRACKED_ELEMENTS;
}

static struct ir_builder builder_after(const struct ir_value *value)
{
    return ir_builder_before(value->op ? value->op->next : value->region->first);
}

static void coordinates_of(const struct ir_type *type, int64_t position, int64_t *coordinates)
{
    for (int d = type->rank - 1; d >= 0; d--) {
        coordinates[d] = position % type->dims[d].bound;
        position /= type->dims[d].bound;
    }
}

static int64_t position_of(const struct ir_type *type, const int64_t *coordinates)
{
    int64_t position = 0;

    for (int d = 0; d < type->rank; d++)
        position = position * type->dims[d].bound + coordinates[d];
    return position;
}

/* For an op that only moves elements: where in which operand its element at `position` is. */
static int64_t moved_from(const struct ir_op *op, int64_t position, int *out_operand)
{
    const struct ir_type *source = op->operands[0]->type;
    int64_t to[IR_MAX_RANK] = {0}, from[IR_MAX_RANK] = {0};

    *out_operand = 0;
    if (op->code == IR_RESHAPE)
        return position;
    coordinates_of(op->results[0]->type, position, to);
    if (op->code == IR_CONCATENATE) {
        int64_t d = ir_int(op, IR_ATTR_DIMENSION);

        for (; to[d] >= source->dims[d].bound; source = op->operands[++*out_operand]->type)
            to[d] -= source->dims[d].bound;
        return position_of(source, to);
    }
    for (int d = 0; d < source->rank; d++) {
        if (op->code == IR_SLICE)
            from[d] = ir_ints(op, IR_ATTR_START_INDICES).at[d] +
                      to[d] * ir_ints(op, IR_ATTR_STRIDES).at[d];
        else if (op->code == IR_TRANSPOSE)
            from[ir_ints(op, IR_ATTR_PERMUTATION).at[d]] = to[d];
        else if (source->dims[d].bound > 1)
            from[d] = to[ir_ints(op, IR_ATTR_BROADCAST_DIMENSIONS).at[d]];
    }
    return position_of(source, from);
}

/* One element of an elementwise op's result, as it would be if no type were too narrow. */
static bool compute(struct ir_builder *b, const struct ir_op *op, const struct index *x,
                    struct index *out)
{
    bool pred = op->results[0]->type->element == VTPU_PRED;
    struct index zero = index_constant(0);

    switch (op->code) {
    case IR_CONVERT:
        *out = pred ? index_compare(b, IR_NE, x[0], zero) : x[0];
        return true;
    case IR_ADD:
        *out = index_add(b, x[0], x[1]);
        return true;
    case IR_SUBTRACT:
        *out = index_sub(b, x[0], x[1]);
        return true;
    case IR_MULTIPLY:
        *out = index_mul(b, x[0], x[1]);
        return true;
    case IR_DIVIDE:
        *out = index_div(b, x[0], x[1]);
        return true;
    case IR_REMAINDER:
        *out = index_rem(b, x[0], x[1]);
        return true;
    case IR_AND:
    case IR_MINIMUM:
        *out = index_min(b, x[0], x[1]);
        return pred || op->code == IR_MINIMUM;
    case IR_OR:
    case IR_MAXIMUM:
        *out = index_max(b, x[0], x[1]);
        return pred || op->code == IR_MAXIMUM;
    case IR_XOR:
        *out = index_compare(b, IR_NE, x[0], x[1]);
        return pred;
    case IR_NOT:
        *out = index_compare(b, IR_EQ, x[0], zero);
        return pred;
    case IR_NEGATE:
        *out = index_sub(b, zero, x[0]);
        return true;
    case IR_ABS:
        *out = index_max(b, x[0], index_sub(b, zero, x[0]));
        return true;
    case IR_SIGN:
        *out = index_max(b, index_min(b, x[0], index_constant(1)), index_constant(-1));
        return true;
    case IR_CLAMP:
        *out = index_min(b, index_max(b, x[1], x[0]), x[2]);
        return true;
    case IR_COMPARE:
        *out = index_compare(b, (enum ir_direction)ir_int(op, IR_ATTR_COMPARISON_DIRECTION), x[0],
                             x[1]);
        return true;
    case IR_SELECT:
        *out = index_select(b, x[0], x[1], x[2]);
        return true;
    default:
        return false;
    }
}

/*
 * As compute(), but it gives false where the op may wrap, or where an operand is a ui64 that an
 * index may not hold.
 */
static bool compute_exactly(struct ir_builder *b, const struct ir_op *op,
                            const struct index *const *operands, int64_t position,
                            struct index *out)
{
    struct index x[3] = {0};
    int64_t min, max;

    for (int i = 0; i < op->operand_count; i++) {
        const struct ir_type *type = op->operands[i]->type;

        x[i] = operands[i][type->rank ? position : 0];
        if (type->element == VTPU_U64 && x[i].max == INT64_MAX && op->code != IR_MINIMUM)
            return false;
    }
    index_type_range(op->results[0]->type->element, &min, &max);
    return compute(b, op, x, out) && out->min >= min && out->max <= max;
}

static bool follow_op(struct value_table *table, const struct ir_op *op, int depth,
                      struct index *elements)
{
    bool moves = op->code == IR_RESHAPE || op->code == IR_CONCATENATE || op->code == IR_SLICE ||
                 op->code == IR_TRANSPOSE || op->code == IR_BROADCAST_IN_DIM;

    if (!moves && (!ir_opcode_is(op->code, IR_FLAG_ELEMENTWISE) || op->code == IR_BITCAST_CONVERT))
        return false;

    const struct index **operands = IR_NEW(table->module, const struct index *, op->operand_count);

    for (int i = 0; i < op->operand_count; i++) {
        if (!values_can_track(op->operands[i]))
            return false;
        operands[i] = elements_of(table, op->operands[i], depth + 1);
    }

    struct ir_builder b = builder_after(op->results[0]);

    for (int64_t e = 0; e < ir_element_count(op->results[0]->type); e++) {
        if (moves) {
            int operand;
            int64_t position = moved_from(op, e, &operand);

            elements[e] = operands[operand][position];
        } else if (!compute_exactly(&b, op, operands, e, &elements[e])) {
            return false;
        }
    }
    return true;
}

/* The elements as the program itself computes them, with nothing known but their type. */
static void read_elements(struct ir_value *value, struct index *elements)
{
    const struct ir_dense *constant = ir_constant_of(value);
    struct ir_builder b = builder_after(value);

    for (int64_t e = 0; e < ir_element_count(value->type); e++) {
        int64_t coordinates[IR_MAX_RANK] = {0};
        struct ir_window window;

        if (constant) {
            elements[e] = index_of_scalar(&b, ir_int_like(&b, value, ir_dense_int(constant, e)));
            continue;
        }
        coordinates_of(value->type, e, coordinates);
        window_begin(&window, value->type->rank);
        for (int d = 0; d < value->type->rank; d++)
            window.starts[d].constant = coordinates[d];
        elements[e] = index_of_scalar(&b, ir_window(&b, value, &window));
    }
}

/*
 * If the value is one that a loop carries and never changes, gives its initial value. Otherwise
 * gives NULL.
 */
static struct ir_value *loop_invariant(const struct ir_value *value)
{
    const struct ir_op *loop = value->op ? value->op : value->region->parent;

    if (!loop || loop->code != IR_WHILE)
        return NULL;

    const struct ir_region *body = loop->regions[1];

    if (ir_resolve(body->last->operands[value->index]) != body->arguments[value->index])
        return NULL;
    return loop->operands[value->index];
}

static void narrow_to_branches(struct value_table *table, const struct ir_value *result, int depth,
                               struct index *elements)
{
    for (int64_t e = 0; e < ir_element_count(result->type); e++) {
        int64_t min = INT64_MAX, max = INT64_MIN;

        for (int r = 0; r < result->op->region_count; r++) {
            struct ir_value *returned = result->op->regions[r]->last->operands[result->index];
            struct index x = elements_of(table, returned, depth + 1)[e];

            min = x.min < min ? x.min : min;
            max = x.max > max ? x.max : max;
        }
        elements[e] = index_narrow(elements[e], min, max);
    }
}

static const struct index *elements_of(struct value_table *table, struct ir_value *value, int depth)
{
    struct value_facts *facts = values_facts(table, value);
    bool follows = depth < MAX_DEPTH;

    if (facts->elements)
        return facts->elements;

    struct ir_value *first = follows ? loop_invariant(value) : NULL;

    if (first)
        return facts->elements = elements_of(table, first, depth + 1);

    struct index *elements = IR_NEW(table->module, struct index, ir_element_count(value->type) + 1);

    if (!follows || !value->op || !follow_op(table, value->op, depth, elements))
        read_elements(value, elements);
    if (follows && ir_defined_by(value, IR_CASE))
        narrow_to_branches(table, value, depth, elements);
    return facts->elements = elements;
}

const struct index *values_elements(struct value_table *table, struct ir_value *value)
{
    return elements_of(table, value, 0);
}
