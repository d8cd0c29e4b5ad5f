/* SPDX-License-Identifier: MIT */
#include "chip/units/native/stencil.h"

#include <string.h>

size_t stencil_copy(struct stencil_buffer *buffer, const struct stencil_family *family, int d,
                    int s)
{
    const struct stencil *stencil = &family->stencils[d * family->columns + s];
    const size_t start = buffer->size;

    buffer->has_failed |= stencil->size > buffer->capacity - start;
    if (buffer->has_failed)
        return 0;
    memcpy(buffer->bytes + start, (const void *)((intptr_t)stencil + stencil->distance),
           stencil->size);
    buffer->size += stencil->size;
    return start + stencil->hole_end;
}

/* Sets `bits` bits, from bit `first` on, of the 32-bit word that ends at `end`. */
static void fill(struct stencil_buffer *buffer, size_t end, int first, int bits, uint32_t value)
{
    const uint32_t mask = UINT32_MAX >> (32 - bits) << first;
    uint32_t word;

    if (buffer->has_failed)
        return;
    memcpy(&word, buffer->bytes + end - sizeof(word), sizeof(word));
    word = (word & ~mask) | (value << first & mask);
    memcpy(buffer->bytes + end - sizeof(word), &word, sizeof(word));
}

void stencil_fill_number(struct stencil_buffer *buffer, size_t hole, uint32_t number)
{
#ifdef __aarch64__
    fill(buffer, hole - 4, 5, 16, number);
    fill(buffer, hole, 5, 16, number >> 16);
#else
    fill(buffer, hole, 0, 32, number);
#endif
}

void stencil_fill_offset(struct stencil_buffer *buffer, size_t hole, uint32_t offset)
{
#ifdef __aarch64__
    fill(buffer, hole, 10, 12, offset / 8);
#else
    fill(buffer, hole, 0, 32, offset);
#endif
}

void stencil_fill_target(struct stencil_buffer *buffer, size_t hole, size_t target)
{
#ifdef __aarch64__
    fill(buffer, hole, 5, 19, (uint32_t)((target - (hole - 4)) / 4));
#else
    fill(buffer, hole, 0, 32, (uint32_t)(target - hole));
#endif
}
