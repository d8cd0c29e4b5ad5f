/* SPDX-License-Identifier: MIT */
/* Whether the client's system is open; closing it, and opening it again. */
#ifndef VTPU_RUNTIME_SYSTEM_H
#define VTPU_RUNTIME_SYSTEM_H

#include "runtime/client.h"

/* Asks the driver, and gives the error for new work, or NULL if the system is open. */
VTPU_MUST_CHECK vtpu_status *system_check(vtpu_client *client);
/*
 * The same without a system call, for work that is about to be submitted. It misses a close that
 * the driver has yet to learn of, which then ends that work.
 */
VTPU_MUST_CHECK vtpu_status *system_admit(vtpu_client *client);

/* The error for a transport call that failed to do `what`. It names a closed system as the cause.
 */
vtpu_status *system_error(struct chip *chip, int error, const char *what);
/* The error for work that the close has ended. */
vtpu_status *system_interrupted(const struct chip *chip);

/*
 * From here on nothing is submitted. `cause` is an enum drm_vtpu_close_cause, or one of those
 * below, and `culprit` the chip that it speaks of. The first cause is kept.
 */
void system_note_closed(vtpu_client *client, uint32_t cause, uint32_t culprit);

enum {
    CAUSE_CANCEL = 1000,
    CAUSE_DESTROY,
    CAUSE_NO_VMEM,
};

/* Halts the chips if the system is noted as closed. It drops the lock. */
VTPU_MUST_CHECK vtpu_status *system_quiesce(vtpu_client *client);

#endif
