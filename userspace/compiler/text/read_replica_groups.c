/* SPDX-License-Identifier: MIT */
/* Reads replica groups that are written as axes of a mesh, into the matrix that they stand for. */
#include <string.h>

#include "compiler/text/reader.h"

struct axis {
    struct span name;
    int64_t size, stride;
};

struct axes {
    int count;
    struct axis at[IR_MAX_MESH_AXES];
    int64_t product; /* The product of the axes' sizes. */
};

struct mesh {
    struct axes axes;
    int_list ids; /* The mesh's device ids, or none if they are 0, 1, 2... */
};

static void expect_field(struct scanner *s, const char *name)
{
    scan_expect_word(s, name);
    scan_expect(s, "=");
}

/* Takes `name =` if it is here. A structure's fields may come in any order. */
static bool accept_field(struct scanner *s, const char *name)
{
    if (!scan_accept_word(s, name))
        return false;
    scan_expect(s, "=");
    return true;
}

/* MLIR may leave out the name of a nested structure. */
static void open_structure(struct scanner *s, const char *name)
{
    scan_accept(s, name);
    scan_expect(s, "<");
}

static void add_axis(struct scanner *s, struct axes *axes, struct axis axis)
{
    if (axes->count == IR_MAX_MESH_AXES || axis.size < 1 ||
        axis.size > IR_MAX_CHIPS / axes->product)
        scan_fail(s, "expected at most %d axes of positive sizes, with at most %d devices in all",
                  IR_MAX_MESH_AXES, IR_MAX_CHIPS);
    axes->at[axes->count++] = axis;
    axes->product *= axis.size;
}

/* "x"=2 in Shardy's form, or #stablehlo.mesh_axis<name = "x", size = 2>. */
static struct axis read_mesh_axis(struct scanner *s)
{
    struct axis axis = {0};

    if (scan_peek(s) == '"') {
        axis.name = scan_string(s);
        scan_expect(s, "=");
        axis.size = scan_any_int(s);
        return axis;
    }
    open_structure(s, "#stablehlo.mesh_axis");
    for (size_t i = 0; scan_next_item(s, i, ">"); i++) {
        if (accept_field(s, "size")) {
            axis.size = scan_any_int(s);
        } else {
            expect_field(s, "name");
            axis.name = scan_string(s);
        }
    }
    if (!axis.name.at)
        scan_fail(s, "the axis before this has no name");
    return axis;
}

static void read_device_ids(struct reader *r, struct mesh *mesh)
{
    expect_field(&r->s, "device_ids");
    if (scan_accept(&r->s, "[")) {
        while (scan_next_item(&r->s, mesh->ids.count, "]"))
            READER_PUSH(r, &mesh->ids, scan_int(&r->s));
    } else {
        struct ir_dense ids = read_dense(r);

        if (!ir_element_is(ids.type->element, IR_TYPES_INTEGER))
            scan_fail(&r->s, "a mesh's device_ids must be integers");
        for (int64_t i = 0; i < ir_element_count(ids.type); i++)
            READER_PUSH(r, &mesh->ids, ir_dense_int(&ids, i));
    }
    if (mesh->ids.count && (int64_t)mesh->ids.count != mesh->axes.product)
        scan_fail(&r->s, "the mesh has %d devices, but %zu device_ids", (int)mesh->axes.product,
                  mesh->ids.count);
}

static void read_mesh_definition(struct reader *r, struct mesh *mesh)
{
    struct scanner *s = &r->s;

    scan_accept(s, "#sdy.mesh");
    open_structure(s, "#stablehlo.mesh");
    if (scan_peek(s) != '[')
        expect_field(s, "axes");
    scan_expect(s, "[");
    for (size_t i = 0; scan_next_item(s, i, "]"); i++)
        add_axis(s, &mesh->axes, read_mesh_axis(s));
    if (scan_accept(s, ","))
        read_device_ids(r, mesh);
    scan_expect(s, ">");

    int64_t stride = mesh->axes.product;

    for (int i = 0; i < mesh->axes.count; i++)
        mesh->axes.at[i].stride = stride /= mesh->axes.at[i].size;
}

/*
 * A mesh may be defined after the function that uses it, so the first such use searches the rest of
 * the text.
 */
static const struct scanner *find_later_mesh(struct reader *r, struct span name)
{
    for (struct scanner s = r->s; !r->has_found_meshes && s.at < s.end;) {
        if (scan_peek(&s) == '"') {
            scan_raw_string(&s);
        } else if (!scan_accept_word(&s, "sdy.mesh")) {
            scan_advance(&s, 1);
        } else if (scan_peek(&s) == '@') {
            struct span its = scan_symbol(&s);

            scan_expect(&s, "=");
            *map_slot(r->module->arena, &r->later_meshes, its.at, its.length) =
                arena_copy(r->module->arena, &s, sizeof(s));
        }
    }
    r->has_found_meshes = true;
    return map_find(&r->later_meshes, name.at, name.length);
}

