/* SPDX-License-Identifier: MIT */
#include "compiler/codegen/emitter.h"

#include <math.h>

enum {
    /* Keeps blocks that are used together out of each other's sets in the host's caches. */
    BLOCK_STAGGER = 5 * 64,
    /* One core waits for the other's last run, so each is a small part of the whole. */
    FEWEST_RUNS = 48,
};

/* Blocks come in whole tiles, so a share that is only a little smaller may change nothing. */
#define LEAST_SHRINKING 0.9

void emit_barrier(struct emitter *e)
{
    if (!e->alone && e->last_crew != CREW_NONE) {
        asm_emit(e->a, VTPU_OP_BARRIER, 0, NULL);
        e->last_crew = CREW_NONE;
    }
}

void emit_crew_begin(struct emitter *e, enum crew crew)
{
    e->crew = e->alone ? CREW_EACH : crew;
    if (e->alone)
        return;
    if (crew != e->last_crew || crew == CREW_SHARED)
        emit_barrier(e);
    e->last_crew = crew;
    e->after_crew = (struct label){0};
    if (crew == CREW_FIRST)
        asm_branch(e->a, VTPU_OP_BNE, REG(VTPU_ISA_R_CORE), IMM(0), &e->after_crew);
}

void emit_crew_end(struct emitter *e)
{
    if (e->crew == CREW_FIRST)
        asm_place(e->a, &e->after_crew);
}

void emit_within_vmem(struct emitter *e, struct ir_op *op,
                      void (*kernel)(struct emitter *e, struct ir_op *op))
{
    const int64_t room = e->in_stripe ? VMEM_STRIPES : VMEM_BLOCKS_SIZE;
    const double bytes_accessed = e->plan->program->bytes_accessed;
    const size_t words = e->a->words.count;
    const int taken = e->a->taken;

    for (e->block_share = 1; e->block_share * VTPU_ISA_MAX_ELEMENTS >= 1;) {
        e->free_vmem = 0;
        kernel(e, op);
        if (e->free_vmem <= room)
            return;
        e->block_share *= fmin((double)room / (double)e->free_vmem, LEAST_SHRINKING);
        e->plan->program->bytes_accessed = bytes_accessed;
        e->a->words.count = words;
        e->a->taken = taken;
    }
    ir_fail(op, VTPU_INTERNAL, "not even its smallest blocks fit VMEM");
}

int64_t emit_take_vmem(struct emitter *e, int64_t size)
{
    int64_t address = e->free_vmem;

    e->free_vmem += align_up(size, ARRAY_ALIGNMENT) + BLOCK_STAGGER;
    return address;
}

int64_t slot_of(struct emitter *e, const struct ir_value *scalar)
{
    return plan_value(e->plan, scalar)->slot;
}

const struct view *view_of(struct emitter *e, struct ir_value *value)
{
    if (is_scalar(value))
        plan_view(e->plan, value);
    return &plan_value(e->plan, value)->view;
}

struct operand emit_integer(struct emitter *e, const struct ir_value *scalar)
{
    int64_t constant;

    if (ir_constant_int(scalar, &constant))
        return IMM(constant);
    return asm_load(e->a, type_of(scalar), VTPU_SPACE_VMEM, IMM(slot_of(e, scalar)), 0);
}

void emit_set_scalar(struct emitter *e, const struct ir_value *scalar, struct operand value)
{
    ASM(e->a, STORE, value, IMM(VTPU_ISA_U64), IMM(VTPU_SPACE_VMEM), IMM(slot_of(e, scalar)),
        IMM(0));
}

struct operand emit_term(struct emitter *e, struct term term)
{
    if (!term.variables)
        return IMM(term.factor);

    struct operand product = emit_integer(e, term.variables->value);
    int taken = e->a->taken;

    for (const struct term_variable *v = term.variables->next; v; v = v->next) {
        struct operand factor = emit_integer(e, v->value);

        ASM(e->a, MUL, product, product, factor);
        e->a->taken = taken;
    }
    if (term.factor != 1)
        ASM(e->a, MUL, product, product, IMM(term.factor));
    return product;
}

struct operand emit_address(struct emitter *e, struct place place)
{
    struct operand base = IMM(0);

    switch (place.kind) {
    case PLACE_VMEM:
        break;
    case PLACE_SCRATCH:
        base = e->scratch;
        break;
    case PLACE_CONSTANTS:
        base = e->constants;
        break;
    case PLACE_STAGING:
        base = LAUNCH_FIELD(e->a, staging);
        break;
    case PLACE_BUFFER:
        base = launch_buffer(e->a, place.buffer);
        break;
    }
    return asm_add(e->a, base, IMM(place.offset));
}

void emit_move_words(struct emitter *e, enum vtpu_isa_space to_space, struct operand to,
                     enum vtpu_isa_space from_space, struct operand from, int64_t size)
{
    _Static_assert(VMEM_BLOCKS_SIZE / 8 <= VTPU_ISA_MAX_ELEMENTS, "one instruction is enough");
    asm_dma(e->a, VTPU_OP_DMA,
            &(struct dma){
                .type = VTPU_ISA_U64,
                .rank = 1,
                .sizes = {IMM(size / 8)},
                .to = {to_space, {to}, .steps = {IMM(8)}},
                .from = {from_space, {from}, .steps = {IMM(8)}},
            });
}

/* A core claims a run of turns, so that it seldom contends, and goes through memory in order. */
static void claim_turn(struct assembler *a, struct loop *loop, struct operand count)
{
    struct operand run = asm_max(a, asm_div(a, count, IMM(FEWEST_RUNS)), IMM(1));

    if (operand_is(run, 1)) {
        loop->index = asm_register(a);
        asm_place(a, &loop->top);
        ASM(a, CLAIM, loop->index);
        return;
    }

    struct operand run_end = asm_variable(a, IMM(0));
    struct label claimed = {0};

    loop->index = asm_variable(a, IMM(0));
    asm_place(a, &loop->top);
    ASM(a, ADD, loop->index, loop->index, IMM(1));
    asm_branch(a, VTPU_OP_BLT, loop->index, run_end, &claimed);
    ASM(a, CLAIM, loop->index);
    ASM(a, MUL, loop->index, loop->index, run);
    ASM(a, ADD, run_end, loop->index, run);
    asm_place(a, &claimed);
}

struct loop emit_loop_begin(struct emitter *e, struct operand count, bool outermost)
{
    bool claims = outermost && e->crew == CREW_SHARED;
    struct loop loop = {.is_loop = claims || !operand_is(count, 1), .taken = e->a->taken};

    if (!loop.is_loop)
        return loop;
    if (claims) {
        claim_turn(e->a, &loop, count);
    } else {
        loop.index = asm_variable(e->a, IMM(-1));
        asm_place(e->a, &loop.top);
        ASM(e->a, ADD, loop.index, loop.index, IMM(1));
    }
    asm_branch(e->a, VTPU_OP_BGE, loop.index, count, &loop.end);
    return loop;
}

void emit_loop_end(struct emitter *e, struct loop *loop)
{
    if (loop->is_loop) {
        asm_jump(e->a, &loop->top);
        asm_place(e->a, &loop->end);
    }
    e->a->taken = loop->taken;
}
