/* SPDX-License-Identifier: MIT */
/*
 * Rewrites each op to work on one chip's pieces. An op's operands still name the old values until
 * its own turn comes, so that their spreads can be looked up.
 */
#include "compiler/partition/partition.h"

#include <string.h>

#include "compiler/partition/partitioner.h"
#include "compiler/partition/tiling.h"

static void partition_region(struct partitioner *p, struct ir_region *region);

/* Records how the value is split, and gives it the type of one chip's piece. */
static void localise(struct partitioner *p, struct ir_value *value, const struct split *dims)
{
    struct spread *spread = spread_of(p, value);

    spread->actual = dims;
    value->type = sharding_local_type(p->module, spread->type, dims);
}

static bool suits_factor(const struct partitioner *p, const struct rule *rule, int factor,
                         struct split split)
{
    for (int i = 0; i < rule->count; i++) {
        const struct ir_type *type = spread_of(p, rule->values[i])->type;

        for (int d = 0; d < type->rank; d++)
            if (rule->factors[i][d] == factor && !split_fits(split, type->dims[d]))
                return false;
    }
    return true;
}

/*
 * Picks a split for each factor: the one that a result wants, or else one that an operand has,
 * which saves moving it. `*out_summed` combines the splits of the reduced factors, and `*out_kept`
 * the rest.
 */
static void choose_splits(const struct partitioner *p, const struct rule *rule,
                          struct split splits[MOST_FACTORS], struct split *out_kept,
                          struct split *out_summed)
{
    struct split all = WHOLE;

    *out_kept = *out_summed = WHOLE;
    for (int i = 0; i < rule->count; i++) {
        const struct spread *spread = spread_of(p, rule->values[i]);

        for (int d = 0; d < spread->type->rank; d++) {
            int factor = (int)rule->factors[i][d];
            struct split split =
                i < rule->result_count ? spread->wanted.dims[d] : spread->actual[d];
            struct split *part = factor >= IR_MAX_TEXT_RANK ? out_summed : out_kept;

            if (factor == NO_FACTOR || !split.last || splits[factor].last ||
                !suits_factor(p, rule, factor, split) || !split_combine(p->chips, all, split, &all))
                continue;
            splits[factor] = split;
            split_combine(p->chips, *part, split, part);
        }
    }
}

static const struct split *splits_of(const struct partitioner *p, const struct rule *rule, int i,
                                     const struct split *splits)
{
    int rank = spread_of(p, rule->values[i])->type->rank;
    struct split *dims = IR_NEW(p->module, struct split, rank);

    for (int d = 0; d < rank; d++)
        if (rule->factors[i][d] != NO_FACTOR)
            dims[d] = splits[rule->factors[i][d]];
    return dims;
}

/*
 * This chip's piece of an iota. It counts in integers and converts last, to round as the whole
 * does.
 */
static struct ir_value *offset_iota(struct partitioner *p, struct ir_builder *b, struct ir_op *op,
                                    struct split split)
{
    const struct ir_type *type = op->results[0]->type;
    int d = (int)ir_int(op, IR_ATTR_IOTA_DIMENSION);
    const struct ir_type *wide = ir_with_element(p->module, type, VTPU_S64);
    struct ir_value *start = piece_start(p, b, split, type->dims[d].bound);
    struct ir_value *starts = ir_build_value(b, IR_BROADCAST_IN_DIM, 1, &start, wide);

    ir_set_ints(starts->op, IR_ATTR_BROADCAST_DIMENSIONS, IR_NO_INTS);
    return ir_convert(b, ir_add(b, ir_iota(b, wide, d), starts), type->element);
}

static bool talks_to_host(const struct ir_op *op)
{
    return (op->code == IR_SEND || op->code == IR_RECV) && ir_int(op, IR_ATTR_IS_HOST_TRANSFER);
}

