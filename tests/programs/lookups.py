# SPDX-License-Identifier: MIT
"""Gathers, scatters, searches and running totals that are large enough for every way to run them.

Indices repeat and are often outside. Scattered floats are not whole, so the order of a sum shows.
"""

from collections.abc import Iterator
from functools import partial
from itertools import product

import numpy as np
from cases import (
    TYPES,
    Array,
    Case,
    Run,
    generator,
    ints,
    matrix,
    numbers,
    op_cases,
    region,
    type_of,
)

RANDOM = generator("lookups")
data = partial(numbers, RANDOM)
# Rows and columns of a table, and the number of indices. Narrow tables lie transposed.
TABLES = [(300, 1, 40000), (900, 3, 20000), (700, 24, 5000), (9000, 16, 900), (60, 300, 700)]
TABLES += [(900, 130, 300), (200, 21, 7000)]


def indices(element: str, size: int, *shape: int) -> Array:
    values = RANDOM.integers(-2, size + 2, shape)
    values.flat[::97] = np.iinfo(TYPES[element][0]).max if element[0] == "s" else -1
    return values.astype(TYPES[element][0])


def clamped(index: Array, size: int) -> Array:
    return np.clip(index.astype(float), 0, size - 1).astype(int)


def gather(numbers: str, sizes: list[int]) -> str:
    return (
        f"gather {{dimension_numbers = #stablehlo.gather<{numbers}>, {ints('slice_sizes', sizes)}}}"
    )


