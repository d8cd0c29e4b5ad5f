/* SPDX-License-Identifier: MIT */
/* Bytes as hexadecimal digits, the way that MLIR writes a large constant. */
#ifndef VTPU_SUPPORT_HEX_H
#define VTPU_SUPPORT_HEX_H

#include <stddef.h>

/* Writes two digits for each byte, and returns where they end. */
static inline char *hex_write(char *to, const void *bytes, size_t size)
{
    static const char digits[] = "0123456789ABCDEF";

    for (const unsigned char *at = bytes, *end = at + size; at < end; at++) {
        *to++ = digits[*at >> 4];
        *to++ = digits[*at & 15];
    }
    return to;
}

#endif
