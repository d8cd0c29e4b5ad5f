/* SPDX-License-Identifier: MIT */
/* Buffers: the handles through which a caller holds arrays, and the public calls on them. */
#ifndef VTPU_RUNTIME_ARRAYS_BUFFER_H
#define VTPU_RUNTIME_ARRAYS_BUFFER_H

#include "runtime/arrays/arrays.h"

/* Gives a new buffer, which holds the array. */
VTPU_MUST_CHECK vtpu_status *buffer_new(struct array *array, vtpu_buffer **out_buffer);
void buffer_unref(vtpu_buffer *buffer); /* `buffer` may be NULL. */

/*
 * Gives the buffer's array, without holding it. It fails if the buffer was donated, or is another
 * client's.
 */
VTPU_MUST_CHECK vtpu_status *buffer_array(const vtpu_buffer *buffer, const vtpu_client *client,
                                          struct array **out_array);

/*
 * Uploads a host array that has passed host_array_check(), and may drop the lock. The caller
 * releases `*out_array`, which may be set even if this fails.
 */
VTPU_MUST_CHECK vtpu_status *buffer_upload(vtpu_client *client, const vtpu_shape *shape,
                                           const void *data, const vtpu_upload_options *options,
                                           struct array **out_array);

#endif
