/* SPDX-License-Identifier: MIT */
/*
 * Runs a test's script on several hosts, each a child process with the fixture's `client`. The
 * test fails if a script does, or if a client still uses HBM after it.
 */
#ifndef VTPU_TESTS_HOSTS_CREW_H
#define VTPU_TESTS_HOSTS_CREW_H

#include "../runtime/programs.h"

struct crew {
    uint32_t count;  /* of hosts; default: 2 */
    uint32_t chips;  /* of each host; default: 2 */
    uint64_t killed; /* a bit for each host that must end by SIGKILL */
    bool is_apart;   /* They use TCP, on loopback. */
    bool opens_late; /* The script creates the client, from `host_options`. */
    vtpu_client_options options;
};

extern uint32_t host; /* the one that runs the script */
extern vtpu_hosts_options host_options;

void run_crew(void (*script)(void), struct crew crew);
/* For a test that has no client of its own. */
bool on_sim_by_default(void);

/* Defines a test, whose body is the script. The arguments are a struct crew's fields. */
#define CREW_TEST(name, ...)                                 \
    static void name##_script(void);                         \
    static void name(void **state)                           \
    {                                                        \
        run_crew(name##_script, (struct crew){__VA_ARGS__}); \
    }                                                        \
    static void name##_script(void)

/* One host says that something has happened, and others wait for that, without the library. */
void announce(const char *what);
void await_news(const char *what);
/* Waits for every host to have called this as often. */
void meet(void);
/* Has meet() wait no more for a host that is gone. */
void meet_without(uint32_t other);
/* Ends this host's part now, without waiting for the others. */
void leave(void);

/* ---- Programs ---- */

/* An all_reduce of f32[4] over so many replicas, in a module that is named for its `op`. */
vtpu_program *reduction(const char *op, uint32_t replicas);
/* Launches a program of one result on this host's chips, where chip N's input is N + `base`. */
struct outcome try_step(vtpu_program *program, const vtpu_launch_options *options, float base);
/* The launch's own error, or else its event's. */
vtpu_status *end_of(struct outcome outcome);
/* Launches a sum over all the chips, and checks it. */
void check_sum(vtpu_program *sum, float base);
/* Every host launches the sum, and the last one's last chip never gets past earlier work. */
struct outcome get_stuck(vtpu_program *sum, vtpu_token *token);

#endif
