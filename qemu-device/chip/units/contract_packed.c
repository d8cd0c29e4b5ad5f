/* SPDX-License-Identifier: MIT */
/*
 * Products whose factors are packed as they are needed. b is cut into strips of columns, which fit
 * the host's second cache, and a into bands of rows:
 *
 *     for each strip of each batch
 *         for each band
 *             in a batch's first strip, pack the band
 *             pack a slice of the next strip
 *             multiply the band by the strip, and meanwhile ask the host for the next band and
 * slice
 *
 * So packing finds what it reads in the cache, and memory is fetched while the host multiplies.
 */
#include <string.h>

#include "chip/units/contract.h"

enum {
    BAND_ROWS = 24,          /* whole tiles, of the host's kernel and of memory */
    CROSSING_BAND_ROWS = 48, /* and whole cache lines, where a's columns are what lies together */
    STRIP_UNIT_BYTES = 256,  /* of a row: the widest tile of any host */
    STRIP_BYTES = 80 << 10,
    CACHED_BYTES = 16 << 10, /* a factor this small is not worth asking for */
    ACROSS_BAND_BYTES = 16 << 10,
    ACROSS_COLUMNS = 128,
};

_Static_assert(VTPU_ISA_MAX_CONTRACT_K *STRIP_UNIT_BYTES <= UNIT_CONTRACT_STRIP_SIZE,
               "the room holds the narrowest strip");

struct b_strip {
    int batch, column;
    uint8_t *panels;
};

struct packing {
    const struct contraction *p;
    const struct unit_squeezed *squeezed; /* or NULL */
    int k;                                /* with the zeros that fill a squeezed word */
    int band_rows, bands, strip_columns;
    int64_t a_stride, panel_stride;
    bool keeps_a; /* all its bands, for later strips; else each takes the last one's place */
    bool packs_b;
    bool asks_for_a, asks_for_b;
    /* Whether the current strip, and each band, has been squeezed. */
    bool strip_is_squeezed, band_is_squeezed[VTPU_ISA_MAX_CONTRACT_SIDE / BAND_ROWS + 1];
};

/* Rows that are a power of two apart would fall into the same few sets of a cache. */
static int64_t row_stride(int64_t bytes)
{
    return round_up(bytes, UNIT_CACHE_LINE) | UNIT_CACHE_LINE;
}

static struct piece band_of_a(const struct packing *s, int batch, int band)
{
    const struct contraction *p = s->p;
    const int64_t place = s->keeps_a && !s->squeezed ? band : 0;

    return (struct piece){
        &p->a,
        p->a.batches.at[batch],
        some_of(p->a.own, (int64_t)band * s->band_rows, s->band_rows),
        p->a.k,
        p->room->a + place * s->band_rows * s->a_stride,
        s->a_stride,
        (int64_t)VTPU_ISA_PANEL * p->width,
    };
}

/* One of `slices` parts of a strip, cut so that elements which lie together stay together. */
static struct piece slice_of_b(const struct packing *s, struct b_strip strip, int slice, int slices)
{
    const struct contraction *p = s->p;
    struct piece piece = {
        &p->b,           p->b.batches.at[strip.batch],
        p->b.k,          some_of(p->b.own, strip.column, s->strip_columns),
        strip.panels,    (int64_t)VTPU_ISA_PANEL * p->width,
        s->panel_stride,
    };
    const bool by_panels = piece.lines.longest > piece.along.longest && piece.along.longest < 8;
    struct unit_offsets *cut = by_panels ? &piece.along : &piece.lines;
    const int unit = by_panels ? VTPU_ISA_PANEL : UNIT_OCTET, units = (cut->count - 1) / unit + 1;
    const int first = units * slice / slices, end = units * (slice + 1) / slices;

    *cut = some_of(*cut, (int64_t)first * unit, (int64_t)(end - first) * unit);
    piece.to += first * (by_panels ? piece.panel_stride : unit * piece.line_stride);
    return piece;
}

static bool pack_slice(const struct packing *s, struct b_strip strip, int slice, int slices)
{
    if (!s->packs_b)
        return true;

    const struct piece piece = slice_of_b(s, strip, slice, slices);

    return contract_pack(s->p, &piece);
}

/* A squeezed a comes after the one band that is packed at a time. */
static int64_t squeezed_stride(const struct packing *s)
{
    return row_stride((int64_t)s->k / s->squeezed->terms * s->p->width);
}

static uint8_t *squeezed_band(const struct packing *s, int band)
{
    return s->p->room->a + s->band_rows * (s->a_stride + s->keeps_a * band * squeezed_stride(s));
}

static bool squeeze_band(const struct packing *s, const struct piece *piece, int band)
{
    bool suits = true;

    for (int i = 0; i < piece->lines.count; i++) {
        uint32_t *row = (uint32_t *)(piece->to + i * piece->line_stride);

        for (int j = s->p->k; j < s->k; j++)
            row[j] = 0;
        suits &= s->squeezed->squeeze_row(
            (uint32_t *)(squeezed_band(s, band) + i * squeezed_stride(s)), row, s->k);
    }
    return suits;
}

