// SPDX-License-Identifier: MIT
// An executable has each large constant once, and still gives its module back whole.
#include "programs.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define MIB ((size_t)1 << 20)
#define LARGE (MIB + 4096) // just too large to stay in the module's text
#define ONE_RESULT(type) "func.func @main() -> " type " {\n"

struct draft {
    FILE *out;
    char *text;
    size_t size;
};

static FILE *begin(struct draft *draft)
{
    draft->out = open_memstream(&draft->text, &draft->size);
    assert_non_null(draft->out);
    return draft->out;
}

static unsigned char byte_at(size_t index, unsigned mask)
{
    return (index * 2654435761U >> 13) & mask;
}

// The bytes from `first` on. A mask of 0x3f keeps every float finite.
static void put_hex(FILE *out, size_t first, size_t size, unsigned mask)
{
    for (size_t i = first; i < first + size; i++) {
        putc_unlocked("0123456789abcdef"[byte_at(i, mask) >> 4], out);
        putc_unlocked("0123456789abcdef"[byte_at(i, mask) & 15], out);
    }
}

static void put_constant(FILE *out, const char *name, size_t first, size_t size, unsigned mask)
{
    fprintf(out, "%%%s = stablehlo.constant dense<\"0x", name);
    put_hex(out, first, size, mask);
    fputs("\"> : !a\n", out);
}

static vtpu_executable *compile(const vtpu_module *module)
{
    vtpu_executable *executable;
    OK(vtpu_compile(module, NULL, &executable));
    return KEEP(executable, executable);
}

// Compiles the draft, and gives what loads from a file of at most that size, with the whole module.
static vtpu_executable *saved_within(struct draft *draft, size_t most)
{
    vtpu_module *optimized;
    vtpu_executable *loaded;
    char *expected;
    size_t size, expected_size;
    fclose(draft->out);
    vtpu_module *module = module_of(draft->text);
    free(draft->text);
    OK(vtpu_module_optimize(module, NULL, &optimized));
    OK(vtpu_module_print(optimized, &expected, &expected_size));
    vtpu_module_release(optimized);

    vtpu_executable *compiled = compile(module);
    drop(module);
    const void *bytes = vtpu_executable_bytes(compiled, &size);
    assert_in_range(size, 0, most + (32 << 10));
    OK(vtpu_executable_load(bytes, size, &loaded));
    drop(compiled);
    assert_true(strcmp(vtpu_executable_module(loaded, &size), expected) == 0);
    assert_int_equal(size, expected_size);
    free(expected);
    return KEEP(executable, loaded);
}

static vtpu_program *load(vtpu_executable *executable)
{
    vtpu_program *program;
    OK(vtpu_program_load(client, executable, &program));
    return KEEP(program, program);
}

static struct outcome run(vtpu_program *program, size_t result_count)
{
    return accepted(try_launch(program, NULL, result_count, NULL, 0), __FILE__, __LINE__);
}

static void expect_bytes(vtpu_buffer *buffer, size_t first, size_t size, unsigned mask)
{
    unsigned char *got = malloc(size);
    OK(vtpu_buffer_download(buffer, got, size));
    for (size_t i = 0; i < size; i++)
        if (got[i] != byte_at(first + i, mask))
            fail_msg("byte %zu is wrong", i);
    free(got);
}

static void draft_returning(struct draft *draft, const char *type, size_t item, size_t size,
                            unsigned mask)
{
    fprintf(begin(draft), "!a = tensor<%zux%s>\n" ONE_RESULT("!a"), size / item, type);
    put_constant(draft->out, "c", 0, size, mask);
    fputs("return %c : !a }", draft->out);
}

