# SPDX-License-Identifier: MIT
"""sort and top_k. Keys repeat, so that an unstable order would show."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np
from cases import TYPES, Array, Case, generator, numbers, op_cases

RANDOM = generator("sorting")
SHAPES = [(3, 130, 2), (1, 1, 1), (2, 64, 1), (1, 3, 5), (2, 0, 3), (0, 4, 1)]
# For the sort by digits, in one run and in several that are merged.
LONG_ROWS = {
    "pred": (1, 33000, 1),
    "u8": (300, 129, 1),
    "s16": (3, 4000, 3),
    "f16": (1, 512, 64),
    "u32": (2, 20001, 1),
    "f32": (40, 1000, 1),
}


def keys(element: str, *shape: int) -> Array:
    dtype = np.dtype(TYPES[element][0])
    if dtype.kind == "f":
        choices = [-np.inf, -2.5, -0.0, 0.0, 1, 1.5, 300, np.inf]
    elif dtype.kind in "iu":
        choices = [np.iinfo(dtype).min, np.iinfo(dtype).max, 0, 1, 2, 77]
    else:
        return numbers(RANDOM, element, *shape, top=2)
    return RANDOM.choice(np.array(choices, dtype), shape)


def ranks(x: Array, total: bool = False) -> Array:
    """Integers in the order of x. In the total order, -0 comes before 0."""
    dense = np.unique(x, return_inverse=True)[1].reshape(x.shape)
    return 2 * dense - (np.signbit(x) if total else 0)


def sort_cases(
    name: str,
    element: str,
    body: str,
    order: Callable[[Array, Array], Array],
    dimension: int = 1,
    shapes: Sequence[tuple[int, int, int]] = SHAPES,
) -> Iterator[Case]:
    """The comparator has keys %x and %y of type T, and payloads %p and %q. It defines %r."""

    def reference(x: Array, payload: Array) -> list[Array]:
        positions = np.argsort(order(x, payload), dimension, kind="stable")
        return [np.take_along_axis(array, positions, dimension) for array in (x, payload)]

    comparator = f"^bb0(%x: T, %y: T, %p: s32[], %q: s32[]):\n{body}\nstablehlo.return %r : pred[]"
    comparator = re.sub(r"\bT\b", f"{element}[]", comparator)
    yield from op_cases(
        f"sort {element} {name}",
        f"sort ({{{comparator}}}) {{dimension = {dimension} : i64, is_stable = true}}",
        reference,
        *([keys(element, *shape), numbers(RANDOM, "s32", *shape, top=999)] for shape in shapes),
    )


def compare(direction: str, left: str = "%x", right: str = "%y", kind: str = "") -> str:
    return f"stablehlo.compare {direction}, {left}, {right}{kind} : (T, T) -> pred[]"


def sorts() -> Iterator[Case]:
    for element in ("pred", "s8", "u32", "s32", "f16", "f32", "u64", "f64", "c64"):
        yield from sort_cases("upwards", element, f"%r = {compare('LT')}", lambda x, _: ranks(x))
    for element, dimension in (("f32", 0), ("f64", -1)):
        yield from sort_cases(
            "downwards in the total order",
            element,
            f"%r = {compare('GT', kind=', TOTALORDER')}",
            lambda x, _: -ranks(x, total=True),
            dimension,
        )
    yield from sort_cases(
        "by a computed key",
        "f32",
        f"%a = stablehlo.abs %x : T\n%b = stablehlo.abs %y : T\n%r = {compare('LT', '%a', '%b')}",
        lambda x, _: abs(x),
    )
    yield from sort_cases(
        "with its arguments crossed",
        "s32",
        f"%r = {compare('LT', '%y', '%x')}",
        lambda x, _: -ranks(x),
    )
    yield from sort_cases(
        "by two keys",
        "s8",
        f"""%less = {compare("LT")}
            %same = {compare("EQ")}
            %then = stablehlo.compare GT, %p, %q : (s32[], s32[]) -> pred[]
            %r = stablehlo.select %same, %then, %less : pred[], pred[]""",
        lambda x, payload: ranks(x) * 1000 - payload,
    )
    for element in ("u16", "f64"):
        yield from sort_cases(
            "by a key, and on a tie by another",
            element,
            f"""%less = {compare("LT")}
                %same = {compare("EQ")}
                %then = stablehlo.compare GT, %p, %q : (s32[], s32[]) -> pred[]
                %both = stablehlo.and %same, %then : pred[]
                %r = stablehlo.or %less, %both : pred[]""",
            lambda x, payload: ranks(x) * 1000 - payload,
            shapes=[*SHAPES, (1, 33001, 1)],
        )
    yield from sort_cases(
        "with a branch in its comparator",
        "s32",
        f"""%less = {compare("LT")}
            %r = "stablehlo.if"(%less) ({{ stablehlo.return %less : pred[] }}, {{
              %no = stablehlo.constant dense<false> : pred[]
              stablehlo.return %no : pred[]
            }}) : (pred[]) -> pred[]""",
        lambda x, _: x,
    )
    for element, shape in LONG_ROWS.items():
        yield from sort_cases(
            "in long rows", element, f"%r = {compare('LT')}", lambda x, _: ranks(x), shapes=[shape]
        )
    yield from op_cases(
        "sort a long vector",
        "sort ({^bb0(%x: s32[], %y: s32[]):\n"
        "%r = stablehlo.compare LT, %x, %y : (s32[], s32[]) -> pred[]\n"
        "stablehlo.return %r : pred[]}) {dimension = 0 : i64}",
        np.sort,
        [numbers(RANDOM, "s32", 70001, top=10**9)],
    )


def top_k(k: int, x: Array) -> list[Array]:
    positions = np.argsort(-ranks(x, total=x.dtype.kind == "f"), kind="stable")[..., :k]
    return [np.take_along_axis(x, positions, -1), positions.astype(np.int32)]


def all_cases() -> Iterator[Case]:
    yield from sorts()
    for element, k in (("f32", 1), ("f32", 5), ("u8", 8), ("s64", 3), ("f16", 0), ("f32", 40)):
        shapes = [(3, 300), (1, k), (2, k + 1), (0, 50)]
        runs = [[keys(element, *shape)] for shape in shapes]
        runs[0][0][0] = numbers(RANDOM, element, 300, top=250)
        yield from op_cases(
            f"top {k} of {element}", f"chlo.top_k {{k = {k} : i64}}", partial(top_k, k), *runs
        )
    # Long rows, with the largest at the very end, side by side, and all tied.
    for element, k, length in (
        ("f32", 3, 70001),
        ("u16", 40, 4099),
        ("s8", 1, 4096),
        ("s32", 600, 9000),
        ("s32", 900, 66000),
        ("f64", 9000, 20000),
    ):
        x = numbers(RANDOM, element, 2, 2, length, top=100)
        x[0, 0, -1] = x[0, 1, 777 : 777 + k] = 120
        x[1, 0] = keys(element, length)
        yield from op_cases(
            f"top {k} of {length}",
            f"chlo.top_k {{k = {k} : i64}}",
            partial(top_k, k),
            [x],
            [x[:1, :, :k]],
        )
