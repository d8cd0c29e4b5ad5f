/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Resets and errors that the PCI core deals with. */
#ifndef __VTPU_PCI_ERROR_H__
#define __VTPU_PCI_ERROR_H__

struct pci_error_handlers;
struct vtpu_device;

extern const struct pci_error_handlers vtpu_pci_error_handlers;

int vtpu_pci_error_init(struct vtpu_device *vdev);

#endif
