/* SPDX-License-Identifier: MIT */
/* Decoded and native code: that they do what the plain interpreter does, and keep their bounds. */
#include <errno.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "../fuzz/engines.h"
#include "chip/units/local.h"
#include "numbers.h"
#include "rig.h"

#define R VTPU_ISA_REG
#define I VTPU_ISA_IMM
#define OP(name, count) VTPU_ISA_HEADER(VTPU_OP_##name, count)
#define WRITE_CODE(...) \
    memcpy(rig.code, (uint32_t[]){__VA_ARGS__}, sizeof((uint32_t[]){__VA_ARGS__}))

#define TURNS 20000

static bool is_execution_forbidden;

/* Takes the place of the C library's, for a host such as one with SELinux's deny_execmem. */
/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): those are reserved */
int mprotect(void *address, size_t size, int protection)
{
    assert_false((protection & PROT_WRITE) && (protection & PROT_EXEC));
    if (!is_execution_forbidden || !(protection & PROT_EXEC))
        return (int)syscall(SYS_mprotect, address, size, protection);
    errno = EACCES;
    return -1;
}

static int start_afresh(void **state)
{
    units_local_destroy(rig.local);
    rig.local = units_local_create();
    is_execution_forbidden = false;
    return !rig.local || !units_use_engine("native");
}

static bool has_native_code(void)
{
    return rig.local->native.code.used > 0;
}

/* Adds `step` to r5 on every turn of a loop, and checks the sum. */
static void count_by(int32_t step, int32_t turns)
{
    WRITE_CODE(OP(ADD, 3), R(5), R(5), I(step), OP(ADD, 3), R(4), R(4), I(1), OP(BLT, 3), I(-8),
               R(4), I(turns), OP(HALT, 0));
    rig.state.registers[4] = rig.state.registers[5] = 0;
    rig.state.pc = RIG_CODE;
    assert_int_equal(rig_run(UINT64_MAX), UNIT_STOP_SYNC);
    assert_int_equal(rig.state.registers[5], (int64_t)step * turns);
    assert_int_equal(rig.event.instructions, 3 * turns);
}

static void only_hot_code_is_decoded_and_translated(void **state)
{
    count_by(3, 1);
    assert_int_equal(rig.local->code.used, 0);
    count_by(3, 20);
    assert_true(rig.local->code.used > 0 && !has_native_code());
    count_by(3, TURNS);
    assert_int_equal(has_native_code(), HOST_HAS_STENCILS);
}

static void the_engine_can_be_chosen(void **state)
{
    assert_false(units_use_engine("steam"));
    assert_true(units_use_engine("plain"));
    count_by(3, TURNS);
    assert_int_equal(rig.local->code.used, 0);
    assert_true(units_use_engine("decoded"));
    count_by(3, TURNS);
    assert_true(rig.local->code.used > 0 && !has_native_code());
}

static void loops_run_without_executable_memory(void **state)
{
    is_execution_forbidden = true;
    count_by(3, TURNS);
    count_by(4, TURNS);
    assert_false(has_native_code());
}

/* So many loops do not all fit in the memory for native code. */
static void new_code_at_an_old_address_is_run(void **state)
{
    size_t most = 0;

    rig.local->is_eager = true;
    for (int32_t step = 0; step < 2 * (int32_t)HOST_CODE_SIZE / RIG_PAGE; step++) {
        count_by(step, 10);
        most = rig.local->native.code.used > most ? rig.local->native.code.used : most;
    }
    assert_int_equal(most, HOST_HAS_STENCILS * HOST_CODE_SIZE);
    assert_true(rig.local->native.code.used < HOST_CODE_SIZE);
}

static void a_full_cache_starts_again(void **state)
{
    const size_t adds = RIG_PAGE / 16 - 1;
    bool has_shrunk = false;

    rig.local->is_eager = true;
    for (int32_t step = 0; step < 1000 && !has_shrunk; step++) {
        const size_t used = rig.local->code.used;

        for (size_t i = 0; i < adds; i++)
            memcpy(rig.code + 4 * i, (uint32_t[]){OP(ADD, 3), R(5), R(5), I(step)}, 16);
        rig.code[4 * adds] = OP(HALT, 0);
        rig.state.registers[5] = 0;
        rig.state.pc = RIG_CODE;
        assert_int_equal(rig_run(UINT64_MAX), UNIT_STOP_SYNC);
        assert_int_equal(rig.state.registers[5], adds * step);
        assert_true(rig.local->code.used <= CODE_CACHE_BYTES);
        has_shrunk = rig.local->code.used < used;
    }
    assert_true(has_shrunk);
}

