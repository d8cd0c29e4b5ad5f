/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Bringing a dead chip back. */
#ifndef __VTPU_RECOVERY_H__
#define __VTPU_RECOVERY_H__

#include <linux/atomic.h>
#include <linux/workqueue.h>

#include <drm/vtpu_accel.h>

struct vtpu_device;

enum vtpu_reset_reason {
	VTPU_RESET_NONE,
	VTPU_RESET_HEARTBEAT,
	VTPU_RESET_WEDGED,
	VTPU_RESET_UNRESPONSIVE,
	VTPU_RESET_REQUESTED,
	VTPU_RESET_PCI_ERROR,
	VTPU_RESET_POWER_LOST,
	VTPU_RESET_PEER_UNPLUGGED,
};

/**
 * struct vtpu_recovery - The chip's resets. Written under &vtpu_chip.lock, unless noted.
 */
struct vtpu_recovery {
	/** @resets: Resets begun. */
	u32 resets;

	/** @announced: Resets of which everybody has been told. Written by @announce_work. */
	u32 announced;

	/** @reason: Why the last one was needed. */
	enum vtpu_reset_reason reason;

	/** @announce_work: Publishes the dump and sends the uevent, both of which allocate. */
	struct work_struct announce_work;
};

void vtpu_recovery_init(struct vtpu_device *vdev);
void vtpu_recovery_stop(struct vtpu_device *vdev);

void vtpu_recover(struct vtpu_device *vdev, u64 epoch, enum vtpu_reset_reason reason);
void vtpu_recover_locked(struct vtpu_device *vdev, enum vtpu_reset_reason reason);
int vtpu_recovery_force(struct vtpu_device *vdev);

void vtpu_recovery_cut_off(struct vtpu_device *vdev, enum vtpu_reset_reason reason);
void vtpu_recovery_reconnect(struct vtpu_device *vdev);
void vtpu_recovery_abandon(struct vtpu_device *vdev);
int vtpu_recovery_await(struct vtpu_device *vdev);

enum drm_vtpu_chip_state vtpu_recovery_state(struct vtpu_device *vdev);
const char *vtpu_recovery_state_name(struct vtpu_device *vdev);
const char *vtpu_reset_reason_name(enum vtpu_reset_reason reason);

#endif
