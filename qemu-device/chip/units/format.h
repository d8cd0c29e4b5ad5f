/* SPDX-License-Identifier: MIT */
/* What isa.h's table says of each opcode, and the checks that need only an instruction's words. */
#ifndef VTPU_CHIP_UNITS_FORMAT_H
#define VTPU_CHIP_UNITS_FORMAT_H

#include "chip/units/step.h"

/* `op` is the instruction's struct op_MNEMONIC. */
typedef bool unit_function(struct step *step, const void *op);

struct format {
    uint8_t work; /* what it costs before it touches an element; 0 if there is no such opcode */
    bool has_destination;
    uint8_t fixed, group;
    unit_function *run; /* NULL for a sync instruction */
};

/* Gives 0 and the format, or an enum vtpu_isa_fault. */
int format_check_header(uint32_t header, const struct format **out_format);

/* Whether the registers exist, and a destination is one. */
static inline bool format_accepts(const struct format *format, const uint32_t *operands,
                                  unsigned count)
{
    uint32_t named = 0;

    for (unsigned i = 0; i < count; i++)
        named |= VTPU_ISA_IS_REG(operands[i]) ? operands[i] : 0;
    return VTPU_ISA_REG_NUMBER(named) < VTPU_ISA_REGISTERS &&
           (!format->has_destination || (count > 0 && VTPU_ISA_IS_REG(operands[0])));
}

static inline int64_t format_group_count(const struct format *format, unsigned count)
{
    return format->group ? (count - format->fixed) / format->group : 0;
}

/* Tells the caller of units_run() of the sync instruction at the state's pc. */
enum unit_stop format_hand_back(struct step *step, uint32_t header, const int64_t *op);

#endif
