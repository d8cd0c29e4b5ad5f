/* SPDX-License-Identifier: MIT */
/*
 * The vtpu.algebra kernel (ir/algebra.h). Each turn loads a block of each matrix, runs the routine,
 * and stores the results that are read. The matrices differ in their sizes, so each has a space of
 * its own, whose groups are the roles of its dimensions and then the rest of the batch.
 */
#include "compiler/codegen/algebra.h"

#include <math.h>

#include "compiler/codegen/space.h"
#include "compiler/ir/algebra.h"

enum {
    BATCH = ALGEBRA_ROLES,
    ITEMS = GROUP(BATCH) | GROUP(ALGEBRA_LANES),
    MATRIX = GROUP(ALGEBRA_LINES) | GROUP(ALGEBRA_LENGTH),
};

enum {
    /* Lines that are a power of two apart would fall into the same few sets of a cache. */
    CACHE_LINE = 64,
    ALIASING_STRIDE = 1024,
    /* Below this, waking another core costs more than it saves. */
    LARGE_FLOPS = 1 << 19,
};

/* One of the routine's matrices, and its block in VMEM. */
struct staged {
    int first, planes; /* among the op's operands */
    bool is_shared;
    struct space space;
    struct kir_pointer buffer;
    int64_t plane_stride, stride, step;
};

static void build_space(struct emitter *e, const struct ir_op *op, int operand, struct space *space)
{
    const struct ir_ints roles = ir_ints(op, IR_ATTR_DIMS), block = ir_ints(op, IR_ATTR_BLOCK);
    const struct ir_type *type = op->operands[operand]->type;

    space_begin(space, e);
    for (int d = 0; d < type->rank; d++) {
        const int role = type->rank == 1 ? ALGEBRA_LENGTH : ir_ints_find(roles, d);
        struct space_dim *dim = &space->dims[d];

        space_add(space, role < 0 ? BATCH : role, type->dims[d]);
        dim->block = dim->bound > 0 ? dim->bound : 1;
        if ((operand < op->result_count || GROUP(dim->group) & ITEMS) && block.at[d] < dim->block)
            dim->block = block.at[d];
    }
}

static void lay_out(struct staged *m, int64_t width, bool in_lanes)
{
    const struct space *space = &m->space;

    m->step = space_block_bound(space, GROUP(ALGEBRA_LANES)) * width;
    m->step = in_lanes ? align_up(m->step, VTPU_ISA_PACK) : width;
    if (in_lanes && m->step >= 4 * CACHE_LINE)
        m->step = align_up(m->step, CACHE_LINE) | CACHE_LINE;
    m->stride = m->step * space_block_bound(space, GROUP(ALGEBRA_LENGTH));
    if (!in_lanes)
        m->stride = align_up(m->stride, CACHE_LINE) | CACHE_LINE;
    else if (m->stride % ALIASING_STRIDE == 0)
        m->stride += CACHE_LINE;
    m->plane_stride = m->stride * space_block_bound(space, GROUP(ALGEBRA_LINES));
    m->buffer = emit_buffer(space->e, "matrix", m->planes * m->plane_stride);
}

static void move_block(struct staged *m, struct ir_value *const *planes, bool stores)
{
    struct emitter *e = m->space.e;

    for (int i = 0; i < m->planes; i++) {
        struct ir_value *x = planes[m->first + i];
        const struct packing packing = {
            kir_after(e->k, m->buffer, i * m->plane_stride),
            .units = {KIR_INT(m->stride), KIR_INT(m->step), KIR_INT(bytes_of(type_of(x)))},
        };

        if (ir_element_count(x->type) == 0 ||
            (stores ? !plan_value(e->plan, x)->first_reader : !!ir_defined_by(x, IR_UNDEFINED)))
            continue;

        const struct walk *walk = space_walk(&m->space, view_of(e, x), type_of(x), NULL);

        if (stores)
            space_store(&m->space, ALL_GROUPS, walk, &packing);
        else
            space_load(&m->space, ALL_GROUPS, &packing, walk);
    }
}

/* A space takes a dimension whose bound is at most 1 to have one element, but the routine may not.
 */
static struct kir_value extent_of(struct space *space, enum algebra_role role)
{
    for (int d = 0; d < space->rank; d++)
        if (space->dims[d].group == (int)role && space->dims[d].bound <= 1)
            return emit_term(space->e, space->dims[d].size);
    return space_elements(space, GROUP(role));
}

