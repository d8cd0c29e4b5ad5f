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
#include "compiler/lower/arrays.h"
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

/* An integer that is `first` in the first turn, and `slope` more in each after that. */
struct line {
    int64_t first, slope;
};

struct turn_value {
    bool is_free, is_on_line;
    struct line line;
    double saving; /* in each turn, if it is computed beforehand */
    bool is_read_by_turn, is_wanted;
    struct ir_value *batch;
};

struct batching {
    struct ir_module *module;
    struct turn_value *values; /* by id */
    uint32_t op_count;

    struct ir_region *body;
    int64_t turns;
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

static bool line_of(const struct batching *t, const struct ir_value *value, struct line *out)
{
    *out = (struct line){0};
    if (ir_constant_int(value, &out->first))
        return true;
    if (!is_free(t, value))
        return false;
    *out = t->values[value->id].line;
    return t->values[value->id].is_on_line;
}

static bool find_line(const struct batching *t, const struct ir_op *op, struct line *out)
{
    enum {
        LARGEST = INT32_MAX
    };
    struct line x, y = {0};
    int64_t least, most;

    if (op->results[0]->type->rank ||
        !ir_element_is(op->results[0]->type->element, IR_TYPES_INTEGER) ||
        !line_of(t, op->operands[0], &x) ||
        (op->operand_count > 1 && !line_of(t, op->operands[1], &y)) || x.first < -LARGEST ||
        x.first > LARGEST || y.first < -LARGEST || y.first > LARGEST || x.slope < -LARGEST ||
        x.slope > LARGEST || y.slope < -LARGEST || y.slope > LARGEST)
        return false;
    if (op->code == IR_ADD || op->code == IR_CONVERT)
        *out = (struct line){x.first + y.first, x.slope + y.slope};
    else if (op->code == IR_SUBTRACT)
        *out = (struct line){x.first - y.first, x.slope - y.slope};
    else if (op->code == IR_MULTIPLY && !(x.slope && y.slope))
        *out = (struct line){x.first * y.first, x.first * y.slope + x.slope * y.first};
    else
        return false;

    double last = (double)out->first + (double)out->slope * (double)(t->turns - 1);

    index_type_range(op->results[0]->type->element, &least, &most);
    return out->first >= least && out->first <= most && last >= (double)least &&
           last <= (double)(most < LARGEST ? most : LARGEST);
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
           line_of(t, window->starts[*out_d].value, out_line);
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

        v.is_on_line = find_line(t, op, &v.line);
        if (op->results[0]->type->rank || op->code == IR_REDUCE || op->code == IR_DOT_GENERAL)
            v.saving = cost_on_arrays(op);
        else if (is_real_map(op) && !v.is_on_line)
            v.saving = cost_of_element(op);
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
        /* Scalars that only pass from one op to the next will be fused, and take no memory. */
        if (is_read_by_turn || (op->results[0]->type->rank && !makes_view(op)))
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

static const struct ir_type *batched_type(const struct batching *t, const struct ir_type *type)
{
    struct ir_dim dims[IR_MAX_RANK] = {t->chunk};

    memcpy(dims + 1, type->dims, (size_t)type->rank * sizeof(*dims));
    return ir_tensor_type(t->module, type->element, type->rank + 1, dims);
}

/* Gives the window a first dimension for the turns, which steps along the base's d. */
static void add_turns(const struct batching *t, struct ir_window *window, int d, int64_t step)
{
    for (int j = window->rank++; j > 0; j--) {
        window->sizes[j] = window->sizes[j - 1];
        window->dims[j] = window->dims[j - 1];
        window->steps[j] = window->steps[j - 1];
    }
    window->sizes[0] = t->chunk;
    window->dims[0] = d;
    window->steps[0] = (struct ir_offset){step, NULL};
}

/* The same window on each row of a batch. */
static void lift(const struct batching *t, struct ir_window *window)
{
    for (int d = window->base_rank++; d > 0; d--)
        window->starts[d] = window->starts[d - 1];
    window->starts[0] = (struct ir_offset){0, NULL};
    for (int j = 0; j < window->rank; j++)
        window->dims[j] += window->dims[j] >= 0;
    add_turns(t, window, 0, 1);
}

static struct ir_value *at_first_turn(const struct batching *t, struct ir_builder *b,
                                      struct line line)
{
    return ir_add(b, ir_mul(b, t->first_turn, ir_index(b, line.slope)), ir_index(b, line.first));
}

static bool slide(const struct batching *t, struct ir_builder *b, struct ir_window *window)
{
    struct line line;
    int d;

    if (!slides(t, window, &d, &line))
        return false;
    window->starts[d].value = at_first_turn(t, b, line);
    add_turns(t, window, d, line.slope);
    return true;
}

static struct ir_value *batch_of(const struct batching *t, struct ir_builder *b,
                                 struct ir_value *value)
{
    struct ir_window window;

    if (is_free(t, value))
        return t->values[value->id].batch;
    if (ir_defined_by(value, IR_UNDEFINED))
        return ir_undefined(b, batched_type(t, value->type));
    ir_window_whole(&window, value->type);
    add_turns(t, &window, -1, 0);
    return window_take(b, value, &window);
}

static struct ir_value *gather_windows(const struct batching *t, struct ir_builder *b,
                                       struct ir_value *base, struct ir_window *box)
{
    struct ir_value *indices[IR_MAX_RANK];
    struct ir_dim row[IR_MAX_RANK];
    int64_t dims[IR_MAX_RANK];
    int count = 0;

    for (int d = 0; d < box->base_rank; d++) {
        struct ir_offset start = box->starts[d];

        row[d] = ir_static_dim(window_extent(box, d));
        box->starts[d] = (struct ir_offset){0, NULL};
        if (!start.value && !start.constant)
            continue;
        indices[count] = batch_of(t, b, start.value ? start.value : ir_index(b, start.constant));
        dims[count++] = d;
    }
    lift(t, box);
    return ir_window(b, ir_row_gather(b, base, indices, (struct ir_ints){count, dims}, row), box);
}

static struct ir_value *batch_window(const struct batching *t, struct ir_builder *b,
                                     const struct ir_op *op)
{
    struct ir_value *base = op->operands[0];
    struct ir_window window;

    window_read(&window, op);
    if (op->code == IR_WINDOW && slide(t, b, &window))
        return ir_window(b, base, &window);
    if (count_free_starts(t, &window, &(int){0}))
        return gather_windows(t, b, base, &window);
    lift(t, &window);
    base = batch_of(t, b, base);
    if (op->code == IR_WINDOW)
        return window_take(b, base, &window);
    return ir_update(b, base, batch_of(t, b, op->operands[1]), &window);
}

/* An attribute's dimensions in a batch, after the turns' own if `with_turns`. */
static struct ir_ints shifted(const struct batching *t, struct ir_ints dims, bool with_turns)
{
    int64_t *at = IR_NEW(t->module, int64_t, dims.count + 1);

    for (int i = 0; i < dims.count; i++)
        at[with_turns + i] = dims.at[i] + 1;
    return (struct ir_ints){dims.count + with_turns, at};
}

/* If only one side is free, the turns become more rows of that side, which goes first. */
static struct ir_value *batch_dot(const struct batching *t, struct ir_builder *b,
                                  const struct ir_op *op)
{
    struct ir_ints batches[] = {ir_ints(op, IR_ATTR_LHS_BATCHING_DIMENSIONS),
                                ir_ints(op, IR_ATTR_RHS_BATCHING_DIMENSIONS)};
    struct ir_ints summed[] = {ir_ints(op, IR_ATTR_LHS_CONTRACTING_DIMENSIONS),
                               ir_ints(op, IR_ATTR_RHS_CONTRACTING_DIMENSIONS)};
    bool both = is_free(t, op->operands[0]) == is_free(t, op->operands[1]);
    int first = !both && is_free(t, op->operands[1]), second = !first;
    struct ir_value *rows = batch_of(t, b, op->operands[first]);
    struct ir_value *other = both ? batch_of(t, b, op->operands[second]) : op->operands[second];
    struct ir_dot_dims dims = {
        shifted(t, batches[first], both),
        both ? shifted(t, batches[second], true) : batches[second],
        shifted(t, summed[first], false),
        both ? shifted(t, summed[second], false) : summed[second],
    };
    struct ir_value *product = ir_dot(b, rows, other, dims, op->results[0]->type->element);
    int shared = batches[0].count, rank = op->results[0]->type->rank;
    int own = op->operands[first]->type->rank - shared - summed[0].count;
    int64_t order[IR_MAX_RANK] = {shared};

    if (both)
        return product;
    for (int d = 0; d < rank; d++)
        order[1 + d] = d < shared ? d : 1 + shared + (d - shared + first * own) % (rank - shared);
    return ir_transpose(b, product, (struct ir_ints){rank + 1, order});
}

static void batch_op(struct batching *t, struct ir_builder *b, const struct ir_op *op)
{
    struct turn_value *v = &t->values[op->results[0]->id];

    b->location = op->location;
    if (op->code == IR_WINDOW || op->code == IR_UPDATE) {
        v->batch = batch_window(t, b, op);
        return;
    }
    if (op->code == IR_DOT_GENERAL) {
        v->batch = batch_dot(t, b, op);
        return;
    }

    struct ir_value **operands = IR_NEW(t->module, struct ir_value *, op->operand_count);
    const struct ir_type **types = IR_NEW(t->module, const struct ir_type *, op->result_count);
    int arrays = op->code == IR_REDUCE ? op->result_count : op->operand_count;

    for (int i = 0; i < op->operand_count; i++)
        operands[i] = i < arrays ? batch_of(t, b, op->operands[i]) : op->operands[i];
    for (int i = 0; i < op->result_count; i++)
        types[i] = batched_type(t, op->results[i]->type);

    struct ir_op *batched = ir_clone_op(b, op, operands, types);

    if (op->code == IR_REDUCE)
        ir_set_ints(batched, IR_ATTR_DIMENSIONS,
                    shifted(t, ir_ints(op, IR_ATTR_DIMENSIONS), false));
    for (int i = 0; i < op->result_count; i++)
        t->values[op->results[i]->id].batch = batched->results[i];
}

/* ---- The two loops ---- */

static void begin_chunk(struct batching *t, struct ir_builder *b, const struct counter *counter,
                        int64_t length)
{
    struct ir_value *value = b->region->arguments[counter->index];
    struct turn_value *v = &t->values[t->body->arguments[counter->index]->id];
    struct ir_value *gone = ir_sub(b, ir_convert(b, value, VTPU_S64), ir_index(b, v->line.first));

    t->first_turn = ir_div(b, gone, ir_index(b, counter->step));
    t->chunk = ir_static_dim(length);
    if (t->turns % length)
        t->chunk.size =
            ir_min(b, ir_sub(b, ir_index(b, t->turns), t->first_turn), ir_index(b, length));

    struct ir_value *turns = ir_iota(b, batched_type(t, value->type), 0);

    v->batch = ir_add(b, ir_mul(b, turns, ir_int_like(b, value, counter->step)), value);
}

/* Makes the batches, and has the body read each turn's row of them. `arrays` get the outputs. */
static void batch_body(struct batching *t, struct ir_builder *b, struct ir_value *turn,
                       struct ir_value **arrays)
{
    struct ir_window place;

    IR_FOR_EACH_OP (op, t->body)
        if (is_wanted(t, op))
            batch_op(t, b, op);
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

static void split_into_chunks(struct batching *t, struct ir_op *loop, const struct counter *counter,
                              int64_t length)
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
    begin_chunk(t, &b, counter, length);
    batch_body(t, &b, turn, nexts);
    append_operands(t->body->last, 1, IR_VALUES(ir_add(&at_end, turn, ir_index(&at_end, 1))));

    b.location = loop->location;

    struct ir_value *size = ir_size(&b, t->chunk), *first = inits[counter->index];
    struct ir_value *gone =
        ir_convert(&b, ir_mul(&b, size, ir_index(&b, counter->step)), first->type->element);

    nexts[counter->index] = ir_add(&b, first, gone);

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
    struct counter counter;
    int64_t first;

    if (op->code != IR_WHILE || op->id >= t->op_count || !has_static_shapes(op))
        return;
    t->turns = loop_turns(op, &counter, &first);
    if (t->turns < LEAST_TURNS || ir_has_effects(op))
        return;
    t->body = op->regions[1];
    IR_FOR_EACH_OP (inner, t->body)
        ir_resolve_op(inner);
    t->is_batched_output = IR_NEW(t->module, bool, op->result_count);
    t->values[t->body->arguments[counter.index]->id] =
        (struct turn_value){.is_free = true, .is_on_line = true, .line = {first, counter.step}};
    find_free_values(t);

    double bytes = choose(t);

    if (bytes > 0 && bytes * SHORTEST_CHUNK <= CHUNK_BYTES)
        split_into_chunks(t, op, &counter, chunk_length(t->turns, bytes));
}

void batch_turns(struct ir_module *module)
{
    struct batching t = {module, IR_NEW(module, struct turn_value, module->value_count),
                         .op_count = module->op_count};

    ir_count_uses(module->main->body);
    ir_rewrite(module->main->body, visit, &t);
}
