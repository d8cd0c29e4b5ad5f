/* SPDX-License-Identifier: MIT */
/* Only integers are computed here. Floats were folded as tensors, by the chip's own rules. */
#include "compiler/kernel/fold.h"

bool kir_fits_type(struct kir_value value, enum vtpu_isa_type type)
{
    if (!value.def)
        return kir_extend(type, value.constant) == value.constant;
    if (value.def->type == type)
        return true;

    const struct kir_type_info *from = kir_type(value.def->type), *to = kir_type(type);

    if (!(from->class & VTPU_CLASS_BITS) || !(to->class & VTPU_CLASS_INTEGER))
        return false;
    return to->bytes == 8 || from->class == VTPU_CLASS_PRED ||
           (to->bytes > from->bytes &&
            (from->class == VTPU_CLASS_UNSIGNED || to->class == VTPU_CLASS_SIGNED));
}

bool kir_fold_convert(enum kir_opcode code, enum vtpu_isa_type to_type, enum vtpu_isa_type type,
                      struct kir_value value, struct kir_value *out_result)
{
    *out_result = value;
    if (to_type == type)
        return true;
    if ((!kir_is_integer(to_type) || !kir_is_integer(type)) && (code != KIR_BITCAST || value.def))
        return false;
    if (value.def)
        return kir_fits_type(value, to_type);
    out_result->constant =
        to_type == VTPU_ISA_PRED ? value.constant != 0 : kir_extend(to_type, value.constant);
    return true;
}

/* Of a type whose values compare and divide as s64. */
static bool fold_constants(enum vtpu_isa_vector_op op, int64_t x, int64_t y, int64_t *out)
{
    switch (op) {
    case VTPU_VOP_ADD:
        __builtin_add_overflow(x, y, out);
        return true;
    case VTPU_VOP_SUB:
        __builtin_sub_overflow(x, y, out);
        return true;
    case VTPU_VOP_MUL:
        __builtin_mul_overflow(x, y, out);
        return true;
    case VTPU_VOP_DIV:
    case VTPU_VOP_REM:
        *out = y <= 0 ? 0 : op == VTPU_VOP_DIV ? x / y : x % y;
        return y > 0;
    case VTPU_VOP_MIN:
    case VTPU_VOP_MAX:
        *out = (x < y) == (op == VTPU_VOP_MIN) ? x : y;
        return true;
    case VTPU_VOP_AND:
        *out = x & y;
        return true;
    case VTPU_VOP_SHR:
        *out = (int64_t)((uint64_t)x >> (y & 63));
        return x >= 0 && y >= 0 && y < 64;
    case VTPU_VOP_EQ:
    case VTPU_VOP_NE:
        *out = (x == y) == (op == VTPU_VOP_EQ);
        return true;
    case VTPU_VOP_LT:
    case VTPU_VOP_LE:
        *out = x < y || (x == y && op == VTPU_VOP_LE);
        return true;
    default:
        return false;
    }
}

static bool fold_identity(enum vtpu_isa_vector_op op, struct kir_value x, struct kir_value y,
                          struct kir_value *out)
{
    switch (op) {
    case VTPU_VOP_ADD:
        *out = kir_is(x, 0) ? y : x;
        return kir_is(x, 0) || kir_is(y, 0);
    case VTPU_VOP_SUB:
    case VTPU_VOP_SHL:
    case VTPU_VOP_SHR:
        *out = x;
        return kir_is(y, 0);
    case VTPU_VOP_MUL:
        *out = kir_is(x, 1) || kir_is(y, 0) ? y : x;
        return kir_is(x, 0) || kir_is(x, 1) || kir_is(y, 0) || kir_is(y, 1);
    case VTPU_VOP_DIV:
        *out = x;
        return kir_is(y, 1);
    case VTPU_VOP_REM:
        *out = KIR_INT(0);
        return kir_is(y, 1);
    case VTPU_VOP_AND:
        *out = KIR_INT(0);
        return kir_is(x, 0) || kir_is(y, 0);
    default:
        return false;
    }
}

bool kir_fold_compute(enum vtpu_isa_vector_op op, enum vtpu_isa_type type,
                      const struct kir_value *sources, struct kir_value *out_result)
{
    const struct kir_vector_op_info *info = kir_vector_op(op);
    int64_t constant;

    if (op == VTPU_VOP_COPY || (op == VTPU_VOP_SELECT && !sources[0].def)) {
        *out_result = sources[op == VTPU_VOP_COPY ? 0 : sources[0].constant ? 1 : 2];
        return true;
    }
    if (info->sources != 2 || !(kir_type(type)->class & VTPU_CLASS_INTEGER))
        return false;
    if (sources[0].def || sources[1].def || type == VTPU_ISA_U64 ||
        !fold_constants(op, sources[0].constant, sources[1].constant, &constant))
        return fold_identity(op, sources[0], sources[1], out_result);
    *out_result = KIR_INT(info->gives_pred ? constant : kir_extend(type, constant));
    return true;
}
