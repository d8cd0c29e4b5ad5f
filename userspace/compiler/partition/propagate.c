/* SPDX-License-Identifier: MIT */
/* Spreads the shardings that the user gave, forwards and backwards, to every value. */
#include "compiler/partition/partitioner.h"

#define ALL_OPEN UINT32_MAX

enum {
    /* Propagation may stop early: a value that it leaves whole is still right, only larger. */
    MOST_ROUNDS = 16,
};

static void track(struct partitioner *p, int count, struct ir_value *const *values, bool is_open)
{
    for (int i = 0; i < count; i++) {
        struct spread *spread = spread_of(p, values[i]);

        spread->type = values[i]->type;
        spread->wanted = sharding_whole(p->module, spread->type);
        spread->wanted.open = is_open ? ALL_OPEN : 0;
    }
}

/* Sets the value's wanted sharding, but leaves whole any dimension that it would cut unevenly. */
static void want(struct partitioner *p, const struct ir_value *value, struct sharding sharding)
{
    for (int d = 0; d < value->type->rank; d++)
        if (!split_fits(sharding.dims[d], value->type->dims[d]))
            sharding.dims[d] = WHOLE;
    spread_of(p, value)->wanted = sharding;
}

static struct sharding *read_for(struct notation *n, const struct ir_attr *attr, int count,
                                 struct ir_value *const *values, const struct partitioner *p)
{
    const struct ir_type **types = IR_NEW(n->module, const struct ir_type *, count);
    struct sharding *shardings = IR_NEW(n->module, struct sharding, count);

    for (int i = 0; i < count; i++)
        types[i] = spread_of(p, values[i])->type;
    read_shardings(n, attr, count, types, shardings);
    return shardings;
}

static void require_fit(const struct notation *n, const struct ir_type *type,
                        const struct sharding *sharding)
{
    for (int d = 0; d < type->rank; d++)
        if (!split_fits(sharding->dims[d], type->dims[d]))
            ir_fail_at(n->module, n->location, VTPU_INVALID_ARGUMENT,
                       "dimension %d of %s cannot be cut into %d equal pieces", d,
                       ir_type_name(n->module, type), split_count(sharding->dims[d]));
}

struct sharding *manual_shardings(struct partitioner *p, const struct ir_op *op, bool of_results,
                                  struct split *out_axes)
{
    struct notation n = {p->module, p->chips, op->location, ir_find_attr(op, IR_ATTR_MANUAL_AXES)};
    int count = of_results ? op->result_count : op->operand_count;
    struct ir_value *const *values = of_results ? op->results : op->operands;
    struct ir_value *const *pieces =
        of_results ? op->regions[0]->last->operands : op->regions[0]->arguments;
    struct sharding *shardings =
        read_for(&n, ir_find_attr(op, of_results ? IR_ATTR_OUT_SHARDINGS : IR_ATTR_IN_SHARDINGS),
                 count, values, p);

    for (int i = 0; i < count; i++) {
        const struct ir_type *type = spread_of(p, values[i])->type;

        require_fit(&n, type, &shardings[i]);
        if (!ir_same_type(sharding_local_type(p->module, type, shardings[i].dims),
                          spread_of(p, pieces[i])->type))
            ir_fail(op, VTPU_INVALID_ARGUMENT, "its body's %s %d is not a piece of %s",
                    of_results ? "result" : "argument", i, ir_type_name(p->module, type));
        shardings[i].open = 0;
    }
    if (n.manual.last)
        *out_axes = n.manual;
    return shardings;
}

static void add_rule(struct partitioner *p, const struct rule *rule)
{
    LIST_PUSH(p->module->arena, &p->all_rules, rule);
}

/* Offers a sharding, which some reader of the value needs, to the value's open dimensions. */
static void suggest(struct partitioner *p, struct ir_value *value, struct sharding sharding)
{
    struct ir_value *reader = arena_copy(p->module->arena, value, sizeof(*value));

    /* `reader` is a stand-in that no op uses. It only carries the sharding into a rule. */
    reader->id = (uint32_t)p->spreads.count;
    LIST_PUSH(p->module->arena, &p->spreads, (struct spread){value->type, sharding});
    add_rule(p, rule_alike(p->module, 2, IR_VALUES(reader, value)));
}

static void tie_control_flow(struct partitioner *p, const struct ir_op *op)
{
    for (int i = 0; i < op->result_count; i++) {
        struct ir_value *result = op->results[i];

        if (op->code == IR_WHILE)
            add_rule(p, rule_alike(p->module, 5,
                                   IR_VALUES(result, op->regions[0]->arguments[i],
                                             op->regions[1]->arguments[i], op->operands[i],
                                             op->regions[1]->last->operands[i])));
        for (int r = 0; op->code == IR_CASE && r < op->region_count; r++)
            add_rule(
                p, rule_alike(p->module, 2, IR_VALUES(result, op->regions[r]->last->operands[i])));
    }
}

static void tie_group(struct partitioner *p, const struct ir_op *op)
{
    int64_t id = ir_int(op, IR_ATTR_GROUP_ID);
    void **first = map_slot(p->module->arena, &p->groups, &id, sizeof(id));

    if (*first)
        add_rule(p, rule_alike(p->module, 2, IR_VALUES(*first, op->operands[0])));
    else
        *first = op->operands[0];
}

