// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * A queue's jobs on their way to the chip. vtpu_report.c takes them back.
 *
 * A job is written to its slot when it is submitted, and the chip reads it when the doorbell
 * rings. Holding a job back is therefore only a matter of not ringing yet.
 *
 * Next in the life of a launch: qemu-device/vtpu-pci.c.
 */

#include <linux/dma-fence.h>
#include <linux/dma-mapping.h>
#include <linux/slab.h>

#include "vtpu_client.h"
#include "vtpu_device.h"
#include "vtpu_gate.h"
#include "vtpu_gem.h"
#include "vtpu_queue.h"
#include "vtpu_report.h"
#include "vtpu_system.h"
#include "vtpu_trace.h"

#define VTPU_RING_SLOTS_SIZE (VTPU_HW_JOB_SLOTS * sizeof(struct vtpu_hw_job))

/* Drops the job's references, and leaves it empty. Callable from any context. */
void vtpu_job_fini(struct vtpu_job *job)
{
	if (job->gate) {
		vtpu_gate_open(job->gate);
		dma_fence_put(job->gate);
	}
	dma_fence_put(job->done);

	for (int i = 0; i < ARRAY_SIZE(job->awaited); i++)
		vtpu_queue_put(job->awaited[i]);

	*job = (struct vtpu_job) { };
}

static void vtpu_ring_post(struct vtpu_queue *queue)
{
	struct vtpu_ring *ring = &queue->ring;
	u64 posted = ring->posted;

	lockdep_assert_held(&ring->lock);

	if (ring->state != VTPU_RING_OPEN)
		return;

	while (posted < ring->released && !vtpu_queue_job_is_gated(queue, posted + 1))
		trace_vtpu_job_post(queue, ++posted);

	if (posted != ring->posted) {
		ring->posted = posted;
		vtpu_chip_write(queue->vdev, VTPU_REG_QUEUE_DOORBELL(queue->id), posted);
	}
}

static void vtpu_ring_post_work(struct work_struct *work)
{
	struct vtpu_queue *queue = container_of(work, struct vtpu_queue, ring.post_work);

	spin_lock_irq(&queue->ring.lock);
	vtpu_ring_post(queue);
	spin_unlock_irq(&queue->ring.lock);
}

/**
 * vtpu_ring_push() - Accept a job.
 * @queue: The queue, which has room.
 * @slot: The job as the chip reads it.
 * @job: Its references, which the ring takes over on success.
 *
 * Return: 0, or -ECANCELED if the ring is not open.
 */
int vtpu_ring_push(struct vtpu_queue *queue, const struct vtpu_hw_job *slot, struct vtpu_job *job)
{
	struct vtpu_ring *ring = &queue->ring;
	u64 seqno = ring->submitted + 1;

	lockdep_assert_held(&queue->submit_lock);

	spin_lock_irq(&ring->lock);
	if (ring->state != VTPU_RING_OPEN) {
		spin_unlock_irq(&ring->lock);
		return -ECANCELED;
	}

	ring->slots[seqno % VTPU_HW_JOB_SLOTS] = *slot;
	swap(*vtpu_queue_job(queue, seqno), *job);
	WRITE_ONCE(ring->submitted, seqno);
	atomic64_inc(&queue->vdev->stats.submitted);
	trace_vtpu_job_submit(queue, seqno);

	if (!queue->fenced) {
		ring->released = seqno;
		vtpu_ring_post(queue);
	}
	spin_unlock_irq(&ring->lock);
	return 0;
}

/* Rings again, for a chip that may have slept through a doorbell. */
void vtpu_ring_repost(struct vtpu_queue *queue)
{
	struct vtpu_ring *ring = &queue->ring;

	spin_lock_irq(&ring->lock);
	if (ring->state == VTPU_RING_OPEN && ring->epoch == vtpu_chip_epoch(queue->vdev))
		vtpu_chip_write(queue->vdev, VTPU_REG_QUEUE_DOORBELL(queue->id), ring->posted);
	spin_unlock_irq(&ring->lock);
}

/* Lets a fenced queue's job go to the chip, unless it has already been ended. */
void vtpu_ring_release(struct vtpu_queue *queue, u64 seqno)
{
	spin_lock_irq(&queue->ring.lock);
	queue->ring.released = max(queue->ring.released, seqno);
	vtpu_ring_post(queue);
	spin_unlock_irq(&queue->ring.lock);
}

/*
 * Has the chip interrupt as soon as an unfinished job ends. It keeps only the earliest request, so
 * a sleeper asks again each time that it is woken.
 */
void vtpu_ring_want(struct vtpu_queue *queue, u64 seqno)
{
	struct vtpu_ring *ring = &queue->ring;

	lockdep_assert_held(&ring->lock);

	if (queue->fenced || ring->state != VTPU_RING_OPEN ||
	    (ring->wanted > ring->completed && ring->wanted <= seqno))
		return;

	ring->wanted = seqno;
	vtpu_chip_write(queue->vdev, VTPU_REG_QUEUE_NOTIFY(queue->id), seqno);
}

/* @seqno has been submitted. */
void vtpu_ring_abort(struct vtpu_queue *queue, u64 seqno)
{
	const struct vtpu_hw_command command = {
		.opcode = VTPU_HW_CMD_ABORT_JOB,
		.id = queue->id,
		.abort.sequence = seqno,
	};
	struct vtpu_ring *ring = &queue->ring;
	u64 epoch = VTPU_EPOCH_NONE;

	scoped_guard(spinlock_irq, &ring->lock) {
		if (ring->state != VTPU_RING_OPEN || seqno <= ring->completed)
			return;

		trace_vtpu_job_abort(queue, seqno);

		/* A job that the chip has not seen goes there all the same, to keep its turn. */
		if (seqno > ring->posted) {
			ring->slots[seqno % VTPU_HW_JOB_SLOTS].flags |= VTPU_HW_JOB_CANCELLED;
			if (vtpu_queue_job_is_gated(queue, seqno))
				vtpu_gate_open(vtpu_queue_job(queue, seqno)->gate);
			return;
		}
		epoch = ring->epoch;
	}

	/* If this fails, the queue has left the chip, and that ends the job too. */
	vtpu_chip_command(queue->vdev, epoch, &command);
	vtpu_report_update(queue);
}

