/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* The CPU's view of buffers. */
#ifndef __VTPU_MMAP_H__
#define __VTPU_MMAP_H__

#include <linux/mm.h>

struct drm_gem_object;
struct vtpu_device;

extern const struct vm_operations_struct vtpu_mmap_ops;

int vtpu_mmap(struct drm_gem_object *obj, struct vm_area_struct *vma);
void vtpu_mmap_revoke(struct vtpu_device *vdev);

#endif
