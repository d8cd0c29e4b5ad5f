/* SPDX-License-Identifier: MIT */
/* The scalar unit's ops on preds and integers, as stencils. Most compute in 64 bits. */
#include "chip/units/native/translator.h"

static int signed_type(int type)
{
    return VTPU_ISA_S8 + __builtin_ctz(unit_type_width(type));
}

static int unsigned_type(int type)
{
    return VTPU_ISA_U8 + __builtin_ctz(unit_type_width(type));
}

enum condition translate_comparison(struct translator *t, enum condition condition, int type,
                                    uint32_t first, uint32_t second)
{
    static const enum condition mirrored[] = {
        [IF_EQUAL] = IF_EQUAL,          [IF_UNEQUAL] = IF_UNEQUAL,
        [IF_LESS] = IF_GREATER,         [IF_NOT_LESS] = IF_NOT_GREATER,
        [IF_NOT_GREATER] = IF_NOT_LESS, [IF_GREATER] = IF_LESS,
        [IF_BELOW] = IF_ABOVE,          [IF_NOT_BELOW] = IF_NOT_ABOVE,
        [IF_NOT_ABOVE] = IF_NOT_BELOW,  [IF_ABOVE] = IF_BELOW,
    };
    const bool is_32 = unit_type_width(type) == 4;
    int (*const fetch)(struct translator *, uint32_t, int) = is_32 ? banks_element : banks_extended;
    int a;

    if (!VTPU_ISA_IS_REG(first) && VTPU_ISA_IS_REG(second))
        return translate_comparison(t, mirrored[condition], type, second, first);
    a = fetch(t, first, type);
    if (VTPU_ISA_IS_REG(second))
        emit(t, is_32 ? &stencil_compare_32 : &stencil_compare, a, fetch(t, second, type));
    else
        emit_number(t, is_32 ? &stencil_compare_32_number : &stencil_compare_number, a,
                    (uint32_t)unit_extend(type, VTPU_ISA_IMM_VALUE(second)));
    return condition;
}

static void compare(struct translator *t, const struct operation *o)
{
    const bool is_signed = unit_type_class(o->type) == VTPU_CLASS_SIGNED;
    const enum condition condition = o->op == VTPU_VOP_EQ   ? IF_EQUAL
                                     : o->op == VTPU_VOP_NE ? IF_UNEQUAL
                                     : o->op == VTPU_VOP_LT ? (is_signed ? IF_LESS : IF_BELOW)
                                     : is_signed            ? IF_NOT_GREATER
                                                            : IF_NOT_ABOVE;
    const int d = banks_take(t, BANK_INTEGER);

    emit(t, &stencil_set_if, d,
         translate_comparison(t, condition, o->type, o->sources[0], o->sources[1]));
    banks_give_extended(t, o->d, d, VTPU_ISA_PRED);
}

/* Gives the host register that holds a `op` number. The op is one that wrap() takes. */
static int wrap_number(struct translator *t, const struct operation *o, int a, int32_t number)
{
    const bool is_product = o->op == VTPU_VOP_MUL;
    int d;

    if (is_product && number > 0 && (number & (number - 1)) == 0) {
        d = banks_writable(t, BANK_INTEGER, a, o->d);
        emit(t, &stencil_shl_by, d, __builtin_ctz(number));
    } else if (is_product || o->op == VTPU_VOP_ADD || o->op == VTPU_VOP_SUB) {
        d = banks_may_write(t, BANK_INTEGER, a, o->d) ? a : banks_take(t, BANK_INTEGER);
        stencil_fill_number(&t->buffer,
                            emit(t, is_product ? &stencil_mul_number : &stencil_add_number, d, a),
                            o->op == VTPU_VOP_SUB ? -number : number);
    } else {
        d = banks_writable(t, BANK_INTEGER, a, o->d);
        emit_number(t,
                    o->op == VTPU_VOP_AND  ? &stencil_and_number
                    : o->op == VTPU_VOP_OR ? &stencil_or_number
                                           : &stencil_xor_number,
                    d, number);
    }
    return d;
}

