// SPDX-License-Identifier: MIT
// Unprivileged users take all that they can of each of a chip's resources, and leave room for more.
#include <sched.h>
#include <vtpu/hw.h>

#include "selftest.h"

// A hog is a child that has taken all that it could, and stays until the test ends.
struct hog {
    pid_t child;
    volatile uint64_t taken;
    volatile bool sated;
};

static struct hog *hog_start(uid_t user, uint64_t (*take)(void))
{
    struct hog *hog = shared_memory(sizeof *hog);
    pid_t child = child_fork();
    if (child == 0) {
        become_user(user);
        hog->taken = take();
        hog->sated = true;
        for (;;)
            pause();
    }
    hog->child = child;
    while (!hog->sated) {
        REQUIRE(waitpid(child, NULL, WNOHANG) == 0);
        sleep_ns(10 * MILLISECOND);
    }
    return hog;
}

static void hog_stop(struct hog *hog)
{
    REQUIRE(child_kill(hog->child, SIGKILL));
}

static bool a_newcomer_works(void)
{
    pid_t child = child_fork();
    if (child == 0) {
        struct rig rig;
        become_user(2000);
        rig_open(&rig, 0);
        _exit(!rig_works(&rig, NULL));
    }
    return child_succeeds(child);
}

static uint64_t take_contexts(void)
{
    struct chip_paths paths = chip_paths(0);
    uint64_t files = 0;
    while (open(paths.node, O_RDWR) >= 0)
        files++;
    REQUIRE(errno == EDQUOT);
    return files;
}

static uint64_t take_contexts_in_a_namespace(void)
{
    REQUIRE(unshare(CLONE_NEWUSER) == 0);
    return take_contexts();
}

TEST(each_user_gets_half_of_the_contexts_that_are_left)
{
    struct hog *first = hog_start(1001, take_contexts), *second = hog_start(1002, take_contexts);
    EXPECT_EQ(256, first->taken);
    EXPECT_EQ(128, second->taken);
    EXPECT_TRUE(a_newcomer_works());
    EXPECT_TRUE(vtpu_run_fails_saying(1001, "512 contexts"));

    // Neither another process nor the capabilities of a namespace bring a user more.
    struct hog *again = hog_start(1001, take_contexts_in_a_namespace);
    EXPECT_EQ(0, again->taken);
    hog_stop(again);

    hog_stop(first);
    again = hog_start(1001, take_contexts);
    EXPECT_EQ(192, again->taken);
    hog_stop(again);
    hog_stop(second);
}

static uint64_t take_queues(void)
{
    for (uint64_t queues = 0;;) {
        struct client client = client_open(0);
        while (CALL(&client, QUEUE_CREATE, queue_create, .depth = 1) == 0)
            queues++;

        struct drm_vtpu_refusal refusal = last_refusal(&client);
        if (refusal.limit != DRM_VTPU_LIMIT_QUEUES) {
            REQUIRE(refusal.limit == DRM_VTPU_LIMIT_CHIP_QUEUES && refusal.error == EDQUOT);
            REQUIRE(refusal.held == queues && refusal.free == 1023 - queues);
            return queues;
        }
    }
}

TEST(a_user_gets_half_of_the_queues_over_all_files)
{
    struct hog *hog = hog_start(1001, take_queues);
    EXPECT_EQ(511, hog->taken);
    EXPECT_TRUE(a_newcomer_works());
    EXPECT_TRUE(vtpu_run_fails_saying(1001, "holds 511 of the chip's 1023 queues"));
    hog_stop(hog);
}

// A destroyed queue keeps its number while a job names it among those that it waits for.
static uint64_t take_the_numbers_of_destroyed_queues(void)
{
    static struct rig rig;
    rig_open(&rig, 0);
    submit(&rig.queue, rig.programs.call, rig.data.address);

    for (uint64_t numbers = 1;;) {
        struct drm_vtpu_job_id jobs[4];
        for (unsigned i = 0; i < ARRAY_SIZE(jobs); i++, numbers++) {
            struct drm_vtpu_queue_create create = {.depth = 1};
            if (client_ioctl(&rig.client, DRM_IOCTL_VTPU_QUEUE_CREATE, &create))
                return numbers;
            jobs[i] = (struct drm_vtpu_job_id){create.queue, .seqno = 1};
            submit(&(struct queue){&rig.client, create.queue}, rig.programs.call, rig.data.address);
        }
        submit_with(&rig.queue, JOB(.code = rig.programs.halt, .waits = ARRAY(jobs, 4)));
        for (unsigned i = 0; i < ARRAY_SIZE(jobs); i++)
            REQUIRE(CALL(&rig.client, QUEUE_DESTROY, queue_destroy, jobs[i].queue) == 0);
    }
}

TEST(a_destroyed_queue_counts_while_its_number_is_taken)
{
    struct hog *hog = hog_start(1001, take_the_numbers_of_destroyed_queues);
    EXPECT_EQ(511, hog->taken);
    hog_stop(hog);
}

#define SCATTERED_PAGES 2048

// Gives a buffer in which no page follows the one before it: each is the same page of a file.
static uint32_t scattered_buffer(const struct client *client)
{
    char *pages = shared_memory(SCATTERED_PAGES * PAGE);
    int file = memfd_create("page", 0);
    REQUIRE(ftruncate(file, PAGE) == 0);
    for (size_t i = 0; i < SCATTERED_PAGES; i++)
        REQUIRE(mmap(pages + i * PAGE, PAGE, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, file,
                     0) != MAP_FAILED);

    struct drm_vtpu_bo_from_user user = {(uintptr_t)pages, SCATTERED_PAGES * PAGE};
    REQUIRE(client_ioctl(client, DRM_IOCTL_VTPU_BO_FROM_USER, &user) == 0);
    return user.handle;
}

