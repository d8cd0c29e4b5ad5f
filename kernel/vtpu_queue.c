// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* Queues: their creation, their lookup and their end. */

#include <linux/capability.h>
#include <linux/log2.h>
#include <linux/slab.h>

#include <drm/drm_drv.h>
#include <drm/drm_file.h>

#include "vtpu_client.h"
#include "vtpu_device.h"
#include "vtpu_gem.h"
#include "vtpu_queue.h"
#include "vtpu_sched.h"
#include "vtpu_system.h"

static const u32 vtpu_queue_weights[] = {
	[DRM_VTPU_PRIORITY_LOW] = 1,
	[DRM_VTPU_PRIORITY_NORMAL] = 4,
	[DRM_VTPU_PRIORITY_HIGH] = 16,
};

static void vtpu_queue_free(struct kref *ref)
{
	struct vtpu_queue *queue = container_of(ref, struct vtpu_queue, ref);
	struct xarray *queues = &queue->vdev->queues;
	unsigned long flags;

	if (queue->id) {
		xa_lock_irqsave(queues, flags);
		__xa_erase(queues, queue->id);
		xa_unlock_irqrestore(queues, flags);
	}

	vtpu_quota_give(queue->vdev, queue->user, VTPU_RESOURCE_QUEUES, 1);
	kfree_rcu(queue, rcu);
}

/* Takes NULL too. Callable from any context. */
void vtpu_queue_put(struct vtpu_queue *queue)
{
	if (queue)
		kref_put(&queue->ref, vtpu_queue_free);
}

/* Gives a reference to anybody's queue, which may have been destroyed, or NULL. */
struct vtpu_queue *vtpu_queue_find(struct vtpu_device *vdev, u32 id)
{
	struct vtpu_queue *queue;

	guard(rcu)();

	queue = xa_load(&vdev->queues, id);
	return queue && kref_get_unless_zero(&queue->ref) ? queue : NULL;
}

/* Gives a reference to one of the file's queues, or NULL. */
struct vtpu_queue *vtpu_queue_lookup(struct drm_file *file, u32 id)
{
	struct vtpu_queue *queue = vtpu_queue_find(to_vtpu_device(file->minor->dev), id);

	if (queue && (queue->owner_id != file->client_id ||
		      READ_ONCE(queue->ring.state) == VTPU_RING_DEAD)) {
		vtpu_queue_put(queue);
		return NULL;
	}
	return queue;
}

/* The error for a queue that is not there. An unplug destroys them under running ioctls. */
int vtpu_queue_missing(struct drm_file *file)
{
	return drm_dev_is_unplugged(file->minor->dev) ? -ENODEV : -ENOENT;
}

/* Visits everybody's queues, some of which may have been destroyed. */
void vtpu_queue_for_each(struct vtpu_device *vdev, void (*visit)(struct vtpu_queue *queue))
{
	unsigned long id;
	void *entry;

	xa_for_each(&vdev->queues, id, entry) {
		struct vtpu_queue *queue = vtpu_queue_find(vdev, id);

		if (queue) {
			visit(queue);
			vtpu_queue_put(queue);
		}
	}
}

/* Undoes as much of vtpu_queue_init() as was done. The chip does not know the queue. */
static void vtpu_queue_fini(struct vtpu_queue *queue)
{
	/* A submit that has seen the ring alive leaves first. */
	scoped_guard(mutex, &queue->submit_lock) {
		if (queue->sched)
			vtpu_sched_destroy(queue->sched);
		queue->sched = NULL;
	}

	if (queue->ring.status_bo)
		drm_vma_node_revoke(&queue->ring.status_bo->base.vma_node, queue->client->file);
	vtpu_ring_fini(queue);
}

static int vtpu_queue_init(struct vtpu_queue *queue)
{
	struct vtpu_device *vdev = queue->vdev;
	int ret;

	ret = vtpu_ring_init(queue);
	if (ret)
		return ret;

	ret = drm_vma_node_allow(&queue->ring.status_bo->base.vma_node, queue->client->file);
	if (ret)
		return ret;

	if (queue->fenced) {
		queue->sched = vtpu_sched_create(queue);
		if (!queue->sched)
			return -ENOMEM;
	}

	/* The ring counts as dead, and so eludes lookups, until its system takes it in. */
	ret = xa_alloc_cyclic_irq(&vdev->queues, &queue->id, queue,
				  XA_LIMIT(1, VTPU_HW_QUEUES - 1), &vdev->next_queue, GFP_KERNEL);
	if (ret < 0) {
		queue->id = 0;
		return ret;
	}

	return vtpu_system_add_queue(queue);
}

