# SPDX-License-Identifier: MIT
"""Sums so long that one chain of additions would be far out, through each kind of kernel.

Equal terms are the hardest, since a chain rounds each of them the same way.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from cases import (
    Array,
    Case,
    as_results,
    generator,
    ints,
    matrix,
    numbers,
    op_cases,
    region,
    through_loop,
)

data = partial(numbers, generator("long_sums"))

# Errors, in units of the type's epsilon. A product's blocks are chains of up to 512 terms.
TREE, CHAINED_BLOCKS = 2, 48

TWO_SUMS = """{ ^bb0(%x: T, %i: T, %y: T, %j: T):
    %r = stablehlo.add %x, %y : T
    %s = stablehlo.add %i, %j : T
    stablehlo.return %r, %s : T, T }"""


def tenths(element: str, *shape: int) -> Array:
    return np.full(shape, 0.1, f"float{element[1:]}")


def accurate(
    name: str, op: str, function: Callable[..., Any], error: float, *argument_lists: list[Array]
) -> Iterator[Case]:
    """The expected results are computed in long double."""
    dtype = argument_lists[0][0].dtype

    def exactly(*arguments: Array) -> list[Array]:
        results = function(*(array.astype(np.longdouble) for array in arguments))
        return [result.astype(dtype) for result in as_results(results)]

    relative = error * float(np.finfo(dtype).eps)
    return op_cases(f"{name} in {dtype}", op, exactly, *argument_lists, relative=relative)


def dot(left: int, right: int, batching: str = "") -> str:
    return f"""dot_general {{dot_dimension_numbers = #stablehlo.dot<{batching}
        lhs_contracting_dimensions = [{left}], rhs_contracting_dimensions = [{right}]>}}"""


def pairwise_product(a: Array, b: Array) -> Array:
    """a @ b, by numpy's pairwise sum."""
    return np.asarray(np.multiply(a[..., None, :], b.T, order="C").sum(-1))


def products(element: str) -> Iterator[Case]:
    x = partial(tenths, element)
    lengths = (300_001, 130, 0)
    yield from accurate(
        "vector by vector",
        dot(0, 0),
        lambda a, b: (a * b).sum(),
        TREE,
        *([x(k), x(k)] for k in lengths),
    )
    yield from accurate(
        "rows by rows",
        dot(1, 1, "lhs_batching_dimensions = [0], rhs_batching_dimensions = [0],"),
        lambda a, b: (a * b).sum(1),
        TREE,
        *([x(3, k), x(3, k)] for k in lengths),
    )
    yield from accurate(
        "matrix by vector",
        dot(1, 0),
        lambda a, b: (a * b).sum(1),
        TREE,
        *([x(11, k), x(k)] for k in lengths),
    )
    for m, n in ((1, 130), (4, 5), (9, 10)):
        yield from accurate(
            f"{m} rows by {n} columns",
            dot(1, 0),
            pairwise_product,
            CHAINED_BLOCKS,
            *([x(m, k), x(k, n)] for k in (41_001, 700, 0)),
        )
    yield from accurate(
        "convolution",
        """convolution {dimension_numbers = #stablehlo.conv<[b, 0, f]x[0, i, o]->[b, 0, f]>,
            feature_group_count = 1 : i64, batch_group_count = 1 : i64}""",
        lambda a, b: pairwise_product(a.reshape(9, 1, -1), b.reshape(-1, 9)),
        CHAINED_BLOCKS,
        [x(9, 30_000, 3), x(30_000, 3, 9)],
    )


def reductions(element: str) -> Iterator[Case]:
    x, add, zero = partial(tenths, element), region(element, "add"), np.zeros_like(tenths(element))
    down = f"{{{ints('dimensions', [0])}}}"

    def columns(a: Array, *_: Array) -> Array:
        return np.asarray(a.T.copy().sum(-1))

    for width in ((), (2,), (40,)):
        runs = [[x(k, *width), zero] for k in (2_000_003 // sum(width, 1), 4099, 0)]
        yield from accurate(f"sum {width}", f"reduce ({add}) {down}", columns, TREE, *runs)
    yield from accurate(
        "two sums by a region",
        f"reduce ({TWO_SUMS.replace('T', element + '[]')}) {down}",
        lambda a, b, *_: (columns(a), columns(b)),
        TREE,
        *([x(k, 3), 3 * x(k, 3), zero, zero] for k in (300_001, 1, 0)),
    )
    yield from accurate(
        "sum by a region with a loop",
        f"reduce ({region(element, through_loop('add'))}) {down}",
        columns,
        TREE,
        *([x(k, 2), zero] for k in (20_001, 1, 0)),
    )
    yield from accurate(
        "long windows",
        f"""reduce_window ({add})
            {{{ints("window_dimensions", [100_000])}, {ints("window_strides", [50_000])}}}""",
        lambda a, _: np.full(3, a[:100_000].sum()),
        TREE,
        [x(200_000), zero],
    )
    yield from accurate(
        "running sum",
        f"""reduce_window ({add})
            {{{ints("window_dimensions", [60_000])}, {matrix("padding", [(59_999, 0)])}}}""",
        lambda a, _: a * np.arange(1, 60_001),
        2 * TREE,
        [x(60_000), zero],
    )


def exact_sums() -> Iterator[Case]:
    """Whole numbers show a term that is lost, or is taken twice."""
    ones = np.ones(20_000_000, "float32")
    yield from op_cases("twenty million ones", dot(0, 0), lambda *_: np.float32(2e7), [ones, ones])
    for m, k, n in ((1, 7 * 1024 + 5, 150), (8, 7 * 512, 129), (9, 7 * 20_480 - 3, 17)):
        a, b = data("f32", m, k, top=3), data("f32", k, n, top=3)
        yield from op_cases(f"{m} by {k} by {n}", dot(1, 0), np.dot, [a, b])
        yield from op_cases(f"{m} by {k} by {n}, turned", dot(1, 1), np.inner, [a, b.reshape(n, k)])


def all_cases() -> Iterator[Case]:
    for element in ("f32", "f64"):
        yield from products(element)
        yield from reductions(element)
    yield from exact_sums()
