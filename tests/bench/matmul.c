// SPDX-License-Identifier: MIT
// f32 matmuls, compiled from StableHLO and launched in a guest through the driver, in turns with
// OpenBLAS's sgemm on the host. The program starts itself in the guest, with --serve.
#include "remote.h"

#include <vtpu/vtpu.h>

#include <dlfcn.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define MOST_THREADS 2 // OpenBLAS's, and the chip's cores
#define MOST_ELEMENTS (2048 * 2048)

struct product {
    int m, k, n;
    vtpu_program *program;
    vtpu_buffer *operands[2];
};

static struct product products[] = {
    {2048, 2048, 2048},
    {1000, 1531, 2001},
    {1999, 777, 1333},
    {333, 3001, 1111},
};

#define PRODUCTS (sizeof(products) / sizeof(*products))

// Each product takes the first elements of these.
static float a[MOST_ELEMENTS], b[MOST_ELEMENTS], c[MOST_ELEMENTS];

// Small whole numbers, so that every sum is exact in any order.
static int element(uint32_t matrix, uint32_t index)
{
    uint32_t hash = (matrix * MOST_ELEMENTS + index) * 0x9e3779b1U;
    return (int)((hash ^ hash >> 15) * 0x85ebca6bU >> 28) - 8;
}

// Looks at one element of every fourth row, the last among them, and spoils it for the next run.
static bool check_product(void *state)
{
    const struct product *p = state;
    for (int row = p->m - 1, column = p->n - 1; row >= 0;
         row -= 4, column = (column + 1237) % p->n) {
        int sum = 0;
        for (int k = 0; k < p->k; k++)
            sum += element(0, row * p->k + k) * element(1, k * p->n + column);
        if (c[row * p->n + column] != (float)sum)
            return false;
        c[row * p->n + column] = 0.5F;
    }
    return true;
}

// ---- In the guest ----

static void must(vtpu_status *status)
{
    if (status) {
        fprintf(stderr, "%s\n", vtpu_status_message(status));
        exit(EXIT_FAILURE);
    }
}

static double run_on_chip(void *state)
{
    struct product *p = state;
    vtpu_buffer *result;
    vtpu_event *done;
    double start = bench_now();
    must(vtpu_program_launch(p->program, NULL, p->operands, 2, &result, 1, &done));
    must(vtpu_event_wait(done));
    double seconds = bench_now() - start;
    must(vtpu_buffer_download(result, c, sizeof(float) * p->m * p->n));
    vtpu_buffer_release(result);
    vtpu_event_release(done);
    return seconds;
}

static void prepare(vtpu_client *client, struct product *p)
{
    const vtpu_shape shapes[] = {VTPU_SHAPE(VTPU_F32, p->m, p->k),
                                 VTPU_SHAPE(VTPU_F32, p->k, p->n)};
    vtpu_module *module;
    vtpu_executable *executable;
    char text[512];
    snprintf(
        text, sizeof(text),
        "!a = tensor<%dx%dxf32>\n!b = tensor<%dx%dxf32>\n!c = tensor<%dx%dxf32>\n"
        "func.func @main(%%a: !a, %%b: !b) -> !c {\n"
        "  %%c = stablehlo.dot_general %%a, %%b, contracting_dims = [1] x [0] : (!a, !b) -> !c\n"
        "  return %%c : !c\n"
        "}\n",
        p->m, p->k, p->k, p->n, p->m, p->n);
    must(vtpu_module_parse(text, strlen(text), NULL, &module));
    must(vtpu_compile(module, NULL, &executable));
    must(vtpu_program_load(client, executable, &p->program));
    must(vtpu_buffer_upload(client, &shapes[0], a, sizeof(float) * p->m * p->k, NULL,
                            &p->operands[0]));
    must(vtpu_buffer_upload(client, &shapes[1], b, sizeof(float) * p->k * p->n, NULL,
                            &p->operands[1]));
}

