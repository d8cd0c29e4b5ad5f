/* SPDX-License-Identifier: MIT */
/* An ir_tiling in XLA's notation, which is how a partitioned module's attributes have it. */
#ifndef VTPU_COMPILER_PARTITION_TILING_H
#define VTPU_COMPILER_PARTITION_TILING_H

#include "compiler/ir/ir.h"

/* Records the tilings of main's arguments and results in the module, and in its attributes. */
void tilings_set(struct ir_module *module, struct ir_tilings arguments, struct ir_tilings results);

/*
 * The tilings of main's arguments or results. A module that was read from text has them only in
 * its attributes. There are none if it was not partitioned, or if they do not fit main.
 */
struct ir_tilings tilings_get(struct ir_module *module, bool of_results);

#endif
