// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * System suspend and hibernation.
 *
 * A sleeping chip keeps HBM, VMEM and its programs' places, so a suspend copies nothing, needs no
 * memory, and is not noticed by clients.
 *
 * Whoever needs a sleeping chip waits for it, perhaps under vtpu_system_lock, which every chip's
 * monitor takes. So all monitors stop before any chip sleeps, and start after all have woken.
 * Only an unplug cannot wait: see vtpu_chip_lock_awake().
 */

#include <drm/drm_print.h>

#include "vtpu_client.h"
#include "vtpu_device.h"
#include "vtpu_pm.h"
#include "vtpu_queue.h"

static int vtpu_pm_prepare(struct device *dev)
{
	struct vtpu_device *vdev = dev_get_drvdata(dev);

	vtpu_monitor_stop(vdev);
	/* Nobody beats for the clients now. The monitor's first beat sets the limit again. */
	vtpu_chip_write(vdev, VTPU_REG_BEAT_LIMIT, 0);
	return 0;
}

static void vtpu_pm_complete(struct device *dev)
{
	struct vtpu_device *vdev = dev_get_drvdata(dev);

	/* Even for a chip that has failed, since a later reset may revive it. */
	vtpu_monitor_start(vdev);
	vtpu_monitor_inspect(vdev);
	vtpu_queue_for_each(vdev, vtpu_ring_repost);
}

static int vtpu_pm_suspend(struct device *dev)
{
	vtpu_chip_sleep(dev_get_drvdata(dev));
	return 0;
}

static int vtpu_pm_resume(struct device *dev)
{
	vtpu_chip_wake(dev_get_drvdata(dev));
	return 0;
}

/* Nothing in the chip outlasts the power, so only one that nobody uses may hibernate. */
static int vtpu_pm_freeze(struct device *dev)
{
	struct vtpu_device *vdev = dev_get_drvdata(dev);

	if (vtpu_client_count(vdev) || vtpu_hbm_used(&vdev->hbm)) {
		drm_info(&vdev->drm, "refusing to hibernate: the chip is in use\n");
		return -EBUSY;
	}

	vtpu_device_stop(vdev);
	return 0;
}

static int vtpu_pm_thaw(struct device *dev)
{
	return vtpu_chip_start(dev_get_drvdata(dev));
}

const struct dev_pm_ops vtpu_pm_ops = {
	.prepare = vtpu_pm_prepare,
	.complete = vtpu_pm_complete,
	.suspend = vtpu_pm_suspend,
	.resume = vtpu_pm_resume,
	.freeze = vtpu_pm_freeze,
	.thaw = vtpu_pm_thaw,
	.poweroff = vtpu_pm_freeze,
	.restore = vtpu_pm_thaw,
};
