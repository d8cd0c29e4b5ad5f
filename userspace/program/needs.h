/* SPDX-License-Identifier: MIT */
/* What code needs of the chip that is to run it. */
#ifndef VTPU_PROGRAM_NEEDS_H
#define VTPU_PROGRAM_NEEDS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include <vtpu/isa.h>

struct need {
    const char *kind; /* such as "instruction" or "element type" */
    const char *name;
};

/* What the chips have that are too old to say: those of vtpu 0.1.0. */
struct vtpu_isa_set needs_met_by_silent_chips(void);

/*
 * Finds the first thing in isa.h's tables that the code names and the chip lacks. An op or a type
 * that comes from a register is not seen, and faults when it runs.
 */
bool needs_find_unmet(const uint32_t *words, size_t count, const struct vtpu_isa_set *chip,
                      struct need *out_need);

#endif
