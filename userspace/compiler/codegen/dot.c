/* SPDX-License-Identifier: MIT */
/*
 * The dot_general kernel, c[batch, m, n] = a[batch, m, k] * b[batch, k, n], where each letter may
 * be several dimensions. It is the usual blocked GEMM, with the DMA as its packing step:
 *
 *     for each chunk, which a core claims: one batch, a block of n, and a stack of blocks of m
 *         for each run of blocks of k
 *             for each block of k in the run
 *                 pack b's block into panels
 *                 for each block in the stack: load a's block, and multiply into c's
 *             add the run's stack to those of earlier runs, as a tree (tree.h)
 *         store the stack of c's blocks
 *
 * No chain of multiply-adds is longer than a block, so the error does not grow with the length of
 * k. With only a few rows, packing would cost more than it saves, so b is streamed from where it
 * is.
 *
 * Next in the life of a launch: userspace/runtime/arrays/transfer.c.
 */
#include "compiler/codegen/chunks.h"
#include "compiler/codegen/epilogue.h"
#include "compiler/codegen/tree.h"
#include "compiler/codegen/vector.h"

enum {
    BATCH,
    M,
    K,
    N,
};

enum {
    /* One of b's panels stays in the host's first cache. */
    BLOCK_K = 320,
    TILE_ROWS = 8,
    /* Most products are one such run, and so need room for only one stack. */
    BLOCKS_IN_RUN = 64,
    /* Rows that are a power of two apart would fall into the same few sets of a cache. */
    ROW_PADDING = 64,
    /* A small c leaves room for a taller tree, which is more accurate. */
    SMALL_C = 128 << 10,
    SMALL_C_BLOCKS_IN_RUN = 8,
    /* With a tiny c most of the time goes on packing, so a block can afford several short chains.
     */
    TINY_C = 1024,
    TINY_C_CHAIN = 64,
    TINY_C_BLOCKS_IN_RUN = 2,
    STREAMED_BLOCK_K = 512,
    LANES_BLOCK_K = 1024,
    SHORTEST_IN_LANES = 4 * VTPU_ISA_LANES,
    GROUP_DIMS = VTPU_ISA_MAX_DIMS / 2,
};

/* A block as the DMA moves it, and as the matrix unit takes it. They are one if the types are. */
struct staged {
    struct walk *walk;
    struct kir_pointer moved, address;
    int64_t moved_stride, stride;
};

struct product {
    struct emitter *e;
    struct space space;
    struct epilogue epilogue;
    enum vtpu_isa_type type;
    bool streams;
    bool in_lanes; /* each streamed sum is VTPU_ISA_LANES chains, which are kept in `lanes` */
    struct staged a, b, c;
    struct kir_pointer lanes;
    int64_t chain;   /* the most terms in one chain of a packed product */
    int64_t run;     /* blocks of k in a run */
    int64_t stacked; /* blocks of m in a chunk */
    int64_t panel_rows, panels;
    struct kir_value m_blocks, first_block, stack_height;
};

static enum vtpu_isa_type accumulator_type(enum vtpu_type operand, enum vtpu_type result)
{
    bool is_float = ir_element_is(operand, IR_TYPES_FLOAT) || ir_element_is(result, IR_TYPES_FLOAT);

    if (is_float)
        return operand == VTPU_F64 || result == VTPU_F64 ? VTPU_ISA_F64 : VTPU_ISA_F32;
    return ir_element_bytes(operand) == 8 || ir_element_bytes(result) == 8 ? VTPU_ISA_S64
                                                                           : VTPU_ISA_S32;
}

/* The two operands' dimension numbers. */
struct sides {
    struct ir_value *arrays[2];
    struct ir_ints batching[2], contracting[2];
};

static bool is_free(const struct sides *sides, int side, int d)
{
    return ir_ints_find(sides->batching[side], d) < 0 &&
           ir_ints_find(sides->contracting[side], d) < 0;
}

static int64_t free_elements(const struct sides *sides, int side)
{
    const struct ir_type *type = sides->arrays[side]->type;
    int64_t count = 1;

    for (int d = 0; d < type->rank; d++)
        if (is_free(sides, side, d) && count <= VTPU_ISA_MAX_MATVEC_ROWS)
            count *= type->dims[d].bound;
    return count;
}

