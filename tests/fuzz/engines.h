/* SPDX-License-Identifier: MIT */
/* The fuzzer that compares the chip's engines, which tests/units also runs, on seeded inputs. */
#ifndef VTPU_TESTS_FUZZ_ENGINES_H
#define VTPU_TESTS_FUZZ_ENGINES_H

#include <stddef.h>
#include <stdint.h>

extern struct engines_totals {
    uint64_t instructions, inputs_with_native_code;
} engines_totals;

/* Aborts at a difference. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

#endif
