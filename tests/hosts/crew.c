/* SPDX-License-Identifier: MIT */
#include "crew.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "store.h"

uint32_t host;
vtpu_hosts_options host_options;

static struct store *store;
static uint32_t chips_each;
static uint64_t gone; /* a bit for each host */

void announce(const char *what)
{
    OK(store_put(store, what, ""));
}

void await_news(const char *what)
{
    char value[VTPU_STORE_VALUE_SIZE];

    OK(store_get(store, what, host_options.timeout_ms, value));
}

void meet(void)
{
    static unsigned round;
    char key[32];

    snprintf(key, sizeof(key), "meeting %u of %u", ++round, host);
    announce(key);
    for (uint32_t other = 0; other < host_options.count; other++) {
        snprintf(key, sizeof(key), "meeting %u of %u", round, other);
        if (!(gone >> other & 1))
            await_news(key);
    }
}

void meet_without(uint32_t other)
{
    gone |= UINT64_C(1) << other;
}

void leave(void)
{
    vtpu_client_destroy(client);
    client = NULL;
    fixture_close(NULL);
    exit(0);
}

static void be_host(void (*script)(void), struct crew crew)
{
    /* A failed check must not go back to the parent's list of tests. */
    setenv("CMOCKA_TEST_ABORT", "1", 1);
    unsetenv("VTPU_CANCEL_POLICY");
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    host_options = store_options(store, host, crew.count);
    host_options.is_apart = crew.is_apart;
    host_options.address = crew.is_apart ? "127.0.0.1" : NULL;
    crew.options.chips = chips_each * crew.count;
    crew.options.hosts = &host_options;
    if (!crew.opens_late)
        reopen(crew.options);
    script();
    meet();
    fixture_close(NULL);
    exit(0);
}

bool on_sim_by_default(void)
{
    fixture_open(NULL);

    const bool is_sim = on_sim();

    fixture_close(NULL);
    return is_sim;
}

void run_crew(void (*script)(void), struct crew crew)
{
    pid_t children[VTPU_MAX_HOSTS] = {0};
    uint64_t failed = 0;

    if (crew.is_apart && !on_sim_by_default()) {
        print_message("the kernel's chips are shared only within one machine\n");
        skip();
    }
    crew.count = crew.count ? crew.count : 2;
    chips_each = crew.chips ? crew.chips : 2;
    store = store_create();
    fflush(NULL);
    for (host = 0; host < crew.count; host++) {
        children[host] = fork();
        assert_true(children[host] >= 0);
        if (!children[host])
            be_host(script, crew);
    }
    for (uint32_t left = crew.count; left; left--) {
        int status;
        pid_t child = wait(&status);
        uint32_t index = 0;

        while (index < crew.count - 1 && children[index] != child)
            index++;
        children[index] = 0;
        if (failed || status == (crew.killed >> index & 1 ? SIGKILL : 0))
            continue;
        print_error("host %u has ended with the status %#x\n", index, status);
        failed |= UINT64_C(1) << index;
        for (uint32_t i = 0; i < crew.count; i++)
            if (children[i])
                kill(children[i], SIGKILL);
    }
    store_destroy(store);
    assert_int_equal(failed, 0);
}

vtpu_program *reduction(const char *op, uint32_t replicas)
{
    char text[1024];

    snprintf(text, sizeof(text),
             TYPES "module @%s attributes {mhlo.num_replicas = %u : i32} {\n"
                   "func.func @main(%%x: !v) -> !v {\n"
                   "%%r = \"stablehlo.all_reduce\"(%%x) ({\n"
                   "^bb0(%%a: !s, %%b: !s):\n"
                   "  %%c = stablehlo.%s %%a, %%b : !s\n"
                   "  stablehlo.return %%c : !s\n"
                   "}) {replica_groups = dense<> : tensor<0x0xi64>} : (!v) -> !v\n"
                   "return %%r : !v\n}}\n",
             op, replicas, op);
    return program_of(text);
}

struct outcome try_step(vtpu_program *program, const vtpu_launch_options *options, float base)
{
    vtpu_buffer *inputs[VTPU_MAX_CHIPS];

    for (uint32_t i = 0, chip = chips_each * host; i < chips_each; i++, chip++)
        inputs[i] = four_on(chip, base + (float)chip);
    return try_launch(program, options, chips_each, inputs, chips_each);
}

vtpu_status *end_of(struct outcome outcome)
{
    return outcome.status ? outcome.status : vtpu_event_wait(outcome.event);
}

void check_sum(vtpu_program *sum, float base)
{
    const float chips = (float)vtpu_client_chip_count(client);
    struct outcome out = try_step(sum, NULL, base);

    OK(end_of(out));
    for (uint32_t i = 0; i < chips_each; i++)
        EQUAL(value_of(out.results[i]), chips * base + chips * (chips - 1) / 2);
}

struct outcome get_stuck(vtpu_program *sum, vtpu_token *token)
{
    const uint32_t last = vtpu_client_chip_count(client) - 1;

    if (host == last / chips_each)
        spin(WITH(.token = token), four_on(last, 0));

    struct outcome out = accepted(try_step(sum, WITH(.token = token), 0), __FILE__, __LINE__);

    meet();
    await_activity(out.event, VTPU_WAITS_FOR_PEER);
    meet();
    return out;
}
