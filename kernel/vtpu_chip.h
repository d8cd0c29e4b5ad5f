/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* The chip's registers, its command ring and its reset. */
#ifndef __VTPU_CHIP_H__
#define __VTPU_CHIP_H__

#include <linux/cleanup.h>
#include <linux/mutex.h>
#include <linux/types.h>
#include <linux/wait.h>

#include <vtpu/hw.h>

struct vtpu_device;

/* An epoch in which the chip never is. */
#define VTPU_EPOCH_NONE 0

enum vtpu_chip_state {
	/* Before init, while hibernating and after removal. */
	VTPU_CHIP_STOPPED,
	VTPU_CHIP_RUNNING,
	/* A reset did not finish. */
	VTPU_CHIP_FAILED,
	/* The PCI core is resetting it, or recovering its link. It has forgotten everything. */
	VTPU_CHIP_CUT_OFF,
	/* The system is suspended. The chip keeps everything, and cannot be reached. */
	VTPU_CHIP_ASLEEP,
};

/**
 * struct vtpu_chip - The way to the hardware.
 */
struct vtpu_chip {
	/** @regs: The registers. */
	void __iomem *regs;

	/**
	 * @lock: Held for the whole of a command and of a reset, so that neither ever sees
	 * half of the other. Protects the fields below; @state and @epoch may be read without.
	 */
	struct mutex lock;

	/** @state: Whether the chip takes commands. */
	enum vtpu_chip_state state;

	/** @state_wait: Woken when @state changes. */
	wait_queue_head_t state_wait;

	/**
	 * @epoch: Changes whenever the chip forgets everything. A context exists on the chip
	 * only for the epoch in which it was created.
	 */
	u64 epoch;

	/** @sleep_epoch: The epoch in which it last fell asleep. */
	u64 sleep_epoch;

	/** @ring: The command ring. */
	struct vtpu_hw_command *ring;

	/** @ring_dma: Its DMA address. */
	dma_addr_t ring_dma;

	/** @tail: Commands written in this epoch. */
	u32 tail;
};

void vtpu_chip_lock_awake(struct vtpu_chip *chip);

DEFINE_GUARD(vtpu_chip_awake, struct vtpu_chip *, vtpu_chip_lock_awake(_T), mutex_unlock(&_T->lock))

int vtpu_chip_init(struct vtpu_device *vdev);
int vtpu_chip_start(struct vtpu_device *vdev);
void vtpu_chip_stop(struct vtpu_device *vdev);
void vtpu_chip_sleep(struct vtpu_device *vdev);
void vtpu_chip_wake(struct vtpu_device *vdev);
void vtpu_chip_begin_unplug(void);
void vtpu_chip_end_unplug(void);
int vtpu_chip_reset_locked(struct vtpu_device *vdev);
void vtpu_chip_cut_off_locked(struct vtpu_device *vdev);
void vtpu_chip_set_state(struct vtpu_device *vdev, enum vtpu_chip_state state);

u32 vtpu_chip_read(struct vtpu_device *vdev, u32 reg);
u64 vtpu_chip_read64(struct vtpu_device *vdev, u32 reg);
void vtpu_chip_write(struct vtpu_device *vdev, u32 reg, u32 value);

int vtpu_chip_command(struct vtpu_device *vdev, u64 epoch, const struct vtpu_hw_command *command);
void vtpu_chip_demand(struct vtpu_device *vdev, u64 epoch, const struct vtpu_hw_command *command);
void vtpu_chip_clear(struct vtpu_device *vdev, u64 start, u64 size);
int vtpu_chip_state_error(enum vtpu_chip_state state);
int vtpu_chip_check(struct vtpu_device *vdev);
u64 vtpu_chip_epoch(struct vtpu_device *vdev);

#endif
