/* SPDX-License-Identifier: MIT */
/* Two processes that are the hosts of one sim, over shared memory and then over TCP. */
#include <dlfcn.h>
#include <errno.h>
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include <cmocka.h>

#include "../chip/code.h"
#include "../hosts/store.h"
#include "hosts/hosts.h"
#include "transport/transport.h"

#define CODE 0x10000
#define CODE_SIZE 0x10000
#define HALF (3 << 20) /* The data's first half is sent, and its second received. */
#define DATA 0x200000
#define FLAG (DATA + 2 * HALF)
#define READY (FLAG + 8)
#define DATA_SIZE (2 * HALF + DRM_VTPU_PAGE_SIZE)
#define PATIENCE_SECONDS 240

#define CALL(function, ...) transport->ops->function(transport, ##__VA_ARGS__)
#define DO(...) assert_int_equal(CALL(__VA_ARGS__), 0)
#define LAUNCH(...) launch(PROGRAM(__VA_ARGS__))
#define FLOOD REPEAT_WHILE(BEQ, K(0), K(0), OP(PUSH, K(!self), K(DATA + HALF), K(DATA), K(HALF)))
/* An alarm ends a host that waits for ever. */
#define AWAIT(condition) \
    while (!(condition)) \
    usleep(500)

static bool is_apart;

/* Each host's own. */
static uint32_t self;
static struct hosts *hosts;
static struct transport *transport;
static struct transport_memory code, data;
static struct transport_queue queue;
static size_t code_used;

static void assert_ok(vtpu_status *status)
{
    if (status)
        fail_msg("%s", vtpu_status_message(status));
}

static void meet(void)
{
    assert_ok(hosts_gather(hosts, "a test", NULL, 0, NULL));
}

static pid_t other_process(void)
{
    pid_t own = getpid(), all[2];
    assert_ok(hosts_gather(hosts, "a test", &own, sizeof own, all));
    return all[!self];
}

static void open_sim(void)
{
    const struct transport_options options = {
        .backend = TRANSPORT_BACKEND_SIM,
        .chips = 2,
        .sim_hbm_size = 16 << 20,
        .hosts = hosts,
    };
    assert_ok(transport_open(&options, &transport));
    DO(memory_create, self, CODE_SIZE, DRM_VTPU_BO_HOST, &code);
    DO(memory_create, self, DATA_SIZE, DRM_VTPU_BO_HOST, &data);
    DO(bind, &code, CODE, DRM_VTPU_BIND_READ_ONLY);
    DO(bind, &data, DATA, 0);
    DO(queue_create, self, DRM_VTPU_QUEUE_LONG_RUNNING, 0, 4, &queue);
    meet();
}

static void close_sim(void)
{
    CALL(queue_destroy, &queue);
    DO(unbind, &code, CODE);
    DO(unbind, &data, DATA);
    CALL(memory_free, &code);
    CALL(memory_free, &data);
    CALL(destroy);
}

static void initialize(void)
{
    DO(system_close);
    assert_ok(hosts_rejoin(hosts));
    DO(system_init);
}

static void launch(const uint32_t *words, size_t size)
{
    assert_true(code_used + size <= CODE_SIZE);
    memcpy((char *)code.host + code_used, words, size);
    DO(submit, &queue, &(struct transport_job){.code = CODE + code_used, .cores = 1});
    code_used += size;
}

static const struct drm_vtpu_job_end *finish(void)
{
    DO(wait, &queue, queue.submitted, 0, INT64_MAX);
    return &queue.status->ends[queue.submitted % queue.depth];
}

static uint64_t *received(void)
{
    return (uint64_t *)((char *)data.host + HALF);
}

static void trade_blocks(uint64_t round)
{
    for (uint64_t i = 0; i < HALF / 8; i++)
        ((uint64_t *)data.host)[i] = i * round + self;
    meet();
    /* The chips meet too, since ThreadSanitizer sees no order that passes through another host. */
    LAUNCH(OP(SIGNAL, K(!self), K(READY), K(round)), OP(WAIT, K(!self), K(READY), K(round)),
           OP(PUSH, K(!self), K(DATA + HALF), K(DATA), K(HALF)),
           OP(SIGNAL, K(!self), K(FLAG), K(round)), OP(WAIT, K(!self), K(FLAG), K(round)), HALT);
    assert_int_equal(finish()->reason, DRM_VTPU_END_DONE);
    for (uint64_t i = 0; i < HALF / 8; i++) {
        if (received()[i] != i * round + !self)
            fail_msg("word %llu is wrong", (unsigned long long)i);
    }
}

