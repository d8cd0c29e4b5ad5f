/* SPDX-License-Identifier: MIT */
/*
 * The reduce kernel. For each block of the result it folds each block of the reduced dimensions to
 * one row, and combines those rows as a tree (tree.h), after the initial value. So shapes alone fix
 * the order of every sum. A part (see parts.c) is a run of those blocks, with no initial value.
 */
#include "compiler/codegen/chain.h"
#include "compiler/codegen/tree.h"
#include "compiler/ir/rewrite.h"

enum {
    PARTS = CHAIN_COLUMNS + 1, /* a group */
    KEPT_COLUMNS = 128,
    GROUP_DIMS = VTPU_ISA_MAX_DIMS / 2,
};

struct reduction {
    struct emitter *e;
    struct ir_op *op;
    int count, parts;
    enum vtpu_isa_vector_op combiner; /* or 0, for a region that is not one such op */
    unsigned kept, reduced;           /* which groups they are */
    struct space space;
    struct chain chain;
    struct link **inputs;
    struct walk **targets;
    struct tree tree;
    /* Each input's stack for the tree, a row a slot. A region folds its block on top of that. */
    struct kir_pointer *totals;
    struct kir_pointer *arguments; /* the region's: some even rows, then the odd ones after them */
    enum vtpu_isa_type *types;     /* of the totals */
    struct kir_value width;        /* of the result's current block */
};

static void build_space(struct reduction *r)
{
    struct emitter *e = r->e;
    const struct ir_type *type = r->op->operands[0]->type;
    struct ir_ints reduced = ir_ints(r->op, IR_ATTR_DIMENSIONS);
    int reduced_group = reduces_along_rows(r->op) ? CHAIN_COLUMNS : CHAIN_ROWS;
    int *input_dims = ARENA_NEW(e->arena, int, type->rank + 1), result_dims[IR_MAX_RANK], kept = 0;

    r->reduced = GROUP(reduced_group);
    r->kept = GROUP(!reduced_group);
    space_begin(&r->space, e);
    if (r->parts) {
        input_dims[0] = -1;
        result_dims[0] = kept++;
        space_add(&r->space, PARTS, ir_static_dim(r->parts));
    }
    for (int group = CHAIN_ROWS; group <= CHAIN_COLUMNS; group++) {
        for (int d = 0; d < type->rank; d++) {
            if ((ir_ints_find(reduced, d) >= 0) != (group == reduced_group))
                continue;
            input_dims[r->space.rank] = d;
            result_dims[r->space.rank] = group == reduced_group ? -1 : kept++;
            space_add(&r->space, group, type->dims[d]);
        }
    }
    chain_begin(&r->chain, &r->space, input_dims, r->op);
    for (int i = 0; i < r->count; i++) {
        struct ir_value *result = r->op->results[i];

        r->inputs[i] = chain_read(&r->chain, r->op->operands[i]);
        r->targets[i] = space_walk(&r->space, view_of(e, result), type_of(result), result_dims);
    }
    space_simplify(&r->space);
}

static void choose_blocks(struct reduction *r)
{
    struct space *space = &r->space;
    int buffers = 4 * r->count;

    IR_FOR_EACH_OP (op, r->op->regions[0])
        buffers++;

    /* A region goes over ever shorter blocks, so the first must be long. */
    int64_t elements = r->combiner ? chain_block_elements(&r->chain, buffers)
                                   : chain_longest_block(&r->chain, buffers);

    if (r->reduced == GROUP(CHAIN_COLUMNS)) {
        space_favour_walks(space, r->kept, 8, GROUP_DIMS);
    } else {
        /* Whole rows if few are folded, so that a block is never small for want of rows. */
        int64_t rows = space_bound(space, r->reduced);
        int64_t columns =
            rows > 0 && rows < elements / KEPT_COLUMNS ? elements / rows : KEPT_COLUMNS;

        space_grow(space, r->kept, columns < elements ? columns : elements, GROUP_DIMS);
    }

    int64_t folded = elements / space_block_bound(space, r->kept);

    /* No part may be empty. */
    if (r->parts && folded > space_bound(space, r->reduced) / r->parts)
        folded = space_bound(space, r->reduced) / r->parts;
    space_grow(space, r->reduced, folded, GROUP_DIMS);
    space_grow(space, r->kept, elements / space_block_bound(space, r->reduced), GROUP_DIMS);
}

/* Room for so many rows of one total's type, each as long as the result's block. */
static struct kir_pointer take_rows(struct reduction *r, const char *name, int64_t rows,
                                    enum vtpu_isa_type type)
{
    return emit_buffer(r->e, name, rows * space_block_bound(&r->space, r->kept) * bytes_of(type));
}

