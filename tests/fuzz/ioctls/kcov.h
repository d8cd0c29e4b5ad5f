// SPDX-License-Identifier: MIT
// What KCOV sees of the driver. A point is a call to KCOV that the compiler has put in a basic
// block, and an edge is two points that one thread passed in a row.
#ifndef FUZZ_IOCTLS_KCOV_H
#define FUZZ_IOCTLS_KCOV_H

#include <stdbool.h>

// Call it as root, before forking. On a kernel without KCOV it gives false, and nothing is counted.
bool kcov_open(void);
// Traces the calling thread, until it ends.
void kcov_follow(unsigned lane);
// Counts what that thread has passed since the last call.
void kcov_collect(unsigned lane);

// How many different ones all lanes have passed so far.
unsigned kcov_edges(void);
unsigned kcov_points(void);
// Writes those points for report-coverage, each as a section of the module and an offset.
void kcov_save_points(const char *path);

#endif
