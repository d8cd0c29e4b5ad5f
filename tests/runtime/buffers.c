/* SPDX-License-Identifier: MIT */
/* Moving arrays to a chip, between chips and back; and calls that are made wrongly. */
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "programs.h"

static uint64_t seed = 1;

static uint32_t below(uint32_t limit)
{
    seed = seed * 6364136223846793005U + 1442695040888963407U;
    return (uint32_t)(seed >> 33) % limit;
}

static unsigned char *random_bytes(size_t size)
{
    uint64_t *words = malloc(size + sizeof(*words));

    assert_non_null(words);
    for (size_t i = 0; i <= size / sizeof(*words); i++)
        words[i] = seed = seed * 6364136223846793005U + 1442695040888963407U;
    return (unsigned char *)words;
}

static size_t host_size(const vtpu_shape *shape)
{
    uint64_t size;

    OK(vtpu_shape_host_size(shape, &size));
    return size;
}

static void assert_downloads_as(vtpu_buffer *buffer, const void *expected, size_t size)
{
    unsigned char *back = calloc(size + 2, 1);

    assert_non_null(back);
    /* At an odd address half of the time, and with a byte after it that must stay. */
    size_t offset = below(2);

    OK(vtpu_buffer_download(buffer, back + offset, size));
    assert_int_equal(memcmp(back + offset, expected, size), 0);
    assert_int_equal(back[offset + size], 0);
    free(back);
}

static vtpu_shape random_shape(void)
{
    static const int64_t sides[] = {0, 1, 1, 2, 2, 2, 3, 7, 8, 9, 127, 129};
    vtpu_shape shape = {.type = VTPU_PRED + below(VTPU_C128),
                        .rank = below(2) ? below(4) : below(17)};
    int64_t count = 1;

    for (int d = 0; d < shape.rank; d++) {
        int64_t side = sides[shape.rank > 4 ? 1 + below(5) : below(COUNT(sides))];

        shape.dims[d] = count * side > 5000 ? 1 : side;
        count *= shape.dims[d] ? shape.dims[d] : 1;
    }
    return shape;
}

static vtpu_layout random_layout(int rank)
{
    vtpu_layout layout = {0};

    for (int i = 0; i < rank; i++) {
        uint32_t j = below(i + 1);

        layout.minor_to_major[i] = layout.minor_to_major[j];
        layout.minor_to_major[j] = (uint8_t)i;
    }
    if (rank >= 2 && below(2)) {
        layout.packing = 1 << below(2);
        layout.tile_rows = layout.packing << below(2);
        layout.tile_columns = 1 << below(4);
    }
    return layout;
}

static void any_array_comes_back_as_it_went(void **state)
{
    REOPEN(.chips = 2);
    for (int round = 0; round < 300; round++) {
        vtpu_shape shape = random_shape(), bound = shape, real;
        vtpu_layout layout = random_layout(shape.rank);
        size_t size = host_size(&shape);
        unsigned char *data = random_bytes(size);
        vtpu_buffer *buffer, *copy;

        for (int i = 0; shape.rank && i < round % 3; i++) {
            uint32_t d = below(shape.rank);

            bound.dims[d] += below(3);
            bound.dynamic |= 1U << d;
        }
        OK(vtpu_buffer_upload(client, &shape, data, size,
                              VTPU_OPTIONS(upload, .bound = &bound,
                                           .layout = below(2) || shape.rank > 4 ? &layout : NULL),
                              &buffer));
        OK(vtpu_buffer_copy(buffer, below(2), &copy));
        OK(vtpu_buffer_shape(copy, &real));
        assert_memory_equal(real.dims, shape.dims, sizeof(shape.dims));
        assert_downloads_as(buffer, data, size);
        assert_downloads_as(copy, data, size);
        vtpu_buffer_release(buffer);
        vtpu_buffer_release(copy);
        free(data);
    }
}

