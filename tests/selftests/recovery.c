// SPDX-License-Identifier: MIT
// Faults of a job and of the chip, and how the driver recovers.
#include <linux/netlink.h>
#include <sys/socket.h>

#include "selftest.h"

RIG_FIXTURE(recovery)

static bool is_ready(void)
{
    return strcmp(read_text(chip_paths(0).sysfs, "state"), "ready") == 0;
}

static int uevents_open(void)
{
    struct sockaddr_nl address = {.nl_family = AF_NETLINK, .nl_groups = 1};
    int uevents = socket(AF_NETLINK, SOCK_DGRAM, NETLINK_KOBJECT_UEVENT);
    REQUIRE(bind(uevents, (struct sockaddr *)&address, sizeof address) == 0);
    return uevents;
}

// Gives the next of the driver's uevents, one variable a line.
static const char *uevents_next(int uevents)
{
    static char text[1024];
    do {
        struct pollfd wanted = {.fd = uevents, .events = POLLIN};
        REQUIRE(poll(&wanted, 1, PATIENCE / MILLISECOND) == 1);
        ssize_t length = recv(uevents, text, sizeof text - 1, 0);
        REQUIRE(length > 0);
        for (ssize_t i = 0; i < length; i++)
            text[i] = (char)(text[i] ? text[i] : '\n');
        text[length] = '\0';
    } while (!strstr(text, "VTPU_EVENT="));
    return text;
}

TEST_F(recovery, a_fault_names_its_address_and_instruction_and_closes_only_its_own_system)
{
    struct rig other;
    rig_open(&other, 0);
    uint64_t bystander = rig_spin(&other), resets = chip_counter(0, "resets");
    uint64_t gate = rig_spin(RIG);
    uint64_t faulty = submit(QUEUE, PROGRAMS.increment, UNBOUND);
    uint64_t behind = submit(QUEUE, PROGRAMS.halt, 0);
    DATA.words[0] = 1;

    struct drm_vtpu_job_end end = finish(QUEUE, faulty);
    EXPECT_EQ(-ECANCELED, try_submit(QUEUE, JOB(.code = PROGRAMS.halt), NULL));
    EXPECT_EQ(DRM_VTPU_END_FAULT, end.reason);
    EXPECT_EQ(VTPU_FAULT_UNMAPPED, end.code);
    EXPECT_EQ(UNBOUND, end.address);
    EXPECT_EQ(PROGRAMS.increment, end.pc);
    EXPECT_EQ(DRM_VTPU_END_DONE, finish(QUEUE, gate).reason);
    EXPECT_EQ(DRM_VTPU_END_CLOSED, finish(QUEUE, behind).reason);
    EXPECT_EQ(DRM_VTPU_CAUSE_FAULT, finish(QUEUE, behind).code);

    // The first cause is kept.
    ASSERT_EQ(0, try_system_close(CLIENT));
    EXPECT_EQ(DRM_VTPU_CAUSE_FAULT, system_info(CLIENT).cause);
    ASSERT_EQ(0, try_system_init(CLIENT));
    EXPECT_TRUE(rig_works(RIG, NULL));

    other.data.words[0] = 1;
    EXPECT_EQ(DRM_VTPU_END_DONE, finish(&other.queue, bystander).reason);
    EXPECT_EQ(resets, chip_counter(0, "resets"));
}

TEST_F(recovery, a_fault_leaves_a_dump)
{
    chip_reset(0);
    chip_take_dump(0);
    ASSERT_EQ(0, try_system_init(CLIENT));
    run(QUEUE, PROGRAMS.increment, UNBOUND);

    const char *dump;
    ASSERT_TRUE(EVENTUALLY((dump = chip_take_dump(0)) != NULL));
    EXPECT_NE(NULL, strstr(dump, "\nreason: fault\n"));
    EXPECT_NE(NULL, strstr(dump, "\n  fault-address: 0x40000000\n"));
}

