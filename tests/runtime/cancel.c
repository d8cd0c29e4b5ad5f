/* SPDX-License-Identifier: MIT */
/* Cancellation. */
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "programs.h"

static void a_cancelled_token_launches_nothing_and_names_the_chip(void **state)
{
    REOPEN(.chips = 2, .trace = record_span);

    vtpu_token *token = new_token(NULL);
    vtpu_buffer *x = four_on(1, 1);

    vtpu_token_cancel(token);
    FAILS(TRY_LAUNCH(program_of(increment_text), WITH(.token = token), 1, x).status, VTPU_CANCELLED,
          "chip 1");
    FAILS(TRY_CALL(FUNCTION(increment_text, 0), WITH(.token = token), 1, VTPU_BUFFER(x)).status,
          VTPU_CANCELLED, "chip 1");
    assert_int_equal(spans_of(VTPU_SPAN_LAUNCH, NULL, 0), 0);
    EQUAL(value_of(x), 1);
}

static void a_launch_that_fails_after_a_cancel_reports_the_cancel(void **state)
{
    vtpu_program *increment = program_of(increment_text);
    vtpu_token *token = new_token(NULL);
    vtpu_buffer *x = four(1), *donated = four(0), *wrong = s32(0);

    spin(WITH(.token = token), donated);
    vtpu_token_cancel(token);
    FAILS(TRY_LAUNCH(increment, NULL, 1, x).status, VTPU_FAILED_PRECONDITION, "closed");
    FAILS(TRY_LAUNCH(increment, WITH(.token = token), 1, x).status, VTPU_CANCELLED, "cancelled");
    FAILS(TRY_LAUNCH(increment, WITH(.token = token), 1, donated).status, VTPU_CANCELLED,
          "cancelled");
    FAILS(TRY_LAUNCH(increment, WITH(.token = token), 1, wrong).status, VTPU_CANCELLED,
          "cancelled");
}

static vtpu_token *token_to_cancel;

static void cancel_on_warning(void *context, enum vtpu_log_level level, const char *message)
{
    if (level == VTPU_LOG_WARNING)
        vtpu_token_cancel(token_to_cancel);
}

static void a_launch_that_fails_during_a_cancel_reports_the_cancel(void **state)
{
    REOPEN(.log = cancel_on_warning);

    /* The dropped alias's warning comes in the middle of the call, and closes the system. */
    vtpu_function *f = FUNCTION(MAIN("(%x: !v " ALIASING(0) ") -> tensor<2xf32>",
                                     "%r = stablehlo.slice %x [0:2] : (!v) -> tensor<2xf32>\n"
                                     "return %r : tensor<2xf32>"),
                                0);
    vtpu_buffer *x = four(1);

    token_to_cancel = new_token(NULL);
    spin(WITH(.token = token_to_cancel), four(0));
    FAILS(TRY_CALL(f, WITH(.token = token_to_cancel), 1, VTPU_BUFFER(x)).status, VTPU_CANCELLED,
          "cancelled");
    FAILS(vtpu_client_status(client), VTPU_FAILED_PRECONDITION, "closed");
}

static void close_chips_closes_every_chip_until_it_is_initialised(void **state)
{
    REOPEN(.chips = 2);

    vtpu_program *increment = program_of(increment_text);
    vtpu_token *token = new_token(NULL);
    vtpu_buffer *x = four_on(1, 1), *refused;
    struct outcome cancelled = spin(WITH(.token = token), four(0));
    struct outcome bystander = spin(NULL, four_on(1, 0));

    assert_int_equal(vtpu_client_cancel_policy(client), VTPU_CANCEL_CLOSE_CHIPS);
    vtpu_token_cancel(token);
    assert_true(vtpu_event_poll(cancelled.event, 0) && vtpu_event_poll(bystander.event, 0));
    FAILS(vtpu_event_wait(cancelled.event), VTPU_CANCELLED, "chip 0");
    FAILS(vtpu_event_wait(bystander.event), VTPU_ABORTED, "chip 1", "closed",
          "chip 0 was cancelled");
    FAILS(TRY_LAUNCH(increment, NULL, 1, x).status, VTPU_FAILED_PRECONDITION, "closed",
          "initialise");
    FAILS(try_download(x), VTPU_FAILED_PRECONDITION, "closed");
    FAILS(vtpu_buffer_copy(x, 0, &refused), VTPU_FAILED_PRECONDITION, "closed");
    FAILS(vtpu_buffer_upload(client, &VTPU_SCALAR(VTPU_U8), "", 1, NULL, &refused),
          VTPU_FAILED_PRECONDITION, "closed");
    OK(vtpu_client_initialize(client));
    EQUAL(value_of(LAUNCH(increment, NULL, 1, x).results[0]), 2);
}

