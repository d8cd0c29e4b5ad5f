/* SPDX-License-Identifier: MIT */
#include "runtime/memory.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>

#include "runtime/array.h"
#include "runtime/holes.h"
#include "runtime/scheduler.h"
#include "runtime/system.h"
#include "support/thread.h"
#include "transport/refusal.h"

enum {
    LISTED_BUFFERS = 5,
    SIZE_TEXT = 32,
    LINE_TEXT = VTPU_SHAPE_TEXT_SIZE + 3 * SIZE_TEXT,
    /* The work that holds the memory may never end. */
    LONGEST_WAIT_MS = 5000,
};

static const char *format_size(uint64_t size, char text[SIZE_TEXT])
{
    static const char *const units[] = {"KiB", "MiB", "GiB", "TiB"};
    double scaled = (double)size / 1024;
    size_t unit = 0;

    for (; scaled >= 1024 && unit + 1 < sizeof(units) / sizeof(*units); unit++)
        scaled /= 1024;
    if (size < 1024)
        snprintf(text, SIZE_TEXT, "%" PRIu64 " B", size);
    else
        snprintf(text, SIZE_TEXT, "%.2f %s", scaled, units[unit]);
    return text;
}

static const char *format_array(const vtpu_shape *shape, const vtpu_layout *layout,
                                uint64_t padded_size, char line[LINE_TEXT])
{
    char text[VTPU_SHAPE_TEXT_SIZE], padded[SIZE_TEXT], unpadded[SIZE_TEXT];

    snprintf(line, LINE_TEXT, "%s (%s padded, %s unpadded)", vtpu_shape_format(shape, layout, text),
             format_size(padded_size, padded), format_size(shape_bytes(shape), unpadded));
    return line;
}

static void list_largest(const struct chip *chip, char *text, size_t size)
{
    const struct array *largest[LISTED_BUFFERS + 1] = {0}, *array;
    char line[LINE_TEXT];
    int length = 0;

    TAILQ_FOREACH (array, &chip->arrays, link) {
        int place = LISTED_BUFFERS;

        if (block_lost(array->block) || block_is_foreign(array->block))
            continue;
        for (; place > 0 && (!largest[place - 1] || largest[place - 1]->size < array->size);
             place--)
            largest[place] = largest[place - 1];
        largest[place] = array;
    }
    *text = 0;
    for (int i = 0; i < LISTED_BUFFERS && largest[i]; i++)
        length += snprintf(
            text + length, size - (size_t)length, "%s\n  %s", i ? "" : ". Its largest buffers:",
            format_array(&largest[i]->shape, &largest[i]->layout, largest[i]->size, line));
}

static uint64_t free_bytes(const struct pool *pool)
{
    return pool_headroom(pool) + pool->reserved - pool->in_use;
}

#define MISFIT_TEXT (LINE_TEXT + REFUSAL_TEXT)

/* Why `size` bytes cannot be had although so many are free. */
static void explain_misfit(const struct pool *pool, uint64_t size, int error,
                           char line[MISFIT_TEXT])
{
    uint64_t pages = pool_headroom(pool) + holes_count_pages(pool);
    char text[REFUSAL_TEXT];

    if (pages >= size)
        snprintf(line, MISFIT_TEXT, ", but in more pieces than the driver will map (%s)",
                 refusal_explain(pool->chip->client->transport, pool->chip->index, error, text));
    else
        snprintf(line, MISFIT_TEXT, ", but only %s in whole pages", format_size(pages, text));
}

static uint64_t capacity(const struct pool *pool)
{
    struct chip *chip = pool->chip;
    struct drm_vtpu_limits limits = {.hbm_bytes = chip->info.hbm_size};

    TRANSPORT(chip->client, query, chip->index, DRM_VTPU_QUERY_LIMITS, &limits, sizeof(limits));
    return pool->limit < limits.hbm_bytes ? pool->limit : limits.hbm_bytes;
}

static vtpu_status *report_shortage(struct pool *pool, uint64_t size, int error,
                                    const char *purpose)
{
    struct chip *chip = pool->chip;
    char texts[5][SIZE_TEXT], misfit[MISFIT_TEXT] = "";
    char largest[LISTED_BUFFERS * (LINE_TEXT + SIZE_TEXT)];
    uint64_t available = free_bytes(pool);

    pool->lacked = size;
    if (pool->abandoned && available + pool->abandoned >= size)
        chip->client->short_pool = pool;
    if (available >= size)
        explain_misfit(pool, size, error, misfit);
    list_largest(chip, largest, sizeof(largest));
    return status_new(VTPU_RESOURCE_EXHAUSTED,
                      "chip %u is out of memory: asked for %s for %s, and %s of %s is free%s. This "
                      "client uses %s, of which unfinished work will free %s%s",
                      chip->index, format_size(size, texts[0]), purpose,
                      format_size(available, texts[1]), format_size(capacity(pool), texts[2]),
                      misfit, format_size(pool->in_use, texts[3]),
                      format_size(pool->abandoned, texts[4]), largest);
}

vtpu_status *memory_allocate(struct pool *pool, uint64_t size, const struct lane *lane,
                             const char *purpose, const vtpu_shape *shape,
                             const vtpu_layout *layout, struct block **out_block)
{
    int error = pool_allocate(pool, size, lane, out_block);
    char line[LINE_TEXT];

    if (!error)
        return NULL;
    if (pool->host || (error != -ENOSPC && error != -EDQUOT))
        return system_error(pool->chip, error, "allocate memory");
    return report_shortage(pool, size, error,
                           purpose ? purpose : format_array(shape, layout, size, line));
}

/* A launch on several chips will ask the same of each, so those that are as short count too. */
static bool is_worth_waiting(const struct pool *pool)
{
    vtpu_client *client = pool->chip->client;

    for (uint32_t i = 0; i < client->chip_count; i++) {
        const struct pool *each = &client->chips[i].hbm;

        if (each->abandoned && (each == pool || free_bytes(each) < pool->lacked))
            return true;
    }
    return false;
}

bool memory_await(vtpu_client *client, vtpu_status **status)
{
    struct pool *pool = client->short_pool;

    client->short_pool = NULL;
    if (!pool || vtpu_status_code(*status) != VTPU_RESOURCE_EXHAUSTED)
        return false;

    int64_t deadline = time_after(LONGEST_WAIT_MS * NS_PER_MS);

    while (is_worth_waiting(pool) && time_now() < deadline)
        scheduler_sleep(client, deadline);
    vtpu_status_free(*status);
    *status = NULL;
    return true;
}
