/* SPDX-License-Identifier: MIT */
/*
 * Writes the instructions of a program whose defs all have their places. Spilled scalars, wide
 * constants and sums of a base and an offset pass through temporaries: the registers that the
 * allocator leaves alone, which hold nothing from one op to the next.
 */
#include <stdlib.h>

#include "compiler/kernel/chain.h"
#include "compiler/kernel/forms.h"
#include "compiler/kernel/passes.h"
#include "program/launch.h"

struct encoder {
    struct assembler a;
    struct kir_code code;
    int temporaries;
    struct label *loop_end; /* of the innermost `loop` */
    struct operand operands[VTPU_ISA_MAX_OPERANDS];
    size_t operand_count;
};

static void encode_ops(struct encoder *e, struct kir_op *first, const struct kir_op *end);

/* ---- Values ---- */

static struct operand temporary(struct encoder *e)
{
    if (ASM_REGISTERS + e->temporaries == VTPU_ISA_REGISTERS)
        arena_fail(e->a.arena, VTPU_RESOURCE_EXHAUSTED,
                   "an op has more run-time operands than a core has registers for");
    return REG(ASM_REGISTERS + e->temporaries++);
}

static bool is_spilled(const struct kir_def *def)
{
    return def->type && def->placed == KIR_IN_VMEM;
}

static void move_to_register(struct encoder *e, struct operand to, struct kir_value value)
{
    if (value.def && is_spilled(value.def))
        ASM(&e->a, LOAD, to, IMM(VTPU_ISA_U64), IMM(VTPU_SPACE_VMEM), IMM(value.def->place),
            IMM(0));
    else
        asm_move(&e->a, to, value.def ? REG(value.def->place) : IMM(value.constant));
}

static struct operand source(struct encoder *e, struct kir_value value)
{
    if (value.def && !is_spilled(value.def))
        return kir_is_buffer(value) ? IMM(value.def->place) : REG(value.def->place);
    if (!value.def && !kir_is_wide(value.constant))
        return IMM(value.constant);

    struct operand held = temporary(e);

    move_to_register(e, held, value);
    return held;
}

/* The register to compute a def in. keep() must follow. */
static struct operand target(struct encoder *e, const struct kir_def *def)
{
    return is_spilled(def) ? temporary(e) : REG(def->place);
}

static void keep(struct encoder *e, const struct kir_def *def, struct operand value)
{
    if (is_spilled(def))
        ASM(&e->a, STORE, value, IMM(VTPU_ISA_U64), IMM(VTPU_SPACE_VMEM), IMM(def->place), IMM(0));
}

/* ---- Moves ---- */

struct move {
    int64_t place; /* first, so that a move can be compared with a key */
    const struct kir_def *to;
    struct kir_value from;
    struct move *overwriter; /* of its source */
    int readers;             /* of its destination, that have yet to be made; -1 once it is */
};

static int64_t place_key(const struct kir_def *def)
{
    return (int64_t)def->place * 2 + is_spilled(def);
}

static int by_place(const void *x, const void *y)
{
    int64_t a = *(const int64_t *)x, b = *(const int64_t *)y;

    return (a > b) - (a < b);
}

static void move(struct encoder *e, const struct kir_def *to, struct kir_value from)
{
    int temporaries = e->temporaries;

    if (is_spilled(to))
        keep(e, to, source(e, from));
    else
        move_to_register(e, REG(to->place), from);
    e->temporaries = temporaries;
}

static void move_in_cycle(struct encoder *e, struct move *first)
{
    struct kir_def saved = {VTPU_ISA_S64, .placed = KIR_IN_REGISTER,
                            .place = (int32_t)temporary(e).value};

    move(e, &saved, kir_value_of((struct kir_def *)first->to));
    for (struct move *m = first; m->readers > 0; m = m->overwriter) {
        move(e, m->to, m->overwriter == first ? kir_value_of(&saved) : m->from);
        m->readers = -1;
    }
    e->temporaries--;
}

/* Moves all at once, so that none overwrites what another has yet to read. */
static void move_all(struct encoder *e, int total, const struct kir_def *to,
                     const struct kir_value *from)
{
    struct move *moves = ARENA_NEW(e->a.arena, struct move, total);
    size_t count = 0;

    e->temporaries = 0;
    for (int i = 0; i < total; i++)
        if (!from[i].def || place_key(from[i].def) != place_key(&to[i]))
            moves[count++] = (struct move){place_key(&to[i]), &to[i], from[i]};
    qsort(moves, count, sizeof(*moves), by_place);
    for (struct move *m = moves; m < moves + count; m++) {
        int64_t key = m->from.def ? place_key(m->from.def) : -1;

        m->overwriter = bsearch(&key, moves, count, sizeof(*moves), by_place);
        if (m->overwriter)
            m->overwriter->readers++;
    }
    for (size_t i = 0; i < count; i++) {
        for (struct move *m = &moves[i]; m && m->readers == 0; m = m->overwriter) {
            move(e, m->to, m->from);
            m->readers = -1;
            if (m->overwriter)
                m->overwriter->readers--;
        }
    }
    for (struct move *m = moves; m < moves + count; m++)
        if (m->readers > 0)
            move_in_cycle(e, m);
}

