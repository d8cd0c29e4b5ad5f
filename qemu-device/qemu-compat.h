/* SPDX-License-Identifier: MIT */
/* What differs between QEMU releases, from 7.2 to 10.0. */
#ifndef VTPU_QEMU_COMPAT_H
#define VTPU_QEMU_COMPAT_H

#if QEMU_VERSION_MAJOR >= 8
#include "hw/pci/pci_device.h"
#else
#include "hw/pci/pci.h"
#endif

#if QEMU_VERSION_MAJOR >= 10
#include "system/runstate.h"
#include "system/system.h"
#define VTPU_PROPERTIES_CONST const
#define VTPU_PROPERTIES_END
#else
#include "sysemu/runstate.h"
#include "sysemu/sysemu.h"
#define VTPU_PROPERTIES_CONST
#define VTPU_PROPERTIES_END DEFINE_PROP_END_OF_LIST()
#endif

#if QEMU_VERSION_MAJOR * 100 + QEMU_VERSION_MINOR < 902
#define device_class_set_legacy_reset(dc, function) ((dc)->reset = (function))
#endif

#endif
