/* SPDX-License-Identifier: MIT */
/*
 * support/status.h, with two refinements: the analyser learns which statuses are never NULL, and
 * status_share() is partly inline.
 */
#ifndef VTPU_RUNTIME_STATUS_H
#define VTPU_RUNTIME_STATUS_H

#include "support/status.h"

#ifdef __clang_analyzer__
static inline vtpu_status *status_never_null(vtpu_status *status)
{
    if (!status)
        __builtin_unreachable();
    return status;
}

#define status_new(...) status_never_null(status_new(__VA_ARGS__))
#define status_out_of_memory() status_never_null(status_out_of_memory())
#endif

/* Sharing a success, which is NULL and nearly always the case, costs no call. */
static inline vtpu_status *status_share_if_any(const vtpu_status *status)
{
    if (!status)
        return NULL;

    vtpu_status *shared = status_share(status);

    if (!shared)
        __builtin_unreachable();
    return shared;
}

#define status_share(status) status_share_if_any(status)

#endif
