// SPDX-License-Identifier: MIT
// The driver, through its ioctls: how soon a cancel wakes a waiter, how soon a dead chip is back,
// what an endless neighbour costs, and whether a submit's cost grows with the buffers alive.
#include <stdlib.h>

#include "chip.h"
#include "code.h"
#include "harness.h"
#include "process.h"

// The largest product that one instruction may be, so a core is as slow to stop as it can be.
enum {
    M = 256,
    N = 512,
    K = 512
};
_Static_assert(M *N *K == VTPU_ISA_MAX_PRODUCTS, "the worst case");

enum {
    SUBMITS = 200
};

struct bench {
    struct rig rig;
    uint64_t multiply; // multiplies for ever, and counts the products in w[1]
    uint64_t iterate;  // the logistic map for ever, which counts its steps there too
    uint64_t endless;  // one of those two
    bool by_abort;
    uint64_t job;
    double woke;
};

static void count_and_repeat(struct code *code, uint64_t start)
{
    emit_load(code, REG(4), ARGUMENT, 8);
    EMIT(code, ADD, REG(4), REG(4), IMM(1));
    emit_store(code, REG(4), ARGUMENT, 8);
    EMIT(code, JUMP, code_offset(code, start));
}

static void bench_open(struct bench *bench)
{
    enum {
        F32 = 4,
        F32_ONE = 0x3f800000,
        C = 0,
        A = C + M * N * F32,
        B = A + M * K * F32
    };
    struct code *code = &bench->rig.programs.code;
    rig_open(&bench->rig, 0);

    bench->multiply = code_here(code);
    EMIT(code, MATMUL, IMM(VTPU_ISA_F32), IMM(1), IMM(M), IMM(N), IMM(K), IMM(C), IMM(N * F32),
         IMM(A), IMM(K * F32), IMM(B), IMM(K * VTPU_ISA_PANEL * F32));
    count_and_repeat(code, bench->multiply);

    bench->iterate = code_here(code);
    EMIT(code, SCALAR, REG(6), IMM(VTPU_VOP_SUB), IMM(VTPU_ISA_F32), IMM(F32_ONE), REG(5));
    EMIT(code, SCALAR, REG(5), IMM(VTPU_VOP_MUL), IMM(VTPU_ISA_F32), REG(5), REG(6));
    count_and_repeat(code, bench->iterate);
}

static void start_endless(struct bench *bench, uint64_t code)
{
    struct rig *rig = &bench->rig;
    bench->job =
        submit_with(&rig->queue, (struct drm_vtpu_submit){.code = code,
                                                          .argument = rig->data.address,
                                                          .cores = rig->client.chip.cores});
    REQUIRE(rig_advances(rig, 0));
}

static int await_the_end(void *argument)
{
    struct bench *bench = argument;
    int error = try_wait(&bench->rig.queue, bench->job, PATIENCE);
    bench->woke = bench_now();
    return error;
}

static double time_cancel(void *state)
{
    struct bench *bench = state;
    struct rig *rig = &bench->rig;
    struct task waiter;
    start_endless(bench, bench->endless);
    task_start(&waiter, await_the_end, bench);
    REQUIRE(task_sleeps(&waiter));

    double start = bench_now();
    int error =
        bench->by_abort ? try_abort(&rig->queue, bench->job) : try_system_close(&rig->client);
    REQUIRE(error == 0 && task_join(&waiter) == 0);

    uint32_t reason = finish(&rig->queue, bench->job).reason;
    REQUIRE(reason == (bench->by_abort ? DRM_VTPU_END_CANCELLED : DRM_VTPU_END_CLOSED));
    REQUIRE(try_system_init(&rig->client) == 0);
    return bench->woke - start;
}

