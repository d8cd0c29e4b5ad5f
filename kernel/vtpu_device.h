/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * One chip, as the driver sees it.
 *
 * Locks, outermost first. Those from vtpu_system_lock on are taken on the way to signalling
 * a fence, so nothing under them allocates memory.
 *
 *   vtpu_client.lock        an address space, and which queues exist
 *   vtpu_queue.submit_lock  the order of one queue's submits
 *   vtpu_timeline_lock()    adding a point to one timeline
 *   vtpu_device.bo_lock     buffers' DMA mappings
 *   vtpu_hbm.lock           the HBM allocator
 *   vtpu_device.fault_lock  what CPU mappings of HBM show
 *   vtpu_system_lock        all systems: their members, and whether they are open
 *   vtpu_chip.lock          the command ring, and resets
 *   vtpu_ring.lock          one queue's jobs (a spinlock that the interrupt takes)
 *   vtpu_quota.lock         the users' accounts (likewise)
 */
#ifndef __VTPU_DEVICE_H__
#define __VTPU_DEVICE_H__

#include <linux/atomic.h>
#include <linux/list.h>
#include <linux/mutex.h>
#include <linux/rwsem.h>
#include <linux/xarray.h>

#include <drm/drm_device.h>
#include <drm/vtpu_accel.h>

#include "vtpu_chip.h"
#include "vtpu_coredump.h"
#include "vtpu_hbm.h"
#include "vtpu_monitor.h"
#include "vtpu_quota.h"
#include "vtpu_recovery.h"

/**
 * struct vtpu_device - One chip. It lives until its last file and dma-buf are gone.
 */
struct vtpu_device {
	/** @drm: The DRM device. */
	struct drm_device drm;

	/** @info: What the chip says it is. */
	struct drm_vtpu_chip_info info;

	/** @instructions: What the chip says it can run. The driver only passes this on. */
	u64 instructions[VTPU_HW_INSTRUCTIONS_SIZE / sizeof(u64)];

	/** @chip: Registers and commands. */
	struct vtpu_chip chip;

	/** @monitor: The interrupt and the heartbeats. */
	struct vtpu_monitor monitor;

	/** @recovery: Resets. */
	struct vtpu_recovery recovery;

	/** @coredump: The state that the last reset destroyed. */
	struct vtpu_coredump coredump;

	/** @quota: Who holds its contexts, queues and TLB. */
	struct vtpu_quota quota;

	/** @hbm: Which HBM is free. */
	struct vtpu_hbm hbm;

	/** @hbm_region: HBM as the dmem cgroup knows it, or NULL if the kernel has none. */
	struct dmem_cgroup_region *hbm_region;

	/** @translated: The chip is behind an IOMMU. */
	bool translated;

	/** @may_bounce: Only coherent memory, and so no buffer, can be shared with the chip. */
	bool may_bounce;

	/** @hbm_base: Physical address of HBM. */
	phys_addr_t hbm_base;

	/** @fault_lock: Held for reading by a fault on HBM, and for writing to revoke them all. */
	struct rw_semaphore fault_lock;

	/** @pci_state: The configuration space after the probe, to restore after an error. */
	struct pci_saved_state *pci_state;

	/** @clients: Each &struct vtpu_client, by its context's number. Holds no reference. */
	struct xarray clients;

	/** @queues: Each &struct vtpu_queue, by its number. Holds no reference. */
	struct xarray queues;

	/** @next_queue: Where the search for a free queue number starts. */
	u32 next_queue;

	/** @bo_lock: Protects @dma_bos, and the DMA mappings of the buffers on it. */
	struct mutex bo_lock;

	/** @dma_bos: Buffers that are mapped for DMA. */
	struct list_head dma_bos;

	/** @stats: Counts of all clients' jobs. */
	struct {
		/** @stats.submitted: Accepted. */
		atomic64_t submitted;
		/** @stats.completed: Ended as done. */
		atomic64_t completed;
		/** @stats.failed: Ended in any other way. */
		atomic64_t failed;
		/** @stats.faults: Ended by a fault. */
		atomic64_t faults;
	} stats;
};

static inline struct vtpu_device *to_vtpu_device(struct drm_device *drm)
{
	return container_of(drm, struct vtpu_device, drm);
}

int vtpu_device_init(struct vtpu_device *vdev);
void vtpu_device_stop(struct vtpu_device *vdev);
void vtpu_device_unplug(struct vtpu_device *vdev);

#endif
