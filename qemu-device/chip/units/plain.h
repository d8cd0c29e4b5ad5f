/* SPDX-License-Identifier: MIT */
/*
 * The plain interpreter, which fetches, checks and decodes an instruction each time that it runs
 * it. It runs code that is not yet hot, and is the reference for the two faster engines.
 */
#ifndef VTPU_CHIP_UNITS_PLAIN_H
#define VTPU_CHIP_UNITS_PLAIN_H

#include "chip/units/step.h"

/* Makes step->code the range that holds an address, or faults. */
static inline bool plain_find_code(struct step *step, uint64_t address)
{
    int fault;

    if (address - step->code.start < step->code.size)
        return true;
    fault = step->memory->find(step->memory->opaque, address, true, &step->code);
    return !fault || step_fault(step, fault, address);
}

/* Carries out the instruction at the state's pc, and moves that on if it gives PAUSED. */
enum unit_stop plain_run_one(struct step *step);

#endif