static void a_constant_of_any_type_is_saved_once(void **state)
{
    static const struct {
        const char *name;
        size_t size;
    } TYPES_TRIED[] = {{"i1", 1},  {"ui8", 1}, {"bf16", 2},         {"f32", 4},
                       {"i64", 8}, {"f64", 8}, {"complex<f32>", 8}, {"complex<f64>", 16}};
    // The type matters only to the compiler, which an emulated guest runs slowly.
    for (size_t i = 0; i < (on_sim() ? COUNT(TYPES_TRIED) : 1); i++) {
        struct draft draft;
        unsigned mask = i ? 0x3f : 1;
        draft_returning(&draft, TYPES_TRIED[i].name, TYPES_TRIED[i].size, LARGE, mask);
        vtpu_executable *executable = saved_within(&draft, LARGE);
        expect_bytes(run(load(executable), 1).results[0], 0, LARGE, mask);

        size_t size;
        const char *brief = vtpu_executable_module_brief(executable, &size);
        assert_true(size == strlen(brief) && size < 1024);
        assert_int_equal(vtpu_module_result_shape(module_of(brief), 0)->dims[0],
                         LARGE / TYPES_TRIED[i].size);
    }
}

static void preds_that_come_as_bits_are_saved_once(void **state)
{
    struct draft draft;
    const size_t count = LARGE + 5;
    unsigned char *got = malloc(count);
    fprintf(begin(&draft), "!a = tensor<%zuxi1>\n" ONE_RESULT("!a"), count);
    put_constant(draft.out, "c", 0, (count + 7) / 8, 0xff);
    fputs("return %c : !a }", draft.out);
    OK(vtpu_buffer_download(run(load(saved_within(&draft, count)), 1).results[0], got, count));
    for (size_t i = 0; i < count; i++)
        assert_int_equal(got[i], byte_at(i / 8, 0xff) >> i % 8 & 1);
    free(got);
}

static void the_module_compiles_again_to_the_same_results(void **state)
{
    struct draft draft;
    draft_returning(&draft, "complex<f32>", 8, LARGE, 0x3f);
    const char *text = vtpu_executable_module(saved_within(&draft, LARGE), NULL);
    expect_bytes(run(program_of(text), 1).results[0], 0, LARGE, 0x3f);
}

static void elements_that_the_chip_never_reads_are_kept_for_the_module(void **state)
{
    struct draft draft;
    fprintf(begin(&draft), "!a = tensor<%zuxcomplex<f32>>\n!r = tensor<%zuxf32>\n" ONE_RESULT("!r"),
            LARGE / 8, LARGE / 8);
    put_constant(draft.out, "c", 0, LARGE, 0x3f);
    fputs("%r = stablehlo.imag %c : (!a) -> !r\nreturn %r : !r }", draft.out);
    unsigned char *got = malloc(LARGE / 2);
    vtpu_executable *executable = saved_within(&draft, LARGE + LARGE / 2);
    OK(vtpu_buffer_download(run(load(executable), 1).results[0], got, LARGE / 2));
    for (size_t i = 0; i < LARGE / 2; i++)
        assert_int_equal(got[i], byte_at(i / 4 * 8 + 4 + i % 4, 0x3f));
    free(got);
}

// Each is small enough to be a literal, and the first two to stay in the text as well.
static void many_constant_results_are_saved_once_each(void **state)
{
    struct draft draft;
    fprintf(begin(&draft), "!a = tensor<%zuxi32>\n" ONE_RESULT("(!a, !a, !a, !a, !a, !a)"),
            MIB / 8);
    for (size_t i = 0; i < 6; i++)
        put_constant(draft.out, (char[]){(char)('a' + i), 0}, i, MIB / 2, 0xff);
    fputs("return %a, %b, %c, %d, %e, %f : !a, !a, !a, !a, !a, !a }", draft.out);
    struct outcome outcome = run(load(saved_within(&draft, 3 * MIB + 2 * MIB)), 6);
    for (size_t i = 0; i < 6; i++)
        expect_bytes(outcome.results[i], i, MIB / 2, 0xff);
}

static void a_resource_that_two_branches_use_is_saved_once(void **state)
{
    struct draft draft;
    fprintf(begin(&draft),
            "!a = tensor<%zuxui8>\nfunc.func @main(%%i: tensor<i32>) -> !a {\n"
            "%%r = \"stablehlo.case\"(%%i) ({\n"
            "%%a = stablehlo.constant dense_resource<w> : !a\n"
            "%%n = stablehlo.not %%a : !a\nstablehlo.return %%n : !a }, {\n"
            "%%b = stablehlo.constant dense_resource<w> : !a\nstablehlo.return %%b : !a\n"
            "}) : (tensor<i32>) -> !a\nreturn %%r : !a }\n"
            "{-# dialect_resources: { builtin: { w: \"0x01000000",
            LARGE);
    put_hex(draft.out, 0, LARGE, 0xff);
    fputs("\" } } #-}", draft.out);
    vtpu_program *program = load(saved_within(&draft, LARGE));
    expect_bytes(LAUNCH(program, NULL, 1, s32(1)).results[0], 0, LARGE, 0xff);
}