static struct block rows_at(struct reduction *r, struct kir_pointer address,
                            enum vtpu_isa_type type, struct kir_value first, int step)
{
    struct kir_builder *k = r->e->k;
    struct kir_value stride = kir_mul(k, r->width, KIR_INT(bytes_of(type)));

    return (struct block){kir_index(k, address, first, stride), kir_mul(k, stride, KIR_INT(step)),
                          1};
}

/* Rows of one input's stack, from `first` on. */
static struct block totals_at(struct reduction *r, int input, struct kir_value first, int step)
{
    return rows_at(r, r->totals[input], r->types[input], first, step);
}

static void fold_by_instruction(struct reduction *r)
{
    struct emitter *e = r->e;
    struct extent extent = r->chain.extent;
    enum vtpu_isa_type type = r->types[0], input_type = type_of(r->op->operands[0]);
    struct block input = chain_block(&r->chain, r->inputs[0]);
    bool along_rows = r->kept == GROUP(CHAIN_ROWS);

    if (type != input_type) {
        struct kir_pointer address =
            take_rows(r, "wide", space_block_bound(&r->space, r->reduced), type);
        struct block wide = {address, kir_mul(e->k, extent.columns, KIR_INT(bytes_of(type))), 1};

        emit_convert(e, extent, type, wide, input_type, input);
        input = wide;
    }

    struct kir_window to = kir_row(type, totals_at(r, 0, r->tree.top, 0).address,
                                   along_rows ? extent.rows : extent.columns);
    struct kir_window from = block_window(type, extent, input);
    const struct kir_item items[] = {KIR_NUMBER(r->combiner), {&to}, {&from}};

    if (r->combiner == VTPU_VOP_ADD && (type == VTPU_ISA_F32 || type == VTPU_ISA_F64))
        kir_emit(e->k, along_rows ? KIR_SUM_ROWS : KIR_SUM_COLUMNS, 2, items + 1);
    else
        kir_emit(e->k, along_rows ? KIR_REDUCE_ROWS : KIR_REDUCE_COLUMNS, 3, items);
}

static void merge_by_instruction(struct reduction *r)
{
    struct block total = totals_at(r, 0, r->tree.top, 1), next = total;

    next.address = kir_index(r->e->k, total.address, KIR_INT(1), total.stride);
    emit_vector(r->e, r->combiner, r->types[0], (struct extent){KIR_INT(1), r->width}, total, 2,
                (struct block[]){total, next});
}

/* The block of a value in the region. */
static struct block region_block(struct reduction *r, const struct ir_value *value)
{
    if (value->region == r->op->regions[0])
        return row_block(r->arguments[value->index]);

    struct kir_pointer address = emit_slot(r->e, value);

    return value->op && value->op->parent == r->op->regions[0] && value->op->code != IR_CONSTANT
               ? row_block(address)
               : scalar_block(address);
}

/* Moves every second row together, so that the region's ops each work on one long row. */
static void pick_rows(struct reduction *r, int argument, struct kir_value pairs)
{
    enum vtpu_isa_type type = r->types[argument % r->count];
    struct kir_value first = kir_add(r->e->k, r->tree.top, KIR_INT(argument / r->count));
    struct extent extent = {pairs, r->width};
    struct kir_window from =
        block_window(type, extent, totals_at(r, argument % r->count, first, 2));
    struct kir_window to =
        block_window(type, extent, rows_at(r, r->arguments[argument], type, KIR_INT(0), 1));

    KIR_EMIT(r->e->k, DMA, {&to}, {&from});
}

/* Replaces the rows from the top of the stacks on by what the region makes of each pair. */
static void fold_pairs(struct reduction *r, struct kir_value pairs, int64_t most_pairs)
{
    struct emitter *e = r->e;
    const struct ir_region *region = r->op->regions[0];
    struct extent extent = {KIR_INT(1), kir_mul(e->k, pairs, r->width)};

    r->arguments = ARENA_NEW(e->arena, struct kir_pointer, 2 * r->count);
    for (int i = 0; i < 2 * r->count; i++) {
        r->arguments[i] = take_rows(r, "argument", most_pairs, r->types[i % r->count]);
        pick_rows(r, i, pairs);
    }
    for (const struct ir_op *op = region->first; op != region->last; op = op->next) {
        struct block from[3];

        if (op->code == IR_CONSTANT)
            continue;
        plan_value(e->plan, op->results[0])->slot =
            take_rows(r, "block", most_pairs, type_of(*op->results));
        for (int i = 0; i < op->operand_count; i++)
            from[i] = region_block(r, op->operands[i]);
        emit_elementwise(e, op, extent, region_block(r, op->results[0]), from);
    }
    for (int i = 0; i < r->count; i++) {
        emit_convert(e, extent, r->types[i], totals_at(r, i, r->tree.top, 0), r->types[i],
                     region_block(r, region->last->operands[i]));
    }
}

