/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* A queue's jobs, on their way to the chip. */
#ifndef __VTPU_RING_H__
#define __VTPU_RING_H__

#include <linux/spinlock.h>
#include <linux/wait.h>
#include <linux/workqueue.h>

#include <drm/vtpu_accel.h>
#include <vtpu/hw.h>

struct dma_fence;
struct vtpu_bo;
struct vtpu_queue;

enum vtpu_ring_state {
	/* Not yet part of its client, or destroyed. Nothing may use its memory. */
	VTPU_RING_DEAD,
	/* It takes no job, and only vtpu_report_end_all() ends those that it has. */
	VTPU_RING_CLOSED,
	VTPU_RING_OPEN,
};

/**
 * struct vtpu_job - The references that an unfinished job holds. Any may be NULL.
 */
struct vtpu_job {
	/** @gate: What keeps it from the chip; see vtpu_gate.c. */
	struct dma_fence *gate;

	/** @done: On a fenced queue, what its end signals. */
	struct dma_fence *done;

	/** @awaited: The queues that it waits for on the chip. */
	struct vtpu_queue *awaited[VTPU_HW_JOB_WAITS];
};

/**
 * struct vtpu_ring - A queue's jobs.
 *
 * A job's number passes four marks: completed <= posted <= released <= submitted.
 */
struct vtpu_ring {
	/** @lock: Protects what follows, unless noted. The marks may be read without it. */
	spinlock_t lock;

	/** @state: Changed under vtpu_system_lock too. */
	enum vtpu_ring_state state;

	/** @epoch: The epoch in which the chip was given the queue. Changed likewise. */
	u64 epoch;

	/** @submitted: The last job that was accepted. */
	u64 submitted;

	/** @released: The last that drm_sched, if the queue has one, has let through. */
	u64 released;

	/** @posted: The last that the doorbell has announced. */
	u64 posted;

	/** @completed: The last that has ended. */
	u64 completed;

	/** @wanted: The last job at whose end the chip was asked to interrupt at once. */
	u64 wanted;

	/** @polls_to_skip: Waits that are to sleep at once, since a poll has been in vain. */
	u32 polls_to_skip;

	/** @jobs: The unfinished jobs, by their number modulo the depth. */
	struct vtpu_job *jobs;

	/** @slots: The jobs as the chip reads them. */
	struct vtpu_hw_job *slots;

	/** @slots_dma: Where it reads them. */
	dma_addr_t slots_dma;

	/** @report: What the chip writes. */
	struct vtpu_hw_queue_status *report;

	/** @report_dma: Where it writes it. */
	dma_addr_t report_dma;

	/** @status_bo: The buffer that userspace maps. */
	struct vtpu_bo *status_bo;

	/** @status: Its contents. */
	struct drm_vtpu_queue_status *status;

	/** @busy_ns: How much of the report's busy time the client has been charged. */
	u64 busy_ns;

	/** @calls: Host calls so far. The chip's own numbers start again after a reset. */
	u64 calls;

	/** @chip_call: The chip's number for the last of them while it is pending, or 0. */
	u64 chip_call;

	/** @wait: Woken when a job ends, a host call is made or @state changes. */
	wait_queue_head_t wait;

	/** @post_work: Posts a long-running queue's jobs when a gate has opened. */
	struct work_struct post_work;
};

int vtpu_ring_init(struct vtpu_queue *queue);
void vtpu_ring_fini(struct vtpu_queue *queue);

int vtpu_ring_attach(struct vtpu_queue *queue, u64 epoch);
void vtpu_ring_detach(struct vtpu_queue *queue);
void vtpu_ring_set_state(struct vtpu_queue *queue, enum vtpu_ring_state state);

void vtpu_job_fini(struct vtpu_job *job);
int vtpu_ring_push(struct vtpu_queue *queue, const struct vtpu_hw_job *slot, struct vtpu_job *job);
void vtpu_ring_repost(struct vtpu_queue *queue);
void vtpu_ring_release(struct vtpu_queue *queue, u64 seqno);
void vtpu_ring_want(struct vtpu_queue *queue, u64 seqno);
void vtpu_ring_abort(struct vtpu_queue *queue, u64 seqno);
int vtpu_ring_answer(struct vtpu_queue *queue, u64 call, u64 value);

#endif