static void a_close_spares_all_that_no_started_launch_wrote(void **state)
{
    vtpu_program *increment = program_of(increment_text);
    vtpu_function *step = FUNCTION(increment_text, UPDATED);
    vtpu_function *step_aside = FUNCTION(increment_text, UPDATED | VTPU_ARGUMENT_UNALIASED);
    vtpu_stream *stream = new_stream(NULL);
    vtpu_variable *w = variable_of(10), *u = variable_of(20);
    vtpu_buffer *idle = four(1), *overwritten = four(2), *waiting = four(3);
    const vtpu_launch_options *options = WITH(.stream = stream);

    OK(vtpu_event_wait(CALL(step, options, 0, VTPU_VARIABLE(w)).event));

    struct outcome started = spin(options, overwritten);
    struct outcome queued = LAUNCH(increment, options, 1, waiting);
    struct outcome chained = LAUNCH(increment, options, 1, queued.results[0]);

    for (int i = 0; i < 3; i++) {
        CALL(step, options, 0, VTPU_VARIABLE(w));
        CALL(step_aside, options, 0, VTPU_VARIABLE(u));
    }
    OK(vtpu_client_close(client));
    OK(vtpu_client_initialize(client));
    for (int i = 0; i < 8; i++)
        four(-1);

    EQUAL(value_of(idle), 1);
    FAILS(try_download(overwritten), VTPU_FAILED_PRECONDITION, "donated");
    FAILS(try_download(started.results[0]), VTPU_ABORTED, "closed");
    EQUAL(value_of(waiting), 3);
    FAILS(try_download(queued.results[0]), VTPU_ABORTED, "closed");
    FAILS(try_download(chained.results[0]), VTPU_ABORTED, "closed");
    EQUAL(value_in(w), 11);
    EQUAL(value_in(u), 20);
    CALL(step, options, 0, VTPU_VARIABLE(w));
    EQUAL(value_in(w), 12);
    assert_int_equal(function_info(step).compiles, 1);
}

static void a_variable_that_a_started_launch_updates_reports_the_close(void **state)
{
    vtpu_variable *w = variable_of(0);
    sem_t started;
    const vtpu_handler handler = {VTPU_SEND, 1, handle_by_posting, &started};

    sem_init(&started, 0, 0);
    CALL(FUNCTION(spin_text, UPDATED), WITH(.handlers = &handler, .handler_count = 1), 0,
         VTPU_VARIABLE(w), VTPU_BUFFER(s32(1)));
    CALL(FUNCTION(increment_text, UPDATED), NULL, 0, VTPU_VARIABLE(w));
    sem_wait(&started);
    OK(vtpu_client_close(client));
    OK(vtpu_client_initialize(client));
    FAILS(try_read(w), VTPU_ABORTED, "closed");
    OK(vtpu_variable_assign(w, four(5)));
    EQUAL(value_in(w), 5);
}

static void another_client_notices_nothing_of_a_close(void **state)
{
    vtpu_client *first = client;
    struct gate gate;

    gate_launch(&gate, NULL, four(1));
    OK(vtpu_client_create(VTPU_OPTIONS(client, .chips = 1), &client));
    spin(NULL, four(0));
    OK(vtpu_client_close(client));
    vtpu_client_destroy(client);
    client = first;
    gate_open(&gate);
    EQUAL(value_of(gate.outcome.results[0]), 2);
}

static void *close_somehow(void *token)
{
    vtpu_status *status = NULL;

    for (int i = 0; i < 20 && !status; i++) {
        if (token)
            vtpu_token_cancel(token);
        status = vtpu_client_close(client);
    }
    return status;
}

