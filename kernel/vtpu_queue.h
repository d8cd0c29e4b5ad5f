/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Queues: their creation, their lookup and their end. */
#ifndef __VTPU_QUEUE_H__
#define __VTPU_QUEUE_H__

#include <linux/cleanup.h>
#include <linux/dma-fence.h>
#include <linux/kref.h>
#include <linux/mutex.h>

#include "vtpu_ring.h"

#define VTPU_MAX_QUEUES 64

struct drm_device;
struct drm_file;
struct vtpu_client;
struct vtpu_device;
struct vtpu_sched;

/**
 * struct vtpu_queue - A queue.
 *
 * Destroying it releases all that it owns. A reference keeps only this structure and the
 * queue's number, so that the number cannot name another queue while anything still uses it.
 */
struct vtpu_queue {
	/** @ref: Held by the client, by jobs that wait for this queue, and by lookups. */
	struct kref ref;

	/** @rcu: Lookups take no lock. */
	struct rcu_head rcu;

	/** @vdev: The device. */
	struct vtpu_device *vdev;

	/** @client: The owner. Valid until the queue is destroyed. */
	struct vtpu_client *client;

	/** @owner_id: &drm_file.client_id of the owner, which is never used again. */
	u64 owner_id;

	/** @user: The account that is charged for @id, for as long as the number is taken. */
	u32 user;

	/** @link: In &vtpu_client.queues. */
	struct list_head link;

	/** @id: The queue's number, for the chip and for userspace. */
	u32 id;

	/** @depth: Most unfinished jobs. */
	u32 depth;

	/** @weight: Its share of contended cores. */
	u32 weight;

	/** @fenced: Its jobs signal fences. */
	bool fenced;

	/** @submit_lock: Keeps fences in the order of their jobs. Protects @sched. */
	struct mutex submit_lock;

	/** @sched: A fenced queue's scheduler, until the queue is destroyed. */
	struct vtpu_sched *sched;

	/** @ring: Its jobs. */
	struct vtpu_ring ring;
};

/* Only an unfinished job is there, and only under &vtpu_ring.lock. */
static inline struct vtpu_job *vtpu_queue_job(struct vtpu_queue *queue, u64 seqno)
{
	return &queue->ring.jobs[seqno & (queue->depth - 1)];
}

static inline bool vtpu_queue_job_is_gated(struct vtpu_queue *queue, u64 seqno)
{
	struct dma_fence *gate = vtpu_queue_job(queue, seqno)->gate;

	return gate && !dma_fence_is_signaled(gate);
}

static inline u64 vtpu_queue_unfinished(struct vtpu_queue *queue)
{
	/* Read first, so that the difference is never negative. */
	u64 completed = smp_load_acquire(&queue->ring.completed);

	return READ_ONCE(queue->ring.submitted) - completed;
}

struct vtpu_queue *vtpu_queue_find(struct vtpu_device *vdev, u32 id);
struct vtpu_queue *vtpu_queue_lookup(struct drm_file *file, u32 id);
int vtpu_queue_missing(struct drm_file *file);
void vtpu_queue_put(struct vtpu_queue *queue);

DEFINE_FREE(vtpu_queue_put, struct vtpu_queue *, vtpu_queue_put(_T))

void vtpu_queue_for_each(struct vtpu_device *vdev, void (*visit)(struct vtpu_queue *queue));
void vtpu_queue_destroy_all(struct vtpu_client *client);

int vtpu_queue_create_ioctl(struct drm_device *drm, void *data, struct drm_file *file);
int vtpu_queue_destroy_ioctl(struct drm_device *drm, void *data, struct drm_file *file);

#endif
