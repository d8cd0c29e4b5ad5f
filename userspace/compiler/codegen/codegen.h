/* SPDX-License-Identifier: MIT */
/* Code generation: from a module of core ops to chip code. */
#ifndef VTPU_COMPILER_CODEGEN_CODEGEN_H
#define VTPU_COMPILER_CODEGEN_CODEGEN_H

#include "compiler/optimize.h"
#include "program/executable.h"

/*
 * The caller fills in the program's parameters, results, replicas and partitions: a parameter for
 * each argument of main that is not a token, and a result likewise, in order. This fills in the
 * rest, in the module's arena.
 */
void codegen(const struct pipeline *pipeline, struct program *program);

#endif
