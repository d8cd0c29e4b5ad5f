/* SPDX-License-Identifier: MIT */
/* One chip as a PCI function on a vfio-user socket. All of these are for the main thread. */
#ifndef VTPU_SERVER_FUNCTION_H
#define VTPU_SERVER_FUNCTION_H

#include <poll.h>

#include "chip/chip.h"
#include "options.h"

#define FUNCTION_WATCHES 2

struct function;

/* Makes chip `index` and listens on its socket. On failure says why, and gives NULL. */
struct function *function_create(struct vtpu_pod *pod, const struct options *options,
                                 unsigned index);
/* Removes the socket too. */
void function_destroy(struct function *function);

/* What to poll for, and then what to do about the results. Serving fails only for good. */
void function_watch(const struct function *function, struct pollfd out_watches[FUNCTION_WATCHES]);
bool function_serve(struct function *function, const struct pollfd watches[FUNCTION_WATCHES]);

/* Call it every VTPU_HW_BEAT_MS. */
void function_beat(struct function *function);

#endif
