// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * Putting a fence into a syncobj so that its error can always be read back.
 *
 * The kernel's containers of fences keep order, and lose errors in three ways. A timeline's link
 * (&struct dma_fence_chain) signals without the error of the fence in it. A timeline drops a link
 * that has signalled, and then answers for its point with a success. And a merge of sync_files
 * keeps only the latest fence of each context.
 *
 * So a syncobj never gets a fence itself, the source, but a relay: a fence with a context of its
 * own, which signals when the source has. Before that, it copies the error to its link and enters
 * it in the timeline's history, which each relay of a timeline inherits from the one before.
 *
 * The history goes by the points that callers gave, and not by links: the link of a point that is
 * added late or twice has the timeline's highest number, and answers for every point.
 */

#include <linux/dma-fence-array.h>
#include <linux/dma-fence-chain.h>
#include <linux/module.h>
#include <linux/rbtree.h>
#include <linux/slab.h>

#include <drm/drm_drv.h>
#include <drm/drm_syncobj.h>

#include "vtpu_client.h"
#include "vtpu_device.h"
#include "vtpu_drv.h"
#include "vtpu_relay.h"
#include "vtpu_timeline.h"

/**
 * struct vtpu_span - A point that was given a fence, and those just before it that were not.
 *
 * It is in its history while one of its relays is pending, and for good once one has failed.
 */
struct vtpu_span {
	/** @node: In &vtpu_history.spans. */
	struct rb_node node;

	/** @after: The point before the first. */
	u64 after;

	/** @last: The point that was given the fence. */
	u64 last;

	/** @ref: Held by the history, and by each relay that follows it. */
	refcount_t ref;

	/** @pending: Relays at @last that have not signalled. */
	u32 pending;

	/** @error: The first error of those that have. May be read without the history's lock. */
	int error;
};

/**
 * struct vtpu_history - A timeline's outcomes. Every relay has one, and it keeps the module.
 */
struct vtpu_history {
	/** @ref: Held by each relay, and by each history whose @parent it is. */
	struct kref ref;

	/** @lock: Protects @spans and what is in it. */
	spinlock_t lock;

	/** @spans: Each &struct vtpu_span, by point. They do not overlap. */
	struct rb_root spans;

	/** @owner: The only syncobj that adds to it. Only compared, since it may be gone. */
	const struct drm_syncobj *owner;

	/** @tip: The context of the last relay added. Protected by @owner's lock. */
	u64 tip;

	/** @parent: If the timeline began as a copy of another, a reference to that one's. */
	struct vtpu_history *parent;

	/** @copied: The last point for which @parent answers. */
	u64 copied;

	/** @free_work: Drops the module, whose exit waits for this to return. */
	struct work_struct free_work;
};

/**
 * struct vtpu_relay - A relay. From its installation until it signals, it keeps itself alive.
 */
struct vtpu_relay {
	/** @base: The fence. */
	struct dma_fence base;

	/** @lock: The fence's lock. */
	spinlock_t lock;

	/** @source: A reference to what it waits for, until it signals. */
	struct dma_fence *source;

	/** @cb: Its callback on @source. */
	struct dma_fence_cb cb;

	/** @history: A reference. */
	struct vtpu_history *history;

	/** @link: For a timeline, a reference to the link that holds it, until it signals. */
	struct dma_fence_chain *link;

	/** @span: For a timeline, its span in @history until it signals; at first, room for one. */
	struct vtpu_span *span;

	/** @follows_point: It has the error of @origin, if any, and not that of @source. */
	bool follows_point;

	/** @origin: A reference to the span of the point that it follows, until it signals. */
	struct vtpu_span *origin;

	/** @vdev: If it is charged as a pending transfer, a reference to the device. */
	struct vtpu_device *vdev;

	/** @user: The account on @vdev that is charged. */
	u32 user;

	/** @charged_work: Signals it, if it is charged. */
	struct work_struct charged_work;
};

static const struct dma_fence_ops vtpu_relay_ops;

#define to_vtpu_span(ptr) rb_entry_safe(ptr, struct vtpu_span, node)

static void vtpu_span_put(struct vtpu_span *span)
{
	if (span && refcount_dec_and_test(&span->ref))
		kfree(span);
}

