/* SPDX-License-Identifier: MIT */
/* The wire format of protocol buffers, in which XLA passes options and programs. */
#ifndef VTPU_PJRT_PROTOBUF_H
#define VTPU_PJRT_PROTOBUF_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* What is left to read of a message. */
struct message {
    const uint8_t *at, *end;
    bool *is_corrupt;
};

struct field {
    uint64_t number, value;
    struct message bytes; /* For a number, these are the bytes that it is written in. */
};

bool next_field(struct message *m, struct field *out_field);
/* Takes one of a repeated field's numbers from its bytes, whether or not they are packed. */
bool next_number(struct field *field, uint64_t *out_number);

/* It counts every byte, and stores those that it has room for. So a first pass needs no room. */
struct writer {
    char *bytes;
    size_t room, size;
};

void put_number(struct writer *w, int field, uint64_t value);
void put_string(struct writer *w, int field, const char *text);
/* These go round the contents of a field that is a message. */
size_t begin_nested(struct writer *w, int field);
void end_nested(struct writer *w, size_t begun);

#endif
