/* SPDX-License-Identifier: MIT */
/*
 * JAX wraps each negative index and clamps the outcome, which takes more instructions than most
 * loops have of their own. This follows the range of each integer scalar from the loops' counters,
 * and drops what the ranges decide.
 */
#include "compiler/ir/rewrite.h"
#include "compiler/lower/index.h"
#include "compiler/tune/counters.h"
#include "compiler/tune/tune.h"

/* A u64 is known to be in a range only if its `min` is not negative. */
struct range {
    int64_t min, max;
};

struct known {
    bool is_set;
    struct range range;
};

struct ranges {
    struct known *of; /* by value */
    uint32_t count;
};

static const struct range anything = {INT64_MIN, INT64_MAX};

static int64_t least(int64_t x, int64_t y)
{
    return x < y ? x : y;
}

static int64_t greatest(int64_t x, int64_t y)
{
    return x > y ? x : y;
}

static bool is_integer_scalar(const struct ir_value *value)
{
    return value->type->kind == IR_TYPE_TENSOR && value->type->rank == 0 &&
           ir_element_is(value->type->element, IR_TYPES_BITS);
}

/* The range itself if the type holds it all. Otherwise the value may have wrapped to anything. */
static struct range within(enum vtpu_type element, struct range range)
{
    struct range all;

    index_type_range(element, &all.min, &all.max);
    if (range.min >= all.min && range.max <= all.max)
        return range;
    return element == VTPU_U64 ? anything : all;
}

static struct range range_of(const struct ranges *ranges, const struct ir_value *value)
{
    struct range range = anything;

    if (ir_constant_int(value, &range.min))
        range.max = range.min;
    else if (value->id < ranges->count && ranges->of[value->id].is_set)
        range = ranges->of[value->id].range;
    return within(value->type->element, range);
}

static void set_range(struct ranges *ranges, const struct ir_value *value, struct range range)
{
    if (value->id < ranges->count)
        ranges->of[value->id] = (struct known){true, range};
}

static struct range arithmetic(enum ir_opcode code, struct range x, struct range y)
{
    struct range range = {INT64_MAX, INT64_MIN};

    for (int corner = 0; corner < 4; corner++) {
        int64_t p = corner & 1 ? x.min : x.max, q = corner & 2 ? y.min : y.max, result;

        if (code == IR_ADD        ? __builtin_add_overflow(p, q, &result)
            : code == IR_SUBTRACT ? __builtin_sub_overflow(p, q, &result)
                                  : __builtin_mul_overflow(p, q, &result))
            return anything;
        range = (struct range){least(range.min, result), greatest(range.max, result)};
    }
    return range;
}

static struct range comparison(enum ir_direction direction, struct range x, struct range y)
{
    bool less = x.min<y.max, more = x.max> y.min, same = x.min <= y.max && y.min <= x.max;
    const bool could_hold[] = {[IR_EQ] = same, [IR_NE] = less || more, [IR_GE] = more || same,
                               [IR_GT] = more, [IR_LE] = less || same, [IR_LT] = less};
    const bool could_fail[] = {[IR_NE] = same, [IR_EQ] = less || more, [IR_LT] = more || same,
                               [IR_LE] = more, [IR_GT] = less || same, [IR_GE] = less};

    return (struct range){!could_fail[direction], could_hold[direction]};
}

/* `in` are the operands' ranges. */
static struct range outcome(const struct ir_op *op, const struct range *in)
{
    struct range x = in[0], y = in[1];
    bool is_pred = op->results[0]->type->element == VTPU_PRED;