static void build_space(struct product *p, struct ir_op *op)
{
    struct sides sides = {
        {op->operands[0], op->operands[1]},
        {ir_ints(op, IR_ATTR_LHS_BATCHING_DIMENSIONS),
         ir_ints(op, IR_ATTR_RHS_BATCHING_DIMENSIONS)},
        {ir_ints(op, IR_ATTR_LHS_CONTRACTING_DIMENSIONS),
         ir_ints(op, IR_ATTR_RHS_CONTRACTING_DIMENSIONS)},
    };
    /* A thin right operand would leave its panel mostly empty, so it takes a's part. */
    int a_side = free_elements(&sides, 1) <= VTPU_ISA_MAX_MATVEC_ROWS &&
                 free_elements(&sides, 0) > VTPU_ISA_MAX_MATVEC_ROWS;
    int shared = sides.batching[0].count + sides.contracting[0].count;
    int next_result[] = {sides.batching[0].count,
                         sides.batching[0].count + op->operands[0]->type->rank - shared};
    struct space *space = &p->space;
    int dims[3][SPACE_MOST_DIMS];

    space_begin(space, p->e);
    for (int group = BATCH; group <= N; group++) {
        int side = (group == N) != a_side;
        const struct ir_type *type = sides.arrays[side]->type;
        const struct ir_ints *paired = group == BATCH ? sides.batching
                                       : group == K   ? sides.contracting
                                                      : NULL;

        for (int i = 0; i < (paired ? paired->count : type->rank); i++) {
            if (!paired && !is_free(&sides, side, i))
                continue;
            for (int s = 0; s < 2; s++)
                dims[s][space->rank] = paired ? (int)paired[s].at[i] : s == side ? i : -1;
            dims[2][space->rank] = group == K ? -1 : group == BATCH ? i : next_result[side]++;
            space_add(space, group, type->dims[dims[side][space->rank]]);
        }
    }
    for (int side = 0; side < 2; side++) {
        struct ir_value *array = sides.arrays[side];

        (side == a_side ? &p->a : &p->b)->walk =
            space_walk(space, view_of(p->e, array), type_of(array), dims[side]);
    }
    epilogue_begin(&p->epilogue, space, dims[2], op);
    space_simplify(space);
}

/* Whether b is a plain matrix of f32, with adjacent elements one way or the other. */
static bool can_stream(const struct product *p)
{
    const struct space *space = &p->space;
    int counts[SPACE_MOST_GROUPS] = {0};
    bool adjacent = false;

    for (int d = 0; d < space->rank; d++) {
        int group = space->dims[d].group;

        counts[group]++;
        adjacent |= group >= K && walk_is_adjacent(p->b.walk, d);
    }
    return p->type == VTPU_ISA_F32 && p->b.walk->type == p->type && adjacent && counts[K] == 1 &&
           counts[N] == 1 && space_bound(space, GROUP(M)) <= VTPU_ISA_MAX_MATVEC_ROWS &&
           space_bound(space, GROUP(K)) > 1 && space_bound(space, GROUP(N)) > 1;
}

/* Whether one row meets a streamed b whose adjacent elements belong to the same long sum. */
static bool suits_lanes(const struct product *p)
{
    const struct space *space = &p->space;

    /* The last two dimensions of a streamed product are k and n. */
    return p->streams && space_bound(space, GROUP(M)) == 1 &&
           space_bound(space, GROUP(K)) >= SHORTEST_IN_LANES &&
           walk_is_adjacent(p->b.walk, space->rank - 2);
}

static int64_t divide_up(int64_t a, int64_t b)
{
    return a / b + (a % b != 0);
}

/* Cuts k into blocks and runs, which settles the order of the sums. Shorter is more accurate. */
static void choose_chains(struct product *p)
{
    struct space *space = &p->space;

    if (p->streams) {
        space_grow(space, GROUP(K), p->in_lanes ? LANES_BLOCK_K : STREAMED_BLOCK_K, GROUP_DIMS);
        p->run = 1;
        return;
    }
    space_grow_evenly(space, GROUP(K), BLOCK_K, GROUP_DIMS, TILE_ROWS);

    int64_t results = space_bound(space, GROUP(M) | GROUP(N));

    p->chain = BLOCK_K;
    if (p->type != VTPU_ISA_F32 && p->type != VTPU_ISA_F64) {
        p->run = INT64_MAX;
    } else if (results <= TINY_C && space_count_bound(space, GROUP(K)) > 1) {
        p->chain = TINY_C_CHAIN;
        p->run = TINY_C_BLOCKS_IN_RUN;
    } else {
        p->run = results <= SMALL_C ? SMALL_C_BLOCKS_IN_RUN : BLOCKS_IN_RUN;
    }
}

