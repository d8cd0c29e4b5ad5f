/* SPDX-License-Identifier: MIT */
/*
 * Serving a running program's transfers to and from the host. These functions run without the lock.
 */
#ifndef VTPU_RUNTIME_LAUNCHES_HANDLERS_H
#define VTPU_RUNTIME_LAUNCHES_HANDLERS_H

#include <vtpu/program.h>

#include "program/executable.h"
#include "runtime/status.h"

VTPU_MUST_CHECK vtpu_status *handlers_check(const vtpu_handler *handlers, size_t count);

/*
 * Calls the transfer's handler on the arrays in `staging`. The caller fills in the chip, the
 * replica and the partition of `who`.
 */
VTPU_MUST_CHECK vtpu_status *handlers_serve(const vtpu_handler *handlers, size_t count,
                                            const struct program_transfer *transfer, char *staging,
                                            vtpu_transfer who);

#endif
