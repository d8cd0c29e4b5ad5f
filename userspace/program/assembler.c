/* SPDX-License-Identifier: MIT */
#include "program/assembler.h"

/* A branch's offset is an immediate. */
#define MOST_WORDS ((size_t)VTPU_ISA_IMM_MAX)

static bool fits(struct operand operand)
{
    return operand.is_register ||
           (operand.value >= VTPU_ISA_IMM_MIN && operand.value <= VTPU_ISA_IMM_MAX);
}

static void emit_constant(struct assembler *a, struct operand to, int64_t value)
{
    ASM(a, CONST, to, IMM(value >> 60), IMM(value >> 30 & VTPU_ISA_IMM_MAX),
        IMM(value & VTPU_ISA_IMM_MAX));
}

void asm_emit(struct assembler *a, enum vtpu_isa_opcode opcode, size_t count,
              const struct operand *operands)
{
    int spare = ASM_REGISTERS;

    for (size_t i = 0; i < count; i++)
        if (!fits(operands[i]))
            emit_constant(a, REG(spare++), operands[i].value);
    if (count > VTPU_ISA_MAX_OPERANDS || spare > VTPU_ISA_REGISTERS)
        arena_fail(a->arena, VTPU_INTERNAL, "an instruction has too many operands");
    if (a->words.count + count >= MOST_WORDS)
        arena_fail(a->arena, VTPU_RESOURCE_EXHAUSTED, "the program has over 4 GiB of code");

    a->words.at = arena_reserve(a->arena, a->words.at, a->words.count, &a->words.capacity,
                                count + 1, sizeof(uint32_t));

    uint32_t *word = a->words.at + a->words.count;

    a->words.count += count + 1;
    *word++ = VTPU_ISA_HEADER(opcode, count);
    spare = ASM_REGISTERS;
    for (size_t i = 0; i < count; i++)
        *word++ = operands[i].is_register ? VTPU_ISA_REG(operands[i].value)
                  : fits(operands[i])     ? VTPU_ISA_IMM(operands[i].value)
                                          : VTPU_ISA_REG(spare++);
}

struct operand asm_register(struct assembler *a)
{
    if (ASM_FIRST_FREE_REGISTER + a->taken >= ASM_REGISTERS)
        arena_fail(a->arena, VTPU_RESOURCE_EXHAUSTED,
                   "an op has more dynamic dimensions than a core has registers for");
    return REG(ASM_FIRST_FREE_REGISTER + a->taken++);
}

void asm_move(struct assembler *a, struct operand to, struct operand from)
{
    if (fits(from))
        ASM(a, ADD, to, from, IMM(0));
    else
        emit_constant(a, to, from.value);
}

struct operand asm_variable(struct assembler *a, struct operand value)
{
    struct operand variable = asm_register(a);

    asm_move(a, variable, value);
    return variable;
}

static bool fold(enum vtpu_isa_opcode opcode, struct operand x, struct operand y,
                 struct operand *out)
{
    bool known = !x.is_register && !y.is_register;
    uint64_t ux = (uint64_t)x.value, uy = (uint64_t)y.value;

    switch (opcode) {
    case VTPU_OP_ADD:
        *out = known ? IMM(ux + uy) : operand_is(x, 0) ? y : x;
        return known || operand_is(x, 0) || operand_is(y, 0);
    case VTPU_OP_SUB:
        *out = known ? IMM(ux - uy) : x;
        return known || operand_is(y, 0);
    case VTPU_OP_MUL:
        *out = known ? IMM(ux * uy) : operand_is(x, 1) || operand_is(y, 0) ? y : x;
        return known || operand_is(x, 0) || operand_is(x, 1) || operand_is(y, 0) ||
               operand_is(y, 1);
    case VTPU_OP_DIV:
        known &= y.value > 0;
        *out = known ? IMM(x.value / y.value) : x;
        return known || operand_is(y, 1);
    case VTPU_OP_REM:
        known &= y.value > 0;
        *out = IMM(known ? x.value % y.value : 0);
        return known || operand_is(y, 1);
    case VTPU_OP_MIN:
    case VTPU_OP_MAX:
        *out = (x.value < y.value) == (opcode == VTPU_OP_MIN) ? x : y;
        return known;
    default:
        return false;
    }
}

struct operand asm_compute(struct assembler *a, enum vtpu_isa_opcode opcode, struct operand x,
                           struct operand y)
{
    struct operand result;

