// SPDX-License-Identifier: MIT
// Suspending the system while chips are in use. tests/pci has the reset with which a machine wakes.
#include <sys/statvfs.h>

#include "pod.h"
#include "selftest.h"

RIG_FIXTURE(suspend)

// This goes through every phase of suspending devices.
static int try_suspend(void)
{
    return try_sleep("freeze", "platform");
}

TEST_F(suspend, jobs_buffers_and_vmem_come_through)
{
    uint64_t keep = code_here(&PROGRAMS.code);
    EMIT(&PROGRAMS.code, STORE, ARGUMENT, IMM(VTPU_ISA_U64), IMM(VTPU_SPACE_VMEM), IMM(0), IMM(0));
    EMIT(&PROGRAMS.code, HALT);
    uint64_t recall = code_here(&PROGRAMS.code);
    EMIT(&PROGRAMS.code, LOAD, REG(8), IMM(VTPU_ISA_U64), IMM(VTPU_SPACE_VMEM), IMM(0), IMM(0));
    EMIT(&PROGRAMS.code, TRAP, IMM(1), REG(8), IMM(0));

    // All of HBM is taken, which is more than the guest would have room to save.
    uint32_t resets = client_usage(CLIENT).resets;
    struct buffer hbm = buffer_create(CLIENT, client_usage(CLIENT).hbm_free, 0);
    const uint64_t last = hbm.size / 8 - 1;
    hbm.words[0] = 5;
    hbm.words[last] = 6;
    run(QUEUE, keep, 77);
    uint64_t job = rig_spin(RIG);
    int fence = rig_spin_fence(RIG, 8);
    struct task waiter;
    task_start_waiter(&waiter, QUEUE, job);

    for (int i = 0; i < 2; i++) {
        ASSERT_EQ(0, try_suspend());
        EXPECT_TRUE(rig_advances(RIG, 0) && rig_advances(RIG, 8));
    }
    DATA.words[0] = DATA.words[8] = 1;
    EXPECT_EQ(0, task_join(&waiter));
    EXPECT_EQ(DRM_VTPU_END_DONE, finish(QUEUE, job).reason);
    EXPECT_EQ(1, sync_file_finish(fence));
    EXPECT_EQ(5, hbm.words[0]);
    EXPECT_EQ(6, rig_peek(RIG, hbm.address + 8 * last));
    EXPECT_EQ(77, run(QUEUE, recall, 0).values[0]);
    EXPECT_EQ(resets, client_usage(CLIENT).resets);
}

TEST(a_dma_buf_keeps_its_hbm_with_no_file_open)
{
    struct client client = client_open(0);
    int dma_buf = bo_export(&client, bo_create(&client, PAGE, 0));
    client_close(&client);
    volatile uint64_t *words = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_SHARED, dma_buf, 0);
    ASSERT_NE(MAP_FAILED, words);
    words[0] = 3;
    ASSERT_EQ(0, try_suspend());
    EXPECT_EQ(3, words[0]);
}

// Each call of this kind goes to the host, over a device that the suspend must not have reset.
TEST(the_guest_keeps_the_hosts_files)
{
    struct statvfs files;
    ASSERT_EQ(0, try_suspend());
    EXPECT_EQ(0, statvfs("/usr", &files));
}

struct collective {
    struct pod pod;
    atomic_uint rounds;
    atomic_bool stop;
};

static int reduce_until_stopped(void *argument)
{
    struct collective *collective = argument;
    for (; !collective->stop; collective->rounds++) {
        if (!pod_works(&collective->pod))
            return -1;
    }
    return 0;
}

TEST(a_collective_runs_on)
{
    NEEDS_CHIPS(2);
    static struct collective collective;
    struct task task;
    pod_open(&collective.pod, chip_count(), NULL);
    task_start(&task, reduce_until_stopped, &collective);
    for (int i = 0; i < 3; i++) {
        unsigned rounds = collective.rounds;
        ASSERT_TRUE(EVENTUALLY(collective.rounds > rounds));
        ASSERT_EQ(0, try_suspend());
    }
    collective.stop = true;
    EXPECT_EQ(0, task_join(&task));
}

TEST_F(suspend, the_heartbeats_are_watched_again_afterwards)
{
    uint64_t job = rig_spin(RIG);
    chip_inject(0, "stop-heartbeat");
    ASSERT_EQ(0, try_suspend());
    EXPECT_EQ(DRM_VTPU_END_RESET, finish(QUEUE, job).reason);

    ASSERT_EQ(0, try_system_init(CLIENT));
    ASSERT_EQ(0, try_suspend());
    unsigned old = set_parameter("host_beat_limit", 3);
    EXPECT_EQ(0, CALL(CLIENT, HEARTBEAT_STOP, heartbeat_stop, .flags = 0));
    EXPECT_TRUE(EVENTUALLY(system_info(CLIENT).cause == DRM_VTPU_CAUSE_HEARTBEAT));
    set_parameter("host_beat_limit", old);
}

TEST_HARNESS_MAIN
