/* SPDX-License-Identifier: MIT */
/*
 * Each phase merges sorted runs in pairs. It starts with a gather, which turns every second run
 * round and brings the bits of a row's place in its pair to the top of the row's number. Each step
 * then orders the upper half of the rows against the lower half and interleaves them, which brings
 * the next bit to the top. So every step has the same shape, and reads memory in order.
 */
#include "compiler/expand/network.h"

#include "compiler/expand/formula.h"

static int64_t log2_above(int64_t n)
{
    return n <= 2 ? 1 : 64 - __builtin_clzll((uint64_t)n - 1);
}

static struct index index_log2(struct ir_builder *b, struct index n)
{
    if (log2_above(n.min) == log2_above(n.max))
        return index_constant(log2_above(n.max));
    return index_in_range(FORMULA(b, "(n) 64 - clz(max(n, 2) - 1)", n.value), log2_above(n.min),
                          log2_above(n.max));
}

static struct index index_exp2(struct ir_builder *b, struct index bits)
{
    if (!bits.value)
        return index_constant(INT64_C(1) << bits.max);
    return index_in_range(FORMULA(b, "(n) 1 << n", bits.value), INT64_C(1) << bits.min,
                          INT64_C(1) << bits.max);
}

struct index network_height(struct ir_builder *b, struct index n)
{
    return index_exp2(b, index_log2(b, n));
}

/* Gathers the 2^height_bits rows for merging runs into ones of 2^merged_bits. */
static void arrange(struct ir_builder *b, int count, struct ir_value **arrays, struct ir_dim height,
                    struct index height_bits, struct index merged_bits)
{
    struct ir_value *row = ir_iota(b, ir_tensor_type(b->module, VTPU_S64, 1, &height), 0);
    struct ir_value *pair_bits = index_value(b, index_sub(b, height_bits, merged_bits));
    struct ir_value *from =
        FORMULA(b,
                "(row, pair_bits, k) run = 1 << k - 1; place = row >> pair_bits;"
                "(row & (1 << pair_bits) - 1) << k"
                "| (place < run ? place : place ^ run - 1)",
                row, pair_bits, index_value(b, merged_bits));

    for (int i = 0; i < count; i++) {
        struct ir_dim columns = arrays[i]->type->dims[1];
        struct ir_value *rows = ir_row_gather(b, arrays[i], &from, IR_INTS(0),
                                              (struct ir_dim[]){ir_static_dim(1), columns});

        arrays[i] = ir_reshape(b, rows, 2, (struct ir_dim[]){height, columns});
    }
}

/* Orders the two halves of the arrays. The firsts replace them, and the seconds are returned. */
static struct ir_value **order_halves(struct ir_builder *b, const struct network *network,
                                      struct ir_value **arrays, struct index half)
{
    struct ir_value **seconds = IR_NEW(b->module, struct ir_value *, network->count);

    for (int i = 0; i < network->count; i++) {
        seconds[i] = array_slice(b, arrays[i], 0, half, index_dim(half), index_constant(1));
        arrays[i] =
            array_slice(b, arrays[i], 0, index_constant(0), index_dim(half), index_constant(1));
    }
    network->order(b, network, arrays, seconds);
    return seconds;
}

static void copy_values(int count, struct ir_value **to, struct ir_value *const *from)
{
    for (int i = 0; i < count; i++)
        to[i] = from[i];
}

static void merge(struct ir_builder *b, const struct network *network, struct ir_value **arrays,
                  struct index steps)
{
    const struct index two = index_constant(2);
    struct index half = index_div(b, array_size(arrays[0], 0), two);
    struct counted_loop loop = loop_begin(b, steps, network->count, arrays);
    struct ir_value **seconds = order_halves(b, network, loop.values, half);

    for (int i = 0; i < network->count; i++) {
        struct ir_value *both = ir_undefined(b, arrays[i]->type);

        both = array_set_slice(b, both, 0, index_constant(0), two, loop.values[i]);
        loop.values[i] = array_set_slice(b, both, 0, index_constant(1), two, seconds[i]);
    }
    copy_values(network->count, arrays, loop_end(b, &loop));
}

void network_sort(struct ir_builder *b, struct network *network)
{
    struct ir_dim height = network->arrays[0]->type->dims[0];
    struct index height_bits = index_log2(b, index_of_dim(height));
    struct counted_loop loop = loop_begin(b, height_bits, network->count, network->arrays);
    struct index merged_bits = index_plus(b, loop.counter, 1);

    arrange(b, network->count, loop.values, height, height_bits, merged_bits);
    merge(b, network, loop.values, merged_bits);
    copy_values(network->count, network->arrays, loop_end(b, &loop));
}
