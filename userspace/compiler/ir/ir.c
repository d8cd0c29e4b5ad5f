/* SPDX-License-Identifier: MIT */
/* Modules, regions, ops and values: making and linking them, and failing with a location. */
#include "compiler/ir/ir.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

struct ir_module *ir_module_create(struct arena *arena, const char *file_name)
{
    struct ir_module *module = arena_alloc(arena, sizeof(*module));

    module->arena = arena;
    module->replica_count = module->partition_count = 1;
    module->file_name = ir_copy_text(module, file_name, strlen(file_name));
    return module;
}

void *ir_allocate(struct ir_module *module, size_t count, size_t size)
{
    return arena_array(module->arena, count, size);
}

char *ir_copy_text(struct ir_module *module, const char *text, size_t length)
{
    return memcpy(IR_NEW(module, char, length + 1), text, length);
}

/* Makes room for one more pointer in an array whose capacity doubles at each power of two. */
static void *with_room(struct ir_module *module, void *array, int count, int *capacity)
{
    if (count < *capacity)
        return array;
    *capacity = count ? 2 * count : 2;

    void *larger = IR_NEW(module, void *, *capacity);

    return count ? memcpy(larger, array, (size_t)count * sizeof(void *)) : larger;
}

static struct ir_value *new_value(struct ir_module *module, const struct ir_type *type, int index)
{
    struct ir_value *value = IR_NEW(module, struct ir_value, 1);

    value->type = type;
    value->index = index;
    value->id = module->value_count++;
    return value;
}

struct ir_region *ir_region_create(struct ir_module *module)
{
    struct ir_region *region = IR_NEW(module, struct ir_region, 1);

    region->module = module;
    return region;
}

struct ir_value *ir_add_argument(struct ir_region *region, const struct ir_type *type)
{
    struct ir_value *value = new_value(region->module, type, region->argument_count);

    value->region = region;
    region->arguments = with_room(region->module, region->arguments, region->argument_count,
                                  &region->argument_capacity);
    region->arguments[region->argument_count++] = value;
    return value;
}

struct ir_op *ir_op_create(struct ir_module *module, enum ir_opcode code, int operand_count,
                           struct ir_value *const *operands, int result_count,
                           const struct ir_type *const *result_types)
{
    struct ir_op *op = IR_NEW(module, struct ir_op, 1);

    op->code = code;
    op->id = module->op_count++;
    op->module = module;
    ir_set_operands(op, operand_count, operands);
    op->results = IR_NEW(module, struct ir_value *, result_count);
    op->result_capacity = result_count;
    for (int i = 0; i < result_count; i++)
        ir_add_result(op, result_types[i]);
    return op;
}

void ir_set_operands(struct ir_op *op, int count, struct ir_value *const *operands)
{
    struct ir_value **copy = IR_NEW(op->module, struct ir_value *, count);

    for (int i = 0; i < count; i++)
        copy[i] = operands[i];
    op->operands = copy;
    op->operand_count = count;
}

struct ir_value *ir_add_result(struct ir_op *op, const struct ir_type *type)
{
    struct ir_value *value = new_value(op->module, type, op->result_count);

    value->op = op;
    op->results = with_room(op->module, op->results, op->result_count, &op->result_capacity);
    op->results[op->result_count++] = value;
    return value;
}

struct ir_region *ir_add_region(struct ir_op *op, struct ir_region *region)
{
    if (!region)
        region = ir_region_create(op->module);
    region->parent = op;
    op->regions = with_room(op->module, op->regions, op->region_count, &op->region_capacity);
    op->regions[op->region_count++] = region;
    return region;
}

void ir_insert(struct ir_region *region, struct ir_op *before, struct ir_op *op)
{
    op->parent = region;
    op->next = before;
    op->prev = before ? before->prev : region->last;
    *(op->prev ? &op->prev->next : &region->first) = op;
    *(before ? &before->prev : &region->last) = op;
}

void ir_erase(struct ir_op *op)
{
    *(op->prev ? &op->prev->next : &op->parent->first) = op->next;
    *(op->next ? &op->next->prev : &op->parent->last) = op->prev;
    op->parent = NULL;
}

bool ir_has_effects(const struct ir_op *op)
{
    if (ir_opcode_is(op->code, IR_FLAG_EFFECT))
        return true;
    /* An assertion has no results, and need not say that it has an effect. */
    if (op->code == IR_CUSTOM_CALL && (ir_int(op, IR_ATTR_HAS_SIDE_EFFECT) || !op->result_count))
        return true;
    for (int r = 0; r < op->region_count; r++) {
        IR_FOR_EACH_OP (inner, op->regions[r]) {
            if (inner->code != IR_RETURN && ir_has_effects(inner))
                return true;
        }
    }
    return false;
}

static _Noreturn void fail(struct ir_module *module, struct ir_location at, enum vtpu_code code,
                           const char *op_name, const char *message)
{
    char position[32] = "";
    char origin[256] = "";

    if (at.line)
        snprintf(position, sizeof(position), ":%u:%u", at.line, at.column);
    if (at.origin && at.origin->file)
        snprintf(origin, sizeof(origin), " (from %.200s:%u)", at.origin->file, at.origin->line);
    arena_fail(module->arena, code, "%s%s: %s%s%s%s", module->file_name, position,
               op_name ? op_name : "", op_name ? ": " : "", message, origin);
}

#define MESSAGE_BYTES 1024

void ir_fail_at(struct ir_module *module, struct ir_location location, enum vtpu_code code,
                const char *format, ...)
{
    char message[MESSAGE_BYTES];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(message, sizeof(message), format, arguments);
    va_end(arguments);
    fail(module, location, code, NULL, message);
}

void ir_fail(const struct ir_op *op, enum vtpu_code code, const char *format, ...)
{
    char message[MESSAGE_BYTES];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(message, sizeof(message), format, arguments);
    va_end(arguments);
    fail(op->module, op->location, code, ir_op_name(op), message);
}

bool ir_attr_as_ints(struct ir_module *module, const struct ir_attr *attr, struct ir_ints *out_ints)
{
    LIST(int64_t) list = {0};

    if (attr->kind == IR_KIND_INTS) {
        *out_ints = attr->ints;
        return true;
    }
    if (attr->kind == IR_KIND_DENSE) {
        int64_t count = ir_element_count(attr->dense.type);

        if (count > IR_MAX_LIST || !ir_element_is(attr->dense.type->element, IR_TYPES_INTEGER))
            return false;
        for (int64_t i = 0; i < count; i++)
            LIST_PUSH(module->arena, &list, ir_dense_int(&attr->dense, i));
    } else if (attr->kind == IR_KIND_LIST) {
        for (const struct ir_attr *item = attr->items; item; item = item->next) {
            if (item->kind != IR_KIND_INT)
                return false;
            LIST_PUSH(module->arena, &list, item->integer);
        }
    } else {
        return false;
    }
    *out_ints = (struct ir_ints){(int)list.count, list.at};
    return true;
}

const char *ir_callee_name(const struct ir_op *op)
{
    switch (op->code) {
    case IR_CALL:
        return ir_string(op, IR_ATTR_CALLEE);
    case IR_COMPOSITE:
        return ir_string(op, IR_ATTR_DECOMPOSITION);
    case IR_PARTITIONED_CALL:
        return ir_string(op, IR_ATTR_F);
    default:
        return NULL;
    }
}
