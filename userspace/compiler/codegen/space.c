/* SPDX-License-Identifier: MIT */
#include "compiler/codegen/space.h"

#include <stdlib.h>

enum {
    /* How far to follow adjacent elements, and a tile's rows, before all else. */
    FAVOURED_RUN = 64,
    FAVOURED_ROWS = 8,
    TILE_COLUMNS = 128,
    SMALLEST_UNCACHED = 4 << 10, /* bytes in a block that repay the fence after it */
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
    if (!place_is_in_vmem(view->place))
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

static struct kir_value count_blocks(struct space *space, const struct space_dim *dim)
{
    return kir_divide_up(space->e->k, emit_term(space->e, dim->size), dim->block);
}

struct kir_value space_count(struct space *space, unsigned groups)
{
    struct kir_value count = KIR_INT(1);

    FOR_EACH_DIM (d, space, groups)
        count = kir_mul(space->e->k, count, count_blocks(space, &space->dims[d]));
    return count;
}

void space_locate(struct space *space, unsigned groups, struct kir_value index)
{
    struct kir_builder *k = space->e->k;
    int outermost = -1;

    FOR_EACH_DIM_OUTWARDS (d, space, groups)
        if (space->dims[d].block < space->dims[d].bound)
            outermost = d;

    FOR_EACH_DIM_OUTWARDS (d, space, groups) {
        struct space_dim *dim = &space->dims[d];

        dim->start = KIR_INT(0);
        if (dim->block < dim->bound) {
            struct kir_value place = index;

            if (d != outermost) {
                struct kir_value blocks = count_blocks(space, dim);

                place = kir_rem(k, index, blocks);
                index = kir_div(k, index, blocks);
            }
            dim->start = kir_named(kir_mul(k, place, KIR_INT(dim->block)), "start");
        }
        dim->extent = KIR_INT(dim->block);
        if (dim->block > 1 && (dim->size.variables || dim->bound % dim->block))
            dim->extent =
                kir_min(k, kir_sub(k, emit_term(space->e, dim->size), dim->start), dim->extent);
    }
}

struct kir_value space_elements(struct space *space, unsigned groups)
{
    struct kir_value product = KIR_INT(1);

    FOR_EACH_DIM (d, space, groups)
        product = kir_mul(space->e->k, product, space->dims[d].extent);
    return product;
}

struct loop space_loop(struct space *space, unsigned groups, bool outermost)
{
    struct loop loop = emit_loop_begin(space->e, space_count(space, groups), outermost);

    space_locate(space, groups, loop.index);
    return loop;
}

struct kir_window space_window(struct space *space, unsigned groups, const struct walk *walk)
{
    struct emitter *e = space->e;
    struct kir_window window = emit_origin(e, walk->view, walk->type);

    for (int d = 0; d < space->rank; d++)
        emit_displace(e, &window, walk->strides[d], space->dims[d].start);
    FOR_EACH_DIM (d, space, groups)
        if (space->dims[d].block > 1)
            window.dims[window.rank++] = (struct kir_dim){
                space->dims[d].extent, emit_term(e, walk->strides[d].step), walk->strides[d].axis};
    return window;
}

struct kir_window space_packed_window(struct space *space, unsigned groups,
                                      const struct packing *packing, enum vtpu_isa_type type)
{
    struct kir_window window = {type, packing->address, .tile = packing->tile,
                                .pitch = KIR_INT(packing->pitch)};
    const struct space_dim *inner = NULL;

    FOR_EACH_DIM (d, space, groups)
        window.rank += space->dims[d].block > 1;

    struct kir_dim *next = window.dims + window.rank;

    FOR_EACH_DIM_OUTWARDS (d, space, groups) {
        const struct space_dim *dim = &space->dims[d];

        if (dim->block == 1)
            continue;

        struct kir_value step = inner && inner->group == dim->group
                                    ? kir_mul(space->e->k, next->step, inner->extent)
                                    : packing->units[dim->group];

        *--next = (struct kir_dim){dim->extent, step, packing->axes[dim->group]};
        inner = dim;
    }
    return window;
}

/* What a kernel has just read is in the host's caches, and is best overwritten there. */
bool walk_skips_caches(const struct space *space, const struct walk *target)
{
    const struct place place = target->view->place;

    for (size_t i = 0; i < space->walks.count; i++) {
        const struct place other = space->walks.at[i]->view->place;

        if (space->walks.at[i] != target && other.kind == place.kind &&
            other.buffer == place.buffer && other.offset == place.offset)
            return false;
    }
    return target->view->is_vast &&
           space_block_bound(space, ALL_GROUPS) * bytes_of(target->type) >= SMALLEST_UNCACHED;
}

static void store(struct space *space, unsigned groups, const struct walk *to,
                  const struct kir_window *source)
{
    struct kir_window target = space_window(space, groups, to);

    target.uncached = walk_skips_caches(space, to);
    KIR_EMIT(space->e->k, DMA, {&target}, {source});
}

void space_load(struct space *space, unsigned groups, const struct packing *to,
                const struct walk *from)
{
    struct kir_window target = space_packed_window(space, groups, to, from->type);
    struct kir_window source = space_window(space, groups, from);

    KIR_EMIT(space->e->k, DMA, {&target}, {&source});
}

void space_store(struct space *space, unsigned groups, const struct walk *to,
                 const struct packing *from)
{
    struct kir_window source = space_packed_window(space, groups, from, to->type);

    store(space, groups, to, &source);
}

void space_copy(struct space *space, const struct walk *to, const struct walk *from)
{
    struct kir_window source = space_window(space, ALL_GROUPS, from);

    store(space, ALL_GROUPS, to, &source);
}
