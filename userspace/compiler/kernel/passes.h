/* SPDX-License-Identifier: MIT */
/* What is done with a kernel program once it is built, in the order of doing it. */
#ifndef VTPU_COMPILER_KERNEL_PASSES_H
#define VTPU_COMPILER_KERNEL_PASSES_H

#include "compiler/kernel/ir.h"

/* Fails with `code`, and a message that has the op's location and text. The others rely on it. */
void kir_verify(struct kir_program *program, enum vtpu_code code);

/* Folds constants and branches, merges equal ops, and moves invariants out of their loops. */
void kir_simplify(struct kir_program *program);
/* In loops: reuses loaded elements, and turns bounds checks into branches. */
void kir_shorten_turns(struct kir_program *program);
/* Removes the scalars, loads, carried values and buffers that nothing needs. */
void kir_remove_dead_code(struct kir_program *program);
/* In loops: moves ops towards their uses, so that fewer scalars are alive at once. */
void kir_sink(struct kir_program *program);

/* Gives each buffer an address. Buffers share room where their lifetimes allow it. */
void kir_allocate_vmem(struct kir_program *program);
/* The bytes that a `buffer` op takes there, with its padding. */
int64_t kir_buffer_room(const struct kir_op *buffer);

/* Gives each scalar one of the first `count` free registers, or else a word of VMEM. */
void kir_allocate_registers(struct kir_program *program, int count);
#define KIR_ALL_REGISTERS 188

struct kir_code {
    const uint32_t *words;
    size_t word_count;
    /* For each `step` and `end_step` that is left, in order. */
    LIST(struct kir_step_mark {
        int64_t number;
        bool ends;
        size_t word;
    })
    marks;
};

/* The program's instructions, between the start and the end that <vtpu/launch.h> asks for. */
struct kir_code kir_encode(struct kir_program *program);

#endif