static void choose_blocks(struct product *p)
{
    struct space *space = &p->space;
    int64_t element = bytes_of(p->type) > bytes_of(p->a.walk->type) ? bytes_of(p->type)
                                                                    : bytes_of(p->a.walk->type);
    struct chunk chunk = choose_chunk(&(struct product_sizes){
        .batches = space_bound(space, GROUP(BATCH)),
        .m = space_bound(space, GROUP(M)),
        .n = space_bound(space, GROUP(N)),
        .element = element,
        .share = p->e->block_share,
        .streams = p->streams,
        .is_shared = p->e->crew == CREW_SHARED,
    });

    space_grow_evenly(space, GROUP(M), chunk.rows, GROUP_DIMS, CHUNK_ROW_UNIT);
    space_grow_evenly(space, GROUP(N), chunk.columns, GROUP_DIMS, chunk_column_unit(p->streams));
    choose_chains(p);

    /* With several dimensions in m, a block may have fewer rows than were asked for. */
    int64_t blocks = space_count_bound(space, GROUP(M));
    int64_t stacks = divide_up(space_bound(space, GROUP(M)), chunk.rows * chunk.stacked);
    int64_t most = chunk.rows * chunk.stacked / space_block_bound(space, GROUP(M)) + 1;

    p->stacked = stacks ? divide_up(blocks, stacks) : 1;
    p->stacked = p->stacked < most ? p->stacked : most;
}

/* The matrix unit's side has room for `copies` such blocks. The DMA's has longer rows, or not. */
static void stage(struct product *p, struct staged *block, const char *name, int64_t rows,
                  int64_t columns, int64_t moved_columns, int64_t padding, int64_t copies)
{
    bool converts = block->walk && block->walk->type != p->type;
    int64_t bytes = (converts ? columns : moved_columns) * bytes_of(p->type);

    block->stride = align_up(bytes, ARRAY_ALIGNMENT) + padding;
    block->address = emit_buffer(p->e, name, copies * rows * block->stride);
    block->moved = block->address;
    block->moved_stride = block->stride;
    if (converts) {
        block->moved_stride = moved_columns * bytes_of(block->walk->type);
        block->moved = emit_buffer(p->e, "moved", rows * block->moved_stride);
    }
}

static int64_t most_runs(const struct product *p)
{
    return divide_up(space_count_bound(&p->space, GROUP(K)), p->run);
}

static void lay_out_vmem(struct product *p)
{
    int64_t m = space_block_bound(&p->space, GROUP(M)), k = space_block_bound(&p->space, GROUP(K));
    int64_t n = space_block_bound(&p->space, GROUP(N));

    for (p->panel_rows = 1; p->panel_rows < k;)
        p->panel_rows *= 2;
    p->panels = divide_up(n, VTPU_ISA_PANEL);
    stage(p, &p->a, "a", m, k, k, ROW_PADDING, 1);
    if (!p->streams)
        stage(p, &p->b, "b", p->panels, k * VTPU_ISA_PANEL, p->panel_rows * VTPU_ISA_PANEL, 0, 1);
    stage(p, &p->c, "c", m, n, n, ROW_PADDING, p->stacked * tree_slots(most_runs(p)));
    if (p->in_lanes)
        p->lanes = emit_buffer(p->e, "lanes", n * VTPU_ISA_LANES * bytes_of(p->type));
}

/* Brings a block that has been loaded to the matrix unit's type. */
static void widen(struct product *p, const struct staged *staged, struct extent extent)
{
    struct block moved = {staged->moved, KIR_INT(staged->moved_stride), 1};
    struct block block = {staged->address, KIR_INT(staged->stride), 1};

    if (staged->walk->type != p->type)
        emit_convert(p->e, extent, p->type, block, staged->walk->type, moved);
}

/* A panel is a tile that is 16 columns wide and as high as the block. */
static void pack_b(struct product *p, struct kir_value k, struct kir_value n)
{
    struct kir_builder *builder = p->e->k;
    struct packing panels = {
        p->b.moved,
        VTPU_ISA_TILE(__builtin_ctzll((uint64_t)p->panel_rows), __builtin_ctz(VTPU_ISA_PANEL), 0),
        p->panels,
        .axes = {[K] = VTPU_AXIS_ROWS, [N] = VTPU_AXIS_COLUMNS},
        .units = {[K] = KIR_INT(1), [N] = KIR_INT(1)},
    };

    space_load(&p->space, GROUP(K) | GROUP(N), &panels, p->b.walk);
    if (p->b.walk->type != p->type) {
        struct kir_value count = kir_divide_up(builder, n, VTPU_ISA_PANEL);

        widen(p, &p->b, (struct extent){count, kir_mul(builder, k, KIR_INT(VTPU_ISA_PANEL))});
    }
}

