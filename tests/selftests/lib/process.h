// SPDX-License-Identifier: MIT
// Children, threads and other users, for tests that need more than one party.
#ifndef SELFTESTS_PROCESS_H
#define SELFTESTS_PROCESS_H

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <sys/types.h>

#include "client.h"

// A child dies with the process that made it. It checks with REQUIRE(), and ends with _exit().
pid_t child_fork(void);
// Waits for a child, and gives whether it exited with 0.
bool child_succeeds(pid_t child);
// Sends a signal, and gives whether the child died of it.
bool child_kill(pid_t child, int signal);

// Makes a child whose job runs for ever on `chip`, with a page of HBM that is full of ones.
// Returns once it runs. If `out_fence` is not NULL, the job is fenced, and that gets its sync_file.
pid_t child_spinning(unsigned chip, int *out_fence);

// Zeroed memory that children share.
void *shared_memory(size_t size);

// Gives up root and all its capabilities, but lets the user open the chips.
void become_user(uid_t user);

// Whether `vtpu run` of a small program fails for that user, with those words in its message.
bool vtpu_run_fails_saying(uid_t user, const char *words);

// Runs one call on a thread of its own.
struct task {
    pthread_t thread;
    int (*function)(void *argument);
    void *argument;
    atomic_int id;
    int result;
    const struct queue *queue; // of a waiter
    uint64_t seqno;
};

void task_start(struct task *task, int (*function)(void *argument), void *argument);
// Starts a thread that waits for a job with no deadline, and returns once it sleeps.
void task_start_waiter(struct task *task, const struct queue *queue, uint64_t seqno);
// Whether the thread comes to sleep, as it does in an ioctl that waits.
bool task_sleeps(const struct task *task);
int task_join(struct task *task);

#endif
