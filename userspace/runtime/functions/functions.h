/* SPDX-License-Identifier: MIT */
/*
 * Functions and variables: the level that compiles on demand, and keeps state between launches.
 *
 * The model
 * - A *variable* holds an array, or nothing. A call may *update* it, which gives it a new array.
 * - A *function* is a module, and a description of each argument: a parameter, a constant, a
 *   variable, or a variable that is needed as a constant.
 * - A *variant* is the program that the module compiles to for one *key*: the constants' values,
 *   the open shapes, which arguments are the same buffer, and which are donated. Each function has
 *   a bounded cache of variants.
 * - A *call* flattens its tuples into *leaves*, takes a *snapshot* of the arrays that those hold,
 *   *resolves* that to a variant, and launches the variant's program.
 *
 * The files, each of which calls only those before it: variable.c, variant.c, resolve.c, call.c,
 * function.c.
 *
 * Locks: the client's. A call takes its snapshot and launches under one hold of it. So calls that
 * share variables serialise, with no locks of their own to deadlock on. Whatever has to drop the
 * lock, such as a compile or an upload, is followed by a new snapshot.
 */
#ifndef VTPU_RUNTIME_FUNCTIONS_FUNCTIONS_H
#define VTPU_RUNTIME_FUNCTIONS_FUNCTIONS_H

#include "compiler/specialize.h"
#include "runtime/launches/launches.h"

#include <xxhash.h>

struct vtpu_variable {
    vtpu_client *client;
    size_t references;
    struct array *array; /* held. Read it through variable_value(). */
    /* The id of the last call that updates the variable, and which of its arguments that is. */
    uint64_t last_call;
    size_t position;
};

struct argument_description {
    uint32_t flags;   /* VTPU_ARGUMENT_* */
    vtpu_shape shape; /* the module's, with the bounds that the function's creator gave */
    bool refined;     /* The shape is part of the key: it was given bounds, or lacks some. */
    bool aliased;     /* The module aliases the argument to a result. */
    int update;       /* the module's result that is the variable's new value, or -1 */
};

/* All that one argument decides about a variant. Keys are compared as bytes. */
struct argument_key {
    XXH128_hash_t shape, value;
    uint32_t same_as; /* for BIND_SAME_AS, the earlier argument that is the same buffer */
    uint16_t kind;    /* enum binding_kind */
    uint16_t donated;
};

struct variant {
    size_t references; /* the cache's, and one for each call that has the variant in hand */
    uint64_t hash;     /* of `key` */
    bool compiling;
    vtpu_status *failure; /* why the compile failed, or NULL */
    struct specialization specialization;
    vtpu_program *program;
    struct resident *constants; /* one for each of the module's results */
    TAILQ_ENTRY(variant) link;
    struct argument_key key[];
};

struct vtpu_function {
    vtpu_client *client;
    vtpu_module *module;
    size_t argument_count;
    size_t result_count; /* the module's first results, which a call returns */
    size_t update_count; /* its remaining results, which are variables' new values */
    size_t capacity;     /* of the cache */
    TAILQ_HEAD(variant_list, variant) variants; /* the most recently used first */
    vtpu_function_info info;
    struct argument_description arguments[];
};

/* One argument of a call, after tuples are flattened. */
struct leaf {
    const vtpu_value *value;
    struct array *uploaded; /* held: the copy on the chip of a host value that is a parameter */
    /* The array in the snapshot, not held. NULL for an empty variable, or a host constant. */
    struct array *array;
    vtpu_shape shape; /* the shape to compile for */
};

struct call {
    vtpu_function *function;
    const vtpu_launch_options *options;
    uint32_t chip;           /* where the call runs, unless a selector picks another chip */
    struct variant *variant; /* a reference, or NULL */
    /* Each of these lists has room for an entry for each argument. */
    struct leaf *leaves;
    bool *vetoed;
    struct argument_key *key;          /* with the arguments that are one buffer merged */
    struct argument_key *distinct_key; /* as if all the buffers were distinct */
    struct launch_argument *launch_arguments;
    struct launch_update *updates;
};

#endif