static int vtpu_span_compare(const void *key, const struct rb_node *node)
{
	const struct vtpu_span *span = to_vtpu_span(node);
	const u64 *point = key;

	return *point <= span->after ? -1 : *point > span->last;
}

static bool vtpu_span_less(struct rb_node *a, const struct rb_node *b)
{
	return to_vtpu_span(a)->last < to_vtpu_span(b)->last;
}

static void vtpu_history_release(struct kref *ref)
{
	queue_work(vtpu_wq, &container_of(ref, struct vtpu_history, ref)->free_work);
}

static void vtpu_history_free_work(struct work_struct *work)
{
	struct vtpu_history *history = container_of(work, struct vtpu_history, free_work);
	struct vtpu_span *span, *next;

	rbtree_postorder_for_each_entry_safe(span, next, &history->spans, node) {
		vtpu_span_put(span);
		cond_resched();
	}
	if (history->parent)
		kref_put(&history->parent->ref, vtpu_history_release);
	kfree(history);
	module_put(THIS_MODULE);
}

/* Gives a reference to the span that holds @point, or NULL if the point has succeeded. */
static struct vtpu_span *vtpu_history_find(struct vtpu_history *history, u64 point)
{
	struct vtpu_span *span = NULL;

	while (history && !span) {
		spin_lock_irq(&history->lock);
		span = to_vtpu_span(rb_find(&point, &history->spans, vtpu_span_compare));
		if (span)
			refcount_inc(&span->ref);
		spin_unlock_irq(&history->lock);

		history = point <= history->copied ? history->parent : NULL;
		cond_resched();
	}
	return span;
}

/*
 * Enters a pending relay at @point of a timeline that has reached @top, and gives its span, for
 * which this uses or frees @room. A late point takes the lower part of the span that it falls in.
 */
static struct vtpu_span *vtpu_history_enter(struct vtpu_history *history, struct vtpu_span *room,
					    u64 point, u64 top)
{
	struct vtpu_span *span;

	/* A copy that repeats a point must not hide that point's failure. */
	span = point <= history->copied ? vtpu_history_find(history->parent, point) : NULL;
	if (span && span->last == point)
		room->error = READ_ONCE(span->error);
	vtpu_span_put(span);

	spin_lock_irq(&history->lock);
	span = to_vtpu_span(rb_find(&point, &history->spans, vtpu_span_compare));
	if (span && span->last == point) {
		kfree(room);
	} else {
		room->after = span ? span->after : min(top, point - 1);
		room->last = point;
		refcount_set(&room->ref, 1);
		if (span)
			span->after = point;
		rb_add(&room->node, &history->spans, vtpu_span_less);
		span = room;
	}
	span->pending++;
	spin_unlock_irq(&history->lock);
	return span;
}

/* Notes the end of one of a span's relays. Callable from any context. */
static void vtpu_history_settle(struct vtpu_history *history, struct vtpu_span *span, int error)
{
	unsigned long flags;

	spin_lock_irqsave(&history->lock, flags);
	WRITE_ONCE(span->error, span->error ?: error);
	if (!--span->pending && !span->error) {
		rb_erase(&span->node, &history->spans);
		vtpu_span_put(span);
	}
	spin_unlock_irqrestore(&history->lock, flags);
}

/* The history of the timeline that ends in @head, or NULL. It lasts as long as @head does. */
static struct vtpu_history *vtpu_history_of(struct dma_fence *head)
{
	struct dma_fence_chain *link = to_dma_fence_chain(head);

	if (!link || link->fence->ops != &vtpu_relay_ops)
		return NULL;

	return container_of(link->fence, struct vtpu_relay, base)->history;
}

static const char *vtpu_relay_name(struct dma_fence *fence)
{
	return "vtpu";
}

static void vtpu_relay_release(struct dma_fence *fence)
{
	struct vtpu_relay *relay = container_of(fence, struct vtpu_relay, base);
	struct vtpu_history *history = relay->history;

	kfree_rcu(relay, base.rcu);
	kref_put(&history->ref, vtpu_history_release);
}

static const struct dma_fence_ops vtpu_relay_ops = {
	.get_driver_name = vtpu_relay_name,
	.get_timeline_name = vtpu_relay_name,
	.release = vtpu_relay_release,
};

