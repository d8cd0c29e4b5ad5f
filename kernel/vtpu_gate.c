// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * A fence that stands for all of a job's in-fences, and that can be opened early.
 *
 * drm_sched cannot drop a job that waits for a fence: the job, and all behind it, would linger
 * until some other device got round to signalling. So it is given a gate, which an abort or a
 * close opens at once. Long-running queues use the same gates without drm_sched.
 */

#include <linux/dma-fence.h>
#include <linux/slab.h>
#include <linux/workqueue.h>

#include "vtpu_compat.h"
#include "vtpu_drv.h"
#include "vtpu_gate.h"

/**
 * struct vtpu_gate_input - One fence that a gate waits for.
 */
struct vtpu_gate_input {
	/** @cb: Its callback. */
	struct dma_fence_cb cb;

	/** @gate: The gate. */
	struct vtpu_gate *gate;

	/** @fence: A reference, until vtpu_gate_open(). */
	struct dma_fence *fence;
};

/**
 * struct vtpu_gate - A gate. It never leaves the driver, and never outlives its queue.
 */
struct vtpu_gate {
	/** @base: The fence. First, because dma_fence_free() frees the gate. */
	struct dma_fence base;

	/** @lock: The fence's lock. */
	spinlock_t lock;

	/** @work: Queued when the gate opens, unless NULL. */
	struct work_struct *work;

	/** @pending: Inputs that have not signalled. */
	atomic_t pending;

	/** @count: Elements of @inputs. */
	u32 count;

	/** @inputs: What it waits for. */
	struct vtpu_gate_input inputs[] __counted_by(count);
};

static const char *vtpu_gate_name(struct dma_fence *fence)
{
	return "vtpu-gate";
}

static const struct dma_fence_ops vtpu_gate_ops = {
	.get_driver_name = vtpu_gate_name,
	.get_timeline_name = vtpu_gate_name,
};

/* This can run under any queue's lock, so it takes none. */
static void vtpu_gate_signal(struct vtpu_gate *gate)
{
	if (!dma_fence_check_and_signal(&gate->base) && gate->work)
		queue_work(vtpu_wq, gate->work);
}

static void vtpu_gate_input_signalled(struct dma_fence *fence, struct dma_fence_cb *cb)
{
	struct vtpu_gate *gate = container_of(cb, struct vtpu_gate_input, cb)->gate;

	if (atomic_dec_and_test(&gate->pending))
		vtpu_gate_signal(gate);
}

/**
 * vtpu_gate_create() - Make a gate.
 * @fences: What it waits for. It takes references of its own.
 * @count: How many, not 0.
 * @work: What to queue when it opens, or NULL.
 *
 * Return: The gate, which needs vtpu_gate_open() before its last put, or NULL.
 */
struct dma_fence *vtpu_gate_create(struct dma_fence **fences, u32 count, struct work_struct *work)
{
	struct vtpu_gate *gate = kzalloc(struct_size(gate, inputs, count), GFP_KERNEL_ACCOUNT);

	if (!gate)
		return NULL;

	spin_lock_init(&gate->lock);
	dma_fence_init(&gate->base, &vtpu_gate_ops, &gate->lock, dma_fence_context_alloc(1), 1);
	gate->work = work;
	gate->count = count;
	atomic_set(&gate->pending, count);

	for (u32 i = 0; i < count; i++) {
		struct vtpu_gate_input *input = &gate->inputs[i];

		input->gate = gate;
		input->fence = dma_fence_get(fences[i]);
		if (dma_fence_add_callback(input->fence, &input->cb, vtpu_gate_input_signalled))
			vtpu_gate_input_signalled(input->fence, &input->cb);
	}
	return &gate->base;
}

/*
 * Stops waiting. Afterwards no input's callback runs or is still running. Calls for one gate
 * do not overlap, and may come from any context.
 */
void vtpu_gate_open(struct dma_fence *fence)
{
	struct vtpu_gate *gate = container_of(fence, struct vtpu_gate, base);

	for (u32 i = 0; i < gate->count && gate->inputs[i].fence; i++) {
		struct vtpu_gate_input *input = &gate->inputs[i];

		dma_fence_remove_callback(input->fence, &input->cb);
		dma_fence_put(input->fence);
		input->fence = NULL;
	}
	vtpu_gate_signal(gate);
}
