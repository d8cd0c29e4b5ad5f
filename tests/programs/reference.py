# SPDX-License-Identifier: MIT
"""StableHLO's harder ops, element by element as the specification defines them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from cases import Array

Ints = Sequence[int]
Combiner = Callable[[Any, Any], Any]


def pad(x: Array, fill: Any, low: Ints, high: Ints, interior: Ints) -> Array:
    dims = list(zip(x.shape, low, high, interior, strict=True))
    result = np.full([max(lo + n + max(n - 1, 0) * gap + hi, 0) for n, lo, hi, gap in dims], fill)
    result = result.astype(x.dtype)
    for index in np.ndindex(x.shape):
        place = [lo + i * (gap + 1) for i, (_, lo, _, gap) in zip(index, dims, strict=True)]
        if inside(place, result.shape):
            result[tuple(place)] = x[index]
    return result


def inside(index: Ints, shape: Ints) -> bool:
    return all(0 <= i < size for i, size in zip(index, shape, strict=True))


def clamped_slices(shape: Ints, starts: Sequence[Any], sizes: Ints) -> tuple[slice, ...]:
    dims = zip(shape, starts, sizes, strict=True)
    firsts = [(max(min(int(start), n - size), 0), size) for n, start, size in dims]
    return tuple(slice(first, first + size) for first, size in firsts)


@dataclass
class Sliding:
    """A window and how it moves, with an entry for each dimension."""

    sizes: Ints
    strides: Ints
    padding: Sequence[Ints]
    base_dilations: Ints
    dilations: Ints

    def padded(self, x: Array, fill: Any) -> Array:
        low, high = ([pair[side] for pair in self.padding] for side in (0, 1))
        return pad(x, fill, low, high, [gap - 1 for gap in self.base_dilations])

    def places(self, padded: Array) -> list[int]:
        dims = zip(padded.shape, self.sizes, self.strides, self.dilations, strict=True)
        return [max((n - (size - 1) * gap - 1) // step + 1, 0) for n, size, step, gap in dims]

    def windows(self, padded: Array) -> Iterator[tuple[tuple[int, ...], Array]]:
        for place in np.ndindex(*self.places(padded)):
            dims = zip(place, self.sizes, self.strides, self.dilations, strict=True)
            cuts = [slice(i * step, i * step + (n - 1) * gap + 1, gap) for i, n, step, gap in dims]
            yield place, padded[tuple(cuts)]


def reduce_window(x: Array, init: Array, sliding: Sliding, combine: Combiner) -> Array:
    padded = sliding.padded(x, init)
    result = np.empty(sliding.places(padded), x.dtype)
    for place, window in sliding.windows(padded):
        total = init
        for element in window.flat:
            total = combine(total, element)
        result[place] = total
    return result


def select_greatest_and_add(x: Array, source: Array, init: Array, sliding: Sliding) -> Array:
    positions = sliding.padded(np.arange(x.size).reshape(x.shape), -1)
    result = np.full(x.size, init)
    for place, window in sliding.windows(positions):
        present = window[window >= 0]
        if present.size:
            result[present[np.argmax(x.flat[present])]] += source[place]
    return result.reshape(x.shape)


def convolution(x: Array, kernel: Array, sliding: Sliding, groups: tuple[int, int]) -> Array:
    """On [batch, feature, space...] and [output, feature, space...], by (feature, batch) groups."""
    parts = []
    count = groups[0] * groups[1]
    inputs = np.split(x, count, axis=1 if groups[0] > 1 else 0)
    for part, weights in zip(inputs, np.split(kernel, count), strict=True):
        whole = Sliding(
            [1, part.shape[1], *sliding.sizes],
            [1, 1, *sliding.strides],
            [(0, 0), (0, 0), *sliding.padding],
            [1, 1, *sliding.base_dilations],
            [1, 1, *sliding.dilations],
        )
        padded = whole.padded(part, 0)
        result = np.empty([len(part), len(weights), *whole.places(padded)[2:]], x.dtype)
        for place, window in whole.windows(padded):
            result[(place[0], slice(None), *place[2:])] = np.tensordot(
                weights, window[0], weights.ndim - 1
            )
        parts.append(result)
    return np.concatenate(parts, axis=1)


@dataclass
class Indexing:
    """The dimension numbers of a gather or a scatter."""

    window: Ints
    collapsed: Ints
    operand_batching: Ints
    indices_batching: Ints
    start_map: Ints
    vector_dimension: int

    def start_and_offset(self, indices: Array, index: Ints) -> tuple[list[int], list[int]]:
        """For an element of the slices: the start that the indices give, and what adds to it."""
        rank = len(self.window) + len(self.collapsed) + len(self.operand_batching)
        row: list[Any] = [i for d, i in enumerate(index) if d not in self.window]
        if self.vector_dimension < indices.ndim:
            row.insert(self.vector_dimension, slice(None))
        start, offset = [0] * rank, [0] * rank
        for d, value in zip(self.start_map, np.atleast_1d(indices[tuple(row)]), strict=True):
            start[d] = int(value)
        for d, in_indices in zip(self.operand_batching, self.indices_batching, strict=True):
            offset[d] = row[in_indices]
        kept = [d for d in range(rank) if d not in (*self.collapsed, *self.operand_batching)]
        for d, in_slices in zip(kept, self.window, strict=True):
            offset[d] = index[in_slices]
        return start, offset

    def slices_shape(self, indices: Array, sizes: Ints) -> list[int]:
        rows = [n for d, n in enumerate(indices.shape) if d != self.vector_dimension]
        dropped = (*self.collapsed, *self.operand_batching)
        windows = [n for d, n in enumerate(sizes) if d not in dropped]
        return [(windows if d in self.window else rows).pop(0) for d in range(len(rows + windows))]


def gather(x: Array, indices: Array, indexing: Indexing, sizes: Ints) -> Array:
    result = np.empty(indexing.slices_shape(indices, sizes), x.dtype)
    for index in np.ndindex(result.shape):
        start, offset = indexing.start_and_offset(indices, index)
        cuts = clamped_slices(x.shape, start, sizes)
        result[index] = x[tuple(cut.start + i for cut, i in zip(cuts, offset, strict=True))]
    return result


def scatter(
    x: Array, indices: Array, updates: Array, indexing: Indexing, combine: Combiner
) -> Array:
    """Unlike the specification, XLA drops the whole of a window that is partly outside."""
    result = x.copy()

    def place(index: Ints) -> tuple[int, ...]:
        return tuple(map(sum, zip(*indexing.start_and_offset(indices, index), strict=True)))

    for index in np.ndindex(updates.shape):
        first = [0 if d in indexing.window else i for d, i in enumerate(index)]
        last = [updates.shape[d] - 1 if d in indexing.window else i for d, i in enumerate(index)]
        if inside(place(first), x.shape) and inside(place(last), x.shape):
            result[place(index)] = combine(result[place(index)], updates[index])
    return result
