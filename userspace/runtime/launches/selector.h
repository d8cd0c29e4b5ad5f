/* SPDX-License-Identifier: MIT */
/* A selector picks a chip for each launch, and counts what becomes of the launches on each chip. */
#ifndef VTPU_RUNTIME_LAUNCHES_SELECTOR_H
#define VTPU_RUNTIME_LAUNCHES_SELECTOR_H

#include "runtime/execution/execution.h"

struct vtpu_selector {
    vtpu_client *client;
    size_t references; /* the handle's, and one for each unfinished launch */
    enum vtpu_selector_policy policy;
    uint32_t next; /* the chip whose turn it is */
    vtpu_selector_info counts;
};

/* Picks a chip. It changes nothing, since the launch may yet be refused. */
uint32_t selector_pick(const vtpu_selector *selector);
void selector_note_enqueued(vtpu_selector *selector, uint32_t chip);
void selector_note_ended(vtpu_selector *selector, uint32_t chip, const vtpu_status *status);

#endif
