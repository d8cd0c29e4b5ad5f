/* SPDX-License-Identifier: MIT */
/* The processes that vtpu-vm starts, none of which outlives it. */
#ifndef VTPU_VM_CHILD_H
#define VTPU_VM_CHILD_H

#include <sys/types.h>

struct child {
    char **command;
    int output, errors;
    const int *files; /* that it inherits besides */
    int file_count;
    int parting_signal; /* what it gets when vtpu-vm dies, even by SIGKILL */
};

pid_t child_start(const struct child *child);

/* Ends it unless *pid is 0, sets that to 0, and gives the wait status. Safe in a signal handler. */
int child_stop(pid_t *pid);

/* Gives our end of a pair of sockets. */
int child_open_channel(int *out_theirs);

#endif
