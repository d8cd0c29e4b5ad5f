/* SPDX-License-Identifier: MIT */
/*
 * Writes to configuration space are handled here and not by libvfio-user, which would not say that
 * bus mastering has been turned off. The chip must stop before the guest's write returns.
 */
#include "config_space.h"

#include <string.h>

#include <vtpu/hw.h>

#define MSIX_CAPABILITY 0x40
#define EXPRESS_CAPABILITY 0x80
#define DEVICE_CONTROL (EXPRESS_CAPABILITY + PCI_EXP_DEVCTL)

/* The 16-bit registers that take writes, and which of their bits do. A reset clears those. */
static const uint16_t writable_bits[PCI_CFG_SPACE_SIZE / 2] = {
    [PCI_COMMAND / 2] = PCI_COMMAND_MEMORY | PCI_COMMAND_MASTER | PCI_COMMAND_PARITY |
                        PCI_COMMAND_SERR | PCI_COMMAND_INTX_DISABLE,
    [PCI_CACHE_LINE_SIZE / 2] = 0xff,
    [PCI_INTERRUPT_LINE / 2] = 0xff,
    [(MSIX_CAPABILITY + PCI_MSIX_FLAGS) / 2] = PCI_MSIX_FLAGS_ENABLE | PCI_MSIX_FLAGS_MASKALL,
    [DEVICE_CONTROL / 2] = (uint16_t)~PCI_EXP_DEVCTL_BCR_FLR,
    [(EXPRESS_CAPABILITY + PCI_EXP_LNKCTL) / 2] = PCI_EXP_LNKCTL_CCC | PCI_EXP_LNKCTL_ES,
};

static uint8_t writable_in_byte(size_t offset)
{
    return offset < PCI_CFG_SPACE_SIZE ? writable_bits[offset / 2] >> offset % 2 * 8 : 0;
}

static uint8_t *bytes_of(vfu_ctx_t *context)
{
    return (uint8_t *)vfu_pci_get_config_space(context);
}

bool config_space_init(vfu_ctx_t *context)
{
    /* The offset of the pending bits is in units of 8 bytes. */
    struct msixcap msix = {
        .hdr.id = PCI_CAP_ID_MSIX,
        .mxc.ts = VTPU_MSIX_VECTORS - 1,
        .mtab.tbir = VTPU_BAR_MSIX,
        .mpba = {.pbir = VTPU_BAR_MSIX, .pbao = MSIX_BAR_SIZE / 2 / 8},
    };
    struct pxcap express = {
        .hdr.id = PCI_CAP_ID_EXP,
        .pxcaps = {.ver = 2, .dpt = PCI_EXP_TYPE_ENDPOINT},
        .pxdcap = {.rer = 1, .flrc = 1},
        .pxlcap.stuff = PCI_EXP_LNKCAP_SLS_2_5GB | PCI_EXP_LNKSTA_NLW_X1,
        .pxls.stuff = PCI_EXP_LNKSTA_CLS_2_5GB | PCI_EXP_LNKSTA_NLW_X1,
    };

    if (vfu_pci_init(context, VFU_PCI_TYPE_EXPRESS, PCI_HEADER_TYPE_NORMAL, 0) != 0)
        return false;
    vfu_pci_set_id(context, VTPU_PCI_VENDOR, VTPU_PCI_DEVICE, VTPU_PCI_VENDOR, VTPU_PCI_DEVICE);
    vfu_pci_set_class(context, VTPU_PCI_CLASS >> 8, VTPU_PCI_CLASS & 0xff, 0);
    bytes_of(context)[PCI_REVISION_ID] = VTPU_HW_VERSION;
    return vfu_pci_add_capability(context, MSIX_CAPABILITY, 0, &msix) >= 0 &&
           vfu_pci_add_capability(context, EXPRESS_CAPABILITY, 0, &express) >= 0;
}

void config_space_reset(vfu_ctx_t *context)
{
    static const uint8_t zeros[PCI_CFG_SPACE_SIZE];

    config_space_write(context, zeros, sizeof zeros, 0);
}

void config_space_read(vfu_ctx_t *context, uint8_t *data, size_t size, size_t offset)
{
    memcpy(data, bytes_of(context) + offset, size);
}

bool config_space_write(vfu_ctx_t *context, const uint8_t *data, size_t size, size_t offset)
{
    uint8_t *bytes = bytes_of(context);
    bool wants_reset = false;

    for (size_t at = offset; at < offset + size; at++, data++) {
        uint8_t mask = writable_in_byte(at);

        bytes[at] = (bytes[at] & ~mask) | (*data & mask);
        wants_reset |= at == DEVICE_CONTROL + 1 && (*data << 8 & PCI_EXP_DEVCTL_BCR_FLR);
    }
    return wants_reset;
}

bool config_space_is_bus_master(vfu_ctx_t *context)
{
    return bytes_of(context)[PCI_COMMAND] & PCI_COMMAND_MASTER;
}
