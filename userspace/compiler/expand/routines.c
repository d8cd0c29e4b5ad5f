/* SPDX-License-Identifier: MIT */
#include "compiler/expand/routines.h"

enum {
    /* Two such matrices, and a few vectors, fit a kernel's share of VMEM. */
    MOST_BYTES = 3 << 20,
    /* Larger matrices fill the host's vectors by themselves, and would spill its caches in lanes.
     */
    MOST_ELEMENTS_IN_LANES = 64 * 64,
    /* The more lanes, the longer the runs that the DMA moves, while they fit the second cache. */
    BYTES_IN_LANES = 384 << 10,
    FEWEST_BLOCKS = 8,
    MOST_LANES = 256,
};

/* At least what isa.h says that one problem costs. */
static int64_t most_cost(const struct ir_algebra *call)
{
    const struct ir_type *first = call->matrices[0]->type;
    const int64_t lines = first->rank == 3 ? first->dims[ROWS].bound : 1;
    const int64_t length = first->dims[first->rank - 1].bound;

    if (call->routine == VTPU_AOP_DIAGONALIZE || call->routine == VTPU_AOP_BISECT)
        return VTPU_ISA_ALGEBRA_COST(lines, length, 16 * length);
    if (call->routine == VTPU_AOP_REFLECT)
        /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): reflect has three matrices */
        return VTPU_ISA_ALGEBRA_COST(lines, length, call->matrices[1]->type->dims[ROWS].bound);
    return VTPU_ISA_ALGEBRA_COST(lines, length, lines);
}

/* How many of the batch one instruction takes, or 0 if the matrices are to be plain. */
static int64_t choose_lanes(const struct ir_algebra *call)
{
    const struct ir_type *first = call->matrices[0]->type;
    int64_t lanes = VTPU_ISA_PACK / ir_element_bytes(ir_real_element(first->element)), bytes = 0;

    if (call->routine == VTPU_AOP_SECULAR || first->dims[BATCH].bound < lanes / 2)
        return 0;
    for (int i = 0; i < ALGEBRA_MOST_MATRICES && call->matrices[i]; i++) {
        const struct ir_type *type = call->matrices[i]->type;
        int64_t elements = type->dims[1].bound * (type->rank == 3 ? type->dims[2].bound : 1);

        if (elements > MOST_ELEMENTS_IN_LANES)
            return 0;
        bytes += elements * ir_element_bytes(type->element);
    }

    const int64_t cost = most_cost(call);

    if (lanes * cost > VTPU_ISA_MAX_PRODUCTS)
        return 0;
    while (lanes < MOST_LANES && 2 * lanes * bytes <= BYTES_IN_LANES &&
           FEWEST_BLOCKS * lanes < first->dims[BATCH].bound &&
           2 * lanes * cost <= VTPU_ISA_MAX_PRODUCTS)
        lanes *= 2;
    return lanes;
}

/* A view of a matrix or a vector with its dimensions in that order. A vector is one line. */
static struct ir_value *arranged(struct ir_builder *b, struct ir_value *x, const int64_t *order)
{
    struct ir_window window;

    window_begin(&window, x->type->rank);
    for (int i = 0; i < 3; i++) {
        int d = (int)order[i];

        if (x->type->rank == 2 && d != BATCH)
            d = d == ROWS ? -1 : 1;
        window_append(&window, d < 0 ? ir_static_dim(1) : x->type->dims[d], d, index_constant(1));
    }
    if (ir_defined_by(x, IR_UNDEFINED))
        return ir_undefined(b, ir_tensor_type(b->module, x->type->element, 3, window.sizes));
    return ir_window(b, x, &window);
}

/* Results in lanes are stored with their batch last, which is how the next routine wants them. */
void routine_run(struct ir_builder *b, struct ir_algebra *call)
{
    static const int64_t batch_first[] = {BATCH, ROWS, COLUMNS},
                         batch_last[] = {ROWS, COLUMNS, BATCH};
    const int64_t lanes = choose_lanes(call);
    bool is_vector[ALGEBRA_MOST_MATRICES] = {0};

    call->dims[ALGEBRA_LINES] = lanes ? 0 : ROWS;
    call->dims[ALGEBRA_LENGTH] = lanes ? 1 : COLUMNS;
    call->dims[ALGEBRA_LANES] = lanes ? 2 : -1;
    call->blocks[ALGEBRA_LANES] = lanes;
    if (lanes)
        call->blocks[ALGEBRA_LINES] = call->blocks[ALGEBRA_LENGTH] = 0;
    for (int i = 0; i < ALGEBRA_MOST_MATRICES && call->matrices[i]; i++) {
        is_vector[i] = call->matrices[i]->type->rank == 2;
        call->matrices[i] = arranged(b, call->matrices[i], lanes ? batch_last : batch_first);
    }
    ir_algebra(b, call);
    for (int i = 0; i < call->results; i++) {
        struct ir_value *x = call->matrices[i];

        x = lanes ? ir_transpose(b, x, IR_INTS(2, 0, 1)) : x;
        call->matrices[i] = is_vector[i] ? array_at(b, x, ROWS, index_constant(0)) : x;
    }
}

struct ir_value *routine_vector(struct ir_builder *b, const struct ir_value *x,
                                enum vtpu_type element, struct index length)
{
    const struct ir_dim dims[] = {x->type->dims[BATCH], index_dim(length)};

    return ir_undefined(b, ir_tensor_type(b->module, element, 2, dims));
}

int64_t routine_most_lines(const struct ir_value *x, int64_t depth)
{
    const int64_t length = x->type->dims[COLUMNS].bound;
    const int64_t by_room = MOST_BYTES / ((length + 32) * ir_element_bytes(x->type->element));
    const int64_t by_time = VTPU_ISA_MAX_PRODUCTS / VTPU_ISA_ALGEBRA_COST(-3, length, depth) - 4;

    return by_time < 0 ? 0 : by_room < by_time ? by_room : by_time;
}

int64_t routine_panel_size(const struct ir_value *x, int64_t whole, int64_t best)
{
    const int64_t lines = x->type->dims[ROWS].bound;

    if (lines <= whole && lines <= routine_most_lines(x, lines))
        return lines > 0 ? lines : 1;
    while (best > routine_most_lines(x, best))
        best -= best > 8 ? 8 : 1;
    return best;
}

int64_t routine_even_strip(int64_t size, int64_t most, int64_t unit)
{
    const int64_t strips = 2 * (size / (2 * most + 1) + 1);

    return (size / (strips * unit) + (size % (strips * unit) != 0 || size == 0)) * unit;
}
