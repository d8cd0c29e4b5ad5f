/* SPDX-License-Identifier: MIT */
/* Lists of attributes, and typed access to the attributes of an op. */
#include "compiler/ir/ir.h"

#include <string.h>

const struct ir_attr *ir_find_attr(const struct ir_op *op, enum ir_attr_key key)
{
    const struct ir_attr *attr = op->attrs;

    while (attr && attr->key != key)
        attr = attr->next;
    return attr;
}

const struct ir_attr *ir_find_named(const struct ir_attr *list, const char *name)
{
    while (list && !(list->name && strcmp(list->name, name) == 0))
        list = list->next;
    return list;
}

int64_t ir_int(const struct ir_op *op, enum ir_attr_key key)
{
    const struct ir_attr *attr = ir_find_attr(op, key);

    return attr ? attr->integer : 0;
}

struct ir_ints ir_ints(const struct ir_op *op, enum ir_attr_key key)
{
    const struct ir_attr *attr = ir_find_attr(op, key);

    return attr ? attr->ints : IR_NO_INTS;
}

double ir_real_attr(const struct ir_op *op, enum ir_attr_key key)
{
    const struct ir_attr *attr = ir_find_attr(op, key);

    return attr ? attr->real : 0;
}

const char *ir_string(const struct ir_op *op, enum ir_attr_key key)
{
    const struct ir_attr *attr = ir_find_attr(op, key);

    return attr ? attr->text : "";
}

const struct ir_dense *ir_dense(const struct ir_op *op, enum ir_attr_key key)
{
    const struct ir_attr *attr = ir_find_attr(op, key);

    return attr ? &attr->dense : NULL;
}

const struct ir_attr *ir_attrs_without(struct ir_module *module, const struct ir_attr *list,
                                       const char *name)
{
    const struct ir_attr *found = ir_find_named(list, name);
    const struct ir_attr *head;
    const struct ir_attr **link = &head;

    if (!found)
        return list;
    /*
     * The entries before the one that was found may be shared with other lists, so they are copied.
     */
    for (; list != found; list = list->next) {
        struct ir_attr *copy = IR_NEW(module, struct ir_attr, 1);

        *copy = *list;
        *link = copy;
        link = &copy->next;
    }
    *link = found->next;
    return head;
}

const struct ir_attr *ir_attrs_with(struct ir_module *module, const struct ir_attr *list,
                                    struct ir_attr attr)
{
    struct ir_attr *copy = IR_NEW(module, struct ir_attr, 1);

    *copy = attr;
    copy->next = ir_attrs_without(module, list, attr.name);
    return copy;
}

static void set(struct ir_op *op, enum ir_attr_key key, struct ir_attr attr)
{
    attr.key = key;
    attr.name = ir_attr_table[key].name;
    op->attrs = ir_attrs_with(op->module, op->attrs, attr);
}

void ir_set_int(struct ir_op *op, enum ir_attr_key key, int64_t value)
{
    set(op, key, (struct ir_attr){.kind = IR_KIND_INT, .integer = value});
}

void ir_set_ints(struct ir_op *op, enum ir_attr_key key, struct ir_ints value)
{
    int64_t *copy = IR_NEW(op->module, int64_t, value.count);

    for (int i = 0; i < value.count; i++)
        copy[i] = value.at[i];
    set(op, key, (struct ir_attr){.kind = IR_KIND_INTS, .ints = {value.count, copy}});
}

void ir_set_string(struct ir_op *op, enum ir_attr_key key, const char *value)
{
    size_t length = strlen(value);
    char *copy = IR_NEW(op->module, char, length + 1);
    bool is_symbol = ir_attr_table[key].form == IR_FORM_SYMBOL;

    memcpy(copy, value, length + 1);
    set(op, key,
        (struct ir_attr){
            .kind = is_symbol ? IR_KIND_SYMBOL : IR_KIND_STRING, .text = copy, .length = length});
}

void ir_set_dense(struct ir_op *op, enum ir_attr_key key, struct ir_dense value)
{
    set(op, key, (struct ir_attr){.kind = IR_KIND_DENSE, .dense = value});
}

int ir_ints_find(struct ir_ints list, int64_t value)
{
    for (int i = 0; i < list.count; i++) {
        if (list.at[i] == value)
            return i;
    }
    return -1;
}

const struct ir_indexing_keys *ir_indexing_keys(const struct ir_op *op)
{
    static const struct ir_indexing_keys of_gather = {
        IR_ATTR_OFFSET_DIMS, IR_ATTR_COLLAPSED_SLICE_DIMS, IR_ATTR_OPERAND_BATCHING_DIMS,
        IR_ATTR_START_INDICES_BATCHING_DIMS, IR_ATTR_START_INDEX_MAP};
    static const struct ir_indexing_keys of_scatter = {
        IR_ATTR_UPDATE_WINDOW_DIMS, IR_ATTR_INSERTED_WINDOW_DIMS, IR_ATTR_INPUT_BATCHING_DIMS,
        IR_ATTR_SCATTER_INDICES_BATCHING_DIMS, IR_ATTR_SCATTER_DIMS_TO_OPERAND_DIMS};

    return op->code == IR_SCATTER ? &of_scatter : &of_gather;
}
