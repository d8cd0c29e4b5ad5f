// SPDX-License-Identifier: MIT
// Finds the functions that main calls on a mesh of TPUs, and makes a module of each.
#include "mesh/mesh.h"

#include "compiler/module.h"
#include "support/map.h"
#include "support/status.h"

#include <stdlib.h>
#include <string.h>

struct cluster {
    vtpu_cluster public;
    vtpu_mesh *mesh;
    vtpu_module *module;
};

struct vtpu_clusters {
    struct arena arena;
    LIST(struct cluster) list;
};

// The state of a search for clusters. A failure unwinds through the arena from anywhere, so the
// mesh that is being looked at is kept here, where it can be freed.
struct scan {
    vtpu_clusters *clusters;
    const vtpu_module *source;
    vtpu_mesh *mesh;
    struct map seen; // the clusters found so far, by callee and mesh
};

// ---- Calls ----

static _Noreturn void fail_at(struct arena *arena, const struct ir_op *call, const char *what,
                              const char *detail)
{
    arena_fail(arena, VTPU_INVALID_ARGUMENT, "%s:%u:%u: %s: %s%s", call->module->file_name,
               call->location.line, call->location.column, ir_op_name(call), what, detail);
}

// Sets scan->mesh to the call's mesh, or to NULL if it has none. TensorFlow uses `config` for other
// things too, so one that does not look like a mesh is no error.
static void read_mesh(struct arena *arena, struct scan *scan, const struct ir_op *call)
{
    const char *config = ir_string(call, IR_ATTR_CONFIG);
    vtpu_mesh_free(scan->mesh);
    scan->mesh = NULL;
    if (!strchr(config, '|') && strncmp(config, "/job:", strlen("/job:")) != 0)
        return;
    arena_check(arena, status_prefix(vtpu_mesh_parse(config, &scan->mesh), "%s:%u:%u: %s",
                                     call->module->file_name, call->location.line,
                                     call->location.column, ir_op_name(call)));
}

static bool skips_compilation(const struct ir_op *call)
{
    const struct ir_attr *skip = ir_find_named(call->attrs, "_skip_xla_compilation");
    return skip && (skip->kind == IR_KIND_UNIT || (skip->kind == IR_KIND_BOOL && skip->integer));
}

// ---- One cluster's module ----

struct extraction {
    struct scan *scan;
    const struct cluster *cluster;
    struct ir_module *ir;
    struct map unreached;               // functions, by name
    LIST(struct ir_function *) reached; // in the order of their first mention
};

static void reach(struct extraction *x, const char *name)
{
    void **slot = map_slot(x->ir->arena, &x->unreached, name, strlen(name));
    if (*slot)
        LIST_PUSH(x->ir->arena, &x->reached, *slot);
    *slot = NULL;
}

static void reach_symbols(struct extraction *x, const struct ir_attr *list)
{
    for (const struct ir_attr *attr = list; attr; attr = attr->next) {
        if (attr->kind == IR_KIND_SYMBOL)
            reach(x, attr->text);
        else if (attr->kind == IR_KIND_LIST)
            reach_symbols(x, attr->items);
    }
}

// A call within a cluster becomes a plain one, which the compiler inlines.
static void absorb_call(struct extraction *x, struct ir_op *call)
{
    read_mesh(x->ir->arena, x->scan, call);
    if (x->scan->mesh && strcmp(x->scan->mesh->text, x->cluster->mesh->text) != 0)
        fail_at(x->ir->arena, call, "its mesh is not that of the cluster that it is in, @",
                x->cluster->public.name);
    const char *callee = ir_string(call, IR_ATTR_F);
    call->code = IR_CALL;
    call->attrs = NULL;
    ir_set_string(call, IR_ATTR_CALLEE, callee);
}

static void absorb_region(struct extraction *x, struct ir_region *region)
{
    for (struct ir_op *op = region->first; op; op = op->next) {
        if (op->code == IR_PARTITIONED_CALL)
            absorb_call(x, op);
        reach_symbols(x, op->attrs);
        for (int i = 0; i < op->region_count; i++)
            absorb_region(x, op->regions[i]);
    }
}

// Gives the module its counts of replicas and partitions, and the attributes that TensorFlow's
// bridge reads from a cluster.
static void record_attributes(struct ir_module *ir, const vtpu_mesh *mesh)
{
    size_t length = strlen(mesh->text);
    const struct ir_attr attributes[] = {
        {.name = "mhlo.num_replicas", .kind = IR_KIND_INT, .integer = (int64_t)mesh->size},
        {.name = "mhlo.num_partitions", .kind = IR_KIND_INT, .integer = 1},
        {.name = "_tpu_replicate",
         .kind = IR_KIND_STRING,
         .text = ir_copy_text(ir, mesh->text, length),
         .length = length},
        {.name = "num_cores_per_replica", .kind = IR_KIND_INT, .integer = 1},
        {.name = "use_spmd_for_xla_partitioning", .kind = IR_KIND_BOOL, .integer = false},
        {.name = "step_marker_location", .kind = IR_KIND_STRING, .text = ""},
        {.name = "padding_map", .kind = IR_KIND_LIST},
        {.name = "topology", .kind = IR_KIND_STRING, .text = ""},
        {.name = "device_assignment", .kind = IR_KIND_LIST},
    };
    for (size_t i = sizeof(attributes) / sizeof(*attributes); i-- > 0;)
        ir->attrs = ir_attrs_with(ir, ir->attrs, attributes[i]);
    ir->replica_count = (int)mesh->size;
    ir->partition_count = 1;
}

