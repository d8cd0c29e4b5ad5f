/* SPDX-License-Identifier: MIT */
/* Arithmetic on windows: comparing them, and taking one of another. */
#ifndef VTPU_COMPILER_TUNE_WINDOWS_H
#define VTPU_COMPILER_TUNE_WINDOWS_H

#include "compiler/ir/rewrite.h"

/* As ir_window_of(), with the starts and steps that have become constants known as such. */
void window_read(struct ir_window *window, const struct ir_op *op);
/* As window_read(), for a window or a reshape that only adds or drops dimensions of size 1. */
bool window_of_view(struct ir_window *window, const struct ir_op *op);

/* Whether its sizes and steps are constants; and whether its starts are too. */
bool window_has_fixed_shape(const struct ir_window *window);
bool window_is_fixed(const struct ir_window *window);
bool window_equal(const struct ir_window *a, const struct ir_window *b);
/*
 * Whether the value is a window of `base` that an update of `base` in place can read as it goes:
 * one on just the elements that it writes, in order, or one that it is known to leave alone.
 */
bool is_safe_beside(const struct ir_op *update, const struct ir_value *base,
                    const struct ir_value *value);
/* Whether dimension j has a size of 1, or broadcasts. */
bool window_stays(const struct ir_window *window, int j);
/* Whether it is a box: it goes along the base's dimensions in order, an element at a time. */
bool window_is_box(const struct ir_window *window);
/* The dimension of a box that goes along the base's dimension d, or -1; and how far it goes. */
int window_along(const struct ir_window *box, int d);
int64_t window_extent(const struct ir_window *box, int d);
/* The row-major place in the base of a fixed window's element `index`. */
int64_t window_place(const struct ir_window *window, const struct ir_type *base, int64_t index);
/* The window of rank 0 on an array's element, by its row-major index. */
void window_on_element(struct ir_window *window, const struct ir_type *type, int64_t index);

/* Makes `window`, which is on the result of `inner`, a window on inner's base. */
void window_compose(struct ir_builder *b, struct ir_window *window, const struct ir_window *inner);
/*
 * If *part is a view that only permutes an array's dimensions, or adds or drops those of size 1,
 * makes it that array. `place`, to which it was to be written, changes to match.
 */
bool window_undo_view(struct ir_window *place, struct ir_value **part);
/* As ir_window(), but it reads from behind x's own windows, and knows a constant's elements. */
struct ir_value *window_take(struct ir_builder *b, struct ir_value *x,
                             const struct ir_window *window);

#endif
