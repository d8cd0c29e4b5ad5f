// SPDX-License-Identifier: MIT
// Prints messages on standard error, each in one write, so that threads do not mix them.
#include "cli/messages.h"

#include "support/utf8.h"

#include <vtpu/status.h>

#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void write_escaped(FILE *to, const char *text, const char *allowed)
{
    for (const unsigned char *at = (const unsigned char *)text; *at;) {
        uint32_t code;
        int length = utf8_decode(at, &code);
        if (length && (!utf8_is_control(code) || strchr(allowed, *at))) {
            fwrite(at, 1, (size_t)length, to);
            at += length;
        } else {
            fprintf(to, "\\x%02x", *at++);
        }
    }
}

void print_text(const char *text)
{
    write_escaped(stdout, text, "");
}

static void say_list(const char *format, va_list arguments)
{
    char *text;
    if (vasprintf(&text, format, arguments) < 0) {
        fputs("vtpu: out of memory\n", stderr);
        return;
    }
    flockfile(stderr);
    fputs("vtpu: ", stderr);
    write_escaped(stderr, text, "\n\t");
    fputc('\n', stderr); // main() has made stderr line-buffered
    funlockfile(stderr);
    free(text);
}

void say(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    say_list(format, arguments);
    va_end(arguments);
}

void say_warning(void *context, const char *message)
{
    say("warning: %s", message);
}

bool fail(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    say_list(format, arguments);
    va_end(arguments);
    return false;
}

bool succeeded(struct vtpu_status *status)
{
    if (!status)
        return true;
    say("%s", vtpu_status_message(status));
    vtpu_status_free(status);
    return false;
}

bool succeeded_with(struct vtpu_status *status, const char *format, ...)
{
    if (!status)
        return true;
    char subject[PATH_MAX + 64];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(subject, sizeof(subject), format, arguments);
    va_end(arguments);
    say("%s: %s", subject, vtpu_status_message(status));
    vtpu_status_free(status);
    return false;
}
