/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Which ioctls reach the DRM core. */
#ifndef __VTPU_IOCTL_H__
#define __VTPU_IOCTL_H__

struct file;

long vtpu_ioctl(struct file *filp, unsigned int cmd, unsigned long arg);

#ifdef CONFIG_COMPAT
long vtpu_compat_ioctl(struct file *filp, unsigned int cmd, unsigned long arg);
#else
#define vtpu_compat_ioctl NULL
#endif

#endif
