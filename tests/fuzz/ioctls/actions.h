// SPDX-License-Identifier: MIT
// What a step can do. Each action is valid as written, and names what earlier ones have made.
#ifndef FUZZ_IOCTLS_ACTIONS_H
#define FUZZ_IOCTLS_ACTIONS_H

#include <stdint.h>

struct caller;

struct action {
    const char *name;
    void (*take)(struct caller *caller);
    unsigned weight; // how often it is drawn
};

#define ACTION(function, weight)    \
    {                               \
#function, function, weight \
    }

// Each table ends with an empty action.
extern const struct action driver_actions[];  // calls.c: the driver's ioctls
extern const struct action core_actions[];    // core_calls.c: the DRM core's
extern const struct action sharing_actions[]; // sharing.c: mappings, dma-bufs and other processes
extern const struct action root_actions[];    // root.c: resets, faults, unbinding and suspend

// An action's index runs on through all the tables.
unsigned action_draw(uint64_t random);
int action_find(const char *name); // -1 if there is none
const char *action_name(unsigned index);
void action_take(unsigned index, struct caller *caller);

#endif