static uint64_t take_tlb_ranges(void)
{
    struct client client = client_open(0);
    uint32_t handle = scattered_buffer(&client);
    const uint64_t size = SCATTERED_PAGES * PAGE;
    uint64_t bound = 0;
    while (CALL(&client, BIND, bind, UNBOUND + bound * size, 0, size, handle) == 0)
        bound++;

    struct drm_vtpu_refusal refusal = last_refusal(&client);
    REQUIRE(refusal.limit == DRM_VTPU_LIMIT_CHIP_TLB_RANGES && refusal.error == EDQUOT);
    REQUIRE(refusal.value == VTPU_HW_TLB_SIZE(client.chip.hbm_size) &&
            refusal.held == bound * SCATTERED_PAGES);

    // What is unbound can be had again.
    REQUIRE(CALL(&client, UNBIND, unbind, UNBOUND, size) == 0);
    REQUIRE(CALL(&client, BIND, bind, UNBOUND, 0, size, handle) == 0);
    return refusal.held;
}

TEST(a_user_gets_half_of_the_tlb_even_when_a_reset_has_emptied_it)
{
    struct hog *hog = hog_start(1001, take_tlb_ranges);
    EXPECT_EQ(VTPU_HW_TLB_SIZE(chip_counter(0, "hbm_size")) / 2, hog->taken);
    EXPECT_TRUE(a_newcomer_works());

    chip_reset(0);
    EXPECT_TRUE(vtpu_run_fails_saying(1001, " TLB ranges, "));
    hog_stop(hog);
}

// Queue after queue, over as many files as it takes, writes to each 2 MiB of all its VMEM.
static uint64_t take_vmem(void)
{
    for (uint64_t bytes = 0;;) {
        struct rig rig;
        rig_open(&rig, 0);
        uint64_t fill = code_here(&rig.programs.code);
        for (uint32_t at = 0; at < VTPU_ISA_VMEM_SIZE; at += 2 * MIB)
            EMIT(&rig.programs.code, STORE, IMM(1), IMM(VTPU_ISA_U64), IMM(VTPU_SPACE_VMEM),
                 IMM(at), IMM(0));
        EMIT(&rig.programs.code, HALT);

        for (uint32_t i = 1; i < rig.client.limits.queues; i++, bytes += VTPU_ISA_VMEM_SIZE) {
            struct queue queue = queue_create(&rig.client, DRM_VTPU_QUEUE_LONG_RUNNING);
            struct drm_vtpu_job_end end = run(&queue, fill, 0);
            if (end.reason != DRM_VTPU_END_DONE) {
                REQUIRE(end.reason == DRM_VTPU_END_FAULT && end.code == VTPU_FAULT_NO_VMEM);
                return bytes;
            }
        }
    }
}

TEST(a_user_gets_half_of_the_vmem_pool)
{
    struct hog *hog = hog_start(1001, take_vmem);
    EXPECT_EQ(chip_counter(0, "vmem_pool") / 2, hog->taken);
    EXPECT_TRUE(a_newcomer_works());
    EXPECT_TRUE(vtpu_run_fails_saying(1001, "VMEM"));
    hog_stop(hog);
}

static uint64_t take_the_cores(void)
{
    static struct rig rigs[4];
    for (struct rig *rig = rigs; rig < rigs + ARRAY_SIZE(rigs); rig++) {
        rig_open(rig, 0);
        // They all start when the host call is cancelled.
        struct drm_vtpu_job_id start = {
            rig->queue.id, .seqno = submit(&rig->queue, rig->programs.call, rig->data.address)};
        for (unsigned i = 0; i < 62; i++) {
            struct queue queue = queue_create(&rig->client, DRM_VTPU_QUEUE_LONG_RUNNING);
            submit_with(&queue, JOB(.code = rig->programs.spin, .argument = rig->data.address + 64,
                                    .cores = rig->client.chip.cores, .waits = ARRAY(&start, 1)));
        }
    }
    for (size_t i = 0; i < ARRAY_SIZE(rigs); i++)
        REQUIRE(try_abort(&rigs[i].queue, 1) == 0);
    return ARRAY_SIZE(rigs) * 62;
}

TEST(a_user_with_many_files_and_queues_gets_no_more_time_than_another)
{
    struct rig rig;
    rig_open(&rig, 0);
    struct queue queue = queue_create(&rig.client, DRM_VTPU_QUEUE_FENCED);
    struct hog *hog = hog_start(1001, take_the_cores);

    // These are the chip's own accounts, and the job is there for all of the time between them.
    uint64_t job = rig_spin_with(&rig, &queue, 0, JOB(.cores = rig.client.chip.cores));
    uint64_t before = chip_counter(0, "busy_ns");
    ASSERT_TRUE(EVENTUALLY(chip_counter(0, "busy_ns") > before + SECOND / 2));
    rig.data.words[0] = 1;

    // It is owed half of that. A share for each file would be a fifth.
    struct drm_vtpu_job_end end = finish(&queue, job);
    EXPECT_EQ(DRM_VTPU_END_DONE, end.reason);
    EXPECT_GT(end.run_ns, SECOND / 5);
    hog_stop(hog);
}

TEST_HARNESS_MAIN