/* ---- Loops and branches ---- */

static void branch(struct encoder *e, enum kir_condition condition, struct kir_value a,
                   struct kir_value b, struct label *label)
{
    static const enum vtpu_isa_opcode opcodes[] = {[KIR_EQ] = VTPU_OP_BEQ,
                                                   [KIR_NE] = VTPU_OP_BNE,
                                                   [KIR_LT] = VTPU_OP_BLT,
                                                   [KIR_GE] = VTPU_OP_BGE};

    e->temporaries = 0;

    struct operand x = source(e, a);

    asm_branch(&e->a, opcodes[condition], x, source(e, b), label);
}

/* The ops from `first` to the end of one of `op`'s regions, and the moves of its yield. */
static void encode_rest(struct encoder *e, const struct kir_op *op, int region,
                        struct kir_op *first)
{
    const struct kir_op *yield = kir_yield_of(&op->regions[region]);

    encode_ops(e, first, yield);
    if (yield)
        move_all(e, yield->operand_count, op->results + kir_first_yielded(op), yield->operands);
}

static void encode_if(struct encoder *e, const struct kir_op *op)
{
    struct label otherwise = {0}, end = {0};
    int first = !op->regions[0].first; /* an empty region goes last, and so needs no jump */

    branch(e, op->variant ^ !first, op->operands[0], op->operands[1], &otherwise);
    encode_rest(e, op, first, op->regions[first].first);
    if (op->regions[!first].first)
        asm_jump(&e->a, &end);
    asm_place(&e->a, &otherwise);
    encode_rest(e, op, !first, op->regions[!first].first);
    asm_place(&e->a, &end);
}

static void encode_for(struct encoder *e, const struct kir_op *op)
{
    struct kir_value index = kir_value_of(op->results), turns = op->operands[0];
    struct label top = {0}, end = {0};

    move_all(e, op->result_count - 1, op->results + 1, op->operands + 1);
    branch(e, KIR_GE, KIR_INT(0), turns, &end);
    move(e, index.def, KIR_INT(0));
    asm_place(&e->a, &top);
    encode_rest(e, op, 0, op->regions->first);
    e->temporaries = 0;

    struct operand next = source(e, index);

    ASM(&e->a, ADD, next, next, IMM(1));
    keep(e, index.def, next);
    branch(e, KIR_LT, index, turns, &top);
    asm_place(&e->a, &end);
}

static void encode_claim(struct encoder *e, const struct kir_op *op)
{
    struct operand index = target(e, op->results);
    struct label top = {0}, end = {0};

    asm_place(&e->a, &top);
    ASM(&e->a, CLAIM, index);
    keep(e, op->results, index);
    branch(e, KIR_GE, kir_value_of(op->results), op->operands[0], &end);
    encode_rest(e, op, 0, op->regions->first);
    asm_jump(&e->a, &top);
    asm_place(&e->a, &end);
}

static bool is_only_scalar(const struct kir_op *op)
{
    for (int r = 0; op->code == KIR_IF && r < op->region_count; r++)
        KIR_FOR_EACH_OP (inner, &op->regions[r])
            if (!kir_is_pure(inner) && inner->code != KIR_YIELD)
                return false;
    return kir_is_pure(op) || op->code == KIR_LOAD || op->code == KIR_WHILE || op->code == KIR_IF;
}

/* A loop that starts with its tests is rotated: those go last, so a turn needs no jump. */
static void encode_loop(struct encoder *e, const struct kir_op *op)
{
    struct kir_op *first = op->regions->first, *test = NULL;
    struct label top = {0}, entry = {0}, end = {0}, *outer_end = e->loop_end;

    for (struct kir_op *next = first; next && is_only_scalar(next); next = next->next)
        test = next->code == KIR_WHILE ? next : test;
    e->loop_end = &end;
    move_all(e, op->result_count, op->results, op->operands);
    if (test) {
        asm_jump(&e->a, &entry);
        asm_place(&e->a, &top);
        encode_rest(e, op, 0, test->next);
        asm_place(&e->a, &entry);
        encode_ops(e, first, test);
        branch(e, test->variant, test->operands[0], test->operands[1], &top);
    } else {
        asm_place(&e->a, &top);
        encode_rest(e, op, 0, first);
        asm_jump(&e->a, &top);
    }
    asm_place(&e->a, &end);
    e->loop_end = outer_end;
}

