/* SPDX-License-Identifier: MIT */
/* The code at the program's edges: taking parameters, giving results, and transfers with the host.
 */
#include "compiler/codegen/emitter.h"

static void store_sizes(struct emitter *e, const struct ir_type *type, struct place place)
{
    struct kir_pointer sizes = emit_pointer(e, place);

    for (int d = 0; d < type->rank; d++)
        kir_store(e->k, VTPU_ISA_S32, kir_after(e->k, sizes, d * bytes_of(VTPU_ISA_S32)),
                  emit_term(e, term_of_dim(e->arena, type->dims[d])));
}

static void emit_prefetch(struct emitter *e, size_t parameter)
{
    const struct geometry *geometry = &e->plan->geometries[parameter];
    int64_t item = bytes_of(geometry->type), count = geometry->planes * geometry->plane_size / item;
    const struct ir_type *type =
        ir_static_type(e->plan->module, (enum vtpu_type)geometry->type, 1, &count);
    struct place vmem = {PLACE_VMEM, .vmem = e->plan->prefetched[parameter]};
    struct view to = view_dense(e->arena, vmem, type, item);
    struct view from = view_dense(e->arena, (struct place){PLACE_BUFFER, parameter}, type, item);
    struct kir_value there =
        KIR_S64(e->k, AND, EMIT_LAUNCH_FIELD(e, flags), KIR_INT(VTPU_LAUNCH_PREFETCHED));

    kir_if(e->k, KIR_EQ, there, KIR_INT(0), 0, NULL);
    emit_copy(e, type, &to, &from);
    kir_end(e->k, NULL);
}

void emit_inputs(struct emitter *e)
{
    struct plan *plan = e->plan;

    for (size_t i = 0; i < plan->inputs.count; i++) {
        const struct port *port = &plan->inputs.at[i];

        if (plan->prefetched[port->array] && port->plane == 0)
            emit_prefetch(e, port->array);
        if (is_scalar(port->value))
            emit_read_scalar(e, port->value, &(struct view){plan_port_place(plan, port)});
    }
}

/* The arrays are in place already. This adds the scalars, and the sizes of dynamic arrays. */
void emit_outputs(struct emitter *e)
{
    struct plan *plan = e->plan;
    const struct program *program = plan->program;

    for (size_t i = 0; i < plan->outputs.count; i++) {
        const struct port *port = &plan->outputs.at[i];
        struct view to = {plan_port_place(plan, port)};
        bool has_sizes = program->results[port->array - program->parameter_count].shape.dynamic;

        if (is_array(port->value) && (!has_sizes || port->plane > 0))
            continue;
        emit_crew_begin(e, CREW_FIRST);
        if (has_sizes) {
            to.place.offset = plan->geometries[port->array].sizes_offset;
            store_sizes(e, port->value->type, to.place);
        } else {
            emit_copy(e, port->value->type, &to, view_of(e, port->value));
        }
        emit_crew_end(e);
    }
}

/* On the host, a complex array's planes are interleaved. */
static struct view staged_view(struct emitter *e, const struct program_staged *staged,
                               const struct ir_value *value, int plane)
{
    int64_t offset = (int64_t)staged->offset + plane * bytes_of(type_of(value));

    return view_dense(e->arena, (struct place){PLACE_STAGING, .offset = offset}, value->type,
                      (int64_t)vtpu_type_size(staged->shape.type));
}

static struct place staged_sizes(const struct program_staged *staged)
{
    return (struct place){PLACE_STAGING, .offset = (int64_t)staged->sizes_offset};
}

static void load_sizes(struct emitter *e, const struct program_staged *staged,
                       const struct ir_value *array)
{
    const struct ir_type *type = array->type;

    for (int d = 0; d < type->rank; d++) {
        const struct ir_value *size = type->dims[d].size;
        struct place place = staged_sizes(staged);

        place.offset += d * bytes_of(VTPU_ISA_S32);
        if (!size || !ir_defined_by(size, IR_SIZE) || size->op->operands[0] != array)
            continue;
        emit_read_size(e, size, place, type->dims[d].bound);
    }
}

static void call_host(struct emitter *e, size_t transfer)
{
    emit_crew_begin(e, CREW_FIRST);

    struct kir_value answer = KIR_EMIT(e->k, HOST_CALL, KIR_NUMBER(VTPU_CALL_TRANSFER),
                                       KIR_NUMBER(transfer), KIR_NUMBER(0));

    kir_if(e->k, KIR_NE, kir_named(answer, "answer"), KIR_INT(0), 0, NULL);
    emit_trap(e, VTPU_TRAP_HOST, KIR_INT(transfer), answer);
    kir_end(e->k, NULL);
    emit_crew_end(e);
}

void emit_transfer(struct emitter *e, struct ir_op *op)
{
    const struct op_plan *o = plan_op(e->plan, op);
    bool to_host = op->code == IR_SEND || op->code == IR_OUTFEED;

    if (!to_host)
        call_host(e, o->transfer);
    for (size_t i = 0; i < o->ports.count; i++) {
        const struct port *port = &o->ports.at[i];
        const struct program_staged *staged =
            &e->plan->transfers.at[o->transfer].arrays[port->array];
        /* An operand may have been replaced since its port was made. */
        struct ir_value *value = to_host ? op->operands[i] : port->value;
        struct view host = staged_view(e, staged, value, port->plane);

        if (!to_host)
            load_sizes(e, staged, port->whole);
        if (!to_host && is_scalar(value)) {
            emit_read_scalar(e, value, &host);
            continue;
        }
        emit_crew_begin(e, CREW_FIRST);
        if (to_host && staged->shape.dynamic)
            store_sizes(e, value->type, staged_sizes(staged));
        if (to_host)
            emit_copy(e, value->type, &host, view_of(e, value));
        else
            emit_copy(e, value->type, view_of(e, value), &host);
        emit_crew_end(e);
    }
    if (to_host)
        call_host(e, o->transfer);
}