    switch (op->code) {
    case IR_ADD:
    case IR_SUBTRACT:
    case IR_MULTIPLY:
        return arithmetic(op->code, x, y);
    case IR_MINIMUM:
        return (struct range){least(x.min, y.min), least(x.max, y.max)};
    case IR_MAXIMUM:
        return (struct range){greatest(x.min, y.min), greatest(x.max, y.max)};
    case IR_DIVIDE:
        if (y.min <= 0)
            return anything;
        return (struct range){least(x.min / y.min, x.min / y.max),
                              greatest(x.max / y.min, x.max / y.max)};
    case IR_REMAINDER:
        if (y.min <= 0)
            return anything;
        return (struct range){x.min >= 0 ? 0 : 1 - y.max, x.max <= 0 ? 0 : y.max - 1};
    case IR_AND:
        if (x.min < 0 && y.min < 0)
            return anything;
        return (struct range){is_pred && x.min && y.min,
                              least(x.min < 0 ? INT64_MAX : x.max, y.min < 0 ? INT64_MAX : y.max)};
    case IR_OR:
        return is_pred ? (struct range){x.min || y.min, x.max || y.max} : anything;
    case IR_SHIFT_RIGHT_LOGICAL:
        if (x.min < 0 || y.min != y.max || y.min < 0 || y.min > 62)
            return anything;
        return (struct range){x.min >> y.min, x.max >> y.min};
    case IR_SIGN:
        return (struct range){(x.min > 0) - (x.min < 0), (x.max > 0) - (x.max < 0)};
    case IR_CONVERT:
        return x;
    case IR_SELECT:
        return (struct range){least(y.min, in[2].min), greatest(y.max, in[2].max)};
    case IR_COMPARE:
        if (op->operands[0] == op->operands[1])
            x = y = (struct range){0, 0};
        return comparison((enum ir_direction)ir_int(op, IR_ATTR_COMPARISON_DIRECTION), x, y);
    default:
        return anything;
    }
}

/* A cheaper value that the op's result equals, or NULL. */
static struct ir_value *simpler(struct ir_builder *b, const struct ir_op *op,
                                const struct range *in)
{
    struct ir_value *const *operands = op->operands;
    struct range x = in[0], y = in[1];
    bool on_preds = operands[0]->type->element == VTPU_PRED;
    bool by_power_of_2 = x.min >= 0 && y.min == y.max && y.min > 0 && !(y.min & (y.min - 1));

    switch (op->code) {
    case IR_MINIMUM:
        return x.max <= y.min ? operands[0] : y.max <= x.min ? operands[1] : NULL;
    case IR_MAXIMUM:
        return x.max <= y.min ? operands[1] : y.max <= x.min ? operands[0] : NULL;
    case IR_SELECT:
        return x.min == x.max ? operands[x.min ? 1 : 2] : NULL;
    case IR_AND:
        return !on_preds ? NULL : x.min ? operands[1] : y.min ? operands[0] : NULL;
    case IR_COMPARE:
        return on_preds && !y.max && ir_int(op, IR_ATTR_COMPARISON_DIRECTION) == IR_NE ? operands[0]
                                                                                       : NULL;
    case IR_REMAINDER:
        if (x.min >= 0 && x.max < y.min)
            return operands[0];
        return by_power_of_2 ? ir_and(b, operands[0], ir_int_like(b, operands[0], y.min - 1))
                             : NULL;
    case IR_DIVIDE:
        if (!by_power_of_2)
            return NULL;
        return ir_binary(b, IR_SHIFT_RIGHT_LOGICAL, operands[0],
                         ir_int_like(b, operands[0], __builtin_ctzll((uint64_t)y.min)));
    default:
        return NULL;
    }
}

static const struct ir_op *operand_by(const struct ir_op *op, enum ir_opcode code, int side)
{
    return op ? ir_defined_by(op->operands[side], code) : NULL;
}

/* The scalar that `value` compares with that constant, or NULL. */
static const struct ir_value *compared(const struct ir_value *value, enum ir_direction direction,
                                       int64_t constant)
{
    const struct ir_op *op = ir_defined_by(value, IR_COMPARE);
    int64_t found;

    if (!op || ir_int(op, IR_ATTR_COMPARISON_DIRECTION) != direction ||
        !ir_constant_int(op->operands[1], &found) || found != constant)
        return NULL;
    return op->operands[0];
}

