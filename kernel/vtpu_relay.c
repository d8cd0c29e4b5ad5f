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
 */

#include <linux/dma-fence-array.h>
#include <linux/dma-fence-chain.h>
#include <linux/irq_work.h>
#include <linux/module.h>
#include <linux/rbtree.h>
#include <linux/slab.h>

#include <drm/drm_drv.h>
#include <drm/drm_syncobj.h>

#include "vtpu_client.h"
#include "vtpu_device.h"
#include "vtpu_drv.h"
#include "vtpu_relay.h"

/**
 * struct vtpu_failure - The points of a timeline that one failed link stands for.
 */
struct vtpu_failure {
	/** @node: In &vtpu_history.failures. */
	struct rb_node node;

	/** @context: The link's context. A point that is added out of order begins a new one. */
	u64 context;

	/** @after: The point before the first. */
	u64 after;

	/** @last: The last point. */
	u64 last;

	/** @error: The error. */
	int error;
};

/**
 * struct vtpu_history - A timeline's failures. Every relay has one, and it keeps the module.
 */
struct vtpu_history {
	/** @ref: Held by each relay. */
	struct kref ref;

	/** @lock: Protects @failures. */
	spinlock_t lock;

	/** @failures: Each &struct vtpu_failure, by context and point. */
	struct rb_root failures;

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

	/** @work: Signals it, if @source is a relay too. */
	struct irq_work work;

	/** @history: A reference. */
	struct vtpu_history *history;

	/** @link: For a timeline, a reference to the link that holds it, until it signals. */
	struct dma_fence_chain *link;

	/** @failure: For a timeline, room for its entry in @history, until it signals. */
	struct vtpu_failure *failure;

	/** @error_is_known: Its error is already in @base, and that of @source does not count. */
	bool error_is_known;

	/** @vdev: If it is charged as a pending transfer, a reference to the device. */
	struct vtpu_device *vdev;

	/** @user: The account on @vdev that is charged. */
	u32 user;

	/** @put_work: Drops @vdev, which an interrupt may not, and then the relay. */
	struct work_struct put_work;
};

/* Makes finding a timeline's history and adding a point to it one step. */
static DEFINE_MUTEX(vtpu_timeline_lock);

static const struct dma_fence_ops vtpu_relay_ops;

#define to_vtpu_failure(ptr) rb_entry(ptr, struct vtpu_failure, node)

static void vtpu_history_free_work(struct work_struct *work)
{
	struct vtpu_history *history = container_of(work, struct vtpu_history, free_work);
	struct vtpu_failure *failure, *next;

	rbtree_postorder_for_each_entry_safe(failure, next, &history->failures, node) {
		kfree(failure);
		cond_resched();
	}
	kfree(history);
	module_put(THIS_MODULE);
}

static void vtpu_history_release(struct kref *ref)
{
	queue_work(vtpu_wq, &container_of(ref, struct vtpu_history, ref)->free_work);
}

/* Finds the failure that holds the last point of @key, another failure. */
static int vtpu_failure_compare(const void *key, const struct rb_node *node)
{
	const struct vtpu_failure *wanted = key, *failure = to_vtpu_failure(node);

	if (wanted->context != failure->context)
		return wanted->context < failure->context ? -1 : 1;

	return wanted->last <= failure->after ? -1 : wanted->last > failure->last;
}

