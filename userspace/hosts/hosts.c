/* SPDX-License-Identifier: MIT */
/* Opening and closing the channel, and beginning and ending its sessions. */
#include <errno.h>
#include <signal.h>
#include <sodium.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "hosts/channel.h"

enum {
    DEFAULT_TIMEOUT_MS = 300000,
    /* How long a host that exits waits for room for its last messages. */
    LINGER_MS = 2000,
    RETRY_MS = 50,
};

/* ---- Forks. A child's copies of the sockets would hide its parent's death. ---- */

static LIST_HEAD(, hosts) open_channels;
static pthread_mutex_t open_channels_lock = PTHREAD_MUTEX_INITIALIZER;

static void drop_sockets(struct hosts *hosts)
{
    /* The epoll goes first, since a forked child must not take its parent's sockets out of it. */
    if (hosts->epoll >= 0)
        close(hosts->epoll);
    hosts->epoll = -1;
    socket_drop(hosts, &hosts->wake);
    socket_drop(hosts, &hosts->near_listener);
    socket_drop(hosts, &hosts->far_listener);
    for (size_t i = 0; i < MOST_STRANGERS; i++)
        socket_drop(hosts, &hosts->strangers[i].fd);
    FOR_EACH_PEER (peer, hosts) {
        socket_drop(hosts, &peer->in);
        socket_drop(hosts, &peer->out);
        socket_drop(hosts, &peer->next_in);
    }
}

static void before_fork(void)
{
    struct hosts *hosts;

    pthread_mutex_lock(&open_channels_lock);
    LIST_FOREACH (hosts, &open_channels, link)
        pthread_mutex_lock(&hosts->lock);
}

static void after_fork(void)
{
    struct hosts *hosts;

    LIST_FOREACH (hosts, &open_channels, link)
        pthread_mutex_unlock(&hosts->lock);
    pthread_mutex_unlock(&open_channels_lock);
}

static void after_fork_in_child(void)
{
    struct hosts *hosts;

    LIST_FOREACH (hosts, &open_channels, link)
        drop_sockets(hosts);
    after_fork();
}

static void watch_for_forks(void)
{
    pthread_atfork(before_fork, after_fork, after_fork_in_child);
}

/* ---- Sessions ---- */

static void leave(struct hosts *hosts, const char *why)
{
    FOR_EACH_PEER (peer, hosts) {
        peer_send(hosts, peer, FRAME_LEAVE, NULL, 0, why, strnlen(why, HOSTS_MAX_MESSAGE));
        peer_lose(hosts, peer, "is out of reach, since %s %s", hosts_name(hosts, hosts->index),
                  why);
    }
}

static vtpu_status *first_loss(struct hosts *hosts)
{
    FOR_EACH_PEER (peer, hosts)
        if (peer->loss)
            return status_share(peer->loss);
    return NULL;
}

/* Sleeps for a moment, without the lock. Returns whether the caller is interrupted. */
static bool pause_for_mending(struct hosts *hosts)
{
    pthread_mutex_unlock(&hosts->lock);
    usleep(RETRY_MS * 1000);
    bool is_interrupted = caller_is_interrupted(hosts);
    pthread_mutex_lock(&hosts->lock);
    return is_interrupted;
}

/* Whether a connection may fail so because of a cut. A host that has ended refuses it instead. */
static bool may_be_mended(int error)
{
    return error == -ETIMEDOUT || error == -ECONNRESET || error == -EPIPE || error == -ENETDOWN ||
           error == -ENETUNREACH || error == -EHOSTDOWN || error == -EHOSTUNREACH ||
           error == -EADDRNOTAVAIL;
}

