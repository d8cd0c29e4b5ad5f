/* SPDX-License-Identifier: MIT */
/* Reads regions and ops, and keeps track of values' names. read_pretty.c has the pretty forms. */
#include <string.h>

#include "compiler/text/reader.h"

/* %name stands for `count` results, which are told apart as %name#0, %name#1... */
struct binding {
    struct binding *previous;
    struct span name;
    struct ir_location location;
    int count;
    struct ir_value *const *values; /* NULL once it is out of scope. */
};

static void bind(struct reader *r, struct binding *binding)
{
    void **slot = map_slot(r->module->arena, &r->values, binding->name.at, binding->name.length);
    const struct binding *earlier = *slot;

    if (earlier && earlier->values)
        scan_fail_at(&r->s, binding->location, "%%%.*s is already defined, on line %u",
                     SPAN_ARGS(binding->name), earlier->location.line);
    *slot = binding;
    binding->previous = r->last_bound;
    r->last_bound = binding;
}

struct ir_value *read_operand(struct reader *r)
{
    struct scanner *s = &r->s;
    struct ir_location location = scan_location(s);
    struct span name = scan_name(s, '%', "a value such as %0");
    const struct binding *binding = map_find(&r->values, name.at, name.length);
    int64_t index = scan_accept(s, "#") ? scan_int(s) : 0;

    if (!binding || !binding->values)
        scan_fail_at(s, location, "%%%.*s is not defined here", SPAN_ARGS(name));
    if (index < 0 || index >= binding->count)
        scan_fail_at(s, location, "%%%.*s has only %d value%s", SPAN_ARGS(name), binding->count,
                     binding->count == 1 ? "" : "s");
    return binding->values[index];
}

void read_operands_until(struct reader *r, struct ir_op *op, const char *close)
{
    value_list operands = {0};

    while (scan_next_item(&r->s, operands.count, close))
        READER_PUSH(r, &operands, read_operand(r));
    op->operands = operands.at;
    op->operand_count = (int)operands.count;
}

void apply_types(struct ir_op *op, type_list operand_types, type_list result_types)
{
    if (operand_types.count != (size_t)op->operand_count)
        ir_fail(op, VTPU_INVALID_ARGUMENT, "expected a type for each of %d operands, found %zu",
                op->operand_count, operand_types.count);
    for (int i = 0; i < op->operand_count; i++) {
        if (!ir_same_type(op->operands[i]->type, operand_types.at[i]))
            ir_fail(op, VTPU_INVALID_ARGUMENT, "operand %d is %s, but is used here as %s", i,
                    ir_type_name(op->module, op->operands[i]->type),
                    ir_type_name(op->module, operand_types.at[i]));
    }
    for (size_t i = 0; i < result_types.count; i++)
        ir_add_result(op, result_types.at[i]);
}

void read_signature(struct reader *r, struct ir_op *op)
{
    if (scan_peek(&r->s) != '(')
        scan_fail_expected(&r->s, "the types, as (operands) -> results");

    type_list operand_types = read_result_types(r);

    scan_expect(&r->s, "->");
    apply_types(op, operand_types, read_result_types(r));
}

void read_regions(struct reader *r, struct ir_op *op)
{
    if (!scan_accept(&r->s, "("))
        return;
    for (int i = 0; scan_next_item(&r->s, i, ")"); i++)
        read_region(r, ir_add_region(op, NULL), NULL);
}

static void read_generic_op(struct reader *r, struct ir_op *op)
{
    struct scanner *s = &r->s;

    scan_expect(s, "(");
    read_operands_until(r, op, ")");
    op->attrs = read_optional_properties(r, NULL);
    read_regions(r, op);
    op->attrs = read_optional_dictionary(r, op->attrs);
    scan_expect(s, ":");
    read_signature(r, op);
}

struct ir_synonym find_op(struct reader *r, struct span name, struct ir_location location)
{
    enum ir_opcode code = ir_find_opcode(name.at, name.length);

    if (code != IR_OPCODE_COUNT &&
        (!ir_opcode_is(code, IR_FLAG_INTERNAL) || r->dialects == TEXT_WITH_INTERNAL_OPS))
        return (struct ir_synonym){ir_op_table[code].name, code, ir_op_table[code].syntax};
    for (const struct ir_synonym *synonym = ir_synonyms; synonym->name; synonym++) {
        if (span_is(name, synonym->name))
            return *synonym;
    }
    if (!memchr(name.at, '.', name.length))
        scan_fail_at(&r->s, location, "expected an op such as stablehlo.add, found '%.*s'",
                     SPAN_ARGS(name));
    ir_fail_at(r->module, location, VTPU_UNIMPLEMENTED, "the op %.*s is not supported%s",
               SPAN_ARGS(name),
               name.length > 5 && memcmp(name.at, "mhlo.", 5) == 0
                   ? "; convert the program from MHLO to StableHLO"
                   : "");
}

