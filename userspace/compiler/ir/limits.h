/* SPDX-License-Identifier: MIT */
/* What a program may not exceed. docs/compiler.md lists these for users. */
#ifndef VTPU_COMPILER_IR_LIMITS_H
#define VTPU_COMPILER_IR_LIMITS_H

#include <stdint.h>

#include <vtpu/compiler.h>
#include <vtpu/shape.h>

#define IR_MAX_TEXT_BYTES INT32_MAX
/* Of regions, types, attributes and locations in the text, and of calls and regions together. */
#define IR_MAX_NESTING 200
/* Of an array in a program as it is read. */
#define IR_MAX_TEXT_RANK VTPU_MODULE_MAX_RANK
/* Lowering may double that. A set of dimensions is a uint64_t, with a bit for each. */
#define IR_MAX_RANK 64
/* The most elements in an array, and the largest dimension, stride or padding. */
#define IR_MAX_ELEMENTS VTPU_MAX_ELEMENTS
/* Of operands, results, arguments or tuple members, and of integers in one attribute. */
#define IR_MAX_LIST 65536
/* Replicas times partitions. */
#define IR_MAX_CHIPS 4096
#define IR_MAX_MESH_AXES 32
/* Ops, with their operands and results, once every call is inlined. */
#define IR_MAX_INLINED_SIZE 16000000

#endif
