/* SPDX-License-Identifier: MIT */
/* A job's life: order, events, waits for other queues, and each way to end. */
#include <time.h>

#include "rig.h"

static struct rig_queue *start(void)
{
    return rig_queue(rig_context(rig_start(1, 2)));
}

static void each_core_starts_with_the_argument_and_its_index(void **state)
{
    struct rig_queue *queue = rig_queue(rig_context(rig_start(1, 4)));
    uint64_t *data = queue->context->data;
    uint64_t code =
        rig_load(queue->context, PROGRAM(OP(MUL, R(4), CORE, K(16)), STORE(ARGUMENT, R(4), K(DATA)),
                                         STORE(CORES, R(4), K(DATA + 8)), HALT));
    static const unsigned asked[] = {1, 3, 0, 200}, given[] = {1, 3, 4, 4};

    for (unsigned i = 0; i < 4; i++) {
        struct vtpu_hw_job job = {.code = code, .argument = UINT64_MAX - i, .cores = asked[i]};
        const struct vtpu_hw_job_result *result = rig_wait(queue, rig_submit(queue, job));
        assert_int_equal(result->end, VTPU_HW_END_DONE);
        assert_int_equal(result->flags, VTPU_HW_RESULT_STARTED);
        assert_true(result->start_ns < result->end_ns && result->run_ns > 0);
        for (unsigned core = 0; core < 4; core++) {
            assert_int_equal(data[2 * core], core < given[i] ? job.argument : 0);
            assert_int_equal(data[2 * core + 1], core < given[i] ? given[i] : 0);
        }
    }
    assert_int_equal(rig_read64(queue->context->chip, VTPU_REG_JOBS_DONE), 4);
}

static void jobs_run_in_order_round_the_ring_and_past_32_bits(void **state)
{
    struct rig_context *context = rig_context(rig_start(1, 2));
    struct rig_queue *queue = rig_queue_with(context, 1, 0, UINT32_MAX - 300);
    uint64_t code =
        rig_load(context, PROGRAM(LOAD(R(4), K(DATA), K(0)), BARRIER, OP(MUL, R(4), R(4), K(3)),
                                  OP(ADD, R(4), R(4), ARGUMENT), STORE(R(4), K(DATA), K(0)), HALT));
    uint64_t expected = 0;
    for (unsigned i = 0; i < 1000; i++) {
        AWAIT(queue->submitted - PEEK(queue->status->completed) < VTPU_HW_JOB_SLOTS);
        rig_submit(queue, (struct vtpu_hw_job){.code = code, .argument = i});
        expected = expected * 3 + i;
    }
    assert_int_equal(rig_wait(queue, queue->submitted)->end, VTPU_HW_END_DONE);
    assert_int_equal(context->data[0], expected);
}

static void a_queue_keeps_registers_and_vmem_to_itself(void **state)
{
    struct rig_queue *queue = start();
    struct rig_queue *other = rig_queue(queue->context);
    rig_wait(queue,
             LAUNCH_ON(1, queue, OP(ADD, R(9), K(5), K(0)),
                       OP(STORE, K(6), K(VTPU_ISA_U64), K(VTPU_SPACE_VMEM), K(64), K(0)), HALT));

    struct vtpu_hw_job show = {.cores = 1};
    show.code = rig_load(queue->context,
                         PROGRAM(OP(LOAD, R(4), K(VTPU_ISA_U64), K(VTPU_SPACE_VMEM), K(64), K(0)),
                                 OP(TRAP, K(0), R(9), R(4))));
    const struct vtpu_hw_job_result *own = rig_wait(queue, rig_submit(queue, show));
    const struct vtpu_hw_job_result *foreign = rig_wait(other, rig_submit(other, show));
    assert_true(own->values[0] == 5 && own->values[1] == 6);
    assert_true(foreign->values[0] == 0 && foreign->values[1] == 0);
}

