/* SPDX-License-Identifier: MIT */
/* Scalar ops whose outcome is known without running them. The builder and kir_simplify() ask. */
#ifndef VTPU_COMPILER_KERNEL_FOLD_H
#define VTPU_COMPILER_KERNEL_FOLD_H

#include "compiler/kernel/ir.h"

/* Each says whether the op's result is a constant or a value that exists, and if so gives that. */
bool kir_fold_compute(enum vtpu_isa_vector_op op, enum vtpu_isa_type type,
                      const struct kir_value *sources, struct kir_value *out_result);
/* `code` is KIR_CONVERT or KIR_BITCAST. */
bool kir_fold_convert(enum kir_opcode code, enum vtpu_isa_type to_type, enum vtpu_isa_type type,
                      struct kir_value value, struct kir_value *out_result);

/* Whether the value may stand where that type is wanted: a register would hold the same. */
bool kir_fits_type(struct kir_value value, enum vtpu_isa_type type);

#endif
