// SPDX-License-Identifier: MIT
// Fenced queues, and syncobjs on queues of both kinds.
#include "selftest.h"

RIG_FIXTURE(fences)

// Submits a job, and gives its fence as a sync_file.
static int submit_fenced(const struct queue *queue, struct drm_vtpu_submit job)
{
    struct drm_vtpu_sync out = {.handle = syncobj_create(queue->client)};
    job.out_syncs = ARRAY(&out, 1);
    submit_with(queue, job);
    return syncobj_export(queue->client, out.handle);
}

// Gives `client` a syncobj that signals when `holder`'s data.words[word] is set.
static struct drm_vtpu_sync held_by(struct rig *holder, unsigned word, const struct client *client)
{
    return (struct drm_vtpu_sync){.handle = syncobj_import(client, rig_spin_fence(holder, word))};
}

TEST_F(fences, a_job_signals_binary_and_timeline_syncobjs)
{
    struct queue queue = queue_create(CLIENT, DRM_VTPU_QUEUE_FENCED);
    struct drm_vtpu_sync out[] = {{syncobj_create(CLIENT)}, {syncobj_create(CLIENT), .point = 5}};
    rig_spin_with(RIG, &queue, 0, JOB(.out_syncs = ARRAY(out, 2)));
    int fence = syncobj_export(CLIENT, out[0].handle);

    EXPECT_EQ(-ETIME, try_syncobj_wait(CLIENT, out[0].handle, 0, 0));
    EXPECT_EQ(-ETIME, try_syncobj_wait(CLIENT, out[1].handle, 5, 0));
    EXPECT_EQ(0, sync_file_status(fence));

    DATA.words[0] = 1;
    EXPECT_EQ(0, try_syncobj_wait(CLIENT, out[0].handle, 0, PATIENCE));
    EXPECT_EQ(1, queue.status->completed);
    EXPECT_EQ(0, try_syncobj_wait(CLIENT, out[1].handle, 5, PATIENCE));
    EXPECT_EQ(1, sync_file_finish(fence));
}

TEST_F(fences, timeline_points_have_64_bits)
{
    struct queue queue = queue_create(CLIENT, DRM_VTPU_QUEUE_FENCED);
    struct drm_vtpu_sync low = {syncobj_create(CLIENT), .point = 1};
    struct drm_vtpu_sync high = {low.handle, .point = (1ULL << 32) + 1};
    finish(&queue, submit_with(&queue, JOB(.code = PROGRAMS.halt, .out_syncs = ARRAY(&low, 1))));
    rig_spin_with(RIG, &queue, 0, JOB(.out_syncs = ARRAY(&high, 1)));

    uint64_t job = submit_with(QUEUE, JOB(.code = PROGRAMS.halt, .in_syncs = ARRAY(&high, 1)));
    EXPECT_TRUE(queue_waits_for(QUEUE, DRM_VTPU_WAITS_SYNCOBJ, 0));
    DATA.words[0] = 1;
    EXPECT_EQ(DRM_VTPU_END_DONE, finish(QUEUE, job).reason);
}

TEST_F(fences, a_job_of_either_kind_waits_for_all_its_syncobjs)
{
    struct rig holder;
    rig_open(&holder, 0);
    for (uint32_t type = 0; type <= DRM_VTPU_QUEUE_FENCED; type++) {
        struct queue queue = queue_create(CLIENT, type);
        struct drm_vtpu_sync in[] = {held_by(&holder, 0, CLIENT), held_by(&holder, 8, CLIENT)};
        DATA.words[0] = 0;
        submit_with(&queue, JOB(.code = PROGRAMS.increment, .argument = DATA.address,
                                .in_syncs = ARRAY(in, 2)));
        uint64_t behind = submit(&queue, PROGRAMS.peek, DATA.address);

        holder.data.words[8] = 1;
        ASSERT_EQ(0, try_syncobj_wait(CLIENT, in[1].handle, 0, PATIENCE));
        EXPECT_EQ(-ETIME, try_wait(&queue, 1, 30 * MILLISECOND));
        EXPECT_EQ(DRM_VTPU_WAITS_SYNCOBJ, queue_waiting(&queue));
        EXPECT_EQ(0, DATA.words[0]);

        holder.data.words[0] = 1;
        EXPECT_EQ(1, finish(&queue, behind).values[0]);
    }
}