static void events_come_when_asked_for_and_are_listed_once(void **state)
{
    struct rig_queue *queue = start();
    struct rig_chip *chip = queue->context->chip;
    struct vtpu_hw_job job = {.code = rig_load(queue->context, PROGRAM(HALT))};

    rig_wait(queue, rig_submit(queue, job));
    assert_int_equal(rig_read(chip, VTPU_REG_EVENT), 0);

    rig_write(chip, VTPU_REG_QUEUE_NOTIFY(queue->id), 1);
    assert_int_equal(rig_read(chip, VTPU_REG_EVENT), EVENT(QUEUE, queue->id));

    rig_write(chip, VTPU_REG_QUEUE_NOTIFY(queue->id), 4);
    rig_write(chip, VTPU_REG_QUEUE_NOTIFY(queue->id), 3);
    for (uint64_t sequence = 2; sequence <= 4; sequence++) {
        rig_wait(queue, rig_submit(queue, job));
        assert_int_equal(rig_read(chip, VTPU_REG_EVENT), sequence == 3 ? EVENT(QUEUE, 0) : 0);
    }

    job.flags = VTPU_HW_JOB_NOTIFY;
    rig_submit(queue, job);
    rig_wait(queue, rig_submit(queue, job));
    assert_int_equal(rig_read(chip, VTPU_REG_EVENT), EVENT(QUEUE, queue->id));
    assert_int_equal(rig_read(chip, VTPU_REG_EVENT), 0);
    assert_int_equal(chip->interrupts, 3);

    rig_wait(queue, rig_submit(queue, job));
    DO(chip, DESTROY_QUEUE, queue->id);
    assert_int_equal(rig_read(chip, VTPU_REG_EVENT), 0);
}

static void a_lazy_interrupt_comes_whether_the_cores_rest_or_run_on(void **state)
{
    struct rig_queue *queue = start();
    struct rig_chip *chip = queue->context->chip;
    const struct vtpu_hw_job lazy = {.code = rig_load(queue->context, PROGRAM(HALT)),
                                     .flags = VTPU_HW_JOB_NOTIFY | VTPU_HW_JOB_LAZY};

    rig_submit(queue, lazy);
    AWAIT(chip->interrupts == 1);
    assert_int_equal(rig_read(chip, VTPU_REG_EVENT), EVENT(QUEUE, queue->id));

    LAUNCH(rig_queue(queue->context), SPIN);
    rig_submit(queue, lazy);
    AWAIT(chip->interrupts == 2);
    assert_int_equal(rig_read(chip, VTPU_REG_EVENT), EVENT(QUEUE, queue->id));
    assert_int_equal(rig_read(chip, VTPU_REG_EVENT), 0);
}

static void a_request_or_a_failure_is_never_put_off(void **state)
{
    struct rig_queue *queue = start();
    struct rig_chip *chip = queue->context->chip;
    struct vtpu_hw_job lazy = {.code = rig_load(queue->context, PROGRAM(HALT)),
                               .flags = VTPU_HW_JOB_NOTIFY | VTPU_HW_JOB_LAZY};

    /* The cores never rest, which would bring the interrupt by itself. */
    LAUNCH(rig_queue(queue->context), SPIN);
    for (unsigned round = 0; round < 30; round++) {
        if (round == 20)
            lazy.code = rig_load(queue->context, PROGRAM(OP(TRAP, K(0), K(0), K(0))));
        if (round < 10)
            rig_write(chip, VTPU_REG_QUEUE_NOTIFY(queue->id), round + 1);
        rig_wait(queue, rig_submit(queue, lazy));
        if (round >= 10 && round < 20)
            rig_write(chip, VTPU_REG_QUEUE_NOTIFY(queue->id), round + 1);
        assert_int_equal(rig_read64(chip, VTPU_REG_INTERRUPTS), round + 1);
        assert_int_equal(rig_read(chip, VTPU_REG_EVENT), EVENT(QUEUE, queue->id));
    }
}

static uint64_t submit_after(struct rig_queue *queue, unsigned other, uint64_t sequence)
{
    return rig_submit(queue, (struct vtpu_hw_job){.code = rig_load(queue->context, PROGRAM(HALT)),
                                                  .wait_count = 1,
                                                  .wait_queue = {other},
                                                  .wait_sequence = {sequence}});
}

