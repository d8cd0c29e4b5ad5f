/* SPDX-License-Identifier: MIT */
/*
 * Each of the library's allocations and threads is made to fail in turn, by the linker's --wrap.
 * A run must then stop with an error that says so, or go on to the right results, and leak nothing.
 */
#include <errno.h>
#include <pthread.h>
#include <stdlib.h>

#include "programs.h"

void *__real_malloc(size_t size), *__real_calloc(size_t count, size_t size);
void *__real_realloc(void *memory, size_t size);
int __real_pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*run)(void *),
                          void *context);
void *__wrap_malloc(size_t size), *__wrap_calloc(size_t count, size_t size);
void *__wrap_realloc(void *memory, size_t size);
int __wrap_pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*run)(void *),
                          void *context);

static atomic_long until_failure = -1;

static bool fails_now(void)
{
    return atomic_fetch_sub(&until_failure, 1) == 0;
}

void *__wrap_malloc(size_t size)
{
    return fails_now() ? NULL : __real_malloc(size);
}

void *__wrap_calloc(size_t count, size_t size)
{
    return fails_now() ? NULL : __real_calloc(count, size);
}

void *__wrap_realloc(void *memory, size_t size)
{
    return fails_now() ? NULL : __real_realloc(memory, size);
}

int __wrap_pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*run)(void *),
                          void *context)
{
    return fails_now() ? EAGAIN : __real_pthread_create(thread, attributes, run, context);
}

#define TRY(call)                     \
    do {                              \
        vtpu_status *failed = (call); \
        if (failed)                   \
            return failed;            \
    } while (0)

/* Made beforehand. */
static vtpu_module *step_module;
static vtpu_executable *exchange, *spinner;

struct handles {
    vtpu_client *client;
    vtpu_stream *stream;
    vtpu_token *token;
    vtpu_selector *selector;
    vtpu_function *function;
    vtpu_program *programs[2];
    vtpu_variable *variable;
    vtpu_buffer *buffers[12];
    vtpu_event *events[3];
    vtpu_value result;
    int steps; /* that were accepted */
};

static vtpu_status *expect(vtpu_buffer *buffer, float expected)
{
    float got[4];

    TRY(vtpu_buffer_download(buffer, got, sizeof(got)));
    EQUAL(got[0], expected);
    return NULL;
}

static vtpu_status *upload_four(vtpu_client *owner, uint32_t chip, float x, vtpu_buffer **out)
{
    return vtpu_buffer_upload(owner, &VTPU_SHAPE(VTPU_F32, 4), (float[]){x, x, x, x}, 16,
                              VTPU_OPTIONS(upload, .chip = chip), out);
}

static vtpu_status *call_function(struct handles *h)
{
    const vtpu_argument arguments[] = {{UPDATED}, {0}, {VTPU_ARGUMENT_CONSTANT}};

    TRY(vtpu_function_create(h->client, step_module,
                             VTPU_OPTIONS(function, .arguments = arguments, .argument_count = 3),
                             &h->function));
    TRY(upload_four(h->client, 0, 2, &h->buffers[0]));
    TRY(vtpu_variable_create(h->client, h->buffers[0], &h->variable));
    TRY(vtpu_selector_create(h->client, VTPU_SELECT_ROUND_ROBIN, &h->selector));
    for (; h->steps < 2; h->steps++) {
        const vtpu_value values[] = {VTPU_VARIABLE(h->variable),
                                     VTPU_HOST(&VTPU_SHAPE(VTPU_F32, 1), &(float){5}, 4),
                                     VTPU_BUFFER(h->buffers[0])};

        vtpu_values_release(&h->result, 1);
        TRY(vtpu_function_call(h->function, WITH(.stream = h->stream, .selector = h->selector),
                               values, 3, &h->result, 1, NULL));
    }
    TRY(expect(h->result.buffer, -5));
    TRY(vtpu_variable_read(h->variable, &h->buffers[1]));
    return expect(h->buffers[1], 6);
}

