/* SPDX-License-Identifier: MIT */
/*
 * A window is a host array in memory that a chip can reach. For a large array it is the caller's
 * own pages, pinned, so that the CPU never touches the data. For a small one, or one whose strides
 * do not suit a DMA, it is a copy in staging memory.
 */
#ifndef VTPU_RUNTIME_ARRAYS_WINDOW_H
#define VTPU_RUNTIME_ARRAYS_WINDOW_H

#include "runtime/arrays/strided.h"
#include "runtime/execution/execution.h"

struct window {
    struct block *block;    /* held; NULL if the array is empty */
    uint64_t address;       /* the chip's address of the element whose indices are all 0 */
    const int64_t *strides; /* for the chip; NULL if the window is dense and row-major */
    bool pinned;
};

enum window_use {
    WINDOW_READ,     /* The chip reads the window. */
    WINDOW_SNAPSHOT, /* The chip reads a copy, so the caller may reuse its memory at once. */
    WINDOW_WRITE,    /* The chip writes the window, and window_copy_out() must follow. */
};

/*
 * `alignment` is what the chip needs of each element's address. This drops the lock for a large
 * window, unless `use` is WINDOW_SNAPSHOT.
 */
VTPU_MUST_CHECK vtpu_status *window_open(struct chip *chip, const struct strided *array,
                                         size_t alignment, enum window_use use,
                                         struct window *out_window);
void window_copy_out(const struct window *window, const struct strided *array);

/*
 * Pins some of the executable's bytes, for the chip to read. The window retains the executable.
 * Returns false if the bytes are too few to be worth pinning, or pinning is refused. It never drops
 * the lock.
 */
bool window_pin_executable(struct chip *chip, vtpu_executable *executable, const void *data,
                           size_t size, struct window *out_window);

#endif
