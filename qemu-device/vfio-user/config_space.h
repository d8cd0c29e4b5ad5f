/* SPDX-License-Identifier: MIT */
/* A chip's PCI configuration space. QEMU keeps the BARs' addresses and the MSI-X table itself. */
#ifndef VTPU_SERVER_CONFIG_SPACE_H
#define VTPU_SERVER_CONFIG_SPACE_H

#include <libvfio-user.h>

#define MSIX_BAR_SIZE 4096

/* Gives the function its identity and capabilities. On failure sets errno. */
bool config_space_init(vfu_ctx_t *context);
void config_space_reset(vfu_ctx_t *context);

/* The range lies inside the space. A write gives whether it asks for a function-level reset. */
void config_space_read(vfu_ctx_t *context, uint8_t *data, size_t size, size_t offset);
bool config_space_write(vfu_ctx_t *context, const uint8_t *data, size_t size, size_t offset);

bool config_space_is_bus_master(vfu_ctx_t *context);

#endif
