// SPDX-License-Identifier: MIT
#include "victim.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>
#include <vtpu/vtpu.h>

#include "harness.h"
#include "process.h"

#define VICTIM_USER 2000

enum {
    SIZE = 1024,
    LAUNCHES = 9,
};

static const char text[] = "!m = tensor<1024x1024xf32>\n"
                           "func.func @main(%a: !m, %b: !m) -> !m {\n"
                           "  %c = stablehlo.dot_general %a, %b, contracting_dims = [1] x [0]"
                           " : (!m, !m) -> !m\n"
                           "  return %c : !m\n"
                           "}\n";

static vtpu_executable *executable;
static float left[SIZE][SIZE], right[SIZE][SIZE], expected[SIZE][SIZE], product[SIZE][SIZE];

static void check(vtpu_status *status)
{
    if (status) {
        fprintf(stderr, "bench-hogs: %s\n", vtpu_status_message(status));
        _exit(1);
    }
}

// `left` adds each row of `right` to the next. That is exact, and cheap for a guest's CPU to check.
void victim_compile(void)
{
    vtpu_module *module;
    check(vtpu_module_parse(text, strlen(text), "bench", &module));
    check(vtpu_compile(module, NULL, &executable));
    vtpu_module_release(module);

    for (int row = 0; row < SIZE; row++) {
        int next = (row + 1) % SIZE;
        left[row][row] = left[row][next] = 1;
        for (int column = 0; column < SIZE; column++) {
            right[row][column] = (float)(row * SIZE + column);
            expected[row][column] = (float)((row + next) * SIZE + 2 * column);
        }
    }
}

static double time_launches(void)
{
    const vtpu_shape shape = {VTPU_F32, 2, {SIZE, SIZE}};
    vtpu_client *client;
    vtpu_program *program;
    vtpu_buffer *operands[2], *result = NULL;
    check(vtpu_client_create(VTPU_OPTIONS(client, .chips = 1), &client));
    check(vtpu_program_load(client, executable, &program));
    check(vtpu_buffer_upload(client, &shape, left, sizeof left, NULL, &operands[0]));
    check(vtpu_buffer_upload(client, &shape, right, sizeof right, NULL, &operands[1]));

    double seconds[LAUNCHES];
    for (int i = 0; i < LAUNCHES; i++) {
        vtpu_event *done;
        vtpu_buffer_release(result);
        double start = bench_now();
        check(vtpu_program_launch(program, NULL, operands, 2, &result, 1, &done));
        check(vtpu_event_wait(done));
        seconds[i] = bench_now() - start;
        vtpu_event_release(done);
    }

    check(vtpu_buffer_download(result, product, sizeof product));
    // NOLINTNEXTLINE(bugprone-suspicious-memory-comparison,cert-*): the bits must be the same.
    bool is_right = memcmp(product, expected, sizeof product) == 0;
    return is_right ? bench_summarise(seconds, LAUNCHES).median : -1;
}

double victim_time_matmul(void)
{
    double *shared = shared_memory(sizeof *shared);
    pid_t child = child_fork();
    if (child == 0) {
        become_user(VICTIM_USER);
        *shared = time_launches();
        _exit(0);
    }
    double seconds = child_succeeds(child) ? *shared : -1;
    munmap(shared, sizeof *shared);
    return seconds;
}
