/* SPDX-License-Identifier: MIT */
/*
 * convolution: a product of the kernel with a view of the padded input that has a dimension for the
 * window's places and one for the taps within it. The view is never stored.
 *
 *     input    [group] batch place... tap... feature
 *     kernel   [group] tap... feature [phase...] [output]
 *     product  [group] batch place... [phase...] [output]
 *
 * A transposed convolution, such as the gradient of a strided one, has its input dilated by some L.
 * Then only every Lth tap meets an element, and which ones do depends on the place's *phase*, its
 * remainder modulo L. So the input is left as it is, and each phase is like a further output, with
 * those taps as its kernel. If L does not divide the taps, the last phases have one more than the
 * first. Each such *part* of the phases gets a product of its own.
 */
#include "compiler/lower/lowerings.h"
#include "compiler/lower/sliding.h"

#define MOST_PHASED 3 /* dimensions; each may double the number of products */

/* One spatial dimension. */
struct direction {
    int input, kernel, result; /* its number in each */
    struct sliding sliding;
    struct ir_dim places;
    int64_t phases; /* 1 if it is not split into them */
    int64_t
        skipped; /* of the product's places times its phases, so many come before the result's */

    /* The part in hand. */
    int64_t first_phase, part_phases;
    struct ir_dim taps;
};

struct convolution {
    const struct ir_op *op;
    int spatial_rank;
    int grouped;      /* 1 if the views have a group dimension, else 0. */
    bool has_outputs; /* as a dimension, which a depthwise convolution does without */
    struct ir_dim groups, batch, features, outputs; /* The last three are those of one group. */
    struct direction directions[IR_MAX_RANK];
};

#define FOR_EACH_DIRECTION(d, conv) \
    for (__auto_type d = (conv)->directions; d < (conv)->directions + (conv)->spatial_rank; d++)

static int dimension(const struct convolution *conv, enum ir_attr_key key)
{
    return (int)ir_int(conv->op, key);
}

static bool suits_phases(const struct sliding *sliding)
{
    return sliding->padding.step.min > 1 && !sliding->size.value && index_is(sliding->stride, 1) &&
           index_is(sliding->dilation, 1);
}

/* With low padding p, phase r of place q is the result's p + q * L - (L - 1 - r), for any q. */
static void split_into_phases(struct ir_builder *b, struct direction *d, struct index input_size)
{
    struct padding *padding = &d->sliding.padding;
    const int64_t phases = padding->step.min, low = padding->low.min;
    const int64_t places_before = (low - (low < 0 ? phases - 1 : 0)) / phases;
    const int64_t most_taps = (d->sliding.size.min + phases - 1) / phases;

    d->phases = phases;
    d->skipped = phases - 1 - (low - places_before * phases);

    struct index places =
        index_steps(b, index_plus(b, index_of_dim(d->places), d->skipped), index_constant(phases));
    struct index end = index_plus(b, places, most_taps - 1 - places_before);

    d->places = index_dim(places);
    *padding = padding_of(places_before, 0, 1);
    padding->high = index_sub(b, end, input_size);
}

/* Bit i of `part` chooses the last phases of the ith split dimension. False if it has no terms. */
static bool choose_part(struct convolution *conv, unsigned part)
{
    bool has_terms = true;

    FOR_EACH_DIRECTION (d, conv) {
        const int64_t size = d->sliding.size.min, longer = size % d->phases;

        d->taps = index_dim(d->sliding.size);
        if (d->phases == 1)
            continue;
        d->first_phase = part & 1 ? d->phases - longer : 0;
        d->part_phases = part & 1 ? longer : d->phases - longer;
        d->taps = ir_static_dim(size / d->phases + (part & 1));
        has_terms &= d->part_phases > 0 && d->taps.bound > 0;
        part >>= 1;
    }
    return has_terms;
}

static struct ir_value *padded_input(struct ir_builder *b, const struct convolution *conv)
{
    struct ir_value *x = conv->op->operands[0];
    struct padding paddings[IR_MAX_RANK];
    struct ir_dim dims[IR_MAX_RANK];

    for (int i = 0; i < x->type->rank; i++) {
        paddings[i] = padding_of(0, 0, 1);
        dims[i] = x->type->dims[i];
    }
    FOR_EACH_DIRECTION (d, conv) {
        const struct sliding *s = &d->sliding;

        paddings[d->input] = s->padding;
        dims[d->input] = index_dim(
            d->phases > 1
                ? index_plus(b, index_of_dim(d->places), (s->size.min - 1) / d->phases)
                : index_positive(b, padded_size(b, array_size(x, d->input), &s->padding)));
    }
    return array_pad(b, x, ir_int_like(b, x, 0), paddings, dims);
}

static struct ir_value *input_view(struct ir_builder *b, const struct convolution *conv,
                                   struct ir_value *padded)
{
    int batch = dimension(conv, IR_ATTR_INPUT_BATCH_DIMENSION);
    int feature = dimension(conv, IR_ATTR_INPUT_FEATURE_DIMENSION);
    struct ir_window view;

