/* SPDX-License-Identifier: MIT */
#include "compiler/codegen/vector.h"

static const enum vtpu_isa_vector_op vector_ops[IR_OPCODE_COUNT] = {
    [IR_ADD] = VTPU_VOP_ADD,
    [IR_MULTIPLY] = VTPU_VOP_MUL,
    [IR_MAXIMUM] = VTPU_VOP_MAX,
    [IR_MINIMUM] = VTPU_VOP_MIN,
    [IR_SUBTRACT] = VTPU_VOP_SUB,
    [IR_DIVIDE] = VTPU_VOP_DIV,
    [IR_REMAINDER] = VTPU_VOP_REM,
    [IR_POWER] = VTPU_VOP_POW,
    [IR_ATAN2] = VTPU_VOP_ATAN2,
    [IR_AND] = VTPU_VOP_AND,
    [IR_OR] = VTPU_VOP_OR,
    [IR_XOR] = VTPU_VOP_XOR,
    [IR_NOT] = VTPU_VOP_NOT,
    [IR_SHIFT_LEFT] = VTPU_VOP_SHL,
    [IR_SHIFT_RIGHT_ARITHMETIC] = VTPU_VOP_SAR,
    [IR_SHIFT_RIGHT_LOGICAL] = VTPU_VOP_SHR,
    [IR_POPCNT] = VTPU_VOP_POPCNT,
    [IR_COUNT_LEADING_ZEROS] = VTPU_VOP_CLZ,
    [IR_NEGATE] = VTPU_VOP_NEG,
    [IR_ABS] = VTPU_VOP_ABS,
    [IR_SIGN] = VTPU_VOP_SIGN,
    [IR_FLOOR] = VTPU_VOP_FLOOR,
    [IR_CEIL] = VTPU_VOP_CEIL,
    [IR_ROUND_NEAREST_AFZ] = VTPU_VOP_ROUND,
    [IR_ROUND_NEAREST_EVEN] = VTPU_VOP_ROUND_EVEN,
    [IR_SQRT] = VTPU_VOP_SQRT,
    [IR_RSQRT] = VTPU_VOP_RSQRT,
    [IR_CBRT] = VTPU_VOP_CBRT,
    [IR_EXPONENTIAL] = VTPU_VOP_EXP,
    [IR_EXPONENTIAL_MINUS_ONE] = VTPU_VOP_EXPM1,
    [IR_LOG] = VTPU_VOP_LOG,
    [IR_LOG_PLUS_ONE] = VTPU_VOP_LOG1P,
    [IR_LOGISTIC] = VTPU_VOP_LOGISTIC,
    [IR_SINE] = VTPU_VOP_SIN,
    [IR_COSINE] = VTPU_VOP_COS,
    [IR_TAN] = VTPU_VOP_TAN,
    [IR_TANH] = VTPU_VOP_TANH,
    [IR_IS_FINITE] = VTPU_VOP_IS_FINITE,
    [IR_SELECT] = VTPU_VOP_SELECT,
    [IR_ERF] = VTPU_VOP_ERF,
    [IR_ERFC] = VTPU_VOP_ERFC,
};

enum vtpu_isa_vector_op vector_combiner(enum ir_opcode code)
{
    return code != IR_OPCODE_COUNT && ir_opcode_is(code, IR_FLAG_COMMUTATIVE) ? vector_ops[code]
                                                                              : 0;
}

bool vector_op_swaps(const struct ir_op *op)
{
    return op->code == IR_COMPARE && (ir_int(op, IR_ATTR_COMPARISON_DIRECTION) == IR_GE ||
                                      ir_int(op, IR_ATTR_COMPARISON_DIRECTION) == IR_GT);
}

enum vtpu_isa_vector_op vector_op_of(const struct ir_op *op)
{
    static const enum vtpu_isa_vector_op comparisons[] = {
        [IR_EQ] = VTPU_VOP_EQ, [IR_NE] = VTPU_VOP_NE, [IR_GE] = VTPU_VOP_LE,
        [IR_GT] = VTPU_VOP_LT, [IR_LE] = VTPU_VOP_LE, [IR_LT] = VTPU_VOP_LT,
    };

    if (op->code == IR_COMPARE)
        return comparisons[ir_int(op, IR_ATTR_COMPARISON_DIRECTION)];
    if (!vector_ops[op->code])
        ir_fail(op, VTPU_INTERNAL, "the vector unit has no instruction for this op");
    return vector_ops[op->code];
}

struct kir_window block_window(enum vtpu_isa_type type, struct extent extent, struct block block)
{
    struct kir_window window =
        kir_rows(type, block.address, extent.rows, extent.columns, block.stride);

    window.dims[1].step.constant *= block.step;
    return window;
}

void emit_vector(struct emitter *e, enum vtpu_isa_vector_op op, enum vtpu_isa_type type,
                 struct extent extent, struct block to, int count, const struct block *from)
{
    struct kir_window target = kir_rows(kir_vector_op(op)->gives_pred ? VTPU_ISA_PRED : type,
                                        to.address, extent.rows, extent.columns, to.stride);
    struct kir_window sources[3];
    struct kir_item items[3 + 3] = {KIR_NUMBER(op), {&target}, KIR_NUMBER(count)};

    for (int i = 0; i < count; i++) {
        sources[i] =
            block_window(op == VTPU_VOP_SELECT && i == 0 ? VTPU_ISA_PRED : type, extent, from[i]);
        items[3 + i].window = &sources[i];
    }
    kir_emit(e->k, KIR_VECTOR, 3 + (size_t)count, items);
}

void emit_convert(struct emitter *e, struct extent extent, enum vtpu_isa_type to_type,
                  struct block to, enum vtpu_isa_type from_type, struct block from)
{
    if (to_type == from_type) {
        emit_vector(e, VTPU_VOP_COPY, to_type, extent, to, 1, &from);
        return;
    }

    struct kir_window target =
        kir_rows(to_type, to.address, extent.rows, extent.columns, to.stride);
    struct kir_window source = block_window(from_type, extent, from);

    KIR_EMIT(e->k, VECTOR_CONVERT, {&target}, {&source});
}
