/* SPDX-License-Identifier: MIT */
/*
 * Lets hosts outlive each other in spite of JAX's coordinator, which is a service in host 0.
 * python/vtpu/_joining.py has the rest, and makes the sockets.
 *
 * JAX ends a process the moment that its connection to the coordinator closes, and has no option
 * against that. So the connection passes through a *relay*, a thread that keeps JAX's end open for
 * the grace period after the other has closed. In host 0 another relay joins each host's connection
 * to the service, which no other process can reach. Relays are in C because JAX may wait for an
 * answer while it holds Python's lock.
 *
 * JAX also has every process wait for the others at its exit, even one that has failed, whose
 * failure then nobody sees. Here only host 0 waits, and only if it has succeeded.
 */
#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "plugin.h"

#define LOOK_EVERY_US 10000
/* After the grace period a launcher ends its hosts, and says why, which is clearer than JAX is. */
#define LAUNCHERS_TURN_MS 5000

/* One direction of a relay. Neither may block the other, since the far end is a relay too. */
struct way {
    int from, to;
    size_t start, end; /* of the bytes that have yet to be sent */
    char bytes[16 << 10];
};

struct relay {
    bool serves;       /* whether the near end is host 0's service, and not a client */
    int near, far;     /* JAX's end, or for a client a listener that gets it; the other host's */
    int64_t linger_ms; /* how long the near end stays open after the far one has closed */
};

static atomic_uint served_hosts;

/* Any process may connect to an abstract socket, and only this one is served. */
static int accept_own(int listener)
{
    for (;;) {
        struct ucred peer = {0};
        int fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC);

        if (fd < 0)
            return -1;
        getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof(peer)});
        if (peer.pid == getpid())
            return fd;
        close(fd);
    }
}

static struct pollfd next_need(const struct way *way)
{
    return way->start < way->end ? (struct pollfd){way->to, POLLOUT}
                                 : (struct pollfd){way->from, POLLIN};
}

/* Returns false at the end of `from`. What a closed `to` cannot take is dropped. */
static bool pass_on(struct way *way)
{
    if (way->start == way->end) {
        ssize_t size = recv(way->from, way->bytes, sizeof(way->bytes), MSG_DONTWAIT);

        if (size <= 0)
            return size < 0 && errno == EAGAIN;
        way->start = 0;
        way->end = (size_t)size;
    }

    ssize_t sent =
        send(way->to, way->bytes + way->start, way->end - way->start, MSG_DONTWAIT | MSG_NOSIGNAL);

    if (sent >= 0)
        way->start += (size_t)sent;
    else if (errno != EAGAIN)
        way->start = way->end;
    return true;
}

static void pass_both_ways(int near, int far, int64_t linger_ms)
{
    struct way out = {near, far}, in = {far, near};

    for (int64_t deadline = INT64_MAX; now_ms() < deadline;) {
        struct pollfd needs[] = {next_need(&out), next_need(&in)};

        if (poll(needs, 2, in.from < 0 ? 1000 : -1) <= 0)
            continue;
        if (needs[0].revents && !pass_on(&out))
            return;
        if (needs[1].revents && !pass_on(&in)) {
            in.from = out.to = -1;
            out.start = out.end;
            deadline = now_ms() + linger_ms;
        }
    }
}

static void end_relay(const struct relay *relay)
{
    if (relay->near >= 0)
        close(relay->near);
    close(relay->far);
    served_hosts -= relay->serves;
}

static void *run_relay(void *context)
{
    struct relay relay = *(struct relay *)context;

    free(context);
    if (!relay.serves) {
        const int listener = relay.near;

        relay.near = accept_own(listener);
        close(listener);
    }
    if (relay.near >= 0)
        pass_both_ways(relay.near, relay.far, relay.linger_ms);
    end_relay(&relay);
    return NULL;
}

static vtpu_status *start_relay(struct relay relay)
{
    struct relay *copy = malloc(sizeof(relay));

    served_hosts += relay.serves;
    if (copy) {
        *copy = relay;
        if (start_thread(run_relay, copy))
            return NULL;
    }
    free(copy);
    end_relay(&relay);
    return failure(VTPU_RESOURCE_EXHAUSTED, "cannot start a thread");
}

VTPU_API vtpu_status *vtpu_pjrt_relay(int listener, int coordinator);
VTPU_API vtpu_status *vtpu_pjrt_serve(int service, int host);
VTPU_API void vtpu_pjrt_serve_at_exit(uint32_t seconds);

/* Takes over a socket that JAX will connect to, and one that is connected to the coordinator. */
vtpu_status *vtpu_pjrt_relay(int listener, int coordinator)
{
    vtpu_settings settings = {sizeof(settings)};
    vtpu_status *status = vtpu_settings_read(&settings);
    struct relay relay = {false, listener, coordinator,
                          INT64_C(1000) * (int64_t)settings.grace_seconds + LAUNCHERS_TURN_MS};

    if (status)
        end_relay(&relay);
    return status ? status : start_relay(relay);
}

/* Takes over a socket that is connected to this process's service, and one to another host. */
vtpu_status *vtpu_pjrt_serve(int service, int host)
{
    return start_relay((struct relay){true, service, host});
}

/* ---- Host 0's exit ---- */

static struct {
    pid_t process;
    uint32_t seconds;
} at_exit;

static void serve_the_others(int status, void *unused)
{
    int64_t deadline = now_ms() + INT64_C(1000) * at_exit.seconds;

    if (status || getpid() != at_exit.process)
        return;

    /* If Python has not destroyed the client, the others would wait for launches that never come.
     */
    vtpu_client *runtime = vtpu_pjrt_client();

    if (runtime)
        vtpu_client_destroy(runtime);
    /* JAX's handler would only note this signal, for a training loop that has ended. */
    signal(SIGTERM, SIG_DFL);
    while (served_hosts && now_ms() < deadline)
        usleep(LOOK_EVERY_US);
}

/* Has an exit with status 0 wait, for at most so long, while other hosts are connected. */
void vtpu_pjrt_serve_at_exit(uint32_t seconds)
{
    if (!at_exit.process)
        on_exit(serve_the_others, NULL);
    at_exit.process = getpid();
    at_exit.seconds = seconds;
}