static vtpu_status *dial(struct hosts *hosts, struct peer *peer, bool outwaits_cuts,
                         int64_t deadline)
{
    int fd;

    RETURN_IF_FAILED(status_share(peer->loss));
    for (;;) {
        pthread_mutex_unlock(&hosts->lock);
        fd = handshake_dial(hosts, peer, deadline);
        pthread_mutex_lock(&hosts->lock);

        bool tries_again = outwaits_cuts && may_be_mended(fd) && time_now() < deadline;

        if (fd == -EINTR || (tries_again && pause_for_mending(hosts)))
            return status_new(VTPU_CANCELLED, "the wait for %s was interrupted", peer->name);
        if (!tries_again)
            break;
        RETURN_IF_FAILED(first_loss(hosts));
    }
    if (fd == -ECONNREFUSED)
        peer_lose(hosts, peer, "has ended: nothing listens where it did");
    else if (fd == -ETIME)
        peer_lose(hosts, peer, "has not answered within %u ms", hosts->timeout_ms);
    else if (fd < 0)
        peer_lose(hosts, peer, "cannot be reached: %s", strerror(-fd));
    else if (peer->loss)
        close(fd);
    else if (!socket_watch(hosts, peer->out = fd, EPOLLRDHUP, SOURCE_OUT, peer_index(hosts, peer)))
        peer_lose(hosts, peer, "was given up, for lack of memory");
    return status_share(peer->loss);
}

/*
 * Connects to every host, and waits until each has done the same. It drops the lock. In the first
 * session a host that cannot be reached has a wrong address, which is worth knowing at once.
 *
 * A host that gives up half-way cannot tell those that it has yet to dial why, and to them it seems
 * to have died. So they dial on in the same order, and come to the cause themselves.
 */
static vtpu_status *join(struct hosts *hosts, bool is_first, int64_t deadline)
{
    FOR_EACH_PEER (peer, hosts)
        RETURN_IF_FAILED(dial(hosts, peer, !is_first, deadline));
    pthread_mutex_unlock(&hosts->lock);
    vtpu_status *status = hosts_gather(hosts, "a session", NULL, 0, NULL);
    pthread_mutex_lock(&hosts->lock);
    return status;
}

static void leave_for(struct hosts *hosts, const vtpu_status *failure)
{
    vtpu_status *why = status_prefix(status_share(failure), "has given up");

    leave(hosts, vtpu_status_message(why));
    vtpu_status_free(why);
}

vtpu_status *hosts_first_loss(struct hosts *hosts)
{
    pthread_mutex_lock(&hosts->lock);
    vtpu_status *loss = first_loss(hosts);
    pthread_mutex_unlock(&hosts->lock);
    return loss;
}

void hosts_give_up(struct hosts *hosts, const vtpu_status *failure)
{
    pthread_mutex_lock(&hosts->lock);
    leave_for(hosts, failure);
    pthread_mutex_unlock(&hosts->lock);
}

static void begin_session(struct hosts *hosts)
{
    FOR_EACH_PEER (peer, hosts) {
        peer_reset(hosts, peer);
        if (socket_has_hung_up(peer->next_in))
            socket_drop(hosts, &peer->next_in);
        if (peer->next_in >= 0)
            peer_adopt(hosts, peer, peer->next_in);
        peer->next_in = -1;
    }
}

/* Waits, without the lock, for as long as a fault cuts this host off. */
static vtpu_status *outwait_own_cut(struct hosts *hosts, int64_t deadline)
{
    const char *name = hosts_name(hosts, hosts->index);

    while (!hosts->is_stopping && time_now() < hosts->cut_until) {
        if (time_now() >= deadline)
            return status_new(VTPU_UNAVAILABLE, "%s is still cut off after %u ms", name,
                              hosts->timeout_ms);
        if (pause_for_mending(hosts))
            return status_new(VTPU_CANCELLED, "the wait of %s, which is cut off, was interrupted",
                              name);
    }
    return hosts->is_stopping ? status_new(VTPU_UNAVAILABLE, "%s has exited", name) : NULL;
}

