/* SPDX-License-Identifier: MIT */
/*
 * Seeded random kernel programs on integers, with loops, branches and buffers. Each is run as it is
 * written by the interpreter here, and after all the passes by the chip's units, with so few
 * registers that much is spilled. The two must leave the same in memory. An argument says how
 * many programs to try.
 */
#include "testing.h"

#include <inttypes.h>

#include <vtpu/launch.h>

#include "chip/units/units.h"
#include "compiler/kernel/forms.h"
#include "compiler/kernel/passes.h"
#include "compiler/kernel/text.h"

enum {
    DEEPEST = 4,
    ELEMENTS = 4,
    MOST_CARRIED = 5,
    /* The launch block, with the one word that a program's results are hashed into. */
    LAUNCH = 0x10000,
    HASH = offsetof(struct vtpu_launch_block, seed),
    CODE = 0x100000,
    CODE_SIZE = 1 << 20,
};

static const enum vtpu_isa_type types[] = {VTPU_ISA_S64, VTPU_ISA_S64, VTPU_ISA_S32, VTPU_ISA_U32,
                                           VTPU_ISA_S8,  VTPU_ISA_U64, VTPU_ISA_PRED};

/* ---- Writing a program ---- */

struct writer {
    struct text text;
    unsigned short seed[3];
    int names;
    /* What is in scope. A buffer has no type. */
    LIST(struct named {
        int number;
        enum vtpu_isa_type type;
    })
    scope;
};

static int below(struct writer *w, size_t limit)
{
    return (int)((size_t)nrand48(w->seed) % limit);
}

#define PICK(w, array) ((array)[below(w, COUNT_OF(array))])

static void declare(struct writer *w, int number, enum vtpu_isa_type type)
{
    LIST_PUSH(w->text.arena, &w->scope, (struct named){number, type});
}

/* Mostly a recent one. Gives -1 if it finds none. */
static int find_named(struct writer *w, enum vtpu_isa_type type)
{
    for (size_t tries = 0; w->scope.count && tries < 12; tries++) {
        size_t back = (size_t)below(w, 3 + tries * tries) % w->scope.count;

        if (w->scope.at[w->scope.count - 1 - back].type == type)
            return w->scope.at[w->scope.count - 1 - back].number;
    }
    return -1;
}

static void write_value(struct writer *w, const char *before, enum vtpu_isa_type type)
{
    static const int64_t constants[] = {0, 0, 1, 1, 2, 3, 7, -1, -100, INT32_MIN, INT64_MAX};
    int number = below(w, 5) ? find_named(w, type) : -1;

    if (number >= 0)
        text_printf(&w->text, "%s%%%d", before, number);
    else
        text_printf(&w->text, "%s%" PRId64, before, kir_extend(type, PICK(w, constants)));
}

static void write_compute(struct writer *w)
{
    static const enum vtpu_isa_vector_op ops[] = {
        VTPU_VOP_ADD, VTPU_VOP_ADD, VTPU_VOP_SUB, VTPU_VOP_MUL, VTPU_VOP_DIV,    VTPU_VOP_REM,
        VTPU_VOP_MIN, VTPU_VOP_MAX, VTPU_VOP_AND, VTPU_VOP_XOR, VTPU_VOP_NOT,    VTPU_VOP_SHR,
        VTPU_VOP_EQ,  VTPU_VOP_NE,  VTPU_VOP_LT,  VTPU_VOP_LE,  VTPU_VOP_SELECT,
    };
    const struct kir_vector_op_info *op = kir_vector_op(PICK(w, ops));
    enum vtpu_isa_type type = PICK(w, types), from = PICK(w, types);

    if (below(w, 6) && op->classes & kir_type(type)->class) {
        text_printf(&w->text, "%%%d = %s %s", w->names, op->name, kir_type(type)->name);
        for (int i = 0; i < op->sources; i++)
            write_value(w, i ? ", " : " ", op->sources == 3 && i == 0 ? VTPU_ISA_PRED : type);
        type = op->gives_pred ? VTPU_ISA_PRED : type;
    } else {
        text_printf(&w->text, "%%%d = convert %s from %s", w->names, kir_type(type)->name,
                    kir_type(from)->name);
        write_value(w, " ", from);
    }
    declare(w, w->names++, type);
}

