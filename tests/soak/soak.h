/* SPDX-License-Identifier: MIT */
/*
 * The soak test: workers submit checked work while saboteurs abuse the chips, and the supervisor
 * kills and stops the workers. Every failure that a worker meets must have an excuse: something
 * that it did itself, or trouble that was under way. The seed fixes each process's choices, though
 * not how they interleave.
 */
#ifndef VTPU_TESTS_SOAK_SOAK_H
#define VTPU_TESTS_SOAK_SOAK_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>

#define CHIPS 4
#define WORKERS 8
#define SABOTEURS 2
#define PROCESSES (WORKERS + SABOTEURS)

enum trouble {
    TROUBLE_RESET,
    TROUBLE_GONE,
    TROUBLE_ADMIN,
    TROUBLE_COUNT,
};

#define TALLIES(X)                                   \
    X(CHECKED, "results checked")                    \
    X(SUMS, "collectives checked")                   \
    X(CANCELS, "endless jobs ended by their owner")  \
    X(STUCK_SUMS, "stuck collectives closed")        \
    X(EXCUSED, "closes from outside")                \
    X(KILLS, "workers killed")                       \
    X(STOPS, "workers stopped")                      \
    X(FAULTS, "links cut, DMAs and interrupts lost") \
    X(RESETS, "chips reset")                         \
    X(FUNCTION_RESETS, "function-level resets")      \
    X(SUSPENDS, "system suspends")                   \
    X(REMOVALS, "chips removed")                     \
    X(STALLS, "stalls of the whole machine")

enum tally {
#define X(name, text) TALLY_##name,
    TALLIES(X)
#undef X
    TALLY_COUNT
};

/* Shared by all the processes. */
extern struct ledger {
    /* Trouble is begun before its cause, and is over once it can have no further effect. */
    atomic_uint begun[CHIPS][TROUBLE_COUNT], over[CHIPS][TROUBLE_COUNT];
    atomic_int failed_dmas[CHIPS]; /* injected, and not yet met */
    atomic_ulong tallies[TALLY_COUNT];
    _Atomic int64_t progress_ms[PROCESSES];
    atomic_bool ending;
} * ledger;

static inline unsigned pick(unsigned choices)
{
    return (unsigned)random() % choices;
}

/* Fails the test, with no excuse. */
_Noreturn void die(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Shows the supervisor that this process is not hung. */
void note_progress(void);

/* One life of a worker. It exits with whatever it holds, and the supervisor starts another. */
_Noreturn void worker_run(void);
/* Whether a call may fail like this, because one of this worker's chips is going or gone. */
bool worker_lost_a_chip(int error);

/* Abuses the chips whose number is `index` modulo SABOTEURS, and leaves them in service. */
_Noreturn void saboteur_run(unsigned index);

#endif
