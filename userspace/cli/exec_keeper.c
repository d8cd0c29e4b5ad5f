// SPDX-License-Identifier: MIT
// The keeper. Each host leads a process group, which gets its signals as it would from a terminal.
// The keeper adopts every orphan below it, so it finds even those that have left their sessions.
#include "cli/exec_job.h"

#include "cli/messages.h"
#include "support/folder_store.h"
#include "support/thread.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    LAST_CALL_SECONDS = 3, // from a SIGTERM of the keeper's own to the SIGKILL
    LOOK_EVERY_MS = 100,
};

#define NEVER INT64_MAX

struct keeper {
    const struct job *job;
    int signals, children; // to poll
    pid_t groups[VTPU_MAX_HOSTS];
    bool has_ended[VTPU_MAX_HOSTS];
    uint32_t running;
    int status;          // of the first host to fail
    bool was_terminated; // The hosts have had their SIGTERM.
    bool has_lost_launcher;
    int64_t deadline; // for that SIGTERM, or after it for the SIGKILL
};

static int64_t in_seconds(uint32_t seconds)
{
    return time_after(NS_PER_MS * 1000 * seconds);
}

// ---- Starting a host ----

static _Noreturn void become_host(const struct job *job, uint32_t place, const int streams[3],
                                  const sigset_t *mask)
{
    char index[16];
    snprintf(index, sizeof(index), "%u", job->first + place);
    setpgid(0, 0);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    for (int fd = 0; fd < 3; fd++)
        dup2(streams[fd], fd);
    sigprocmask(SIG_SETMASK, mask, NULL);
    // Programs for real slices read the second.
    if (!setenv(setting_rows[SETTING_HOST_INDEX].variable, index, 1) &&
        !setenv("TPU_WORKER_ID", index, 1))
        execvp(job->command[0], job->command);
    say("cannot run %s: %s", job->command[0], strerror(errno));
    _exit(EXIT_FAILURE);
}

static bool start_hosts(struct keeper *keeper, const struct keeper_pipes *pipes,
                        const sigset_t *mask)
{
    for (uint32_t i = 0; i < keeper->job->count; i++) {
        pid_t host = keeper->groups[i] = fork();
        if (!host)
            become_host(keeper->job, i, pipes->streams[i], mask);
        if (host < 0)
            return fail("cannot start host %u: %s", keeper->job->first + i, strerror(errno));
        setpgid(host, host);
        keeper->running++;
        for (int fd = 0; fd < 3; fd++)
            close(pipes->streams[i][fd]);
    }
    return true;
}

// ---- Ending processes ----

static pid_t parent_of(const char *process)
{
    char text[512] = "";
    snprintf(text, sizeof(text), "/proc/%s/stat", process);
    int fd = open(text, O_RDONLY | O_CLOEXEC);
    ssize_t length = fd < 0 ? 0 : read(fd, text, sizeof(text) - 1);
    if (fd >= 0)
        close(fd);
    // "PID (NAME) S PARENT", where the name may have any bytes
    const char *name_end = length > 0 ? memrchr(text, ')', (size_t)length) : NULL;
    return name_end ? (pid_t)strtol(name_end + 4, NULL, 10) : 0;
}

// A child keeps its number until it is waited for, so this can strike no other process.
static unsigned signal_children(int number, bool spares_own_session)
{
    DIR *processes = opendir("/proc");
    unsigned count = 0;
    for (struct dirent *each; processes && (each = readdir(processes));) {
        pid_t process = (pid_t)strtol(each->d_name, NULL, 10);
        if (process > 0 && parent_of(each->d_name) == getpid() &&
            !(spares_own_session && getsid(process) == getsid(0)))
            count += kill(process, number) == 0;
    }
    if (processes)
        closedir(processes);
    return count;
}

static void signal_hosts(const struct keeper *keeper, int number)
{
    for (uint32_t i = 0; i < keeper->job->count; i++)
        if (!keeper->has_ended[i] && keeper->groups[i] > 0)
            kill(-keeper->groups[i], number);
}

void descendants_kill(bool spares_own_session)
{
    while (signal_children(SIGKILL, spares_own_session) && wait(NULL) > 0)
        while (waitpid(-1, NULL, WNOHANG) > 0)
            continue;
}

// ---- Following the hosts ----