static void closing_is_idempotent_and_safe_from_many_threads(void **state)
{
    for (int round = 0; round < 3; round++) {
        vtpu_token *token = new_token(NULL);
        vtpu_buffer *x = four((float)round);
        struct outcome endless = spin(WITH(.token = token), four(0));
        pthread_t threads[8];
        void *statuses[8];

        for (int i = 0; i < 8; i++)
            assert_int_equal(
                pthread_create(&threads[i], NULL, close_somehow, (i + round) % 2 ? token : NULL),
                0);
        for (int i = 0; i < 8; i++)
            pthread_join(threads[i], &statuses[i]);
        for (int i = 0; i < 8; i++)
            OK(statuses[i]);
        assert_true(vtpu_event_poll(endless.event, 0));
        OK(vtpu_client_initialize(client));
        OK(vtpu_client_initialize(client));
        EQUAL(value_of(x), round);
    }
}

static int64_t now(void)
{
    struct timespec time;

    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000 * MS + time.tv_nsec;
}

static void terminate_stops_the_heartbeat_and_then_the_process(void **state)
{
    int64_t start = now();
    char report[256] = "";
    int ends[2], status;

    vtpu_client_destroy(client);
    client = NULL;
    assert_int_equal(pipe(ends), 0);

    pid_t child = fork();

    if (child == 0) {
        setenv("CMOCKA_TEST_ABORT", "1", 1);
        REOPEN(.cancel_policy = VTPU_CANCEL_TERMINATE, .terminate_delay_ms = 600 * 1000);

        /* The chip closes the first client, and the second ends the process, by default in 5 s. */
        vtpu_token *token = new_token(NULL);
        struct outcome other = spin(WITH(.stream = new_stream(NULL)), four(0));

        spin(WITH(.token = token), four(0));
        vtpu_token_cancel(token);
        if (write(ends[1], report,
                  snprintf(report, sizeof(report), "%s",
                           vtpu_status_message(vtpu_event_wait(other.event)))) < 0)
            _exit(1);
        client = NULL;
        REOPEN(.cancel_policy = VTPU_CANCEL_TERMINATE);
        token = new_token(NULL);
        spin(WITH(.token = token), four(0));
        vtpu_token_cancel(token);
        for (;;)
            pause();
    }
    close(ends[1]);
    assert_true(read(ends[0], report, sizeof(report) - 1) > 0);
    close(ends[0]);
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_non_null(strstr(report, "heartbeat stopped"));
    assert_true(WIFEXITED(status));
    assert_int_equal(WEXITSTATUS(status), 42);
    assert_true(now() - start >= 5000 * MS);
}

static void ignore_logs_the_cancel_and_lets_the_launch_finish(void **state)
{
    REOPEN(.cancel_policy = VTPU_CANCEL_IGNORE);

    vtpu_token *token = new_token(NULL);
    struct gate gate;

    gate_launch(&gate, WITH(.token = token), four(1));
    vtpu_token_cancel(token);
    assert_true(was_logged("ignore"));
    gate_open(&gate);
    EQUAL(value_of(gate.outcome.results[0]), 2);
}

static void abort_launch_ends_only_the_tokens_launches_and_their_dependants(void **state)
{
    REOPEN(.cancel_policy = VTPU_CANCEL_ABORT_LAUNCH);

    vtpu_program *add = program_of(add_text);
    vtpu_token *token = new_token(NULL);
    vtpu_buffer *x = four(1);
    struct outcome elsewhere =
        spin(WITH(.stream = new_stream(NULL), .token = new_token(NULL)), four(0));
    struct outcome running = spin(WITH(.token = token), four(0));
    struct outcome queued = LAUNCH(add, WITH(.token = token), 1, x, x);
    struct outcome dependant = LAUNCH(add, NULL, 1, queued.results[0], x);
    struct outcome independent = LAUNCH(add, NULL, 1, x, x);

    vtpu_token_cancel(token);
    FAILS(vtpu_event_wait(running.event), VTPU_CANCELLED, "chip 0");
    FAILS(vtpu_event_wait(queued.event), VTPU_CANCELLED, "chip 0");
    FAILS(vtpu_event_wait(dependant.event), VTPU_CANCELLED, "chip 0");
    EQUAL(value_of(independent.results[0]), 2);
    assert_false(vtpu_event_poll(elsewhere.event, 0));
    OK(vtpu_client_status(client));
}

