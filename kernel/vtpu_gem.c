// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * Buffers: in HBM, in shmem, or made of a process's own pages.
 *
 * Creating one fills in a struct vtpu_bo step by step, and vtpu_bo_free() undoes whichever
 * steps were taken, so every error path is one put.
 */

#include <linux/bsearch.h>
#include <linux/dma-mapping.h>
#include <linux/mm.h>
#include <linux/pagemap.h>
#include <linux/sched/mm.h>
#include <linux/sched/signal.h>
#include <linux/vmalloc.h>

#include <drm/drm_drv.h>
#include <drm/drm_file.h>

#include "vtpu_client.h"
#include "vtpu_compat.h"
#include "vtpu_device.h"
#include "vtpu_gem.h"
#include "vtpu_mmap.h"
#include "vtpu_prime.h"

/* A size that a client chooses must fail quietly, and not wake the OOM killer. */
#define VTPU_GFP_MAY_FAIL	(__GFP_RETRY_MAYFAIL | __GFP_NOWARN)

/* The chip snoops the CPU's caches, and no buffer is bounced, so nothing is ever synchronised. */
#define VTPU_DMA_ATTRS		(DMA_ATTR_SKIP_CPU_SYNC | DMA_ATTR_NO_WARN)

static_assert(PAGE_SIZE == DRM_VTPU_PAGE_SIZE && PAGE_SIZE == VTPU_HW_PAGE_SIZE);

static struct vtpu_device *vtpu_bo_device(const struct vtpu_bo *bo)
{
	return to_vtpu_device(bo->base.dev);
}

static unsigned long vtpu_bo_page_count(const struct vtpu_bo *bo)
{
	return bo->base.size >> PAGE_SHIFT;
}

static enum dma_data_direction vtpu_bo_direction(const struct vtpu_bo *bo)
{
	return bo->read_only ? DMA_TO_DEVICE : DMA_BIDIRECTIONAL;
}

static void vtpu_bo_unmap_dma(struct vtpu_bo *bo)
{
	lockdep_assert_held(&vtpu_bo_device(bo)->bo_lock);

	if (!bo->sgt)
		return;

	if (bo->kind == VTPU_BO_IMPORTED) {
		vtpu_prime_detach(bo);
	} else {
		dma_unmap_sgtable(bo->base.dev->dev, bo->sgt, vtpu_bo_direction(bo),
				  DMA_ATTR_SKIP_CPU_SYNC);
		sg_free_table(bo->sgt);
		kfree(bo->sgt);
	}
	bo->sgt = NULL;
	list_del(&bo->dma_link);
}

/* Each binding and CPU mapping held a reference, so nothing can reach the memory any more. */
static void vtpu_bo_free_hbm(struct vtpu_bo *bo)
{
	struct vtpu_device *vdev = vtpu_bo_device(bo);
	struct vtpu_hbm_block *block;

	list_for_each_entry(block, &bo->blocks, link)
		vtpu_chip_clear(vdev, block->node.start, block->node.size);
	vtpu_hbm_free(&vdev->hbm, &bo->blocks);
	dmem_cgroup_uncharge(bo->cgroup_pool, bo->base.size);

	if (bo->blank_page)
		__free_page(bo->blank_page);
}

static void vtpu_bo_unpin_user(struct vtpu_bo *bo)
{
	unpin_user_pages_dirty_lock(bo->pages, bo->pinned, !bo->read_only);
	kvfree(bo->pages);

	if (bo->mm) {
		atomic64_sub(vtpu_bo_page_count(bo), &bo->mm->pinned_vm);
		mmdrop(bo->mm);
	}
}