    if (!fold(opcode, x, y, &result)) {
        result = asm_register(a);
        asm_emit(a, opcode, 3, (struct operand[]){result, x, y});
    }
    return result;
}

struct operand asm_add_product(struct assembler *a, struct operand x, struct operand y,
                               struct operand z)
{
    int taken = a->taken;
    struct operand product = asm_mul(a, y, z);

    if (a->taken == taken || operand_is(x, 0))
        return asm_add(a, x, product);
    ASM(a, ADD, product, product, x);
    return product;
}

struct operand asm_load(struct assembler *a, enum vtpu_isa_type type, enum vtpu_isa_space space,
                        struct operand address, int64_t offset)
{
    struct operand value = asm_register(a);

    ASM(a, LOAD, value, IMM(type), IMM(space), address, IMM(offset));
    return value;
}

/* The branches to a label that is not placed yet form a chain, through their offsets. */
void asm_place(struct assembler *a, struct label *label)
{
    for (size_t offset = label->position; offset;) {
        size_t previous = a->words.at[offset];

        a->words.at[offset] = VTPU_ISA_IMM(a->words.count - (offset - 1));
        offset = previous;
    }
    *label = (struct label){true, a->words.count};
}

/* Points the instruction just written, which has so many operands, at the label. */
static void aim(struct assembler *a, size_t operands, struct label *label)
{
    size_t offset = a->words.count - operands;

    if (label->placed) {
        a->words.at[offset] = VTPU_ISA_IMM(label->position - (offset - 1));
    } else {
        a->words.at[offset] = (uint32_t)label->position;
        label->position = offset;
    }
}

void asm_jump(struct assembler *a, struct label *label)
{
    ASM(a, JUMP, IMM(0));
    aim(a, 1, label);
}

void asm_branch(struct assembler *a, enum vtpu_isa_opcode opcode, struct operand x,
                struct operand y, struct label *label)
{
    if (x.is_register || y.is_register) {
        asm_emit(a, opcode, 3, (struct operand[]){IMM(0), x, y});
        aim(a, 3, label);
    } else if (opcode == VTPU_OP_BEQ   ? x.value == y.value
               : opcode == VTPU_OP_BNE ? x.value != y.value
               : opcode == VTPU_OP_BLT ? x.value < y.value
                                       : x.value >= y.value) {
        asm_jump(a, label);
    }
}

static struct operand *put_side(struct operand *next, const struct dma_side *side)
{
    *next++ = IMM(side->space);
    *next++ = side->origin[VTPU_AXIS_BYTES];
    *next++ = IMM(side->tile);
    *next++ = IMM(side->pitch);
    *next++ = side->origin[VTPU_AXIS_ROWS];
    *next++ = side->origin[VTPU_AXIS_COLUMNS];
    return next;
}

void asm_dma(struct assembler *a, enum vtpu_isa_opcode opcode, const struct dma *dma)
{
    struct operand operands[VTPU_ISA_MAX_OPERANDS];
    struct operand *next = operands;

    if (15 + 5 * dma->rank + 3 * dma->index_count > VTPU_ISA_MAX_OPERANDS)
        arena_fail(a->arena, VTPU_INTERNAL, "a DMA has too many index vectors");
    *next++ = IMM(dma->type);
    next = put_side(next, &dma->to);
    next = put_side(next, &dma->from);
    if (opcode != VTPU_OP_DMA)
        *next++ = IMM(dma->rank);
    if (opcode == VTPU_OP_SCATTER)
        *next++ = IMM(dma->combiner);
    for (int d = 0; d < dma->rank; d++) {
        *next++ = dma->sizes[d];
        *next++ = IMM(dma->to.axes[d]);
        *next++ = dma->to.steps[d];
        *next++ = IMM(dma->from.axes[d]);
        *next++ = dma->from.steps[d];
    }
    for (int i = 0; i < dma->index_count; i++) {
        *next++ = dma->indices[i].address;
        *next++ = IMM(dma->indices[i].axis);
        *next++ = dma->indices[i].step;
    }
    asm_emit(a, opcode, (size_t)(next - operands), operands);
}

struct writing {
    struct assembler *a;
    asm_writer *write;
    const void *context;
};

static void run_writer(void *context)
{
    const struct writing *writing = context;

    writing->write(writing->a, writing->context);
}

vtpu_status *asm_write(struct assembler *a, asm_writer *write, const void *context)
{
    a->words.count = 0;
    a->taken = 0;
    return arena_try(a->arena, run_writer, &(struct writing){a, write, context});
}
