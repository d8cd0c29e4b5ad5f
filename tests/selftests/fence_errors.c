// SPDX-License-Identifier: MIT
// A failed job's error, after each way in which its fence can travel.
#include <linux/sync_file.h>

#include "selftest.h"

FIXTURE(travel)
{
    struct rig rig;
    struct queue fenced;
    uint32_t timeline;
};

// Whether the jobs end before their fences set out, or after they have arrived.
FIXTURE_VARIANT(travel)
{
    bool ended;
};

FIXTURE_VARIANT_ADD(travel, pending){.ended = false};
FIXTURE_VARIANT_ADD(travel, ended){.ended = true};

FIXTURE_SETUP(travel)
{
    rig_open(RIG, 0);
    self->fenced = queue_create(CLIENT, DRM_VTPU_QUEUE_FENCED);
    self->timeline = syncobj_create(CLIENT);
    if (!variant->ended)
        rig_spin_with(RIG, &self->fenced, 0, JOB(.cores = 1));
}

FIXTURE_TEARDOWN(travel)
{
}

// The status that a job's fence is to have.
enum outcome {
    SUCCEEDS = 1,
    TRAPS = -EDOM,
};

static void submit_to(struct rig *rig, const struct queue *queue, enum outcome outcome,
                      struct drm_vtpu_sync out, bool wait)
{
    uint64_t code = outcome == TRAPS ? rig->programs.peek : rig->programs.halt;
    submit_with(queue,
                JOB(.code = code, .argument = rig->data.address, .out_syncs = ARRAY(&out, 1)));
    if (wait)
        REQUIRE(try_syncobj_wait(&rig->client, out.handle, out.point, PATIENCE) == 0);
}

#define SUBMIT(outcome, handle, point) \
    submit_to(RIG, &self->fenced, outcome, (struct drm_vtpu_sync){handle, 0, point}, variant->ended)
#define LET_JOBS_RUN() (DATA.words[0] = 1)

// Gives a new syncobj that has the fence at `to_point`.
static uint32_t transfer(const struct client *client, uint32_t from, uint64_t from_point,
                         uint64_t to_point)
{
    uint32_t to = syncobj_create(client);
    REQUIRE(drmSyncobjTransfer(client->fd, to, to_point, from, from_point, 0) == 0);
    return to;
}

static int export_point(const struct client *client, uint32_t timeline, uint64_t point)
{
    return syncobj_export(client, transfer(client, timeline, point, 0));
}

// The kernel works a status out in one way with the fences' details, and in another without.
static int status_of(int sync_file)
{
    struct sync_fence_info fences[4];
    struct sync_file_info brief = {0};
    struct sync_file_info full = {.num_fences = 4, .sync_fence_info = (uintptr_t)fences};
    REQUIRE(poll(&(struct pollfd){sync_file, POLLIN}, 1, PATIENCE / MILLISECOND) == 1);
    REQUIRE(drmIoctl(sync_file, SYNC_IOC_FILE_INFO, &brief) == 0);
    REQUIRE(drmIoctl(sync_file, SYNC_IOC_FILE_INFO, &full) == 0);
    REQUIRE(brief.status == full.status);
    return brief.status;
}

static int merge(int first, int second)
{
    struct sync_merge_data data = {.fd2 = second};
    REQUIRE(drmIoctl(first, SYNC_IOC_MERGE, &data) == 0);
    return data.fence;
}

TEST_F(travel, out_of_a_timeline)
{
    SUBMIT(TRAPS, self->timeline, 1);
    int whole = syncobj_export(CLIENT, self->timeline);
    int copy = export_point(CLIENT, self->timeline, 0);
    int point = export_point(CLIENT, self->timeline, 1);
    LET_JOBS_RUN();
    EXPECT_EQ(TRAPS, status_of(whole));
    EXPECT_EQ(TRAPS, status_of(copy));
    EXPECT_EQ(TRAPS, status_of(point));
}

TEST_F(travel, each_point_keeps_its_own_outcome_when_later_ones_follow)
{
    // Job i has the points 2i + 1 and 2i + 2.
    int fences[40];
#define OUTCOME_OF(job) ((job) % 3 ? SUCCEEDS : TRAPS)
    for (unsigned job = 0; job < ARRAY_SIZE(fences) / 2; job++)
        SUBMIT(OUTCOME_OF(job), self->timeline, 2 * job + 2);
    ASSERT_EQ(0, drmSyncobjTimelineSignal(CLIENT->fd, &self->timeline, &(uint64_t){100}, 1));
    SUBMIT(SUCCEEDS, self->timeline, 101);

    for (unsigned i = 0; i < ARRAY_SIZE(fences); i++)
        fences[i] = export_point(CLIENT, self->timeline, i + 1);
    int signalled = export_point(CLIENT, self->timeline, 100);
    LET_JOBS_RUN();
    for (unsigned i = 0; i < ARRAY_SIZE(fences); i++)
        EXPECT_EQ(OUTCOME_OF(i / 2), status_of(fences[i]));
    EXPECT_EQ(SUCCEEDS, status_of(signalled));
}

