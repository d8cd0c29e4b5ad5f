/* SPDX-License-Identifier: MIT */
/*
 * sort and top_k. Each finds a permutation, and the operands are then gathered through it. Every
 * sort is stable.
 *
 * Most comparators work out a key from each side and compare the two, and on a tie perhaps further
 * keys. Those are worked out once, and ordered 32 bits at a time, the least significant first
 * (ranking.h). Any other comparator goes into a network, in which first positions settle ties.
 */
#include "compiler/expand/expansions.h"
#include "compiler/expand/network.h"
#include "compiler/expand/ranking.h"

/* How many values of a comparator are looked at, in search of its key. */
#define KEY_SEARCH_LIMIT 1000

typedef LIST(struct ir_value *) value_list;

struct sorting {
    struct ir_builder *b;
    const struct ir_type *shape;
    int dimension;
    struct index outer, length, inner; /* the elements before, along and after the dimension */
    struct ir_dim height, columns;     /* of the network's arrays */

    struct ir_region *comparator;
    int *carried; /* for each operand, which array has it; -1 if the comparator ignores it */
};

static struct sorting begin(struct ir_builder *b, const struct ir_type *shape, int dimension)
{
    struct sorting s = {.b = b, .shape = shape, .dimension = dimension};

    s.outer = index_product(b, dimension, shape->dims);
    s.length = index_of_dim(shape->dims[dimension]);
    s.inner = index_product(b, shape->rank - dimension - 1, shape->dims + dimension + 1);
    s.height = index_dim(network_height(b, s.length));
    s.columns = index_dim(index_mul(b, s.outer, s.inner));
    return s;
}

/* The sorted dimension first, padded to the network's height, and all others as one. */
static struct ir_value *as_columns(const struct sorting *s, struct ir_value *x,
                                   struct ir_value *fill)
{
    struct ir_dim length = s->shape->dims[s->dimension], dims[] = {s->height, s->columns};
    struct ir_value *padded;

    x = ir_reshape(s->b, x, 3, (struct ir_dim[]){index_dim(s->outer), length, index_dim(s->inner)});
    x = ir_transpose(s->b, x, IR_INTS(1, 0, 2));
    x = ir_reshape(s->b, x, 2, (struct ir_dim[]){length, s->columns});
    if (ir_same_dim(length, s->height))
        return x;
    padded = ir_splat(s->b, fill, ir_tensor_type(s->b->module, x->type->element, 2, dims));
    return array_set_slice(s->b, padded, 0, index_constant(0), index_constant(1), x);
}

static struct ir_value *first_positions(const struct sorting *s, enum vtpu_type element)
{
    const struct ir_dim dims[] = {s->height, s->columns};

    return ir_iota(s->b, ir_tensor_type(s->b->module, element, 2, dims), 0);
}

static void swap_where(struct ir_builder *b, struct ir_value *condition, int count,
                       struct ir_value **firsts, struct ir_value **seconds)
{
    for (int i = 0; i < count; i++) {
        struct ir_value *first = ir_select(b, condition, seconds[i], firsts[i]);

        seconds[i] = ir_select(b, condition, firsts[i], seconds[i]);
        firsts[i] = first;
    }
}

static struct ir_value *compare_items(struct ir_builder *b, const struct sorting *s,
                                      struct ir_value **left, struct ir_value **right)
{
    struct ir_value **arguments, *result;

    arguments = IR_NEW(b->module, struct ir_value *, s->comparator->argument_count);
    for (int i = 0; i < s->comparator->argument_count; i++) {
        int array = s->carried[i / 2];

        arguments[i] = array < 0 ? ir_int_like(b, s->comparator->arguments[i], 0)
                                 : (i % 2 ? right : left)[array];
    }
    array_apply(b, s->comparator, arguments, &result);
    return result;
}

/* The item that came later goes first only if it compares as less, and is not padding. */
static void order_by_comparing(struct ir_builder *b, const struct network *network,
                               struct ir_value **firsts, struct ir_value **seconds)
{
    const struct sorting *s = network->context;
    struct ir_value *swap = ir_compare(b, IR_GT, firsts[0], seconds[0]);

    swap_where(b, swap, network->count, firsts, seconds);
    swap = compare_items(b, s, seconds, firsts);
    swap = FORMULA(b, "(less, position, n) less & position < like(n, position)", swap, seconds[0],
                   index_value(b, s->length));
    swap_where(b, swap, network->count, firsts, seconds);
}

/* The positions come first in `arrays`. Gives them in order, in the operands' shape. */
static struct ir_value *run_network(struct sorting *s, int count, struct ir_value **arrays)
{
    struct ir_value *positions;

    network_sort(s->b, &(struct network){count, arrays, order_by_comparing, s});
    positions = ir_reshape(s->b, arrays[0], 3,
                           (struct ir_dim[]){s->height, index_dim(s->outer), index_dim(s->inner)});
    positions = array_slice(s->b, positions, 0, index_constant(0), s->shape->dims[s->dimension],
                            index_constant(1));
    positions = ir_transpose(s->b, positions, IR_INTS(1, 0, 2));
    return ir_reshape(s->b, positions, s->shape->rank, s->shape->dims);
}

