/* SPDX-License-Identifier: MIT */
/*
 * A softmax or a norm reduces each row and then goes over it again, so kernel by kernel it would
 * cross memory many times. This puts such a group of ops in one loop over stripes of a few rows.
 * The cores claim the stripes, and all that is made and used within one stays in VMEM.
 *
 * Rows lie along an array's first few dimensions, not counting those of size 1. How many of them an
 * op leaves apart is its depth: a softmax over the last of four dimensions has a depth of 3.
 */
#include "compiler/codegen/plan.h"
#include "compiler/ir/rewrite.h"

enum {
    /* Smaller arrays stay in the host's caches anyway. */
    LEAST_ELEMENTS = 64 << 10,
    LEAST_STRIPES = 4,
    TILE_ROWS = 8,
    TILE_COLUMNS = 128,
    MOST_ARRAYS = 256,
    LOADED_SIZE = 512 << 10,
};

struct group {
    struct group *merged_into;
    int era;     /* a loop or a branch ends one, since it may read any value */
    bool closed; /* something outside it has read from it, so it cannot run any later */
    bool reduces;
    bool rereads;    /* one of its ops needs the result of one of its reductions or gathers */
    bool is_turned;  /* see lies_turned() */
    int array_count; /* that its ops make */
    int depth;       /* the least of its ops' */
    const struct ir_type *type; /* of any of its arrays, which agree that deep */
    int64_t most_elements;      /* in one of them */
    double bytes;               /* of them all */
    LIST(struct ir_op *) ops;
};

struct member {
    struct group *group;
    int64_t reduced_to; /* the elements in a reduction's result that it depends on, or 0 */
    bool is_gathered;   /* it is a gather's result, or a view of one */
    bool escapes;
    struct ir_value *stripe;
    /* Of an array from outside: the last group to count its readers, and how many it has. */
    const struct group *read_by;
    int readers;
    struct ir_value *loaded;
};

struct striping {
    struct plan *plan;
    struct member *members; /* by value */
    int era;
    int64_t room; /* in VMEM, for more of the current loop's arrays from outside */
    LIST(struct group *) groups;
    LIST(struct ir_op *) iotas; /* that stripes count for themselves */
};

/* The dimension at a depth, from 0. Returns -1 if there is none. */
static int row_dimension(const struct ir_type *type, int depth)
{
    for (int d = 0; d < type->rank; d++)
        if (type->dims[d].bound != 1 && depth-- == 0)
            return d;
    return -1;
}

static int64_t size_at(const struct ir_type *type, int depth)
{
    int d = row_dimension(type, depth);

    return d < 0 ? 0 : type->dims[d].bound;
}

static int64_t rows_of(const struct group *group, int depth)
{
    int64_t rows = 1;

    while (depth-- > 0)
        rows *= size_at(group->type, depth);
    return rows;
}

static int64_t widest_row(const struct group *group, int depth)
{
    /* NOLINTNEXTLINE(clang-analyzer-core.DivideZero): a group has rows */
    return group->most_elements / rows_of(group, depth);
}

static struct group *group_of(const struct striping *s, const struct ir_value *value)
{
    struct group *group = s->members[value->id].group;

    while (group && group->merged_into)
        group = group->merged_into;
    return group;
}

static struct group *open_group_of(const struct striping *s, const struct ir_value *value)
{
    struct group *group = group_of(s, value);

    return group && !group->closed && group->era == s->era ? group : NULL;
}

static bool window_keeps(const struct ir_op *op, int from, int to)
{
    struct ir_window window;

    ir_window_of(&window, op);
    for (int j = 0; j < window.rank; j++)
        if ((window.dims[j] == from) != (j == to))
            return false;
    return !window.starts[from].value && window.starts[from].constant == 0 &&
           !window.steps[to].value && window.steps[to].constant == 1;
}

/* A gather's stripe is one of its indices. Its table, the operand before those, stays outside. */
static int first_striped(const struct ir_op *op)
{
    return op->code == IR_ROW_GATHER;
}

/* Whether each index of the results at that depth comes from that index of the operands alone. */
static bool keeps_apart(const struct ir_op *op, int depth)
{
    const struct ir_type *from = op->operands[first_striped(op)]->type, *to = op->results[0]->type;

    if (!size_at(to, depth) || size_at(to, depth) != size_at(from, depth))
        return false;
    if (op->code == IR_ROW_GATHER)
        return ir_ints(op, IR_ATTR_ROWS).at[row_dimension(from, depth)] == row_dimension(to, depth);
    if (op->code == IR_WINDOW)
        return window_keeps(op, row_dimension(from, depth), row_dimension(to, depth));
    return op->code != IR_REDUCE ||
           ir_ints_find(ir_ints(op, IR_ATTR_DIMENSIONS), row_dimension(from, depth)) < 0;
}

static bool is_plain(const struct ir_value *value)
{
    return ir_is_static(value->type) && ir_element_count(value->type) > 0;
}

