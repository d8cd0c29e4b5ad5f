// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* Crash dumps: the chip's state is captured at once, and turned into text later. */

#include <linux/devcoredump.h>
#include <linux/io.h>
#include <linux/seq_buf.h>
#include <linux/sizes.h>
#include <linux/vmalloc.h>

#include "vtpu_compat.h"
#include "vtpu_device.h"

#define VTPU_COREDUMP_VERSION	1
#define VTPU_COREDUMP_SIZE	SZ_64K

void vtpu_coredump_capture(struct vtpu_device *vdev, const char *reason)
{
	struct vtpu_coredump *dump = &vdev->coredump;
	u64 *words = (u64 *)&dump->state;

	lockdep_assert_held(&vdev->chip.lock);

	vtpu_chip_write(vdev, VTPU_REG_DUMP_LATCH, 1);
	for (u32 i = 0; i < sizeof(dump->state) / sizeof(*words); i++)
		words[i] = vtpu_chip_read64(vdev, VTPU_REG_DUMP + i * sizeof(*words));

	dump->reason = reason;
	dump->of_fault = false;
}

static void vtpu_coredump_print_core(struct seq_buf *out, const struct vtpu_hw_dump_core *core)
{
	static const char * const states[] = {
		[VTPU_HW_CORE_IDLE] = "idle",
		[VTPU_HW_CORE_RUNNING] = "running",
		[VTPU_HW_CORE_WEDGED] = "wedged",
	};

	seq_buf_printf(out, "  state: %s\n",
		       core->state < ARRAY_SIZE(states) ? states[core->state] : "unknown");
	if (!core->sequence)
		return;

	seq_buf_printf(out, "  context: %u\n  queue: %u\n  job: %llu\n  pc: 0x%llx\n",
		       core->context, core->queue, core->sequence, core->pc);
	seq_buf_printf(out, "  fault: %u\n  fault-address: 0x%llx\n", core->fault,
		       core->fault_address);

	seq_buf_puts(out, "  registers:");
	for (u32 i = 0; i < ARRAY_SIZE(core->registers); i++)
		seq_buf_printf(out, " 0x%llx", core->registers[i]);

	seq_buf_puts(out, "\n  code: ");
	for (u32 i = 0; i < min_t(u32, core->code_size, sizeof(core->code)); i++)
		seq_buf_printf(out, "%02x", core->code[i]);
	seq_buf_putc(out, '\n');
}

static void vtpu_coredump_print(struct seq_buf *out, struct vtpu_device *vdev)
{
	const struct vtpu_hw_dump *state = &vdev->coredump.state;

	seq_buf_printf(out, "vtpu-coredump: %u\ndevice: %s\nchip: %u\nreason: %s\nresets: %u\n",
		       VTPU_COREDUMP_VERSION, dev_name(vdev->drm.dev), vdev->info.chip_index,
		       vdev->coredump.reason, vdev->recovery.resets);
	if (state->magic != VTPU_HW_MAGIC) {
		seq_buf_puts(out, "status: unreadable\n");
		return;
	}

	seq_buf_printf(out, "status: 0x%x\nbeat: %u\n", state->status, state->chip_beat);
	if (state->last_fault.sequence) {
		seq_buf_puts(out, "last-fault:\n");
		vtpu_coredump_print_core(out, &state->last_fault);
	}
	for (u32 core = 0; core < vdev->info.cores; core++) {
		seq_buf_printf(out, "core-%u:\n", core);
		vtpu_coredump_print_core(out, &state->cores[core]);
	}
}

/* One work item does all the publishing, so that no two dumps race for the device's one place. */
static void vtpu_coredump_publish_work(struct work_struct *work)
{
	struct vtpu_device *vdev = container_of(work, struct vtpu_device, coredump.publish_work);
	struct vtpu_coredump *dump = &vdev->coredump;
	char *text = vmalloc(VTPU_COREDUMP_SIZE);
	bool of_fault = false;
	struct seq_buf out;

	seq_buf_init(&out, text, VTPU_COREDUMP_SIZE);
	scoped_guard(mutex, &vdev->chip.lock) {
		if (text && dump->reason) {
			vtpu_coredump_print(&out, vdev);
			/* By this a reader knows that its copy is whole. */
			seq_buf_puts(&out, "end: vtpu-coredump\n");
		}
		of_fault = dump->of_fault;
		dump->reason = NULL;
	}

	if (!seq_buf_used(&out)) {
		vfree(text);
		return;
	}

	/* A device has one dump at a time. Any user can cause a fault, so that never evicts. */
	if (!of_fault)
		dev_coredump_put(vdev->drm.dev);
	dev_coredumpv(vdev->drm.dev, text, seq_buf_used(&out), GFP_KERNEL);
}

/* Hands the captured state, if there is one, to devcoredump, and waits for that. */
void vtpu_coredump_publish(struct vtpu_device *vdev)
{
	queue_work(system_dfl_wq, &vdev->coredump.publish_work);
	flush_work(&vdev->coredump.publish_work);
}

/* Dumps the chip after a job has faulted, unless an earlier capture is still pending. */
void vtpu_coredump_fault(struct vtpu_device *vdev)
{
	struct vtpu_coredump *dump = &vdev->coredump;

	guard(mutex)(&vdev->chip.lock);

	if (vdev->chip.state != VTPU_CHIP_RUNNING || dump->reason)
		return;

	vtpu_coredump_capture(vdev, "fault");
	dump->of_fault = true;
	queue_work(system_dfl_wq, &dump->publish_work);
}

void vtpu_coredump_init(struct vtpu_device *vdev)
{
	INIT_WORK(&vdev->coredump.publish_work, vtpu_coredump_publish_work);
}

void vtpu_coredump_unplug(struct vtpu_device *vdev)
{
	cancel_work_sync(&vdev->coredump.publish_work);
	dev_coredump_put(vdev->drm.dev);
}
