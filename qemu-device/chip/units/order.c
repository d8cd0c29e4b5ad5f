/* SPDX-License-Identifier: MIT */
/* The vector unit's instructions that depend on order: scans, sort, merge and search. */
#include "chip/units/order.h"

#include "chip/units/step.h"

#define ITEM_SIZE ((int)sizeof(int64_t))
#define KEY_SIZE ((int)sizeof(int32_t))

static bool check_block(struct step *step, int64_t rows, int64_t columns)
{
    return step_check_count(step, rows) && step_check_count(step, columns) &&
           step_check_count(step, rows * columns);
}

/* Adjacent elements in VMEM, of which there may be none. */
static uint8_t *find_row(struct step *step, int64_t address, int64_t count, int width)
{
    return count ? step_block(step, address, 0, 1, count, width) : step->state->vmem;
}

bool unit_scan(struct step *step, const struct op_scan *op)
{
    const int width = unit_type_width(op->type);
    const struct unit_scans *scans = step->path->scans;
    struct unit_scan scan = {op->rows, op->columns, .to_stride = op->to_stride,
                             .from_stride = op->stride};
    unit_scanner *scanner = NULL;

    if (width && (uint64_t)op->op < UNIT_OPS && (uint64_t)op->down <= 1)
        scanner = (op->down ? scans->of_columns : scans->of_rows)[op->op][op->type];
    if (!scanner)
        return step_bad_operand(step);
    if (!check_block(step, op->rows, op->columns))
        return false;
    if (op->rows == 0 || op->columns == 0)
        return true;
    scan.from = step_block(step, op->from, op->stride, op->rows, op->columns, width);
    if (scan.from)
        scan.to = step_block(step, op->to, op->to_stride, op->rows, op->columns, width);
    if (scan.to)
        scan.totals = find_row(step, op->totals,
                               (op->down ? op->columns : op->rows) * VTPU_ISA_TOTAL_SIZE / 8, 8);
    if (!scan.totals)
        return false;
    if (!op->resume) {
        scan.initial = find_row(step, op->initial, 1, width);
        if (!scan.initial)
            return false;
    }
    step->work += op->rows * (op->columns + 8);
    scanner(&scan);
    return true;
}

static bool are_apart(const uint8_t *a, int64_t a_size, const uint8_t *b, int64_t b_size)
{
    return a + a_size <= b || b + b_size <= a;
}

bool unit_sort(struct step *step, const struct op_sort *op)
{
    const int64_t rows = op->rows, columns = op->columns, kept = op->kept;
    uint8_t *from, *to = NULL, *spare = NULL;

    if (!check_block(step, rows, columns) || !check_block(step, rows, kept))
        return false;
    if (rows == 0 || kept == 0)
        return true;
    if (columns == 0)
        return step_bad_operand(step);
    from = step_block(step, op->from, op->stride, rows, columns, KEY_SIZE);
    if (from)
        to = find_row(step, op->to, rows * kept, ITEM_SIZE);
    if (to)
        spare = find_row(step, op->spare, 2 * columns, ITEM_SIZE);
    if (!spare)
        return false;

    const int64_t from_size = (rows - 1) * op->stride + columns * KEY_SIZE;
    const int64_t to_size = rows * kept * ITEM_SIZE, spare_size = 2 * columns * ITEM_SIZE;
    const int64_t found = kept < columns ? kept : columns;

    if (!are_apart(from, from_size, to, to_size) || !are_apart(to, to_size, spare, spare_size) ||
        !are_apart(spare, spare_size, from, from_size))
        return step_bad_operand(step);
    step->work += rows * (8 * columns + kept + 32);
    for (int64_t row = 0; row < rows; row++) {
        int64_t *items = (int64_t *)to + row * kept;

        step->path->sorts->sort(items, found, (const int32_t *)(from + row * op->stride), columns,
                                (uint32_t)op->first, (int64_t *)spare);
        for (int64_t i = found; i < kept; i++)
            items[i] = INT64_MAX;
    }
    return true;
}

bool unit_merge(struct step *step, const struct op_merge *op)
{
    uint8_t *a, *b = NULL, *to = NULL;

    if (!step_check_count(step, op->count) || !step_check_count(step, op->a_count) ||
        !step_check_count(step, op->b_count))
        return false;
    if (op->count > op->a_count + op->b_count)
        return step_bad_operand(step);
    a = find_row(step, op->a, op->a_count, ITEM_SIZE);
    if (a)
        b = find_row(step, op->b, op->b_count, ITEM_SIZE);
    if (b)
        to = find_row(step, op->to, op->count, ITEM_SIZE);
    if (!to)
        return false;
    step->work += 2 * op->count + 64;
    step->path->sorts->merge((int64_t *)to, op->count, (const int64_t *)a, op->a_count,
                             (const int64_t *)b, op->b_count);
    return true;
}

bool unit_search(struct step *step, const struct op_search *op)
{
    const int width = unit_type_width(op->type);
    struct unit_search search = {op->count, op->length, op->steps, op->inclusive != 0};

    if ((op->type != VTPU_ISA_S32 && op->type != VTPU_ISA_S64) || op->length == 0 ||
        op->steps > VTPU_ISA_MAX_SEARCH_STEPS)
        return step_bad_operand(step);
    if (!step_check_count(step, op->length) || !check_block(step, op->count, op->steps))
        return false;
    search.table = find_row(step, op->table, op->length, width);
    if (search.table)
        search.queries = find_row(step, op->from, op->count, width);
    if (search.queries)
        search.to = (int32_t *)find_row(step, op->to, op->count, KEY_SIZE);
    if (!search.to)
        return false;
    step->work += (op->count + 64) * (op->steps + 1);
    step->path->sorts->search[op->type == VTPU_ISA_S64](&search);
    return true;
}
