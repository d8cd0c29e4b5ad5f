/* SPDX-License-Identifier: MIT */
/* jit's compiler_options, which XLA calls overrides: each is a name and a value of any type. */
#include <inttypes.h>
#include <stdio.h>

#include "options.pb-c.h"
#include "plugin.h"

/* Longer text is cut short. No name or value of vtpu's is so long, so it is then refused. */
#define TEXT_SIZE 256

static void copy_text(ProtobufCBinaryData bytes, char text[TEXT_SIZE])
{
    size_t length = 0;

    for (; length < bytes.len && length + 1 < TEXT_SIZE; length++)
        text[length] = bytes.data[length] ? (char)bytes.data[length] : '?';
    text[length] = '\0';
}

/* The library's parsers take text, so that True, 1 and "on" mean what they do in a variable. */
static void write_value(const Xla__Override__Value *value, char text[TEXT_SIZE])
{
    switch (value ? value->kind_case : XLA__OVERRIDE__VALUE__KIND__NOT_SET) {
    case XLA__OVERRIDE__VALUE__KIND_TEXT:
        copy_text(value->text, text);
        break;
    case XLA__OVERRIDE__VALUE__KIND_FLAG:
        snprintf(text, TEXT_SIZE, "%s", value->flag ? "true" : "false");
        break;
    case XLA__OVERRIDE__VALUE__KIND_INTEGER:
        snprintf(text, TEXT_SIZE, "%" PRId64, value->integer);
        break;
    case XLA__OVERRIDE__VALUE__KIND_REAL:
        snprintf(text, TEXT_SIZE, "%g", value->real);
        break;
    default:
        text[0] = '\0';
    }
}

/*
 * XLA's own options tune passes and dumps that vtpu lacks, and programs for real TPUs carry them.
 */
static bool is_xlas_own(const char *name)
{
    return (strncmp(name, "xla_", strlen("xla_")) == 0 ||
            strncmp(name, "megascale_", strlen("megascale_")) == 0) &&
           !strstr(name, "vtpu");
}

vtpu_status *override_apply(const Xla__Override *override, uint64_t *compile_flags)
{
    vtpu_compile_options options = {sizeof(options), *compile_flags};
    char name[TEXT_SIZE], value[TEXT_SIZE];

    copy_text(override->name, name);
    if (is_xlas_own(name))
        return NULL;
    write_value(override->value, value);

    vtpu_status *status = vtpu_compile_options_set(&options, name, value);

    *compile_flags = options.flags;
    return status;
}
