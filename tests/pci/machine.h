/* SPDX-License-Identifier: MIT */
/*
 * A QEMU with a chip behind a root port, and no guest: the test plays the CPU through QEMU's qtest
 * protocol, and shares its RAM. The clock moves only when the test moves it.
 */
#ifndef VTPU_TESTS_PCI_MACHINE_H
#define VTPU_TESTS_PCI_MACHINE_H

#include <setjmp.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#define RAM_SIZE (64U << 20)
#define HBM_SIZE (6U << 20)

/* Where machine_enable_chip() puts the BARs. */
#define REGISTERS_AT 0xe0000000U
#define MSIX_AT 0xe0010000U
#define HBM_AT 0xe0800000U

/* PCI functions, as bus << 8 | device << 3. */
#define PORT 0x040
#define CHIP 0x100

extern uint8_t *ram;

/* cmocka fixtures. Stopping fails unless QEMU quits in good order. */
int machine_start(void **state);
int machine_start_with_iommu(void **state); /* an Intel one, which is still off */
int machine_stop(void **state);

/* Does what firmware does: numbers the bus, places the BARs and allows DMA. */
void machine_enable_chip(void);
void machine_advance_ms(unsigned milliseconds);
/* Suspends it to RAM, as ACPI does. */
void machine_suspend(void);
/* The host memory that QEMU has in use. */
uint64_t machine_resident_bytes(void);

uint64_t bus_read(uint64_t address, unsigned size);
void bus_write(uint64_t address, unsigned size, uint64_t value);
uint32_t config_read(unsigned function, unsigned offset, unsigned size);
void config_write(unsigned function, unsigned offset, unsigned size, uint32_t value);
unsigned config_find_capability(unsigned function, unsigned id);

/* Gives QMP's reply, which lasts until the next. `arguments` is the inside of a JSON object. */
const char *qmp(const char *command, const char *arguments);
void qmp_succeeds(const char *command, const char *arguments);
void qmp_fails(const char *command, const char *arguments, const char *message);

#endif
