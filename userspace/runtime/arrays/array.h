/* SPDX-License-Identifier: MIT */
/* Making arrays, and counting their holders and references. */
#ifndef VTPU_RUNTIME_ARRAYS_ARRAY_H
#define VTPU_RUNTIME_ARRAYS_ARRAY_H

#include "runtime/arrays/arrays.h"

/*
 * array_allocate(), array_wrap() and array_alias() give an array with one holder and no definition.
 * `size` is that of the shape in the layout. If `queue` is not NULL, a job of that queue must be
 * the first to touch the array.
 */
VTPU_MUST_CHECK vtpu_status *array_allocate(struct chip *chip, enum memory_kind kind,
                                            const vtpu_shape *shape, const vtpu_layout *layout,
                                            uint64_t size, const struct queue *queue,
                                            struct array **out_array);
/* The array is at `address`, in a block that exists already. */
VTPU_MUST_CHECK vtpu_status *array_wrap(struct chip *chip, const vtpu_shape *shape,
                                        const vtpu_layout *layout, uint64_t size,
                                        struct block *block, uint64_t address,
                                        struct array **out_array);
/* The new array has the memory, shape, layout and sizes of `array`. */
VTPU_MUST_CHECK vtpu_status *array_alias(const struct array *array, struct array **out_array);

/*
 * These four functions accept NULL. An array that has lost its last holder may get a new one only
 * while some job still uses its block.
 */
struct array *array_hold(struct array *array);
void array_release(struct array *array);
void array_unref(struct array *array);

static inline struct array *array_ref(struct array *array)
{
    if (array)
        array->references++;
    return array;
}

void array_define(struct array *array, vtpu_event *event);
void array_set_sizes(struct array *array, const int64_t *sizes);

/* Has the job depend on the array's definition, and use its block. */
VTPU_MUST_CHECK vtpu_status *job_read(struct job *job, const struct array *array);

/* Why the array is known to have no value, or NULL. */
const vtpu_status *array_failure(const struct array *array);
/* Whether the array has one holder, who could overwrite it without anybody else seeing. */
bool array_is_exclusive(const struct array *array);
/* Whether two arrays are the same memory, with the same shape and layout. */
bool array_is_same(const struct array *a, const struct array *b);
/* The array's shape with its real sizes if they are known, and otherwise with its bounds. */
vtpu_shape array_best_shape(const struct array *array);

#endif
