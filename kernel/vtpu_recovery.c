// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * Bringing a dead chip back: dump, reset, close the systems that were on it, tell userspace.
 *
 * Nothing is rebuilt here. Each client puts its context back on the chip when it initialises
 * its system again (vtpu_client_restore()), so recovery needs no client's lock and no memory.
 *
 * When it is the PCI core that resets the chip, recovery comes in two halves, between which the
 * chip is cut off. Its jobs end with the first half, and calls that need it wait for the second.
 */

#include <linux/kobject.h>
#include <linux/pci.h>
#include <linux/slab.h>

#include <drm/drm_file.h>
#include <drm/drm_print.h>

#include "vtpu_compat.h"
#include "vtpu_device.h"
#include "vtpu_mmap.h"
#include "vtpu_trace.h"

/* The PCI core does not tell a driver of every recovery that it gives up. */
#define VTPU_CUT_OFF_TIMEOUT	(30 * HZ)

const char *vtpu_reset_reason_name(enum vtpu_reset_reason reason)
{
	static const char * const names[] = {
		[VTPU_RESET_NONE] = "none",
		[VTPU_RESET_HEARTBEAT] = "heartbeat",
		[VTPU_RESET_WEDGED] = "wedged",
		[VTPU_RESET_UNRESPONSIVE] = "unresponsive",
		[VTPU_RESET_REQUESTED] = "requested",
		[VTPU_RESET_PCI_ERROR] = "pci-error",
		[VTPU_RESET_POWER_LOST] = "power-lost",
		[VTPU_RESET_PEER_UNPLUGGED] = "peer-unplugged",
	};

	return names[reason];
}

enum drm_vtpu_chip_state vtpu_recovery_state(struct vtpu_device *vdev)
{
	if (READ_ONCE(vdev->recovery.resets) != READ_ONCE(vdev->recovery.announced) ||
	    READ_ONCE(vdev->chip.state) == VTPU_CHIP_CUT_OFF)
		return DRM_VTPU_CHIP_RESETTING;

	return vtpu_chip_check(vdev) ? DRM_VTPU_CHIP_FAILED : DRM_VTPU_CHIP_READY;
}

const char *vtpu_recovery_state_name(struct vtpu_device *vdev)
{
	static const char * const names[] = {
		[DRM_VTPU_CHIP_READY] = "ready",
		[DRM_VTPU_CHIP_RESETTING] = "resetting",
		[DRM_VTPU_CHIP_FAILED] = "failed",
	};

	return names[vtpu_recovery_state(vdev)];
}

/*
 * drm_dev_wedged_event() sends its uevent from the primary node, without a check that there is
 * one. An accel device has none, so it gets a stand-in whose primary node is our accel node.
 */
static void vtpu_recovery_report_wedged(struct vtpu_device *vdev, unsigned long methods)
{
	struct drm_device *stand_in __free(kfree) = kzalloc(sizeof(*stand_in), GFP_KERNEL);

	if (!stand_in)
		return;

	stand_in->dev = vdev->drm.dev;
	stand_in->driver = vdev->drm.driver;
	stand_in->primary = vdev->drm.accel;
	stand_in->accel = vdev->drm.accel;
	drm_dev_wedged_event(stand_in, methods, NULL);
}

static void vtpu_recovery_announce(struct work_struct *work)
{
	struct vtpu_device *vdev = container_of(work, struct vtpu_device, recovery.announce_work);
	char event[] = "VTPU_EVENT=reset", reason[40], state[32], count[32];
	bool requested;
	u32 resets;

	scoped_guard(mutex, &vdev->chip.lock) {
		resets = vdev->recovery.resets;
		requested = vdev->recovery.reason == VTPU_RESET_REQUESTED;
		snprintf(reason, sizeof(reason), "VTPU_REASON=%s",
			 vtpu_reset_reason_name(vdev->recovery.reason));
	}

	vtpu_monitor_flush_inspection(vdev);
	vtpu_coredump_publish(vdev);
	WRITE_ONCE(vdev->recovery.announced, resets);

	if (READ_ONCE(vdev->chip.state) == VTPU_CHIP_FAILED)
		vtpu_recovery_report_wedged(vdev, DRM_WEDGE_RECOVERY_REBIND |
					    DRM_WEDGE_RECOVERY_BUS_RESET);
	else if (!requested)
		vtpu_recovery_report_wedged(vdev, DRM_WEDGE_RECOVERY_NONE);

	snprintf(state, sizeof(state), "VTPU_STATE=%s", vtpu_recovery_state_name(vdev));
	snprintf(count, sizeof(count), "VTPU_RESETS=%u", resets);
	kobject_uevent_env(&vdev->drm.accel->kdev->kobj, KOBJ_CHANGE,
			   (char *[]) { event, reason, state, count, NULL });
}

static void vtpu_recovery_count(struct vtpu_device *vdev, enum vtpu_reset_reason reason)
{
	struct vtpu_recovery *recovery = &vdev->recovery;

	lockdep_assert_held(&vdev->chip.lock);

	drm_notice(&vdev->drm, "resetting the chip: %s\n", vtpu_reset_reason_name(reason));
	trace_vtpu_chip_reset(vdev, vtpu_reset_reason_name(reason));
	WRITE_ONCE(recovery->reason, reason);
	WRITE_ONCE(recovery->resets, recovery->resets + 1);
}

