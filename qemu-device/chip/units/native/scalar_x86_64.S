/* SPDX-License-Identifier: MIT */
/*
 * The stencils of scalar_stencils.h for x86-64. They need only SSE2, but for the three roundings.
 *
 *   r8 to r15   the integer bank         rbp  the frame     rbx  the chip's registers
 *   xmm0 to 11  the float bank           rdi  the budget    rsi  VMEM
 *   rcx, rdx, xmm13 to 15  scratch       rax  the address, and scratch
 */
#include "chip/units/native/stencil.inc"

#ifdef __x86_64__
#include "chip/units/native/scalar_stencils.h"

#define INTEGERS 8, 9, 10, 11, 12, 13, 14, 15
#define FLOATS 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11
#define LOW_BITS 1, 3, 7
#define CONDITIONS e, ne, l, ge, le, g, b, ae, be, a

#define D %r\d
#define D32 %r\d\()d
#define D16 %r\d\()w
#define D8 %r\d\()b
#define S %r\s
#define S32 %r\s\()d
#define S16 %r\s\()w
#define S8 %r\s\()b
#define FD %xmm\d
#define FS %xmm\s

/* These stand in holes, and are too large for a field of one byte. */
#define NUMBER 0x1000
#define TARGET . + 0x1000; HOLE

#define ON_INTEGERS(name, ...) PAIRS(name, INTEGERS, INTEGERS, __VA_ARGS__)
#define ON_FLOATS(name, ...) PAIRS(name, FLOATS, FLOATS, __VA_ARGS__)

/* ---- Control ---- */

#define LOAD_FROM_FRAME mov FRAME_BUDGET(%rbp), %rdi; mov FRAME_VMEM(%rbp), %rsi

ONE(enter,
    endbr64;
    push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15; push %rax;
    mov %rdi, %rbp;
    mov FRAME_REGISTERS(%rbp), %rbx;
    LOAD_FROM_FRAME)
ONE(leave,
    mov $(NUMBER), %eax; HOLE
    mov %rdi, FRAME_BUDGET(%rbp);
    pop %rcx; pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp;
    ret)
ONE(spend, sub $(NUMBER), %rdi; HOLE)
ONE(branch_if_stopped,
    mov FRAME_INTERRUPT(%rbp), %rax; mov (%rax), %eax; neg %rax; or %rdi, %rax; js TARGET)
ONE(call,
    mov %rdi, FRAME_BUDGET(%rbp);
    mov %rbp, %rdi;
    mov $(NUMBER), %esi; HOLE
    call *FRAME_CALL(%rbp);
    LOAD_FROM_FRAME)
ONE(branch_if_failed, test %al, %al; jz TARGET)
ON_FLOATS(pass_floats, movaps FS, %xmm15; movaps FD, %xmm0; movaps %xmm15, %xmm1)
ONE(call_single,
    sub $(STENCIL_FUNCTION_WORK), %rdi; addq $(STENCIL_FUNCTION_WORK), FRAME_WORK_IN_CALLS(%rbp);
    mov %rdi, FRAME_BUDGET(%rbp);
    mov FRAME_SINGLES(%rbp), %rax;
    call *NUMBER(%rax); HOLE
    LOAD_FROM_FRAME)
ONE(jump, jmp TARGET)
ON_INTEGERS(compare, cmp S, D)
ON_INTEGERS(compare_32, cmp S32, D32)
EACH(compare_number, INTEGERS, cmp $(NUMBER), D; HOLE)
EACH(compare_32_number, INTEGERS, cmp $(NUMBER), D32; HOLE)
EACH(branch_if, CONDITIONS, j\d TARGET)
PAIRS(set_if, INTEGERS, CONDITIONS, set\s %dl; movzbl %dl, D32)
ON_INTEGERS(pick_unless_below, cmovae S, D)

EACH(number, INTEGERS, mov $(NUMBER), D32; HOLE)
EACH(float_of_number, FLOATS, mov $(NUMBER), %edx; HOLE movd %edx, FD)
EACH(read, INTEGERS, mov NUMBER(%rbx), D; HOLE)
EACH(write, INTEGERS, mov D, NUMBER(%rbx); HOLE)
EACH(read_float, FLOATS, movq NUMBER(%rbx), FD; HOLE)
EACH(write_f32, FLOATS, movd FD, %edx; mov %rdx, NUMBER(%rbx); HOLE)
EACH(write_f64, FLOATS, movq FD, NUMBER(%rbx); HOLE)