/* ---- Instructions ---- */

static void put(struct encoder *e, struct operand operand)
{
    if (e->operand_count == VTPU_ISA_MAX_OPERANDS)
        arena_fail(e->a.arena, VTPU_INTERNAL, "an instruction has too many operands");
    e->operands[e->operand_count++] = operand;
}

static struct operand address(struct encoder *e, struct kir_value base, struct kir_value offset)
{
    if (kir_is_buffer(base))
        base = KIR_INT(base.def->place);
    if (!base.def && !offset.def)
        return source(e, KIR_INT((uint64_t)base.constant + (uint64_t)offset.constant));
    if (kir_is(base, 0) || kir_is(offset, 0))
        return source(e, base.def ? base : offset);

    struct operand x = source(e, base), y = source(e, offset), sum = temporary(e);

    ASM(&e->a, ADD, sum, x, y);
    return sum;
}

static void put_side(struct encoder *e, const struct kir_value *operands)
{
    struct kir_window w;

    kir_window_unpack(operands, &w);
    put(e, IMM(kir_is_buffer(w.at.base) ? VTPU_SPACE_VMEM
               : w.uncached             ? VTPU_SPACE_UNCACHED
                                        : VTPU_SPACE_MEMORY));
    put(e, address(e, w.at.base, w.at.offset));
    put(e, IMM(w.tile));
    put(e, source(e, w.pitch));
    put(e, source(e, w.row));
    put(e, source(e, w.column));
}

static void put_fields(struct encoder *e, const struct kir_op *op, const struct kir_cursor *cursor,
                       const struct kir_field *field, int count, int dim);

/* `each` heads the fields to put for each dimension of a window, or each tuple of a list. */
static void put_each(struct encoder *e, const struct kir_op *op, const struct kir_cursor *cursor,
                     const struct kir_field *each)
{
    const struct kir_parameter *over = &cursor->form->parameters[each->parameter];
    struct kir_field rank = {KIR_FIELD_RANK, each->parameter};
    struct kir_cursor tuples;

    if (kir_takes_window(over)) {
        for (int d = 0; d < kir_cursor_field(cursor, rank, 0).constant; d++)
            put_fields(e, op, cursor, each + 1, each->number, d);
        return;
    }
    for (kir_cursor_start(&tuples, op->code, op->operands); tuples.parameter;
         kir_cursor_next(&tuples))
        if (tuples.parameter == over + over->members)
            put_fields(e, op, &tuples, each + 1, each->number, 0);
}

static void put_fields(struct encoder *e, const struct kir_op *op, const struct kir_cursor *cursor,
                       const struct kir_field *field, int count, int dim)
{
    for (const struct kir_field *end = field + count; field < end; field++) {
        const struct kir_value *operands = cursor->latest[field->parameter];

        if (field->kind == KIR_FIELD_RESULT) {
            put(e, target(e, op->results));
        } else if (field->kind == KIR_FIELD_ADDRESS) {
            put(e, address(e, operands[KIR_AT_BASE], operands[KIR_AT_OFFSET]));
        } else if (field->kind == KIR_FIELD_SIDE) {
            put_side(e, operands);
        } else if (field->kind == KIR_FIELD_EACH) {
            put_each(e, op, cursor, field);
            field += field->number;
        } else {
            put(e, source(e, kir_cursor_field(cursor, *field, dim)));
        }
    }
}

/* An instruction's destination is its first operand. */
static void finish(struct encoder *e, const struct kir_op *op, enum vtpu_isa_opcode opcode)
{
    asm_emit(&e->a, opcode, e->operand_count, e->operands);
    if (op->result_count)
        keep(e, op->results, e->operands[0]);
}

static void encode_listed(struct encoder *e, const struct kir_op *op)
{
    const struct kir_form *form = kir_form(op->code);
    struct kir_cursor cursor;

    for (kir_cursor_start(&cursor, op->code, op->operands); cursor.parameter;)
        kir_cursor_next(&cursor);
    put_fields(e, op, &cursor, form->fields, form->field_count, 0);
    finish(e, op, form->instruction);
}