TEST_F(travel, into_one_timeline_from_several_processes_at_once)
{
    const unsigned points = 120;
    uint32_t failed = syncobj_create(CLIENT);
    pid_t writers[3];
    SUBMIT(TRAPS, failed, 0);

    for (unsigned i = 0; i < ARRAY_SIZE(writers); i++) {
        writers[i] = child_fork();
        if (writers[i] != 0)
            continue;
        for (uint64_t point = i + 1; point <= points; point += ARRAY_SIZE(writers))
            REQUIRE(drmSyncobjTransfer(CLIENT->fd, self->timeline, point, failed, 0, 0) == 0);
        _exit(0);
    }
    for (unsigned i = 0; i < ARRAY_SIZE(writers); i++)
        ASSERT_TRUE(child_succeeds(writers[i]));
    LET_JOBS_RUN();
    for (uint64_t point = 1; point <= points; point++)
        EXPECT_EQ(TRAPS, sync_file_finish(export_point(CLIENT, self->timeline, point)));
}

TEST_F(travel, from_a_point_that_ends_before_an_earlier_one)
{
    struct queue other = queue_create(CLIENT, DRM_VTPU_QUEUE_FENCED);
    SUBMIT(SUCCEEDS, self->timeline, 1);
    submit_to(RIG, &other, TRAPS, (struct drm_vtpu_sync){self->timeline, .point = 2}, false);
    finish(&other, submit(&other, PROGRAMS.halt, 0));
    SUBMIT(SUCCEEDS, self->timeline, 3);

    int fence = export_point(CLIENT, self->timeline, 2);
    EXPECT_EQ(variant->ended ? TRAPS : 0, sync_file_status(fence));
    LET_JOBS_RUN();
    EXPECT_EQ(TRAPS, status_of(fence));
}

TEST_F(travel, through_timelines_sync_files_and_another_file)
{
    struct client other = client_open(chip_count() - 1);
    uint32_t binary = syncobj_create(CLIENT), shared;
    int fd;
    SUBMIT(TRAPS, binary, 0);

    uint32_t timeline = transfer(CLIENT, transfer(CLIENT, binary, 0, 7), 7, 1ULL << 40);
    SUBMIT(SUCCEEDS, timeline, 1ULL << 41);
    ASSERT_EQ(0, drmSyncobjHandleToFD(CLIENT->fd, timeline, &fd));
    ASSERT_EQ(0, drmSyncobjFDToHandle(other.fd, fd, &shared));
    uint32_t imported = syncobj_import(CLIENT, export_point(&other, shared, 1ULL << 40));
    int fence = export_point(CLIENT, transfer(CLIENT, imported, 0, 3), 3);
    LET_JOBS_RUN();
    EXPECT_EQ(TRAPS, status_of(fence));
}

TEST_F(travel, through_a_long_string_of_timelines)
{
    uint32_t binary = syncobj_create(CLIENT);
    SUBMIT(TRAPS, binary, 0);
    int fence = syncobj_export(CLIENT, binary);

    // A merge takes a pending fence out of its timeline, so that the next one waits for it alone.
    for (unsigned i = 0; i < 500; i++) {
        int linked = syncobj_export(CLIENT, transfer(CLIENT, syncobj_import(CLIENT, fence), 0, 1));
        close(fence);
        fence = variant->ended ? dup(linked) : merge(linked, linked);
        close(linked);
    }
    LET_JOBS_RUN();
    EXPECT_EQ(TRAPS, status_of(fence));
}

static void signal_point(const struct client *client, uint32_t timeline, uint64_t point)
{
    REQUIRE(drmSyncobjTimelineSignal(client->fd, &timeline, &point, 1) == 0);
}

// Exports points 1, 2 and so on, lets the jobs run, and spells the outcomes: x for a trap.
static const char *outcomes_of(struct rig *rig, uint32_t timeline, unsigned count)
{
    static char text[16];
    int fences[sizeof text];
    for (unsigned i = 0; i < count; i++)
        fences[i] = export_point(&rig->client, timeline, i + 1);
    rig->data.words[0] = 1;
    for (unsigned i = 0; i < count; i++) {
        int status = status_of(fences[i]);
        text[i] = status == TRAPS ? 'x' : status == SUCCEEDS ? '.' : '?';
    }
    text[count] = '\0';
    return text;
}

