/* SPDX-License-Identifier: MIT */
/* The jobs that move arrays. Each array that these make has one holder, and the job defines it. */
#ifndef VTPU_RUNTIME_TRANSFER_H
#define VTPU_RUNTIME_TRANSFER_H

#include "runtime/array.h"
#include "runtime/window.h"

/* From a window that holds an array of `shape`, which may be padded to `bound`. */
struct upload {
    const vtpu_shape *shape, *bound;
    const vtpu_layout *layout;
    const struct window *source;
};

VTPU_MUST_CHECK vtpu_status *transfer_upload(struct chip *chip, const struct upload *upload,
                                             struct array **out_array);
/* Of a dense array, which it copies. It never drops the lock. */
VTPU_MUST_CHECK vtpu_status *transfer_upload_copy(struct chip *chip, const vtpu_shape *shape,
                                                  const vtpu_layout *layout, const void *data,
                                                  struct array **out_array);

/* These three drop the lock, so the caller must hold the array. */
VTPU_MUST_CHECK vtpu_status *transfer_read_sizes(struct array *array);
/* The array's sizes are known, and `host` describes an array of them whose elements are disjoint.
 */
VTPU_MUST_CHECK vtpu_status *transfer_download(struct array *array, const struct strided *host,
                                               vtpu_event **out_event);
/* Makes sure of `array->host_copy`. */
VTPU_MUST_CHECK vtpu_status *transfer_read_back(struct array *array);

/* Byte for byte: on the lane's chip, or to another chip. */
VTPU_MUST_CHECK vtpu_status *transfer_copy(struct lane *lane, const struct array *array,
                                           struct array **out_array);
VTPU_MUST_CHECK vtpu_status *transfer_push(struct chip *to, const struct array *array,
                                           struct array **out_array);

/* Lays the array out again, as argument `position` of a program. It has passed shape_check_fit().
 */
VTPU_MUST_CHECK vtpu_status *transfer_pad(struct lane *lane, const struct array *array,
                                          const vtpu_shape *shape, const vtpu_layout *layout,
                                          size_t position, struct array **out_array);

#endif
