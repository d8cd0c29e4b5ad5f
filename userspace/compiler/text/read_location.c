/* SPDX-License-Identifier: MIT */
/*
 * Debug locations. Their aliases usually follow the module, so a location is a chain of nodes
 * that is followed once all is read. An alias that is never defined says nothing, and is no error:
 * people cut the list off.
 */
#include "compiler/text/reader.h"

struct origin_node {
    struct ir_origin origin;
    /* The location inside this one, which may have what this one lacks. */
    struct origin_node *inner;
    struct origin_node *next;
};

static struct origin_node *new_node(struct reader *r)
{
    struct origin_node *node = IR_NEW(r->module, struct origin_node, 1);

    node->next = r->origins;
    r->origins = node;
    return node;
}

static struct origin_node *aliased_node(struct reader *r, struct span name)
{
    void **slot = map_slot(r->module->arena, &r->locations, name.at, name.length);

    if (!*slot)
        *slot = new_node(r);
    return *slot;
}

static struct origin_node *read_node(struct reader *r);

/* Reads "file":line:column, perhaps with a range's end; or "name", perhaps with a location. */
static struct origin_node *read_named_node(struct reader *r)
{
    struct scanner *s = &r->s;
    struct origin_node *node = new_node(r);
    const char *text = scan_string(s).at;

    if (!scan_accept(s, ":")) {
        node->origin.name = text;
        if (scan_accept(s, "(")) {
            node->inner = read_node(r);
            scan_expect(s, ")");
        }
        return node;
    }
    node->origin.file = text;
    node->origin.line = (uint32_t)scan_int(s);
    if (scan_accept(s, ":"))
        node->origin.column = (uint32_t)scan_int(s);
    if (scan_accept_word(s, "to")) {
        if (scan_at_digit(s))
            scan_int(s);
        scan_expect(s, ":");
        scan_int(s);
    }
    return node;
}

static struct origin_node *read_node(struct reader *r)
{
    struct scanner *s = &r->s;
    struct origin_node *node = NULL;

    scan_enter(s);
    if (scan_peek(s) == '#') {
        node = aliased_node(r, scan_name(s, '#', "a location"));
    } else if (scan_peek(s) == '"') {
        node = read_named_node(r);
    } else if (scan_accept_word(s, "callsite")) {
        scan_expect(s, "(");
        node = read_node(r);
        scan_expect_word(s, "at");
        read_node(r);
        scan_expect(s, ")");
    } else if (scan_accept_word(s, "fused")) {
        if (scan_peek(s) == '<')
            scan_skip_brackets(s);
        scan_expect(s, "[");
        for (size_t i = 0; scan_next_item(s, i, "]"); i++) {
            struct origin_node *part = read_node(r);

            node = node ? node : part;
        }
    } else if (!scan_accept_word(s, "unknown")) {
        scan_fail_expected(s, "a location");
    }
    scan_leave(s);
    return node;
}

static struct origin_node *read_optional_node(struct reader *r)
{
    if (!scan_accept_word(&r->s, "loc"))
        return NULL;
    scan_expect(&r->s, "(");

    struct origin_node *node = read_node(r);

    scan_expect(&r->s, ")");
    return node;
}

const struct ir_origin *read_optional_location(struct reader *r)
{
    struct origin_node *node = read_optional_node(r);

    return node ? &node->origin : NULL;
}

void read_location_alias(struct reader *r, struct span name)
{
    struct origin_node *node = aliased_node(r, name);

    node->inner = read_optional_node(r);
}

void finish_locations(struct reader *r)
{
    for (struct origin_node *node = r->origins; node; node = node->next) {
        const struct origin_node *inner = node->inner;

        /* The steps are limited, since aliases may form a circle. */
        for (int steps = 0; inner && !node->origin.file && steps < 16; steps++) {
            const char *name = node->origin.name ? node->origin.name : inner->origin.name;

            node->origin = inner->origin;
            node->origin.name = name;
            inner = inner->inner;
        }
    }
}
