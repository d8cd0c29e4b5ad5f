/* SPDX-License-Identifier: MIT */
/* Size rules for ops that slide a window over an array. */
#include "compiler/lower/sliding.h"
#include "compiler/dynamic/rules.h"

static struct index places(struct sizer *s, const struct sliding *sliding, int dimension)
{
    return sliding_places(s->b, sizer_operand_size(s, 0, dimension), sliding);
}

void size_reduce_window(struct sizer *s)
{
    struct ir_dim dims[IR_MAX_RANK];

    sizer_agree_all(s, 0, s->op->result_count, -1);
    for (int d = 0; d < s->op->operands[0]->type->rank; d++) {
        struct sliding sliding = sliding_of_op(s->op, d);

        dims[d] = sizer_result_dim(s, places(s, &sliding, d), d);
    }
    sizer_give(s, dims);
}

static void read_edges(struct sizer *s, struct padding *padding, const struct index *pair,
                       int dimension)
{
    padding->low = sizer_at_least(s, pair[0], INT32_MIN, "low padding", dimension);
    padding->high = sizer_at_least(s, pair[1], INT32_MIN, "high padding", dimension);
}

/* After the inputs and inits come sizes, strides, base and window dilations, and padding. */
static struct sliding sliding_of_operands(struct sizer *s, int d)
{
    int first = 2 * s->op->result_count, rank = s->op->operands[0]->type->rank;
    struct ir_dim unbounded = {IR_UNBOUNDED, IR_UNKNOWN_SIZE};
    struct sliding sliding;

    sliding.size = sizer_at_least(s, sizer_integers(s, first, rank)[d], 0, "window size", d);
    sliding.stride = sizer_at_least(s, sizer_integers(s, first + 1, rank)[d], 1, "stride", d);
    sliding.padding.step =
        sizer_at_least(s, sizer_integers(s, first + 2, rank)[d], 1, "base dilation", d);
    sliding.dilation =
        sizer_at_least(s, sizer_integers(s, first + 3, rank)[d], 1, "window dilation", d);
    read_edges(s, &sliding.padding, &sizer_integers(s, first + 4, 2 * rank)[2 * d], d);

    /* The window and the padded input become arrays, so they need bounds as the result does. */
    struct index padded = padded_size(s->b, sizer_operand_size(s, 0, d), &sliding.padding);

    sizer_declared_dim(s, index_positive(s->b, padded), unbounded, d);
    sizer_declared_dim(s, sliding.size, unbounded, d);
    return sliding;
}

void size_dynamic_reduce_window(struct sizer *s)
{
    struct ir_op *op = s->op;
    int count = op->result_count;
    const struct ir_type **declared = IR_NEW(s->b->module, const struct ir_type *, count);
    struct ir_value **results = IR_NEW(s->b->module, struct ir_value *, count);
    struct sliding slidings[IR_MAX_RANK] = {0};
    struct ir_dim dims[IR_MAX_RANK];

    sizer_agree_all(s, 0, count, -1);
    for (int d = 0; d < op->operands[0]->type->rank; d++) {
        slidings[d] = sliding_of_operands(s, d);
        dims[d] = sizer_result_dim(s, places(s, &slidings[d], d), d);
    }
    for (int i = 0; i < count; i++) {
        declared[i] = op->results[i]->type;
        op->results[i]->type =
            ir_tensor_type(s->b->module, declared[i]->element, declared[i]->rank, dims);
    }
    sliding_reduce(s->b, op, slidings, results);
    for (int i = 0; i < count; i++)
        op->results[i]->type = declared[i];
    sizer_replace(s, results);
}

void size_select_and_scatter(struct sizer *s)
{
    for (int d = 0; d < s->op->operands[0]->type->rank; d++) {
        struct sliding sliding = sliding_of_op(s->op, d);

        sizer_expect(s, 1, d, sizer_dim(s, places(s, &sliding, d)));
    }
    sizer_give(s, s->op->operands[0]->type->dims);
}

