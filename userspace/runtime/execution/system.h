/* SPDX-License-Identifier: MIT */
/*
 * Noting that the client's system has closed, and the errors that follow from a close or from the
 * driver. lifecycle/ halts the chips, and opens the system again.
 */
#ifndef VTPU_RUNTIME_EXECUTION_SYSTEM_H
#define VTPU_RUNTIME_EXECUTION_SYSTEM_H

#include "runtime/execution/execution.h"

/* The causes of a close that only the library knows of. They extend enum drm_vtpu_close_cause. */
enum {
    CAUSE_CANCEL = 1000,
    CAUSE_DESTROY,
    CAUSE_NO_VMEM,
};

/*
 * Sets `client->closed`, so that nothing more is submitted. `culprit` is the chip that the cause
 * speaks of. The first cause is kept, unless the client is being destroyed.
 */
void system_note_closed(vtpu_client *client, uint32_t cause, uint32_t culprit);
/* Asks the driver whether the chip knows of a close, and notes it if so. */
void system_poll_chip(struct chip *chip);
/* The error for a job on this chip that the close has ended. */
vtpu_status *system_interrupted(const struct chip *chip);

/*
 * The error for a transport call that failed to do `what`, with the negated errno `error`. If a
 * close made it fail, the error is the close's.
 */
vtpu_status *driver_error(struct chip *chip, int error, const char *what);

#endif
