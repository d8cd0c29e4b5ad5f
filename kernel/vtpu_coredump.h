/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Crash dumps, which appear under /sys/class/devcoredump. */
#ifndef __VTPU_COREDUMP_H__
#define __VTPU_COREDUMP_H__

#include <linux/workqueue.h>

#include <vtpu/hw.h>

struct vtpu_device;

/**
 * struct vtpu_coredump - A captured state. Protected by &vtpu_chip.lock.
 *
 * It is part of the device because a capture is on the way to signalling fences, and so
 * cannot allocate.
 */
struct vtpu_coredump {
	/** @reason: Why @state was captured, or NULL once it has been published. */
	const char *reason;

	/** @of_fault: It shows a job's fault, which matters less than a reset. */
	bool of_fault;

	/** @state: What the chip gave. */
	struct vtpu_hw_dump state;

	/** @publish_work: Publishes @state. */
	struct work_struct publish_work;
};

void vtpu_coredump_init(struct vtpu_device *vdev);
void vtpu_coredump_unplug(struct vtpu_device *vdev);

void vtpu_coredump_capture(struct vtpu_device *vdev, const char *reason);
void vtpu_coredump_publish(struct vtpu_device *vdev);
void vtpu_coredump_fault(struct vtpu_device *vdev);

#endif