static void a_job_waits_for_another_queue_however_that_ends(void **state)
{
    struct rig_queue *queue = start();
    struct rig_chip *chip = queue->context->chip;
    struct rig_queue *other = rig_queue(queue->context);

    submit_after(queue, other->id, 1);
    submit_after(queue, other->id, 2);
    submit_after(queue, other->id, 3);
    rig_await_parked(queue, VTPU_HW_WAIT_QUEUE, other->id);
    rig_assert_idle(chip);

    LAUNCH(other, HALT);
    assert_int_equal(rig_wait(queue, 1)->end, VTPU_HW_END_DONE);
    LAUNCH(other, SPIN);
    assert_int_equal(PEEK(queue->status->started), 1);
    DO(chip, ABORT_JOB, other->id, .abort = {2});
    assert_int_equal(rig_wait(queue, 2)->end, VTPU_HW_END_DONE);
    DO(chip, DESTROY_QUEUE, other->id);
    assert_int_equal(rig_wait(queue, 3)->end, VTPU_HW_END_DONE);
}

static void a_wait_never_sees_a_foreign_queue_or_a_reused_number(void **state)
{
    struct rig_queue *queue = start();
    struct rig_chip *chip = queue->context->chip;
    struct rig_queue *foreign = rig_queue(rig_context(chip));
    assert_int_equal(rig_wait(queue, submit_after(queue, foreign->id, 1))->end, VTPU_HW_END_DONE);
    assert_int_equal(rig_wait(queue, submit_after(queue, 60000, 1))->end, VTPU_HW_END_DONE);

    struct rig_queue *old = rig_queue(queue->context);
    uint64_t blocker = LAUNCH(queue, SPIN);
    uint64_t waiter = submit_after(queue, old->id, 1);
    DO(chip, DESTROY_QUEUE, old->id);
    chip->queues--;
    assert_int_equal(rig_queue(queue->context)->id, old->id);
    DO(chip, ABORT_JOB, queue->id, .abort = {blocker});
    assert_int_equal(rig_wait(queue, waiter)->end, VTPU_HW_END_DONE);
}

static void a_trap_stops_every_core_and_the_queue_runs_on(void **state)
{
    struct rig_queue *queue = start();
    LAUNCH(queue, UNLESS(BEQ, CORE, K(1), SPIN), OP(TRAP, K(7), K(8), K(-9)));
    LAUNCH(queue, HALT);

    const struct vtpu_hw_job_result *result = rig_wait(queue, 1);
    assert_int_equal(result->end, VTPU_HW_END_TRAPPED);
    assert_int_equal(result->core, 1);
    assert_int_equal(result->pc, CODE + 4 * WORDS(UNLESS(BEQ, CORE, K(1), SPIN)));
    assert_true(result->code == 7 && result->values[0] == 8 && result->values[1] == (uint64_t)-9);
    assert_int_equal(rig_wait(queue, 2)->end, VTPU_HW_END_DONE);
}

static void abort_ends_one_job(void **state)
{
    struct rig_queue *queue = start();
    struct rig_chip *chip = queue->context->chip;
    LAUNCH(queue, SPIN);
    LAUNCH(queue, SPIN);
    LAUNCH(queue, HALT);
    rig_await_running(queue);

    DO(chip, ABORT_JOB, queue->id, .abort = {4});
    DO(chip, ABORT_JOB, queue->id, .abort = {2});
    assert_int_equal(PEEK(queue->status->completed), 0);
    DO(chip, ABORT_JOB, queue->id, .abort = {1});
    assert_int_equal(rig_result(queue, 1)->end, VTPU_HW_END_CANCELLED);
    assert_int_equal(rig_result(queue, 1)->flags, VTPU_HW_RESULT_STARTED);
    assert_int_equal(rig_result(queue, 2)->end, VTPU_HW_END_CANCELLED);
    assert_int_equal(rig_result(queue, 2)->flags, 0);
    assert_int_equal(rig_wait(queue, 3)->end, VTPU_HW_END_DONE);
    assert_int_equal(rig_wait(queue, LAUNCH(queue, HALT))->end, VTPU_HW_END_DONE);

    DO(chip, ABORT_JOB, queue->id, .abort = {submit_after(queue, queue->id, 99)});
    assert_int_equal(rig_result(queue, 5)->end, VTPU_HW_END_CANCELLED);
    assert_int_equal(PEEK(queue->status->wait), VTPU_HW_WAIT_NOTHING);
}

