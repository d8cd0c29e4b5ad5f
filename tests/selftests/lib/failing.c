// SPDX-License-Identifier: MIT
#include "failing.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "chip.h"
#include "client.h"

#define FAULTS "/sys/kernel/debug/"

static void spare_allocations_that_sleep(const char *setting)
{
    write_text(FAULTS "failslab", "ignore-gfp-wait", setting);
    write_text(FAULTS "fail_page_alloc", "ignore-gfp-wait", setting);
    write_text(FAULTS "fail_page_alloc", "ignore-gfp-highmem", setting);
}

// DMA debugging turns itself off for good if it cannot note a mapping, so no step under the
// function that does so may fail. That function ends where the next symbol starts.
static void spare_dma_debugging(const char *faults)
{
    FILE *symbols = fopen("/proc/kallsyms", "r");
    char line[1024], start[32] = "", end[32] = "";
    REQUIRE(symbols);

    while (!end[0] && fgets(line, sizeof line, symbols)) {
        if (start[0])
            snprintf(end, sizeof end, "0x%.16s", line);
        else if (strstr(line, " add_dma_entry\n"))
            snprintf(start, sizeof start, "0x%.16s", line);
    }
    fclose(symbols);
    if (end[0]) {
        write_text(faults, "reject-start", start);
        write_text(faults, "reject-end", end);
    }
}

bool failing_begin(void)
{
    if (access(FAULTS "failslab", F_OK) != 0)
        return false;

    write_text(FAULTS "failslab", "verbose", "0");
    write_text(FAULTS "fail_usercopy", "verbose", "0");
    write_text(FAULTS "fail_page_alloc", "verbose", "0");
    write_text(FAULTS "fail_page_alloc", "min-order", "0");
    spare_dma_debugging(FAULTS "failslab");
    spare_dma_debugging(FAULTS "fail_page_alloc");
    spare_allocations_that_sleep("N");
    return true;
}

void failing_end(void)
{
    spare_allocations_that_sleep("Y");
}

void failing_disarm(int control)
{
    // The first write may itself be the step that fails.
    if (write(control, "0", 1) != 1)
        REQUIRE(write(control, "0", 1) == 1);
}