static void a_launch_keeps_the_constants_of_a_program_that_is_released(void **state)
{
    for (size_t size = 2 * MIB; size <= 8 * MIB; size *= 4) {
        struct draft draft;
        struct gate gate;
        draft_returning(&draft, "ui8", 1, size, 0xff);
        vtpu_executable *executable = saved_within(&draft, size);
        vtpu_program *program = load(executable);
        gate_launch(&gate, NULL, four(0));
        vtpu_buffer *result = run(program, 1).results[0];
        drop(program);
        drop(executable);
        gate_open(&gate);
        expect_bytes(result, 0, size, 0xff);
    }
}

// These are large enough for the sim to read them where they are.
static void constants_take_their_room_in_hbm_and_come_back_after_a_reset(void **state)
{
    struct draft draft;
    REOPEN(.memory_limit = 20 * MIB);
    draft_returning(&draft, "ui8", 1, 8 * MIB, 0xff);
    vtpu_executable *executable = saved_within(&draft, 8 * MIB);
    vtpu_program *first = load(executable), *second = load(executable);
    vtpu_buffer *result = settled(run(first, 1).results[0]);
    assert_in_range(chip_info(0).bytes_in_use, 16 * MIB, 17 * MIB);
    FAILS(try_launch(second, NULL, 1, NULL, 0).status, VTPU_RESOURCE_EXHAUSTED,
          "asked for 8.00 MiB");
    drop(result);

    uint32_t resets = chip_info(0).resets;
    OK(vtpu_client_inject_fault(client, 0, "reset", 0));
    while (chip_info(0).resets == resets)
        usleep(1000);
    OK(vtpu_client_initialize(client));
    expect_bytes(run(first, 1).results[0], 0, 8 * MIB, 0xff);
    assert_in_range(chip_info(0).bytes_in_use, 16 * MIB, 17 * MIB);
}

static void count_call(void *calls)
{
    ++*(int *)calls;
}

static void reading_a_large_constant_reports_progress(void **state)
{
    struct draft draft;
    vtpu_module *module;
    int calls = 0;
    vtpu_parse_options options = {sizeof(options), .name = "big.mlir", count_call, &calls};
    draft_returning(&draft, "ui8", 1, 4 * MIB, 0xff);
    fclose(draft.out);
    OK(vtpu_module_parse_with(draft.text, draft.size, &options, &module));
    vtpu_module_release(module);
    assert_in_range(calls, 8, 32);

    draft.text[draft.size - 100] = 'g';
    FAILS(vtpu_module_parse_with(draft.text, draft.size, &options, &module), VTPU_INVALID_ARGUMENT,
          "big.mlir:3:", "only hexadecimal digits");
    options.flags = 1 << 20;
    FAILS(vtpu_module_parse_with(draft.text, draft.size, &options, &module), VTPU_UNIMPLEMENTED,
          "this release does not have");
    options.size = 8;
    FAILS(vtpu_module_parse_with(draft.text, draft.size, &options, &module), VTPU_INVALID_ARGUMENT,
          "VTPU_PARSE_OPTIONS_INIT");
    free(draft.text);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        TEST(a_constant_of_any_type_is_saved_once),
        TEST(preds_that_come_as_bits_are_saved_once),
        TEST(the_module_compiles_again_to_the_same_results),
        TEST(elements_that_the_chip_never_reads_are_kept_for_the_module),
        TEST(many_constant_results_are_saved_once_each),
        TEST(a_resource_that_two_branches_use_is_saved_once),
        TEST(a_launch_keeps_the_constants_of_a_program_that_is_released),
        TEST(constants_take_their_room_in_hbm_and_come_back_after_a_reset),
        TEST(reading_a_large_constant_reports_progress),
    };
    return RUN_TESTS(tests);
}
