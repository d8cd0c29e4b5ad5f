/* SPDX-License-Identifier: MIT */
/*
 * The matrix unit's streamed product. b is read where it lies, once, in grids of blocks that are
 * linear in both directions. A usual matrix is one grid. Each element of c still meets k in order.
 */
#include <string.h>

#include "chip/units/dma.h"

enum {
    K,
    N
};

struct matvec {
    struct dma_transfer transfer; /* only its source side is used */
    int64_t origin[DMA_AXES];
    struct dma_dim dims[2];
    int along; /* K or N: the direction in which elements lie closest */
    struct unit_stream whole;
};

/* A grid's extent along k or n. */
struct span {
    int64_t first, size;
    int64_t step, block_step;
};

static int64_t block_size(const struct matvec *v, int d)
{
    return d == v->along ? UNIT_STREAM_LENGTH : UNIT_STREAM_LINES;
}

/* The longest span from `first` on. */
static struct span measure(const struct matvec *v, int d, int64_t first)
{
    const struct dma_layout *layout = &v->transfer.sides[DMA_FROM];
    int axis = v->dims[d].axis[DMA_FROM];
    struct span span = {first, v->dims[d].size - first, v->dims[d].step[DMA_FROM]};

    if (axis == VTPU_AXIS_BYTES) {
        span.block_step = span.step * block_size(v, d);
        return span;
    }
    if (span.step != 1 || axis == v->dims[!d].axis[DMA_FROM] || layout->log_p)
        return (struct span){first, 1};

    bool down = axis == VTPU_AXIS_ROWS;
    int64_t period = 1 << (down ? layout->log_h : layout->log_w);
    int64_t to_edge = period - ((v->origin[axis] + first) & (period - 1));

    span.step = sizeof(float) << (down ? layout->log_w : 0);
    span.block_step = span.step * block_size(v, d);
    if (span.size > to_edge && to_edge == period && period == block_size(v, d))
        span.block_step = (down ? layout->pitch : 1) * sizeof(float)
                          << (layout->log_h + layout->log_w);
    else if (span.size > to_edge)
        span.size = to_edge;
    return span;
}

/* Widens [*low, *high] by the distance from a span's first element to any other. */
static void reach(const struct span *span, int64_t block, int64_t *low, int64_t *high)
{
    int64_t last = span->size - 1;
    int64_t within = span->step * (last < block ? last : block - 1);
    int64_t to_last = span->block_step * (last / block) + span->step * (last % block);

    if (span->step < 0)
        *low += to_last;
    else
        *high += to_last + (span->block_step < within && last >= block ? within : 0);
}

/* Multiplies by a grid, cutting it up where memory is not contiguous. */
static bool multiply(const struct matvec *v, const struct span spans[2])
{
    struct step *step = v->transfer.step;
    struct unit_stream stream = v->whole;
    struct unit_range range;
    int64_t at[DMA_AXES];

    memcpy(at, v->origin, sizeof(at));
    for (int d = K; d <= N; d++)
        at[v->dims[d].axis[DMA_FROM]] += spans[d].first * v->dims[d].step[DMA_FROM];

    int64_t address = dma_address(&v->transfer, DMA_FROM, at), low = address, high = address;

    for (int d = K; d <= N; d++)
        reach(&spans[d], block_size(v, d), &low, &high);
    if (!step_find(step, v->transfer.sides[DMA_FROM].in_vmem, low, false, &range))
        return false;
    if (high - range.start >= range.size) {
        int d = spans[!v->along].size > UNIT_STREAM_LINES ? !v->along
                : spans[v->along].size > UNIT_STREAM_LENGTH || spans[!v->along].size == 1
                    ? v->along
                    : !v->along;
        int64_t unit = spans[d].size > block_size(v, d) ? block_size(v, d) : 1;
        int64_t half = (spans[d].size / 2 + unit - 1) / unit * unit;
        struct span parts[2] = {spans[K], spans[N]};

        parts[d].size = half;
        if (!multiply(v, parts))
            return false;
        parts[d].first += half;
        parts[d].size = spans[d].size - half;
        return multiply(v, parts);
    }
    stream.k = spans[K].size;
    stream.n = spans[N].size;
    stream.k_step = spans[K].step;
    stream.n_step = spans[N].step;
    stream.k_block_step = spans[K].block_step;
    stream.n_block_step = spans[N].block_step;
    stream.a += spans[K].first * sizeof(float);
    stream.c += spans[N].first * unit_stream_chains(&stream) * sizeof(float);
    stream.first_k = spans[K].first;
    stream.b = range.memory + (address - range.start);
    step->path->streams->multiply(&stream);
    step->work += 16;
    return true;
}

static bool stream_grids(const struct matvec *v)
{
    const int along = v->along, across = !along;
    struct span spans[2];

    for (int64_t line = 0; line < v->dims[across].size; line += spans[across].size) {
        spans[across] = measure(v, across, line);
        for (int64_t done = 0; done < v->dims[along].size; done += spans[along].size) {
            spans[along] = measure(v, along, done);
            if (!multiply(v, spans))
                return false;
        }
    }
    return true;
}

static bool is_adjacent(const struct dma_dim *dim)
{
    if (dim->axis[DMA_FROM] == VTPU_AXIS_BYTES)
        return dim->step[DMA_FROM] == sizeof(float);
    return dim->axis[DMA_FROM] == VTPU_AXIS_COLUMNS && dim->step[DMA_FROM] == 1;
}

static bool run_matvec(struct step *step, const struct op_matvec *op, bool has_lanes)
{
    const int64_t m = op->m, n = op->n, k = op->k;
    const int64_t dims[][3] = {{k, op->k_axis, op->k_step}, {n, op->n_axis, op->n_step}};
    struct matvec v = {
        .whole = {
            .m = m, .c_stride = op->c_stride, .a_stride = op->a_stride, .has_lanes = has_lanes}};

    if (op->type != VTPU_ISA_F32 || m < 0)
        return step_bad_operand(step);
    if (m > VTPU_ISA_MAX_MATVEC_ROWS)
        return step_fault(step, VTPU_FAULT_TOO_LARGE, 0);
    if (!step_check_count(step, n) || !step_check_count(step, k) || !step_check_count(step, k * n))
        return false;

    const int64_t chains = n * unit_stream_chains(&v.whole);

    if (!step_check_count(step, chains))
        return false;
    if (m == 0 || n == 0)
        return true;

    v.whole.c = step_block(step, op->c, op->c_stride, m, chains, sizeof(float));
    if (!v.whole.c)
        return false;
    step->work += m * (chains + n * k / 8);
    for (int64_t i = 0; i < m && !op->accumulate; i++)
        memset(v.whole.c + i * v.whole.c_stride, 0, chains * sizeof(float));
    if (k == 0)
        return true;
    v.whole.a = step_block(step, op->a, op->a_stride, m, k, sizeof(float));
    if (!v.whole.a ||
        !dma_decode_matrix(step, OP_AS(side, op->b_space), dims, &v.transfer, v.origin, v.dims))
        return false;
    v.along = is_adjacent(&v.dims[K]) && !is_adjacent(&v.dims[N]) ? K : N;
    v.whole.along_k = v.along == K;
    return stream_grids(&v);
}

bool unit_matvec(struct step *step, const struct op_matvec *op)
{
    return run_matvec(step, op, false);
}

bool unit_matvec_lanes(struct step *step, const struct op_matvec_lanes *op)
{
    return run_matvec(step, OP_AS(matvec, *op), true);
}
