/* SPDX-License-Identifier: MIT */
/*
 * A window: a host array, where a chip can reach it. A large one is the caller's own pages, pinned,
 * so that the CPU never touches the data. A small one, or one whose strides do not suit a DMA, is a
 * copy in staging memory.
 */
#ifndef VTPU_RUNTIME_WINDOW_H
#define VTPU_RUNTIME_WINDOW_H

#include "runtime/client.h"
#include "runtime/strided.h"

struct window {
    struct block *block;    /* held; NULL if the array is empty */
    uint64_t address;       /* of the element whose indices are all 0, for the chip */
    const int64_t *strides; /* for the chip; NULL if the window is dense and row-major */
    bool pinned;
};

enum window_use {
    WINDOW_READ,     /* The chip reads it. */
    WINDOW_SNAPSHOT, /* Likewise, but it is never pinned, so the caller's memory is free at once. */
    WINDOW_WRITE,    /* The chip writes it. Unless it is pinned, window_copy_out() must follow. */
};

/* `alignment` is what the chip needs of each element. This drops the lock for a large window. */
VTPU_MUST_CHECK vtpu_status *window_open(struct chip *chip, const struct strided *array,
                                         size_t alignment, enum window_use use,
                                         struct window *out_window);
void window_copy_out(const struct window *window, const struct strided *array);

/*
 * A window for the chip to read on some of the executable's bytes, which holds the executable.
 * Returns false if they are too few to pin, or cannot be. It never drops the lock.
 */
bool window_pin_executable(struct chip *chip, vtpu_executable *executable, const void *data,
                           size_t size, struct window *out_window);

#endif
