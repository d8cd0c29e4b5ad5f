/* SPDX-License-Identifier: MIT */
/*
 * A list that is nearly always short is kept in a small array inside its owner, and is allocated
 * only if it is longer. In an emulated guest one allocation costs a tenth of a launch.
 */
#ifndef VTPU_RUNTIME_SHORT_LIST_H
#define VTPU_RUNTIME_SHORT_LIST_H

#include <stdlib.h>

/*
 * A zeroed list of `count` items: the array `few`, which must be all zero, or else from calloc().
 */
#define SHORT_LIST(few, count) \
    ((count) <= sizeof(few) / sizeof(*(few)) ? (few) : calloc(count, sizeof(*(few))))

static inline void short_list_free(void *list, const void *few)
{
    if (list != few)
        free(list);
}

#endif
