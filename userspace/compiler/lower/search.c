/* SPDX-License-Identifier: MIT */
/*
 * StableHLO has no op for a binary search, so searchsorted, interp, digitize and histogram arrive
 * as this loop over all their queries at once:
 *
 *     low, high = 0, len(table)
 *     for _ in range(steps):
 *         middle = low + (high - low) / 2
 *         left = f(queries) < g(table[middle])    # or <=
 *         low, high = select(left, low, middle), select(left, middle, high)
 *
 * Where g is elementwise, f and g are computed once, and the loop becomes a vtpu.search. That takes
 * the same steps, so it gives the same `high` even for a table that is not sorted.
 */
#include <vtpu/isa.h>

#include "compiler/lower/lowerings.h"

enum {
    LONGEST_TABLE = 1 << 19, /* so that it fits VMEM */
    /* Each core takes in the whole table, which must not cost more than the loop would. */
    MOST_ELEMENTS_A_STEP = 8,
    MOST_REBUILT = 500,
};

struct search {
    struct ir_op *loop;
    struct ir_region *body;
    struct ir_value *low, *high, *middle;
    struct ir_value *table; /* as it is outside the loop */
    int budget;
};

static bool is_splat_of(const struct ir_value *value, int64_t number)
{
    const struct ir_dense *dense;

    while (ir_defined_by(value, IR_WINDOW) || ir_defined_by(value, IR_RESHAPE))
        value = value->op->operands[0];
    dense = ir_constant_of(value);
    return dense && (dense->splat || value->type->rank == 0) &&
           ir_element_is(value->type->element, IR_TYPES_INTEGER) &&
           ir_dense_int(dense, 0) == number;
}

/* The operand beside `one`, if the value is that op of two. Otherwise NULL. */
static struct ir_value *other_operand(const struct ir_value *value, enum ir_opcode code,
                                      const struct ir_value *one)
{
    const struct ir_op *op = ir_defined_by(value, code);

    if (!op || (op->operands[0] != one && op->operands[1] != one))
        return NULL;
    return op->operands[op->operands[0] == one];
}

static struct ir_value *next_of(const struct search *s, const struct ir_value *argument)
{
    return s->body->last->operands[argument->index];
}

static struct ir_value *first_of(const struct search *s, const struct ir_value *argument)
{
    return s->loop->operands[argument->index];
}

/* The body's argument that counts the turns, or NULL. */
static struct ir_value *find_counter(const struct search *s, int64_t *out_steps)
{
    const struct ir_region *condition = s->loop->regions[0];
    const struct ir_op *test = ir_defined_by(condition->last->operands[0], IR_COMPARE);

    if (!test || ir_int(test, IR_ATTR_COMPARISON_DIRECTION) != IR_LT ||
        test->operands[0]->region != condition || !ir_constant_int(test->operands[1], out_steps) ||
        *out_steps < 1 || *out_steps > VTPU_ISA_MAX_SEARCH_STEPS)
        return NULL;

    struct ir_value *counter = s->body->arguments[test->operands[0]->index];
    struct ir_value *step = other_operand(next_of(s, counter), IR_ADD, counter);

    return step && is_splat_of(step, 1) && is_splat_of(first_of(s, counter), 0) ? counter : NULL;
}

static bool is_middle(const struct search *s)
{
    const struct ir_value *half = other_operand(s->middle, IR_ADD, s->low);
    const struct ir_op *halving = half ? half->op : NULL;

    if (!halving || (halving->code != IR_DIVIDE && halving->code != IR_SHIFT_RIGHT_LOGICAL) ||
        !is_splat_of(halving->operands[1], halving->code == IR_DIVIDE ? 2 : 1))
        return false;

    const struct ir_op *gap = ir_defined_by(halving->operands[0], IR_SUBTRACT);

    return gap && gap->operands[0] == s->high && gap->operands[1] == s->low;
}

/* Finds the two ends and the middle, and gives the comparison that chooses between them. */
static struct ir_op *find_halving(struct search *s)
{
    for (int i = 0; i < s->body->argument_count; i++) {
        const struct ir_op *lower = ir_defined_by(s->body->last->operands[i], IR_SELECT);

        s->low = s->body->arguments[i];
        if (!lower || lower->operands[1] != s->low)
            continue;
        s->middle = lower->operands[2];
        for (int j = 0; j < s->body->argument_count; j++) {
            const struct ir_op *upper = ir_defined_by(s->body->last->operands[j], IR_SELECT);

            s->high = s->body->arguments[j];
            if (upper && upper->operands[0] == lower->operands[0] &&
                upper->operands[1] == s->middle && upper->operands[2] == s->high && is_middle(s))
                return ir_defined_by(lower->operands[0], IR_COMPARE);
        }
    }
    return NULL;
}

/* The value, made again before the loop, if it is the same on every turn. Otherwise NULL. */
static struct ir_value *hoist(struct ir_builder *b, struct search *s, struct ir_value *value)
{
    struct ir_op *op = value->op;

    if (value->region == s->body)
        return next_of(s, value) == value ? first_of(s, value) : NULL;
    if (!op || op->parent != s->body)
        return value;
    if (--s->budget < 0 || op->region_count || ir_has_effects(op) || op->result_count != 1 ||
        !ir_is_static(value->type))
        return NULL;

    struct ir_value **operands = IR_NEW(b->module, struct ir_value *, op->operand_count);