TEST_F(recovery, a_failed_dma_is_a_fault_of_one_job)
{
    chip_inject(0, "fail-dma");
    struct drm_vtpu_job_end end = run(QUEUE, PROGRAMS.increment, DATA.address);
    EXPECT_EQ(DRM_VTPU_END_FAULT, end.reason);
    EXPECT_EQ(VTPU_FAULT_DMA, end.code);
    ASSERT_EQ(0, try_system_init(CLIENT));
    EXPECT_TRUE(rig_works(RIG, NULL));
}

TEST_F(recovery, a_chip_whose_beat_stops_is_dumped_reset_and_announced)
{
    int uevents = uevents_open();
    uint32_t resets = client_usage(CLIENT).resets;
    uint64_t job = rig_spin(RIG);
    chip_inject(0, "stop-heartbeat");

    struct drm_vtpu_job_end end = finish(QUEUE, job);
    EXPECT_EQ(DRM_VTPU_END_RESET, end.reason);
    EXPECT_EQ(DRM_VTPU_CAUSE_RESET, end.code);
    EXPECT_EQ(DRM_VTPU_JOB_STARTED, end.flags);
    EXPECT_EQ(resets + 1, client_usage(CLIENT).resets);

    const char *uevent = uevents_next(uevents);
    EXPECT_NE(NULL,
              strstr(uevent, "\nVTPU_EVENT=reset\nVTPU_REASON=heartbeat\nVTPU_STATE=ready\n"));
    EXPECT_NE(NULL, strstr(uevent, chip_paths(0).address));

    char line[32];
    snprintf(line, sizeof line, "  queue: %u\n  job: 1\n", QUEUE->id);
    const char *dump = chip_take_dump(0);
    ASSERT_NE(NULL, dump);
    EXPECT_NE(NULL, strstr(dump, "\nreason: heartbeat\n"));
    EXPECT_NE(NULL, strstr(dump, line));

    struct rig next;
    rig_open(&next, 0);
    EXPECT_TRUE(rig_works(&next, NULL));
    EXPECT_TRUE(is_ready());
}

TEST_F(recovery, a_wedged_core_resets_the_chip_and_signals_its_fences)
{
    int fence = rig_spin_fence(RIG, 0);
    chip_inject(0, "wedge-core 0");
    EXPECT_EQ(-EIO, sync_file_finish(fence));
    EXPECT_STREQ("wedged", read_text(chip_paths(0).sysfs, "reset_reason"));

    ASSERT_EQ(0, try_system_init(CLIENT));
    EXPECT_TRUE(rig_works(RIG, NULL));
}

TEST_F(recovery, a_wedged_core_holds_up_no_close_and_no_exit)
{
    uint64_t resets = chip_counter(0, "resets");
    uint64_t job = rig_spin_with(RIG, QUEUE, 0, JOB(.cores = CLIENT->chip.cores));
    chip_inject(0, "wedge-core 0");
    ASSERT_EQ(0, try_system_close(CLIENT));
    EXPECT_EQ(job, QUEUE->status->completed);
    rig_close(RIG);

    EXPECT_TRUE(EVENTUALLY(chip_counter(0, "resets") == resets + 1 && is_ready()));
}

