/* SPDX-License-Identifier: MIT */
/*
 * Moving jobs along: to the chip as soon as they may go, and to their ends once the chip reports.
 * scheduler.c begins with how.
 */
#ifndef VTPU_RUNTIME_EXECUTION_SCHEDULER_H
#define VTPU_RUNTIME_EXECUTION_SCHEDULER_H

#include "runtime/execution/execution.h"

enum {
    /* How often a sleeping thread asks the driver itself, if a watcher could not be started. */
    UNWATCHED_POLL_MS = 10,
};

/*
 * Takes over a sealed job. The job may have ended, and been freed, by the time that this returns.
 */
void scheduler_enqueue(struct job *job);

/* Ends and submits every job that can be ended or submitted now. It never drops the lock. */
void scheduler_advance(vtpu_client *client);
/* As scheduler_advance(), after asking the driver for ends that it has not yet reported. */
void scheduler_refresh(vtpu_client *client);
/* Drops the lock until some job ends or is submitted, or the deadline. It may return sooner. */
void scheduler_sleep(vtpu_client *client, int64_t deadline);
/*
 * Sleeps until no job is unfinished and no thread is in queue_sleep(). The system must be closed.
 */
void scheduler_drain(vtpu_client *client);

/* Starts the queue's watcher now, for a job that cannot do without one. */
VTPU_MUST_CHECK vtpu_status *scheduler_start_watcher(struct queue *queue);

#endif
