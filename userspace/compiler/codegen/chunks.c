/* SPDX-License-Identifier: MIT */
/*
 * Large chunks pack their operands less often, and small ones keep the cores evenly busy. This
 * tries some of each kind on a model of two cores, in which a multiply-add takes one unit of time.
 */
#include "compiler/codegen/chunks.h"

#include <math.h>

enum {
    /* A block of a stays in the host's second cache. */
    MOST_ROWS = 144,
    MOST_STACKED = 8,
    WIDEST_BYTES = 4096,
    MORE_CUTS = 6,
    STREAMING_TIME = 256, /* for each chunk */
    PACKING_TIME = 22,    /* for each element */
    /* With more chunks than this, they may as well be taken to be alike. */
    MOST_SIMULATED = 24,
    /* Cores do not run equally fast, so one waits for about this share of the other's last chunk.
     */
    JITTER_PERCENT = 5,
};

static int64_t divide_up(int64_t a, int64_t b)
{
    return a / b + (a % b != 0);
}

static int64_t least(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

/* For one step along k. */
static double chunk_time(const struct product_sizes *sizes, int64_t rows, int64_t columns)
{
    return (double)(rows * columns + PACKING_TIME * (rows + columns)) +
           (sizes->streams ? STREAMING_TIME : 0);
}

static double total_time(const struct product_sizes *sizes, struct chunk chunk)
{
    const int64_t height = least(chunk.rows * chunk.stacked, sizes->m);
    const int64_t down = divide_up(sizes->m, height), across = divide_up(sizes->n, chunk.columns);
    const double count = (double)sizes->batches * (double)down * (double)across;
    const double largest = chunk_time(sizes, height, least(chunk.columns, sizes->n));
    double busy[2] = {0};

    if (count > MOST_SIMULATED)
        return (count * chunk_time(sizes, divide_up(sizes->m, down), divide_up(sizes->n, across)) +
                largest / 2) /
               2;
    for (int64_t row = 0; row < sizes->m; row += height)
        for (int64_t i = 0; i < sizes->batches * across; i++)
            busy[busy[1] < busy[0]] +=
                chunk_time(sizes, least(height, sizes->m - row),
                           least(chunk.columns, sizes->n - i % across * chunk.columns));
    return busy[busy[1] > busy[0]] + largest * JITTER_PERCENT / 100;
}

/* The size of each of so many even pieces. */
static int64_t piece(int64_t size, int64_t count, int64_t unit)
{
    return divide_up(divide_up(size, count), unit) * unit;
}

struct chunk choose_chunk(const struct product_sizes *sizes)
{
    const double scale = sqrt(sizes->share);
    const int64_t unit = chunk_column_unit(sizes->streams), usual = WIDEST_BYTES / sizes->element;
    const int64_t most_stacked = (int64_t)ceil(MOST_STACKED * scale);
    const int64_t widest = (int64_t)ceil((double)usual * scale / (double)unit) * unit;
    const int64_t fewest_down = divide_up(sizes->m, MOST_ROWS * most_stacked);
    const int64_t fewest_across = divide_up(sizes->n, widest);
    struct chunk best = {MOST_ROWS, most_stacked, widest};
    double best_time = INFINITY;

    if (!sizes->is_shared || !sizes->batches || !sizes->m || !sizes->n)
        return best;
    for (int64_t down = fewest_down; down < fewest_down + MORE_CUTS; down++) {
        int64_t height = piece(sizes->m, down, CHUNK_ROW_UNIT),
                stacked = divide_up(height, MOST_ROWS);

        for (int64_t across = fewest_across; across < fewest_across + MORE_CUTS; across++) {
            struct chunk chunk = {piece(height, stacked, CHUNK_ROW_UNIT), stacked,
                                  piece(sizes->n, across, unit)};
            double time = total_time(sizes, chunk);

            if (time < best_time) {
                best = chunk;
                best_time = time;
            }
        }
    }
    return best;
}
