/* SPDX-License-Identifier: MIT */
/*
 * One walk that builds each region anew. A pure op is folded, or else replaced by an equal one
 * that is in scope, or else put just outside the outermost loop that none of its operands is made
 * in. A scope's level is the number of regions around it.
 */
#include <string.h>

#include "compiler/kernel/fold.h"
#include "compiler/kernel/passes.h"

enum {
    FIRST_TABLE_SIZE = 512,
};

struct scope {
    struct kir_region *region;
    uint32_t serial;     /* tells it from the closed scopes of its level */
    uint32_t outer_loop; /* the level of the innermost loop that it is or is in, or 0 */
};

struct fact {
    uint32_t level, serial; /* of the scope that it is made in */
    uint32_t replacement;   /* its index among those, from 1; or 0 */
};

struct simplifier {
    struct kir_program *program;
    LIST(struct fact) facts; /* by def */
    LIST(struct kir_value) replacements;
    LIST(struct scope) scopes;
    uint32_t serials;
    /* A hash table of the pure ops so far, some of which have gone out of scope. */
    struct kir_op **known;
    size_t known_count, known_size;
};

static void simplify_ops(struct simplifier *s, struct kir_op *first, const struct kir_op *end);

static uint32_t current_level(const struct simplifier *s)
{
    return (uint32_t)s->scopes.count - 1;
}

static void define(struct simplifier *s, const struct kir_op *op, uint32_t level)
{
    for (int i = 0; i < op->result_count; i++)
        s->facts.at[op->results[i].id] =
            (struct fact){.level = level, .serial = s->scopes.at[level].serial};
}

static void add(struct simplifier *s, struct kir_op *op, uint32_t level)
{
    kir_append(s->scopes.at[level].region, op);
    define(s, op, level);
}

static struct kir_value resolve(const struct simplifier *s, struct kir_value value)
{
    const struct fact *fact = value.def ? &s->facts.at[value.def->id] : NULL;

    return fact && fact->replacement ? s->replacements.at[fact->replacement - 1] : value;
}

static void replace(struct simplifier *s, const struct kir_def *def, struct kir_value value)
{
    LIST_PUSH(s->program->arena, &s->replacements, value);
    s->facts.at[def->id].replacement = (uint32_t)s->replacements.count;
}

/* ---- Equal ops ---- */

static bool are_equal(const struct kir_op *a, const struct kir_op *b)
{
    if (a->code != b->code || a->variant != b->variant || a->type != b->type ||
        a->results->type != b->results->type || a->operand_count != b->operand_count)
        return false;
    for (int i = 0; i < a->operand_count; i++)
        if (!kir_same(a->operands[i], b->operands[i]))
            return false;
    return true;
}

/* Where an equal op is in the table, or else where this one belongs. */
static struct kir_op **find_equal(const struct simplifier *s, const struct kir_op *op)
{
    uint64_t hash = (uint64_t)op->variant << 8 | op->type;

    for (int i = 0; i < op->operand_count; i++) {
        const struct kir_value operand = op->operands[i];

        hash = (hash ^ (operand.def ? ~(uint64_t)operand.def->id : (uint64_t)operand.constant)) *
               UINT64_C(0x9e3779b97f4a7c15);
        hash ^= hash >> 32;
    }
    for (;; hash++) {
        struct kir_op **entry = &s->known[hash & (s->known_size - 1)];

        if (!*entry || are_equal(*entry, op))
            return entry;
    }
}

static bool is_in_scope(const struct simplifier *s, const struct kir_op *op)
{
    const struct fact *fact = &s->facts.at[op->results->id];

    return fact->level < s->scopes.count && s->scopes.at[fact->level].serial == fact->serial;
}

static void make_room(struct simplifier *s)
{
    struct kir_op **old = s->known;
    size_t old_size = s->known_size;

    if (s->known_count < old_size / 2)
        return;
    s->known_size = old_size ? 2 * old_size : FIRST_TABLE_SIZE;
    s->known = ARENA_NEW(s->program->arena, struct kir_op *, s->known_size);
    s->known_count = 0;
    for (size_t i = 0; i < old_size; i++) {
        if (old[i] && is_in_scope(s, old[i])) {
            *find_equal(s, old[i]) = old[i];
            s->known_count++;
        }
    }
}

/* What a kernel made long ago is quicker to make again than to keep: it would be spilled. */
static void forget_if_many(struct simplifier *s)
{
    if (s->known_count < FIRST_TABLE_SIZE / 4)
        return;
    s->known_count = 0;
    s->known_size = FIRST_TABLE_SIZE;
    memset(s->known, 0, s->known_size * sizeof(*s->known));
}

/* ---- Pure ops ---- */

/* The level for an op whose operands are all there at level `needed`. */
static uint32_t hoisted_level(const struct simplifier *s, uint32_t needed)
{
    uint32_t level = current_level(s);

    while (s->scopes.at[level].outer_loop > needed)
        level = s->scopes.at[level].outer_loop - 1;
    return level;
}

static uint32_t level_needed(const struct simplifier *s, const struct kir_op *op)
{
    uint32_t level = 0;

    for (int i = 0; i < op->operand_count; i++)
        if (op->operands[i].def && s->facts.at[op->operands[i].def->id].level > level)
            level = s->facts.at[op->operands[i].def->id].level;
    return level;
}

static struct kir_value add_once(struct simplifier *s, struct kir_op *op)
{
    make_room(s);

    struct kir_op **entry = find_equal(s, op);

