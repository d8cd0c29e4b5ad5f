// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * The submit ioctl.
 *
 * It validates and allocates, then pushes the job to its ring, after which nothing fails. A job
 * with no syncobjs on a long-running queue allocates nothing and reaches the chip from here.
 *
 * Next in the life of a launch: kernel/vtpu_ring.c.
 */

#include <linux/slab.h>
#include <linux/uaccess.h>

#include <drm/drm_file.h>
#include <drm/drm_syncobj.h>

#include "vtpu_client.h"
#include "vtpu_device.h"
#include "vtpu_gate.h"
#include "vtpu_queue.h"
#include "vtpu_relay.h"
#include "vtpu_sched.h"
#include "vtpu_submit.h"
#include "vtpu_wait.h"

/**
 * struct vtpu_out_sync - A syncobj that gets the job's fence.
 */
struct vtpu_out_sync {
	/** @syncobj: A reference. */
	struct drm_syncobj *syncobj;

	/** @relay: What will stand for the fence there. */
	struct vtpu_relay *relay;

	/** @point: The point on the timeline. */
	u64 point;
};

/**
 * struct vtpu_submit - One call. vtpu_submit_fini() releases whatever is still here.
 */
struct vtpu_submit {
	/** @file: The caller. */
	struct drm_file *file;

	/** @args: Its arguments. */
	struct drm_vtpu_submit *args;

	/** @queue: The queue. */
	struct vtpu_queue *queue;

	/** @slot: The job as the chip reads it. */
	struct vtpu_hw_job slot;

	/** @job: The job's references. */
	struct vtpu_job job;

	/** @in_fences: References to the in-fences that have not signalled. */
	struct dma_fence **in_fences;

	/** @in_count: How many there are. */
	u32 in_count;

	/** @out_syncs: One for each of &drm_vtpu_submit.out_syncs. */
	struct vtpu_out_sync *out_syncs;
};

static int vtpu_array_read(const struct drm_vtpu_array *array, u32 index, void *element,
			   size_t size)
{
	if (array->stride < size)
		return -EINVAL;
	if (array->stride > PAGE_SIZE)
		return -E2BIG;

	return copy_struct_from_user(element, size,
				     u64_to_user_ptr(array->pointer + (u64)index * array->stride),
				     array->stride);
}

static int vtpu_array_read_sync(const struct drm_vtpu_array *array, u32 index,
				struct drm_vtpu_sync *sync)
{
	return vtpu_array_read(array, index, sync, sizeof(*sync)) ?: sync->pad ? -EINVAL : 0;
}

static int vtpu_submit_check(struct vtpu_submit *submit)
{
	struct vtpu_client *client = submit->file->driver_priv;
	const struct drm_vtpu_limits *limits = &client->limits;
	const struct drm_vtpu_submit *args = submit->args;
	bool fenced = submit->queue->fenced;

	if (args->flags)
		return -EINVAL;

	/* A fence must not depend on a job that may run for ever. */
	if (fenced ? args->waits.count : args->out_syncs.count || args->time_limit_ms)
		return -EINVAL;

	if (args->waits.count > limits->job_waits)
		return vtpu_refuse(client, -EDQUOT, DRM_VTPU_LIMIT_JOB_WAITS, limits->job_waits);
	if (max(args->in_syncs.count, args->out_syncs.count) > limits->job_syncs)
		return vtpu_refuse(client, -EDQUOT, DRM_VTPU_LIMIT_JOB_SYNCS, limits->job_syncs);
	if (args->time_limit_ms > limits->time_limit_ms)
		return vtpu_refuse(client, -EDQUOT, DRM_VTPU_LIMIT_TIME_LIMIT_MS,
				   limits->time_limit_ms);

	submit->slot = (struct vtpu_hw_job) {
		.code = args->code,
		.argument = args->argument,
		.time_limit_ms = fenced ? args->time_limit_ms ?: limits->time_limit_ms : 0,
		/* The driver knows who sleeps for a job, but not who waits for its fence. */
		.flags = VTPU_HW_JOB_NOTIFY | (fenced ? 0 : VTPU_HW_JOB_LAZY),
		.cores = min(args->cores, client->vdev->info.cores),
	};
	return 0;
}

