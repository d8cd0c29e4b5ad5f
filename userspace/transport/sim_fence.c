// SPDX-License-Identifier: MIT
// On the sim a fence is any descriptor that polls readable once it has signalled.
#include "transport/sim.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

static bool has_signalled(int fd)
{
    struct pollfd fence = {.fd = fd, .events = POLLIN};
    return poll(&fence, 1, 0) == 1;
}

// Inserts a fence at `place` in a list, with its own copy of the descriptor.
static int add_fence(struct sim_fence **place, uint64_t seqno, int fd)
{
    struct sim_fence *fence = malloc(sizeof *fence);
    if (!fence)
        return -ENOMEM;
    *fence =
        (struct sim_fence){.next = *place, .seqno = seqno, .fd = fcntl(fd, F_DUPFD_CLOEXEC, 0)};
    if (fence->fd < 0) {
        int error = -errno;
        free(fence);
        return error;
    }
    *place = fence;
    return 0;
}

static void remove_fence(struct sim_fence **place)
{
    struct sim_fence *fence = *place;
    *place = fence->next;
    close(fence->fd);
    free(fence);
}

static void stop_awaiting(const struct sim_queue *queue, struct sim_fence **place)
{
    epoll_ctl(queue->member->sim->poll_fd, EPOLL_CTL_DEL, (*place)->fd, NULL);
    remove_fence(place);
}

int sim_fences_await(struct sim_queue *queue, uint64_t seqno, const int *fds, uint32_t count)
{
    struct sim_fence **end = &queue->awaited;
    while (count && *end)
        end = &(*end)->next;

    int error = 0;
    for (uint32_t i = 0; i < count && !error; i++) {
        struct epoll_event event = {.events = EPOLLIN | EPOLLONESHOT};
        if (fcntl(fds[i], F_GETFD) < 0)
            error = -EINVAL;
        if (error || has_signalled(fds[i]))
            continue;
        error = add_fence(end, seqno, fds[i]);
        if (!error &&
            /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): add_fence() has set it */
            epoll_ctl(queue->member->sim->poll_fd, EPOLL_CTL_ADD, (*end)->fd, &event) != 0)
            error = -errno;
    }
    if (error)
        sim_fences_drop(queue, seqno, seqno);
    return error;
}

void sim_fences_drop(struct sim_queue *queue, uint64_t first, uint64_t last)
{
    for (struct sim_fence **place = &queue->awaited; *place && (*place)->seqno <= last;) {
        if ((*place)->seqno >= first)
            stop_awaiting(queue, place);
        else
            place = &(*place)->next;
    }
}

uint64_t sim_fences_last_free_job(struct sim_queue *queue)
{
    while (queue->awaited && has_signalled(queue->awaited->fd))
        stop_awaiting(queue, &queue->awaited);
    return queue->awaited ? queue->awaited->seqno - 1 : queue->submitted;
}

int sim_fences_export(struct sim_queue *queue, uint64_t seqno, int *out_fd)
{
    bool ended = seqno <= queue->status->completed;
    int fd = eventfd(ended, EFD_CLOEXEC);
    if (fd < 0)
        return -errno;

    int error = ended ? 0 : add_fence(&queue->exported, seqno, fd);
    if (error)
        close(fd);
    else
        *out_fd = fd;
    return error;
}

void sim_fences_signal(struct sim_queue *queue, uint64_t completed)
{
    for (struct sim_fence **place = &queue->exported; *place;) {
        if ((*place)->seqno <= completed) {
            eventfd_write((*place)->fd, 1);
            remove_fence(place);
        } else {
            place = &(*place)->next;
        }
    }
}
