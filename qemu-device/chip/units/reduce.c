/* SPDX-License-Identifier: MIT */
/* The vector unit's reductions. Their order is part of the instruction set. */
#include "chip/units/vector.h"

struct reduction {
    struct vector_plan plan;
    unit_kernel *load, *store; /* between elements and partial results */
    int width, partial_width;
    int64_t rows, columns, stride;
    uint8_t *to;
    const uint8_t *from;
};

/*
 * Checks `o`, which is (type, rows, columns, to, from, stride) with a valid type. Leaves out->to
 * NULL if there are no results.
 */
static bool decode_block(struct step *step, const int64_t *o, bool along_rows,
                         struct reduction *out)
{
    int64_t results = along_rows ? o[1] : o[2], folded = along_rows ? o[2] : o[1];

    if (!step_check_count(step, results) || !step_check_count(step, folded) ||
        !step_check_count(step, results * folded))
        return false;
    if (folded == 0)
        return step_bad_operand(step);
    out->width = unit_type_width(o[0]);
    out->rows = o[1];
    out->columns = o[2];
    out->stride = o[5];
    out->to = NULL;
    if (results == 0)
        return true;
    step->work += out->rows * (out->columns + 8);
    out->from = step_block(step, o[4], out->stride, out->rows, out->columns, out->width);
    if (out->from)
        out->to = step_block(step, o[3], 0, 1, results, out->width);
    return out->to != NULL;
}

/* The operands are a combiner, and then those of decode_block(). */
static bool decode(struct step *step, bool along_rows, struct reduction *out)
{
    const int64_t *o = step->operands;

    if (!vector_plan_combiner(step, o[0], o[1], &out->plan) ||
        !decode_block(step, o + 1, along_rows, out))
        return false;

    unit_kernel *copy = step->path->arithmetic->ops[VTPU_VOP_COPY][o[1]];

    out->load = out->plan.widen ? out->plan.widen : copy;
    out->store = out->plan.narrow ? out->plan.narrow : copy;
    out->partial_width = out->plan.widen ? (int)sizeof(float) : out->width;
    return true;
}

/* Folds at most VECTOR_CHUNK elements into as many partial results. */
static void fold_into(const struct reduction *reduction, void *partials, const void *elements,
                      size_t count)
{
    _Alignas(64) float wide[VECTOR_CHUNK];

    if (reduction->plan.widen) {
        reduction->plan.widen(wide, &elements, count);
        elements = wide;
    }
    reduction->plan.kernel(partials, (const void *[]){partials, elements}, count);
}

static void fold_row(const struct reduction *reduction, uint8_t *to, const uint8_t *row)
{
    _Alignas(64) uint8_t lanes[VTPU_ISA_LANES * sizeof(uint64_t)];
    int64_t columns = reduction->columns;
    int64_t held = columns < VTPU_ISA_LANES ? columns : VTPU_ISA_LANES;

    reduction->load(lanes, (const void *[]){row}, held);
    for (int64_t done = held; done < columns; done += VTPU_ISA_LANES)
        fold_into(reduction, lanes, row + done * reduction->width,
                  columns - done < VTPU_ISA_LANES ? columns - done : VTPU_ISA_LANES);
    for (int n = VTPU_ISA_LANES / 2; n > 0; n /= 2) {
        const void *halves[] = {lanes, lanes + n * reduction->partial_width};

        if (held > n) {
            reduction->plan.kernel(lanes, halves, held - n);
            held = n;
        }
    }
    reduction->store(to, (const void *[]){lanes}, 1);
}

bool unit_reduce_rows(struct step *step)
{
    struct reduction reduction;
    unit_kernel *fold;

    if (!decode(step, true, &reduction))
        return false;
    if (!reduction.to)
        return true;
    fold = step->path->arithmetic->folds[step->operands[0]][step->operands[1]];
    for (int64_t i = 0; i < reduction.rows; i++) {
        const uint8_t *row = reduction.from + i * reduction.stride;

        if (fold)
            fold(reduction.to + i * reduction.width, (const void *[]){row}, reduction.columns);
        else
            fold_row(&reduction, reduction.to + i * reduction.width, row);
    }
    return true;
}

bool unit_reduce_columns(struct step *step)
{
    _Alignas(64) uint64_t partials[VECTOR_CHUNK];
    struct reduction reduction;

    if (!decode(step, false, &reduction))
        return false;
    for (int64_t done = 0; reduction.to && done < reduction.columns; done += VECTOR_CHUNK) {
        int64_t left = reduction.columns - done;
        size_t count = left < VECTOR_CHUNK ? left : VECTOR_CHUNK;
        const uint8_t *first = reduction.from + done * reduction.width;

        reduction.load(partials, (const void *[]){first}, count);
        for (int64_t i = 1; i < reduction.rows; i++)
            fold_into(&reduction, partials, first + i * reduction.stride, count);
        reduction.store(reduction.to + done * reduction.width, (const void *[]){partials}, count);
    }
    return true;
}

/* The operands are (type, rows, columns, to, from, stride). */
static bool sum_pairwise(struct step *step, bool along_rows)
{
    const int64_t *o = step->operands;
    const struct unit_sums *sums = step->path->sums;
    struct reduction reduction;

    if (o[0] != VTPU_ISA_F32 && o[0] != VTPU_ISA_F64)
        return step_bad_operand(step);
    if (!decode_block(step, o, along_rows, &reduction))
        return false;
    if (reduction.to)
        (along_rows ? sums->of_rows : sums->of_columns)[o[0] == VTPU_ISA_F64](
            reduction.to, reduction.from, reduction.rows, reduction.columns, reduction.stride);
    return true;
}

bool unit_sum_rows(struct step *step)
{
    return sum_pairwise(step, true);
}

bool unit_sum_columns(struct step *step)
{
    return sum_pairwise(step, false);
}
