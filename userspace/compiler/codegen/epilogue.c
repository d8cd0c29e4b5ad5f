/* SPDX-License-Identifier: MIT */
#include "compiler/codegen/epilogue.h"

#define TILE_ROWS 8

struct sums {
    unsigned row_groups, column_groups;
    enum vtpu_isa_type type;
    struct kir_value stride, steps[SPACE_MOST_DIMS]; /* in bytes, along the space's dimensions */
};

void epilogue_begin(struct epilogue *epilogue, struct space *space, const int *dims,
                    struct ir_op *product)
{
    fused_begin(&epilogue->fused, space, dims, plan_op(space->e->plan, product)->kernel);
    epilogue->product = fused_read(&epilogue->fused, product->results[0]);
}

static void emit_chain(struct epilogue *epilogue, const struct sums *sums, struct kir_pointer at)
{
    struct space *space = epilogue->fused.space;
    struct chain chain;

    chain_begin(&chain, space, sums->row_groups, sums->column_groups);

    struct kir_window window = links_dense(&chain.links, sums->type, at);

    window.dims[KIR_ROWS].step = sums->stride;
    window.dims[KIR_PLANES].step = kir_mul(space->e->k, sums->stride, window.dims[KIR_ROWS].size);
    epilogue->product->link = link_convert(&chain.links, link_load(&chain.links, &window),
                                           type_of(epilogue->product->value));
    fused_link(&epilogue->fused, &chain);
    chain_end(&chain);
}

/* A product's block may be more than a chain takes. It is then cut, from its first dimension on. */
static void emit_in_parts(struct epilogue *epilogue, const struct sums *sums, struct kir_pointer at)
{
    struct space *space = epilogue->fused.space;
    struct kir_builder *k = space->e->k;
    const unsigned groups = sums->row_groups | sums->column_groups;
    const int64_t most = fused_block_elements(&epilogue->fused);
    const int64_t elements = space_block_bound(space, groups);
    struct space_dim *dim = space->dims;

    if (elements <= most) {
        emit_chain(epilogue, sums, at);
        return;
    }
    while (!(GROUP(dim->group) & groups) || dim->block == 1)
        dim++;

    const struct space_dim whole = *dim;
    const int64_t fitting = most / (elements / dim->block);

    dim->block = fitting >= TILE_ROWS ? fitting - fitting % TILE_ROWS : fitting ? fitting : 1;

    struct loop parts =
        emit_loop_begin(space->e, kir_divide_up(k, whole.extent, dim->block), false);
    const struct kir_value first = kir_mul(k, parts.index, KIR_INT(dim->block));

    dim->start = kir_add(k, whole.start, first);
    dim->extent = dim->block == 1
                      ? KIR_INT(1)
                      : kir_min(k, kir_sub(k, whole.extent, first), KIR_INT(dim->block));
    emit_in_parts(epilogue, sums, kir_index(k, at, first, sums->steps[dim - space->dims]));
    emit_loop_end(space->e, &parts);
    *dim = whole;
}

void epilogue_emit(struct epilogue *epilogue, unsigned row_groups, unsigned column_groups,
                   enum vtpu_isa_type type, struct kir_pointer at, int64_t stride)
{
    struct space *space = epilogue->fused.space;
    struct sums sums = {row_groups, column_groups, type, KIR_INT(stride)};
    struct kir_value next[] = {KIR_INT(bytes_of(type)), sums.stride};
    struct packing packing = {at};

    for (int d = space->rank - 1, inner = -1; d >= 0; d--) {
        const int group = space->dims[d].group;
        struct kir_value *step = &next[(GROUP(group) & row_groups) != 0];

        if (!(GROUP(group) & (row_groups | column_groups)))
            continue;
        if (group != inner)
            packing.units[inner = group] = *step;
        sums.steps[d] = *step;
        *step = kir_mul(space->e->k, *step, space->dims[d].extent);
    }
    if (epilogue->fused.values.count == 1 && type == epilogue->product->target->type)
        space_store(space, row_groups | column_groups, epilogue->product->target, &packing);
    else
        emit_in_parts(epilogue, &sums, at);
}
