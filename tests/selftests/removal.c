// SPDX-License-Identifier: MIT
// Losing the device or the driver while a chip is in use.
#include <sys/syscall.h>

#include "selftest.h"

// A client in the midst of everything.
struct busy_client {
    struct rig rig;
    struct buffer hbm;
    uint64_t job;
    int fence;
    int dma_buf;
};

static void busy_client_start(struct busy_client *busy)
{
    struct client *client = &busy->rig.client;
    rig_open(&busy->rig, 0);
    busy->hbm = buffer_create(client, 64 * PAGE, 0);
    busy->hbm.words[0] = 1;
    busy->dma_buf = bo_export(client, busy->hbm.handle);
    busy->job = rig_spin(&busy->rig);
    busy->fence = rig_spin_fence(&busy->rig, 8);

    struct drm_vtpu_bo_from_user user = {(uintptr_t)shared_memory(PAGE), PAGE};
    REQUIRE(client_ioctl(client, DRM_IOCTL_VTPU_BO_FROM_USER, &user) == 0);
    buffer_bind(client, user.handle, 0);
}

static bool a_new_client_works(void)
{
    struct rig rig;
    rig_open(&rig, 0);
    bool works = rig_works(&rig, NULL);
    rig_close(&rig);
    return works;
}

FIXTURE(removal){};

FIXTURE_VARIANT(removal)
{
    bool from_the_bus;
};

FIXTURE_VARIANT_ADD(removal, unbind){.from_the_bus = false};
FIXTURE_VARIANT_ADD(removal, pci_remove){.from_the_bus = true};

FIXTURE_SETUP(removal)
{
}

FIXTURE_TEARDOWN(removal)
{
}

static struct chip_paths take_away(bool from_the_bus)
{
    if (!from_the_bus)
        return chip_unbind(0);

    struct chip_paths paths = chip_paths(0);
    write_text(paths.sysfs, "remove", "1");
    return paths;
}

static void bring_back(bool from_the_bus, const struct chip_paths *paths)
{
    if (from_the_bus)
        write_text("/sys/bus/pci", "rescan", "1");
    else
        chip_bind(paths);
}

TEST_F(removal, with_jobs_running_and_memory_mapped)
{
    struct busy_client busy;
    struct task waiter;
    busy_client_start(&busy);
    struct client *client = &busy.rig.client;
    task_start_waiter(&waiter, &busy.rig.queue, busy.job);

    struct chip_paths paths = take_away(variant->from_the_bus);
    uint64_t count = busy.rig.data.words[1];
    EXPECT_EQ(0, task_join(&waiter));
    EXPECT_EQ(DRM_VTPU_END_GONE, finish(&busy.rig.queue, busy.job).reason);
    EXPECT_EQ(-ENODEV, sync_file_status(busy.fence));
    EXPECT_EQ(-ENODEV, try_system_init(client));
    EXPECT_EQ(-ENODEV, CALL(client, BO_CREATE, bo_create, .size = PAGE));

    struct pollfd wanted = {.fd = client->fd, .events = POLLIN};
    struct drm_event event;
    EXPECT_EQ(1, poll(&wanted, 1, 0));
    EXPECT_EQ(POLLIN | POLLHUP, wanted.revents);
    EXPECT_EQ(sizeof event, read(client->fd, &event, sizeof event));
    EXPECT_EQ(-1, read(client->fd, &event, sizeof event));
    EXPECT_EQ(ENODEV, errno);

    // The old mappings raise no signal, and don't reach the HBM of the chip that comes back.
    bring_back(variant->from_the_bus, &paths);
    struct client next = client_open(0);
    struct buffer fresh = buffer_create(&next, busy.hbm.size, 0);
    uint64_t *exported = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_SHARED, busy.dma_buf, 0);
    ASSERT_NE(MAP_FAILED, exported);
    EXPECT_EQ(0, busy.hbm.words[0]);
    busy.hbm.words[0] = exported[1] = 2;
    EXPECT_EQ(0, fresh.words[0] | fresh.words[1]);
    EXPECT_EQ(count, busy.rig.data.words[1]);

    uint32_t handle;
    EXPECT_EQ(-EOPNOTSUPP, try_bo_import(&next, busy.dma_buf, &handle));
    EXPECT_TRUE(a_new_client_works());
}

struct traffic {
    struct chip_paths paths;
    struct rig *rig;
    atomic_uint rounds;
};

static int read_files_until_they_go(void *argument)
{
    struct traffic *traffic = argument;
    char fd[16];
    snprintf(fd, sizeof fd, "%d", traffic->rig->client.fd);
    while (try_read_text(traffic->paths.sysfs, "link0_tx_bytes")) {
        try_read_text(traffic->paths.debugfs, "queues");
        try_read_text("/proc/self/fdinfo", fd);
        traffic->rounds++;
    }
    return 0;
}