static vtpu_status *launch_on_two_chips(struct handles *h)
{
    TRY(vtpu_program_load(h->client, exchange, &h->programs[0]));
    TRY(upload_four(h->client, 0, 3, &h->buffers[2]));
    TRY(vtpu_buffer_copy(h->buffers[2], 1, &h->buffers[3]));
    TRY(vtpu_program_launch(h->programs[0], NULL, &h->buffers[2], 2, &h->buffers[4], 2,
                            &h->events[0]));
    TRY(vtpu_event_wait(h->events[0]));
    return expect(h->buffers[5], 6);
}

static vtpu_status *ignore_transfer(void *context, vtpu_transfer *transfer)
{
    return NULL;
}

static void ignore_end(void *context, const vtpu_status *status)
{
}

static vtpu_status *spin_and_cancel(struct handles *h)
{
    const vtpu_handler handler = {VTPU_SEND, 1, ignore_transfer};
    const vtpu_launch_options *options =
        WITH(.token = h->token, .handlers = &handler, .handler_count = 1);

    TRY(vtpu_program_load(h->client, spinner, &h->programs[1]));
    TRY(upload_four(h->client, 0, 1, &h->buffers[6]));
    TRY(vtpu_buffer_upload(h->client, &VTPU_SCALAR(VTPU_S32), &(int32_t){4}, 4, NULL,
                           &h->buffers[7]));
    TRY(vtpu_program_launch(h->programs[1], options, &h->buffers[6], 2, &h->buffers[8], 1, NULL));
    TRY(expect(h->buffers[8], 3));
    TRY(vtpu_buffer_upload(h->client, &VTPU_SCALAR(VTPU_S32), &(int32_t){1}, 4, NULL,
                           &h->buffers[9]));
    TRY(vtpu_program_launch(h->programs[1], options, &h->buffers[8], 2, &h->buffers[10], 1,
                            &h->events[1]));
    TRY(vtpu_event_on_done(h->events[1], ignore_end, NULL));
    vtpu_token_cancel(h->token);

    vtpu_status *status = vtpu_event_wait(h->events[1]);

    assert_non_null(status);
    if (vtpu_status_code(status) != VTPU_CANCELLED)
        return status;
    vtpu_status_free(status);
    TRY(vtpu_client_initialize(h->client));
    TRY(vtpu_stream_mark(h->stream, 0, &h->events[2]));
    return expect(h->buffers[0], 2);
}

static void ignore_span(void *context, const vtpu_span *span)
{
}

static vtpu_status *run(struct handles *h)
{
    TRY(vtpu_client_create(
        VTPU_OPTIONS(client, .chips = 2, .trace = ignore_span, .sim_hbm_size = 64 << 20),
        &h->client));
    TRY(vtpu_stream_create(h->client, NULL, &h->stream));
    TRY(vtpu_token_create(h->client, NULL, &h->token));
    TRY(call_function(h));
    TRY(launch_on_two_chips(h));
    return spin_and_cancel(h);
}

/* A call that was refused has not changed the variable, and one that was accepted has. */
static void check_variable(struct handles *h)
{
    vtpu_buffer *value;

    if (!h->variable)
        return;
    OK(vtpu_variable_read(h->variable, &value));
    vtpu_status_free(expect(value, 2 + 2 * (float)h->steps));
    vtpu_buffer_release(value);
}

static void release(struct handles *h)
{
    vtpu_chip_info info = {.size = sizeof(info)};

    vtpu_values_release(&h->result, 1);
    for (size_t i = 0; i < COUNT(h->buffers); i++)
        vtpu_buffer_release(h->buffers[i]);
    for (size_t i = 0; i < COUNT(h->events); i++)
        vtpu_event_release(h->events[i]);
    vtpu_program_release(h->programs[0]);
    vtpu_program_release(h->programs[1]);
    vtpu_variable_release(h->variable);
    vtpu_function_release(h->function);
    vtpu_selector_release(h->selector);
    vtpu_token_release(h->token);
    vtpu_stream_release(h->stream);
    for (uint32_t chip = 0; h->client && chip < 2; chip++) {
        OK(vtpu_client_close(h->client));
        OK(vtpu_client_initialize(h->client));
        OK(vtpu_client_chip_info(h->client, chip, &info));
        assert_int_equal(info.bytes_in_use, 0);
    }
    vtpu_client_destroy(h->client);
}

