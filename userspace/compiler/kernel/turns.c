/* SPDX-License-Identifier: MIT */
/*
 * Shortens the turns of loops that work on single elements. There an instruction is a few of the
 * host's and an access about ten, so each one counts, and a branch that always goes the same way is
 * nearly free. Kernels, whose loops are `for` and `claim`, are left alone.
 *
 * An op that is no longer needed becomes a copy or loses its uses, and the usual passes clear up.
 */
#include "compiler/kernel/builder.h"
#include "compiler/kernel/fold.h"
#include "compiler/kernel/forms.h"
#include "compiler/kernel/passes.h"

enum {
    MOST_KNOWN = 16,
    STORED_VALUE = KIR_AT_DIMS, /* among a store's operands */
};

/* The last loads and stores whose elements nothing can have changed since. */
struct known {
    int count;
    struct kir_op *accesses[MOST_KNOWN];
};

struct shortening {
    struct kir_builder k;
    bool changed;
    /* The last indices that were given a short way: before and after their clamp, and its branch.
     */
    struct shortcut {
        struct kir_value wrapped, clamped;
        struct kir_op *branch;
    } shortcuts[MOST_KNOWN];
    size_t shortcut_count;
};

static struct kir_op *made_by(struct kir_value value, enum vtpu_isa_vector_op vector_op)
{
    struct kir_op *op = value.def ? value.def->op : NULL;

    return op && op->code == KIR_COMPUTE && op->variant == (int)vector_op ? op : NULL;
}

static void make_copy(struct shortening *s, struct kir_op *op, struct kir_value value)
{
    op->code = KIR_COMPUTE;
    op->variant = VTPU_VOP_COPY;
    op->type = op->results->type;
    op->operand_count = 1;
    op->operands[0] = value;
    s->changed = true;
}

static struct kir_value through_copies(struct kir_value value)
{
    while (made_by(value, VTPU_VOP_COPY))
        value = value.def->op->operands[0];
    return value;
}

/* ---- Loads and stores ---- */

static enum vtpu_isa_type type_accessed(const struct kir_op *access)
{
    struct kir_window window;

    kir_window_unpack(access->operands, &window);
    return window.type;
}

static struct kir_value value_accessed(struct kir_op *access)
{
    return access->code == KIR_LOAD ? kir_result(access, 0) : access->operands[STORED_VALUE];
}

static struct kir_op *find_known(const struct known *known, const struct kir_op *access)
{
    for (int i = 0; i < known->count; i++) {
        const struct kir_value *a = known->accesses[i]->operands, *b = access->operands;

        if (kir_same(a[KIR_AT_HEADER], b[KIR_AT_HEADER]) &&
            kir_same(a[KIR_AT_BASE], b[KIR_AT_BASE]) &&
            kir_same(a[KIR_AT_OFFSET], b[KIR_AT_OFFSET]))
            return known->accesses[i];
    }
    return NULL;
}

static void note(struct known *known, struct kir_op *access)
{
    if (known->count == MOST_KNOWN)
        known->count = 0;
    known->accesses[known->count++] = access;
}

static bool may_overlap(const struct kir_op *x, const struct kir_op *y)
{
    const struct kir_value *a = x->operands, *b = y->operands;

    if (!kir_same(a[KIR_AT_BASE], b[KIR_AT_BASE]))
        return !kir_is_buffer(a[KIR_AT_BASE]) && !kir_is_buffer(b[KIR_AT_BASE]);
    if (a[KIR_AT_OFFSET].def || b[KIR_AT_OFFSET].def)
        return true;

    uint64_t apart = (uint64_t)a[KIR_AT_OFFSET].constant - (uint64_t)b[KIR_AT_OFFSET].constant;

    return apart < (uint64_t)kir_type(type_accessed(y))->bytes ||
           -apart < (uint64_t)kir_type(type_accessed(x))->bytes;
}

static void forget_overwritten(struct known *known, const struct kir_op *store)
{
    int kept = 0;

    for (int i = 0; i < known->count; i++)
        if (!may_overlap(known->accesses[i], store))
            known->accesses[kept++] = known->accesses[i];
    known->count = kept;
}

