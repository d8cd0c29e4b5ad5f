// SPDX-License-Identifier: MIT
#include "transport/refusal.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

static const char *const UNITS[] = {
    [DRM_VTPU_LIMIT_HBM_BYTES] = "bytes of HBM (the driver's client_hbm_limit_mb)",
    [DRM_VTPU_LIMIT_PAGE_TABLE_BYTES] = "bytes of page tables",
    [DRM_VTPU_LIMIT_MAPPINGS] = "bindings",
    [DRM_VTPU_LIMIT_QUEUES] = "queues",
    [DRM_VTPU_LIMIT_QUEUE_DEPTH] = "unfinished jobs on a queue",
    [DRM_VTPU_LIMIT_JOB_WAITS] = "jobs for one job to wait for",
    [DRM_VTPU_LIMIT_JOB_SYNCS] = "fences for one job",
    [DRM_VTPU_LIMIT_TIME_LIMIT_MS] = "ms for a fenced job (the driver's job_time_limit_ms)",
    [DRM_VTPU_LIMIT_MEMBERS] = "chips in a system",
    [DRM_VTPU_LIMIT_CHIP_HBM_BYTES] = "bytes of HBM",
    [DRM_VTPU_LIMIT_CHIP_CONTEXTS] = "contexts",
    [DRM_VTPU_LIMIT_CHIP_QUEUES] = "queues",
    [DRM_VTPU_LIMIT_CHIP_TLB_RANGES] = "TLB ranges",
    [DRM_VTPU_LIMIT_CHIP_TRANSFERS] = "pending transfers of fences",
};

const char *refusal_explain(struct transport *transport, uint32_t chip, int error,
                            char text[REFUSAL_TEXT])
{
    // The sim and older drivers do not know the query.
    struct drm_vtpu_refusal last;
    if (transport->ops->query(transport, chip, DRM_VTPU_QUERY_REFUSAL, &last, sizeof(last)) ||
        last.error != (uint32_t)-error)
        return strerror(-error);
    if (last.limit == DRM_VTPU_LIMIT_BOUNCED_DMA)
        return "the kernel bounces the chip's DMA through swiotlb, so the chip cannot share host "
               "memory; boot without swiotlb=force, or with an IOMMU";
    if (last.limit == DRM_VTPU_LIMIT_CGROUP_HBM_BYTES)
        return "that is more HBM than dmem.max allows this process's cgroup, or one above it";
    if (last.limit >= sizeof(UNITS) / sizeof(*UNITS) || !UNITS[last.limit])
        return strerror(-error);

    const char *unit = UNITS[last.limit];
    if (last.limit < DRM_VTPU_LIMIT_CHIP_HBM_BYTES)
        snprintf(text, REFUSAL_TEXT, "a client may have %llu %s", last.value, unit);
    else if (error == -ENOSPC)
        snprintf(text, REFUSAL_TEXT, "too few of the chip's %llu %s are free", last.value, unit);
    else
        snprintf(text, REFUSAL_TEXT,
                 "this user holds %llu of the chip's %llu %s, %llu are free, and a user's limit is "
                 "to hold no more than stay free",
                 last.held, last.value, unit, last.free);
    return text;
}

const char *refusal_explain_open(int error)
{
    if (error == ENOSPC)
        return "all of the chip's 512 contexts are in use, one by each open file";
    if (error == EDQUOT)
        return "each open file takes one of the chip's 512 contexts, and a user's limit is to "
               "hold no more than stay free";
    return strerror(error);
}
