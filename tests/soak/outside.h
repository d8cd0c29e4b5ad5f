/* SPDX-License-Identifier: MIT */
/* What can befall a guest and its chips. Most of it is done by serve-guest, on request. */
#ifndef VTPU_TESTS_SOAK_OUTSIDE_H
#define VTPU_TESTS_SOAK_OUTSIDE_H

enum removal {
    REMOVAL_BUTTON,    /* QMP's device_del: the kernel waits five seconds, and then lets go */
    REMOVAL_POWER_OFF, /* the guest turns the slot off */
    REMOVAL_SURPRISE,  /* the chip is gone before the kernel knows */
    REMOVAL_UNBIND,    /* the chip stays, and the driver leaves it */
    REMOVAL_COUNT,
};

/* Call it before forking: processes then take turns to ask. */
void outside_init(void);

/* `how` is "pause", "freeze" or "crowd". Returns when it is over. */
void outside_stall(const char *how, unsigned milliseconds);
void outside_inject(unsigned chip, const char *fault, unsigned argument);
/* `error` is one of QEMU's names for an uncorrectable error of PCI Express, such as MALF_TLP. */
void outside_raise_pci_error(unsigned chip, const char *error);
_Noreturn void outside_reset_machine(void);
/* 1 the first time that it is called, and one more each time, across reboots. */
long outside_count_boot(void);

/* Suspends every device and resumes it, and requires that the kernel counts a success. */
void machine_suspend(void);

/* These return once the driver has let go of the chip, or has it again. One at a time. */
void chip_remove(unsigned chip, enum removal how);
/* REMOVAL_BUTTON, with every device suspended by the time that the kernel lets go. */
void chip_remove_in_suspend(unsigned chip);
void chip_restore(unsigned chip, enum removal how);

#endif