static int vtpu_queue_create(struct vtpu_client *client, struct drm_vtpu_queue_create *args)
{
	struct vtpu_queue *queue;
	int ret;

	lockdep_assert_held(&client->lock);

	if (client->queue_count == client->limits.queues)
		return vtpu_refuse(client, -EDQUOT, DRM_VTPU_LIMIT_QUEUES, client->limits.queues);

	queue = kzalloc(sizeof(*queue), GFP_KERNEL_ACCOUNT);
	if (!queue)
		return -ENOMEM;

	ret = vtpu_quota_take(client, VTPU_RESOURCE_QUEUES, 1);
	if (ret) {
		kfree(queue);
		return ret;
	}

	kref_init(&queue->ref);
	mutex_init(&queue->submit_lock);
	queue->vdev = client->vdev;
	queue->client = client;
	queue->owner_id = client->file->client_id;
	queue->user = client->user;
	queue->depth = args->depth ?: client->limits.queue_depth;
	queue->weight = vtpu_queue_weights[args->priority];
	queue->fenced = args->type == DRM_VTPU_QUEUE_FENCED;

	ret = vtpu_queue_init(queue);
	if (ret) {
		vtpu_queue_fini(queue);
		vtpu_queue_put(queue);
		return ret;
	}

	client->queue_count++;
	args->queue = queue->id;
	args->depth = queue->depth;
	args->status_offset = drm_vma_node_offset_addr(&queue->ring.status_bo->base.vma_node);
	args->status_size = queue->ring.status_bo->base.size;
	return 0;
}

static void vtpu_queue_destroy(struct vtpu_queue *queue)
{
	lockdep_assert_held(&queue->client->lock);

	vtpu_system_remove_queue(queue);
	vtpu_queue_fini(queue);
	queue->client->queue_count--;
	vtpu_queue_put(queue);
}

void vtpu_queue_destroy_all(struct vtpu_client *client)
{
	struct vtpu_queue *queue, *next;

	list_for_each_entry_safe(queue, next, &client->queues, link)
		vtpu_queue_destroy(queue);
}

int vtpu_queue_create_ioctl(struct drm_device *drm, void *data, struct drm_file *file)
{
	struct vtpu_client *client = file->driver_priv;
	struct drm_vtpu_queue_create *args = data;
	int ret;

	if (args->type > DRM_VTPU_QUEUE_FENCED || (args->depth && !is_power_of_2(args->depth)) ||
	    args->priority >= ARRAY_SIZE(vtpu_queue_weights))
		return -EINVAL;
	if (args->depth > client->limits.queue_depth)
		return vtpu_refuse(client, -EDQUOT, DRM_VTPU_LIMIT_QUEUE_DEPTH,
				   client->limits.queue_depth);
	if (args->priority == DRM_VTPU_PRIORITY_HIGH && !capable(CAP_SYS_NICE))
		return -EACCES;

	ret = vtpu_client_lock(client);
	if (ret)
		return ret;

	ret = vtpu_queue_create(client, args);
	vtpu_client_unlock(client);
	return ret;
}

int vtpu_queue_destroy_ioctl(struct drm_device *drm, void *data, struct drm_file *file)
{
	struct vtpu_client *client = file->driver_priv;
	struct drm_vtpu_queue_destroy *args = data;
	struct vtpu_queue *queue;
	int ret;

	if (args->pad)
		return -EINVAL;

	ret = vtpu_client_lock(client);
	if (ret)
		return ret;

	queue = vtpu_queue_lookup(file, args->queue);
	if (queue) {
		vtpu_queue_destroy(queue);
		vtpu_queue_put(queue);
	} else {
		ret = -ENOENT;
	}

	vtpu_client_unlock(client);
	return ret;
}
