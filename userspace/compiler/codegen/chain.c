/* SPDX-License-Identifier: MIT */
#include "compiler/codegen/chain.h"

#include <math.h>

enum {
    /* A block stays in the host's nearest caches, and is long enough to hide its decoding. */
    LONGEST_BLOCK = 8192,
    SHORTEST_USUAL_BLOCK = 2048,
    CACHED_ELEMENTS = 64 << 10,
    /* With shorter rows, a broadcast is better done by the DMA than row by row. */
    SHORTEST_BROADCAST_ROW = 16,
    WIDEST_ELEMENT = 8,
};

/* The groups that a block of each form spans. */
static const unsigned form_groups[] = {
    [FORM_FULL] = ALL_GROUPS,
    [FORM_ROW] = GROUP(CHAIN_COLUMNS),
    [FORM_COLUMN] = GROUP(CHAIN_ROWS),
    [FORM_SCALAR] = 0,
};

static struct link *find_link(const struct chain *chain, const struct ir_value *value)
{
    for (size_t i = chain->links.count; i-- > 0;)
        if (chain->links.at[i]->value == value)
            return chain->links.at[i];
    return NULL;
}

static struct link *add_link(struct chain *chain, struct ir_value *value)
{
    struct link *link = ARENA_NEW(chain->space->e->arena, struct link, 1);

    link->value = value;
    LIST_PUSH(chain->space->e->arena, &chain->links, link);
    return link;
}

static struct walk *walk_of(struct chain *chain, struct ir_value *value)
{
    return space_walk(chain->space, view_of(chain->space->e, value), type_of(value), chain->dims);
}

struct link *chain_read(struct chain *chain, struct ir_value *value)
{
    struct link *link = find_link(chain, value);

    if (!link) {
        link = add_link(chain, value);
        link->source = walk_of(chain, value);
    }
    link->readers++;
    return link;
}

/* A walk that moves along the iota's dimension alone, which keeps that from joining another. */
static struct walk *iota_walk(struct chain *chain, const struct ir_op *op)
{
    struct arena *arena = chain->space->e->arena;
    struct view *view = ARENA_NEW(arena, struct view, 1);
    struct stride *strides = ARENA_NEW(arena, struct stride, op->results[0]->type->rank);
    enum vtpu_isa_type type = type_of(op->results[0]);

    strides[ir_int(op, IR_ATTR_IOTA_DIMENSION)].step = TERM(bytes_of(type));
    view->strides = strides;
    return space_walk(chain->space, view, type, chain->dims);
}

struct link *chain_compute(struct chain *chain, struct ir_op *op)
{
    struct link *operands[3] = {0};

    for (int i = 0; i < op->operand_count; i++)
        operands[i] = chain_read(chain, op->operands[i]);

    struct link *link = add_link(chain, op->results[0]);

    link->computed = true;
    for (int i = 0; i < op->operand_count; i++)
        link->operands[i] = operands[i];
    if (op->code == IR_IOTA)
        link->source = iota_walk(chain, op);
    if (plan_is_stored(chain->space->e->plan, link->value)) {
        link->target = walk_of(chain, link->value);
        link->readers++;
    }
    return link;
}

void chain_begin(struct chain *chain, struct space *space, const int *dims, struct ir_op *kernel)
{
    struct plan *plan = space->e->plan;

    *chain = (struct chain){space, dims};
    for (struct ir_op *op = plan_op(plan, kernel)->first_member; op;
         op = plan_op(plan, op)->next_member)
        chain_compute(chain, op);
}

int64_t chain_longest_block(const struct chain *chain, int other_buffers)
{
    int64_t buffers = (int64_t)chain->links.count + other_buffers + 2;
    int64_t elements = chain->space->e->in_stripe ? STRIPE_ELEMENTS : LONGEST_BLOCK;

    while (elements > 1 && elements * buffers * WIDEST_ELEMENT > VMEM_BLOCKS_SIZE / 2)
        elements /= 2;
    return (int64_t)ceil((double)elements * chain->space->e->block_share);
}

