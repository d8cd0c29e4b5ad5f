# SPDX-License-Identifier: MIT
"""reduce_window, select_and_scatter and convolution, with seeded random windows."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import reference
from cases import (
    BEST_PAIR,
    Array,
    Case,
    Run,
    generator,
    ints,
    matrix,
    numbers,
    on_best_pairs,
    op_cases,
    region,
    through_loop,
    type_of,
)
from reference import Sliding

RANDOM = generator("windows")
data = partial(numbers, RANDOM)


def between(low: int, high: int, count: int) -> list[int]:
    return [int(value) for value in RANDOM.integers(low, high + 1, count)]


def random_sliding(rank: int, dilates: bool = True) -> Sliding:
    most = 3 if rank < 4 else 2
    padding = [between(-1 if rank < 4 else 0, most - 1, 2) for _ in range(rank)]
    dilations = [between(1, 2 if dilates and rank < 4 else 1, rank) for _ in range(2)]
    return Sliding(between(1, most, rank), between(1, most, rank), padding, *dilations)


def shapes(rank: int) -> list[list[int]]:
    """One in which every window fits, and one in which it may well not."""
    return [between(7, 10, rank), between(2, 4, rank)] if rank < 4 else [[2] * rank, [2, 1] * 4]


def window_attributes(sliding: Sliding) -> str:
    return f"""{ints("window_dimensions", sliding.sizes)}, {matrix("padding", sliding.padding)},
        {ints("window_strides", sliding.strides)}"""


def reduce_window(element: str, body: str, sliding: Sliding) -> str:
    return f"""reduce_window ({region(element, body)}) {{{window_attributes(sliding)},
        {ints("base_dilations", sliding.base_dilations)},
        {ints("window_dilations", sliding.dilations)}}}"""


def pools() -> Iterator[Case]:
    combiners: list[tuple[str, reference.Combiner]] = [
        ("add", np.add),
        ("maximum", np.maximum),
        (through_loop("add"), np.add),
    ]
    for number in range(13):
        rank = 8 if number == 0 else 1 + number % 2
        sliding = random_sliding(rank)
        body, combine = combiners[number % 3]
        yield from op_cases(
            f"reduce_window {number}",
            reduce_window("f32", body, sliding),
            partial(reference.reduce_window, sliding=sliding, combine=combine),
            *([data("f32", *shape), np.array(0, "float32")] for shape in shapes(rank)),
        )


def spread_pools() -> Iterator[Case]:
    """As a strided pooling's gradient has: large enough for phases, and spread out either way."""
    for number in range(10):
        steps, edges = between(1, 3, 2), [between(-2, 3, 2) for _ in range(2)]
        strides = [between(1, 2, 1)[0] if step == 1 else 1 for step in steps]
        sliding = Sliding(between(1, 4, 2), strides, edges, steps, [1, 1])
        x = data("f32", *(72 * stride // step for stride, step in zip(strides, steps, strict=True)))
        body, combine = (("add", np.add), ("maximum", max))[number // 2 % 2]
        result = reference.reduce_window(x, np.float32(0), sliding, combine)
        operand, pad = x, "%spread = stablehlo.add %a, %a : X"
        if number % 2:
            operand = sliding.padded(x, 0)
            low, high = (list(side) for side in zip(*edges, strict=True))
            pad = f"""%spread = stablehlo.pad %a, %zero, low = {low}, high = {high},
                interior = {[step - 1 for step in steps]} : (X, f32[]) -> {type_of(operand)}"""
            sliding = Sliding(sliding.sizes, strides, [(0, 0)] * 2, [1, 1], [1, 1])
        attributes = reduce_window("f32", body, sliding).removeprefix("reduce_window")
        program = f"""func.func @main(%a: X) -> {type_of(result)} {{
          %zero = stablehlo.constant dense<0.0> : f32[]
          {pad}
          %pooled = "stablehlo.reduce_window"(%spread, %zero) {attributes}
            : ({type_of(operand)}, f32[]) -> {type_of(result)}
          return %pooled : {type_of(result)}
        }}""".replace("X", type_of(x))
        yield Case(f"spread pool {number}", program, [Run([x], [result * (2 - number % 2)])])


def large_pads() -> Iterator[Case]:
    """Only the borders are filled."""
    for edges in ([(1, 2), (0, 0), (3, 1)], [(0, 0), (2, 0), (0, 5)]):
        low, high = zip(*edges, strict=True)
        yield from op_cases(
            f"pad by {edges}",
            f"""pad {{{ints("edge_padding_low", low)}, {ints("edge_padding_high", high)},
                {ints("interior_padding", [0, 0, 0])}}}""",
            lambda x, fill, edges=edges: np.pad(x, edges, constant_values=fill),
            [data("s32", 9, 60, 130), np.array(77, "int32")],
        )


def running_totals() -> Iterator[Case]:
    """The last reducer keeps its right operand unless that is 0, so order matters to it."""
    latest = """%zero = stablehlo.constant dense<0> : T
        %empty = stablehlo.compare EQ, %y, %zero : (T, T) -> pred[]
        %r = stablehlo.select %empty, %x, %y : pred[], T"""
    for name, body, combine in (
        ("sum", "add", np.add),
        ("maximum", "maximum", np.maximum),
        ("latest", latest, lambda x, y: y or x),
    ):
        for edges in ((69, 0), (0, 69)):
            sliding = Sliding([1, 70], [1, 1], [(0, 0), edges], [1, 1], [1, 1])
            yield from op_cases(
                f"running {name} padded by {edges}",
                reduce_window("s32", body, sliding),
                partial(reference.reduce_window, sliding=sliding, combine=combine),
                *([data("s32", 2, n, top=3), np.array(0, "int32")] for n in (68, 64, 37, 1, 0)),
            )


def best_in_windows(sliding: Sliding, x: Array, tags: Array, *inits: Array) -> list[Array]:
    greatest = partial(reference.reduce_window, sliding=sliding, combine=max)
    return on_best_pairs(greatest, (x, tags), inits)


def two_arrays() -> Iterator[Case]:
    inits = [np.array(-1, "float32"), np.array(0, "int32")]
    for size, stride in ((3, 2), (50, 1)):
        sliding = Sliding([size], [stride], [(size - 1, 0)], [1], [1])
        yield from op_cases(
            f"reduce_window of two arrays by {size}",
            f"reduce_window ({BEST_PAIR}) {{{window_attributes(sliding)}}}",
            partial(best_in_windows, sliding),
            *([data("f32", n), data("s32", n), *inits] for n in (48, 5, 0)),
        )


def unpools() -> Iterator[Case]:
    greater = region("f32", "%r = stablehlo.compare GE, %x, %y : (T, T) -> pred[]", "pred[]")
    for number in range(8):
        rank = 8 if number == 0 else 1 + number % 3
        sliding = random_sliding(rank, dilates=False)
        operands = [data("f32", *shape) for shape in shapes(rank)]
        yield from op_cases(
            f"select_and_scatter {number}",
            f"""select_and_scatter ({greater}, {region("f32", "add")})
                {{{window_attributes(sliding)}}}""",
            partial(reference.select_greatest_and_add, sliding=sliding),
            *(
                [x, data("f32", *sliding.places(sliding.padded(x, 0))), np.array(1, "float32")]
                for x in operands
            ),
        )


def transposed_sliding(rank: int) -> Sliding:
    """As the gradient of a strided convolution has, and mostly split into phases."""
    padding = [between(-3, 6, 2) for _ in range(rank)]
    return Sliding(between(1, 6, rank), [1] * rank, padding, between(1, 4, rank), [1] * rank)


def random_convolution(number: int, is_transposed: bool = False) -> Iterator[Case]:
    rank = 1 + number % 2 if is_transposed else 6 if number == 0 else number % 4
    sliding = transposed_sliding(rank) if is_transposed else random_sliding(rank)
    outputs = 1 if is_transposed and number % 4 < 2 else None
    groups = ((1, 1), (2, 1), (1, 3))[number % 3]
    element = ("f32", "f32", "s32", "f64", "c64")[number % 5]
    flips = [d + 2 for d, flip in enumerate(between(0, 1, rank)) if flip]
    orders = [RANDOM.permutation(rank + 2) for _ in range(3)]
    labels = [
        f"[{', '.join([*letters, *map(str, range(rank))][d] for d in order)}]"
        for letters, order in zip(("bf", "oi", "bf"), orders, strict=True)
    ]

    def convolve(x: Array, kernel: Array) -> Array:
        x, kernel = x.transpose(np.argsort(orders[0])), kernel.transpose(np.argsort(orders[1]))
        return reference.convolution(x, np.flip(kernel, flips), sliding, groups).transpose(
            orders[2]
        )

    def operands(batch: int, features: int, space: list[int]) -> list[Array]:
        x = data(element, batch * groups[1], features * groups[0], *space[:rank])
        count = (outputs or features + 1) * groups[0] * groups[1]
        kernel = data(element, count, features, *sliding.sizes)
        return [x.transpose(orders[0]), kernel.transpose(orders[1])]

    reversal = ", ".join(str(d + 2 in flips).lower() for d in range(rank))
    spatial = f""", {ints("window_strides", sliding.strides)}, {matrix("padding", sliding.padding)},
        {ints("lhs_dilation", sliding.base_dilations)}, {ints("rhs_dilation", sliding.dilations)},
        window_reversal = array<i1: {reversal}>"""
    large, small = shapes(rank)
    if rank == 3:
        large = [5, 6, 7]
    yield from op_cases(
        f"convolution {number}",
        f"""convolution {{dimension_numbers = #stablehlo.conv<{labels[0]}x{labels[1]}->{labels[2]}>,
            feature_group_count = {groups[0]} : i64, batch_group_count = {groups[1]} : i64
            {spatial if rank else ""}}}""",
        convolve,
        operands(2, 3, large),
        operands(1, 1, small),
        operands(0, 2, large),
    )


def all_cases() -> Iterator[Case]:
    for group in (pools, spread_pools, large_pads, running_totals, two_arrays, unpools):
        yield from group()
    for number in range(16):
        yield from random_convolution(number)
    for number in range(16, 34):
        yield from random_convolution(number, is_transposed=True)
