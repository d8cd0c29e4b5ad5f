/* SPDX-License-Identifier: MIT */
/*
 * Random code on one core's units, and through the disassembler. Each range of memory is an
 * allocation of its own, so the sanitizer sees any access that strays from one.
 */
#include <stdlib.h>
#include <string.h>

#include "chip/units/units.h"
#include "instruction_stream.h"
#include "program/disassemble.h"

#define PAGE 4096
#define CODE 0x10000
#define SMALL_RANGES 16 /* a page each, at the start of the data; the second is read-only */
#define MOST_RUNS 64

static struct unit_range ranges[SMALL_RANGES + 2];
static struct unit_state state;
static struct unit_local *local;

static int find(void *opaque, uint64_t address, bool fetch, struct unit_range *out_range)
{
    for (size_t i = 0; i < sizeof(ranges) / sizeof(ranges[0]); i++) {
        if (address - ranges[i].start < ranges[i].size) {
            *out_range = ranges[i];
            return 0;
        }
    }
    return VTPU_FAULT_UNMAPPED;
}

static uint8_t *allocate(size_t size)
{
    uint8_t *memory = aligned_alloc(PAGE, size);

    if (!memory)
        abort();
    return memset(memory, 0, size);
}

static void start(void)
{
    const uint64_t small = SMALL_RANGES * PAGE;

    ranges[0] = (struct unit_range){CODE, STREAM_WORDS * 4, NULL, true};
    ranges[1] = (struct unit_range){STREAM_DATA + small, STREAM_DATA_SIZE - small, NULL, true};
    for (int i = 0; i < SMALL_RANGES; i++)
        ranges[2 + i] = (struct unit_range){STREAM_DATA + i * PAGE, PAGE, NULL, i != 1};
    for (int i = 0; i < SMALL_RANGES + 2; i++)
        ranges[i].memory = allocate(ranges[i].size);
    state.vmem = allocate(VTPU_ISA_VMEM_SIZE);
    local = units_local_create();
    if (!local)
        abort();
    units_prepare_thread();
}

struct listing {
    struct text text;
    size_t size;
};

static void list(void *context)
{
    struct listing *listing = context;

    disassemble(&listing->text, ranges[0].memory, listing->size);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const uint8_t zeros[PAGE];
    static const atomic_uint never;
    struct arena arena = {0};
    struct listing listing = {{.arena = &arena}};
    uint32_t *code;

    if (!state.vmem)
        start();
    if (size == 0 || !units_use_path(data[0] & 1 ? "portable" : "avx2"))
        return 0;
    code = (uint32_t *)ranges[0].memory;
    listing.size = 4 * instruction_stream(data + 1, size - 1, code);
    if (data[0] >= 0xf0 && arena_try(&arena, list, &listing))
        abort();
    arena_release(&arena);

    /* What lies where indices are mostly read from is the input's to choose. */
    memset(state.registers, 0, sizeof(state.registers));
    for (size_t i = 0; i < PAGE; i++)
        ((int64_t *)state.vmem)[i] = (int8_t)data[i % size] % 24 * (i % 5 ? 1 : 8);
    state.pc = CODE;
    for (int i = 0; i < MOST_RUNS && state.pc - CODE < listing.size; i++) {
        struct unit_event event;
        enum unit_stop stop =
            units_run(local, &state, &(struct unit_memory){find}, &never, 2000, &event);

        /* A fault ends a real job, but the instructions after it are worth running too. */
        if (stop == UNIT_STOP_FAULT && state.pc - CODE < listing.size)
            state.pc += 4 + 4 * VTPU_ISA_OPERANDS(code[(state.pc - CODE) / 4]);
        else if (stop == UNIT_STOP_SYNC)
            state.pc = event.next_pc;
    }
    if (memcmp(ranges[3].memory, zeros, PAGE) != 0)
        abort();
    return 0;
}
