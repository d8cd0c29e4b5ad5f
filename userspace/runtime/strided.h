/* SPDX-License-Identifier: MIT */
/*
 * A host array with any strides. The chip's DMA follows most strides itself. For the rest the CPU
 * copies the elements to or from a dense array in staging memory. None of this takes the lock.
 */
#ifndef VTPU_RUNTIME_STRIDED_H
#define VTPU_RUNTIME_STRIDED_H

#include <vtpu/buffer.h>

#include "runtime/status.h"

struct strided {
    char *data;          /* the element whose indices are all 0 */
    int64_t item, size;  /* the bytes of one element, and of them all */
    int64_t start, span; /* They lie among the `span` bytes at `data + start`. */
    /* Whether a DMA can follow it, and then its strides by the shape's dimensions, or NULL. */
    bool suits_dma;
    const int64_t *dma_strides;
    /*
     * Its dimensions, without those of size 1, and with those that continue each other joined. A
     * dense row-major array has none.
     */
    int rank;
    int64_t dims[VTPU_MAX_HOST_RANK], strides[VTPU_MAX_HOST_RANK];
};

/* `shape` is valid and static. */
void strided_describe_dense(const vtpu_shape *shape, const void *data, struct strided *out_array);
/* `strides`, `dims` and `rank` are as in vtpu_upload_options. */
VTPU_MUST_CHECK vtpu_status *strided_describe(const vtpu_shape *shape, const void *data,
                                              const int64_t *strides, const int64_t *dims,
                                              size_t rank, struct strided *out_array);
/* Whether each dimension steps over all of those with smaller strides, so no two elements meet. */
bool strided_is_disjoint(const struct strided *array);

void strided_gather(const struct strided *array, void *dense);
void strided_scatter(const struct strided *array, const void *dense);

#endif
