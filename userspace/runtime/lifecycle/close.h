/* SPDX-License-Identifier: MIT */
/* Closing a client's system, and halting its chips. */
#ifndef VTPU_RUNTIME_LIFECYCLE_CLOSE_H
#define VTPU_RUNTIME_LIFECYCLE_CLOSE_H

#include "runtime/lifecycle/lifecycle.h"

/* If the system is noted as closed, has the driver stop its jobs. This drops the lock. */
VTPU_MUST_CHECK vtpu_status *close_halt_chips(vtpu_client *client);
/* As close_halt_chips(), for a caller that holds `system_lock`. */
VTPU_MUST_CHECK vtpu_status *close_halt_chips_locked(vtpu_client *client);

#endif