static void write_access(struct writer *w)
{
    int buffer = below(w, 3) ? find_named(w, 0) : -1;

    if (buffer >= 0 && below(w, 2)) {
        text_printf(&w->text, "%%%d = load from=s64[] @%d", w->names, buffer);
        declare(w, w->names++, VTPU_ISA_S64);
        return;
    }
    if (buffer < 0) {
        declare(w, buffer = w->names++, 0);
        text_printf(&w->text, "@%d = buffer %s 8\n", buffer, kir_storage_names[1 + below(w, 2)]);
    }
    text_printf(&w->text, "store to=s64[] @%d", buffer);
    write_value(w, ", value=", VTPU_ISA_S64);
}

/* What x[i] and x.at[i].set(v) come to, on a buffer of ELEMENTS. */
static void write_indexed(struct writer *w)
{
    enum vtpu_isa_type type = PICK(w, types);
    const int n = w->names, last = below(w, ELEMENTS);

    type = type == VTPU_ISA_PRED ? VTPU_ISA_S32 : type;
    w->names += 10;
    text_printf(&w->text, "%%%d = rem %s", n, kir_type(type)->name);
    write_value(w, " ", type);
    text_printf(&w->text,
                ", 11\n%%%3$d = lt %1$s %%%2$d, 0\n%%%4$d = add %1$s %%%2$d, 4\n"
                "%%%5$d = select %1$s %%%3$d, %%%4$d, %%%2$d\n",
                kir_type(type)->name, n, n + 1, n + 2, n + 3);
    text_printf(&w->text,
                "%%%3$d = min s64 %%%2$d, %1$d\n%%%4$d = max s64 %%%3$d, 0\n"
                "%%%5$d = eq s64 %%%2$d, %%%4$d\n%%%6$d = mul s64 %%%4$d, 8\n"
                "%%%7$d = load from=s64[] @table+%%%6$d\n",
                last, n + 3, n + 4, n + 5, n + 6, n + 7, n + 8);
    declare(w, n + 8, VTPU_ISA_S64);
    if (below(w, 2))
        return;
    text_printf(&w->text, "%%%d = select s64 %%%d", n + 9, n + 6);
    write_value(w, ", ", VTPU_ISA_S64);
    text_printf(&w->text, ", %%%d\nstore to=s64[] @table+%%%d, value=%%%d", n + 8, n + 7, n + 9);
}

static void write_hash(struct writer *w)
{
    int n = w->names;

    w->names += 3;
    text_printf(&w->text, "%%%d = load from=s64[] %%launch+%d\n%%%d = mul s64 %%%d, 31\n", n, HASH,
                n + 1, n);
    text_printf(&w->text, "%%%d = add s64 %%%d", n + 2, n + 1);
    write_value(w, ", ", PICK(w, types));
    text_printf(&w->text, "\nstore to=s64[] %%launch+%d, value=%%%d\n", HASH, n + 2);
}

static void write_condition(struct writer *w)
{
    if (below(w, 2)) {
        write_value(w, below(w, 2) ? "eq " : "ne ", VTPU_ISA_PRED);
        text_printf(&w->text, ", 0");
        return;
    }
    text_printf(&w->text, "%s", kir_condition_names[below(w, 4)]);
    write_value(w, " ", PICK(w, types));
    write_value(w, ", ", PICK(w, types));
}

static void write_ops(struct writer *w, int depth, int count);

/* Ends a region, whose scope began at `scope`. A `counter` that is not -1 is yielded first. */
static void write_yield(struct writer *w, size_t scope, int counter, int count,
                        const enum vtpu_isa_type *yielded)
{
    if (counter >= 0)
        text_printf(&w->text, "yield %%%d", counter);
    for (int i = 0; i < count; i++)
        write_value(w, i || counter >= 0 ? ", " : "yield ", yielded[i]);
    text_printf(&w->text, "\n}");
    w->scope.count = scope;
}

static void write_if(struct writer *w, int depth, int count, const enum vtpu_isa_type *results)
{
    int first = w->names;

    for (int i = 0; i < count; i++)
        text_printf(&w->text, "%%%d%s", w->names++, i + 1 < count ? ", " : " = ");
    text_printf(&w->text, "if ");
    write_condition(w);
    for (int i = 0; i < count; i++)
        text_printf(&w->text, "%s%s", i ? ", " : " -> ", kir_type(results[i])->name);
    for (int r = 0; r < 2; r++) {
        size_t scope = w->scope.count;

        text_printf(&w->text, r ? " else {\n" : " {\n");
        write_ops(w, depth + 1, below(w, 6));
        write_yield(w, scope, -1, count, results);
    }
    for (int i = 0; i < count; i++)
        declare(w, first + i, results[i]);
}

