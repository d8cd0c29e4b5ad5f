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
    int64_t *totals;
    int64_t *arguments;        /* the region's: some even rows, then the odd ones after them */
    enum vtpu_isa_type *types; /* of the totals */
    struct operand width;      /* of the result's current block */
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
static int64_t take_rows(struct reduction *r, int64_t rows, enum vtpu_isa_type type)
{
    return emit_take_vmem(r->e, rows * space_block_bound(&r->space, r->kept) * bytes_of(type));
}

static struct block rows_at(struct reduction *r, int64_t address, enum vtpu_isa_type type,
                            struct operand first, int step)
{
    struct assembler *a = r->e->a;
    struct operand stride = asm_mul(a, r->width, IMM(bytes_of(type)));

    return (struct block){asm_add_product(a, IMM(address), first, stride),
                          asm_mul(a, stride, IMM(step)), 1};
}

/* Rows of one input's stack, from `first` on. */
static struct block totals_at(struct reduction *r, int input, struct operand first, int step)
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
        int64_t address = take_rows(r, space_block_bound(&r->space, r->reduced), type);
        struct block wide = {IMM(address), asm_mul(e->a, extent.columns, IMM(bytes_of(type))), 1};

        emit_convert(e, extent, type, wide, input_type, input);
        input = wide;
    }

    const struct operand operands[] = {
        IMM(r->combiner),
        IMM(type),
        extent.rows,
        extent.columns,
        totals_at(r, 0, r->tree.top, 0).address,
        input.address,
        input.stride,
    };

    if (r->combiner == VTPU_VOP_ADD && (type == VTPU_ISA_F32 || type == VTPU_ISA_F64))
        asm_emit(e->a, along_rows ? VTPU_OP_SUM_ROWS : VTPU_OP_SUM_COLUMNS, 6, operands + 1);
    else
        asm_emit(e->a, along_rows ? VTPU_OP_REDUCE_ROWS : VTPU_OP_REDUCE_COLUMNS, 7, operands);
}

static void merge_by_instruction(struct reduction *r)
{
    struct block total = totals_at(r, 0, r->tree.top, 1), next = total;

    next.address = asm_add(r->e->a, total.address, total.stride);
    emit_vector(r->e, r->combiner, r->types[0], (struct extent){IMM(1), r->width}, total, 2,
                (struct block[]){total, next});
}

/* The block of a value in the region. */
static struct block region_block(struct reduction *r, const struct ir_value *value)
{
    if (value->region == r->op->regions[0])
        return row_block(IMM(r->arguments[value->index]));

    int64_t address = slot_of(r->e, value);

    return value->op && value->op->parent == r->op->regions[0] && value->op->code != IR_CONSTANT
               ? row_block(IMM(address))
               : scalar_block(address);
}

/* Moves every second row together, so that the region's ops each work on one long row. */
static void pick_rows(struct reduction *r, int argument, struct operand pairs)
{
    enum vtpu_isa_type type = r->types[argument % r->count];
    struct operand first = asm_add(r->e->a, r->tree.top, IMM(argument / r->count));
    struct block from = totals_at(r, argument % r->count, first, 2);
    struct block to = rows_at(r, r->arguments[argument], type, IMM(0), 1);

    asm_dma(
        r->e->a, VTPU_OP_DMA,
        &(struct dma){
            .type = type,
            .rank = 2,
            .sizes = {pairs, r->width},
            .to = {VTPU_SPACE_VMEM, {to.address}, .steps = {to.stride, IMM(bytes_of(type))}},
            .from = {VTPU_SPACE_VMEM, {from.address}, .steps = {from.stride, IMM(bytes_of(type))}},
        });
}

/* Replaces the rows from the top of the stacks on by what the region makes of each pair. */
static void fold_pairs(struct reduction *r, struct operand pairs, int64_t most_pairs)
{
    struct emitter *e = r->e;
    const struct ir_region *region = r->op->regions[0];
    struct extent extent = {IMM(1), asm_mul(e->a, pairs, r->width)};
    int taken = e->a->taken;

    r->arguments = ARENA_NEW(e->arena, int64_t, 2 * r->count);
    for (int i = 0; i < 2 * r->count; i++) {
        r->arguments[i] = take_rows(r, most_pairs, r->types[i % r->count]);
        pick_rows(r, i, pairs);
        e->a->taken = taken;
    }
    for (const struct ir_op *op = region->first; op != region->last; op = op->next) {
        struct block from[3];

        if (op->code == IR_CONSTANT)
            continue;
        plan_value(e->plan, op->results[0])->slot = take_rows(r, most_pairs, type_of(*op->results));
        for (int i = 0; i < op->operand_count; i++)
            from[i] = region_block(r, op->operands[i]);
        emit_elementwise(e, op, extent, region_block(r, op->results[0]), from);
    }
    for (int i = 0; i < r->count; i++) {
        emit_convert(e, extent, r->types[i], totals_at(r, i, r->tree.top, 0), r->types[i],
                     region_block(r, region->last->operands[i]));
        e->a->taken = taken;
    }
}