/* A gather that could share a stripe. One that is better for a copy of its table cannot. */
static bool is_lookup(const struct striping *s, const struct ir_op *op)
{
    if (op->code != IR_ROW_GATHER)
        return false;

    const struct home *home = plan_value(s->plan, op->operands[0])->home;
    const struct ir_ints moves = ir_ints(op, IR_ATTR_MOVES);

    for (int j = 0; j < moves.count; j++) {
        const int64_t d = moves.at[j];

        if (d >= 0 && op->results[0]->type->dims[j].bound > 1 &&
            ir_ints_find(ir_ints(op, IR_ATTR_ROWS), j) < 0 &&
            (ir_ints_find(ir_ints(op, IR_ATTR_DIMS), d) >= 0 ||
             (home && home->geometry && home->geometry->axes[d] == VTPU_AXIS_ROWS)))
            return false;
    }
    return true;
}

/* Returns 0 for an op that does not work by rows. */
static int depth_of(const struct striping *s, const struct ir_op *op)
{
    int depth = 0;

    if (!op->result_count || !op->operand_count ||
        !(is_view(op) || is_map(op) || op->code == IR_REDUCE || is_lookup(s, op)) ||
        !is_plain(op->results[0]) || (is_view(op) && !open_group_of(s, op->operands[0])))
        return 0;
    for (int i = 0; i < op->operand_count; i++)
        if (!is_plain(op->operands[i]))
            return 0;
    while (keeps_apart(op, depth))
        depth++;
    return depth;
}

static void absorb(struct group *group, struct group *other)
{
    other->merged_into = group;
    group->reduces |= other->reduces;
    group->rereads |= other->rereads;
    group->array_count += other->array_count;
    group->bytes += other->bytes;
    if (other->depth < group->depth)
        group->depth = other->depth;
    if (other->most_elements > group->most_elements)
        group->most_elements = other->most_elements;
}

/* Whether a group that has a use for stripes would get overlong rows at that depth. */
static bool is_too_shallow(const struct group *group, int depth)
{
    return group->reduces && depth < group->depth && widest_row(group, depth) > STRIPE_ELEMENTS;
}

static void join(struct striping *s, struct ir_op *op, int depth)
{
    struct group *group = ARENA_NEW(s->plan->arena, struct group, 1);
    int64_t reduced_to = 0, elements = ir_element_count(op->results[0]->type);

    *group = (struct group){
        .era = s->era,
        .reduces = op->code == IR_REDUCE,
        .array_count = op->result_count,
        .depth = depth,
        .type = op->results[0]->type,
        .most_elements = ir_element_count(op->operands[first_striped(op)]->type),
    };
    if (elements > group->most_elements)
        group->most_elements = elements;
    for (int i = 0; i < op->result_count; i++)
        group->bytes += (double)elements * ir_element_bytes(op->results[i]->type->element);

    const struct group *alone = group;
    bool is_gathered = op->code == IR_ROW_GATHER, passes_items = false;

    if (is_gathered && group_of(s, op->operands[0]))
        group_of(s, op->operands[0])->closed = true;
    for (int i = 0; i < op->operand_count; i++) {
        struct group *other = open_group_of(s, op->operands[i]);

        if (!other || other == group)
            continue;
        if (other->array_count + group->array_count > MOST_ARRAYS ||
            is_too_shallow(other, group->depth) ||
            (group != alone && is_too_shallow(group, other->depth))) {
            other->closed = true;
        } else {
            absorb(other, group);
            group = other;
        }
    }
    if (group == alone)
        LIST_PUSH(s->plan->arena, &s->groups, group);
    for (int i = 0; i < op->operand_count; i++) {
        int64_t count = s->members[op->operands[i]->id].reduced_to;

        if (group_of(s, op->operands[i]) != group)
            continue;
        if (count && (!reduced_to || count < reduced_to))
            reduced_to = count;
        is_gathered |= is_view(op) && s->members[op->operands[i]->id].is_gathered;
        passes_items |= !is_view(op) && s->members[op->operands[i]->id].is_gathered;
    }
    group->rereads |= passes_items;
    group->rereads |= reduced_to && !is_view(op) && elements > reduced_to;
    for (int i = 0; i < op->result_count; i++)
        s->members[op->results[i]->id] =
            (struct member){group, op->code == IR_REDUCE ? elements : reduced_to, is_gathered};
}

static void form_groups(struct striping *s, const struct ir_region *region)
{
    IR_FOR_EACH_OP (op, region) {
        int depth = depth_of(s, op);

        if (depth) {
            join(s, op, depth);
            continue;
        }
        for (int i = 0; i < op->operand_count; i++)
            if (group_of(s, op->operands[i]))
                group_of(s, op->operands[i])->closed = true;
        for (int r = 0; (op->code == IR_WHILE || op->code == IR_CASE) && r < op->region_count;
             r++) {
            s->era++;
            form_groups(s, op->regions[r]);
            s->era++;
        }
    }
}

