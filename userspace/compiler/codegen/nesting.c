/* SPDX-License-Identifier: MIT */
#include "compiler/codegen/nesting.h"

#include <math.h>

/* Only its order among a walk's other strides means anything. */
static double distance_of(struct stride stride)
{
    double distance = fabs((double)stride.step.factor);

    if (stride.axis != VTPU_AXIS_BYTES)
        return stride.axis == VTPU_AXIS_COLUMNS ? -2 : -1;
    for (const struct term_variable *v = stride.step.variables; v; v = v->next)
        distance *= 0x1p20;
    return distance;
}

static bool counts(const struct space *space, unsigned groups, int d)
{
    return GROUP(space->dims[d].group) & groups && space->dims[d].bound != 1;
}

/* Returns -1 for a walk that repeats along some dimension. */
static int closest_dimension(const struct space *space, unsigned groups, const struct walk *walk)
{
    int closest = -1;

    for (int d = 0; d < space->rank; d++) {
        if (!counts(space, groups, d))
            continue;
        if (!walk->strides[d].step.factor)
            return -1;
        if (closest < 0 || distance_of(walk->strides[d]) <= distance_of(walk->strides[closest]))
            closest = d;
    }
    return closest;
}

void order_in_memory(const struct space *space, unsigned groups, int *out_order)
{
    const struct walk *leader = NULL;
    int votes[SPACE_MOST_DIMS] = {0}, most = 0;

    /* A tie goes to the later walk, and a kernel's result comes last. */
    for (size_t i = 0; i < space->walks.count; i++) {
        const int d = closest_dimension(space, groups, space->walks.at[i]);

        if (d >= 0 && ++votes[d] >= most) {
            most = votes[d];
            leader = space->walks.at[i];
        }
    }
    for (int d = 0; d < space->rank; d++) {
        int place = d;

        while (leader && place > 0 && counts(space, groups, out_order[place - 1]) &&
               (!counts(space, groups, d) || distance_of(leader->strides[out_order[place - 1]]) <
                                                 distance_of(leader->strides[d]))) {
            out_order[place] = out_order[place - 1];
            place--;
        }
        out_order[place] = d;
    }
}

void order_space(struct space *space, const int *order)
{
    struct space_dim dims[SPACE_MOST_DIMS];
    struct stride strides[SPACE_MOST_DIMS];

    for (int d = 0; d < space->rank; d++)
        dims[d] = space->dims[order[d]];
    memcpy(space->dims, dims, (size_t)space->rank * sizeof(*dims));
    for (size_t i = 0; i < space->walks.count && space->rank; i++) {
        for (int d = 0; d < space->rank; d++)
            strides[d] = space->walks.at[i]->strides[order[d]];
        memcpy(space->walks.at[i]->strides, strides, (size_t)space->rank * sizeof(*strides));
    }
}
