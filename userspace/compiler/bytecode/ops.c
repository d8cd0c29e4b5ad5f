/* SPDX-License-Identifier: MIT */
/*
 * The section that holds the ops: a module of functions, each of regions of one block. Values are
 * numbered from the start of the nearest isolated op. A region takes numbers for all of its values
 * as it begins, and gives them back as it ends.
 */
#include <string.h>

#include "compiler/bytecode/bytecode.h"
#include "compiler/bytecode/file.h"
#include "compiler/text/stablehlo.h"

/* Which parts an op has. */
enum {
    HAS_ATTRIBUTES = 1 << 0,
    HAS_RESULTS = 1 << 1,
    HAS_OPERANDS = 1 << 2,
    HAS_SUCCESSORS = 1 << 3,
    HAS_REGIONS = 1 << 4,
    HAS_USE_ORDERS = 1 << 5,
    HAS_PROPERTIES = 1 << 6,
};

enum {
    VERSION_REGION_SECTIONS = 2,
    VERSION_USE_ORDERS = 3,
    VERSION_OPTIONAL_LOCATIONS = 4,
};

struct walker {
    struct file file;
    LIST(struct ir_value *) values; /* NULL until they are defined */
    size_t first_visible;
    struct ir_function **last_function;
    bool has_module;
};

/* A block that is being read. The file's own and the module's have no region. */
struct block {
    struct ir_region *region;
    size_t next_value, end_value;
};

/* An op up to its regions. */
struct header {
    const struct op_form *form;
    struct ir_location location;
    const struct ir_attr *attrs;
    int operand_count, result_count, region_count;
    struct ir_value **operands;
    const struct ir_type **types;
    bool is_isolated;
};

static void read_block(struct walker *w, struct bytes *from, struct block *block);

static void define(struct walker *w, const struct bytes *where, struct block *block,
                   struct ir_value *value)
{
    if (block->next_value == block->end_value)
        file_fail(&w->file, where, "a region has more values than it says");
    w->values.at[block->next_value++] = value;
}

/* Skips the order of each value's uses, which the IR does not keep. */
static void skip_use_orders(struct file *file, struct bytes *from, int values)
{
    bool in_pairs;

    for (int left = values > 1 ? take_count(file, from) : 1; left > 0; left--) {
        if (values > 1)
            take_number(file, from);
        for (uint64_t uses = take_flagged(file, from, &in_pairs); uses > 0; uses--)
            take_number(file, from);
    }
}

static void read_operands(struct walker *w, struct bytes *from, struct header *h)
{
    struct file *file = &w->file;

    h->operand_count = take_count(file, from);
    h->operands = ARENA_NEW(file->arena, struct ir_value *, h->operand_count);
    for (int i = 0; i < h->operand_count; i++) {
        size_t index = take_index(file, from, w->values.count - w->first_visible, "value");

        h->operands[i] = w->values.at[w->first_visible + index];
        if (!h->operands[i])
            file_fail(file, from, "a value is used before it is defined");
    }
}

static struct header read_header(struct walker *w, struct bytes *from)
{
    struct file *file = &w->file;
    struct header h = {
        op_form_of(file, &file->op_names[take_index(file, from, file->op_name_count, "op name")])};
    uint8_t parts = take_byte(file, from);

    h.location.origin = take_origin(file, from);
    if (parts & HAS_ATTRIBUTES)
        h.attrs = take_attr_of(file, from, IR_KIND_DICT)->items;
    if (parts & HAS_PROPERTIES) {
        size_t index = take_index(file, from, file->properties_count, "list of properties");

        h.attrs = take_properties(file, h.form, file->properties[index], h.attrs);
    }
    h.result_count = parts & HAS_RESULTS ? take_count(file, from) : 0;
    h.types = ARENA_NEW(file->arena, const struct ir_type *, h.result_count);
    for (int i = 0; i < h.result_count; i++)
        h.types[i] = value_type(file, from, take_number(file, from));
    if (parts & HAS_OPERANDS)
        read_operands(w, from, &h);
    if (parts & HAS_SUCCESSORS)
        file_fail(file, from, "an op branches to another block");
    if (parts & HAS_USE_ORDERS)
        skip_use_orders(file, from, h.result_count);
    if (parts & HAS_REGIONS)
        h.region_count = (int)check_index(file, from, take_flagged(file, from, &h.is_isolated),
                                          IR_MAX_LIST, "region");
    return h;
}

static void read_region(struct walker *w, struct bytes *from, struct ir_region *region)
{
    struct file *file = &w->file;

    uint64_t blocks = take_number(file, from);

    /* A function that is only declared has no blocks. */
    if (blocks == 0 && !(region && region->parent))
        return;
    if (blocks != 1)
        file_fail(file, from, "a region must have one block");

    uint64_t count = take_number(file, from);
    struct block block = {region, w->values.count};
    size_t outer = w->values.count;

    if (count > (uint64_t)(from->end - from->at))
        file_fail(file, from, "a region's values are cut short");
    while (count--)
        LIST_PUSH(file->arena, &w->values, NULL);
    block.end_value = w->values.count;
    file_enter(file, from);
    read_block(w, from, &block);
    file->depth--;
    w->values.count = outer;
    if (region && (!region->last || region->last->code != IR_RETURN))
        file_fail(file, from, "a region does not end with a return");
}

