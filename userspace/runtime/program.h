/* SPDX-License-Identifier: MIT */
/* A loaded program, and host data that goes to each chip when it is first needed there. */
#ifndef VTPU_RUNTIME_PROGRAM_H
#define VTPU_RUNTIME_PROGRAM_H

#include "program/executable.h"
#include "runtime/array.h"

struct resident {
    struct array *on[VTPU_MAX_CHIPS];
    vtpu_executable *owner; /* of the data, which the chip can then read where it is; or NULL */
};

/*
 * The array that `resident` holds on the chip. It is uploaded if it is not there, or was lost. A
 * NULL layout is the default one. This never drops the lock.
 */
VTPU_MUST_CHECK vtpu_status *resident_get(struct resident *resident, struct chip *chip,
                                          const vtpu_shape *shape, const vtpu_layout *layout,
                                          const void *data, struct array **out_array);
/* It is then on no chip. */
void resident_release(struct resident *resident);

struct vtpu_program {
    vtpu_client *client;
    uint64_t id;
    size_t references;
    vtpu_executable *executable;
    /* The code that it runs: the executable's, or if the client traces a stamped copy. */
    const uint32_t *words;
    size_t word_count;
    struct stamped_program *stamped;
    struct resident code, constants;
    struct resident constants_room;    /* HBM for constants that the sim reads where they are */
    struct resident *constant_results; /* one for each of the executable's results */
    uint64_t output_sizes[];           /* of the program's result buffers */
};

VTPU_MUST_CHECK vtpu_status *program_create(vtpu_client *client, vtpu_executable *executable,
                                            vtpu_program **out_program);
void program_unref(vtpu_program *program); /* takes NULL */

/* Its code and its constants on the chip, which the program holds. `*out_constants` may be NULL. */
VTPU_MUST_CHECK vtpu_status *program_image(vtpu_program *program, struct chip *chip,
                                           struct array **out_code, struct array **out_constants);

/* The error for one of its traps, or NULL. `chips` is the device assignment. */
vtpu_status *program_explain_trap(const vtpu_program *program, const struct drm_vtpu_job_end *end,
                                  uint32_t chip, uint64_t launch_id, const uint32_t *chips);

static inline uint32_t program_processes(const vtpu_program *program)
{
    return program->executable->info.replicas * program->executable->info.partitions;
}

#endif
