// SPDX-License-Identifier: MIT
// What `vtpu` says on standard error, and how it shows text that came from a user.
#ifndef VTPU_CLI_MESSAGES_H
#define VTPU_CLI_MESSAGES_H

#include <stdbool.h>

struct vtpu_status;

// Prints on standard output, with control characters and what is not UTF-8 escaped.
void print_text(const char *text);

// Prints one message, after "vtpu: ". It is escaped likewise, but for its newlines and tabs.
void say(const char *format, ...) __attribute__((format(printf, 1, 2)));

// Says a warning. It has the form of the library's callbacks, and ignores `context`.
void say_warning(void *context, const char *message);

// As say(), and returns false.
bool fail(const char *format, ...) __attribute__((format(printf, 1, 2)));

// True if there is no status. Otherwise says its message and frees it.
bool succeeded(struct vtpu_status *status);

// Likewise, and says first what the message is about.
bool succeeded_with(struct vtpu_status *status, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

#endif