static void an_upload_is_tiled_as_its_layout_says(void **state)
{
    const vtpu_layout tiled = {{1, 0}, 2, 2, 1};
    float data[3][5], raw[24];
    vtpu_buffer *buffer, *view;

    for (int i = 0; i < 15; i++)
        data[i / 5][i % 5] = (float)i;
    OK(vtpu_buffer_upload(client, &VTPU_SHAPE(VTPU_F32, 3, 5), data, sizeof(data),
                          VTPU_OPTIONS(upload, .layout = &tiled), &buffer));
    OK(vtpu_buffer_view(KEEP(buffer, buffer), &VTPU_SHAPE(VTPU_F32, 24), NULL, &view));
    OK(vtpu_buffer_download(KEEP(buffer, view), raw, sizeof(raw)));
    for (int r = 0; r < 3; r++)
        for (int c = 0; c < 5; c++)
            EQUAL(raw[(r / 2 * 3 + c / 2) * 4 + r % 2 * 2 + c % 2], data[r][c]);

    /* A program takes it in any layout. */
    HOLDS(LAUNCH(program_of(MAIN(
                     "(%x: tensor<3x5xf32>) -> tensor<1x5xf32>",
                     "%r = stablehlo.slice %x [2:3, 0:5] : (tensor<3x5xf32>) -> tensor<1x5xf32>\n"
                     "return %r : tensor<1x5xf32>")),
                 NULL, 1, buffer)
              .results[0],
          10, 11, 12, 13, 14);
}

static vtpu_status *upload_strided(const float *first, int64_t row, int64_t column,
                                   vtpu_buffer **out)
{
    vtpu_status *status =
        vtpu_buffer_upload(client, &VTPU_SHAPE(VTPU_F32, 2, 3), first, 24,
                           VTPU_OPTIONS(upload, .strides = (int64_t[]){row, column}), out);

    KEEP(buffer, *out);
    return status;
}

static void an_upload_follows_strides_of_any_sign(void **state)
{
    const float data[] = {0, 1, 2, 3, 4, 5};
    vtpu_buffer *buffer;

    OK(upload_strided(data, 4, 8, &buffer));
    HOLDS(buffer, 0, 2, 4, 1, 3, 5);
    OK(upload_strided(data + 5, -12, -4, &buffer));
    HOLDS(buffer, 5, 4, 3, 2, 1, 0);
    OK(upload_strided(data + 1, 0, 8, &buffer));
    HOLDS(buffer, 1, 3, 5, 1, 3, 5);
    FAILS(upload_strided(data, 4, INT64_MAX - 3, &buffer), VTPU_INVALID_ARGUMENT, "too large");
}

/* A host array in a block of random bytes. */
struct view {
    size_t rank, item, count, block_size, origin;
    int64_t dims[VTPU_MAX_HOST_RANK], strides[VTPU_MAX_HOST_RANK];
    unsigned char *block;
};

/* Its dimensions lie in any order and direction, with gaps of any number of bytes, or none. */
static struct view random_view(enum vtpu_type type, const int64_t *dims, size_t rank, bool overlaps)
{
    struct view view = {rank, vtpu_type_size(type), 1, .origin = below(2) ? below(16) : 0};
    const size_t gap_units[] = {0, 1, view.item, 9 * view.item};
    size_t unit = gap_units[below(COUNT(gap_units))], extent = view.item, order[VTPU_MAX_HOST_RANK];

    for (size_t i = 0; i < rank; i++) {
        size_t j = below(i + 1);

        order[i] = i;
        order[i] = order[j];
        order[j] = i;
    }
    for (size_t i = 0; i < rank; i++) {
        size_t d = order[i], steps = dims[d] ? (size_t)dims[d] - 1 : 0;
        size_t stride = overlaps && !below(3) ? unit * below(2) : extent + unit * below(2);
        bool is_reversed = !below(3);

        view.dims[d] = dims[d];
        view.strides[d] = is_reversed ? -(int64_t)stride : (int64_t)stride;
        view.origin += is_reversed ? stride * steps : 0;
        view.count *= (size_t)dims[d];
        extent += stride * steps;
    }
    view.block_size = extent + 32;
    view.block = random_bytes(view.block_size);
    return view;
}

/* Where in the block its nth element is, in row-major order. */
static size_t place_of(const struct view *view, size_t nth)
{
    size_t place = view->origin;

    for (size_t d = view->rank; d-- > 0; nth /= (size_t)view->dims[d])
        place += nth % (size_t)view->dims[d] * (size_t)view->strides[d];
    return place;
}

