/* SPDX-License-Identifier: MIT */
/* Naming a program's steps, and counting their runs. Running out of memory fails the arena. */
#ifndef VTPU_PROGRAM_STEPS_H
#define VTPU_PROGRAM_STEPS_H

#include "program/executable.h"

const char *step_kind_name(uint32_t kind);

/* The step's kind and ops, such as "map: multiply, add, tanh". */
const char *step_name(struct arena *arena, const struct program_steps *steps, size_t index);

/* The op that best says where the step came from; all zero if the step has no ops. */
const struct vtpu_saved_op *step_main_op(const struct program_steps *steps, size_t index);

static inline bool step_holds_steps(const struct vtpu_saved_step *step)
{
    return step->kind == VTPU_STEP_LOOP || step->kind == VTPU_STEP_BRANCH;
}

/* How often each step runs in a launch, if a loop of unknown length makes `unknown_turns`. */
double *steps_count_runs(struct arena *arena, const struct program_steps *steps,
                         double unknown_turns);

#endif