/*
 * Has only chip 0 make a transfer to or from the host, and broadcast what it receives. The program
 * is written as if for one chip, so the host expects the transfer once.
 */
static void leave_to_first_chip(struct partitioner *p, struct ir_builder *b, struct ir_op *op)
{
    struct ir_value **others = IR_NEW(p->module, struct ir_value *, op->result_count);
    struct ir_value *chip = this_chip(b);

    ir_if_begin(b, ir_compare(b, IR_EQ, chip, ir_int_like(b, chip, 0)));
    ir_if_else(b, op->result_count, ir_clone_op(b, op, NULL, NULL)->results);
    for (int i = 0; i < op->result_count; i++) {
        const struct ir_type *type = op->results[i]->type;

        others[i] = type->kind != IR_TYPE_TENSOR ? op->operands[op->operand_count - 1]
                                                 : ir_constant(b, type, (const double[2]){0}, true);
    }

    struct ir_value **results = ir_if_end(b, others);

    for (int i = 0; i < op->result_count; i++)
        others[i] = results[i]->type->kind == IR_TYPE_TENSOR
                        ? broadcast_from_first(p, b, results[i])
                        : results[i];
    ir_replace_op(op, others);
}

static void partition_by_rule(struct partitioner *p, struct ir_builder *b, struct ir_op *op)
{
    const struct rule *rule = p->rules[op->id];
    struct split splits[MOST_FACTORS] = {0}, kept, summed;

    choose_splits(p, rule, splits, &kept, &summed);
    for (int i = 0; i < op->operand_count; i++)
        op->operands[i] =
            reshard(p, b, op->operands[i], splits_of(p, rule, op->result_count + i, splits));
    for (int i = 0; i < op->result_count; i++)
        localise(p, op->results[i], splits_of(p, rule, i, splits));
    rule_resize(op, rule);

    if (summed.last) {
        struct ir_value *part = ir_clone_op(b, op, NULL, NULL)->results[0];

        ir_replace_op(op, IR_VALUES(reduce_across(p, b, part, rule->combiner, summed, kept)));
    } else if (op->code == IR_IOTA && splits[ir_int(op, IR_ATTR_IOTA_DIMENSION)].last) {
        ir_replace_op(op,
                      IR_VALUES(offset_iota(p, b, op, splits[ir_int(op, IR_ATTR_IOTA_DIMENSION)])));
    } else if (talks_to_host(op) && !p->is_manual && p->chips->count > 1) {
        leave_to_first_chip(p, b, op);
    }
}

/* Replaces `result` by `operand`, resharded to the splits `dims`. */
static void forward(struct partitioner *p, struct ir_builder *b, struct ir_value *result,
                    struct ir_value *operand, const struct split *dims)
{
    spread_of(p, result)->actual = dims;
    ir_replace(result, reshard(p, b, operand, dims));
}

/* Each value that enters or leaves a loop or a branch gets the sharding wanted for its result. */
static void partition_control_flow(struct partitioner *p, struct ir_builder *b, struct ir_op *op)
{
    if (op->code == IR_CASE)
        op->operands[0] = ir_resolve(op->operands[0]);
    for (int i = 0; i < op->result_count; i++) {
        const struct split *dims = spread_of(p, op->results[i])->wanted.dims;

        localise(p, op->results[i], dims);
        if (op->code == IR_WHILE) {
            op->operands[i] = reshard(p, b, op->operands[i], dims);
            localise(p, op->regions[0]->arguments[i], dims);
            localise(p, op->regions[1]->arguments[i], dims);
        }
    }
    for (int r = 0; r < op->region_count; r++) {
        struct ir_op *end = op->regions[r]->last;
        struct ir_builder at_end = ir_builder_before(end);

        partition_region(p, op->regions[r]);
        for (int i = 0; (op->code == IR_CASE || r == 1) && i < end->operand_count; i++)
            end->operands[i] =
                reshard(p, &at_end, end->operands[i], spread_of(p, op->results[i])->actual);
    }
}