/* Reads an op's regions: into `op`, or else into `body`, which a module does not have. */
static void read_regions(struct walker *w, struct bytes *from, const struct header *h,
                         struct ir_op *op, struct ir_region *body)
{
    size_t first_visible = w->first_visible;
    struct bytes section;
    int id;

    if (!op && h->region_count != 1)
        file_fail(&w->file, from, "a module or a function must have one region");
    if (h->is_isolated || !op)
        w->first_visible = w->values.count;
    if (h->is_isolated && w->file.version >= VERSION_REGION_SECTIONS) {
        section = take_section(&w->file, from, &id);
        if (id != SECTION_IR)
            file_fail(&w->file, from, "an op's regions are in the wrong kind of section");
        from = &section;
    }
    for (int i = 0; i < h->region_count; i++)
        read_region(w, from, op ? ir_add_region(op, NULL) : body);
    w->first_visible = first_visible;
}

static const char *symbol_name(const struct ir_attr *attrs)
{
    const struct ir_attr *name = ir_find_named(attrs, "sym_name");

    return name && name->kind == IR_KIND_STRING ? name->text : NULL;
}

static void read_member(struct walker *w, struct bytes *from, const struct header *h)
{
    struct ir_module *module = w->file.module;
    const char *name = symbol_name(h->attrs);
    const struct ir_attr *mesh = ir_find_named(h->attrs, "mesh");

    if (h->form->role == ROLE_MODULE && !w->has_module) {
        w->has_module = true;
        module->name = name;
        module->attrs = ir_attrs_without(module, h->attrs, "sym_name");
        read_regions(w, from, h, NULL, NULL);
    } else if (h->form->role == ROLE_FUNCTION) {
        struct ir_function *function = IR_NEW(module, struct ir_function, 1);

        function->location = h->location;
        function->body = ir_region_create(module);
        function->attrs = h->attrs;
        read_regions(w, from, h, NULL, function->body);
        if (!function->body->last)
            return;
        settle_function_attributes(function);
        *w->last_function = function;
        w->last_function = &function->next;
    } else if (h->form->role == ROLE_MESH && name && mesh && h->region_count == 0) {
        struct ir_attr named = *mesh;

        named.name = arena_printf(module->arena, "sdy.mesh.%s", name);
        module->attrs = ir_attrs_with(module, module->attrs, named);
    } else {
        file_fail(&w->file, from, "expected a function or a mesh");
    }
}

static void read_op(struct walker *w, struct bytes *from, struct block *block)
{
    struct header h = read_header(w, from);
    struct ir_value **results = h.operands;

    if (!block->region) {
        read_member(w, from, &h);
        return;
    }
    if (h.form->role == ROLE_OP) {
        struct ir_op *op = ir_op_create(w->file.module, h.form->code, h.operand_count, h.operands,
                                        h.result_count, h.types);

        op->location = h.location;
        op->attrs = translate_attributes(&w->file, h.form, h.attrs);
        ir_insert(block->region, NULL, op);
        settle_op_attributes(op);
        read_regions(w, from, &h, op, NULL);
        results = op->results;
    } else if (h.form->role != ROLE_FORWARD || h.region_count || h.result_count > h.operand_count) {
        file_fail(&w->file, from, "this op cannot stand in a function");
    }
    for (int i = 0; i < h.result_count; i++)
        define(w, from, block, results[i]);
}

static void read_arguments(struct walker *w, struct bytes *from, struct block *block)
{
    struct file *file = &w->file;
    int count = take_count(file, from);

    if (!block->region)
        file_fail(file, from, "a module cannot have arguments");
    for (int i = 0; i < count; i++) {
        bool has_location = true;
        uint64_t type = file->version >= VERSION_OPTIONAL_LOCATIONS
                            ? take_flagged(file, from, &has_location)
                            : take_number(file, from);

        if (has_location)
            take_number(file, from);
        define(w, from, block, ir_add_argument(block->region, value_type(file, from, type)));
    }
    if (file->version >= VERSION_USE_ORDERS && take_byte(file, from))
        skip_use_orders(file, from, count);
}

static void read_block(struct walker *w, struct bytes *from, struct block *block)
{
    bool has_arguments;
    uint64_t ops = take_flagged(&w->file, from, &has_arguments);

    if (has_arguments)
        read_arguments(w, from, block);
    while (ops--)
        read_op(w, from, block);
}

struct ir_module *bytecode_read(struct arena *arena, const void *data, size_t size,
                                const char *file_name)
{
    struct ir_module *module = ir_module_create(arena, file_name);
    struct walker w = {.last_function = &module->functions};

    if (size > IR_MAX_TEXT_BYTES)
        arena_fail(arena, VTPU_INVALID_ARGUMENT, "%s: it has %zu bytes, and the limit is %d",
                   module->file_name, size, IR_MAX_TEXT_BYTES);
    file_open(&w.file, module, data, size);
    read_block(&w, &w.file.ir, &(struct block){0});
    finish_module(module);
    return module;
}