int64_t chain_block_elements(const struct chain *chain, int other_buffers)
{
    int64_t buffers = (int64_t)chain->links.count + other_buffers + 2;
    int64_t elements = chain_longest_block(chain, other_buffers);

    while (!chain->space->e->in_stripe && elements > SHORTEST_USUAL_BLOCK &&
           elements * buffers > CACHED_ELEMENTS)
        elements /= 2;
    return elements;
}

static struct kir_pointer take_block(struct chain *chain)
{
    if (chain->free_blocks.count)
        return chain->free_blocks.at[--chain->free_blocks.count];
    return emit_buffer(chain->space->e, "block", chain->block_size);
}

static void release(struct chain *chain, struct link *link)
{
    if (--link->readers == 0 && !link->in_place)
        LIST_PUSH(chain->space->e->arena, &chain->free_blocks, link->address);
}

static struct block block_of(struct chain *chain, const struct link *link, bool flat)
{
    int64_t size = bytes_of(type_of(link->value));
    struct block block = {link->address, KIR_INT(0), link->form <= FORM_ROW};

    if (link->form == FORM_FULL && !flat)
        block.stride = kir_mul(chain->space->e->k, chain->extent.columns, KIR_INT(size));
    else if (link->form == FORM_COLUMN)
        block.stride = KIR_INT(size);
    return block;
}

struct packing chain_packing(struct block block, enum vtpu_isa_type type)
{
    return (struct packing){block.address, .units = {block.stride, KIR_INT(bytes_of(type))}};
}

static enum chain_form form_of(const struct chain *chain, const struct walk *walk)
{
    bool down = walk_moves(chain->space, walk, GROUP(CHAIN_ROWS));
    bool across = walk_moves(chain->space, walk, GROUP(CHAIN_COLUMNS));

    if (!down && !across)
        return FORM_SCALAR;
    if ((down && across) || space_block_bound(chain->space, GROUP(CHAIN_ROWS)) == 1 ||
        space_block_bound(chain->space, GROUP(CHAIN_COLUMNS)) < SHORTEST_BROADCAST_ROW)
        return FORM_FULL;
    return down ? FORM_COLUMN : FORM_ROW;
}

/* If the array is in VMEM and is just the block that is wanted, no DMA has to move it. */
static bool use_in_place(const struct chain *chain, struct link *link, const struct walk *walk)
{
    const struct space *space = chain->space;
    const struct view *view = walk->view;
    struct term packed = TERM(bytes_of(walk->type));

    if (!place_is_in_vmem(view->place) || view->tile || view->displacements)
        return false;
    for (int d = space->rank - 1; d >= 0; d--) {
        const struct space_dim *dim = &space->dims[d];

        if (!(GROUP(dim->group) & form_groups[link->form]))
            continue;
        if (dim->block < dim->bound || !term_equal(walk->strides[d].step, packed))
            return false;
        packed = term_product(space->e->arena, packed, dim->size);
    }
    link->address = emit_origin(space->e, view, walk->type).at;
    link->in_place = true;
    return true;
}

static void load(struct chain *chain, struct link *link, const struct walk *walk)
{
    link->ready = true;
    link->form = form_of(chain, walk);
    if (link->source == walk && use_in_place(chain, link, walk))
        return;
    link->address = take_block(chain);

    struct packing packing = chain_packing(block_of(chain, link, false), walk->type);

    space_load(chain->space, form_groups[link->form], &packing, walk);
}

/* Counts into a row, and reads that as if it were the whole dimension. */
static void compute_iota(struct chain *chain, struct link *link)
{
    struct space *space = chain->space;
    struct kir_pointer row = take_block(chain);
    struct view view = {.place = {PLACE_VMEM, .vmem = row.base.def}};
    struct walk walk = {&view, link->source->type, link->source->strides};
    struct space_dim none = {.extent = KIR_INT(1)}, *dim = &none;

    for (int d = 0; d < space->rank; d++)
        if (walk.strides[d].step.factor)
            dim = &space->dims[d];

    struct kir_value start = dim->start;
    struct kir_window counted = kir_row(walk.type, row, dim->extent);

    KIR_EMIT(space->e->k, IOTA, {&counted}, KIR_VALUE(start));
    dim->start = KIR_INT(0);
    load(chain, link, &walk);
    dim->start = start;
    LIST_PUSH(space->e->arena, &chain->free_blocks, row);
}

