/* SPDX-License-Identifier: MIT */
/*
 * The stencils of which loops are made, as scalar_x86_64.S and scalar_arm64.S define them. `d` and
 * `s` are host registers, of the integer bank unless a comment says otherwise. Stencils also share
 * a few that they name themselves: the frame, the budget, and the address of a load or store.
 */
#ifndef VTPU_CHIP_UNITS_NATIVE_SCALAR_STENCILS_H
#define VTPU_CHIP_UNITS_NATIVE_SCALAR_STENCILS_H

#if defined(__x86_64__) || defined(__aarch64__)
#define HOST_HAS_STENCILS 1
#else
#define HOST_HAS_STENCILS 0
#endif

#define HOST_INTEGERS 8
#define HOST_FLOATS 12

/* Offsets in struct native_frame. */
#define FRAME_BUDGET 0
#define FRAME_REGISTERS 8
#define FRAME_VMEM 16
#define FRAME_INTERRUPT 24
#define FRAME_CALL 32
#define FRAME_SINGLES 40
#define FRAME_WORK_IN_CALLS 48

#define STENCIL_VMEM_SIZE 0x1000000
#define STENCIL_FUNCTION_WORK 32

/* clang-format off */
#define STENCIL_COUNTS                                                                             \
    0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25,  \
    26, 27, 28, 29, 30, 31, 32, 33, 34, 35, 36, 37, 38, 39, 40, 41, 42, 43, 44, 45, 46, 47, 48,    \
    49, 50, 51, 52, 53, 54, 55, 56, 57, 58, 59, 60, 61, 62, 63
/* clang-format on */

#ifndef __ASSEMBLER__
#include "chip/units/native/stencil.h"

/* Less and greater are signed, and below and above unsigned. Each is next to its negation. */
enum condition {
    IF_EQUAL,
    IF_UNEQUAL,
    IF_LESS,
    IF_NOT_LESS,
    IF_NOT_GREATER,
    IF_GREATER,
    IF_BELOW,
    IF_NOT_BELOW,
    IF_NOT_ABOVE,
    IF_ABOVE,
    ALWAYS, /* only `jump` has this */
};

/* clang-format off */
#define FOR_FLOATS(name) stencil_##name##_f32, stencil_##name##_f64
#define FOR_WIDTHS(name) stencil_##name##_1, stencil_##name##_2, stencil_##name##_4, stencil_##name##_8

/* They are weak so that a host that has none links all the same. */
#if !HOST_HAS_STENCILS
__attribute__((weak))
#endif
extern const struct stencil_family
    /* Starts a native_function; returns a number from one. */
    stencil_enter, stencil_leave,
    /* Takes a number from the budget; branches if that is spent or the core is interrupted. */
    stencil_spend, stencil_branch_if_stopped,
    /* Calls frame->call() with a number, which loses both banks; branches if that gave false. */
    stencil_call, stencil_branch_if_failed,
    /*
     * Pass the floats d and s to the function at an offset in frame->singles, and charge its work.
     * That loses both banks, and leaves the result in the first float.
     */
    stencil_pass_floats, stencil_call_single,
    /* Compare d, in 64 or 32 bits, with s or with a signed number. */
    stencil_compare, stencil_compare_32, stencil_compare_number, stencil_compare_32_number,
    /* Right after that: branch on the condition d; d = the condition s; d = s unless IF_BELOW. */
    stencil_branch_if, stencil_set_if, stencil_pick_unless_below,
    stencil_jump,

    /* d = a number of 32 bits, extended by zeros; or the f32 that has those bits. */
    stencil_number, stencil_float_of_number,
    /* Move d, of either bank, from or to the chip's register at an offset. */
    stencil_read, stencil_write, stencil_read_float, FOR_FLOATS(write),

    /* d = f(s) */
    stencil_move, stencil_neg, stencil_not,
    stencil_extend_pred, stencil_extend_s8, stencil_extend_s16, stencil_extend_s32,
    stencil_extend_u8, stencil_extend_u16, stencil_extend_u32,
    /* d = f(d, s), on 64 bits, with the chip's rules for division and for the counts of shifts. */
    stencil_add, stencil_sub, stencil_mul, stencil_and, stencil_or, stencil_xor,
    stencil_shl, stencil_shr, stencil_sar,
    stencil_div_signed, stencil_rem_signed, stencil_min_signed, stencil_max_signed,
    stencil_div_unsigned, stencil_rem_unsigned, stencil_min_unsigned, stencil_max_unsigned,
    /* With a signed number: d = f(s, number) for the first two, and else d = f(d, number). */
    stencil_add_number, stencil_mul_number,
    stencil_and_number, stencil_or_number, stencil_xor_number,
    /* Shift d by s, which here is the count itself. */
    stencil_shl_by, stencil_shr_by, stencil_sar_by,
    /* `pick` comes right after `test` of a pred d. If that is true, it does what `move` does. */
    stencil_test, stencil_pick, stencil_test_for_float, stencil_pick_float,

    /* On floats: d = s; d = f(d); and d = f(d, s), where a comparison sets all bits or none. */
    stencil_move_float,
    FOR_FLOATS(neg), FOR_FLOATS(abs), FOR_FLOATS(sqrt), FOR_FLOATS(floor), FOR_FLOATS(ceil),
    FOR_FLOATS(round_even), stencil_f64_of_f32, stencil_f32_of_f64,
    FOR_FLOATS(add), FOR_FLOATS(sub), FOR_FLOATS(mul), FOR_FLOATS(div), FOR_FLOATS(min),
    FOR_FLOATS(max), FOR_FLOATS(eq), FOR_FLOATS(ne), FOR_FLOATS(lt), FOR_FLOATS(le),
    /* d = f(s), from one bank to the other. A conversion to s64 saturates. */
    stencil_float_of_bits, FOR_FLOATS(bits_of), FOR_FLOATS(s64_of), FOR_FLOATS(s64_to),

    /* The address = d; or d + s; or the host's address of a number in VMEM. */
    stencil_address, stencil_address_sum, stencil_address_in_vmem,
    /* Branches unless the address is a multiple of 2 << d. */
    stencil_check_alignment,
    /*
     * Each check branches unless the address is in VMEM, or in the struct native_site that `site`
     * has chosen by its offset in the frame. It then makes it the host's address, in a way that
     * stays in bounds even while the host speculates past the branch.
     */
    stencil_check_vmem, stencil_site, stencil_check_site,
    /* Move d from or to the host's address. An integer is extended by zeros. */
    FOR_WIDTHS(load), FOR_WIDTHS(store), FOR_FLOATS(load), FOR_FLOATS(store);
/* clang-format on */
#endif

#endif