static int64_t c_block_size(const struct product *p)
{
    return space_block_bound(&p->space, GROUP(M)) * p->c.stride;
}

/* Makes each block of a stack current in turn, and gives its rows and its block of c. */
static struct loop begin_stack(struct product *p, struct kir_value slot, struct kir_value *out_m,
                               struct block *out_c)
{
    struct kir_builder *builder = p->e->k;
    struct loop loop = emit_loop_begin(p->e, p->stack_height, false);
    struct kir_value place = kir_add_product(builder, loop.index, slot, KIR_INT(p->stacked));

    space_locate(&p->space, GROUP(M), kir_add(builder, p->first_block, loop.index));
    *out_m = kir_named(space_elements(&p->space, GROUP(M)), "m");
    *out_c = (struct block){kir_index(builder, p->c.address, place, KIR_INT(c_block_size(p))),
                            KIR_INT(p->c.stride), 1};
    return loop;
}

static struct kir_window a_block(struct product *p, struct kir_value m, int64_t first,
                                 struct kir_value k)
{
    return kir_rows(p->type, kir_after(p->e->k, p->a.address, first * bytes_of(p->type)), m, k,
                    KIR_INT(p->a.stride));
}

static void stream_b(struct product *p, const struct kir_value mnk[3], struct block c)
{
    struct kir_builder *builder = p->e->k;
    struct kir_window left = a_block(p, mnk[0], 0, mnk[2]);
    struct kir_window right = space_window(&p->space, GROUP(K) | GROUP(N), p->b.walk);

    if (!p->in_lanes) {
        struct kir_window sums = kir_rows(p->type, c.address, mnk[0], mnk[1], c.stride);

        KIR_EMIT(builder, MATVEC, KIR_NUMBER(0), {&sums}, {&left}, {&right});
        return;
    }

    struct kir_window lanes = kir_rows(p->type, p->lanes, mnk[1], KIR_INT(VTPU_ISA_LANES),
                                       KIR_INT(VTPU_ISA_LANES * bytes_of(p->type)));
    struct kir_window chains = {
        p->type, p->lanes, 3, {{mnk[0], c.stride}, lanes.dims[0], lanes.dims[1]}};
    struct kir_window sums = kir_row(p->type, c.address, mnk[1]);

    KIR_EMIT(builder, MATVEC_LANES, KIR_NUMBER(0), {&chains}, {&left}, {&right});
    KIR_EMIT(builder, SUM_ROWS, {&sums}, {&lanes});
}

static void multiply_packed(struct product *p, struct kir_value accumulate,
                            const struct kir_value mnk[3], struct block c)
{
    struct kir_builder *builder = p->e->k;
    const int64_t most = space_block_bound(&p->space, GROUP(K)), size = bytes_of(p->type);
    /* A last panel that is cut short costs time in each instruction, and c's rows have room. */
    const struct kir_value n = most > p->chain ? KIR_INT(p->panels * VTPU_ISA_PANEL) : mnk[1];
    const struct kir_window sums = kir_rows(p->type, c.address, mnk[0], n, c.stride);

    for (int64_t done = 0; done < most; done += p->chain) {
        struct kir_value k = mnk[2];

        if (most > p->chain)
            k = kir_max(builder,
                        kir_min(builder, kir_sub(builder, k, KIR_INT(done)), KIR_INT(p->chain)),
                        KIR_INT(0));

        struct kir_window left = a_block(p, mnk[0], done, k);
        struct kir_window panels = {
            p->type,
            kir_after(builder, p->b.address, done * VTPU_ISA_PANEL * size),
            3,
            {{KIR_INT(p->panels), KIR_INT(p->b.stride)},
             {k, KIR_INT(VTPU_ISA_PANEL * size)},
             {KIR_INT(VTPU_ISA_PANEL), KIR_INT(size)}},
        };

        KIR_EMIT(builder, MATMUL_ADD, KIR_VALUE(done ? KIR_INT(1) : accumulate), {&sums}, {&left},
                 {&panels});
    }
}

/* Makes the product over `count` blocks of k, from block `first` on, in the stack at `slot`. */
static void multiply_run(struct product *p, struct kir_value n, struct kir_value first,
                         struct kir_value count, struct kir_value slot)
{
    struct emitter *e = p->e;
    struct space *space = &p->space;
    struct loop depth = emit_loop_begin(e, count, false);

    space_locate(space, GROUP(K), kir_add(e->k, first, depth.index));

