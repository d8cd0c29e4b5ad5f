/* SPDX-License-Identifier: MIT */
/*
 * A kernel's iteration space: its dimensions, how each of its arrays moves along them, and how
 * they are cut into blocks. A kernel's code is a loop over blocks, so it is the same size for any
 * array. The blocks at the edges are smaller, and nothing beyond a real size is ever touched.
 */
#ifndef VTPU_COMPILER_CODEGEN_SPACE_H
#define VTPU_COMPILER_CODEGEN_SPACE_H

#include "compiler/codegen/emitter.h"

enum {
    SPACE_MOST_DIMS = 2 * IR_MAX_RANK,
    SPACE_MOST_GROUPS = 4,
};

struct space_dim {
    struct term size;
    int64_t bound, block;
    int group;
    struct kir_value start, extent; /* of the current block */
};

/* How an array moves along each dimension of a space. */
struct walk {
    const struct view *view;
    enum vtpu_isa_type type;
    struct stride *strides;
};

/* Dimensions are added group by group. A group is what a kernel treats as one long dimension. */
struct space {
    struct emitter *e;
    int rank;
    struct space_dim dims[SPACE_MOST_DIMS];
    LIST(struct walk *) walks;
};

/* A set of groups. */
#define GROUP(number) (1U << (number))
#define ALL_GROUPS (~0U)

void space_begin(struct space *space, struct emitter *e);
void space_add(struct space *space, int group, struct ir_dim dim);
/* The view's dimension dims[d] goes with the space's d, or none if that is -1. NULL: the same. */
struct walk *space_walk(struct space *space, const struct view *view, enum vtpu_isa_type type,
                        const int *dims);
/* Once all walks are there: drops dimensions of size 1, and joins those that all walks run over. */
void space_simplify(struct space *space);

/* Widens the blocks where a walk's elements are adjacent, so that no transfer is all fragments. */
void space_favour_walks(struct space *space, unsigned groups, int64_t elements, int most_dims);
/* Grows the blocks from the innermost dimension out. By itself this keeps the elements' order. */
void space_grow(struct space *space, unsigned groups, int64_t elements, int most_dims);
/* Likewise, and then evens out the blocks of the dimension that is cut, in multiples of `unit`. */
void space_grow_evenly(struct space *space, unsigned groups, int64_t elements, int most_dims,
                       int64_t unit);

/* At the bounds. */
int64_t space_block_bound(const struct space *space, unsigned groups);
int64_t space_bound(const struct space *space, unsigned groups);
int64_t space_count_bound(const struct space *space, unsigned groups);
bool space_may_be_empty(const struct space *space, unsigned groups);
/* Whether it finds its elements next to each other along that dimension. */
bool walk_is_adjacent(const struct walk *walk, int d);
/* Whether what is stored along it should go past the host's caches. */
bool walk_skips_caches(const struct space *space, const struct walk *target);
bool walk_moves(const struct space *space, const struct walk *walk, unsigned groups);

/* At run time: the number of blocks, making one of them current, and its number of elements. */
struct kir_value space_count(struct space *space, unsigned groups);
void space_locate(struct space *space, unsigned groups, struct kir_value index);
struct kir_value space_elements(struct space *space, unsigned groups);
/* A loop over the blocks, with each made current in turn. */
struct loop space_loop(struct space *space, unsigned groups, bool outermost);

/* A block in VMEM. Each group's elements are in order, `unit` apart along its axis. */
struct packing {
    struct kir_pointer address;
    int64_t tile, pitch;
    enum vtpu_isa_axis axes[SPACE_MOST_GROUPS];
    struct kir_value units[SPACE_MOST_GROUPS];
};

/* The current block, in its array and packed. Each leaves out the dimensions whose block is 1. */
struct kir_window space_window(struct space *space, unsigned groups, const struct walk *walk);
struct kir_window space_packed_window(struct space *space, unsigned groups,
                                      const struct packing *packing, enum vtpu_isa_type type);

void space_load(struct space *space, unsigned groups, const struct packing *to,
                const struct walk *from);
void space_store(struct space *space, unsigned groups, const struct walk *to,
                 const struct packing *from);
void space_copy(struct space *space, const struct walk *to, const struct walk *from);

#endif