TEST_F(travel, a_point_that_is_repeated_keeps_any_error)
{
    SUBMIT(SUCCEEDS, self->timeline, 1);
    SUBMIT(TRAPS, self->timeline, 2);
    SUBMIT(SUCCEEDS, self->timeline, 3);
    SUBMIT(SUCCEEDS, self->timeline, 4);
    SUBMIT(TRAPS, self->timeline, 4);
    SUBMIT(TRAPS, self->timeline, 5);
    signal_point(CLIENT, self->timeline, 5);
    signal_point(CLIENT, self->timeline, 0);
    EXPECT_STREQ(".x.xx", outcomes_of(RIG, self->timeline, 5));
}

TEST_F(travel, points_that_come_out_of_order_keep_their_own_outcomes)
{
    SUBMIT(SUCCEEDS, self->timeline, 1);
    SUBMIT(TRAPS, self->timeline, 4);
    SUBMIT(SUCCEEDS, self->timeline, 2);
    SUBMIT(SUCCEEDS, self->timeline, 7);
    SUBMIT(SUCCEEDS, self->timeline, 5);
    SUBMIT(TRAPS, self->timeline, 6);
    EXPECT_STREQ("..xx.x.", outcomes_of(RIG, self->timeline, 7));
    SUBMIT(SUCCEEDS, self->timeline, 8);
    EXPECT_STREQ("..xx.x..", outcomes_of(RIG, self->timeline, 8));
}

TEST_F(travel, copies_of_a_timeline_share_its_past_and_not_its_future)
{
    SUBMIT(TRAPS, self->timeline, 1);
    uint32_t copy = transfer(CLIENT, self->timeline, 0, 0);
    uint32_t imported = syncobj_import(CLIENT, syncobj_export(CLIENT, self->timeline));
    SUBMIT(SUCCEEDS, copy, 2);
    SUBMIT(TRAPS, self->timeline, 2);
    SUBMIT(TRAPS, copy, 4);
    SUBMIT(SUCCEEDS, self->timeline, 4);
    signal_point(CLIENT, imported, 4);
    signal_point(CLIENT, imported, 1);
    uint32_t second_hand = transfer(CLIENT, copy, 0, 0);
    signal_point(CLIENT, second_hand, 5);

    EXPECT_STREQ("x.xx.", outcomes_of(RIG, second_hand, 5));
    EXPECT_STREQ("xx..", outcomes_of(RIG, self->timeline, 4));
    EXPECT_STREQ("x.xx", outcomes_of(RIG, copy, 4));
    EXPECT_STREQ("x...", outcomes_of(RIG, imported, 4));
}

TEST_F(travel, a_timeline_that_is_reset_forgets)
{
    SUBMIT(TRAPS, self->timeline, 1);
    ASSERT_EQ(0, drmSyncobjReset(CLIENT->fd, &self->timeline, 1));
    SUBMIT(SUCCEEDS, self->timeline, 1);
    SUBMIT(SUCCEEDS, self->timeline, 2);
    LET_JOBS_RUN();
    EXPECT_EQ(SUCCEEDS, status_of(export_point(CLIENT, self->timeline, 1)));
}

RIG_FIXTURE(syncobjs)

TEST_F(syncobjs, a_merge_keeps_the_error_of_the_earlier_of_two_pending_jobs)
{
    struct queue queue = queue_create(CLIENT, DRM_VTPU_QUEUE_FENCED);
    struct drm_vtpu_sync first = {syncobj_create(CLIENT)}, second = {syncobj_create(CLIENT)};
    rig_spin_with(RIG, &queue, 0, JOB(.cores = 1));
    submit_to(RIG, &queue, TRAPS, first, false);
    submit_to(RIG, &queue, SUCCEEDS, second, false);

    int both = merge(syncobj_export(CLIENT, first.handle), syncobj_export(CLIENT, second.handle));
    int onward = export_point(CLIENT, transfer(CLIENT, syncobj_import(CLIENT, both), 0, 1), 1);
    LET_JOBS_RUN();
    EXPECT_EQ(TRAPS, status_of(both));
    EXPECT_EQ(TRAPS, status_of(onward));
}

