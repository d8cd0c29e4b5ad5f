/* SPDX-License-Identifier: MIT */
/* Fetching and decoding, the scalar unit, and what is handed back to the caller. */
#include <fenv.h>
#include <string.h>

#include "rig.h"

#define R VTPU_ISA_REG
#define I VTPU_ISA_IMM
#define OP(name, count) VTPU_ISA_HEADER(VTPU_OP_##name, count)

static enum unit_stop run_at(size_t word, const uint32_t *words, size_t count, uint64_t work)
{
    memcpy(rig.code + word, words, count * sizeof(*words));
    rig.state.pc = RIG_CODE + 4 * word;
    return rig_run(work);
}

#define RUN_AT(word, work, ...) \
    run_at(word, (uint32_t[]){__VA_ARGS__}, COUNT(((uint32_t[]){__VA_ARGS__})), work)
#define RUN(...) RUN_AT(0, UINT64_MAX, __VA_ARGS__)

static void arithmetic(void **state)
{
    static const int64_t cases[][4] = {
        {VTPU_OP_ADD, INT64_MAX, 1, INT64_MIN},
        {VTPU_OP_SUB, INT64_MIN, 1, INT64_MAX},
        {VTPU_OP_MUL, INT64_MAX, 2, -2},
        {VTPU_OP_DIV, -7, 2, -3},
        {VTPU_OP_DIV, 7, 0, -1},
        {VTPU_OP_DIV, INT64_MIN, -1, INT64_MIN},
        {VTPU_OP_REM, -7, 2, -1},
        {VTPU_OP_REM, 7, 0, 7},
        {VTPU_OP_REM, INT64_MIN, -1, 0},
        {VTPU_OP_MIN, -1, 1, -1},
        {VTPU_OP_MAX, -1, 1, 1},
        {VTPU_OP_AND, 12, 10, 8},
        {VTPU_OP_OR, 12, 10, 14},
        {VTPU_OP_XOR, 12, 10, 6},
        {VTPU_OP_SHL, 3, 65, 6},
        {VTPU_OP_SHR, -1, 60, 15},
    };

    for (size_t i = 0; i < COUNT(cases); i++) {
        assert_int_equal(rig_execute(cases[i][0], 3, (int64_t[]){0, cases[i][1], cases[i][2]}), 0);
        assert_int_equal(rig.state.registers[0], cases[i][3]);
        /* After a first instruction, the code is at hand and is decoded in another way. */
        rig.state.registers[0] = 0x5555;
        RUN(OP(JUMP, 1), I(2), VTPU_ISA_HEADER(cases[i][0], 3), R(0), R(1), R(2), OP(HALT, 0));
        assert_int_equal(rig.state.registers[0], cases[i][3]);
    }
    RUN(OP(CONST, 4), R(255), I(-8), I(5), I(VTPU_ISA_IMM_MIN), OP(HALT, 0));
    assert_int_equal(rig.state.registers[255], (UINT64_C(1) << 63) + (UINT64_C(4) << 30));
}

static void branches(void **state)
{
    static const int64_t cases[][4] = {
        {VTPU_OP_BEQ, 2, 2, true},  {VTPU_OP_BEQ, 2, 3, false},  {VTPU_OP_BNE, 2, 3, true},
        {VTPU_OP_BNE, 2, 2, false}, {VTPU_OP_BLT, -1, 0, true},  {VTPU_OP_BLT, 0, 0, false},
        {VTPU_OP_BGE, 0, 0, true},  {VTPU_OP_BGE, -1, 0, false},
    };

    for (size_t i = 0; i < COUNT(cases); i++) {
        rig_execute(cases[i][0], 3, (int64_t[]){-9, cases[i][1], cases[i][2]});
        assert_int_equal(rig.state.pc, RIG_CODE + (cases[i][3] ? -36 : 16));
    }
}

static void loop_across_ranges(void **state)
{
    for (size_t before = 1; before < 16; before++) {
        rig.state.registers[4] = rig.state.registers[5] = 0;
        assert_int_equal(RUN_AT(RIG_PAGE / 4 - before, UINT64_MAX, OP(ADD, 3), R(4), R(4), I(1),
                                OP(ADD, 3), R(5), R(5), R(4), OP(BLT, 3), I(-8), R(4), I(100),
                                OP(HALT, 0)),
                         UNIT_STOP_SYNC);
        assert_int_equal(rig.state.registers[5], 5050);
        assert_int_equal(rig.event.instructions, 300);
    }
}

static void endless_loop_stops(void **state)
{
    assert_int_equal(RUN_AT(0, 10000, OP(JUMP, 1), I(0)), UNIT_STOP_PAUSED);
    assert_true(rig.event.instructions > 1);
    rig.interrupt = 1;
    assert_int_equal(rig_run(UINT64_MAX), UNIT_STOP_PAUSED);
    rig.interrupt = 0;
    assert_int_equal(rig.event.instructions, 1);
}

static void sync_is_handed_back(void **state)
{
    rig.state.registers[9] = 1234;
    assert_int_equal(RUN(OP(JUMP, 1), I(2), OP(HOST_CALL, 4), R(9), I(-5), R(9), I(7)),
                     UNIT_STOP_SYNC);
    assert_int_equal(rig.event.opcode, VTPU_OP_HOST_CALL);
    assert_memory_equal(rig.event.operands, ((int64_t[]){9, -5, 1234, 7}), 32);
    assert_int_equal(rig.state.pc, RIG_CODE + 8);
    assert_int_equal(rig.event.next_pc, RIG_CODE + 28);
}