/* Also looks inside a fence that has signalled, since another driver's link shows no error. */
static int vtpu_source_error(struct dma_fence *source)
{
	struct dma_fence *contained = dma_fence_chain_contained(source), *fence;
	int error = source->error ?: contained->error;
	unsigned int i;

	dma_fence_array_for_each(fence, i, contained)
		error = error ?: fence->error;

	return error;
}

static int vtpu_relay_error(struct vtpu_relay *relay)
{
	if (!relay->follows_point)
		return vtpu_source_error(relay->source);

	return relay->origin ? READ_ONCE(relay->origin->error) : 0;
}

static void vtpu_relay_signal(struct vtpu_relay *relay)
{
	int error = vtpu_relay_error(relay);

	if (error)
		dma_fence_set_error(&relay->base, error);
	/* The link cannot signal, and so cannot be dropped from its timeline, before the relay. */
	if (error && relay->link)
		dma_fence_set_error(&relay->link->base, error);
	if (relay->span)
		vtpu_history_settle(relay->history, relay->span, error);

	dma_fence_signal_timestamp(&relay->base, dma_fence_timestamp(relay->source));

	vtpu_span_put(relay->origin);
	if (relay->link)
		dma_fence_put(&relay->link->base);
	dma_fence_put(relay->source);
	dma_fence_put(&relay->base);
}

static void vtpu_relay_charged_work(struct work_struct *work)
{
	struct vtpu_relay *relay = container_of(work, struct vtpu_relay, charged_work);
	struct vtpu_device *vdev = relay->vdev;

	vtpu_quota_give(vdev, relay->user, VTPU_RESOURCE_TRANSFERS, 1);
	vtpu_relay_signal(relay);
	drm_dev_put(&vdev->drm);
}

static void vtpu_relay_source_signalled(struct dma_fence *source, struct dma_fence_cb *cb)
{
	struct vtpu_relay *relay = container_of(cb, struct vtpu_relay, cb);

	/*
	 * One fence can have thousands of transfers, which is too much for an interrupt. And
	 * userspace can string transfers together, so they must not recurse.
	 */
	if (relay->vdev)
		queue_work(vtpu_relay_wq, &relay->charged_work);
	else
		vtpu_relay_signal(relay);
}

/* Frees a relay that was never installed. Takes NULL too. */
void vtpu_relay_discard(struct vtpu_relay *relay)
{
	if (!relay)
		return;

	kfree(relay->history);
	kfree(relay->span);
	vtpu_span_put(relay->origin);
	dma_fence_chain_free(relay->link);
	kfree(relay);
}

/* Allocates all that a relay can need. Gives what must be installed or discarded, or NULL. */
struct vtpu_relay *vtpu_relay_create(bool for_timeline)
{
	struct vtpu_relay *relay = kzalloc(sizeof(*relay), GFP_KERNEL_ACCOUNT);

	if (!relay)
		return NULL;

	relay->history = kzalloc(sizeof(*relay->history), GFP_KERNEL_ACCOUNT);
	if (for_timeline) {
		relay->link = dma_fence_chain_alloc();
		relay->span = kzalloc(sizeof(*relay->span), GFP_KERNEL_ACCOUNT);
	}
	if (!relay->history || (for_timeline && (!relay->link || !relay->span))) {
		vtpu_relay_discard(relay);
		return NULL;
	}

	spin_lock_init(&relay->lock);
	dma_fence_init(&relay->base, &vtpu_relay_ops, &relay->lock, dma_fence_context_alloc(1), 1);
	return relay;
}

/**
 * vtpu_relay_follow_point() - Have a relay take its error from a point of a timeline.
 * @relay: The relay, before it is installed.
 * @timeline: The timeline.
 * @point: The point.
 *
 * Return: A reference to the source to install the relay with, which signals after every fence
 * at @point; or NULL if the timeline has been reset, and no longer has the point.
 */
struct dma_fence *vtpu_relay_follow_point(struct vtpu_relay *relay, struct drm_syncobj *timeline,
					  u64 point)
{
	struct vtpu_timeline_hold hold;
	struct dma_fence *head, *source;
	struct vtpu_history *history;

	vtpu_timeline_lock(&hold, timeline);

	head = drm_syncobj_fence_get(timeline);
	history = vtpu_history_of(head);
	source = dma_fence_get(head);
	if (dma_fence_chain_find_seqno(&source, point)) {
		dma_fence_put(source);
		source = NULL;
		goto unlock;
	}

	/* Where the history is silent, only a link that another driver added knows better. */
	relay->origin = vtpu_history_find(history, point);
	relay->follows_point = relay->origin || !to_dma_fence_chain(source) ||
			       source->seqno < point || (history && vtpu_history_of(source));
	source = source ?: dma_fence_get_stub();
unlock:
	vtpu_timeline_unlock(&hold);
	dma_fence_put(head);
	return source;
}