TEST_F(fences, two_queues_take_turns_through_one_timeline)
{
    struct queue queues[] = {queue_create(CLIENT, DRM_VTPU_QUEUE_FENCED),
                             queue_create(CLIENT, DRM_VTPU_QUEUE_FENCED)};
    uint32_t timeline = syncobj_create(CLIENT);

    // The increment is not atomic, so jobs that overlapped could lose one.
    for (uint64_t point = 1; point <= 200; point++) {
        struct drm_vtpu_sync in = {timeline, .point = point - 1}, out = {timeline, .point = point};
        submit_with(&queues[point % 2],
                    JOB(.code = PROGRAMS.increment, .argument = DATA.address,
                        .in_syncs = ARRAY(&in, point > 1), .out_syncs = ARRAY(&out, 1)));
    }
    ASSERT_EQ(0, try_syncobj_wait(CLIENT, timeline, 200, PATIENCE));
    EXPECT_EQ(200, DATA.words[0]);
}

TEST_F(fences, a_fence_orders_jobs_on_two_chips)
{
    NEEDS_CHIPS(2);
    struct rig holder;
    rig_open(&holder, 1);
    struct drm_vtpu_sync in = held_by(&holder, 0, CLIENT);
    uint64_t job = submit_with(QUEUE, JOB(.code = PROGRAMS.halt, .in_syncs = ARRAY(&in, 1)));
    EXPECT_TRUE(queue_waits_for(QUEUE, DRM_VTPU_WAITS_SYNCOBJ, 0));

    holder.data.words[0] = 1;
    EXPECT_EQ(DRM_VTPU_END_DONE, finish(QUEUE, job).reason);
}

TEST_F(fences, refusals)
{
    struct queue queue = queue_create(CLIENT, DRM_VTPU_QUEUE_FENCED);
    struct drm_vtpu_job_id job = {QUEUE->id, 0, submit(QUEUE, PROGRAMS.halt, 0)};
    struct drm_vtpu_sync syncs[65], out = {.handle = syncobj_create(CLIENT)};
    uint32_t signalled;
    ASSERT_EQ(0, drmSyncobjCreate(CLIENT->fd, DRM_SYNCOBJ_CREATE_SIGNALED, &signalled));
    for (size_t i = 0; i < ARRAY_SIZE(syncs); i++)
        syncs[i] = (struct drm_vtpu_sync){.handle = signalled};
#define TRY(...) try_submit(&queue, JOB(.code = PROGRAMS.halt, __VA_ARGS__), NULL)

    EXPECT_EQ(-EINVAL, TRY(.waits = ARRAY(&job, 1)));
    EXPECT_EQ(-EDQUOT, TRY(.time_limit_ms = CLIENT->limits.time_limit_ms + 1));
    EXPECT_EQ(-EDQUOT, TRY(.in_syncs = ARRAY(syncs, 65)));
    EXPECT_EQ(-EDQUOT, TRY(.out_syncs = ARRAY(syncs, 65)));
    EXPECT_EQ(-EFAULT, TRY(.in_syncs = {BAD_POINTER, 1, sizeof out}));
    EXPECT_EQ(-EFAULT, TRY(.out_syncs = {BAD_POINTER, 1, sizeof out}));
    EXPECT_EQ(-EINVAL, TRY(.in_syncs = {(uintptr_t)syncs, 1, sizeof out - 1}));
    EXPECT_EQ(-EINVAL, TRY(.out_syncs = {(uintptr_t)syncs, 1, sizeof out - 1}));
    EXPECT_EQ(-E2BIG, TRY(.in_syncs = {(uintptr_t)syncs, 1, sizeof out + 8}));
    EXPECT_EQ(-E2BIG, TRY(.out_syncs = {(uintptr_t)syncs, 1, sizeof out + 8}));
    // It has no fence yet, and that one no such point.
    EXPECT_EQ(-EINVAL, TRY(.in_syncs = ARRAY(&out, 1)));
    EXPECT_EQ(-EINVAL, TRY(.in_syncs = ARRAY(&((struct drm_vtpu_sync){signalled, 0, 1}), 1)));

    struct drm_vtpu_sync pair[] = {out, {.handle = signalled, .pad = 1}};
    EXPECT_EQ(-EINVAL, TRY(.in_syncs = ARRAY(pair + 1, 1)));
    EXPECT_EQ(-EINVAL, TRY(.out_syncs = ARRAY(pair, 2)));
    pair[1] = (struct drm_vtpu_sync){.handle = 1000};
    EXPECT_EQ(-ENOENT, TRY(.in_syncs = ARRAY(pair + 1, 1)));
    EXPECT_EQ(-ENOENT, TRY(.out_syncs = ARRAY(pair, 2)));
#undef TRY

    // No refusal gave `out` a fence, or took a number.
    EXPECT_EQ(-EINVAL, try_syncobj_wait(CLIENT, out.handle, 0, 0));
    EXPECT_EQ(1, submit_with(&queue, JOB(.code = PROGRAMS.halt, .in_syncs = ARRAY(syncs, 64),
                                         .out_syncs = ARRAY(syncs, 64),
                                         .time_limit_ms = CLIENT->limits.time_limit_ms)));
}

