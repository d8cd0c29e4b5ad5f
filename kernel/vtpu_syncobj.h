/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* The driver's versions of those ioctls of the DRM core that would lose a fence's error. */
#ifndef __VTPU_SYNCOBJ_H__
#define __VTPU_SYNCOBJ_H__

struct drm_device;
struct drm_file;

int vtpu_syncobj_transfer_ioctl(struct drm_device *drm, void *data, struct drm_file *file);
int vtpu_syncobj_export_point_ioctl(struct drm_device *drm, void *data, struct drm_file *file);
int vtpu_syncobj_import_point_ioctl(struct drm_device *drm, void *data, struct drm_file *file);
int vtpu_syncobj_timeline_signal_ioctl(struct drm_device *drm, void *data, struct drm_file *file);

#endif