/* For an op whose result's low bytes depend only on those of its sources. */
static void wrap(struct translator *t, const struct operation *o,
                 const struct stencil_family *family)
{
    const bool swaps = o->op != VTPU_VOP_SUB &&
                       (!VTPU_ISA_IS_REG(o->sources[0]) || o->sources[1] == VTPU_ISA_REG(o->d));
    const uint32_t second = o->sources[!swaps];
    const int a = banks_element(t, o->sources[swaps], o->type);
    int d;

    if (VTPU_ISA_IS_REG(second)) {
        const int b = banks_element(t, second, o->type);

        d = banks_writable(t, BANK_INTEGER, a, o->d);
        emit(t, family, d, b);
    } else {
        d = wrap_number(t, o, a, VTPU_ISA_IMM_VALUE(second));
    }
    banks_give_element(t, o->d, d, o->type);
}

static void on_extended(struct translator *t, const struct operation *o,
                        const struct stencil_family *family)
{
    const int a = banks_extended(t, o->sources[0], o->type);
    const int b = banks_extended(t, o->sources[1], o->type);
    const int d = banks_writable(t, BANK_INTEGER, a, o->d);

    emit(t, family, d, b);
    /* Of these results, only the least integer over -1 is out of its type's range. */
    (o->op == VTPU_VOP_DIV ? banks_give_element : banks_give_extended)(t, o->d, d, o->type);
}

/* Gives the host register that holds `a` shifted by a count that is known only when it runs. */
static int shift_by_register(struct translator *t, const struct operation *o, int a)
{
    const int d = banks_duplicate(t, BANK_INTEGER, a);
    int count = banks_extended(t, o->sources[1], unsigned_type(o->type));

    if (!o->is_modulo_64) {
        const int bits = 8 * unit_type_width(o->type);
        const int limit = banks_constant(t, o->op == VTPU_VOP_SAR ? bits - 1 : 0);

        if (o->op == VTPU_VOP_SAR) {
            emit(t, &stencil_min_unsigned, limit, count);
            count = limit;
        } else {
            emit_number(t, &stencil_compare_number, count, bits);
            emit(t, &stencil_pick_unless_below, d, limit);
        }
    }
    emit(t,
         o->op == VTPU_VOP_SHL   ? &stencil_shl
         : o->op == VTPU_VOP_SAR ? &stencil_sar
                                 : &stencil_shr,
         d, count);
    return d;
}

static void shift(struct translator *t, const struct operation *o)
{
    const bool is_arithmetic = o->op == VTPU_VOP_SAR, is_left = o->op == VTPU_VOP_SHL;
    const int read_as = is_arithmetic ? signed_type(o->type) : unsigned_type(o->type);
    const uint64_t count = unit_extend(unsigned_type(o->type), VTPU_ISA_IMM_VALUE(o->sources[1]));
    int d = (is_left ? banks_element : banks_extended)(t, o->sources[0], read_as);

    if (VTPU_ISA_IS_REG(o->sources[1]) || count >= 8 * (uint64_t)unit_type_width(o->type)) {
        d = shift_by_register(t, o, d);
    } else {
        d = banks_writable(t, BANK_INTEGER, d, o->d);
        emit(t,
             is_left         ? &stencil_shl_by
             : is_arithmetic ? &stencil_sar_by
                             : &stencil_shr_by,
             d, (int)count);
    }
    (!is_left && o->type == read_as ? banks_give_extended : banks_give_element)(t, o->d, d,
                                                                                o->type);
}