/* Halves the rows until one is left. Only neighbours meet, so the region need not commute. */
static void fold_by_region(struct reduction *r)
{
    struct emitter *e = r->e;
    struct assembler *a = e->a;
    struct label again = {0}, even = {0};
    struct operand rows = asm_variable(a, r->chain.extent.rows), top = r->tree.top;
    struct operand pairs = asm_register(a);
    int taken = a->taken;

    for (int i = 0; i < r->count; i++) {
        struct block from = chain_block(&r->chain, r->inputs[i]);

        emit_convert(e, r->chain.extent, r->types[i], totals_at(r, i, top, 1), r->types[i], from);
        a->taken = taken;
    }
    asm_place(a, &again);
    ASM(a, SHR, pairs, rows, IMM(1));
    fold_pairs(r, pairs, space_block_bound(&r->space, r->reduced) / 2);
    ASM(a, SUB, rows, rows, pairs);
    asm_branch(a, VTPU_OP_BEQ, rows, pairs, &even);
    for (int i = 0; i < r->count; i++) {
        struct block odd = totals_at(r, i, asm_add_product(a, top, pairs, IMM(2)), 1);

        emit_convert(e, (struct extent){IMM(1), r->width}, r->types[i],
                     totals_at(r, i, asm_add(a, top, pairs), 1), r->types[i], odd);
        a->taken = taken;
    }
    asm_place(a, &even);
    asm_branch(a, VTPU_OP_BLT, IMM(1), rows, &again);
}

static void store_total(struct reduction *r, int i)
{
    enum vtpu_isa_type type = r->targets[i]->type;
    struct packing packing = {IMM(r->totals[i]),
                              .units = {IMM(bytes_of(type)), IMM(bytes_of(type))}};

    if (type != r->types[i]) {
        packing.address = IMM(take_rows(r, 1, type));
        emit_convert(r->e, (struct extent){IMM(1), r->width}, type, row_block(packing.address),
                     r->types[i], row_block(IMM(r->totals[i])));
    }
    space_store(&r->space, r->kept, r->targets[i], &packing);
}

/* Folds the blocks of the reduced dimensions, or those of the current part, into the first rows. */
static void fold_blocks(struct reduction *r)
{
    struct assembler *a = r->e->a;
    struct operand first = IMM(0), count = space_count(&r->space, r->reduced);

    if (r->parts) {
        struct operand before = asm_mul(a, r->space.dims[0].start, count);
        struct operand end = asm_div(a, asm_add(a, before, count), IMM(r->parts));

        first = asm_div(a, before, IMM(r->parts));
        count = asm_sub(a, end, first);
    }
    r->tree = tree_begin(r->e, count, !r->parts);

    struct loop blocks = emit_loop_begin(r->e, count, false);

    space_locate(&r->space, r->reduced, asm_add(a, first, blocks.index));
    chain_emit(&r->chain);
    if (r->combiner)
        fold_by_instruction(r);
    else
        fold_by_region(r);

    struct loop merges = tree_merges_begin(&r->tree, blocks.index);

    if (r->combiner)
        merge_by_instruction(r);
    else
        fold_pairs(r, IMM(1), 1);
    tree_merges_end(&r->tree, &merges);
    emit_loop_end(r->e, &blocks);
}

void emit_reduce(struct emitter *e, struct ir_op *op)
{
    struct reduction r = {e, op, op->result_count, plan_op(e->plan, op)->parts};

    r.combiner =
        reduces_by_instruction(op) ? vector_combiner(ir_region_combiner(op->regions[0])) : 0;
    r.inputs = ARENA_NEW(e->arena, struct link *, r.count);
    r.targets = ARENA_NEW(e->arena, struct walk *, r.count);
    r.totals = ARENA_NEW(e->arena, int64_t, r.count);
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
        r.totals[i] = take_rows(&r, rows, r.types[i]);
        if (!r.parts)
            emit_convert(e, (struct extent){IMM(1), r.width}, r.types[i],
                         row_block(IMM(r.totals[i])), type_of(initial),
                         scalar_block(slot_of(e, initial)));
    }
    fold_blocks(&r);
    for (int i = 0; i < r.count; i++)
        store_total(&r, i);
    emit_loop_end(e, &results);
}
