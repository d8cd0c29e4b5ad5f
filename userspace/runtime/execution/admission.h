/* SPDX-License-Identifier: MIT */
/*
 * Whether new work may start. Both functions give the close's error, or NULL if the system is open.
 */
#ifndef VTPU_RUNTIME_EXECUTION_ADMISSION_H
#define VTPU_RUNTIME_EXECUTION_ADMISSION_H

#include "runtime/execution/execution.h"

/* Asks the driver. If that reveals a close, the jobs that the close has stopped are ended. */
VTPU_MUST_CHECK vtpu_status *system_check(vtpu_client *client);
/*
 * As system_check(), but as a rule without a system call, for work that is about to be submitted.
 * It misses a close that the driver has yet to learn of, which then ends that work.
 */
VTPU_MUST_CHECK vtpu_status *system_admit(vtpu_client *client);

#endif
