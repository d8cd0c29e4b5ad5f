/* SPDX-License-Identifier: MIT */
/*
 * Making host code by copying. A stencil is a few host instructions that the assembler encoded when
 * vtpu was built. A family has the same stencil for every choice of one or two host registers. So
 * nothing is encoded here: at most one field of a copy is filled in, as a linker would.
 */
#ifndef VTPU_CHIP_UNITS_NATIVE_STENCIL_H
#define VTPU_CHIP_UNITS_NATIVE_STENCIL_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct stencil {
    int32_t distance; /* from this field to the code */
    uint16_t size;
    uint16_t hole_end; /* where the instruction ends that has the field to fill in */
};

/* Made by the macros of stencil.inc. */
struct stencil_family {
    uint32_t columns;
    struct stencil stencils[];
};

/* Code in the making. Once `has_failed`, its bytes are of no use, and none is written any more. */
struct stencil_buffer {
    uint8_t *bytes;
    size_t size, capacity; /* at most 1 MiB, which every host's branches can span */
    bool has_failed;
};

/* Appends the stencil for the d-th and the s-th of the family's lists, and gives its hole. */
size_t stencil_copy(struct stencil_buffer *buffer, const struct stencil_family *family, int d,
                    int s);

/* On x86-64, a hole is an instruction's last four bytes. These say what it is on arm64. */

/* A movz and a movk, which end at the hole. */
void stencil_fill_number(struct stencil_buffer *buffer, size_t hole, uint32_t number);
/* The offset of a load or store of 8 bytes: a multiple of 8, below 32 KiB. */
void stencil_fill_offset(struct stencil_buffer *buffer, size_t hole, uint32_t offset);
/* A conditional branch, to a position in the buffer. */
void stencil_fill_target(struct stencil_buffer *buffer, size_t hole, size_t target);

#endif
