/* SPDX-License-Identifier: MIT */
/* Allocating a chip's memory for a client: pool_allocate(), with its failures put in words. */
#ifndef VTPU_RUNTIME_EXECUTION_ALLOCATE_H
#define VTPU_RUNTIME_EXECUTION_ALLOCATE_H

#include "runtime/execution/execution.h"
#include "runtime/memory/pool.h"

/* The error for the two functions below, once pool_allocate() has failed with `error`. */
STATUS_NEVER_NULL vtpu_status *allocate_refused(struct chip *chip, enum memory_kind kind,
                                                uint64_t size, int error, const char *purpose,
                                                const vtpu_shape *shape, const vtpu_layout *layout);

/*
 * Gives a block with one holder. If `queue` is not NULL, a job of that queue must be the first to
 * touch the block. An error says that the memory was for `purpose`, such as "a mailbox".
 */
VTPU_MUST_CHECK static inline vtpu_status *allocate_block(struct chip *chip, enum memory_kind kind,
                                                          uint64_t size, const struct queue *queue,
                                                          const char *purpose,
                                                          struct block **out_block)
{
    int error = pool_allocate(&chip->memory.pools[kind], size, queue, out_block);

    return error ? allocate_refused(chip, kind, size, error, purpose, NULL, NULL) : NULL;
}

/* As allocate_block(), but an error describes the array that the memory was for. */
VTPU_MUST_CHECK static inline vtpu_status *
allocate_array_block(struct chip *chip, enum memory_kind kind, uint64_t size,
                     const struct queue *queue, const vtpu_shape *shape, const vtpu_layout *layout,
                     struct block **out_block)
{
    int error = pool_allocate(&chip->memory.pools[kind], size, queue, out_block);

    return error ? allocate_refused(chip, kind, size, error, NULL, shape, layout) : NULL;
}

#endif