TEST_F(recovery, a_reset_loses_what_was_in_hbm_and_nothing_else)
{
    struct queue fenced = queue_create(CLIENT, DRM_VTPU_QUEUE_FENCED);
    struct buffer hbm = buffer_create(CLIENT, PAGE, 0), freed = buffer_create(CLIENT, PAGE, 0);
    uint64_t freed_address = freed.address;
    hbm.words[0] = DATA.words[0] = 7;
    chip_reset(0);

    // A client that had no job is told too.
    EXPECT_EQ(1, poll(&(struct pollfd){.fd = CLIENT->fd, .events = POLLIN}, 1, 0));
    EXPECT_EQ(DRM_VTPU_CAUSE_RESET, system_info(CLIENT).cause);
    EXPECT_EQ(-ECANCELED, try_submit(QUEUE, JOB(.code = PROGRAMS.halt), NULL));

    // What changes while the chip does not know the context counts afterwards.
    struct buffer added = buffer_create(CLIENT, PAGE, 0);
    struct queue late = queue_create(CLIENT, DRM_VTPU_QUEUE_LONG_RUNNING);
    buffer_destroy(CLIENT, &freed);
    added.words[0] = 8;

    ASSERT_EQ(0, try_system_init(CLIENT));
    EXPECT_EQ(0, rig_peek(RIG, hbm.address));
    EXPECT_EQ(7, rig_peek(RIG, DATA.address));
    EXPECT_EQ(8, rig_peek(RIG, added.address));
    EXPECT_TRUE(rig_works(RIG, &fenced));
    EXPECT_TRUE(rig_works(RIG, &late));
    EXPECT_EQ(DRM_VTPU_END_FAULT, run(QUEUE, PROGRAMS.peek, freed_address).reason);
}

TEST_F(recovery, one_thread_blocks_in_a_wait_while_another_resets)
{
    uint64_t job = rig_spin(RIG);
    struct task waiter;
    task_start_waiter(&waiter, QUEUE, job);
    chip_reset(0);
    EXPECT_EQ(0, task_join(&waiter));
    EXPECT_EQ(DRM_VTPU_END_RESET, finish(QUEUE, job).reason);
}

static int reset_again_and_again(void *done)
{
    for (int i = 0; i < 30; i++) {
        if (i % 5)
            chip_reset(0);
        else
            write_text(chip_paths(0).sysfs, "reset", "1");
        sleep_ns(i * MILLISECOND / 3);
    }
    *(atomic_bool *)done = true;
    return 0;
}

TEST(resets_race_with_every_step_of_a_clients_life)
{
    atomic_bool done = false;
    struct task resetter;
    task_start(&resetter, reset_again_and_again, &done);

    while (!done) {
        struct rig rig;
        rig_open(&rig, 0);
        for (int i = 0; i < 3; i++) {
            uint64_t seqno;
            ASSERT_EQ(0, try_system_init(&rig.client));
            int error = try_submit(&rig.queue, JOB(.code = rig.programs.halt), &seqno);
            uint32_t reason = error ? DRM_VTPU_END_NONE : finish(&rig.queue, seqno).reason;
            ASSERT_TRUE(error == -ECANCELED || reason == DRM_VTPU_END_DONE ||
                        reason == DRM_VTPU_END_RESET);
        }
        rig_close(&rig);
    }
    task_join(&resetter);
    EXPECT_STREQ("requested", read_text(chip_paths(0).sysfs, "reset_reason"));
}

TEST_F(recovery, a_reset_of_the_pci_function_or_bus_is_recovered_from)
{
    const char *methods[] = {"bus", "flr"};
    struct buffer hbm = buffer_create(CLIENT, PAGE, 0);
    struct chip_paths paths = chip_paths(0);
    for (size_t i = 0; i < ARRAY_SIZE(methods); i++) {
        uint32_t resets = client_usage(CLIENT).resets;
        uint64_t job = rig_spin(RIG);
        int fence = rig_spin_fence(RIG, 8);
        hbm.words[0] = 7;
        write_text(paths.sysfs, "reset_method", methods[i]);
        write_text(paths.sysfs, "reset", "1");

        EXPECT_EQ(-EIO, sync_file_finish(fence));
        EXPECT_EQ(DRM_VTPU_END_RESET, finish(QUEUE, job).reason);
        EXPECT_EQ(resets + 1, client_usage(CLIENT).resets);
        EXPECT_TRUE(is_ready());

        // The dump is from before the reset, when the cores still had their jobs.
        const char *dump = chip_take_dump(0);
        EXPECT_TRUE(dump && strstr(dump, "\n  pc: "));

        ASSERT_EQ(0, try_system_init(CLIENT));
        EXPECT_EQ(0, hbm.words[0]);
        hbm.words[0] = 8;
        uint64_t interrupts = chip_counter(0, "interrupts");
        EXPECT_EQ(8, rig_peek(RIG, hbm.address));
        EXPECT_TRUE(EVENTUALLY(chip_counter(0, "interrupts") > interrupts));
    }
    write_text(paths.sysfs, "reset_method", "default");
}

