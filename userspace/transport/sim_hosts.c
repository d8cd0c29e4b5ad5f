// SPDX-License-Identifier: MIT
// The sim as one host of several. Its pod has only its own chips, and wires to the other hosts. The
// wires are made anew whenever the system opens, so no write of an earlier opening can land.
#include "transport/sim.h"

#include "support/status.h"
#include "wires/wires.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

// A host that ends breaks its wires too, and the control channel says better what has happened.
#define BEATS_BEFORE_LOSS 10

// Where a host runs. Network namespaces part hosts that still compete for a machine's CPUs.
struct place {
    char boot[40]; // empty if the place is not known
    cpu_set_t cpus;
};

static struct place own_place(void)
{
    struct place place = {0};
    int fd = open("/proc/sys/kernel/random/boot_id", O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return place;
    if (read(fd, place.boot, sizeof place.boot) <= 0 ||
        sched_getaffinity(0, sizeof place.cpus, &place.cpus) != 0)
        place.boot[0] = '\0';
    close(fd);
    return place;
}

static int fail(struct sim *sim, vtpu_status *failure)
{
    vtpu_status_free(sim->transport.failure);
    sim->transport.failure = failure;
    return -ECOMM;
}

int sim_hosts_share_cpus(struct sim *sim)
{
    const struct place own = own_place();
    struct place all[VTPU_MAX_HOSTS];
    unsigned index = 0, count = 0;

    vtpu_status *status = hosts_gather(sim->transport.hosts, "CPUs", &own, sizeof own, all);
    if (status)
        return fail(sim, status);
    for (uint32_t host = 0; host < hosts_count(sim->transport.hosts) && own.boot[0]; host++) {
        bool is_rival = memcmp(&all[host], &own, sizeof own) == 0;
        index += is_rival && host < sim->transport.host;
        count += is_rival;
    }
    vtpu_pod_share_cpus(sim->pod, index, count ?: 1);
    return 0;
}

static uint64_t sockets_of(const struct sim *sim, uint32_t host)
{
    uint64_t sockets = 0;
    for (uint32_t chip = 0; chip < sim->transport.chip_count; chip++)
        sockets |= (uint64_t)(sim->transport.chip_hosts[chip] == host) << chip;
    return sockets;
}

// Every host does this before any makes new wires, so two sets never hold descriptors and /dev/shm.
static void close_wires(struct transport *transport)
{
    SIM_LOCKED(sim, transport);
    sim_system_close_now(sim);
    vtpu_pod_detach(sim->pod);
    memset(sim->beats_since_break, 0, sizeof sim->beats_since_break);
}

static int open_with(struct sim *sim, const struct vtpu_far_host *others, unsigned count)
{
    // A chip may have been unplugged while the hosts were connecting.
    int error = sim_count_gone(sim) ? -ENOLINK : sim_system_open(sim);
    if (error) {
        for (unsigned i = 0; i < count; i++)
            others[i].wire->ops->close(others[i].wire);
        return error;
    }
    error = vtpu_pod_attach(sim->pod, others, count);
    if (error)
        sim_system_close_now(sim);
    return error;
}

int sim_hosts_open(struct transport *transport)
{
    struct vtpu_wire *wires[VTPU_MAX_HOSTS];
    struct vtpu_far_host others[VTPU_MAX_HOSTS];
    unsigned count = 0;

    close_wires(transport);
    // This waits for the other hosts, and so it is done without the lock.
    vtpu_status *status = wires_connect(transport->hosts, wires);
    SIM_LOCKED(sim, transport);
    if (status)
        return fail(sim, status);
    for (uint32_t host = 0; host < hosts_count(transport->hosts); host++) {
        if (host != transport->host)
            others[count++] = (struct vtpu_far_host){wires[host], sockets_of(sim, host)};
    }
    return open_with(sim, others, count);
}

static struct vtpu_wire_state wire_state(const struct sim *sim, uint32_t host)
{
    uint64_t sockets = sockets_of(sim, host);
    return sockets ? vtpu_pod_wire_state(sim->pod, (unsigned)__builtin_ctzll(sockets))
                   : (struct vtpu_wire_state){0};
}

void sim_hosts_beat(struct sim *sim)
{
    for (uint32_t host = 0; host < hosts_count(sim->transport.hosts) && !sim->cause; host++) {
        int error = wire_state(sim, host).error;
        if (!error || ++sim->beats_since_break[host] != BEATS_BEFORE_LOSS)
            continue;
        char why[128];
        snprintf(why, sizeof why, "the link between their chips has failed: %s", strerror(-error));
        hosts_report_loss(sim->transport.hosts, host, why);
    }
}

void sim_count_writes(struct transport *transport, uint32_t host, uint64_t *out_begun,
                      uint64_t *out_landed)
{
    SIM_LOCKED(sim, transport);
    const struct vtpu_wire_state state = wire_state(sim, host);
    *out_begun = state.begun;
    *out_landed = state.landed;
}