static void hot_loops_fault_at_the_first_bad_element(void **state)
{
    static const struct {
        int32_t space, start, step, fault, address;
    } cases[] = {
        {VTPU_SPACE_VMEM, VTPU_ISA_VMEM_SIZE - 8 * TURNS, 8, VTPU_FAULT_VMEM, VTPU_ISA_VMEM_SIZE},
        {VTPU_SPACE_VMEM, 8 * TURNS - 8, -8, VTPU_FAULT_VMEM, -8},
        {VTPU_SPACE_MEMORY, RIG_MEMORY + RIG_MEMORY_SIZE - 8 * TURNS, 8, VTPU_FAULT_UNMAPPED,
         RIG_MEMORY + RIG_MEMORY_SIZE},
        {VTPU_SPACE_MEMORY, RIG_MEMORY + 8 * TURNS - 8, -8, VTPU_FAULT_UNMAPPED, RIG_MEMORY - 8},
    };

    for (size_t i = 0; i < 2 * COUNT(cases); i++) {
        const uint32_t access = i % 2 ? OP(STORE, 5) : OP(LOAD, 5);

        WRITE_CODE(access, R(5), I(VTPU_ISA_U64), I(cases[i / 2].space), R(4), I(0), OP(ADD, 3),
                   R(4), R(4), I(cases[i / 2].step), OP(JUMP, 1), I(-10));
        rig.state.registers[4] = cases[i / 2].start;
        rig.state.pc = RIG_CODE;
        assert_int_equal(rig_run(UINT64_MAX), UNIT_STOP_FAULT);
        assert_int_equal(rig.event.fault, cases[i / 2].fault);
        assert_int_equal(rig.event.fault_address, (int64_t)cases[i / 2].address);
        assert_int_equal(rig.event.instructions, 3 * TURNS);
        assert_int_equal(rig.state.pc, RIG_CODE);
    }
}

static void a_hot_store_cannot_use_the_range_of_a_load(void **state)
{
    const uint32_t u32 = I(VTPU_ISA_U32), memory = I(VTPU_SPACE_MEMORY);

    /* It reads the code, and once it is hot, goes from storing in memory to storing there too. */
    WRITE_CODE(OP(ADD, 3), R(4), R(4), I(1), OP(SCALAR, 5), R(7), I(VTPU_VOP_LT), u32, R(4),
               I(TURNS), OP(SCALAR, 6), R(6), I(VTPU_VOP_SELECT), u32, R(7), I(RIG_MEMORY),
               I(RIG_CODE), OP(STORE, 5), R(4), u32, memory, R(6), I(1024), OP(LOAD, 5), R(5), u32,
               memory, I(RIG_CODE), I(0), OP(JUMP, 1), I(-29));
    rig.state.registers[4] = rig.code[256] = 0;
    rig.state.pc = RIG_CODE;
    assert_int_equal(rig_run(100 * TURNS), UNIT_STOP_FAULT);
    assert_int_equal(rig.event.fault, VTPU_FAULT_READ_ONLY);
    assert_int_equal(rig.state.registers[4], TURNS);
    assert_int_equal(rig.code[256], 0);
}

static void *interrupt_once_hot(void *unused)
{
    while (__atomic_load_n((uint64_t *)rig.memory, __ATOMIC_ACQUIRE) < TURNS)
        sched_yield();
    rig.interrupt = 1;
    return NULL;
}

