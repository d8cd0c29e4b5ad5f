/* SPDX-License-Identifier: MIT */
#include "compiler/kernel/packing.h"

#include <stdlib.h>
#include <string.h>

struct gap {
    int64_t start, end;
};

struct packing {
    struct arena *arena;
    LIST(struct gap) gaps; /* in order, and never touching */
    int64_t size;
};

static void remove_gap(struct packing *p, size_t i)
{
    memmove(&p->gaps.at[i], &p->gaps.at[i + 1], (--p->gaps.count - i) * sizeof(struct gap));
}

static void release(struct packing *p, const struct tenant *tenant)
{
    struct gap gap = {tenant->offset, tenant->offset + tenant->size};
    size_t i = p->gaps.count;

    if (gap.start == gap.end)
        return;
    while (i > 0 && p->gaps.at[i - 1].start > gap.start)
        i--;
    if (i < p->gaps.count && p->gaps.at[i].start == gap.end) {
        gap.end = p->gaps.at[i].end;
        remove_gap(p, i);
    }
    if (i > 0 && p->gaps.at[i - 1].end == gap.start) {
        p->gaps.at[i - 1].end = gap.end;
        return;
    }
    LIST_PUSH(p->arena, &p->gaps, gap);
    memmove(&p->gaps.at[i + 1], &p->gaps.at[i], (p->gaps.count - 1 - i) * sizeof(gap));
    p->gaps.at[i] = gap;
}

static int64_t take(struct packing *p, int64_t size)
{
    struct gap *best = NULL;

    for (size_t i = 0; i < p->gaps.count; i++) {
        struct gap *gap = &p->gaps.at[i];
        int64_t room = gap->end - gap->start;

        if (room >= size && (!best || room < best->end - best->start))
            best = gap;
        if (room == size)
            break;
    }
    if (!best) {
        if (p->gaps.count && p->gaps.at[p->gaps.count - 1].end == p->size)
            p->size = p->gaps.at[--p->gaps.count].start;
        p->size += size;
        return p->size - size;
    }

    int64_t start = best->start;

    best->start += size;
    if (best->start == best->end)
        remove_gap(p, (size_t)(best - p->gaps.at));
    return start;
}

static int by_first_time(const void *x, const void *y)
{
    const struct tenant *a = *(struct tenant *const *)x, *b = *(struct tenant *const *)y;

    return a->first != b->first ? (a->first > b->first) - (a->first < b->first) : (a > b) - (a < b);
}

static int by_last_time(const void *x, const void *y)
{
    int64_t a = (*(struct tenant *const *)x)->last, b = (*(struct tenant *const *)y)->last;

    return (a > b) - (a < b);
}

int64_t pack_tenants(struct arena *arena, struct tenant *tenants, size_t count, int64_t start,
                     int64_t limit)
{
    struct packing p = {arena, .size = start};
    struct tenant **coming = ARENA_NEW(arena, struct tenant *, count);
    struct tenant **leaving = ARENA_NEW(arena, struct tenant *, count);

    for (size_t i = 0; i < count; i++)
        coming[i] = leaving[i] = &tenants[i];
    qsort(coming, count, sizeof(*coming), by_first_time);
    qsort(leaving, count, sizeof(*leaving), by_last_time);
    for (size_t i = 0; i < count && p.size <= limit; i++) {
        while ((*leaving)->last < coming[i]->first)
            release(&p, *leaving++);
        coming[i]->offset = take(&p, coming[i]->size);
    }
    return p.size;
}
