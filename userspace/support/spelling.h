/* SPDX-License-Identifier: MIT */
/* Whether a name that somebody wrote looks like a slip for a known one. */
#ifndef VTPU_SUPPORT_SPELLING_H
#define VTPU_SUPPORT_SPELLING_H

enum {
    SPELLING_LONGEST = 63, /* a longer name is unlike any */
    SPELLING_UNLIKE = 100,
};

/*
 * Compares names whose words are joined by underscores, in any case. Gives SPELLING_UNLIKE unless
 * they differ by a letter or two, or by whole words at their ends. Lower is nearer.
 */
int spelling_distance(const char *written, const char *known);

#endif