/* Lists each group's ops, last first. A view that is needed outside is made again there. */
static void find_escapes(struct striping *s, const struct ir_region *region)
{
    for (struct ir_op *op = region->last; op; op = op->prev) {
        struct group *group = op->result_count ? group_of(s, op->results[0]) : NULL;
        bool runs_outside = is_view(op) && s->members[op->results[0]->id].escapes;

        if (group)
            LIST_PUSH(s->plan->arena, &group->ops, op);
        for (int i = 0; i < op->operand_count; i++)
            if (runs_outside || group_of(s, op->operands[i]) != group)
                s->members[op->operands[i]->id].escapes = true;
        for (int r = 0; r < op->region_count; r++)
            find_escapes(s, op->regions[r]);
    }
}

/*
 * An array with short rows is laid out with those across its tiles. A stripe's own arrays then lie
 * likewise, so that nothing is transposed.
 */
static bool lies_turned(const struct striping *s, const struct group *group)
{
    for (size_t k = 0; k < group->ops.count; k++) {
        for (int i = first_striped(group->ops.at[k]); i < group->ops.at[k]->operand_count; i++) {
            const struct ir_value *array = group->ops.at[k]->operands[i];
            const struct home *home = plan_value(s->plan, array)->home;

            if (home && home->geometry && ir_element_count(array->type) == group->most_elements)
                return home->geometry->axes[row_dimension(array->type, group->depth - 1)] ==
                       VTPU_AXIS_COLUMNS;
        }
    }
    return false;
}

/* Settles the group's depth. Returns 0 if the group is better left alone. */
static int64_t stripe_height(const struct striping *s, struct group *group)
{
    if (!group->rereads || group->most_elements < LEAST_ELEMENTS)
        return 0;
    while (group->depth > 1 && widest_row(group, group->depth - 1) <= STRIPE_ELEMENTS)
        group->depth--;

    int64_t rows = rows_of(group, group->depth), last = size_at(group->type, group->depth - 1);
    int64_t height = STRIPE_ELEMENTS / widest_row(group, group->depth);
    /* Half, because a reshape may need a copy of its operand. */
    double most = (VMEM_STRIPE_SIZE - LOADED_SIZE - 4 * MOST_ARRAYS * ARRAY_ALIGNMENT) / 2.0 /
                  (group->bytes / (double)rows);

    group->is_turned = lies_turned(s, group);
    if (group->is_turned && height >= TILE_COLUMNS)
        height -= height % TILE_COLUMNS;
    height = height >= TILE_ROWS ? height - height % TILE_ROWS : height ? height : 1;
    height = (double)height < most ? height : (int64_t)most;
    height = height < last ? height : last;
    return height * LEAST_STRIPES > rows ? 0 : height;
}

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

static void build_loop(struct striping *s, const struct group *group, int64_t height)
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
                LIST_PUSH(arena, &firsts, ir_undefined(&b, result->type));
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
    for (size_t k = group->ops.count; k-- > 0;)
        clone_for_stripe(s, &b, group, group->ops.at[k], &stripe);
    nexts[0] = ir_add(&b, values[0], ir_index(&b, 1));
    /* In the order that they were made, so that each is stored while it is at hand. */
    for (size_t i = outputs.count - 1; i > 0; i--) {
        window_on_stripe(&window, outputs.at[i]->type, &stripe);
        nexts[i] = ir_update(&b, values[i], s->members[outputs.at[i]->id].stripe, &window);
    }
    values = ir_while_end(&b, nexts);
    plan_op(s->plan, values[0]->op)->stripes = count;

    for (size_t i = 1; i < outputs.count; i++)
        ir_replace(outputs.at[i], values[i]);
    for (size_t k = 0; k < group->ops.count; k++) {
        struct ir_op *op = group->ops.at[k];

        ir_erase(op);
        if (is_view(op) && s->members[op->results[0]->id].escapes)
            ir_insert(b.region, values[0]->op->next, op);
    }
}

void plan_stripes(struct plan *plan)
{
    struct ir_region *body = plan->module->main->body;
    struct striping s = {plan, IR_NEW(plan->module, struct member, plan->module->value_count)};
    bool changed = false;

    form_groups(&s, body);
    find_escapes(&s, body);
    for (size_t i = 0; i < s.groups.count; i++) {
        struct group *group = s.groups.at[i];
        int64_t height = group->merged_into ? 0 : stripe_height(&s, group);

        if (height)
            build_loop(&s, group, height);
        changed |= height != 0;
    }
    if (changed)
        ir_resolve_region(body);
    if (s.iotas.count)
        ir_count_uses(body);
    /* One may be listed several times, and must be erased only once. */
    for (size_t i = 0; i < s.iotas.count; i++)
        if (s.iotas.at[i]->results[0]->uses++ == 0)
            ir_erase(s.iotas.at[i]);
}
