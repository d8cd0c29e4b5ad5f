/* SPDX-License-Identifier: MIT */
/*
 * Plans the program, and then writes it op by op. All cores run the same code and hold the same
 * scalars, so they take the same branches. They share out the blocks of a large kernel, and leave a
 * small one, or a loop of nothing but small ones, to the first core.
 */
#include "compiler/codegen/steps.h"

static void emit_region(struct emitter *e, struct ir_region *region);

static bool has_control(const struct ir_op *op)
{
    return op->code == IR_WHILE || op->code == IR_CASE;
}

/* Marks each loop and branch that holds a large kernel, and says whether the region holds one. */
static bool find_large_work(struct plan *plan, const struct ir_region *region)
{
    bool found = false;

    IR_FOR_EACH_OP (op, region) {
        struct op_plan *o = plan_op(plan, op);

        for (int i = 0; has_control(op) && i < op->region_count; i++)
            o->is_large |= find_large_work(plan, op->regions[i]);
        found |= o->is_large && o->kernel == op && !plan_is_idle(plan, op);
    }
    return found;
}

static void move_scalars(struct emitter *e, const struct ir_op *op, struct ir_value *const *from)
{
    int taken = e->a->taken;

    for (int i = 0; i < op->result_count; i++) {
        if (!is_scalar(op->results[i]) || (op->code == IR_WHILE && !is_carried(op, i)))
            continue;
        emit_set_scalar(e, op->results[i],
                        asm_load(e->a, VTPU_ISA_U64, VTPU_SPACE_VMEM, IMM(slot_of(e, from[i])), 0));
        e->a->taken = taken;
    }
}

/* Paths of control meet only after a barrier, so that what precedes them does not matter. */
static void emit_while(struct emitter *e, struct ir_op *op)
{
    struct label top = {0}, end = {0};
    int taken = e->a->taken;

    move_scalars(e, op, op->operands);
    emit_barrier(e);
    asm_place(e->a, &top);
    emit_region(e, op->regions[0]);
    emit_barrier(e);
    asm_branch(e->a, VTPU_OP_BEQ, emit_integer(e, op->regions[0]->last->operands[0]), IMM(0), &end);
    e->a->taken = taken;
    emit_region(e, op->regions[1]);
    move_scalars(e, op, op->regions[1]->last->operands);
    emit_barrier(e);
    asm_jump(e->a, &top);
    asm_place(e->a, &end);
}

/* An index that is out of range takes the last branch. */
static void emit_case(struct emitter *e, struct ir_op *op)
{
    struct label end = {0};
    int taken = e->a->taken;

    emit_barrier(e);
    for (int i = 0; i < op->region_count; i++) {
        struct label next = {0};

        if (i + 1 < op->region_count)
            asm_branch(e->a, VTPU_OP_BNE, emit_integer(e, op->operands[0]), IMM(i), &next);
        e->a->taken = taken;
        emit_region(e, op->regions[i]);
        move_scalars(e, op, op->regions[i]->last->operands);
        emit_barrier(e);
        asm_jump(e->a, &end);
        asm_place(e->a, &next);
    }
    asm_place(e->a, &end);
}

/* The turns touch different rows, so each core runs those that it claims as if it were alone. */
static void emit_stripes(struct emitter *e, struct ir_op *op)
{
    int64_t count = plan_op(e->plan, op)->stripes;

    emit_crew_begin(e, CREW_SHARED);

    struct loop loop = emit_loop_begin(e, IMM(count), true);

    emit_set_scalar(e, op->results[0], loop.index);
    e->alone = e->in_stripe = true;
    e->plan->repeats = (double)count;
    emit_region(e, op->regions[1]);
    e->plan->repeats = 1;
    e->alone = e->in_stripe = false;
    emit_loop_end(e, &loop);
    emit_crew_end(e);
}

static void emit_control(struct emitter *e, struct ir_op *op)
{
    if (plan_op(e->plan, op)->stripes)
        emit_stripes(e, op);
    else if (op->code == IR_WHILE)
        emit_while(e, op);
    else
        emit_case(e, op);
}