    for (int i = 0; i < op->operand_count; i++)
        if (!(operands[i] = hoist(b, s, op->operands[i])))
            return NULL;
    return ir_clone_op(b, op, operands, NULL)->results[0];
}

/* Whether the value is the elements at `middle` of a vector. */
static bool is_lookup(const struct search *s, const struct ir_value *value)
{
    const struct ir_op *op = ir_defined_by(value, IR_ROW_GATHER);

    return op && op->operand_count == 2 && op->operands[1] == s->middle &&
           op->operands[0]->type->rank == 1 &&
           ir_element_count(value->type) == ir_element_count(s->middle->type);
}

/* The value for every element of the table, if it depends on nothing but one of those. */
static struct ir_value *tabulate(struct ir_builder *b, struct search *s, struct ir_value *value)
{
    const struct ir_dense *constant = ir_constant_of(value);
    struct ir_op *op = value->op;
    struct ir_value *operands[3];

    if (!op || --s->budget < 0)
        return NULL;
    /* A lookup may have a dimension of size 1 for its window. */
    if (op->code == IR_RESHAPE && is_lookup(s, op->operands[0]) &&
        ir_same_shape(value->type, s->middle->type))
        op = op->operands[0]->op;
    if (is_lookup(s, op->results[0]))
        return hoist(b, s, op->operands[0]) == s->table ? s->table : NULL;
    if (constant && constant->splat)
        return ir_constant(b, ir_with_element(b->module, s->table->type, value->type->element),
                           constant->data, true);
    if (op->code == IR_WINDOW && op->operands[0]->type->rank == 0) {
        operands[0] = hoist(b, s, op->operands[0]);
        return operands[0] ? ir_splat(b, operands[0], s->table->type) : NULL;
    }
    if (!ir_opcode_is(op->code, IR_FLAG_ELEMENTWISE) || op->parent != s->body)
        return NULL;
    for (int i = 0; i < op->operand_count; i++)
        if (!(operands[i] = tabulate(b, s, op->operands[i])))
            return NULL;

    const struct ir_type *type = ir_with_element(b->module, s->table->type, value->type->element);

    return ir_clone_op(b, op, operands, &type)->results[0];
}

static bool find_table(struct ir_builder *b, struct search *s, int64_t steps)
{
    IR_FOR_EACH_OP (op, s->body)
        if (op->result_count == 1 && is_lookup(s, op->results[0]))
            s->table = hoist(b, s, op->operands[0]);
    if (!s->table || !ir_is_static(s->table->type))
        return false;

    const int64_t length = ir_element_count(s->table->type);

    return length > 0 && length <= LONGEST_TABLE && is_splat_of(first_of(s, s->low), 0) &&
           is_splat_of(first_of(s, s->high), length) &&
           length <= ir_element_count(s->high->type) * steps * MOST_ELEMENTS_A_STEP;
}

/* Whether the search gives all that is wanted of the loop. */
static bool only_high_matters(const struct search *s)
{
    for (int i = 0; i < s->loop->result_count; i++)
        if (s->loop->results[i]->uses && i != s->high->index)
            return false;
    return !ir_has_effects(s->loop);
}

static void replace_if_search(struct ir_builder *b, struct ir_op *op, void *context)
{
    struct search s = {op, .budget = MOST_REBUILT};
    bool *has_counted = context;
    struct ir_op *compare;
    int64_t steps;

    if (op->code != IR_WHILE)
        return;
    s.body = op->regions[1];
    if (!find_counter(&s, &steps) || !(compare = find_halving(&s)))
        return;
    /* Once is enough, since a replacement uses nothing that its loop did not. */
    if (!*has_counted)
        ir_count_uses(b->module->main->body);
    *has_counted = true;
    ir_resolve_region(s.body);

    const enum vtpu_type element = compare->operands[0]->type->element;
    const enum vtpu_type ends = s.high->type->element;
    const int64_t direction = ir_int(compare, IR_ATTR_COMPARISON_DIRECTION);

    if ((direction != IR_LT && direction != IR_LE) || !ir_element_is(element, IR_TYPES_INTEGER) ||
        element == VTPU_U64 || (ends != VTPU_U32 && ends != VTPU_S32) || s.high->type->rank == 0 ||
        !ir_is_static(s.high->type) || !only_high_matters(&s) || !find_table(b, &s, steps))
        return;

    struct ir_value *keys[] = {hoist(b, &s, compare->operands[0]), NULL};

    keys[1] = tabulate(b, &s, compare->operands[1]);
    if (!keys[0] || !keys[1])
        return;
    for (int i = 0; i < 2; i++)
        keys[i] = ir_convert(b, keys[i],
                             element == VTPU_S64 || element == VTPU_U32 ? VTPU_S64 : VTPU_S32);

    struct ir_value *found =
        ir_build_value(b, IR_SEARCH, 2, keys, ir_with_element(b->module, s.high->type, VTPU_S32));

    ir_set_int(found->op, IR_ATTR_K, steps);
    ir_set_int(found->op, IR_ATTR_COMPARISON_DIRECTION, direction);
    ir_replace(op->results[s.high->index], ir_convert(b, found, ends));
    ir_erase(op);
}

void lower_searches(struct ir_module *module)
{
    ir_rewrite(module->main->body, replace_if_search, &(bool){false});
}
