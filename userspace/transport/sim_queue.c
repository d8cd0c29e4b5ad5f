// SPDX-License-Identifier: MIT
// The sim's queues. A job goes into the chip's ring at once, but the doorbell is rung for it only
// when its fences have signalled.
#include "transport/sim.h"

#include <errno.h>
#include <stdlib.h>

#define RING_SIZE (VTPU_HW_JOB_SLOTS * sizeof(struct vtpu_hw_job))

enum {
    POLL_NS = 50000,
    POLL_MOST_JOBS = 4,
    POLL_SKIPS = 4, // After a poll in vain, so many waits sleep without polling.
};

static const uint32_t WEIGHTS[] = {
    [DRM_VTPU_PRIORITY_LOW] = VTPU_HW_MAX_WEIGHT / 16,
    [DRM_VTPU_PRIORITY_NORMAL] = VTPU_HW_MAX_WEIGHT / 4,
    [DRM_VTPU_PRIORITY_HIGH] = VTPU_HW_MAX_WEIGHT,
};

static bool is_gone(const struct sim_queue *queue)
{
    return queue->context != queue->member->context;
}

int sim_queue_restore(struct sim_queue *queue)
{
    const struct vtpu_hw_command create = {
        .opcode = VTPU_HW_CMD_CREATE_QUEUE,
        .id = queue->id,
        .queue.ring = (uintptr_t)queue->ring,
        .queue.status = (uintptr_t)queue->chip_status,
        .queue.completed = queue->submitted,
        .queue.context = SIM_CONTEXT,
        .queue.weight = queue->weight,
        .queue.flags = queue->fenced ? VTPU_HW_QUEUE_FENCED : 0,
    };
    return sim_chip_command(queue->member, &create);
}

static void take_off_chip(const struct sim_queue *queue)
{
    const struct vtpu_hw_command destroy = {.opcode = VTPU_HW_CMD_DESTROY_QUEUE, .id = queue->id};
    sim_chip_command(queue->member, &destroy);
}

int sim_queue_renew(struct sim_queue *queue)
{
    take_off_chip(queue);
    return sim_queue_restore(queue);
}

static void free_queue(struct sim_queue *queue)
{
    sim_fences_drop(queue, 0, UINT64_MAX);
    sim_fences_signal(queue, UINT64_MAX);
    sim_pages_free(queue->ring, RING_SIZE);
    sim_pages_free(queue->chip_status, sizeof *queue->chip_status);
    free(queue->status);
    free(queue);
}

int sim_queue_create(struct transport *transport, uint32_t chip, enum drm_vtpu_queue_type type,
                     enum drm_vtpu_priority priority, uint32_t depth, struct transport_queue *out)
{
    *out = (struct transport_queue){0};
    if (type > DRM_VTPU_QUEUE_FENCED || priority > DRM_VTPU_PRIORITY_HIGH || depth & (depth - 1))
        return -EINVAL;

    SIM_LOCKED(sim, transport);
    struct sim_member *member;
    int error = sim_chip_find(sim, chip, &member);
    if (error)
        return error;
    uint32_t id = 1;
    while (id <= SIM_MAX_QUEUES && member->queues[id])
        id++;
    if (id > SIM_MAX_QUEUES || depth > VTPU_HW_JOB_SLOTS)
        return -EDQUOT;

    struct sim_queue *queue = malloc(sizeof *queue);
    if (!queue)
        return -ENOMEM;
    depth = depth ? depth : VTPU_HW_JOB_SLOTS;
    size_t status_size = sizeof *queue->status + depth * sizeof queue->status->ends[0];
    *queue = (struct sim_queue){
        .member = member,
        .context = member->context,
        .id = id,
        .depth = depth,
        .weight = WEIGHTS[priority],
        .fenced = type == DRM_VTPU_QUEUE_FENCED,
        .ring = sim_pages_create(RING_SIZE),
        .chip_status = sim_pages_create(sizeof *queue->chip_status),
        .status = calloc(1, status_size),
    };
    error = queue->ring && queue->chip_status && queue->status ? sim_queue_restore(queue) : -ENOMEM;
    if (error) {
        free_queue(queue);
        return error;
    }

    member->queues[id] = queue;
    sim_status_update(queue);
    *out = (struct transport_queue){
        .chip = chip,
        .id = id,
        .depth = depth,
        .context = queue->context,
        .status = queue->status,
        .status_size = status_size,
        .state = queue,
    };
    return 0;
}

