/* SPDX-License-Identifier: MIT */
/*
 * A copy of a program's code that stamps each core's progress in a log. Only a traced process runs
 * such a copy, so compiled code carries nothing for tracing.
 */
#ifndef VTPU_PROGRAM_STAMPED_H
#define VTPU_PROGRAM_STAMPED_H

#include "program/assembler.h"
#include "program/executable.h"

/*
 * At this offset from its launch block the copy finds the address of the first core's struct
 * vtpu_isa_log. The other cores' logs follow that one, and have the same size.
 */
#define STAMPED_LOGS_OFFSET (-8)

/* Each stamp says what the core does from then on. */
enum stamp_tag {
    STAMP_END,
    STAMP_BARRIER,
    STAMP_PEER,
    STAMP_HOST,
    STAMP_NO_STEP,
    STAMP_FIRST_STEP, /* plus the index of the innermost step */
};

/*
 * Writes the copy to `a`, which must be empty. If there are no steps, only the start and the end
 * are stamped. Returns false, and writes nothing, for code that cannot be moved, such as code that
 * jumps to a computed address. vtpu's compiler makes no such code.
 */
bool stamped_copy(struct assembler *a, const uint32_t *code, size_t words,
                  const struct program_steps *steps);

#endif
