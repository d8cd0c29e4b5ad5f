/* SPDX-License-Identifier: MIT */
/* The elementwise ops on real numbers that the vector unit lacks. */
#include "compiler/expand/expansions.h"

/* From here on, x * x + 1 is x * x in every type. */
#define LARGE "1e9"

/* clang-format off */
/* y is erf_inv(x) to f32's precision, by M. Giles's "Approximating the erfinv function". */
#define ERF_INV_ESTIMATE                                                                           \
    "w = -log1p(-x * x);"                                                                          \
    "y = x * (w < 5 ? poly(w - 2.5, 1.50140941, 0.246640727, -0.00417768164, -0.00125372503,"      \
    "    0.00021858087, -4.39150654e-06, -3.5233877e-06, 3.43273939e-07, 2.81022636e-08)"          \
    "  : poly(sqrt(w) - 3, 2.83297682, 1.00167406, 0.00943887047, -0.0076224613,"                  \
    "    0.00573950773, -0.00367342844, 0.00134934322, 0.000100950558, -0.000200214257));"

/* y is digamma(a), by ten steps of the recurrence and the asymptotic series. */
#define DIGAMMA_SERIES                                                                             \
    "a = x < 0 ? 1 - x : x; sum = 1 / (a + 9);"                                                    \
    "for k = 8 : 0 { sum = sum + 1 / (a + k); }"                                                   \
    "r = 1 / (a + 10); s = r * r;"                                                                 \
    "y = log(a + 10) - 0.5 * r - s * poly(s, 1 / 12, -1 / 120, 1 / 252, -1 / 240, 1 / 132,"        \
    "    -691 / 32760, 1 / 12) - sum;"
/* The pole at 0 has the sign of the side that the zero names. The other poles have none. */
#define DIGAMMA_REFLECTED                                                                          \
    "reflected = x == floor(x) ? nan : y - pi / tan(pi * (x - round(x)));"                         \
    "any ? (x == 0 ? -1 / x : x < 0 ? reflected : y) : y"

/* The second way is twice as quick, and leaves enough of f64's digits for f32. */
#define EXACT_POWER(x, y) "pow(" x ", " y ")"
#define QUICK_POWER(x, y) "exp(max(" y ", -1e300) * log(" x "))"

/* One step of Horner's rule. The coefficient is a Bernoulli number over (k + 1)!. */
#define ZETA_TERM(k, coefficient)                                                                  \
    "t = " coefficient " + t * ((s + " #k ") * (s + " #k " + 1)) * r;"
/* Sets `name` to zeta(s, from), where `from` is not small, by the Euler-Maclaurin formula. */
#define ZETA_TAIL(name, from, POWER)                                                               \
    "a = " from "; r = 1 / (a * a); t = 43867 / 5109094217170944000;"                              \
    ZETA_TERM(15, "-3617 / 10670622842880000") ZETA_TERM(13, "1 / 74724249600")                    \
    ZETA_TERM(11, "-691 / 1307674368000") ZETA_TERM(9, "1 / 47900160")                             \
    ZETA_TERM(7, "-1 / 1209600") ZETA_TERM(5, "1 / 30240")                                         \
    ZETA_TERM(3, "-1 / 720") ZETA_TERM(1, "1 / 12")                                                \
    "p =" POWER("a", "(1 - s)") ";" name " = p == 0 ? 0 : p * (1 / (s - 1) + 0.5 / a + t * s * r);"
/*
 * Sets y to Hurwitz's zeta(s, q), the sum of (q + k)^-s. The positive q + k run up from `above`. The
 * negative ones, if there are any, are those that run down from -`below`, less those past q. Each run
 * is n terms and a tail. The runs are added term by term, since for an odd s they may cancel.
 */
