/* SPDX-License-Identifier: MIT */
/* What the parts of the text reader share. Each reads one construct, and fails by unwinding. */
#ifndef VTPU_COMPILER_TEXT_READER_H
#define VTPU_COMPILER_TEXT_READER_H

#include "compiler/text/scanner.h"
#include "compiler/text/stablehlo.h"
#include "support/map.h"

struct reader {
    struct scanner s;
    struct ir_module *module;
    enum text_dialects dialects;

    struct map values;          /* Of struct binding. */
    struct binding *last_bound; /* The names in scope, newest first. */
    struct map tensor_types;    /* By their text. A program has few, and repeats them often. */
    struct map aliases;         /* Of struct alias, by their names with the # or !. */
    size_t alias_bytes;         /* The text that the aliases used so far stand for. */
    size_t text_bytes;
    bool in_structure;           /* Inside #dialect.name<...>, which is kept as written. */
    struct map locations;        /* Of struct origin_node. */
    struct origin_node *origins; /* The list of all origin nodes. */
    struct map resources;        /* Of struct span: the blobs at the end of the text. */
    bool has_read_resources;
    struct map later_meshes; /* Of struct scanner: where each sdy.mesh is defined. */
    bool has_found_meshes;
};

typedef LIST(const struct ir_type *) type_list;
typedef LIST(struct ir_value *) value_list;
typedef LIST(int64_t) int_list;

/* LIST_PUSH(), within the limit on a list's length. */
#define READER_PUSH(r, list, item)                                                           \
    do {                                                                                     \
        if ((list)->count == IR_MAX_LIST)                                                    \
            scan_fail(&(r)->s, "this list is too long: the limit is %d items", IR_MAX_LIST); \
        LIST_PUSH((r)->module->arena, list, item);                                           \
    } while (0)

/* ---- read_type.c ---- */

const struct ir_type *read_type(struct reader *r);
/* Reads the name of an element type, if one that the compiler knows is here. */
bool read_known_element(struct reader *r, enum vtpu_type *out_element);
/* As read_known_element(), but it also reads a complex type, or an alias of an element type. */
bool read_optional_element(struct reader *r, enum vtpu_type *out_element);
/* Reads one or more types, with commas between them. */
type_list read_types(struct reader *r);
/* Reads any number of types in parentheses, or one type without them. */
type_list read_result_types(struct reader *r);

/* ---- read_alias.c ---- */

/* #name = attribute, or !name = type. */
void read_alias_definition(struct reader *r);
/* If the name of an alias is here, these take it and return what it stands for. */
const struct ir_attr *read_attribute_alias(struct reader *r);
const struct ir_type *read_type_alias(struct reader *r);
bool read_element_alias(struct reader *r, enum vtpu_type *out_element);

/* ---- read_attribute.c ---- */

struct ir_attr *read_attribute(struct reader *r);
/* Reads {name = value, ...} if it is here, and returns its entries ahead of `rest`. */
const struct ir_attr *read_optional_dictionary(struct reader *r, const struct ir_attr *rest);
/* As read_optional_dictionary(), for <{name = value, ...}>. */
const struct ir_attr *read_optional_properties(struct reader *r, const struct ir_attr *rest);
/* [b, 0, f]x[0, i, o]->[b, 0, f], as named attributes ahead of `rest`. */
const struct ir_attr *read_convolution_dimensions(struct reader *r, const struct ir_attr *rest);
/* The <name = value, ...> of a structure whose name the pretty form leaves out. */
struct ir_attr *read_bare_structure(struct reader *r, const char *name);

/*
 * Reads what is in brackets here, as if it were a structure with `before` and `after` around it. It
 * also reads an alias.
 */
struct ir_attr *read_bracketed(struct reader *r, const char *before, const char *after);

/* ---- read_dense.c ---- */

/* dense<...> : type, or dense_resource<...> : type. */
struct ir_dense read_dense(struct reader *r);
/* Stores a number as one element, or as one part of a complex one. */
void store_number(struct reader *r, struct number number, enum vtpu_type element, void *to);

/* ---- read_replica_groups.c ---- */

/* What follows the name in #stablehlo.replica_group_mesh_axes<...>. */
struct ir_dense read_mesh_axes_groups(struct reader *r);

/* ---- read_location.c ---- */

/* Reads loc(...) if it is here. What it returns is filled in by finish_locations(). */
const struct ir_origin *read_optional_location(struct reader *r);
void read_location_alias(struct reader *r, struct span name);
void finish_locations(struct reader *r);

/* ---- read_op.c ---- */

/* A region's argument as declared, before its region begins. */
struct argument {
    struct argument *next;
    struct span name;
    struct ir_location location;
    const struct ir_type *type;
    const struct ir_attr *attrs;
};

/* %name: type {attributes} loc(...) */
struct argument *read_argument(struct reader *r);
/* Reads any number of arguments in parentheses. A function's arguments may all lack names. */
struct argument *read_arguments(struct reader *r, bool may_be_unnamed);
/* { ops }, whose arguments are given or stand in a block's label. */
void read_region(struct reader *r, struct ir_region *region, const struct argument *arguments);
/* ({ ops }, { ops }), if that is here. */
void read_regions(struct reader *r, struct ir_op *op);
struct ir_value *read_operand(struct reader *r);
/* Reads any number of operands, with commas between them, up to `close`. */
void read_operands_until(struct reader *r, struct ir_op *op, const char *close);
/* Fails for a name that is no op of the dialects being read. */
struct ir_synonym find_op(struct reader *r, struct span name, struct ir_location location);
/* (types) -> types */
void read_signature(struct reader *r, struct ir_op *op);
/* Checks the types that were written for the op's operands, and gives the op its results. */
void apply_types(struct ir_op *op, type_list operand_types, type_list result_types);

/* ---- read_pretty.c ---- */

/* Reads what follows the op's name. The attributes are left as they were written. */
void read_pretty_op(struct reader *r, struct ir_op *op, enum ir_syntax syntax);

#endif
