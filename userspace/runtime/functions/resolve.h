/* SPDX-License-Identifier: MIT */
/* From a call's arguments to the variant that serves them. */
#ifndef VTPU_RUNTIME_FUNCTIONS_RESOLVE_H
#define VTPU_RUNTIME_FUNCTIONS_RESOLVE_H

#include "runtime/functions/functions.h"

/*
 * Takes the call's snapshot, and sets `call->variant` to a compiled variant that serves it. This
 * may drop the lock, but not after the last snapshot.
 */
VTPU_MUST_CHECK vtpu_status *call_resolve(struct call *call);

#endif
