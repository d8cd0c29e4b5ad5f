/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* What the module as a whole owns. */
#ifndef __VTPU_DRV_H__
#define __VTPU_DRV_H__

#include <linux/fs.h>
#include <linux/workqueue.h>

/* For work that a fence may depend on, which therefore allocates nothing. */
extern struct workqueue_struct *vtpu_wq;

/* The same, but ordered, as drm_sched requires. All schedulers share it. */
extern struct workqueue_struct *vtpu_sched_wq;

/* Signals transferred fences one by one, so that a flood of them delays no job or heartbeat. */
extern struct workqueue_struct *vtpu_relay_wq;

extern const struct file_operations vtpu_fops;

#endif