static void an_abort_ends_nested_launches_and_closes_nothing_under_any_policy(void **state)
{
    vtpu_token *outer = new_token(NULL), *inner = new_token(outer), *other = new_token(NULL);

    assert_false(vtpu_token_is_busy(outer));

    struct outcome elsewhere = spin(WITH(.stream = new_stream(NULL), .token = other), four(0));
    struct outcome running = spin(WITH(.token = inner), four(0));

    assert_true(vtpu_token_is_busy(outer) && vtpu_token_is_busy(inner));
    vtpu_token_abort(outer);
    FAILS(vtpu_event_wait(running.event), VTPU_CANCELLED, "chip 0");
    assert_false(vtpu_token_is_busy(outer));
    assert_true(vtpu_token_is_busy(other));
    OK(vtpu_client_status(client));
    vtpu_token_cancel(other);
    FAILS(vtpu_event_wait(elsewhere.event), VTPU_CANCELLED, "chip 0");
    FAILS(vtpu_client_status(client), VTPU_FAILED_PRECONDITION, "closed");
}

static void the_policy_is_an_option_and_an_environment_variable(void **state)
{
    const char *const names[] = {"close-chips", "abort-launch", "terminate", "ignore"};
    vtpu_client *refused;

    for (int i = 0; i < 4; i++) {
        setenv("VTPU_CANCEL_POLICY", names[i], 1);
        REOPEN();
        assert_int_equal(vtpu_client_cancel_policy(client), VTPU_CANCEL_CLOSE_CHIPS + i);
        assert_string_equal(vtpu_cancel_policy_name(vtpu_client_cancel_policy(client)), names[i]);
    }
    REOPEN(.cancel_policy = VTPU_CANCEL_ABORT_LAUNCH);
    assert_int_equal(vtpu_client_cancel_policy(client), VTPU_CANCEL_ABORT_LAUNCH);
    setenv("VTPU_CANCEL_POLICY", "close", 1);
    FAILS(vtpu_client_create(NULL, &refused), VTPU_INVALID_ARGUMENT, "VTPU_CANCEL_POLICY",
          "'close'");
}

static void cancelling_after_the_launches_have_finished_closes_nothing(void **state)
{
    vtpu_program *increment = program_of(increment_text);
    vtpu_token *token = new_token(NULL);
    struct outcome finished = LAUNCH(increment, WITH(.token = token), 1, four(1));

    OK(vtpu_event_wait(finished.event));

    struct outcome endless = spin(NULL, four(0));

    vtpu_token_cancel(token);
    OK(vtpu_client_status(client));
    assert_false(vtpu_event_poll(endless.event, A_WHILE));
    EQUAL(value_of(finished.results[0]), 2);
}

static struct gate gate_to_pass;
static vtpu_status *outcome_in_cancel;

static void let_the_launch_finish(void *context, enum vtpu_log_level level, const char *message)
{
    sem_post(&gate_to_pass.opened);
    outcome_in_cancel = vtpu_event_wait(gate_to_pass.outcome.event);
}

static void a_launch_ends_while_its_cancel_waits_for_the_device(void **state)
{
    const enum vtpu_cancel_policy policies[] = {VTPU_CANCEL_CLOSE_CHIPS, VTPU_CANCEL_ABORT_LAUNCH,
                                                VTPU_CANCEL_IGNORE};

    for (size_t i = 0; i < COUNT(policies); i++) {
        REOPEN(.cancel_policy = policies[i], .log = let_the_launch_finish);

        vtpu_token *token = new_token(NULL);

        gate_launch(&gate_to_pass, WITH(.token = token), four(1));
        vtpu_token_cancel(token);
        assert_true(vtpu_event_poll(gate_to_pass.outcome.event, 0));
        if (policies[i] == VTPU_CANCEL_IGNORE)
            OK(outcome_in_cancel);
        else
            FAILS(outcome_in_cancel, VTPU_CANCELLED, "cancelled");
    }
}

static void tokens_nest(void **state)
{
    REOPEN(.cancel_policy = VTPU_CANCEL_ABORT_LAUNCH);

    vtpu_token *root = new_token(NULL), *left = new_token(root), *right = new_token(root);
    vtpu_token *leaf = new_token(right);
    struct outcome on_left = spin(WITH(.token = left, .stream = new_stream(NULL)), four(0));
    struct outcome on_leaf = spin(WITH(.token = leaf), four(0));

    drop(right);
    vtpu_token_cancel(left);
    FAILS(vtpu_event_wait(on_left.event), VTPU_CANCELLED, "cancelled");
    assert_false(vtpu_token_is_cancelled(root) || vtpu_token_is_cancelled(leaf));
    assert_false(vtpu_event_poll(on_leaf.event, 0));
    vtpu_token_cancel(root);
    FAILS(vtpu_event_wait(on_leaf.event), VTPU_CANCELLED, "cancelled");
    assert_true(vtpu_token_is_cancelled(new_token(leaf)));
}