static void an_endless_native_loop_stops(void **state)
{
    pthread_t thread;

    WRITE_CODE(OP(ADD, 3), R(4), R(4), I(1), OP(STORE, 5), R(4), I(VTPU_ISA_U64),
               I(VTPU_SPACE_MEMORY), I(RIG_MEMORY), I(0), OP(JUMP, 1), I(-10));
    *(uint64_t *)rig.memory = rig.state.registers[4] = 0;
    rig.state.pc = RIG_CODE;
    assert_int_equal(pthread_create(&thread, NULL, interrupt_once_hot, NULL), 0);
    assert_int_equal(rig_run(UINT64_MAX), UNIT_STOP_PAUSED);
    pthread_join(thread, NULL);
    assert_int_equal(has_native_code(), HOST_HAS_STENCILS);

    /* Native code itself sees the interrupt, and not only when its budget is spent. */
    if (HOST_HAS_STENCILS) {
        const struct passage *passage = (const struct passage *)rig.local->code.bytes;

        rig.local->native.frame.budget = TURNS;
        assert_int_equal(passage->instructions[0].native(&rig.local->native.frame), 0);
        assert_in_range(rig.local->native.frame.budget, TURNS - 3, TURNS);
    }
    rig.interrupt = 0;
    assert_int_equal(rig_run(TURNS), UNIT_STOP_PAUSED);
    assert_in_range(rig.event.instructions, TURNS / 2, TURNS + 3);
}

/* ---- Every op and conversion on every pair of edge values ---- */

#define EDGES 40
#define PAIRS (EDGES * EDGES)
#define ARRAY(number) ((number)*8 * PAIRS) /* in VMEM */
#define SOURCES(i) ARRAY(i)
#define ELEMENTS(i) ARRAY(3 + (i))
#define RESULTS ARRAY(6)
#define EXPECTED ARRAY(7)

static uint64_t edge_value(int type, int i)
{
    static const double reals[EDGES / 2] = {
        0,
        0.49999997,
        0.5,
        1,
        1.5,
        2.5,
        3.14159,
        88.7,
        127.5,
        256,
        32768,
        65535.9,
        0x1p31,
        0x1p32,
        0x1p63,
        0x1p64,
        1e-40,
        1e300,
        __builtin_inf(),
        __builtin_nan(""),
    };
    static const uint64_t integers[EDGES / 2] = {
        0,
        1,
        2,
        3,
        7,
        8,
        15,
        16,
        31,
        32,
        63,
        64,
        128,
        256,
        0x8000,
        0x1000001,
        0x80000000,
        0x100000000,
        0x20000020000001,
        UINT64_C(1) << 63,
    };
    const double real = i % 2 ? -reals[i / 2] : reals[i / 2];
    const float single = (float)real;
    uint64_t bits = i % 2 ? ~integers[i / 2] : integers[i / 2];

    if (type == VTPU_ISA_F64)
        memcpy(&bits, &real, sizeof(real));
    else if (type == VTPU_ISA_F32)
        memcpy(&bits, &single, sizeof(single));
    else if (type == VTPU_ISA_F16 || type == VTPU_ISA_BF16)
        bits = (i % 2) << 15 | (i < 8 ? 0x3c00 * (i / 2) % 0x7c01 : (int)rig_between(0, 0x7fff));
    return bits;
}

/* Each source is there as registers hold it, with junk above, and as an array of elements. */
static void fill_sources(const int *types, int count)
{
    for (int source = 0; source < count; source++) {
        const int width = rig_width(types[source]);

        for (int i = 0; i < PAIRS; i++) {
            const uint64_t bits =
                edge_value(types[source], (source == 1 ? i / EDGES : i + source) % EDGES);

            rig_randomize(rig.state.vmem + SOURCES(source) + 8 * i, 8);
            memcpy(rig.state.vmem + SOURCES(source) + 8 * i, &bits, width);
            memcpy(rig.state.vmem + ELEMENTS(source) + width * i, &bits, width);
        }
    }
}