/* Up from one view and down to another, whose `dims` are given only if they are not the shape's. */
static void move_between_views(const vtpu_shape *shape, const int64_t *dims, size_t rank)
{
    struct view from = random_view(shape->type, dims ? dims : shape->dims, rank, true);
    struct view to = random_view(shape->type, from.dims, rank, false);
    unsigned char *dense = malloc(host_size(shape) + 1), *expected = malloc(to.block_size);
    vtpu_buffer *buffer;
    vtpu_event *event;

    assert_true(dense && expected);
    memcpy(expected, to.block, to.block_size);
    for (size_t i = 0; i < from.count; i++) {
        memcpy(dense + i * from.item, from.block + place_of(&from, i), from.item);
        memcpy(expected + place_of(&to, i), dense + i * to.item, to.item);
    }
    OK(vtpu_buffer_upload(
        client, shape, from.block + from.origin, host_size(shape),
        VTPU_OPTIONS(upload, .strides = from.strides, .dims = dims, .rank = dims ? rank : 0),
        &buffer));
    memset(from.block, 0, from.block_size);
    assert_downloads_as(buffer, dense, host_size(shape));
    OK(vtpu_buffer_download_strided(
        buffer, to.block + to.origin, to.block_size,
        VTPU_OPTIONS(download, .strides = to.strides, .dims = dims, .rank = dims ? rank : 0),
        &event));
    OK(vtpu_event_wait(event));
    assert_int_equal(memcmp(to.block, expected, to.block_size), 0);
    vtpu_event_release(event);
    vtpu_buffer_release(buffer);
    free(from.block);
    free(to.block);
    free(dense);
    free(expected);
}

static void any_view_goes_up_and_comes_down(void **state)
{
    for (int round = 0; round < 300; round++) {
        vtpu_shape shape = random_shape();

        shape.rank = shape.rank < 8 ? shape.rank : 8;
        move_between_views(&shape, NULL, (size_t)shape.rank);
    }
    /* Large enough to be pinned. */
    for (int round = 0; round < 12; round++)
        move_between_views(&VTPU_SHAPE(round % 2 ? VTPU_C128 : VTPU_F64, 131, 129), NULL, 2);
}

static void a_host_array_may_have_more_dimensions_than_its_buffer(void **state)
{
    int64_t dims[VTPU_MAX_HOST_RANK + 1];
    float data[4] = {0};
    vtpu_buffer *buffer;

    for (size_t d = 0; d < COUNT(dims); d++)
        dims[d] = d % 4 ? 1 : 2;
    for (enum vtpu_type type = VTPU_PRED; type <= VTPU_C128; type++)
        move_between_views(&VTPU_SHAPE(type, 256), dims, VTPU_MAX_HOST_RANK);
    FAILS(vtpu_buffer_upload(client, &VTPU_SHAPE(VTPU_F32, 4), data, sizeof(data),
                             VTPU_OPTIONS(upload, .dims = dims, .rank = 33), &buffer),
          VTPU_UNIMPLEMENTED, "rank 33", "32");
    FAILS(vtpu_buffer_upload(client, &VTPU_SHAPE(VTPU_F32, 4), data, sizeof(data),
                             VTPU_OPTIONS(upload, .dims = dims, .rank = 9), &buffer),
          VTPU_INVALID_ARGUMENT, "as many elements as f32[4]");
}

