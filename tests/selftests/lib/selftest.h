// SPDX-License-Identifier: MIT
// All that a selftest includes.
#ifndef SELFTESTS_SELFTEST_H
#define SELFTESTS_SELFTEST_H

#include <errno.h>
#include <fcntl.h>
#include <kselftest_harness.h>
#include <poll.h>
#include <signal.h>
#include <sys/mman.h>
#include <unistd.h>
#include <xf86drm.h>

#include "chip.h"
#include "client.h"
#include "code.h"
#include "process.h"

// The harness's 30 s is too little for an emulated debug kernel on a busy host.
#undef TEST_TIMEOUT_DEFAULT
#define TEST_TIMEOUT_DEFAULT 240

// An address in the caller that nothing is mapped at.
#define BAD_POINTER 8
// An address on the chip that no helper binds.
#define UNBOUND (1ULL << 30)

// A fixture with a rig on chip 0. Each test is a process, so nothing needs undoing.
#define RIG_FIXTURE(name)        \
    FIXTURE(name)                \
    {                            \
        struct rig rig;          \
    };                           \
    FIXTURE_SETUP(name)          \
    {                            \
        rig_open(&self->rig, 0); \
    }                            \
    FIXTURE_TEARDOWN(name)       \
    {                            \
    }
#define RIG (&self->rig)
#define CLIENT (&self->rig.client)
#define QUEUE (&self->rig.queue)
#define PROGRAMS (self->rig.programs)
#define DATA (self->rig.data)

#define JOB(...) ((struct drm_vtpu_submit){__VA_ARGS__})

// Expects a call to fail with `errno_`, and the client then to be told that limit and its value.
#define EXPECT_REFUSAL(client, result, errno_, LIMIT, limit_value) \
    do {                                                           \
        EXPECT_EQ(-(errno_), result);                              \
        struct drm_vtpu_refusal refusal_ = last_refusal(client);   \
        EXPECT_EQ(DRM_VTPU_LIMIT_##LIMIT, refusal_.limit);         \
        EXPECT_EQ(errno_, refusal_.error);                         \
        EXPECT_EQ(limit_value, refusal_.value);                    \
    } while (0)

#define NEEDS_CHIPS(count)                                   \
    do {                                                     \
        if (chip_count() < (count))                          \
            SKIP(return, "needs a pod of " #count " chips"); \
    } while (0)

#endif
