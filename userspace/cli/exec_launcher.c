// SPDX-License-Identifier: MIT
// The launcher. The hosts are outside its session, so a signal from the terminal reaches them only
// through it, and once. A thread passes signals on, since writing the output may block.
#include "cli/exec_job.h"

#include "cli/messages.h"
#include "support/thread.h"

#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

static const int PASSED_ON[] = {SIGHUP,  SIGINT,  SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2,
                                SIGALRM, SIGXCPU, SIGTSTP, SIGCONT, SIGWINCH};

// The launcher's ends of the pipes.
static struct {
    int signals;
    int inputs[VTPU_MAX_HOSTS];
    size_t input_count;
    struct output_source sources[1 + 2 * VTPU_MAX_HOSTS];
    size_t source_count;
} own;

static sigset_t passed_on;
static atomic_bool was_received[NSIG];

static void *pass_signals_on(void *unused)
{
    for (int number; sigwait(&passed_on, &number) == 0;) {
        was_received[number] = true;
        if (write(own.signals, &(unsigned char){(unsigned char)number}, 1) == 1 &&
            number == SIGTSTP)
            raise(SIGSTOP);
    }
    return NULL;
}

static bool open_pipe(int *out_reading, int *out_writing)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC))
        return false;
    *out_reading = ends[0];
    *out_writing = ends[1];
    return true;
}

static bool open_output(int host, int target, int *out_writing)
{
    struct output_source *source = &own.sources[own.source_count++];
    *source = (struct output_source){.target = target, .host = host};
    return open_pipe(&source->pipe, out_writing);
}

// What is typed goes to the first host alone, as a debugger needs. Other input goes to all.
static bool open_input(const struct job *job, uint32_t place, int *out_reading)
{
    if (job->count > 1 && !isatty(STDIN_FILENO))
        return open_pipe(out_reading, &own.inputs[own.input_count++]);
    *out_reading =
        place ? open("/dev/null", O_RDONLY | O_CLOEXEC) : fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0);
    return *out_reading >= 0;
}

static bool open_pipes(const struct job *job, struct keeper_pipes *pipes)
{
    bool ok = open_pipe(&pipes->signals, &own.signals) &&
              open_output(-1, STDERR_FILENO, &pipes->messages);
    for (uint32_t i = 0; ok && i < job->count; i++) {
        int *streams = pipes->streams[i], host = (int)(job->first + i);
        ok = open_input(job, i, &streams[STDIN_FILENO]) &&
             open_output(host, STDOUT_FILENO, &streams[STDOUT_FILENO]) &&
             open_output(host, STDERR_FILENO, &streams[STDERR_FILENO]);
    }
    return ok || fail("cannot make the hosts' pipes: %s", strerror(errno));
}

static void close_own_ends(void)
{
    close(own.signals);
    for (size_t i = 0; i < own.input_count; i++)
        close(own.inputs[i]);
    for (size_t i = 0; i < own.source_count; i++)
        close(own.sources[i].pipe);
}

static pid_t start_keeper(const struct job *job, const sigset_t *mask)
{
    struct keeper_pipes pipes = {0};
    if (!open_pipes(job, &pipes))
        return -1;
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    pid_t keeper = fork();
    if (!keeper) {
        close_own_ends();
        _exit(keeper_run(job, &pipes, mask));
    }
    if (keeper < 0)
        say("cannot start the hosts: %s", strerror(errno));
    close(pipes.signals);
    close(pipes.messages);
    for (uint32_t i = 0; i < 3 * job->count; i++)
        close(pipes.streams[i / 3][i % 3]);
    return keeper;
}

// A shell stops a script at Ctrl-C only if the command has died of that signal.
static void end_as_hosts_did(int status)
{
    int number = status - 128;
    sigset_t only;
    if (number <= 0 || number >= NSIG || !was_received[number] || number == SIGQUIT)
        return;
    sigemptyset(&only);
    sigaddset(&only, number);
    raise(number);
    pthread_sigmask(SIG_UNBLOCK, &only, NULL);
}

static int follow_keeper(pid_t keeper)
{
    static struct worker signals;
    int status = 0;
    bool has_started = succeeded(worker_start(&signals, pass_signals_on, NULL)) &&
                       (!own.input_count || input_start(own.inputs, own.input_count));
    if (!has_started)
        kill(keeper, SIGKILL);
    bool is_whole = output_pass_on(own.sources, own.source_count);
    waitpid(keeper, &status, 0);
    if (!WIFEXITED(status)) {
        // A child in this session is none of the hosts': a shell started it, and then became this.
        descendants_kill(true);
        say("the process that kept the hosts was killed, and they with it");
        return EXIT_FAILURE;
    }
    return WEXITSTATUS(status) ?: !is_whole;
}

int launcher_run(const struct job *job)
{
    sigset_t all, before;
    sigemptyset(&passed_on);
    for (size_t i = 0; i < sizeof(PASSED_ON) / sizeof(*PASSED_ON); i++) {
        struct sigaction action;
        // One that is ignored, as under nohup, stays ignored by all.
        if (sigaction(PASSED_ON[i], NULL, &action) == 0 && action.sa_handler != SIG_IGN)
            sigaddset(&passed_on, PASSED_ON[i]);
    }
    signal(SIGCHLD, SIG_DFL);
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, &before);

    pid_t keeper = start_keeper(job, &before);
    int status = keeper < 0 ? EXIT_FAILURE : follow_keeper(keeper);
    job_remove_folders(job);
    end_as_hosts_did(status);
    return status;
}