TEST_F(fences, a_fence_carries_the_error_of_its_jobs_end)
{
    struct queue queue = queue_create(CLIENT, DRM_VTPU_QUEUE_FENCED);
    const struct drm_vtpu_submit trap = {.code = PROGRAMS.peek, .argument = DATA.address};
    const struct drm_vtpu_submit endless = {.code = PROGRAMS.spin, .argument = DATA.address};
    EXPECT_EQ(-EDOM, sync_file_finish(submit_fenced(&queue, trap)));

    int fence = submit_fenced(&queue, endless);
    ASSERT_EQ(0, try_abort(&queue, 2));
    EXPECT_EQ(-ECANCELED, sync_file_finish(fence));

    fence = submit_fenced(&queue, endless);
    ASSERT_EQ(0, try_system_close(CLIENT));
    EXPECT_EQ(-ESHUTDOWN, sync_file_finish(fence));
    ASSERT_EQ(0, try_system_init(CLIENT));

    EXPECT_EQ(-EFAULT, sync_file_finish(submit_fenced(&queue, JOB(.code = UNBOUND))));
    ASSERT_EQ(0, try_system_init(CLIENT));

    fence = submit_fenced(&queue, endless);
    chip_reset(0);
    EXPECT_EQ(-EIO, sync_file_finish(fence));
    ASSERT_EQ(0, try_system_init(CLIENT));

    fence = submit_fenced(&queue, endless);
    queue_destroy(&queue);
    EXPECT_EQ(-ECANCELED, sync_file_status(fence));
}

TEST_F(fences, a_job_over_its_time_limit_costs_only_its_own_context)
{
    struct rig neighbour;
    rig_open(&neighbour, 0);
    uint64_t bystander = rig_spin(&neighbour);
    uint64_t resets = chip_counter(0, "resets");

    struct queue queue = queue_create(CLIENT, DRM_VTPU_QUEUE_FENCED);
    int fence = submit_fenced(
        &queue, JOB(.code = PROGRAMS.spin, .argument = DATA.address, .time_limit_ms = 30));
    EXPECT_EQ(-ETIMEDOUT, sync_file_finish(fence));
    EXPECT_EQ(DRM_VTPU_END_TIMED_OUT, finish(&queue, 1).reason);
    EXPECT_GE(finish(&queue, 1).run_ns, 30 * MILLISECOND);
    EXPECT_EQ(DRM_VTPU_CAUSE_TIMEOUT, system_info(CLIENT).cause);

    neighbour.data.words[0] = 1;
    EXPECT_EQ(DRM_VTPU_END_DONE, finish(&neighbour.queue, bystander).reason);
    EXPECT_EQ(resets, chip_counter(0, "resets"));
}

TEST(a_fenced_job_that_asks_for_no_limit_has_the_longest)
{
    struct rig rig;
    unsigned old = set_parameter("job_time_limit_ms", 20);
    rig_open(&rig, 0);
    set_parameter("job_time_limit_ms", old);

    struct queue queue = queue_create(&rig.client, DRM_VTPU_QUEUE_FENCED);
    EXPECT_EQ(DRM_VTPU_END_TIMED_OUT, run(&queue, rig.programs.spin, rig.data.address).reason);
}

