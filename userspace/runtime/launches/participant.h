/* SPDX-License-Identifier: MIT */
/* A participant's job: building it, serving its host calls, and what happens when it ends. */
#ifndef VTPU_RUNTIME_LAUNCHES_PARTICIPANT_H
#define VTPU_RUNTIME_LAUNCHES_PARTICIPANT_H

#include "runtime/launches/launches.h"

/*
 * Builds and seals the job of the launch's `nth` launched participant. Even if that fails,
 * `*out_participant` may be a job for the caller to discard.
 */
VTPU_MUST_CHECK vtpu_status *participant_build(struct launch *launch, uint32_t nth,
                                               struct participant **out_participant);
/*
 * Takes the donated buffers from their handles, and tells the selector and the rendezvous of the
 * job. It cannot fail, and scheduler_enqueue() must follow.
 */
void participant_take_over(struct participant *participant, const struct launch *launch);

#endif
