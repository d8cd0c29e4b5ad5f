// SPDX-License-Identifier: MIT
#include "process.h"

#include <grp.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/pidfd.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "chip.h"
#include "code.h"

pid_t child_fork(void)
{
    fflush(stdout);
    pid_t child = fork();
    REQUIRE(child >= 0);
    if (child == 0)
        REQUIRE(prctl(PR_SET_PDEATHSIG, SIGKILL) == 0);
    return child;
}

static int child_status(pid_t child)
{
    int status;
    REQUIRE(waitpid(child, &status, 0) == child);
    return status;
}

bool child_succeeds(pid_t child)
{
    return child_status(child) == 0;
}

bool child_kill(pid_t child, int signal)
{
    REQUIRE(kill(child, signal) == 0);
    int status = child_status(child);
    return WIFSIGNALED(status) && WTERMSIG(status) == signal;
}

pid_t child_spinning(unsigned chip, int *out_fence)
{
    volatile int *fence = shared_memory(sizeof *fence);
    pid_t child = child_fork();
    if (child == 0) {
        struct rig rig;
        rig_open(&rig, chip);
        memset(buffer_create(&rig.client, PAGE, 0).data, 0xff, PAGE);
        if (!out_fence)
            rig_spin(&rig);
        *fence = out_fence ? rig_spin_fence(&rig, 0) : -1;
        for (;;)
            pause();
    }

    REQUIRE(EVENTUALLY(*fence != 0));
    if (out_fence) {
        int pidfd = pidfd_open(child, 0);
        *out_fence = pidfd_getfd(pidfd, *fence, 0);
        REQUIRE(*out_fence >= 0);
        close(pidfd);
    }
    return child;
}

void *shared_memory(size_t size)
{
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    REQUIRE(memory != MAP_FAILED);
    return memory;
}

void become_user(uid_t user)
{
    struct chip_paths paths;
    for (unsigned chip = 0; chip_find(chip, &paths); chip++)
        REQUIRE(chmod(paths.node, 0666) == 0);

    REQUIRE(setgroups(0, NULL) == 0 && setgid(user) == 0 && setuid(user) == 0);
    // A change of user clears this.
    REQUIRE(prctl(PR_SET_PDEATHSIG, SIGKILL) == 0);
}

bool vtpu_run_fails_saying(uid_t user, const char *words)
{
    // The capability lets the user read a checkout in root's home.
    char command[512], said[1024] = "";
    snprintf(command, sizeof command,
             "echo 'func.func @main() -> tensor<f32> {"
             "%%0 = stablehlo.constant dense<1.0> : tensor<f32> return %%0 : tensor<f32> }' | "
             "setpriv --reuid=%u --inh-caps=+dac_override --ambient-caps=+dac_override "
             "vtpu run /dev/stdin 2>&1",
             user);

    // NOLINTNEXTLINE(cert-env33-c): the command is the test's own.
    FILE *run = popen(command, "r");
    REQUIRE(run && fread(said, 1, sizeof said - 1, run) > 0);
    printf("# %s", said);
    return pclose(run) != 0 && strstr(said, words);
}

static void *task_main(void *argument)
{
    struct task *task = argument;
    task->id = gettid();
    task->result = task->function(task->argument);
    return NULL;
}

void task_start(struct task *task, int (*function)(void *argument), void *argument)
{
    task->function = function;
    task->argument = argument;
    task->id = 0;
    REQUIRE(pthread_create(&task->thread, NULL, task_main, task) == 0);
    REQUIRE(EVENTUALLY(task->id != 0));
}

static int wait_for_ever(void *argument)
{
    const struct task *task = argument;
    return CALL(task->queue->client, WAIT, wait, task->queue->id, 0, task->seqno, DRM_VTPU_FOREVER);
}

void task_start_waiter(struct task *task, const struct queue *queue, uint64_t seqno)
{
    task->queue = queue;
    task->seqno = seqno;
    task_start(task, wait_for_ever, task);
    REQUIRE(task_sleeps(task));
}

static bool is_sleeping(const char *directory)
{
    const char *status = try_read_text(directory, "status");
    return status && strstr(status, "State:\tS");
}

bool task_sleeps(const struct task *task)
{
    char directory[32];
    snprintf(directory, sizeof directory, "/proc/self/task/%d", task->id);
    return EVENTUALLY(is_sleeping(directory));
}

int task_join(struct task *task)
{
    REQUIRE(pthread_join(task->thread, NULL) == 0);
    return task->result;
}
