/* SPDX-License-Identifier: MIT */
/*
 * Running the hot loops of a passage as the host's own code.
 *
 * Native code does only what cannot fault. At a load or store whose check fails, a sync
 * instruction or a branch out of the loop, it returns to the interpreter, which runs that
 * instruction. Block instructions and long functions are calls of their units. Wherever it returns
 * or calls, the chip's registers are up to date in memory.
 */
#ifndef VTPU_CHIP_UNITS_NATIVE_NATIVE_H
#define VTPU_CHIP_UNITS_NATIVE_NATIVE_H

#include "chip/units/native/host_code.h"
#include "chip/units/native/translator.h"

/* Loads share the first half, and stores the second, so that a store finds only writable ranges. */
#define NATIVE_SITES 512

/* The range of memory that a load or store used last in this call of units_run(), or zeros. */
struct native_site {
    uint64_t start, size;
    uint8_t *memory;
};

/* All that native code reads besides its own words. scalar_stencils.h has the offsets. */
struct native_frame {
    int64_t budget; /* work left, less one for each instruction that is completed */
    uint64_t *registers;
    uint8_t *vmem;
    const atomic_uint *interrupt;
    bool (*call)(struct native_frame *frame, uint32_t index);
    const struct unit_single *singles;
    uint64_t work_in_calls; /* that has been taken from the budget */

    struct step *step;
    struct instruction *instructions;
    struct native_site sites[NATIVE_SITES];
};

struct native {
    struct native_frame frame;
    uint16_t filled_sites[NATIVE_SITES];
    unsigned filled_count;
    struct host_code code;
    struct translator translator;
};

/*
 * Follows a backward branch that has just been taken, and gives the instruction that is to run
 * next. That is the branch's target, unless the loop is hot and has been run natively. If an
 * instruction faulted meanwhile, that is the one, and the step's event says so.
 */
struct instruction *native_run_loop(struct step *step, struct passage *passage,
                                    struct instruction *branch);

/* Fills the site of a load or store that the interpreter has just completed. */
void native_note_access(struct step *step, const struct instruction *access);

static inline void native_forget_ranges(struct native *native)
{
    while (native->filled_count > 0)
        native->frame.sites[native->filled_sites[--native->filled_count]] = (struct native_site){0};
}

#endif