static void vtpu_bo_free(struct drm_gem_object *obj)
{
	struct vtpu_bo *bo = to_vtpu_bo(obj);
	struct vtpu_client *owner = bo->owner;

	scoped_guard(mutex, &vtpu_bo_device(bo)->bo_lock)
		vtpu_bo_unmap_dma(bo);

	switch (bo->kind) {
	case VTPU_BO_HBM:
		vtpu_bo_free_hbm(bo);
		break;
	case VTPU_BO_STATUS:
	case VTPU_BO_HOST:
		vunmap(bo->vaddr);
		if (bo->pages)
			drm_gem_put_pages(obj, bo->pages, false, false);
		break;
	case VTPU_BO_USER:
		vtpu_bo_unpin_user(bo);
		break;
	case VTPU_BO_IMPORTED:
		vtpu_prime_release(bo);
		break;
	}

	drm_gem_object_release(obj);
	if (owner) {
		atomic64_sub(obj->size, &owner->hbm_used);
		vtpu_client_put(owner);
	}
	kvfree(bo->extents);
	kfree(bo);
}

/* Describes a buffer's pages, without mapping them. */
static struct sg_table *vtpu_bo_make_sgt(struct vtpu_bo *bo)
{
	struct sg_table *sgt = kzalloc(sizeof(*sgt), GFP_KERNEL_ACCOUNT);
	int ret;

	if (!sgt)
		return ERR_PTR(-ENOMEM);

	ret = sg_alloc_table_from_pages(sgt, bo->pages, vtpu_bo_page_count(bo), 0, bo->base.size,
					GFP_KERNEL_ACCOUNT);
	if (ret) {
		sg_free_table(sgt);
		kfree(sgt);
		return ERR_PTR(ret);
	}
	return sgt;
}

static struct sg_table *vtpu_bo_get_sg_table(struct drm_gem_object *obj)
{
	return vtpu_bo_make_sgt(to_vtpu_bo(obj));
}

static const struct drm_gem_object_funcs vtpu_bo_funcs = {
	.free = vtpu_bo_free,
	.export = vtpu_prime_export,
	.get_sg_table = vtpu_bo_get_sg_table,
	.mmap = vtpu_mmap,
	.vm_ops = &vtpu_mmap_ops,
};

/* Makes a buffer that has no memory yet. */
struct vtpu_bo *vtpu_bo_alloc(struct vtpu_device *vdev, enum vtpu_bo_kind kind, size_t size)
{
	struct vtpu_bo *bo = kzalloc(sizeof(*bo), GFP_KERNEL_ACCOUNT);

	if (!bo)
		return ERR_PTR(-ENOMEM);

	bo->base.funcs = &vtpu_bo_funcs;
	bo->kind = kind;
	INIT_LIST_HEAD(&bo->blocks);

	if (kind != VTPU_BO_HOST && kind != VTPU_BO_STATUS) {
		drm_gem_private_object_init(&vdev->drm, &bo->base, size);
		return bo;
	}

	/* With no memory for an inode shmem says ENOSPC, which to our callers means HBM. */
	if (drm_gem_object_init(&vdev->drm, &bo->base, size)) {
		drm_gem_private_object_fini(&bo->base);
		kfree(bo);
		return ERR_PTR(-ENOMEM);
	}

	/* The pages stay pinned, so they must not come from a movable zone. */
	mapping_set_gfp_mask(bo->base.filp->f_mapping, GFP_HIGHUSER | VTPU_GFP_MAY_FAIL);
	return bo;
}

static int vtpu_bo_alloc_extents(struct vtpu_bo *bo, size_t count)
{
	bo->extents = kvmalloc_array(count, sizeof(*bo->extents),
				     GFP_KERNEL_ACCOUNT | __GFP_NOWARN);

	return bo->extents ? 0 : -ENOMEM;
}

static void vtpu_bo_append_extent(struct vtpu_bo *bo, u64 address, u64 size)
{
	u64 offset = 0;

	if (bo->extent_count) {
		struct vtpu_extent *last = &bo->extents[bo->extent_count - 1];

		if (last->address + last->size == address) {
			last->size += size;
			return;
		}
		offset = last->offset + last->size;
	}

	bo->extents[bo->extent_count++] = (struct vtpu_extent) {
		.offset = offset,
		.size = size,
		.address = address,
	};
}

static int vtpu_extent_compare(const void *key, const void *element)
{
	const struct vtpu_extent *extent = element;
	u64 offset = *(const u64 *)key;

	if (offset < extent->offset)
		return -1;

	return offset - extent->offset >= extent->size;
}

