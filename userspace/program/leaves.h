/* SPDX-License-Identifier: MIT */
/*
 * A leaf is an argument or a result of main as a framework counts them: tuples are flattened, and
 * tokens count. Launching needs none of this, so the saved records are checked only when asked for.
 */
#ifndef VTPU_PROGRAM_LEAVES_H
#define VTPU_PROGRAM_LEAVES_H

#include "program/executable.h"

/* Whether a sharding's holders, which are all in range, name each partition exactly once. */
bool leaves_holders_are_distinct(struct arena *arena, const int64_t *holders, size_t partitions);

/* Checks the records, and makes the executable's `signature` of them. The caller holds its lock. */
vtpu_status *leaves_publish(vtpu_executable *executable, struct saved_leaves leaves);

#endif