static bool squeeze_strip(const struct packing *s, struct b_strip strip)
{
    const int64_t columns = least(s->strip_columns, s->p->n - strip.column);
    const size_t row = VTPU_ISA_PANEL * sizeof(uint32_t);
    bool suits = true;

    for (int64_t i = 0; i * VTPU_ISA_PANEL < columns; i++) {
        uint8_t *panel = strip.panels + i * s->panel_stride;

        memset(panel + s->p->k * row, 0, (s->k - s->p->k) * row);
        suits &= s->squeezed->squeeze_panel(
            (uint32_t *)(s->p->room->strips[2] + i * s->panel_stride / s->squeezed->terms),
            (const uint32_t *)panel, s->k);
    }
    return suits;
}

/* Lists what the host is to fetch while a band is multiplied. Gives the list's last entry. */
static const uintptr_t *list_wanted(const struct packing *s, struct b_strip strip,
                                    struct b_strip next, int band)
{
    const struct contraction *p = s->p;
    const bool is_last = band + 1 == s->bands, has_next = next.batch < p->batches;
    const struct b_strip user = is_last ? next : strip; /* of the next band */
    uintptr_t *list = p->room->wanted, *limit = list + UNIT_CONTRACT_WANTED;

    *list++ = (uintptr_t)p->room;
    if (user.batch < p->batches && user.column == 0 && s->asks_for_a) {
        const struct piece piece = band_of_a(s, user.batch, is_last ? 0 : band + 1);

        list = contract_list_lines(&piece, list, limit);
    }
    if (has_next && s->asks_for_b) {
        const struct piece piece = slice_of_b(s, next, band, s->bands);

        list = contract_list_lines(&piece, list, limit);
    }
    return list - 1;
}

static bool multiply_band(struct packing *s, struct b_strip strip, struct b_strip next, int band)
{
    const struct contraction *p = s->p;
    const struct piece a = band_of_a(s, strip.batch, band);
    const int64_t row = (int64_t)strip.batch * p->m + (int64_t)band * s->band_rows;
    unit_multiply *multiply = p->step->path->products->multiply[p->type];

    if (strip.column == 0) {
        if (!contract_pack(p, &a))
            return false;
        s->band_is_squeezed[band] = s->squeezed && squeeze_band(s, &a, band);
    }

    struct unit_product product = {
        .accumulation = p->accumulates ? UNIT_ADD_TO_CHAIN : UNIT_OVERWRITE,
        .m = a.lines.count,
        .n = least(s->strip_columns, p->n - strip.column),
        .k = p->k,
        .c = p->c + row * p->c_stride + (int64_t)strip.column * p->width,
        .a = a.to,
        .b = strip.panels,
        .c_stride = p->c_stride,
        .a_stride = s->a_stride,
        .b_stride = s->panel_stride,
        .wanted = p->room->wanted,
        .last_wanted = list_wanted(s, strip, next, band),
    };

    if (s->strip_is_squeezed && s->band_is_squeezed[band]) {
        multiply = s->squeezed->multiply;
        product.k = s->k / s->squeezed->terms;
        product.a = squeezed_band(s, band);
        product.a_stride = squeezed_stride(s);
        product.b = p->room->strips[2];
        product.b_stride /= s->squeezed->terms;
    } else if (s->squeezed && strip.column > 0 && !contract_pack(p, &a)) {
        return false;
    }
    multiply(&product);
    return true;
}

static bool is_worth_asking_for(const struct factor *f)
{
    return f->is_whole &&
           (int64_t)f->batches.count * f->own.count * f->k.count * f->width > CACHED_BYTES;
}

/* Whether b lies as it would be packed, as the compiler has a loop's weights lie. */
static bool lies_in_panels(const struct contraction *p)
{
    const struct factor *b = &p->b;
    const int64_t row = (int64_t)VTPU_ISA_PANEL * p->width;
    bool lies = b->is_whole && !b->convert && p->n % VTPU_ISA_PANEL == 0;

    for (int i = p->k - 1; lies && i > 0; i--)
        lies = b->k.at[i] == i * row;
    for (int i = 0; lies && i < p->n; i += VTPU_ISA_PANEL)
        lies =
            b->own.run[i] >= VTPU_ISA_PANEL &&
            (i == 0 || b->own.at[i] - b->own.at[i - VTPU_ISA_PANEL] == b->own.at[VTPU_ISA_PANEL]);
    return lies;
}