static void trade_fault_and_trade_again(void)
{
    struct drm_vtpu_chip_info info;

    open_sim();
    assert_int_equal(CALL(query, !self, DRM_VTPU_QUERY_CHIP, &info, sizeof info), -EREMOTE);
    trade_blocks(1);
    if (self == 0) {
        LAUNCH(OP(PUSH, K(1), K(CODE), K(DATA), K(HALF)), HALT);
        assert_int_equal(finish()->code, VTPU_FAULT_REMOTE);
        assert_int_equal(finish()->address, CODE);
    }
    meet();
    initialize();
    /* The first to finish leaves at once. */
    trade_blocks(2);
    close_sim();
}

static void use_a_team(void)
{
#define SIDE(space, address) K(VTPU_SPACE_##space), K(address), K(0), K(0), K(0), K(0)
    open_sim();
    LAUNCH(OP(JOIN, K(7), K(3), K(DATA)), OP(IOTA, K(VTPU_ISA_U64), K(HALF / 8), K(0), K(1)),
           OP(SEND, K(!self), K(0), K(VTPU_ISA_U64), SIDE(MEMORY, HALF), SIDE(VMEM, 0), K(HALF / 8),
              K(0), K(8), K(0), K(8)),
           OP(RAISE, K(!self), K(0), K(0), K(1)), OP(LOWER, K(DATA), K(1)),
           OP(LOWER, K(DATA), K(1)), HALT);
    if (self == 0)
        assert_int_equal(finish()->code, VTPU_ISA_STUCK);
    meet();
    DO(abort, &queue, queue.submitted);
    for (uint64_t i = 0; i < HALF / 8; i++)
        assert_int_equal(received()[i], i + 1);
    close_sim();
}

static int64_t cpu_ns(void)
{
    struct timespec time;
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &time);
    return time.tv_sec * INT64_C(1000000000) + time.tv_nsec;
}

/* Whether this process uses under 1% of a CPU for a while, as it cannot if a thread spins. */
static bool is_quiet(void)
{
    const int64_t before = cpu_ns();
    usleep(100000);
    return cpu_ns() - before < 1000000;
}

static uint64_t writes_landed(void)
{
    uint64_t begun, landed;
    CALL(count_writes, !self, &begun, &landed);
    return landed;
}

/* Host 0 sends that signal to host 1 while each floods the other, and then gives up its job. */
static pid_t interrupt_floods(int number)
{
    const pid_t other = other_process();

    open_sim();
    LAUNCH(FLOOD);
    AWAIT(writes_landed() > 100);
    meet();
    if (self == 0) {
        assert_int_equal(kill(other, number), 0);
        AWAIT(is_quiet());
        DO(abort, &queue, queue.submitted);
        assert_int_equal(finish()->reason, DRM_VTPU_END_CANCELLED);
    }
    return other;
}

static void stop_and_continue(void)
{
    const pid_t other = interrupt_floods(SIGSTOP);

    if (self == 0) {
        DO(system_close);
        assert_int_equal(kill(other, SIGCONT), 0);
    }
    meet();
    DO(system_close);
    /* Much of both floods is still on its way. */
    memset(received(), 0xff, HALF);
    initialize();
    meet();
    AWAIT(is_quiet());
    for (uint64_t i = 0; i < HALF / 8; i++)
        assert_int_equal(received()[i], UINT64_MAX);
    trade_blocks(1);
    close_sim();
}

static void kill_and_go_on(void)
{
    interrupt_floods(SIGKILL);
    AWAIT(self == 0);
    LAUNCH(OP(SIGNAL, K(0), K(FLAG), K(1)), HALT);
    assert_int_equal(finish()->reason, DRM_VTPU_END_DONE);
    close_sim();
}

static unsigned count_listeners(void)
{
    unsigned count = 0;
    for (int fd = 0; fd < 256; fd++) {
        int listens = 0;
        getsockopt(fd, SOL_SOCKET, SO_ACCEPTCONN, &listens, &(socklen_t){sizeof listens});
        count += listens != 0;
    }
    return count;
}

