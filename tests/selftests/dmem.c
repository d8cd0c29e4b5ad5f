// SPDX-License-Identifier: MIT
// HBM and the dmem cgroup, on kernels that have it.
#include <sys/stat.h>

#include "selftest.h"

#define CGROUPS "/sys/fs/cgroup"
#define CGROUP CGROUPS "/vtpu-dmem"

// Chip 0's line in one of the controller's files.
static uint64_t hbm_in(const char *cgroup, const char *file)
{
    char region[48];
    snprintf(region, sizeof region, "drm/%s/hbm ", chip_paths(0).address);
    const char *line = strstr(read_text(cgroup, file), region);
    REQUIRE(line);
    return strtoull(line + strlen(region), NULL, 10);
}

TEST(hbm_is_charged_to_the_cgroup_of_its_creator)
{
    if (!strstr(read_text(CGROUPS, "cgroup.controllers"), "dmem"))
        SKIP(return, "needs a kernel with CONFIG_CGROUP_DMEM");

    struct client client = client_open(0);
    EXPECT_EQ(client.chip.hbm_size, hbm_in(CGROUPS, "dmem.capacity"));

    char limit[64];
    snprintf(limit, sizeof limit, "drm/%s/hbm %llu", chip_paths(0).address, 8 * MIB);
    write_text(CGROUPS, "cgroup.subtree_control", "+dmem");
    ASSERT_TRUE(mkdir(CGROUP, 0755) == 0 || errno == EEXIST);
    write_text(CGROUP, "dmem.max", limit);
    write_text(CGROUP, "cgroup.procs", "0");

    uint32_t large = bo_create(&client, 6 * MIB, 0), refused;
    bo_create(&client, 4 * MIB, DRM_VTPU_BO_HOST);
    EXPECT_REFUSAL(&client, try_bo_create(&client, 4 * MIB, 0, &refused), EDQUOT, CGROUP_HBM_BYTES,
                   0);
    EXPECT_EQ(6 * MIB, hbm_in(CGROUP, "dmem.current"));
    uint32_t small = bo_create(&client, 2 * MIB, 0);

    // The charge stays where it was made, for as long as the memory does.
    write_text(CGROUPS, "cgroup.procs", "0");
    bo_create(&client, 16 * MIB, 0);
    int dma_buf = bo_export(&client, large);
    bo_close(&client, large);
    bo_close(&client, small);
    EXPECT_EQ(6 * MIB, hbm_in(CGROUP, "dmem.current"));
    close(dma_buf);
    EXPECT_TRUE(EVENTUALLY(hbm_in(CGROUP, "dmem.current") == 0));
    EXPECT_EQ(0, rmdir(CGROUP));
}

TEST_HARNESS_MAIN
