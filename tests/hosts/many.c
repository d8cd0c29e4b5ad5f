/* SPDX-License-Identifier: MIT */
/*
 * The life of a job of many hosts, with one chip each. VTPU_TEST_HOSTS says how many. Host 0 prints
 * how long each phase took.
 */
#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#include "crew.h"

enum {
    DEFAULT_HOSTS = 16,
    SUMS = 5,
    USUAL_DESCRIPTOR_LIMIT = 1024,
};

static struct timespec phase_start;

static void end_phase(const char *name)
{
    const struct timespec start = phase_start;

    meet();
    clock_gettime(CLOCK_MONOTONIC, &phase_start);
    if (!host)
        print_message("%s: %.2f s\n", name,
                      (double)(phase_start.tv_sec - start.tv_sec) +
                          (double)(phase_start.tv_nsec - start.tv_nsec) / 1e9);
}

/* Leaves room for a new session's sockets, but not for a second set of wires. */
static void limit_descriptors(void)
{
    DIR *folder = opendir("/proc/self/fd");
    rlim_t most = 2 * (rlim_t)host_options.count;

    assert_non_null(folder);
    while (readdir(folder))
        most++;
    closedir(folder);
    assert_in_range(most, 0, USUAL_DESCRIPTOR_LIMIT);
    assert_int_equal(setrlimit(RLIMIT_NOFILE, &(struct rlimit){most, most}), 0);
}

static void live(void)
{
    const uint32_t victim = host_options.count / 2;
    vtpu_program *sum = reduction("add", host_options.count);
    vtpu_token *token = new_token(NULL);
    char name[48];

    limit_descriptors();
    end_phase("create");
    for (int i = 0; i < SUMS; i++)
        check_sum(sum, (float)i);
    end_phase("sums");

    struct outcome out = get_stuck(sum, token);

    end_phase("get stuck");
    if (host == 1) {
        vtpu_token_cancel(token);
        FAILS(end_of(out), VTPU_CANCELLED, "cancelled");
    } else {
        FAILS(end_of(out), VTPU_ABORTED, "the system was closed", "on host 1 (worker-1)");
    }
    OK(vtpu_client_initialize(client));
    end_phase("cancel and initialise");
    check_sum(sum, SUMS);
    end_phase("sum");

    if (host == victim)
        spin(NULL, four_on(victim, 0));
    out = accepted(try_step(sum, NULL, 0), __FILE__, __LINE__);
    meet();
    if (!host)
        OK(vtpu_client_inject_fault(client, victim, "kill-host", 0));
    while (host == victim)
        pause();
    snprintf(name, sizeof(name), "host %u (worker-%u)", victim, victim);
    FAILS(end_of(out), VTPU_UNAVAILABLE, name);
    meet_without(victim);
    end_phase("kill");
    FAILS(vtpu_client_initialize(client), VTPU_UNAVAILABLE, name);
    end_phase("fail to initialise");
    leave();
}

static void run(bool is_apart)
{
    const char *wanted = getenv("VTPU_TEST_HOSTS");
    const uint32_t count = wanted ? (uint32_t)strtoul(wanted, NULL, 10) : DEFAULT_HOSTS;

    if (!on_sim_by_default()) {
        print_message("only the sim is sure to have a chip for each of %u hosts\n", count);
        skip();
    }
    assert_in_range(count, 4, VTPU_MAX_HOSTS);
    clock_gettime(CLOCK_MONOTONIC, &phase_start);
    run_crew(live, (struct crew){count, 1, UINT64_C(1) << count / 2, is_apart});
}

static void many_hosts_sum_cancel_and_see_a_death(void **state)
{
    run(false);
}

static void so_they_do_over_tcp(void **state)
{
    run(true);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(many_hosts_sum_cancel_and_see_a_death),
        cmocka_unit_test(so_they_do_over_tcp),
    };

    return RUN_TESTS(tests);
}
