/* SPDX-License-Identifier: MIT */
#include "compiler/ir/input.h"

#include <stdlib.h>

#include "compiler/ir/elements.h"

enum {
    /*
     * A smaller constant is copied, so that code which looks at single elements finds them aligned.
     */
    SMALLEST_BORROWED = 1024,
};

const void *input_keep(struct arena *arena, const void *bytes, size_t size)
{
    bool borrows = arena->input && arena->input->is_lent && size >= SMALLEST_BORROWED;

    return borrows ? bytes : arena_copy(arena, bytes, size);
}

const void *input_keep_preds(struct arena *arena, const void *bytes, size_t count)
{
    const void *preds = ir_preds_of_bytes(arena, bytes, count);

    return preds == bytes ? input_keep(arena, bytes, count) : preds;
}

void input_note(struct arena *arena, const char *at)
{
    struct arena_input *input = arena->input;

    if (!input || !input->progress || labs(at - input->noted) < INPUT_STEP)
        return;
    input->noted = at;
    input->progress(input->context);
}