static void write_loop(struct writer *w, int depth, int count, const enum vtpu_isa_type *carried)
{
    int turns = w->names++, counter = w->names++, next = w->names++, first = w->names;
    bool is_for = below(w, 2);

    text_printf(&w->text, "%%%d = and s64 3", turns);
    write_value(w, ", ", VTPU_ISA_S64);
    text_printf(&w->text, is_for ? "\nfor %%%d < %%%d" : "\nloop %%%d = s64 0 // to %%%d\n",
                counter, turns);
    for (int i = 0; i < count; i++) {
        text_printf(&w->text, ", %%%d = %s", w->names++, kir_type(carried[i])->name);
        write_value(w, " ", carried[i]);
    }
    text_printf(&w->text, " {\n");
    for (int i = 0; i < count; i++)
        declare(w, first + i, carried[i]);

    size_t scope = w->scope.count;

    declare(w, counter, VTPU_ISA_S64);
    write_ops(w, depth + 1, below(w, 3));
    if (!is_for)
        text_printf(&w->text, "while lt %%%d, %%%d\n", counter, turns);
    text_printf(&w->text, "%%%d = add s64 %%%d, 1\n", next, counter);
    write_ops(w, depth + 1, below(w, 7));
    if (!is_for && !below(w, 3)) {
        text_printf(&w->text, "while ");
        write_condition(w);
        text_printf(&w->text, "\n");
        write_ops(w, depth + 1, below(w, 3));
    }
    write_yield(w, scope, is_for ? -1 : next, count, carried);
}

static void write_ops(struct writer *w, int depth, int count)
{
    while (count-- > 0) {
        int kind = below(w, depth < DEEPEST ? 14 : 12), results = below(w, MOST_CARRIED + 1);
        enum vtpu_isa_type result_types[MOST_CARRIED];

        /* Often alike, so that carried values can trade places. */
        for (int i = 0; i < results; i++)
            result_types[i] = i && below(w, 2) ? result_types[i - 1] : PICK(w, types);
        if (kind < 7)
            write_compute(w);
        else if (kind < 8)
            write_indexed(w);
        else if (kind < 10)
            write_access(w);
        else if (kind < 12)
            write_hash(w);
        else
            (kind == 12 ? write_if : write_loop)(w, depth, results, result_types);
        text_printf(&w->text, "\n");
    }
}

/* ---- The reference ---- */

struct machine {
    int64_t *values; /* by def; a buffer's is its one word */
    int64_t hash, table[ELEMENTS];
};

static int64_t value_of(const struct machine *m, struct kir_value value)
{
    return value.def ? m->values[value.def->id] : value.constant;
}

static __int128 compute(const struct machine *m, const struct kir_op *op)
{
    const int bits = 8 * kir_type(op->type)->bytes;
    __int128 v[3] = {0};

    for (int i = 0; i < op->operand_count; i++) {
        v[i] = value_of(m, op->operands[i]);
        v[i] = op->type == VTPU_ISA_U64 ? (uint64_t)v[i] : v[i];
    }

    const __int128 a = v[0], b = v[1];
    const __int128 results[] = {
        [0] = op->results->type == VTPU_ISA_PRED ? a != 0 : a,
        [VTPU_VOP_ADD] = a + b,
        [VTPU_VOP_SUB] = a - b,
        [VTPU_VOP_MUL] = (uint64_t)a * (uint64_t)b,
        [VTPU_VOP_DIV] = b ? a / b : -1,
        [VTPU_VOP_REM] = b ? a % b : a,
        [VTPU_VOP_MIN] = a < b ? a : b,
        [VTPU_VOP_MAX] = a < b ? b : a,
        [VTPU_VOP_AND] = a & b,
        [VTPU_VOP_XOR] = a ^ b,
        [VTPU_VOP_NOT] = op->type == VTPU_ISA_PRED ? !a : ~a,
        [VTPU_VOP_SHR] = b < 0 || b >= bits ? 0 : (a & (((__int128)1 << bits) - 1)) >> b,
        [VTPU_VOP_EQ] = a == b,
        [VTPU_VOP_NE] = a != b,
        [VTPU_VOP_LT] = a < b,
        [VTPU_VOP_LE] = a <= b,
        [VTPU_VOP_SELECT] = a ? b : v[2],
    };

    return results[op->variant];
}