static bool is_by(const struct ir_op *op, const struct ir_value *x, int64_t constant)
{
    int64_t found;

    return op && op->operands[0] == x && ir_constant_int(op->operands[1], &found) &&
           found == constant;
}

/*
 * JAX writes x // n and x % n, which round down, as a select that corrects the op that rounds to
 * zero. If the select is one of those with a positive constant n, gives that op.
 */
static const struct ir_op *rounded_down(const struct ir_op *select, int64_t *out_divisor)
{
    const struct ir_op *both = operand_by(select, IR_AND, 0);
    const struct ir_op *plain = select->operands[2]->op;

    if (!both || !plain || (plain->code != IR_DIVIDE && plain->code != IR_REMAINDER) ||
        !ir_element_is(plain->results[0]->type->element, IR_TYPES_SIGNED) ||
        !ir_constant_int(plain->operands[1], out_divisor) || *out_divisor <= 0)
        return NULL;

    const struct ir_value *x = plain->operands[0], *rest = compared(both->operands[1], IR_NE, 0);
    const struct ir_value *sign = compared(both->operands[0], IR_NE, 1);

    if (!rest || !is_by(ir_defined_by(rest, IR_REMAINDER), x, *out_divisor))
        return NULL;
    if (plain->code == IR_REMAINDER)
        return compared(both->operands[0], IR_LT, 0) == plain->results[0] &&
                       is_by(operand_by(select, IR_ADD, 1), plain->results[0], *out_divisor)
                   ? plain
                   : NULL;
    return sign && ir_defined_by(sign, IR_SIGN) && sign->op->operands[0] == x &&
                   is_by(operand_by(select, IR_SUBTRACT, 1), plain->results[0], 1)
               ? plain
               : NULL;
}

/* Returns whether the select is such an op. By a power of 2, it is one instruction. */
static bool simplify_division(struct ranges *ranges, struct ir_builder *b, struct ir_op *select)
{
    int64_t n;
    const struct ir_op *plain = rounded_down(select, &n);

    if (!plain || ((n & (n - 1)) && plain->code == IR_DIVIDE))
        return false;

    struct ir_value *x = plain->operands[0];

    if (n & (n - 1))
        set_range(ranges, select->results[0], (struct range){0, n - 1});
    else if (plain->code == IR_REMAINDER)
        ir_replace_op(select, IR_VALUES(ir_and(b, x, ir_int_like(b, x, n - 1))));
    else
        ir_replace_op(select,
                      IR_VALUES(ir_binary(b, IR_SHIFT_RIGHT_ARITHMETIC, x,
                                          ir_int_like(b, x, __builtin_ctzll((uint64_t)n)))));
    return true;
}

/* JAX's fori_loop has two counters that go in step. One is enough. */
static void merge_counters(struct ir_op *loop, const struct counter *counter)
{
    struct ir_value *first = loop->operands[counter->index];

    for (int i = 0; i < loop->operand_count; i++) {
        int64_t mine = 0, theirs = 0;

        if (i == counter->index || counter_step(loop, i) != counter->step ||
            !ir_same_type(loop->operands[i]->type, first->type) ||
            (loop->operands[i] != first &&
             !(ir_constant_int(first, &theirs) && ir_constant_int(loop->operands[i], &mine))))
            continue;

        struct ir_value **places[] = {loop->regions[0]->arguments, loop->regions[1]->arguments,
                                      loop->results};
        struct ir_op *starts[] = {loop->regions[0]->first, loop->regions[1]->first, loop->next};

        for (int k = 0; k < 3; k++) {
            struct ir_builder b = ir_builder_before(starts[k]);
            struct ir_value *gap = ir_int_like(&b, first, (int64_t)((uint64_t)mine - theirs));

            ir_replace(places[k][i], ir_add(&b, places[k][counter->index], gap));
        }
    }
}

