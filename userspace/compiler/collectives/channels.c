/* SPDX-License-Identifier: MIT */
/*
 * Channels do not buffer, so a ring of chips that all sent before they received would never move.
 * A send that its own recv follows is therefore held back, and the two become one exchange. Any
 * other send or recv waits where it stands for the other end.
 */
#include "compiler/collectives/channels.h"

#include <stdlib.h>
#include <string.h>

#include "compiler/collectives/groups.h"

struct end {
    struct ir_op *op;
    int64_t channel;
    size_t order;
};

bool channels_has(const struct ir_op *op)
{
    return (op->code == IR_SEND || op->code == IR_RECV) && !ir_int(op, IR_ATTR_IS_HOST_TRANSFER);
}

static int payload_count(const struct ir_op *op)
{
    return (op->code == IR_SEND ? op->operand_count : op->result_count) - 1;
}

static struct ir_value *payload(const struct ir_op *op, int i)
{
    return op->code == IR_SEND ? op->operands[i] : op->results[i];
}

static void pass_token(struct ir_op *op)
{
    ir_replace(op->results[op->result_count - 1], op->operands[op->operand_count - 1]);
    ir_erase(op);
}

static bool same_pairs(const struct ir_op *send, const struct ir_op *recv)
{
    struct ir_ints sent = ir_ints(send, IR_ATTR_SOURCE_TARGET_PAIRS);
    struct ir_ints received = ir_ints(recv, IR_ATTR_SOURCE_TARGET_PAIRS);

    return sent.count == received.count &&
           memcmp(sent.at, received.at, (size_t)sent.count * sizeof(*sent.at)) == 0;
}

static void require_same_payload(const struct ir_op *op, const struct ir_op *first)
{
    bool same = payload_count(op) == payload_count(first);

    for (int i = 0; same && i < payload_count(op); i++)
        same = ir_same_type(payload(op, i)->type, payload(first, i)->type);
    if (!same)
        ir_fail(op, VTPU_INVALID_ARGUMENT,
                "its arrays differ from those of the %s on line %u, which has the same channel",
                ir_op_name(first), first->location.line);
}

static void check_end(const struct ir_op *op, const struct ir_op *first)
{
    if (ir_ints(op, IR_ATTR_SOURCE_TARGET_PAIRS).count == 0)
        ir_fail(op, VTPU_INVALID_ARGUMENT, "a transfer between chips needs source_target_pairs");
    for (int i = 0; i < payload_count(op); i++)
        if (!ir_is_static(payload(op, i)->type))
            ir_fail(op, VTPU_UNIMPLEMENTED,
                    "a channel carries only static arrays; use stablehlo.collective_permute");
    require_same_payload(op, first);
}

static void lower_pair(struct ir_op *send, struct ir_op *recv)
{
    struct ir_builder b = ir_builder_before(recv);
    struct route route = route_of_pairs(&b, recv);

    for (int i = 0; i < payload_count(recv); i++)
        ir_replace(recv->results[i], route_exchange(&b, route, send->operands[i]));
    pass_token(send);
    pass_token(recv);
}

/*
 * Lowers a send or a recv by itself. An exchange has no channel, so the channel's id is sent ahead
 * of the data, for the receiver to check.
 */
static void lower_alone(struct ir_op *op)
{
    struct ir_builder b = ir_builder_before(op);
    struct route route = route_of_pairs(&b, op);
    struct ir_value *channel = ir_index(&b, ir_int(op, IR_ATTR_CHANNEL_ID));

    *(op->code == IR_SEND ? &route.from : &route.to) = index_constant(NO_MEMBER);

    struct ir_value *sent_on = route_exchange(&b, route, channel);
    struct ir_value *from = index_value(&b, route.from);
    struct ir_value *alone = ir_compare(&b, IR_EQ, from, ir_index(&b, NO_MEMBER));

    if (op->code == IR_RECV)
        ir_check(&b, ir_or(&b, alone, ir_compare(&b, IR_EQ, channel, sent_on)),
                 "stablehlo.recv: it waits on channel {0}, but member {1} sends on channel {2}", 3,
                 IR_VALUES(channel, from, sent_on));
    for (int i = 0; i < payload_count(op); i++) {
        struct ir_value *x = payload(op, i);

        if (op->code == IR_SEND)
            route_exchange(&b, route, x);
        else
            ir_replace(x, route_exchange(&b, route, ir_undefined(&b, x->type)));
    }
    pass_token(op);
}

static size_t next_end(const struct end *ends, size_t from, size_t count, enum ir_opcode code)
{
    while (from < count && ends[from].op->code != code)
        from++;
    return from;
}

/*
 * Lowers one channel's sends and recvs. They can be paired only if all are in one region, where the
 * nth send is known to meet the nth recv.
 */
static void lower_channel(const struct end *ends, size_t count)
{
    size_t send = next_end(ends, 0, count, IR_SEND), recv = next_end(ends, 0, count, IR_RECV);
    bool in_step = true;

    if (send == count || recv == count)
        ir_fail(ends->op, VTPU_INVALID_ARGUMENT, "the program has no %s on its channel, %lld",
                send == count ? "send" : "recv", (long long)ends->channel);
    for (size_t i = 0; i < count; i++) {
        check_end(ends[i].op, ends->op);
        in_step &= ends[i].op->parent == ends->op->parent;
    }
    while (in_step && send < count && recv < count && same_pairs(ends[send].op, ends[recv].op)) {
        if (send < recv)
            lower_pair(ends[send].op, ends[recv].op);
        send = next_end(ends, send + 1, count, IR_SEND);
        recv = next_end(ends, recv + 1, count, IR_RECV);
    }
    for (size_t i = 0; i < count; i++)
        if (ends[i].op->parent)
            lower_alone(ends[i].op);
}

static int compare_ends(const void *left, const void *right)
{
    const struct end *x = left, *y = right;

    if (x->channel != y->channel)
        return x->channel < y->channel ? -1 : 1;
    return (x->order > y->order) - (x->order < y->order);
}

void channels_lower(struct ir_op *const *ops, size_t count)
{
    struct end *ends = IR_NEW(ops[0]->module, struct end, count);

    for (size_t i = 0; i < count; i++)
        ends[i] = (struct end){ops[i], ir_int(ops[i], IR_ATTR_CHANNEL_ID), i};
    qsort(ends, count, sizeof(*ends), compare_ends);
    for (size_t first = 0, last = 0; first < count; first = last) {
        while (last < count && ends[last].channel == ends[first].channel)
            last++;
        lower_channel(&ends[first], last - first);
    }
}
