// SPDX-License-Identifier: MIT
// A failed job's error, in sync_files that leave or enter a timeline at a point.
#include "selftest.h"

// struct drm_syncobj_handle and its flags, which libdrm's headers may be too old for.
struct handle_at_point {
    uint32_t handle, flags;
    int32_t fd;
    uint32_t pad;
    uint64_t point;
};
#define SYNC_FILE_AT_POINT 3
#define AT_POINT(request) DRM_IOWR(_IOC_NR(request), struct handle_at_point)

#define SUCCEEDS 1
#define TRAPS (-EDOM)

FIXTURE(points)
{
    struct rig rig;
    struct queue fenced;
    uint32_t timeline;
};

// Whether the jobs end before their fences set out, or after they have arrived.
FIXTURE_VARIANT(points)
{
    bool ended;
};

FIXTURE_VARIANT_ADD(points, pending){.ended = false};
FIXTURE_VARIANT_ADD(points, ended){.ended = true};

// Gives a sync_file, or a negative errno.
static int export_at(const struct client *client, uint32_t timeline, uint64_t point)
{
    struct handle_at_point args = {timeline, SYNC_FILE_AT_POINT, .point = point};
    return client_ioctl(client, AT_POINT(DRM_IOCTL_SYNCOBJ_HANDLE_TO_FD), &args) ?: args.fd;
}

static int import_at(const struct client *client, uint32_t timeline, uint64_t point, int sync_file)
{
    struct handle_at_point args = {timeline, SYNC_FILE_AT_POINT, sync_file, .point = point};
    return client_ioctl(client, AT_POINT(DRM_IOCTL_SYNCOBJ_FD_TO_HANDLE), &args);
}

// The timeline's point 1 succeeds, 2 traps, 3 succeeds and 4 traps.
FIXTURE_SETUP(points)
{
    rig_open(RIG, 0);
    self->fenced = queue_create(CLIENT, DRM_VTPU_QUEUE_FENCED);
    self->timeline = syncobj_create(CLIENT);
    if (!variant->ended)
        rig_spin_with(RIG, &self->fenced, 0, JOB(.cores = 1));

    for (uint64_t point = 1; point <= 4; point++) {
        struct drm_vtpu_sync out = {self->timeline, 0, point};
        submit_with(&self->fenced, JOB(.code = point % 2 ? PROGRAMS.halt : PROGRAMS.peek,
                                       .argument = DATA.address, .out_syncs = ARRAY(&out, 1)));
        if (variant->ended)
            REQUIRE(try_syncobj_wait(CLIENT, self->timeline, point, PATIENCE) == 0);
    }

    if (export_at(CLIENT, self->timeline, 4) == -EINVAL)
        SKIP(return, "needs a kernel whose sync_files know timeline points");
}

FIXTURE_TEARDOWN(points)
{
}

#define LET_JOBS_RUN() (DATA.words[0] = 1)

TEST_F(points, an_exported_point_has_its_own_outcome)
{
    int files[5];
    for (uint64_t point = 1; point <= 4; point++)
        ASSERT_LE(0, files[point] = export_at(CLIENT, self->timeline, point));
    LET_JOBS_RUN();
    for (uint64_t point = 1; point <= 4; point++)
        EXPECT_EQ(point % 2 ? SUCCEEDS : TRAPS, sync_file_finish(files[point]));
}

TEST_F(points, an_import_keeps_its_error_and_those_before_it)
{
    // The last is a whole timeline, whose fence is a link itself.
    ASSERT_EQ(0, import_at(CLIENT, self->timeline, 5, export_at(CLIENT, self->timeline, 2)));
    ASSERT_EQ(0, import_at(CLIENT, self->timeline, 6, syncobj_export(CLIENT, self->timeline)));
    ASSERT_EQ(0, import_at(CLIENT, self->timeline, 7, export_at(CLIENT, self->timeline, 1)));
    LET_JOBS_RUN();
    ASSERT_EQ(0, try_syncobj_wait(CLIENT, self->timeline, 7, PATIENCE));

    const int outcomes[] = {[1] = SUCCEEDS, TRAPS, SUCCEEDS, TRAPS, TRAPS, TRAPS, SUCCEEDS};
    for (uint64_t point = 1; point < ARRAY_SIZE(outcomes); point++)
        EXPECT_EQ(outcomes[point], sync_file_finish(export_at(CLIENT, self->timeline, point)));
}

TEST_F(points, refusals)
{
    int file = export_at(CLIENT, self->timeline, 1);
    EXPECT_EQ(-EINVAL, export_at(CLIENT, self->timeline, 5));
    EXPECT_EQ(-ENOENT, export_at(CLIENT, 999, 1));
    EXPECT_EQ(-ENOENT, import_at(CLIENT, 999, 5, file));
    EXPECT_EQ(-EINVAL, import_at(CLIENT, self->timeline, 5, CLIENT->fd));

    const struct handle_at_point bad[] = {
        {self->timeline, 0, file, .point = 1},
        {self->timeline, 2, file, .point = 1},
        {self->timeline, 7, file, .point = 1},
        {self->timeline, SYNC_FILE_AT_POINT, file, .pad = 1, .point = 1},
    };
    for (unsigned i = 0; i < ARRAY_SIZE(bad); i++) {
        struct handle_at_point args = bad[i];
        EXPECT_EQ(-EINVAL, client_ioctl(CLIENT, AT_POINT(DRM_IOCTL_SYNCOBJ_HANDLE_TO_FD), &args));
        EXPECT_EQ(-EINVAL, client_ioctl(CLIENT, AT_POINT(DRM_IOCTL_SYNCOBJ_FD_TO_HANDLE), &args));
    }
}

TEST_HARNESS_MAIN
