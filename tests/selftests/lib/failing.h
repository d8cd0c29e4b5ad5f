// SPDX-License-Identifier: MIT
// Readies the debug kernel to fail a thread's Nth allocation or copy: /proc/thread-self/fail-nth.
#ifndef SELFTESTS_FAILING_H
#define SELFTESTS_FAILING_H

#include <stdbool.h>

// Gives false if the kernel has no fault injection.
bool failing_begin(void);
void failing_end(void);
// `control` is the thread's fail-nth file.
void failing_disarm(int control);

#endif
