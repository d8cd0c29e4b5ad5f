/* SPDX-License-Identifier: MIT */
/* Files as people save them, and the limits on what is read. */
#include "testing.h"

#include <sys/mman.h>

#include "compiler/ir/limits.h"

static const char program[] =
    "// A comment.\n"
    "module @m {\n"
    "  func.func @main(%x: tensor<2xf32> {note = \"a // b\"}) -> tensor<2xf32> {\n"
    "    %0 = stablehlo.constant dense<[1.5, // one\n"
    "                                   -2.0]> : tensor<2xf32> loc(\"f.py\":1:2)\n"
    "    %1 = stablehlo.add %x, %0 : tensor<2xf32>\n"
    "    return %1 : tensor<2xf32>\n"
    "  }\n"
    "}\n";

/* Text that a test builds up. */
struct draft {
    FILE *out;
    char *text;
    size_t size;
};

static void start(struct draft *draft, const char *text)
{
    draft->out = open_memstream(&draft->text, &draft->size);
    assert_non_null(draft->out);
    fputs(text, draft->out);
}

static void repeat(struct draft *draft, const char *text, int count)
{
    while (count-- > 0)
        fputs(text, draft->out);
}

static vtpu_status *finish(struct draft *draft, const char *text, vtpu_module **out_module)
{
    fputs(text, draft->out);
    fclose(draft->out);

    vtpu_status *status = vtpu_module_parse(draft->text, draft->size, "test.mlir", out_module);

    free(draft->text);
    return status;
}

/* Reads and optimises. */
static vtpu_status *outcome(struct draft *draft, const char *text)
{
    vtpu_module *module;
    vtpu_module *optimized = NULL;
    vtpu_status *status = finish(draft, text, &module);

    if (!status)
        status = vtpu_module_optimize(module, NULL, &optimized);
    vtpu_module_release(module);
    vtpu_module_release(optimized);
    return status;
}

static void start_with_endings(struct draft *draft, const char *mark, const char *ending)
{
    start(draft, mark);
    for (const char *at = program; *at; at++)
        *at == '\n' ? fputs(ending, draft->out) : fputc(*at, draft->out);
}

static void line_endings_and_a_byte_order_mark_change_nothing(void **state)
{
    static const char *const endings[] = {"\n", "\r\n", "\r", " \t\n"};
    vtpu_module *module = parse(program);
    char *expected = print(module);

    expect_within(expected, "dense<[1.500000e+00, -2.000000e+00]>");
    vtpu_module_release(module);
    for (size_t i = 0; i < 2 * COUNT_OF(endings); i++) {
        const char *mark = i % 2 ? "\xEF\xBB\xBF" : "";
        struct draft draft;

        start_with_endings(&draft, mark, endings[i / 2]);
        expect_ok(finish(&draft, "// no newline at the end", &module));

        char *text = print(module);

        assert_string_equal(text, expected);
        free(text);
        vtpu_module_release(module);
        start_with_endings(&draft, mark, endings[i / 2]);
        expect_error(finish(&draft, "  oops", &module), VTPU_INVALID_ARGUMENT,
                     "test.mlir:10:3: expected the end of the text, found 'oops'");
    }
    free(expected);
}

/* Each cut lies at the end of its allocation, so a sanitizer sees any read past it. */
static void a_zero_byte_in_a_string_is_refused(void **state)
{
    static const char text[] = "module { sdy.mesh @mesh = <[\"x\0\"=1]> }";
    vtpu_module *module;
    vtpu_status *status = vtpu_module_parse(text, sizeof(text) - 1, "test.mlir", &module);

    expect_within(vtpu_status_message(status), "test.mlir:1:29: this string holds a zero byte");
    vtpu_status_free(status);
}

static void text_that_is_cut_anywhere_is_refused(void **state)
{
    for (size_t size = 0; size < strlen(program) - 1; size++) {
        char *cut = malloc(size + 1);
        vtpu_module *module;

        assert_non_null(cut);
        memcpy(cut + 1, program, size);

        vtpu_status *status = vtpu_module_parse(cut + 1, size, "test.mlir", &module);

        expect_within(vtpu_status_message(status), "test.mlir:");
        assert_null(module);
        vtpu_status_free(status);
        free(cut);
    }
}

