// SPDX-License-Identifier: MIT
// What one user's matmul costs while another hogs each of the chip's fixed resources in turn.
// Neither user has any privilege. Each round makes the hog anew, so that the sides can take turns.
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "chip.h"
#include "code.h"
#include "harness.h"
#include "process.h"
#include "victim.h"

#define HOG_USER 1001
#define ROUNDS 3
#define TARGET 3
#define FAR_ADDRESS (1ULL << 36) // beyond what the helpers bind
#define SCATTERED_PAGES 2048

struct hog {
    const char *name;
    // Takes all that the driver allows.
    void (*take)(void);
    // If not NULL, is then called over and over.
    void (*repeat)(void);
};

static void take_contexts(void)
{
    struct chip_paths paths = chip_paths(0);
    while (open(paths.node, O_RDWR) >= 0)
        continue;
    REQUIRE(errno == EDQUOT);
}

static void take_queues(void)
{
    struct client client;
    do {
        client = client_open(0);
        while (CALL(&client, QUEUE_CREATE, queue_create, .depth = 1) == 0)
            continue;
    } while (last_refusal(&client).limit == DRM_VTPU_LIMIT_QUEUES);
    REQUIRE(last_refusal(&client).limit == DRM_VTPU_LIMIT_CHIP_QUEUES);
}

// Every page of the buffer is the same page of a file, so each needs a range of its own.
static void take_tlb_ranges(void)
{
    const uint64_t size = SCATTERED_PAGES * PAGE;
    char *pages = shared_memory(size);
    int file = memfd_create("page", 0);
    REQUIRE(ftruncate(file, PAGE) == 0);
    for (char *page = pages; page < pages + size; page += PAGE)
        REQUIRE(mmap(page, PAGE, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, file, 0) == page);

    struct client client = client_open(0);
    struct drm_vtpu_bo_from_user user = {(uintptr_t)pages, size};
    REQUIRE(client_ioctl(&client, DRM_IOCTL_VTPU_BO_FROM_USER, &user) == 0);
    for (uint64_t at = FAR_ADDRESS; CALL(&client, BIND, bind, at, 0, size, user.handle) == 0;)
        at += size;
    REQUIRE(last_refusal(&client).limit == DRM_VTPU_LIMIT_CHIP_TLB_RANGES);
}

// Queue after queue writes to each 2 MiB of its VMEM.
static void take_vmem(void)
{
    for (;;) {
        struct rig rig;
        rig_open(&rig, 0);
        uint64_t fill = code_here(&rig.programs.code);
        for (uint32_t at = 0; at < VTPU_ISA_VMEM_SIZE; at += 2 * MIB)
            EMIT(&rig.programs.code, STORE, IMM(1), IMM(VTPU_ISA_U64), IMM(VTPU_SPACE_VMEM),
                 IMM(at), IMM(0));
        EMIT(&rig.programs.code, HALT);

        for (uint32_t i = 1; i < rig.client.limits.queues; i++) {
            struct queue queue = queue_create(&rig.client, DRM_VTPU_QUEUE_LONG_RUNNING);
            struct drm_vtpu_job_end end = run(&queue, fill, 0);
            if (end.reason != DRM_VTPU_END_DONE) {
                REQUIRE(end.reason == DRM_VTPU_END_FAULT && end.code == VTPU_FAULT_NO_VMEM);
                return;
            }
        }
    }
}

// The largest product that one instruction may be, so a core is as slow to yield as it can be.
static uint64_t emit_endless_matmul(struct code *code)
{
    enum {
        M = 256,
        N = 512,
        K = VTPU_ISA_MAX_PRODUCTS / (M * N),
        F32 = 4,
        A = M * N * F32,
        B = A + M * K * F32
    };
    uint64_t start = code_here(code);
    EMIT(code, MATMUL, IMM(VTPU_ISA_F32), IMM(1), IMM(M), IMM(N), IMM(K), IMM(0), IMM(N * F32),
         IMM(A), IMM(K * F32), IMM(B), IMM(K * VTPU_ISA_PANEL * F32));
    EMIT(code, JUMP, code_offset(code, start));
    return start;
}

static uint64_t emit_endless_loop(struct code *code)
{
    uint64_t start = code_here(code);
    EMIT(code, JUMP, code_offset(code, start));
    return start;
}

