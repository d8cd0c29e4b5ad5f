/* SPDX-License-Identifier: MIT */
/* Ending a job, with the error that best names its cause. A job that ends is freed. */
#ifndef VTPU_RUNTIME_EXECUTION_OUTCOME_H
#define VTPU_RUNTIME_EXECUTION_OUTCOME_H

#include "runtime/execution/execution.h"

/* Ends a job that the chip has run, by the driver's record of its end. */
void outcome_of_run(struct job *job, const struct drm_vtpu_job_end *end);
/* Ends a job that the driver refused to take, with the negated errno `error`. */
void outcome_of_refusal(struct job *job, int error);
/*
 * Ends a pending job if a close, an abort or an inherited error means that it will never run.
 * Returns whether it did.
 */
bool outcome_without_run(struct job *job);

#endif