static void encode_chain(struct encoder *e, const struct kir_op *op)
{
    struct kir_chain_operands operands;
    const char *problem = kir_chain_operands(op, &operands);

    if (problem)
        arena_fail(e->a.arena, VTPU_INTERNAL, "a chain cannot be encoded: %s", problem);
    for (int i = 0; i < operands.count; i++)
        put(e, address(e, operands.at[i].base, operands.at[i].offset));
    finish(e, op, VTPU_OP_CHAIN);
}

/* The instruction for address arithmetic that gives the same result, or 0. */
static enum vtpu_isa_opcode plain_instruction(const struct kir_op *op)
{
    static const unsigned char opcodes[] = {
        [VTPU_VOP_ADD] = VTPU_OP_ADD, [VTPU_VOP_SUB] = VTPU_OP_SUB, [VTPU_VOP_MUL] = VTPU_OP_MUL,
        [VTPU_VOP_DIV] = VTPU_OP_DIV, [VTPU_VOP_REM] = VTPU_OP_REM, [VTPU_VOP_MIN] = VTPU_OP_MIN,
        [VTPU_VOP_MAX] = VTPU_OP_MAX, [VTPU_VOP_AND] = VTPU_OP_AND, [VTPU_VOP_OR] = VTPU_OP_OR,
        [VTPU_VOP_XOR] = VTPU_OP_XOR, [VTPU_VOP_SHL] = VTPU_OP_SHL, [VTPU_VOP_SHR] = VTPU_OP_SHR,
    };
    bool shifts = op->variant == VTPU_VOP_SHL || op->variant == VTPU_VOP_SHR;

    if (op->type != VTPU_ISA_S64 || (size_t)op->variant >= sizeof(opcodes) ||
        (shifts && (op->operands[1].def || (uint64_t)op->operands[1].constant >= 64)))
        return 0;
    return opcodes[op->variant];
}

/* A type that a register holds in the same way, and whose copy keeps every NaN's bits. */
static enum vtpu_isa_type as_integer(enum vtpu_isa_type type)
{
    static const unsigned char by_bytes[] = {
        [1] = VTPU_ISA_U8, [2] = VTPU_ISA_U16, [4] = VTPU_ISA_U32, [8] = VTPU_ISA_U64};

    return kir_is_integer(type) ? type : by_bytes[kir_type(type)->bytes];
}

static void encode_scalar(struct encoder *e, const struct kir_op *op)
{
    enum vtpu_isa_opcode opcode = op->code == KIR_COMPUTE ? plain_instruction(op) : 0;

    put(e, target(e, op->results));
    if (op->code == KIR_CONVERT) {
        opcode = VTPU_OP_CAST;
        put(e, IMM(op->results->type));
        put(e, IMM(op->type));
    } else if (!opcode) {
        opcode = VTPU_OP_SCALAR;
        put(e, IMM(op->code == KIR_BITCAST ? VTPU_VOP_COPY : op->variant));
        put(e, IMM(op->code == KIR_BITCAST ? as_integer(op->results->type) : op->type));
    }
    for (int i = 0; i < op->operand_count; i++)
        put(e, source(e, op->operands[i]));
    finish(e, op, opcode);
}

static void encode_ops(struct encoder *e, struct kir_op *first, const struct kir_op *end)
{
    for (const struct kir_op *op = first; op != end; op = op->next) {
        e->temporaries = 0;
        e->operand_count = 0;
        switch (op->code) {
        case KIR_COMPUTE:
        case KIR_CONVERT:
        case KIR_BITCAST:
            encode_scalar(e, op);
            break;
        case KIR_CONSTANT:
            move(e, op->results, op->operands[0]);
            break;
        case KIR_BUFFER:
            break;
        case KIR_IF:
            encode_if(e, op);
            break;
        case KIR_FOR:
            encode_for(e, op);
            break;
        case KIR_CLAIM:
            encode_claim(e, op);
            break;
        case KIR_LOOP:
            encode_loop(e, op);
            break;
        case KIR_WHILE:
            branch(e, op->variant ^ 1, op->operands[0], op->operands[1], e->loop_end);
            break;
        case KIR_CHAIN:
            encode_chain(e, op);
            break;
        case KIR_STEP:
        case KIR_END_STEP:
            LIST_PUSH(e->a.arena, &e->code.marks,
                      (struct kir_step_mark){op->operands[0].constant, op->code == KIR_END_STEP,
                                             e->a.words.count});
            break;
        default:
            encode_listed(e, op);
        }
    }
}

struct kir_code kir_encode(struct kir_program *program)
{
    struct encoder e = {{program->arena}};

    launch_emit_start(&e.a);
    encode_ops(&e, program->body.first, NULL);
    launch_emit_end(&e.a);
    e.code.words = e.a.words.at;
    e.code.word_count = e.a.words.count;
    return e.code;
}