static void leave_no_trace(void)
{
    struct sigaction before[NSIG] = {0}, after = {0};
    stack_t stack_before, stack_after;
    const unsigned listeners = count_listeners();
    char line[512];
    unsigned mappings = 0;
    const void *unmap = dlsym(dlopen("libc.so.6", RTLD_NOW), "munmap");
    uint8_t unmap_before[16];

    unsetenv("UCX_MEM_EVENTS");
    memcpy(unmap_before, unmap, sizeof unmap_before);
    for (int number = 1; number < NSIG; number++)
        sigaction(number, NULL, &before[number]);
    sigaltstack(NULL, &stack_before);
    open_sim();
    trade_blocks(1);
    for (int number = 1; number < NSIG; number++) {
        if (sigaction(number, NULL, &after) == 0)
            assert_ptr_equal(after.sa_handler, before[number].sa_handler);
    }
    sigaltstack(NULL, &stack_after);
    assert_ptr_equal(stack_after.ss_sp, stack_before.ss_sp);
    assert_int_equal(count_listeners(), listeners);
    assert_memory_equal(unmap, unmap_before, sizeof unmap_before);
    assert_null(getenv("UCX_MEM_EVENTS"));

    FILE *maps = fopen("/proc/self/maps", "r");
    while (fgets(line, sizeof line, maps)) {
        assert_null(strstr(line, is_apart ? "libucp" : "libfabric"));
        assert_true(!strstr(line, "/dev/shm/") || strstr(line, "(deleted)"));
        mappings += strstr(line, "/dev/shm/") != NULL;
    }
    fclose(maps);
    assert_int_equal(mappings == 0, is_apart);
    close_sim();
}

static void hide_one_process(void)
{
    if (self == 1)
        assert_int_equal(prctl(PR_SET_DUMPABLE, 0), 0);
    is_apart = true; /* Both must now use TCP alone, though they were not told to. */
    leave_no_trace();
    assert_int_equal(prctl(PR_SET_DUMPABLE, 1), 0);
}

static pid_t start_host(struct store *store, uint32_t index, void (*scenario)(void), int output)
{
    fflush(NULL);
    const pid_t child = fork();
    if (child)
        return child;

    vtpu_hosts_options options = store_options(store, index, 2);
    options.is_apart = is_apart;
    options.address = is_apart ? "127.0.0.1" : NULL;
    self = index;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    alarm(PATIENCE_SECONDS);
    setenv("CMOCKA_TEST_ABORT", "1", 1);
    dup2(output, STDOUT_FILENO);
    dup2(output, STDERR_FILENO);
    assert_ok(hosts_open(&options, &hosts));
    scenario();
    hosts_close(hosts);
    exit(0);
}

/* Neither host may print anything. */
static void run(void (*scenario)(void), int second_status)
{
    struct store *store = store_create();
    const int output = memfd_create("output", 0);
    const pid_t children[] = {start_host(store, 0, scenario, output),
                              start_host(store, 1, scenario, output)};
    int statuses[2];
    char printed[8192] = "";

    waitpid(children[0], &statuses[0], 0);
    if (statuses[0])
        kill(children[1], SIGKILL);
    waitpid(children[1], &statuses[1], 0);
    assert_true(pread(output, printed, sizeof printed - 1, 0) >= 0);
    close(output);
    store_destroy(store);
    assert_string_equal(printed, "");
    assert_int_equal(statuses[0], 0);
    assert_int_equal(statuses[1], second_status);
}

static void hosts_trade_blocks_before_and_after_a_fault(void **state)
{
    run(trade_fault_and_trade_again, 0);
}

static void a_team_sends_and_is_found_stuck(void **state)
{
    run(use_a_team, 0);
}

static void a_stopped_host_costs_no_cpu_and_its_old_writes_never_land(void **state)
{
    run(stop_and_continue, 0);
}

static void a_host_outlives_one_that_is_killed(void **state)
{
    run(kill_and_go_on, SIGKILL);
}

static void the_libraries_leave_no_handler_hook_listener_or_file(void **state)
{
    run(leave_no_trace, 0);
}

static void a_process_that_cannot_be_inspected_is_reached_by_tcp(void **state)
{
    run(hide_one_process, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(hosts_trade_blocks_before_and_after_a_fault),
        cmocka_unit_test(a_team_sends_and_is_found_stuck),
        cmocka_unit_test(a_stopped_host_costs_no_cpu_and_its_old_writes_never_land),
        cmocka_unit_test(a_host_outlives_one_that_is_killed),
        cmocka_unit_test(the_libraries_leave_no_handler_hook_listener_or_file),
    };
    const struct CMUnitTest choices[] = {
        cmocka_unit_test(a_process_that_cannot_be_inspected_is_reached_by_tcp),
    };
    int failures = cmocka_run_group_tests_name("shared memory", tests, NULL, NULL);
    failures += cmocka_run_group_tests_name("the choice", choices, NULL, NULL);
    is_apart = true;
    return failures + cmocka_run_group_tests_name("TCP", tests, NULL, NULL);
}
