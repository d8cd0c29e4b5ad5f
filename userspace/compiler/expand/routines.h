/* SPDX-License-Identifier: MIT */
/*
 * Running the algebra unit's routines on batches of matrices, [batch, lines, length], and of
 * vectors, [batch, length], and cutting a large matrix into the panels that a routine can take.
 */
#ifndef VTPU_COMPILER_EXPAND_ROUTINES_H
#define VTPU_COMPILER_EXPAND_ROUTINES_H

#include "compiler/expand/matrices.h"
#include "compiler/ir/algebra.h"

/* Fills in the call's dimensions and lanes. The caller sets any block that cuts the results. */
void routine_run(struct ir_builder *b, struct ir_algebra *call);

/* Room for a routine's result that has so many elements for each of x's matrices. */
struct ir_value *routine_vector(struct ir_builder *b, const struct ir_value *x,
                                enum vtpu_type element, struct index length);

/* How many lines like x's one routine can take, at that depth (isa.h). It may be none. */
int64_t routine_most_lines(const struct ir_value *x, int64_t depth);
/*
 * How many of x's lines to factor at a time: all if they are at most `whole`, and else `best`, as
 * far as a routine can take them.
 */
int64_t routine_panel_size(const struct ir_value *x, int64_t whole, int64_t best);
/* A multiple of `unit`, up to about `most`, that cuts `size` into an even number of like strips. */
int64_t routine_even_strip(int64_t size, int64_t most, int64_t unit);

#endif
