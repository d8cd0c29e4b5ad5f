// SPDX-License-Identifier: MIT
// Runs one input and judges it. The debug kernel's checkers are the main judge. Besides, no worker
// may crash, hang or get an error that is not documented, a bystander's job and memory must stay
// right unless root has disturbed the chips, and all must be given back.
#ifndef FUZZ_IOCTLS_TRIAL_H
#define FUZZ_IOCTLS_TRIAL_H

#include "worker.h"

struct board *trials_begin(void);
// On a finding it says what is wrong, and exits with 1.
void trial_run(const struct input *input);
void trials_end(void);

#endif