static int open_until_it_goes(void *argument)
{
    struct traffic *traffic = argument;
    for (int fd; (fd = open(traffic->paths.node, O_RDWR)) >= 0; traffic->rounds++)
        close(fd);
    return errno == ENOENT || errno == ENXIO ? -ENODEV : -errno;
}

static int allocate_until_it_goes(void *argument)
{
    struct traffic *traffic = argument;
    const struct client *client = &traffic->rig->client;
    for (uint32_t round = 0;; round++, traffic->rounds++) {
        struct drm_vtpu_queue_create queue = {.type = round % 2};
        uint32_t handle;
        int error = try_bo_create(client, 4 * PAGE, round % 2 ? DRM_VTPU_BO_HOST : 0, &handle);
        error = error ? error : CALL(client, BIND, bind, UNBOUND, 0, 4 * PAGE, handle);
        error = error ? error : client_ioctl(client, DRM_IOCTL_VTPU_QUEUE_CREATE, &queue);
        error = error ? error : CALL(client, QUEUE_DESTROY, queue_destroy, queue.queue);
        error = error ? error : CALL(client, UNBIND, unbind, UNBOUND, 4 * PAGE);
        if (error)
            return error;
        drmCloseBufferHandle(client->fd, handle);
    }
}

static int submit_until_it_goes(void *argument)
{
    struct traffic *traffic = argument;
    struct rig *rig = traffic->rig;
    for (;; traffic->rounds++) {
        int error = try_submit(
            &rig->queue, JOB(.code = rig->programs.halt, .deadline_ns = DRM_VTPU_FOREVER), NULL);
        if (error == -ECANCELED)
            error = try_system_init(&rig->client);
        if (error)
            return error;
    }
}

static int wait_until_it_goes(void *argument)
{
    const struct traffic *traffic = argument;
    for (;;) {
        int error = try_wait(&traffic->rig->queue, 0, 0);
        if (error)
            return error;
    }
}

TEST_F(removal, during_reads_and_ioctls)
{
    int (*const jobs[])(void *) = {open_until_it_goes, allocate_until_it_goes, submit_until_it_goes,
                                   wait_until_it_goes};
    for (unsigned round = 0; round < 2; round++) {
        struct rig rig;
        rig_open(&rig, 0);
        struct traffic traffic = {.paths = chip_paths(0), .rig = &rig};
        struct task reader, tasks[ARRAY_SIZE(jobs)];
        task_start(&reader, read_files_until_they_go, &traffic);
        for (size_t i = 0; i < ARRAY_SIZE(jobs); i++)
            task_start(&tasks[i], jobs[i], &traffic);
        EXPECT_TRUE(EVENTUALLY(traffic.rounds > 20 + 50 * round));

        struct chip_paths paths = take_away(variant->from_the_bus);
        task_join(&reader);
        for (size_t i = 0; i < ARRAY_SIZE(jobs); i++)
            EXPECT_EQ(-ENODEV, task_join(&tasks[i]));

        rig_close(&rig);
        bring_back(variant->from_the_bus, &paths);
    }
    EXPECT_TRUE(a_new_client_works());
}

TEST_F(removal, of_a_chip_that_is_dead)
{
    struct busy_client busy;
    busy_client_start(&busy);
    chip_inject(0, "drop-interrupts");
    chip_inject(0, "stop-heartbeat");
    chip_inject(0, "wedge-core 0");

    struct chip_paths paths = take_away(variant->from_the_bus);
    EXPECT_LT(sync_file_status(busy.fence), 0);
    bring_back(variant->from_the_bus, &paths);
    EXPECT_TRUE(a_new_client_works());
}

static int try_unload(void)
{
    return syscall(SYS_delete_module, "vtpu", O_NONBLOCK) == 0 ? 0 : -errno;
}

FIXTURE(module){};

FIXTURE_SETUP(module)
{
}

FIXTURE_TEARDOWN(module)
{
}

TEST_F(module, it_stays_while_it_is_needed_and_then_reloads)
{
    const char *path = getenv("VTPU_MODULE");
    if (!path)
        SKIP(return, "VTPU_MODULE does not name the driver's file");

    int fence;
    pid_t child = child_spinning(0, &fence);
    EXPECT_EQ(-EWOULDBLOCK, try_unload());
    EXPECT_EQ(0, sync_file_status(fence));

    // The fence outlives its process and its device, and needs the module to the last.
    ASSERT_TRUE(child_kill(child, SIGKILL));
    chip_unbind(0);
    EXPECT_EQ(-EWOULDBLOCK, try_unload());
    EXPECT_EQ(-ESHUTDOWN, sync_file_status(fence));
    close(fence);

    ASSERT_TRUE(EVENTUALLY(try_unload() == 0));
    EXPECT_EQ(0, chip_count());
    ASSERT_EQ(0, syscall(SYS_finit_module, open(path, O_RDONLY), "", 0));
    EXPECT_TRUE(a_new_client_works());
}

TEST_HARNESS_MAIN