TEST_F(syncobjs, refusals_change_nothing)
{
    uint32_t handles[] = {syncobj_create(CLIENT), 1000}, empty = syncobj_create(CLIENT);
    uint64_t points[] = {5, 6}, reached = 0;
#define SIGNAL(...)                                         \
    client_ioctl(CLIENT, DRM_IOCTL_SYNCOBJ_TIMELINE_SIGNAL, \
                 &(struct drm_syncobj_timeline_array){__VA_ARGS__})
#define TRANSFER(...) \
    client_ioctl(CLIENT, DRM_IOCTL_SYNCOBJ_TRANSFER, &(struct drm_syncobj_transfer){__VA_ARGS__})

    EXPECT_EQ(-ENOENT, SIGNAL((uintptr_t)handles, (uintptr_t)points, 2));
    EXPECT_EQ(-EINVAL, SIGNAL((uintptr_t)handles, (uintptr_t)points, 0));
    EXPECT_EQ(-EINVAL, SIGNAL((uintptr_t)handles, (uintptr_t)points, 1, .flags = 1));
    EXPECT_EQ(-EFAULT, SIGNAL(BAD_POINTER, (uintptr_t)points, 1));
    EXPECT_EQ(-EFAULT, SIGNAL((uintptr_t)handles, BAD_POINTER, 1));
    EXPECT_EQ(-EINVAL, SIGNAL((uintptr_t)handles, (uintptr_t)points, 65537));
    EXPECT_EQ(-EINVAL, try_syncobj_wait(CLIENT, handles[0], 0, 0));

    ASSERT_EQ(0, SIGNAL((uintptr_t)handles, (uintptr_t)points, 1));
    ASSERT_EQ(0, drmSyncobjQuery(CLIENT->fd, handles, &reached, 1));
    EXPECT_EQ(5, reached);

    EXPECT_EQ(-ENOENT, TRANSFER(1000, empty, .dst_point = 1));
    EXPECT_EQ(-ENOENT, TRANSFER(handles[0], 1000, .dst_point = 1));
    EXPECT_EQ(-EINVAL, TRANSFER(handles[0], empty, .src_point = 6));
    EXPECT_EQ(-EINVAL, TRANSFER(handles[0], empty, .pad = 1));
    EXPECT_EQ(-EINVAL, TRANSFER(empty, handles[0], .dst_point = 6));
    EXPECT_EQ(-EFAULT, client_ioctl(CLIENT, DRM_IOCTL_SYNCOBJ_TRANSFER, (void *)BAD_POINTER));
    EXPECT_EQ(-EINVAL, try_syncobj_wait(CLIENT, empty, 0, 0));
}

// Transfers a pending fence until that is refused, in a file that it then closes.
static void transfer_as_user(uid_t user, int sync_file, unsigned allowed)
{
    become_user(user);
    struct client client = client_open(0);
    uint32_t from = syncobj_import(&client, sync_file), to = syncobj_create(&client);
    unsigned count = 0;
    while (count <= allowed && drmSyncobjTransfer(client.fd, to, 1, from, 0, 0) == 0) {
        REQUIRE(drmSyncobjReset(client.fd, &to, 1) == 0);
        count++;
    }
    struct drm_vtpu_refusal refusal = last_refusal(&client);
    REQUIRE(count == allowed && errno == EDQUOT);
    REQUIRE(refusal.limit == DRM_VTPU_LIMIT_CHIP_TRANSFERS && refusal.value == 2048);
    REQUIRE(try_syncobj_wait(&client, to, 1, 0) == -EINVAL);

    // A fence that has signalled costs nothing.
    REQUIRE(drmSyncobjSignal(client.fd, &from, 1) == 0);
    transfer(&client, from, 0, 1);
}

static bool user_can_transfer(uid_t user, int sync_file, unsigned allowed)
{
    pid_t child = child_fork();
    if (child == 0) {
        transfer_as_user(user, sync_file, allowed);
        _exit(0);
    }
    return child_succeeds(child);
}

// Ends a spinning job, and waits for one more transfer of its fence, which signals after the rest.
static int finish_transfers(struct rig *rig, unsigned word, int sync_file)
{
    uint32_t last = transfer(&rig->client, syncobj_import(&rig->client, sync_file), 0, 1);
    rig->data.words[word] = 1;
    return sync_file_finish(syncobj_export(&rig->client, last));
}

TEST(pending_transfers_are_rationed_over_all_of_a_users_files)
{
    // The jobs must outlast the transfers on a slow machine too.
    struct rig rig;
    unsigned old = set_parameter("job_time_limit_ms", 600000);
    rig_open(&rig, 0);
    set_parameter("job_time_limit_ms", old);

    int fence = rig_spin_fence(&rig, 0);
    EXPECT_TRUE(user_can_transfer(1001, fence, 1024));
    EXPECT_TRUE(user_can_transfer(1001, fence, 0));
    EXPECT_TRUE(user_can_transfer(1002, fence, 512));
    EXPECT_EQ(SUCCEEDS, finish_transfers(&rig, 0, fence));

    fence = rig_spin_fence(&rig, 8);
    EXPECT_TRUE(user_can_transfer(1001, fence, 1024));
    EXPECT_EQ(SUCCEEDS, finish_transfers(&rig, 8, fence));
}

TEST_HARNESS_MAIN
