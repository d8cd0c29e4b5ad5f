/* SPDX-License-Identifier: MIT */
/*
 * What is known of the small integer arrays that programs compute shapes with. This is how a bound
 * on an argument reaches a size that is worked out from it.
 */
#ifndef VTPU_COMPILER_DYNAMIC_VALUES_H
#define VTPU_COMPILER_DYNAMIC_VALUES_H

#include "compiler/lower/index.h"

/* Enough for a low and a high padding in every dimension. */
#define MAX_TRACKED_ELEMENTS (2 * IR_MAX_RANK)

struct value_facts {
    const struct index *elements; /* In row-major order, or NULL until they are asked for. */
    struct index_line line;       /* How a size depends on another value, if it does. */
    struct ir_value *stand_in;    /* What later ops use in this value's place, or NULL. */
};

struct value_table {
    struct ir_module *module;
    size_t capacity;
    struct value_facts **facts;
};

struct value_facts *values_facts(struct value_table *table, const struct ir_value *value);
/* As values_facts(), but NULL where nothing has been recorded. */
const struct value_facts *values_find(const struct value_table *table,
                                      const struct ir_value *value);

/* Whether the value is a static array of integers or preds, with few enough elements. */
bool values_can_track(const struct ir_value *value);
/*
 * The elements of a value that can be tracked. Their ops are built just after the value's, so they
 * can be used wherever it can.
 */
const struct index *values_elements(struct value_table *table, struct ir_value *value);

#endif
