/* SPDX-License-Identifier: MIT */
/* Starts and stops QEMU and the chips' server. */
#include "child.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "options.h"

#define STOP_POLL_MS 10
#define STOP_GRACE_MS 3000

static G_NORETURN void become(const struct child *child, pid_t parent)
{
    /* The kernel sends the signal when we die, unless that has happened already. */
    if (prctl(PR_SET_PDEATHSIG, child->parting_signal) != 0 || getppid() != parent)
        _exit(EXIT_VM_FAILED);
    /* Ctrl-C is meant for the guest's command. */
    setpgid(0, 0);

    dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
    dup2(child->output, STDOUT_FILENO);
    dup2(child->errors, STDERR_FILENO);
    for (int i = 0; i < child->file_count; i++)
        fcntl(child->files[i], F_SETFD, 0);
    execv(child->command[0], child->command);
    perror(child->command[0]);
    _exit(EXIT_VM_FAILED);
}

pid_t child_start(const struct child *child)
{
    pid_t self = getpid(), pid = fork();

    if (pid < 0)
        quit(EXIT_VM_FAILED, "cannot start %s: %s", child->command[0], strerror(errno));
    if (pid == 0)
        become(child, self);
    return pid;
}

int child_stop(pid_t *pid)
{
    int status = 0;

    if (*pid == 0)
        return status;
    /* Asked first, it flushes its files and removes its sockets. */
    kill(*pid, SIGTERM);
    for (int waited = 0; waitpid(*pid, &status, WNOHANG) == 0; waited += STOP_POLL_MS) {
        if (waited >= STOP_GRACE_MS)
            kill(*pid, SIGKILL);
        poll(NULL, 0, STOP_POLL_MS);
    }
    *pid = 0;
    return status;
}

int child_open_channel(int *out_theirs)
{
    int ends[2];

    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        quit(EXIT_VM_FAILED, "cannot make a socket: %s", strerror(errno));
    *out_theirs = ends[1];
    return ends[0];
}
