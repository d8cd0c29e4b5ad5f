/* SPDX-License-Identifier: MIT */
/* From one participant's arguments to the arrays that its code reads and writes. */
#ifndef VTPU_RUNTIME_LAUNCHES_PARAMETERS_H
#define VTPU_RUNTIME_LAUNCHES_PARAMETERS_H

#include "runtime/launches/launches.h"

struct parameters {
    struct array **buffers; /* held: the program's parameters, then its result buffers */
    size_t count;
    struct array *few_buffers[6];
};

/*
 * Prepares the launch's `nth` launched participant. It enqueues the copies and the padding that the
 * arguments need, has the job read or use every buffer, lists the donations among the handovers,
 * and fills in the participant's share of the launch's results. Call parameters_release() even if
 * it fails.
 */
VTPU_MUST_CHECK vtpu_status *parameters_prepare(struct parameters *parameters,
                                                struct participant *participant,
                                                struct launch *launch, uint32_t nth);
void parameters_release(struct parameters *parameters);

#endif
