/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* A client's address space. */
#ifndef __VTPU_VM_H__
#define __VTPU_VM_H__

#include <linux/sizes.h>

#include <drm/drm_mm.h>

#include "vtpu_page_table.h"

#define VTPU_BASE_MAPPINGS		65536
#define VTPU_MAX_PAGE_TABLE_BYTES	SZ_64M

struct drm_device;
struct drm_file;
struct vtpu_client;

/**
 * struct vtpu_vm - An address space. Protected by &vtpu_client.lock.
 */
struct vtpu_vm {
	/** @ranges: The bindings. */
	struct drm_mm ranges;

	/** @mappings: How many there are. */
	u32 mappings;

	/** @page_table: The same, as the chip reads it. */
	struct vtpu_page_table page_table;
};

int vtpu_vm_init(struct vtpu_client *client);
void vtpu_vm_fini(struct vtpu_client *client);
int vtpu_vm_restore(struct vtpu_client *client, u64 epoch);

int vtpu_bind_ioctl(struct drm_device *drm, void *data, struct drm_file *file);
int vtpu_unbind_ioctl(struct drm_device *drm, void *data, struct drm_file *file);

#endif
