// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * The driver's versions of those ioctls of the DRM core that would lose a fence's error. They take
 * the same arguments, and differ only in putting relays (vtpu_relay.c) into syncobjs.
 */

#include <linux/dma-fence.h>
#include <linux/file.h>
#include <linux/sched.h>
#include <linux/sizes.h>
#include <linux/slab.h>
#include <linux/sync_file.h>
#include <linux/uaccess.h>

#include <drm/drm.h>
#include <drm/drm_file.h>
#include <drm/drm_syncobj.h>

#include "vtpu_compat.h"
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

static int vtpu_syncobj_transfer(struct drm_file *file, const struct drm_syncobj_transfer *args,
				 struct dma_fence *fence, struct drm_syncobj *from,
				 struct drm_syncobj *to)
{
	struct dma_fence *followed = NULL;
	struct vtpu_relay *relay;
	int ret;

	/* A whole syncobj is copied as it is, even if it is a timeline. */
	if (!args->src_point && !args->dst_point) {
		drm_syncobj_replace_fence(to, fence);
		return 0;
	}

	relay = vtpu_relay_create(args->dst_point);
	if (!relay)
		return -ENOMEM;

	if (args->src_point)
		followed = vtpu_relay_follow_point(relay, from, args->src_point);
	fence = followed ?: fence;

	ret = dma_fence_is_signaled(fence) ? 0 : vtpu_relay_charge(relay, file->driver_priv);
	if (ret)
		vtpu_relay_discard(relay);
	else
		vtpu_relay_install(relay, fence, to, args->dst_point);

	dma_fence_put(followed);
	return ret;
}

/* Transfers the source that @args names to @to, which need not have a handle. */
static int vtpu_syncobj_transfer_to(struct drm_file *file, const struct drm_syncobj_transfer *args,
				    struct drm_syncobj *to)
{
	struct drm_syncobj *from = drm_syncobj_find(file, args->src_handle);
	struct dma_fence *fence;
	int ret;

	if (!from)
		return -ENOENT;

	ret = drm_syncobj_find_fence(file, args->src_handle, args->src_point, args->flags, &fence);
	if (!ret) {
		ret = vtpu_syncobj_transfer(file, args, fence, from, to);
		dma_fence_put(fence);
	}

	drm_syncobj_put(from);
	return ret;
}

int vtpu_syncobj_transfer_ioctl(struct drm_device *drm, void *data, struct drm_file *file)
{
	struct drm_syncobj_transfer *args = data;
	struct drm_syncobj *to;
	int ret;

	if (args->pad)
		return -EINVAL;

	to = drm_syncobj_find(file, args->dst_handle);
	if (!to)
		return -ENOENT;

	ret = vtpu_syncobj_transfer_to(file, args, to);
	drm_syncobj_put(to);
	return ret;
}

/* Gives a descriptor for a sync_file of the syncobj's fence, or an error. */
static int vtpu_syncobj_export(struct drm_syncobj *syncobj)
{
	int fd = get_unused_fd_flags(O_CLOEXEC);
	struct sync_file *sync_file;
	struct dma_fence *fence;

	if (fd < 0)
		return fd;

	fence = drm_syncobj_fence_get(syncobj);
	sync_file = sync_file_create(fence);
	dma_fence_put(fence);
	if (!sync_file) {
		put_unused_fd(fd);
		return -ENOMEM;
	}

	fd_install(fd, sync_file->file);
	return fd;
}

/* HANDLE_TO_FD at a point is a transfer to a syncobj that nobody sees, and an export of that. */
int vtpu_syncobj_export_point_ioctl(struct drm_device *drm, void *data, struct drm_file *file)
{
	struct drm_syncobj_handle *args = data;
	const struct drm_syncobj_transfer transfer = {
		.src_handle = args->handle,
		.src_point = vtpu_compat_handle_point(args),
	};
	struct drm_syncobj *binary;
	int ret;

	if (args->pad || args->flags != (DRM_SYNCOBJ_HANDLE_TO_FD_FLAGS_EXPORT_SYNC_FILE |
					 DRM_SYNCOBJ_HANDLE_TO_FD_FLAGS_TIMELINE))
		return -EINVAL;

	ret = drm_syncobj_create(&binary, 0, NULL);
	if (ret)
		return ret;

	args->fd = vtpu_syncobj_transfer_to(file, &transfer, binary) ?: vtpu_syncobj_export(binary);
	drm_syncobj_put(binary);
	return min(args->fd, 0);
}

/* FD_TO_HANDLE at a point is a transfer whose source is the sync_file's fence. */
int vtpu_syncobj_import_point_ioctl(struct drm_device *drm, void *data, struct drm_file *file)
{
	struct drm_syncobj_handle *args = data;
	const struct drm_syncobj_transfer transfer = {
		.dst_point = vtpu_compat_handle_point(args),
	};
	struct drm_syncobj *timeline;
	struct dma_fence *fence;
	int ret = -ENOENT;

	if (args->pad || args->flags != (DRM_SYNCOBJ_FD_TO_HANDLE_FLAGS_IMPORT_SYNC_FILE |
					 DRM_SYNCOBJ_FD_TO_HANDLE_FLAGS_TIMELINE))
		return -EINVAL;

	fence = sync_file_get_fence(args->fd);
	if (!fence)
		return -EINVAL;

	timeline = drm_syncobj_find(file, args->handle);
	if (timeline) {
		ret = vtpu_syncobj_transfer(file, &transfer, fence, NULL, timeline);
		drm_syncobj_put(timeline);
	}

	dma_fence_put(fence);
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
