/* SPDX-License-Identifier: MIT */
/* Moving pieces of arrays between chips, with StableHLO's own collectives. */
#include <string.h>

#include "compiler/partition/partitioner.h"

struct ir_value *this_chip(struct ir_builder *b)
{
    return ir_build_value(b, IR_PARTITION_ID, 0, NULL, ir_scalar_type(b->module, VTPU_U32));
}

struct ir_value *piece_start(struct partitioner *p, struct ir_builder *b, struct split split,
                             int64_t piece_size)
{
    int64_t starts[IR_MAX_CHIPS];

    for (int chip = 0; chip < p->chips->count; chip++)
        starts[chip] = split_piece(split, chip) * piece_size;

    struct ir_value *table = ir_constant(
        b, ir_static_type(b->module, VTPU_S64, 1, &(int64_t){p->chips->count}), starts, false);
    struct ir_value *start = ir_build_value(b, IR_DYNAMIC_SLICE, 2, IR_VALUES(table, this_chip(b)),
                                            ir_static_type(b->module, VTPU_S64, 1, &(int64_t){1}));

    ir_set_ints(start->op, IR_ATTR_SLICE_SIZES, IR_INTS(1));
    return ir_reshape(b, start, 0, NULL);
}

/*
 * The replica_groups for a collective along a split. Each group has one chip for each piece of
 * `along`, in order, and its chips all hold the same piece of `kept`.
 */
static struct ir_dense groups_along(const struct partitioner *p, struct split along,
                                    struct split kept)
{
    int64_t *members = IR_NEW(p->module, int64_t, p->chips->count);
    int size = split_count(along), count = 0;
    bool placed[IR_MAX_CHIPS] = {0};

    for (int first = 0; first < p->chips->count; first++) {
        for (int piece = 0, chip = 0; split_piece(along, first) == 0 && piece < size;
             piece++, chip = 0) {
            while (chip < p->chips->count &&
                   (placed[chip] || split_piece(along, chip) != piece ||
                    split_piece(kept, chip) != split_piece(kept, first) ||
                    split_piece(p->manual, chip) != split_piece(p->manual, first)))
                chip++;
            if (chip == p->chips->count)
                ir_fail_at(p->module, p->module->main->location, VTPU_INVALID_ARGUMENT,
                           "a manual computation uses an axis of one that it is inside");
            placed[chip] = true;
            members[count++] = chip;
        }
    }
    return (struct ir_dense){
        ir_static_type(p->module, VTPU_S64, 2, (int64_t[]){p->chips->count / size, size}), members};
}

static struct ir_op *collective(struct partitioner *p, struct ir_builder *b, enum ir_opcode code,
                                struct ir_value *piece, const struct ir_type *type,
                                struct split along, struct split kept)
{
    struct ir_op *op = ir_build(b, code, 1, &piece, 1, &type);

    ir_set_dense(op, IR_ATTR_REPLICA_GROUPS, groups_along(p, along, kept));
    /* A channel id makes the groups name partitions, and not replicas. */
    ir_set_int(op, IR_ATTR_CHANNEL_ID, 1);
    ir_set_int(op, IR_ATTR_CHANNEL_TYPE, IR_CHANNEL_CHIPS);
    if (code == IR_ALL_GATHER || code == IR_ALL_REDUCE)
        ir_set_int(op, IR_ATTR_USE_GLOBAL_DEVICE_IDS, 1);
    return op;
}

struct ir_value *reduce_across(struct partitioner *p, struct ir_builder *b, struct ir_value *piece,
                               enum ir_opcode combiner, struct split along, struct split kept)
{
    struct ir_op *op = collective(p, b, IR_ALL_REDUCE, piece, piece->type, along, kept);
    struct ir_region *region = ir_add_region(op, NULL);

    for (int i = 0; i < 2; i++)
        ir_add_argument(region, ir_scalar_type(b->module, piece->type->element));
    ir_return_combined(b, region, combiner);
    return op->results[0];
}

struct ir_value *broadcast_from_first(struct partitioner *p, struct ir_builder *b,
                                      struct ir_value *value)
{
    uint16_t pieces[IR_MAX_CHIPS];

    for (int chip = 0; chip < p->chips->count; chip++)
        pieces[chip] = (uint16_t)chip;

    struct split each = split_of(p->chips, p->chips->count, pieces);

    return collective(p, b, IR_COLLECTIVE_BROADCAST, value, value->type, each, WHOLE)->results[0];
}

/*
 * Makes dimension d whole: by an all-to-all if another dimension wants d's split, and otherwise by
 * an all-gather. It updates `now`, the piece's splits.
 */
static struct ir_value *release_dimension(struct partitioner *p, struct ir_builder *b,
                                          struct ir_value *piece, const struct ir_type *type,
                                          struct split *now, const struct split *to, int d)
{
    struct split along = now[d], kept = WHOLE;
    int heir = type->rank - 1;

    now[d] = WHOLE;
    for (int other = 0; other < type->rank; other++)
        split_combine(p->chips, kept, now[other], &kept);
    while (heir >= 0 && (now[heir].last || !split_equal(to[heir], along)))
        heir--;
    if (heir >= 0)
        now[heir] = along;

    struct ir_op *op = collective(p, b, heir >= 0 ? IR_ALL_TO_ALL : IR_ALL_GATHER, piece,
                                  sharding_local_type(p->module, type, now), along, kept);

    if (heir >= 0) {
        ir_set_int(op, IR_ATTR_SPLIT_DIMENSION, heir);
        ir_set_int(op, IR_ATTR_CONCAT_DIMENSION, d);
        ir_set_int(op, IR_ATTR_SPLIT_COUNT, split_count(along));
    } else {
        ir_set_int(op, IR_ATTR_ALL_GATHER_DIM, d);
    }
    return op->results[0];
}

struct ir_value *reshard(struct partitioner *p, struct ir_builder *b, struct ir_value *value,
                         const struct split *to)
{
    const struct spread *spread = spread_of(p, value);
    const struct ir_type *type = spread->type;
    struct ir_value *operands[1 + IR_MAX_TEXT_RANK] = {ir_resolve(value)};
    struct split now[IR_MAX_TEXT_RANK];
    int64_t sizes[IR_MAX_TEXT_RANK];
    bool is_in_place = true;

    if (type->rank == 0)
        return operands[0];
    memcpy(now, spread->actual, (size_t)type->rank * sizeof(*now));
    for (int d = 0; d < type->rank; d++)
        if (now[d].last && !split_equal(now[d], to[d]))
            operands[0] = release_dimension(p, b, operands[0], type, now, to, d);
    for (int d = 0; d < type->rank; d++)
        is_in_place &= split_equal(now[d], to[d]);
    if (is_in_place)
        return operands[0];
    if (!ir_is_static(type))
        ir_fail_at(p->module, b->location, VTPU_UNIMPLEMENTED,
                   "an array with a dynamic shape cannot be cut into pieces");

    for (int d = 0; d < type->rank; d++) {
        sizes[d] = type->dims[d].bound / split_count(to[d]);
        operands[1 + d] =
            split_equal(now[d], to[d]) ? ir_index(b, 0) : piece_start(p, b, to[d], sizes[d]);
    }

    struct ir_value *piece = ir_build_value(b, IR_DYNAMIC_SLICE, 1 + type->rank, operands,
                                            sharding_local_type(p->module, type, to));

    ir_set_ints(piece->op, IR_ATTR_SLICE_SIZES, (struct ir_ints){type->rank, sizes});
    return piece;
}
