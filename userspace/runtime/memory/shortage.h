/* SPDX-License-Identifier: MIT */
/* The error for running out of HBM: what was asked for, what is free, and the largest arrays. */
#ifndef VTPU_RUNTIME_MEMORY_SHORTAGE_H
#define VTPU_RUNTIME_MEMORY_SHORTAGE_H

#include "runtime/memory/memory.h"

/*
 * The pool, which is in HBM, has refused `size` bytes with the negated errno `error`. The message
 * says that they were for `purpose`; or, if that is NULL, for an array of this shape and layout.
 */
vtpu_status *shortage_report(const struct pool *pool, uint64_t size, int error, const char *purpose,
                             const vtpu_shape *shape, const vtpu_layout *layout);

#endif
