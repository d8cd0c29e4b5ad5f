/* SPDX-License-Identifier: MIT */
/* Builds the loop over a group's stripes, with a copy of each of its ops for one stripe. */
#include "compiler/codegen/stripes.h"

/* Some rows at the last depth, at one index of each before it. */
struct stripe {
    int depth;
    struct ir_value *starts[IR_MAX_RANK];
    struct ir_dim height;
    bool is_turned;
};

static struct stripe find_stripe(struct ir_builder *b, const struct group *group, int64_t height,
                                 struct ir_value *number)
{
    struct stripe stripe = {group->depth, .height = ir_static_dim(height),
                            .is_turned = group->is_turned};
    int last = group->depth - 1;
    int64_t rows = size_at(group->type, last);

    for (int depth = last; depth > 0; depth--) {
        int64_t count = depth == last ? (rows + height - 1) / height : size_at(group->type, depth);

        stripe.starts[depth] = ir_rem(b, number, ir_index(b, count));
        number = ir_div(b, number, ir_index(b, count));
    }
    stripe.starts[0] = number;
    stripe.starts[last] = ir_mul(b, stripe.starts[last], ir_index(b, height));
    if (rows % height) {
        struct ir_value *left = ir_sub(b, ir_index(b, rows), stripe.starts[last]);

        stripe.height = ir_dim_of(ir_min(b, left, ir_index(b, height)), height);
    }
    return stripe;
}

static void window_on_stripe(struct ir_window *window, const struct ir_type *type,
                             const struct stripe *stripe)
{
    ir_window_whole(window, type);
    for (int depth = 0; depth < stripe->depth; depth++) {
        int d = row_dimension(type, depth);

        window->starts[d].value = stripe->starts[depth];
        window->sizes[d] = depth == stripe->depth - 1 ? stripe->height : ir_static_dim(1);
    }
}

static int64_t bytes_in(const struct ir_value *array)
{
    return align_up(ir_element_count(array->type) * ir_element_bytes(array->type->element),
                    ARRAY_ALIGNMENT);
}

static void count_readers(struct striping *s, const struct group *group)
{
    for (size_t k = 0; k < group->ops.count; k++) {
        for (int i = 0; i < group->ops.at[k]->operand_count; i++) {
            struct member *member = &s->members[group->ops.at[k]->operands[i]->id];

            if (member->read_by != group) {
                member->read_by = group;
                member->readers = 0;
                member->loaded = NULL;
            }
            member->readers++;
        }
    }
}

static struct ir_value *iota_on_stripe(struct ir_builder *b, const struct ir_op *iota,
                                       const struct ir_window *window)
{
    const enum vtpu_type element = iota->results[0]->type->element;
    const int d = (int)ir_int(iota, IR_ATTR_IOTA_DIMENSION);
    struct ir_value *start = window->starts[d].value;
    const enum vtpu_type counted =
        start && !ir_element_is(element, IR_TYPES_INTEGER) ? VTPU_S64 : element;
    struct ir_value *part =
        ir_iota(b, ir_tensor_type(b->module, counted, window->rank, window->sizes), d);

    return start ? ir_convert(b, ir_add(b, part, ir_convert(b, start, counted)), element) : part;
}

static void lay_out(struct striping *s, const struct stripe *stripe, const struct ir_value *whole,
                    const struct ir_value *part)
{
    if (stripe->is_turned)
        plan_home_of(s->plan, part)->innermost = row_dimension(whole->type, stripe->depth - 1) + 1;
}

/* An array that several ops read is copied into VMEM once. A window may be a mere broadcast. */
static struct ir_value *read_from_outside(struct striping *s, struct ir_builder *b,
                                          struct ir_value *array, const struct stripe *stripe)
{
    struct member *member = &s->members[array->id];
    struct ir_window window;

    if (member->loaded)
        return member->loaded;
    window_on_stripe(&window, array->type, stripe);
    if (ir_defined_by(array, IR_IOTA)) {
        LIST_PUSH(s->plan->arena, &s->iotas, array->op);
        return iota_on_stripe(b, array->op, &window);
    }
    member->loaded = ir_window(b, array, &window);
    if (member->readers > 1 && s->room >= bytes_in(member->loaded) &&
        !ir_defined_by(array, IR_WINDOW) && !ir_constant_of(array)) {
        s->room -= bytes_in(member->loaded);
        member->loaded = ir_build_value(b, IR_CONVERT, 1, &member->loaded, member->loaded->type);
        lay_out(s, stripe, array, member->loaded);
    }
    return member->loaded;
}

/* The part of a gather's table that goes with the stripe's batches. */
static struct ir_value *table_on_stripe(struct ir_builder *b, const struct ir_op *gather,
                                        const struct stripe *stripe)
{
    const struct ir_ints moves = ir_ints(gather, IR_ATTR_MOVES);
    struct ir_window rows, part;

    window_on_stripe(&rows, gather->results[0]->type, stripe);
    ir_window_whole(&part, gather->operands[0]->type);
    for (int j = 0; j < moves.count; j++) {
        if (moves.at[j] >= 0 && rows.starts[j].value) {
            part.starts[moves.at[j]] = rows.starts[j];
            part.sizes[moves.at[j]] = rows.sizes[j];
        }
    }
    return ir_window(b, gather->operands[0], &part);
}

