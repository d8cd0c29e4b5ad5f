/* SPDX-License-Identifier: MIT */
/*
 * A host array with any strides. The chip's DMA follows most strides itself. For the rest, the CPU
 * copies the elements to or from a dense array in staging memory. None of these functions needs the
 * lock.
 */
#ifndef VTPU_RUNTIME_ARRAYS_STRIDED_H
#define VTPU_RUNTIME_ARRAYS_STRIDED_H

#include <vtpu/buffer.h>

#include "runtime/status.h"

struct strided {
    char *data;          /* the element whose indices are all 0 */
    int64_t item, size;  /* the bytes of one element, and of all the elements */
    int64_t start, span; /* The elements lie in the `span` bytes at `data + start`. */
    /*
     * Whether a DMA can follow the strides. If so, `dma_strides` has one for each of the shape's
     * dimensions, or is NULL for a dense row-major array.
     */
    bool suits_dma;
    const int64_t *dma_strides;
    /*
     * The dimensions that the CPU copies by. Those of size 1 are left out, and neighbours whose
     * strides continue each other are joined. A dense row-major array has none.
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
/* Whether no two elements overlap: each dimension steps over all those with smaller strides. */
bool strided_is_disjoint(const struct strided *array);

void strided_gather(const struct strided *array, void *dense);
void strided_scatter(const struct strided *array, const void *dense);

#endif
