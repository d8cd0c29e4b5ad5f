# SPDX-License-Identifier: MIT
"""The elementwise ops that the compiler writes out as formulas, over their whole ranges.

References are the C library's in long double, or definitions that share no method with ours.
"""

import math
from collections.abc import Callable, Iterator
from fractions import Fraction
from typing import Any

import numpy as np
from cases import TYPES, Array, Case, generator, op_cases

RANDOM = generator("functions")
LONG = np.longdouble
PI = 4 * np.arctan(LONG(1))


def spread(count: int, least: float, most: float) -> Array:
    """Of either sign, with powers of ten between these."""
    signed: Array = RANDOM.choice([-1, 1], count) * 10 ** RANDOM.uniform(least, most, count)
    return signed


def samples(element: str, count: int = 600) -> Array:
    limits = np.finfo(TYPES[element][0])
    widest = float(np.log10(limits.max)) - 0.1
    near_one = RANDOM.choice([-1, 1], count // 3) * (1 + spread(count // 3, -7, -1))
    parts = [spread(count // 3, -widest, widest), spread(count // 3, -2, 1.5), near_one]
    return RANDOM.permutation(np.concatenate(parts))


def accurate(
    op: str,
    element: str,
    steps: float,
    reference: Callable[..., Any],
    *arguments: Any,
    name: str = "",
) -> Iterator[Case]:
    """The op is within `steps` times epsilon of the reference, relatively."""
    dtype = np.dtype(TYPES[element][0])
    limits = np.finfo(dtype)

    def rounded(*values: Array) -> Array:
        wide = np.clongdouble if dtype.kind == "c" else LONG
        result = np.asarray(reference(*(value.astype(wide) for value in values)))
        return result.astype(dtype if result.dtype.kind == "c" else limits.dtype)

    yield from op_cases(
        f"{op} of {element}{name}",
        op,
        rounded,
        [np.asarray(argument).astype(dtype) for argument in arguments],
        tolerance=float(limits.tiny),
        relative=steps * float(limits.eps),
    )


def each(function: Callable[..., Any]) -> Callable[..., Array]:
    return np.vectorize(function, [LONG])


def erf_inv(y: Array) -> Array:
    low, high = np.zeros(y.shape), np.full(y.shape, 7.0)
    for _ in range(120):
        middle = (low + high) / 2
        tail = each(math.erfc)(middle) > 1 - abs(y)
        below = np.where(abs(y) < 0.5, each(math.erf)(middle) < abs(y), tail)
        low, high = np.where(below, middle, low), np.where(below, high, middle)
    return np.where(abs(y) < 1, np.copysign(low, y), np.where(abs(y) == 1, y * np.inf, np.nan))


def zeta(s: Array, q: Array) -> Array:
    """A long sum, and the integral of what is left with its first correction."""
    far = q + 3000
    terms = (q[:, None] + np.arange(3000)) ** -s[:, None]
    rest = far ** (1 - s) / (s - 1) + far**-s * (0.5 + s / far / 12)
    total: Array = terms.sum(1) + rest - far ** (-s - 3) * s * (s + 1) * (s + 2) / 720
    return total


def digamma(x: Array) -> Array:
    far = x + 3000
    terms = 1 / (x[:, None] + np.arange(3000))
    total: Array = (
        np.log(far) - 1 / (2 * far) - 1 / (12 * far**2) + 1 / (120 * far**4) - terms.sum(1)
    )
    return total


def bessel_i1e(x: Array) -> Array:
    """Poisson's integral, by the trapezoid rule, which is exact enough for a periodic function."""
    angle = (np.arange(2000) + LONG(0.5)) * PI / 2000
    weights = np.exp(-2 * abs(x)[:, None] * np.sin(angle / 2) ** 2) * np.sin(angle) ** 2
    total: Array = x * weights.mean(1)
    return total


def real_functions(element: str) -> Iterator[Case]:
    edges = [0, 1, -1, 2, np.inf, -np.inf, np.nan, 88.9, -89.3, 710.2, 2e9]
    for op in ("asin", "acos", "atan", "asinh", "acosh", "atanh", "sinh", "cosh"):
        reference = getattr(np, f"arc{op[1:]}" if op[0] == "a" else op)
        yield from accurate(f"chlo.{op}", element, 3, reference, [*samples(element), *edges])

    inside = [*spread(100, -12, 0), *(1 - abs(spread(100, -16, 0))), 0, 1, -1, 1.5]
    # The f32 formula is XLA's, so that normal random numbers agree. It is looser near 1.
    yield from accurate("chlo.erf_inv", element, 4 if element == "f64" else 60, erf_inv, inside)
    yield from accurate("chlo.bessel_i1e", element, 8, bessel_i1e, [*spread(150, -3, 3), 0, 20])

    # Python's lgamma is good only absolutely near a zero, and so are ours for negative numbers.
    away = [*abs(spread(50, -30, -1)), *RANDOM.uniform(4, 12, 100), *abs(spread(50, 1, 30))]
    away += [*-RANDOM.uniform(20, 50, 50), *-RANDOM.uniform(0, 0.9, 20), 1, 2, np.inf]
    yield from accurate("chlo.lgamma", element, 8, each(math.lgamma), away)
    known = {0.5: np.log(PI) / 2, 1.5: np.log(PI / 4) / 2, 2.5: np.log(9 * PI / 16) / 2}
    known |= {3: np.log(LONG(2)), 0: np.inf, -3: np.inf, -np.inf: np.inf}
    known |= {1 + 2**-20: 2**-20 * (-np.euler_gamma + PI**2 / 12 * 2**-20 - 0.40068563 * 2**-40)}
    yield from accurate(
        "chlo.lgamma", element, 3, lambda _: [*known.values()], [*known], name=", known values"
    )


def polygamma(n: Array, x: Array) -> Array:
    factorials = np.array([LONG(str(math.factorial(int(each)))) for each in n])
    result: Array = -((-1) ** n) * factorials * zeta(n + 1, x)
    return result


def gamma_derivatives(element: str) -> Iterator[Case]:
    # Those at 1.46 are close to the zero. Near the negative zeros, the error is only absolute.
    positive = [*abs(spread(50, -5, -0.2)), *abs(spread(50, 0.5, 8)), *RANDOM.uniform(1, 2, 50)]
    positive = [x for x in positive if abs(x - 1.4616) > 0.003] + [1.455, 1.467]
    yield from accurate("chlo.digamma", element, 8, digamma, [*positive, -0.25, -7.875, -300.875])

    # A long array is computed in another way if none of it is negative.
    powers, starts = 1 + abs(spread(300, -2, 1.3)), abs(spread(300, -1, 3))
    orders = RANDOM.integers(1, 9, 300)
    below = RANDOM.choice([-1, 1], 300) * RANDOM.uniform(0.01, 0.4, 300)
    below -= np.geomspace(1, 2000, 300).astype(int)
    yield from accurate("chlo.zeta", element, 16, zeta, powers, starts)
    for op, reference, first in (("zeta", zeta, orders + 1), ("polygamma", polygamma, orders)):
        for name, x in (("above", starts), ("below", below)):
            yield from accurate(f"chlo.{op}", element, 16, reference, first, x, name=f" {name} 0")
    dtype = TYPES[element][0]
    yield from op_cases(
        f"zeta of {element} in several sizes",
        "chlo.zeta",
        lambda s, q: zeta(s.astype(LONG), q.astype(LONG)).astype(dtype),
        *([np.full(q.size, 2, dtype), q.astype(dtype)] for q in (starts, below[:9], starts[:0])),
        relative=16 * float(np.finfo(dtype).eps),
    )
    high = [12, 25, 60, 150], [3, 7.5, 20, 55]
    yield from accurate("chlo.polygamma", element, 32, polygamma, *high, name=" of high orders")


def poles_and_limits(element: str) -> Iterator[Case]:
    """Each row is the arguments, and then the result."""
    inf, nan, most = np.inf, np.nan, np.finfo(TYPES[element][0]).max
    for op, rows in {
        "lgamma": [(0, inf), (-0.0, inf), (-most, inf), (most, inf), (-inf, inf), (nan, nan)],
        "digamma": [(0, -inf), (-0.0, inf), (-2, nan), (inf, inf), (-inf, nan), (nan, nan)],
        "erf_inv": [(1, inf), (-1, -inf), (0, 0), (inf, nan), (nan, nan)],
        "bessel_i1e": [(0, 0), (inf, 0), (-inf, 0), (nan, nan)],
        "zeta": [
            *[(1, 1, inf), (0.5, 1, nan), (2.5, -0.5, nan), (2, -1, inf), (3, 0, inf)],
            *[(2.5, -20, inf), (2, inf, 0), (2, -inf, inf), (inf, 1, 1), (inf, 2, 0)],
            *[(inf, 0.5, inf), (most, 1, 1), (nan, 1, nan), (2, nan, nan)],
        ],
        "polygamma": [
            *[(0, 1, -np.euler_gamma), (0, 0, -inf), (-1, 1, nan), (1.5, 1, nan), (1, nan, nan)],
            *[(1, inf, 0), (2, inf, 0), (200, inf, 0), (200, 1, -inf), (1, 0, inf), (2, -9, -inf)],
        ],
    }.items():
        *arguments, expected = zip(*rows, strict=True)
        yield from accurate(
            f"chlo.{op}", element, 8, lambda *_, e=expected: e, *arguments, name=", at edges"
        )


def complex_samples(element: str, widest: float) -> Array:
    parts = [
        spread(300, -widest, widest) + 1j * spread(300, -widest, widest),
        spread(300, -2, 1) + 1j * spread(300, -2, 1),
        RANDOM.choice([1, -1, 1j, -1j], 100) + spread(100, -6, -1) + 1j * spread(100, -6, -1),
    ]
    # Both sides of every branch cut.
    for zero in (0.0, -0.0):
        parts += [np.array([complex(x, zero), complex(zero, x)]) for x in (0.5, -0.5, 3, -3)]
    return np.asarray(np.concatenate(parts), TYPES[element][0])


def complex_functions(element: str) -> Iterator[Case]:
    whole = complex_samples(element, 37 if element == "c64" else 307)
    some = complex_samples(element, 1.8)
    other = RANDOM.permutation(some)
    for op, reference in {
        "abs": np.abs,
        "sign": lambda z: z / abs(z),
        "sqrt": np.sqrt,
        "rsqrt": lambda z: 1 / np.sqrt(z),
        "cbrt": lambda z: np.exp(np.log(z) / 3),
        "log": np.log,
        "chlo.conj": np.conj,
        **{f"chlo.a{op}": getattr(np, f"arc{op}") for op in ("sin", "cos", "tan")},
        **{f"chlo.a{op}h": getattr(np, f"arc{op}h") for op in ("sin", "cos", "tan")},
    }.items():
        yield from accurate(op, element, 4, reference, whole)
    for op, reference in {
        "exponential": np.exp,
        "exponential_minus_one": lambda z: 2 * np.exp(z / 2) * np.sinh(z / 2),
        "log_plus_one": lambda z: np.log(z - (-1 + 0j)),
        "sine": np.sin,
        "cosine": np.cos,
        "tan": np.tan,
        "tanh": np.tanh,
        "chlo.sinh": np.sinh,
        "chlo.cosh": np.cosh,
        "chlo.square": np.square,
    }.items():
        yield from accurate(op, element, 4, reference, some)
    yield from accurate(
        "logistic", element, 4, lambda z: 1 / (1 + np.exp(-z)), some[abs(some.imag) < 2]
    )
    yield from accurate("multiply", element, 2, np.multiply, some, other)
    yield from accurate(
        "divide", element, 3, np.divide, whole * 1e-3, RANDOM.uniform(1, 2) * whole.conj()
    )
    yield from accurate("power", element, 16, np.power, some, other / (1 + abs(other)))
    yield from accurate(
        "atan2", element, 4, lambda y, x: np.arctan2(y.real, x.real) + 0j, [3, -1, 1], [4, -2, -1]
    )

    inf, nan = np.inf, np.nan
    limits = [complex(x, y) for x in (0, 1, -2, inf, -inf, nan) for y in (0, 1, inf, -inf, nan)]
    for op, reference in {"abs": np.abs, "sqrt": np.sqrt, "log": np.log, "tanh": np.tanh}.items():
        values = [z for z in limits if op != "tanh" or z.real != 0] + [0] * (op == "tanh")
        values = [z for z in values if op != "sqrt" or not (np.isinf(z.real) and np.isnan(z.imag))]
        yield from accurate(op, element, 4, reference, values, name=", at infinities")
    yield from accurate(
        "divide",
        element,
        1,
        lambda *_: [complex(inf, -inf), 0, complex(inf, -inf), complex(nan, nan)],
        [1 - 1j, 1 + 1j, complex(inf, nan), 0],
        [0, complex(inf, inf), 1 + 1j, 0],
        name=", at infinities",
    )
    yield from accurate(
        "power",
        element,
        1,
        lambda *_: [1, 0j, 1, 8],
        [0, 0, 1, 2],
        [0, 2, nan, 3],
        name=", at edges",
    )


def reduce_precision(x: Array, exponent_bits: int, mantissa_bits: int) -> Array:
    def one(value: float) -> float:
        if not math.isfinite(value) or value == 0:
            return value
        step = Fraction(2) ** (math.frexp(value)[1] - 1 - mantissa_bits)
        size = round(abs(Fraction(value)) / step) * step
        bias = 2 ** (exponent_bits - 1) - 1
        if size >= 2 ** (bias + 1):
            return math.copysign(math.inf, value)
        return math.copysign(size if size >= Fraction(2) ** (1 - bias) else 0, value)

    return np.array([one(float(value)) for value in x], x.dtype)


def representations() -> Iterator[Case]:
    for element in ("f16", "f32", "f64"):
        dtype = np.dtype(TYPES[element][0])
        tiny = np.finfo(dtype).smallest_subnormal
        edges = np.array([-np.inf, -1, -tiny, -0.0, 0, tiny, 1, np.finfo(dtype).max, np.inf], dtype)
        x, y = (grid.ravel() for grid in np.meshgrid(edges, edges))
        yield from op_cases(
            f"next_after of {element}",
            "chlo.next_after",
            lambda x, y: np.where(x == y, y, np.nextafter(x, y)),
            [x, y],
        )
        for op, test in (("inf", np.isinf), ("neg_inf", np.isneginf), ("pos_inf", np.isposinf)):
            yield from op_cases(f"is_{op} of {element}", f"chlo.is_{op}", test, [edges])

        ordered = np.array([-np.nan, *edges, np.nan], dtype)
        i, j = np.indices((ordered.size, ordered.size))
        for direction, expected in (("LT", i < j), ("GE", i >= j), ("EQ", i == j)):
            yield from op_cases(
                f"{direction} in the total order of {element}",
                f"compare {{comparison_direction = #stablehlo<comparison_direction {direction}>,"
                " compare_type = #stablehlo<comparison_type TOTALORDER>}",
                lambda *_, e=expected: e,
                [ordered[i], ordered[j]],
            )
        values = np.array([*spread(200, -4, 4), *np.arange(1, 40) / 8, 0, np.inf, np.nan], dtype)
        for exponent, mantissa in ((4, 3), (3, 1), (5, 10)):
            yield from op_cases(
                f"reduce_precision of {element} to e{exponent}m{mantissa}",
                f"reduce_precision {{exponent_bits = {exponent} : i32,"
                f" mantissa_bits = {mantissa} : i32}}",
                lambda x, e=exponent, m=mantissa: reduce_precision(x, e, m),
                [values],
            )
    for element in ("s8", "u16", "s32", "u64", "s64"):
        dtype = np.dtype(TYPES[element][0])
        x, y = np.frombuffer(RANDOM.bytes(200 * dtype.itemsize), dtype).reshape(2, -1)
        yield from op_cases(
            f"mulhi of {element}",
            "chlo.mulhi",
            lambda x, y: (x.astype(object) * y.astype(object) >> 8 * x.itemsize).astype(x.dtype),
            [x, y],
        )


def bitcasts() -> Iterator[Case]:
    def bitcast(x: Array, to: np.dtype[Any]) -> Array:
        shape = x.shape[:-1] if to.itemsize > x.itemsize else x.shape
        pieces = (x.itemsize // to.itemsize,) if to.itemsize < x.itemsize else ()
        return np.frombuffer(x.tobytes(), to).reshape(shape + pieces)

    for pair in ("u8 u32", "s16 f64", "f16 f32", "u32 s64", "c64 c128"):
        for names in (pair.split(), pair.split()[::-1]):
            source, target = (np.dtype(TYPES[name][0]) for name in names)
            last = (target.itemsize // source.itemsize,) * (target.itemsize > source.itemsize)
            runs = [
                [
                    np.frombuffer(RANDOM.bytes(math.prod(shape) * source.itemsize), source).reshape(
                        shape
                    )
                ]
                for shape in ((3, 130, *last), (1, 2, *last), (0, 5, *last))
            ]
            yield from op_cases(
                f"bitcast {' to '.join(names)}",
                "bitcast_convert",
                lambda x, to=target: bitcast(x, to),
                *runs,
            )


def all_cases() -> Iterator[Case]:
    with np.errstate(all="ignore"):
        for element in ("f32", "f64"):
            yield from real_functions(element)
            yield from gamma_derivatives(element)
            yield from poles_and_limits(element)
        for element in ("c64", "c128"):
            yield from complex_functions(element)
        yield from representations()
        yield from bitcasts()
