/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* System suspend and hibernation. */
#ifndef __VTPU_PM_H__
#define __VTPU_PM_H__

#include <linux/pm.h>

extern const struct dev_pm_ops vtpu_pm_ops;

#endif
