// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * A client's address space.
 *
 * The page tables are the truth, and the chip's TLB follows them. If a reset has made the chip
 * forget the context, commands give -ESTALE, only the tables change, and vtpu_vm_restore()
 * catches up later.
 */

#include <linux/slab.h>

#include <drm/drm_file.h>

#include "vtpu_client.h"
#include "vtpu_device.h"
#include "vtpu_gem.h"
#include "vtpu_trace.h"
#include "vtpu_vm.h"

/**
 * struct vtpu_binding - A bound range.
 */
struct vtpu_binding {
	/** @node: Its addresses. */
	struct drm_mm_node node;

	/** @bo: The buffer, to which it holds a reference. */
	struct vtpu_bo *bo;

	/** @tlb_ranges: What the client's user is charged for it. */
	u32 tlb_ranges;
};

/*
 * The most ranges of the TLB that a binding can take. This is worked out, and not asked of the
 * chip, so that the charge also holds while a reset has emptied the TLB.
 */
static u64 vtpu_vm_count_ranges(struct vtpu_device *vdev, const struct vtpu_bo *bo,
				const struct drm_vtpu_bind *args)
{
	u64 last = args->size - 1;
	u64 extents, cuts;

	if (bo->kind != VTPU_BO_HBM && vdev->translated)
		return args->size >> PAGE_SHIFT;

	extents = vtpu_bo_extent_at(bo, args->offset + last) -
		  vtpu_bo_extent_at(bo, args->offset) + 1;
	cuts = (args->address + last) / VTPU_HW_MAX_RANGE - args->address / VTPU_HW_MAX_RANGE;
	return extents + cuts;
}

static int vtpu_vm_load_tlb(struct vtpu_client *client, u64 epoch, const struct drm_mm_node *node)
{
	struct vtpu_hw_command command = { .opcode = VTPU_HW_CMD_TLB_LOAD, .id = client->id };
	u64 end = node->start + node->size;
	int ret = 0;

	for (u64 va = node->start; va < end && !ret; va += command.range.size) {
		command.range.start = va;
		command.range.size = min(end, ALIGN(va + 1, VTPU_HW_MAX_RANGE)) - va;
		ret = vtpu_chip_command(client->vdev, epoch, &command);
	}
	return ret;
}

/* On return the chip cannot reach the range, whatever state it was in. */
static void vtpu_vm_revoke(struct vtpu_client *client, u64 va, u64 size)
{
	const struct vtpu_hw_command command = {
		.opcode = VTPU_HW_CMD_TLB_INVALIDATE,
		.id = client->id,
		.range = { .start = va, .size = size },
	};

	vtpu_page_table_unmap(&client->vm.page_table, va, size);
	vtpu_chip_demand(client->vdev, client->epoch, &command);
}

static int vtpu_vm_write_tables(struct vtpu_vm *vm, struct vtpu_bo *bo,
				const struct drm_vtpu_bind *args)
{
	const struct vtpu_extent *extent = vtpu_bo_extent_at(bo, args->offset);
	u64 flags = 0;

	if (!(args->flags & DRM_VTPU_BIND_READ_ONLY))
		flags |= VTPU_HW_PTE_WRITABLE;
	if (bo->kind != VTPU_BO_HBM)
		flags |= VTPU_HW_PTE_HOST;

	for (u64 done = 0; done < args->size; extent++) {
		u64 skip = args->offset + done - extent->offset;
		u64 size = min(extent->size - skip, args->size - done);
		int ret;

		ret = vtpu_page_table_map(&vm->page_table, args->address + done,
					  extent->address + skip, size, flags);
		if (ret)
			return ret;
		done += size;
	}
	return 0;
}

/* Gives the chip the binding, or nothing. */
static int vtpu_vm_map(struct vtpu_client *client, struct vtpu_bo *bo,
		       const struct drm_vtpu_bind *args, const struct drm_mm_node *node)
{
	int ret = vtpu_vm_write_tables(&client->vm, bo, args) ?:
		  vtpu_vm_load_tlb(client, client->epoch, node);

	if (!ret || ret == -ESTALE)
		return 0;

	vtpu_vm_revoke(client, args->address, args->size);
	if (ret == -EDQUOT)
		vtpu_refuse(client, ret, DRM_VTPU_LIMIT_PAGE_TABLE_BYTES,
			    client->limits.page_table_bytes);
	return ret;
}

static int vtpu_vm_bind(struct vtpu_client *client, struct vtpu_bo *bo,
			const struct drm_vtpu_bind *args)
{
	u64 tlb_ranges = vtpu_vm_count_ranges(client->vdev, bo, args);
	struct vtpu_vm *vm = &client->vm;
	struct vtpu_binding *binding;
	int ret;

	lockdep_assert_held(&client->lock);

	if (vm->mappings == client->limits.mappings)
		return vtpu_refuse(client, -EDQUOT, DRM_VTPU_LIMIT_MAPPINGS, vm->mappings);

	binding = kzalloc(sizeof(*binding), GFP_KERNEL_ACCOUNT);
	if (!binding)
		return -ENOMEM;

	binding->node.start = args->address;
	binding->node.size = args->size;
	if (drm_mm_reserve_node(&vm->ranges, &binding->node)) {
		ret = -EEXIST;
		goto err_free;
	}

	ret = vtpu_quota_take(client, VTPU_RESOURCE_TLB_RANGES, tlb_ranges);
	if (ret)
		goto err_remove;

	ret = vtpu_vm_map(client, bo, args, &binding->node);
	if (ret)
		goto err_give;

	drm_gem_object_get(&bo->base);
	binding->bo = bo;
	binding->tlb_ranges = tlb_ranges;
	vm->mappings++;
	trace_vtpu_bind(client, args->address, args->size);
	return 0;

err_give:
	vtpu_quota_give(client->vdev, client->user, VTPU_RESOURCE_TLB_RANGES, tlb_ranges);
err_remove:
	drm_mm_remove_node(&binding->node);
err_free:
	kfree(binding);
	return ret;
}

