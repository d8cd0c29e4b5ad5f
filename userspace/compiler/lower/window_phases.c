/* SPDX-License-Identifier: MIT */
/*
 * The gradient of a strided pooling spreads its input out with padding, and slides a window over
 * that, so most of what it combines is the padding. Along a dimension whose elements are `step`
 * apart, every step-th place of the window meets them alike. Each such phase is a smaller window
 * on the elements alone.
 */
#include "compiler/lower/sliding.h"

enum {
    MOST_PHASES = 16,
    LEAST_ELEMENTS = 4096,
};

static bool are_equal_constants(const struct ir_value *x, const struct ir_value *y)
{
    return ir_constant_of(x) && ir_constant_of(y) && ir_same_type(x->type, y->type) &&
           !memcmp(ir_constant_of(x)->data, ir_constant_of(y)->data,
                   (size_t)ir_element_bytes(x->type->element));
}

/* If x is a pad with the init, moves that into the slidings and gives what was padded. Else x. */
static struct ir_value *absorb_pad(struct ir_value *x, const struct ir_value *init,
                                   struct sliding *slidings)
{
    const struct ir_op *pad = ir_defined_by(x, IR_UPDATE);
    const struct ir_op *fill = pad ? ir_defined_by(pad->operands[0], IR_WINDOW) : NULL;
    struct ir_window place;

    if (!fill || !are_equal_constants(fill->operands[0], init) || pad->operand_count > 2 ||
        !ir_is_static(pad->operands[1]->type) || pad->operands[1]->type->rank != x->type->rank)
        return x;
    ir_window_of(&place, pad);
    for (int d = 0; d < place.rank; d++)
        if (place.dims[d] != d || place.steps[d].constant < 1 ||
            !index_is(slidings[d].padding.step, 1))
            return x;
    for (int d = 0; d < place.rank; d++) {
        slidings[d].padding.low =
            index_constant(slidings[d].padding.low.min + place.starts[d].constant);
        slidings[d].padding.step = index_constant(place.steps[d].constant);
    }
    return pad->operands[1];
}

static int64_t divide_down(int64_t x, int64_t divisor)
{
    return x / divisor - (x % divisor < 0);
}

/* How one phase of the places slides over the `size` elements alone. Its size may be 0. */
static struct sliding slide_phase(const struct sliding *sliding, int64_t phase, int64_t size,
                                  int64_t places)
{
    const int64_t step = sliding->padding.step.min, offset = phase - sliding->padding.low.min;
    const int64_t first = -divide_down(-offset, step);
    const int64_t count = divide_down(offset + sliding->size.min - 1, step) - first + 1;
    const int64_t extent =
        (places - 1) * sliding->stride.min + (count - 1) * sliding->dilation.min + 1;

    return (struct sliding){padding_of(-first, extent + first - size, 1), index_constant(count),
                            sliding->stride, sliding->dilation};
}

/* Gives 1 if the window should slide as it is. */
static int64_t count_phases(const struct sliding *slidings, int rank)
{
    int64_t phases = 1;

    for (const struct sliding *s = slidings; s < slidings + rank; s++) {
        if (s->padding.step.min > MOST_PHASES / phases ||
            (s->padding.step.min > 1 && (s->stride.min > 1 || s->dilation.min > 1)))
            return 1;
        phases *= s->padding.step.min;
    }
    return phases;
}

struct ir_value *sliding_reduce_by_phases(struct ir_builder *b, struct ir_op *op)
{
    const struct ir_type *type = op->results[0]->type;
    struct ir_value *x = op->operands[0], *init = op->operands[1], *result;
    struct sliding slidings[IR_MAX_RANK], parts[IR_MAX_RANK];

    if (op->result_count > 1 || !ir_is_static(x->type) || x->type->element != type->element ||
        ir_element_count(type) < LEAST_ELEMENTS)
        return NULL;
    for (int d = 0; d < type->rank; d++)
        slidings[d] = sliding_of_op(op, d);
    x = absorb_pad(x, init, slidings);

    const int64_t phases = count_phases(slidings, type->rank);

    if (phases == 1)
        return NULL;
    result = ir_undefined(b, type);
    for (int64_t number = 0; number < phases; number++) {
        struct ir_window place;
        bool meets_any = true;
        int64_t rest = number;

        ir_window_whole(&place, type);
        for (int d = type->rank - 1; d >= 0; d--) {
            const int64_t step = slidings[d].padding.step.min, phase = rest % step;

            rest /= step;
            place.starts[d].constant = phase;
            place.steps[d].constant = step;
            place.sizes[d].bound = (type->dims[d].bound - phase + step - 1) / step;
            parts[d] =
                slide_phase(&slidings[d], phase, x->type->dims[d].bound, place.sizes[d].bound);
            meets_any &= parts[d].size.min > 0;
        }

        const struct ir_type *shape =
            ir_tensor_type(b->module, type->element, type->rank, place.sizes);
        struct ir_value *part;

        if (ir_element_count(shape) == 0)
            continue;
        if (meets_any)
            sliding_reduce_directly(b, op->regions[0], parts, &x, &init, shape, &part);
        else
            part = ir_splat(b, init, shape);
        result = ir_update(b, result, part, &place);
    }
    return result;
}