static bool can_overwrite(const struct link *link, const struct link *operand)
{
    return operand->form == link->form &&
           bytes_of(type_of(operand->value)) == bytes_of(type_of(link->value));
}

static void compute(struct chain *chain, struct link *link)
{
    const struct ir_op *op = link->value->op;
    struct block from[3];
    bool flat = true, scalar = true;

    for (int i = 0; i < op->operand_count; i++) {
        struct link *operand = link->operands[i];

        if (!operand->ready)
            load(chain, operand, operand->source);
        flat &= operand->form == FORM_FULL || operand->form == FORM_SCALAR;
        scalar &= operand->form == FORM_SCALAR;
    }
    link->ready = true;
    link->form = scalar ? FORM_SCALAR : FORM_FULL;
    /* Overwriting an operand that is done with keeps the chain in the host's first cache. */
    for (int i = 0; i < op->operand_count; i++) {
        from[i] = block_of(chain, link->operands[i], flat);
        if (can_overwrite(link, link->operands[i]))
            release(chain, link->operands[i]);
    }
    if (scalar || !link->target || !use_in_place(chain, link, link->target))
        link->address = take_block(chain);
    for (int i = 0; i < op->operand_count; i++)
        if (!can_overwrite(link, link->operands[i]))
            release(chain, link->operands[i]);

    struct extent extent = scalar ? ONE_ELEMENT
                           : flat ? (struct extent){KIR_INT(1), chain->elements}
                                  : chain->extent;

    emit_elementwise(chain->space->e, op, extent, block_of(chain, link, flat), from);
}

struct block chain_block(struct chain *chain, struct link *link)
{
    if (!link->ready)
        load(chain, link, link->source);
    if (link->form != FORM_FULL) {
        struct block narrow = block_of(chain, link, false);
        enum vtpu_isa_type type = type_of(link->value);

        link->form = FORM_FULL;
        link->in_place = false;
        link->address = take_block(chain);
        emit_convert(chain->space->e, chain->extent, type, block_of(chain, link, false), type,
                     narrow);
    }
    return block_of(chain, link, false);
}

void chain_emit(struct chain *chain)
{
    struct space *space = chain->space;
    const struct kir_location *kernel_location = space->e->k->location;
    int64_t widest = 1;

    for (size_t i = 0; i < chain->links.count; i++)
        if (bytes_of(type_of(chain->links.at[i]->value)) > widest)
            widest = bytes_of(type_of(chain->links.at[i]->value));
    chain->block_size = space_block_bound(space, ALL_GROUPS) * widest;
    chain->extent.rows = space_elements(space, GROUP(CHAIN_ROWS));
    chain->extent.columns = space_elements(space, GROUP(CHAIN_COLUMNS));
    chain->elements = kir_mul(space->e->k, chain->extent.rows, chain->extent.columns);

    for (size_t i = 0; i < chain->links.count; i++) {
        struct link *link = chain->links.at[i];

        if (link->computed)
            emit_location(space->e, link->value->op);
        if (link->computed && link->source)
            compute_iota(chain, link);
        else if (link->computed)
            compute(chain, link);
    }
    space->e->k->location = kernel_location;
    /* All is read before anything is stored, because a result may be where an operand was. */
    for (size_t i = 0; i < chain->links.count; i++) {
        struct link *link = chain->links.at[i];

        if (!link->ready)
            load(chain, link, link->source);
    }
    for (size_t i = 0; i < chain->links.count; i++) {
        struct link *link = chain->links.at[i];

        if (link->target && !link->in_place) {
            struct packing packing = chain_packing(chain_block(chain, link), link->target->type);

            space_store(space, ALL_GROUPS, link->target, &packing);
        }
    }
}
