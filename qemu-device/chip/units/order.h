/* SPDX-License-Identifier: MIT */
/* The inner loops of the instructions that depend on order: scan, sort, merge and search. */
#ifndef VTPU_CHIP_UNITS_ORDER_H
#define VTPU_CHIP_UNITS_ORDER_H

#include "chip/units/path.h"

/* A scan of a block that is not empty. A line is a row or a column, whichever it runs along. */
struct unit_scan {
    int64_t rows, columns;
    uint8_t *to;
    const uint8_t *from;
    int64_t to_stride, from_stride;
    void *totals;        /* VTPU_ISA_TOTAL_SIZE bytes for each line */
    const void *initial; /* the element that every line starts from, or NULL to go on */
};

typedef void unit_scanner(const struct unit_scan *scan);

struct unit_scans {
    unit_scanner *of_rows[UNIT_OPS][UNIT_TYPES], *of_columns[UNIT_OPS][UNIT_TYPES]; /* or NULL */
};

struct unit_search {
    int64_t count, length, steps;
    bool inclusive;
    int32_t *to;
    const void *queries, *table;
};

struct unit_sorts {
    /*
     * Gives the least `kept` of a row's items, from 1 up to all of them. `spare` has room for twice
     * the row's, and no two of the three arrays overlap.
     */
    void (*sort)(int64_t *to, int64_t kept, const int32_t *keys, int64_t count, uint32_t first,
                 int64_t *spare);
    void (*merge)(int64_t *to, int64_t count, const int64_t *a, int64_t a_count, const int64_t *b,
                  int64_t b_count);
    void (*search[2])(const struct unit_search *search); /* for s32 and for s64 */
};

#endif
