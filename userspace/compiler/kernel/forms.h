/* SPDX-License-Identifier: MIT */
/*
 * An op's form is its row of ops.def, read once into structures. It says how the op's operands
 * fall into parameters: a window takes several, a list one for its length and then those of its
 * tuples, and any other parameter one.
 */
#ifndef VTPU_COMPILER_KERNEL_FORMS_H
#define VTPU_COMPILER_KERNEL_FORMS_H

#include "compiler/kernel/ir.h"

enum {
    KIR_MOST_PARAMETERS = 28,
    KIR_MOST_FIELDS = 48,
    KIR_LONGEST_NAME = 23,
    KIR_ANY_RANK = -1,
};

enum kir_kind {
    KIR_KIND_INT,
    KIR_KIND_VOP,
    KIR_KIND_TYPE,
    KIR_KIND_AXIS,
    KIR_KIND_LIST,
    KIR_KIND_SCALAR,
    /* Windows, of which the first four are blocks. */
    KIR_KIND_IN,
    KIR_KIND_OUT,
    KIR_KIND_INOUT,
    KIR_KIND_SPREAD,
    KIR_KIND_FROM,
    KIR_KIND_TO,
};

/* Something that can be read off an op's operands. */
struct kir_field {
    enum kir_field_kind {
        KIR_FIELD_NONE,
        KIR_FIELD_NUMBER,
        KIR_FIELD_RESULT,
        KIR_FIELD_VALUE, /* of a parameter that is no window; a list's is its length */
        KIR_FIELD_TYPE,
        KIR_FIELD_RANK,
        KIR_FIELD_SPACE,
        KIR_FIELD_BASE,
        KIR_FIELD_OFFSET,
        KIR_FIELD_ADDRESS,
        KIR_FIELD_SIDE,
        KIR_FIELD_MOVES,
        KIR_FIELD_SIZE,
        KIR_FIELD_STEP,
        KIR_FIELD_AXIS,
        KIR_FIELD_EACH, /* the next `number` fields, for each dimension or tuple */
    } kind;
    int parameter;
    int number; /* for a field of a dimension: which, or -1 for the current one */
};

struct kir_parameter {
    char name[KIR_LONGEST_NAME + 1];
    enum kir_kind kind;
    int members; /* of a list: so many parameters after it make up a tuple */
    int rank;
    /* What its type and sizes must equal. For any rank, sizes[0] names a window of its shape. */
    struct kir_field type, sizes[VTPU_ISA_MAX_DIMS];
};

struct kir_form {
    const char *name;
    enum vtpu_isa_opcode instruction; /* or 0 */
    int parameter_count, field_count;
    struct kir_parameter parameters[KIR_MOST_PARAMETERS];
    struct kir_field fields[KIR_MOST_FIELDS]; /* the instruction's operands */
    struct kir_field result;                  /* its type */
};

/* Fails if a row of ops.def is malformed. Call it before kir_form(). */
void kir_read_forms(struct arena *arena);
/* An op that is not in ops.def has only a name. */
const struct kir_form *kir_form(enum kir_opcode code);

static inline bool kir_takes_window(const struct kir_parameter *parameter)
{
    return parameter->kind >= KIR_KIND_IN;
}

static inline bool kir_takes_block(const struct kir_parameter *parameter)
{
    return kir_takes_window(parameter) && parameter->kind < KIR_KIND_FROM;
}

/* ---- Windows among the operands ---- */

/* After the dimensions come the pitch, the row and the column, if it has tiles. */
enum {
    KIR_AT_HEADER, /* a constant, which holds all that is not a value */
    KIR_AT_BASE,
    KIR_AT_OFFSET,
    KIR_AT_DIMS, /* a size and a step for each */
};

int kir_window_length(const struct kir_window *window);
void kir_window_pack(const struct kir_window *window, struct kir_value *operands);
/* Leaves the dimensions beyond its rank as they were. */
void kir_window_unpack(const struct kir_value *operands, struct kir_window *out_window);

/* ---- Going through the parameters ---- */

/* Visits a form's parameters in order, and a list's once for each tuple. */
struct kir_cursor {
    const struct kir_form *form;
    const struct kir_parameter *parameter; /* NULL after the last */
    const struct kir_parameter *list;      /* that it is in, or NULL */
    int64_t tuples_left;                   /* counting this one */
    /* When reading an op: this parameter's operands, and those that each had last. */
    const struct kir_value *operands, *latest[KIR_MOST_PARAMETERS];
};

/* `operands` is NULL for an op that is still to be made. */
void kir_cursor_start(struct kir_cursor *cursor, enum kir_opcode code,
                      const struct kir_value *operands);
/* Moves on, with no operands to read. `length` is the list's, if the cursor is at one. */
void kir_cursor_skip(struct kir_cursor *cursor, int64_t length);
void kir_cursor_next(struct kir_cursor *cursor);
/*
 * A field that needs no code to compute, among the parameters that the cursor has come to. `dim` is
 * the current dimension. The field of a list that is empty is 0.
 */
struct kir_value kir_cursor_field(const struct kir_cursor *cursor, struct kir_field field, int dim);

#endif
