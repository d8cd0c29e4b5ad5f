/* SPDX-License-Identifier: MIT */
/* Choosing the host's SIMD path. */
#include "chip/units/path.h"

#include <string.h>

#include "chip/units/products.h"
#include "chip/units/units.h"

#ifdef __x86_64__
#include <cpuid.h>
#endif

#define DEFINE_PATH(path)                                         \
    extern const struct unit_arithmetic unit_arithmetic_##path;   \
    extern const struct unit_conversions unit_conversions_##path; \
    extern const struct unit_moves unit_moves_##path;             \
    extern const struct unit_items unit_items_##path;             \
    extern const struct unit_scans unit_scans_##path;             \
    extern const struct unit_sorts unit_sorts_##path;             \
    extern const struct unit_streams unit_streams_##path;         \
    extern const struct unit_functions unit_functions_##path;     \
    extern const struct unit_products unit_products_##path;       \
    extern const struct unit_loads unit_loads_##path;             \
    extern const struct unit_squeezes unit_squeezes_##path;       \
    extern const struct unit_thins unit_thins_##path;             \
    extern const struct unit_sums unit_sums_##path;               \
    extern const struct unit_algebra unit_algebra_##path##_32;    \
    extern const struct unit_algebra unit_algebra_##path##_64;    \
    static const struct unit_path path = {                        \
        .name = #path,                                            \
        .is_usable = can_run_##path,                              \
        .algebra_f32 = &unit_algebra_##path##_32,                 \
        .algebra_f64 = &unit_algebra_##path##_64,                 \
        .arithmetic = &unit_arithmetic_##path,                    \
        .conversions = &unit_conversions_##path,                  \
        .moves = &unit_moves_##path,                              \
        .items = &unit_items_##path,                              \
        .scans = &unit_scans_##path,                              \
        .sorts = &unit_sorts_##path,                              \
        .streams = &unit_streams_##path,                          \
        .functions = &unit_functions_##path,                      \
        .products = &unit_products_##path,                        \
        .loads = &unit_loads_##path,                              \
        .squeezes = &unit_squeezes_##path,                        \
        .thins = &unit_thins_##path,                              \
        .sums = &unit_sums_##path,                                \
    }

#ifdef __x86_64__
static bool can_run_avx2(void)
{
    unsigned eax, ebx, ecx, edx;

    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
           __get_cpuid(1, &eax, &ebx, &ecx, &edx) && (ecx & bit_F16C);
}
DEFINE_PATH(avx2);

static bool can_run_avx512(void)
{
    return can_run_avx2() && __builtin_cpu_supports("avx512f") &&
           __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512bw") &&
           __builtin_cpu_supports("avx512vl");
}
DEFINE_PATH(avx512);
#endif

#ifdef __aarch64__
static bool can_run_neon(void)
{
    return true;
}
DEFINE_PATH(neon);
#endif

static bool can_run_portable(void)
{
    return true;
}
DEFINE_PATH(portable);

/* The fastest first. */
static const struct unit_path *const paths[] = {
#ifdef __x86_64__
    &avx512,
    &avx2,
#endif
#ifdef __aarch64__
    &neon,
#endif
    &portable,
};

static const struct unit_path *_Atomic current;

/* The first usable path of that name, or of any if it is NULL. */
static const struct unit_path *find_path(const char *name)
{
    for (size_t i = 0; i < sizeof(paths) / sizeof(paths[0]); i++)
        /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): no path is NULL */
        if ((!name || strcmp(name, paths[i]->name) == 0) && paths[i]->is_usable())
            return paths[i];
    return NULL;
}

const struct unit_path *unit_current_path(void)
{
    const struct unit_path *path = current, *chosen;

    if (path)
        return path;
    chosen = find_path(NULL);
    return atomic_compare_exchange_strong(&current, &path, chosen) ? chosen : path;
}

const char *units_path(void)
{
    return unit_current_path()->name;
}

bool units_use_path(const char *name)
{
    const struct unit_path *path = find_path(name);

    if (path)
        current = path;
    return path != NULL;
}
