/* SPDX-License-Identifier: MIT */
/*
 * The text or bytecode that a module is being read from. Its constants may be most of a process's
 * memory, so the readers copy none that they may borrow, and report their progress so that the
 * input's owner can drop the pages that they have read.
 */
#ifndef VTPU_COMPILER_IR_INPUT_H
#define VTPU_COMPILER_IR_INPUT_H

#include <stdbool.h>

#include "support/arena.h"

enum {
    /* A reader calls input_note() at least once in so many bytes of a constant. */
    INPUT_STEP = 1 << 20,
};

struct arena_input {
    bool is_lent;                    /* The input outlives the arena. */
    void (*progress)(void *context); /* or NULL */
    void *context;
    const char *noted; /* where reading was at the last report */
};

/*
 * Gives bytes of the input, borrowed or copied, that last as long as the arena. They may have any
 * alignment.
 */
const void *input_keep(struct arena *arena, const void *bytes, size_t size);
/* As input_keep(), for preds of a byte each. In the result each is 0 or 1. */
const void *input_keep_preds(struct arena *arena, const void *bytes, size_t count);

/* Says that reading has come to `at`, forwards or back. */
void input_note(struct arena *arena, const char *at);

#endif
