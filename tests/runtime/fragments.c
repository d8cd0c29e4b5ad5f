/* SPDX-License-Identifier: MIT */
/* Whatever fits in the free pages of HBM can be allocated, however they are scattered. */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "programs.h"

#define PAGE UINT64_C(4096)
#define MIB (UINT64_C(1) << 20)
#define ROOM (24 * MIB)
/* A gate's code, constants, temporaries, argument and result, which last until the test ends. */
#define GATE_ROOM (5 * PAGE)

/* A u32 array whose elements count up from `first`. */
struct item {
    vtpu_buffer *buffer;
    uint64_t size;
    uint32_t first;
};

/* What the test holds, and so how much must still be there to be had. */
static struct item *items;
static size_t item_count, item_capacity;
static uint64_t free_room, random_state;

static uint64_t random_below(uint64_t limit)
{
    random_state = random_state * 6364136223846793005U + 1442695040888963407U;
    return (random_state >> 24) % limit;
}

static uint64_t whole_pages(uint64_t size)
{
    return (size + PAGE - 1) / PAGE * PAGE;
}

static vtpu_status *try_upload(uint64_t size, uint32_t first, vtpu_buffer **out_buffer)
{
    uint32_t *data = malloc(size);

    assert_non_null(data);
    for (size_t i = 0; i < size / 4; i++)
        data[i] = first + (uint32_t)i;

    vtpu_status *status = vtpu_buffer_upload(client, &VTPU_SHAPE(VTPU_U32, (int64_t)size / 4), data,
                                             size, NULL, out_buffer);

    free(data);
    return status;
}

static void add_item(struct item item)
{
    if (item_count == item_capacity) {
        item_capacity = 2 * item_capacity + 64;
        items = reallocarray(items, item_capacity, sizeof(*items));
        assert_non_null(items);
    }
    assert_true(whole_pages(item.size) <= free_room);
    free_room -= whole_pages(item.size);
    items[item_count++] = item;
}

static void make(uint64_t size)
{
    struct item item = {.size = size, .first = (uint32_t)random_below(UINT32_MAX)};

    OK(try_upload(size, item.first, &item.buffer));
    add_item(item);
}

static void make_copy(struct item item)
{
    OK(vtpu_buffer_copy(item.buffer, 0, &item.buffer));
    add_item(item);
}

static void check(struct item item)
{
    uint32_t *data = malloc(item.size);

    assert_non_null(data);
    OK(vtpu_buffer_download(item.buffer, data, item.size));
    for (size_t i = 0; i < item.size / 4; i++)
        if (data[i] != item.first + (uint32_t)i)
            fail_msg("element %zu of %zu has been overwritten", i, (size_t)item.size / 4);
    free(data);
}

static void check_all(void)
{
    for (size_t i = 0; i < item_count; i++)
        check(items[i]);
}

/* The last item takes its place. */
static void let_go(size_t index)
{
    vtpu_buffer_release(items[index].buffer);
    free_room += whole_pages(items[index].size);
    items[index] = items[--item_count];
}

/* Leaves so much of HBM: by the client's limit, or else by the chip having no more. */
static void open_with_room(uint64_t room, bool by_limit)
{
    if (by_limit)
        REOPEN(.memory_limit = room);
    else
        REOPEN(.sim_hbm_size = room);
    free_room = by_limit ? room : chip_info(0).hbm_free;
    if (free_room == room)
        return;

    /* A guest's chip has the size that it was given, so the rest is taken up. */
    vtpu_buffer *ballast;

    OK(vtpu_buffer_upload(client, &VTPU_SHAPE(VTPU_U8, (int64_t)(free_room - room)), &(char){0},
                          free_room - room, VTPU_OPTIONS(upload, .strides = (const int64_t[]){0}),
                          &ballast));
    settled(KEEP(buffer, ballast));
    free_room = room;
}

static int close_test(void **state)
{
    while (item_count)
        let_go(item_count - 1);
    free(items);
    items = NULL;
    item_capacity = 0;
    return fixture_close(state);
}

/* From 4 bytes to `most`, with each power of two as likely as the next. */
static uint64_t random_size(uint64_t most)
{
    uint64_t scale = most >> random_below(64 - (uint64_t)__builtin_clzll(most / 4));
    uint64_t size = (scale / 2 + random_below(scale / 2 + 1) + 3) / 4 * 4;

    return random_below(4) ? size : whole_pages(size);
}

