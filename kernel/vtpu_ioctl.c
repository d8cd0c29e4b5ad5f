// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * Which ioctls reach the DRM core.
 *
 * The core keeps its display and authentication ioctls from render nodes, but not from accel
 * nodes, although some of them follow a pointer to a master that only a primary node has. So the
 * driver names those that it wants, and refuses the rest as a render node would.
 */

#include <linux/uaccess.h>

#include <drm/drm.h>
#include <drm/drm_ioctl.h>

#include "vtpu_compat.h"
#include "vtpu_ioctl.h"
#include "vtpu_syncobj.h"

/* The core goes by an ioctl's number alone, whatever its size and direction, and so must this. */
static int vtpu_ioctl_permit(unsigned int cmd)
{
	if (_IOC_TYPE(cmd) != DRM_IOCTL_BASE)
		return -ENOTTY;

	switch (_IOC_NR(cmd)) {
	case DRM_COMMAND_BASE ... DRM_COMMAND_END - 1:
	case _IOC_NR(DRM_IOCTL_VERSION):
	case _IOC_NR(DRM_IOCTL_GET_CAP):
	case _IOC_NR(DRM_IOCTL_GEM_CLOSE):
	case _IOC_NR(DRM_IOCTL_PRIME_HANDLE_TO_FD):
	case _IOC_NR(DRM_IOCTL_PRIME_FD_TO_HANDLE):
	case _IOC_NR(DRM_IOCTL_SYNCOBJ_CREATE):
	case _IOC_NR(DRM_IOCTL_SYNCOBJ_DESTROY):
	case _IOC_NR(DRM_IOCTL_SYNCOBJ_HANDLE_TO_FD):
	case _IOC_NR(DRM_IOCTL_SYNCOBJ_FD_TO_HANDLE):
	case _IOC_NR(DRM_IOCTL_SYNCOBJ_WAIT):
	case _IOC_NR(DRM_IOCTL_SYNCOBJ_RESET):
	case _IOC_NR(DRM_IOCTL_SYNCOBJ_SIGNAL):
	case _IOC_NR(DRM_IOCTL_SYNCOBJ_TIMELINE_WAIT):
	case _IOC_NR(DRM_IOCTL_SYNCOBJ_QUERY):
	case _IOC_NR(DRM_IOCTL_SYNCOBJ_TRANSFER):
	case _IOC_NR(DRM_IOCTL_SYNCOBJ_TIMELINE_SIGNAL):
	case _IOC_NR(DRM_IOCTL_SYNCOBJ_EVENTFD):
		return 0;
	default:
		return -EACCES;
	}
}

/* Calls @handler in place of the core's. Like the core, this zero-extends a short argument. */
static long vtpu_ioctl_override(struct file *filp, unsigned int cmd, unsigned long arg,
				drm_ioctl_t *handler)
{
	union {
		struct drm_syncobj_transfer transfer;
		struct drm_syncobj_timeline_array signal;
	} args;
	size_t size = cmd & IOC_IN ? min_t(size_t, _IOC_SIZE(cmd), sizeof(args)) : 0;

	memset(&args, 0, sizeof(args));
	if (copy_from_user(&args, (void __user *)arg, size))
		return -EFAULT;

	return drm_ioctl_kernel(filp, handler, &args, 0);
}

/* Calls @handler for a sync_file at a timeline's point, and leaves the other uses to the core. */
static long vtpu_ioctl_override_at_point(struct file *filp, unsigned int cmd, unsigned long arg,
					 u32 sync_file_flag, drm_ioctl_t *handler)
{
	struct drm_syncobj_handle args = {};
	size_t size = min_t(size_t, _IOC_SIZE(cmd), sizeof(args));
	long ret;

	if ((cmd & IOC_IN) && copy_from_user(&args, (void __user *)arg, size))
		return -EFAULT;

	if (!vtpu_compat_handle_point(&args) || args.flags == sync_file_flag) {
		/* The core reads the argument again, and must not find a point there by then. */
		size = min(size, offsetofend(struct drm_syncobj_handle, pad));
		return drm_ioctl(filp, _IOC(_IOC_DIR(cmd), DRM_IOCTL_BASE, _IOC_NR(cmd), size),
				 arg);
	}

	ret = drm_ioctl_kernel(filp, handler, &args, 0);
	if (!ret && (cmd & IOC_OUT) && copy_to_user((void __user *)arg, &args, size))
		return -EFAULT;

	return ret;
}

long vtpu_ioctl(struct file *filp, unsigned int cmd, unsigned long arg)
{
	int ret = vtpu_ioctl_permit(cmd);

	if (ret)
		return ret;

	switch (_IOC_NR(cmd)) {
	case _IOC_NR(DRM_IOCTL_SYNCOBJ_TRANSFER):
		return vtpu_ioctl_override(filp, cmd, arg, vtpu_syncobj_transfer_ioctl);
	case _IOC_NR(DRM_IOCTL_SYNCOBJ_TIMELINE_SIGNAL):
		return vtpu_ioctl_override(filp, cmd, arg, vtpu_syncobj_timeline_signal_ioctl);
	case _IOC_NR(DRM_IOCTL_SYNCOBJ_HANDLE_TO_FD):
		return vtpu_ioctl_override_at_point(filp, cmd, arg,
						    DRM_SYNCOBJ_HANDLE_TO_FD_FLAGS_EXPORT_SYNC_FILE,
						    vtpu_syncobj_export_point_ioctl);
	case _IOC_NR(DRM_IOCTL_SYNCOBJ_FD_TO_HANDLE):
		return vtpu_ioctl_override_at_point(filp, cmd, arg,
						    DRM_SYNCOBJ_FD_TO_HANDLE_FLAGS_IMPORT_SYNC_FILE,
						    vtpu_syncobj_import_point_ioctl);
	default:
		return drm_ioctl(filp, cmd, arg);
	}
}

#ifdef CONFIG_COMPAT
/* Of the permitted ioctls, only VERSION has another layout for 32-bit callers. */
long vtpu_compat_ioctl(struct file *filp, unsigned int cmd, unsigned long arg)
{
	if (_IOC_NR(cmd) != _IOC_NR(DRM_IOCTL_VERSION))
		return vtpu_ioctl(filp, cmd, arg);

	return vtpu_ioctl_permit(cmd) ?: drm_compat_ioctl(filp, cmd, arg);
}
#endif