static int serve(void)
{
    struct bench_side sides[PRODUCTS];
    vtpu_client *client;
    must(vtpu_client_create(VTPU_OPTIONS(client, .backend = VTPU_BACKEND_KERNEL), &client));
    for (size_t i = 0; i < PRODUCTS; i++) {
        prepare(client, &products[i]);
        sides[i] = (struct bench_side){"the chip", run_on_chip, check_product, &products[i]};
    }
    bench_serve(sides, PRODUCTS);
    return EXIT_SUCCESS;
}

// ---- On the host ----

// OpenBLAS is loaded by hand, so that the guest's half does not start its threads.
static struct {
    void (*sgemm)(int order, int transpose_a, int transpose_b, int m, int n, int k, float alpha,
                  const float *a, int a_stride, const float *b, int b_stride, float beta, float *c,
                  int c_stride);
    void (*set_threads)(int count);
    char name[64];
} blas;

static bool load_blas(void)
{
    void *library = dlopen("libopenblas.so.0", RTLD_NOW);
    if (!library) {
        fprintf(stderr, "%s\n", dlerror());
        return false;
    }
    const char *(*core_name)(void) = dlsym(library, "openblas_get_corename");
    blas.sgemm = dlsym(library, "cblas_sgemm");
    blas.set_threads = dlsym(library, "openblas_set_num_threads");
    snprintf(blas.name, sizeof(blas.name), "OpenBLAS (%s), on the host", core_name());
    return true;
}

static double run_blas(void *state)
{
    const struct product *p = state;
    enum {
        ROW_MAJOR = 101,
        NOT_TRANSPOSED = 111
    };
    double start = bench_now();
    blas.sgemm(ROW_MAJOR, NOT_TRANSPOSED, NOT_TRANSPOSED, p->m, p->n, p->k, 1, a, p->k, b, p->n, 0,
               c, p->n);
    double seconds = bench_now() - start;
    usleep(150000); // Its threads spin for a while, which would be at the chip's cost.
    return seconds;
}

// A host's CPUs may differ in speed, so on one core both sides get the same one, guest and all.
static bool use_cpus(const cpu_set_t *allowed, int threads)
{
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    return sched_setaffinity(0, sizeof(one), threads == 1 ? &one : allowed) == 0;
}

static bool compare(char *self, int threads)
{
    char cores[] = {(char)('0' + threads), 0}, name[64];
    char *command[] = {"vtpu-vm", "--cores", cores, "--", self, "--serve", NULL};
    struct bench_remote guest;
    bool ok = true;
    if (!bench_remote_start(&guest, command))
        return false;
    blas.set_threads(threads);
    for (; ok && guest.chosen < PRODUCTS; guest.chosen++) {
        struct product *p = &products[guest.chosen];
        snprintf(name, sizeof(name), "%d x %d x %d on %d core%s", p->m, p->k, p->n, threads,
                 threads > 1 ? "s" : "");
        ok = bench_run(
            &(struct bench_case){
                .name = name,
                .subject = bench_remote_side(&guest, "the chip, from the guest"),
                .peer = {blas.name, run_blas, check_product, p},
                .rounds = 11,
                .work = 2e-9 * p->m * p->k * p->n,
                .unit = "GFLOP",
                .max_time_ratio = 1 / 0.95,
            },
            NULL);
    }
    return bench_remote_stop(&guest) && ok;
}

int main(int argc, char **argv)
{
    for (uint32_t i = 0; i < MOST_ELEMENTS; i++) {
        a[i] = (float)element(0, i);
        b[i] = (float)element(1, i);
    }
    if (argc > 1 && strcmp(argv[1], "--serve") == 0)
        return serve();

    cpu_set_t allowed;
    bool ok = load_blas() && sched_getaffinity(0, sizeof(allowed), &allowed) == 0;
    for (int threads = 1; ok && threads <= MOST_THREADS; threads++)
        ok = use_cpus(&allowed, threads) && compare(argv[0], threads);
    return ok ? EXIT_SUCCESS : EXIT_FAILURE;
}
