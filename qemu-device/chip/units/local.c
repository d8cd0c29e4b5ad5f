/* SPDX-License-Identifier: MIT */
#include "chip/units/local.h"

#include <sys/mman.h>

#include "chip/units/units.h"

/* A mapping costs the host only the pages that are touched. */
struct unit_local *units_local_create(void)
{
    void *local = mmap(NULL, sizeof(struct unit_local), PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    return local == MAP_FAILED ? NULL : local;
}

void units_local_destroy(struct unit_local *local)
{
    if (!local)
        return;
    host_code_clear(&local->chains.code);
    munmap(local, sizeof(*local));
}
