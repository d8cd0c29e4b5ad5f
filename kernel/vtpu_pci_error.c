// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* Resets and errors that the PCI core deals with. To clients each is a reset like any other. */

#include <linux/pci.h>

#include "vtpu_device.h"
#include "vtpu_pci_error.h"

/* The PCI core's own copy of the state is used up by every reset and resume, so we keep one. */
int vtpu_pci_error_init(struct vtpu_device *vdev)
{
	struct pci_dev *pdev = to_pci_dev(vdev->drm.dev);
	int ret = pci_save_state(pdev);

	if (ret)
		return ret;

	vdev->pci_state = pci_store_saved_state(pdev);
	return vdev->pci_state ? 0 : -ENOMEM;
}

/* Even an error that spares the link has lost a transfer, and nobody can tell whose. */
static pci_ers_result_t vtpu_pci_error_detected(struct pci_dev *pdev, pci_channel_state_t state)
{
	struct vtpu_device *vdev = pci_get_drvdata(pdev);

	vtpu_recovery_cut_off(vdev, VTPU_RESET_PCI_ERROR);
	if (state != pci_channel_io_perm_failure)
		return PCI_ERS_RESULT_NEED_RESET;

	vtpu_recovery_abandon(vdev);
	return PCI_ERS_RESULT_DISCONNECT;
}

static pci_ers_result_t vtpu_pci_slot_reset(struct pci_dev *pdev)
{
	struct vtpu_device *vdev = pci_get_drvdata(pdev);

	if (!pci_load_saved_state(pdev, vdev->pci_state))
		pci_restore_state(pdev);

	vtpu_recovery_reconnect(vdev);
	return vtpu_chip_check(vdev) ? PCI_ERS_RESULT_DISCONNECT : PCI_ERS_RESULT_RECOVERED;
}

static void vtpu_pci_reset_prepare(struct pci_dev *pdev)
{
	vtpu_recovery_cut_off(pci_get_drvdata(pdev), VTPU_RESET_REQUESTED);
}

static void vtpu_pci_reset_done(struct pci_dev *pdev)
{
	vtpu_recovery_reconnect(pci_get_drvdata(pdev));
}

const struct pci_error_handlers vtpu_pci_error_handlers = {
	.error_detected = vtpu_pci_error_detected,
	.slot_reset = vtpu_pci_slot_reset,
	.reset_prepare = vtpu_pci_reset_prepare,
	.reset_done = vtpu_pci_reset_done,
};
