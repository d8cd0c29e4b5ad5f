/* SPDX-License-Identifier: MIT */
/* jit's compiler_options, which XLA calls overrides: each is a name and a value of any type. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "plugin.h"
#include "protobuf.h"

/* Field numbers. */
enum {
    ENTRY_KEY = 1,
    ENTRY_VALUE = 2,
    OVERRIDE_STRING = 1,
    OVERRIDE_BOOL = 2,
    OVERRIDE_INT = 3,
    OVERRIDE_DOUBLE = 4,
};

/* Longer text is cut short, and is then no name or value of vtpu's. */
#define TEXT_SIZE 256

static void read_text(struct message bytes, char text[TEXT_SIZE])
{
    size_t length = 0;

    for (; bytes.at < bytes.end && length + 1 < TEXT_SIZE; bytes.at++)
        text[length++] = *bytes.at ? (char)*bytes.at : '?';
    text[length] = '\0';
}

/* The library's parsers take text, so that True, 1 and "on" mean what they do in a variable. */
static void read_value(struct message value, char text[TEXT_SIZE])
{
    for (struct field field; next_field(&value, &field);) {
        double real;

        if (field.number == OVERRIDE_STRING) {
            read_text(field.bytes, text);
        } else if (field.number == OVERRIDE_BOOL) {
            snprintf(text, TEXT_SIZE, "%s", field.value ? "true" : "false");
        } else if (field.number == OVERRIDE_INT) {
            snprintf(text, TEXT_SIZE, "%" PRId64, (int64_t)field.value);
        } else if (field.number == OVERRIDE_DOUBLE &&
                   field.bytes.end - field.bytes.at == sizeof(real)) {
            memcpy(&real, field.bytes.at, sizeof(real));
            snprintf(text, TEXT_SIZE, "%g", real);
        }
    }
}

/* These tune passes and dumps that vtpu does not have, and programs for real TPUs carry them. */
static bool is_xlas_own(const char *name)
{
    return (strncmp(name, "xla_", strlen("xla_")) == 0 ||
            strncmp(name, "megascale_", strlen("megascale_")) == 0) &&
           !strstr(name, "vtpu");
}

vtpu_status *override_apply(const struct message *entry, uint64_t *compile_flags)
{
    vtpu_compile_options options = {sizeof(options), *compile_flags};
    char name[TEXT_SIZE] = "", value[TEXT_SIZE] = "";
    struct message rest = *entry;

    for (struct field field; next_field(&rest, &field);) {
        if (field.number == ENTRY_KEY)
            read_text(field.bytes, name);
        else if (field.number == ENTRY_VALUE)
            read_value(field.bytes, value);
    }
    if (*entry->is_corrupt || is_xlas_own(name))
        return NULL;

    vtpu_status *status = vtpu_compile_options_set(&options, name, value);

    *compile_flags = options.flags;
    return status;
}
