/* SPDX-License-Identifier: MIT */
/*
 * Shardy's attributes. The IR keeps them as text, whichever way they came, so this writes each out.
 * An attribute that only stands inside another becomes a word: its text with nothing around it.
 */
#include <inttypes.h>
#include <string.h>

#include "compiler/bytecode/file.h"
#include "support/text.h"

enum sdy_code {
    SDY_MANUAL_AXES = 0,
    SDY_MESH_AXIS = 1,
    SDY_MESH = 2,
    SDY_SUB_AXIS = 3,
    SDY_AXIS = 4,
    SDY_DIMENSION = 5,
    SDY_SHARDING = 6,
    SDY_PER_VALUE = 7,
    SDY_UNREDUCED_SHARDING = 15,
    SDY_UNREDUCED_PER_VALUE = 16,
};

void put_quoted(struct text *text, const char *name, size_t length)
{
    text_printf(text, "\"");
    for (size_t i = 0; i < length; i++) {
        unsigned char c = (unsigned char)name[i];

        text_printf(text, c < ' ' || c > '~' || c == '"' || c == '\\' ? "\\%02X" : "%c", c);
    }
    text_printf(text, "\"");
}

/* What follows "#sdy.name". */
static const char *body_of(const struct ir_attr *attr)
{
    return attr->text + strcspn(attr->text, "<");
}

/* Writes a list of attributes, and returns how many there were. */
static int put_list(struct file *file, struct bytes *data, struct text *text,
                    enum ir_attr_kind kind)
{
    int count = take_count(file, data);

    for (int i = 0; i < count; i++) {
        text_printf(text, "%s", i ? ", " : "");
        if (kind == IR_KIND_WORD) {
            text_printf(text, "%s", sdy_part_at(file, data, take_number(file, data)));
            continue;
        }

        const struct ir_attr *item = take_attr_of(file, data, kind);

        if (kind == IR_KIND_STRING)
            put_quoted(text, item->text, item->length);
        else
            text_printf(text, "%s", body_of(item));
    }
    return count;
}

static void put_axis_set(struct file *file, struct bytes *data, struct text *text, const char *name)
{
    struct text axes = {file->arena};

    if (put_list(file, data, &axes, IR_KIND_WORD))
        text_printf(text, ", %s={%s}", name, axes.data);
}

static void put_mesh(struct file *file, struct bytes *data, struct text *text)
{
    text_printf(text, "#sdy.mesh<[");
    put_list(file, data, text, IR_KIND_WORD);

    struct ir_ints devices = take_signed_list(file, data);

    for (int i = 0; i < devices.count; i++)
        text_printf(text, "%s%" PRId64, i ? ", " : "], device_ids=[", devices.at[i]);
    text_printf(text, "]>");
}

static void put_sharding(struct file *file, struct bytes *data, struct text *text, bool unreduced)
{
    const struct ir_attr *mesh = take_attr(file, data);

    if (mesh->kind == IR_KIND_SYMBOL) {
        text_printf(text, "#sdy.sharding<@");
        put_quoted(text, mesh->text, mesh->length);
    } else if (mesh->kind == IR_KIND_STRUCT) {
        text_printf(text, "#sdy.sharding<mesh%s", body_of(mesh));
    } else {
        file_fail(file, data, "a sharding has no mesh");
    }
    text_printf(text, ", [");
    put_list(file, data, text, IR_KIND_WORD);
    text_printf(text, "]");
    put_axis_set(file, data, text, "replicated");
    if (unreduced)
        put_axis_set(file, data, text, "unreduced");
    text_printf(text, ">");
}

/* Writes one of the attributes that stand inside others. Returns false for an unknown code. */
static bool put_part(struct file *file, struct bytes *data, struct text *text, uint64_t code)
{
    if (code == SDY_MESH_AXIS || code == SDY_AXIS) {
        struct string name = take_string(file, data);

        put_quoted(text, name.text, name.length);
    }
    if (code == SDY_MESH_AXIS) {
        text_printf(text, "=%" PRId64, take_signed(file, data));
    } else if (code == SDY_AXIS) {
        bool is_sub_axis;
        uint64_t index = take_flagged(file, data, &is_sub_axis);

        if (is_sub_axis)
            text_printf(text, ":%s", sdy_part_at(file, data, index));
    } else if (code == SDY_SUB_AXIS) {
        text_printf(text, "(%" PRId64 ")", take_signed(file, data));
        text_printf(text, "%" PRId64, take_signed(file, data));
    } else if (code == SDY_DIMENSION) {
        text_printf(text, "{");

        int count = put_list(file, data, text, IR_KIND_WORD);

        text_printf(text, "%s}", take_byte(file, data) ? "" : count ? ", ?" : "?");
    }
    return text->length > 0;
}

struct ir_attr *decode_sdy_attr(struct file *file, struct bytes *data)
{
    struct text text = {file->arena};
    uint64_t code = take_number(file, data);

    switch (code) {
    case SDY_MANUAL_AXES:
        text_printf(&text, "#sdy<manual_axes{");
        put_list(file, data, &text, IR_KIND_STRING);
        text_printf(&text, "}>");
        break;
    case SDY_MESH:
        put_mesh(file, data, &text);
        break;
    case SDY_SHARDING:
    case SDY_UNREDUCED_SHARDING:
        put_sharding(file, data, &text, code == SDY_UNREDUCED_SHARDING);
        break;
    case SDY_PER_VALUE:
    case SDY_UNREDUCED_PER_VALUE:
        text_printf(&text, "#sdy.sharding_per_value<[");
        put_list(file, data, &text, IR_KIND_STRUCT);
        text_printf(&text, "]>");
        break;
    default:
        return put_part(file, data, &text, code) ? new_text_attr(file, IR_KIND_WORD, text.data)
                                                 : new_text_attr(file, IR_KIND_UNIT, "");
    }
    return new_text_attr(file, IR_KIND_STRUCT, text.data);
}
