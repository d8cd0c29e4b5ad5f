/* SPDX-License-Identifier: MIT */
/* The chain instruction. plan.h says how it is divided. */
#include <string.h>

#include "chip/units/local.h"

enum {
    STRIP_WORK = 8, /* what a link costs before it touches an element */
    /* A strip of fold_columns is this wide, if there are the rows to fill it. */
    FOLDED_COLUMNS = 128,
};

/* One execution. Its tables are indexed by the links' numbers. */
struct run {
    struct step *step;
    const struct chain_plan *plan;
    struct chain_workshop *workshop;
    const int64_t *sizes, *arguments;
    int64_t rows, columns; /* of a whole strip */
    int64_t slot_length;   /* in elements */
    bool goes_down;        /* through all the rows and planes before it takes other columns */
    struct fold fold;
    struct prefetches prefetches;
    uint8_t *values[VTPU_ISA_MAX_LINKS]; /* where each is, for the current strip */
};

static bool find_plan(struct run *run, const int64_t *words, int count)
{
    struct step *step = run->step;
    uint64_t hash = 0;

    for (int i = 0; i < count; i++)
        hash = (hash << 7 | hash >> 57) + (uint64_t)words[i];

    struct chain_plan *kept =
        &run->workshop->plans[hash * UINT64_C(0x9e3779b97f4a7c15) >> (64 - LOG_KEPT_PLANS)];

    run->plan = kept;
    return (kept->link_count == count && kept->path == step->path &&
            memcmp(kept->words, words, count * sizeof(*words)) == 0) ||
           chain_make_plan(step, words, count, kept);
}

static inline uint8_t *slot_of(const struct run *run, int number)
{
    const int slot = run->plan->links[number].slot;

    return run->workshop->slots + run->plan->slots[slot].before * run->slot_length +
           slot * SLOT_STAGGER;
}

static bool decode_windows(struct run *run, const struct link_list *list)
{
    for (int i = 0; i < list->count; i++) {
        const int number = list->at[i];
        const struct link *link = &run->plan->links[number];

        if (!chain_window_decode(run->step, link, run->plan->words[number],
                                 run->arguments + link->first_argument,
                                 &run->workshop->windows[number]))
            return false;
    }
    return true;
}

/* A link may write straight to its store's place, so a load from there must be out of its way. */
static void protect_loads(struct run *run)
{
    const struct chain_plan *plan = run->plan;
    struct window *windows = run->workshop->windows;

    for (int i = 0; i < plan->stores.count; i++) {
        const int store = plan->stores.at[i], value = plan->links[store].sources[0];
        const bool is_computed = plan->links[value].source_count > 0;

        windows[store].needs_slot |= !is_computed;
        for (int j = 0; j < plan->loads.count; j++) {
            const int load = plan->loads.at[j];

            if (windows[load].origin[VTPU_AXIS_BYTES] == windows[store].origin[VTPU_AXIS_BYTES] &&
                plan->links[load].last_reader > (is_computed ? value : READ_AT_END - 1))
                windows[load].needs_slot = true;
        }
    }
}

