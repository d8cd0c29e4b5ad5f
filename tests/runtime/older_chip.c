/* SPDX-License-Identifier: MIT */
/* A library that is newer than the chip or the driver. The transport's answers are changed here. */
#include <errno.h>

#include "program/needs.h"
#include "programs.h"
#include "transport/transport.h"

#define OP(name, count) VTPU_ISA_HEADER(VTPU_OP_##name, count)
#define I VTPU_ISA_IMM
#define R VTPU_ISA_REG

static const char tanh_text[] = MAIN("(%x: !v) -> !v", "%r = stablehlo.tanh %x : !v\n"
                                                       "return %r : !v");
static const char sort_text[] = MAIN("(%x: tensor<999xi32>) -> tensor<999xi32>",
                                     "%r = \"stablehlo.sort\"(%x) ({ ^bb0(%a: !i, %b: !i):\n"
                                     "%less = stablehlo.compare LT, %a, %b : (!i, !i) -> !p\n"
                                     "stablehlo.return %less : !p }) {dimension = 0 : i64}\n"
                                     ": (tensor<999xi32>) -> tensor<999xi32>\n"
                                     "return %r : tensor<999xi32>");

static enum {
    CURRENT,
    WITHOUT_TANH,
    SILENT_CHIP,
    OLD_DRIVER
} age;
static const struct transport_ops *real_ops;
static struct vtpu_isa_set reported;

static int query(struct transport *transport, uint32_t chip, enum drm_vtpu_query_type type,
                 void *out, size_t size)
{
    const int error = real_ops->query(transport, chip, type, out, size);
    struct vtpu_isa_set *set = out;

    if (error || type != DRM_VTPU_QUERY_INSTRUCTIONS)
        return error;
    reported = *set;
    if (age == WITHOUT_TANH)
        set->tables[VTPU_TABLE_VECTOR_OPS][0] &= ~(UINT64_C(1) << VTPU_VOP_TANH);
    else if (age != CURRENT)
        *set = (struct vtpu_isa_set){0};
    return age == OLD_DRIVER ? -EINVAL : 0;
}

__typeof__(transport_open) __real_transport_open, __wrap_transport_open;

vtpu_status *__wrap_transport_open(const struct transport_options *options,
                                   struct transport **out_transport)
{
    static struct transport_ops ops;
    vtpu_status *status = __real_transport_open(options, out_transport);

    if (status)
        return status;
    real_ops = (*out_transport)->ops;
    ops = *real_ops;
    ops.query = query;
    (*out_transport)->ops = &ops;
    return NULL;
}

static vtpu_status *try_load(const char *text)
{
    vtpu_executable *executable;
    vtpu_program *program;
    vtpu_status *status;

    OK(vtpu_compile(module_of(text), NULL, &executable));
    status = vtpu_program_load(client, KEEP(executable, executable), &program);
    if (!status)
        vtpu_program_release(program);
    return status;
}

static void a_missing_op_is_named_and_other_programs_run(void **state)
{
    age = WITHOUT_TANH;
    REOPEN(0);
    FAILS(try_load(tanh_text), VTPU_FAILED_PRECONDITION, "chip 0 lacks the vector op 'tanh'");
    FAILS(TRY_CALL(FUNCTION(tanh_text, 0), NULL, 1, VTPU_BUFFER(four(1))).status,
          VTPU_FAILED_PRECONDITION, "'tanh'");
    EQUAL(value_of(LAUNCH(program_of(add_text), NULL, 1, four(1), four(2)).results[0]), 3);
}

static void a_chip_or_driver_that_cannot_say_is_blamed(void **state)
{
    age = SILENT_CHIP;
    REOPEN(0);
    FAILS(try_load(sort_text), VTPU_FAILED_PRECONDITION, "lacks the instruction '", "vtpu's QEMU");
    age = OLD_DRIVER;
    REOPEN(0);
    FAILS(try_load(sort_text), VTPU_FAILED_PRECONDITION, "the instruction '", "upgrade the driver");
    age = CURRENT;
    REOPEN(0);
    OK(try_load(sort_text));
}