/* Replaces a manual computation by its body, which is one chip's program already. */
static void partition_manual(struct partitioner *p, struct ir_builder *b, struct ir_op *op)
{
    struct ir_region *body = op->regions[0];
    struct split outer = p->manual, axes = WHOLE;
    struct sharding *in = manual_shardings(p, op, false, &axes);
    struct sharding *out = manual_shardings(p, op, true, &axes);
    struct ir_builder at_end = ir_builder_before(body->last);
    bool was_manual = p->is_manual;

    for (int i = 0; i < op->operand_count; i++) {
        struct spread *argument = spread_of(p, body->arguments[i]);

        argument->actual = argument->wanted.dims;
        ir_replace(body->arguments[i], reshard(p, b, op->operands[i], in[i].dims));
    }
    if (!split_combine(p->chips, outer, axes, &p->manual))
        ir_fail(op, VTPU_INVALID_ARGUMENT, "it uses an axis of one that it is inside");
    p->is_manual = true;
    partition_region(p, body);
    for (int i = 0; i < op->result_count; i++) {
        struct ir_value *piece = body->last->operands[i];

        forward(p, &at_end, op->results[i], piece,
                sharding_whole(p->module, spread_of(p, piece)->type).dims);
        spread_of(p, op->results[i])->actual = out[i].dims;
    }
    p->manual = outer;
    p->is_manual = was_manual;
    while (body->first != body->last) {
        struct ir_op *inner = body->first;

        ir_erase(inner);
        ir_insert(op->parent, op, inner);
    }
    ir_erase(op);
}

static void partition_region(struct partitioner *p, struct ir_region *region)
{
    for (struct ir_op *op = region->first; op != region->last; op = op->next) {
        struct ir_builder b = ir_builder_before(op);

        op->attrs = ir_attrs_without(p->module, op->attrs, "sdy.sharding");
        op->attrs = ir_attrs_without(p->module, op->attrs, "mhlo.sharding");
        if (op->code == IR_WHILE || op->code == IR_CASE) {
            partition_control_flow(p, &b, op);
        } else if (op->code == IR_MANUAL_COMPUTATION) {
            partition_manual(p, &b, op);
        } else if (op->code == IR_SHARDING_CONSTRAINT || op->code == IR_OPTIMIZATION_BARRIER ||
                   op->code == IR_SHARDING_GROUP) {
            for (int i = 0; i < op->result_count; i++)
                forward(p, &b, op->results[i], op->operands[i],
                        spread_of(p, op->results[i])->wanted.dims);
            ir_erase(op);
        } else {
            partition_by_rule(p, &b, op);
            /* A region on scalars has nothing to split, but may still hold sdy's ops. */
            for (int r = 0; op->parent && r < op->region_count; r++) {
                for (int i = 0; i < op->regions[r]->argument_count; i++)
                    localise(p, op->regions[r]->arguments[i],
                             spread_of(p, op->regions[r]->arguments[i])->wanted.dims);
                partition_region(p, op->regions[r]);
            }
        }
    }
}

/*
 * Whether a host transfer has the "maximal" sharding. That is how JAX, without Shardy, asks for a
 * callback to run on one chip and not on each.
 */
static bool is_for_one_chip(const struct ir_op *op)
{
    const struct ir_attr *sharding = ir_find_named(op->attrs, "mhlo.sharding");

    return talks_to_host(op) && op->module->partition_count > 1 && sharding &&
           sharding->kind == IR_KIND_STRING && strstr(sharding->text, "maximal");
}

static bool holds_shardings(const struct ir_region *region)
{
    IR_FOR_EACH_OP (op, region) {
        if (op->code == IR_MANUAL_COMPUTATION || op->code == IR_SHARDING_CONSTRAINT ||
            ir_find_named(op->attrs, "sdy.sharding") || is_for_one_chip(op))
            return true;
        for (int r = 0; r < op->region_count; r++)
            if (holds_shardings(op->regions[r]))
                return true;
    }
    return false;
}

