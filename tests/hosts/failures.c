/* SPDX-License-Identifier: MIT */
/* Hosts that cancel, exit, die, stall or are cut off. */
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "crew.h"

static atomic_bool interrupts;

static vtpu_status *await_loss(uint32_t other)
{
    for (;; usleep(1000)) {
        vtpu_status *loss = vtpu_client_host_status(client, other);

        if (loss)
            return loss;
    }
}

CREW_TEST(a_cancel_on_one_host_closes_all_and_they_start_again, .count = 3)
{
    vtpu_program *sum = reduction("add", 6);
    vtpu_buffer *kept = settled(four_on(2 * host, 9));

    for (int round = 0; round < 3; round++) {
        vtpu_token *token = new_token(NULL);
        struct outcome out = get_stuck(sum, token);

        if (host == 1) {
            vtpu_token_cancel(token);
            FAILS(end_of(out), VTPU_CANCELLED, "cancelled");
        } else {
            FAILS(end_of(out), VTPU_ABORTED, "the system was closed", "on host 1 (worker-1)");
        }
        FAILS(vtpu_client_status(client), VTPU_FAILED_PRECONDITION, "on every host");
        OK(vtpu_client_initialize(client));
        check_sum(sum, (float)round);
    }
    EQUAL(value_of(kept), 9);
}

CREW_TEST(an_abort_on_one_host_fails_only_that_launch)
{
    vtpu_program *sum = reduction("add", 4);
    vtpu_token *token = new_token(NULL);
    struct outcome out = get_stuck(sum, token);

    if (host)
        vtpu_token_abort(token);
    FAILS(end_of(out), VTPU_CANCELLED, host ? "" : "host 1 (worker-1): ");
    check_sum(sum, 1);
}

CREW_TEST(initialising_leaves_an_open_system_alone)
{
    vtpu_program *sum = reduction("add", 4);

    if (host) {
        await_news("initialised");
        check_sum(sum, 0);
        return;
    }

    struct outcome out = accepted(try_step(sum, NULL, 0), __FILE__, __LINE__);

    OK(vtpu_client_initialize(client));
    announce("initialised");
    EQUAL(value_of(out.results[0]), 6);
}

static bool is_interrupted(void *context)
{
    return atomic_load(&interrupts);
}

CREW_TEST(an_initialisation_that_waits_can_be_interrupted, .options.is_interrupted = is_interrupted)
{
    OK(vtpu_client_close(client));
    if (!host) {
        interrupts = true;
        FAILS(vtpu_client_initialize(client), VTPU_CANCELLED, "the wait for host 1 (worker-1)");
        interrupts = false;
    }
    meet();
    OK(vtpu_client_initialize(client));
    check_sum(reduction("add", 4), 0);
}

static void survive_a_death(void)
{
    vtpu_program *sum = reduction("add", 6);
    vtpu_buffer *weights = settled(four_on(2 * host, 9));
    struct outcome out = get_stuck(sum, NULL);

    if (!host)
        OK(vtpu_client_inject_fault(client, 5, "kill-host", 0));
    while (host == 2)
        pause();
    FAILS(end_of(out), VTPU_UNAVAILABLE, "host 2 (worker-2)");
    FAILS(await_loss(2), VTPU_UNAVAILABLE, "host 2 (worker-2)");
    FAILS(try_step(sum, NULL, 0).status, VTPU_UNAVAILABLE, "host 2 (worker-2)");

    struct outcome rest = try_step(reduction("add", 4), NULL, 0);

    OK(end_of(rest));
    EQUAL(value_of(rest.results[0]), 6);
    announce(host ? "1 is done" : "0 is done");
    await_news(host ? "0 is done" : "1 is done");
    FAILS(vtpu_client_initialize(client), VTPU_UNAVAILABLE, "cannot initialise",
          "host 2 (worker-2)");
    EQUAL(value_of(weights), 9);
    announce(host ? "1 has tried" : "0 has tried");
    await_news(host ? "0 has tried" : "1 has tried");
    leave();
}

CREW_TEST(the_survivors_of_a_death_are_told_and_keep_their_buffers, .count = 3, .killed = 4)
{
    survive_a_death();
}

CREW_TEST(a_death_is_seen_over_tcp, .count = 3, .killed = 4, .is_apart = true)
{
    survive_a_death();
}

CREW_TEST(a_forked_child_does_not_hide_its_parents_death, .killed = 2)
{
    if (host) {
        /* The child outlasts its parent, until host 0 has seen the death. */
        if (!fork()) {
            await_news("seen");
            _exit(0);
        }
        raise(SIGKILL);
    }
    FAILS(end_of(try_step(reduction("add", 4), NULL, 0)), VTPU_UNAVAILABLE, "host 1 (worker-1)");
    announce("seen");
    leave();
}

