// SPDX-License-Identifier: MIT
// A guest that was booted with swiotlb=force, where the chip would see a copy of a host buffer.
#include <linux/udmabuf.h>
#include <sys/ioctl.h>

#include "selftest.h"

TEST(host_memory_is_refused_by_name)
{
    struct client client = client_open(0);
    const uint64_t sizes[] = {PAGE, 128 * MIB};
    for (size_t i = 0; i < ARRAY_SIZE(sizes); i++) {
        EXPECT_REFUSAL(&client, CALL(&client, BO_CREATE, bo_create, sizes[i], DRM_VTPU_BO_HOST),
                       EOPNOTSUPP, BOUNCED_DMA, 0);
        EXPECT_EQ(-EOPNOTSUPP, CALL(&client, BO_FROM_USER, bo_from_user,
                                    (uintptr_t)shared_memory(sizes[i]), sizes[i]));
    }
}

TEST(another_devices_memory_is_refused)
{
    int memory = memfd_create("page", MFD_ALLOW_SEALING), device = open("/dev/udmabuf", O_RDWR);
    ASSERT_EQ(0, ftruncate(memory, PAGE));
    ASSERT_EQ(0, fcntl(memory, F_ADD_SEALS, F_SEAL_SHRINK));
    int dma_buf = ioctl(device, UDMABUF_CREATE, &(struct udmabuf_create){memory, .size = PAGE});
    ASSERT_GE(dma_buf, 0);

    struct client client = client_open(0);
    uint32_t handle;
    EXPECT_EQ(-EOPNOTSUPP, try_bo_import(&client, dma_buf, &handle));
}

TEST(a_job_in_hbm_runs)
{
    struct client client = client_open(0);
    struct queue queue = queue_create(&client, DRM_VTPU_QUEUE_LONG_RUNNING);
    struct code code = {.buffer = buffer_create(&client, PAGE, 0)};
    struct buffer data = buffer_create(&client, PAGE, 0);
    emit_store(&code, IMM(7), ARGUMENT, 0);
    EMIT(&code, HALT);

    EXPECT_EQ(DRM_VTPU_END_DONE, run(&queue, code.buffer.address, data.address).reason);
    EXPECT_EQ(7, data.words[0]);
}

TEST(the_library_names_the_cause)
{
    EXPECT_TRUE(vtpu_run_fails_saying(0, "swiotlb"));
}

TEST_HARNESS_MAIN