static void shorten_load(struct shortening *s, struct known *known, struct kir_op *load)
{
    struct kir_op *earlier = find_known(known, load);

    if (earlier && kir_fits_type(value_accessed(earlier), load->results->type))
        make_copy(s, load, value_accessed(earlier));
    else
        note(known, load);
    kir_append(s->k.region, load);
}

/* Whether it says that clamping indices has changed nothing, which is nearly always so. */
static bool is_bounds_check(struct kir_value value, int depth)
{
    const struct kir_op *both = made_by(value, VTPU_VOP_AND), *test = made_by(value, VTPU_VOP_EQ);
    const struct kir_op *copy = made_by(value, VTPU_VOP_COPY);

    if (both)
        return depth < VTPU_ISA_MAX_DIMS && is_bounds_check(both->operands[0], depth + 1) &&
               is_bounds_check(both->operands[1], depth + 1);
    if (copy)
        return copy->operands->def && copy->operands->def->op &&
               copy->operands->def->op->code == KIR_IF;
    return test && kir_is_integer(test->type) && made_by(test->operands[1], VTPU_VOP_MAX);
}

/* An update that is out of bounds stores the old element again. A branch can do without that. */
static void shorten_store(struct shortening *s, struct known *known, struct kir_op *store)
{
    const struct kir_op *choice = made_by(store->operands[STORED_VALUE], VTPU_VOP_SELECT);
    struct kir_op *old = find_known(known, store);
    bool guards = choice && old && is_bounds_check(choice->operands[0], 0) &&
                  kir_same(through_copies(choice->operands[2]), value_accessed(old));

    forget_overwritten(known, store);
    if (guards) {
        kir_if(&s->k, KIR_NE, choice->operands[0], KIR_INT(0), 0, NULL);
        store->operands[STORED_VALUE] = choice->operands[1];
        kir_append(s->k.region, store);
        kir_end(&s->k, NULL);
        s->changed = true;
    } else {
        kir_append(s->k.region, store);
        note(known, store);
    }
}

/* ---- Indices ---- */

/* The op once more, with `value` as one of its operands. */
static struct kir_value redo(struct kir_builder *k, const struct kir_op *op, int index,
                             struct kir_value value)
{
    struct kir_value sources[3] = {0};

    for (int i = 0; i < op->operand_count; i++)
        sources[i] = i == index ? value : op->operands[i];
    return kir_compute(k, op->variant, op->type, sources);
}

/*
 * NumPy's x[i] is max(min(i < 0 ? i + n : i, last), 0): five ops that the load must wait for. They
 * go into a branch, which an index from 0 to `last` skips. That also gives whether the clamp has
 * changed nothing.
 */
static void shorten_clamp(struct shortening *s, struct kir_op *high)
{
    const struct kir_op *low = made_by(high->operands[0], VTPU_VOP_MIN);
    const struct kir_op *wrap = low ? made_by(low->operands[0], VTPU_VOP_SELECT) : NULL;
    const struct kir_op *test = wrap ? made_by(wrap->operands[0], VTPU_VOP_LT) : NULL;
    const struct kir_op *sum = wrap ? made_by(wrap->operands[1], VTPU_VOP_ADD) : NULL;

    if (!test || !sum || !kir_same(test->operands[0], wrap->operands[2]) ||
        !kir_is(test->operands[1], 0) || !kir_is(high->operands[1], 0) || low->operands[1].def ||
        (uint64_t)low->operands[1].constant > INT32_MAX || kir_type(high->type)->bytes < 4 ||
        !kir_is_integer(test->type) || !kir_is_integer(high->type))
        return;

    struct kir_builder *k = &s->k;
    const struct kir_value index = wrap->operands[2], last = low->operands[1];
    const enum vtpu_isa_type types[] = {high->type, VTPU_ISA_PRED};
    /* A negative index is a large one if it is taken as unsigned. */
    struct kir_op *branch =
        kir_fits_type(index, VTPU_ISA_S32)
            ? kir_if(k, KIR_LT, last, kir_convert(k, VTPU_ISA_U32, VTPU_ISA_S32, index), 2, types)
            : kir_if(k, KIR_NE,
                     kir_compute(k, VTPU_VOP_LT, VTPU_ISA_U64, (struct kir_value[]){last, index}),
                     KIR_INT(0), 2, types);
    struct kir_value sources[] = {redo(k, test, 0, index), redo(k, sum, 0, sum->operands[0]),
                                  index};
    struct kir_value wrapped = kir_compute(k, VTPU_VOP_SELECT, wrap->type, sources);
    struct kir_value clamped = redo(k, high, 0, redo(k, low, 0, wrapped));

    kir_else(k, (struct kir_value[]){clamped, KIR_S64(k, EQ, wrapped, clamped)});
    kir_end(k, (struct kir_value[]){index, KIR_INT(1)});
    s->shortcuts[s->shortcut_count++ % MOST_KNOWN] =
        (struct shortcut){low->operands[0], kir_result(high, 0), branch};
    make_copy(s, high, kir_result(branch, 0));
}

