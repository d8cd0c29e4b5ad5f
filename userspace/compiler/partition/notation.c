/* SPDX-License-Identifier: MIT */
/*
 * Reads Shardy's notation into splits:
 *
 *     mesh      <["x"=2, "y"=4], device_ids=[7, 6, 5, 4, 3, 2, 1, 0]>
 *     sharding  <@mesh, [{"x", ?}, {"y":(1)2}p1], replicated={"y":(2)2}>
 */
#include <string.h>

#include "compiler/partition/sharding.h"
#include "compiler/text/scanner.h"

struct mesh {
    int axis_count;
    struct {
        struct span name;
        int size;
    } axes[IR_MAX_MESH_AXES];
    int position[IR_MAX_CHIPS]; /* each chip's place in the mesh, in row-major order */
};

static _Noreturn void fail(const struct notation *n, const char *problem)
{
    ir_fail_at(n->module, n->location, VTPU_INVALID_ARGUMENT, "%s", problem);
}

static void start(const struct notation *n, struct scanner *s, const struct ir_attr *attr)
{
    if (!attr || attr->kind != IR_KIND_STRUCT)
        fail(n, "expected a sharding in Shardy's notation");

    size_t name = strcspn(attr->text, "<");

    scan_start(s, n->module, attr->text + name, attr->length - name);
}

static bool same_name(struct span a, struct span b)
{
    return a.length == b.length && memcmp(a.at, b.at, a.length) == 0;
}

static void read_device_ids(const struct notation *n, struct scanner *s, struct mesh *mesh)
{
    int chips = n->module->partition_count, count = 0;

    for (int chip = 0; mesh->axis_count && chip < chips; chip++)
        mesh->position[chip] = -1;
    scan_expect(s, "device_ids");
    scan_expect(s, "=");
    scan_expect(s, "[");
    for (; scan_next_item(s, count, "]"); count++) {
        int64_t chip = scan_int(s);

        /* A mesh with no axes only names the one chip that runs an op, and splits nothing. */
        if (mesh->axis_count == 0)
            continue;
        if (chip < 0 || chip >= chips || mesh->position[chip] >= 0)
            fail(n, "a mesh's device_ids must name each partition once");
        mesh->position[chip] = count;
    }
    if (mesh->axis_count && count != chips)
        fail(n, "a mesh's device_ids must name each partition once");
}

static void read_mesh(const struct notation *n, struct scanner *s, struct mesh *mesh)
{
    int chips = n->module->partition_count;
    int64_t size = 1;

    scan_expect(s, "<");
    scan_expect(s, "[");
    for (mesh->axis_count = 0; scan_next_item(s, mesh->axis_count, "]"); mesh->axis_count++) {
        struct span name = scan_string(s);

        scan_expect(s, "=");

        int64_t length = scan_int(s);

        if (length < 1)
            fail(n, "a mesh has an empty axis");
        if (mesh->axis_count == IR_MAX_MESH_AXES || length > IR_MAX_CHIPS / size)
            ir_fail_at(n->module, n->location, VTPU_INVALID_ARGUMENT,
                       "a mesh is over the limit of %d axes, or of %d chips", IR_MAX_MESH_AXES,
                       IR_MAX_CHIPS);
        size *= length;
        mesh->axes[mesh->axis_count].name = name;
        mesh->axes[mesh->axis_count].size = (int)length;
    }
    if (size != 1 && size != chips)
        ir_fail_at(n->module, n->location, VTPU_INVALID_ARGUMENT,
                   "a mesh has %d chips, and the program has %d partitions", (int)size, chips);
    for (int chip = 0; chip < chips; chip++)
        mesh->position[chip] = chip;
    if (scan_accept(s, ","))
        read_device_ids(n, s, mesh);
    scan_expect(s, ">");
}

static void read_mesh_or_name(const struct notation *n, struct scanner *s, struct mesh *mesh)
{
    if (scan_accept_word(s, "mesh")) {
        read_mesh(n, s, mesh);
        return;
    }

    const char *name = arena_printf(n->module->arena, "sdy.mesh.%s", scan_symbol(s).at);
    const struct ir_attr *attr = ir_find_named(n->module->attrs, name);
    struct scanner definition;

    if (!attr)
        fail(n, "a sharding names a mesh that the module does not have");
    start(n, &definition, attr);
    read_mesh(n, &definition, mesh);
}

#define ALL_OF_AXIS INT64_MIN

