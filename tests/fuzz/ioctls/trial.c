// SPDX-License-Identifier: MIT
#include "trial.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/pidfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "code.h"
#include "failing.h"
#include "process.h"

#define CANARY 0x600dca9a9600dULL
#define HANG_MS (6 * PATIENCE / MILLISECOND)

static struct board *board;
static int kernel_log;
static bool can_fail;

static struct bystander {
    struct rig rig;
    struct buffer canary;
    uint64_t hbm_used;
    uint64_t job; // waits for its host while the workers run
} bystanders[CHIPS];

static void bystanders_open(void)
{
    for (unsigned chip = 0; chip < CHIPS; chip++) {
        struct bystander *bystander = &bystanders[chip];
        rig_open(&bystander->rig, chip);
        bystander->canary = buffer_create(&bystander->rig.client, PAGE, 0);
        bystander->canary.words[0] = CANARY;
        bystander->hbm_used = client_usage(&bystander->rig.client).client_hbm_used;
    }
}

static void bystanders_close(void)
{
    for (struct bystander *bystander = bystanders; bystander < bystanders + CHIPS; bystander++) {
        munmap(bystander->canary.data, PAGE);
        rig_close(&bystander->rig);
    }
}

static void check_bystander(struct bystander *bystander)
{
    struct rig *rig = &bystander->rig;
    uint64_t call = await_call(&rig->queue, bystander->job);
    REQUIRE(CALL(&rig->client, ANSWER, answer, rig->queue.id, .call = call, .value = call) == 0);
    REQUIRE(finish(&rig->queue, bystander->job).reason == DRM_VTPU_END_DONE);
    REQUIRE(rig->data.words[0] == call);
    REQUIRE(rig_peek(rig, bystander->canary.address) == CANARY);
}

static bool all_is_given_back(unsigned chip)
{
    return strcmp(read_text(board->paths[chip].sysfs, "clients"), "1") == 0 &&
           client_usage(&bystanders[chip].rig.client).hbm_used == bystanders[chip].hbm_used;
}

// vtpu-vm shows the report and fails in the end. This only tells which input drew it.
static bool kernel_has_complained(void)
{
    static const char *const starts[] = {
        ";------------[ cut here ]", ";BUG:", ";INFO: t", ";UBSAN:", ";WARNING:",
    };
    char record[8192];
    for (ssize_t size;
         (size = read(kernel_log, record, sizeof record - 1)) > 0 || errno == EPIPE;) {
        record[size > 0 ? size : 0] = '\0';
        for (size_t i = 0; i < sizeof starts / sizeof *starts; i++) {
            if (strstr(record, starts[i]))
                return true;
        }
    }
    return false;
}

static void await_worker(pid_t worker)
{
    struct pollfd end = {.fd = pidfd_open(worker, 0), .events = POLLIN};
    bool ended_in_time = poll(&end, 1, HANG_MS) == 1;
    REQUIRE(ended_in_time);
    close(end.fd);
}

static void judge_worker(pid_t worker)
{
    int status;
    REQUIRE(waitpid(worker, &status, 0) == worker);
    if (status != 0 && !(board->killed && WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL)) {
        printf("# a worker ended with wait status %#x\n", status);
        exit(1);
    }
}

static void run_workers(const struct input *input)
{
    bool needed[WORKERS] = {0};
    for (unsigned i = 0; i < input->count; i++)
        needed[input->steps[i].lane / THREADS] = true;

    // The main program counts too, so that no worker starts before it can find the others.
    board->unready = 1;
    board->disturbed = board->killed = false;
    for (unsigned i = 0; i < WORKERS; i++) {
        board->unready += needed[i];
        pid_t worker = needed[i] ? child_fork() : -1;
        if (worker == 0) {
            // Whoever holds a bystander's file may close its system.
            for (unsigned chip = 0; chip < CHIPS; chip++)
                close(bystanders[chip].rig.client.fd);
            worker_run(i, board, input);
        }
        board->pids[i] = worker;
    }
    board->unready--;

    // None is reaped while another may yet use its id.
    for (unsigned i = 0; i < WORKERS; i++) {
        if (needed[i])
            await_worker(board->pids[i]);
    }
    for (unsigned i = 0; i < WORKERS; i++) {
        if (needed[i])
            judge_worker(board->pids[i]);
    }
}

void trial_run(const struct input *input)
{
    for (struct bystander *bystander = bystanders; bystander < bystanders + CHIPS; bystander++) {
        struct rig *rig = &bystander->rig;
        bystander->job = submit(&rig->queue, rig->programs.call, rig->data.address);
    }
    foreign_timeline_open();
    run_workers(input);
    foreign_timeline_close();

    if (board->disturbed) {
        bystanders_close();
        root_repair(board);
        bystanders_open();
    }
    for (unsigned chip = 0; chip < CHIPS; chip++) {
        if (board->disturbed)
            REQUIRE(rig_works(&bystanders[chip].rig, NULL));
        else
            check_bystander(&bystanders[chip]);
        REQUIRE(EVENTUALLY(all_is_given_back(chip)));
    }
    REQUIRE(!kernel_has_complained());
}

struct board *trials_begin(void)
{
    REQUIRE(chip_count() >= CHIPS);
    kernel_log = open("/dev/kmsg", O_RDONLY | O_NONBLOCK);
    REQUIRE(kernel_log >= 0 && lseek(kernel_log, 0, SEEK_END) == 0);
    can_fail = failing_begin();
    write_text("/sys/module/suspend/parameters", "pm_test_delay", "0");
    write_text("/sys/power", "pm_test", "platform");

    board = shared_memory(sizeof *board);
    root_repair(board);
    bystanders_open();
    return board;
}

void trials_end(void)
{
    bystanders_close();
    write_text("/sys/power", "pm_test", "none");
    write_text("/sys/kernel/tracing", "events/vtpu/enable", "0");
    if (can_fail)
        failing_end();
}
