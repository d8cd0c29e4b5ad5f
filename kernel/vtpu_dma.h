/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* What lies between a device and host memory. */
#ifndef __VTPU_DMA_H__
#define __VTPU_DMA_H__

#include <linux/types.h>

struct device;

bool vtpu_dma_is_translated(struct device *dev);
bool vtpu_dma_may_bounce(struct device *dev);

#endif
