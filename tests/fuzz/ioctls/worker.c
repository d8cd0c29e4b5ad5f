// SPDX-License-Identifier: MIT
// A worker's life: it opens its files, runs its lanes, and closes what is left.
#include "worker.h"

#include <fcntl.h>
#include <grp.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "actions.h"
#include "kcov.h"
#include "process.h"

#define FIRST_USER 1000

// libc's own would change every thread.
void worker_set_root(const struct worker *worker, bool root)
{
    REQUIRE(syscall(SYS_setresuid, -1, root ? 0 : FIRST_USER + worker->index, -1) == 0);
}

static bool uses_file(const struct worker *worker, unsigned file)
{
    for (unsigned i = 0; i < worker->input->count; i++) {
        const struct step *step = &worker->input->steps[i];
        if (step->lane / THREADS == worker->index && step->file == file)
            return true;
    }
    return false;
}

// The files start alike in every input, so that a step means much the same in each.
static void open_files(struct caller *caller)
{
    int nothing = open("/dev/null", O_RDWR);
    for (int fd = FIRST_FILE_FD; fd < END_FD; fd++)
        REQUIRE(dup2(nothing, fd) == fd);
    for (unsigned file = 0; file < FILES; file++) {
        caller->choices = caller->file_index = file;
        if (uses_file(caller->worker, file))
            reopen_file(caller);
    }
    kcov_collect(caller->lane);
}

static void follow(struct caller *caller)
{
    worker_set_root(caller->worker, true);
    caller->fail_nth = open("/proc/thread-self/fail-nth", O_WRONLY);
    worker_set_root(caller->worker, false);
    kcov_follow(caller->lane);
}

static void take_steps(struct caller *caller)
{
    const struct input *input = caller->worker->input;
    for (const struct step *step = input->steps; step < input->steps + input->count; step++) {
        if (step->lane != caller->lane)
            continue;
        caller->file_index = step->file;
        caller->choices = step->choices;
        caller->spoils = step->spoils;
        caller->failure = step->failure;
        action_take(step->action, caller);
        kcov_collect(caller->lane);
    }
}

static void *run_lane(void *caller)
{
    follow(caller);
    take_steps(caller);
    return NULL;
}

// KCOV stops before an exit closes anything. Jobs may still be running.
static void close_files(const struct caller *callers)
{
    for (const struct caller *caller = callers; caller < callers + THREADS; caller++) {
        for (unsigned i = 0; i < POOL; i++)
            munmap((void *)caller->mappings[i].pages, caller->mappings[i].size);
    }
    for (int fd = FIRST_FILE_FD; fd < END_FD; fd++) {
        close(fd);
        kcov_collect(callers->lane);
    }
}

void worker_run(unsigned index, struct board *board, const struct input *input)
{
    static struct worker worker;
    worker = (struct worker){
        .index = index,
        .board = board,
        .input = input,
        .scratch = shared_memory(SCRATCH_SIZE + PAGE),
        .code = shared_memory(PAGE),
        .low_page = mmap(NULL, PAGE, PROT_READ | PROT_WRITE,
                         MAP_PRIVATE | MAP_ANONYMOUS | MAP_32BIT, -1, 0),
    };
    REQUIRE(worker.low_page != MAP_FAILED);
    REQUIRE(mprotect(worker.scratch + SCRATCH_SIZE, PAGE, PROT_NONE) == 0);
    calls_load_programs(worker.code);

    // Root stays the saved user, for worker_set_root().
    uid_t user = FIRST_USER + index;
    REQUIRE(setgroups(0, NULL) == 0 && setgid(user) == 0 && setresuid(user, user, 0) == 0);

    struct caller callers[THREADS];
    for (unsigned i = 0; i < THREADS; i++)
        callers[i] = (struct caller){.worker = &worker, .lane = index * THREADS + i};
    follow(&callers[0]);
    open_files(&callers[0]);
    board->unready--;
    while (board->unready)
        sleep_ns(MILLISECOND);

    pthread_t threads[THREADS];
    for (unsigned i = 1; i < THREADS; i++)
        REQUIRE(pthread_create(&threads[i], NULL, run_lane, &callers[i]) == 0);
    take_steps(&callers[0]);
    for (unsigned i = 1; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    close_files(callers);
    _exit(0);
}
