/* SPDX-License-Identifier: MIT */
/* Translating addresses, and the scalar unit's loads and stores. */
#include "chip/units/step.h"

bool step_find_slowly(struct step *step, uint64_t address, struct unit_range *out_range)
{
    int fault = step->memory->find(step->memory->opaque, address, false, out_range);

    if (fault)
        return step_fault(step, fault, address);
    step->ranges[step->oldest_range++ % STEP_RANGES] = *out_range;
    return true;
}

static void *find_scalar(struct step *step, int64_t type, int64_t space, uint64_t address,
                         bool write)
{
    if (!unit_type_width(type) || (space != VTPU_SPACE_MEMORY && space != VTPU_SPACE_VMEM))
        step_bad_operand(step);
    else if (address & (unit_type_width(type) - 1))
        step_fault(step, VTPU_FAULT_ALIGNMENT, address);
    else
        return step_element(step, space == VTPU_SPACE_VMEM, address, write);
    return NULL;
}

bool unit_load(struct step *step, const struct op_load *op)
{
    const void *at =
        find_scalar(step, op->type, op->space, (uint64_t)op->address + op->offset, false);
    int width = unit_type_width(op->type);
    uint64_t value;

    if (!at)
        return false;
    if (width == 1)
        value = __atomic_load_n((const uint8_t *)at, __ATOMIC_ACQUIRE);
    else if (width == 2)
        value = __atomic_load_n((const uint16_t *)at, __ATOMIC_ACQUIRE);
    else if (width == 4)
        value = __atomic_load_n((const uint32_t *)at, __ATOMIC_ACQUIRE);
    else
        value = __atomic_load_n((const uint64_t *)at, __ATOMIC_ACQUIRE);
    step->state->registers[op->d] = unit_extend(op->type, value);
    return true;
}

bool unit_store(struct step *step, const struct op_store *op)
{
    void *at = find_scalar(step, op->type, op->space, (uint64_t)op->address + op->offset, true);
    int width = unit_type_width(op->type);
    uint64_t value = op->value;

    if (!at)
        return false;
    if (width == 1)
        __atomic_store_n((uint8_t *)at, (uint8_t)value, __ATOMIC_RELEASE);
    else if (width == 2)
        __atomic_store_n((uint16_t *)at, (uint16_t)value, __ATOMIC_RELEASE);
    else if (width == 4)
        __atomic_store_n((uint32_t *)at, (uint32_t)value, __ATOMIC_RELEASE);
    else
        __atomic_store_n((uint64_t *)at, value, __ATOMIC_RELEASE);
    return true;
}