/* What the code lacks once that row is taken from what the chip has reported. */
static const char *unmet(enum vtpu_isa_table table, unsigned number, const uint32_t *words,
                         size_t count)
{
    struct vtpu_isa_set set = reported;
    struct need need;

    assert_false(needs_find_unmet(words, count, &set, &need));
    assert_true(set.tables[table][number / 64] >> number % 64 & 1);
    set.tables[table][number / 64] ^= UINT64_C(1) << number % 64;
    return needs_find_unmet(words, count, &set, &need) ? need.name : "";
}

#define UNMET(table, number, name, ...)                                              \
    assert_string_equal(unmet(VTPU_TABLE_##table, number, (uint32_t[]){__VA_ARGS__}, \
                              COUNT(((uint32_t[]){__VA_ARGS__}))),                   \
                        name)

static void every_kind_of_need_is_found(void **state)
{
    const uint32_t iota = I(VTPU_LINK_IOTA | VTPU_ISA_F16 << 7);

    UNMET(INSTRUCTIONS, VTPU_OP_CAST, "cast", OP(HALT, 0), OP(CAST, 4), R(4), I(4), I(5), R(4));
    UNMET(TYPES, VTPU_ISA_S32, "s32", OP(CAST, 4), R(4), I(VTPU_ISA_S32), I(5), R(4));
    UNMET(TYPES, VTPU_ISA_S32, "", OP(CAST, 4), R(4), R(VTPU_ISA_S32), I(5), I(VTPU_ISA_S32));
    UNMET(INSTRUCTIONS, VTPU_OP_SCALAR, "scalar", OP(LOAD, 5), R(4), I(VTPU_ISA_F32), 0, 0, 0);
    UNMET(INSTRUCTIONS, VTPU_OP_SCALAR, "", OP(LOAD, 5), R(4), I(VTPU_ISA_U32), 0, 0, 0);
    UNMET(ALGEBRA_OPS, VTPU_AOP_LU, "lu", OP(ALGEBRA, 3), I(VTPU_AOP_LU), 0, 0);
    UNMET(VECTOR_OPS, VTPU_AOP_LU, "", OP(ALGEBRA, 3), I(VTPU_AOP_LU), 0, 0);
    UNMET(LINKS, VTPU_LINK_IOTA, "iota", OP(CHAIN, 6), 0, 0, 0, I(1), iota, 0);
    UNMET(TYPES, VTPU_ISA_F16, "f16", OP(CHAIN, 6), 0, 0, 0, I(1), iota, 0);
    UNMET(VECTOR_OPS, VTPU_VOP_EXP, "exp", OP(CHAIN, 6), 0, 0, 0, I(2), iota, I(VTPU_VOP_EXP));
    /* An instruction that runs past the end is not read. */
    UNMET(INSTRUCTIONS, VTPU_OP_CAST, "", OP(CAST, 4), R(4));
}

static void a_silent_chip_has_only_what_the_first_release_had(void **state)
{
    const uint32_t first[] = {OP(REDUCE_COLUMNS, 0), OP(MATVEC, 0), OP(STAMP, 0)};
    const uint32_t later[] = {OP(SUM_ROWS, 0), OP(SUM_COLUMNS, 0), OP(MATMUL_ADD, 0),
                              OP(MATVEC_LANES, 0)};
    const struct vtpu_isa_set old = needs_met_by_silent_chips();
    struct need need;

    assert_false(needs_find_unmet(first, COUNT(first), &old, &need));
    for (size_t i = 0; i < COUNT(later); i++)
        assert_true(needs_find_unmet(&later[i], 1, &old, &need));
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        TEST(every_kind_of_need_is_found),
        TEST(a_silent_chip_has_only_what_the_first_release_had),
        TEST(a_missing_op_is_named_and_other_programs_run),
        TEST(a_chip_or_driver_that_cannot_say_is_blamed),
    };

    return RUN_TESTS(tests);
}
