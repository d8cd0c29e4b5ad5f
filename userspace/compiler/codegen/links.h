/* SPDX-License-Identifier: MIT */
/*
 * Builds the links of a chain, of any length, on one block of planes, rows and columns. What is too
 * long for one instruction becomes several, which hand values on through buffers.
 *
 *     struct links links = links_begin(e, sizes, most_elements);
 *     struct link *x = link_load(&links, &from);
 *
 *     link_store(&links, link_compute(&links, VTPU_VOP_EXP, &x), &to);
 *     links_end(&links);
 *
 * A store may have the very window of a load, if the value that it stores is computed.
 */
#ifndef VTPU_COMPILER_CODEGEN_LINKS_H
#define VTPU_COMPILER_CODEGEN_LINKS_H

#include "compiler/codegen/emitter.h"
#include "compiler/kernel/chain.h"

/* With more, an instruction might not have the links for one op and what that needs. */
#define LINKS_MOST_ELEMENTS (VTPU_ISA_MAX_ELEMENTS / 16)

struct link;

struct links {
    struct emitter *e;
    struct kir_value sizes[KIR_CHAIN_DIMS];
    int64_t most_elements; /* the bound of their product */
    LIST(struct link *) scalars, ops, outputs;
};

struct links links_begin(struct emitter *e, const struct kir_value *sizes, int64_t most_elements);
void links_end(struct links *links);

/* The block, with its rows and planes next to each other. */
struct kir_window links_dense(const struct links *links, enum vtpu_isa_type type,
                              struct kir_pointer at);

enum vtpu_isa_type link_type(const struct link *link);
struct link *link_scalar(struct links *links, enum vtpu_isa_type type, struct kir_value value);
struct link *link_load(struct links *links, const struct kir_window *from);
/* Of s32 or s64. */
struct link *link_iota(struct links *links, enum vtpu_isa_type type, int dimension,
                       struct kir_value start);
struct link *link_compute(struct links *links, enum vtpu_isa_vector_op op,
                          struct link *const *sources);
/* Gives `from` itself if it has that type. */
struct link *link_convert(struct links *links, struct link *from, enum vtpu_isa_type type);
/* An elementwise op, on the links of its operands. */
struct link *link_of_op(struct links *links, const struct ir_op *op, struct link *const *operands);

void link_store(struct links *links, struct link *from, const struct kir_window *to);
/* At most once. Folds away KIR_COLUMNS, or else KIR_ROWS and the planes too. */
void link_fold(struct links *links, struct link *from, enum vtpu_isa_vector_op combiner,
               int dimension, struct kir_pointer to);

#endif