vtpu_status *hosts_rejoin(struct hosts *hosts)
{
    const int64_t deadline = time_after(hosts->timeout_ms * NS_PER_MS);

    hosts_listen(hosts, NULL);
    pthread_mutex_lock(&hosts->lock);
    leave(hosts, "is being initialised again");

    vtpu_status *status = outwait_own_cut(hosts, deadline);

    if (!status) {
        begin_session(hosts);
        status = join(hosts, false, deadline);
    }
    if (status)
        leave_for(hosts, status);
    pthread_mutex_unlock(&hosts->lock);
    return status;
}

void hosts_cut_off(struct hosts *hosts, int64_t until)
{
    pthread_mutex_lock(&hosts->lock);
    hosts->cut_until = until;
    if (until)
        leave(hosts, "was cut off");
    pthread_mutex_unlock(&hosts->lock);
}

bool hosts_continue(struct hosts *hosts, uint32_t host)
{
    struct ucred who = {0};

    pthread_mutex_lock(&hosts->lock);
    getsockopt(hosts->peers[host].in, SOL_SOCKET, SO_PEERCRED, &who, &(socklen_t){sizeof(who)});
    pthread_mutex_unlock(&hosts->lock);
    return who.pid > 0 && kill(who.pid, SIGCONT) == 0;
}

/* ---- Messages ---- */

void hosts_heed_interrupts(struct hosts *hosts, bool (*is_interrupted)(void *context),
                           void *context)
{
    hosts->is_interrupted = is_interrupted;
    hosts->context = context;
}

void hosts_listen(struct hosts *hosts, const struct hosts_listener *listener)
{
    pthread_mutex_lock(&hosts->lock);
    hosts->listener = listener ? *listener : (struct hosts_listener){0};
    while (!listener && hosts->is_calling)
        pthread_cond_wait(&hosts->changed, &hosts->lock);
    socket_wake_thread(hosts);
    pthread_mutex_unlock(&hosts->lock);
}

void hosts_send(struct hosts *hosts, uint32_t host, const void *data, size_t size)
{
    pthread_mutex_lock(&hosts->lock);
    peer_send(hosts, &hosts->peers[host], FRAME_MESSAGE, NULL, 0, data, size);
    pthread_mutex_unlock(&hosts->lock);
}

void hosts_report_loss(struct hosts *hosts, uint32_t host, const char *why)
{
    vtpu_status *whole = status_new(VTPU_UNAVAILABLE, "cannot be reached: %s", why);

    pthread_mutex_lock(&hosts->lock);
    peer_suspect(hosts, &hosts->peers[host], vtpu_status_message(whole));
    pthread_mutex_unlock(&hosts->lock);
    vtpu_status_free(whole);
}

/* ---- Opening and closing ---- */

static vtpu_status *check_options(const vtpu_hosts_options *options)
{
    if (!options->count || options->count > VTPU_MAX_HOSTS)
        return status_new(VTPU_INVALID_ARGUMENT, "there are %u hosts, and a job has 1 to %d",
                          options->count, VTPU_MAX_HOSTS);
    if (options->index >= options->count)
        return status_new(VTPU_INVALID_ARGUMENT, "there is no host %u: the job has %u",
                          options->index, options->count);
    if (!options->put || !options->get)
        return status_new(VTPU_INVALID_ARGUMENT, "several hosts need a store's `put` and `get`");
    if (!options->secret || options->secret_size < VTPU_MIN_SECRET_SIZE)
        return status_new(VTPU_INVALID_ARGUMENT,
                          "several hosts need a secret of at least %d bytes, and it has %zu",
                          VTPU_MIN_SECRET_SIZE, options->secret ? options->secret_size : 0);
    return NULL;
}