static void shorten_comparison(struct shortening *s, struct kir_op *op)
{
    for (const struct shortcut *cut = s->shortcuts; cut < s->shortcuts + MOST_KNOWN; cut++) {
        if (cut->branch && kir_same(op->operands[0], cut->wrapped) &&
            kir_same(op->operands[1], cut->clamped)) {
            make_copy(s, op, kir_result(cut->branch, 1));
            return;
        }
    }
}

/* ---- Control ---- */

/* Two tests that must both hold become two branches, each of which can do its own comparing. */
static void add_while(struct shortening *s, struct kir_op *op)
{
    const struct kir_op *both;

    while (op->variant == KIR_NE && kir_is(op->operands[1], 0) &&
           (both = made_by(op->operands[0], VTPU_VOP_AND)) && both->type == VTPU_ISA_PRED) {
        kir_while(&s->k, KIR_NE, both->operands[1], KIR_INT(0));
        op->operands[0] = both->operands[0];
        s->changed = true;
    }
    kir_append(s->k.region, op);
}

static void shorten_region(struct shortening *s, struct kir_region *region, struct known *known);

static void shorten_control(struct shortening *s, struct kir_op *op, struct known *known)
{
    struct kir_builder outer = s->k;

    for (int r = 0; r < op->region_count; r++) {
        struct known inner = op->code == KIR_IF && known ? *known : (struct known){0};

        shorten_region(s, &op->regions[r], known || op->code == KIR_LOOP ? &inner : NULL);
    }
    s->k = outer;
}

/* `known` is NULL outside any loop. */
static void shorten_region(struct shortening *s, struct kir_region *region, struct known *known)
{
    struct kir_op *next = region->first;

    *region = (struct kir_region){0};
    s->k = kir_builder_at(s->k.program, region);
    while (next) {
        struct kir_op *op = next;

        next = op->next;
        s->k.location = op->location;
        if (op->code == KIR_IF || op->code == KIR_LOOP)
            shorten_control(s, op, known);
        else if (known && op->code == KIR_COMPUTE && op->variant == VTPU_VOP_MAX)
            shorten_clamp(s, op);
        else if (known && op->code == KIR_COMPUTE && op->variant == VTPU_VOP_EQ)
            shorten_comparison(s, op);
        if (known && op->code == KIR_LOAD) {
            shorten_load(s, known, op);
        } else if (known && op->code == KIR_STORE) {
            shorten_store(s, known, op);
        } else if (op->code == KIR_WHILE) {
            add_while(s, op);
        } else {
            if (known && !kir_is_pure(op) && op->code != KIR_STEP && op->code != KIR_END_STEP)
                known->count = 0;
            kir_append(region, op);
        }
    }
}

void kir_shorten_turns(struct kir_program *program)
{
    struct shortening s = {{program}};

    shorten_region(&s, &program->body, NULL);
    if (s.changed) {
        kir_remove_dead_code(program);
        kir_simplify(program);
    }
}
