// SPDX-License-Identifier: MIT
// `vtpu exec` with several hosts, each of which is a run of the command. It is two processes:
//
//   the launcher   is what the user started. It passes on input, output and signals.
//   the keeper     starts the hosts, hears of their ends, and lets no process outlive them. It
//                  has a session of its own, so it can do that even after the launcher has been
//                  killed. If the keeper is killed instead, the launcher ends what is left.
//
//   exec_job.c       which hosts to start here, and the settings that they get
//   exec_launcher.c  the launcher
//   exec_keeper.c    the keeper
//   exec_output.c    the hosts' output, in whole lines that name their hosts
//   exec_input.c     a copy of the standard input for each host
#ifndef VTPU_CLI_EXEC_JOB_H
#define VTPU_CLI_EXEC_JOB_H

#include "support/settings.h"

#include <vtpu/hosts.h>

#include <limits.h>
#include <signal.h>

struct job {
    uint32_t hosts;        // of the whole job
    uint32_t first, count; // those that this command starts
    uint32_t grace_seconds;
    char folder[PATH_MAX];  // VTPU_STORE, if this command made it; or ""
    char memory_folder[32]; // where the hosts make their shared memory; or ""
    char **command;
};

// These print their errors. The first decides the hosts, and with only one sets nothing else.
bool job_plan(const struct setting_value settings[SETTING_TOTAL], bool is_sim, struct job *out_job);
// Sets the variables that are the same for all the hosts.
bool job_prepare(struct job *job);
void job_remove_folders(const struct job *job);

// Gives the command's exit status, or ends this process by the signal that ended the hosts.
int launcher_run(const struct job *job);

// The ends of pipes that the keeper is given.
struct keeper_pipes {
    int signals;                    // each a byte; it closes if the launcher dies
    int messages;                   // the keeper's standard error
    int streams[VTPU_MAX_HOSTS][3]; // each host's standard input, output and error
};

// Runs with every signal blocked; the hosts get `mask`. Gives an exit status, as a shell has them.
int keeper_run(const struct job *job, const struct keeper_pipes *pipes, const sigset_t *mask);

// Kills and waits for all the descendants of this process, which must adopt orphans.
void descendants_kill(bool spares_own_session);

// The writing ends of the hosts' standard inputs, which are closed at the input's end.
bool input_start(const int *pipes, size_t count);

// A pipe of a host's, or the keeper's if `host` is -1, and this process's descriptor for its lines.
struct output_source {
    int pipe, target, host;
};

// Returns once the first source has ended and the others are drained; false if output was lost.
bool output_pass_on(const struct output_source *sources, size_t count);

#endif
