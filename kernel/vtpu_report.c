// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * Turning what the chip reports about a queue into what userspace sees.
 *
 * Userspace never reads the chip's report itself, because a chip that is reset or unplugged
 * writes none, and its jobs must end all the same. Every job ends in vtpu_report_end_job().
 *
 * Next in the life of a launch: userspace/runtime/execution/outcome.c.
 */

#include <linux/dma-fence.h>

#include "vtpu_client.h"
#include "vtpu_device.h"
#include "vtpu_queue.h"
#include "vtpu_report.h"
#include "vtpu_system.h"
#include "vtpu_trace.h"

static const int vtpu_end_errors[] = {
	[DRM_VTPU_END_DONE] = 0,
	[DRM_VTPU_END_TRAPPED] = -EDOM,
	[DRM_VTPU_END_CANCELLED] = -ECANCELED,
	[DRM_VTPU_END_CLOSED] = -ESHUTDOWN,
	[DRM_VTPU_END_TIMED_OUT] = -ETIMEDOUT,
	[DRM_VTPU_END_FAULT] = -EFAULT,
	[DRM_VTPU_END_RESET] = -EIO,
	[DRM_VTPU_END_GONE] = -ENODEV,
	[DRM_VTPU_END_PEER_LOST] = -ENOLINK,
};

/* Ends the oldest unfinished job. */
static void vtpu_report_end_job(struct vtpu_queue *queue, struct drm_vtpu_job_end *end)
{
	struct vtpu_device *vdev = queue->vdev;
	struct vtpu_ring *ring = &queue->ring;
	int error = vtpu_end_errors[end->reason];
	u64 seqno = ring->completed + 1;
	struct vtpu_job *job = vtpu_queue_job(queue, seqno);

	lockdep_assert_held(&ring->lock);

	end->seqno = seqno;
	trace_vtpu_job_end(queue, end);
	atomic64_inc(error ? &vdev->stats.failed : &vdev->stats.completed);
	if (end->reason == DRM_VTPU_END_FAULT)
		atomic64_inc(&vdev->stats.faults);

	ring->status->ends[seqno & (queue->depth - 1)] = *end;
	/* Pairs with vtpu_queue_unfinished(). */
	smp_store_release(&ring->completed, seqno);
	/* Whoever sees the end in the status finds its record, and room for another job. */
	smp_store_release(&ring->status->completed, seqno);

	if (job->done) {
		if (error)
			dma_fence_set_error(job->done, error);
		dma_fence_signal(job->done);
	}
	vtpu_job_fini(job);
}

/* Fills in @end, but leaves its reason alone if the job only shared the fate of its context. */
static void vtpu_report_read_result(struct vtpu_queue *queue, struct drm_vtpu_job_end *end)
{
	const struct vtpu_ring *ring = &queue->ring;
	const struct vtpu_hw_job_result *result =
		&ring->report->results[(ring->completed + 1) % VTPU_HW_JOB_SLOTS];

	switch (result->end) {
	case VTPU_HW_END_DONE:
		*end = (struct drm_vtpu_job_end) { .reason = DRM_VTPU_END_DONE };
		break;
	case VTPU_HW_END_CANCELLED:
		*end = (struct drm_vtpu_job_end) { .reason = DRM_VTPU_END_CANCELLED };
		break;
	case VTPU_HW_END_TIMED_OUT:
		*end = (struct drm_vtpu_job_end) { .reason = DRM_VTPU_END_TIMED_OUT };
		break;
	case VTPU_HW_END_TRAPPED:
		*end = (struct drm_vtpu_job_end) {
			.reason = DRM_VTPU_END_TRAPPED,
			.code = result->code,
			.pc = result->pc,
			.values = { result->values[0], result->values[1] },
		};
		break;
	case VTPU_HW_END_FAULT:
		*end = (struct drm_vtpu_job_end) {
			.reason = DRM_VTPU_END_FAULT,
			.code = result->code,
			.pc = result->pc,
			.address = result->values[0],
		};
		break;
	}

	end->flags = result->flags & VTPU_HW_RESULT_STARTED ? DRM_VTPU_JOB_STARTED : 0;
	end->run_ns = result->run_ns;
}

/* Gives the last job whose result can be read. */
static u64 vtpu_report_completed(struct vtpu_ring *ring)
{
	u64 completed = READ_ONCE(ring->report->completed);

	dma_rmb();
	return min(completed, ring->posted);
}

static void vtpu_report_charge(struct vtpu_queue *queue)
{
	struct vtpu_ring *ring = &queue->ring;
	u64 busy_ns = READ_ONCE(ring->report->busy_ns);

	if (busy_ns > ring->busy_ns) {
		atomic64_add(busy_ns - ring->busy_ns, &queue->client->busy_ns);
		ring->busy_ns = busy_ns;
	}
}

static void vtpu_report_withdraw_call(struct vtpu_ring *ring)
{
	ring->chip_call = 0;
	WRITE_ONCE(ring->status->call, 0);
}