/* @offset is inside the buffer. */
const struct vtpu_extent *vtpu_bo_extent_at(const struct vtpu_bo *bo, u64 offset)
{
	return bsearch(&offset, bo->extents, bo->extent_count, sizeof(*bo->extents),
		       vtpu_extent_compare);
}

/**
 * vtpu_bo_adopt_dma() - Give a buffer its DMA mapping.
 * @bo: The buffer, which owns the mapping from now on, even if this fails.
 * @sgt: The mapping. It was made inside drm_dev_enter(), which the caller has not yet left,
 *       so an unplug cannot miss it.
 *
 * Return: 0, -EINVAL if the mapping is not whole pages that cover the buffer, or -ENOMEM.
 */
int vtpu_bo_adopt_dma(struct vtpu_bo *bo, struct sg_table *sgt)
{
	struct vtpu_device *vdev = vtpu_bo_device(bo);
	struct scatterlist *sg;
	u64 total = 0;
	int i, ret;

	scoped_guard(mutex, &vdev->bo_lock) {
		bo->sgt = sgt;
		list_add(&bo->dma_link, &vdev->dma_bos);
	}

	ret = vtpu_bo_alloc_extents(bo, sgt->nents);
	if (ret)
		return ret;

	for_each_sgtable_dma_sg(sgt, sg, i) {
		if (!PAGE_ALIGNED(sg_dma_address(sg) | sg_dma_len(sg)))
			return -EINVAL;

		vtpu_bo_append_extent(bo, sg_dma_address(sg), sg_dma_len(sg));
		total += sg_dma_len(sg);
	}
	return total < bo->base.size ? -EINVAL : 0;
}

static int vtpu_bo_map_dma(struct vtpu_bo *bo)
{
	struct drm_device *drm = bo->base.dev;
	struct sg_table *sgt = vtpu_bo_make_sgt(bo);
	int idx, ret = -ENODEV;

	if (IS_ERR(sgt))
		return PTR_ERR(sgt);

	if (drm_dev_enter(drm, &idx)) {
		if (dma_map_sgtable(drm->dev, sgt, vtpu_bo_direction(bo), VTPU_DMA_ATTRS))
			ret = -ENOMEM;
		else
			ret = vtpu_bo_adopt_dma(bo, no_free_ptr(sgt));
		drm_dev_exit(idx);
	}

	if (sgt) {
		sg_free_table(sgt);
		kfree(sgt);
	}
	return ret;
}

static int vtpu_bo_get_shmem(struct vtpu_bo *bo)
{
	struct page **pages;

	if (vtpu_bo_page_count(bo) > totalram_pages())
		return -ENOMEM;

	pages = drm_gem_get_pages(&bo->base);
	if (IS_ERR(pages))
		return PTR_ERR(pages) == -ENOSPC ? -ENOMEM : PTR_ERR(pages);

	bo->pages = pages;
	return 0;
}

/* A client with no limit of its own is told that the chip is full. */
static int vtpu_bo_refuse_hbm(struct vtpu_client *client, u64 limit)
{
	if (limit < client->vdev->hbm.size)
		return vtpu_refuse(client, -EDQUOT, DRM_VTPU_LIMIT_HBM_BYTES, limit);

	return vtpu_refuse(client, -ENOSPC, DRM_VTPU_LIMIT_CHIP_HBM_BYTES, limit);
}

static int vtpu_bo_charge_cgroup(struct vtpu_bo *bo, struct vtpu_client *client)
{
	int ret = dmem_cgroup_try_charge(client->vdev->hbm_region, bo->base.size,
					 &bo->cgroup_pool, NULL);

	/* EAGAIN asks for an eviction. Buffers never move, and libdrm would retry for ever. */
	if (ret == -EAGAIN)
		return vtpu_refuse(client, -EDQUOT, DRM_VTPU_LIMIT_CGROUP_HBM_BYTES, 0);

	return ret;
}