#define assert_faults(stop, kind)                             \
    do {                                                      \
        assert_int_equal(stop, UNIT_STOP_FAULT);              \
        assert_int_equal(rig.event.fault, VTPU_FAULT_##kind); \
    } while (0)

static void bad_code_faults(void **state)
{
    assert_faults(RUN(0), OPCODE);
    assert_faults(RUN(0xffff), OPCODE);
    assert_faults(RUN(OP(ADD, 2), R(4), I(0)), OPERAND);
    assert_faults(RUN(OP(HALT, 1), I(0)), OPERAND);
    assert_faults(RUN(OP(DMA, 12)), OPERAND);
    assert_faults(RUN(OP(DMA, 258)), OPERAND);
    assert_faults(RUN(OP(JUMP, 1), I(2), OP(ADD, 3), I(4), I(0), I(0)), OPERAND);
    assert_faults(RUN(OP(JUMP, 1), I(2), OP(JUMP, 3), I(4), I(0), I(0)), OPERAND);
    assert_faults(RUN(OP(CLAIM, 1), I(4)), OPERAND);
    assert_faults(RUN(OP(JUMP, 1), I(2), OP(ADD, 3), R(256), I(0), I(0)), OPERAND);
    assert_faults(RUN(OP(JUMP, 1), I(2), OP(ADD, 3), R(4), I(0), R(256)), OPERAND);

    assert_faults(RUN(OP(JUMP, 1), I(-1)), UNMAPPED);
    assert_int_equal(rig.event.fault_address, RIG_CODE - 4);
    assert_faults(RUN_AT(RIG_CODE_SIZE / 4 - 2, 1, OP(ADD, 3), R(4)), UNMAPPED);
    assert_int_equal(rig.event.fault_address, RIG_CODE + RIG_CODE_SIZE);
    rig.state.pc = RIG_CODE + 2;
    assert_faults(rig_run(1), ALIGNMENT);
}

static void loads_and_stores(void **state)
{
    static const int64_t loaded[][2] = {
        {VTPU_ISA_PRED, 1},         {VTPU_ISA_S8, -2},          {VTPU_ISA_U8, 0xfe},
        {VTPU_ISA_S16, -2},         {VTPU_ISA_U16, 0xfffe},     {VTPU_ISA_S32, -2},
        {VTPU_ISA_U32, 0xfffffffe}, {VTPU_ISA_S64, -2},         {VTPU_ISA_F16, 0xfffe},
        {VTPU_ISA_BF16, 0xfffe},    {VTPU_ISA_F32, 0xfffffffe}, {VTPU_ISA_F64, -2},
    };

    for (size_t i = 0; i < COUNT(loaded); i++) {
        for (int space = 0; space < 2; space++) {
            int64_t type = loaded[i][0], base = space == VTPU_SPACE_VMEM ? 0 : RIG_MEMORY;
            uint8_t *bytes = space == VTPU_SPACE_VMEM ? rig.state.vmem : rig.memory;

            memset(bytes, 0, 32);
            assert_int_equal(EXECUTE(STORE, -2, type, space, base + 24, -8), 0);
            assert_int_equal(bytes[16], 0xfe);
            assert_int_equal(bytes[16 + rig_width(type)], 0);
            assert_int_equal(EXECUTE(LOAD, 0, type, space, base, 16), 0);
            assert_int_equal(rig.state.registers[0], loaded[i][1]);
        }
    }
}

static void bad_loads_and_stores_fault(void **state)
{
    const int64_t vmem = VTPU_SPACE_VMEM, memory = VTPU_SPACE_MEMORY, s32 = VTPU_ISA_S32;

    assert_int_equal(EXECUTE(LOAD, 0, 0, vmem, 0, 0), VTPU_FAULT_OPERAND);
    assert_int_equal(EXECUTE(LOAD, 0, s32, 2, 0, 0), VTPU_FAULT_OPERAND);
    assert_int_equal(EXECUTE(LOAD, 0, s32, vmem, 0, 2), VTPU_FAULT_ALIGNMENT);
    assert_int_equal(EXECUTE(LOAD, 0, s32, vmem, VTPU_ISA_VMEM_SIZE, -4), 0);
    assert_int_equal(EXECUTE(LOAD, 0, s32, vmem, VTPU_ISA_VMEM_SIZE, 0), VTPU_FAULT_VMEM);
    assert_int_equal(EXECUTE(STORE, 0, s32, vmem, 0, -4), VTPU_FAULT_VMEM);
    assert_int_equal(EXECUTE(LOAD, 0, s32, memory, 0, 0), VTPU_FAULT_UNMAPPED);
    assert_int_equal(EXECUTE(LOAD, 0, s32, memory, RIG_CODE, 0), 0);
    assert_int_equal(EXECUTE(STORE, 0, s32, memory, RIG_CODE, 64), VTPU_FAULT_READ_ONLY);
    assert_int_equal(rig.event.fault_address, RIG_CODE + 64);
}

static void rounding_is_not_inherited(void **state)
{
    fesetround(FE_UPWARD);
    units_prepare_thread();
    assert_int_equal(fegetround(), FE_TONEAREST);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(arithmetic),
        cmocka_unit_test(branches),
        cmocka_unit_test(loop_across_ranges),
        cmocka_unit_test(endless_loop_stops),
        cmocka_unit_test(sync_is_handed_back),
        cmocka_unit_test(bad_code_faults),
        cmocka_unit_test(loads_and_stores),
        cmocka_unit_test(bad_loads_and_stores_fault),
        cmocka_unit_test(rounding_is_not_inherited),
    };

    return rig_run_tests(tests, COUNT(tests));
}