    window_begin(&view, padded->type->rank);
    if (ir_int(conv->op, IR_ATTR_BATCH_GROUP_COUNT) > 1)
        window_append(&view, conv->groups, batch, index_of_dim(conv->batch));
    else if (conv->grouped)
        window_append(&view, conv->groups, feature, index_of_dim(conv->features));
    window_append(&view, conv->batch, batch, index_constant(1));
    FOR_EACH_DIRECTION (d, conv)
        window_append(&view, d->places, d->input, d->sliding.stride);
    FOR_EACH_DIRECTION (d, conv)
        window_append(&view, d->taps, d->input, d->sliding.dilation);
    window_append(&view, conv->features, feature, index_constant(1));
    return ir_window(b, padded, &view);
}

/* Reversing a window is the same as reversing the kernel. */
static int64_t tap_step(const struct convolution *conv, const struct direction *d)
{
    struct ir_ints reversal = ir_ints(conv->op, IR_ATTR_WINDOW_REVERSAL);
    const ptrdiff_t s = d - conv->directions;

    return s < reversal.count && reversal.at[s] ? -1 : 1;
}

/* Phase r starts at tap L - 1 - r. */
static struct ir_value *kernel_view(struct ir_builder *b, const struct convolution *conv)
{
    struct ir_value *kernel = conv->op->operands[1];
    int output = dimension(conv, IR_ATTR_KERNEL_OUTPUT_FEATURE_DIMENSION);
    struct ir_window view;

    window_begin(&view, kernel->type->rank);
    if (conv->grouped)
        window_append(&view, conv->groups, output, index_of_dim(conv->outputs));
    FOR_EACH_DIRECTION (d, conv) {
        const int64_t first = d->phases - 1 - d->first_phase, step = tap_step(conv, d);

        view.starts[d->kernel] = index_offset(
            step > 0 ? index_constant(first) : index_plus(b, d->sliding.size, -1 - first));
        window_append(&view, d->taps, d->kernel, index_constant(step * d->phases));
    }
    window_append(&view, conv->features, dimension(conv, IR_ATTR_KERNEL_INPUT_FEATURE_DIMENSION),
                  index_constant(1));
    FOR_EACH_DIRECTION (d, conv)
        if (d->phases > 1)
            window_append(&view, ir_static_dim(d->part_phases), d->kernel,
                          index_constant(-tap_step(conv, d)));
    if (conv->has_outputs)
        window_append(&view, conv->outputs, output, index_constant(1));
    return ir_window(b, kernel, &view);
}

static struct ir_value *multiply(struct ir_builder *b, const struct convolution *conv,
                                 struct ir_value *padded)
{
    struct ir_value *input = input_view(b, conv, padded), *kernel = kernel_view(b, conv);
    int contracted = conv->spatial_rank + 1;
    int64_t input_dims[IR_MAX_RANK], kernel_dims[IR_MAX_RANK], group = 0;

    for (int i = 0; i < contracted; i++) {
        input_dims[i] = input->type->rank - contracted + i;
        kernel_dims[i] = conv->grouped + i;
    }

    struct ir_dot_dims dims = {{conv->grouped, &group},
                               {conv->grouped, &group},
                               {contracted, input_dims},
                               {contracted, kernel_dims}};
    struct ir_value *product = ir_dot(b, input, kernel, dims, conv->op->results[0]->type->element);

    if (ir_find_attr(conv->op, IR_ATTR_PRECISION_CONFIG))
        ir_set_ints(product->op, IR_ATTR_PRECISION_CONFIG,
                    ir_ints(conv->op, IR_ATTR_PRECISION_CONFIG));
    return product;
}

/* The product's dimensions in the result's order, and where the part in hand goes among them. */
struct arrangement {
    int rank;
    int64_t order[IR_MAX_RANK], starts[IR_MAX_RANK];
    struct ir_dim dims[IR_MAX_RANK];
};

static void arrange_next(struct arrangement *a, int product_dim, struct ir_dim size, int64_t start)
{
    a->order[a->rank] = product_dim;
    a->starts[a->rank] = start;
    a->dims[a->rank++] = size;
}

static void arrange(const struct convolution *conv, struct arrangement *a)
{
    const int first_place = conv->grouped + 1;

    a->rank = 0;
    for (int i = 0; i < conv->spatial_rank + 2; i++) {
        int later = first_place + conv->spatial_rank; /* the next phase, and at last the output */

        FOR_EACH_DIRECTION (d, conv) {
            if (d->result == i)
                arrange_next(a, first_place + (int)(d - conv->directions), d->places, 0);
            if (d->result == i && d->phases > 1)
                arrange_next(a, later, ir_static_dim(d->phases), d->first_phase);
            later += d->phases > 1;
        }
        if (i == dimension(conv, IR_ATTR_OUTPUT_BATCH_DIMENSION))
            arrange_next(a, conv->grouped, conv->batch, 0);
        if (i == dimension(conv, IR_ATTR_OUTPUT_FEATURE_DIMENSION) && conv->grouped)
            arrange_next(a, 0, conv->groups, 0);
        if (i == dimension(conv, IR_ATTR_OUTPUT_FEATURE_DIMENSION) && conv->has_outputs)
            arrange_next(a, later, conv->outputs, 0);
    }
}

