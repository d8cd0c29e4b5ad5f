// SPDX-License-Identifier: MIT
#include "kcov.h"

#include <fcntl.h>
#include <glob.h>
#include <linux/kcov.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>

#include "chip.h"
#include "input.h"
#include "process.h"

#define SECTIONS "/sys/module/vtpu/sections"
#define TRACE_WORDS (1UL << 18)
#define CODE_SIZE (1UL << 21) // more than the module's
#define EDGE_BITS 20

static struct lane {
    int fd;
    volatile unsigned long *trace; // a count, and that many addresses
} lanes[LANES];

// Shared by all workers.
static struct seen {
    atomic_uint edge_count, point_count;
    atomic_bool edges[1 << EDGE_BITS]; // by hash
    atomic_bool points[CODE_SIZE];     // by offset from code_start
} * seen;

static glob_t sections;
static uint64_t code_start = UINT64_MAX;

static const char *section_name(size_t index)
{
    return strrchr(sections.gl_pathv[index], '/') + 1;
}

static uint64_t section_start(size_t index)
{
    return strtoull(read_text(SECTIONS, section_name(index)), NULL, 16);
}

bool kcov_open(void)
{
    for (struct lane *lane = lanes; lane < lanes + LANES; lane++) {
        lane->fd = open("/sys/kernel/debug/kcov", O_RDWR);
        if (lane->fd < 0)
            return false;
        REQUIRE(ioctl(lane->fd, KCOV_INIT_TRACE, TRACE_WORDS) == 0);
        lane->trace = mmap(NULL, TRACE_WORDS * sizeof *lane->trace, PROT_READ | PROT_WRITE,
                           MAP_SHARED, lane->fd, 0);
        REQUIRE(lane->trace != MAP_FAILED);
    }

    REQUIRE(glob(SECTIONS "/.text*", 0, NULL, &sections) == 0);
    for (size_t i = 0; i < sections.gl_pathc; i++) {
        if (section_start(i) < code_start)
            code_start = section_start(i);
    }
    seen = shared_memory(sizeof *seen);
    return true;
}

void kcov_follow(unsigned lane)
{
    if (!seen)
        return;
    lanes[lane].trace[0] = 0;
    REQUIRE(ioctl(lanes[lane].fd, KCOV_ENABLE, KCOV_TRACE_PC) == 0);
}

static void mark(atomic_bool *flag, atomic_uint *count)
{
    if (!*flag && !atomic_exchange(flag, true))
        ++*count;
}

void kcov_collect(unsigned lane)
{
    if (!seen)
        return;
    volatile unsigned long *trace = lanes[lane].trace;
    uint64_t previous = 0;
    for (unsigned long i = 1; i <= trace[0]; i++) {
        uint64_t point = trace[i] - code_start;
        // A kernel of one's own may be instrumented throughout.
        if (point >= CODE_SIZE)
            continue;
        uint64_t hash = (previous * CODE_SIZE + point) * 0x9e3779b97f4a7c15ULL;
        mark(&seen->edges[hash >> (64 - EDGE_BITS)], &seen->edge_count);
        mark(&seen->points[point], &seen->point_count);
        previous = point;
    }
    trace[0] = 0;
}

unsigned kcov_edges(void)
{
    return seen ? seen->edge_count : 0;
}

unsigned kcov_points(void)
{
    return seen ? seen->point_count : 0;
}

void kcov_save_points(const char *path)
{
    FILE *file = fopen(path, "w");
    REQUIRE(file);
    for (size_t i = 0; i < sections.gl_pathc; i++) {
        uint64_t start = section_start(i) - code_start, end = CODE_SIZE;
        for (size_t j = 0; j < sections.gl_pathc; j++) {
            uint64_t other = section_start(j) - code_start;
            if (other > start && other < end)
                end = other;
        }
        for (uint64_t point = start; point < end; point++) {
            if (seen->points[point])
                fprintf(file, "%s %llx\n", section_name(i), (unsigned long long)(point - start));
        }
    }
    REQUIRE(fclose(file) == 0);
}