static enum vtpu_type position_type(const struct sorting *s)
{
    return s->height.bound <= INT32_MAX ? VTPU_S32 : VTPU_S64;
}

/* Whether the region, or one inside it, uses the value. */
static bool mentions(const struct ir_region *region, const struct ir_value *value)
{
    for (const struct ir_op *op = region->first; op; op = op->next) {
        for (int i = 0; i < op->operand_count; i++)
            if (ir_resolve(op->operands[i]) == value)
                return true;
        for (int r = 0; r < op->region_count; r++)
            if (mentions(op->regions[r], value))
                return true;
    }
    return false;
}

static struct ir_value *sort_by_comparator(struct sorting *s, const struct ir_op *op)
{
    struct ir_value **arrays = IR_NEW(s->b->module, struct ir_value *, op->operand_count + 1);
    struct ir_region *region = op->regions[0];
    int count = 0;

    s->comparator = region;
    s->carried = IR_NEW(s->b->module, int, op->operand_count);
    arrays[count++] = first_positions(s, position_type(s));
    for (int i = 0; i < op->operand_count; i++) {
        struct ir_value *x = op->operands[i];

        s->carried[i] = -1;
        if (mentions(region, region->arguments[2 * i]) ||
            mentions(region, region->arguments[2 * i + 1])) {
            s->carried[i] = count;
            arrays[count++] = as_columns(s, x, ir_int_like(s->b, x, 0));
        }
    }
    return run_network(s, count, arrays);
}

/* ---- Keys ---- */

/* Whether `right` is made of the right-hand arguments as `left` is of the left-hand ones. */
static bool are_twins(const struct ir_region *region, struct ir_value *left, struct ir_value *right,
                      int *budget)
{
    const struct ir_op *a, *b;

    left = ir_resolve(left);
    right = ir_resolve(right);
    if (--*budget < 0 || !ir_same_type(left->type, right->type))
        return false;
    if (left->region == region || right->region == region)
        return left->region == right->region && left->index % 2 == 0 &&
               right->index == left->index + 1;
    if (ir_constant_of(left) && ir_constant_of(right))
        return !memcmp(ir_constant_of(left)->data, ir_constant_of(right)->data,
                       (size_t)ir_element_bytes(left->type->element));
    a = left->op;
    b = right->op;
    if (!a || !b || a->parent != region || b->parent != region)
        return left == right && (!a || a->parent != region);
    if (a->code != b->code)
        return false;
    /* An elementwise op has only integers as attributes. */
    for (const unsigned char *key = ir_op_table[a->code].attrs; *key != IR_ATTR_OTHER; key++)
        if (ir_int(a, *key) != ir_int(b, *key))
            return false;
    for (int i = 0; i < a->operand_count; i++)
        if (!are_twins(region, a->operands[i], b->operands[i], budget))
            return false;
    return true;
}

/* The value's op, if that is < or > between real keys. */
static struct ir_op *as_key_comparison(const struct ir_region *region, struct ir_value *value)
{
    struct ir_op *compare = ir_defined_by(ir_resolve(value), IR_COMPARE);
    int budget = KEY_SEARCH_LIMIT;
    int64_t direction;

    if (!compare || compare->parent != region || is_complex(compare->operands[0]))
        return NULL;
    direction = ir_int(compare, IR_ATTR_COMPARISON_DIRECTION);
    if (direction != IR_LT && direction != IR_GT)
        return NULL;
    return are_twins(region, compare->operands[0], compare->operands[1], &budget) ? compare : NULL;
}

static bool is_tie_in(const struct ir_op *compare, struct ir_value *value)
{
    const struct ir_op *tie = ir_defined_by(ir_resolve(value), IR_COMPARE);

    return tie && ir_int(tie, IR_ATTR_COMPARISON_DIRECTION) == IR_EQ &&
           ir_int(tie, IR_ATTR_COMPARE_TYPE) == ir_int(compare, IR_ATTR_COMPARE_TYPE) &&
           ir_resolve(tie->operands[0]) == ir_resolve(compare->operands[0]) &&
           ir_resolve(tie->operands[1]) == ir_resolve(compare->operands[1]);
}

/* If *value is `a < b | (a == b & rest)`, gives the first comparison, and leaves the rest there. */
static struct ir_op *split_off_key(const struct ir_region *region, struct ir_value **value)
{
    const struct ir_op *either = ir_defined_by(ir_resolve(*value), IR_OR);

    for (int i = 0; either && i < 4; i++) {
        struct ir_op *compare = as_key_comparison(region, either->operands[i / 2]);
        const struct ir_op *both = ir_defined_by(ir_resolve(either->operands[1 - i / 2]), IR_AND);

        if (compare && both && is_tie_in(compare, both->operands[i % 2])) {
            *value = both->operands[1 - i % 2];
            return compare;
        }
    }
    return NULL;
}