static void close_ends_all_of_one_context_until_it_is_reopened(void **state)
{
    struct rig_queue *queue = start();
    struct rig_context *context = queue->context;
    struct rig_queue *second = rig_queue(context);
    struct rig_queue *neighbour = rig_queue(rig_context(context->chip));
    LAUNCH(queue, SPIN);
    LAUNCH(queue, HALT);
    submit_after(second, second->id, 99);
    LAUNCH(neighbour, SPIN);
    rig_await_running(queue);

    rig_close(context);
    assert_int_equal(rig_result(queue, 1)->end, VTPU_HW_END_CLOSED);
    assert_int_equal(rig_result(queue, 1)->code, VTPU_HW_CLOSE_REQUESTED);
    assert_int_equal(rig_result(queue, 2)->flags, 0);
    assert_int_equal(rig_result(second, 1)->end, VTPU_HW_END_CLOSED);
    assert_int_equal(rig_result(queue, LAUNCH(queue, HALT))->end, VTPU_HW_END_CLOSED);
    DO(context->chip, CLOSE_CONTEXT, context->id, .close = {VTPU_HW_CLOSE_PEER_LOST, 3});
    assert_int_equal(rig_state(context), VTPU_HW_CLOSE_REQUESTED);
    rig_await_running(neighbour);

    DO(context->chip, REOPEN_CONTEXT, context->id);
    assert_int_equal(rig_wait(queue, LAUNCH(queue, HALT))->end, VTPU_HW_END_DONE);

    uint64_t last = LAUNCH(queue, SPIN);
    DO(context->chip, CLOSE_CONTEXT, context->id, .close = {VTPU_HW_CLOSE_PEER_LOST, 3});
    assert_int_equal(rig_result(queue, last)->end, VTPU_HW_END_PEER_LOST);
    assert_int_equal(rig_result(queue, last)->values[0], 3);
    assert_int_equal(PEEK(neighbour->status->completed), 0);
}

static void a_fault_closes_only_its_context(void **state)
{
    struct rig_queue *queue = start();
    struct rig_chip *chip = queue->context->chip;
    struct rig_queue *second = rig_queue(queue->context);
    struct rig_queue *neighbour = rig_queue(rig_context(chip));
    LAUNCH(second, SPIN);
    LAUNCH(queue, STORE(K(1), K(UNMAPPED), K(8)), HALT);

    const struct vtpu_hw_job_result *result = rig_wait(queue, 1);
    assert_int_equal(result->end, VTPU_HW_END_FAULT);
    assert_int_equal(result->code, VTPU_FAULT_UNMAPPED);
    assert_int_equal(result->values[0], UNMAPPED + 8);
    assert_int_equal(rig_wait(second, 1)->code, VTPU_HW_CLOSE_FAULT);
    assert_int_equal(rig_read(chip, VTPU_REG_EVENT), EVENT(CONTEXT, queue->context->id));
    assert_int_equal(rig_state(queue->context), VTPU_HW_CLOSE_FAULT);
    assert_int_equal(rig_wait(neighbour, LAUNCH(neighbour, HALT))->end, VTPU_HW_END_DONE);
    assert_int_equal(rig_read64(chip, VTPU_REG_JOBS_FAILED), 2);
}

static void a_time_limit_counts_only_the_time_spent_running(void **state)
{
    struct rig_queue *queue = start();
    struct rig_chip *chip = queue->context->chip;
    struct rig_queue *rival = rig_queue(rig_context(chip));
    struct vtpu_hw_job job = {.time_limit_ms = 20, .cores = 1};

    job.code = rig_load(queue->context, PROGRAM(OP(HOST_CALL, R(4), K(0), K(0), K(0)), HALT));
    rig_submit(queue, job);
    LAUNCH(rival, SPIN);
    AWAIT(PEEK(queue->status->call) && PEEK(rival->status->busy_ns) > 60000000);
    DO(chip, ANSWER_CALL, queue->id, .answer = {PEEK(queue->status->call)});
    assert_int_equal(rig_wait(queue, 1)->end, VTPU_HW_END_DONE);

    job.code = rig_load(queue->context, PROGRAM(SPIN));
    const struct vtpu_hw_job_result *result = rig_wait(queue, rig_submit(queue, job));
    assert_int_equal(result->end, VTPU_HW_END_TIMED_OUT);
    assert_true(result->run_ns >= 20000000);
    assert_int_equal(rig_state(queue->context), VTPU_HW_CLOSE_TIMEOUT);
}

