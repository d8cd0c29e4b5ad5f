/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Rationing what a chip has a fixed amount of, and saying which limit refused a call. */
#ifndef __VTPU_QUOTA_H__
#define __VTPU_QUOTA_H__

#include <linux/spinlock.h>
#include <linux/uidgid.h>

#include <drm/vtpu_accel.h>
#include <vtpu/hw.h>

struct vtpu_client;
struct vtpu_device;

enum vtpu_resource {
	VTPU_RESOURCE_CONTEXTS,
	VTPU_RESOURCE_QUEUES,
	VTPU_RESOURCE_TLB_RANGES,
	VTPU_RESOURCE_TRANSFERS,
	VTPU_RESOURCE_COUNT,
};

/**
 * struct vtpu_user - One user's account on one chip. It is vacant while it holds nothing.
 */
struct vtpu_user {
	/** @uid: Whose it is. */
	kuid_t uid;

	/** @held: How much of each &enum vtpu_resource. */
	u32 held[VTPU_RESOURCE_COUNT];
};

/**
 * struct vtpu_quota - Who holds what of one chip.
 */
struct vtpu_quota {
	/** @lock: Protects the rest, and each &vtpu_client.refusal. The interrupt takes it. */
	spinlock_t lock;

	/** @total: How much of each &enum vtpu_resource the chip has. */
	u32 total[VTPU_RESOURCE_COUNT];

	/** @used: The sums of all accounts. */
	u32 used[VTPU_RESOURCE_COUNT];

	/** @users: The accounts, by the number that the chip knows the user by. */
	struct vtpu_user users[VTPU_HW_USERS];
};

void vtpu_quota_init(struct vtpu_device *vdev);
int vtpu_quota_enter(struct vtpu_client *client);
int vtpu_quota_take(struct vtpu_client *client, enum vtpu_resource resource, u64 count);
void vtpu_quota_give(struct vtpu_device *vdev, u32 user, enum vtpu_resource resource, u32 count);

int vtpu_refuse(struct vtpu_client *client, int error, enum drm_vtpu_limit limit, u64 value);
struct drm_vtpu_refusal vtpu_last_refusal(struct vtpu_client *client);

#endif