static void a_sparse_view_is_read_without_its_gaps(void **state)
{
    const size_t gap = 1 << 30;
    float *memory = mmap(NULL, 2 * gap, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    vtpu_buffer *buffer;

    assert_true(memory != MAP_FAILED);
    for (size_t i = 0; i < 2; i++) {
        float *row = memory + i * gap / sizeof(float);

        assert_int_equal(mprotect(row, 3 * sizeof(float), PROT_READ | PROT_WRITE), 0);
        for (size_t j = 0; j < 3; j++)
            row[j] = (float)(3 * i + j);
    }
    OK(upload_strided(memory, (int64_t)gap, 4, &buffer));
    HOLDS(buffer, 0, 1, 2, 3, 4, 5);
    munmap(memory, 2 * gap);
}

static void a_download_that_would_lose_elements_is_refused(void **state)
{
    float data[8] = {0};
    vtpu_buffer *buffer;
    vtpu_event *event;

    OK(upload_strided(data, 12, 4, &buffer));
    FAILS(vtpu_buffer_download_strided(buffer, data, sizeof(data),
                                       VTPU_OPTIONS(download, .strides = (int64_t[]){8, 4}),
                                       &event),
          VTPU_INVALID_ARGUMENT, "overlap");
    FAILS(vtpu_buffer_download_strided(buffer, data, sizeof(data),
                                       VTPU_OPTIONS(download, .strides = (int64_t[]){21, 4}),
                                       &event),
          VTPU_INVALID_ARGUMENT, "spans 33 bytes", "room for 32");
}

static void move_large_arrays(void)
{
    const vtpu_shape shapes[] = {VTPU_SHAPE(VTPU_BF16, 3, 700, 301), VTPU_SHAPE(VTPU_U8, 2500001),
                                 VTPU_SHAPE(VTPU_C64, 90001, 3)};

    for (size_t i = 0; i < COUNT(shapes); i++) {
        size_t size = host_size(&shapes[i]);
        unsigned char *data = random_bytes(size), *lent = malloc(size);
        vtpu_buffer *buffer, *copy;

        assert_non_null(lent);
        OK(vtpu_buffer_upload(client, &shapes[i], memcpy(lent, data, size), size,
                              VTPU_OPTIONS(upload, .borrow = i == 1), &buffer));
        if (i == 1)
            settled(buffer);
        memset(lent, 0, size);
        OK(vtpu_buffer_copy(KEEP(buffer, buffer), 1, &copy));
        OK(vtpu_buffer_download(KEEP(buffer, copy), lent, size));
        assert_int_equal(memcmp(lent, data, size), 0);
        free(lent);
        free(data);
    }
}

static void a_large_array_moves_with_no_staging(void **state)
{
    REOPEN(.chips = 2);
    move_large_arrays();
    assert_in_range(chip_info(0).host_bytes_reserved + chip_info(1).host_bytes_reserved, 1,
                    1 << 20);
}

static void a_large_array_moves_when_its_pages_cannot_be_pinned(void **state)
{
    int status;

    if (on_sim()) {
        print_message("the sim never refuses to pin\n");
        skip();
    }

    pid_t child = fork();

    if (child == 0) {
        setenv("CMOCKA_TEST_ABORT", "1", 1);
        REOPEN(.chips = 2);
        assert_int_equal(setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){0, 0}), 0);
        assert_true(geteuid() != 0 || setuid(65534) == 0);
        move_large_arrays();
        _exit(chip_info(0).host_bytes_reserved < 1 << 20);
    }
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
}

static void a_bad_host_array_is_refused(void **state)
{
    const vtpu_shape dynamic = {VTPU_F32, 1, {4}, .dynamic = 1},
                     huge = VTPU_SHAPE(VTPU_F32, INT64_MAX, 4);
    const vtpu_shape *five = &VTPU_SHAPE(VTPU_F32, 5);
    const vtpu_layout twice = {{0, 0}};
    const float data[5] = {0};
    vtpu_buffer *buffer;

    FAILS(vtpu_buffer_upload(client, five, data, 16, NULL, &buffer), VTPU_INVALID_ARGUMENT,
          "f32[5] has 20 bytes, but 16");
    FAILS(vtpu_buffer_upload(client, five, NULL, 20, NULL, &buffer), VTPU_INVALID_ARGUMENT, "NULL");
    FAILS(vtpu_buffer_upload(client, &dynamic, data, 16, NULL, &buffer), VTPU_INVALID_ARGUMENT,
          "real sizes");
    FAILS(vtpu_buffer_upload(client, &huge, data, 16, NULL, &buffer), VTPU_INVALID_ARGUMENT, "");
    FAILS(vtpu_buffer_upload(client, five, data, 20, VTPU_OPTIONS(upload, .bound = &dynamic),
                             &buffer),
          VTPU_INVALID_ARGUMENT, "over its bound");
    FAILS(vtpu_buffer_upload(client, five, data, 20, VTPU_OPTIONS(upload, .chip = 1), &buffer),
          VTPU_INVALID_ARGUMENT, "no chip 1");
    FAILS(vtpu_buffer_upload(client, &VTPU_SHAPE(VTPU_F32, 5, 1), data, 20,
                             VTPU_OPTIONS(upload, .layout = &twice), &buffer),
          VTPU_INVALID_ARGUMENT, "each dimension once");
    FAILS(vtpu_buffer_upload(NULL, five, data, 20, NULL, &buffer), VTPU_INVALID_ARGUMENT,
          "vtpu_buffer_upload: client is NULL");
    assert_null(buffer);
}