static int vtpu_submit_add_wait(struct vtpu_submit *submit, const struct drm_vtpu_job_id *id)
{
	struct vtpu_queue *other __free(vtpu_queue_put) =
		vtpu_queue_lookup(submit->file, id->queue);
	struct vtpu_hw_job *slot = &submit->slot;
	int ret;

	ret = vtpu_job_id_check(submit->file, other, id);
	if (ret)
		return ret;

	if (other == submit->queue || id->seqno <= READ_ONCE(other->ring.completed))
		return 0;

	slot->wait_queue[slot->wait_count] = other->id;
	slot->wait_sequence[slot->wait_count] = id->seqno;
	submit->job.awaited[slot->wait_count++] = no_free_ptr(other);
	return 0;
}

static int vtpu_submit_read_waits(struct vtpu_submit *submit)
{
	const struct drm_vtpu_array *array = &submit->args->waits;
	int ret = 0;

	for (u32 i = 0; i < array->count && !ret; i++) {
		struct drm_vtpu_job_id id;

		ret = vtpu_array_read(array, i, &id, sizeof(id)) ?:
		      vtpu_submit_add_wait(submit, &id);
	}
	return ret;
}

static int vtpu_submit_read_in_syncs(struct vtpu_submit *submit)
{
	const struct drm_vtpu_array *array = &submit->args->in_syncs;

	if (!array->count)
		return 0;

	submit->in_fences = kcalloc(array->count, sizeof(*submit->in_fences), GFP_KERNEL);
	if (!submit->in_fences)
		return -ENOMEM;

	for (u32 i = 0; i < array->count; i++) {
		struct drm_vtpu_sync sync;
		struct dma_fence *fence;
		int ret;

		ret = vtpu_array_read_sync(array, i, &sync) ?:
		      drm_syncobj_find_fence(submit->file, sync.handle, sync.point, 0, &fence);
		if (ret)
			return ret;

		if (dma_fence_is_signaled(fence))
			dma_fence_put(fence);
		else
			submit->in_fences[submit->in_count++] = fence;
	}
	return 0;
}

static int vtpu_submit_read_out_syncs(struct vtpu_submit *submit)
{
	const struct drm_vtpu_array *array = &submit->args->out_syncs;

	if (!array->count)
		return 0;

	submit->out_syncs = kcalloc(array->count, sizeof(*submit->out_syncs), GFP_KERNEL);
	if (!submit->out_syncs)
		return -ENOMEM;

	for (u32 i = 0; i < array->count; i++) {
		struct vtpu_out_sync *out = &submit->out_syncs[i];
		struct drm_vtpu_sync sync;
		int ret;

		ret = vtpu_array_read_sync(array, i, &sync);
		if (ret)
			return ret;

		out->syncobj = drm_syncobj_find(submit->file, sync.handle);
		if (!out->syncobj)
			return -ENOENT;

		out->point = sync.point;
		out->relay = vtpu_relay_create(out->point);
		if (!out->relay)
			return -ENOMEM;
	}
	return 0;
}

static void vtpu_submit_install_fence(struct vtpu_submit *submit, struct dma_fence *fence)
{
	for (u32 i = 0; i < submit->args->out_syncs.count; i++) {
		struct vtpu_out_sync *out = &submit->out_syncs[i];

		vtpu_relay_install(no_free_ptr(out->relay), fence, out->syncobj, out->point);
	}
}

static bool vtpu_submit_can_proceed(struct vtpu_queue *queue, const void *unused)
{
	return READ_ONCE(queue->ring.state) != VTPU_RING_OPEN ||
	       vtpu_queue_unfinished(queue) < queue->depth;
}

