// SPDX-License-Identifier: MIT
// An input is a list of steps, each of which is one action of one lane. A lane is a thread of a
// worker: lanes run at once, and each takes its own steps in order.
#ifndef FUZZ_IOCTLS_INPUT_H
#define FUZZ_IOCTLS_INPUT_H

#include <stdint.h>

enum {
    CHIPS = 2,
    FILES = 4, // of each worker; file i is on chip i % CHIPS
    WORKERS = 2,
    THREADS = 2, // of each worker
    LANES = WORKERS * THREADS,
    MOST_STEPS = 256,
};

struct step {
    uint8_t lane;
    uint8_t file;
    uint8_t action;   // an index of actions.h
    uint8_t failure;  // which allocation or copy of each of its calls fails, or 0 for none
    uint32_t choices; // seeds the valid arguments
    uint32_t spoils;  // seeds what is done to them, or 0 for nothing
};

struct input {
    unsigned count;
    struct step steps[MOST_STEPS];
};

uint64_t random_next(uint64_t *state);

void input_invent(struct input *input, uint64_t *random);
// It may take steps from `donor`.
void input_mutate(struct input *input, const struct input *donor, uint64_t *random);

// The file is text, with a line for each step, so that a finding can be cut down by hand.
void input_save(const struct input *input, const char *path);
void input_load(struct input *input, const char *path);

#endif