/* The chip can no longer reach the range, so the buffer may be freed. */
static void vtpu_vm_drop(struct vtpu_client *client, struct drm_mm_node *node)
{
	struct vtpu_binding *binding = container_of(node, struct vtpu_binding, node);

	trace_vtpu_unbind(client, node->start, node->size);
	drm_mm_remove_node(node);
	vtpu_quota_give(client->vdev, client->user, VTPU_RESOURCE_TLB_RANGES, binding->tlb_ranges);
	vtpu_bo_put(binding->bo);
	kfree(binding);
	client->vm.mappings--;
	cond_resched();
}

static struct drm_mm_node *vtpu_vm_first_in(struct vtpu_vm *vm, u64 start, u64 end)
{
	struct drm_mm_node *node;

	drm_mm_for_each_node_in_range(node, &vm->ranges, start, end)
		return node;

	return NULL;
}

static int vtpu_vm_unbind(struct vtpu_client *client, u64 start, u64 end)
{
	struct vtpu_vm *vm = &client->vm;
	struct drm_mm_node *node = vtpu_vm_first_in(vm, start, end);
	struct drm_mm_node *last = vtpu_vm_first_in(vm, end - 1, end);

	lockdep_assert_held(&client->lock);

	if (!node)
		return -ENOENT;
	if (node->start < start || (last && last->start + last->size > end))
		return -EINVAL;

	vtpu_vm_revoke(client, start, end - start);
	for (; node; node = vtpu_vm_first_in(vm, start, end))
		vtpu_vm_drop(client, node);

	return 0;
}

static bool vtpu_vm_range_is_valid(struct drm_device *drm, u64 address, u64 size)
{
	const struct drm_vtpu_chip_info *info = &to_vtpu_device(drm)->info;

	return size && PAGE_ALIGNED(address | size) && address >= info->va_start &&
	       address < info->va_end && size <= info->va_end - address;
}

int vtpu_bind_ioctl(struct drm_device *drm, void *data, struct drm_file *file)
{
	struct vtpu_client *client = file->driver_priv;
	struct drm_vtpu_bind *args = data;
	struct vtpu_bo *bo;
	int ret;

	if ((args->flags & ~DRM_VTPU_BIND_READ_ONLY) || !PAGE_ALIGNED(args->offset) ||
	    !vtpu_vm_range_is_valid(drm, args->address, args->size))
		return -EINVAL;

	bo = vtpu_bo_lookup(file, args->handle);
	if (!bo)
		return -ENOENT;

	if (args->offset >= bo->base.size || args->size > bo->base.size - args->offset)
		ret = -EINVAL;
	else if (bo->read_only && !(args->flags & DRM_VTPU_BIND_READ_ONLY))
		ret = -EACCES;
	else
		ret = vtpu_client_lock(client);

	if (!ret) {
		ret = vtpu_vm_bind(client, bo, args);
		vtpu_client_unlock(client);
	}

	vtpu_bo_put(bo);
	return ret;
}

int vtpu_unbind_ioctl(struct drm_device *drm, void *data, struct drm_file *file)
{
	struct vtpu_client *client = file->driver_priv;
	struct drm_vtpu_unbind *args = data;
	int ret;

	if (!vtpu_vm_range_is_valid(drm, args->address, args->size))
		return -EINVAL;

	ret = vtpu_client_lock(client);
	if (ret)
		return ret;

	ret = vtpu_vm_unbind(client, args->address, args->address + args->size);
	vtpu_client_unlock(client);
	return ret;
}

/* Loads every binding into a context that was just created in @epoch. */
int vtpu_vm_restore(struct vtpu_client *client, u64 epoch)
{
	struct drm_mm_node *node;

	lockdep_assert_held(&client->lock);

	drm_mm_for_each_node(node, &client->vm.ranges) {
		int ret = vtpu_vm_load_tlb(client, epoch, node);

		if (ret)
			return ret;
		cond_resched();
	}
	return 0;
}

int vtpu_vm_init(struct vtpu_client *client)
{
	const struct drm_vtpu_chip_info *info = &client->vdev->info;

	drm_mm_init(&client->vm.ranges, info->va_start, info->va_end - info->va_start);

	return vtpu_page_table_init(&client->vm.page_table, client->vdev->drm.dev,
				    VTPU_MAX_PAGE_TABLE_BYTES / VTPU_HW_PAGE_SIZE);
}

/* The context no longer exists on the chip. */
void vtpu_vm_fini(struct vtpu_client *client)
{
	struct drm_mm_node *node, *next;

	drm_mm_for_each_node_safe(node, next, &client->vm.ranges)
		vtpu_vm_drop(client, node);

	drm_mm_takedown(&client->vm.ranges);
	vtpu_page_table_fini(&client->vm.page_table);
}
