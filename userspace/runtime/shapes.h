/* SPDX-License-Identifier: MIT */
/* Measuring shapes, and checking them against each other. None of these functions needs a lock. */
#ifndef VTPU_RUNTIME_SHAPES_H
#define VTPU_RUNTIME_SHAPES_H

#include <vtpu/shape.h>

#include "runtime/status.h"

/* The bytes of a dense host array of this shape, which must be valid. */
uint64_t shape_bytes(const vtpu_shape *shape);
/* Whether an array of shape `given` may be an argument of shape `wanted`, as far as bounds tell. */
VTPU_MUST_CHECK vtpu_status *shape_check_fit(const vtpu_shape *wanted, const vtpu_shape *given);
/* Whether the `size` bytes at `data` can be a host array of this shape. */
VTPU_MUST_CHECK vtpu_status *host_array_check(const vtpu_shape *shape, const void *data,
                                              size_t size);

#endif
