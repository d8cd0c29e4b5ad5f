/* SPDX-License-Identifier: MIT */
/* Checking what the public calls are given. None of these functions needs the client's lock. */
#ifndef VTPU_RUNTIME_ARGUMENTS_H
#define VTPU_RUNTIME_ARGUMENTS_H

#include <stddef.h>

#include "runtime/status.h"

/* Returns from a public call, naming it and the parameter, if `pointer` is NULL. */
#define REQUIRE(pointer)                                                                    \
    do {                                                                                    \
        if (!(pointer))                                                                     \
            return status_new(VTPU_INVALID_ARGUMENT, "%s: %s is NULL", __func__, #pointer); \
    } while (0)

/* As REQUIRE(), for an `out_` parameter, which it also clears. */
#define REQUIRE_OUT(pointer) \
    do {                     \
        REQUIRE(pointer);    \
        *(pointer) = NULL;   \
    } while (0)

/*
 * Copies the caller's options, whose first field is their size, into a structure of this release's
 * size. Fields that the caller lacks are zero, as all are if `theirs` is NULL.
 */
VTPU_MUST_CHECK vtpu_status *tagged_read(void *ours, size_t size, const void *theirs);
/*
 * Fills in the fields of the caller's size-tagged structure that both sides know; the rest are 0.
 */
VTPU_MUST_CHECK vtpu_status *tagged_write(void *theirs, const void *ours, size_t size);

#endif
