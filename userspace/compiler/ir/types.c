/* SPDX-License-Identifier: MIT */
/* The IR's types: making, comparing and naming them. */
#include "compiler/ir/ir.h"

#include <inttypes.h>
#include <string.h>

struct ir_value ir_unknown_size;

enum vtpu_type ir_complex_element(enum vtpu_type part)
{
    return part == VTPU_F64 ? VTPU_C128 : VTPU_C64;
}

enum vtpu_type ir_integer_element(int bytes, bool is_signed)
{
    return element_type_of_kind(is_signed ? VTPU_KIND_SIGNED : VTPU_KIND_UNSIGNED,
                                bytes < 8 ? 8 * bytes : 64);
}

static struct ir_type *new_tensor_type(struct ir_module *module, enum vtpu_type element, int rank)
{
    if (rank > IR_MAX_RANK)
        ir_fail_at(module, (struct ir_location){0}, VTPU_UNIMPLEMENTED,
                   "the program needs an array of rank %d, and the limit is %d", rank, IR_MAX_RANK);

    struct ir_type *type =
        ir_allocate(module, 1, sizeof(*type) + (size_t)rank * sizeof(struct ir_dim));

    type->kind = IR_TYPE_TENSOR;
    type->element = element;
    type->rank = rank;
    return type;
}

const struct ir_type *ir_scalar_type(struct ir_module *module, enum vtpu_type element)
{
    if (!module->scalar_types[element])
        module->scalar_types[element] = new_tensor_type(module, element, 0);
    return module->scalar_types[element];
}

const struct ir_type *ir_tensor_type(struct ir_module *module, enum vtpu_type element, int rank,
                                     const struct ir_dim *dims)
{
    if (rank == 0)
        return ir_scalar_type(module, element);

    struct ir_type *type = new_tensor_type(module, element, rank);

    for (int d = 0; d < rank; d++) {
        type->dims[d] = dims[d];
        module->has_size_values |= dims[d].size && dims[d].size != IR_UNKNOWN_SIZE;
    }
    return type;
}

const struct ir_type *ir_static_type(struct ir_module *module, enum vtpu_type element, int rank,
                                     const int64_t *sizes)
{
    struct ir_type *type = new_tensor_type(module, element, rank);

    for (int d = 0; d < rank; d++)
        type->dims[d] = ir_static_dim(sizes[d]);
    return type;
}

const struct ir_type *ir_with_element(struct ir_module *module, const struct ir_type *type,
                                      enum vtpu_type element)
{
    return type->element == element ? type
                                    : ir_tensor_type(module, element, type->rank, type->dims);
}

const struct ir_type *ir_token_type(struct ir_module *module)
{
    struct ir_type *type = IR_NEW(module, struct ir_type, 1);

    type->kind = IR_TYPE_TOKEN;
    return type;
}

const struct ir_type *ir_tuple_type(struct ir_module *module, int count,
                                    const struct ir_type *const *members)
{
    struct ir_type *type = IR_NEW(module, struct ir_type, 1);
    const struct ir_type **copy = IR_NEW(module, const struct ir_type *, count);

    for (int i = 0; i < count; i++)
        copy[i] = members[i];
    type->kind = IR_TYPE_TUPLE;
    type->member_count = count;
    type->members = copy;
    return type;
}

bool ir_same_dim(struct ir_dim a, struct ir_dim b)
{
    return a.bound == b.bound && a.size == b.size;
}

bool ir_same_shape(const struct ir_type *a, const struct ir_type *b)
{
    if (a->rank != b->rank)
        return false;
    for (int d = 0; d < a->rank; d++) {
        if (!ir_same_dim(a->dims[d], b->dims[d]))
            return false;
    }
    return true;
}

bool ir_same_type(const struct ir_type *a, const struct ir_type *b)
{
    if (a == b)
        return true;
    if (a->kind != b->kind || a->element != b->element || a->member_count != b->member_count)
        return false;
    for (int i = 0; i < a->member_count; i++) {
        if (!ir_same_type(a->members[i], b->members[i]))
            return false;
    }
    return ir_same_shape(a, b);
}

bool ir_is_static(const struct ir_type *type)
{
    for (int d = 0; d < type->rank; d++) {
        if (type->dims[d].size)
            return false;
    }
    return true;
}

int64_t ir_element_count(const struct ir_type *type)
{
    int64_t count = 1;

    for (int d = 0; d < type->rank; d++) {
        if (type->dims[d].bound == IR_UNBOUNDED)
            return -1;
        if (__builtin_mul_overflow(count, type->dims[d].bound, &count))
            count = INT64_MAX;
    }
    return count;
}

static void write_tensor_type(struct text *out, const struct ir_type *type)
{
    bool has_bounds = false;

    text_add(out, "tensor<");
    for (int d = 0; d < type->rank; d++) {
        if (type->dims[d].size)
            text_add(out, "?");
        else
            text_printf(out, "%" PRId64, type->dims[d].bound);
        text_add(out, "x");
        has_bounds |= type->dims[d].size && type->dims[d].bound != IR_UNBOUNDED;
    }
    text_add(out, ir_element_name(type->element));
    for (int d = 0; has_bounds && d < type->rank; d++) {
        text_add(out, d ? ", " : ", #stablehlo.bounds<");
        if (type->dims[d].size && type->dims[d].bound != IR_UNBOUNDED)
            text_printf(out, "%" PRId64, type->dims[d].bound);
        else
            text_add(out, "?");
    }
    text_add(out, has_bounds ? ">>" : ">");
}

void ir_write_type(struct text *out, const struct ir_type *type)
{
    if (type->kind == IR_TYPE_TENSOR) {
        write_tensor_type(out, type);
    } else if (type->kind == IR_TYPE_TOKEN) {
        text_add(out, "!stablehlo.token");
    } else {
        text_add(out, "tuple<");
        for (int i = 0; i < type->member_count; i++) {
            text_add(out, i ? ", " : "");
            ir_write_type(out, type->members[i]);
        }
        text_add(out, ">");
    }
}

const char *ir_type_name(struct ir_module *module, const struct ir_type *type)
{
    struct text out = {.arena = module->arena};

    ir_write_type(&out, type);
    return out.data;
}

int ir_leaf_count(const struct ir_type *type)
{
    int count = type->kind != IR_TYPE_TUPLE;

    for (int i = 0; i < type->member_count; i++)
        count += ir_leaf_count(type->members[i]);
    return count;
}

bool ir_within_limit(int rank, const struct ir_dim *dims)
{
    int64_t count = 1;

    for (int d = 0; d < rank; d++) {
        if (dims[d].bound > 0 &&
            (__builtin_mul_overflow(count, dims[d].bound, &count) || count > IR_MAX_ELEMENTS))
            return false;
    }
    return true;
}
