// SPDX-License-Identifier: MIT
// Uses up each thing that a client or a chip has only so many of.
#include "selftest.h"

#define LARGE ((uint64_t)DRM_VTPU_LARGE_PAGE_SIZE)

RIG_FIXTURE(caps)

TEST_F(caps, mappings_are_capped)
{
    unsigned old = set_parameter("client_hbm_limit_mb", 2);
    rig_close(RIG);
    rig_open(RIG, 0);
    set_parameter("client_hbm_limit_mb", old);
    ASSERT_EQ(65536 + 512, CLIENT->limits.mappings);

    // The rig has two.
    uint64_t room = CLIENT->limits.mappings - 2;
    for (uint64_t i = 0; i < room; i++)
        ASSERT_EQ(0, CALL(CLIENT, BIND, bind, UNBOUND + i * PAGE, 0, PAGE, DATA.handle));

    EXPECT_EQ(-EDQUOT, CALL(CLIENT, BIND, bind, UNBOUND - PAGE, 0, PAGE, DATA.handle));
    EXPECT_EQ(DRM_VTPU_LIMIT_MAPPINGS, last_refusal(CLIENT).limit);
    ASSERT_EQ(0, CALL(CLIENT, UNBIND, unbind, UNBOUND, PAGE));
    EXPECT_EQ(0, CALL(CLIENT, BIND, bind, UNBOUND - PAGE, 0, PAGE, DATA.handle));
}

TEST_F(caps, page_tables_are_capped_and_large_pages_need_few)
{
    // Out of step with large pages, each 2 MiB takes a table.
    const uint64_t size = 128 * MIB, base = 1ULL << 40;
    const uint64_t fit = CLIENT->limits.page_table_bytes / PAGE / (size / LARGE);
    uint32_t handle = bo_create(CLIENT, size, 0);
    uint64_t bound = 0;
    int error;
    while (!(error = CALL(CLIENT, BIND, bind, base + PAGE + bound * size, 0, size, handle)) &&
           bound <= fit)
        bound++;
    EXPECT_REFUSAL(CLIENT, error, EDQUOT, PAGE_TABLE_BYTES, CLIENT->limits.page_table_bytes);
    EXPECT_EQ(fit - 1, bound);

    ASSERT_EQ(0, CALL(CLIENT, UNBIND, unbind, base, base));
    for (bound = 0; bound < 2 * fit; bound++)
        ASSERT_EQ(0, CALL(CLIENT, BIND, bind, base + bound * size, 0, size, handle));
}

TEST_F(caps, queues_are_capped)
{
    for (uint32_t i = 1; i < CLIENT->limits.queues; i++)
        ASSERT_EQ(0, CALL(CLIENT, QUEUE_CREATE, queue_create, .type = i % 2, .depth = 1));

    EXPECT_REFUSAL(CLIENT, CALL(CLIENT, QUEUE_CREATE, queue_create, .depth = 1), EDQUOT, QUEUES,
                   64);
    queue_destroy(QUEUE);
    EXPECT_EQ(0, CALL(CLIENT, QUEUE_CREATE, queue_create, .depth = 1));
}

TEST_F(caps, a_chip_that_is_out_of_queues_or_contexts_says_so)
{
    static struct client clients[512];
    unsigned files = 0, queues = 1;
    int error;
    while (files < ARRAY_SIZE(clients) && !(error = try_client_open(&clients[files], 0)))
        files++;
    EXPECT_EQ(-ENOSPC, error);
    ASSERT_EQ(511, files);

    while (!(error = CALL(&clients[queues % files], QUEUE_CREATE, queue_create, .depth = 1)))
        queues++;
    EXPECT_REFUSAL(&clients[queues % files], error, ENOSPC, CHIP_QUEUES, 1023);
    EXPECT_EQ(1023, queues);
    EXPECT_TRUE(rig_works(RIG, NULL));

    client_close(&clients[0]);
    rig_open(RIG, 0);
    EXPECT_TRUE(rig_works(RIG, NULL));
}

TEST_F(caps, every_other_limit_is_named_too)
{
    struct queue fenced = queue_create(CLIENT, DRM_VTPU_QUEUE_FENCED);
    uint64_t hbm = CLIENT->chip.hbm_size;
    EXPECT_EQ(DRM_VTPU_LIMIT_NONE, last_refusal(CLIENT).limit);

    EXPECT_REFUSAL(CLIENT, CALL(CLIENT, QUEUE_CREATE, queue_create, .depth = 512), EDQUOT,
                   QUEUE_DEPTH, 256);
    EXPECT_REFUSAL(CLIENT, try_submit(QUEUE, JOB(.waits.count = 5), NULL), EDQUOT, JOB_WAITS, 4);
    EXPECT_REFUSAL(CLIENT, try_submit(QUEUE, JOB(.in_syncs.count = 65), NULL), EDQUOT, JOB_SYNCS,
                   64);
    EXPECT_REFUSAL(CLIENT, try_submit(&fenced, JOB(.time_limit_ms = 10001), NULL), EDQUOT,
                   TIME_LIMIT_MS, 10000);
    EXPECT_REFUSAL(CLIENT, CALL(CLIENT, SYSTEM_JOIN, system_join, .count = 17), EDQUOT, MEMBERS,
                   16);
    EXPECT_REFUSAL(CLIENT, CALL(CLIENT, BO_CREATE, bo_create, hbm + PAGE), ENOSPC, CHIP_HBM_BYTES,
                   hbm);

    unsigned old = set_parameter("client_hbm_limit_mb", 1);
    struct client small = client_open(0);
    set_parameter("client_hbm_limit_mb", old);
    EXPECT_REFUSAL(&small, CALL(&small, BO_CREATE, bo_create, 2 * MIB), EDQUOT, HBM_BYTES, MIB);
}

TEST_HARNESS_MAIN
