/* SPDX-License-Identifier: MIT */
/* The state of writing a planned program's code, and what all kinds of kernel share. */
#ifndef VTPU_COMPILER_CODEGEN_EMITTER_H
#define VTPU_COMPILER_CODEGEN_EMITTER_H

#include "compiler/codegen/plan.h"
#include "program/launch.h"

/* Which cores run a piece of code. */
enum crew {
    CREW_EACH,   /* each does all of it, and writes only to its own VMEM */
    CREW_FIRST,  /* the first core alone */
    CREW_SHARED, /* they claim its blocks */
    CREW_NONE,   /* as the last crew: no core has touched memory since the last barrier */
};

struct emitter {
    struct plan *plan;
    struct arena *arena;
    struct assembler *a;
    struct operand constants, scratch;
    bool alone; /* only one core runs this part of the program */
    bool in_stripe;
    enum crew last_crew; /* to have touched memory */
    enum crew crew;
    struct label after_crew;
    int64_t free_vmem; /* the next address for the current kernel's blocks */
    double
        block_share; /* of their usual size that those blocks may have: 1, unless they don't fit */
    LIST(const char *) messages;
    struct step_recorder *steps;
};

/* Brackets code that touches memory, after a barrier if the last crew was another. */
void emit_crew_begin(struct emitter *e, enum crew crew);
void emit_crew_end(struct emitter *e);
/* A barrier, unless no core has touched memory since the last one. */
void emit_barrier(struct emitter *e);

/*
 * Writes a kernel. If its blocks turn out not to fit VMEM, the code is dropped and written again
 * with a smaller block_share. So no kernel has to foresee all the buffers that it will take.
 */
void emit_within_vmem(struct emitter *e, struct ir_op *op,
                      void (*kernel)(struct emitter *e, struct ir_op *op));
/* Room for one of that kernel's blocks. */
int64_t emit_take_vmem(struct emitter *e, int64_t size);

int64_t slot_of(struct emitter *e, const struct ir_value *scalar);
const struct view *view_of(struct emitter *e, struct ir_value *value);

static inline enum vtpu_isa_type type_of(const struct ir_value *value)
{
    return shape_plane_type(value->type->element);
}

static inline int64_t bytes_of(enum vtpu_isa_type type)
{
    return (int64_t)vtpu_type_size((enum vtpu_type)type);
}

/* These give a constant, or a register that holds the value. */
struct operand emit_integer(struct emitter *e, const struct ir_value *scalar);
struct operand emit_term(struct emitter *e, struct term term);
struct operand emit_address(struct emitter *e, struct place place);
void emit_set_scalar(struct emitter *e, const struct ir_value *scalar, struct operand value);

/* Copies adjacent bytes, a multiple of 8 and at most 8 MiB. */
void emit_move_words(struct emitter *e, enum vtpu_isa_space to_space, struct operand to,
                     enum vtpu_isa_space from_space, struct operand from, int64_t size);

/* A loop over 0 to count - 1. The cores of a shared crew claim its turns, if it is `outermost`. */
struct loop {
    struct operand index;
    struct label top, end;
    bool is_loop;
    int taken;
};

struct loop emit_loop_begin(struct emitter *e, struct operand count, bool outermost);
void emit_loop_end(struct emitter *e, struct loop *loop);

/* The kernels. Each is called between emit_crew_begin() and emit_crew_end(). */
void emit_copy(struct emitter *e, const struct ir_type *type, const struct view *to,
               const struct view *from);
void emit_map(struct emitter *e, struct ir_op *op);
void emit_update(struct emitter *e, struct ir_op *op);
void emit_reduce(struct emitter *e, struct ir_op *op);
void emit_dot(struct emitter *e, struct ir_op *op);
void emit_gather(struct emitter *e, struct ir_op *op);
void emit_scatter(struct emitter *e, struct ir_op *op);
void emit_exchange(struct emitter *e, struct ir_op *op);

/* These choose their own crews. */
void emit_scalar_op(struct emitter *e, struct ir_op *op);
void emit_check(struct emitter *e, struct ir_op *op);
/* Traps unless a size that came from outside is within its bound. */
void emit_size_check(struct emitter *e, const struct ir_value *size, int64_t bound);
void emit_transfer(struct emitter *e, struct ir_op *op);
void emit_inputs(struct emitter *e);
void emit_outputs(struct emitter *e);

#endif
