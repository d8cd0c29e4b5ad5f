// SPDX-License-Identifier: MIT
// What root does to the chips. A worker's own thread does it, so that it comes at a fixed place
// among that lane's steps, and so that KCOV follows it.
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "actions.h"
#include "worker.h"

#define DRIVER "/sys/bus/pci/drivers/vtpu"
#define TRACING "/sys/kernel/tracing"

static struct chip_paths *paths_of(const struct caller *caller)
{
    return &caller->worker->board->paths[caller->file_index % CHIPS];
}

// It may fail, since the chip may be unbound.
static void disturb(struct caller *caller, const char *directory, const char *name,
                    const char *text)
{
    caller->worker->board->disturbed = true;
    worker_set_root(caller->worker, true);
    try_write_text(directory, name, text);
    worker_set_root(caller->worker, false);
}

static void reset_chip(struct caller *caller)
{
    disturb(caller, paths_of(caller)->debugfs, "reset", "1");
}

static void reset_function(struct caller *caller)
{
    disturb(caller, paths_of(caller)->sysfs, "reset", "1");
}

static void inject_fault(struct caller *caller)
{
    static const char *const faults[] = {"stop-heartbeat", "wedge-core", "drop-interrupts",
                                         "fail-dma",       "cut-link",   "mend-link"};
    char text[32];
    uint32_t argument = below(caller, 3);
    spoil(caller, &argument, sizeof argument);
    snprintf(text, sizeof text, "%s %u", PICK(faults), argument);
    disturb(caller, paths_of(caller)->debugfs, "inject_fault", text);
}

static void unbind_chip(struct caller *caller)
{
    disturb(caller, DRIVER, "unbind", paths_of(caller)->address);
}

// A chip gets another node if a file of the old one is still open.
static bool find_for_users(unsigned chip, struct chip_paths *paths)
{
    struct chip_paths found;
    if (!chip_find(chip, &found))
        return false;
    *paths = found;
    return chmod(found.node, 0666) == 0;
}

static void rebind_chip(struct caller *caller)
{
    unbind_chip(caller);
    disturb(caller, DRIVER, "bind", paths_of(caller)->address);
    worker_set_root(caller->worker, true);
    find_for_users(caller->file_index % CHIPS, paths_of(caller));
    worker_set_root(caller->worker, false);
}

static void close_everybody(struct caller *caller)
{
    caller->worker->board->disturbed = true;
    worker_set_root(caller->worker, true);
    call(caller, DRM_IOCTL_VTPU_SYSTEM_CLOSE,
         &(struct drm_vtpu_system_close){DRM_VTPU_CLOSE_EVERYBODY});
    worker_set_root(caller->worker, false);
}

// No bystander may notice. The main program has set pm_test, so the system wakes by itself.
static void suspend_system(struct caller *caller)
{
    worker_set_root(caller->worker, true);
    try_write_text("/sys/power", "state", "freeze");
    worker_set_root(caller->worker, false);
}

static void observe(struct caller *caller)
{
    static const char *const in_debugfs[] = {"queues", "contexts", "inject_fault"};
    static const char *const in_sysfs[] = {
        "x",
        "y",
        "cores",
        "state",
        "resets",
        "reset_reason",
        "hbm_size",
        "faults",
        "hbm_used",
        "jobs_submitted",
        "jobs_completed",
        "clients",
        "jobs_failed",
        "busy_ns",
        "heartbeat",
        "devcoredump/data",
    };
    worker_set_root(caller->worker, true);
    try_read_text(paths_of(caller)->debugfs, PICK(in_debugfs));
    try_read_text(paths_of(caller)->sysfs, PICK(in_sysfs));
    worker_set_root(caller->worker, false);
}

// Turns the driver's tracepoints on, or prints what they have recorded and turns them off.
static void trace_events(struct caller *caller)
{
    bool on = below(caller, 2);
    worker_set_root(caller->worker, true);
    try_write_text(TRACING, "events/vtpu/enable", on ? "1" : "0");
    if (!on) {
        try_read_text(TRACING, "trace");
        try_write_text(TRACING, "trace", "");
    }
    worker_set_root(caller->worker, false);
}

// Only then does the next fault leave one.
static void discard_dump(struct caller *caller)
{
    worker_set_root(caller->worker, true);
    try_write_text(paths_of(caller)->sysfs, "devcoredump/data", "1");
    worker_set_root(caller->worker, false);
}

const struct action root_actions[] = {
    ACTION(reset_chip, 2),
    ACTION(reset_function, 1),
    ACTION(inject_fault, 2),
    ACTION(unbind_chip, 1),
    ACTION(rebind_chip, 1),
    ACTION(close_everybody, 1),
    ACTION(suspend_system, 1),
    ACTION(observe, 20),
    ACTION(discard_dump, 5),
    ACTION(trace_events, 1),
    {0},
};

void root_repair(struct board *board)
{
    for (unsigned chip = 0; chip < CHIPS; chip++) {
        struct chip_paths *paths = &board->paths[chip];
        if (!find_for_users(chip, paths)) {
            chip_bind(paths);
            REQUIRE(find_for_users(chip, paths));
        }
        write_text(paths->debugfs, "reset", "1");
        // A chip lacks the links of an axis that its pod does not have.
        for (char text[] = "mend-link 0"; text[sizeof text - 2] < '4'; text[sizeof text - 2]++)
            try_write_text(paths->debugfs, "inject_fault", text);
    }
}
