/* SPDX-License-Identifier: MIT */
#include "protobuf.h"

#include <string.h>

/* A nested field's length is written last, so it always takes this many bytes. */
#define LENGTH_SIZE 4

enum wire_type {
    WIRE_NUMBER = 0,
    WIRE_64_BITS = 1,
    WIRE_BYTES = 2,
    WIRE_32_BITS = 5,
};

static uint64_t take_number(struct message *m)
{
    uint64_t value = 0;

    for (int shift = 0; m->at < m->end && shift < 64; shift += 7) {
        value |= (uint64_t)(*m->at & 0x7f) << shift;
        if (*m->at++ < 0x80)
            return value;
    }
    *m->is_corrupt = true;
    return 0;
}

bool next_field(struct message *m, struct field *out_field)
{
    if (m->at == m->end || *m->is_corrupt)
        return false;

    uint64_t tag = take_number(m);
    enum wire_type type = (enum wire_type)(tag & 7);
    const uint8_t *contents = m->at;
    uint64_t value = type == WIRE_NUMBER || type == WIRE_BYTES ? take_number(m) : 0;
    uint64_t size = type == WIRE_NUMBER    ? 0
                    : type == WIRE_BYTES   ? value
                    : type == WIRE_64_BITS ? 8
                    : type == WIRE_32_BITS ? 4
                                           : UINT64_MAX;

    *m->is_corrupt |= size > (uint64_t)(m->end - m->at);
    if (*m->is_corrupt)
        return false;
    if (type != WIRE_NUMBER)
        contents = m->at;
    m->at += size;
    *out_field = (struct field){tag >> 3, value, {contents, m->at, m->is_corrupt}};
    return true;
}

bool next_number(struct field *field, uint64_t *out_number)
{
    if (field->bytes.at == field->bytes.end)
        return false;
    *out_number = take_number(&field->bytes);
    return !*field->bytes.is_corrupt;
}

static void put_byte(struct writer *w, uint64_t byte)
{
    if (w->size < w->room)
        w->bytes[w->size] = (char)byte;
    w->size++;
}

static void put_varint(struct writer *w, uint64_t value)
{
    for (; value >= 0x80; value >>= 7)
        put_byte(w, (value & 0x7f) | 0x80);
    put_byte(w, value);
}

void put_number(struct writer *w, int field, uint64_t value)
{
    put_varint(w, (uint64_t)field << 3 | WIRE_NUMBER);
    put_varint(w, value);
}

void put_string(struct writer *w, int field, const char *text)
{
    put_varint(w, (uint64_t)field << 3 | WIRE_BYTES);
    put_varint(w, strlen(text));
    while (*text)
        put_byte(w, (uint8_t)*text++);
}

size_t begin_nested(struct writer *w, int field)
{
    put_varint(w, (uint64_t)field << 3 | WIRE_BYTES);
    return w->size += LENGTH_SIZE;
}

void end_nested(struct writer *w, size_t begun)
{
    size_t end = w->size, length = end - begun;

    w->size = begun - LENGTH_SIZE;
    for (int i = 1; i <= LENGTH_SIZE; i++, length >>= 7)
        put_byte(w, (length & 0x7f) | (i < LENGTH_SIZE ? 0x80 : 0));
    w->size = end;
}