/* Runs `scalar` or `cast` in a loop, on each engine, and compares it with what is at EXPECTED. */
static void check_loop(enum vtpu_isa_opcode opcode, int what, int type, int sources,
                       int result_type)
{
    const uint32_t u64 = I(VTPU_ISA_U64), vmem = I(VTPU_SPACE_VMEM), length = 3 * 6 + 4 + sources;
    const int width = rig_width(result_type), spare = 64 - 8 * width;
    const bool is_signed = number_class(result_type) == VTPU_CLASS_SIGNED;
    const uint32_t rest[] = {
        OP(STORE, 5), R(8),         u64,         vmem, R(4),       I(RESULTS),
        OP(ADD, 3),   R(4),         R(4),        I(8), OP(BLT, 3), I(-10 - length),
        R(4),         I(8 * PAIRS), OP(HALT, 0),
    };

    WRITE_CODE(OP(LOAD, 5), R(5), u64, vmem, R(4), I(SOURCES(0)), OP(LOAD, 5), R(6), u64, vmem,
               R(4), I(SOURCES(1)), OP(LOAD, 5), R(7), u64, vmem, R(4), I(SOURCES(2)),
               VTPU_ISA_HEADER(opcode, 3 + sources), R(8), I(what), I(type), R(5), R(6), R(7));
    memcpy(rig.code + length, rest, sizeof(rest));
    for (int is_native = 0; is_native < 2; is_native++) {
        units_use_engine(is_native ? "native" : "decoded");
        memset(rig.state.vmem + RESULTS, 0x55, 8 * PAIRS);
        rig.state.registers[4] = 0;
        rig.state.pc = RIG_CODE;
        assert_int_equal(rig_run(UINT64_MAX), UNIT_STOP_SYNC);
        for (int i = 0; i < PAIRS; i++) {
            const uint64_t got = ((uint64_t *)(rig.state.vmem + RESULTS))[i];
            uint64_t expected = 0;

            memcpy(&expected, rig.state.vmem + EXPECTED + width * i, width);
            if (is_signed)
                expected = (int64_t)(expected << spare) >> spare;
            if (got != expected && (number_class(result_type) != VTPU_CLASS_FLOAT ||
                                    !number_same(result_type, got, expected)))
                fail_msg("opcode %#x, %d of type %d, native %d: element %d is %#jx, not %#jx",
                         opcode, what, type, is_native, i, (uintmax_t)got, (uintmax_t)expected);
        }
    }
}

/* Native code has forms of its own for an immediate on either side, and for a result in place. */
static void check_immediates(int op, int type)
{
    static const int32_t numbers[] = {0, 1, -1, 3, 8, 64, VTPU_ISA_IMM_MIN};
    const uint32_t u64 = I(VTPU_ISA_U64), vmem = I(VTPU_SPACE_VMEM);
    uint32_t *word = rig.code;

    memcpy(word, (uint32_t[]){OP(LOAD, 5), R(5), u64, vmem, R(4), I(SOURCES(0))}, 24);
    word += 6;
    for (int i = 0; i < 2 * (int)COUNT(numbers); i++, word += 16) {
        const uint32_t number = I(numbers[i / 2]), source = R(5 + i / 2 % 2);

        memcpy(word,
               (uint32_t[]){OP(ADD, 3), R(6), R(5), I(0), OP(SCALAR, 5), R(6), I(op), I(type),
                            i % 2 ? number : source, i % 2 ? source : number, OP(STORE, 5), R(6),
                            u64, vmem, R(4), I(RESULTS + 8 * EDGES * i)},
               64);
    }
    memcpy(word,
           (uint32_t[]){OP(ADD, 3), R(4), R(4), I(8), OP(BLT, 3), I(rig.code - word - 4), R(4),
                        I(8 * EDGES), OP(HALT, 0)},
           36);
    for (int is_native = 0; is_native < 2; is_native++) {
        units_use_engine(is_native ? "native" : "plain");
        memcpy(rig.state.vmem + EXPECTED, rig.state.vmem + RESULTS, 8 * PAIRS);
        rig.state.registers[4] = 0;
        rig.state.pc = RIG_CODE;
        assert_int_equal(rig_run(UINT64_MAX), UNIT_STOP_SYNC);
    }
    if (memcmp(rig.state.vmem + EXPECTED, rig.state.vmem + RESULTS, 8 * PAIRS) != 0)
        fail_msg("op %d of type %d differs with an immediate", op, type);
}

