/* SPDX-License-Identifier: MIT */
/* What a host thread needs to run any chain. Its size is fixed, so no program can make it grow. */
#ifndef VTPU_CHIP_UNITS_CHAIN_WORKSHOP_H
#define VTPU_CHIP_UNITS_CHAIN_WORKSHOP_H

#include "chip/units/chain/fold.h"
#include "chip/units/chain/windows.h"
#include "chip/units/native/host_code.h"

#define LOG_KEPT_PLANS 8

struct chain_workshop {
    _Alignas(LINE_SIZE) uint8_t slots[SLOTS_SIZE];
    struct fold_room fold_room;
    /* By the links' numbers. */
    uint64_t uniforms[VTPU_ISA_MAX_LINKS];
    struct chain_window windows[VTPU_ISA_MAX_LINKS];
    /* By a hash of their words, so the same chain in many layers of a network has one plan. */
    struct chain_plan plans[1 << LOG_KEPT_PLANS];
    struct host_code code;
    bool is_eager; /* for tests: every plan is hot at once */
};

/* Gives the plan loops of host code, if the host has stencils for any of its links. */
void chain_make_native(struct chain_workshop *workshop, struct chain_plan *plan);

#endif
