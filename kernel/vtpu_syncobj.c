// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * The driver's versions of those ioctls of the DRM core that would lose a fence's error. They take
 * the same arguments, and differ only in putting relays (vtpu_relay.c) into syncobjs.
 */

#include <linux/dma-fence-chain.h>
#include <linux/sched.h>
#include <linux/sizes.h>
#include <linux/slab.h>
#include <linux/uaccess.h>

#include <drm/drm.h>
#include <drm/drm_syncobj.h>

#include "vtpu_relay.h"
#include "vtpu_syncobj.h"

/* Points that one call may signal. Memory for them all is taken before any is looked at. */
#define VTPU_MAX_SIGNALS SZ_64K

/**
 * struct vtpu_signal - One point that the caller signals.
 */
struct vtpu_signal {
	/** @syncobj: A reference to the timeline. */
	struct drm_syncobj *syncobj;

	/** @relay: What the timeline gets. */
	struct vtpu_relay *relay;

	/** @point: The point. */
	u64 point;
};

static int vtpu_syncobj_transfer(const struct drm_syncobj_transfer *args, struct dma_fence *fence,
				 struct drm_syncobj *from, struct drm_syncobj *to)
{
	struct vtpu_relay *relay;

	/* A whole syncobj is copied as it is, even if it is a timeline. */
	if (!args->src_point && !args->dst_point) {
		drm_syncobj_replace_fence(to, fence);
		return 0;
	}

	relay = vtpu_relay_create(args->dst_point);
	if (!relay)
		return -ENOMEM;

	/* For a point whose link is gone, the core finds a stub, or the link of an earlier one. */
	if (args->src_point && (!dma_fence_is_chain(fence) || fence->seqno < args->src_point))
		vtpu_relay_take_error(relay, from, args->src_point);

	vtpu_relay_install(relay, fence, to, args->dst_point);
	return 0;
}

int vtpu_syncobj_transfer_ioctl(struct drm_device *drm, void *data, struct drm_file *file)
{
	struct drm_syncobj_transfer *args = data;
	struct drm_syncobj *from, *to;
	struct dma_fence *fence;
	int ret = -ENOENT;

	if (args->pad)
		return -EINVAL;

	from = drm_syncobj_find(file, args->src_handle);
	to = drm_syncobj_find(file, args->dst_handle);
	if (from && to)
		ret = drm_syncobj_find_fence(file, args->src_handle, args->src_point, args->flags,
					     &fence);
	if (!ret) {
		ret = vtpu_syncobj_transfer(args, fence, from, to);
		dma_fence_put(fence);
	}

	if (from)
		drm_syncobj_put(from);
	if (to)
		drm_syncobj_put(to);
	return ret;
}

static int vtpu_signal_prepare(struct vtpu_signal *signal, struct drm_file *file,
			       const struct drm_syncobj_timeline_array *args, u32 index)
{
	u32 __user *handles = u64_to_user_ptr(args->handles);
	u64 __user *points = u64_to_user_ptr(args->points);
	u32 handle;

	if (get_user(handle, handles + index) ||
	    (points && get_user(signal->point, points + index)))
		return -EFAULT;

	signal->syncobj = drm_syncobj_find(file, handle);
	if (!signal->syncobj)
		return -ENOENT;

	signal->relay = vtpu_relay_create(true);
	return signal->relay ? 0 : -ENOMEM;
}

/* A point that the caller signals cannot fail, but it must pass the timeline's history on. */
int vtpu_syncobj_timeline_signal_ioctl(struct drm_device *drm, void *data, struct drm_file *file)
{
	struct drm_syncobj_timeline_array *args = data;
	struct vtpu_signal *signals;
	struct dma_fence *stub;
	u32 count = 0;
	int ret = 0;

	if (args->flags || !args->count_handles || args->count_handles > VTPU_MAX_SIGNALS)
		return -EINVAL;

	signals = kvcalloc(args->count_handles, sizeof(*signals),
			   GFP_KERNEL_ACCOUNT | __GFP_NOWARN);
	if (!signals)
		return -ENOMEM;

	for (; count < args->count_handles && !ret; count++) {
		ret = vtpu_signal_prepare(&signals[count], file, args, count);
		cond_resched();
	}

	stub = dma_fence_get_stub();
	for (struct vtpu_signal *signal = signals; signal < signals + count; signal++) {
		if (ret)
			vtpu_relay_discard(signal->relay);
		else
			vtpu_relay_install(signal->relay, stub, signal->syncobj, signal->point);
		if (signal->syncobj)
			drm_syncobj_put(signal->syncobj);
		cond_resched();
	}
	dma_fence_put(stub);

	kvfree(signals);
	return ret;
}