static void other_encodings_are_named(void **state)
{
    vtpu_module *module;

    expect_error(vtpu_module_parse("\xFF\xFEm\0o\0", 6, NULL, &module), VTPU_INVALID_ARGUMENT,
                 "in UTF-16. Save it as UTF-8");
    expect_error(vtpu_module_parse("module\0{}", 9, NULL, &module), VTPU_INVALID_ARGUMENT,
                 "<text>:1:7: expected '{', found the byte 0x00");
}

static void nesting_is_limited(void **state)
{
    static const char *const shapes[][5] = {
        {"func.func @main(%x: ", "tuple<", "", ">", ") { return }"},
        {"func.func @main() attributes {a = ", "[", "", "]", "} { return }"},
        {"func.func @main() attributes {a = #b.c<", "(", "", ")", ">} { return }"},
        {"func.func @main() { return loc(", "\"name\"(", "unknown", ")", ") }"},
        {"func.func @main(%i: tensor<i32>) {", "\"stablehlo.case\"(%i) ({", "",
         " stablehlo.return }) : (tensor<i32>) -> ()", " return }"},
    };
    static const int depths[] = {IR_MAX_NESTING - 5, IR_MAX_NESTING + 1, 100000};

    for (size_t i = 0; i < COUNT_OF(shapes) * COUNT_OF(depths); i++) {
        const char *const *parts = shapes[i / COUNT_OF(depths)];
        int depth = depths[i % COUNT_OF(depths)];
        struct draft draft;

        start(&draft, parts[0]);
        repeat(&draft, parts[1], depth);
        repeat(&draft, parts[2], 1);
        repeat(&draft, parts[3], depth);
        if (depth < IR_MAX_NESTING)
            expect_ok(outcome(&draft, parts[4]));
        else
            expect_error(outcome(&draft, parts[4]), VTPU_INVALID_ARGUMENT,
                         "the limit is 200 levels");
    }
}

static vtpu_status *outcome_of_shape(const char *dimension, int rank)
{
    struct draft draft;

    start(&draft, "func.func @main(%x: tensor<");
    repeat(&draft, dimension, rank);
    return outcome(&draft, "f32>) { return }");
}

static void rank_and_size_are_limited(void **state)
{
    expect_ok(outcome_of_shape("1x", 32));
    expect_error(outcome_of_shape("1x", 33), VTPU_INVALID_ARGUMENT, "rank is over the limit of 32");
    expect_ok(outcome_of_shape("1024x", 4));
    expect_error(outcome_of_shape("1025x", 4), VTPU_INVALID_ARGUMENT, "1099511627776 elements");
    expect_error(outcome_of_shape("0x4294967296x", 2), VTPU_INVALID_ARGUMENT,
                 "1099511627776 elements");
    expect_error(outcome_of_shape("99999999999999999999x", 1), VTPU_INVALID_ARGUMENT, "64 bits");
}

/* The mesh has its chips in reverse order. */
static void a_sharding_keeps_all_of_its_chips(void **state)
{
    static const int counts[] = {33, 256, 257, 512, IR_MAX_CHIPS};

    for (size_t i = 0; i < COUNT_OF(counts); i++) {
        int chips = counts[i];
        struct draft draft;
        vtpu_module *module, *optimized;
        char expected[64];

        start(&draft, "module attributes {mhlo.num_partitions = ");
        fprintf(draft.out, "%d} { sdy.mesh @m = <[\"x\"=%d], device_ids=[", chips, chips);
        for (int chip = chips - 1; chip >= 0; chip--)
            fprintf(draft.out, "%d%s", chip, chip ? ", " : "]>");
        fprintf(draft.out, "func.func @main(%%x: tensor<%dxf32>", 2 * chips);
        expect_ok(finish(&draft, " {sdy.sharding = #sdy.sharding<@m, [{\"x\"}]>}) { return } }",
                         &module));
        expect_ok(vtpu_module_optimize(module, NULL, &optimized));
        assert_int_equal(vtpu_module_argument_shape(optimized, 0)->dims[0], 2);

        char *text = print(optimized);

        snprintf(expected, sizeof(expected), "{devices=[%d]%d,%d,", chips, chips - 1, chips - 2);
        expect_within(text, expected);
        free(text);
        vtpu_module_release(optimized);
        vtpu_module_release(module);
    }
}

static void a_vast_constant_needs_no_memory_until_its_values_are_there(void **state)
{
    static const char type[] = " : tensor<1048576x1048576xf64> return }";
    struct draft draft;

    start(&draft, "func.func @main() { %0 = stablehlo.constant dense<1.0>");
    expect_ok(outcome(&draft, type));
    start(&draft, "func.func @main() { %0 = stablehlo.constant dense<[[1.0]]>");
    expect_error(outcome(&draft, type), VTPU_INVALID_ARGUMENT, "this list is too short");
}