/**
 * vtpu_relay_charge() - Count a relay among a user's pending transfers, until it signals.
 * @relay: The relay, which must be installed if this succeeds.
 * @client: The user's file. The charge outlasts it, as the relay does.
 *
 * Return: What vtpu_quota_take() does.
 */
int vtpu_relay_charge(struct vtpu_relay *relay, struct vtpu_client *client)
{
	int ret = vtpu_quota_take(client, VTPU_RESOURCE_TRANSFERS, 1);

	if (ret)
		return ret;

	drm_dev_get(&client->vdev->drm);
	relay->vdev = client->vdev;
	relay->user = client->user;
	INIT_WORK(&relay->charged_work, vtpu_relay_charged_work);
	return 0;
}

static void vtpu_history_init(struct vtpu_history *history)
{
	kref_init(&history->ref);
	spin_lock_init(&history->lock);
	INIT_WORK(&history->free_work, vtpu_history_free_work);
	__module_get(THIS_MODULE);
}

/* Has the relay share the history of the locked @timeline, which ends in @head, or begin one. */
static void vtpu_relay_set_history(struct vtpu_relay *relay, struct drm_syncobj *timeline,
				   struct dma_fence *head)
{
	struct vtpu_history *old = vtpu_history_of(head), *history = relay->history;

	if (old && old->owner == timeline && old->tip == dma_fence_chain_contained(head)->context) {
		kfree(history);
		kref_get(&old->ref);
		relay->history = old;
	} else {
		vtpu_history_init(history);
		history->owner = timeline;
		history->copied = old ? head->seqno : 0;
		/* Copies of copies must not pile up histories that have nothing to tell. */
		if (old && RB_EMPTY_ROOT(&old->spans)) {
			history->copied = old->copied;
			old = old->parent;
		}
		if (old)
			kref_get(&old->ref);
		history->parent = old;
	}
	relay->history->tip = relay->base.context;
}

static void vtpu_relay_add_point(struct vtpu_relay *relay, struct drm_syncobj *timeline, u64 point)
{
	struct vtpu_span *room = no_free_ptr(relay->span);
	struct vtpu_timeline_hold hold;
	struct dma_fence *head;

	/* Finding the timeline's history and adding the point to both must be one step. */
	vtpu_timeline_lock(&hold, timeline);

	head = drm_syncobj_fence_get(timeline);
	vtpu_relay_set_history(relay, timeline, head);
	if (point)
		relay->span = vtpu_history_enter(relay->history, room, point,
						 to_dma_fence_chain(head) ? head->seqno : 0);
	else
		kfree(room);
	dma_fence_put(head);

	/*
	 * The syncobj takes over the link's only reference, so a reset by another thread can
	 * release the link at once. It is freed by RCU, and nobody is left to read its error.
	 */
	rcu_read_lock();
	drm_syncobj_add_point(timeline, relay->link, &relay->base, point);
	if (!dma_fence_get_rcu(&relay->link->base))
		relay->link = NULL;
	rcu_read_unlock();

	vtpu_timeline_unlock(&hold);
}

/**
 * vtpu_relay_install() - Give a syncobj a relay of a fence. This cannot fail.
 * @relay: The relay, which the caller no longer owns afterwards.
 * @source: The fence. The relay takes a reference of its own.
 * @syncobj: The syncobj.
 * @point: The point, if the relay was created for a timeline.
 */
void vtpu_relay_install(struct vtpu_relay *relay, struct dma_fence *source,
			struct drm_syncobj *syncobj, u64 point)
{
	if (relay->link) {
		vtpu_relay_add_point(relay, syncobj, point);
	} else {
		vtpu_history_init(relay->history);
		drm_syncobj_replace_fence(syncobj, &relay->base);
	}

	relay->source = dma_fence_get(source);
	if (dma_fence_add_callback(source, &relay->cb, vtpu_relay_source_signalled))
		vtpu_relay_source_signalled(source, &relay->cb);
}
