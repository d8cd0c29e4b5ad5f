/* SPDX-License-Identifier: MIT */
/*
 * Cancelling tokens, and the cancel policies. A token keeps no list of its launches: each job
 * points to its token, and a cancel looks through the unfinished jobs. So a launch that ends has no
 * list to leave, and never waits for a cancel.
 */
#ifndef VTPU_RUNTIME_LIFECYCLE_CANCEL_H
#define VTPU_RUNTIME_LIFECYCLE_CANCEL_H

#include "runtime/lifecycle/lifecycle.h"

/* Whether `policy` is in the table of policies, or is VTPU_CANCEL_DEFAULT. It needs no lock. */
bool cancel_policy_exists(enum vtpu_cancel_policy policy);

/*
 * Applies the client's policy for the jobs whose tokens are newly cancelled. It may drop the lock.
 */
void cancel_apply_policy(vtpu_client *client);

#endif
