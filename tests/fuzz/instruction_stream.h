/* SPDX-License-Identifier: MIT */
/*
 * Makes chip code of a fuzzer's bytes. Raw words seldom get past the decoder, so most bytes choose
 * an instruction from isa.h's table, or an operand that suits its name. Any word can still occur.
 */
#ifndef VTPU_TESTS_FUZZ_INSTRUCTION_STREAM_H
#define VTPU_TESTS_FUZZ_INSTRUCTION_STREAM_H

#include <stddef.h>
#include <stdint.h>

#define STREAM_WORDS 2048

/* Addresses gather round both ends of this, which should be mapped, and of VMEM. */
#define STREAM_DATA 0x200000
#define STREAM_DATA_SIZE 0x200000

/* Gives the number of words. The last is a halt. */
size_t instruction_stream(const uint8_t *data, size_t size, uint32_t out_words[STREAM_WORDS]);

/* loop_stream() writes the first registers. These it only reads, for loads and stores. */
#define LOOP_VMEM_ADDRESSES 40
#define LOOP_MEMORY_ADDRESSES 44
#define LOOP_OFFSETS 48
#define LOOP_REGISTERS 52

/* The same, but mostly valid scalar instructions, in loops. The last jumps to the first. */
size_t loop_stream(const uint8_t *data, size_t size, uint32_t out_words[STREAM_WORDS]);

#endif
