/* SPDX-License-Identifier: MIT */
/* Choosing a segment's addresses, and binding and unbinding it. Errors are negated errnos. */
#ifndef VTPU_RUNTIME_MEMORY_SEGMENT_H
#define VTPU_RUNTIME_MEMORY_SEGMENT_H

#include "runtime/memory/memory.h"

/* Binds `memory` as a new segment, which owns it. If that fails, `memory` is freed. */
int segment_create(struct address_space *space, struct transport_memory *memory,
                   uint32_t bind_flags, struct segment **out_segment);
/*
 * Binds a list of pieces side by side, as a new segment. They are whole pages, `size` bytes in all,
 * and must be held for as long as the segment lasts.
 */
int segment_gather(struct address_space *space, struct block *pieces, uint64_t size,
                   struct segment **out_segment);
/*
 * Unbinds the segment for good. Its HBM goes back to the driver at once. Host memory stays until
 * segment_destroy(), since the CPU may still be using it.
 */
void segment_lose(struct segment *segment, const vtpu_status *why);
void segment_destroy(struct segment *segment);

#endif
