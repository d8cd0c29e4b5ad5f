/* SPDX-License-Identifier: MIT */
/*
 * An update can be made in place only if nothing reads the old array afterwards. So an op that
 * overwrites an array moves down past the array's last reader, and takes with it the ops that
 * depend on it. A small window counts as read where it stands, since it can be copied there. A map
 * that gives a loop's next value would like to overwrite the present one too.
 */
#include "compiler/tune/tune.h"
#include "compiler/tune/uses.h"

/* The search for a last reader passes this many ops at most, so that the pass takes linear time. */
enum {
    FURTHEST_MOVE = 2048
};

struct array_state {
    const struct ir_region *counted_in;
    int reads_left;                 /* by the ops of that region that the walk has not passed */
    const struct ir_op *depends_on; /* the op being moved, if this value needs its results */
    struct ir_value *succeeds;      /* the loop's argument whose next value this is */
};

struct ordering {
    struct arena *arena;
    struct array_state *values; /* by id */
    bool *has_moved;            /* by an op's id */
    struct ir_region *region;
    LIST(struct ir_value *) overwritten; /* by the current op */

    /* Of the search for one array's readers. */
    struct ir_op *mover;
    const struct ir_value *array;
    int reads;
    bool depends;
    LIST(struct ir_op *) followers;
};

/* The array whose memory is needed for that use, or NULL. */
static struct ir_value *array_read(struct ir_value *value)
{
    struct ir_value *base = viewed_array(value);

    if (!has_own_memory(base))
        return NULL;
    for (; value != base; value = value->op->operands[0])
        if (is_small_part(value, base))
            return NULL;
    return base;
}

static void count_read(void *context, struct ir_op *user, int operand, struct ir_value *value)
{
    struct ordering *o = context;
    struct ir_value *array = array_read(value);

    if (!array)
        return;

    struct array_state *state = &o->values[array->id];

    if (state->counted_in != o->region)
        state->reads_left = 0;
    state->counted_in = o->region;
    state->reads_left++;
}

static void pass_read(void *context, struct ir_op *user, int operand, struct ir_value *value)
{
    struct ordering *o = context;
    struct ir_value *array = array_read(value);

    if (!array)
        return;
    o->values[array->id].reads_left--;
    if (would_overwrite(user, operand))
        LIST_PUSH(o->arena, &o->overwritten, array);
}

static void examine_use(void *context, struct ir_op *user, int operand, struct ir_value *value)
{
    struct ordering *o = context;

    o->depends |= o->values[value->id].depends_on == o->mover;
    o->reads += array_read(value) == o->array;
}

static void add_follower(struct ordering *o, struct ir_op *op)
{
    LIST_PUSH(o->arena, &o->followers, op);
    for (int i = 0; i < op->result_count; i++)
        o->values[op->results[i]->id].depends_on = o->mover;
}

/* Lists the ops that would have to move. Returns NULL if moving them is impossible or no use. */
static struct ir_op *find_last_reader(struct ordering *o, struct ir_op *mover,
                                      const struct ir_value *array)
{
    int left = o->values[array->id].reads_left, distance = 0;

    o->mover = mover;
    o->array = array;
    o->followers.count = 0;
    add_follower(o, mover);
    for (struct ir_op *op = mover->next; op->next && distance++ < FURTHEST_MOVE; op = op->next) {
        o->reads = 0;
        o->depends = false;
        visit_uses(op, examine_use, o);
        /* A size may be named in a type before the vtpu.size that gives it. */
        if (o->depends && (o->reads || ir_has_effects(op) || op->code == IR_SIZE))
            return NULL;
        if (o->depends)
            add_follower(o, op);
        left -= o->reads;
        if (left == 0)
            return op;
    }
    return NULL;
}

static bool move_after_readers(struct ordering *o, struct ir_op *op)
{
    for (size_t i = 0; i < o->overwritten.count; i++) {
        if (!o->values[o->overwritten.at[i]->id].reads_left || ir_has_effects(op))
            continue;

        const struct ir_op *reader = find_last_reader(o, op, o->overwritten.at[i]);

        if (!reader)
            continue;

        struct ir_op *after = reader->next;

        for (size_t k = 0; k < o->followers.count; k++) {
            ir_erase(o->followers.at[k]);
            ir_insert(o->region, after, o->followers.at[k]);
        }
        return true;
    }
    return false;
}

static void order_region(struct ordering *o, struct ir_region *region)
{
    IR_FOR_EACH_OP (op, region)
        for (int r = 0; is_loop_or_case(op) && r < op->region_count; r++)
            order_region(o, op->regions[r]);

    o->region = region;
    IR_FOR_EACH_OP (op, region)
        visit_uses(op, count_read, o);
    for (int i = 0;
         region->parent && i < region->argument_count && region == region->parent->regions[1]; i++)
        if (region_of(region->last->operands[i]) == region &&
            o->values[region->arguments[i]->id].counted_in == region)
            o->values[region->last->operands[i]->id].succeeds = region->arguments[i];
    for (struct ir_op *op = region->first; op != region->last;) {
        const struct ir_op *before = op->prev;

        o->overwritten.count = 0;
        visit_uses(op, pass_read, o);
        if (is_real_map(op) && o->values[op->results[0]->id].succeeds)
            LIST_PUSH(o->arena, &o->overwritten, o->values[op->results[0]->id].succeeds);
        /* Two ops may each read what the other overwrites, so an op moves only once. */
        if (o->has_moved[op->id] || !move_after_readers(o, op)) {
            op = op->next;
            continue;
        }
        o->has_moved[op->id] = true;
        visit_uses(op, count_read, o);
        op = before ? before->next : region->first;
    }
}

void order_updates(struct ir_module *module)
{
    struct ordering o = {module->arena, IR_NEW(module, struct array_state, module->value_count),
                         IR_NEW(module, bool, module->op_count)};

    order_region(&o, module->main->body);
}