/* Takes &vtpu_queue.submit_lock once there is room. Nobody sleeps for room while holding it. */
static int vtpu_submit_lock(struct vtpu_queue *queue, s64 deadline_ns)
{
	for (;;) {
		int ret = vtpu_wait_until(queue, vtpu_submit_can_proceed, NULL, deadline_ns);

		if (ret)
			return ret == -ETIME ? -EBUSY : ret;

		mutex_lock(&queue->submit_lock);
		if (READ_ONCE(queue->ring.state) != VTPU_RING_OPEN)
			ret = -ECANCELED;
		else if (vtpu_queue_unfinished(queue) < queue->depth)
			return 0;
		mutex_unlock(&queue->submit_lock);

		if (ret)
			return ret;
	}
}

static int vtpu_submit_push(struct vtpu_submit *submit)
{
	struct vtpu_queue *queue = submit->queue;
	struct vtpu_sched_job *sched_job = NULL;
	u64 seqno = queue->ring.submitted + 1;
	int ret;

	lockdep_assert_held(&queue->submit_lock);

	if (submit->in_count) {
		submit->job.gate = vtpu_gate_create(submit->in_fences, submit->in_count,
						    queue->fenced ? NULL : &queue->ring.post_work);
		if (!submit->job.gate)
			return -ENOMEM;
	}

	if (queue->fenced) {
		sched_job = vtpu_sched_job_create(queue->sched, &submit->job, seqno);
		if (!sched_job)
			return -ENOMEM;
	}

	ret = vtpu_ring_push(queue, &submit->slot, &submit->job);
	if (ret) {
		if (sched_job)
			vtpu_sched_job_discard(sched_job);
		return ret;
	}

	/* The job exists now, and nothing may fail. */
	if (sched_job) {
		struct dma_fence *finished = vtpu_sched_job_push(sched_job);

		vtpu_submit_install_fence(submit, finished);
		dma_fence_put(finished);
	}
	submit->args->seqno = seqno;
	return 0;
}

static void vtpu_submit_fini(struct vtpu_submit *submit)
{
	for (u32 i = 0; submit->out_syncs && i < submit->args->out_syncs.count; i++) {
		if (submit->out_syncs[i].syncobj)
			drm_syncobj_put(submit->out_syncs[i].syncobj);
		vtpu_relay_discard(submit->out_syncs[i].relay);
	}
	kfree(submit->out_syncs);

	for (u32 i = 0; i < submit->in_count; i++)
		dma_fence_put(submit->in_fences[i]);
	kfree(submit->in_fences);

	vtpu_job_fini(&submit->job);
	vtpu_queue_put(submit->queue);
}

int vtpu_submit_ioctl(struct drm_device *drm, void *data, struct drm_file *file)
{
	struct vtpu_submit submit = { .file = file, .args = data };
	int ret;

	submit.queue = vtpu_queue_lookup(file, submit.args->queue);
	if (!submit.queue)
		return vtpu_queue_missing(file);

	ret = vtpu_submit_check(&submit) ?:
	      vtpu_submit_read_waits(&submit) ?:
	      vtpu_submit_read_in_syncs(&submit) ?:
	      vtpu_submit_read_out_syncs(&submit) ?:
	      vtpu_submit_lock(submit.queue, submit.args->deadline_ns);
	if (!ret) {
		ret = vtpu_submit_push(&submit);
		/* A refused job's gate must be gone before the queue can be destroyed. */
		vtpu_job_fini(&submit.job);
		mutex_unlock(&submit.queue->submit_lock);
	}

	if (ret == -ECANCELED && READ_ONCE(submit.queue->ring.state) == VTPU_RING_DEAD)
		ret = vtpu_queue_missing(file);

	vtpu_submit_fini(&submit);
	return ret;
}