static void lists_are_limited(void **state)
{
    struct draft draft;

    start(&draft, "func.func @main(%x: tensor<f32>) { return %x");
    repeat(&draft, ", %x", IR_MAX_LIST);
    expect_error(outcome(&draft, "}"), VTPU_INVALID_ARGUMENT, "the limit is 65536 items");
}

static void the_size_of_the_text_is_limited(void **state)
{
    size_t size = (size_t)IR_MAX_TEXT_BYTES + 1;
    char *text = mmap(NULL, size, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    vtpu_module *module;

    assert_ptr_not_equal(text, MAP_FAILED);
    expect_error(vtpu_module_parse(text, size, NULL, &module), VTPU_INVALID_ARGUMENT,
                 "the limit is 2147483647");
    munmap(text, size);
}

static vtpu_status *outcome_of_calls(int depth, int width)
{
    struct draft draft;

    start(&draft, "func.func private @f0() { return }");
    for (int i = 1; i <= depth; i++) {
        fprintf(draft.out, "func.func %s @f%d() {", i < depth ? "private" : "", i);
        for (int k = 0; k < width; k++)
            fprintf(draft.out, "call @f%d() : () -> ()\n", i - 1);
        fputs("return }", draft.out);
    }
    return outcome(&draft, "");
}

static void what_calls_stand_for_is_limited(void **state)
{
    expect_ok(outcome_of_calls(150, 1));
    expect_error(outcome_of_calls(5000, 1), VTPU_INVALID_ARGUMENT, "nested too deeply");
    expect_ok(outcome_of_calls(10, 2));
    expect_error(outcome_of_calls(70, 2), VTPU_INVALID_ARGUMENT, "the program is too large");
}

static void what_aliases_stand_for_is_limited(void **state)
{
    struct draft draft;

    start(&draft, "!t0 = tuple<>");
    for (int i = 0; i < 70; i++)
        fprintf(draft.out, "!t%d = tuple<!t%d, !t%d>", i + 1, i, i);
    expect_error(outcome(&draft, ""), VTPU_INVALID_ARGUMENT, "the aliases stand for too much");
    start(&draft, "#a0 = 1");
    for (int i = 0; i < 300; i++)
        fprintf(draft.out, " #a%d = [#a%d]", i + 1, i);
    expect_error(outcome(&draft, ""), VTPU_INVALID_ARGUMENT, "nested too deeply");
}

static void a_large_constant_prints_in_hexadecimal_and_reads_back(void **state)
{
    struct draft draft;
    vtpu_module *module;
    vtpu_executable *executable;

    start(&draft, "func.func @main() -> tensor<300xi16> { %0 = stablehlo.constant dense<[0");
    for (int i = 1; i < 300; i++)
        fprintf(draft.out, ", %d", -101 * i);
    expect_ok(finish(&draft, "]> : tensor<300xi16> return %0 : tensor<300xi16> }", &module));

    char *text = print(module);

    expect_within(text, "dense<\"0x00009BFF36FF");
    vtpu_module_release(module);
    module = parse(text);
    expect_ok(vtpu_compile(module, NULL, &executable));
    for (int i = 0; i < 300; i++)
        assert_int_equal(((const int16_t *)vtpu_executable_result(executable, 0)->constant)[i],
                         -101 * i);
    vtpu_executable_release(executable);
    vtpu_module_release(module);
    free(text);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(line_endings_and_a_byte_order_mark_change_nothing),
        cmocka_unit_test(a_zero_byte_in_a_string_is_refused),
        cmocka_unit_test(text_that_is_cut_anywhere_is_refused),
        cmocka_unit_test(other_encodings_are_named),
        cmocka_unit_test(nesting_is_limited),
        cmocka_unit_test(rank_and_size_are_limited),
        cmocka_unit_test(a_sharding_keeps_all_of_its_chips),
        cmocka_unit_test(a_vast_constant_needs_no_memory_until_its_values_are_there),
        cmocka_unit_test(lists_are_limited),
        cmocka_unit_test(the_size_of_the_text_is_limited),
        cmocka_unit_test(what_calls_stand_for_is_limited),
        cmocka_unit_test(what_aliases_stand_for_is_limited),
        cmocka_unit_test(a_large_constant_prints_in_hexadecimal_and_reads_back),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
