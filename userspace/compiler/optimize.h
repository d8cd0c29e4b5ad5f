/* SPDX-License-Identifier: MIT */
/* The first half of the pipeline, from StableHLO to simpler StableHLO, and how a pass is run. */
#ifndef VTPU_COMPILER_OPTIMIZE_H
#define VTPU_COMPILER_OPTIMIZE_H

#include <vtpu/compiler.h>

#include "compiler/ir/ir.h"

struct pipeline {
    struct ir_module *module;
    vtpu_compile_options options;
};

/* Checks the caller's options, which may be NULL or of another release's size, and copies them. */
struct pipeline pipeline_start(struct ir_module *module, const vtpu_compile_options *options);
/* Runs a pass, and shows its outcome if the options ask for that. */
void pipeline_run(const struct pipeline *pipeline, const char *name,
                  void (*pass)(struct ir_module *module));
/* For a pass that is run in another way: ends its trace, and shows what `print` makes of it. */
void pipeline_finish(const struct pipeline *pipeline, int64_t began, const char *name,
                     void (*print)(struct text *out, void *subject), void *subject);

/* Leaves one flat function, of which the options' bounds, aliases and counts are a part. */
void pipeline_prepare(const struct pipeline *pipeline);
/* Verifies that the arguments' new types suit their users, and simplifies. */
void pipeline_optimize(const struct pipeline *pipeline);
/* Simplifies a function of core ops, and runs the passes that make it faster. */
void pipeline_tune(const struct pipeline *pipeline);

#endif
