// SPDX-License-Identifier: MIT
// The user whom hogs.c's hogs must not harm. It uses libvtpu, as any program would.
#ifndef VTPU_BENCH_VICTIM_H
#define VTPU_BENCH_VICTIM_H

void victim_compile(void);
// A new process of that user opens the chip, uploads two matrices and multiplies them. Gives the
// median seconds of a launch, or a negative number if anything failed or the product is wrong.
double victim_time_matmul(void);

#endif
