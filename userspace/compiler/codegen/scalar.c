/* SPDX-License-Identifier: MIT */
/* Ops on scalars. Every core runs them in its own registers, so they need no barrier. */
#include <stdlib.h>
#include <string.h>

#include "compiler/codegen/vector.h"

static void fail_check(struct emitter *e, const char *message, struct kir_value a,
                       struct kir_value b)
{
    emit_trap(e, VTPU_TRAP_FIRST_CHECK + (int64_t)e->messages.count, a, b);
    LIST_PUSH(e->arena, &e->messages, message);
}

void emit_read_scalar(struct emitter *e, const struct ir_value *scalar, const struct view *view)
{
    bool in_memory = !place_is_in_vmem(view->place);

    if (in_memory)
        emit_crew_begin(e, CREW_EACH);
    emit_set_scalar(e, scalar, emit_read_element(e, view, type_of(scalar)));
    if (in_memory)
        emit_crew_end(e);
}

static void set_integer(struct emitter *e, const struct ir_value *scalar, struct kir_value value)
{
    emit_set_scalar(e, scalar, kir_convert(e->k, type_of(scalar), VTPU_ISA_S64, value));
}

void emit_read_size(struct emitter *e, const struct ir_value *size, struct place place,
                    int64_t bound)
{
    struct kir_builder *k = e->k;

    emit_crew_begin(e, CREW_EACH);

    struct kir_value value = kir_named(kir_load(k, VTPU_ISA_S32, emit_pointer(e, place)), "size");

    emit_crew_end(e);
    kir_if(k, KIR_NE, value, kir_min(k, kir_max(k, value, KIR_INT(0)), KIR_INT(bound)), 0, NULL);
    fail_check(e, "an array came with a size of {0}, which is not from 0 to its bound of {1}",
               value, KIR_INT(bound));
    kir_end(k, NULL);
    set_integer(e, size, value);
}

/* The size of a parameter's dimension comes from its end, and a received array's as it arrives. */
static void emit_size(struct emitter *e, struct ir_op *op)
{
    const struct ir_value *array = op->operands[0], *result = op->results[0];
    int64_t dimension = ir_int(op, IR_ATTR_DIMENSION);
    struct ir_dim dim = array->type->dims[dimension];
    int parameter = plan_value(e->plan, array)->parameter - 1;

    if (dim.size && parameter >= 0) {
        int64_t offset = e->plan->geometries[parameter].sizes_offset + dimension * 4;

        emit_read_size(e, result, (struct place){PLACE_BUFFER, (size_t)parameter, offset},
                       dim.bound);
    } else if (dim.size != result) {
        set_integer(e, result, emit_term(e, term_of_dim(e->arena, dim)));
    }
}

static void emit_element(struct emitter *e, struct ir_op *op)
{
    struct view from = *view_of(e, op->operands[0]);

    if (op->code == IR_WINDOW) {
        struct ir_window window;

        ir_window_of(&window, op);
        from = view_window(e->arena, &from, &window);
    }
    emit_read_scalar(e, op->results[0], &from);
}

static struct kir_value compute(struct emitter *e, const struct ir_op *op)
{
    enum vtpu_isa_type type = type_of(op->operands[op->operand_count - 1]);
    struct kir_value sources[3] = {0};
    bool swaps = vector_op_swaps(op);

    for (int i = 0; i < op->operand_count && i < 3; i++)
        sources[i ^ swaps] = scalar_of(e, op->operands[i]);
    if (op->code == IR_CONVERT)
        return kir_convert(e->k, type_of(op->results[0]), type, sources[0]);
    if (op->code == IR_BITCAST_CONVERT)
        return kir_bitcast(e->k, type_of(op->results[0]), type, sources[0]);
    return kir_compute(e->k, vector_op_of(op), type, sources);
}

void emit_scalar_op(struct emitter *e, struct ir_op *op)
{
    struct ir_value *result = op->results[0];

    switch (op->code) {
    case IR_SIZE:
        emit_size(e, op);
        break;
    case IR_WINDOW:
    case IR_RESHAPE:
        emit_element(e, op);
        break;
    case IR_SEED:
        set_integer(e, result, EMIT_LAUNCH_FIELD(e, seed));
        break;
    case IR_REPLICA_ID:
        set_integer(e, result, EMIT_LAUNCH_FIELD(e, replica));
        break;
    case IR_PARTITION_ID:
        set_integer(e, result, EMIT_LAUNCH_FIELD(e, partition));
        break;
    default:
        emit_set_scalar(e, result, compute(e, op));
    }
}

/* A trap carries two values. Constants are written into the message, and any others are "?". */
static void put_value(struct text *message, const struct ir_value *value,
                      const struct ir_value *carried[2])
{
    int64_t constant;

    if (ir_constant_int(value, &constant)) {
        text_printf(message, "%lld", (long long)constant);
        return;
    }
    for (int i = 0; i < 2; i++) {
        if (!carried[i] || carried[i] == value) {
            carried[i] = value;
            text_printf(message, "{%d}", i);
            return;
        }
    }
    text_printf(message, "?");
}

void emit_check(struct emitter *e, struct ir_op *op)
{
    struct text message = {e->arena};
    const struct ir_value *carried[2] = {0};

    text_printf(&message, "%s:%u:%u: ", op->module->file_name, op->location.line,
                op->location.column);
    for (const char *next = ir_string(op, IR_ATTR_MESSAGE); *next; next++) {
        size_t digits = *next == '{' ? strspn(next + 1, "0123456789") : 0;
        unsigned long index = digits ? strtoul(next + 1, NULL, 10) : 0;

        if (digits && next[digits + 1] == '}' && index < (unsigned long)op->operand_count - 1) {
            put_value(&message, op->operands[index + 1], carried);
            next += digits + 1;
        } else {
            text_append(&message, next, 1);
        }
    }
    kir_if(e->k, KIR_EQ, scalar_of(e, op->operands[0]), KIR_INT(0), 0, NULL);
    fail_check(e, message.data, carried[0] ? scalar_of(e, carried[0]) : KIR_INT(0),
               carried[1] ? scalar_of(e, carried[1]) : KIR_INT(0));
    kir_end(e->k, NULL);
}