static struct hosts *create(const vtpu_hosts_options *options)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    struct hosts *hosts = calloc(1, sizeof(*hosts) + options->count * sizeof(struct peer));

    if (!hosts)
        return NULL;
    hosts->index = options->index;
    hosts->count = options->count;
    hosts->timeout_ms = options->timeout_ms ? options->timeout_ms : DEFAULT_TIMEOUT_MS;
    hosts->near_listener = hosts->far_listener = hosts->epoll = hosts->wake = -1;
    for (size_t i = 0; i < MOST_STRANGERS; i++)
        hosts->strangers[i].fd = -1;
    for (struct peer *peer = hosts->peers; peer < hosts->peers + hosts->count; peer++)
        peer->in = peer->out = peer->next_in = peer->descriptor_to_send =
            peer->descriptor_received = -1;
    pthread_mutex_init(&hosts->lock, NULL);
    condition_init(&hosts->changed);
    pthread_once(&once, watch_for_forks);
    pthread_mutex_lock(&open_channels_lock);
    LIST_INSERT_HEAD(&open_channels, hosts, link);
    pthread_mutex_unlock(&open_channels_lock);
    return hosts;
}

static bool watch_listener(struct hosts *hosts, int fd)
{
    return fd < 0 || socket_watch(hosts, fd, EPOLLIN, SOURCE_LISTENER, (uint32_t)fd);
}

static vtpu_status *start(struct hosts *hosts, const vtpu_hosts_options *options)
{
    int64_t deadline = time_after(hosts->timeout_ms * NS_PER_MS);

    RETURN_IF_FAILED(card_begin(options, &hosts->peers[hosts->index].card));
    RETURN_IF_FAILED(socket_listen(hosts, options->address));
    hosts->epoll = epoll_create1(EPOLL_CLOEXEC);
    hosts->wake = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (hosts->epoll < 0 || hosts->wake < 0 ||
        !socket_watch(hosts, hosts->wake, EPOLLIN, SOURCE_WAKE, 0) ||
        !watch_listener(hosts, hosts->near_listener) || !watch_listener(hosts, hosts->far_listener))
        return status_new(VTPU_RESOURCE_EXHAUSTED, "cannot listen for the other hosts: %s",
                          strerror(errno));
    RETURN_IF_FAILED(card_trade(hosts, options, deadline));
    RETURN_IF_FAILED(worker_start(&hosts->thread, loop_run, hosts));
    pthread_mutex_lock(&hosts->lock);

    vtpu_status *status = join(hosts, true, deadline);

    if (status)
        leave_for(hosts, status);
    pthread_mutex_unlock(&hosts->lock);
    return status;
}

vtpu_status *hosts_open(const vtpu_hosts_options *options, struct hosts **out_hosts)
{
    *out_hosts = NULL;
    RETURN_IF_FAILED(check_options(options));

    struct hosts *hosts = create(options);
    vtpu_status *status = hosts ? start(hosts, options) : status_out_of_memory();

    if (status)
        hosts_close(hosts);
    else
        *out_hosts = hosts;
    return status;
}

void hosts_exit(struct hosts *hosts)
{
    int64_t deadline = time_after(LINGER_MS * NS_PER_MS);

    hosts_listen(hosts, NULL);
    pthread_mutex_lock(&hosts->lock);
    FOR_EACH_PEER (peer, hosts)
        while (peer->out >= 0 && peer->waits_for_room && time_now() < deadline)
            condition_wait_until(&hosts->changed, &hosts->lock, deadline);
    leave(hosts, "has exited");
    hosts->is_stopping = true;
    socket_wake_thread(hosts);
    pthread_mutex_unlock(&hosts->lock);
    worker_join(&hosts->thread);
    pthread_mutex_lock(&hosts->lock);
    drop_sockets(hosts);
    pthread_mutex_unlock(&hosts->lock);
}

void hosts_close(struct hosts *hosts)
{
    if (!hosts)
        return;
    if (!hosts->is_stopping)
        hosts_exit(hosts);
    pthread_mutex_lock(&open_channels_lock);
    LIST_REMOVE(hosts, link);
    pthread_mutex_unlock(&open_channels_lock);
    FOR_EACH_PEER (peer, hosts) {
        peer_reset(hosts, peer);
        free(peer->received);
        free(peer->unsent);
    }
    sodium_memzero(hosts->key, sizeof(hosts->key));
    pthread_cond_destroy(&hosts->changed);
    pthread_mutex_destroy(&hosts->lock);
    free(hosts);
}