static struct ir_module *extract(struct arena *arena, struct ir_module *ir, void *context)
{
    struct extraction *x = context;
    x->ir = ir;
    for (struct ir_function *function = ir->functions; function; function = function->next)
        *map_slot(arena, &x->unreached, function->name, strlen(function->name)) = function;
    const char *name = x->cluster->public.name;
    ir->main = map_find(&x->unreached, name, strlen(name));
    reach(x, name);
    struct ir_function **link = &ir->functions;
    for (size_t i = 0; i < x->reached.count; i++) {
        *link = x->reached.at[i];
        absorb_region(x, (*link)->body);
        link = &(*link)->next;
    }
    *link = NULL;

    ir->name = ir->main->name;
    ir->main->name = "main";
    ir->main->is_private = false;
    record_attributes(ir, x->cluster->mesh);
    return ir;
}

// ---- The scan of main ----

static const struct ir_function *find_function(const struct ir_module *ir, const char *name)
{
    const struct ir_function *function = ir->functions;
    while (function && strcmp(function->name, name) != 0)
        function = function->next;
    return function;
}

static void scan_call(struct scan *scan, const struct ir_op *call)
{
    struct arena *arena = &scan->clusters->arena;
    read_mesh(arena, scan, call);
    if (!scan->mesh || strcmp(scan->mesh->device_type, "TPU") != 0 || skips_compilation(call))
        return;
    const char *callee = ir_string(call, IR_ATTR_F);
    const char *key = arena_printf(arena, "%zu:%s%s", strlen(callee), callee, scan->mesh->text);
    void **seen = map_slot(arena, &scan->seen, key, strlen(key));
    if (*seen)
        return;
    *seen = scan;
    if (!find_function(scan->source->ir, callee))
        fail_at(arena, call, "there is no function @", callee);

    const char *name = arena_printf(arena, "%s", callee);
    LIST_PUSH(arena, &scan->clusters->list, (struct cluster){{name, scan->mesh}, scan->mesh});
    scan->mesh = NULL;
    struct cluster *cluster = &scan->clusters->list.at[scan->clusters->list.count - 1];
    struct extraction extraction = {.scan = scan, .cluster = cluster};
    arena_check(arena, module_create(scan->source, extract, &extraction, &cluster->module));
    cluster->public.module = cluster->module;
}

static void scan_region(struct scan *scan, const struct ir_region *region)
{
    for (const struct ir_op *op = region->first; op; op = op->next) {
        if (op->code == IR_PARTITIONED_CALL)
            scan_call(scan, op);
        for (int i = 0; i < op->region_count; i++)
            scan_region(scan, op->regions[i]);
    }
}

static void scan_main(void *context)
{
    struct scan *scan = context;
    const struct ir_function *entry = find_function(scan->source->ir, "main");
    if (entry)
        scan_region(scan, entry->body);
}

vtpu_status *vtpu_clusters_find(const vtpu_module *module, vtpu_clusters **out_clusters)
{
    *out_clusters = NULL;
    struct scan scan = {.clusters = calloc(1, sizeof(*scan.clusters)), .source = module};
    if (!scan.clusters)
        return status_out_of_memory();
    vtpu_status *status = arena_try(&scan.clusters->arena, scan_main, &scan);
    vtpu_mesh_free(scan.mesh);
    if (status)
        vtpu_clusters_free(scan.clusters);
    else
        *out_clusters = scan.clusters;
    return status;
}

void vtpu_clusters_free(vtpu_clusters *clusters)
{
    if (!clusters)
        return;
    for (size_t i = 0; i < clusters->list.count; i++) {
        vtpu_module_release(clusters->list.at[i].module);
        vtpu_mesh_free(clusters->list.at[i].mesh);
    }
    arena_release(&clusters->arena);
    free(clusters);
}

size_t vtpu_clusters_count(const vtpu_clusters *clusters)
{
    return clusters->list.count;
}

const vtpu_cluster *vtpu_clusters_get(const vtpu_clusters *clusters, size_t index)
{
    return index < clusters->list.count ? &clusters->list.at[index].public : NULL;
}

vtpu_status *vtpu_clusters_compile(const vtpu_clusters *clusters,
                                   const vtpu_compile_options *const *options,
                                   vtpu_executable **out_executables)
{
    size_t count = clusters->list.count;
    const vtpu_module **modules = calloc(count + 1, sizeof(*modules));
    for (size_t i = 0; i < count; i++)
        out_executables[i] = NULL;
    if (!modules)
        return status_out_of_memory();
    for (size_t i = 0; i < count; i++)
        modules[i] = clusters->list.at[i].module;
    vtpu_status *status = vtpu_compile_group(count, modules, options, out_executables);
    free(modules);
    return status;
}
