/* SPDX-License-Identifier: MIT */
#include "chip/units/native/native.h"

#include "chip/units/local.h"

/*
 * A loop is translated once the interpreter has spent about as long in it as that will take. The
 * costs are in interpreted instructions. Most of the first is for changing the pages' protection.
 */
#define COST_OF_A_LOOP 2048
#define COST_OF_AN_INSTRUCTION 24
#define WORK_PER_COST 4
#define NEVER_AGAIN UINT16_MAX

#define IS_AT(field, offset) \
    _Static_assert(offsetof(struct native_frame, field) == (offset), #field)
#if HOST_HAS_STENCILS
IS_AT(budget, FRAME_BUDGET);
IS_AT(registers, FRAME_REGISTERS);
IS_AT(vmem, FRAME_VMEM);
IS_AT(interrupt, FRAME_INTERRUPT);
IS_AT(call, FRAME_CALL);
IS_AT(singles, FRAME_SINGLES);
IS_AT(work_in_calls, FRAME_WORK_IN_CALLS);
#endif
_Static_assert(STENCIL_VMEM_SIZE == VTPU_ISA_VMEM_SIZE, "the stencils check VMEM's bounds");

static bool call_unit(struct native_frame *frame, uint32_t index)
{
    struct instruction *instruction = &frame->instructions[index];
    struct step *step = frame->step;
    const uint64_t before = step->work;
    const bool is_done = instruction_run(step, instruction);

    step->work += instruction->work;
    frame->budget -= step->work - before;
    frame->work_in_calls += step->work - before;
    return is_done;
}

static void translate_if_hot(struct step *step, struct passage *passage, struct instruction *branch)
{
    struct native *native = &step->local->native;
    struct translator *t = &native->translator;
    const unsigned first = branch->target - passage->instructions;
    const unsigned last = branch - passage->instructions, length = last - first + 1;
    const unsigned cost = COST_OF_A_LOOP + COST_OF_AN_INSTRUCTION * length;
    const uint8_t *code;

    if (++branch->turns * length < (step->local->is_eager ? 2 * length : cost))
        return;
    branch->turns = NEVER_AGAIN;
    if (!HOST_HAS_STENCILS || native->code.is_refused)
        return;
    step->work += WORK_PER_COST * cost;
    t->path = step->path;
    if (!translate_loop(t, passage->instructions, first, last))
        return;
    code = host_code_add(&native->code, t->buffer.bytes, t->buffer.size);
    if (!code) {
        step->local->code.is_full |= !native->code.is_refused;
        return;
    }
    for (unsigned i = first; i <= last; i++)
        if (t->labels[i].is_head)
            passage->instructions[i].native = (native_function *)(code + t->labels[i].entrance);
}

struct instruction *native_run_loop(struct step *step, struct passage *passage,
                                    struct instruction *branch)
{
    struct native_frame *frame = &step->local->native.frame;
    struct instruction *head = branch->target;
    uint64_t budget, work_before;
    uint32_t next;

    /* A branch that is taken here is not part of native code, even if its target is. */
    if (branch->turns != NEVER_AGAIN)
        translate_if_hot(step, passage, branch);
    if (!head->native || step_must_stop(step))
        return head;

    budget = step->most_work - step->work < INT32_MAX ? step->most_work - step->work : INT32_MAX;
    work_before = step->work;
    frame->budget = budget;
    frame->registers = step->state->registers;
    frame->vmem = step->state->vmem;
    frame->interrupt = step->interrupt;
    frame->call = call_unit;
    frame->singles = step->path->functions->singles;
    frame->step = step;
    frame->instructions = passage->instructions;
    frame->work_in_calls = 0;
    next = head->native(frame);

    step->work = work_before + (budget - frame->budget);
    step->event->instructions += budget - frame->budget - frame->work_in_calls;
    return &passage->instructions[next];
}

void native_note_access(struct step *step, const struct instruction *access)
{
    /* A store's operands lie as a load's do. */
    const struct op_load *op = (const struct op_load *)access->op;
    const struct unit_range range =
        step_known_range(step, false, (uint64_t)op->address + op->offset);
    struct native *native = &step->local->native;
    struct native_site *site = &native->frame.sites[access->site - 1];

    if (range.size == 0)
        return;
    if (site->size == 0)
        native->filled_sites[native->filled_count++] = access->site - 1;
    *site = (struct native_site){range.start, range.size, range.memory};
}