/* ---- Integers ---- */

ON_INTEGERS(move, mov S, D)
ON_INTEGERS(neg, mov S, D; neg D)
ON_INTEGERS(not, mov S, D; not D)
ON_INTEGERS(extend_pred, test S8, S8; setnz %dl; movzbl %dl, D32)
ON_INTEGERS(extend_s8, movsbq S8, D)
ON_INTEGERS(extend_s16, movswq S16, D)
ON_INTEGERS(extend_s32, movslq S32, D)
ON_INTEGERS(extend_u8, movzbl S8, D32)
ON_INTEGERS(extend_u16, movzwl S16, D32)
ON_INTEGERS(extend_u32, mov S32, D32)

ON_INTEGERS(add, add S, D)
ON_INTEGERS(sub, sub S, D)
ON_INTEGERS(mul, imul S, D)
ON_INTEGERS(and, and S, D)
ON_INTEGERS(or, or S, D)
ON_INTEGERS(xor, xor S, D)
ON_INTEGERS(shl, mov S32, %ecx; shl %cl, D)
ON_INTEGERS(shr, mov S32, %ecx; shr %cl, D)
ON_INTEGERS(sar, mov S32, %ecx; sar %cl, D)
ON_INTEGERS(add_number, lea NUMBER(S), D; HOLE)
ON_INTEGERS(mul_number, imul $(NUMBER), S, D; HOLE)
EACH(and_number, INTEGERS, and $(NUMBER), D; HOLE)
EACH(or_number, INTEGERS, or $(NUMBER), D; HOLE)
EACH(xor_number, INTEGERS, xor $(NUMBER), D; HOLE)
PAIRS(shl_by, INTEGERS, STENCIL_COUNTS, shl $(\s), D)
PAIRS(shr_by, INTEGERS, STENCIL_COUNTS, shr $(\s), D)
PAIRS(sar_by, INTEGERS, STENCIL_COUNTS, sar $(\s), D)

ON_INTEGERS(min_signed, cmp S, D; cmovg S, D)
ON_INTEGERS(max_signed, cmp S, D; cmovl S, D)
ON_INTEGERS(min_unsigned, cmp S, D; cmova S, D)
ON_INTEGERS(max_unsigned, cmp S, D; cmovb S, D)

/*
 * These leave the quotient in rax and the remainder in rdx. The host traps on a divisor of 0, and
 * may on one of -1, so those two go round its instruction.
 */
#define DIVIDE_UNSIGNED                                \
    mov $-1, %rax; mov D, %rdx; test S, S; jz 1f;      \
    mov D, %rax; xor %edx, %edx; div S; 1:
#define DIVIDE_SIGNED                                  \
    mov $-1, %rax; mov D, %rdx; test S, S; jz 1f;      \
    mov D, %rax; neg %rax; xor %edx, %edx; cmp $-1, S; \
    je 1f; mov D, %rax; cqo; idiv S; 1:

ON_INTEGERS(div_signed, DIVIDE_SIGNED mov %rax, D)
ON_INTEGERS(rem_signed, DIVIDE_SIGNED mov %rdx, D)
ON_INTEGERS(div_unsigned, DIVIDE_UNSIGNED mov %rax, D)
ON_INTEGERS(rem_unsigned, DIVIDE_UNSIGNED mov %rdx, D)

EACH(test, INTEGERS, test D8, D8)
ON_INTEGERS(pick, cmovnz S, D)

/* ---- Floats ---- */

ON_FLOATS(move_float, movaps FS, FD)
EACH(test_for_float, INTEGERS, mov D32, %edx; neg %dl; sbb %rdx, %rdx; movq %rdx, %xmm15)
ON_FLOATS(pick_float, movaps FS, %xmm14; xorps FD, %xmm14; andps %xmm15, %xmm14; xorps %xmm14, FD)

/* The bits of both orders of a comparison are joined, as kernels/arithmetic.c explains. */
#define BOTH_ORDERS(choose) movaps FS, %xmm14; choose FD, %xmm14; choose FS, FD
#define ALL_BITS pcmpeqd %xmm15, %xmm15

