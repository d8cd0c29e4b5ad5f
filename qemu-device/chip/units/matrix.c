/* SPDX-License-Identifier: MIT */
/* matmul and matmul_add, whose factors are packed already. Their loops are in kernels/tiles.h. */
#include <string.h>

#include "chip/units/products.h"
#include "chip/units/step.h"

#define PRODUCTS_PER_WORK 32
#define STRIP_PANELS 4 /* so many stay in the host's second cache, while all of a goes by */

static bool multiply(struct step *step, const struct op_matmul *op,
                     enum unit_accumulation accumulation)
{
    int64_t type = op->type, m = op->m, n = op->n, k = op->k, panels;
    int width = unit_type_width(type);
    const uintptr_t nothing = (uintptr_t)op;
    struct unit_product product = {
        .accumulation = op->accumulate ? accumulation : UNIT_OVERWRITE,
        .m = m,
        .k = k,
        .c_stride = op->c_stride,
        .a_stride = op->a_stride,
        .b_stride = op->b_stride,
        .wanted = &nothing,
        .last_wanted = &nothing,
    };

    if (!width || !step->path->products->multiply[type])
        return step_bad_operand(step);
    if (!step_check_count(step, m) || !step_check_count(step, n) || !step_check_count(step, k))
        return false;
    panels = (n + VTPU_ISA_PANEL - 1) / VTPU_ISA_PANEL;
    /* Clearing c takes time even if there is nothing to add. */
    if (m * panels * VTPU_ISA_PANEL * (k ? k : 1) > VTPU_ISA_MAX_PRODUCTS)
        return step_fault(step, VTPU_FAULT_TOO_LARGE, 0);
    if (m == 0 || n == 0)
        return true;

    product.c = step_block(step, op->c, product.c_stride, m, n, width);
    if (!product.c)
        return false;
    step->work += m * n + m * panels * VTPU_ISA_PANEL * k / PRODUCTS_PER_WORK;
    if (k == 0) {
        for (int64_t i = 0; i < m && product.accumulation == UNIT_OVERWRITE; i++)
            memset(product.c + i * product.c_stride, 0, n * width);
        return true;
    }
    product.a = step_block(step, op->a, product.a_stride, m, k, width);
    if (!product.a)
        return false;
    product.b = step_block(step, op->b, product.b_stride, panels, k * VTPU_ISA_PANEL, width);
    if (!product.b)
        return false;
    for (int64_t panel = 0; panel < panels; panel += STRIP_PANELS) {
        struct unit_product strip = product;

        strip.n = (panel + STRIP_PANELS < panels ? (panel + STRIP_PANELS) * VTPU_ISA_PANEL : n) -
                  panel * VTPU_ISA_PANEL;
        strip.b += panel * strip.b_stride;
        strip.c += panel * VTPU_ISA_PANEL * width;
        step->path->products->multiply[type](&strip);
    }
    return true;
}

bool unit_matmul(struct step *step, const struct op_matmul *op)
{
    return multiply(step, op, UNIT_START_CHAIN);
}

bool unit_matmul_add(struct step *step, const struct op_matmul_add *op)
{
    return multiply(step, OP_AS(matmul, *op), UNIT_ADD_TO_CHAIN);
}