TEST_F(fences, a_starved_job_is_not_taken_for_a_hung_one)
{
    struct rig hog;
    rig_open(&hog, 0);
    for (unsigned i = 0; i < 3; i++) {
        struct queue high = queue_create_with(
            &hog.client, (struct drm_vtpu_queue_create){.priority = DRM_VTPU_PRIORITY_HIGH});
        rig_spin_with(&hog, &high, 8 * i, JOB(.cores = CLIENT->chip.cores));
    }

    // It gets a seventeenth of the cores, and is on the chip for three times its limit.
    struct queue low = queue_create_with(
        CLIENT, (struct drm_vtpu_queue_create){DRM_VTPU_QUEUE_FENCED, DRM_VTPU_PRIORITY_LOW});
    uint64_t job = rig_spin_with(RIG, &low, 0, JOB(.time_limit_ms = 400));
    sleep_ns(1200 * MILLISECOND);
    DATA.words[0] = 1;
    EXPECT_EQ(DRM_VTPU_END_DONE, finish(&low, job).reason);
}

TEST_F(fences, a_fenced_job_that_calls_the_host_faults)
{
    struct queue queue = queue_create(CLIENT, DRM_VTPU_QUEUE_FENCED);
    struct drm_vtpu_job_end end = run(&queue, PROGRAMS.call, DATA.address);
    EXPECT_EQ(DRM_VTPU_END_FAULT, end.reason);
    EXPECT_EQ(VTPU_FAULT_FENCED, end.code);
}

TEST_F(fences, a_job_that_waits_for_a_syncobj_ends_without_it)
{
    enum {
        ABORT,
        CLOSE,
        DESTROY
    };
    const int errors[] = {[ABORT] = -ECANCELED, [CLOSE] = -ESHUTDOWN, [DESTROY] = -ECANCELED};
    struct rig holder;
    rig_open(&holder, 0);
    struct drm_vtpu_sync in = held_by(&holder, 0, CLIENT);
    const struct drm_vtpu_submit job = {
        .code = PROGRAMS.increment, .argument = DATA.address, .in_syncs = ARRAY(&in, 1)};

    for (uint32_t type = 0; type <= DRM_VTPU_QUEUE_FENCED; type++) {
        struct queue queue = queue_create(CLIENT, type);
        uint64_t seqno = 1;
        for (int how = ABORT; how <= DESTROY; how++, seqno += 2) {
            int fence = type ? submit_fenced(&queue, job) : (submit_with(&queue, job), -1);
            if (how == ABORT)
                REQUIRE(try_abort(&queue, seqno) == 0);
            else if (how == CLOSE)
                REQUIRE(try_system_close(CLIENT) == 0 && try_system_init(CLIENT) == 0);
            else
                REQUIRE(CALL(CLIENT, QUEUE_DESTROY, queue_destroy, queue.id) == 0);

            EXPECT_EQ(0, finish(&queue, seqno).flags);
            EXPECT_TRUE(fence < 0 || sync_file_finish(fence) == errors[how]);
            EXPECT_TRUE(how == DESTROY || rig_works(RIG, &queue));
        }
    }
    EXPECT_EQ(-ETIME, try_syncobj_wait(CLIENT, in.handle, 0, 0));

    holder.data.words[0] = 1;
    EXPECT_EQ(0, try_syncobj_wait(CLIENT, in.handle, 0, PATIENCE));
    EXPECT_EQ(0, rig_peek(RIG, DATA.address));
}

TEST_F(fences, a_client_dies_while_anothers_job_depends_on_its_fence)
{
    int fence;
    pid_t child = child_spinning(0, &fence);
    struct queue queue = queue_create(CLIENT, DRM_VTPU_QUEUE_FENCED);
    struct drm_vtpu_sync in = {.handle = syncobj_import(CLIENT, fence)};
    int dependent = submit_fenced(&queue, JOB(.code = PROGRAMS.halt, .in_syncs = ARRAY(&in, 1)));
    EXPECT_TRUE(queue_waits_for(&queue, DRM_VTPU_WAITS_SYNCOBJ, 0));

    ASSERT_TRUE(child_kill(child, SIGKILL));
    EXPECT_EQ(-ESHUTDOWN, sync_file_finish(fence));
    EXPECT_EQ(1, sync_file_finish(dependent));
}

TEST_HARNESS_MAIN