static void scalars_have_the_bits_of_the_vector_unit(void **state)
{
#define X(name, number, text, count, classes, result) [number] = {count, #result},
    static const struct {
        int sources;
        const char *result;
    } ops[] = {VTPU_ISA_VECTOR_OPS(X)};
#undef X
    int checked = 0;

    rig.local->is_eager = true;
    for (int type = VTPU_ISA_PRED; type <= VTPU_ISA_BF16; type++) {
        for (int op = 1; op < (int)COUNT(ops); op++) {
            const int64_t operands[] = {op, type,        1,           PAIRS, EXPECTED,
                                        0,  ELEMENTS(0), 0,           1,     ELEMENTS(1),
                                        0,  1,           ELEMENTS(2), 0,     1};

            if (op == 1 || op == VTPU_VOP_SELECT || op == VTPU_VOP_SELECT + 1)
                fill_sources((int[]){op == VTPU_VOP_SELECT ? VTPU_ISA_PRED : type, type, type}, 3);
            if (rig_execute(VTPU_OP_VECTOR, 6 + 3 * ops[op].sources, operands)) {
                assert_int_equal(
                    rig_execute(VTPU_OP_SCALAR, 3 + ops[op].sources, (int64_t[6]){0, op, type}),
                    VTPU_FAULT_OPERAND);
                continue;
            }
            check_loop(VTPU_OP_SCALAR, op, type, ops[op].sources,
                       ops[op].result[0] == 'P' ? VTPU_ISA_PRED : type);
            if (ops[op].sources == 2)
                check_immediates(op, type);
            checked++;
        }
        for (int to = VTPU_ISA_PRED; to <= VTPU_ISA_BF16; to++) {
            assert_int_equal(EXECUTE(CONVERT, to, type, 1, PAIRS, EXPECTED, 0, ELEMENTS(0), 0, 1),
                             0);
            check_loop(VTPU_OP_CAST, to, type, 1, to);
        }
    }
    assert_true(checked > 300);
    assert_int_equal(EXECUTE(SCALAR, 0, VTPU_VOP_ADD, VTPU_ISA_F32, 0), VTPU_FAULT_OPERAND);
    assert_int_equal(EXECUTE(CAST, 0, 0, VTPU_ISA_F32, 0), VTPU_FAULT_OPERAND);
}

static void random_loops_agree_with_the_plain_interpreter(void **state)
{
    const char *inputs = getenv("ENGINES_INPUTS"), *path = units_path();
    const long count = inputs ? strtol(inputs, NULL, 10) : 600;
    uint8_t data[512];

    if (sysconf(_SC_PAGESIZE) != RIG_PAGE)
        skip();
    engines_totals = (struct engines_totals){0};
    for (long i = 0; i < count; i++) {
        rig_randomize(data, sizeof(data));
        data[0] += path[0];
        LLVMFuzzerTestOneInput(data, rig_between(16, i % 4 ? 96 : sizeof(data)));
    }
    units_use_path(path);
    printf("%lu instructions, and native code for %lu inputs\n",
           (unsigned long)engines_totals.instructions,
           (unsigned long)engines_totals.inputs_with_native_code);
    assert_true(!HOST_HAS_STENCILS || engines_totals.inputs_with_native_code > (uint64_t)count / 2);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(only_hot_code_is_decoded_and_translated, start_afresh),
        cmocka_unit_test_setup(the_engine_can_be_chosen, start_afresh),
        cmocka_unit_test_setup(loops_run_without_executable_memory, start_afresh),
        cmocka_unit_test_setup(new_code_at_an_old_address_is_run, start_afresh),
        cmocka_unit_test_setup(a_full_cache_starts_again, start_afresh),
        cmocka_unit_test_setup(hot_loops_fault_at_the_first_bad_element, start_afresh),
        cmocka_unit_test_setup(a_hot_store_cannot_use_the_range_of_a_load, start_afresh),
        cmocka_unit_test_setup(an_endless_native_loop_stops, start_afresh),
        cmocka_unit_test_setup(scalars_have_the_bits_of_the_vector_unit, start_afresh),
        cmocka_unit_test(random_loops_agree_with_the_plain_interpreter),
    };

    return rig_run_tests(tests, COUNT(tests));
}
