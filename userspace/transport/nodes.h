// SPDX-License-Identifier: MIT
// The kernel's chips as sysfs and debugfs show them, without opening one. libdrm cannot list them:
// before 2.4.115 it knows nothing of /dev/accel.
#ifndef VTPU_TRANSPORT_NODES_H
#define VTPU_TRANSPORT_NODES_H

#include "transport/transport.h"

#include <stdio.h>

struct chip_node {
    uint32_t chip_index; // the chip's place in the pod, which need not be N in accelN
    char name[16];       // "accel0"
    char path[32];       // "/dev/accel/accel0"
    char pci_address[32];
};

// Lists the chips that the driver holds, by rising chip_index, and returns how many there are.
uint32_t chip_nodes_find(struct chip_node nodes[TRANSPORT_MAX_CHIPS]);

// These two read one of the chip's sysfs attributes, without its newline. They return 0 or a
// negative errno.
int chip_node_read(const struct chip_node *node, const char *attribute, char *text, size_t size);
int chip_node_read_number(const struct chip_node *node, const char *attribute, uint64_t *out);

// Opens one of the chip's debugfs files for reading, which needs root. NULL and errno if it cannot.
FILE *chip_node_open_debugfs(const struct chip_node *node, const char *file);

// Gives the path of the chip's crash dump. Returns a number that is higher for a newer dump, or 0
// if there is none.
uint64_t chip_node_find_dump(const struct chip_node *node, char *path, size_t size);

// "x+", "x-", "y+" or "y-", for an enum vtpu_hw_link.
const char *chip_link_name(uint32_t link);

// Returns 0 or a negative errno.
int chip_node_inject_fault(const struct chip_node *node, enum transport_fault fault,
                           uint64_t argument);

// How many chips on the PCI bus the driver does not hold.
uint32_t chip_nodes_count_unbound(void);

// Binds the driver to every chip that has no driver. Returns how many, or a negative errno. An
// unplugged chip has no node, so a caller that did not see it before can only replug them all.
int chip_nodes_replug_all(void);

#endif
