/* SPDX-License-Identifier: MIT */
/*
 * An executable keeps a large constant once, as bytes. Its module's text has VTPU_SAVED_ELIDED in
 * that place, and an *elision* says where the elements are. These functions put the text together
 * again.
 */
#ifndef VTPU_PROGRAM_ELISION_H
#define VTPU_PROGRAM_ELISION_H

#include "program/executable.h"

enum elided_as {
    ELIDED_AS_THEY_ARE,
    ELIDED_AS_ZEROS, /* as a single zero, which stands for every element */
};

/* The length of the text, not counting a zero byte after it; SIZE_MAX if that overflows. */
size_t elisions_text_size(const struct executable_contents *contents, enum elided_as form);
/* `to` has room for the text and a zero byte. */
void elisions_write_text(const struct executable_contents *contents, enum elided_as form, char *to);

#endif