/*
 * Lists the region's rules, and the shardings that the user gave in it. `is_open` is false where
 * propagation must split nothing: in a manual computation, or in a region on scalars.
 */
static void collect(struct partitioner *p, const struct ir_region *region, bool is_open)
{
    track(p, region->argument_count, region->arguments, is_open);
    IR_FOR_EACH_OP (op, region) {
        struct notation n = {p->module, p->chips, op->location};
        const struct ir_attr *given = op->code == IR_SHARDING_CONSTRAINT
                                          ? ir_find_attr(op, IR_ATTR_SHARDING)
                                          : ir_find_named(op->attrs, "sdy.sharding");
        bool has_control = op->code == IR_WHILE || op->code == IR_CASE;

        track(p, op->result_count, op->results, is_open);
        for (int r = 0; r < op->region_count; r++)
            collect(p, op->regions[r], is_open && has_control);
        p->rules[op->id] = rule_of(p->module, op);
        if (!is_open)
            continue;
        if (op->code == IR_MANUAL_COMPUTATION) {
            struct sharding *in = manual_shardings(p, op, false, &(struct split){0});
            struct sharding *out = manual_shardings(p, op, true, &(struct split){0});

            for (int i = 0; i < op->operand_count; i++)
                suggest(p, op->operands[i], in[i]);
            for (int i = 0; i < op->result_count; i++)
                want(p, op->results[i], out[i]);
        } else if (has_control) {
            tie_control_flow(p, op);
        } else if (op->code == IR_SHARDING_GROUP) {
            tie_group(p, op);
        } else if (op->code == IR_OPTIMIZATION_BARRIER) {
            for (int i = 0; i < op->result_count; i++)
                add_rule(p, rule_alike(p->module, 2, IR_VALUES(op->results[i], op->operands[i])));
        } else {
            add_rule(p, p->rules[op->id]);
        }
        if (given && op->result_count && !ir_opcode_is(op->code, IR_FLAG_EFFECT)) {
            struct sharding *shardings = read_for(&n, given, op->result_count, op->results, p);

            for (int i = 0; i < op->result_count; i++)
                want(p, op->results[i], shardings[i]);
        }
    }
}

static bool try_split(const struct partitioner *p, struct spread *spread, int d, struct split split)
{
    struct split all = split;

    if (spread->wanted.dims[d].last || !(spread->wanted.open >> d & 1) ||
        !split_fits(split, spread->type->dims[d]))
        return false;
    for (int other = 0; other < spread->type->rank; other++)
        if (!split_combine(p->chips, all, spread->wanted.dims[other], &all))
            return false;
    spread->wanted.dims[d] = split;
    return true;
}

/*
 * Copies each factor's split to the factor's other dimensions, and returns whether any changed. If
 * the rule's values disagree, the earliest one wins.
 */
static bool apply(const struct partitioner *p, const struct rule *rule)
{
    bool seen[MOST_FACTORS] = {0}, changed = false;

    for (int i = 0; i < rule->count; i++) {
        const struct spread *from = spread_of(p, rule->values[i]);

        for (int d = 0; d < from->type->rank; d++) {
            int factor = (int)rule->factors[i][d];

            if (factor == NO_FACTOR || seen[factor] || !from->wanted.dims[d].last)
                continue;
            seen[factor] = true;
            for (int j = 0; j < rule->count; j++) {
                struct spread *to = spread_of(p, rule->values[j]);

                for (int e = 0; e < to->type->rank; e++)
                    if (rule->factors[j][e] == factor)
                        changed |= try_split(p, to, e, from->wanted.dims[d]);
            }
        }
    }
    return changed;
}

static struct sharding given_sharding(struct partitioner *p, const struct ir_attr *attrs,
                                      struct ir_value *value)
{
    const struct ir_attr *attr = ir_find_named(attrs, "sdy.sharding");
    struct notation n = {p->module, p->chips, p->module->main->location};

    if (!attr)
        return (struct sharding){0};

    struct sharding *sharding = read_for(&n, attr, 1, &value, p);

    require_fit(&n, value->type, sharding);
    sharding->open = 0;
    return *sharding;
}

void propagate_shardings(struct partitioner *p)
{
    const struct ir_function *main = p->module->main;
    const struct ir_op *end = main->body->last;

    collect(p, main->body, true);
    for (int i = 0; i < main->body->argument_count; i++) {
        struct ir_value *argument = main->body->arguments[i];
        struct sharding given = given_sharding(p, main->argument_attrs[i], argument);

        want(p, argument, given.dims ? given : sharding_whole(p->module, argument->type));
    }
    for (int i = 0; i < end->operand_count; i++) {
        p->results[i] = given_sharding(p, main->result_attrs[i], end->operands[i]);
        if (p->results[i].dims)
            suggest(p, end->operands[i], p->results[i]);
    }
    for (int round = 0, changed = true; changed && round < MOST_ROUNDS; round++) {
        changed = false;
        for (size_t i = 0; i < p->all_rules.count; i++)
            changed |= apply(p, p->all_rules.at[i]);
        for (size_t i = p->all_rules.count; i-- > 0;)
            changed |= apply(p, p->all_rules.at[i]);
    }
}
