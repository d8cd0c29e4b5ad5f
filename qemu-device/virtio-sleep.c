/* SPDX-License-Identifier: MIT */
/*
 * Lets vtpu-vm's guest keep the host's files, and its port to the host, through
 * a suspend to idle.
 *
 * On resume Linux resets every virtio device, unless the device says that it
 * keeps its state in D3. Its 9p driver cannot recover from that, and in 7.3 a
 * serial port stays disconnected. QEMU's devices do keep their state, but have
 * no power management capability to say so with.
 */

#include "qemu/osdep.h"
#include "qemu/module.h"
#include "qapi/error.h"
#include "qemu-compat.h"

static int declare_state_kept(Object *obj, void *opaque)
{
    PCIDevice *pdev;
    int pm;

    if (!object_dynamic_cast(obj, "virtio-9p-pci-base") &&
        !object_dynamic_cast(obj, "virtio-serial-pci-base")) {
        return 0;
    }
    pdev = PCI_DEVICE(obj);
    pm = pci_find_capability(pdev, PCI_CAP_ID_PM);
    if (!pm) {
        pm = pci_add_capability(pdev, PCI_CAP_ID_PM, 0, PCI_PM_SIZEOF,
                                &error_fatal);
        pci_set_word(pdev->config + pm + PCI_PM_PMC, PCI_PM_CAP_VER_1_1);
        pci_set_word(pdev->wmask + pm + PCI_PM_CTRL, PCI_PM_CTRL_STATE_MASK);
    }
    pci_word_test_and_set_mask(pdev->config + pm + PCI_PM_CTRL,
                               PCI_PM_CTRL_NO_SOFT_RESET);
    return 0;
}

static void machine_is_made(Notifier *notifier, void *data)
{
    object_child_foreach_recursive(qdev_get_machine(), declare_state_kept,
                                   NULL);
}

static void await_machine(void)
{
    static Notifier notifier = { .notify = machine_is_made };

    qemu_add_machine_init_done_notifier(&notifier);
}

type_init(await_machine)
