/* SPDX-License-Identifier: MIT */
/* Aliases of attributes and types. Each use is charged to the limits as if it were written out. */
#include "compiler/text/reader.h"

struct alias {
    const void *value;      /* The attribute or the type that the alias stands for, or NULL. */
    enum vtpu_type element; /* The element type that it stands for, if `value` is NULL. */
    size_t bytes;
    int depth;
};

/* The text that aliases may stand for: this many times the file's size, and a little more. */
#define EXPANSION_FACTOR 32
#define EXPANSION_SLACK (1 << 20)

static struct span read_alias_name(struct scanner *s, char sigil)
{
    struct span name = scan_name(s, sigil, "an alias");

    return (struct span){name.at - 1, name.length + 1};
}

void read_alias_definition(struct reader *r)
{
    struct scanner *s = &r->s;
    struct ir_location location = scan_location(s);
    char sigil = scan_peek(s);
    struct span name = read_alias_name(s, sigil);

    scan_expect(s, "=");
    if (sigil == '#' && span_is(scan_peek_word(s), "loc")) {
        read_location_alias(r, (struct span){name.at + 1, name.length - 1});
        return;
    }
    if (map_find(&r->aliases, name.at, name.length))
        scan_fail_at(s, location, "%.*s is defined twice", SPAN_ARGS(name));

    struct alias *alias = IR_NEW(r->module, struct alias, 1);
    const char *first = s->at;
    size_t bytes_before = r->alias_bytes;

    s->deepest = s->depth;
    if (sigil == '#')
        alias->value = read_attribute(r);
    else if (!read_optional_element(r, &alias->element))
        alias->value = read_type(r);
    alias->bytes = (size_t)(s->token_end - first) + r->alias_bytes - bytes_before;
    alias->depth = s->deepest - s->depth;
    *map_slot(r->module->arena, &r->aliases, name.at, name.length) = alias;
}

static const struct alias *use_alias(struct reader *r, char sigil, bool of_element)
{
    struct scanner after = r->s;

    if (scan_peek(&after) != sigil)
        return NULL;

    struct span name = read_alias_name(&after, sigil);
    const struct alias *alias = map_find(&r->aliases, name.at, name.length);

    if (!alias || of_element != !alias->value)
        return NULL;
    if (r->in_structure)
        scan_fail(&r->s, "an alias cannot stand inside a dialect's attribute");
    r->alias_bytes += alias->bytes;
    if (r->alias_bytes > EXPANSION_FACTOR * r->text_bytes + EXPANSION_SLACK)
        scan_fail(&r->s, "the aliases stand for too much: the limit is %d times the text's size",
                  EXPANSION_FACTOR);
    after.depth += alias->depth - 1;
    scan_enter(&after);
    after.depth = r->s.depth;
    r->s = after;
    return alias;
}

const struct ir_attr *read_attribute_alias(struct reader *r)
{
    const struct alias *alias = use_alias(r, '#', false);

    return alias ? alias->value : NULL;
}

const struct ir_type *read_type_alias(struct reader *r)
{
    const struct alias *alias = use_alias(r, '!', false);

    return alias ? alias->value : NULL;
}

bool read_element_alias(struct reader *r, enum vtpu_type *out_element)
{
    const struct alias *alias = use_alias(r, '!', true);

    if (alias)
        *out_element = alias->element;
    return alias;
}