static struct packing choose_packing(const struct contraction *p)
{
    const int unit = STRIP_UNIT_BYTES / p->width;
    struct packing s = {
        .p = p,
        .squeezed = p->step->path->squeezes->find(p->type, p->a.type, p->b.type),
        .band_rows = p->a.own.longest > p->a.k.longest ? CROSSING_BAND_ROWS : BAND_ROWS,
        .asks_for_a = is_worth_asking_for(&p->a),
        .packs_b = !lies_in_panels(p),
    };

    s.k = s.squeezed ? (int)round_up(p->k, s.squeezed->terms) : p->k;
    s.bands = (p->m - 1) / s.band_rows + 1;
    s.a_stride = row_stride((int64_t)s.k * p->width);
    s.panel_stride = (int64_t)s.k * VTPU_ISA_PANEL * p->width;
    s.asks_for_b = s.packs_b && is_worth_asking_for(&p->b);
    if (!s.packs_b && p->n > VTPU_ISA_PANEL)
        s.panel_stride = p->b.own.at[VTPU_ISA_PANEL];

    const int units = STRIP_BYTES / STRIP_UNIT_BYTES / s.k;

    s.strip_columns = (units ? units : 1) * unit;
    /* One strip may take the room of two. */
    if (p->batches == 1 && round_up(p->n, VTPU_ISA_PANEL) * s.k * p->width <= 2 * STRIP_BYTES)
        s.strip_columns = p->n;
    s.keeps_a = s.strip_columns < p->n;
    return s;
}

/* The strip that starts there, which is to be packed into `room` unless it is packed already. */
static struct b_strip strip_at(const struct packing *s, int batch, int column, uint8_t *room)
{
    const struct factor *b = &s->p->b;

    if (s->packs_b || batch == s->p->batches)
        return (struct b_strip){batch, column, room};
    return (struct b_strip){batch, column,
                            (uint8_t *)(b->host + b->batches.at[batch] + b->own.at[column])};
}

bool contract_packed(const struct contraction *p)
{
    struct packing s = choose_packing(p);
    struct b_strip strip = strip_at(&s, 0, 0, p->room->strips[0]);

    if (!pack_slice(&s, strip, 0, 1))
        return false;
    while (strip.batch < p->batches) {
        const bool ends_batch = strip.column + s.strip_columns >= p->n;
        const struct b_strip next =
            strip_at(&s, strip.batch + ends_batch, ends_batch ? 0 : strip.column + s.strip_columns,
                     p->room->strips[strip.panels == p->room->strips[0]]);

        s.strip_is_squeezed = s.squeezed && squeeze_strip(&s, strip);
        for (int band = 0; band < s.bands; band++)
            if (!multiply_band(&s, strip, next, band) ||
                (next.batch < p->batches && !pack_slice(&s, next, band, s.bands)))
                return false;
        strip = next;
    }
    return true;
}

/* Packs lines of a factor with its batches as the columns of panels. */
static bool pack_across(const struct contraction *p, const struct factor *f,
                        struct unit_offsets lines, int column, int columns, uint8_t *to)
{
    const int64_t row = (int64_t)VTPU_ISA_PANEL * p->width;

    return contract_pack(p, &(struct piece){f, 0, lines, some_of(f->batches, column, columns), to,
                                            row, (lines.count | 1) * row});
}

bool contract_across(const struct contraction *p)
{
    const int64_t row = (int64_t)VTPU_ISA_PANEL * p->width, b_panel = (p->n * p->k | 1) * row;
    const int64_t panels =
        least(UNIT_CONTRACT_STRIP_SIZE / b_panel, ACROSS_COLUMNS / VTPU_ISA_PANEL);
    const int columns = (int)least(p->batches, (panels ? panels : 1) * VTPU_ISA_PANEL);
    const int band = (int)round_up(ACROSS_BAND_BYTES / p->width / columns / p->k + 1, 4);
    uint8_t *const a = p->room->a, *const b = (uint8_t *)p->room->strips;

    for (int column = 0; column < p->batches; column += columns) {
        if (!pack_across(p, &p->b, p->b.own, column, columns, b))
            return false;
        for (int64_t first = 0; first < p->m; first += band) {
            const struct unit_offsets lines = some_of(p->a.own, first * p->k, (int64_t)band * p->k);

            if (!pack_across(p, &p->a, lines, column, columns, a))
                return false;
            for (int i = 0; i < columns && column + i < p->batches; i += VTPU_ISA_PANEL)
                p->step->path->products->across[p->type](&(struct unit_across){
                    .accumulates = p->accumulates,
                    .m = least(band, p->m - first),
                    .n = p->n,
                    .k = p->k,
                    .columns = least(VTPU_ISA_PANEL, p->batches - column - i),
                    .c = p->c + first * p->n * p->c_stride + (int64_t)(column + i) * p->width,
                    .a = a + i / VTPU_ISA_PANEL * (lines.count | 1) * row,
                    .b = b + i / VTPU_ISA_PANEL * b_panel,
                    .c_stride = p->c_stride,
                });
        }
    }
    return true;
}
