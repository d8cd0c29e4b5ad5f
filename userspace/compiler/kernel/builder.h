/* SPDX-License-Identifier: MIT */
/*
 * Makes a kernel program, op after op. Scalar arithmetic folds as it is built, so one emitter
 * serves static sizes and dynamic ones. There is nothing to release: registers and VMEM are given
 * out later, by lifetimes, and duplicates, invariants and dead code are removed then too.
 *
 *     struct kir_pointer block = kir_buffer(k, "block", KIR_BLOCK, 4096);
 *     struct kir_op *loop = kir_for(k, count, 0, NULL);
 *     struct kir_window to = kir_row(VTPU_ISA_F32, block, KIR_INT(1024));
 *     struct kir_window from = kir_row(VTPU_ISA_F32, ...kir_result(loop, 0)..., KIR_INT(1024));
 *
 *     KIR_EMIT(k, DMA, {&to}, {&from});
 *     kir_end(k, NULL);
 */
#ifndef VTPU_COMPILER_KERNEL_BUILDER_H
#define VTPU_COMPILER_KERNEL_BUILDER_H

#include "compiler/kernel/ir.h"

struct kir_builder {
    struct kir_program *program;
    struct kir_region *outermost;
    struct kir_region *region;           /* that ops are added to */
    LIST(struct kir_op *) open;          /* the loops and branches around it, the outermost first */
    const struct kir_location *location; /* of the ops to come */
    int64_t block_bytes;                 /* the room that all KIR_BLOCK buffers so far would take */
};

/* For a new, empty program. */
struct kir_builder kir_builder_create(struct arena *arena);
/* For adding to the end of any region. */
struct kir_builder kir_builder_at(struct kir_program *program, struct kir_region *region);

/* A place to go back to, dropping all that was built since. Its region must be open still. */
struct kir_mark {
    struct kir_op *last;
    int64_t block_bytes;
};

struct kir_mark kir_mark(const struct kir_builder *k);
void kir_go_back(struct kir_builder *k, struct kir_mark mark);

static inline struct kir_value kir_input(const struct kir_builder *k, enum kir_input input)
{
    return kir_value_of(&k->program->inputs[input]);
}

static inline struct kir_value kir_result(struct kir_op *op, int index)
{
    return kir_value_of(&op->results[index]);
}

/* Names the value in the text, unless it is a constant or has a name. Returns it. */
struct kir_value kir_named(struct kir_value value, const char *name);

/* ---- Scalars ---- */

/* `sources` has as many values as the vector op takes. */
struct kir_value kir_compute(struct kir_builder *k, enum vtpu_isa_vector_op op,
                             enum vtpu_isa_type type, const struct kir_value *sources);
struct kir_value kir_convert(struct kir_builder *k, enum vtpu_isa_type to_type,
                             enum vtpu_isa_type type, struct kir_value value);
struct kir_value kir_bitcast(struct kir_builder *k, enum vtpu_isa_type to_type,
                             enum vtpu_isa_type type, struct kir_value value);

/* Arithmetic on sizes, indices and addresses. */
#define KIR_S64(k, op, x, y) kir_compute(k, VTPU_VOP_##op, VTPU_ISA_S64, (struct kir_value[]){x, y})
#define kir_add(k, x, y) KIR_S64(k, ADD, x, y)
#define kir_sub(k, x, y) KIR_S64(k, SUB, x, y)
#define kir_mul(k, x, y) KIR_S64(k, MUL, x, y)
#define kir_div(k, x, y) KIR_S64(k, DIV, x, y)
#define kir_rem(k, x, y) KIR_S64(k, REM, x, y)
#define kir_min(k, x, y) KIR_S64(k, MIN, x, y)
#define kir_max(k, x, y) KIR_S64(k, MAX, x, y)
/* x + y * z */
struct kir_value kir_add_product(struct kir_builder *k, struct kir_value x, struct kir_value y,
                                 struct kir_value z);
struct kir_value kir_divide_up(struct kir_builder *k, struct kir_value x, int64_t divisor);

/* ---- Memory ---- */

/* A buffer that can be used from here to the end of the region. */
struct kir_pointer kir_buffer(struct kir_builder *k, const char *name, enum kir_storage storage,
                              int64_t size);
/* The pointer, `count` times `size` bytes further on. */
struct kir_pointer kir_index(struct kir_builder *k, struct kir_pointer pointer,
                             struct kir_value count, struct kir_value size);
/* The pointer, so many bytes further on. */
struct kir_pointer kir_after(struct kir_builder *k, struct kir_pointer pointer, int64_t bytes);

/* Windows of one element, of adjacent ones, and of rows of those that are `stride` bytes apart. */
struct kir_window kir_element(enum vtpu_isa_type type, struct kir_pointer at);
struct kir_window kir_row(enum vtpu_isa_type type, struct kir_pointer at, struct kir_value count);
struct kir_window kir_rows(enum vtpu_isa_type type, struct kir_pointer at, struct kir_value rows,
                           struct kir_value columns, struct kir_value stride);

struct kir_value kir_load(struct kir_builder *k, enum vtpu_isa_type type, struct kir_pointer at);
void kir_store(struct kir_builder *k, enum vtpu_isa_type type, struct kir_pointer at,
               struct kir_value value);
/* The __u64 at this offset in the launch block. */
struct kir_value kir_launch_word(struct kir_builder *k, const char *name, size_t offset);

/* ---- The ops of ops.def ---- */

/* What is given for one parameter. A list is its length, and then the items of its tuples. */
struct kir_item {
    const struct kir_window *window;
    struct kir_value value;
};

#define KIR_VALUE(scalar) ((struct kir_item){.value = (scalar)})
#define KIR_NUMBER(integer) ((struct kir_item){.value = KIR_INT(integer)})

/* Returns the op's result, if it has one. */
struct kir_value kir_emit(struct kir_builder *k, enum kir_opcode code, size_t count,
                          const struct kir_item *items);
#define KIR_EMIT(k, code, ...)                                                         \
    kir_emit(k, KIR_##code,                                                            \
             sizeof((const struct kir_item[]){__VA_ARGS__}) / sizeof(struct kir_item), \
             (const struct kir_item[]){__VA_ARGS__})

/* ---- Loops and branches ---- */

/* A carried value's type, and its first value. */
struct kir_carried {
    enum vtpu_isa_type type;
    struct kir_value first;
};

/* Each of these opens a region. ir.h says what the op's results are. */
struct kir_op *kir_for(struct kir_builder *k, struct kir_value turns, int count,
                       const struct kir_carried *carried);
struct kir_op *kir_claim(struct kir_builder *k, struct kir_value turns);
struct kir_op *kir_loop(struct kir_builder *k, int count, const struct kir_carried *carried);
struct kir_op *kir_if(struct kir_builder *k, enum kir_condition condition, struct kir_value a,
                      struct kir_value b, int result_count, const enum vtpu_isa_type *types);

/* It must stand directly in a kir_loop(). */
void kir_while(struct kir_builder *k, enum kir_condition condition, struct kir_value a,
               struct kir_value b);
/* These close the open region, which yields a value for each result that needs one. */
void kir_else(struct kir_builder *k, const struct kir_value *yielded);
void kir_end(struct kir_builder *k, const struct kir_value *yielded);

#endif
