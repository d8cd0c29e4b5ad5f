/* SPDX-License-Identifier: MIT */
/*
 * The chip's pointers into guest memory, and whether it may still use them.
 *
 * The chip translates a DMA address once, and its cores then use the pointer
 * for as long as they like. So this file remembers each translation, repeats
 * it whenever it may have changed, and revokes it if it has. An invalidation
 * alone revokes nothing, since guests invalidate more than they unmap.
 *
 * Everything here runs under the big QEMU lock.
 */

#include "qemu/osdep.h"
#include "qemu/queue.h"
#include "qemu-compat.h"

#include <vtpu/hw.h>
#include "vtpu-dma.h"

#define DMA_PAGE VTPU_HW_PAGE_SIZE
#define SWEEP_LENGTH 256

/*
 * One reference, which all its users share: to a page behind an IOMMU, or else
 * to all of a region of RAM, for which one page stands.
 */
typedef struct Mapping {
    uint64_t address;
    void *host;
    MemoryRegion *mr;
    uint64_t users;
    bool translated;
    bool write;
    bool revoked;
    QTAILQ_ENTRY(Mapping) link;
} Mapping;

struct VtpuDma {
    AddressSpace *as;
    void (*on_revoke)(void *opaque);
    void *opaque;

    /* The mappings that are not revoked, and two ways to find one. */
    QTAILQ_HEAD(, Mapping) mappings;
    GHashTable *by_address; /* the translated ones */
    GHashTable *by_region;  /* the others */
    bool owes_revoke;
    bool idle;

    MemoryListener listener;
    bool map_changed;
    MemoryRegion *iommu;    /* while any section of the address space is one */
    unsigned iommu_sections;
    IOMMUNotifier notifier;
    bool notified;          /* the IOMMU has accepted the notifier */
};

static void *translate(VtpuDma *dma, hwaddr address, hwaddr *length,
                       bool write, MemoryRegion **out_mr)
{
    MemoryRegion *mr;
    hwaddr offset;

    mr = address_space_translate(dma->as, address, &offset, length, write,
                                 MEMTXATTRS_UNSPECIFIED);
    /*
     * Cores use the pointer with no lock, so it must be plain memory. A BAR is
     * refused even if it is RAM, since the reference would pin its device.
     */
    if (!memory_region_is_ram(mr) || memory_region_is_ram_device(mr) ||
        memory_region_is_rom(mr) || !*length ||
        object_dynamic_cast(memory_region_owner(mr), TYPE_PCI_DEVICE)) {
        return NULL;
    }
    *out_mr = mr;
    return (uint8_t *)memory_region_get_ram_ptr(mr) + offset;
}

static void unlist(VtpuDma *dma, Mapping *mapping)
{
    QTAILQ_REMOVE(&dma->mappings, mapping, link);
    if (mapping->translated) {
        g_hash_table_remove(dma->by_address, &mapping->address);
    } else {
        g_hash_table_remove(dma->by_region, mapping->mr);
    }
}

static void mark_revoked(VtpuDma *dma, Mapping *mapping)
{
    unlist(dma, mapping);
    mapping->revoked = true;
    dma->owes_revoke = true;
}

static Mapping *find_or_add(VtpuDma *dma, uint64_t address, void *host,
                            MemoryRegion *mr)
{
    Mapping *mapping = dma->iommu ?
                       g_hash_table_lookup(dma->by_address, &address) :
                       g_hash_table_lookup(dma->by_region, mr);

    /* The chip is calling, and so hears of this with the next sweep. */
    if (mapping && mapping->translated && mapping->host != host) {
        mark_revoked(dma, mapping);
    } else if (mapping) {
        return mapping;
    }

    mapping = g_new(Mapping, 1);
    *mapping = (Mapping) {
        .address = address,
        .host = host,
        .mr = mr,
        .translated = dma->iommu,
    };
    memory_region_ref(mr);
    QTAILQ_INSERT_TAIL(&dma->mappings, mapping, link);
    if (mapping->translated) {
        g_hash_table_insert(dma->by_address, &mapping->address, mapping);
    } else {
        g_hash_table_insert(dma->by_region, mr, mapping);
    }
    return mapping;
}

void *vtpu_dma_map(VtpuDma *dma, hwaddr address, uint64_t *size, bool write,
                   void **out_reference)
{
    hwaddr length = dma->iommu ? MIN(*size, DMA_PAGE) : *size;
    Mapping *mapping;
    MemoryRegion *mr;
    void *host;

    RCU_READ_LOCK_GUARD();
    host = translate(dma, address, &length, write, &mr);
    if (!host) {
        return NULL;
    }

    mapping = find_or_add(dma, address, host, mr);
    mapping->users++;
    mapping->write |= write;
    *out_reference = mapping;
    *size = length;
    return host;
}

void vtpu_dma_unmap(VtpuDma *dma, void *reference)
{
    Mapping *mapping = reference;

    if (--mapping->users) {
        return;
    }
    if (!mapping->revoked) {
        unlist(dma, mapping);
    }
    memory_region_unref(mapping->mr);
    g_free(mapping);
}

bool vtpu_dma_is_revoked(void *reference)
{
    return ((Mapping *)reference)->revoked;
}

