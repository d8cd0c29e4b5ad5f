/* SPDX-License-Identifier: MIT */
/* Packs things that each need memory for a time, each into the gap that fits it best. */
#ifndef VTPU_COMPILER_KERNEL_PACKING_H
#define VTPU_COMPILER_KERNEL_PACKING_H

#include <stdint.h>

#include "support/arena.h"

struct tenant {
    int64_t first, last; /* both included */
    int64_t size;
    int64_t offset; /* is what it is given */
};

/*
 * Gives offsets from `start` on, and returns where they end. Tenants that begin together are taken
 * in their order. It gives up as soon as the end is past `limit`.
 */
int64_t pack_tenants(struct arena *arena, struct tenant *tenants, size_t count, int64_t start,
                     int64_t limit);

#endif
