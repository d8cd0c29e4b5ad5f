/* SPDX-License-Identifier: MIT */
#include "compiler/codegen/space.h"

#include <stdlib.h>

enum {
    /* How far to follow adjacent elements, and a tile's rows, before all else. */
    FAVOURED_RUN = 64,
    FAVOURED_ROWS = 8,
    TILE_COLUMNS = 128,
};

#define FOR_EACH_DIM(d, space, groups)      \
    for (int d = 0; d < (space)->rank; d++) \
        if (GROUP((space)->dims[d].group) & (groups))
#define FOR_EACH_DIM_OUTWARDS(d, space, groups)  \
    for (int d = (space)->rank - 1; d >= 0; d--) \
        if (GROUP((space)->dims[d].group) & (groups))

static int64_t least(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

static int64_t saturating_product(int64_t a, int64_t b)
{
    int64_t product;

    return __builtin_mul_overflow(a, b, &product) ? INT64_MAX : product;
}

void space_begin(struct space *space, struct emitter *e)
{
    space->e = e;
    space->rank = 0;
    space->walks = (__typeof__(space->walks)){0};
}

void space_add(struct space *space, int group, struct ir_dim dim)
{
    struct term size = term_of_dim(space->e->arena, dim);

    space->dims[space->rank++] = (struct space_dim){size, size.variables ? dim.bound : size.factor,
                                                    .block = 1, .group = group};
}

struct walk *space_walk(struct space *space, const struct view *view, enum vtpu_isa_type type,
                        const int *dims)
{
    struct arena *arena = space->e->arena;
    struct walk *walk = ARENA_NEW(arena, struct walk, 1);
    double bytes = (double)bytes_of(type);

    *walk = (struct walk){view, type, ARENA_NEW(arena, struct stride, space->rank)};
    for (int d = 0; d < space->rank; d++) {
        if (!dims || dims[d] >= 0)
            walk->strides[d] = view->strides[dims ? dims[d] : d];
        if (walk->strides[d].step.factor)
            bytes *= (double)space->dims[d].bound;
    }
    if (view->place.kind != PLACE_VMEM)
        space->e->plan->program->bytes_accessed += bytes * space->e->plan->repeats;
    LIST_PUSH(arena, &space->walks, walk);
    return walk;
}

static bool runs_on(const struct space *space, int outer, int inner)
{
    for (size_t i = 0; i < space->walks.count; i++) {
        const struct stride *strides = space->walks.at[i]->strides;

        if (!stride_continues(space->e->arena, strides[outer], strides[inner],
                              space->dims[inner].size))
            return false;
    }
    return space->dims[outer].group == space->dims[inner].group;
}

void space_simplify(struct space *space)
{
    int rank = 0;

    for (int d = 0; d < space->rank; d++) {
        struct space_dim dim = space->dims[d];

        if (term_equal(dim.size, TERM(1)))
            continue;
        if (rank > 0 && runs_on(space, rank - 1, d)) {
            rank--;
            dim.size = term_product(space->e->arena, dim.size, space->dims[rank].size);
            dim.bound = saturating_product(dim.bound, space->dims[rank].bound);
        }
        for (size_t i = 0; i < space->walks.count; i++)
            space->walks.at[i]->strides[rank] = space->walks.at[i]->strides[d];
        space->dims[rank++] = dim;
    }
    space->rank = rank;
}

int64_t space_block_bound(const struct space *space, unsigned groups)
{
    int64_t product = 1;

    FOR_EACH_DIM (d, space, groups)
        product *= space->dims[d].block;
    return product;
}

int64_t space_bound(const struct space *space, unsigned groups)
{
    int64_t product = 1;

    FOR_EACH_DIM (d, space, groups)
        product = saturating_product(product, space->dims[d].bound);
    return product;
}

int64_t space_count_bound(const struct space *space, unsigned groups)
{
    int64_t product = 1;

    FOR_EACH_DIM (d, space, groups) {
        const struct space_dim *dim = &space->dims[d];

        product =
            saturating_product(product, dim->bound / dim->block + !!(dim->bound % dim->block));
    }
    return product;
}

bool space_may_be_empty(const struct space *space, unsigned groups)
{
    FOR_EACH_DIM (d, space, groups)
        if (space->dims[d].size.variables || space->dims[d].bound == 0)
            return true;
    return false;
}

bool walk_moves(const struct space *space, const struct walk *walk, unsigned groups)
{
    FOR_EACH_DIM (d, space, groups)
        if (walk->strides[d].step.factor)
            return true;
    return false;
}

/* Widens one dimension's block to at most `wanted`, as far as the limits on the groups allow. */
static void widen(struct space *space, unsigned groups, int d, int64_t wanted, int64_t elements,
                  int most_dims)
{
    struct space_dim *dim = &space->dims[d];
    int64_t block = least(wanted, elements / (space_block_bound(space, groups) / dim->block));

    FOR_EACH_DIM (other, space, groups)
        most_dims -= other != d && space->dims[other].block > 1;
    if (block >= dim->bound)
        block = dim->bound;
    else if (block >= 2 * TILE_COLUMNS)
        block -= block % TILE_COLUMNS;
    else if (block >= FAVOURED_ROWS)
        block -= block % FAVOURED_ROWS;
    if (most_dims > 0 && block > dim->block)
        dim->block = block;
}

bool walk_is_adjacent(const struct walk *walk, int d)
{
    struct stride stride = walk->strides[d];

    if (stride.axis == VTPU_AXIS_BYTES)
        return !stride.step.variables && llabs(stride.step.factor) == bytes_of(walk->type);
    return stride.axis == VTPU_AXIS_COLUMNS;
}

/* A walk that repeats along the innermost dimension moves too little to matter. */
static bool moves_much(const struct space *space, const struct walk *walk)
{
    return walk->strides[space->rank - 1].step.factor != 0;
}

void space_favour_walks(struct space *space, unsigned groups, int64_t elements, int most_dims)
{
    for (size_t i = 0; i < space->walks.count; i++)
        FOR_EACH_DIM_OUTWARDS (d, space, groups)
            if (walk_is_adjacent(space->walks.at[i], d) && moves_much(space, space->walks.at[i]))
                widen(space, groups, d, FAVOURED_RUN, elements, most_dims);
    for (size_t i = 0; i < space->walks.count; i++)
        FOR_EACH_DIM_OUTWARDS (d, space, groups)
            if (space->walks.at[i]->strides[d].axis == VTPU_AXIS_ROWS)
                widen(space, groups, d, FAVOURED_ROWS, elements, most_dims);
}

void space_grow(struct space *space, unsigned groups, int64_t elements, int most_dims)
{
    FOR_EACH_DIM_OUTWARDS (d, space, groups) {
        widen(space, groups, d, elements, elements, most_dims);
        if (space->dims[d].block < space->dims[d].bound)
            break;
    }
}

void space_grow_evenly(struct space *space, unsigned groups, int64_t elements, int most_dims,
                       int64_t unit)
{
    space_grow(space, groups, elements, most_dims);
    FOR_EACH_DIM_OUTWARDS (d, space, groups) {
        struct space_dim *dim = &space->dims[d];

        if (dim->block < dim->bound) {
            int64_t most = elements / (space_block_bound(space, groups) / dim->block) / unit * unit;

            if (dim->block > 1 && most) {
                int64_t count = (dim->bound - 1) / most + 1;

                dim->block = align_up((dim->bound - 1) / count + 1, unit);
            }
            return;
        }
    }
}

static struct operand count_blocks(struct assembler *a, const struct space_dim *dim,
                                   struct operand size)
{
    return asm_div(a, asm_add(a, size, IMM(dim->block - 1)), IMM(dim->block));
}

/* Gives back the registers taken since `taken`, but for one that holds the value. */
static struct operand keep_only(struct assembler *a, int taken, struct operand value)
{
    a->taken = taken;
    if (!value.is_register || value.value < ASM_FIRST_FREE_REGISTER + taken)
        return value;

    struct operand kept = asm_register(a);

    if (kept.value != value.value)
        asm_move(a, kept, value);
    return kept;
}

struct operand space_count(struct space *space, unsigned groups)
{
    struct assembler *a = space->e->a;
    struct operand count = IMM(1);
    int taken = a->taken;

    FOR_EACH_DIM (d, space, groups) {
        const struct space_dim *dim = &space->dims[d];
        struct operand blocks = count_blocks(a, dim, emit_term(space->e, dim->size));

        count = keep_only(a, taken, asm_mul(a, count, blocks));
    }
    return count;
}

void space_locate(struct space *space, unsigned groups, struct operand index)
{
    struct assembler *a = space->e->a;
    int outermost = -1;

    FOR_EACH_DIM_OUTWARDS (d, space, groups)
        if (space->dims[d].block < space->dims[d].bound)
            outermost = d;
    if (outermost >= 0)
        index = asm_variable(a, index);

    FOR_EACH_DIM_OUTWARDS (d, space, groups) {
        struct space_dim *dim = &space->dims[d];
        int taken = a->taken;

        dim->start = IMM(0);
        if (dim->block < dim->bound) {
            struct operand place = index;

            if (d != outermost) {
                struct operand blocks = count_blocks(a, dim, emit_term(space->e, dim->size));

                place = asm_register(a);
                ASM(a, REM, place, index, blocks);
                ASM(a, DIV, index, index, blocks);
            }
            dim->start = keep_only(a, taken, asm_mul(a, place, IMM(dim->block)));
            taken = a->taken;
        }
        if (dim->block == 1 || (!dim->size.variables && dim->bound % dim->block == 0)) {
            dim->extent = IMM(dim->block);
        } else {
            struct operand left = asm_sub(a, emit_term(space->e, dim->size), dim->start);

            dim->extent = keep_only(a, taken, asm_min(a, left, IMM(dim->block)));
        }
    }
}

struct operand space_elements(struct space *space, unsigned groups)
{
    struct assembler *a = space->e->a;
    struct operand product = IMM(1);
    int taken = a->taken;

    FOR_EACH_DIM (d, space, groups)
        product = keep_only(a, taken, asm_mul(a, product, space->dims[d].extent));
    return product;
}

struct loop space_loop(struct space *space, unsigned groups, bool outermost)
{
    struct loop loop = emit_loop_begin(space->e, space_count(space, groups), outermost);

    space_locate(space, groups, loop.index);
    return loop;
}

void space_window(struct space *space, unsigned groups, struct dma *dma)
{
    FOR_EACH_DIM (d, space, groups)
        if (space->dims[d].block > 1)
            dma->sizes[dma->rank++] = space->dims[d].extent;
}

static void displace(struct emitter *e, struct dma_side *side, struct stride stride,
                     struct operand times, int taken)
{
    struct operand *origin = &side->origin[stride.axis];

    if (!stride.step.factor || operand_is(times, 0))
        return;

    int before = e->a->taken;
    struct operand moved = asm_add_product(e->a, *origin, times, emit_term(e, stride.step));

    /* An origin that has a register of this side's own keeps it. */
    if (origin->is_register && origin->value >= ASM_FIRST_FREE_REGISTER + taken) {
        asm_move(e->a, *origin, moved);
        e->a->taken = before;
    } else {
        *origin = keep_only(e->a, before, moved);
    }
}

void space_side(struct space *space, unsigned groups, const struct walk *walk, int first_dim,
                struct dma_side *side)
{
    struct emitter *e = space->e;
    const struct view *view = walk->view;
    struct place place = view->place;
    int taken = e->a->taken;

    place.offset = (int64_t)((uint64_t)place.offset + (uint64_t)view->origin[VTPU_AXIS_BYTES]);
    side->space = place.kind == PLACE_VMEM ? VTPU_SPACE_VMEM : VTPU_SPACE_MEMORY;
    side->tile = view->tile;
    side->pitch = view->pitch;
    side->origin[VTPU_AXIS_BYTES] = emit_address(e, place);
    side->origin[VTPU_AXIS_ROWS] = IMM(view->origin[VTPU_AXIS_ROWS]);
    side->origin[VTPU_AXIS_COLUMNS] = IMM(view->origin[VTPU_AXIS_COLUMNS]);
    for (const struct displacement *next = view->displacements; next; next = next->next)
        displace(e, side, next->by, IMM(1), taken);
    for (int d = 0; d < space->rank; d++)
        displace(e, side, walk->strides[d], space->dims[d].start, taken);

    FOR_EACH_DIM (d, space, groups) {
        if (space->dims[d].block > 1) {
            side->axes[first_dim] = walk->strides[d].axis;
            side->steps[first_dim++] = emit_term(e, walk->strides[d].step);
        }
    }
}

void space_packed_side(struct space *space, unsigned groups, const struct packing *packing,
                       int rank, struct dma_side *side)
{
    const struct space_dim *inner = NULL;

    *side = (struct dma_side){VTPU_SPACE_VMEM, {packing->address}, packing->tile, packing->pitch};
    FOR_EACH_DIM_OUTWARDS (d, space, groups) {
        const struct space_dim *dim = &space->dims[d];

        if (dim->block == 1)
            continue;
        rank--;
        side->axes[rank] = packing->axes[dim->group];
        side->steps[rank] = inner && inner->group == dim->group
                                ? asm_mul(space->e->a, side->steps[rank + 1], inner->extent)
                                : packing->units[dim->group];
        inner = dim;
    }
}

/* What a kernel has just read is in the host's caches, and is best overwritten there. */
static bool skips_caches(const struct space *space, const struct walk *target)
{
    const struct place place = target->view->place;

    for (size_t i = 0; i < space->walks.count; i++) {
        const struct place other = space->walks.at[i]->view->place;

        if (space->walks.at[i] != target && other.kind == place.kind &&
            other.buffer == place.buffer && other.offset == place.offset)
            return false;
    }
    return target->view->is_vast;
}

/* Either side is a walk, or else packed. */
static void transfer(struct space *space, unsigned groups, enum vtpu_isa_type type,
                     const struct walk *to, const struct walk *from, const struct packing *packing)
{
    struct assembler *a = space->e->a;
    struct dma dma = {.type = type};
    int taken = a->taken;

    space_window(space, groups, &dma);
    if (to)
        space_side(space, groups, to, 0, &dma.to);
    else
        space_packed_side(space, groups, packing, dma.rank, &dma.to);
    if (to && skips_caches(space, to))
        dma.to.space = VTPU_SPACE_UNCACHED;
    if (from)
        space_side(space, groups, from, 0, &dma.from);
    else
        space_packed_side(space, groups, packing, dma.rank, &dma.from);
    asm_dma(a, VTPU_OP_DMA, &dma);
    a->taken = taken;
}

void space_load(struct space *space, unsigned groups, const struct packing *to,
                const struct walk *from)
{
    transfer(space, groups, from->type, NULL, from, to);
}

void space_store(struct space *space, unsigned groups, const struct walk *to,
                 const struct packing *from)
{
    transfer(space, groups, to->type, to, NULL, from);
}

void space_copy(struct space *space, const struct walk *to, const struct walk *from)
{
    transfer(space, ALL_GROUPS, to->type, to, from, &(struct packing){0});
}