/* Lists the comparisons of keys, the most significant first. False if there is more to it. */
static bool find_keys(const struct ir_region *region, value_list *comparisons)
{
    struct ir_value *rest = region->last->operands[0];
    struct ir_op *compare;

    if (!ir_region_is_elementwise(region))
        return false;
    while ((compare = split_off_key(region, &rest)))
        LIST_PUSH(region->module->arena, comparisons, compare->results[0]);
    LIST_PUSH(region->module->arena, comparisons, ir_resolve(rest));
    return as_key_comparison(region, rest);
}

/* Appends i32s that rise as the key does, or falls, the most significant first. */
static void add_words(struct ir_builder *b, struct ir_value *key, bool falling, value_list *words)
{
    if (ir_element_is(key->type->element, IR_TYPES_FLOAT))
        key = FORMULA(b, "(x) total_order(x)", key);
    else if (ir_element_is(key->type->element, IR_TYPES_UNSIGNED))
        key = FORMULA(b, "(x) signed(x ^ 1 << width(x) - 1)", key);
    if (falling)
        key = ir_unary(b, IR_NOT, key);
    if (ir_element_bytes(key->type->element) > 4) {
        LIST_PUSH(b->module->arena, words, FORMULA(b, "(x) s32(x >> 32)", key));
        key = FORMULA(b, "(x) x ^ 1 << 31", key);
    }
    LIST_PUSH(b->module->arena, words, ir_convert(b, key, VTPU_S32));
}

static void add_key(struct ir_builder *b, const struct ir_op *op, const struct ir_op *compare,
                    value_list *words)
{
    struct ir_region *region = op->regions[0];
    struct ir_value **arguments = IR_NEW(b->module, struct ir_value *, region->argument_count);
    struct ir_value *key;

    for (int i = 0; i < region->argument_count; i++)
        arguments[i] = op->operands[i / 2];
    region->last->operands[0] = compare->operands[0];
    ir_inline_on_arrays(b, region, arguments, &key);
    if (ir_int(compare, IR_ATTR_COMPARE_TYPE) == IR_COMPARE_FLOAT)
        key = FORMULA(b, "(x) x == 0 ? 0 : x", key);
    add_words(b, key, ir_int(compare, IR_ATTR_COMPARISON_DIRECTION) == IR_GT, words);
}

/* Each word's sort keeps the order that the less significant ones left. */
static struct ir_value *sort_by_words(struct ir_builder *b, const value_list *words, int dimension,
                                      struct ir_dim wanted)
{
    struct ir_value *positions = NULL;

    for (size_t k = words->count; k-- > 0;) {
        struct ir_value *keys = words->at[k], *order;

        if (positions)
            keys = ranking_permute(b, keys, dimension, positions);
        order = ranking_positions(b, keys, dimension, k ? keys->type->dims[dimension] : wanted);
        positions = positions ? ranking_permute(b, positions, dimension, order) : order;
    }
    return positions;
}

/* ---- The ops ---- */

static struct ir_value *permute(struct ir_builder *b, struct ir_value *x, int dimension,
                                struct ir_value *positions)
{
    if (ir_defined_by(x, IR_IOTA) && ir_int(x->op, IR_ATTR_IOTA_DIMENSION) == dimension)
        return positions;
    return ranking_permute(b, x, dimension, positions);
}

void expand_sort(struct ir_builder *b, struct ir_op *op)
{
    const struct ir_type *shape = op->operands[0]->type;
    int dimension = (int)(ir_int(op, IR_ATTR_DIMENSION) + shape->rank) % shape->rank;
    struct ir_value **results = IR_NEW(b->module, struct ir_value *, op->result_count), *positions;
    value_list comparisons = {0}, words = {0};

    if (shape->dims[dimension].bound <= INT32_MAX && find_keys(op->regions[0], &comparisons)) {
        for (size_t k = 0; k < comparisons.count; k++)
            add_key(b, op, comparisons.at[k]->op, &words);
        positions = sort_by_words(b, &words, dimension, shape->dims[dimension]);
    } else {
        struct sorting s = begin(b, shape, dimension);

        positions = sort_by_comparator(&s, op);
    }
    for (int i = 0; i < op->result_count; i++)
        results[i] = permute(b, op->operands[i], dimension, positions);
    expand_finish(b, op, results);
}

void expand_top_k(struct ir_builder *b, struct ir_op *op)
{
    struct ir_value *x = op->operands[0], *positions;
    int last = x->type->rank - 1;
    value_list words = {0};

    if (x->type->dims[last].bound > INT32_MAX)
        ir_fail(op, VTPU_UNIMPLEMENTED, "its rows are too long for positions of 32 bits");
    add_words(b, x, true, &words);
    positions = sort_by_words(b, &words, last, op->results[0]->type->dims[last]);
    expand_finish(b, op, IR_VALUES(permute(b, x, last, positions), positions));
}
