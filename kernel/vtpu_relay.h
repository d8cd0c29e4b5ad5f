/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Putting a fence into a syncobj so that its error can always be read back. */
#ifndef __VTPU_RELAY_H__
#define __VTPU_RELAY_H__

#include <linux/types.h>

struct dma_fence;
struct drm_syncobj;
struct vtpu_client;
struct vtpu_relay;

struct vtpu_relay *vtpu_relay_create(bool for_timeline);
void vtpu_relay_discard(struct vtpu_relay *relay);
struct dma_fence *vtpu_relay_follow_point(struct vtpu_relay *relay, struct drm_syncobj *timeline,
					  u64 point);
int vtpu_relay_charge(struct vtpu_relay *relay, struct vtpu_client *client);
void vtpu_relay_install(struct vtpu_relay *relay, struct dma_fence *source,
			struct drm_syncobj *syncobj, u64 point);

#endif
