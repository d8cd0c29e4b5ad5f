/* SPDX-License-Identifier: MIT */
#include "compiler/expand/matrices.h"

/* Kernels whose sizes are static are cut and shared better, which is worth this much more code. */
#define MOST_UNROLLED 12

struct span span_from(struct ir_builder *b, struct index i, struct index size)
{
    return (struct span){i, index_narrow(index_sub(b, size, i), 1, size.max)};
}

struct span span_after(struct ir_builder *b, struct index i, struct index size)
{
    struct index start = index_plus(b, i, 1);

    return (struct span){start, index_narrow(index_sub(b, size, start), 0, size.max - 1)};
}

struct span span_beyond(struct ir_builder *b, struct span block, struct index size)
{
    struct index start = index_add(b, block.start, block.size);

    return (struct span){start, index_narrow(index_sub(b, size, start), 0, size.max - 1)};
}

struct span span_before(struct index i)
{
    return (struct span){index_constant(0), i};
}

static struct span block_number(struct ir_builder *b, const struct blocks *blocks,
                                struct index turn, struct index turns)
{
    const struct index most = index_constant(blocks->most);
    struct index start, size;

    if (blocks->backward)
        turn = index_narrow(index_sub(b, index_plus(b, turns, -1), turn), 0, turns.max - 1);
    start = index_mul(b, turn, most);
    size = index_min(b, index_sub(b, blocks->n, start), most);
    return (struct span){start, index_narrow(size, 1, blocks->most)};
}

void for_each_block(struct ir_builder *b, const struct blocks *blocks, int count,
                    struct ir_value **values)
{
    const struct index turns = index_steps(b, blocks->n, index_constant(blocks->most));
    struct counted_loop loop;

    if (turns.max == 0 || (!turns.value && turns.max <= MOST_UNROLLED)) {
        for (int64_t i = 0; i < turns.max; i++)
            blocks->step(b, values, block_number(b, blocks, index_constant(i), turns),
                         blocks->context);
        return;
    }
    loop = loop_begin(b, turns, count, values);
    blocks->step(b, loop.values, block_number(b, blocks, loop.counter, turns), blocks->context);
    memcpy(values, loop_end(b, &loop), (size_t)count * sizeof(*values));
}

struct ir_value *matrix_batch(struct ir_builder *b, struct ir_value *x)
{
    return array_merge(b, expand_widen(b, x, WORK_IN_SINGLE), 0, x->type->rank - 2);
}

struct ir_value *matrix_transpose(struct ir_builder *b, struct ir_value *x)
{
    return ir_transpose(b, x, IR_INTS(BATCH, COLUMNS, ROWS));
}

struct ir_value *matrix_part(struct ir_builder *b, struct ir_value *x, int dimension,
                             struct span span)
{
    return array_slice(b, x, dimension, span.start, index_dim(span.size), index_constant(1));
}

struct ir_value *matrix_block(struct ir_builder *b, struct ir_value *x, struct span rows,
                              struct span columns)
{
    return matrix_part(b, matrix_part(b, x, ROWS, rows), COLUMNS, columns);
}

struct ir_value *matrix_pivot(struct ir_builder *b, struct ir_value *x, struct index i)
{
    return array_at(b, array_at(b, x, COLUMNS, i), ROWS, i);
}

static void place_at(struct ir_window *window, const struct ir_value *x, struct index top,
                     struct index left)
{
    ir_window_whole(window, x->type);
    window->starts[ROWS] = index_offset(top);
    window->starts[COLUMNS] = index_offset(left);
}

struct ir_value *matrix_set_block(struct ir_builder *b, struct ir_value *x, struct index top,
                                  struct index left, struct ir_value *block)
{
    struct ir_window window;

    place_at(&window, block, top, left);
    return ir_update(b, x, block, &window);
}

struct ir_value *matrix_row(struct ir_builder *b, struct ir_value *x, struct index i,
                            struct span columns)
{
    return array_at(b, matrix_part(b, x, COLUMNS, columns), ROWS, i);
}

struct ir_value *matrix_set_row(struct ir_builder *b, struct ir_value *x, struct index i,
                                struct index column, struct ir_value *values)
{
    struct ir_window window;

    place_at(&window, x, i, column);
    window.dims[1] = COLUMNS;
    return ir_update(b, x, values, &window);
}

/* For each of the places, which matrix it is in and then the place, as two flat lists. */
static void list_places(struct ir_builder *b, struct ir_value *places, struct ir_value **out_lists)
{
    out_lists[0] = array_merge(b, matrix_indices(b, places, BATCH), 0, 2);
    out_lists[1] = ir_reshape(b, places, 1, out_lists[0]->type->dims);
}

struct ir_value *matrix_take_rows(struct ir_builder *b, struct ir_value *x, struct ir_value *places)
{
    const struct ir_dim row[] = {ir_static_dim(1), ir_static_dim(1), x->type->dims[COLUMNS]};
    const struct ir_dim dims[] = {x->type->dims[BATCH], places->type->dims[1], row[COLUMNS]};
    struct ir_value *lists[2];

