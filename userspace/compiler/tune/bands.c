/* SPDX-License-Identifier: MIT */
#include "compiler/tune/bands.h"

#include "compiler/tune/uses.h"
#include "compiler/tune/windows.h"

struct band {
    int dimension;
    struct line start; /* its slope is 0 until a window is met */
};

struct survey {
    const struct ir_op *loop;
    const struct counted *counted;
    struct versions versions;
    struct band *bands;
    bool *is_banded;
};

static bool is_within(const struct survey *s, const struct ir_op *op, struct band *band)
{
    struct ir_window box;
    struct line line;

    window_read(&box, op);
    for (int d = 0; d < box.base_rank && has_static_shapes(op) && window_is_box(&box); d++) {
        if (!box.starts[d].value || !counted_line(s->counted, box.starts[d].value, &line) ||
            !line.slope)
            continue;
        if (!band->start.slope)
            *band = (struct band){d, line};
        return d == band->dimension && line.first == band->start.first &&
               line.slope == band->start.slope &&
               window_extent(&box, d) <= (line.slope < 0 ? -line.slope : line.slope);
    }
    return false;
}

static const struct ir_value *array_of(const struct survey *s, const struct ir_value *value)
{
    const struct ir_value *array = value->id < s->versions.count ? s->versions.of[value->id] : NULL;

    return array && array->op == s->loop ? array : NULL;
}

static void check_use(void *context, struct ir_op *user, int operand, struct ir_value *value)
{
    struct survey *s = context;
    const struct ir_value *array = array_of(s, value), *version = NULL;
    const struct ir_op *around = user->parent->parent;
    bool is_allowed = false;

    if (!array)
        return;
    if (user->code == IR_WINDOW || (user->code == IR_UPDATE && operand == 0)) {
        is_allowed = is_within(s, user, &s->bands[array->index]);
        version = user->code == IR_UPDATE ? user->results[0] : NULL;
    } else if (user->code == IR_RETURN && around->code == IR_CASE) {
        version = around->results[operand];
        is_allowed = !array_of(s, version) || array_of(s, version) == array;
    } else if (user->code == IR_RETURN) {
        is_allowed = around == s->loop && operand == array->index;
    }
    s->is_banded[array->index] &= is_allowed;
    if (version && is_allowed)
        s->versions.of[version->id] = array;
}

struct versions versions_create(struct ir_module *module)
{
    return (struct versions){IR_NEW(module, const struct ir_value *, module->value_count),
                             module->value_count};
}

bool *find_banded(const struct ir_op *loop, const struct counted *counted, struct versions versions)
{
    const struct ir_region *body = loop->regions[1];
    struct survey s = {loop, counted, versions,
                       IR_NEW(loop->module, struct band, loop->result_count),
                       IR_NEW(loop->module, bool, loop->result_count)};

    for (int i = 0; i < loop->result_count; i++) {
        s.is_banded[i] = loop->results[i]->type->rank > 0;
        versions.of[body->arguments[i]->id] = s.is_banded[i] ? loop->results[i] : NULL;
    }
    IR_FOR_EACH_OP (op, body)
        visit_uses(op, check_use, &s);
    for (int i = 0; i < loop->result_count; i++)
        s.is_banded[i] &= array_of(&s, body->last->operands[i]) == loop->results[i];
    return s.is_banded;
}