static void read_mesh(struct reader *r, struct mesh *mesh)
{
    struct ir_location location = scan_location(&r->s);
    const struct ir_attr *definition = read_attribute_alias(r);
    const struct scanner *later = NULL;

    if (!definition && scan_peek(&r->s) != '@') {
        read_mesh_definition(r, mesh);
        return;
    }
    if (!definition) {
        struct span name = scan_symbol(&r->s);

        definition =
            ir_find_named(r->module->attrs, arena_printf(r->module->arena, "sdy.mesh.%s", name.at));
        if (!definition && !(later = find_later_mesh(r, name)))
            scan_fail_at(&r->s, location, "no sdy.mesh is named @%.*s", SPAN_ARGS(name));
    }

    struct scanner here = r->s;

    if (later) {
        r->s = *later;
    } else if (definition->kind == IR_KIND_STRUCT) {
        scan_start(&r->s, r->module, definition->text, definition->length);
        r->s.line = location.line;
    } else {
        scan_fail_at(&r->s, location, "expected a mesh");
    }
    read_mesh_definition(r, mesh);
    r->s = here;
}

/* An axis of the mesh, or with (m)k the part of size k that comes after one of size m. */
static struct axis read_axis_reference(struct scanner *s, const struct mesh *mesh)
{
    struct axis axis = {0};
    struct ir_location location = scan_location(s);
    struct span name = span_of("");
    int64_t before = 1, size = 0;
    bool is_part = false;

    open_structure(s, "#stablehlo.axis_ref");
    for (size_t i = 0; scan_next_item(s, i, ">"); i++) {
        if (accept_field(s, "sub_axis_info")) {
            bool is_enclosed = scan_accept(s, "#stablehlo<sub_axis_info");

            is_part = true;
            scan_expect(s, "(");
            before = scan_any_int(s);
            scan_expect(s, ")");
            size = scan_any_int(s);
            if (is_enclosed)
                scan_expect(s, ">");
        } else {
            expect_field(s, "name");
            location = scan_location(s);
            name = scan_string(s);
        }
    }
    for (int i = 0; i < mesh->axes.count; i++) {
        struct span its = mesh->axes.at[i].name;

        if (its.length == name.length && memcmp(its.at, name.at, name.length) == 0)
            axis = mesh->axes.at[i];
    }
    if (!axis.size)
        scan_fail_at(s, location, "the mesh has no axis \"%.*s\"", SPAN_ARGS(name));
    if (!is_part)
        return axis;
    if (before < 1 || size < 1 || axis.size % before || axis.size / before % size)
        scan_fail_at(s, location, "this part does not divide its axis, of size %d", (int)axis.size);
    axis.stride *= axis.size / before / size;
    axis.size = size;
    return axis;
}

static bool begins_group(const struct axes *along, int64_t device)
{
    for (int i = 0; i < along->count; i++)
        if (device / along->at[i].stride % along->at[i].size)
            return false;
    return true;
}

static int64_t member_offset(const struct axes *along, int64_t position)
{
    int64_t offset = 0;

    for (int i = along->count - 1; i >= 0; i--) {
        offset += position % along->at[i].size * along->at[i].stride;
        position /= along->at[i].size;
    }
    return offset;
}

/* A group's members differ only along the given axes, of which the last varies fastest. */
static struct ir_dense groups_along(struct reader *r, const struct mesh *mesh,
                                    const struct axes *along)
{
    int64_t devices = mesh->axes.product, count = 0;
    int64_t *ids = IR_NEW(r->module, int64_t, devices);
    bool *taken = IR_NEW(r->module, bool, devices);

    for (int64_t first = 0; first < devices; first++) {
        for (int64_t i = 0; i < along->product && begins_group(along, first); i++) {
            int64_t device = first + member_offset(along, i);

            if (device >= devices || taken[device])
                scan_fail(&r->s, "the axes of these groups overlap");
            taken[device] = true;
            ids[count++] = mesh->ids.count ? mesh->ids.at[device] : device;
        }
    }

    int64_t shape[] = {count / along->product, along->product};

    return (struct ir_dense){ir_static_type(r->module, VTPU_S64, 2, shape), ids, count == 1};
}

struct ir_dense read_mesh_axes_groups(struct reader *r)
{
    struct scanner *s = &r->s;
    struct mesh *mesh = IR_NEW(r->module, struct mesh, 1);
    struct axes *along = IR_NEW(r->module, struct axes, 1);

    mesh->axes.product = along->product = 1;
    scan_expect(s, "<");

    /* The axes mean nothing without the mesh, so they are read second wherever they stand. */
    bool mesh_is_last = accept_field(s, "axes");
    struct scanner axes = *s;

    if (mesh_is_last) {
        scan_skip_brackets(s);
        scan_expect(s, ",");
    }
    expect_field(s, "mesh");
    read_mesh(r, mesh);

    struct scanner after_mesh = *s;

    if (mesh_is_last) {
        *s = axes;
    } else {
        scan_expect(s, ",");
        expect_field(s, "axes");
    }
    scan_expect(s, "[");
    for (size_t i = 0; scan_next_item(s, i, "]"); i++)
        add_axis(s, along, read_axis_reference(s, mesh));

    struct ir_dense groups = groups_along(r, mesh, along);

    if (mesh_is_last)
        *s = after_mesh;
    scan_expect(s, ">");
    return groups;
}