static bool any_has_sharding(int count, const struct ir_attr *const *attrs)
{
    for (int i = 0; i < count; i++)
        if (ir_find_named(attrs[i], "sdy.sharding"))
            return true;
    return false;
}

static bool is_mesh(const struct ir_attr *attr)
{
    return attr->name && strncmp(attr->name, "sdy.mesh.", strlen("sdy.mesh.")) == 0;
}

/*
 * Whether the module needs partitioning. A mesh shows that it does, but a sharding may also define
 * its mesh inline, so shardings are looked for too.
 */
static bool is_on_whole_arrays(const struct ir_module *module)
{
    const struct ir_function *main = module->main;

    for (const struct ir_attr *attr = module->attrs; attr; attr = attr->next)
        if (is_mesh(attr))
            return true;
    return any_has_sharding(main->body->argument_count, main->argument_attrs) ||
           any_has_sharding(main->body->last->operand_count, main->result_attrs) ||
           holds_shardings(main->body);
}

static struct ir_tilings localise_arguments(struct partitioner *p)
{
    struct ir_module *module = p->module;
    struct ir_function *main = module->main;
    struct ir_tiling *tilings = IR_NEW(module, struct ir_tiling, main->body->argument_count);

    for (int i = 0; i < main->body->argument_count; i++) {
        struct ir_value *argument = main->body->arguments[i];
        const struct split *dims = spread_of(p, argument)->wanted.dims;

        tilings[i] = sharding_tiling(p->chips, argument->type->rank, dims);
        localise(p, argument, dims);
        main->argument_attrs[i] = ir_attrs_without(module, main->argument_attrs[i], "sdy.sharding");
    }
    return (struct ir_tilings){main->body->argument_count, tilings};
}

static struct ir_tilings localise_results(struct partitioner *p)
{
    struct ir_module *module = p->module;
    struct ir_function *main = module->main;
    struct ir_op *end = main->body->last;
    struct ir_builder b = ir_builder_before(end);
    struct ir_tiling *tilings = IR_NEW(module, struct ir_tiling, end->operand_count);

    for (int i = 0; i < end->operand_count; i++) {
        const struct spread *spread = spread_of(p, end->operands[i]);
        const struct split *dims = p->results[i].dims ? p->results[i].dims : spread->actual;

        tilings[i] = sharding_tiling(p->chips, spread->type->rank, dims);
        end->operands[i] = reshard(p, &b, end->operands[i], dims);
        main->result_attrs[i] = ir_attrs_without(module, main->result_attrs[i], "sdy.sharding");
    }
    return (struct ir_tilings){end->operand_count, tilings};
}

void partition_module(struct ir_module *module)
{
    struct ir_region *body = module->main->body;
    struct partitioner p = {module, &(struct chips){module, module->partition_count}};

    if (!is_on_whole_arrays(module))
        return;
    if (module->replica_count > 1 && p.chips->count > 1)
        ir_fail_at(module, module->main->location, VTPU_UNIMPLEMENTED,
                   "a program with shardings cannot have several replicas as well");
    p.spreads.count = p.spreads.capacity = module->value_count;
    p.spreads.at = IR_NEW(module, struct spread, module->value_count);
    p.rules = IR_NEW(module, const struct rule *, module->op_count);
    p.results = IR_NEW(module, struct sharding, body->last->operand_count);
    propagate_shardings(&p);

    struct ir_tilings arguments = localise_arguments(&p);

    partition_region(&p, body);
    tilings_set(module, arguments, localise_results(&p));
    ir_resolve_region(body);
    for (const struct ir_attr *attr = module->attrs; attr; attr = attr->next)
        if (is_mesh(attr))
            module->attrs = ir_attrs_without(module, module->attrs, attr->name);
}