/* The split for the sub-axis "name":(before)size, or with ALL_OF_AXIS for the whole axis. */
static struct split axis_split(const struct notation *n, const struct mesh *mesh, struct span name,
                               int64_t before, int64_t size)
{
    int stride = 1, axis = mesh->axis_count - 1;

    for (; axis >= 0 && !same_name(mesh->axes[axis].name, name); axis--)
        stride *= mesh->axes[axis].size;
    if (axis < 0)
        fail(n, "a sharding names an axis that its mesh does not have");

    int length = mesh->axes[axis].size;

    size = size == ALL_OF_AXIS ? length : size;
    if (before < 1 || before > length || size < 1 || size > length || length % (before * size))
        fail(n, "a sub-axis does not divide its axis");

    uint16_t pieces[IR_MAX_CHIPS];

    stride *= (int)(length / (before * size));
    for (int chip = 0; chip < n->module->partition_count; chip++)
        pieces[chip] = (uint16_t)(mesh->position[chip] / stride % size);
    return split_of(n->chips, (int)size, pieces);
}

static struct split combine(const struct notation *n, struct split a, struct split b)
{
    if (!split_combine(n->chips, a, b, &a))
        fail(n, "a sharding uses an axis twice");
    return a;
}

/* Whether the named axis is among `n->manual_axes`. This also sets `n->manual`. */
static bool is_manual(struct notation *n, const struct mesh *mesh, struct span name)
{
    struct scanner s;
    bool found = false;

    start(n, &s, n->manual_axes);
    scan_expect(&s, "<");
    scan_expect(&s, "manual_axes");
    scan_expect(&s, "{");
    n->manual = WHOLE;
    for (int i = 0; scan_next_item(&s, i, "}"); i++) {
        struct span axis = scan_string(&s);

        n->manual = combine(n, n->manual, axis_split(n, mesh, axis, 1, ALL_OF_AXIS));
        found |= same_name(axis, name);
    }
    return found;
}

static struct split read_axes(struct notation *n, struct scanner *s, const struct mesh *mesh,
                              bool *out_open)
{
    struct split split = WHOLE;

    *out_open = false;
    scan_expect(s, "{");
    for (int i = 0; scan_next_item(s, i, "}"); i++) {
        int64_t before = 1, size = ALL_OF_AXIS;

        if (scan_accept(s, "?")) {
            *out_open = true;
            continue;
        }

        struct span name = scan_string(s);

        if (scan_accept(s, ":")) {
            scan_expect(s, "(");
            before = scan_int(s);
            scan_expect(s, ")");
            size = scan_int(s);
        }
        if (!n->manual_axes || is_manual(n, mesh, name))
            split = combine(n, split, axis_split(n, mesh, name, before, size));
    }
    if (scan_peek(s) == 'p')
        scan_word(s, "a priority");
    return split;
}

static struct sharding read_sharding(struct notation *n, struct scanner *s,
                                     const struct ir_type *type)
{
    struct sharding sharding = sharding_whole(n->module, type);
    struct split all = WHOLE;
    struct mesh mesh;
    bool open;
    int rank = 0;

    scan_expect(s, "<");
    read_mesh_or_name(n, s, &mesh);
    if (n->manual_axes && mesh.axis_count)
        is_manual(n, &mesh, mesh.axes[0].name);
    scan_expect(s, ",");
    scan_expect(s, "[");
    for (; scan_next_item(s, rank, "]"); rank++) {
        struct split split = read_axes(n, s, &mesh, &open);

        if (rank == type->rank)
            fail(n, "a sharding has more dimensions than its array");
        all = combine(n, all, split);
        sharding.dims[rank] = split;
        sharding.open |= (uint32_t)open << rank;
    }
    if (rank != type->rank && mesh.axis_count)
        fail(n, "a sharding has fewer dimensions than its array");
    while (scan_accept(s, ",")) {
        if (!scan_accept_word(s, "replicated"))
            ir_fail_at(n->module, n->location, VTPU_UNIMPLEMENTED,
                       "a sharding with unreduced axes is not supported");
        scan_expect(s, "=");
        read_axes(n, s, &mesh, &open);
    }
    scan_expect(s, ">");
    return sharding;
}

void read_shardings(struct notation *n, const struct ir_attr *attr, int count,
                    const struct ir_type *const *types, struct sharding *out_shardings)
{
    struct scanner s, list;
    int given = 0;

    start(n, &s, attr);
    list = s;
    if (scan_accept(&list, "<") && scan_accept(&list, "[")) {
        for (; scan_next_item(&list, given, "]"); given++) {
            if (given == count)
                fail(n, "there are more shardings than values");
            out_shardings[given] = read_sharding(n, &list, types[given]);
        }
    } else if (count == 1) {
        out_shardings[given++] = read_sharding(n, &s, types[0]);
    }
    if (given != count)
        fail(n, "expected a sharding for each value");
}