static void assign(struct machine *m, const struct kir_op *op, const struct kir_value *from)
{
    int first = kir_first_yielded(op);
    int64_t values[MOST_CARRIED + 1];

    for (int i = first; i < op->result_count; i++)
        values[i] = value_of(m, from[i - first]);
    for (int i = first; i < op->result_count; i++)
        m->values[op->results[i].id] = values[i];
}

static bool holds(const struct machine *m, const struct kir_op *op)
{
    int64_t a = value_of(m, op->operands[0]), b = value_of(m, op->operands[1]);

    return (bool[]){
        [KIR_EQ] = a == b, [KIR_NE] = a != b, [KIR_LT] = a < b, [KIR_GE] = a >= b}[op->variant];
}

static int64_t *word_of(struct machine *m, const struct kir_op *op)
{
    struct kir_value base = op->operands[KIR_AT_BASE];

    if (base.def->name && !strcmp(base.def->name, "table"))
        return &m->table[value_of(m, op->operands[KIR_AT_OFFSET]) / 8];
    return kir_is_buffer(base) ? &m->values[base.def->id] : &m->hash;
}

/* Gives false if a `while` ends the region. */
static bool interpret(struct machine *m, const struct kir_region *region,
                      const struct kir_op *parent)
{
    KIR_FOR_EACH_OP (op, region) {
        int64_t *result = &m->values[op->result_count ? op->results->id : 0];

        if (kir_is_loop(op))
            assign(m, op, op->operands + kir_first_yielded(op));
        if (op->code == KIR_COMPUTE || op->code == KIR_CONVERT)
            *result = kir_extend(op->results->type, (int64_t)compute(m, op));
        else if (op->code == KIR_LOAD)
            *result = *word_of(m, op);
        else if (op->code == KIR_STORE)
            *word_of(m, op) = value_of(m, op->operands[op->operand_count - 1]);
        else if (op->code == KIR_IF)
            interpret(m, &op->regions[!holds(m, op)], op);
        else if (op->code == KIR_FOR)
            for (*result = 0; *result < value_of(m, op->operands[0]); ++*result)
                interpret(m, op->regions, op);
        else if (op->code == KIR_LOOP)
            while (interpret(m, op->regions, op))
                continue;
        else if (op->code == KIR_YIELD)
            assign(m, parent, op->operands);
        else if (op->code == KIR_WHILE && !holds(m, op))
            return false;
    }
    return true;
}

/* ---- The chip ---- */

static struct {
    struct unit_local *local;
    struct unit_state state;
    _Alignas(4096) uint8_t launch[4096], code[CODE_SIZE];
} chip;

static int find_range(void *opaque, uint64_t address, bool fetch, struct unit_range *out_range)
{
    *out_range = fetch ? (struct unit_range){CODE, CODE_SIZE, chip.code}
                       : (struct unit_range){LAUNCH, sizeof(chip.launch), chip.launch, true};
    return address - out_range->start < out_range->size ? 0 : VTPU_FAULT_UNMAPPED;
}

static int64_t run_on_chip(struct kir_code code)
{
    const atomic_uint interrupt = 0;
    struct unit_event event;
    int64_t hash = 0;

    assert_true(code.word_count * sizeof(uint32_t) <= CODE_SIZE);
    memcpy(chip.code, code.words, code.word_count * sizeof(uint32_t));
    memcpy(chip.launch + HASH, &hash, sizeof(hash));
    chip.state.pc = CODE;
    chip.state.registers[VTPU_ISA_R_ARGUMENT] = LAUNCH;
    assert_int_equal(units_run(chip.local, &chip.state, &(struct unit_memory){find_range},
                               &interrupt, UINT64_C(1) << 30, &event),
                     UNIT_STOP_SYNC);
    assert_int_equal(event.opcode, VTPU_OP_HALT);
    memcpy(&hash, chip.launch + HASH, sizeof(hash));
    return hash;
}

struct trial {
    struct arena arena;
    unsigned short seed;
};

