/* SPDX-License-Identifier: MIT */
/* The chain instruction. plan.h says how it is divided. */
#include <string.h>

#include "chip/units/dma_decode.h"
#include "chip/units/local.h"

enum {
    PLANE_WORK = 16, /* what a link costs before it touches an element */
    /* By now the kernels have lost about the time that it takes to make host code. */
    HOT = 1 << 18,
    /* A loop of host code stops after so many elements, for more lines to be asked for. */
    BETWEEN_PREFETCHES = 256,
    /* A strip of fold_columns is this wide, if there are the rows to fill it. */
    FOLDED_COLUMNS = 128,
};

/* One execution. Its tables are indexed by the links' numbers. */
struct run {
    struct step *step;
    struct chain_plan *plan;
    struct chain_workshop *workshop;
    const int64_t *sizes, *arguments;
    int64_t rows, columns; /* of a whole strip */
    int64_t slot_length;   /* in elements */
    bool goes_down;        /* through all the rows and planes before it takes other columns */
    struct chain_fold fold;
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
        const struct chain_link *link = &run->plan->links[number];

        if (!chain_window_decode(run->step, link, run->plan->words[number],
                                 run->arguments + link->first_argument,
                                 &run->workshop->windows[number]))
            return false;
    }
    return true;
}

/* Whether a store may be at a load's address, and its value be made there before the load is read.
 */
static inline bool is_in_the_way(const struct run *run, int load, int store)
{
    const struct chain_link *links = run->plan->links;
    const int value = links[store].sources[0];

    return run->arguments[links[load].first_argument] ==
               run->arguments[links[store].first_argument] &&
           links[load].last_reader > (links[value].source_count ? value : READ_AT_END - 1);
}

static void protect_loads(struct run *run)
{
    const struct chain_plan *plan = run->plan;
    struct chain_window *windows = run->workshop->windows;

    for (int i = 0; i < plan->stores.count; i++) {
        const int store = plan->stores.at[i];

        windows[store].needs_slot |= !plan->links[plan->links[store].sources[0]].source_count;
        for (int j = 0; j < plan->loads.count; j++)
            windows[plan->loads.at[j]].needs_slot |= is_in_the_way(run, plan->loads.at[j], store);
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
        const struct chain_window *w = &run->workshop->windows[list->at[i]];

        if (chain_window_follows_tiles(w, out_columns))
            /* Packed rows are slow to take one at a time. */
            votes += w->log_p ? 3 : (w->origin[VTPU_AXIS_COLUMNS] & (*out_columns - 1)) == 0;
        else
            votes -= !window_repeats(w->axes[CHAIN_ROWS], w->axes[CHAIN_COLUMNS]);
    }
    return votes;
}

static inline void set_strips(struct run *run, int64_t rows, int64_t columns)
{
    const struct chain_plan *plan = run->plan;

    run->rows = rows;
    run->columns = columns;
    run->slot_length = (rows * columns + LINE_SIZE - 1) & -LINE_SIZE;
    for (int i = 0; i < plan->computed.count; i++)
        run->values[plan->computed.at[i]] = slot_of(run, plan->computed.at[i]);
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
    set_strips(run, least(run->rows, rows), least(run->columns, columns));
}

static bool read_uniforms(struct run *run)
{
    const struct chain_plan *plan = run->plan;

    for (int i = 0; i < plan->uniforms.count; i++) {
        const int number = plan->uniforms.at[i];
        const struct chain_link *link = &plan->links[number];
        const int64_t *arguments = run->arguments + link->first_argument;
        uint64_t *element = &run->workshop->uniforms[number];
        struct chain_window window;

        *element = arguments[0];
        if (link->op == VTPU_LINK_LOAD) {
            if (!chain_window_decode(run->step, link, plan->words[number], arguments, &window) ||
                !chain_window_read_first(run->step, &window, element))
                return false;
        }
        if (plan->filled & LINK_BIT(number)) {
            run->values[number] = slot_of(run, number);
            run->step->path->moves->fill[__builtin_ctz(link->width)](
                run->values[number], (const void *[]){element}, run->rows * run->columns);
        }
    }
    return true;
}

