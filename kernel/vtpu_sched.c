// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * Fenced queues: their drm_sched, and the fences that their jobs signal.
 *
 * The chip does the time-slicing, so each queue has a scheduler with one entity. That has no
 * timeout, which would count time spent behind other queues. A job's fence signals in bounded
 * time all the same: the chip enforces its time limit, and a chip that hangs is reset.
 *
 * No job is ever killed inside drm_sched. One that the driver has ended has an open gate and a
 * signalled fence, so it runs through the scheduler at once, in order, and is freed as usual.
 */

#include <linux/module.h>
#include <linux/slab.h>
#include <linux/wait_bit.h>

#include "vtpu_compat.h"
#include "vtpu_device.h"
#include "vtpu_drv.h"
#include "vtpu_queue.h"
#include "vtpu_sched.h"

/**
 * struct vtpu_sched - A fenced queue's scheduler.
 *
 * drm_sched's fence reads its name through @base, and holds our fence as its parent. So each of
 * our fences keeps this structure, and it keeps the module.
 */
struct vtpu_sched {
	/** @base: The scheduler. */
	struct drm_gpu_scheduler base;

	/** @entity: Its only entity. */
	struct drm_sched_entity entity;

	/** @queue: The queue. Valid until vtpu_sched_destroy(). */
	struct vtpu_queue *queue;

	/** @jobs: Jobs that have been created and not freed. */
	atomic_t jobs;

	/** @ref: Held by the queue and by each fence. */
	struct kref ref;

	/** @fence_lock: The fences' lock. */
	spinlock_t fence_lock;

	/** @fence_context: Their context. */
	u64 fence_context;

	/** @free_work: Drops the module, whose exit waits for this to return. */
	struct work_struct free_work;
};

/**
 * struct vtpu_fence - Signalled when a job has ended.
 */
struct vtpu_fence {
	/** @base: The fence. Its sequence number is the job's. */
	struct dma_fence base;

	/** @sched: The scheduler. */
	struct vtpu_sched *sched;
};

/**
 * struct vtpu_sched_job - A job, as drm_sched sees it.
 */
struct vtpu_sched_job {
	/** @base: The job. */
	struct drm_sched_job base;

	/** @done: A reference to its fence. */
	struct vtpu_fence *done;
};

static void vtpu_sched_free_work(struct work_struct *work)
{
	kfree(container_of(work, struct vtpu_sched, free_work));
	module_put(THIS_MODULE);
}

static void vtpu_sched_release(struct kref *ref)
{
	queue_work(vtpu_wq, &container_of(ref, struct vtpu_sched, ref)->free_work);
}

static const char *vtpu_fence_name(struct dma_fence *fence)
{
	return "vtpu";
}

static void vtpu_fence_release(struct dma_fence *base)
{
	struct vtpu_fence *fence = container_of(base, struct vtpu_fence, base);
	struct vtpu_sched *sched = fence->sched;

	kfree_rcu(fence, base.rcu);
	kref_put(&sched->ref, vtpu_sched_release);
}

static const struct dma_fence_ops vtpu_fence_ops = {
	.get_driver_name = vtpu_fence_name,
	.get_timeline_name = vtpu_fence_name,
	.release = vtpu_fence_release,
	VTPU_COMPAT_SEQNO64
};

static struct dma_fence *vtpu_sched_run_job(struct drm_sched_job *base)
{
	struct vtpu_fence *done = container_of(base, struct vtpu_sched_job, base)->done;

	vtpu_ring_release(done->sched->queue, done->base.seqno);
	return dma_fence_get(&done->base);
}

/* Frees a job that was never pushed, or that drm_sched has finished with. */
void vtpu_sched_job_discard(struct vtpu_sched_job *job)
{
	struct vtpu_sched *sched = job->done->sched;

	drm_sched_job_cleanup(&job->base);
	dma_fence_put(&job->done->base);
	kfree(job);

	if (atomic_dec_and_test(&sched->jobs))
		wake_up_var(&sched->jobs);
}

static void vtpu_sched_free_job(struct drm_sched_job *base)
{
	vtpu_sched_job_discard(container_of(base, struct vtpu_sched_job, base));
}

static const struct drm_sched_backend_ops vtpu_sched_ops = {
	.run_job = vtpu_sched_run_job,
	.free_job = vtpu_sched_free_job,
};

/**
 * vtpu_sched_job_create() - Allocate all that a fenced job needs.
 * @sched: The queue's scheduler.
 * @job: The job. Its gate is used, and it gets its fence.
 * @seqno: The number that it will have.
 *
 * Return: What must be pushed or discarded before &vtpu_queue.submit_lock is dropped, or NULL.
 */
struct vtpu_sched_job *vtpu_sched_job_create(struct vtpu_sched *sched, struct vtpu_job *job,
					     u64 seqno)
{
	struct vtpu_sched_job *new = kzalloc(sizeof(*new), GFP_KERNEL_ACCOUNT);
	struct vtpu_fence *done = kzalloc(sizeof(*done), GFP_KERNEL_ACCOUNT);

	if (!new || !done ||
	    vtpu_compat_sched_job_init(&new->base, &sched->entity, sched->queue->owner_id)) {
		kfree(done);
		kfree(new);
		return NULL;
	}

	kref_get(&sched->ref);
	done->sched = sched;
	dma_fence_init64(&done->base, &vtpu_fence_ops, &sched->fence_lock, sched->fence_context,
			 seqno);
	new->done = done;
	atomic_inc(&sched->jobs);

	if (drm_sched_job_add_dependency(&new->base, dma_fence_get(job->gate))) {
		vtpu_sched_job_discard(new);
		return NULL;
	}

	job->done = dma_fence_get(&done->base);
	return new;
}

/* Hands the job to drm_sched, and gives a reference to the fence that syncobjs are to follow. */
struct dma_fence *vtpu_sched_job_push(struct vtpu_sched_job *job)
{
	struct dma_fence *finished;

	drm_sched_job_arm(&job->base);
	finished = dma_fence_get(&job->base.s_fence->finished);
	drm_sched_entity_push_job(&job->base);
	return finished;
}

struct vtpu_sched *vtpu_sched_create(struct vtpu_queue *queue)
{
	struct vtpu_sched *sched = kzalloc(sizeof(*sched), GFP_KERNEL_ACCOUNT);
	struct drm_gpu_scheduler *list;

	if (!sched)
		return NULL;

	list = &sched->base;
	if (vtpu_compat_sched_init(&sched->base, &vtpu_sched_ops, vtpu_sched_wq, queue->depth,
				   queue->vdev->drm.dev))
		goto err_free;

	if (drm_sched_entity_init(&sched->entity, DRM_SCHED_PRIORITY_KERNEL, &list, 1, NULL))
		goto err_fini;

	sched->queue = queue;
	kref_init(&sched->ref);
	spin_lock_init(&sched->fence_lock);
	sched->fence_context = dma_fence_context_alloc(1);
	INIT_WORK(&sched->free_work, vtpu_sched_free_work);
	__module_get(THIS_MODULE);
	return sched;

err_fini:
	drm_sched_fini(&sched->base);
err_free:
	kfree(sched);
	return NULL;
}

/* All of the queue's jobs have ended, so this waits only for the scheduler's own work. */
void vtpu_sched_destroy(struct vtpu_sched *sched)
{
	wait_var_event(&sched->jobs, !atomic_read(&sched->jobs));

	drm_sched_entity_fini(&sched->entity);
	drm_sched_fini(&sched->base);
	kref_put(&sched->ref, vtpu_sched_release);
}
