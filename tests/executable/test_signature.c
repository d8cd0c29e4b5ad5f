// SPDX-License-Identifier: MIT
// An executable's leaves: when it is fresh, when it is loaded, and when its file has none.
#include "program/executable.h"

#include <vtpu/compiler.h>

#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include <cmocka.h>

#define LONG "tensor<2x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x3xf32>"

static const char SHARDED[] =
    "module attributes {mhlo.num_partitions = 4 : i32} {\n"
    "sdy.mesh @mesh = <[\"x\"=2, \"y\"=2]>\n"
    "func.func @main(%t: !stablehlo.token,\n"
    "    %x: tensor<4x6xf32> {sdy.sharding = #sdy.sharding<@mesh, [{}, {\"y\"}]>}, %long: " LONG
    ")\n"
    "    -> (tensor<4x6xf32>, !stablehlo.token, " LONG ") {\n"
    "  %y = stablehlo.negate %x : tensor<4x6xf32>\n"
    "  return %y, %t, %long : tensor<4x6xf32>, !stablehlo.token, " LONG "\n"
    "}}";

static int set_up(void **state)
{
    vtpu_module *module;
    assert_null(vtpu_module_parse(SHARDED, strlen(SHARDED), NULL, &module));
    assert_null(vtpu_compile(module, NULL, (vtpu_executable **)state));
    vtpu_module_release(module);
    return 0;
}

static int tear_down(void **state)
{
    vtpu_executable_release(*state);
    return 0;
}

static void expect_split(const vtpu_leaf_info *leaf)
{
    assert_true(leaf->shape->type == VTPU_F32 && leaf->rank == 2 && leaf->sharding->copies == 2);
    assert_memory_equal(leaf->dims, ((int64_t[]){4, 3}), 16);
    assert_memory_equal(leaf->sharding->pieces, ((int64_t[]){1, 2}), 16);
    assert_memory_equal(leaf->sharding->holders, ((int64_t[]){0, 2, 1, 3}), 32);
}

static void expect_long(const vtpu_leaf_info *leaf)
{
    assert_true(leaf->shape->rank == 1 && leaf->rank == 17);
    assert_true(leaf->dims[0] == 2 && leaf->dims[1] == 1 && leaf->dims[16] == 3);
    assert_true(leaf->sharding->copies == 4 && !leaf->sharding->pieces);
}

static void expect_signature(const vtpu_executable *executable)
{
    const vtpu_signature *signature;
    assert_null(vtpu_executable_signature(executable, &signature));
    assert_true(signature->argument_count == 3 && signature->result_count == 3);
    assert_true(!signature->arguments[0]->shape && !signature->results[1]->shape);
    expect_split(signature->arguments[1]);
    expect_split(signature->results[0]);
    expect_long(signature->arguments[2]);
    expect_long(signature->results[2]);
}

// Saves and loads the executable with these leaves in place of its own.
static vtpu_executable *with_leaves(const vtpu_executable *executable, struct saved_leaves leaves)
{
    struct executable_contents contents = executable->contents;
    vtpu_executable *changed;
    contents.leaves = leaves;
    assert_null(executable_create(&contents, &changed));
    return changed;
}

static void the_leaves_have_tokens_shardings_and_high_ranks(void **state)
{
    expect_signature(*state);
}

static void a_file_with_no_leaves_gets_them_from_its_module(void **state)
{
    vtpu_executable *old = with_leaves(*state, (struct saved_leaves){0});
    assert_int_equal(old->contents.leaves.count, 0);
    expect_signature(old);
    vtpu_executable_release(old);
}

static void expect_damage(const vtpu_executable *executable, struct saved_leaves leaves)
{
    vtpu_executable *damaged = with_leaves(executable, leaves);
    const vtpu_signature *signature;
    vtpu_status *status = vtpu_executable_signature(damaged, &signature);
    assert_int_equal(vtpu_status_code(status), VTPU_DATA_LOSS);
    assert_null(signature);
    vtpu_status_free(status);
    vtpu_executable_release(damaged);
}

