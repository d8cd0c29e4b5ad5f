/* SPDX-License-Identifier: MIT */
/*
 * vtpu.exchange, which every collective is made of. The receiver says where it wants the array,
 * the sender pushes it straight there and says so, and nothing is buffered on the way:
 *
 *     tell `from`: address, size, launch id, fingerprint, then `ready`
 *     wait for `to`'s ready, check that it runs the same launch, push, and tell it `arrived`
 *     wait for `from`'s arrived
 *
 * Flags only grow, and start with the launch's epoch, so what an aborted launch left does no harm.
 */
#include "compiler/codegen/emitter.h"

#define SLOT_FIELD(field) ((int64_t)offsetof(struct vtpu_mailbox_slot, field))

enum {
    EPOCH_SHIFT = 32,
};

struct peer {
    struct operand process, member;
    struct operand theirs; /* our slot in its mailbox */
    struct operand ours;   /* its slot in our mailbox */
    struct operand flag;   /* for this array */
};

static struct operand load_word(struct assembler *a, struct operand address, int64_t offset)
{
    return asm_load(a, VTPU_ISA_U64, VTPU_SPACE_MEMORY, address, offset);
}

static struct operand peer_entry(struct assembler *a, struct operand process)
{
    return asm_add_product(a, LAUNCH_FIELD(a, peers), process,
                           IMM(sizeof(struct vtpu_launch_peer)));
}

/* The slot for `writer` in the mailbox of `owner`. */
static struct operand mailbox_slot(struct assembler *a, struct operand owner, struct operand writer)
{
    struct operand mailbox =
        load_word(a, peer_entry(a, owner), offsetof(struct vtpu_launch_peer, mailbox));

    return asm_add_product(a, mailbox, writer, IMM(sizeof(struct vtpu_mailbox_slot)));
}

/* Counts one more array between us and the process, in the counters that start at that slot. */
static struct peer meet(struct emitter *e, struct operand process, int64_t counters)
{
    struct assembler *a = e->a;
    struct operand replica = LAUNCH_FIELD(a, replica);
    struct operand self =
        asm_add_product(a, replica, LAUNCH_FIELD(a, partition), IMM(e->plan->program->replicas));
    struct operand counter = asm_add_product(a, IMM(counters), process, IMM(SLOT_SIZE));
    struct operand count = asm_load(a, VTPU_ISA_U64, VTPU_SPACE_VMEM, counter, 0);
    struct peer peer = {process};

    ASM(a, ADD, count, count, IMM(1));
    ASM(a, STORE, count, IMM(VTPU_ISA_U64), IMM(VTPU_SPACE_VMEM), counter, IMM(0));
    peer.flag = asm_add_product(a, count, LAUNCH_FIELD(a, epoch), IMM(INT64_C(1) << EPOCH_SHIFT));
    peer.member = load_word(a, peer_entry(a, process), offsetof(struct vtpu_launch_peer, member));
    peer.theirs = mailbox_slot(a, process, self);
    peer.ours = mailbox_slot(a, self, process);
    return peer;
}

static void tell(struct assembler *a, const struct peer *peer, int64_t field, struct operand value)
{
    ASM(a, SIGNAL, peer->member, asm_add(a, peer->theirs, IMM(field)), value);
}

static void await(struct assembler *a, const struct peer *peer, int64_t field)
{
    ASM(a, WAIT, peer->member, asm_add(a, peer->ours, IMM(field)), peer->flag);
}

/* Traps unless the field is as expected, and reports the field `reported`. */
static void expect(struct assembler *a, const struct peer *peer, int64_t field,
                   struct operand expected, enum vtpu_launch_trap trap, int64_t reported)
{
    struct label same = {0};

    asm_branch(a, VTPU_OP_BEQ, load_word(a, peer->ours, field), expected, &same);
    ASM(a, TRAP, IMM(trap), peer->process, load_word(a, peer->ours, reported));
    asm_place(a, &same);
}

static struct operand emit_size(struct emitter *e, const struct ir_value *array)
{
    struct term size = TERM(bytes_of(type_of(array)));

