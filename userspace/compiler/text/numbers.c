/* SPDX-License-Identifier: MIT */
#include "compiler/text/numbers.h"

#include <inttypes.h>
#include <locale.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "compiler/ir/elements.h"

static locale_t c_locale(struct arena *arena)
{
    locale_t locale = newlocale(LC_ALL_MASK, "C", (locale_t)0);

    if (!locale)
        arena_fail(arena, VTPU_RESOURCE_EXHAUSTED, "out of host memory");
    return locale;
}

double real_from_text(struct arena *arena, const char *text)
{
    locale_t locale = c_locale(arena);
    double value = strtod_l(text, NULL, locale);

    freelocale(locale);
    return value;
}

void print_float(struct text *out, enum vtpu_type element, const void *value)
{
    double real = element_load_real(element, value);
    int bytes = ir_element_bytes(element);
    char text[40];

    if (!isfinite(real)) {
        snprintf(text, sizeof(text), "0x%0*" PRIX64, 2 * bytes, element_load_int(element, value));
        text_add(out, text);
        return;
    }

    locale_t locale = c_locale(out->arena);
    locale_t callers = uselocale(locale);
    char again[IR_MAX_ELEMENT_BYTES];

    /*
     * MLIR prints six decimals. More are printed only if six would not read back as the same
     * number.
     */
    snprintf(text, sizeof(text), "%.6e", real);
    element_store_real(element, again, strtod(text, NULL));
    if (memcmp(again, value, (size_t)bytes) != 0)
        snprintf(text, sizeof(text), "%.*e", element == VTPU_F64 ? 16 : 8, real);
    uselocale(callers);
    freelocale(locale);
    text_add(out, text);
}
