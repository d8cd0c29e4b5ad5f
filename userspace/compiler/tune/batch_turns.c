/* SPDX-License-Identifier: MIT */
/*
 * A value in a counted loop is free if it depends on the counter and on what is outside the loop,
 * but not on earlier turns: a recurrent net's input product, say, or noise from a list of keys.
 * Such values are computed for a chunk of turns at once, as arrays with one more dimension.
 *
 * The loop then goes over the chunks, so memory does not grow with its length. An inner loop takes
 * a chunk's turns, and reads each one's row. An output that only gets free values is written a
 * chunk at a time too, and where all are like that, as in lax.map, no inner loop is left.
 */
#include <math.h>

#include "compiler/lower/arrays.h"
#include "compiler/tune/batches.h"
#include "compiler/tune/costs.h"
#include "compiler/tune/counters.h"
#include "compiler/tune/tune.h"
#include "compiler/tune/uses.h"
#include "compiler/tune/windows.h"

enum {
    LEAST_TURNS = 32,
    /* A chunk's arrays stay in the host's caches. */
    CHUNK_BYTES = 2 << 20,
    SHORTEST_CHUNK = 8,
    LONGEST_CHUNK = 4096,
    /* A kernel with more work than this gains little from having still more. */
    MOST_ELEMENTS = 2048,
    MOST_PRODUCT_ELEMENTS = 32 << 10,
    HIGHEST_RANK = 8,
    LEAST_SAVING = 16,
};

struct turn_value {
    bool is_free, is_on_line;
    double saving; /* in each turn, if it is computed beforehand */
    bool is_read_by_turn, is_wanted;
    struct ir_value *batch;
};

struct batching {
    struct ir_module *module;
    struct turn_value *values; /* by id */
    uint32_t op_count;

    struct ir_region *body;
    struct counted counted;
    bool *is_batched_output; /* by the loop's value */
    bool all_free;           /* of the uses that were last looked at */
    struct ir_dim chunk;
    struct ir_value *first_turn; /* of the chunk */
};

static bool is_outside(const struct batching *t, const struct ir_value *value)
{
    return region_of(value) != t->body;
}

static bool is_free(const struct batching *t, const struct ir_value *value)
{
    return value && !is_outside(t, value) && t->values[value->id].is_free;
}

/* How many of the window's starts are free. Gives the dimension of the last. */
static int count_free_starts(const struct batching *t, const struct ir_window *window, int *out_d)
{
    int count = 0;

    for (int d = 0; d < window->base_rank; d++) {
        if (is_free(t, window->starts[d].value)) {
            *out_d = d;
            count++;
        }
    }
    return count;
}

/* Whether the turns' windows together are one window, which moves along that dimension. */
static bool slides(const struct batching *t, const struct ir_window *window, int *out_d,
                   struct line *out_line)
{
    return count_free_starts(t, window, out_d) == 1 &&
           counted_line(&t->counted, window->starts[*out_d].value, out_line);
}

static bool could_batch_window(const struct batching *t, const struct ir_op *op)
{
    struct ir_window window;
    int d;

    window_read(&window, op);
    if (!window_has_fixed_shape(&window))
        return false;
    if (!count_free_starts(t, &window, &d))
        return true;
    if (op->code == IR_UPDATE || is_free(t, op->operands[0]))
        return false;
    return slides(t, &window, &d, &(struct line){0}) ||
           (window_is_box(&window) && ir_element_count(op->results[0]->type) <= MOST_ELEMENTS);
}

static void check_use(void *context, struct ir_op *user, int operand, struct ir_value *value)
{
    struct batching *t = context;

    t->all_free &= is_outside(t, value) || (is_free(t, value) && user->parent == t->body);
}