static void fill(uint64_t most)
{
    while (free_room) {
        struct item other = item_count ? items[random_below(item_count)] : (struct item){0};

        if (other.size && other.size <= most && other.size <= free_room && !random_below(4))
            make_copy(other);
        else
            make(random_size(most < free_room ? most : free_room));
    }
}

static void thin_out(void)
{
    static const unsigned percentages[] = {50, 80, 97};
    unsigned percent = percentages[random_below(COUNT(percentages))];
    bool spares_the_tiny = random_below(2);

    for (size_t i = item_count; i-- > 0;)
        if (random_below(100) < (spares_the_tiny && items[i].size < PAGE ? 30 : percent))
            let_go(i);
}

/* While a launch is unfinished, with another waiting behind it to read a scattered array. */
static void fill_behind_a_gate(void)
{
    struct gate gate;

    if (free_room < 4 * GATE_ROOM)
        return;
    free_room -= GATE_ROOM;
    make(free_room / 4 / PAGE * PAGE);
    gate_launch(&gate, NULL, four(0));
    make_copy(items[item_count - 1]);
    while (free_room)
        make(random_below(3) ? random_size(free_room) : free_room);
    gate_open(&gate);
}

static void churn(bool by_limit)
{
    const char *asked = getenv("VTPU_TEST_SEED");

    random_state = asked ? strtoull(asked, NULL, 10) : by_limit;
    open_with_room(ROOM, by_limit);
    for (int round = 0; round < (on_sim() ? 12 : 3); round++) {
        fill(256 << 10 << random_below(6));
        thin_out();
        if (round % 3 == 2)
            fill_behind_a_gate();
        else if (free_room)
            make(free_room);
        check_all();
        thin_out();
    }
}

static void any_pattern_of_sizes_and_frees_leaves_all_of_a_limit_usable(void **state)
{
    churn(true);
}

static void any_pattern_of_sizes_and_frees_leaves_all_of_a_chip_usable(void **state)
{
    churn(false);
}

/* Leaves a page in use in every quarter of a mebibyte. */
static void scatter_survivors(void)
{
    open_with_room(ROOM, true);
    while (free_room) {
        make(PAGE);
        make(MIB / 4 - PAGE);
    }
    for (size_t i = item_count; i-- > 0;)
        if (items[i].size > PAGE)
            let_go(i);
    check_all();
}

/* (u32[n] x) -> the reverse of x + c, times x, where c is a constant that counts from 0. */
static vtpu_program *program_with_a_constant(size_t n)
{
    char *text;
    size_t size;
    FILE *out = open_memstream(&text, &size);

    assert_non_null(out);
    fprintf(out, "!a = tensor<%zuxui32>\nfunc.func @main(%%x: !a) -> !a {\n", n);
    fputs("%c = stablehlo.constant dense<\"0x", out);
    for (uint32_t i = 0; i < n; i++)
        fprintf(out, "%08x", __builtin_bswap32(i));
    fputs("\"> : !a\n%s = stablehlo.add %x, %c : !a\n"
          "%r = stablehlo.reverse %s, dims = [0] : !a\n"
          "%p = stablehlo.multiply %r, %x : !a\nreturn %p : !a }",
          out);
    fclose(out);

    vtpu_program *program = program_of(text);

    free(text);
    return program;
}

static void a_program_runs_in_scattered_pages(void **state)
{
    const uint32_t n = 1 << 19;
    uint32_t *got = malloc(4 * n);
    vtpu_buffer *x;

    scatter_survivors();
    OK(try_upload(4 * n, 5, &x));
    KEEP(buffer, x);

    vtpu_program *program = program_with_a_constant(n);

    for (int step = 0; step < 3; step++) {
        vtpu_buffer *result = LAUNCH(program, NULL, 1, x).results[0];

        OK(vtpu_buffer_download(result, got, 4 * n));
        for (uint32_t i = 0; i < n; i++)
            assert_int_equal(got[i], (uint32_t)((5 + 2 * (n - 1 - i)) * (5 + i)));
        /* The constant, the argument, the result and the temporary. */
        assert_true(chip_info(0).peak_bytes_in_use >= 16 * (uint64_t)n);
        drop(result);
    }
    check_all();
    free(got);
}

static void the_counters_count_a_gathered_page_once(void **state)
{
    scatter_survivors();

    uint64_t survivors = item_count * PAGE;

    assert_int_equal(chip_info(0).bytes_in_use, survivors);
    make(10 * MIB + 256);
    assert_int_equal(chip_info(0).bytes_in_use, survivors + 10 * MIB + 256);
    assert_int_equal(chip_info(0).bytes_reserved, ROOM);
    while (item_count)
        let_go(0);
    OK(vtpu_client_trim(client));
    assert_int_equal(chip_info(0).bytes_reserved, 0);
}