static void note_end(struct keeper *keeper, uint32_t place, int status)
{
    uint32_t host = keeper->job->first + place;
    char others[80] = "";
    keeper->has_ended[place] = true;
    keeper->running--;
    if (*keeper->job->folder)
        folder_store_note_end(keeper->job->folder, host);
    if (!status)
        return;
    if (keeper->running && keeper->deadline == NEVER) {
        keeper->deadline = in_seconds(keeper->job->grace_seconds);
        snprintf(others, sizeof(others), "; the others have %u s to end",
                 keeper->job->grace_seconds);
    }
    if (WIFEXITED(status))
        say("host %u exited with status %d%s", host, WEXITSTATUS(status), others);
    else if (WTERMSIG(status) != SIGPIPE)
        say("host %u was ended by signal %d (%s)%s", host, WTERMSIG(status),
            strsignal(WTERMSIG(status)), others);
    if (!keeper->status)
        keeper->status = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

// Returns whether any child is left.
static bool reap(struct keeper *keeper)
{
    pid_t child;
    for (int status; (child = waitpid(-1, &status, WNOHANG)) > 0;)
        for (uint32_t i = 0; i < keeper->job->count; i++)
            if (keeper->groups[i] == child && !keeper->has_ended[i])
                note_end(keeper, i, status);
    return child == 0;
}

// JAX takes a SIGTERM as notice of a preemption and runs on, so the notice has a term.
static void take_signal(struct keeper *keeper)
{
    unsigned char number;
    if (read(keeper->signals, &number, 1) != 1) {
        keeper->has_lost_launcher = true;
        return;
    }
    signal_hosts(keeper, number);
    if (number == SIGTERM && !keeper->was_terminated) {
        keeper->was_terminated = true;
        keeper->deadline = in_seconds(keeper->job->grace_seconds);
    }
}

// Sleeps until there may be news. Returns false at the deadline, or without a launcher.
static bool await_news(struct keeper *keeper)
{
    struct pollfd sources[] = {{keeper->signals, POLLIN}, {keeper->children, POLLIN}};
    struct signalfd_siginfo news;
    poll(sources, 2, keeper->deadline == NEVER ? -1 : LOOK_EVERY_MS);
    if (sources[0].revents)
        take_signal(keeper);
    while (read(keeper->children, &news, sizeof(news)) > 0)
        continue;
    return !keeper->has_lost_launcher && time_now() < keeper->deadline;
}

// After a SIGTERM, a host that is a shell has ended at once, and its program may still be saving.
static bool is_any_host_at_work(struct keeper *keeper)
{
    reap(keeper);
    for (uint32_t i = 0; keeper->was_terminated && i < keeper->job->count; i++)
        if (kill(-keeper->groups[i], 0) == 0)
            return true;
    return keeper->running > 0;
}

static void follow_hosts(struct keeper *keeper)
{
    while (is_any_host_at_work(keeper) && await_news(keeper))
        continue;
    if (keeper->has_lost_launcher)
        return;
    for (uint32_t i = 0; i < keeper->job->count; i++)
        if (!keeper->has_ended[i])
            say("host %u has had its %u s, and is being ended", keeper->job->first + i,
                keeper->job->grace_seconds);
    if (keeper->was_terminated && is_any_host_at_work(keeper)) {
        keeper->status = keeper->status ?: 128 + SIGKILL;
        return;
    }
    if (keeper->running)
        signal_hosts(keeper, SIGTERM);
    else
        signal_children(SIGTERM, false);
    keeper->was_terminated = true;
    keeper->deadline = in_seconds(LAST_CALL_SECONDS);
    while (reap(keeper) && await_news(keeper))
        continue;
}

int keeper_run(const struct job *job, const struct keeper_pipes *pipes, const sigset_t *mask)
{
    struct keeper keeper = {job, pipes->signals, .deadline = NEVER};
    sigset_t child;
    sigemptyset(&child);
    sigaddset(&child, SIGCHLD);
    prctl(PR_SET_NAME, "vtpu-keeper"); // so that `killall vtpu` leaves it to clear up
    // A reader of the launcher's output that has stalled must not stall this process.
    fcntl(pipes->messages, F_SETFL, O_NONBLOCK);
    dup2(pipes->messages, STDERR_FILENO);
    keeper.children = signalfd(-1, &child, SFD_CLOEXEC | SFD_NONBLOCK);
    if (keeper.children < 0 || setsid() < 0 || prctl(PR_SET_CHILD_SUBREAPER, 1)) {
        say("cannot start the hosts: %s", strerror(errno));
        return EXIT_FAILURE;
    }
    if (start_hosts(&keeper, pipes, mask))
        follow_hosts(&keeper);
    else
        keeper.status = EXIT_FAILURE;
    signal_hosts(&keeper, SIGKILL);
    descendants_kill(false);
    job_remove_folders(job);
    return keeper.status;
}
