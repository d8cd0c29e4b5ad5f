// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * Watching the chip: its interrupt, and the heartbeats in both directions.
 *
 * Each heartbeat also does all that an interrupt would, so a lost interrupt costs at most one
 * period. Both sides count missed checks and not elapsed time: a paused or starved machine
 * makes no checks, and so misses none.
 *
 * Next in the life of a launch: kernel/vtpu_report.c.
 */

#include <linux/dma-fence.h>
#include <linux/interrupt.h>
#include <linux/moduleparam.h>
#include <linux/pci.h>

#include "vtpu_client.h"
#include "vtpu_device.h"
#include "vtpu_drv.h"
#include "vtpu_queue.h"
#include "vtpu_report.h"
#include "vtpu_system.h"

static unsigned int chip_beat_limit = 10;
module_param(chip_beat_limit, uint, 0644);
MODULE_PARM_DESC(chip_beat_limit, "Missed beats that reset a chip (default 10, 0 = never)");

static unsigned int host_beat_limit = VTPU_HW_HOST_BEAT_LIMIT;
module_param(host_beat_limit, uint, 0644);
MODULE_PARM_DESC(host_beat_limit, "Missed beats that close a context (default 30, 0 = never)");

/* Its annotation is what lets lockdep check every holder of the system and chip locks. */
static void vtpu_monitor_inspect_work(struct work_struct *work)
{
	struct vtpu_device *vdev = container_of(work, struct vtpu_device, monitor.inspect_work);
	bool cookie = dma_fence_begin_signalling();
	u64 epoch = vtpu_chip_epoch(vdev);
	u32 status = vtpu_chip_read(vdev, VTPU_REG_STATUS);

	if (PCI_POSSIBLE_ERROR(status) || (status & VTPU_HW_STATUS_RING_ERROR))
		vtpu_recover(vdev, epoch, VTPU_RESET_UNRESPONSIVE);
	else if (status & VTPU_HW_STATUS_CORE_HUNG)
		vtpu_recover(vdev, epoch, VTPU_RESET_WEDGED);

	vtpu_system_inspect_device(vdev);
	dma_fence_end_signalling(cookie);
}

/* Asks for a look at the chip's status and at its contexts. Callable from any context. */
void vtpu_monitor_inspect(struct vtpu_device *vdev)
{
	queue_work(vtpu_wq, &vdev->monitor.inspect_work);
}

void vtpu_monitor_flush_inspection(struct vtpu_device *vdev)
{
	flush_work(&vdev->monitor.inspect_work);
}

static void vtpu_monitor_take_events(struct vtpu_device *vdev)
{
	/* A busy chip makes events as fast as we take them. Each new one interrupts again. */
	const u32 most = VTPU_HW_QUEUES + VTPU_HW_CONTEXTS + 1;

	for (u32 taken = 0; taken < most; taken++) {
		u32 event = vtpu_chip_read(vdev, VTPU_REG_EVENT);
		struct vtpu_queue *queue;

		if (!event || PCI_POSSIBLE_ERROR(event))
			break;

		if (VTPU_HW_EVENT_TYPE(event) != VTPU_HW_EVENT_QUEUE) {
			vtpu_monitor_inspect(vdev);
			continue;
		}

		queue = vtpu_queue_find(vdev, VTPU_HW_EVENT_ID(event));
		if (queue) {
			vtpu_report_update(queue);
			vtpu_queue_put(queue);
		}
	}
}

static irqreturn_t vtpu_monitor_interrupt(int irq, void *vdev)
{
	/* The vector is ours alone, and finding that its events are already taken is normal. */
	vtpu_monitor_take_events(vdev);
	return IRQ_HANDLED;
}

static void vtpu_monitor_check_chip_beat(struct vtpu_device *vdev)
{
	struct vtpu_monitor *monitor = &vdev->monitor;
	unsigned int limit = READ_ONCE(chip_beat_limit);
	u64 epoch = vtpu_chip_epoch(vdev);
	u32 beat = vtpu_chip_read(vdev, VTPU_REG_CHIP_BEAT);

	if (beat != monitor->beat || epoch != monitor->epoch) {
		monitor->beat = beat;
		monitor->epoch = epoch;
		monitor->missed = 0;
	} else if (++monitor->missed >= limit && limit) {
		vtpu_recover(vdev, epoch, VTPU_RESET_HEARTBEAT);
	}
}