/* Free HBM is always zero: the chip clears it in a reset, and when a buffer is freed. */
static int vtpu_bo_get_hbm(struct vtpu_bo *bo, struct vtpu_client *client)
{
	struct vtpu_device *vdev = client->vdev;
	s64 used = atomic64_read(&client->hbm_used);
	struct vtpu_hbm_block *block;
	u64 size = bo->base.size;
	int ret;

	ret = vtpu_recovery_await(vdev);
	if (ret)
		return ret;

	do {
		if (size > client->limits.hbm_bytes - used)
			return vtpu_bo_refuse_hbm(client, client->limits.hbm_bytes);
	} while (!atomic64_try_cmpxchg(&client->hbm_used, &used, used + size));
	bo->owner = vtpu_client_get(client);

	ret = vtpu_bo_charge_cgroup(bo, client);
	if (ret)
		return ret;

	/* Again, because a chip that has stopped meanwhile did not clear what was freed. */
	ret = vtpu_hbm_alloc(&vdev->hbm, size, &bo->blocks) ?: vtpu_recovery_await(vdev);
	if (ret)
		return ret == -ENOSPC ? vtpu_bo_refuse_hbm(client, vdev->hbm.size) : ret;

	ret = vtpu_bo_alloc_extents(bo, list_count_nodes(&bo->blocks));
	if (ret)
		return ret;

	list_for_each_entry(block, &bo->blocks, link)
		vtpu_bo_append_extent(bo, block->node.start, block->node.size);
	return 0;
}

/* This takes mmap_lock, so it runs under no lock of ours. */
static int vtpu_bo_pin_user(struct vtpu_bo *bo, unsigned long start)
{
	unsigned int flags = FOLL_LONGTERM | (bo->read_only ? 0 : FOLL_WRITE);
	unsigned long count = vtpu_bo_page_count(bo);

	if (count > totalram_pages())
		return -ENOMEM;

	bo->mm = current->mm;
	mmgrab(bo->mm);
	if (atomic64_add_return(count, &bo->mm->pinned_vm) > rlimit(RLIMIT_MEMLOCK) >> PAGE_SHIFT &&
	    !capable(CAP_IPC_LOCK))
		return -ENOMEM;

	bo->pages = kvmalloc_array(count, sizeof(*bo->pages), GFP_KERNEL_ACCOUNT | __GFP_NOWARN);
	if (!bo->pages)
		return -ENOMEM;

	while (bo->pinned < count) {
		int ret = pin_user_pages_fast(start + (bo->pinned << PAGE_SHIFT),
					      min_t(unsigned long, count - bo->pinned, SZ_64K),
					      flags, bo->pages + bo->pinned);

		if (ret <= 0)
			return ret == -ENOMEM || ret == -EINTR ? ret : -EFAULT;
		bo->pinned += ret;
	}
	return 0;
}

/* Makes zeroed memory that the kernel writes at &vtpu_bo.vaddr and that a client can map. */
struct vtpu_bo *vtpu_bo_create_status(struct vtpu_device *vdev, size_t size)
{
	struct vtpu_bo *bo = vtpu_bo_alloc(vdev, VTPU_BO_STATUS, PAGE_ALIGN(size));
	int ret;

	if (IS_ERR(bo))
		return bo;

	ret = vtpu_bo_get_shmem(bo) ?: drm_gem_create_mmap_offset(&bo->base);
	if (!ret) {
		bo->vaddr = vmap(bo->pages, vtpu_bo_page_count(bo), VM_MAP, PAGE_KERNEL);
		if (bo->vaddr)
			return bo;
		ret = -ENOMEM;
	}

	vtpu_bo_put(bo);
	return ERR_PTR(ret);
}

struct vtpu_bo *vtpu_bo_lookup(struct drm_file *file, u32 handle)
{
	struct drm_gem_object *obj = drm_gem_object_lookup(file, handle);

	return obj ? to_vtpu_bo(obj) : NULL;
}

/* Gives 0 if the chip and the CPU would see the same pages of host memory. */
static int vtpu_bo_check_host(struct vtpu_client *client)
{
	if (client->vdev->may_bounce)
		return vtpu_refuse(client, -EOPNOTSUPP, DRM_VTPU_LIMIT_BOUNCED_DMA, 0);

	return 0;
}