static void bad_descriptors_fault_unstarted(void **state)
{
    struct rig_context *context = rig_context(rig_start(1, 2));
    struct rig_queue *queue = rig_queue_with(context, 1, VTPU_HW_QUEUE_FENCED, 0);
    static const struct vtpu_hw_job jobs[] = {{.flags = 8}, {.wait_count = 5}, {.wait_count = 1}};
    static const int faults[] = {VTPU_FAULT_OPERAND, VTPU_FAULT_OPERAND, VTPU_FAULT_FENCED};

    for (unsigned i = 0; i < 3; i++) {
        const struct vtpu_hw_job_result *result = rig_result(queue, rig_submit(queue, jobs[i]));
        assert_int_equal(result->end, VTPU_HW_END_FAULT);
        assert_int_equal(result->code, faults[i]);
        assert_int_equal(result->flags, 0);
        DO(context->chip, REOPEN_CONTEXT, context->id);
    }
}

static void a_doorbell_that_overruns_or_goes_back_closes_the_context(void **state)
{
    struct rig_queue *queue = start();
    struct rig_context *context = queue->context;
    static const int steps[] = {VTPU_HW_JOB_SLOTS, -1};

    for (unsigned i = 0; i < 2; i++) {
        uint64_t sequence = LAUNCH(queue, SPIN);
        rig_write(context->chip, VTPU_REG_QUEUE_DOORBELL(queue->id), sequence + steps[i]);
        assert_int_equal(rig_wait(queue, sequence)->code, VTPU_HW_CLOSE_BAD_RING);
        DO(context->chip, REOPEN_CONTEXT, context->id);
        assert_int_equal(PEEK(queue->status->completed), sequence);
    }
}

static uint64_t share_after(struct rig_queue *a, struct rig_queue *b, uint64_t total_ns)
{
    uint64_t a_before = PEEK(a->status->busy_ns), b_before = PEEK(b->status->busy_ns);
    AWAIT(PEEK(a->status->busy_ns) + PEEK(b->status->busy_ns) > a_before + b_before + total_ns);
    uint64_t a_ns = PEEK(a->status->busy_ns) - a_before;
    return 100 * a_ns / (a_ns + PEEK(b->status->busy_ns) - b_before);
}

/* The shares are of the chip's own time, so the host's load does not change them. */
static void weights_share_a_core_and_idleness_earns_nothing(void **state)
{
    struct rig_chip *chip = rig_start(1, 1);
    struct rig_queue *heavy = rig_queue_with(rig_context(chip), 48, 0, 0);
    struct rig_queue *light = rig_queue_with(rig_context(chip), 16, 0, 0);

    LAUNCH(heavy, SPIN);
    AWAIT(PEEK(heavy->status->busy_ns) > 200000000);
    LAUNCH(light, SPIN);
    assert_in_range(share_after(heavy, light, 200000000), 70, 80);
}

/* The percentage of the chip's time that a queue gets. */
static uint64_t share_of_chip(struct rig_queue *queue)
{
    struct rig_chip *chip = queue->context->chip;
    uint64_t own = PEEK(queue->status->busy_ns), all = rig_read64(chip, VTPU_REG_BUSY_NS);
    AWAIT(rig_read64(chip, VTPU_REG_BUSY_NS) > all + 200000000);
    vtpu_chip_set_paused(chip->chip, true);
    own = PEEK(queue->status->busy_ns) - own;
    all = rig_read64(chip, VTPU_REG_BUSY_NS) - all;
    vtpu_chip_set_paused(chip->chip, false);
    return 100 * own / all;
}

static struct rig_queue *spin_in(struct rig_context *context, unsigned queues)
{
    struct rig_queue *queue = NULL;
    while (queues--) {
        queue = rig_queue(context);
        LAUNCH(queue, SPIN);
    }
    return queue;
}

static void users_share_first_then_contexts_then_queues(void **state)
{
    struct rig_chip *chip = rig_start(1, 1);
    spin_in(rig_context_of(chip, 1, 0), 20);
    struct rig_queue *sibling = spin_in(rig_context_of(chip, 1, 0), 1);
    assert_in_range(share_of_chip(sibling), 40, 60);

    struct rig_queue *stranger = spin_in(rig_context_of(chip, VTPU_HW_USERS - 1, 0), 1);
    assert_in_range(share_of_chip(sibling), 18, 32);
    for (unsigned i = 0; i < 10; i++)
        spin_in(rig_context_of(chip, 1, 0), 1);
    assert_in_range(share_of_chip(stranger), 40, 60);

    assert_int_equal(TRY(chip, CREATE_CONTEXT, 100, .context.user = VTPU_HW_USERS),
                     VTPU_HW_BAD_VALUE);
}