/* Reads the names before an op, such as `%a, %b:2 =`, and gives them in that order. */
static struct binding *read_result_names(struct reader *r, int64_t *out_count)
{
    struct scanner *s = &r->s;
    struct binding *first = NULL;
    struct binding **link = &first;

    *out_count = 0;
    if (scan_peek(s) != '%')
        return NULL;
    do {
        struct binding *binding = IR_NEW(r->module, struct binding, 1);

        binding->location = scan_location(s);
        binding->name = scan_name(s, '%', "a result's name");

        int64_t count = scan_accept(s, ":") ? scan_int(s) : 1;

        if (count < 1 || count > IR_MAX_LIST)
            scan_fail_at(s, binding->location, "a name stands for 1 to %d results", IR_MAX_LIST);
        binding->count = (int)count;
        *out_count += count;
        *link = binding;
        link = &binding->previous;
    } while (scan_accept(s, ","));
    scan_expect(s, "=");
    return first;
}

static void read_op(struct reader *r, struct ir_region *region)
{
    struct scanner *s = &r->s;
    int64_t named;
    struct binding *names = read_result_names(r, &named);
    struct ir_location location = scan_location(s);
    bool is_generic = scan_peek(s) == '"';
    struct span name =
        is_generic ? scan_raw_string(s) : scan_word(s, names ? "an op" : "an op or '}'");
    struct ir_synonym found = find_op(r, name, location);
    struct ir_op *op = ir_op_create(r->module, found.code, 0, NULL, 0, NULL);

    op->location = location;
    ir_insert(region, NULL, op);
    if (is_generic)
        read_generic_op(r, op);
    else
        read_pretty_op(r, op, found.syntax);
    op->location.origin = read_optional_location(r);
    settle_op_attributes(op);
    if (names && named != op->result_count)
        ir_fail(op, VTPU_INVALID_ARGUMENT, "it has %d results, and %lld are named",
                op->result_count, (long long)named);
    for (struct ir_value **results = op->results; names;) {
        struct binding *binding = names;

        names = binding->previous;
        binding->values = results;
        results += binding->count;
        bind(r, binding);
    }
}

static struct argument *read_any_argument(struct reader *r, bool is_named)
{
    struct argument *argument = IR_NEW(r->module, struct argument, 1);

    argument->location = scan_location(&r->s);
    if (is_named) {
        argument->name = scan_name(&r->s, '%', "an argument such as %arg0");
        scan_expect(&r->s, ":");
    }
    argument->type = read_type(r);
    argument->attrs = read_optional_dictionary(r, NULL);
    read_optional_location(r);
    return argument;
}

struct argument *read_argument(struct reader *r)
{
    return read_any_argument(r, true);
}

struct argument *read_arguments(struct reader *r, bool may_be_unnamed)
{
    struct argument *first = NULL;
    struct argument **link = &first;

    scan_expect(&r->s, "(");

    bool are_named = !may_be_unnamed || scan_peek(&r->s) == '%';

    for (size_t i = 0; scan_next_item(&r->s, i, ")"); i++) {
        *link = read_any_argument(r, are_named);
        link = &(*link)->next;
    }
    return first;
}

static void bind_arguments(struct reader *r, struct ir_region *region,
                           const struct argument *arguments)
{
    for (const struct argument *argument = arguments; argument; argument = argument->next) {
        if (region->argument_count == IR_MAX_LIST)
            scan_fail_at(&r->s, argument->location, "too many arguments: the limit is %d",
                         IR_MAX_LIST);
        ir_add_argument(region, argument->type);
    }
    for (int i = 0; arguments; arguments = arguments->next, i++) {
        struct binding *binding = IR_NEW(r->module, struct binding, 1);

        *binding =
            (struct binding){NULL, arguments->name, arguments->location, 1, &region->arguments[i]};
        bind(r, binding);
    }
}

void read_region(struct reader *r, struct ir_region *region, const struct argument *arguments)
{
    struct scanner *s = &r->s;
    const struct binding *outer = r->last_bound;

    scan_enter(s);
    scan_expect(s, "{");
    if (!arguments && scan_peek(s) == '^') {
        scan_name(s, '^', "a block's label");
        if (scan_peek(s) == '(')
            arguments = read_arguments(r, false);
        scan_expect(s, ":");
    }
    bind_arguments(r, region, arguments);
    while (!region->last || region->last->code != IR_RETURN) {
        if (scan_peek(s) == '}')
            scan_fail_expected(s, "a return");
        read_op(r, region);
    }
    if (!scan_accept(s, "}"))
        scan_fail_expected(s, "'}' after the return");
    for (; r->last_bound != outer; r->last_bound = r->last_bound->previous)
        r->last_bound->values = NULL;
    scan_leave(s);
}
