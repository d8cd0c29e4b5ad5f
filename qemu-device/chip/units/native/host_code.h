/* SPDX-License-Identifier: MIT */
/* Memory that the host executes. No page of it is ever writable and executable at once. */
#ifndef VTPU_CHIP_UNITS_NATIVE_HOST_CODE_H
#define VTPU_CHIP_UNITS_NATIVE_HOST_CODE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define HOST_CODE_SIZE (2U << 20)

/* Zero at first. One thread adds to it and runs what is in it. */
struct host_code {
    uint8_t *memory; /* executable up to `used`, and writable from there on */
    size_t used;
    bool is_refused; /* the host forbids executable memory, or has none left */
};

/*
 * Copies position-independent code to pages of its own, in some microseconds. Gives NULL if
 * is_refused, which is for good, or else if there is no room before host_code_clear().
 */
const uint8_t *host_code_add(struct host_code *code, const void *bytes, size_t size);
/* Gives all the memory back. None of the code may be running. */
void host_code_clear(struct host_code *code);

#endif