    if (!*entry || !is_in_scope(s, *entry)) {
        s->known_count += !*entry;
        *entry = op;
        add(s, op, hoisted_level(s, level_needed(s, op)));
    }
    return kir_value_of((*entry)->results);
}

/* An op that will stay in a loop should not make its wide constants again in every turn. */
static void hold_constants(struct simplifier *s, struct kir_op *op, uint32_t level)
{
    for (int i = 0; s->scopes.at[level].outer_loop && i < op->operand_count; i++) {
        if (op->operands[i].def || !kir_is_wide(op->operands[i].constant))
            continue;

        struct kir_op *constant = kir_op_create(s->program, KIR_CONSTANT, 1, 1);

        LIST_PUSH(s->program->arena, &s->facts, (struct fact){0});
        constant->operands[0] = op->operands[i];
        constant->type = constant->results->type = op->type ? op->type : VTPU_ISA_S64;
        constant->location = op->location;
        op->operands[i] = add_once(s, constant);
    }
}

static bool fold(const struct kir_op *op, struct kir_value *out_result)
{
    if (op->code == KIR_CONVERT || op->code == KIR_BITCAST)
        return kir_fold_convert(op->code, op->results->type, op->type, op->operands[0], out_result);
    return op->code == KIR_COMPUTE &&
           kir_fold_compute(op->variant, op->type, op->operands, out_result);
}

static void simplify_pure(struct simplifier *s, struct kir_op *op)
{
    struct kir_value value;

    if (!fold(op, &value)) {
        if (op->code == KIR_COMPUTE)
            hold_constants(s, op, hoisted_level(s, level_needed(s, op)));
        value = add_once(s, op);
    }
    if (value.def != op->results)
        replace(s, op->results, value);
}

/* ---- Loops and branches ---- */

/* A branch compares integers itself, so it need not be given the outcome of a comparison. */
static void fuse_comparison(struct kir_op *op)
{
    while (op->variant <= KIR_NE && kir_is(op->operands[1], 0) && op->operands[0].def) {
        const struct kir_op *test = op->operands[0].def->op;
        int if_false = op->variant == KIR_EQ;

        if (!test || test->code != KIR_COMPUTE || test->results->type != VTPU_ISA_PRED ||
            !kir_is_integer(test->type))
            return;
        if (test->variant == VTPU_VOP_NOT) {
            op->variant ^= 1;
            op->operands[0] = test->operands[0];
            continue;
        }

        bool swaps = test->variant == VTPU_VOP_LE;

        if (test->variant == VTPU_VOP_EQ || test->variant == VTPU_VOP_NE)
            op->variant = (test->variant == VTPU_VOP_EQ ? KIR_EQ : KIR_NE) ^ if_false;
        else if ((swaps || test->variant == VTPU_VOP_LT) && test->type != VTPU_ISA_U64)
            op->variant = (swaps ? KIR_GE : KIR_LT) ^ if_false;
        else
            return;
        op->operands[0] = test->operands[swaps];
        op->operands[1] = test->operands[!swaps];
    }
}

/* Returns whether that leaves nothing of the `if` or the `while`. */
static bool simplify_condition(struct simplifier *s, struct kir_op *op)
{
    fuse_comparison(op);
    if (op->operands[0].def || op->operands[1].def) {
        hold_constants(s, op, current_level(s));
        return false;
    }

    bool holds =
        kir_condition_holds(op->variant, op->operands[0].constant, op->operands[1].constant);

    if (op->code == KIR_WHILE)
        return holds;

    const struct kir_region *taken = &op->regions[!holds];
    const struct kir_op *yield = kir_yield_of(taken);

    simplify_ops(s, taken->first, yield);
    for (int i = 0; yield && i < op->result_count; i++)
        replace(s, &op->results[i], resolve(s, yield->operands[i]));
    return true;
}

/* `op` is NULL for the program's body. */
static void simplify_region(struct simplifier *s, const struct kir_op *op,
                            struct kir_region *region)
{
    struct kir_op *first = region->first;
    uint32_t level = (uint32_t)s->scopes.count;
    uint32_t outer_loop = !op || kir_is_loop(op) ? level : s->scopes.at[level - 1].outer_loop;

    *region = (struct kir_region){0};
    LIST_PUSH(s->program->arena, &s->scopes, (struct scope){region, s->serials++, outer_loop});
    if (op)
        define(s, op, level);
    simplify_ops(s, first, NULL);
    s->scopes.count--;
}

static void simplify_ops(struct simplifier *s, struct kir_op *first, const struct kir_op *end)
{
    for (struct kir_op *op = first, *next; op != end; op = next) {
        next = op->next;
        for (int i = 0; i < op->operand_count; i++)
            op->operands[i] = resolve(s, op->operands[i]);
        if (kir_is_pure(op)) {
            simplify_pure(s, op);
        } else if ((op->code != KIR_IF && op->code != KIR_WHILE) || !simplify_condition(s, op)) {
            for (int r = 0; r < op->region_count; r++)
                simplify_region(s, op, &op->regions[r]);
            add(s, op, current_level(s));
        }
        if (op->code == KIR_END_STEP && current_level(s) == 0)
            forget_if_many(s);
    }
}

void kir_simplify(struct kir_program *program)
{
    struct simplifier s = {program};

    s.facts.at = arena_reserve(program->arena, NULL, 0, &s.facts.capacity,
                               program->def_count + program->def_count / 4, sizeof(struct fact));
    s.facts.count = program->def_count;
    simplify_region(&s, NULL, &program->body);
}