    list_places(b, places, lists);
    return ir_reshape(b, ir_row_gather(b, x, lists, IR_INTS(BATCH, ROWS), row), 3, dims);
}

struct ir_value *matrix_put_rows(struct ir_builder *b, struct ir_value *x, struct ir_value *places,
                                 struct ir_value *rows)
{
    struct ir_value *lists[2];

    list_places(b, places, lists);

    const struct ir_dim dims[] = {lists[0]->type->dims[0], ir_static_dim(1), ir_static_dim(1),
                                  x->type->dims[COLUMNS]};

    return ir_row_scatter(b, x, ir_reshape(b, rows, 4, dims), lists, IR_INTS(BATCH, ROWS),
                          IR_OPCODE_COUNT);
}

struct ir_value *matrix_lengthen(struct ir_builder *b, struct ir_value *x, struct ir_dim n,
                                 double fill)
{
    const struct ir_dim dims[] = {x->type->dims[BATCH], n, n};
    const struct ir_type *type = ir_tensor_type(b->module, x->type->element, x->type->rank, dims);
    struct ir_window corner;

    if (ir_same_dim(n, x->type->dims[ROWS]))
        return x;
    ir_window_whole(&corner, x->type);
    return ir_update(b, ir_splat(b, ir_real_like(b, x, fill), type), x, &corner);
}

const struct ir_type *matrix_square_type(struct ir_builder *b, const struct ir_value *vectors)
{
    const struct ir_dim *given = vectors->type->dims;
    const struct ir_dim dims[] = {given[BATCH], given[1], given[1]};

    return ir_tensor_type(b->module, vectors->type->element, 3, dims);
}

struct ir_value *matrix_indices(struct ir_builder *b, const struct ir_value *x, int dimension)
{
    return ir_iota(b, ir_with_element(b->module, x->type, VTPU_S64), dimension);
}

struct ir_value *matrix_places(struct ir_builder *b, const struct ir_value *x, int dimension)
{
    /* A square matrix with longer sides would have too many elements. */
    return ir_iota(b, ir_with_element(b->module, x->type, VTPU_S32), dimension);
}

struct ir_value *matrix_identity(struct ir_builder *b, const struct ir_value *like)
{
    struct ir_value *i = matrix_indices(b, like, ROWS);

    return ir_convert(b, ir_compare(b, IR_EQ, i, matrix_indices(b, like, COLUMNS)),
                      like->type->element);
}

struct ir_value *matrix_spread(struct ir_builder *b, struct ir_value *each,
                               const struct ir_value *like)
{
    return ir_broadcast(b, each, like->type, IR_INTS(BATCH));
}

struct ir_value *matrix_largest(struct ir_builder *b, struct ir_value *sizes)
{
    const struct ir_ints others = {sizes->type->rank - 1, (const int64_t[]){ROWS, COLUMNS}};

    return ir_reduce(b, IR_MAXIMUM, sizes, ir_int_like(b, sizes, 0), others);
}

struct ir_value *matrix_sizes(struct ir_builder *b, struct ir_value *x)
{
    return FORMULA(b, is_complex(x) ? "(z) max(abs(real(z)), abs(imag(z)))" : "(x) abs(x)", x);
}

struct ir_value *matrix_squares(struct ir_builder *b, struct ir_value *x)
{
    return FORMULA(b, is_complex(x) ? "(z) real(z) * real(z) + imag(z) * imag(z)" : "(x) x * x", x);
}

struct ir_value *matrix_unit(struct ir_builder *b, struct ir_value *sizes)
{
    return FORMULA(b,
                   "(x) exponent = bits(like(inf, x)); least = exponent & ~(exponent << 1);"
                   "from_bits(max(bits(x) & exponent, least), x)",
                   sizes);
}

struct ir_value *matrix_scale(struct ir_builder *b, struct ir_value *x, struct ir_value *factors)
{
    return FORMULA(b, is_complex(x) ? "(z, f) complex(real(z) * f, imag(z) * f)" : "(x, f) x * f",
                   x, matrix_spread(b, factors, x));
}

struct ir_value *matrix_times_vector(struct ir_builder *b, struct ir_value *x,
                                     struct ir_value *vector, int dimension)
{
    x = ir_mul(b, x, ir_broadcast(b, vector, x->type, IR_INTS(BATCH, dimension)));
    return ir_reduce(b, IR_ADD, x, ir_int_like(b, x, 0), IR_INTS(dimension));
}

struct ir_value *matrix_product(struct ir_builder *b, struct ir_value *left, struct ir_value *right)
{
    const struct ir_dot_dims dims = {IR_INTS(BATCH), IR_INTS(BATCH), IR_INTS(COLUMNS),
                                     IR_INTS(ROWS)};

    return ir_dot(b, left, right, dims, left->type->element);
}

struct ir_value *matrix_less_product(struct ir_builder *b, struct ir_value *x,
                                     struct ir_value *left, struct ir_value *right)
{
    if (left->type->dims[COLUMNS].bound == 0)
        return x;
    return ir_sub(b, x, matrix_product(b, left, right));
}