static double time_recovery(void *state)
{
    struct bench *bench = state;
    struct chip_paths paths = chip_paths(0);
    start_endless(bench, bench->multiply);

    // The clock starts before the last beat, so the figure errs on the long side.
    uint64_t beat = chip_counter(0, "heartbeat");
    double start = bench_now();
    for (double checked = start; strtoull(read_text(paths.sysfs, "heartbeat"), NULL, 10) == beat;) {
        start = checked;
        sleep_ns(MILLISECOND);
        checked = bench_now();
    }
    write_text(paths.debugfs, "inject_fault", "stop-heartbeat");

    REQUIRE(finish(&bench->rig.queue, bench->job).reason == DRM_VTPU_END_RESET);
    REQUIRE(try_system_init(&bench->rig.client) == 0);
    return rig_works(&bench->rig, NULL) ? bench_now() - start : -1;
}

static double time_round_trip(void *rig)
{
    // Lets the cores go back to the neighbour, if there is one.
    sleep_ns(10 * MILLISECOND);
    double start = bench_now();
    return rig_works(rig, NULL) ? bench_now() - start : -1;
}

// The jobs queue up behind one that waits for the host, so that only the submits are timed.
static double time_submit(void *state)
{
    struct rig *rig = state;
    uint64_t last = submit(&rig->queue, rig->programs.call, rig->data.address);
    uint64_t call = await_call(&rig->queue, last);

    double start = bench_now();
    for (int i = 0; i < SUBMITS; i++)
        last = submit(&rig->queue, rig->programs.increment, rig->data.address);
    double seconds = bench_now() - start;

    REQUIRE(CALL(&rig->client, ANSWER, answer, rig->queue.id, .call = call, .value = 0) == 0);
    finish(&rig->queue, last);
    return rig->data.words[0] == SUBMITS ? seconds : -1;
}

static void open_with_buffers(struct rig *rig, unsigned count)
{
    rig_open(rig, 0);
    // The rig has two.
    for (unsigned i = 2; i < count; i++)
        buffer_bind(&rig->client, bo_create(&rig->client, PAGE, 0), 0);
}

static bool bench_cancel(struct bench *bench, const char *name, uint64_t endless, bool by_abort)
{
    bench->endless = endless;
    bench->by_abort = by_abort;
    return bench_run(
        &(struct bench_case){.name = name,
                             .subject = {"to the waiter's waking", time_cancel, .state = bench},
                             .rounds = 41,
                             .max_seconds = 0.010},
        NULL);
}

static bool bench_recovery(struct bench *bench)
{
    return bench_run(&(struct bench_case){.name = "a dead chip",
                                          .subject = {"from its last beat to a finished job",
                                                      time_recovery, .state = bench},
                                          .rounds = 3,
                                          .max_seconds = 2},
                     NULL);
}

static bool bench_neighbour(struct bench *bench)
{
    struct rig rig;
    rig_open(&rig, 0);
    start_endless(bench, bench->multiply);
    bool ok = bench_run(
        &(struct bench_case){.name = "a short job beside an endless matmul",
                             .subject = {"from submit to waking", time_round_trip, .state = &rig},
                             .rounds = 41},
        NULL);
    return try_system_close(&bench->rig.client) == 0 && ok;
}

static bool bench_submit(void)
{
    struct rig few, many;
    open_with_buffers(&few, 10);
    open_with_buffers(&many, 10000);
    return bench_run(
        &(struct bench_case){.name = "submit",
                             .subject = {"10,000 buffers", time_submit, .state = &many},
                             .peer = {"10 buffers", time_submit, .state = &few},
                             .rounds = 41,
                             .work = SUBMITS,
                             .unit = "submits",
                             .max_time_ratio = 1.1},
        NULL);
}

int main(void)
{
    struct bench bench;
    bench_open(&bench);

    bool ok = bench_cancel(&bench, "a close in mid-matmul", bench.multiply, false) &&
              bench_cancel(&bench, "an abort in mid-matmul", bench.multiply, true) &&
              bench_cancel(&bench, "an abort in a tight scalar loop", bench.iterate, true) &&
              bench_recovery(&bench) && bench_neighbour(&bench) && bench_submit();
    return ok ? EXIT_SUCCESS : EXIT_FAILURE;
}