static void structures_of_earlier_and_later_releases_are_understood(void **state)
{
    struct {
        vtpu_stream_options options;
        uint64_t later;
    } longer = {{.size = sizeof(longer)}};
    vtpu_stream_options shorter = {.size = offsetof(vtpu_stream_options, priority), .priority = 99};
    vtpu_chip_info info = {.size = offsetof(vtpu_chip_info, hbm_size), .hbm_size = 7};
    vtpu_stream *stream;

    new_stream(&shorter);
    new_stream(&longer.options);
    longer.later = 1;
    FAILS(vtpu_stream_create(client, &longer.options, &stream), VTPU_UNIMPLEMENTED,
          "does not know");
    FAILS(vtpu_stream_create(client, &(vtpu_stream_options){0}, &stream), VTPU_INVALID_ARGUMENT,
          "`size`");
    OK(vtpu_client_chip_info(client, 0, &info));
    assert_true(info.cores > 0 && info.hbm_size == 7);
}

static void another_clients_handles_are_refused(void **state)
{
    vtpu_client *first = client;
    vtpu_buffer *x = four(1);
    vtpu_variable *w = variable_of(1);
    vtpu_token *token = new_token(NULL);

    OK(vtpu_client_create(VTPU_OPTIONS(client, .chips = 1), &client));

    vtpu_program *increment = program_of(increment_text);

    FAILS(TRY_LAUNCH(increment, NULL, 1, x).status, VTPU_INVALID_ARGUMENT, "another client's");
    FAILS(TRY_LAUNCH(increment, WITH(.token = token), 1, four(1)).status, VTPU_INVALID_ARGUMENT,
          "token is another client's");
    FAILS(TRY_CALL(FUNCTION(increment_text, UPDATED), NULL, 0, VTPU_VARIABLE(w)).status,
          VTPU_INVALID_ARGUMENT, "variable is another client's");
    vtpu_client_destroy(client);
    client = first;
}

static void handles_outlive_their_client_and_report_it(void **state)
{
    vtpu_program *increment = program_of(increment_text);
    vtpu_stream *stream = new_stream(NULL);
    vtpu_token *token = new_token(NULL);
    vtpu_buffer *x = four(1);
    struct outcome endless = spin(WITH(.stream = stream, .token = token), four(0));

    vtpu_client_destroy(client);
    client = NULL;
    FAILS(vtpu_event_wait(endless.event), VTPU_ABORTED, "destroyed");
    FAILS(try_download(x), VTPU_FAILED_PRECONDITION, "destroyed");
    FAILS(TRY_LAUNCH(increment, WITH(.stream = stream), 1, x).status, VTPU_FAILED_PRECONDITION,
          "destroyed");
    vtpu_token_cancel_async(token);
    vtpu_token_cancel(token);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        TEST(any_array_comes_back_as_it_went),
        TEST(an_upload_is_tiled_as_its_layout_says),
        TEST(an_upload_follows_strides_of_any_sign),
        TEST(any_view_goes_up_and_comes_down),
        TEST(a_host_array_may_have_more_dimensions_than_its_buffer),
        TEST(a_sparse_view_is_read_without_its_gaps),
        TEST(a_download_that_would_lose_elements_is_refused),
        TEST(a_large_array_moves_with_no_staging),
        TEST(a_large_array_moves_when_its_pages_cannot_be_pinned),
        TEST(a_bad_host_array_is_refused),
        TEST(structures_of_earlier_and_later_releases_are_understood),
        TEST(another_clients_handles_are_refused),
        TEST(handles_outlive_their_client_and_report_it),
    };

    return RUN_TESTS(tests);
}
