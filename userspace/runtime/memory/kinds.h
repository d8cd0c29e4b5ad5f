/* SPDX-License-Identifier: MIT */
/* The table of memory kinds, from which an address space gets its pools. */
#ifndef VTPU_RUNTIME_MEMORY_KINDS_H
#define VTPU_RUNTIME_MEMORY_KINDS_H

#include "runtime/memory/memory.h"

/*
 * Sets up `space`, which is all zero. `hbm_limit` bounds each pool that is in HBM; 0 is no limit.
 */
void address_space_init(struct address_space *space, struct transport *transport, uint32_t chip,
                        const struct drm_vtpu_chip_info *info, uint64_t hbm_limit);

#endif
