/* SPDX-License-Identifier: MIT */
#include "chip/units/local.h"

#include <sys/mman.h>

#include "chip/units/units.h"

/* docs/setup.md promises this bound. A core has host code for its loops and for its chains. */
_Static_assert(sizeof(struct unit_local) + 2 * (size_t)HOST_CODE_SIZE <= 26 << 20,
               "a core is bounded");

/* A mapping costs the host only the pages that are touched. */
struct unit_local *units_local_create(void)
{
    void *local = mmap(NULL, sizeof(struct unit_local), PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

    return local == MAP_FAILED ? NULL : local;
}

void units_local_destroy(struct unit_local *local)
{
    if (!local)
        return;
    host_code_clear(&local->chains.code);
    host_code_clear(&local->native.code);
    munmap(local, sizeof(*local));
}