    struct kir_value k = kir_named(space_elements(space, GROUP(K)), "k"), m;
    struct kir_value accumulate = kir_min(e->k, depth.index, KIR_INT(1));
    struct packing rows = {
        p->a.moved,
        .units = {[M] = KIR_INT(p->a.moved_stride), [K] = KIR_INT(bytes_of(p->a.walk->type))},
    };
    struct block c;

    if (!p->streams)
        pack_b(p, k, n);

    struct loop stack = begin_stack(p, slot, &m, &c);

    space_load(space, GROUP(M) | GROUP(K), &rows, p->a.walk);
    widen(p, &p->a, (struct extent){m, k});
    if (p->streams)
        stream_b(p, (struct kir_value[]){m, n, k}, c);
    else
        multiply_packed(p, accumulate, (struct kir_value[]){m, n, k}, c);
    emit_loop_end(e, &stack);
    emit_loop_end(e, &depth);
}

/* Adds to the stack at `slot` the one after it. */
static void merge_stacks(struct product *p, struct kir_value n, struct kir_value slot)
{
    struct kir_value m;
    struct block c;
    struct loop stack = begin_stack(p, slot, &m, &c);
    struct block next = c;

    next.address = kir_after(p->e->k, c.address, p->stacked * c_block_size(p));
    emit_vector(p->e, VTPU_VOP_ADD, p->type, (struct extent){m, n}, c, 2,
                (struct block[]){c, next});
    emit_loop_end(p->e, &stack);
}

static void clear_stack(struct product *p, struct kir_value n)
{
    struct kir_value m;
    struct block c;
    struct loop stack = begin_stack(p, KIR_INT(0), &m, &c);

    emit_convert(p->e, (struct extent){m, n}, p->type, c, p->type,
                 scalar_block(emit_slot(p->e, NULL)));
    emit_loop_end(p->e, &stack);
}

/* Leaves the chunk's product in the first stack. */
static void multiply(struct product *p, struct kir_value n)
{
    struct kir_builder *builder = p->e->k;
    struct kir_value blocks = space_count(&p->space, GROUP(K)), run = KIR_INT(p->run);

    if (space_may_be_empty(&p->space, GROUP(K)))
        clear_stack(p, n);
    if (most_runs(p) <= 1) {
        multiply_run(p, n, KIR_INT(0), blocks, KIR_INT(0));
        return;
    }

    struct kir_value count = kir_divide_up(builder, blocks, p->run);
    struct tree tree = tree_begin(p->e, count, false);
    struct kir_value first = kir_mul(builder, tree.turn, run);

    multiply_run(p, n, first,
                 p->run == 1 ? run : kir_min(builder, kir_sub(builder, blocks, first), run),
                 tree.top);
    tree_merges_begin(&tree);
    merge_stacks(p, n, tree.top);
    tree_end(&tree);
}

static void store_c(struct product *p)
{
    struct kir_value m;
    struct block c;
    struct loop stack = begin_stack(p, KIR_INT(0), &m, &c);

    epilogue_emit(&p->epilogue, GROUP(M), GROUP(N), p->type, c.address, p->c.stride);
    emit_loop_end(p->e, &stack);
}

void emit_dot(struct emitter *e, struct ir_op *op)
{
    struct kir_builder *builder = e->k;
    enum vtpu_type element = op->operands[0]->type->element;
    struct product p = {e, .type = accumulator_type(element, op->results[0]->type->element)};

    build_space(&p, op);
    p.streams = can_stream(&p);
    p.in_lanes = suits_lanes(&p);
    choose_blocks(&p);
    lay_out_vmem(&p);

    /* The last stack may be the shortest, so its chunks are claimed last. */
    unsigned across = GROUP(BATCH) | GROUP(N);
    struct kir_value per_stack = space_count(&p.space, across);

    p.m_blocks = space_count(&p.space, GROUP(M));

    struct kir_value stacks = kir_divide_up(builder, p.m_blocks, p.stacked);
    struct loop chunks = emit_loop_begin(e, kir_mul(builder, stacks, per_stack), true);

    kir_named(chunks.index, "chunk");
    space_locate(&p.space, across, kir_rem(builder, chunks.index, per_stack));
    p.first_block = kir_mul(builder, kir_div(builder, chunks.index, per_stack), KIR_INT(p.stacked));
    p.stack_height = p.stacked == 1 ? KIR_INT(1)
                                    : kir_min(builder, kir_sub(builder, p.m_blocks, p.first_block),
                                              KIR_INT(p.stacked));

    struct kir_value n = kir_named(space_elements(&p.space, GROUP(N)), "n");

    multiply(&p, n);
    store_c(&p);
    emit_loop_end(e, &chunks);
}