static vtpu_executable *compiled(const char *text)
{
    vtpu_executable *executable;

    OK(vtpu_compile(module_of(text), NULL, &executable));
    return KEEP(executable, executable);
}

static void each_allocation_fails_in_turn(void **state)
{
    long turn = 0, stopped = 0;

    step_module =
        module_of(MAIN("(%w: !v, %x: !d, %k: !v) -> (!d, !v)", "%0 = stablehlo.negate %x : !d\n"
                                                               "%1 = stablehlo.add %w, %k : !v\n"
                                                               "return %0, %1 : !d, !v"));
    exchange = compiled(
        TYPES "module attributes {mhlo.num_replicas = 2 : i32} {\n"
              "func.func @main(%x: !v " ALIASING(
                  0) ") -> !v {\n"
                     "%r = \"stablehlo.all_reduce\"(%x) ({ ^bb0(%a: !s, %b: !s):\n"
                     "  %c = stablehlo.add %a, %b : !s\n"
                     "  stablehlo.return %c : !s\n"
                     "}) {replica_groups = dense<[[0, 1]]> : tensor<1x2xi64>} : (!v) -> !v\n"
                     "return %r : !v }}");
    spinner = compiled(spin_text);
    for (bool reached = true; reached; turn++) {
        struct handles handles = {0};

        until_failure = turn;

        vtpu_status *status = run(&handles);

        reached = atomic_exchange(&until_failure, -1) < 0;
        stopped += status != NULL;
        /* On the sim the chip allocates too, and faults if it has no memory for VMEM. */
        if (!reached || (vtpu_status_code(status) != VTPU_RESOURCE_EXHAUSTED &&
                         !strstr(vtpu_status_message(status), "memory") &&
                         !strstr(vtpu_status_message(status), "cannot start the sim") &&
                         !strstr(vtpu_status_message(status), "faulted")))
            OK(status);
        else
            vtpu_status_free(status);
        check_variable(&handles);
        release(&handles);
    }
    print_message("%ld allocations failed in turn, and %ld of them stopped the run\n", turn - 1,
                  stopped);
    assert_true(stopped > 100);
}

static vtpu_status *upload_floats(int64_t count, vtpu_buffer **out_buffer)
{
    static const float zeros[16 * 1024];

    return vtpu_buffer_upload(client, &VTPU_SHAPE(VTPU_F32, count), zeros, 4 * (size_t)count, NULL,
                              out_buffer);
}

static void a_failure_while_pages_are_gathered_loses_none(void **state)
{
    vtpu_buffer *pages[16], *gathered;
    long stopped = 0;

    REOPEN(.memory_limit = COUNT(pages) * 4096);
    /* This leaves one segment for all the pages, so that none can go back to the driver. */
    OK(upload_floats(COUNT(pages) * 1024, &gathered));
    vtpu_buffer_release(settled(gathered));
    for (size_t i = 0; i < COUNT(pages); i++) {
        OK(upload_floats(600, &pages[i]));
        settled(KEEP(buffer, pages[i]));
    }
    for (size_t i = 1; i < COUNT(pages); i += 2)
        drop(pages[i]);
    for (long turn = 0, reached = true; reached; turn++) {
        until_failure = turn;

        vtpu_status *status = upload_floats(8 * 1024, &gathered);

        reached = atomic_exchange(&until_failure, -1) < 0;
        stopped += status != NULL;
        if (!reached)
            OK(status);
        else
            vtpu_status_free(status);
        if (gathered)
            vtpu_buffer_release(settled(gathered));
        OK(vtpu_client_trim(client));
        assert_int_equal(chip_info(0).bytes_in_use, 8 * 2560);
    }
    assert_true(stopped > 8); /* one for each piece, at least */
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        TEST(each_allocation_fails_in_turn),
        TEST(a_failure_while_pages_are_gathered_loses_none),
    };

    return RUN_TESTS(tests);
}
