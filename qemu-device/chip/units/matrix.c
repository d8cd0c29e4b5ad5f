/* SPDX-License-Identifier: MIT */
/* The matrix unit's checks. Its loops are in kernels/products.c. */
/* Next in the life of a launch: qemu-device/chip/job.c. */
#include <string.h>

#include "chip/units/path.h"
#include "chip/units/step.h"

#define PRODUCTS_PER_WORK 32

static bool multiply(struct step *step, enum unit_accumulation accumulation)
{
    const int64_t *o = step->operands;
    int64_t type = o[0], m = o[2], n = o[3], k = o[4], panels;
    int width = unit_type_width(type);
    struct unit_product product = {
        .accumulation = o[1] ? accumulation : UNIT_OVERWRITE,
        .m = m,
        .n = n,
        .k = k,
        .c_stride = o[6],
        .a_stride = o[8],
        .b_stride = o[10],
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

    product.c = step_block(step, o[5], product.c_stride, m, n, width);
    if (!product.c)
        return false;
    step->work += m * n + m * panels * VTPU_ISA_PANEL * k / PRODUCTS_PER_WORK;
    if (k == 0) {
        for (int64_t i = 0; i < m && product.accumulation == UNIT_OVERWRITE; i++)
            memset(product.c + i * product.c_stride, 0, n * width);
        return true;
    }
    product.a = step_block(step, o[7], product.a_stride, m, k, width);
    if (!product.a)
        return false;
    product.b = step_block(step, o[9], product.b_stride, panels, k * VTPU_ISA_PANEL, width);
    if (!product.b)
        return false;
    step->path->products->multiply[type](&product);
    return true;
}

bool unit_matmul(struct step *step)
{
    return multiply(step, UNIT_START_CHAIN);
}

bool unit_matmul_add(struct step *step)
{
    return multiply(step, UNIT_ADD_TO_CHAIN);
}
