/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Buffers. */
#ifndef __VTPU_GEM_H__
#define __VTPU_GEM_H__

#include <linux/dma-direction.h>
#include <linux/list.h>

#include <drm/drm_gem.h>

struct sg_table;
struct vtpu_client;
struct vtpu_device;

enum vtpu_bo_kind {
	VTPU_BO_HBM,
	/* Pages of shmem, which are charged to the creator's cgroup. */
	VTPU_BO_HOST,
	VTPU_BO_USER,
	VTPU_BO_IMPORTED,
	/* A queue's status: shmem that the driver writes and the chip never sees. */
	VTPU_BO_STATUS,
};

/**
 * struct vtpu_extent - A part of a buffer that the chip sees as contiguous.
 */
struct vtpu_extent {
	/** @offset: Where it starts in the buffer. */
	u64 offset;

	/** @size: Bytes. */
	u64 size;

	/** @address: An offset in HBM, or a DMA address. */
	u64 address;
};

/**
 * struct vtpu_bo - A buffer. Its memory is there from its creation, and never moves.
 *
 * Fields that its kind does not need, or that its creation did not reach, are zero. Unless
 * noted, nothing changes once a handle exists.
 */
struct vtpu_bo {
	/** @base: The GEM object. */
	struct drm_gem_object base;

	/** @kind: Where its memory comes from. */
	enum vtpu_bo_kind kind;

	/** @read_only: The chip may not write it. */
	bool read_only;

	/** @extents: All of the buffer, in order. */
	struct vtpu_extent *extents;

	/** @extent_count: Elements of @extents. */
	u32 extent_count;

	/** @blocks: HBM: its &struct vtpu_hbm_block. */
	struct list_head blocks;

	/** @owner: HBM: the client that is charged for it. */
	struct vtpu_client *owner;

	/** @cgroup_pool: HBM: its creator's account with the dmem cgroup, if there is one. */
	struct dmem_cgroup_pool_state *cgroup_pool;

	/** @blank_page: HBM: what its mappings show while the chip is away. Set on first use. */
	struct page *blank_page;

	/** @pages: Host, user, status: its pages. */
	struct page **pages;

	/** @pinned: User: how many of @pages are pinned. */
	unsigned long pinned;

	/** @mm: User: the address space that is charged for the pinning. */
	struct mm_struct *mm;

	/** @vaddr: Status: the kernel's mapping. */
	void *vaddr;

	/** @source: Imported: the dma-buf. */
	struct dma_buf *source;

	/** @attachment: Imported: our attachment to it. Goes with @sgt. */
	struct dma_buf_attachment *attachment;

	/** @sgt: The DMA mapping, until the unplug. Protected by &vtpu_device.bo_lock. */
	struct sg_table *sgt;

	/** @dma_link: In &vtpu_device.dma_bos while @sgt is set. */
	struct list_head dma_link;
};

static inline struct vtpu_bo *to_vtpu_bo(struct drm_gem_object *obj)
{
	return container_of(obj, struct vtpu_bo, base);
}

static inline void vtpu_bo_put(struct vtpu_bo *bo)
{
	drm_gem_object_put(&bo->base);
}

void vtpu_gem_unplug(struct vtpu_device *vdev);

struct vtpu_bo *vtpu_bo_alloc(struct vtpu_device *vdev, enum vtpu_bo_kind kind, size_t size);
struct vtpu_bo *vtpu_bo_create_status(struct vtpu_device *vdev, size_t size);
struct vtpu_bo *vtpu_bo_lookup(struct drm_file *file, u32 handle);
int vtpu_bo_adopt_dma(struct vtpu_bo *bo, struct sg_table *sgt);
const struct vtpu_extent *vtpu_bo_extent_at(const struct vtpu_bo *bo, u64 offset);

int vtpu_bo_create_ioctl(struct drm_device *drm, void *data, struct drm_file *file);
int vtpu_bo_from_user_ioctl(struct drm_device *drm, void *data, struct drm_file *file);
int vtpu_bo_info_ioctl(struct drm_device *drm, void *data, struct drm_file *file);

#endif
