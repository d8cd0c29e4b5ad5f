/* SPDX-License-Identifier: MIT */
/* The thread that calls the callbacks of a client's events, one at a time and without the lock. */
#ifndef VTPU_RUNTIME_EXECUTION_CALLBACKS_H
#define VTPU_RUNTIME_EXECUTION_CALLBACKS_H

#include "runtime/execution/execution.h"

/* Starts that thread unless it is running. The client must not have been destroyed. */
VTPU_MUST_CHECK vtpu_status *callbacks_start(vtpu_client *client);

#endif