static void exit_after_the_last_collective(bool destroys)
{
    vtpu_program *sum = reduction("add", 4);
    struct outcome out = accepted(try_step(sum, NULL, 0), __FILE__, __LINE__);

    if (host) {
        OK(end_of(out));
        if (destroys)
            leave();
        _exit(0);
    }
    FAILS(await_loss(1), VTPU_UNAVAILABLE, destroys ? "host 1 (worker-1) has exited" : "host 1");
    EQUAL(value_of(out.results[1]), 6);
    EQUAL(value_of(LAUNCH(program_of(increment_text), NULL, 1, out.results[0]).results[0]), 7);
    FAILS(try_step(sum, NULL, 0).status, VTPU_UNAVAILABLE, "host 1 (worker-1)");
    leave();
}

CREW_TEST(an_exit_after_the_last_collective_fails_nothing)
{
    exit_after_the_last_collective(true);
}

CREW_TEST(so_does_one_that_does_not_destroy_the_client)
{
    exit_after_the_last_collective(false);
}

CREW_TEST(an_exit_in_a_collective_fails_only_that)
{
    vtpu_buffer *weights = settled(four_on(2 * host, 9));
    struct outcome out = get_stuck(reduction("add", 4), NULL);

    if (host)
        leave();
    FAILS(end_of(out), VTPU_UNAVAILABLE, "host 1 (worker-1) has exited");
    EQUAL(value_of(weights), 9);
    leave();
}

CREW_TEST(a_stopped_host_is_waited_for)
{
    vtpu_program *sum = reduction("add", 4);

    if (host) {
        await_news("seen");
    } else {
        OK(vtpu_client_inject_fault(client, 2, "stall-host", 0));
    }

    struct outcome out = accepted(try_step(sum, NULL, 0), __FILE__, __LINE__);
    vtpu_progress progress = {sizeof(progress)};

    if (!host) {
        OK(vtpu_event_progress(out.event, &progress));
        assert_non_null(strstr(progress.text,
                               "host 1 (worker-1), which has not launched it yet and "
                               "does not answer"));
        announce("seen");
        OK(vtpu_client_inject_fault(client, 2, "mend-host", 0));
    }
    EQUAL(value_of(out.results[0]), 6);
    if (host)
        OK(vtpu_client_inject_fault(client, 2, "stall-host", 20));
    check_sum(sum, 1);
}

CREW_TEST(a_host_that_was_cut_off_rejoins_once_mended, .options.is_interrupted = is_interrupted)
{
    vtpu_program *sum = reduction("add", 4);
    struct outcome out = get_stuck(sum, NULL);

    if (!host) {
        OK(vtpu_client_inject_fault(client, 2, "cut-host", 0));
        FAILS(end_of(out), VTPU_UNAVAILABLE, "host 1 (worker-1) was cut off");
        FAILS(vtpu_client_inject_fault(client, 2, "mend-host", 0), VTPU_FAILED_PRECONDITION,
              "itself");
    }
    FAILS(await_loss(!host), VTPU_UNAVAILABLE, "host 1 (worker-1) was cut off");
    interrupts = true;
    FAILS(vtpu_client_initialize(client), VTPU_CANCELLED, "host 1 (worker-1)", "interrupted");
    interrupts = false;
    meet();
    /* Host 0 tries again before the cut is mended. */
    if (host) {
        usleep(A_WHILE / 1000);
        OK(vtpu_client_inject_fault(client, 2, "mend-host", 0));
    }
    OK(vtpu_client_initialize(client));
    OK(vtpu_client_host_status(client, !host));
    check_sum(sum, 1);
}

static void the_faults_of_hosts_need_several(void **state)
{
    FAILS(vtpu_client_inject_fault(client, 0, "kill-host", 0), VTPU_FAILED_PRECONDITION,
          "needs a job of several hosts");
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_cancel_on_one_host_closes_all_and_they_start_again),
        cmocka_unit_test(an_abort_on_one_host_fails_only_that_launch),
        cmocka_unit_test(initialising_leaves_an_open_system_alone),
        cmocka_unit_test(an_initialisation_that_waits_can_be_interrupted),
        cmocka_unit_test(the_survivors_of_a_death_are_told_and_keep_their_buffers),
        cmocka_unit_test(a_death_is_seen_over_tcp),
        cmocka_unit_test(a_forked_child_does_not_hide_its_parents_death),
        cmocka_unit_test(an_exit_after_the_last_collective_fails_nothing),
        cmocka_unit_test(so_does_one_that_does_not_destroy_the_client),
        cmocka_unit_test(an_exit_in_a_collective_fails_only_that),
        cmocka_unit_test(a_stopped_host_is_waited_for),
        cmocka_unit_test(a_host_that_was_cut_off_rejoins_once_mended),
        TEST(the_faults_of_hosts_need_several),
    };

    return RUN_TESTS(tests);
}
