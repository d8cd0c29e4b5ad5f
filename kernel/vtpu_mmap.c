// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * The CPU's view of buffers.
 *
 * Every page comes through the fault handler, so that drm_dev_unplug() can take them all away.
 * It waits for faults inside drm_dev_enter() first, and later faults find the device gone.
 * While PCI resets the chip they are taken away likewise, under &vtpu_device.fault_lock.
 */

#include <linux/mm.h>

#include <drm/drm_drv.h>

#include "vtpu_device.h"
#include "vtpu_gem.h"
#include "vtpu_mmap.h"

/* A fault is dear in an emulated guest, so each one also maps the pages that follow. */
#define VTPU_FAULT_PAGES 32

static unsigned long vtpu_mmap_pfn(struct vtpu_bo *bo, pgoff_t page)
{
	const struct vtpu_extent *extent;
	u64 offset = (u64)page << PAGE_SHIFT;

	if (bo->kind != VTPU_BO_HBM)
		return page_to_pfn(bo->pages[page]);

	extent = vtpu_bo_extent_at(bo, offset);
	return PHYS_PFN(to_vtpu_device(bo->base.dev)->hbm_base + extent->address +
			offset - extent->offset);
}

static vm_fault_t vtpu_mmap_insert(struct vm_fault *vmf, struct vtpu_bo *bo)
{
	pgoff_t page = vmf->pgoff - drm_vma_node_start(&bo->base.vma_node);
	unsigned long address = vmf->address;
	unsigned long end = min(vmf->vma->vm_end, address + VTPU_FAULT_PAGES * PAGE_SIZE);
	vm_fault_t ret;

	/* The mapping lies inside the buffer, and cannot grow. */
	ret = vmf_insert_pfn(vmf->vma, address, vtpu_mmap_pfn(bo, page));
	if (ret != VM_FAULT_NOPAGE)
		return ret;

	for (address += PAGE_SIZE; address < end; address += PAGE_SIZE)
		if (vmf_insert_pfn(vmf->vma, address, vtpu_mmap_pfn(bo, ++page)) != ret)
			break;

	return ret;
}

/* A process learns that its chip is gone from an ioctl, and not from a SIGBUS in memcpy(). */
static vm_fault_t vtpu_mmap_insert_blank(struct vm_fault *vmf, struct vtpu_bo *bo)
{
	if (!READ_ONCE(bo->blank_page)) {
		struct page *page = alloc_page(GFP_KERNEL_ACCOUNT | __GFP_ZERO);

		if (!page)
			return VM_FAULT_OOM;
		if (cmpxchg(&bo->blank_page, NULL, page))
			__free_page(page);
	}

	return vmf_insert_pfn(vmf->vma, vmf->address, page_to_pfn(bo->blank_page));
}

static vm_fault_t vtpu_mmap_fault(struct vm_fault *vmf)
{
	struct vtpu_bo *bo = to_vtpu_bo(vmf->vma->vm_private_data);
	struct vtpu_device *vdev = to_vtpu_device(bo->base.dev);
	vm_fault_t ret;
	int idx;

	if (bo->kind != VTPU_BO_HBM)
		return vtpu_mmap_insert(vmf, bo);

	guard(rwsem_read)(&vdev->fault_lock);

	if (READ_ONCE(vdev->chip.state) == VTPU_CHIP_CUT_OFF || !drm_dev_enter(&vdev->drm, &idx))
		return vtpu_mmap_insert_blank(vmf, bo);

	ret = vtpu_mmap_insert(vmf, bo);
	drm_dev_exit(idx);
	return ret;
}

/* Makes every page of every buffer come through the fault handler again. */
void vtpu_mmap_revoke(struct vtpu_device *vdev)
{
	lockdep_assert_held_write(&vdev->fault_lock);

	unmap_mapping_range(vdev->drm.anon_inode->i_mapping, 0, 0, 1);
}

const struct vm_operations_struct vtpu_mmap_ops = {
	.fault = vtpu_mmap_fault,
	.open = drm_gem_vm_open,
	.close = drm_gem_vm_close,
};

/* Only buffers that have an mmap offset get here: HBM, host and status. */
int vtpu_mmap(struct drm_gem_object *obj, struct vm_area_struct *vma)
{
	struct vtpu_bo *bo = to_vtpu_bo(obj);

	if (!(vma->vm_flags & VM_MAYSHARE))
		return -EINVAL;

	if (bo->kind == VTPU_BO_STATUS) {
		if (vma->vm_flags & VM_WRITE)
			return -EACCES;
		vm_flags_clear(vma, VM_MAYWRITE);
	}

	vm_flags_set(vma, VM_PFNMAP | VM_DONTEXPAND | VM_DONTDUMP);
	vma->vm_page_prot = vm_get_page_prot(vma->vm_flags);

	if (bo->kind == VTPU_BO_HBM) {
		vm_flags_set(vma, VM_IO);
		vma->vm_page_prot = pgprot_writecombine(vma->vm_page_prot);
	}
	return 0;
}