static int reset_the_function(void *unused)
{
    return try_write_text(chip_paths(0).sysfs, "reset", "1");
}

TEST_F(recovery, calls_wait_while_the_pci_function_is_being_reset)
{
    struct buffer old = buffer_create(CLIENT, PAGE, 0);
    uint32_t resets = client_usage(CLIENT).resets;
    uint64_t job = rig_spin(RIG);
    struct task resetter;
    task_start(&resetter, reset_the_function, NULL);

    // The job ends as the reset begins, which then takes 100 ms.
    EXPECT_EQ(DRM_VTPU_END_RESET, finish(QUEUE, job).reason);
    EXPECT_EQ(0, old.words[0]);
    struct buffer fresh = buffer_create(CLIENT, PAGE, 0);
    ASSERT_EQ(0, try_system_init(CLIENT));
    old.words[0] = fresh.words[0] = 9;
    EXPECT_EQ(9, rig_peek(RIG, old.address));
    EXPECT_EQ(9, rig_peek(RIG, fresh.address));

    EXPECT_EQ(0, task_join(&resetter));
    EXPECT_EQ(resets + 1, client_usage(CLIENT).resets);
}

TEST_F(recovery, lost_interrupts_delay_jobs_and_hang_none)
{
    uint64_t resets = chip_counter(0, "resets");
    chip_inject(0, "drop-interrupts");
    uint64_t interrupts = chip_counter(0, "interrupts");

    // Neither a sync_file nor mapped memory makes the driver look.
    int fence = rig_spin_fence(RIG, 0);
    DATA.words[0] = 1;
    EXPECT_EQ(1, sync_file_finish(fence));
    submit(QUEUE, PROGRAMS.call, DATA.address);
    EXPECT_TRUE(EVENTUALLY(QUEUE->status->call != 0));
    ASSERT_EQ(0, try_abort(QUEUE, 1));
    submit(QUEUE, UNBOUND, 0);
    EXPECT_TRUE(EVENTUALLY(QUEUE->status->completed == 2));

    EXPECT_EQ(interrupts, chip_counter(0, "interrupts"));
    EXPECT_EQ(resets, chip_counter(0, "resets"));
    chip_reset(0);
}

TEST(fault_injection_refusals)
{
    struct chip_paths paths = chip_paths(0);
    EXPECT_NE(NULL, strstr(read_text(paths.debugfs, "inject_fault"), "stop-heartbeat: "));

    EXPECT_EQ(-EINVAL, try_write_text(paths.debugfs, "inject_fault", "melt"));
    EXPECT_EQ(-EINVAL, try_write_text(paths.debugfs, "inject_fault", "\n"));
    EXPECT_EQ(-EINVAL, try_write_text(paths.debugfs, "inject_fault", "wedge-core first"));
    EXPECT_EQ(-EINVAL, try_write_text(paths.debugfs, "inject_fault", "wedge-core -1"));
    EXPECT_EQ(-ERANGE, try_write_text(paths.debugfs, "inject_fault", "wedge-core 16"));
    EXPECT_EQ(-ERANGE, try_write_text(paths.debugfs, "inject_fault", "wedge-core 16777216"));
    EXPECT_EQ(-ERANGE, try_write_text(paths.debugfs, "inject_fault", "cut-link 4"));
    EXPECT_EQ(-EINVAL, try_write_text(paths.debugfs, "reset", "2"));
}

TEST_HARNESS_MAIN