static bool could_batch(struct batching *t, struct ir_op *op)
{
    if (!op->result_count || !op->operand_count || !has_static_shapes(op) || is_loop_or_case(op))
        return false;
    t->all_free = true;
    visit_uses(op, check_use, t);

    int64_t elements = ir_element_count(op->results[0]->type);

    for (int i = 0; i < op->operand_count; i++)
        t->all_free &= op->operands[i]->type->rank <= HIGHEST_RANK &&
                       ir_element_count(op->operands[i]->type) > 0;
    if (!t->all_free || !elements || op->results[0]->type->rank > HIGHEST_RANK)
        return false;
    for (int i = op->result_count; op->code == IR_REDUCE && i < op->operand_count; i++)
        if (is_free(t, op->operands[i]))
            return false;
    switch (op->code) {
    case IR_RESHAPE:
        return true;
    case IR_WINDOW:
        return could_batch_window(t, op);
    case IR_UPDATE:
        return elements <= MOST_ELEMENTS && could_batch_window(t, op);
    case IR_DOT_GENERAL:
        if (is_free(t, op->operands[0]) == is_free(t, op->operands[1]))
            return work_of(op) <= MOST_ELEMENTS;
        return elements <= MOST_PRODUCT_ELEMENTS;
    default:
        return (op->code == IR_REDUCE || is_real_map(op)) && work_of(op) <= MOST_ELEMENTS;
    }
}

static void note_read_by_turn(void *context, struct ir_op *user, int operand,
                              struct ir_value *value)
{
    struct batching *t = context;

    if (is_free(t, value))
        t->values[value->id].is_read_by_turn = true;
}

static void find_free_values(struct batching *t)
{
    IR_FOR_EACH_OP (op, t->body) {
        if (!could_batch(t, op))
            continue;

        struct turn_value v = {.is_free = true};

        v.is_on_line = counted_line(&t->counted, op->results[0], &(struct line){0});
        v.saving = v.is_on_line ? 0 : fmin(cost_on_arrays(op), cost_as_scalars(op));
        for (int i = 0; i < op->operand_count; i++)
            if (is_free(t, op->operands[i]))
                v.saving += t->values[op->operands[i]->id].saving / op->operands[i]->uses;
        for (int i = 0; i < op->result_count; i++)
            t->values[op->results[i]->id] = v;
    }
}

/* Whether the loop's value is only written, with free values, and by each turn in its own place. */
static bool could_batch_output(const struct batching *t, int index)
{
    const struct ir_value *array = t->body->last->operands[index];
    struct line first_line = {0}, line;
    int first_d = -1, d;

    for (; ir_defined_by(array, IR_UPDATE) && !is_outside(t, array);
         array = array->op->operands[0]) {
        const struct ir_op *op = array->op;
        struct ir_window place;

        window_read(&place, op);
        for (int i = 1; i < op->operand_count; i++)
            if (!is_outside(t, op->operands[i]) && !is_free(t, op->operands[i]))
                return false;
        if (array->uses != 1 || !has_static_shapes(op) || array->type->rank > HIGHEST_RANK ||
            place.rank > HIGHEST_RANK || !window_is_box(&place) || !slides(t, &place, &d, &line) ||
            window_extent(&place, d) > (line.slope < 0 ? -line.slope : line.slope))
            return false;
        if (first_d >= 0 &&
            (d != first_d || line.first != first_line.first || line.slope != first_line.slope))
            return false;
        first_d = d;
        first_line = line;
    }
    return first_d >= 0 && array == t->body->arguments[index] && array->uses == 1;
}

static void want(struct batching *t, const struct ir_value *value)
{
    if (is_free(t, value))
        t->values[value->id].is_wanted = true;
}

static bool is_wanted(const struct batching *t, const struct ir_op *op)
{
    for (int i = 0; i < op->result_count; i++)
        if (is_free(t, op->results[i]) && t->values[op->results[i]->id].is_wanted)
            return true;
    return false;
}

/* Decides what is batched. Returns the bytes of that in a turn, or 0 if nothing is. */
static double choose(struct batching *t)
{
    double bytes = 0;

    for (int i = 0; i < t->body->argument_count; i++) {
        t->is_batched_output[i] = could_batch_output(t, i);
        for (struct ir_value *array = t->body->last->operands[i];
             t->is_batched_output[i] && array->op; array = array->op->operands[0]) {
            t->values[array->id].is_wanted = true;
            want(t, array->op->operands[1]);
            bytes++;
        }
    }
    for (struct ir_op *op = t->body->last; op; op = op->prev) {
        if (!op->result_count || !is_free(t, op->results[0])) {
            if (!op->result_count || !t->values[op->results[0]->id].is_wanted)
                visit_uses(op, note_read_by_turn, t);
            continue;
        }

        bool is_read_by_turn = false;

        for (int i = 0; i < op->result_count; i++) {
            struct turn_value *v = &t->values[op->results[i]->id];

            v->is_wanted |= v->is_read_by_turn && v->saving >= LEAST_SAVING;
            is_read_by_turn |= v->is_read_by_turn;
        }
        if (!is_wanted(t, op)) {
            visit_uses(op, note_read_by_turn, t);
            continue;
        }
        for (int i = 0; i < op->operand_count; i++)
            want(t, op->operands[i]);
        /* A map whose result only passes to the next op will be fused, and take no memory. */
        if (is_read_by_turn || !(makes_view(op) || is_real_map(op)))
            bytes += (double)ir_element_count(op->results[0]->type) *
                     ir_element_bytes(op->results[0]->type->element);
    }
    return bytes;
}

