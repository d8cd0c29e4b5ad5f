// SPDX-License-Identifier: MIT
// Turns a queue's status as the chip writes it into what the driver would show.
#include "transport/sim.h"

#define LOAD(field) __atomic_load_n(&(field), __ATOMIC_ACQUIRE)
#define STORE(field, value) __atomic_store_n(&(field), (value), __ATOMIC_RELEASE)

static enum drm_vtpu_end_reason reason_when_closed(const struct sim_member *member)
{
    const struct sim *sim = member->sim;
    if (sim->cause == DRM_VTPU_CAUSE_CLIENT)
        return DRM_VTPU_END_CLOSED;
    if (sim->culprit != member->index)
        return DRM_VTPU_END_PEER_LOST;
    if (sim->cause == DRM_VTPU_CAUSE_RESET)
        return DRM_VTPU_END_RESET;
    return sim->cause == DRM_VTPU_CAUSE_GONE ? DRM_VTPU_END_GONE : DRM_VTPU_END_CLOSED;
}

static struct drm_vtpu_job_end describe_end(const struct sim_member *member,
                                            const struct vtpu_hw_job_result *result)
{
    struct drm_vtpu_job_end end = {
        .seqno = result->sequence,
        .flags = result->flags & VTPU_HW_RESULT_STARTED ? DRM_VTPU_JOB_STARTED : 0,
        .run_ns = result->run_ns,
    };
    switch (result->end) {
    case VTPU_HW_END_DONE:
        end.reason = DRM_VTPU_END_DONE;
        break;
    case VTPU_HW_END_TRAPPED:
        end.reason = DRM_VTPU_END_TRAPPED;
        end.code = result->code;
        end.pc = result->pc;
        end.values[0] = result->values[0];
        end.values[1] = result->values[1];
        break;
    case VTPU_HW_END_CANCELLED:
        end.reason = DRM_VTPU_END_CANCELLED;
        break;
    case VTPU_HW_END_TIMED_OUT:
        end.reason = DRM_VTPU_END_TIMED_OUT;
        break;
    case VTPU_HW_END_FAULT:
        end.reason = DRM_VTPU_END_FAULT;
        end.code = result->code;
        end.pc = result->pc;
        end.address = result->values[0];
        break;
    default:
        end.reason = reason_when_closed(member);
        end.code = member->sim->cause;
        end.member = member->sim->culprit;
    }
    return end;
}

static uint64_t describe_wait(const struct sim_queue *queue)
{
    uint32_t wait = LOAD(queue->chip_status->wait);
    uint64_t detail = VTPU_HW_WAIT_DETAIL(wait);

    if (queue->status->completed == queue->released)
        return queue->awaited ? DRM_VTPU_WAITS_SYNCOBJ : DRM_VTPU_WAITS_NOTHING;
    switch (VTPU_HW_WAIT_KIND(wait)) {
    case VTPU_HW_WAIT_QUEUE:
        return DRM_VTPU_WAITS_QUEUE | detail << 32;
    case VTPU_HW_WAIT_BARRIER:
        return DRM_VTPU_WAITS_BARRIER;
    case VTPU_HW_WAIT_HOST:
        return DRM_VTPU_WAITS_HOST;
    case VTPU_HW_WAIT_PEER:
        return DRM_VTPU_WAITS_PEER | detail << 32;
    case VTPU_HW_WAIT_LINK:
        return DRM_VTPU_WAITS_LINK | VTPU_HW_WAIT_LINK_MEMBER(detail) << 32;
    default:
        return DRM_VTPU_WAITS_NOTHING;
    }
}

static void update_call(const struct sim_queue *queue)
{
    const struct vtpu_hw_queue_status *from = queue->chip_status;
    struct drm_vtpu_queue_status *to = queue->status;
    uint64_t call = LOAD(from->call);
    if (call == to->call)
        return;

    STORE(to->call, 0);
    if (!call)
        return;
    STORE(to->call_seqno, LOAD(from->call_sequence));
    STORE(to->call_command, LOAD(from->call_command));
    STORE(to->call_args[0], LOAD(from->call_arguments[0]));
    STORE(to->call_args[1], LOAD(from->call_arguments[1]));
    // If another call has replaced this one meanwhile, its event will bring us here again.
    if (LOAD(from->call) == call)
        STORE(to->call, call);
}

void sim_status_update(struct sim_queue *queue)
{
    struct drm_vtpu_queue_status *status = queue->status;

    uint64_t completed = LOAD(queue->chip_status->completed);
    // Whoever sees a job end with a fault must find the system closed.
    if (completed != status->completed)
        sim_system_inspect(queue->member);
    STORE(status->closed, queue->member->sim->cause != DRM_VTPU_CAUSE_NONE);

    for (uint64_t seqno = status->completed + 1; seqno <= completed; seqno++) {
        const struct vtpu_hw_job_result *result =
            &queue->chip_status->results[seqno % VTPU_HW_JOB_SLOTS];
        status->ends[seqno % queue->depth] = describe_end(queue->member, result);
    }
    update_call(queue);
    if (completed > status->completed)
        STORE(status->completed, completed);
    sim_fences_signal(queue, status->completed);
    STORE(status->waiting, describe_wait(queue));
}
