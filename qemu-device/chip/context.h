/* SPDX-License-Identifier: MIT */
/* A context: an address space, its queues, and its place in a system. */
#ifndef VTPU_CHIP_CONTEXT_H
#define VTPU_CHIP_CONTEXT_H

#include "chip/model.h"

/* The command's `id` is in range and free. */
enum vtpu_hw_result chip_context_create(struct vtpu_chip *chip,
                                        const struct vtpu_hw_command *command);
void chip_context_destroy(struct context *context);

/* The host's close, which returns once the context is quiet. */
enum vtpu_hw_result chip_context_close(struct context *context, uint32_t cause, uint32_t member);
/* The chip's own, which does not wait. chip_jobs_advance() must follow. */
void chip_context_fail(struct context *context, enum vtpu_hw_close cause);
void chip_context_reopen(struct context *context);

enum vtpu_hw_result chip_context_join(struct context *context,
                                      const struct vtpu_hw_command *command);

/* Counts one beat of the chip against the host's. */
void chip_context_check_beat(struct context *context);

#endif