/* Return: 0, or -ESTALE if @call is not pending. */
int vtpu_ring_answer(struct vtpu_queue *queue, u64 call, u64 value)
{
	struct vtpu_hw_command command = {
		.opcode = VTPU_HW_CMD_ANSWER_CALL,
		.id = queue->id,
		.answer.value = value,
	};
	struct vtpu_ring *ring = &queue->ring;
	int ret;

	/* Otherwise the queue could be attached anew, and the chip's number name another call. */
	guard(mutex)(&vtpu_system_lock);

	scoped_guard(spinlock_irq, &ring->lock)
		command.answer.call = call == ring->calls ? ring->chip_call : 0;
	if (!command.answer.call)
		return -ESTALE;

	ret = vtpu_chip_command(queue->vdev, ring->epoch, &command);
	vtpu_report_update(queue);
	return ret ? -ESTALE : 0;
}

void vtpu_ring_set_state(struct vtpu_queue *queue, enum vtpu_ring_state state)
{
	lockdep_assert_held(&vtpu_system_lock);

	scoped_guard(spinlock_irq, &queue->ring.lock) {
		WRITE_ONCE(queue->ring.state, state);
		WRITE_ONCE(queue->ring.status->closed, state != VTPU_RING_OPEN);
	}
	wake_up_all(&queue->ring.wait);
}

/* Takes a queue that is not open off the chip, which then no longer uses its memory. */
void vtpu_ring_detach(struct vtpu_queue *queue)
{
	const struct vtpu_hw_command command = {
		.opcode = VTPU_HW_CMD_DESTROY_QUEUE,
		.id = queue->id,
	};

	lockdep_assert_held(&vtpu_system_lock);

	vtpu_chip_demand(queue->vdev, queue->ring.epoch, &command);
	scoped_guard(spinlock_irq, &queue->ring.lock)
		queue->ring.epoch = VTPU_EPOCH_NONE;
}

/**
 * vtpu_ring_attach() - Give the chip a queue afresh: its next job, and nothing of earlier ones.
 * @queue: The queue, which is not open and has no unfinished job.
 * @epoch: The epoch in which its context was created.
 *
 * Return: What vtpu_chip_command() does.
 */
int vtpu_ring_attach(struct vtpu_queue *queue, u64 epoch)
{
	struct vtpu_ring *ring = &queue->ring;
	const struct vtpu_hw_command command = {
		.opcode = VTPU_HW_CMD_CREATE_QUEUE,
		.id = queue->id,
		.queue = {
			.ring = ring->slots_dma,
			.status = ring->report_dma,
			.completed = ring->completed,
			.context = queue->client->id,
			.weight = queue->weight,
			.flags = queue->fenced ? VTPU_HW_QUEUE_FENCED : 0,
		},
	};
	int ret;

	vtpu_ring_detach(queue);

	ret = vtpu_chip_command(queue->vdev, epoch, &command);
	if (ret)
		return ret;

	spin_lock_irq(&ring->lock);
	ring->epoch = epoch;
	ring->busy_ns = READ_ONCE(ring->report->busy_ns);
	spin_unlock_irq(&ring->lock);
	return 0;
}

/* vtpu_ring_fini() must follow, even if this fails. */
int vtpu_ring_init(struct vtpu_queue *queue)
{
	const gfp_t gfp = GFP_KERNEL_ACCOUNT | __GFP_NOWARN;
	struct device *dev = queue->vdev->drm.dev;
	struct vtpu_ring *ring = &queue->ring;
	struct vtpu_bo *bo;

	spin_lock_init(&ring->lock);
	init_waitqueue_head(&ring->wait);
	INIT_WORK(&ring->post_work, vtpu_ring_post_work);

	ring->jobs = kvcalloc(queue->depth, sizeof(*ring->jobs), gfp);
	ring->slots = dma_alloc_coherent(dev, VTPU_RING_SLOTS_SIZE, &ring->slots_dma, gfp);
	ring->report = dma_alloc_coherent(dev, sizeof(*ring->report), &ring->report_dma, gfp);
	if (!ring->jobs || !ring->slots || !ring->report)
		return -ENOMEM;

	bo = vtpu_bo_create_status(queue->vdev, struct_size(ring->status, ends, queue->depth));
	if (IS_ERR(bo))
		return PTR_ERR(bo);

	ring->status_bo = bo;
	ring->status = bo->vaddr;
	return 0;
}

/* The ring is dead, detached and empty, so no gate can ask for a post any more. */
void vtpu_ring_fini(struct vtpu_queue *queue)
{
	struct device *dev = queue->vdev->drm.dev;
	struct vtpu_ring *ring = &queue->ring;

	cancel_work_sync(&ring->post_work);

	if (ring->status_bo)
		vtpu_bo_put(ring->status_bo);
	if (ring->report)
		dma_free_coherent(dev, sizeof(*ring->report), ring->report, ring->report_dma);
	if (ring->slots)
		dma_free_coherent(dev, VTPU_RING_SLOTS_SIZE, ring->slots, ring->slots_dma);
	kvfree(ring->jobs);
}
