/* SPDX-License-Identifier: MIT */
#include "program/elision.h"

#include <string.h>

#include "support/hex.h"

static const char before_digits[] = "dense<\"0x", after_digits[] = "\">";

static size_t shown_bytes(const struct elision *elision, enum elided_as form)
{
    return (form == ELIDED_AS_ZEROS ? 1 : elision->count) * vtpu_type_size(elision->type);
}

size_t elisions_text_size(const struct executable_contents *contents, enum elided_as form)
{
    size_t size = contents->module_size;

    for (size_t i = 0; i < contents->elision_count; i++) {
        size_t literal = strlen(before_digits) + 2 * shown_bytes(&contents->elisions[i], form) +
                         strlen(after_digits);

        if (__builtin_add_overflow(size - strlen(VTPU_SAVED_ELIDED), literal, &size))
            return SIZE_MAX;
    }
    return size;
}

static char *write_digits(char *to, const struct elision *elision, enum elided_as form)
{
    size_t size = shown_bytes(elision, form), part_size = vtpu_type_size(elision->type) / 2;

    if (form == ELIDED_AS_ZEROS)
        return (char *)memset(to, '0', 2 * size) + 2 * size;
    if (!elision->planes[1])
        return hex_write(to, elision->planes[0], size);
    for (size_t at = 0; at < size / 2; at += part_size)
        for (int plane = 0; plane < 2; plane++)
            to = hex_write(to, elision->planes[plane] + at, part_size);
    return to;
}

void elisions_write_text(const struct executable_contents *contents, enum elided_as form, char *to)
{
    size_t done = 0;

    for (size_t i = 0; i < contents->elision_count; i++) {
        const struct elision *elision = &contents->elisions[i];

        to = mempcpy(to, contents->module + done, elision->text_offset - done);
        to = stpcpy(write_digits(stpcpy(to, before_digits), elision, form), after_digits);
        done = elision->text_offset + strlen(VTPU_SAVED_ELIDED);
    }
    *(char *)mempcpy(to, contents->module + done, contents->module_size - done) = '\0';
}