static void emit_routine(struct emitter *e, const struct ir_op *op, struct staged *matrices,
                         int count)
{
    const enum vtpu_isa_type type = type_of(op->results[0]);
    struct kir_window windows[ALGEBRA_MOST_MATRICES];
    struct kir_item items[3 + ALGEBRA_MOST_MATRICES] = {
        KIR_NUMBER(ir_algebra_routine(op)),
        KIR_NUMBER(ir_int(op, IR_ATTR_OPTIONS)),
        KIR_NUMBER(count),
    };

    for (int i = 0; i < count; i++) {
        struct staged *m = &matrices[i];
        const int64_t steps[ALGEBRA_ROLES] = {m->stride, m->step, bytes_of(type)};

        windows[i] = (struct kir_window){type, m->buffer, 1 + ALGEBRA_ROLES};
        windows[i].dims[0] = (struct kir_dim){KIR_INT(m->planes), KIR_INT(m->plane_stride)};
        for (int role = 0; role < ALGEBRA_ROLES; role++)
            windows[i].dims[1 + role] =
                (struct kir_dim){extent_of(&m->space, role), KIR_INT(steps[role])};
        items[3 + i].window = &windows[i];
    }
    kir_emit(e->k, KIR_ALGEBRA, 3 + (size_t)count, items);
}

void emit_algebra(struct emitter *e, struct ir_op *op)
{
    const struct ir_ints planes = ir_ints(op, IR_ATTR_PLANES);
    const bool has_lanes = ir_ints(op, IR_ATTR_DIMS).at[ALGEBRA_LANES] >= 0;
    struct staged *matrices = ARENA_NEW(e->arena, struct staged, planes.count);
    struct staged *end = matrices + planes.count;
    struct space *first = &matrices->space;

    for (struct staged *m = matrices; m < end; m++) {
        m->first = m == matrices ? 0 : m[-1].first + m[-1].planes;
        m->planes = (int)planes.at[m - matrices];
        m->is_shared = op->operands[m->first]->type->rank == 1;
        build_space(e, op, m->first, &m->space);
        lay_out(m, bytes_of(type_of(op->results[0])), has_lanes && !m->is_shared);
        if (m->is_shared) {
            space_locate(&m->space, MATRIX, KIR_INT(0));
            move_block(m, op->operands, false);
        }
    }

    struct kir_value strips =
        space_count_bound(first, MATRIX) > 1 ? space_count(first, MATRIX) : KIR_INT(1);
    struct loop loop = emit_loop_begin(e, kir_mul(e->k, strips, space_count(first, ITEMS)), true);
    struct kir_value strip = kir_rem(e->k, loop.index, strips);

    space_locate(first, ITEMS, kir_div(e->k, loop.index, strips));
    for (struct staged *m = matrices; m < end; m++) {
        if (m->is_shared)
            continue;
        for (int d = 0; d < first->rank; d++)
            if (GROUP(first->dims[d].group) & ITEMS)
                m->space.dims[d] = first->dims[d];
        space_locate(&m->space, MATRIX, strip);
        move_block(m, op->operands, false);
    }
    emit_routine(e, op, matrices, planes.count);
    for (struct staged *m = matrices; m < end && m->first < op->result_count; m++)
        move_block(m, op->results, true);
    emit_loop_end(e, &loop);
}

double algebra_flops(const struct ir_op *op)
{
    const struct ir_ints roles = ir_ints(op, IR_ATTR_DIMS), planes = ir_ints(op, IR_ATTR_PLANES);
    const struct ir_type *type = op->results[0]->type;
    const double numbers = (double)ir_element_count(type) * (double)planes.at[0];
    const double length = (double)type->dims[roles.at[ALGEBRA_LENGTH]].bound;

    if (roles.at[ALGEBRA_LINES] < 0)
        return 2.5 * numbers * log2(length + 1);
    if (ir_algebra_routine(op) == VTPU_AOP_BISECT)
        return 100 * numbers * length;
    if (ir_algebra_routine(op) == VTPU_AOP_SECULAR)
        return 50 * numbers;
    if (ir_algebra_routine(op) == VTPU_AOP_REFLECT)
        type = op->operands[planes.at[0]]->type;
    return numbers * (double)(planes.at[0] * type->dims[roles.at[ALGEBRA_LINES]].bound);
}

bool algebra_is_large(const struct ir_op *op)
{
    const struct ir_type *type = op->results[0]->type;
    bool is_cut = false;

    for (int d = 0; d < type->rank; d++)
        is_cut |= ir_ints(op, IR_ATTR_BLOCK).at[d] < type->dims[d].bound;
    /* Small matrices cost more to move than to compute. */
    return is_cut && algebra_flops(op) + 16 * (double)ir_element_count(type) >= LARGE_FLOPS;
}
