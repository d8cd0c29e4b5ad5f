/* SPDX-License-Identifier: MIT */
/*
 * A file of tests that are text in, text out. It holds cases of this form:
 *
 *     // ==== name
 *     // passes: fold remove_dead_code      (or no such line, to read and print)
 *     the program
 *     // ---- gives                         (or: // ---- fails: part of the message)
 *     the program as it is then printed
 */
#ifndef VTPU_TESTS_COMPILER_CASE_FILE_H
#define VTPU_TESTS_COMPILER_CASE_FILE_H

#include "testing.h"

#include "support/arena.h"

#define MAX_CASES 256

struct text_case {
    const char *name;
    const char *passes;
    const char *input;
    const char *output; /* Or part of the message. */
    bool fails;

    struct arena arena;
    const char *printed;
};

/* Fills in a test for each case, whose state is its struct text_case. Gives 0 for a bad file. */
size_t read_cases(const char *path, void (*run)(void **state), struct CMUnitTest tests[MAX_CASES]);
/* Calls `transform`, which sets the case's `printed`, and checks that or its failure. */
void check_case(struct text_case *c, void (*transform)(void *c));

#endif