/* An IOMMU reports a fault if the page is gone, as it would for an access. */
static void check(VtpuDma *dma, Mapping *mapping)
{
    hwaddr length = DMA_PAGE;
    MemoryRegion *mr;

    RCU_READ_LOCK_GUARD();
    if (mapping->translated != !!dma->iommu ||
        translate(dma, mapping->address, &length, mapping->write,
                  &mr) != mapping->host) {
        mark_revoked(dma, mapping);
    }
}

/* Separate from check(), because the chip then frees any number of mappings. */
static void tell_chip(VtpuDma *dma)
{
    if (dma->owes_revoke) {
        dma->owes_revoke = false;
        dma->on_revoke(dma->opaque);
    }
}

/* Takes no longer than the range has pages, nor than there are mappings. */
static void check_range(VtpuDma *dma, hwaddr first, hwaddr last)
{
    uint64_t pages = (last - first) / DMA_PAGE + 1;
    Mapping *mapping, *next;

    if (dma->idle) {
        return;
    }
    if (pages < g_hash_table_size(dma->by_address)) {
        for (uint64_t address = first; pages--; address += DMA_PAGE) {
            mapping = g_hash_table_lookup(dma->by_address, &address);
            if (mapping) {
                check(dma, mapping);
            }
        }
    } else {
        QTAILQ_FOREACH_SAFE(mapping, &dma->mappings, link, next) {
            if (mapping->address >= first && mapping->address <= last) {
                check(dma, mapping);
            }
        }
    }
    tell_chip(dma);
}

/*
 * Not every IOMMU announces every change. QEMU 7.2's VT-d is silent about new
 * pages when a whole domain is flushed, unless scripts/build-qemu mended it.
 */
void vtpu_dma_sweep(VtpuDma *dma)
{
    unsigned count = MIN(g_hash_table_size(dma->by_address), SWEEP_LENGTH);

    if (dma->idle) {
        return;
    }
    while (count--) {
        Mapping *mapping = QTAILQ_FIRST(&dma->mappings);

        QTAILQ_REMOVE(&dma->mappings, mapping, link);
        QTAILQ_INSERT_TAIL(&dma->mappings, mapping, link);
        check(dma, mapping);
    }
    tell_chip(dma);
}

void vtpu_dma_set_idle(VtpuDma *dma, bool idle)
{
    if (idle != dma->idle) {
        dma->idle = idle;
        check_range(dma, 0, HWADDR_MAX);
    }
}

static void iommu_invalidated(IOMMUNotifier *notifier, IOMMUTLBEntry *entry)
{
    check_range(container_of(notifier, VtpuDma, notifier),
                entry->iova & ~entry->addr_mask,
                entry->iova | entry->addr_mask);
}

/*
 * One notifier covers all of the IOMMU's sections, since QEMU aborts if an
 * invalidation crosses the edge of a notifier's range.
 */
static void region_added(MemoryListener *listener, MemoryRegionSection *section)
{
    VtpuDma *dma = container_of(listener, VtpuDma, listener);
    IOMMUMemoryRegion *iommu = memory_region_get_iommu(section->mr);

    if (!iommu || dma->iommu_sections++) {
        return;
    }
    dma->map_changed = true;
    dma->iommu = section->mr;
    iommu_notifier_init(&dma->notifier, iommu_invalidated, IOMMU_NOTIFIER_UNMAP,
                        0, HWADDR_MAX,
                        memory_region_iommu_attrs_to_index(
                            iommu, MEMTXATTRS_UNSPECIFIED));
    dma->notified = !memory_region_register_iommu_notifier(dma->iommu,
                                                           &dma->notifier,
                                                           NULL);
}

static void region_removed(MemoryListener *listener,
                           MemoryRegionSection *section)
{
    VtpuDma *dma = container_of(listener, VtpuDma, listener);

    dma->map_changed = true;
    if (!memory_region_get_iommu(section->mr) || --dma->iommu_sections) {
        return;
    }
    if (dma->notified) {
        memory_region_unregister_iommu_notifier(dma->iommu, &dma->notifier);
    }
    dma->iommu = NULL;
}

/* An IOMMU may have been turned on or off, or RAM unplugged. */
static void map_committed(MemoryListener *listener)
{
    VtpuDma *dma = container_of(listener, VtpuDma, listener);

    if (dma->map_changed) {
        dma->map_changed = false;
        check_range(dma, 0, HWADDR_MAX);
    }
}

/* GLib's own hash of 64 bits would leave the low ones all zero. */
static guint hash_address(gconstpointer address)
{
    return *(const uint64_t *)address / DMA_PAGE;
}

VtpuDma *vtpu_dma_new(AddressSpace *as, void (*on_revoke)(void *opaque),
                      void *opaque)
{
    VtpuDma *dma = g_new(VtpuDma, 1);

    *dma = (VtpuDma) {
        .as = as,
        .on_revoke = on_revoke,
        .opaque = opaque,
        .by_address = g_hash_table_new(hash_address, g_int64_equal),
        .by_region = g_hash_table_new(NULL, NULL),
        .listener = {
            .name = "vtpu",
            .region_add = region_added,
            .region_del = region_removed,
            .commit = map_committed,
        },
    };
    QTAILQ_INIT(&dma->mappings);
    memory_listener_register(&dma->listener, as);
    return dma;
}

void vtpu_dma_free(VtpuDma *dma)
{
    memory_listener_unregister(&dma->listener);
    g_hash_table_destroy(dma->by_address);
    g_hash_table_destroy(dma->by_region);
    g_free(dma);
}