static void vtpu_recovery_restart(struct vtpu_device *vdev)
{
	int ret = vtpu_chip_reset_locked(vdev);

	if (ret && ret != -ENODEV)
		drm_err(&vdev->drm, "the chip did not come out of reset\n");

	vtpu_monitor_inspect(vdev);
	queue_work(system_dfl_wq, &vdev->recovery.announce_work);
}

/* Recovers in one go. On return the chip has forgotten every context. */
void vtpu_recover_locked(struct vtpu_device *vdev, enum vtpu_reset_reason reason)
{
	vtpu_recovery_count(vdev, reason);
	vtpu_coredump_capture(vdev, vtpu_reset_reason_name(reason));
	vtpu_recovery_restart(vdev);
}

/**
 * vtpu_recover() - Reset a chip that was found to be dead.
 * @vdev: The device.
 * @epoch: The epoch in which it was found so. All who find the same trouble cause one reset.
 * @reason: What was wrong.
 */
void vtpu_recover(struct vtpu_device *vdev, u64 epoch, enum vtpu_reset_reason reason)
{
	guard(vtpu_chip_awake)(&vdev->chip);

	if (vdev->chip.state == VTPU_CHIP_RUNNING && vdev->chip.epoch == epoch)
		vtpu_recover_locked(vdev, reason);
}

/* Resets the chip, even one that has failed, and waits until everybody has been told. */
int vtpu_recovery_force(struct vtpu_device *vdev)
{
	int ret;

	scoped_guard(mutex, &vdev->chip.lock) {
		if (vdev->chip.state == VTPU_CHIP_RUNNING || vdev->chip.state == VTPU_CHIP_FAILED)
			vtpu_recover_locked(vdev, VTPU_RESET_REQUESTED);
	}

	ret = vtpu_recovery_await(vdev);
	flush_work(&vdev->recovery.announce_work);
	return ret;
}

/* The first half: ends every job, and keeps the driver and its clients off both BARs. */
void vtpu_recovery_cut_off(struct vtpu_device *vdev, enum vtpu_reset_reason reason)
{
	bool offline = pci_channel_offline(to_pci_dev(vdev->drm.dev));
	struct vtpu_chip *chip = &vdev->chip;

	scoped_guard(mutex, &chip->lock) {
		if (chip->state == VTPU_CHIP_STOPPED || chip->state == VTPU_CHIP_CUT_OFF)
			return;

		vtpu_recovery_count(vdev, reason);
		/* Where the link is frozen, the dump then says that the chip was unreadable. */
		if (offline)
			vtpu_chip_cut_off_locked(vdev);
		vtpu_coredump_capture(vdev, vtpu_reset_reason_name(reason));
		if (!offline)
			vtpu_chip_cut_off_locked(vdev);
	}

	vtpu_monitor_inspect(vdev);
	vtpu_monitor_flush_inspection(vdev);

	guard(rwsem_write)(&vdev->fault_lock);
	vtpu_mmap_revoke(vdev);
}

/* The second half, once the chip can be reached again. Returns when everybody has been told. */
void vtpu_recovery_reconnect(struct vtpu_device *vdev)
{
	/* No client may find the chip running, and yet write to the blank page. */
	scoped_guard(rwsem_write, &vdev->fault_lock) {
		vtpu_mmap_revoke(vdev);

		guard(mutex)(&vdev->chip.lock);

		if (vdev->chip.state == VTPU_CHIP_CUT_OFF)
			vtpu_recovery_restart(vdev);
		else if (vdev->chip.state != VTPU_CHIP_STOPPED)
			vtpu_recover_locked(vdev, VTPU_RESET_REQUESTED);
	}

	flush_work(&vdev->recovery.announce_work);
}

/* The second half for a chip that has not come back. A later reset can still revive it. */
void vtpu_recovery_abandon(struct vtpu_device *vdev)
{
	guard(rwsem_write)(&vdev->fault_lock);
	vtpu_mmap_revoke(vdev);

	guard(mutex)(&vdev->chip.lock);

	if (vdev->chip.state == VTPU_CHIP_CUT_OFF) {
		drm_err(&vdev->drm, "PCI has not brought the chip back\n");
		vtpu_chip_set_state(vdev, VTPU_CHIP_FAILED);
		queue_work(system_dfl_wq, &vdev->recovery.announce_work);
	}
}

/* As vtpu_chip_check(), but first waits for a chip that is cut off, and so can give -EINTR. */
int vtpu_recovery_await(struct vtpu_device *vdev)
{
	struct vtpu_chip *chip = &vdev->chip;
	enum vtpu_chip_state state;

	while ((state = READ_ONCE(chip->state)) == VTPU_CHIP_CUT_OFF) {
		long left = wait_event_killable_timeout(chip->state_wait,
							READ_ONCE(chip->state) != state,
							VTPU_CUT_OFF_TIMEOUT);

		if (left < 0)
			return -EINTR;
		if (!left)
			vtpu_recovery_abandon(vdev);
	}
	return vtpu_chip_state_error(state);
}

void vtpu_recovery_init(struct vtpu_device *vdev)
{
	INIT_WORK(&vdev->recovery.announce_work, vtpu_recovery_announce);
}

/* The chip is stopped, so no new recovery can begin. */
void vtpu_recovery_stop(struct vtpu_device *vdev)
{
	flush_work(&vdev->recovery.announce_work);
}
