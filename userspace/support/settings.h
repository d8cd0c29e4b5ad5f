/* SPDX-License-Identifier: MIT */
/*
 * Settings: the VTPU_* environment variables and the vtpu_* compiler options. settings.def lists
 * them, and nothing but settings.c reads one.
 */
#ifndef VTPU_SUPPORT_SETTINGS_H
#define VTPU_SUPPORT_SETTINGS_H

#include <stdbool.h>
#include <stdint.h>

#include <vtpu/slice.h>
#include <vtpu/status.h>

enum setting_id {
#define SETTING(name, ...) SETTING_##name,
#include "support/settings.def"
#undef SETTING
    SETTING_TOTAL
};

enum {
    SETTINGS_MOST_CORES = 16,
    SETTING_MOST_CHOICES = 8,
    SETTING_TEXT_SIZE = 160,
    SETTING_NAME_SIZE = 256, /* of a machine's name, as DNS limits it */
    SETTINGS_COORDINATOR_PORT = 8476,
    SETTINGS_SHORTEST_SECRET = 16,
};

enum setting_kind {
    KIND_SWITCH,
    KIND_COUNT, /* from 1 */
    KIND_INDEX, /* from 0 */
    KIND_SIZE,
    KIND_CHOICE,
    KIND_PATH,
    KIND_SLICE,
    KIND_ADDRESS,
    KIND_SECRET, /* No message or listing shows its value. */
};

struct setting_row {
    const char *variable, *meaning;
    enum setting_kind kind;
    const char *fallback; /* the default, as a user would write it; or NULL */
    uint64_t most;        /* of a count or an index */
    unsigned unit_mib;    /* a size is a multiple of it */
    uint16_t port;        /* an address's default; 0 if it takes no port */
    const char *choices[SETTING_MOST_CHOICES];
    uint64_t compile_flag; /* what a switch sets in vtpu_compile_options */
};

extern const struct setting_row setting_rows[SETTING_TOTAL];

/* One that is not set holds its default, or zeros if it has none. */
struct setting_value {
    bool is_set;
    uint64_t number;  /* 0 or 1, a count, bytes, a port, or a choice's place in its row, from 1 */
    const char *text; /* a choice as its row spells it; a path, an address or a secret as given */
    vtpu_slice slice;
    char name[SETTING_NAME_SIZE]; /* an address without its port and brackets */
};

/* Reads the setting's variable. An empty one is not set. */
vtpu_status *setting_read(enum setting_id id, struct setting_value *out_value);
/* Reads them all, so that a bad one is refused even where it would have had no effect. */
vtpu_status *settings_read(struct setting_value out_values[SETTING_TOTAL]);
/* Reads a value that came another way, such as by an option. An error calls it `subject`. */
vtpu_status *setting_parse(enum setting_id id, const char *subject, const char *text,
                           struct setting_value *out_value);
/* Describes the values that a setting takes, such as "kernel or sim". Returns `text`. */
const char *setting_expects(enum setting_id id, char text[SETTING_TEXT_SIZE]);

/* Adds to `flags` the compile flags whose variables are on. */
vtpu_status *settings_add_compile_flags(uint64_t *flags);
/* Changes `flags` as a compiler option says. */
vtpu_status *settings_apply_compiler_option(const char *name, const char *text, uint64_t *flags);

/*
 * Calls `warn` for each variable that looks like a slip for a setting's. Other VTPU_* variables
 * pass, since set-up, tests and users' own scripts have some.
 */
void settings_find_misspelt(void (*warn)(void *context, const char *message), void *context);

/* Bytes, written as 4096, 512M, 4GB or 4GiB. Too many for 64 bits give UINT64_MAX. */
bool settings_parse_size(const char *text, uint64_t *out_size);

#endif
