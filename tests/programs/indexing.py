# SPDX-License-Identifier: MIT
"""gather and scatter, with seeded random dimension numbers and starts that are often outside."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import reference
from cases import (
    BEST_PAIR,
    Array,
    Case,
    generator,
    ints,
    numbers,
    on_best_pairs,
    op_cases,
    region,
    through_loop,
)

RANDOM = generator("indexing")
data = partial(numbers, RANDOM)

GATHER_FIELDS = (
    "offset_dims collapsed_slice_dims operand_batching_dims start_indices_batching_dims "
    "start_index_map index_vector_dim"
)
SCATTER_FIELDS = (
    "update_window_dims inserted_window_dims input_batching_dims scatter_indices_batching_dims "
    "scatter_dims_to_operand_dims index_vector_dim"
)


def below(limit: int) -> int:
    return int(RANDOM.integers(limit))


def some(items: list[int], count: int) -> list[int]:
    return [int(item) for item in RANDOM.permutation(items)[:count]]


@dataclass
class Layout:
    indexing: reference.Indexing
    slice_sizes: list[int]
    row_rank: int
    has_vector: bool
    index_type: str

    def numbers(self, kind: str, fields: str) -> str:
        pairs = zip(fields.split(), vars(self.indexing).values(), strict=True)
        return f"#stablehlo.{kind}<{', '.join(f'{name} = {value}' for name, value in pairs)}>"

    def operands(self, element: str, most_rows: int) -> list[Array]:
        """An operand and indices of new sizes."""
        numbers = self.indexing
        shape = [size + below(4) for size in self.slice_sizes]
        rows = [min(1 + below(4), most_rows) for _ in range(self.row_rank)]
        if self.has_vector:
            rows.insert(numbers.vector_dimension, len(numbers.start_map))
        for d, in_indices in zip(numbers.operand_batching, numbers.indices_batching, strict=True):
            shape[d] = rows[in_indices] = max(rows[in_indices], 1)
        indices = np.asarray(RANDOM.integers(-2, 7, rows)).astype(self.index_type)
        return [data(element, *shape), indices]


def random_layout(rank: int) -> Layout:
    row_rank = below(4)
    batching = sorted(some(list(range(rank)), min(below(2), row_rank, rank - 1)))
    others = [d for d in range(rank) if d not in batching]
    collapsed = sorted(some(others, below(len(others) + 1)))
    start_map = some(others, 1 + below(min(len(others), 3)))
    has_vector = len(start_map) > 1 or bool(below(2))
    vector = below(row_rank + 1) if has_vector else row_rank
    rows = [d for d in range(row_rank + has_vector) if d != vector]
    windows = len(others) - len(collapsed)
    window = sorted(some(list(range(row_rank + windows)), windows))
    sizes = [
        1 if d in batching + collapsed else 1 + below(3 if rank < 5 else 2) for d in range(rank)
    ]
    indexing = reference.Indexing(
        window, collapsed, batching, some(rows, len(batching)), start_map, vector
    )
    return Layout(indexing, sizes, row_rank, has_vector, ("int32", "int64", "uint64")[below(3)])


def gathers() -> Iterator[Case]:
    for number in range(24):
        layout = random_layout(8 if number == 0 else 1 + number % 4)
        element = ("f32", "s8", "c64", "f64")[number % 4]
        yield from op_cases(
            f"gather {number}",
            f"""gather {{dimension_numbers = {layout.numbers("gather", GATHER_FIELDS)},
                {ints("slice_sizes", layout.slice_sizes)}}}""",
            partial(reference.gather, indexing=layout.indexing, sizes=layout.slice_sizes),
            *(layout.operands(element, rows) for rows in (4, 1, 0)),
        )


def scatters() -> Iterator[Case]:
    combiners: list[tuple[str, str, reference.Combiner]] = [
        ("s32", "add", np.add),
        ("f32", "maximum", np.maximum),
        ("s16", "subtract", np.subtract),
        ("u8", "xor", np.bitwise_xor),
        ("c64", "add", np.add),
        ("s64", "multiply", np.multiply),
        ("f32", through_loop("add"), np.add),
    ]
    for number in range(28):
        layout = random_layout(8 if number == 0 else 1 + number % 4)
        element, body, combine = combiners[number % len(combiners)]
        runs = [layout.operands(element, rows) for rows in (4, 1, 0)]
        for run in runs:
            run.append(data(element, *layout.indexing.slices_shape(run[1], layout.slice_sizes)))
        yield from op_cases(
            f"scatter {number}",
            f"""scatter ({region(element, body)})
                {{scatter_dimension_numbers = {layout.numbers("scatter", SCATTER_FIELDS)}}}""",
            partial(reference.scatter, indexing=layout.indexing, combine=combine),
            *runs,
        )


def unique_rows() -> Iterator[Case]:
    layout = Layout(reference.Indexing([1], [0], [], [], [0], 1), [1, 5], 1, False, "int32")
    runs = [
        [data("s32", size, 5), (RANDOM.permutation(12)[:rows] - 1).astype("int32")]
        + [data("s32", rows, 5)]
        for size, rows in ((10, 12), (3, 7), (0, 2))
    ]
    replace = "{ ^bb0(%x: s32[], %y: s32[]): stablehlo.return %y : s32[] }"
    for name, text, combine in (
        ("overwrites", replace, lambda _, y: y),
        ("combines", region("s32", "xor"), np.bitwise_xor),
    ):
        yield from op_cases(
            f"scatter {name} unique rows",
            f"""scatter ({text}) {{unique_indices = true,
                scatter_dimension_numbers = {layout.numbers("scatter", SCATTER_FIELDS)}}}""",
            partial(reference.scatter, indexing=layout.indexing, combine=combine),
            *runs,
        )


def windows_at_the_edges() -> Iterator[Case]:
    """Windows of 3 by 130 cross tiles, overlap, and hang over each edge, alone and together."""
    layout = Layout(reference.Indexing([1, 2], [], [], [], [0, 1], 1), [3, 130], 1, True, "int64")
    starts = [(0, 0), (7, 170), (6, 100), (8, 0), (0, 171), (-1, 5), (5, -1), (2**63 - 1, 0)]
    for body in ("add", through_loop("add")):
        yield from op_cases(
            f"scatter at the edges, {len(body)}",
            f"""scatter ({region("f32", body)})
                {{scatter_dimension_numbers = {layout.numbers("scatter", SCATTER_FIELDS)}}}""",
            partial(reference.scatter, indexing=layout.indexing, combine=np.add),
            *(
                [data("f32", 10, 300), np.array(rows, "int64"), data("f32", len(rows), 3, 130)]
                for rows in (starts, *([start] for start in starts))
            ),
        )


def two_arrays() -> Iterator[Case]:
    layout = Layout(reference.Indexing([1], [0], [], [], [0], 1), [1, 5], 1, False, "int32")

    def scatter(x: Array, tags: Array, rows: Array, *updates: Array) -> list[Array]:
        def greatest(keys: Array, new: Array) -> Array:
            return reference.scatter(keys, rows, new, layout.indexing, max)

        return on_best_pairs(greatest, (x, tags), updates)

    yield from op_cases(
        "scatter into two arrays",
        f"""scatter ({BEST_PAIR})
            {{scatter_dimension_numbers = {layout.numbers("scatter", SCATTER_FIELDS)}}}""",
        scatter,
        *(
            [data("f32", m, 5), data("s32", m, 5), data("s32", n)]
            + [data("f32", n, 5), data("s32", n, 5)]
            for m, n in ((8, 20), (3, 1), (0, 2))
        ),
    )


def all_cases() -> Iterator[Case]:
    for group in (gathers, scatters, unique_rows, windows_at_the_edges, two_arrays):
        yield from group()
