/* SPDX-License-Identifier: MIT */
/* The control channel by itself. Its hosts are threads, and the tests run over both its sockets. */
#include "hosts/channel.h"

#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <unistd.h>

#include "../runtime/fixture.h"
#include "store.h"

enum {
    HOSTS = 3,
    MESSAGES = 5000,
};

struct host {
    vtpu_hosts_options options;
    struct hosts *hosts;
    vtpu_status *(*step)(struct host *host);
    vtpu_status *status;
    uint32_t gathered[HOSTS];
    int fd;
    atomic_uint received[HOSTS];
    _Atomic(vtpu_status *) losses[HOSTS];
};

static struct host all[HOSTS];
static struct store *store;
static bool is_apart;

static void *take_step(void *context)
{
    struct host *host = context;

    host->status = host->step(host);
    return NULL;
}

/* Has the first `count` hosts take the step at once, and leaves each one's status to be taken. */
static void try_together(vtpu_status *(*step)(struct host *host), uint32_t count)
{
    pthread_t threads[HOSTS];

    for (uint32_t i = 0; i < count; i++) {
        all[i].step = step;
        assert_int_equal(pthread_create(&threads[i], NULL, take_step, &all[i]), 0);
    }
    for (uint32_t i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
}

static void together(vtpu_status *(*step)(struct host *host))
{
    try_together(step, HOSTS);
    for (uint32_t i = 0; i < HOSTS; i++)
        OK(all[i].status);
}

static vtpu_status *open_host(struct host *host)
{
    return hosts_open(&host->options, &host->hosts);
}

static vtpu_status *rejoin(struct host *host)
{
    return hosts_rejoin(host->hosts);
}

static vtpu_status *gather(struct host *host)
{
    const uint32_t mine = 10 + host->options.index;

    return hosts_gather(host->hosts, "numbers", &mine, sizeof(mine), host->gathered);
}

/* A message starts with how many came before it. */
static bool receive(void *context, uint32_t from, const void *data, size_t size)
{
    struct host *host = context;

    return size >= sizeof(uint32_t) && *(const uint32_t *)data == host->received[from]++;
}

static void lose(void *context, uint32_t lost, const vtpu_status *why)
{
    vtpu_status_free(atomic_exchange(&((struct host *)context)->losses[lost], status_share(why)));
}

static void listen_on(uint32_t index)
{
    hosts_listen(all[index].hosts, &(struct hosts_listener){receive, lose, &all[index]});
}

static vtpu_status *await_loss(uint32_t index, uint32_t lost)
{
    while (!all[index].losses[lost])
        usleep(1000);
    return atomic_exchange(&all[index].losses[lost], NULL);
}

static int prepare(void **state)
{
    store = store_create();
    for (uint32_t i = 0; i < HOSTS; i++) {
        all[i] = (struct host){store_options(store, i, HOSTS)};
        all[i].options.is_apart = is_apart;
        all[i].options.address = is_apart ? "127.0.0.1" : NULL;
    }
    return 0;
}

static int clean_up(void **state)
{
    for (uint32_t i = 0; i < HOSTS; i++) {
        hosts_close(all[i].hosts);
        for (uint32_t j = 0; j < HOSTS; j++)
            vtpu_status_free(all[i].losses[j]);
    }
    store_destroy(store);
    return 0;
}

static void check_gather(void)
{
    together(gather);
    for (uint32_t i = 0; i < HOSTS; i++)
        assert_memory_equal(all[i].gathered, ((uint32_t[]){10, 11, 12}), sizeof(all->gathered));
}

static void hosts_meet_and_gather(void **state)
{
    uint8_t keys[3][HOSTS_KEY_SIZE];

    together(open_host);
    check_gather();
    assert_string_equal(hosts_name(all[0].hosts, 2), "host 2 (worker-2)");
    assert_int_equal(hosts_is_near(all[0].hosts, 1), !is_apart);
    assert_int_equal(all[0].hosts->far_listener >= 0, is_apart);
    hosts_derive_key(all[0].hosts, "one", keys[0]);
    hosts_derive_key(all[1].hosts, "one", keys[1]);
    hosts_derive_key(all[1].hosts, "other", keys[2]);
    assert_memory_equal(keys[0], keys[1], HOSTS_KEY_SIZE);
    assert_memory_not_equal(keys[0], keys[2], HOSTS_KEY_SIZE);
}

static vtpu_status *gather_another_topic(struct host *host)
{
    return host->options.index ? gather(host) : hosts_gather(host->hosts, "other", NULL, 0, NULL);
}

static void gathers_of_different_things_fail(void **state)
{
    together(open_host);
    try_together(gather_another_topic, HOSTS);
    for (uint32_t i = 0; i < HOSTS; i++)
        FAILS(all[i].status, VTPU_FAILED_PRECONDITION, "\"other\"", "\"numbers\"");
}

static vtpu_status *share(struct host *host)
{
    return hosts_share_descriptor(host->hosts, host->options.index ? -1 : host->fd, &host->fd);
}

static void near_hosts_share_a_descriptor(void **state)
{
    int original = all[0].fd = eventfd(0, EFD_NONBLOCK);
    eventfd_t sum = 0;

    together(open_host);
    try_together(share, HOSTS);
    for (uint32_t i = 0; i < HOSTS; i++) {
        if (is_apart) {
            FAILS(all[i].status, VTPU_FAILED_PRECONDITION, "not on the same machine");
        } else {
            OK(all[i].status);
            eventfd_write(all[i].fd, 1U << i);
            close(all[i].fd);
        }
    }
    eventfd_read(original, &sum);
    assert_int_equal(sum, is_apart ? 0 : 7);
    close(original);
}

/* Nobody reads them at first, as if the host were stopped, so most must be kept. */
static void messages_come_in_order_and_before_the_loss(void **state)
{
    static uint32_t message[HOSTS_MAX_MESSAGE / sizeof(uint32_t)];

    together(open_host);
    for (message[0] = 0; message[0] < MESSAGES; message[0]++)
        hosts_send(all[0].hosts, 1, message,
                   message[0] % 50 ? 4 + message[0] % 99 : sizeof(message));
    listen_on(1);
    while (all[1].received[0] < MESSAGES - 10)
        usleep(1000);
    hosts_close(all[0].hosts);
    all[0].hosts = NULL;
    FAILS(await_loss(1, 0), VTPU_UNAVAILABLE, "host 0 (worker-0) has exited");
    assert_int_equal(all[1].received[0], MESSAGES);
    FAILS(gather(&all[2]), VTPU_UNAVAILABLE, "host 0 (worker-0) has exited");
    FAILS(rejoin(&all[1]), VTPU_UNAVAILABLE, "host 0 (worker-0) has ended");
}

static void a_malformed_message_loses_its_sender(void **state)
{
    together(open_host);
    listen_on(0);
    listen_on(1);
    hosts_send(all[1].hosts, 0, "x", 1);
    FAILS(await_loss(0, 1), VTPU_UNAVAILABLE, "host 1 (worker-1) sent a malformed message");
    FAILS(await_loss(1, 0), VTPU_UNAVAILABLE, "host 0 (worker-0)");

    const struct frame too_large = {FRAME_MESSAGE, UINT32_MAX};

    pthread_mutex_lock(&all[2].hosts->lock);
    ssize_t written = write(all[2].hosts->peers[0].out, &too_large, sizeof(too_large));
    pthread_mutex_unlock(&all[2].hosts->lock);
    assert_int_equal(written, sizeof(too_large));
    FAILS(await_loss(0, 2), VTPU_UNAVAILABLE, "host 2 (worker-2) sent a malformed message");
}

static void set_timeouts(uint32_t ms)
{
    for (uint32_t i = 0; i < HOSTS; i++)
        all[i].hosts->timeout_ms = ms;
}

static void a_host_that_was_cut_off_rejoins_once_mended(void **state)
{
    together(open_host);
    for (int round = 0; round < 3; round++) {
        listen_on(0);
        hosts_cut_off(all[1].hosts, INT64_MAX);
        FAILS(await_loss(0, 1), VTPU_UNAVAILABLE, "host 1 (worker-1) was cut off");
        set_timeouts(10);
        try_together(rejoin, HOSTS);
        for (uint32_t i = 0; i < HOSTS; i++)
            FAILS(all[i].status, VTPU_UNAVAILABLE, i == 1 ? "is still cut off" : "host");
        set_timeouts(all->options.timeout_ms);
        /* The cut is mended while the hosts are trying. */
        hosts_cut_off(all[1].hosts, time_after(A_WHILE));
        together(rejoin);
        check_gather();
    }
}

static void another_secret_is_refused(void **state)
{
    all[1].options.secret = "a secret that is not the job's";
    try_together(open_host, HOSTS);
    for (uint32_t i = 0; i < HOSTS; i++)
        FAILS(all[i].status, VTPU_PERMISSION_DENIED, "does not have the same secret");
}

static void bad_options_are_refused(void **state)
{
    all[0].options.secret_size = VTPU_MIN_SECRET_SIZE - 1;
    FAILS(open_host(&all[0]), VTPU_INVALID_ARGUMENT, "a secret of at least 16 bytes");
    all[1].options.index = HOSTS;
    FAILS(open_host(&all[1]), VTPU_INVALID_ARGUMENT, "there is no host 3");
    all[2].options.timeout_ms = 1;
    FAILS(open_host(&all[2]), VTPU_DEADLINE_EXCEEDED, "host 0 has not come");
}

static void a_host_that_is_apart_needs_an_address(void **state)
{
    all[1].options.is_apart = true;
    all[1].options.address = NULL;
    try_together(open_host, HOSTS);
    for (uint32_t i = 0; i < HOSTS; i++)
        FAILS(all[i].status, VTPU_FAILED_PRECONDITION, "was given no address");
}

/* Connects to host 0, and reads its nonce. */
static int knock(void)
{
    uint8_t nonce[NONCE_SIZE];
    int fd = socket_connect(all[1].hosts, &all[1].hosts->peers[0]);

    assert_true(fd >= 0);
    assert_int_equal(socket_transfer(all[1].hosts, fd, false, nonce, sizeof(nonce), INT64_MAX), 0);
    return fd;
}

static void check_hung_up(int fd)
{
    assert_true(socket_transfer(all[1].hosts, fd, false, &(char){0}, 1, INT64_MAX) < 0);
    close(fd);
}

static void strangers_are_turned_away_and_block_nobody(void **state)
{
    int silent[MOST_STRANGERS + 1];

    together(open_host);

    int fd = knock();

    assert_int_equal(socket_transfer(all[1].hosts, fd, true, &(struct greeting){1, 0},
                                     sizeof(struct greeting), INT64_MAX),
                     0);
    check_hung_up(fd);
    for (size_t i = 0; i < COUNT(silent); i++)
        silent[i] = knock();
    check_hung_up(silent[0]);
    check_gather();
    together(rejoin);
    check_gather();
    for (size_t i = 1; i < COUNT(silent); i++)
        close(silent[i]);
}

static void a_dialler_with_another_key_is_refused(void **state)
{
    const int64_t deadline = time_after(60000 * NS_PER_MS);

    together(open_host);
    all[1].hosts->key[0] ^= 1;
    assert_true(handshake_dial(all[1].hosts, &all[1].hosts->peers[0], deadline) < 0);
    all[1].hosts->key[0] ^= 1;
    check_gather();
}

#define CHANNEL_TEST(function) cmocka_unit_test_setup_teardown(function, prepare, clean_up)

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        CHANNEL_TEST(hosts_meet_and_gather),
        CHANNEL_TEST(gathers_of_different_things_fail),
        CHANNEL_TEST(near_hosts_share_a_descriptor),
        CHANNEL_TEST(messages_come_in_order_and_before_the_loss),
        CHANNEL_TEST(a_malformed_message_loses_its_sender),
        CHANNEL_TEST(a_host_that_was_cut_off_rejoins_once_mended),
        CHANNEL_TEST(another_secret_is_refused),
        CHANNEL_TEST(bad_options_are_refused),
        CHANNEL_TEST(a_host_that_is_apart_needs_an_address),
        CHANNEL_TEST(strangers_are_turned_away_and_block_nobody),
        CHANNEL_TEST(a_dialler_with_another_key_is_refused),
    };
    int failures = RUN_TESTS(tests);

    is_apart = true;
    return failures + RUN_TESTS(tests);
}