def gathers() -> Iterator[Case]:
    kinds = zip(("f32", "f16", "u8", "f64"), ("s32", "u32", "s64", "s16"), strict=True)
    for (element, index), (rows, columns, count) in product(kinds, TABLES):
        yield from op_cases(
            f"rows of {element}[{rows},{columns}] by {index}",
            gather(
                "offset_dims = [2], collapsed_slice_dims = [0], start_index_map = [0], "
                "index_vector_dim = 2",
                [1, columns],
            ),
            lambda x, i: x[clamped(i, len(x))],
            *(
                [data(element, size, columns, top=99), indices(index, size, few, count // few)]
                for size, few in ((rows, 3), (rows - 7, count // 5))
            ),
        )
    for element in ("f32", "s16"):
        yield from op_cases(
            f"columns of {element}",
            gather(
                "offset_dims = [0], collapsed_slice_dims = [1], start_index_map = [1], "
                "index_vector_dim = 1",
                [203, 1],
            ),
            lambda x, i: x[:, clamped(i, x.shape[1])],
            *(
                [data(element, 203, n, top=99), indices("s32", n, m)]
                for n, m in ((150, 700), (9, 5))
            ),
        )
    for axis in (0, 1):
        yield from op_cases(
            f"along axis {axis}",
            gather(
                f"collapsed_slice_dims = [{axis}], operand_batching_dims = [{1 - axis}], "
                f"start_indices_batching_dims = [{1 - axis}], start_index_map = [{axis}], "
                "index_vector_dim = 2",
                [1, 1],
            ),
            lambda x, i, axis=axis: np.take_along_axis(x, clamped(i, x.shape[axis]), axis),
            *(
                [data("f32", *shape, top=999), indices("s32", shape[axis], *shape)]
                for shape in ((130, 300), (9000, 5))
            ),
        )
    yield from op_cases(
        "patches",
        gather("offset_dims = [1, 2], start_index_map = [0, 1], index_vector_dim = 1", [3, 9]),
        lambda x, i: np.lib.stride_tricks.sliding_window_view(x, (3, 9))[
            clamped(i[:, 0], len(x) - 2), clamped(i[:, 1], len(x) - 8)
        ],
        *([data("f32", n, n, top=999), indices("s32", n, m, 2)] for n, m in ((140, 6000), (20, 3))),
    )


def gathers_in_stripes() -> Iterator[Case]:
    """What makes the indices, and what reads the items, runs with the gather a stripe at a time."""
    along = "collapsed_slice_dims = [1], operand_batching_dims = [0], start_index_map = [1], "
    along += "start_indices_batching_dims = [0]"
    rows = "offset_dims = [2], collapsed_slice_dims = [0], start_index_map = [0]"
    for x, index, mapping, sizes in (
        (data("f32", 301, 300), indices("s32", 299, 301, 333), along, [1, 1]),
        (data("f32", 30001, 5), indices("s32", 4, 30001, 3), along, [1, 1]),
        (data("f32", 500, 70), indices("s32", 499, 5, 777), rows, [1, 70]),
    ):
        if mapping == along:
            items = np.take_along_axis(x * x, clamped(index ^ 1, x.shape[1]), 1)
        else:
            items = (x * x)[clamped(index ^ 1, len(x))]
        table, starts, result = map(type_of, (x, index, items))
        name, _, attributes = gather(f"{mapping}, index_vector_dim = 2", sizes).partition(" ")
        program = f"""func.func @main(%x: {table}, %i: {starts}) -> ({result}, {result}) {{
          %one = stablehlo.constant dense<1> : {starts}
          %j = stablehlo.xor %i, %one : {starts}
          %squares = stablehlo.multiply %x, %x : {table}
          %items = "stablehlo.{name}"(%squares, %j) {attributes} : ({table}, {starts}) -> {result}
          %twice = stablehlo.add %items, %items : {result}
          return %items, %twice : {result}, {result}
        }}"""
        yield Case(f"stripes of {result}", program, [Run([x, index], [items, 2 * items])])


def scattered(op: str, x: Array, index: Array, updates: Array) -> Array:
    inside = (index >= 0) & (index.astype(float) < len(x))
    result = x.copy()
    if op:
        getattr(np, op).at(result, index[inside], updates[inside])
    else:
        for row, update in zip(index[inside], updates[inside], strict=True):
            result[row] = update
    return result


def add_patches(x: Array, index: Array, patches: Array) -> Array:
    result = x.copy()
    for (row, column), patch in zip(index.tolist(), patches, strict=True):
        if 0 <= row <= len(x) - 3 and 0 <= column <= len(x) - 9:
            result[row : row + 3, column : column + 9] += patch
    return result


def scatters() -> Iterator[Case]:
    kinds = [("f32", "s32", "add"), ("f16", "u32", "add"), ("s32", "s64", "maximum")]
    kinds += [("u8", "s16", "")]
    for (element, index, op), (rows, columns, count) in product(kinds, TABLES):
        body = region(element, op or "%r = stablehlo.add %x, %y : T")
        body = body if op else body.replace("return %r", "return %y")
        scale = np.dtype(TYPES[element][0]).type(0.37 if element[0] == "f" else 1)
        yield from op_cases(
            f"{op or 'overwrite'} rows of {element}[{rows},{columns}] by {index}",
            f"""scatter ({body}) {{scatter_dimension_numbers = #stablehlo.scatter<
                update_window_dims = [1], inserted_window_dims = [0],
                scatter_dims_to_operand_dims = [0], index_vector_dim = 1>}}""",
            partial(scattered, op),
            *(
                [data(element, n, columns), indices(index, n, m), data(element, m, columns) * scale]
                for n, m in ((rows, count), (rows - 7, count // 3))
            ),
        )
    yield from op_cases(
        "add to a table of bytes whose slabs are as large as a DMA can be",
        f"""scatter ({region("u8", "add")}) {{scatter_dimension_numbers = #stablehlo.scatter<
            update_window_dims = [1], inserted_window_dims = [0],
            scatter_dims_to_operand_dims = [0], index_vector_dim = 1>}}""",
        partial(scattered, "add"),
        [data("u8", 1 << 17, 40), indices("s32", 1 << 17, 33000), data("u8", 33000, 40)],
    )
    yield from op_cases(
        "add overlapping patches",
        f"""scatter ({region("f32", "add")}) {{scatter_dimension_numbers = #stablehlo.scatter<
            update_window_dims = [1, 2], scatter_dims_to_operand_dims = [0, 1],
            index_vector_dim = 1>}}""",
        add_patches,
        *(
            [data("f32", n, n), indices("s32", n, m, 2), data("f32", m, 3, 9) * np.float32(0.37)]
            for n, m in ((140, 6000), (200, 30))
        ),
    )


SEARCH = """func.func @main(%table: T[N], %queries: T[Q]) -> u32[Q] {
  %none = stablehlo.constant dense<0> : u32[Q]
  %all = stablehlo.constant dense<N> : u32[Q]
  %two = stablehlo.constant dense<2> : u32[Q]
  %zero = stablehlo.constant dense<0> : s32[]
  %w:3 = stablehlo.while(%i = %zero, %low = %none, %high = %all) : s32[], u32[Q], u32[Q]
  cond {
    %steps = stablehlo.constant dense<STEPS> : s32[]
    %go = stablehlo.compare LT, %i, %steps : (s32[], s32[]) -> pred[]
    stablehlo.return %go : pred[]
  } do {
    %gap = stablehlo.subtract %high, %low : u32[Q]
    %half = stablehlo.divide %gap, %two : u32[Q]
    %middle = stablehlo.add %low, %half : u32[Q]
    %met = "stablehlo.gather"(%table, %middle) {dimension_numbers = #stablehlo.gather<
      collapsed_slice_dims = [0], start_index_map = [0], index_vector_dim = 2>,
      slice_sizes = array<i64: 1>} : (T[N], u32[Q]) -> T[Q]
    %key = stablehlo.add %met, ADDED : T[Q]
    %left = stablehlo.compare DIRECTION, %queries, %key ORDER : (T[Q], T[Q]) -> pred[Q]
    %lower = stablehlo.select %left, %low, %middle : pred[Q], u32[Q]
    %upper = stablehlo.select %left, %middle, %high : pred[Q], u32[Q]
    %one = stablehlo.constant dense<1> : s32[]
    %next = stablehlo.add %i, %one : s32[]
    stablehlo.return %next, %lower, %upper : s32[], u32[Q], u32[Q]
  }
  return RESULT : u32[Q]
}"""


def search(element: str, length: int, steps: int, direction: str, form: str = "") -> Case:
    """The last two forms come near to a search, and must stay loops."""
    table, queries = data(element, length, top=60), data(element, 30, 130, top=125)
    table = table if form == "unsorted" else np.sort(table)
    low, high = np.zeros(queries.shape, "uint32"), np.full(queries.shape, length, "uint32")
    for _ in range(steps):
        middle = (low + high) // 2
        key = table[middle] + (queries if form == "with queries in its keys" else table[middle])
        left = queries <= key if direction == "LE" else queries < key
        low, high = np.where(left, low, middle), np.where(left, middle, high)
    program = SEARCH
    for word, text in {
        "STEPS": steps,
        "DIRECTION": direction,
        "ORDER": ", TOTALORDER" if element[0] == "f" else "",
        "ADDED": "%queries" if form == "with queries in its keys" else "%met",
        "RESULT": "%w#1" if form == "for its low end" else "%w#2",
        "T[": f"{element}[",
        "[N]": f"[{length}]",
        "<N>": f"<{length}>",
        "[Q]": "[30,130]",
    }.items():
        program = program.replace(word, str(text))
    result = low if form == "for its low end" else high
    return Case(f"search {length} of {element} {form}", program, [Run([table, queries], [result])])


def searches() -> Iterator[Case]:
    for element, length, steps in (("f32", 3000, 12), ("u32", 1, 1), ("s8", 77, 3), ("f64", 16, 5)):
        for direction in ("LT", "LE"):
            yield search(element, length, steps, direction)
    for form in ("unsorted", "with queries in its keys", "for its low end"):
        yield search("s32", 500, 9, "LE", form)


def running(op: str, axis: int, backwards: bool, x: Array, init: Array) -> Array:
    x = np.flip(x, axis) if backwards else x
    totals = getattr(np, op)(getattr(np, op).accumulate(x, axis, x.dtype), init)
    return np.flip(totals, axis) if backwards else totals


def running_totals() -> Iterator[Case]:
    kinds = [("f32", "add", 0), ("s8", "add", 0), ("u32", "multiply", 1), ("f16", "minimum", 80)]
    kinds += [("s64", "maximum", 5), ("f64", "add", 0)]
    shapes = [(1, 20001, 1), (3, 40, 300), (9000, 7, 1), (19, 1100, 2)]
    for number, ((element, op, init), shape) in enumerate(product(kinds, shapes)):
        backwards, length = number % 3 == 0, shape[1]
        edges = [0, length - 1] if backwards else [length - 1, 0]
        x = data(element, *shape, top=50) * 2 + 1
        array = type_of(x)
        program = f"""func.func @main(%a: {array}) -> {array} {{
          %init = stablehlo.constant dense<{x.dtype.type(init)}> : {element}[]
          %totals = "stablehlo.reduce_window"(%a, %init) ({region(element, op)})
            {{{ints("window_dimensions", [1, length, 1])},
              {matrix("padding", [[0, 0], edges, [0, 0]])}}} : ({array}, {element}[]) -> {array}
          return %totals : {array}
        }}"""
        result = running(op, 1, backwards, x, x.dtype.type(init))
        yield Case(f"running {op} of {array}", program, [Run([x], [result])])


def all_cases() -> Iterator[Case]:
    yield from gathers()
    yield from gathers_in_stripes()
    yield from scatters()
    yield from searches()
    yield from running_totals()