/* Halves the rows until one is left. Only neighbours meet, so the region need not commute. */
static void fold_by_region(struct reduction *r)
{
    struct emitter *e = r->e;
    struct kir_builder *k = e->k;
    struct kir_value top = r->tree.top;

    for (int i = 0; i < r->count; i++) {
        struct block from = chain_block(&r->chain, r->inputs[i]);

        emit_convert(e, r->chain.extent, r->types[i], totals_at(r, i, top, 1), r->types[i], from);
    }

    struct kir_op *halving =
        kir_loop(k, 1, &(struct kir_carried){VTPU_ISA_S64, r->chain.extent.rows});
    struct kir_value rows = kir_named(kir_result(halving, 0), "rows");
    struct kir_value pairs = kir_named(KIR_S64(k, SHR, rows, KIR_INT(1)), "pairs");

    kir_while(k, KIR_NE, pairs, KIR_INT(0));
    fold_pairs(r, pairs, space_block_bound(&r->space, r->reduced) / 2);
    rows = kir_sub(k, rows, pairs);
    kir_if(k, KIR_NE, rows, pairs, 0, NULL);
    for (int i = 0; i < r->count; i++) {
        struct block odd = totals_at(r, i, kir_add_product(k, top, pairs, KIR_INT(2)), 1);

        emit_convert(e, (struct extent){KIR_INT(1), r->width}, r->types[i],
                     totals_at(r, i, kir_add(k, top, pairs), 1), r->types[i], odd);
    }
    kir_end(k, NULL);
    kir_end(k, &rows);
}

static void store_total(struct reduction *r, int i)
{
    enum vtpu_isa_type type = r->targets[i]->type;
    struct packing packing = {r->totals[i],
                              .units = {KIR_INT(bytes_of(type)), KIR_INT(bytes_of(type))}};

    if (type != r->types[i]) {
        packing.address = take_rows(r, "narrow", 1, type);
        emit_convert(r->e, (struct extent){KIR_INT(1), r->width}, type, row_block(packing.address),
                     r->types[i], row_block(r->totals[i]));
    }
    space_store(&r->space, r->kept, r->targets[i], &packing);
}

/* Folds the blocks of the reduced dimensions, or those of the current part, into the first rows. */
static void fold_blocks(struct reduction *r)
{
    struct kir_builder *k = r->e->k;
    struct kir_value first = KIR_INT(0), count = space_count(&r->space, r->reduced);

    if (r->parts) {
        struct kir_value before = kir_mul(k, r->space.dims[0].start, count);
        struct kir_value end = kir_div(k, kir_add(k, before, count), KIR_INT(r->parts));

        first = kir_div(k, before, KIR_INT(r->parts));
        count = kir_sub(k, end, first);
    }
    r->tree = tree_begin(r->e, count, !r->parts);
    space_locate(&r->space, r->reduced, kir_add(k, first, r->tree.turn));
    chain_emit(&r->chain);
    if (r->combiner)
        fold_by_instruction(r);
    else
        fold_by_region(r);
    tree_merges_begin(&r->tree);
    if (r->combiner)
        merge_by_instruction(r);
    else
        fold_pairs(r, KIR_INT(1), 1);
    tree_end(&r->tree);
}

void emit_reduce(struct emitter *e, struct ir_op *op)
{
    struct reduction r = {e, op, op->result_count, plan_op(e->plan, op)->parts};

    r.combiner =
        reduces_by_instruction(op) ? vector_combiner(ir_region_combiner(op->regions[0])) : 0;
    r.inputs = ARENA_NEW(e->arena, struct link *, r.count);
    r.targets = ARENA_NEW(e->arena, struct walk *, r.count);
    r.totals = ARENA_NEW(e->arena, struct kir_pointer, r.count);
    r.types = ARENA_NEW(e->arena, enum vtpu_isa_type, r.count);
    build_space(&r);
    choose_blocks(&r);

    struct loop results = space_loop(&r.space, GROUP(PARTS) | r.kept, true);
    int64_t rows = tree_slots(space_count_bound(&r.space, r.reduced)) +
                   (r.combiner ? 1 : space_block_bound(&r.space, r.reduced));

    r.width = space_elements(&r.space, r.kept);
    for (int i = 0; i < r.count; i++) {
        struct ir_value *initial = op->operands[r.count + i];

        r.types[i] = shape_plane_type(reduction_total_type(op, i));
        r.totals[i] = take_rows(&r, "totals", rows, r.types[i]);
        if (!r.parts)
            emit_convert(e, (struct extent){KIR_INT(1), r.width}, r.types[i],
                         row_block(r.totals[i]), type_of(initial),
                         scalar_block(emit_slot(e, initial)));
    }
    fold_blocks(&r);
    for (int i = 0; i < r.count; i++)
        store_total(&r, i);
    emit_loop_end(e, &results);
}