/* All chips' timers expire together, so that an idle machine wakes once for all of them. */
static void vtpu_monitor_set_timer(struct vtpu_monitor *monitor)
{
	unsigned long period = msecs_to_jiffies(VTPU_HW_BEAT_MS);
	unsigned long now = jiffies;

	mod_timer(&monitor->beat_timer, now - now % period + period);
}

/* Checking a healthy chip that nobody has open is not worth waking a thread. */
static void vtpu_monitor_beat_timer(struct timer_list *timer)
{
	struct vtpu_device *vdev = container_of(timer, struct vtpu_device, monitor.beat_timer);
	struct vtpu_monitor *monitor = &vdev->monitor;

	if (xa_empty(&vdev->clients) && vtpu_chip_epoch(vdev) == monitor->epoch &&
	    !vtpu_chip_check(vdev) &&
	    vtpu_chip_read(vdev, VTPU_REG_STATUS) == VTPU_HW_STATUS_READY) {
		u32 beat = vtpu_chip_read(vdev, VTPU_REG_CHIP_BEAT);

		if (beat != monitor->beat) {
			monitor->beat = beat;
			monitor->missed = 0;
			vtpu_monitor_set_timer(monitor);
			return;
		}
	}
	queue_work(vtpu_wq, &monitor->beat_work);
}

static void vtpu_monitor_beat_work(struct work_struct *work)
{
	struct vtpu_device *vdev = container_of(work, struct vtpu_device, monitor.beat_work);
	bool cookie = dma_fence_begin_signalling();

	if (!vtpu_chip_check(vdev)) {
		vtpu_chip_write(vdev, VTPU_REG_BEAT_LIMIT, READ_ONCE(host_beat_limit));
		vtpu_client_beat_all(vdev);

		vtpu_monitor_take_events(vdev);
		vtpu_queue_for_each(vdev, vtpu_report_update);

		vtpu_monitor_check_chip_beat(vdev);
	}

	dma_fence_end_signalling(cookie);
	vtpu_monitor_set_timer(&vdev->monitor);
}

/* Leaves the monitor stopped. */
int vtpu_monitor_init(struct vtpu_device *vdev)
{
	struct pci_dev *pdev = to_pci_dev(vdev->drm.dev);
	struct vtpu_monitor *monitor = &vdev->monitor;
	int ret;

	timer_setup(&monitor->beat_timer, vtpu_monitor_beat_timer, 0);
	INIT_WORK(&monitor->beat_work, vtpu_monitor_beat_work);
	disable_work(&monitor->beat_work);
	INIT_WORK(&monitor->inspect_work, vtpu_monitor_inspect_work);
	disable_work(&monitor->inspect_work);

	ret = pci_alloc_irq_vectors(pdev, 1, 1, PCI_IRQ_MSIX);
	if (ret < 0)
		return dev_err_probe(&pdev->dev, ret, "no MSI-X vector\n");

	monitor->irq = pci_irq_vector(pdev, 0);
	return devm_request_irq(&pdev->dev, monitor->irq, vtpu_monitor_interrupt, IRQF_NO_AUTOEN,
				"vtpu", vdev);
}

void vtpu_monitor_start(struct vtpu_device *vdev)
{
	struct vtpu_monitor *monitor = &vdev->monitor;

	monitor->running = true;
	enable_work(&monitor->inspect_work);
	enable_irq(monitor->irq);
	enable_work(&monitor->beat_work);
	queue_work(vtpu_wq, &monitor->beat_work);
}

void vtpu_monitor_stop(struct vtpu_device *vdev)
{
	struct vtpu_monitor *monitor = &vdev->monitor;

	if (!monitor->running)
		return;

	monitor->running = false;
	disable_irq(monitor->irq);
	/* Each of these starts the other, which the timer cannot do once the work is disabled. */
	disable_work_sync(&monitor->beat_work);
	timer_delete_sync(&monitor->beat_timer);
	/* Not merely cancelled, because a client's wait can still ask for it. */
	disable_work_sync(&monitor->inspect_work);
}