static void cancel_on_signal(int number)
{
    vtpu_token_cancel_async(token_to_cancel);
}

static void *interrupt(void *thread)
{
    usleep(A_WHILE / 1000);
    pthread_kill(*(pthread_t *)thread, SIGUSR1);
    return NULL;
}

static void a_signal_handler_can_cancel(void **state)
{
    pthread_t self = pthread_self(), sender;

    token_to_cancel = new_token(NULL);

    struct outcome endless = spin(WITH(.token = token_to_cancel), four(0));

    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = cancel_on_signal}, NULL);
    assert_int_equal(pthread_create(&sender, NULL, interrupt, &self), 0);
    /* ThreadSanitizer holds a signal back until its thread is between two calls. */
    while (!vtpu_event_poll(endless.event, 100 * MS))
        continue;
    pthread_join(sender, NULL);
    signal(SIGUSR1, SIG_DFL);
    FAILS(vtpu_event_wait(endless.event), VTPU_CANCELLED, "cancelled");
    OK(vtpu_client_initialize(client));
    EQUAL(value_of(four(1)), 1);
}

static void *cancel_later(void *token)
{
    usleep(A_WHILE / 1000);
    vtpu_token_cancel(token);
    return NULL;
}

static void a_cancel_wakes_a_caller_who_has_run_far_ahead(void **state)
{
    vtpu_program *increment = program_of(increment_text);
    vtpu_token *token = new_token(NULL);
    struct outcome out = spin(WITH(.token = token), four(0));
    pthread_t canceller;
    int launches = 0;

    assert_int_equal(pthread_create(&canceller, NULL, cancel_later, token), 0);
    for (; !out.status; launches++)
        out = TRY_LAUNCH(increment, WITH(.token = token), 1, out.results[0]);
    pthread_join(canceller, NULL);
    FAILS(out.status, VTPU_CANCELLED, "cancelled");
    assert_in_range(launches, 1, 130);
}

static int times_asked;

static bool is_asked_a_second_time(void *context)
{
    return ++times_asked >= 2;
}

static void an_interrupt_wakes_a_caller_who_has_run_far_ahead_and_cancels_nothing(void **state)
{
    REOPEN(.is_interrupted = is_asked_a_second_time);

    vtpu_program *increment = program_of(increment_text);
    struct outcome out = spin(NULL, four(0));

    for (times_asked = 0; !times_asked;)
        out = LAUNCH(increment, NULL, 1, out.results[0]);
    assert_int_equal(times_asked, 2);
    assert_false(vtpu_event_poll(out.event, 0));
    OK(vtpu_client_status(client));
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        TEST(a_cancelled_token_launches_nothing_and_names_the_chip),
        TEST(a_launch_that_fails_after_a_cancel_reports_the_cancel),
        TEST(a_launch_that_fails_during_a_cancel_reports_the_cancel),
        TEST(close_chips_closes_every_chip_until_it_is_initialised),
        TEST(a_close_spares_all_that_no_started_launch_wrote),
        TEST(a_variable_that_a_started_launch_updates_reports_the_close),
        TEST(another_client_notices_nothing_of_a_close),
        TEST(closing_is_idempotent_and_safe_from_many_threads),
        TEST(terminate_stops_the_heartbeat_and_then_the_process),
        TEST(ignore_logs_the_cancel_and_lets_the_launch_finish),
        TEST(abort_launch_ends_only_the_tokens_launches_and_their_dependants),
        TEST(an_abort_ends_nested_launches_and_closes_nothing_under_any_policy),
        TEST(the_policy_is_an_option_and_an_environment_variable),
        TEST(cancelling_after_the_launches_have_finished_closes_nothing),
        TEST(a_launch_ends_while_its_cancel_waits_for_the_device),
        TEST(tokens_nest),
        TEST(a_signal_handler_can_cancel),
        TEST(a_cancel_wakes_a_caller_who_has_run_far_ahead),
        TEST(an_interrupt_wakes_a_caller_who_has_run_far_ahead_and_cancels_nothing),
    };

    return RUN_TESTS(tests);
}