static void select_integer(struct translator *t, const struct operation *o)
{
    const int pred = banks_element(t, o->sources[0], VTPU_ISA_PRED);
    const int a = banks_element(t, o->sources[1], o->type);
    const int d = banks_writable(t, BANK_INTEGER, banks_element(t, o->sources[2], o->type), o->d);

    emit(t, &stencil_test, pred, 0);
    emit(t, &stencil_pick, d, a);
    banks_give_element(t, o->d, d, o->type);
}

/* copy, neg, not, abs and sign. */
static void on_one_integer(struct translator *t, const struct operation *o)
{
    const bool is_signed = unit_type_class(o->type) == VTPU_CLASS_SIGNED;
    const bool needs_all =
        o->op == VTPU_VOP_ABS || o->op == VTPU_VOP_SIGN || o->type == VTPU_ISA_PRED;
    const int a = (needs_all ? banks_extended : banks_element)(t, o->sources[0], o->type);
    const int d = banks_duplicate(t, BANK_INTEGER, a);

    if (o->op == VTPU_VOP_NOT && o->type == VTPU_ISA_PRED) {
        emit_number(t, &stencil_xor_number, d, 1);
    } else if (o->op == VTPU_VOP_NOT || o->op == VTPU_VOP_NEG) {
        emit(t, o->op == VTPU_VOP_NOT ? &stencil_not : &stencil_neg, d, d);
    } else if (o->op == VTPU_VOP_ABS && is_signed) {
        emit(t, &stencil_neg, d, d);
        emit(t, &stencil_max_signed, d, a);
    } else if (o->op == VTPU_VOP_SIGN && is_signed) {
        emit(t, &stencil_max_signed, d, banks_constant(t, UINT64_MAX));
        emit(t, &stencil_min_signed, d, banks_constant(t, 1));
    } else if (o->op == VTPU_VOP_SIGN) {
        emit(t, &stencil_min_unsigned, d, banks_constant(t, 1));
    }
    banks_give_element(t, o->d, d, o->type);
}

bool translate_on_integers(struct translator *t, const struct operation *o)
{
    /* clang-format off */
    static const struct stencil_family *const wrapping[UNIT_OPS] = {
        [VTPU_VOP_ADD] = &stencil_add, [VTPU_VOP_SUB] = &stencil_sub, [VTPU_VOP_MUL] = &stencil_mul,
        [VTPU_VOP_AND] = &stencil_and, [VTPU_VOP_OR]  = &stencil_or,  [VTPU_VOP_XOR] = &stencil_xor,
    };
    static const struct stencil_family *const by_sign[UNIT_OPS][2] = {
        [VTPU_VOP_DIV] = {&stencil_div_unsigned, &stencil_div_signed},
        [VTPU_VOP_REM] = {&stencil_rem_unsigned, &stencil_rem_signed},
        [VTPU_VOP_MIN] = {&stencil_min_unsigned, &stencil_min_signed},
        [VTPU_VOP_MAX] = {&stencil_max_unsigned, &stencil_max_signed},
    };
    /* clang-format on */
    const int op = o->op;

    if (wrapping[op] && o->type == VTPU_ISA_PRED)
        on_extended(t, o, op == VTPU_VOP_ADD ? &stencil_or : wrapping[op]);
    else if (wrapping[op])
        wrap(t, o, wrapping[op]);
    else if (by_sign[op][0])
        on_extended(t, o, by_sign[op][unit_type_class(o->type) == VTPU_CLASS_SIGNED]);
    else if (op >= VTPU_VOP_EQ && op <= VTPU_VOP_LE)
        compare(t, o);
    else if (op == VTPU_VOP_SHL || op == VTPU_VOP_SHR || op == VTPU_VOP_SAR)
        shift(t, o);
    else if (op == VTPU_VOP_SELECT)
        select_integer(t, o);
    else if (op == VTPU_VOP_COPY || op == VTPU_VOP_NEG || op == VTPU_VOP_NOT ||
             op == VTPU_VOP_ABS || op == VTPU_VOP_SIGN)
        on_one_integer(t, o);
    else
        return false;
    return true;
}