    for (int d = 0; d < array->type->rank; d++)
        size = term_product(e->arena, size, term_of_dim(e->arena, array->type->dims[d]));
    return emit_term(e, size);
}

static void send(struct emitter *e, struct ir_value *array, struct operand to, struct operand size)
{
    struct assembler *a = e->a;
    struct peer peer = meet(e, to, e->plan->counter_slots);

    await(a, &peer, SLOT_FIELD(ready));
    expect(a, &peer, SLOT_FIELD(launch_id), LAUNCH_FIELD(a, launch_id), VTPU_TRAP_OTHER_LAUNCH,
           SLOT_FIELD(launch_id));
    expect(a, &peer, SLOT_FIELD(fingerprint), LAUNCH_FIELD(a, fingerprint), VTPU_TRAP_OTHER_PROGRAM,
           SLOT_FIELD(fingerprint));
    expect(a, &peer, SLOT_FIELD(ready), peer.flag, VTPU_TRAP_OTHER_LAUNCH, SLOT_FIELD(launch_id));
    expect(a, &peer, SLOT_FIELD(size), size, VTPU_TRAP_OTHER_SIZE, SLOT_FIELD(size));

    struct operand target = load_word(a, peer.ours, SLOT_FIELD(address));
    struct operand source = emit_address(e, view_of(e, array)->place);
    struct operand pushes =
        asm_div(a, asm_add(a, size, IMM(VTPU_ISA_MAX_PUSH - 1)), IMM(VTPU_ISA_MAX_PUSH));
    struct loop loop = emit_loop_begin(e, pushes, false);
    struct operand offset = asm_mul(a, loop.index, IMM(VTPU_ISA_MAX_PUSH));

    target = asm_add(a, target, offset);
    source = asm_add(a, source, offset);
    ASM(a, PUSH, peer.member, target, source,
        asm_min(a, asm_sub(a, size, offset), IMM(VTPU_ISA_MAX_PUSH)));
    emit_loop_end(e, &loop);
    tell(a, &peer, SLOT_FIELD(arrived), peer.flag);
}

void emit_exchange(struct emitter *e, struct ir_op *op)
{
    struct assembler *a = e->a;
    struct ir_value *result = op->results[0];
    struct operand to = emit_integer(e, op->operands[1]), from = emit_integer(e, op->operands[2]);
    struct operand size = emit_size(e, result);
    struct label asked = {0}, sent = {0}, nothing_comes = {0}, end = {0};

    asm_branch(a, VTPU_OP_BLT, from, IMM(0), &asked);

    struct peer sender = meet(e, from, e->plan->counter_slots + counters_size(e->plan));

    tell(a, &sender, SLOT_FIELD(address), emit_address(e, view_of(e, result)->place));
    tell(a, &sender, SLOT_FIELD(size), size);
    tell(a, &sender, SLOT_FIELD(launch_id), LAUNCH_FIELD(a, launch_id));
    tell(a, &sender, SLOT_FIELD(fingerprint), LAUNCH_FIELD(a, fingerprint));
    tell(a, &sender, SLOT_FIELD(ready), sender.flag);
    asm_place(a, &asked);

    int taken = a->taken;

    asm_branch(a, VTPU_OP_BLT, to, IMM(0), &sent);
    send(e, op->operands[0], to, size);
    asm_place(a, &sent);
    a->taken = taken;

    asm_branch(a, VTPU_OP_BLT, from, IMM(0), &nothing_comes);
    await(a, &sender, SLOT_FIELD(arrived));
    expect(a, &sender, SLOT_FIELD(arrived), sender.flag, VTPU_TRAP_OTHER_LAUNCH,
           SLOT_FIELD(launch_id));
    asm_jump(a, &end);
    asm_place(a, &nothing_comes);

    struct view zeros =
        view_dense(e->arena, (struct place){PLACE_VMEM, .offset = ZERO_SLOT}, result->type, 0);

    emit_copy(e, result->type, view_of(e, result), &zeros);
    asm_place(a, &end);
}
