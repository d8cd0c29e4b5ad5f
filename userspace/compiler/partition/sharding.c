/* SPDX-License-Identifier: MIT */
#include "compiler/partition/sharding.h"

#include <string.h>

struct split split_of(struct chips *chips, int count, const uint16_t *pieces)
{
    struct arena *arena = chips->module->arena;
    size_t size = (size_t)chips->count * sizeof(*pieces);

    if (count == 1)
        return WHOLE;

    void **slot = map_slot(arena, &chips->splits, pieces, size);

    if (!*slot)
        *slot = arena_copy(arena, pieces, size);
    return (struct split){count - 1, *slot};
}

bool split_combine(struct chips *chips, struct split a, struct split b, struct split *out_both)
{
    int count = split_count(a) * split_count(b);
    uint16_t pieces[IR_MAX_CHIPS], holders[IR_MAX_CHIPS];

    if (!a.last || !b.last) {
        *out_both = a.last ? a : b;
        return true;
    }
    if (chips->count % count != 0)
        return false;
    memset(holders, 0, (size_t)count * sizeof(*holders));
    for (int chip = 0; chip < chips->count; chip++) {
        pieces[chip] = (uint16_t)(a.pieces[chip] * split_count(b) + b.pieces[chip]);
        if (++holders[pieces[chip]] > chips->count / count)
            return false;
    }
    *out_both = split_of(chips, count, pieces);
    return true;
}

bool split_fits(struct split split, struct ir_dim dim)
{
    return !split.last || (!dim.size && dim.bound % split_count(split) == 0);
}

struct sharding sharding_whole(struct ir_module *module, const struct ir_type *type)
{
    return (struct sharding){IR_NEW(module, struct split, type->rank)};
}

const struct ir_type *sharding_local_type(struct ir_module *module, const struct ir_type *type,
                                          const struct split *dims)
{
    struct ir_dim local[IR_MAX_TEXT_RANK];

    if (type->rank == 0)
        return type;
    for (int d = 0; d < type->rank; d++) {
        local[d] = type->dims[d];
        local[d].bound /= split_count(dims[d]);
    }
    return ir_tensor_type(module, type->element, type->rank, local);
}

struct ir_tiling sharding_tiling(struct chips *chips, int rank, const struct split *dims)
{
    int64_t *pieces = IR_NEW(chips->module, int64_t, rank);
    struct split tiles = WHOLE;

    for (int d = 0; d < rank; d++) {
        split_combine(chips, tiles, dims[d], &tiles);
        pieces[d] = split_count(dims[d]);
    }
    if (!tiles.last)
        return (struct ir_tiling){rank};

    int copies = chips->count / split_count(tiles);
    int *placed = IR_NEW(chips->module, int, split_count(tiles));
    int64_t *holders = IR_NEW(chips->module, int64_t, chips->count);

    for (int chip = 0; chip < chips->count; chip++)
        holders[tiles.pieces[chip] * copies + placed[tiles.pieces[chip]]++] = chip;
    return (struct ir_tiling){rank, pieces, holders};
}
