/* SPDX-License-Identifier: MIT */
#include "support/spelling.h"

#include <ctype.h>
#include <stdbool.h>
#include <string.h>

enum {
    LONG_NAME = 8, /* from this length on, a slip may be two letters */
    BY_WORDS = 3,  /* the distance of names that differ by whole words */
};

static bool same_letter(char a, char b)
{
    return tolower((unsigned char)a) == tolower((unsigned char)b);
}

/* Whether so many letters added, dropped, changed or swapped can turn `a` into `b`. */
static bool is_within(const char *a, const char *b, int edits)
{
    for (; *a && same_letter(*a, *b); a++)
        b++;
    if (!*a || !*b)
        return strlen(a) + strlen(b) <= (size_t)edits;
    if (!edits--)
        return false;
    return is_within(a + 1, b, edits) || is_within(a, b + 1, edits) ||
           is_within(a + 1, b + 1, edits) ||
           (same_letter(a[0], b[1]) && same_letter(a[1], b[0]) && is_within(a + 2, b + 2, edits));
}

static bool has_words(const char *name, const char *words)
{
    size_t length = strlen(words);

    for (const char *at = name; *at; at++)
        if ((at == name || at[-1] == '_') && strncasecmp(at, words, length) == 0 &&
            (!at[length] || at[length] == '_'))
            return true;
    return false;
}

int spelling_distance(const char *written, const char *known)
{
    if (!*written || strlen(written) > SPELLING_LONGEST)
        return SPELLING_UNLIKE;
    for (int edits = 0; edits <= (strlen(known) < LONG_NAME ? 1 : 2); edits++)
        if (is_within(written, known, edits))
            return edits;
    return has_words(written, known) || has_words(known, written) ? BY_WORDS : SPELLING_UNLIKE;
}
