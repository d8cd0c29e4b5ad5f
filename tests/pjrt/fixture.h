/* SPDX-License-Identifier: MIT */
/*
 * What the plugin's tests share. Each test gets a client of four chips. The handles that these
 * functions give are destroyed after it, and it fails if a chip then still has memory in use.
 */
#ifndef VTPU_TESTS_PJRT_FIXTURE_H
#define VTPU_TESTS_PJRT_FIXTURE_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <string.h>

#include <vtpu/shape.h>

#include "pjrt/abi.h"

#define COUNT(array) (sizeof(array) / sizeof(*(array)))
#define LIST(type, ...) (type[]){__VA_ARGS__}, COUNT(((type[]){__VA_ARGS__}))
#define NUMBERS(...) LIST(const int64_t, __VA_ARGS__)

enum slot {
#define CALL(name, ...) name,
#define ABSENT(name) name,
#include "pjrt/calls.def"
#undef CALL
#undef ABSENT
};

extern void *client;
extern void *const *devices;

/* The program's arguments are the plugin, and then perhaps a pattern of the tests to run. */
void fixture_load(int argc, char **argv);
int fixture_open(void **state);
int fixture_close(void **state);
#define TEST(function) cmocka_unit_test_setup_teardown(function, fixture_open, fixture_close)
#define RUN_TESTS(tests) (fixture_load(argc, argv), cmocka_run_group_tests(tests, NULL, NULL))

/* ---- Calls, and their outcomes ---- */

#define ARGUMENTS(kind, ...) \
    ((struct pjrt_##kind){{offsetof(struct pjrt_##kind, end)}, __VA_ARGS__})
vtpu_status *call(enum slot slot, void *arguments);

void check_error(vtpu_status *error, enum vtpu_code code, const char *phrase, const char *file,
                 int line);
#define OK(error) check_error(error, VTPU_OK, "", __FILE__, __LINE__)
#define FAILS(error, code, phrase) check_error(error, code, phrase, __FILE__, __LINE__)

/* Calls that take an object alone, and must succeed. */
void tell(enum slot slot, void *self);
bool ask_bool(enum slot slot, void *self);
size_t ask_size(enum slot slot, void *self);
void *ask_object(enum slot slot, void *self);
struct pjrt_get_list ask_list(enum slot slot, void *self);

/* Has the handle, which may be NULL, destroyed by that call after the test. drop() does it now. */
void *keep(enum slot destroy, void *handle);
void drop(void *handle);
/* Waits for the event, and destroys it. */
vtpu_status *await(void *event);
int64_t bytes_in_use(void *device);

/* ---- Buffers of s32 ---- */

/* Fills in the client, and the type and the device if they are 0. */
vtpu_status *try_upload(struct pjrt_upload *upload);
void *upload_to(void *device, const int32_t *data, const int64_t *dims, size_t rank);
#define SCALAR_ON(device, value) upload_to(device, &(int32_t){value}, NULL, 0)
vtpu_status *try_download(void *buffer, const struct pjrt_layout *layout, void *data, size_t size);
int32_t value_of(void *buffer);

/* ---- Programs ---- */

#define TYPES "!i = tensor<i32>\n!t = !stablehlo.token\n"
#define MAIN(signature, body) TYPES "func.func @main" signature " {\n" body "\n}\n"
/* x + x, in x's memory if that is donated. */
extern const char double_text[];

/* Compile options, as the bytes of a CompileOptionsProto. */
#define OPTIONS(bytes) bytes, sizeof(bytes) - 1
#define NO_OPTIONS NULL, 0
#define PORTABLE "\x20\x01"
#define TWO_REPLICAS "\x1a\x02\x20\x02"

vtpu_status *try_compile(const char *text, const char *options, size_t size, void **out_loaded);
void *compile(const char *text, const char *options, size_t size);
void *program_of(void *loaded);
/* Serialises it and loads it again, with other options if `size` is not 0. */
void *reload(void *loaded, const char *options, size_t size);

/* For up to four devices, with up to two arguments and two results on each. */
struct launch {
    void *loaded, *device;
    const struct pjrt_execute_options *options; /* NULL for the defaults */
    size_t device_count, argument_count;        /* 0 for 1 */
    void *arguments[4][2], *results[4][2], *events[4];
};

vtpu_status *try_launch(struct launch *launch);
/* The one result of a program of one device. */
void *run(void *loaded, void *argument);

#endif