static void count_up(struct run *run, int number, const struct chain_strip *strip)
{
    const struct unit_moves *moves = run->step->path->moves;
    const struct chain_link *link = &run->plan->links[number];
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
    const struct chain_link *link = &run->plan->links[number];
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

typedef void host_loop(uint8_t *const *values, const uint64_t *uniforms, int64_t first,
                       int64_t end);

/* A slot has room for a whole last turn, and an array may not. So that turn works in the slots. */
static void run_last_turn(struct run *run, const struct chain_stage *stage, host_loop *loop,
                          int64_t first, int64_t count)
{
    uint8_t *slots[VTPU_ISA_MAX_LINKS];

    for (int is_after = 0; is_after < 2; is_after++) {
        if (is_after)
            loop(slots, run->workshop->uniforms, first, first + stage->turn);
        for (link_set left = stage->writes | (is_after ? 0 : stage->reads); left;
             left &= left - 1) {
            const int number =
                (uint64_t)left ? __builtin_ctzll(left) : 64 + __builtin_ctzll(left >> 64);
            const int width = run->plan->links[number].width;
            uint8_t *slot = slots[number] = slot_of(run, number), *value = run->values[number];

            if (value != slot && is_after)
                memcpy(value + first * width, slot + first * width, count * width);
            else if (value != slot && stage->reads & LINK_BIT(number))
                memcpy(slot + first * width, value + first * width, count * width);
        }
    }
}

static inline void run_loop(struct run *run, const struct chain_stage *stage, int64_t count,
                            int64_t lines)
{
    host_loop *loop = (host_loop *)(uintptr_t)(run->plan->code + stage->offset);
    const int64_t whole = count & -(int64_t)stage->turn;
    const int64_t share = (lines * BETWEEN_PREFETCHES >> __builtin_ctz(run->plan->strip)) + 1;

    for (int64_t first = 0; first < whole; first += BETWEEN_PREFETCHES) {
        prefetch_lines(&run->prefetches, share);
        loop(run->values, run->workshop->uniforms, first, least(first + BETWEEN_PREFETCHES, whole));
    }
    if (whole < count)
        run_last_turn(run, stage, loop, whole, count - whole);
}

static inline void run_stages(struct run *run, int64_t count)
{
    const struct chain_plan *plan = run->plan;
    const int lines = (int)run->prefetches.lines;
    const int share = lines ? lines / (plan->stage_count + 1) + 1 : 0;

    for (int i = 0; i < plan->stage_count; i++) {
        if (plan->stages[i].turn) {
            run_loop(run, &plan->stages[i], count, share);
        } else {
            prefetch_lines(&run->prefetches, share);
            compute(run, plan->stages[i].link, count);
        }
    }
}

static inline void fold(struct run *run, const struct chain_strip *strip)
{
    const struct chain_plan *plan = run->plan;

    if (plan->folds)
        chain_fold_strip(&run->fold, strip,
                         run->values[plan->links[plan->link_count - 1].sources[0]]);
}

static bool run_strip(struct run *run, const struct chain_strip *strip,
                      const struct chain_strip *next)
{
    const struct chain_plan *plan = run->plan;
    struct chain_window *windows = run->workshop->windows;
    struct prefetches *prefetches = &run->prefetches;
    uint8_t **values = run->values;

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

    run_stages(run, strip->rows * strip->columns);
    prefetch_lines(prefetches, prefetches->lines);
    prefetches->count = prefetches->next = 0;
    prefetches->lines = 0;
    for (int i = 0; i < plan->stores.count; i++) {
        const int store = plan->stores.at[i];
        uint8_t *from = values[plan->links[store].sources[0]];

        if (from != values[store] &&
            !chain_window_store(run->step, &windows[store], strip, next, from, prefetches))
            return false;
    }
    fold(run, strip);
    return true;
}

/* Moves on to the next strip. After the last it gives false, and where a longer block would go on.
 */
static bool advance(const struct run *run, struct chain_strip *strip)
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
    struct chain_strip next = {.rows = run->rows, .columns = run->columns};
    bool goes_on = true, is_first = true, ok = true;

    for (int i = 0; i < plan->iotas.count; i++)
        run->values[plan->iotas.at[i]] = slot_of(run, plan->iotas.at[i]);
    for (; ok && goes_on; is_first = false) {
        const struct chain_strip strip = next;

        goes_on = advance(run, &next);
        ok = run_strip(run, &strip, goes_on || !is_first ? &next : NULL);
    }
    for (int i = 0; i < plan->stores.count; i++)
        if (run->workshop->windows[plan->stores.at[i]].uncached)
            run->step->path->moves->fence();
    return ok;
}