static int64_t least(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

/* How many more of the windows lie in tiles, which are then `*out_columns` wide, than in rows. */
static int vote_for_tiles(const struct run *run, const struct link_list *list, int64_t *out_columns)
{
    int votes = 0;

    for (int i = 0; i < list->count; i++) {
        const struct window *w = &run->workshop->windows[list->at[i]];

        if (chain_window_follows_tiles(w, out_columns))
            votes += w->origin[VTPU_AXIS_COLUMNS] % *out_columns == 0;
        else
            votes -= !window_repeats(w->axes[CHAIN_ROWS], w->axes[CHAIN_COLUMNS]);
    }
    return votes;
}

/* Strips take the shape in which the most windows need no copy. */
static void choose_strips(struct run *run)
{
    const struct chain_plan *plan = run->plan;
    const int64_t rows = run->sizes[CHAIN_ROWS], columns = run->sizes[CHAIN_COLUMNS];
    int64_t narrowest = plan->strip, tile_columns = 0;

    run->goes_down = plan->folds && !run->fold.along_rows;
    if (run->goes_down)
        narrowest = FOLDED_COLUMNS;
    else if (!plan->folds && rows > 1 &&
             vote_for_tiles(run, &plan->loads, &tile_columns) +
                     vote_for_tiles(run, &plan->stores, &tile_columns) >
                 0)
        narrowest = tile_columns;
    run->columns = plan->strip;
    run->rows = 1;
    while (run->rows < rows && run->columns / 2 >= least(narrowest, columns)) {
        run->rows *= 2;
        run->columns /= 2;
    }
    run->columns = least(run->columns, columns);
    run->rows = least(run->rows, rows);
    run->slot_length = (run->rows * run->columns + CACHE_LINE - 1) & -CACHE_LINE;
}

static bool read_uniforms(struct run *run)
{
    const struct chain_plan *plan = run->plan;

    for (int i = 0; i < plan->uniforms.count; i++) {
        const int number = plan->uniforms.at[i];
        const struct link *link = &plan->links[number];
        const int64_t *arguments = run->arguments + link->first_argument;
        uint64_t *element = &run->workshop->uniforms[number];
        struct window window;

        *element = arguments[0];
        if (link->op == VTPU_LINK_LOAD) {
            if (!chain_window_decode(run->step, link, plan->words[number], arguments, &window) ||
                !chain_window_read_first(run->step, &window, element))
                return false;
        }
        if (link->is_filled) {
            run->values[number] = slot_of(run, number);
            run->step->path->moves->fill[__builtin_ctz(link->width)](
                run->values[number], (const void *[]){element}, run->rows * run->columns);
        }
    }
    return true;
}

static void count_up(struct run *run, int number, const struct strip *strip)
{
    const struct unit_moves *moves = run->step->path->moves;
    const struct link *link = &run->plan->links[number];
    const int d = VTPU_ISA_LINK_B(run->plan->words[number]);
    uint64_t start = (uint64_t)run->arguments[link->first_argument] + strip->at[d];
    uint8_t *to = run->values[number];

    for (int64_t row = 0; row < strip->rows; row++, to += strip->columns * link->width) {
        if (d == CHAIN_COLUMNS)
            moves->count_up[link->width == sizeof(uint64_t)](to, start, strip->columns);
        else
            moves->fill[__builtin_ctz(link->width)](to, (const void *[]){&start}, strip->columns);
        start += d == CHAIN_ROWS;
    }
}

static inline void compute(const struct run *run, int number, int64_t count)
{
    const struct link *link = &run->plan->links[number];
    const void *from[UNIT_SOURCES];

    for (int i = 0; i < link->source_count; i++)
        from[i] = run->values[link->sources[i]];
    if (link->by_scalar) {
        from[1] = &run->workshop->uniforms[link->sources[1]];
        link->plan.by_scalar(run->values[number], from, count);
    } else if (!link->plan.widen && !link->plan.narrow) {
        link->plan.kernel(run->values[number], from, count);
    } else {
        struct vector_blocks blocks = {1, count, run->values[number]};

        for (int i = 0; i < link->source_count; i++)
            blocks.from[i].at = from[i];
        vector_apply(run->step->path, &link->plan, &blocks);
    }
}

static bool run_strip(struct run *run, const struct strip *strip, const struct strip *next)
{
    const struct chain_plan *plan = run->plan;
    struct window *windows = run->workshop->windows;
    struct prefetches *prefetches = &run->prefetches;
    uint8_t **values = run->values;

    prefetches->count = prefetches->next = 0;
    prefetches->lines = 0;
    for (int i = 0; i < plan->loads.count; i++) {
        const int load = plan->loads.at[i];

        values[load] = chain_window_open(run->step, &windows[load], strip, next, slot_of(run, load),
                                         prefetches);
        if (!values[load])
            return false;
    }
    for (int i = 0; i < plan->iotas.count; i++)
        count_up(run, plan->iotas.at[i], strip);
    for (int i = 0; i < plan->stores.count; i++) {
        const int store = plan->stores.at[i], value = plan->links[store].sources[0];
        uint8_t *slot = slot_of(run, value);

        values[store] = NULL;
        if (windows[store].needs_slot)
            continue;
        values[value] =
            chain_window_open(run->step, &windows[store], strip, next, slot, prefetches);
        if (!values[value])
            return false;
        if (values[value] != slot)
            values[store] = values[value];
    }

    const int64_t share = prefetches->lines / (plan->computed.count + plan->folds + 1) + 1;

    for (int i = 0; i < plan->computed.count; i++) {
        prefetch_lines(prefetches, share);
        compute(run, plan->computed.at[i], strip->rows * strip->columns);
    }
    prefetch_lines(prefetches, prefetches->lines);
    for (int i = 0; i < plan->stores.count; i++) {
        const int store = plan->stores.at[i];
        uint8_t *from = values[plan->links[store].sources[0]];

        if (from != values[store] && !chain_window_store(run->step, &windows[store], strip, from))
            return false;
    }
    if (plan->folds)
        chain_fold_strip(&run->fold, strip, values[plan->links[plan->link_count - 1].sources[0]]);
    return true;
}

/* Moves on to the next strip. After the last it gives false, and where a longer block would go on.
 */
static bool advance(const struct run *run, struct strip *strip)
{
    static const int orders[2][CHAIN_DIMS] = {{CHAIN_COLUMNS, CHAIN_ROWS, CHAIN_PLANES},
                                              {CHAIN_ROWS, CHAIN_PLANES, CHAIN_COLUMNS}};
    const int64_t sizes[] = {1, strip->rows, strip->columns};
    int outermost = CHAIN_COLUMNS;

    for (int i = 0; i < CHAIN_DIMS; i++) {
        const int d = orders[run->goes_down][i];

        strip->at[d] += sizes[d];
        if (strip->at[d] < run->sizes[d]) {
            strip->rows = least(run->rows, run->sizes[CHAIN_ROWS] - strip->at[CHAIN_ROWS]);
            strip->columns =
                least(run->columns, run->sizes[CHAIN_COLUMNS] - strip->at[CHAIN_COLUMNS]);
            return true;
        }
        strip->at[d] = 0;
        if (d < outermost && run->sizes[d] > 1)
            outermost = d;
    }
    strip->at[outermost] = run->sizes[outermost];
    return false;
}

static bool run_strips(struct run *run)
{
    const struct chain_plan *plan = run->plan;
    struct strip next = {.rows = run->rows, .columns = run->columns};
    bool goes_on = true, is_first = true, ok = true;

    for (int i = 0; i < plan->iotas.count; i++)
        run->values[plan->iotas.at[i]] = slot_of(run, plan->iotas.at[i]);
    for (int i = 0; i < plan->computed.count; i++)
        run->values[plan->computed.at[i]] = slot_of(run, plan->computed.at[i]);
    for (; ok && goes_on; is_first = false) {
        const struct strip strip = next;

        goes_on = advance(run, &next);
        ok = run_strip(run, &strip, goes_on || !is_first ? &next : NULL);
        run->step->work += STRIP_WORK * plan->link_count;
    }
    for (int i = 0; i < plan->stores.count; i++)
        if (run->workshop->windows[plan->stores.at[i]].uncached)
            run->step->path->moves->fence();
    return ok;
}

static bool begin_fold(struct run *run)
{
    const int last = run->plan->link_count - 1;
    const struct link *link = &run->plan->links[last];

    run->fold.sizes = run->sizes;
    run->fold.room = &run->workshop->fold_room;
    return chain_fold_begin(run->step, link, VTPU_ISA_LINK_B(run->plan->words[last]),
                            run->arguments[link->first_argument], &run->fold);
}

bool unit_chain(struct step *step, const struct op_chain *op)
{
    const int64_t *words = &op->groups->word, count = op->links;
    int64_t work = count;
    struct run run;

    if (count < 1 || count > VTPU_ISA_MAX_LINKS || count > op->group_count)
        return step_bad_operand(step);
    run.step = step;
    run.sizes = &op->planes;
    run.arguments = words + count;
    run.workshop = &step->local->chains;
    if (!find_plan(&run, words, (int)count))
        return false;
    if (op->group_count != count + run.plan->argument_count)
        return step_bad_operand(step);
    for (int d = 0; d < CHAIN_DIMS; d++)
        if (!step_check_count(step, run.sizes[d]) || !step_check_count(step, work *= run.sizes[d]))
            return false;
    step->work += work + STRIP_WORK * count;
    if (work == 0)
        return true;
    if (!decode_windows(&run, &run.plan->loads) || !decode_windows(&run, &run.plan->stores) ||
        (run.plan->folds && !begin_fold(&run)))
        return false;
    protect_loads(&run);
    choose_strips(&run);
    return read_uniforms(&run) && run_strips(&run);
}
