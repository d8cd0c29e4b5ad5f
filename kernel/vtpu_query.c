// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* The query ioctl. */

#include <linux/uaccess.h>

#include <drm/drm_file.h>

#include "vtpu_client.h"
#include "vtpu_device.h"
#include "vtpu_query.h"
#include "vtpu_system.h"

static int vtpu_query_answer(struct drm_vtpu_query *args, const void *answer, u32 size)
{
	void __user *pointer = u64_to_user_ptr(args->pointer);
	u32 copied = min(args->size, size);

	if (args->size && (copy_to_user(pointer, answer, copied) ||
			   clear_user(pointer + copied, args->size - copied)))
		return -EFAULT;

	args->size = size;
	return 0;
}

static int vtpu_query_usage(struct vtpu_client *client, struct drm_vtpu_query *args)
{
	struct vtpu_device *vdev = client->vdev;
	u64 used = vtpu_hbm_used(&vdev->hbm);
	const struct drm_vtpu_usage usage = {
		.hbm_used = used,
		.hbm_free = vdev->hbm.size - used,
		.client_hbm_used = atomic64_read(&client->hbm_used),
		.jobs_completed = atomic64_read(&vdev->stats.completed),
		.resets = READ_ONCE(vdev->recovery.resets),
		.state = vtpu_recovery_state(vdev),
	};

	return vtpu_query_answer(args, &usage, sizeof(usage));
}

static int vtpu_query_system(struct vtpu_client *client, struct drm_vtpu_query *args)
{
	struct drm_vtpu_system_info info;

	return vtpu_system_query(client, &info) ?: vtpu_query_answer(args, &info, sizeof(info));
}

static int vtpu_query_refusal(struct vtpu_client *client, struct drm_vtpu_query *args)
{
	const struct drm_vtpu_refusal refusal = vtpu_last_refusal(client);

	return vtpu_query_answer(args, &refusal, sizeof(refusal));
}

int vtpu_query_ioctl(struct drm_device *drm, void *data, struct drm_file *file)
{
	struct vtpu_client *client = file->driver_priv;
	struct drm_vtpu_query *args = data;

	switch (args->type) {
	case DRM_VTPU_QUERY_CHIP:
		return vtpu_query_answer(args, &client->vdev->info, sizeof(client->vdev->info));
	case DRM_VTPU_QUERY_LIMITS:
		return vtpu_query_answer(args, &client->limits, sizeof(client->limits));
	case DRM_VTPU_QUERY_USAGE:
		return vtpu_query_usage(client, args);
	case DRM_VTPU_QUERY_SYSTEM:
		return vtpu_query_system(client, args);
	case DRM_VTPU_QUERY_REFUSAL:
		return vtpu_query_refusal(client, args);
	case DRM_VTPU_QUERY_INSTRUCTIONS:
		return vtpu_query_answer(args, client->vdev->instructions,
					 sizeof(client->vdev->instructions));
	default:
		return -EINVAL;
	}
}
