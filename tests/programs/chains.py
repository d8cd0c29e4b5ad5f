# SPDX-License-Identifier: MIT
"""Fused elementwise ops and reductions, in the shapes and lengths that take a path of their own."""

from collections.abc import Iterator
from functools import partial
from itertools import product

import numpy as np
from cases import TYPES, Array, Case, Run, generator, numbers, type_of

RANDOM = generator("chains")
data = partial(numbers, RANDOM)

# As JAX writes it.
ARGMAX = """func.func @main(%x: ARRAY, %first: T[]) -> (T[KEPT], s32[KEPT]) {
  %iota = stablehlo.iota dim = AXIS : s32[DIMS]
  %none = stablehlo.constant dense<-7> : s32[]
  %r:2 = "stablehlo.reduce"(%x, %iota, %first, %none) ({
  ^bb0(%a: T[], %i: s32[], %b: T[], %j: s32[]):
    %beats = stablehlo.compare BEATS, %a, %b : (T[], T[]) -> pred[]
    %nan = stablehlo.compare NE, %a, %a : (T[], T[]) -> pred[]
    %wins = stablehlo.or %beats, %nan : pred[]
    %same = stablehlo.compare EQ, %a, %b : (T[], T[]) -> pred[]
    %sooner = stablehlo.compare SOONER, %i, %j : (s32[], s32[]) -> pred[]
    %tie = stablehlo.and %same, %sooner : pred[]
    %stays = stablehlo.or %wins, %tie : pred[]
    %value = stablehlo.select %wins, %a, %b : pred[], T[]
    %index = stablehlo.select %stays, %i, %j : pred[], s32[]
    stablehlo.return %value, %index : T[], s32[]
  }) {dimensions = array<i64: AXIS>} : (ARRAY, s32[DIMS], T[], s32[]) -> (T[KEPT], s32[KEPT])
  return %r#0, %r#1 : T[KEPT], s32[KEPT]
}"""


def filled(program: str, **words: object) -> str:
    for word, value in words.items():
        text = ",".join(map(str, value)) if isinstance(value, tuple) else str(value)
        program = program.replace("T[", text + "[") if word == "T" else program.replace(word, text)
    return program


def argmax_in_order(x: Array, first: Array, axis: int, beats: str, sooner: str) -> list[Array]:
    rows = np.moveaxis(x, axis, 0)
    value, index = np.full(rows.shape[1:], first), np.full(rows.shape[1:], -7, np.int32)
    for j, row in enumerate(rows):
        wins = (value > row if beats == "GT" else value < row) | (value != value)
        index = np.where(wins | ((value == row) & (sooner == "LT")), index, np.int32(j))
        value = np.where(wins, value, row)
    return [value, index]


def argmax_cases() -> Iterator[Case]:
    """With a SOONER of GT the last of a tie wins, which is folded as any other region is."""
    shapes = [((300,), 0), ((70, 1100), 1), ((90, 7), 1), ((5, 33, 140), 1), ((4, 0), 1)]
    forms = [("f32", "GT", "LT"), ("f16", "LT", "LT"), ("s8", "GT", "LT"), ("f32", "GT", "GT")]
    for (shape, axis), (element, beats, sooner) in product(shapes, forms):
        x, runs = data(element, *shape, top=99), []
        odd = x.copy()
        if element != "s8":
            odd = RANDOM.choice(np.array([0.0, -0.0, -np.inf if beats == "GT" else np.inf]), shape)
            odd = np.where(RANDOM.random(shape) * shape[axis] < 0.7, np.nan, odd).astype(x.dtype)
        for array, start in product((x, odd), (0, 97)):
            first = np.array(start, TYPES[element][0])
            runs.append(Run([array, first], argmax_in_order(array, first, axis, beats, sooner)))
        kept = shape[:axis] + shape[axis + 1 :]
        words = {"ARRAY": type_of(x), "BEATS": beats, "SOONER": sooner, "AXIS": axis}
        program = filled(ARGMAX, **words, DIMS=shape, KEPT=kept, T=element)
        yield Case(f"argmax of {type_of(x)} by {beats} and {sooner}", program, runs)


def all_cases() -> Iterator[Case]:
    yield from argmax_cases()