int vtpu_bo_create_ioctl(struct drm_device *drm, void *data, struct drm_file *file)
{
	struct drm_vtpu_bo_create *args = data;
	bool host = args->flags & DRM_VTPU_BO_HOST;
	u64 size = PAGE_ALIGN(args->size);
	struct vtpu_bo *bo;
	int ret;

	/* A size that wraps when it is rounded up becomes 0 too. */
	if ((args->flags & ~DRM_VTPU_BO_HOST) || !size || size > MAX_LFS_FILESIZE)
		return -EINVAL;

	bo = vtpu_bo_alloc(to_vtpu_device(drm), host ? VTPU_BO_HOST : VTPU_BO_HBM, size);
	if (IS_ERR(bo))
		return PTR_ERR(bo);

	if (host)
		ret = vtpu_bo_check_host(file->driver_priv) ?: vtpu_bo_get_shmem(bo) ?:
		      vtpu_bo_map_dma(bo);
	else
		ret = vtpu_bo_get_hbm(bo, file->driver_priv);
	if (!ret)
		ret = drm_gem_create_mmap_offset(&bo->base);

	/* Last, since another thread can use or close the handle as soon as it exists. */
	if (!ret)
		ret = drm_gem_handle_create(file, &bo->base, &args->handle);
	if (!ret)
		args->size = size;

	vtpu_bo_put(bo);
	return ret;
}

int vtpu_bo_from_user_ioctl(struct drm_device *drm, void *data, struct drm_file *file)
{
	struct drm_vtpu_bo_from_user *args = data;
	struct vtpu_bo *bo;
	u64 end;
	int ret;

	if ((args->flags & ~DRM_VTPU_BO_READ_ONLY) || !args->size ||
	    !PAGE_ALIGNED(args->pointer | args->size) ||
	    check_add_overflow(args->pointer, args->size, &end))
		return -EINVAL;

	bo = vtpu_bo_alloc(to_vtpu_device(drm), VTPU_BO_USER, args->size);
	if (IS_ERR(bo))
		return PTR_ERR(bo);

	bo->read_only = args->flags & DRM_VTPU_BO_READ_ONLY;
	ret = vtpu_bo_check_host(file->driver_priv) ?: vtpu_bo_pin_user(bo, args->pointer) ?:
	      vtpu_bo_map_dma(bo);
	if (!ret)
		ret = drm_gem_handle_create(file, &bo->base, &args->handle);

	vtpu_bo_put(bo);
	return ret;
}

int vtpu_bo_info_ioctl(struct drm_device *drm, void *data, struct drm_file *file)
{
	static const u32 kind_flags[] = {
		[VTPU_BO_HBM] = 0,
		[VTPU_BO_HOST] = DRM_VTPU_BO_HOST,
		[VTPU_BO_USER] = DRM_VTPU_BO_HOST | DRM_VTPU_BO_USER,
		[VTPU_BO_IMPORTED] = DRM_VTPU_BO_HOST | DRM_VTPU_BO_IMPORTED,
	};
	struct drm_vtpu_bo_info *args = data;
	struct vtpu_bo *bo = vtpu_bo_lookup(file, args->handle);

	if (!bo)
		return -ENOENT;

	args->flags = kind_flags[bo->kind] | (bo->read_only ? DRM_VTPU_BO_READ_ONLY : 0);
	args->size = bo->base.size;
	args->mmap_offset = drm_vma_node_offset_addr(&bo->base.vma_node);

	vtpu_bo_put(bo);
	return 0;
}

/* DMA mappings must not outlive the driver's binding, though their buffers do. */
void vtpu_gem_unplug(struct vtpu_device *vdev)
{
	struct vtpu_bo *bo, *next;

	guard(mutex)(&vdev->bo_lock);

	list_for_each_entry_safe(bo, next, &vdev->dma_bos, dma_link)
		vtpu_bo_unmap_dma(bo);
}