static void size_batch_and_features(struct sizer *s, struct ir_dim *dims)
{
    const struct ir_op *op = s->op;
    int64_t feature_groups = ir_int(op, IR_ATTR_FEATURE_GROUP_COUNT);
    int64_t batch_groups = ir_int(op, IR_ATTR_BATCH_GROUP_COUNT);
    int features = (int)ir_int(op, IR_ATTR_INPUT_FEATURE_DIMENSION);
    int inputs = (int)ir_int(op, IR_ATTR_KERNEL_INPUT_FEATURE_DIMENSION);
    int outputs = (int)ir_int(op, IR_ATTR_KERNEL_OUTPUT_FEATURE_DIMENSION);
    struct index batch =
        sizer_divide(s, 0, (int)ir_int(op, IR_ATTR_INPUT_BATCH_DIMENSION), batch_groups);
    struct index needed =
        index_mul(s->b, sizer_operand_size(s, 1, inputs), index_constant(feature_groups));

    sizer_expect(s, 0, features, sizer_dim(s, needed));
    sizer_divide(s, 1, outputs, feature_groups * batch_groups);
    dims[ir_int(op, IR_ATTR_OUTPUT_BATCH_DIMENSION)] = sizer_dim(s, batch);
    dims[ir_int(op, IR_ATTR_OUTPUT_FEATURE_DIMENSION)] = op->operands[1]->type->dims[outputs];
}

void size_convolution(struct sizer *s)
{
    struct ir_ints input = ir_ints(s->op, IR_ATTR_INPUT_SPATIAL_DIMENSIONS);
    struct ir_ints output = ir_ints(s->op, IR_ATTR_OUTPUT_SPATIAL_DIMENSIONS);
    struct ir_dim dims[IR_MAX_RANK];

    size_batch_and_features(s, dims);
    for (int i = 0; i < input.count; i++) {
        struct sliding sliding = sliding_of_convolution(s->op, i);

        dims[output.at[i]] =
            sizer_result_dim(s, places(s, &sliding, (int)input.at[i]), (int)output.at[i]);
    }
    sizer_give(s, dims);
}

/*
 * Becomes a convolution of a padded input. That is cut to what the windows reach, which the
 * result's bounds limit even where nothing is known of the padding.
 */
void size_dynamic_conv(struct sizer *s)
{
    struct ir_builder *b = s->b;
    struct ir_op *op = s->op;
    struct ir_ints input = ir_ints(op, IR_ATTR_INPUT_SPATIAL_DIMENSIONS);
    struct ir_ints output = ir_ints(op, IR_ATTR_OUTPUT_SPATIAL_DIMENSIONS);
    const struct index *edges = sizer_integers(s, 2, 2 * input.count);
    struct ir_dim dims[IR_MAX_RANK], padded[IR_MAX_RANK];
    struct padding paddings[IR_MAX_RANK];
    int64_t ones[IR_MAX_RANK], zeros[2 * IR_MAX_RANK] = {0};

    size_batch_and_features(s, dims);
    for (int d = 0; d < op->operands[0]->type->rank; d++) {
        paddings[d] = padding_of(0, 0, 1);
        padded[d] = op->operands[0]->type->dims[d];
        ones[d] = 1;
    }
    for (int i = 0; i < input.count; i++) {
        struct sliding sliding = sliding_of_convolution(op, i);
        int d = (int)input.at[i];

        read_edges(s, &sliding.padding, &edges[2 * i], d);
        dims[output.at[i]] = sizer_result_dim(s, places(s, &sliding, d), (int)output.at[i]);

        struct index last = index_plus(b, sizer_size(s, dims[output.at[i]]), -1);
        struct index reach = index_dilate(b, sliding.size, sliding.dilation);

        reach = index_positive(b, index_add(b, reach, index_mul(b, last, sliding.stride)));

        struct index full = padded_size(b, sizer_operand_size(s, 0, d), &sliding.padding);

        paddings[d] = sliding.padding;
        paddings[d].high = index_add(b, sliding.padding.high, index_sub(b, reach, full));
        padded[d] = sizer_dim(s, reach);
    }
    op->operands[0] =
        array_pad(b, op->operands[0], ir_int_like(b, op->operands[0], 0), paddings, padded);
    op->code = IR_CONVOLUTION;
    op->operand_count = 2;
    ir_set_ints(op, IR_ATTR_LHS_DILATION, (struct ir_ints){input.count, ones});
    ir_set_ints(op, IR_ATTR_PADDING, (struct ir_ints){2 * input.count, zeros});
    sizer_give(s, dims);
}
