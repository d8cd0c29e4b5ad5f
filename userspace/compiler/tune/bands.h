/* SPDX-License-Identifier: MIT */
/*
 * A counted loop's array is banded if each turn reads and writes only its own band of it: the rows
 * that its counter points at along one dimension. No turn then sees what another has written there.
 */
#ifndef VTPU_COMPILER_TUNE_BANDS_H
#define VTPU_COMPILER_TUNE_BANDS_H

#include "compiler/tune/counters.h"

/* By a value's id: the loop's result for the array that it is a version of in the body, or NULL. */
struct versions {
    const struct ir_value **of;
    uint32_t count;
};

/* With room for the values that the module has now. The loops that it serves make no others. */
struct versions versions_create(struct ir_module *module);

/* Says of each of the loop's values whether it is banded, and notes the versions of those. */
bool *find_banded(const struct ir_op *loop, const struct counted *counted,
                  struct versions versions);

#endif