/* `ss` is the suffix of an instruction on one float, and `lane` that of a shift of its bits. */
#define FLOAT_STENCILS(f, ss, lane, sign)                                                    \
    EACH(neg_##f, FLOATS, ALL_BITS; psll##lane $(sign), %xmm15; xorps %xmm15, FD);           \
    EACH(abs_##f, FLOATS, ALL_BITS; psrl##lane $1, %xmm15; andps %xmm15, FD);                \
    EACH(sqrt_##f, FLOATS, sqrt##ss FD, FD);                                                 \
    EACH(round_even_##f, FLOATS, round##ss $8, FD, FD);                                      \
    EACH(floor_##f, FLOATS, round##ss $9, FD, FD);                                           \
    EACH(ceil_##f, FLOATS, round##ss $10, FD, FD);                                           \
    ON_FLOATS(add_##f, add##ss FS, FD);                                                      \
    ON_FLOATS(sub_##f, sub##ss FS, FD);                                                      \
    ON_FLOATS(mul_##f, mul##ss FS, FD);                                                      \
    ON_FLOATS(div_##f, div##ss FS, FD);                                                      \
    ON_FLOATS(min_##f, BOTH_ORDERS(min##ss); orps %xmm14, FD);                               \
    ON_FLOATS(max_##f, BOTH_ORDERS(max##ss); ALL_BITS; psll##lane $(sign), %xmm15;           \
              movaps FD, %xmm13; xorps %xmm14, %xmm13; andps %xmm15, %xmm13;                 \
              orps %xmm14, FD; xorps %xmm13, FD);                                            \
    ON_FLOATS(eq_##f, cmpeq##ss FS, FD);                                                     \
    ON_FLOATS(ne_##f, cmpneq##ss FS, FD);                                                    \
    ON_FLOATS(lt_##f, cmplt##ss FS, FD);                                                     \
    ON_FLOATS(le_##f, cmple##ss FS, FD);                                                     \
    PAIRS(s64_to_##f, FLOATS, INTEGERS, xorps FD, FD; cvtsi2##ss S, FD);                     \
    /* The host gives the least integer for whatever is out of range, and for a NaN. */      \
    PAIRS(s64_of_##f, INTEGERS, FLOATS, cvtt##ss##2si FS, D; cmp $1, D; jno 1f;              \
          xorps %xmm15, %xmm15; ucomi##ss %xmm15, FS; jp 2f; jb 1f; not D; jmp 1f;           \
          2: xor D32, D32; 1:);                                                              \
    EACH(load_##f, FLOATS, mov##ss (%rax), FD);                                              \
    EACH(store_##f, FLOATS, mov##ss FD, (%rax))

FLOAT_STENCILS(f32, ss, d, 31)
FLOAT_STENCILS(f64, sd, q, 63)

EACH(f64_of_f32, FLOATS, cvtss2sd FD, FD)
EACH(f32_of_f64, FLOATS, cvtsd2ss FD, FD)
PAIRS(float_of_bits, FLOATS, INTEGERS, movq S, FD)
PAIRS(bits_of_f32, INTEGERS, FLOATS, movd FS, D32)
PAIRS(bits_of_f64, INTEGERS, FLOATS, movq FS, D)

/* ---- Memory ---- */

EACH(address, INTEGERS, mov D, %rax)
ON_INTEGERS(address_sum, lea (D, S), %rax)
ONE(address_in_vmem, lea NUMBER(%rsi), %rax; HOLE)
EACH(check_alignment, LOW_BITS, test $(\d), %al; jnz TARGET)
ONE(check_vmem,
    cmp $(STENCIL_VMEM_SIZE), %rax; jae TARGET and $(STENCIL_VMEM_SIZE - 1), %eax; add %rsi, %rax)
ONE(site, lea NUMBER(%rbp), %rcx; HOLE)
ONE(check_site,
    sub (%rcx), %rax; cmp 8(%rcx), %rax; jae TARGET
    sbb %rdx, %rdx; and %rdx, %rax; add 16(%rcx), %rax)

EACH(load_1, INTEGERS, movzbl (%rax), D32)
EACH(load_2, INTEGERS, movzwl (%rax), D32)
EACH(load_4, INTEGERS, mov (%rax), D32)
EACH(load_8, INTEGERS, mov (%rax), D)
EACH(store_1, INTEGERS, mov D8, (%rax))
EACH(store_2, INTEGERS, mov D16, (%rax))
EACH(store_4, INTEGERS, mov D32, (%rax))
EACH(store_8, INTEGERS, mov D, (%rax))
#endif
