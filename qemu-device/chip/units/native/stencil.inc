/* SPDX-License-Identifier: MIT */
/*
 * The macros with which a .S file makes the tables that stencil.h describes.
 *
 *     PAIRS(name, DS, SS, instruction; instruction)
 *
 * makes the family stencil_name, with a stencil for each \d of the list DS and each \s of SS. The
 * lists are macros. EACH has only \d, and ONE has neither. HOLE follows the one instruction, if
 * any, that is patched when it is copied.
 */
#ifdef __x86_64__
#include <cet.h>
#endif

/* Stencils are data, so they do not stand in the way of a guarded stack or guarded branches. */
    .section .note.GNU-stack, "", %progbits
#ifdef __ARM_FEATURE_BTI_DEFAULT
    .section .note.gnu.property, "a"
    .balign 8
    .long 4, 16, 5
    .asciz "GNU"
    .long 0xc0000000, 4, 3, 0 /* GNU_PROPERTY_AARCH64_FEATURE_1_AND: BTI and PAC */
#endif

    .section .rodata.stencils, "a"
    .balign 4

.macro begin_family name, columns:vararg
    .set .Lcolumns, 0
    .irp column, \columns
    .set .Lcolumns, .Lcolumns + 1
    .endr
    .pushsection .rodata.stencil_families, "a"
    .balign 4
    .globl \name
    .hidden \name
\name:
    .long .Lcolumns
    .popsection
.endm

.macro add_row d, columns:vararg
    .irp s, \columns
8000:
8002:
    stencil_body \d, \s
8001:
    .pushsection .rodata.stencil_families, "a"
    .long 8000b - .
    .short 8001b - 8000b, 8002b - 8000b
    .popsection
    .endr
.endm

.macro add_rows columns, rows:vararg
    .irp d, \rows
    add_row \d, \columns
    .endr
.endm

#define HOLE 8002:
#define QUOTED(...) #__VA_ARGS__
/* Clang warns of a body that has a $ and names no parameter, so an empty condition names one. */
#define STENCIL_BODY(...) .macro stencil_body d, s; .ifb \d; .endif; __VA_ARGS__; .endm
#define PAIRS(name, ds, ss, ...)                                 \
    STENCIL_BODY(__VA_ARGS__); begin_family stencil_##name, ss; \
    add_rows QUOTED(ss), ds; .purgem stencil_body
#define EACH(name, ds, ...)                                     \
    STENCIL_BODY(__VA_ARGS__); begin_family stencil_##name, 0; \
    add_rows 0, ds; .purgem stencil_body
#define ONE(name, ...) EACH(name, 0, __VA_ARGS__)