#define ZETA(n, POWER)                                                                             \
    "above = q < 0 ? q - floor(q) : q; below = -q - floor(-q);"                                    \
    "sign = s == 2 * floor(0.5 * s) ? 1 : -1;"                                                     \
    ZETA_TAIL("y", "above + " #n, POWER) ZETA_TAIL("down", "below + " #n, POWER)                   \
    ZETA_TAIL("past", "1 - q", POWER)                                                              \
    "y = any ? (q < -" #n " ? y + sign * down - sign * past : y) : y;"                             \
    "for k = " #n " - 1 : 0 {"                                                                     \
    "    p =" POWER("above + k", "-s") ";"                                                         \
    "    y = y + (any ? (q < -k ? p + sign *" POWER("below + k", "-s") " : p) : p);"               \
    "}"                                                                                            \
    "y = s == 1 ? inf : s != s | q != q | s < 1 ? nan : q <= 0 & q == floor(q) ? inf"              \
    "  : q < 0 & s != floor(s) ? nan : y;"

/* Stirling's series for the logarithm of a factorial, in r = 1 / x, without its leading terms. */
#define STIRLING                                                                                   \
    "r * poly(r * r, 1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188, -691 / 360360, 1 / 156)"

/* Rounding makes the factorial exact where Stirling's series alone is not good enough. */
#define POLYGAMMA(terms, POWER)                                                                    \
    "(n, q, any) s = n + 1;" ZETA(terms, POWER)                                                    \
    "r = 1 / n; p = pow(n, 0.5 * n);"                                                              \
    "factorial = n > 170 ? inf : round(p * exp(-n) * p * sqrt(2 * pi * n) * exp(" STIRLING "));"   \
    "n < 0 | n != floor(n) ? nan : n == 0 ? digamma(q) : sign * (y == 0 ? y : factorial * y)"

const struct function real_functions[IR_OPCODE_COUNT] = {
    [IR_CONJ] = {WORK_AS_IS, "(x) x"},
    [IR_REAL] = {WORK_AS_IS, "(x) x"},
    [IR_IMAG] = {WORK_AS_IS, "(x) from_bits(bits(x) & 0, x)"},
    [IR_SQUARE] = {WORK_AS_IS, "(x) x * x"},
    [IR_IS_INF] = {WORK_AS_IS, "(x) isinf(x)"},
    [IR_IS_NEG_INF] = {WORK_AS_IS, "(x) x == -inf"},
    [IR_IS_POS_INF] = {WORK_AS_IS, "(x) x == inf"},

    [IR_NEXT_AFTER] = {WORK_AS_IS,
        "(x, y) least = from_bits(bits(x) & 0 | 1, x);"
        "next = from_bits((x < y) == (x > 0) ? bits(x) + 1 : bits(x) - 1, x);"
        "x != x | y != y ? nan : x == y ? y : x == 0 ? copysign(least, y) : next"},

    /* The unsigned product by halves, less what each negative factor's sign bit added to it. */
    [IR_MULHI] = {WORK_AS_IS,
        "(x, y) h = width(x) / 2; a = bits(x); b = bits(y);"
        "a0 = a << h >> h; a1 = a >> h; b0 = b << h >> h; b1 = b >> h;"
        "middle = a1 * b0 + (a0 * b0 >> h);"
        "high = a1 * b1 + (middle >> h) + (a0 * b1 + (middle << h >> h) >> h);"
        "from_bits(high - (x < 0 ? b : 0) - (y < 0 ? a : 0), x)"},

    [IR_ASIN] = {WORK_IN_SINGLE, "(x) atan2(x, sqrt((1 - x) * (1 + x)))"},
    [IR_ACOS] = {WORK_IN_SINGLE, "(x) atan2(sqrt((1 - x) * (1 + x)), x)"},
    [IR_ATAN] = {WORK_IN_SINGLE, "(x) atan2(x, 1)"},
    [IR_ASINH] = {WORK_IN_SINGLE,
        "(x) a = abs(x); large = a > " LARGE ";"
        "y = log1p(large ? a - 1 : a + a * a / (1 + sqrt(1 + a * a)));"
        "copysign(large ? y + ln2 : y, x)"},
    [IR_ACOSH] = {WORK_IN_SINGLE,
        "(x) t = x - 1; large = x > " LARGE ";"
        "y = log1p(large ? t : t + sqrt(t * (x + 1)));"
        "x < 1 ? nan : large ? y + ln2 : y"},
    [IR_ATANH] = {WORK_IN_SINGLE, "(x) 0.5 * (log1p(x) - log1p(-x))"},

    /* exp(x) overflows a little before these do, and exp(x / 2) does not. */
    [IR_COSH] = {WORK_IN_SINGLE,
        "(x) a = abs(x); large = a > 80; e = exp(large ? 0.5 * a : a);"
        "large ? 0.5 * e * e : 0.5 * (e + 1 / e)"},
    [IR_SINH] = {WORK_IN_SINGLE,
        "(x) a = abs(x); large = a > 80; e = expm1(large ? 0.5 * a : a);"
        "copysign(large ? 0.5 * e * e : 0.5 * (e + e / (e + 1)), x)"},

    [IR_ERF_INV] = {WORK_IN_SINGLE,
        "(x)" ERF_INV_ESTIMATE "abs(x) == 1 ? x * inf : y",
        /* Past the estimate's range, start from erfc's asymptote. Then two of Halley's steps. */
        "(x)" ERF_INV_ESTIMATE
        "a = abs(x); t = -log1p(-a); y = w < 15 ? abs(y) : sqrt(t - 0.5 * log(pi * t));"
        "for k = 1 : 2 {"
        "    error = a < 0.5 ? erf(y) - a : 1 - a - erfc(y);"
        "    step = error * exp(y * y) * 0.886226925452758;"
        "    y = y - step / (1 + y * step);"
        "}"
        "a == 1 ? x * inf : copysign(y, x)"},

    /*
     * Below 10, by the recurrence from a Chebyshev fit between the zeros at 1 and 2. Above, by
     * Stirling's series. For a negative x, by reflection.
     */
    [IR_LGAMMA] = {WORK_IN_DOUBLE,
        "(x, any) a = abs(x); t = a - floor(a); product = max(a - 1, 1);"
        "for k = 2 : 8 { product = product * max(a - k, 1); }"
        "near = t * (t - 1) * poly(t - 0.5,"
        "    0.4831289505409809, -0.14595989591430608, 0.06291140107456439,"
        "    -0.031308487501010646, 0.01679709863127416, -0.009425622448525798,"
        "    0.005446457839126065, -0.0032120740737152814, 0.0019229163127905161,"
        "    -0.0011644145847310124, 0.000711519067515296, -0.00043799307479613914,"
        "    0.00027131373861446925, -0.0001689178215524898, 0.00010535512483785591,"
        "    -6.614136022346414e-05, 4.30276814976503e-05, -2.7201673025504752e-05,"
        "    1.3186019073996835e-05, -8.355075869795273e-06, 1.2140008083973407e-05,"
        "    -7.760660152513446e-06);"
        "l = log(a >= 1 & a < 10 ? product : a); near = near + (a < 1 ? -l : l);"
        "r = 1 / a;"
        "far = (a - 0.5) * (l - 1) + 0.4189385332046727 +" STIRLING ";"
        "y = a < 10 ? near : far;"
        "sine = sin(pi * abs(x - round(x)));"
        "reflected = x == floor(x) ? inf : log(pi / (a * sine)) - y;"
        "any ? (x < -1e-100 ? reflected : y) : y",
        .reflects = true},

    [IR_DIGAMMA] = {WORK_IN_DOUBLE,
        "(x, any)" DIGAMMA_SERIES DIGAMMA_REFLECTED,
        /* The series cancels near the zero at 1.46, so a Chebyshev fit takes over there. */
        "(x, any)" DIGAMMA_SERIES "t = a - 1.4616321449683622 - 9.549995429965697e-17;"
        "y = abs(t) > 0.375 ? y : t * poly(t,"
        "    0.9676722454476212, -0.44276316898359286, 0.2584997609556515, -0.16394270544209025,"
        "    0.10782405069104599, -0.07219956129593362, 0.0488042881911531, -0.03316112423899361,"
        "    0.02259764670253042, -0.015424834325245976, 0.010538838427224416,"
        "    -0.007203308992267132, 0.004925943026886708, -0.003382984465787639,"
        "    0.002314145512351953, -0.0014936689898906673, 0.0010218565075803864,"
        "    -0.001017098147527265, 0.0006958531755655306);"
        DIGAMMA_REFLECTED, .reflects = true},

    /* At the poles, and outside their domains, these two give what SciPy's do. */
    [IR_ZETA] = {WORK_IN_DOUBLE,
        "(s, q, any)" ZETA(4, QUICK_POWER) "y", "(s, q, any)" ZETA(10, EXACT_POWER) "y",
        .reflects = true},
    [IR_POLYGAMMA] = {WORK_IN_DOUBLE,
        POLYGAMMA(4, QUICK_POWER), POLYGAMMA(10, EXACT_POWER), .reflects = true},

    /* The power series, whose terms are all positive, and from 20 on the asymptotic one. */
    [IR_BESSEL_I1E] = {WORK_IN_DOUBLE,
        "(x) a = abs(x); s = 0.25 * a * a; r = 1 / a; near = 1; far = 1;"
        "for k = 35 : 1 { near = 1 + near * s * (1 / (k * (k + 1))); }"
        "for k = 24 : 1 { far = 1 + far * r * (((2 * k - 1) * (2 * k - 1) - 4) / (8 * k)); }"
        "copysign(a < 20 ? 0.5 * a * near * exp(-a) : 0.3989422804014327 * far / sqrt(a), x)"},
};
/* clang-format on */