/* All the parts' products, arranged. Phases that no tap belongs to are 0. */
static struct ir_value *multiply_parts(struct ir_builder *b, struct convolution *conv, int phased)
{
    struct ir_value *padded = padded_input(b, conv), *whole = NULL;
    bool has_gaps = false, is_one_part = true;

    FOR_EACH_DIRECTION (d, conv) {
        has_gaps |= d->phases > 1 && d->sliding.size.min < d->phases;
        is_one_part &= d->sliding.size.min % d->phases == 0;
    }
    for (unsigned part = 0; part < 1U << phased; part++) {
        struct arrangement a;
        struct ir_window place;

        if (!choose_part(conv, part))
            continue;
        arrange(conv, &a);

        struct ir_value *product =
            ir_transpose(b, multiply(b, conv, padded), (struct ir_ints){a.rank, a.order});
        const struct ir_type *type =
            ir_tensor_type(b->module, product->type->element, a.rank, a.dims);

        if (is_one_part)
            return product;
        if (!whole)
            whole = has_gaps ? ir_zeros(b, type) : ir_undefined(b, type);
        ir_window_whole(&place, product->type);
        for (int i = 0; i < a.rank; i++)
            place.starts[i].constant = a.starts[i];
        whole = ir_update(b, whole, product, &place);
    }
    return whole;
}

/* Joins groups with their outputs and places with their phases, and cuts off the surplus. */
static struct ir_value *join(struct ir_builder *b, const struct convolution *conv,
                             struct ir_value *x)
{
    const struct ir_type *type = conv->op->results[0]->type;
    struct ir_dim dims[IR_MAX_RANK];
    struct ir_window kept;

    ir_window_whole(&kept, type);
    for (int i = 0; i < type->rank; i++)
        dims[i] = type->dims[i];
    FOR_EACH_DIRECTION (d, conv) {
        if (d->phases > 1)
            dims[d->result] =
                index_dim(index_mul(b, index_of_dim(d->places), index_constant(d->phases)));
        kept.starts[d->result].constant = d->skipped;
    }
    return ir_window(b, ir_reshape(b, x, type->rank, dims), &kept);
}

void lower_convolution(struct ir_builder *b, struct ir_op *op)
{
    const struct ir_type *kernel = op->operands[1]->type, *type = op->results[0]->type;
    int64_t groups =
        ir_int(op, IR_ATTR_FEATURE_GROUP_COUNT) * ir_int(op, IR_ATTR_BATCH_GROUP_COUNT);
    struct index outputs = index_of_dim(type->dims[ir_int(op, IR_ATTR_OUTPUT_FEATURE_DIMENSION)]);
    int phased = 0;

    if (ir_element_count(kernel) == 0) {
        ir_replace_op(op, IR_VALUES(ir_zeros(b, type)));
        return;
    }

    struct convolution conv = {
        .op = op,
        .spatial_rank = type->rank - 2,
        .grouped = groups > 1,
        .has_outputs = groups == 1 || !index_is(outputs, groups),
        .groups = ir_static_dim(groups),
        .batch = type->dims[ir_int(op, IR_ATTR_OUTPUT_BATCH_DIMENSION)],
        .features = kernel->dims[ir_int(op, IR_ATTR_KERNEL_INPUT_FEATURE_DIMENSION)],
        .outputs = index_dim(index_div(b, outputs, index_constant(groups))),
    };

    for (int s = 0; s < conv.spatial_rank; s++) {
        struct direction *d = &conv.directions[s];

        *d = (struct direction){
            .input = (int)ir_ints(op, IR_ATTR_INPUT_SPATIAL_DIMENSIONS).at[s],
            .kernel = (int)ir_ints(op, IR_ATTR_KERNEL_SPATIAL_DIMENSIONS).at[s],
            .result = (int)ir_ints(op, IR_ATTR_OUTPUT_SPATIAL_DIMENSIONS).at[s],
            .sliding = sliding_of_convolution(op, s),
            .phases = 1,
        };
        d->places = type->dims[d->result];
        if (phased < MOST_PHASED && suits_phases(&d->sliding)) {
            split_into_phases(b, d, array_size(op->operands[0], d->input));
            phased++;
        }
    }

    struct ir_value *product = multiply_parts(b, &conv, phased);

    ir_replace_op(op, IR_VALUES(join(b, &conv, product)));
}
