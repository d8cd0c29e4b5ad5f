/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* A sleeping lock for each timeline syncobj. */
#ifndef __VTPU_TIMELINE_H__
#define __VTPU_TIMELINE_H__

#include <linux/types.h>

struct drm_syncobj;

/**
 * struct vtpu_timeline_hold - One thread's hold on a timeline. It lives on that thread's stack.
 */
struct vtpu_timeline_hold {
	/** @node: In the table of held timelines. */
	struct hlist_node node;

	/** @timeline: The timeline, to which the thread has a reference. */
	struct drm_syncobj *timeline;
};

void vtpu_timeline_lock(struct vtpu_timeline_hold *hold, struct drm_syncobj *timeline);
void vtpu_timeline_unlock(struct vtpu_timeline_hold *hold);

#endif
