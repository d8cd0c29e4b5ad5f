/* SPDX-License-Identifier: MIT */
/*
 * Translates the chip's DMA addresses. libvfio-user can do that too, but only for an access that
 * ends before the next message, and the chip keeps its pointers. So each region counts its users.
 */
#include "guest_memory.h"

#include <err.h>
#include <inttypes.h>
#include <sys/mman.h>

struct region {
    uint64_t address;
    uint64_t size;
    uint8_t *host; /* NULL if QEMU gave no file for it */
    bool writable;
    bool revoked;
    uint64_t users;
};

/* A region is equal to any that it overlaps, so one byte finds the region that holds it. */
static int compare_regions(const void *left, const void *right, void *unused)
{
    const struct region *a = left, *b = right;

    if (a->address < b->address)
        return b->address - a->address < a->size ? 0 : -1;
    return a->address - b->address < b->size ? 0 : 1;
}

static struct region *find_region(const struct guest_memory *memory, uint64_t address)
{
    return g_tree_lookup(memory->regions, &(struct region){.address = address, .size = 1});
}

void guest_memory_init(struct guest_memory *memory)
{
    *memory =
        (struct guest_memory){.regions = g_tree_new_full(compare_regions, NULL, g_free, NULL)};
}

void guest_memory_finish(struct guest_memory *memory)
{
    g_tree_destroy(memory->regions);
}

void guest_memory_add(struct guest_memory *memory, const vfu_dma_info_t *info)
{
    /* libvfio-user lets a client repeat a mapping, and refuses any other overlap. */
    if (!info->iova.iov_len || find_region(memory, (uintptr_t)info->iova.iov_base))
        return;

    struct region *region = g_new(struct region, 1);
    *region = (struct region){
        .address = (uintptr_t)info->iova.iov_base,
        .size = info->iova.iov_len,
        .host = info->prot & PROT_READ ? info->vaddr : NULL,
        .writable = info->prot & PROT_WRITE,
    };
    g_tree_insert(memory->regions, region, region);
}

static bool is_revoked(void *reference)
{
    return ((const struct region *)reference)->revoked;
}

void guest_memory_remove(struct guest_memory *memory, const vfu_dma_info_t *info,
                         struct vtpu_chip *chip)
{
    struct region *region = find_region(memory, (uintptr_t)info->iova.iov_base);
    if (!region || !info->iova.iov_len)
        return;

    region->revoked = true;
    if (region->users)
        vtpu_chip_revoke(chip, is_revoked);
    g_tree_remove(memory->regions, region);
}

void *guest_memory_map(struct guest_memory *memory, uint64_t address, uint64_t *size, bool write,
                       void **out_reference)
{
    struct region *region = find_region(memory, address);
    if (!region || (write && !region->writable))
        return NULL;
    if (!region->host) {
        if (!memory->has_warned)
            warnx("the guest's memory at %#" PRIx64 " is not shared with this server; give QEMU "
                  "a memory-backend-memfd with share=on",
                  address);
        memory->has_warned = true;
        return NULL;
    }

    uint64_t offset = address - region->address;
    *size = MIN(*size, region->size - offset);
    *out_reference = region;
    region->users++;
    return region->host + offset;
}

void guest_memory_unmap(void *reference)
{
    ((struct region *)reference)->users--;
}
