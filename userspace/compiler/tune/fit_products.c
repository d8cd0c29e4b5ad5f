/* SPDX-License-Identifier: MIT */
/*
 * The matrix unit converts its operands as it reads them, and a product can store its result with
 * the dimensions in any order. So neither needs a pass over an array of its own.
 */
#include "compiler/tune/tune.h"
#include "compiler/tune/windows.h"

static bool is_half(enum vtpu_type element)
{
    return element == VTPU_F16 || element == VTPU_BF16;
}

/* Whether a product with this result makes the same sums of the same values, either way. */
static bool can_skip_conversion(enum vtpu_type from, enum vtpu_type to, enum vtpu_type result)
{
    const bool sums_f32 = result == VTPU_F32 || is_half(result);

    if (is_half(from))
        return to == VTPU_F32 && sums_f32;
    if (from != VTPU_S8 && from != VTPU_U8)
        return false;
    return sums_f32 ? to == VTPU_F32 || is_half(to) : to == VTPU_S32 && result == VTPU_S32;
}

/* The operand as it was before it was widened, if it was. */
static struct ir_value *narrow_source(struct ir_builder *b, struct ir_value *operand,
                                      enum vtpu_type result)
{
    const bool is_window = ir_defined_by(operand, IR_WINDOW);
    const struct ir_value *wide = is_window ? operand->op->operands[0] : operand;
    struct ir_window window;

    if (!ir_defined_by(wide, IR_CONVERT) ||
        !can_skip_conversion(wide->op->operands[0]->type->element, wide->type->element, result))
        return operand;
    if (!is_window)
        return wide->op->operands[0];
    ir_window_of(&window, operand->op);
    return ir_window(b, wide->op->operands[0], &window);
}

static void read_narrow_operands(struct ir_builder *b, struct ir_op *op)
{
    const enum vtpu_type result = op->results[0]->type->element;
    struct ir_value *operands[2];

    for (int side = 0; side < 2; side++) {
        if (op->operands[side]->type->element == VTPU_F64)
            return;
    }
    for (int side = 0; side < 2; side++)
        operands[side] = narrow_source(b, op->operands[side], result);
    if (operands[0] == op->operands[0] && operands[1] == op->operands[1])
        return;

    struct ir_op *narrow = ir_clone_op(b, op, operands, NULL);

    narrow->results[0]->uses = op->results[0]->uses;
    ir_replace_op(op, narrow->results);
}

/* Whether a dimension of x goes along the last of the array that x is, or is a window of. */
static bool goes_along_rows(const struct ir_value *x, int64_t dimension)
{
    struct ir_window window;

    if (!ir_defined_by(x, IR_WINDOW))
        return dimension == x->type->rank - 1;
    ir_window_of(&window, x->op);
    return window.dims[dimension] == window.base_rank - 1;
}

/* A product is stored a few batches at a time, unless they lie together in an operand too. */
static bool can_be_innermost(const struct ir_op *product, int64_t dimension)
{
    const struct ir_ints left = ir_ints(product, IR_ATTR_LHS_BATCHING_DIMENSIONS);
    const struct ir_ints right = ir_ints(product, IR_ATTR_RHS_BATCHING_DIMENSIONS);

    return dimension >= left.count || goes_along_rows(product->operands[0], left.at[dimension]) ||
           goes_along_rows(product->operands[1], right.at[dimension]);
}

static bool is_transposition(const struct ir_window *window, const struct ir_type *base,
                             int64_t *out_order)
{
    uint64_t met = 0;

    for (int j = 0; j < window->rank; j++) {
        const int d = window->dims[j];

        if (d < 0)
            continue;
        if (met >> d & 1 || window->steps[j].value || window->steps[j].constant != 1 ||
            !ir_same_dim(window->sizes[j], base->dims[d]))
            return false;
        met |= UINT64_C(1) << d;
        out_order[j] = d;
    }
    /* A dimension of size 1 may go along none. */
    for (int j = 0, d = 0; j < window->rank; j++) {
        if (window->dims[j] >= 0)
            continue;
        while (d < base->rank && met >> d & 1)
            d++;
        if (d == base->rank || !ir_same_dim(base->dims[d], ir_static_dim(1)) ||
            !ir_same_dim(window->sizes[j], ir_static_dim(1)))
            return false;
        out_order[j] = d++;
    }
    return window->rank == base->rank;
}

static void absorb_transposition(struct ir_op *op)
{
    struct ir_value *result = op->operands[0];
    int64_t order[IR_MAX_RANK];
    struct ir_window window;

    if (!ir_defined_by(result, IR_DOT_GENERAL) || result->uses != 1 || result->type->rank < 2 ||
        ir_find_attr(result->op, IR_ATTR_RESULT_ORDER))
        return;
    window_read(&window, op);
    if (!is_transposition(&window, result->type, order) ||
        !can_be_innermost(result->op, order[window.rank - 1]))
        return;
    ir_set_ints(result->op, IR_ATTR_RESULT_ORDER, (struct ir_ints){window.rank, order});
    result->type = op->results[0]->type;
    ir_replace_op(op, IR_VALUES(result));
}

static void fit(struct ir_builder *b, struct ir_op *op, void *context)
{
    if (op->code == IR_DOT_GENERAL)
        read_narrow_operands(b, op);
    else if (op->code == IR_WINDOW)
        absorb_transposition(op);
}

void fit_products(struct ir_module *module)
{
    ir_count_uses(module->main->body);
    ir_rewrite(module->main->body, fit, NULL);
}