// Clears the waits for the destroyed queue `id` in the jobs that the chip has not been given yet.
// The chip clears those of the jobs that it has.
static void forget_waits(struct sim_queue *queue, uint32_t id)
{
    for (uint64_t seqno = queue->released + 1; seqno <= queue->submitted; seqno++) {
        struct vtpu_hw_job *job = &queue->ring[seqno % VTPU_HW_JOB_SLOTS];
        for (unsigned i = 0; i < job->wait_count; i++) {
            if (job->wait_queue[i] == id)
                job->wait_sequence[i] = 0;
        }
    }
}

void sim_queue_destroy(struct transport *transport, struct transport_queue *handle)
{
    SIM_LOCKED(sim, transport);
    struct sim_queue *queue = handle->state;
    if (!queue)
        return;

    if (!is_gone(queue)) {
        struct sim_member *member = queue->member;
        take_off_chip(queue);
        member->queues[queue->id] = NULL;
        for (uint32_t id = 1; id <= SIM_MAX_QUEUES; id++) {
            if (member->queues[id])
                forget_waits(member->queues[id], queue->id);
        }
    }
    free_queue(queue);
    *handle = (struct transport_queue){0};
}

void sim_queue_release_jobs(struct sim_queue *queue)
{
    if (queue->member->sim->cause)
        sim_fences_drop(queue, 0, UINT64_MAX);
    uint64_t last = sim_fences_last_free_job(queue);
    if (last != queue->released)
        sim_chip_write(queue->member, VTPU_REG_QUEUE_DOORBELL(queue->id), (uint32_t)last);
    queue->released = last;
}

// Whether to spin for a job before sleeping. As in the driver, that is only for a few jobs of one
// core each, which leave the host a CPU to spin on.
static bool should_poll(struct sim_queue *queue, uint64_t seqno)
{
    uint64_t completed = __atomic_load_n(&queue->chip_status->completed, __ATOMIC_ACQUIRE);
    if (seqno <= completed || seqno > queue->released || seqno - completed > POLL_MOST_JOBS)
        return false;
    for (uint64_t n = completed + 1; n <= seqno; n++) {
        if (queue->ring[n % VTPU_HW_JOB_SLOTS].cores != 1)
            return false;
    }
    if (!queue->polls_to_skip)
        return true;
    queue->polls_to_skip--;
    return false;
}

// Gives a small job a moment to end, with the lock dropped.
static void poll_for(struct sim_queue *queue, uint64_t seqno, int64_t deadline_ns)
{
    const struct vtpu_hw_queue_status *status = queue->chip_status;
    struct sim *sim = queue->member->sim;
    int64_t now_ns = sim_now_ns();
    int64_t give_up_ns = now_ns + POLL_NS;

    pthread_mutex_unlock(&sim->lock);
    while (__atomic_load_n(&status->completed, __ATOMIC_RELAXED) < seqno &&
           !__atomic_load_n(&status->call, __ATOMIC_RELAXED) && now_ns < give_up_ns &&
           now_ns < deadline_ns)
        now_ns = sim_now_ns();
    pthread_mutex_lock(&sim->lock);
    if (now_ns >= give_up_ns)
        queue->polls_to_skip = POLL_SKIPS;
}

// Sleeps, with the lock dropped, until job `seqno` ends; or, if `or_call` is set, until a job calls
// the host. Returns false at the deadline.
static bool wait_for(struct sim_queue *queue, uint64_t seqno, bool or_call, int64_t deadline_ns)
{
    struct sim *sim = queue->member->sim;
    if (deadline_ns > 0 && !is_gone(queue) && should_poll(queue, seqno))
        poll_for(queue, seqno, deadline_ns);
    for (;;) {
        uint64_t seen = sim_news(sim);
        // Until its event is taken, the queue raises no other interrupt.
        sim_take_events(sim);
        if (!is_gone(queue))
            sim_status_update(queue);
        if (queue->status->completed >= seqno || (or_call && queue->status->call))
            return true;
        if (deadline_ns <= sim_now_ns())
            return false;

        if (!is_gone(queue))
            sim_chip_write(queue->member, VTPU_REG_QUEUE_NOTIFY(queue->id), (uint32_t)seqno);
        pthread_mutex_unlock(&sim->lock);
        sim_await_news(sim, seen, deadline_ns);
        pthread_mutex_lock(&sim->lock);
    }
}

static int describe_job(const struct sim_queue *queue, const struct transport_job *job,
                        struct vtpu_hw_job *out)
{
    if (queue->fenced ? job->wait_count : job->time_limit_ms)
        return -EINVAL;
    if (job->wait_count > VTPU_HW_JOB_WAITS || job->fence_count > SIM_MAX_FENCES ||
        job->time_limit_ms > SIM_MAX_TIME_LIMIT_MS)
        return -EDQUOT;