static uint64_t cpu_ns(clockid_t clock)
{
    struct timespec time;
    assert_int_equal(clock_gettime(clock, &time), 0);
    return time.tv_sec * 1000000000ULL + time.tv_nsec;
}

/* Unlike BUSY_NS, this includes what the cores spend between turns. */
static uint64_t cpu_ns_of_cores(void)
{
    return cpu_ns(CLOCK_PROCESS_CPUTIME_ID) - cpu_ns(CLOCK_THREAD_CPUTIME_ID);
}

static void a_user_of_very_short_turns_pays_for_the_time_between_them(void **state)
{
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
    print_message("under a sanitizer, picking a strand costs more than a turn is charged\n");
    skip();
#endif
    struct rig_chip *chip = rig_start(1, 2);
    struct rig_queue *victim = rig_queue(rig_context_of(chip, 1, 0));
    struct rig_context *hog = rig_context_of(chip, 2, 0);
    uint64_t barriers = rig_load(hog, PROGRAM(REPEAT_WHILE(BEQ, K(0), K(0), BARRIER)));
    vtpu_chip_set_paused(chip->chip, true);
    for (unsigned i = 0; i < 500; i++)
        rig_submit(rig_queue(hog), (struct vtpu_hw_job){.code = barriers});
    LAUNCH(victim, SPIN);
    vtpu_chip_set_paused(chip->chip, false);

    AWAIT(PEEK(victim->status->busy_ns) > 20000000);
    uint64_t own = PEEK(victim->status->busy_ns), all = cpu_ns_of_cores();
    AWAIT(cpu_ns_of_cores() > all + 300000000);
    own = PEEK(victim->status->busy_ns) - own;
    all = cpu_ns_of_cores() - all;
    assert_int_equal(rig_state(hog), VTPU_HW_CONTEXT_OPEN);
    assert_in_range(100 * own / all, 33, 100);
}

static void a_core_that_never_waits_starves_no_other_of_its_job(void **state)
{
    struct rig_queue *queue = start();
    for (unsigned i = 0; i < 3; i++) {
        struct rig_queue *rival = rig_queue(queue->context);
        LAUNCH_ON(1, rival, SPIN);
    }
    LAUNCH(queue,
           UNLESS(BEQ, CORE, K(0), COUNT(R(4), K(200000), OP(ADD, R(5), R(5), K(1))),
                  STORE(K(1), K(DATA), K(0))),
           REPEAT_WHILE(BEQ, R(4), K(0), LOAD(R(4), K(DATA), K(0))), HALT);
    assert_int_equal(rig_wait(queue, 1)->end, VTPU_HW_END_DONE);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(each_core_starts_with_the_argument_and_its_index),
        RIG_TEST(jobs_run_in_order_round_the_ring_and_past_32_bits),
        RIG_TEST(a_queue_keeps_registers_and_vmem_to_itself),
        RIG_TEST(events_come_when_asked_for_and_are_listed_once),
        RIG_TEST(a_lazy_interrupt_comes_whether_the_cores_rest_or_run_on),
        RIG_TEST(a_request_or_a_failure_is_never_put_off),
        RIG_TEST(a_job_waits_for_another_queue_however_that_ends),
        RIG_TEST(a_wait_never_sees_a_foreign_queue_or_a_reused_number),
        RIG_TEST(a_trap_stops_every_core_and_the_queue_runs_on),
        RIG_TEST(abort_ends_one_job),
        RIG_TEST(close_ends_all_of_one_context_until_it_is_reopened),
        RIG_TEST(a_fault_closes_only_its_context),
        RIG_TEST(a_time_limit_counts_only_the_time_spent_running),
        RIG_TEST(bad_descriptors_fault_unstarted),
        RIG_TEST(a_doorbell_that_overruns_or_goes_back_closes_the_context),
        RIG_TEST(weights_share_a_core_and_idleness_earns_nothing),
        RIG_TEST(users_share_first_then_contexts_then_queues),
        RIG_TEST(a_user_of_very_short_turns_pays_for_the_time_between_them),
        RIG_TEST(a_core_that_never_waits_starves_no_other_of_its_job),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