static bool vtpu_failure_less(struct rb_node *a, const struct rb_node *b)
{
	return vtpu_failure_compare(to_vtpu_failure(a), b) < 0;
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

/* The link cannot signal, and so cannot be dropped from its timeline, before the relay has. */
static void vtpu_relay_fail_link(struct vtpu_relay *relay)
{
	struct vtpu_failure *failure = no_free_ptr(relay->failure);
	struct dma_fence_chain *link = relay->link;
	unsigned long flags;

	dma_fence_set_error(&link->base, relay->base.error);

	failure->context = link->base.context;
	failure->after = link->prev_seqno;
	failure->last = link->base.seqno;
	failure->error = relay->base.error;

	spin_lock_irqsave(&relay->history->lock, flags);
	rb_add(&failure->node, &relay->history->failures, vtpu_failure_less);
	spin_unlock_irqrestore(&relay->history->lock, flags);
}

static void vtpu_relay_put_work(struct work_struct *work)
{
	struct vtpu_relay *relay = container_of(work, struct vtpu_relay, put_work);

	drm_dev_put(&relay->vdev->drm);
	dma_fence_put(&relay->base);
}

static void vtpu_relay_signal(struct vtpu_relay *relay)
{
	int error = relay->error_is_known ? 0 : vtpu_source_error(relay->source);

	if (error)
		dma_fence_set_error(&relay->base, error);
	if (relay->link && relay->base.error)
		vtpu_relay_fail_link(relay);
	if (relay->vdev)
		vtpu_quota_give(relay->vdev, relay->user, VTPU_RESOURCE_TRANSFERS, 1);

	dma_fence_signal_timestamp(&relay->base, dma_fence_timestamp(relay->source));

	kfree(relay->failure);
	if (relay->link)
		dma_fence_put(&relay->link->base);
	dma_fence_put(relay->source);
	if (relay->vdev)
		queue_work(vtpu_wq, &relay->put_work);
	else
		dma_fence_put(&relay->base);
}

static void vtpu_relay_work(struct irq_work *work)
{
	vtpu_relay_signal(container_of(work, struct vtpu_relay, work));
}

static void vtpu_relay_source_signalled(struct dma_fence *source, struct dma_fence_cb *cb)
{
	struct vtpu_relay *relay = container_of(cb, struct vtpu_relay, cb);

	/* Userspace can string any number of relays together, so they must not recurse. */
	if (source->ops == &vtpu_relay_ops)
		irq_work_queue(&relay->work);
	else
		vtpu_relay_signal(relay);
}

/* Frees a relay that was never installed. Takes NULL too. */
void vtpu_relay_discard(struct vtpu_relay *relay)
{
	if (!relay)
		return;

	kfree(relay->history);
	kfree(relay->failure);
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
		relay->failure = kzalloc(sizeof(*relay->failure), GFP_KERNEL_ACCOUNT);
	}
	if (!relay->history || (for_timeline && (!relay->link || !relay->failure))) {
		vtpu_relay_discard(relay);
		return NULL;
	}

	spin_lock_init(&relay->lock);
	dma_fence_init(&relay->base, &vtpu_relay_ops, &relay->lock, dma_fence_context_alloc(1), 1);
	init_irq_work(&relay->work, vtpu_relay_work);
	return relay;
}

/* Gives a relay the error, if any, of a point whose link its timeline has dropped. */
void vtpu_relay_take_error(struct vtpu_relay *relay, struct drm_syncobj *timeline, u64 point)
{
	struct dma_fence *head = drm_syncobj_fence_get(timeline);
	struct vtpu_history *history = vtpu_history_of(head);

	relay->error_is_known = true;
	if (history) {
		const struct vtpu_failure key = { .context = head->context, .last = point };
		struct rb_node *node;

		spin_lock_irq(&history->lock);
		node = rb_find(&key, &history->failures, vtpu_failure_compare);
		if (node)
			dma_fence_set_error(&relay->base, to_vtpu_failure(node)->error);
		spin_unlock_irq(&history->lock);
	}
	dma_fence_put(head);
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
	INIT_WORK(&relay->put_work, vtpu_relay_put_work);
	return 0;
}

/* Makes the relay share @inherited, or else begin the history that it has room for. */
static void vtpu_relay_set_history(struct vtpu_relay *relay, struct vtpu_history *inherited)
{
	if (inherited) {
		kfree(relay->history);
		kref_get(&inherited->ref);
		relay->history = inherited;
		return;
	}

	kref_init(&relay->history->ref);
	spin_lock_init(&relay->history->lock);
	INIT_WORK(&relay->history->free_work, vtpu_history_free_work);
	__module_get(THIS_MODULE);
}

static void vtpu_relay_add_point(struct vtpu_relay *relay, struct drm_syncobj *timeline, u64 point)
{
	struct dma_fence *head;

	guard(mutex)(&vtpu_timeline_lock);

	head = drm_syncobj_fence_get(timeline);
	vtpu_relay_set_history(relay, vtpu_history_of(head));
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
		vtpu_relay_set_history(relay, NULL);
		drm_syncobj_replace_fence(syncobj, &relay->base);
	}

	relay->source = dma_fence_get(source);
	if (dma_fence_add_callback(source, &relay->cb, vtpu_relay_source_signalled))
		vtpu_relay_signal(relay);
}
