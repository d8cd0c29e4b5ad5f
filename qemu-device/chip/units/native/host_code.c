/* SPDX-License-Identifier: MIT */
#include "chip/units/native/host_code.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

const uint8_t *host_code_add(struct host_code *code, const void *bytes, size_t size)
{
    const size_t page = (size_t)sysconf(_SC_PAGESIZE);
    uint8_t *at;

    if (code->is_refused || size > HOST_CODE_SIZE - code->used)
        return NULL;
    if (!code->memory) {
        at = mmap(NULL, HOST_CODE_SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        code->is_refused = at == MAP_FAILED;
        if (code->is_refused)
            return NULL;
        code->memory = at;
    }
    at = memcpy(code->memory + code->used, bytes, size);
    __builtin___clear_cache((char *)at, (char *)at + size);
    size = (size + page - 1) / page * page;
    code->is_refused = mprotect(at, size, PROT_READ | PROT_EXEC) != 0;
    if (code->is_refused)
        return NULL;
    code->used += size;
    return at;
}

void host_code_clear(struct host_code *code)
{
    if (code->memory)
        munmap(code->memory, HOST_CODE_SIZE);
    code->memory = NULL;
    code->used = 0;
}