static void clone_for_stripe(struct striping *s, struct ir_builder *b, const struct group *group,
                             const struct ir_op *op, const struct stripe *stripe)
{
    struct ir_value **operands = IR_NEW(b->module, struct ir_value *, op->operand_count);
    const struct ir_type **types = IR_NEW(b->module, const struct ir_type *, op->result_count);
    struct ir_window window;

    for (int i = 0; i < op->operand_count; i++) {
        struct ir_value *operand = operands[i] = op->operands[i];

        if (i < first_striped(op))
            operands[i] = table_on_stripe(b, op, stripe);
        else if (group_of(s, operand) == group)
            operands[i] = s->members[operand->id].stripe;
        else if (is_array(operand))
            operands[i] = read_from_outside(s, b, operand, stripe);
    }
    for (int i = 0; i < op->result_count; i++) {
        const struct ir_type *type = op->results[i]->type;

        window_on_stripe(&window, type, stripe);
        types[i] = ir_tensor_type(b->module, type->element, type->rank, window.sizes);
    }

    struct ir_op *clone = ir_clone_op(b, op, operands, types);

    for (int i = 0; i < op->result_count; i++) {
        s->members[op->results[i]->id].stripe = clone->results[i];
        lay_out(s, stripe, op->results[i], clone->results[i]);
    }
}

/* What the loop fills in for one of the group's results: that, or a total for each stripe. */
static const struct ir_type *output_type(const struct striping *s, const struct ir_value *result,
                                         int64_t count)
{
    const struct ir_type *type = result->type;
    struct ir_dim dims[IR_MAX_RANK] = {ir_static_dim(count)};

    if (!s->members[result->id].is_total)
        return type;
    for (int d = 0; d < type->rank; d++)
        dims[d + 1] = type->dims[d];
    return ir_tensor_type(s->plan->module, type->element, type->rank + 1, dims);
}

/* The initial value must count once in a sum. With any other combiner, it may count again. */
static struct ir_value *total_of_stripe(struct striping *s, struct ir_builder *b,
                                        const struct ir_op *op)
{
    struct ir_value *rows = s->members[op->operands[0]->id].stripe, *initial = op->operands[1];

    if (ir_region_combiner(op->regions[0]) == IR_ADD)
        initial = ir_real_like(b, initial, -0.0);
    return ir_clone_op(b, op, IR_VALUES(rows, initial), NULL)->results[0];
}

void stripes_build_loop(struct striping *s, const struct group *group, int64_t height)
{
    struct arena *arena = s->plan->arena;
    struct ir_builder b = ir_builder_before(group->ops.at[0]);
    int64_t count = rows_of(group, group->depth - 1) *
                    ((size_at(group->type, group->depth - 1) + height - 1) / height);
    LIST(struct ir_value *) outputs = {0}, firsts = {0};

    /* The loop's first value is its counter. */
    LIST_PUSH(arena, &outputs, NULL);
    LIST_PUSH(arena, &firsts, ir_index(&b, 0));
    for (size_t k = 0; k < group->ops.count; k++) {
        for (int i = 0; !is_view(group->ops.at[k]) && i < group->ops.at[k]->result_count; i++) {
            struct ir_value *result = group->ops.at[k]->results[i];

            if (s->members[result->id].escapes) {
                LIST_PUSH(arena, &outputs, result);
                LIST_PUSH(arena, &firsts, ir_undefined(&b, output_type(s, result, count)));
            }
        }
    }

    struct ir_value **values = ir_while_begin(&b, (int)firsts.count, firsts.at);

    values = ir_while_body(&b, ir_compare(&b, IR_LT, values[0], ir_index(&b, count)));

    struct stripe stripe = find_stripe(&b, group, height, values[0]);
    struct ir_value **nexts = firsts.at;
    struct ir_window window;

    s->room = LOADED_SIZE;
    count_readers(s, group);
    for (size_t k = group->ops.count; k-- > 0;) {
        struct member *first = &s->members[group->ops.at[k]->results[0]->id];

        if (first->is_total)
            first->stripe = total_of_stripe(s, &b, group->ops.at[k]);
        else
            clone_for_stripe(s, &b, group, group->ops.at[k], &stripe);
    }
    nexts[0] = ir_add(&b, values[0], ir_index(&b, 1));
    /* In the order that they were made, so that each is stored while it is at hand. */
    for (size_t i = outputs.count - 1; i > 0; i--) {
        const struct member *member = &s->members[outputs.at[i]->id];
        struct ir_value *part = member->stripe;

        if (member->is_total) {
            ir_window_whole(&window, values[i]->type);
            window.starts[0].value = values[0];
            window.sizes[0] = ir_static_dim(1);
            part = ir_reshape(&b, part, window.rank, window.sizes);
        } else {
            window_on_stripe(&window, outputs.at[i]->type, &stripe);
        }
        nexts[i] = ir_update(&b, values[i], part, &window);
    }
    values = ir_while_end(&b, nexts);
    plan_op(s->plan, values[0]->op)->stripes = count;

    for (size_t i = 1; i < outputs.count; i++) {
        const struct ir_op *op = outputs.at[i]->op;

        ir_replace(outputs.at[i], s->members[outputs.at[i]->id].is_total
                                      ? ir_reduce(&b, ir_region_combiner(op->regions[0]), values[i],
                                                  op->operands[1], IR_INTS(0))
                                      : values[i]);
    }
    for (size_t k = 0; k < group->ops.count; k++) {
        struct ir_op *op = group->ops.at[k];

        ir_erase(op);
        if (is_view(op) && s->members[op->results[0]->id].escapes)
            ir_insert(b.region, values[0]->op->next, op);
    }
}
