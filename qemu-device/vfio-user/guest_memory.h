/* SPDX-License-Identifier: MIT */
/* The guest's memory that QEMU has mapped for one chip's DMA, in regions that do not overlap. */
#ifndef VTPU_SERVER_GUEST_MEMORY_H
#define VTPU_SERVER_GUEST_MEMORY_H

#include <glib.h>
#include <libvfio-user.h>

#include "chip/chip.h"

struct guest_memory {
    GTree *regions;
    bool has_warned; /* of RAM that is not shared */
};

void guest_memory_init(struct guest_memory *memory);
void guest_memory_finish(struct guest_memory *memory);

void guest_memory_add(struct guest_memory *memory, const vfu_dma_info_t *info);
/* On return the chip no longer uses the region. */
void guest_memory_remove(struct guest_memory *memory, const vfu_dma_info_t *info,
                         struct vtpu_chip *chip);

/* As map and unmap of struct vtpu_chip_shell. */
void *guest_memory_map(struct guest_memory *memory, uint64_t address, uint64_t *size, bool write,
                       void **out_reference);
void guest_memory_unmap(void *reference);

#endif
