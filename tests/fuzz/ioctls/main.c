// SPDX-License-Identifier: MIT
// Usage: fuzz-ioctls FOLDER
//
// Fuzzes the driver for VTPU_FUZZ_SECONDS. An input that takes it along a new edge (kcov.h) is
// kept in FOLDER/corpus, for this run and later ones to mutate. VTPU_FUZZ_SEED fixes the choices,
// but which inputs are kept depends on how threads interleave. So each input is saved before it
// runs, and VTPU_FUZZ_INPUT=FILE runs only that one, again and again.
#include <errno.h>
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#include "kcov.h"
#include "trial.h"

#define DEFAULT_SECONDS 60
#define REPORT_TIME (60 * SECOND)
// With fewer calls than this, chance alone could leave an ioctl untried.
#define CALLS_FOR_COVERAGE 50000
#define MOST_KEPT 8192

static struct kept {
    struct input input;
    int64_t duration_ns;
} corpus[MOST_KEPT];
static unsigned corpus_size;

static unsigned long long seed;
static unsigned trials;
static int64_t start_ns, deadline_ns;
// A finding's input, and the one before it, which may have left the cause behind.
static char finding[64], before_finding[64];

static uint64_t setting(const char *name, uint64_t otherwise)
{
    const char *text = getenv(name);
    if (!text || !*text)
        return otherwise;
    char *end;
    uint64_t value = strtoull(text, &end, 0);
    if (*end)
        printf("# %s is '%s'; expected a number\n", name, text);
    REQUIRE(!*end);
    return value;
}

static void report_progress(void)
{
    printf("# %4lld s: %u inputs, %u kept, %u edges, %u points\n", (now_ns() - start_ns) / SECOND,
           trials, corpus_size, kcov_edges(), kcov_points());
}

// Gives whether the input has joined the corpus.
static bool try_input(const struct input *input)
{
    rename(finding, before_finding);
    input_save(input, finding);

    unsigned edges = kcov_edges();
    int64_t begin_ns = now_ns();
    trial_run(input);
    trials++;
    bool keep = kcov_edges() > edges && corpus_size < MOST_KEPT;
    if (keep)
        corpus[corpus_size++] = (struct kept){*input, now_ns() - begin_ns};

    static int64_t reports;
    if ((now_ns() - start_ns) / REPORT_TIME > reports) {
        reports++;
        report_progress();
    }
    return keep;
}

// The quicker of two, so that resets and suspends do not take all the time.
static const struct input *choose_parent(uint64_t *random)
{
    const struct kept *one = &corpus[random_next(random) % corpus_size];
    const struct kept *other = &corpus[random_next(random) % corpus_size];
    return &(one->duration_ns < other->duration_ns ? one : other)->input;
}

static void fuzz(void)
{
    struct input input;
    glob_t earlier;
    if (glob("corpus/*", 0, NULL, &earlier) == 0) {
        for (size_t i = 0; i < earlier.gl_pathc && now_ns() < deadline_ns; i++) {
            input_load(&input, earlier.gl_pathv[i]);
            try_input(&input);
        }
        globfree(&earlier);
    }

    for (uint64_t random = seed; now_ns() < deadline_ns;) {
        if (corpus_size && random_next(&random) % 8) {
            input = *choose_parent(&random);
            input_mutate(&input, choose_parent(&random), &random);
        } else {
            input_invent(&input, &random);
        }
        if (try_input(&input)) {
            char path[64];
            snprintf(path, sizeof path, "corpus/%llx-%06u", seed, trials);
            REQUIRE(link(finding, path) == 0 || errno == EEXIST);
        }
    }
}

// A fuzzer whose calls all fail, or all succeed, is not looking.
static bool report_calls(const struct board *board, bool replays)
{
    unsigned long calls = 0;
    bool covered = true;
    for (unsigned i = 0; i < VTPU_IOCTLS; i++) {
        unsigned long accepted = board->accepted[i], refused = board->refused[i];
        printf("# ioctl 0x%02x: %lu accepted, %lu refused\n", i, accepted, refused);
        calls += accepted + refused;
        covered &= accepted && refused;
    }
    bool excused = !covered && (replays || calls < CALLS_FOR_COVERAGE);
    printf("%s 2 every ioctl was both accepted and refused, in %lu calls%s\n",
           covered || excused ? "ok" : "not ok", calls, excused ? " # SKIP too few inputs" : "");
    return covered || excused;
}

static void enter_folder(const char *folder)
{
    REQUIRE((mkdir(folder, 0777) == 0 || errno == EEXIST) && chdir(folder) == 0);
    REQUIRE(mkdir("corpus", 0777) == 0 || errno == EEXIST);
    unlink("reached");
    snprintf(finding, sizeof finding, "finding-%llx", seed);
    snprintf(before_finding, sizeof before_finding, "before-finding-%llx", seed);
    printf("# VTPU_FUZZ_SEED=%#llx\n# If this run fails, VTPU_FUZZ_INPUT=%s/%s repeats its end\n",
           seed, folder, finding);
}

int main(int argc, char **argv)
{
    if (argc != 2) {
        fputs("usage: fuzz-ioctls FOLDER\n", stderr);
        return 2;
    }
    setvbuf(stdout, NULL, _IOLBF, 0);
    puts("TAP version 13");
    REQUIRE(getrandom(&seed, sizeof seed, 0) == sizeof seed);
    seed = setting("VTPU_FUZZ_SEED", seed);

    struct input replay = {0};
    const char *replay_path = getenv("VTPU_FUZZ_INPUT");
    if (replay_path && *replay_path)
        input_load(&replay, replay_path);
    enter_folder(argv[1]);

    bool guided = kcov_open();
    if (!guided)
        puts("# this kernel has no KCOV, so the run is unguided");
    const struct board *board = trials_begin();
    start_ns = now_ns();
    deadline_ns = start_ns + (int64_t)setting("VTPU_FUZZ_SECONDS", DEFAULT_SECONDS) * SECOND;
    if (!replay.count)
        fuzz();
    while (replay.count && (!trials || now_ns() < deadline_ns)) {
        trial_run(&replay);
        trials++;
    }
    trials_end();

    if (!replay.count) {
        unlink(finding);
        unlink(before_finding);
    }
    if (guided)
        kcov_save_points("reached");
    report_progress();
    printf("ok 1 %u inputs harmed nobody and left nothing behind\n", trials);
    return !report_calls(board, replay.count);
}