static void damaged_leaves_are_refused(void **state)
{
    const vtpu_executable *executable = *state;
    struct saved_leaves good = executable->contents.leaves;
    struct vtpu_saved_leaf records[6];
    int64_t numbers[64];
    struct saved_leaves copy = {good.count, records, good.number_count, numbers};
    assert_true(good.count == 6 && good.number_count <= 64);

    expect_damage(executable, (struct saved_leaves){5, good.at, good.number_count, good.numbers});
    expect_damage(executable,
                  (struct saved_leaves){6, good.at, good.number_count - 1, good.numbers});
    for (size_t i = 0; i < good.count + good.number_count; i++) {
        memcpy(records, good.at, sizeof(records));
        memcpy(numbers, good.numbers, good.number_count * sizeof(*numbers));
        if (i < good.count)
            records[i].rank++;
        else
            numbers[i - good.count] = 5;
        expect_damage(executable, copy);
    }
}

static void a_partition_that_holds_two_pieces_is_refused(void **state)
{
    const vtpu_executable *executable = *state;
    struct saved_leaves leaves = executable->contents.leaves;
    int64_t numbers[64];

    // The first numbers are x's two counts of pieces, and then its holders.
    leaves.numbers = memcpy(numbers, leaves.numbers, leaves.number_count * sizeof(*numbers));
    numbers[3] = numbers[2];
    expect_damage(executable, leaves);
}

static void a_file_with_no_leaves_and_a_damaged_module_is_refused(void **state)
{
    const char *const modules[] = {"module {}", "", "module {", "func.func @main() { return }"};

    for (size_t i = 0; i < sizeof(modules) / sizeof(*modules); i++) {
        vtpu_executable changed = {.contents = ((vtpu_executable *)*state)->contents};
        changed.contents.module = modules[i];
        changed.contents.module_size = strlen(modules[i]);
        expect_damage(&changed, (struct saved_leaves){0});
    }
}

// A module that is one chip's program already may say how its arrays were cut.
static void a_modules_own_shardings_count_only_if_they_fit(void **state)
{
    static const struct {
        const char *type, *sharding;
        bool fits;
    } cases[] = {
        {"tensor<3xf32>", "{devices=[2]1,0}", true},
        {"tensor<3xf32>", "{devices=[2]1,1}", false},
        {"tensor<3xf32>", "{devices=[2]0,2}", false},
        {"tensor<f32>", "{devices=,2]0,1 last_tile_dim_replicate}", false},
    };

    for (size_t i = 0; i < sizeof(cases) / sizeof(*cases); i++) {
        char text[512];
        vtpu_module *module;
        vtpu_executable *executable;
        const vtpu_signature *signature;
        snprintf(text, sizeof(text),
                 "module attributes {mhlo.num_partitions = 2 : i32,\n"
                 "    mhlo.spmd_parameters_shardings = [\"%s\"]} {\n"
                 "func.func @main(%%x: %s) { return } }",
                 cases[i].sharding, cases[i].type);
        assert_null(vtpu_module_parse(text, strlen(text), NULL, &module));
        assert_null(vtpu_compile(module, NULL, &executable));
        assert_null(vtpu_executable_signature(executable, &signature));
        assert_int_equal(signature->arguments[0]->sharding != NULL, cases[i].fits);
        vtpu_executable_release(executable);
        vtpu_module_release(module);
    }
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(the_leaves_have_tokens_shardings_and_high_ranks),
        TEST(a_file_with_no_leaves_gets_them_from_its_module),
        TEST(damaged_leaves_are_refused),
        TEST(a_partition_that_holds_two_pieces_is_refused),
        TEST(a_file_with_no_leaves_and_a_damaged_module_is_refused),
        cmocka_unit_test(a_modules_own_shardings_count_only_if_they_fit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