/* Returns the most turns that this part of the condition allows, or -1. */
static int64_t most_turns(struct ranges *ranges, struct ir_op *loop, const struct ir_value *test,
                          int depth, struct counter *out_counter)
{
    enum {
        DEEPEST = 4
    };

    for (int i = 0; ir_defined_by(test, IR_AND) && depth < DEEPEST && i < 2; i++) {
        int64_t turns = most_turns(ranges, loop, test->op->operands[i], depth + 1, out_counter);

        if (turns >= 0)
            return turns;
    }
    if (!counter_tested_by(loop, test, out_counter))
        return -1;

    struct range first = range_of(ranges, loop->operands[out_counter->index]);
    struct range limit = range_of(ranges, ir_resolve(out_counter->limit));
    struct ir_value *counter = loop->regions[1]->arguments[out_counter->index];
    int64_t step = out_counter->step, short_by = !out_counter->reaches_limit;

    if (counter->type->element == VTPU_U64 && (first.min < 0 || limit.min < 0))
        return -1;

    struct range tested =
        step > 0 ? (struct range){limit.max, limit.max} : (struct range){limit.min, limit.min};

    tested =
        arithmetic(step > 0 ? IR_SUBTRACT : IR_ADD, tested, (struct range){short_by, short_by});

    struct range inside =
        step > 0 ? (struct range){first.min, tested.max} : (struct range){tested.min, first.max};
    struct range next = arithmetic(IR_ADD, inside, (struct range){step, step});
    struct range kept = within(counter->type->element, next);

    /* A counter that could wrap may come round from the other end. */
    if (inside.min > inside.max || kept.min != next.min || kept.max != next.max ||
        (next.min == INT64_MIN && next.max == INT64_MAX))
        return -1;
    set_range(ranges, counter, inside);
    return counter_turns(loop, out_counter, step > 0 ? first.min : first.max,
                         step > 0 ? limit.max : limit.min);
}

static void enter_loop(struct ranges *ranges, struct ir_op *loop)
{
    struct counter counter;
    int64_t turns = most_turns(ranges, loop, loop->regions[0]->last->operands[0], 0, &counter);

    if (turns <= 0)
        return;
    for (int i = 0; i < loop->operand_count; i++) {
        int64_t step = i == counter.index ? 0 : counter_step(loop, i);

        if (!step || !is_integer_scalar(loop->operands[i]))
            continue;

        struct range moved =
            arithmetic(IR_MULTIPLY, (struct range){0, turns - 1}, (struct range){step, step});

        if (moved.min != INT64_MIN)
            set_range(ranges, loop->regions[1]->arguments[i],
                      arithmetic(IR_ADD, range_of(ranges, loop->operands[i]), moved));
    }
    merge_counters(loop, &counter);
}

static void visit(struct ir_builder *b, struct ir_op *op, void *context)
{
    struct ranges *ranges = context;
    struct range in[3] = {anything, anything, anything};

    if (op->code == IR_WHILE)
        enter_loop(ranges, op);
    if (!ir_opcode_is(op->code, IR_FLAG_ELEMENTWISE) || !is_integer_scalar(op->results[0]))
        return;
    if (op->code == IR_SELECT && simplify_division(ranges, b, op))
        return;
    for (int i = 0; i < op->operand_count; i++) {
        if (!is_integer_scalar(op->operands[i]))
            return;
        in[i] = range_of(ranges, op->operands[i]);
        if (op->operands[i]->type->element == VTPU_U64 && in[i].min < 0)
            return;
    }

    struct ir_value *result = op->results[0];
    struct range range = within(result->type->element, outcome(op, in));
    struct ir_value *same =
        range.min == range.max ? ir_int_like(b, result, range.min) : simpler(b, op, in);

    if (same)
        ir_replace_op(op, &same);
    else
        set_range(ranges, result, range);
}

void narrow_ranges(struct ir_module *module)
{
    /* With room for the values that the pass makes, nearly always. */
    uint32_t count = 2 * module->value_count;

    ir_rewrite(module->main->body, visit,
               &(struct ranges){IR_NEW(module, struct known, count), count});
}
