/* SPDX-License-Identifier: MIT */
/* Gives up host memory that the shell takes back, which a host in good order has unmapped first. */
#include "chip/chip.h"
#include "chip/context.h"
#include "chip/events.h"
#include "chip/job.h"
#include "chip/queue.h"
#include "chip/scheduler.h"

static bool window_is_revoked(const struct host_window *window, bool (*is_revoked)(void *))
{
    for (unsigned i = 0; i < window->page_count; i++) {
        if (is_revoked(window->references[i]))
            return true;
    }
    return false;
}

/* True if there were any. Nothing is written for them, and so none may be left when jobs end. */
static bool free_revoked_queues(struct context *context, bool (*is_revoked)(void *))
{
    bool any = false;
    for (struct queue *queue = TAILQ_FIRST(&context->queues), *next; queue; queue = next) {
        next = TAILQ_NEXT(queue, context_link);
        if (window_is_revoked(&queue->ring, is_revoked) ||
            window_is_revoked(&queue->status, is_revoked)) {
            chip_queue_free(queue);
            any = true;
        }
    }
    return any;
}

void vtpu_chip_revoke(struct vtpu_chip *chip, bool (*is_revoked)(void *reference))
{
    if (!chip->pod)
        return;

    chip_lock(chip);
    struct context *context;
    TAILQ_FOREACH (context, &chip->context_list, link) {
        chip_hold_context(context);
        size_t ranges = chip_tlb_revoke(&context->tlb, &chip->bus, is_revoked);
        chip->tlb_ranges -= ranges;

        bool lost_queue = free_revoked_queues(context, is_revoked);
        if (lost_queue) {
            chip_context_fail(context, VTPU_HW_CLOSE_BAD_RING);
            chip_jobs_advance(context);
        }
        if (ranges || lost_queue)
            chip_report_mistake(chip, "context %u was using memory that has been unmapped",
                                context->id);
        chip_release_context(context);
    }
    chip_unlock(chip);
}