// The jobs wait behind a host call until all are there, or they would slow the making of the rest.
static void take_cores_with(uint64_t (*emit)(struct code *code), unsigned files, unsigned queues)
{
    struct rig *rigs = calloc(files, sizeof *rigs);
    REQUIRE(rigs);
    for (struct rig *rig = rigs; rig < rigs + files; rig++) {
        rig_open(rig, 0);
        struct drm_vtpu_job_id gate = {
            rig->queue.id, .seqno = submit(&rig->queue, rig->programs.call, rig->data.address)};
        struct drm_vtpu_submit job = {.code = emit(&rig->programs.code),
                                      .cores = rig->client.chip.cores,
                                      .waits = ARRAY(&gate, 1)};
        for (unsigned i = 0; i < queues; i++) {
            struct queue queue = queue_create(&rig->client, DRM_VTPU_QUEUE_LONG_RUNNING);
            submit_with(&queue, job);
        }
    }
    for (struct rig *rig = rigs; rig < rigs + files; rig++)
        REQUIRE(try_abort(&rig->queue, 1) == 0);
    free(rigs);
}

// With the gates, these two take 504 and 510 of the 511 queues that a user may have.
static void take_cores_by_queues(void)
{
    take_cores_with(emit_endless_loop, 8, 62);
}

static void take_cores_by_files(void)
{
    take_cores_with(emit_endless_loop, 255, 1);
}

// These are few enough for their VMEM to fit in the hog's ration.
static void take_cores_by_matmuls(void)
{
    take_cores_with(emit_endless_matmul, 4, 8);
}

static struct rig churner;

static void open_churner(void)
{
    rig_open(&churner, 0);
}

// Freeing HBM clears it, which is the longest command that there is.
static void clear_hbm(void)
{
    bo_close(&churner.client, bo_create(&churner.client, churner.client.chip.hbm_size / 2, 0));
}

// Each fault has the chip dumped, and closes and opens a system.
static void fault(void)
{
    REQUIRE(run(&churner.queue, FAR_ADDRESS, 0).reason == DRM_VTPU_END_FAULT);
    REQUIRE(try_system_init(&churner.client) == 0);
}

static const struct hog hogs[] = {
    {"contexts", take_contexts},
    {"queues", take_queues},
    {"TLB ranges", take_tlb_ranges},
    {"VMEM", take_vmem},
    {"the cores, with all its queues", take_cores_by_queues},
    {"the cores, with all its files", take_cores_by_files},
    {"the cores, with the longest instructions", take_cores_by_matmuls},
    {"the command ring", open_churner, clear_hbm},
    {"the crash dump", open_churner, fault},
};

static pid_t hog_start(const struct hog *hog)
{
    int sated[2];
    REQUIRE(pipe(sated) == 0);
    pid_t child = child_fork();
    if (child == 0) {
        become_user(HOG_USER);
        hog->take();
        REQUIRE(write(sated[1], "", 1) == 1);
        for (;;)
            hog->repeat ? hog->repeat() : (void)pause();
    }
    close(sated[1]);
    REQUIRE(read(sated[0], &(char){0}, 1) == 1);
    close(sated[0]);
    return child;
}

static double time_alone(void *unused)
{
    return victim_time_matmul();
}

static double time_beside(void *state)
{
    const struct hog *hog = state;
    pid_t child = hog_start(hog);
    uint64_t faults = chip_counter(0, "faults");
    double seconds = victim_time_matmul();
    // The figure would flatter if the hog's jobs had failed, or it had died by itself.
    REQUIRE(hog->repeat || chip_counter(0, "faults") == faults);
    REQUIRE(child_kill(child, SIGKILL));
    REQUIRE(EVENTUALLY(chip_counter(0, "clients") == 0));
    return seconds;
}

// An argument chooses the hogs that have it in their names.
int main(int argc, char **argv)
{
    victim_compile();
    for (size_t i = 0; i < sizeof hogs / sizeof *hogs; i++) {
        if (argc > 1 && !strstr(hogs[i].name, argv[1]))
            continue;
        char name[96];
        snprintf(name, sizeof name, "a matmul while another user hogs %s", hogs[i].name);
        if (!bench_run(&(struct bench_case){name,
                                            {"beside the hog", time_beside, NULL, (void *)&hogs[i]},
                                            {"alone", time_alone},
                                            .rounds = ROUNDS,
                                            .max_time_ratio = TARGET},
                       NULL))
            return EXIT_FAILURE;
    }
    return EXIT_SUCCESS;
}
