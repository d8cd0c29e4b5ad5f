/* SPDX-License-Identifier: MIT */
/*
 * What becomes of each finished block of a product while it is still in the host's caches: it is
 * converted to the result's type, goes through the ops that are fused with it, and is stored.
 */
#ifndef VTPU_COMPILER_CODEGEN_EPILOGUE_H
#define VTPU_COMPILER_CODEGEN_EPILOGUE_H

#include "compiler/codegen/fused.h"

struct epilogue {
    struct fused fused;
    struct fused_value *product;
};

/* Adds its walks to the product's space. `dims` are the result's, as space_walk() takes them. */
void epilogue_begin(struct epilogue *epilogue, struct space *space, const int *dims,
                    struct ir_op *product);

/*
 * For the space's current block, which starts `at` in rows that are `stride` bytes apart. The
 * dimensions of `row_groups` come before those of `column_groups` in the space.
 */
void epilogue_emit(struct epilogue *epilogue, unsigned row_groups, unsigned column_groups,
                   enum vtpu_isa_type type, struct kir_pointer at, int64_t stride);

#endif