/* The first core runs it with no barriers, and hands the scalars that it gave to the others. */
static void emit_control_alone(struct emitter *e, struct ir_op *op)
{
    int64_t first_slot = 0, size = 0;

    for (int i = op->result_count - 1; i >= 0; i--) {
        if (is_scalar(op->results[i])) {
            first_slot = slot_of(e, op->results[i]);
            size += SLOT_SIZE;
        }
    }
    emit_crew_begin(e, CREW_FIRST);
    e->alone = true;
    emit_control(e, op);
    e->alone = false;
    e->crew = CREW_FIRST;
    if (size)
        emit_move_words(e, VTPU_SPACE_MEMORY, e->scratch, VTPU_SPACE_VMEM, IMM(first_slot), size);
    emit_crew_end(e);
    if (size) {
        emit_crew_begin(e, CREW_EACH);
        emit_move_words(e, VTPU_SPACE_VMEM, IMM(first_slot), VTPU_SPACE_MEMORY, e->scratch, size);
        emit_crew_end(e);
    }
}

static void emit_kernel(struct emitter *e, struct ir_op *op,
                        void (*kernel)(struct emitter *e, struct ir_op *op))
{
    const struct op_plan *o = plan_op(e->plan, op);

    if (o->kernel != op || plan_is_idle(e->plan, op))
        return;
    emit_crew_begin(e, is_scalar(*op->results) ? CREW_EACH
                       : o->is_large           ? CREW_SHARED
                                               : CREW_FIRST);
    emit_within_vmem(e, op, kernel);
    emit_crew_end(e);
}

static void emit_op(struct emitter *e, struct ir_op *op)
{
    static void (*const kernels[IR_OPCODE_COUNT])(struct emitter *, struct ir_op *) = {
        [IR_UPDATE] = emit_update,       [IR_REDUCE] = emit_reduce,
        [IR_DOT_GENERAL] = emit_dot,     [IR_ROW_GATHER] = emit_gather,
        [IR_ROW_SCATTER] = emit_scatter, [IR_EXCHANGE] = emit_exchange,
    };

    switch (op->code) {
    case IR_CONSTANT:
    case IR_UNDEFINED:
    case IR_CREATE_TOKEN:
    case IR_AFTER_ALL:
    case IR_RETURN:
        break;
    case IR_WHILE:
    case IR_CASE:
        if (e->alone || plan_op(e->plan, op)->is_large)
            emit_control(e, op);
        else
            emit_control_alone(e, op);
        break;
    case IR_SEND:
    case IR_RECV:
    case IR_OUTFEED:
    case IR_INFEED:
        emit_transfer(e, op);
        break;
    case IR_CHECK:
        emit_check(e, op);
        break;
    default:
        if (kernels[op->code] || is_map(op))
            emit_kernel(e, op, is_map(op) ? emit_map : kernels[op->code]);
        else if (!is_view(op))
            emit_scalar_op(e, op);
    }
}

/* Homes are final by now, so each view is worked out again. */
static void update_views(struct plan *plan, int count, struct ir_value *const *values)
{
    for (int i = 0; i < count; i++)
        if (is_live_array(values[i]) && !plan_view(plan, values[i]))
            ir_fail(values[i]->op, VTPU_INTERNAL, "its operand's layout has changed");
}

static void emit_region(struct emitter *e, struct ir_region *region)
{
    int taken = e->a->taken;

    update_views(e->plan, region->argument_count, region->arguments);
    IR_FOR_EACH_OP (op, region) {
        update_views(e->plan, op->result_count, op->results);
        steps_record(e, op, emit_op);
        e->a->taken = taken;
    }
}

void codegen(struct ir_module *module, struct program *program)
{
    struct arena *arena = module->arena;
    struct plan plan = {module, arena, program, .repeats = 1};
    struct assembler a = {arena};
    struct emitter e = {&plan, arena, &a, .last_crew = CREW_NONE, .steps = steps_begin(&plan)};

    plan_ports(&plan);
    plan_stripes(&plan);
    plan_parts(&plan);
    plan_copies(&plan);
    plan_fusion(&plan);
    plan_slots(&plan);
    plan_homes(&plan);

    e.alone = !find_large_work(&plan, module->main->body);
    launch_emit_start(&a);
    e.constants = LAUNCH_FIELD(&a, constants);
    e.scratch = LAUNCH_FIELD(&a, scratch);
    /* It has no use for more cores than it asks for, but does no harm if it is given them. */
    if (e.alone) {
        struct label first = {0};

        asm_branch(&a, VTPU_OP_BEQ, REG(VTPU_ISA_R_CORE), IMM(0), &first);
        asm_emit(&a, VTPU_OP_HALT, 0, NULL);
        asm_place(&a, &first);
    }
    emit_inputs(&e);
    emit_region(&e, module->main->body);
    emit_outputs(&e);
    launch_emit_end(&a);

    program->cores = e.alone;
    program->code = a.words.at;
    program->code_words = a.words.count;
    program->messages = e.messages.at;
    program->message_count = e.messages.count;
}
