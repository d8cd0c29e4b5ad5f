/* SPDX-License-Identifier: MIT */
#include "program/disassemble.h"

#include "rig.h"

#define R VTPU_ISA_REG
#define I VTPU_ISA_IMM
#define OP(name, count) VTPU_ISA_HEADER(VTPU_OP_##name, count)

struct listing {
    struct text text;
    const uint32_t *words;
    size_t size;
};

static void list(void *context)
{
    struct listing *listing = context;

    disassemble(&listing->text, listing->words, listing->size);
}

static void check(const uint32_t *words, size_t size, const char *expected)
{
    struct arena arena = {0};
    struct listing listing = {{.arena = &arena}, words, size};

    assert_null(arena_try(&arena, list, &listing));
    assert_string_equal(listing.text.data, expected);
    arena_release(&arena);
}

/* clang-format off */
static void scalar_and_sync(void **state)
{
    const uint32_t code[] = {
        OP(LOAD, 5), R(4), I(VTPU_ISA_S64), I(VTPU_SPACE_MEMORY), R(1), I(-8),
        OP(BLT, 3), I(-6), R(4), I(10),
        OP(JUMP, 1), R(5),
        OP(HALT, 0),
    };

    check(code, sizeof(code),
          "000000  load r4, s64, memory, r1, -8\n"
          "000018  blt @000000, r4, 10\n"
          "000028  jump r5\n"
          "000030  halt\n");
}

static void chains(void **state)
{
    const uint32_t code[] = {
        OP(CHAIN, 17), I(1), R(3), I(64), I(4),
            I(VTPU_ISA_LINK(VTPU_LINK_LOAD, VTPU_ISA_F32, VTPU_ISA_TILED, VTPU_ISA_AXES(3, 1, 2))),
            I(VTPU_ISA_LINK(VTPU_LINK_SCALAR, VTPU_ISA_F32, 0, 0)),
            I(VTPU_ISA_LINK(VTPU_VOP_SUB, 0, 1, 0)),
            I(VTPU_ISA_LINK(VTPU_LINK_FOLD_ROWS, 2, VTPU_VOP_MAX, 0)),
            R(4), I(1), I(1), I(VTPU_ISA_TILE(3, 7, 0)), I(2), R(5), I(0), R(6), I(512),
        OP(CHAIN, 5), I(1), I(1), I(1), I(2), I(7),
    };

    check(code, sizeof(code),
          "000000  chain planes=1 rows=r3 columns=64 links=4 [%0=load f32 memory address=r4 "
          "row_step=1:rows column_step=1:columns tile=8x128p1 pitch=2 row=r5 column=0] "
          "[%1=scalar f32 bits=r6] [%2=sub %0 %1] [%3=fold_rows %2 max to=512]\n"
          "000048  chain planes=1 rows=1 columns=1 links=2 [word=7]\n");
}

static void blocks(void **state)
{
    const uint32_t code[] = {
        OP(VECTOR, 9), I(VTPU_VOP_EXP), I(99), I(1), R(7), I(0), I(0), I(64), I(0), I(1),
        OP(GATHER, 22), I(VTPU_ISA_BF16), I(VTPU_SPACE_VMEM), I(0), I(0), I(0), I(0), I(0),
            I(VTPU_SPACE_MEMORY), R(4), I(VTPU_ISA_TILE(3, 7, 1)), I(2), I(0), R(5), I(1),
            I(9), I(VTPU_AXIS_BYTES), I(2), I(VTPU_AXIS_COLUMNS), I(1),
            I(512), I(VTPU_AXIS_ROWS), I(1),
    };

    check(code, sizeof(code),
          "000000  vector op=exp type=99 rows=1 columns=r7 to=0 to_stride=0"
          " [from=64 stride=0 step=1]\n"
          "000028  gather type=bf16 to_space=vmem to_address=0 from_space=memory from_address=r4"
          " from_tile=8x128p2 from_pitch=2 from_column=r5 rank=1"
          " [size=9 to_axis=bytes to_step=2 from_axis=columns from_step=1]"
          " [address=512 axis=rows step=1]\n");
}

static void not_code(void **state)
{
    const uint32_t code[] = {0, OP(HALT, 1), OP(ADD, 3), 0xbeef};

    check(code, sizeof(code) - 2,
          "000000  .word 0x00000000\n"
          "000004  .word 0x00010050\n"
          "000008  .word 0x00030002\n"
          "00000c  .byte 0xef\n"
          "00000d  .byte 0xbe\n");
}
/* clang-format on */

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(scalar_and_sync),
        cmocka_unit_test(blocks),
        cmocka_unit_test(chains),
        cmocka_unit_test(not_code),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
