/* SPDX-License-Identifier: MIT */
#include "compiler/partition/sharding.h"

#include <string.h>

#include "support/text.h"

bool split_equal(struct split a, struct split b)
{
    return memcmp(&a, &b, sizeof(a)) == 0;
}

bool split_combine(int chips, struct split a, struct split b, struct split *out_both)
{
    int count = split_count(a) * split_count(b), holders[IR_MAX_CHIPS] = {0};
    struct split both = {(uint8_t)(count - 1)};

    if (chips % count != 0)
        return false;
    for (int chip = 0; chip < chips; chip++) {
        both.piece[chip] = (uint8_t)(a.piece[chip] * split_count(b) + b.piece[chip]);
        if (++holders[both.piece[chip]] > chips / count)
            return false;
    }
    *out_both = both;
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

const char *sharding_text(struct ir_module *module, int rank, const struct split *dims)
{
    int chips = module->partition_count;
    struct text text = {module->arena};
    struct split tiles = WHOLE;

    text_printf(&text, "{devices=");
    for (int d = 0; d < rank; d++) {
        split_combine(chips, tiles, dims[d], &tiles);
        text_printf(&text, "%c%d", d ? ',' : '[', split_count(dims[d]));
    }
    if (!tiles.last)
        return "{replicated}";

    int copies = chips / split_count(tiles);
    char separator = ']';

    if (copies > 1)
        text_printf(&text, ",%d", copies);
    for (int tile = 0; tile <= tiles.last; tile++) {
        for (int chip = 0; chip < chips; chip++) {
            if (tiles.piece[chip] == tile) {
                text_printf(&text, "%c%d", separator, chip);
                separator = ',';
            }
        }
    }
    text_printf(&text, "%s}", copies > 1 ? " last_tile_dim_replicate" : "");
    return text.data;
}