static void a_shortage_says_what_is_free_and_what_of_it_is_in_whole_pages(void **state)
{
    vtpu_buffer *refused;

    open_with_room(MIB / 4, true);
    for (int page = 0; page < 60; page++)
        make(3072);
    FAILS(try_upload(MIB, 0, &refused), VTPU_RESOURCE_EXHAUSTED,
          "and 76.00 KiB of 256.00 KiB is free. This client uses 180.00 KiB");
    FAILS(try_upload(5 * PAGE, 0, &refused), VTPU_RESOURCE_EXHAUSTED,
          "76.00 KiB of 256.00 KiB is free, but only 16.00 KiB in whole pages.");
    make(4 * PAGE);
    check_all();
}

static void an_array_in_a_larger_recycled_block_gives_the_rest_back(void **state)
{
    struct gate gate;

    open_with_room(ROOM, true);
    free_room -= GATE_ROOM;
    make(4 * MIB + 1000 * 1024);
    make(4 * MIB);
    gate_launch(&gate, NULL, four(0));
    make_copy(items[0]);

    uint64_t address = info_of(items[2].buffer).address;

    let_go(2);
    make_copy(items[1]);
    assert_int_equal(info_of(items[2].buffer).address, address);
    gate_open(&gate);
    make(free_room);
    check_all();
}

static void a_reset_takes_gathered_arrays_like_any_other(void **state)
{
    scatter_survivors();
    make(8 * MIB);
    make(8 * MIB);
    check_all();
    let_go(item_count - 1);

    uint32_t resets = chip_info(0).resets;
    vtpu_buffer *view;

    OK(vtpu_buffer_view(items[item_count - 1].buffer, &VTPU_SHAPE(VTPU_F32, 4), NULL, &view));
    KEEP(buffer, view);
    OK(vtpu_client_inject_fault(client, 0, "reset", 0));
    while (chip_info(0).resets == resets)
        usleep(1000);
    OK(vtpu_client_initialize(client));
    FAILS(try_download(view), VTPU_DATA_LOSS, "was reset");
    assert_int_equal(chip_info(0).bytes_reserved, 0);
    while (item_count)
        let_go(0);
    make(ROOM);
    drop(view);
    check_all();
}

/* More than the 65,536 bindings that a file has besides those for its HBM's pages. */
static void an_array_may_have_a_piece_for_every_other_page(void **state)
{
    const char *asked = getenv("VTPU_TEST_PIECES");
    /* So many would take minutes in an emulated guest, so there they have to be asked for. */
    uint64_t pieces = asked ? strtoull(asked, NULL, 10) : on_sim() ? 66048 : 1024;

    open_with_room(2 * pieces * PAGE, true);
    make(PAGE);
    while (free_room) {
        make_copy(items[0]);
        if (item_count % 128 == 0)
            check(items[item_count - 1]);
    }
    check(items[item_count - 1]);
    for (size_t i = item_count; i-- > 0;)
        if (info_of(items[i].buffer).address / PAGE % 2)
            let_go(i);
    assert_int_equal(free_room, pieces * PAGE);
    make(free_room);
    check(items[item_count - 1]);
    let_go(item_count - 1);
    while (free_room)
        make(2 * PAGE);
    check(items[0]);
    check(items[item_count - 1]);
}

#define FRAGMENT_TEST(function) cmocka_unit_test_setup_teardown(function, fixture_open, close_test)

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        FRAGMENT_TEST(any_pattern_of_sizes_and_frees_leaves_all_of_a_limit_usable),
        FRAGMENT_TEST(any_pattern_of_sizes_and_frees_leaves_all_of_a_chip_usable),
        FRAGMENT_TEST(a_program_runs_in_scattered_pages),
        FRAGMENT_TEST(the_counters_count_a_gathered_page_once),
        FRAGMENT_TEST(a_shortage_says_what_is_free_and_what_of_it_is_in_whole_pages),
        FRAGMENT_TEST(an_array_in_a_larger_recycled_block_gives_the_rest_back),
        FRAGMENT_TEST(a_reset_takes_gathered_arrays_like_any_other),
        FRAGMENT_TEST(an_array_may_have_a_piece_for_every_other_page),
    };

    return RUN_TESTS(tests);
}
