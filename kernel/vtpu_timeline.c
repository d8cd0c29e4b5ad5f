// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * A sleeping lock for each timeline syncobj.
 *
 * A &struct drm_syncobj belongs to the core, and has no room for a mutex of the driver's. Nor can
 * timelines share one: a user decides how long the walks over its own timeline take, and would
 * hold up everybody's submits. So a timeline is locked by being entered in a table.
 */

#include <linux/hashtable.h>
#include <linux/lockdep.h>
#include <linux/sched.h>
#include <linux/spinlock.h>
#include <linux/wait_bit.h>

#include "vtpu_timeline.h"

/* Each &struct vtpu_timeline_hold, by its timeline's address, and the lock that covers them. */
static DEFINE_HASHTABLE(vtpu_holds, 8);
static DEFINE_SPINLOCK(vtpu_holds_lock);

#ifdef CONFIG_LOCKDEP
/* To lockdep, all timelines' locks are one class. A thread holds at most one. */
static struct lockdep_map vtpu_timeline_map =
	STATIC_LOCKDEP_MAP_INIT("vtpu_timeline", &vtpu_timeline_map);
#endif

static bool vtpu_timeline_trylock(struct vtpu_timeline_hold *hold)
{
	unsigned long key = (unsigned long)hold->timeline;
	struct vtpu_timeline_hold *other;
	bool is_free = true;

	spin_lock(&vtpu_holds_lock);
	hash_for_each_possible(vtpu_holds, other, node, key)
		is_free &= other->timeline != hold->timeline;
	if (is_free)
		hash_add(vtpu_holds, &hold->node, key);
	spin_unlock(&vtpu_holds_lock);
	return is_free;
}

/* Sleeps until no other thread holds @timeline, and records this thread's hold in @hold. */
void vtpu_timeline_lock(struct vtpu_timeline_hold *hold, struct drm_syncobj *timeline)
{
	hold->timeline = timeline;
	lock_map_acquire(&vtpu_timeline_map);
	wait_var_event(timeline, vtpu_timeline_trylock(hold));
}

void vtpu_timeline_unlock(struct vtpu_timeline_hold *hold)
{
	lock_map_release(&vtpu_timeline_map);

	/*
	 * A waiter joins the wait queue before it takes the spinlock. So either it finds the
	 * timeline free, or wake_up_var() finds it waiting.
	 */
	spin_lock(&vtpu_holds_lock);
	hash_del(&hold->node);
	spin_unlock(&vtpu_holds_lock);
	wake_up_var(hold->timeline);
}