    *out = (struct vtpu_hw_job){
        .code = job->code,
        .argument = job->argument,
        .flags = VTPU_HW_JOB_NOTIFY | (queue->fenced ? 0 : VTPU_HW_JOB_LAZY),
        .cores = job->cores < VTPU_HW_MAX_CORES ? job->cores : 0,
        .wait_count = job->wait_count,
    };
    if (queue->fenced)
        out->time_limit_ms = job->time_limit_ms ? job->time_limit_ms : SIM_MAX_TIME_LIMIT_MS;
    for (uint32_t i = 0; i < job->wait_count; i++) {
        const struct drm_vtpu_job_id *wait = &job->waits[i];
        if (wait->queue > SIM_MAX_QUEUES || !queue->member->queues[wait->queue])
            return -ENOENT;
        if (wait->pad || !wait->seqno ||
            wait->seqno > queue->member->queues[wait->queue]->submitted)
            return -EINVAL;
        out->wait_queue[i] = wait->queue;
        out->wait_sequence[i] = wait->seqno;
    }
    return 0;
}

int sim_submit(struct transport *transport, struct transport_queue *handle,
               const struct transport_job *job)
{
    SIM_LOCKED(sim, transport);
    struct sim_queue *queue = handle->state;
    uint64_t seqno = queue->submitted + 1;
    bool has_room = seqno - queue->status->completed <= queue->depth ||
                    wait_for(queue, seqno - queue->depth, false, job->deadline_ns);
    if (is_gone(queue))
        return -ENODEV;

    struct vtpu_hw_job descriptor;
    int error = describe_job(queue, job, &descriptor);
    if (error)
        return error;
    if (sim->cause)
        return -ECANCELED;
    if (!has_room)
        return -EBUSY;
    error = sim_fences_await(queue, seqno, job->fences, job->fence_count);
    if (error)
        return error;

    queue->ring[seqno % VTPU_HW_JOB_SLOTS] = descriptor;
    queue->submitted = seqno;
    handle->submitted = seqno;
    sim_queue_release_jobs(queue);
    return 0;
}

int sim_wait(struct transport *transport, const struct transport_queue *handle, uint64_t seqno,
             uint32_t flags, int64_t deadline_ns)
{
    SIM_LOCKED(sim, transport);
    struct sim_queue *queue = handle->state;
    if (is_gone(queue))
        return -ENODEV;
    if (flags & ~DRM_VTPU_WAIT_HOST_CALL || seqno > queue->submitted)
        return -EINVAL;
    return wait_for(queue, seqno, flags, deadline_ns) ? 0 : -ETIME;
}

int sim_abort(struct transport *transport, const struct transport_queue *handle, uint64_t seqno)
{
    SIM_LOCKED(sim, transport);
    struct sim_queue *queue = handle->state;
    if (is_gone(queue))
        return -ENODEV;
    if (!seqno || seqno > queue->submitted)
        return -EINVAL;

    if (seqno <= queue->released) {
        const struct vtpu_hw_command abort = {
            .opcode = VTPU_HW_CMD_ABORT_JOB,
            .id = queue->id,
            .abort.sequence = seqno,
        };
        return sim_chip_command(queue->member, &abort);
    }
    queue->ring[seqno % VTPU_HW_JOB_SLOTS].flags |= VTPU_HW_JOB_CANCELLED;
    sim_fences_drop(queue, seqno, seqno);
    sim_queue_release_jobs(queue);
    return 0;
}

int sim_answer(struct transport *transport, const struct transport_queue *handle, uint64_t call,
               uint64_t value)
{
    SIM_LOCKED(sim, transport);
    struct sim_queue *queue = handle->state;
    if (is_gone(queue))
        return -ENODEV;

    const struct vtpu_hw_command answer = {
        .opcode = VTPU_HW_CMD_ANSWER_CALL,
        .id = queue->id,
        .answer = {call, value},
    };
    int error = sim_chip_command(queue->member, &answer);
    sim_status_update(queue);
    return error;
}

int sim_fence_export(struct transport *transport, const struct transport_queue *handle,
                     uint64_t seqno, int *out_fd)
{
    *out_fd = -1;
    SIM_LOCKED(sim, transport);
    struct sim_queue *queue = handle->state;
    if (is_gone(queue))
        return -ENODEV;
    if (!queue->fenced || !seqno || seqno > queue->submitted)
        return -EINVAL;
    return sim_fences_export(queue, seqno, out_fd);
}