/* A length that divides the turns keeps the shapes static. */
static int64_t chunk_length(int64_t turns, double bytes)
{
    int64_t most =
        CHUNK_BYTES / bytes < LONGEST_CHUNK ? (int64_t)(CHUNK_BYTES / bytes) : LONGEST_CHUNK;

    for (int64_t length = most < turns ? most : turns; length > most / 4 || length == turns;
         length--)
        if (turns % length == 0)
            return length;
    return most;
}

/* ---- The batched ops ---- */

static bool slide(const struct batching *t, struct ir_builder *b, struct ir_window *window)
{
    struct line line;
    int d;

    if (!slides(t, window, &d, &line))
        return false;

    struct ir_value *gone = ir_mul(b, t->first_turn, ir_index(b, line.slope));

    window->starts[d].value = ir_add(b, gone, ir_index(b, line.first));
    batch_add_dimension(window, t->chunk, d, line.slope);
    return true;
}

static struct ir_value *batch_of(const struct batching *t, struct ir_builder *b,
                                 struct ir_value *value)
{
    return is_free(t, value) ? t->values[value->id].batch : batch_repeat(b, t->chunk, value);
}

static void batch_free_op(struct batching *t, struct ir_builder *b, const struct ir_op *op)
{
    struct ir_value **batches = IR_NEW(t->module, struct ir_value *, op->operand_count);
    struct ir_value **results = IR_NEW(t->module, struct ir_value *, op->result_count);
    struct ir_window window;

    b->location = op->location;
    for (int i = 0; i < op->operand_count; i++)
        batches[i] = is_free(t, op->operands[i]) ? batch_of(t, b, op->operands[i]) : NULL;
    if (op->code == IR_WINDOW)
        window_read(&window, op);
    if (op->code == IR_WINDOW && slide(t, b, &window))
        results[0] = ir_window(b, op->operands[0], &window);
    else
        batch_op(b, t->chunk, op, batches, results);
    for (int i = 0; i < op->result_count; i++)
        t->values[op->results[i]->id].batch = results[i];
}

/* ---- The two loops ---- */

static void begin_chunk(struct batching *t, struct ir_builder *b, int64_t length)
{
    struct ir_value *value = b->region->arguments[t->counted.index];
    struct turn_value *v = &t->values[t->body->arguments[t->counted.index]->id];
    struct ir_value *gone =
        ir_sub(b, ir_convert(b, value, VTPU_S64), ir_index(b, t->counted.line.first));

    t->first_turn = ir_div(b, gone, ir_index(b, t->counted.line.slope));
    t->chunk = ir_static_dim(length);
    if (t->counted.turns % length)
        t->chunk.size =
            ir_min(b, ir_sub(b, ir_index(b, t->counted.turns), t->first_turn), ir_index(b, length));

    struct ir_value *turns =
        ir_iota(b, ir_tensor_type(t->module, value->type->element, 1, &t->chunk), 0);

    v->batch = ir_add(b, ir_mul(b, turns, ir_int_like(b, value, t->counted.line.slope)), value);
}

/* Makes the batches, and has the body read each turn's row of them. `arrays` get the outputs. */
static void batch_body(struct batching *t, struct ir_builder *b, struct ir_value *turn,
                       struct ir_value **arrays)
{
    struct ir_window place;

