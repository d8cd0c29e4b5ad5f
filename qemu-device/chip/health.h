/* SPDX-License-Identifier: MIT */
/* The chip's beat, the faults that can be injected, and the reset that ends them. */
#ifndef VTPU_CHIP_HEALTH_H
#define VTPU_CHIP_HEALTH_H

#include "chip/model.h"

void chip_health_tick(struct vtpu_chip *chip);

/* NULL, or a static message that says what is wrong. */
const char *chip_health_inject(struct vtpu_chip *chip, unsigned kind, uint32_t argument);

/* As VTPU_REG_SLEEP does. */
void chip_health_set_asleep(struct vtpu_chip *chip, bool asleep);

/* Brings all but HBM to its state at power-on. */
void chip_health_forget(struct vtpu_chip *chip);
void chip_health_reset(struct vtpu_chip *chip);

#endif