/* Returns whether there is a new host call. Jobs up to @completed have none. */
static bool vtpu_report_update_call(struct vtpu_queue *queue, u64 completed)
{
	struct vtpu_ring *ring = &queue->ring;
	const struct vtpu_hw_queue_status *report = ring->report;
	struct drm_vtpu_queue_status *status = ring->status;
	u64 call = READ_ONCE(report->call);

	dma_rmb();
	if (READ_ONCE(report->call_sequence) <= completed)
		call = 0;
	if (call == ring->chip_call)
		return false;

	vtpu_report_withdraw_call(ring);
	if (!call)
		return false;

	/* Nobody may take the new fields for the old call's. */
	smp_wmb();
	status->call_seqno = report->call_sequence;
	status->call_command = report->call_command;
	status->call_args[0] = report->call_arguments[0];
	status->call_args[1] = report->call_arguments[1];

	/* If the job was aborted meanwhile, those may be another call's, which has its event. */
	dma_rmb();
	if (READ_ONCE(report->call) != call)
		return false;

	trace_vtpu_job_host_call(queue, status->call_seqno);
	ring->chip_call = call;
	/* Whoever sees the number finds the fields. */
	smp_store_release(&status->call, ++ring->calls);
	return true;
}

static u64 vtpu_report_waiting(struct vtpu_queue *queue)
{
	static const u32 kinds[] = {
		[VTPU_HW_WAIT_NOTHING] = DRM_VTPU_WAITS_NOTHING,
		[VTPU_HW_WAIT_QUEUE] = DRM_VTPU_WAITS_QUEUE,
		[VTPU_HW_WAIT_BARRIER] = DRM_VTPU_WAITS_BARRIER,
		[VTPU_HW_WAIT_HOST] = DRM_VTPU_WAITS_HOST,
		[VTPU_HW_WAIT_PEER] = DRM_VTPU_WAITS_PEER,
		[VTPU_HW_WAIT_LINK] = DRM_VTPU_WAITS_LINK,
	};
	struct vtpu_ring *ring = &queue->ring;
	u32 wait = READ_ONCE(ring->report->wait);
	u64 detail = VTPU_HW_WAIT_DETAIL(wait);

	if (ring->completed == ring->submitted || VTPU_HW_WAIT_KIND(wait) >= ARRAY_SIZE(kinds))
		return DRM_VTPU_WAITS_NOTHING;

	if (vtpu_queue_job_is_gated(queue, ring->completed + 1))
		return DRM_VTPU_WAITS_SYNCOBJ;

	if (VTPU_HW_WAIT_KIND(wait) == VTPU_HW_WAIT_LINK)
		detail = VTPU_HW_WAIT_LINK_MEMBER(detail);

	return kinds[VTPU_HW_WAIT_KIND(wait)] | detail << 32;
}

static void vtpu_report_wake(struct vtpu_queue *queue)
{
	wake_up_all(&queue->ring.wait);
	vtpu_client_notify(queue->client);
}

static void vtpu_report_update_locked(struct vtpu_queue *queue)
{
	struct vtpu_ring *ring = &queue->ring;
	u64 completed = vtpu_report_completed(ring);
	bool news = vtpu_report_update_call(queue, completed);

	vtpu_report_charge(queue);

	while (ring->completed < completed) {
		struct drm_vtpu_job_end end = { };

		vtpu_report_read_result(queue, &end);

		/* Whoever learns of an end that closes the system must find it closed. */
		if (end.reason != DRM_VTPU_END_DONE && end.reason != DRM_VTPU_END_TRAPPED &&
		    end.reason != DRM_VTPU_END_CANCELLED) {
			vtpu_monitor_inspect(queue->vdev);
			break;
		}

		vtpu_report_end_job(queue, &end);
		news = true;
	}

	WRITE_ONCE(ring->status->waiting, vtpu_report_waiting(queue));
	if (news)
		vtpu_report_wake(queue);
}

/* Brings the queue's status up to date. Callable from any context, at any time. */
void vtpu_report_update(struct vtpu_queue *queue)
{
	unsigned long flags;

	spin_lock_irqsave(&queue->ring.lock, flags);
	if (queue->ring.state == VTPU_RING_OPEN)
		vtpu_report_update_locked(queue);
	spin_unlock_irqrestore(&queue->ring.lock, flags);
}

static void vtpu_report_end_all_locked(struct vtpu_queue *queue,
				       const struct drm_vtpu_job_end *fate)
{
	struct vtpu_ring *ring = &queue->ring;
	u64 completed = vtpu_report_completed(ring);

	vtpu_report_withdraw_call(ring);
	WRITE_ONCE(ring->status->waiting, DRM_VTPU_WAITS_NOTHING);
	ring->released = ring->submitted;
	ring->posted = ring->submitted;

	while (ring->completed < ring->submitted) {
		struct drm_vtpu_job_end end = *fate;

		if (ring->completed < completed)
			vtpu_report_read_result(queue, &end);
		else if (ring->completed < READ_ONCE(ring->report->started))
			end.flags = DRM_VTPU_JOB_STARTED;

		vtpu_report_end_job(queue, &end);
	}
	vtpu_report_wake(queue);
}

/**
 * vtpu_report_end_all() - End every job of a queue.
 * @queue: The queue. It is not open, and the chip no longer runs it.
 * @fate: The reason, code and member for each job that did not come to an end of its own.
 */
void vtpu_report_end_all(struct vtpu_queue *queue, const struct drm_vtpu_job_end *fate)
{
	lockdep_assert_held(&vtpu_system_lock);

	spin_lock_irq(&queue->ring.lock);
	vtpu_report_charge(queue);
	if (vtpu_queue_unfinished(queue))
		vtpu_report_end_all_locked(queue, fate);
	spin_unlock_irq(&queue->ring.lock);
}
