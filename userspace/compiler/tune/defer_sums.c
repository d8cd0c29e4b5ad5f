/* SPDX-License-Identifier: MIT */
/*
 * The gradient of a recurrent net adds a thin product to each weight's total in every turn, and
 * spends its time going over that total. Here the turns only keep the factors, and one product
 * after the loop sums over them all, which is more accurate too.
 */
#include "compiler/lower/arrays.h"
#include "compiler/tune/batches.h"
#include "compiler/tune/counters.h"
#include "compiler/tune/tune.h"
#include "compiler/tune/uses.h"
#include "compiler/tune/windows.h"

enum {
    LEAST_TURNS = 8,
    LEAST_ELEMENTS = 256,
    MOST_BYTES = 32 << 20, /* that one loop keeps */
    HIGHEST_RANK = 8,
};

struct deferral {
    struct ir_op *loop;
    struct counted counted;
    struct ir_builder after;
    double room;
    LIST(struct ir_value *) kept; /* each factor, followed by the array of all its values */
};

/* The dimension along which the turns' values of a window lie in an array from outside, or -1. */
static int sliding_dimension(const struct deferral *t, const struct ir_value *factor,
                             struct ir_window *out_window, struct line *out_line)
{
    const struct ir_region *body = t->loop->regions[1];
    int found = -1;

    if (!ir_defined_by(factor, IR_WINDOW) || region_of(factor->op->operands[0]) == body)
        return -1;
    window_read(out_window, factor->op);
    for (int d = 0; d < out_window->base_rank; d++) {
        const struct ir_value *start = out_window->starts[d].value;

        if (!start || region_of(start) != body)
            continue;
        if (found >= 0 || !counted_line(&t->counted, start, out_line))
            return -1;
        found = d;
    }
    return window_has_fixed_shape(out_window) ? found : -1;
}

/* Gives the loop one more output, with a row for each turn. */
static struct ir_value *keep(struct deferral *t, struct ir_value *factor)
{
    struct ir_region *body = t->loop->regions[1];
    struct ir_builder before = ir_builder_before(t->loop), b = ir_builder_before(body->last);
    struct ir_dim dims[IR_MAX_RANK] = {ir_static_dim(t->counted.turns)};

    memcpy(dims + 1, factor->type->dims, (size_t)factor->type->rank * sizeof(*dims));

    const struct ir_type *type =
        ir_tensor_type(b.module, factor->type->element, factor->type->rank + 1, dims);
    struct ir_value *counter = ir_convert(&b, body->arguments[t->counted.index], VTPU_S64);
    struct ir_value *gone = ir_sub(&b, counter, ir_index(&b, t->counted.line.first));
    struct ir_value *turn = ir_div(&b, gone, ir_index(&b, t->counted.line.slope));
    struct index row = index_in_range(turn, 0, t->counted.turns - 1);

    append_operands(t->loop, 1, IR_VALUES(ir_undefined(&before, type)));
    ir_add_argument(t->loop->regions[0], type);
    append_operands(body->last, 1,
                    IR_VALUES(array_set_at(&b, ir_add_argument(body, type), 0, row, factor)));
    return ir_add_result(t->loop, type);
}

static struct ir_value *all_turns_of(struct deferral *t, struct ir_value *factor)
{
    struct ir_dim turns = ir_static_dim(t->counted.turns);
    struct ir_window window;
    struct line line;
    int d = sliding_dimension(t, factor, &window, &line);

    if (region_of(factor) != t->loop->regions[1])
        return batch_repeat(&t->after, turns, factor);
    if (d >= 0) {
        window.starts[d] = (struct ir_offset){line.first, NULL};
        batch_add_dimension(&window, turns, d, line.slope);
        return ir_window(&t->after, factor->op->operands[0], &window);
    }
    for (size_t i = 0; i < t->kept.count; i += 2)
        if (t->kept.at[i] == factor)
            return t->kept.at[i + 1];

    struct ir_value *rows = keep(t, factor);

    LIST_PUSH(t->after.module->arena, &t->kept, factor);
    LIST_PUSH(t->after.module->arena, &t->kept, rows);
    return rows;
}

/* The product that the term is, or is a fixed view of, if nothing else reads it. */
static const struct ir_op *product_behind(const struct deferral *t, const struct ir_value *term)
{
    if (term->uses == 1 && makes_view(term->op) && term->op->operand_count == 1)
        term = term->op->operands[0];
    if (term->uses != 1 || !ir_defined_by(term, IR_DOT_GENERAL) ||
        region_of(term) != t->loop->regions[1] || !has_static_shapes(term->op) ||
        ir_element_bytes(term->type->element) < 4)
        return NULL;
    return term->op;
}

static bool is_worth_deferring(struct deferral *t, const struct ir_op *dot)
{
    int64_t total = ir_element_count(dot->results[0]->type), elements = 0;
    double bytes = 0;

    for (int side = 0; side < 2; side++) {
        const struct ir_type *type = dot->operands[side]->type;

        if (type->rank > HIGHEST_RANK || ir_element_count(type) == 0)
            return false;
        elements += ir_element_count(type);
        if (sliding_dimension(t, dot->operands[side], &(struct ir_window){0}, &(struct line){0}) <
            0)
            bytes += (double)ir_element_count(type) * ir_element_bytes(type->element) *
                     (double)t->counted.turns;
    }
    if (total < LEAST_ELEMENTS || total < elements || bytes > t->room)
        return false;
    t->room -= bytes;
    return true;
}

static void defer(struct deferral *t, int index, struct ir_value *term, const struct ir_op *dot)
{
    struct ir_value *factors[2];

    t->after.location = dot->location;
    for (int side = 0; side < 2; side++)
        factors[side] = all_turns_of(t, dot->operands[side]);

    struct ir_value *sum = batch_sum_of_products(&t->after, dot, factors);

    if (term->op != dot)
        sum = ir_clone_op(&t->after, term->op, &sum, NULL)->results[0];
    ir_replace(t->loop->results[index], ir_add(&t->after, t->loop->operands[index], sum));
}

static void visit(struct ir_builder *b, struct ir_op *op, void *context)
{
    struct deferral t = {op, .room = MOST_BYTES};

    if (op->code != IR_WHILE || !is_counted(op, &t.counted) || t.counted.turns < LEAST_TURNS ||
        !has_static_shapes(op))
        return;
    t.after = ir_builder_before(op->next);
    IR_FOR_EACH_OP (inner, op->regions[1])
        ir_resolve_op(inner);
    for (int i = 0, count = op->result_count; i < count; i++) {
        const struct ir_value *total = op->regions[1]->arguments[i];
        const struct ir_value *next = op->regions[1]->last->operands[i];
        const struct ir_op *add = ir_defined_by(next, IR_ADD);

        if (!add || total->uses != 1 || next->uses != 1 || op->regions[0]->arguments[i]->uses ||
            (add->operands[0] != total && add->operands[1] != total))
            continue;

        struct ir_value *term = add->operands[add->operands[0] == total];
        const struct ir_op *dot = product_behind(&t, term);

        if (dot && is_worth_deferring(&t, dot))
            defer(&t, i, term, dot);
    }
}

void defer_sums(struct ir_module *module)
{
    ir_count_uses(module->main->body);
    ir_rewrite(module->main->body, visit, NULL);
}