    IR_FOR_EACH_OP (op, t->body)
        if (is_wanted(t, op))
            batch_free_op(t, b, op);
    for (int i = 0; i < t->body->parent->result_count; i++)
        if (t->is_batched_output[i])
            t->values[t->body->arguments[i]->id].batch = arrays[i];
    IR_FOR_EACH_OP (op, t->body) {
        if (op->code != IR_UPDATE || is_free(t, op->results[0]) ||
            !t->values[op->results[0]->id].is_wanted)
            continue;
        b->location = op->location;
        window_read(&place, op);
        slide(t, b, &place);
        t->values[op->results[0]->id].batch = ir_update(b, t->values[op->operands[0]->id].batch,
                                                        batch_of(t, b, op->operands[1]), &place);
    }
    for (int i = 0; i < t->body->parent->result_count; i++)
        arrays[i] =
            t->is_batched_output[i] ? t->values[t->body->last->operands[i]->id].batch : NULL;
    IR_FOR_EACH_OP (op, t->body) {
        struct ir_builder inside = ir_builder_before(op);

        for (int i = 0; i < op->result_count; i++) {
            const struct turn_value *v = &t->values[op->results[i]->id];

            if (v->is_free && v->is_wanted && v->is_read_by_turn && !v->is_on_line)
                ir_replace(op->results[i], array_at(&inside, v->batch, 0,
                                                    index_in_range(turn, 0, t->chunk.bound - 1)));
        }
    }
}

static void split_into_chunks(struct batching *t, struct ir_op *loop, int64_t length)
{
    struct ir_region *outer = ir_region_create(t->module);
    struct ir_builder b = {t->module, outer, NULL, loop->location};
    struct ir_builder at_end = ir_builder_before(t->body->last);
    int count = loop->result_count;
    struct ir_value **inits = IR_NEW(t->module, struct ir_value *, count + 1);
    struct ir_value **nexts = IR_NEW(t->module, struct ir_value *, count);
    struct ir_value *turn = ir_add_argument(t->body, ir_scalar_type(t->module, VTPU_S64));

    for (int i = 0; i < count; i++)
        inits[i] = nexts[i] = ir_add_argument(outer, loop->results[i]->type);
    inits[count] = ir_index(&b, 0);
    begin_chunk(t, &b, length);
    batch_body(t, &b, turn, nexts);
    append_operands(t->body->last, 1, IR_VALUES(ir_add(&at_end, turn, ir_index(&at_end, 1))));

    b.location = loop->location;

    struct ir_value *size = ir_size(&b, t->chunk), *first = inits[t->counted.index];
    struct ir_value *gone =
        ir_convert(&b, ir_mul(&b, size, ir_index(&b, t->counted.line.slope)), first->type->element);

    nexts[t->counted.index] = ir_add(&b, first, gone);

    struct ir_value *tested = ir_while_begin(&b, count + 1, inits)[count];

    ir_while_body(&b, ir_compare(&b, IR_LT, tested, size));

    struct ir_op *inner = b.region->parent;

    inner->regions[1] = t->body;
    t->body->parent = inner;
    loop->regions[1] = outer;
    outer->parent = loop;
    b.region = outer;
    for (int i = 0; i < count; i++)
        nexts[i] = nexts[i] ? nexts[i] : inner->results[i];
    ir_return(&b, count, nexts);
}

static void visit(struct ir_builder *b, struct ir_op *op, void *context)
{
    struct batching *t = context;

    if (op->code != IR_WHILE || op->id >= t->op_count || !has_static_shapes(op) ||
        !is_counted(op, &t->counted) || t->counted.turns < LEAST_TURNS || ir_has_effects(op))
        return;
    t->body = op->regions[1];
    IR_FOR_EACH_OP (inner, t->body)
        ir_resolve_op(inner);
    t->is_batched_output = IR_NEW(t->module, bool, op->result_count);
    t->values[t->body->arguments[t->counted.index]->id] =
        (struct turn_value){.is_free = true, .is_on_line = true};
    find_free_values(t);

    double bytes = choose(t);

    if (bytes > 0 && bytes * SHORTEST_CHUNK <= CHUNK_BYTES)
        split_into_chunks(t, op, chunk_length(t->counted.turns, bytes));
}

void batch_turns(struct ir_module *module)
{
    struct batching t = {module, IR_NEW(module, struct turn_value, module->value_count),
                         .op_count = module->op_count};

    ir_count_uses(module->main->body);
    ir_rewrite(module->main->body, visit, &t);
}