/* A plain window's row, if that is adjacent elements in a range that is at hand. */
static inline uint8_t *find_plain_row(const struct run *run, int number)
{
    const struct chain_link *link = &run->plan->links[number];
    const int64_t address = run->arguments[link->first_argument];
    const struct unit_range range = step_known_range(
        run->step, VTPU_ISA_LINK_B(run->plan->words[number]) == VTPU_SPACE_VMEM, address);

    if (run->arguments[link->first_argument + 1] != link->width ||
        (link->op == VTPU_LINK_STORE && !range.writable))
        return NULL;
    return within(&range, address, run->columns * link->width, link->width);
}

/* Loops on small arrays mostly have one strip, whose values can all be used where they lie. */
static bool find_plain_strip(struct run *run)
{
    const struct chain_plan *plan = run->plan;

    if (!plan->is_plain || run->sizes[CHAIN_PLANES] != 1 || run->sizes[CHAIN_ROWS] != 1 ||
        run->sizes[CHAIN_COLUMNS] > plan->strip)
        return false;
    set_strips(run, 1, run->sizes[CHAIN_COLUMNS]);
    for (int i = 0; i < plan->loads.count; i++)
        if (!(run->values[plan->loads.at[i]] = find_plain_row(run, plan->loads.at[i])))
            return false;
    for (int i = 0; i < plan->stores.count; i++) {
        const int store = plan->stores.at[i];

        for (int j = 0; j < plan->loads.count; j++)
            if (is_in_the_way(run, plan->loads.at[j], store))
                return false;
        if (!(run->values[plan->links[store].sources[0]] = find_plain_row(run, store)))
            return false;
    }
    return true;
}

static bool run_plain_strip(struct run *run)
{
    run_stages(run, run->columns);
    fold(run, &(struct chain_strip){.rows = 1, .columns = run->columns});
    return true;
}

static bool begin_fold(struct run *run)
{
    const int last = run->plan->link_count - 1;
    const struct chain_link *link = &run->plan->links[last];

    run->fold.sizes = run->sizes;
    run->fold.room = &run->workshop->fold_room;
    return chain_fold_begin(run->step, link, VTPU_ISA_LINK_B(run->plan->words[last]),
                            run->arguments[link->first_argument], &run->fold);
}

static void warm_up(struct run *run, int64_t elements)
{
    struct chain_plan *plan = run->plan;

    if (plan->heat >= HOT)
        return;
    plan->heat += run->workshop->is_eager ? HOT : elements * plan->computed.count;
    if (plan->heat >= HOT)
        chain_make_native(run->workshop, plan);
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
    if (work == 0)
        return true;
    step->work += work + count * op->planes * (op->rows + PLANE_WORK);
    warm_up(&run, work / count);
    run.prefetches.count = run.prefetches.next = 0;
    run.prefetches.lines = 0;
    if (run.plan->folds && !begin_fold(&run))
        return false;
    if (find_plain_strip(&run))
        return read_uniforms(&run) && run_plain_strip(&run);
    if (!decode_windows(&run, &run.plan->loads) || !decode_windows(&run, &run.plan->stores))
        return false;
    protect_loads(&run);
    choose_strips(&run);
    return read_uniforms(&run) && run_strips(&run);
}