static void try_program(void *context)
{
    static const int register_counts[] = {0, 1, 2, 4, 8, KIR_ALL_REGISTERS};
    struct trial *t = context;
    struct writer w = {{&t->arena}, {0, t->seed, 1}};

    /* Values that the passes cannot know. */
    text_printf(&w.text, "%%0 = add s64 %%core, 5\n%%1 = convert s32 from s64 %%launch\n");
    declare(&w, w.names++, VTPU_ISA_S64);
    declare(&w, w.names++, VTPU_ISA_S32);
    text_printf(&w.text, "@table = buffer scalars %d\n", 8 * ELEMENTS);
    for (int i = 0; i < ELEMENTS; i++)
        text_printf(&w.text, "store to=s64[] @table+%d, value=%d\n", 8 * i, 5 - 3 * i);
    write_ops(&w, 0, 20);
    for (int i = 0; i < 6; i++)
        write_hash(&w);

    struct kir_program *program = kir_parse(&t->arena, w.text.data);
    struct machine m = {ARENA_NEW(&t->arena, int64_t, program->def_count)};

    kir_verify(program, VTPU_INVALID_ARGUMENT);
    m.values[KIR_LAUNCH] = LAUNCH;
    interpret(&m, &program->body, NULL);
    if (below(&w, 4))
        kir_simplify(program);
    if (below(&w, 4))
        kir_shorten_turns(program);
    if (below(&w, 4))
        kir_remove_dead_code(program);
    if (below(&w, 4))
        kir_sink(program);
    kir_verify(program, VTPU_INTERNAL);
    kir_allocate_vmem(program);
    kir_allocate_registers(program, PICK(&w, register_counts));
    if (run_on_chip(kir_encode(program)) != m.hash) {
        text_printf(&w.text, "// It became:\n");
        kir_print(&w.text, program);
        fputs(w.text.data, stdout);
        fail_msg("program %d gives another result", t->seed);
    }
}

static void passes_keep_the_meaning(void **state)
{
    for (int seed = 0; seed < *(int *)*state; seed++) {
        struct trial t = {.seed = (unsigned short)seed};

        expect_ok(arena_try(&t.arena, try_program, &t));
        arena_release(&t.arena);
    }
}

/* Wide constants use up the temporaries, so the scalars after them are in borrowed registers. */
static void try_many_operands(void *arena)
{
    const int constants = 90, scalars = 10;
    const int64_t wide = INT64_C(1) << 40;
    struct text text = {arena};
    int64_t expected = wide + constants - 1;

    for (int i = 0; i < scalars; i++)
        text_printf(&text, "%%%d = add s64 %%core, %d\n", i, 1 << i);
    text_printf(&text, "chain planes=1, rows=1, columns=1, scalars=(");
    for (int i = 0; i < constants; i++)
        text_printf(&text, "s64, %" PRId64 "; ", wide + i);
    for (int i = 0; i < scalars; i++)
        text_printf(&text, "s64, %%%d%s", i,
                    i + 1 < scalars ? "; " : "), loads=(), iotas=(), ops=(");
    for (int i = 0; i < scalars; i++)
        text_printf(&text, "%sadd, s64, %d, %d, 0", i ? "; " : "", constants + i,
                    i ? constants + scalars + i - 1 : constants - 1);
    text_printf(&text, "), stores=(%d, s64[1, 1, 1] %%launch+%d steps(0, 0, 0)), folds=()\n",
                constants + 2 * scalars - 1, HASH);
    text_printf(&text, "%%sum0 = load from=s64[] %%launch+%d\n", HASH);
    for (int i = 0; i < scalars; i++) {
        text_printf(&text, "%%sum%d = add s64 %%sum%d, %%%d\n", i + 1, i, i);
        expected += 2 << i;
    }
    text_printf(&text, "store to=s64[] %%launch+%d, value=%%sum%d\n", HASH, scalars);

    struct kir_program *program = kir_parse(arena, text.data);

    kir_verify(program, VTPU_INVALID_ARGUMENT);
    kir_allocate_vmem(program);
    kir_allocate_registers(program, KIR_ALL_REGISTERS);
    assert_int_equal(run_on_chip(kir_encode(program)), expected);
}

static void an_op_may_need_more_than_the_temporaries(void **state)
{
    struct arena arena = {0};

    expect_ok(arena_try(&arena, try_many_operands, &arena));
    arena_release(&arena);
}

int main(int argc, char **argv)
{
    int count = argc > 1 ? (int)strtol(argv[1], NULL, 10) : 2000;
    const struct CMUnitTest tests[] = {cmocka_unit_test_prestate(passes_keep_the_meaning, &count),
                                       cmocka_unit_test(an_op_may_need_more_than_the_temporaries)};

    chip.local = units_local_create();
    chip.state.vmem = aligned_alloc(4096, VTPU_ISA_VMEM_SIZE);
    if (!chip.local || !chip.state.vmem)
        return 1;
    units_prepare_thread();

    int failures = cmocka_run_group_tests(tests, NULL, NULL);

    free(chip.state.vmem);
    units_local_destroy(chip.local);
    return failures;
}
