/* SPDX-License-Identifier: MIT */
#include "runtime/execution/allocate.h"

#include <errno.h>

#include "runtime/execution/system.h"
#include "runtime/memory/shortage.h"

vtpu_status *allocate_refused(struct chip *chip, enum memory_kind kind, uint64_t size, int error,
                              const char *purpose, const vtpu_shape *shape,
                              const vtpu_layout *layout)
{
    struct pool *pool = &chip->memory.pools[kind];

    if (!pool_is_in_hbm(pool) || (error != -ENOSPC && error != -EDQUOT))
        return driver_error(chip, error, "allocate memory");
    /* If unfinished jobs will free enough, await_memory() has the public call try again. */
    pool->lacked = size;
    if (pool->abandoned && pool_free_bytes(pool) + pool->abandoned >= size)
        chip->client->short_pool = pool;
    return shortage_report(pool, size, error, purpose, shape, layout);
}
