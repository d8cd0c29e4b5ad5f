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


# The product is needed after its epilogue too, and so is a value from the middle of that.
EPILOGUE = """func.func @main(%a: T[BATCH,ROWS,DEPTH], %b: T[BATCH,DEPTH,COLUMNS],
    %bias: T[COLUMNS], %turned: T[BATCH,COLUMNS,ROWS]) -> (T[SHAPE], pred[SHAPE], T[SHAPE]) {
  %c = stablehlo.dot_general %a, %b, batching_dims = [0] x [0], contracting_dims = [2] x [1]
      : (T[BATCH,ROWS,DEPTH], T[BATCH,DEPTH,COLUMNS]) -> T[SHAPE]
  %biases = stablehlo.broadcast_in_dim %bias, dims = [2] : (T[COLUMNS]) -> T[SHAPE]
  %sum = stablehlo.add %c, %biases : T[SHAPE]
  %row = stablehlo.iota dim = 1 : T[SHAPE]
  %more = stablehlo.compare GT, %sum, %row : (T[SHAPE], T[SHAPE]) -> pred[SHAPE]
  %other = stablehlo.transpose %turned, dims = [0, 2, 1] : (T[BATCH,COLUMNS,ROWS]) -> T[SHAPE]
  %r = stablehlo.select %more, %sum, %other : pred[SHAPE], T[SHAPE]
  return %r, %more, %c : T[SHAPE], pred[SHAPE], T[SHAPE]
}"""


def epilogue_cases() -> Iterator[Case]:
    sizes = [(1, 700, 20, 530), (1, 3, 90, 2100), (3, 130, 400, 70), (300, 5, 4, 6), (1, 9, 0, 9)]
    for (batch, rows, depth, columns), element in product(sizes, ("f32", "f16", "s32")):
        a, b = data(element, batch, rows, depth, top=2), data(element, batch, depth, columns, top=2)
        bias, turned = data(element, columns), data(element, batch, columns, rows)
        c = (a.astype("f8") @ b.astype("f8")).astype(a.dtype)
        more = c + bias > np.arange(rows)[:, None]
        run = Run([a, b, bias, turned], [np.where(more, c + bias, turned.swapaxes(1, 2)), more, c])
        words = {"BATCH": batch, "ROWS": rows, "DEPTH": depth, "COLUMNS": columns}
        program = filled(EPILOGUE, **words, SHAPE=c.shape, T=element)
        yield Case(f"epilogue of {type_of(a)} by {type_of(b)}", program, [run])


# Each turn's two arrays are made by one kernel, each from both, and end up in each other's place.
SIBLINGS = """func.func @main(%x: s32[SHAPE], %y: s32[SHAPE]) -> (s32[SHAPE], s32[SHAPE]) {
  %zero = stablehlo.constant dense<0> : s32[]
  %w:3 = stablehlo.while(%i = %zero, %a = %x, %b = %y) : s32[], s32[SHAPE], s32[SHAPE]
  cond {
    %three = stablehlo.constant dense<3> : s32[]
    %more = stablehlo.compare LT, %i, %three : (s32[], s32[]) -> pred[]
    stablehlo.return %more : pred[]
  } do {
    %one = stablehlo.constant dense<1> : s32[]
    %j = stablehlo.add %i, %one : s32[]
    %product = stablehlo.multiply %a, %b : s32[SHAPE]
    %quotient = stablehlo.divide %product, %b : s32[SHAPE]
    %first = stablehlo.add %quotient, %product : s32[SHAPE]
    %second = stablehlo.add %a, %b : s32[SHAPE]
    stablehlo.return %j, %second, %first : s32[], s32[SHAPE], s32[SHAPE]
  }
  return %w#1, %w#2 : s32[SHAPE], s32[SHAPE]
}"""

# The difference is read on both sides of a reduction, and the iota is too.
CENTRED = """func.func @main(%x: s32[SHAPE]) -> s32[SHAPE] {
  %zero = stablehlo.constant dense<0> : s32[]
  %place = stablehlo.iota dim = COUNTED : s32[SHAPE]
  %sum = stablehlo.reduce(%x init: %zero) applies stablehlo.add across dimensions = [AXES]
      : (s32[SHAPE], s32[]) -> s32[KEPT]
  %sums = stablehlo.broadcast_in_dim %sum, dims = [OTHERS] : (s32[KEPT]) -> s32[SHAPE]
  %off = stablehlo.subtract %x, %sums : s32[SHAPE]
  %mixed = stablehlo.xor %off, %place : s32[SHAPE]
  %top = stablehlo.reduce(%mixed init: %zero) applies stablehlo.minimum across dimensions = [AXES]
      : (s32[SHAPE], s32[]) -> s32[KEPT]
  %tops = stablehlo.broadcast_in_dim %top, dims = [OTHERS] : (s32[KEPT]) -> s32[SHAPE]
  %moved = stablehlo.add %tops, %place : s32[SHAPE]
  %r = stablehlo.multiply %off, %moved : s32[SHAPE]
  return %r : s32[SHAPE]
}"""


def layout_cases() -> Iterator[Case]:
    """Arrays whose last dimension is short have another across their tiles."""
    for shape in (70,), (50, 300), (9000, 5):
        x, y = a, b = data("s32", *shape) + 1, data("s32", *shape) + 1
        for _ in range(3):
            a, b = a + b, a + a * b
        yield Case(f"siblings of {shape}", filled(SIBLINGS, SHAPE=shape), [Run([x, y], [a, b])])

    shapes = [((20001, 7), (1,)), ((9000, 20), (0,)), ((9, 130, 12, 11), (0, 2, 3))]
    shapes += [((3, 2500, 20), (2,)), ((600, 300), (1,)), ((20, 30, 14, 64), (0, 1, 2))]
    for (shape, axes), counted in product(shapes, (0, 1)):
        x, others = data("s32", *shape), tuple(d for d in range(len(shape)) if d not in axes)
        off, place = x - x.sum(axes, np.int32, keepdims=True), np.indices(shape, np.int32)[counted]
        result = off * ((off ^ place).min(axes, keepdims=True, initial=0) + place)
        words = {"AXES": axes, "OTHERS": others, "KEPT": tuple(shape[d] for d in others)}
        program = filled(CENTRED, **words, SHAPE=shape, COUNTED=counted)
        yield Case(f"centred {shape} on {axes}, counting {counted}", program, [Run([x], [result])])


# Sums over all the rows come between the two passes over each row, and one is needed after them.
TOTALS = """func.func @main(%x: T[SHAPE]) -> (T[], T[LAST], T[SHAPE], T[SHAPE]) {
  %five = stablehlo.constant dense<FIVE> : T[]
  %top = stablehlo.reduce(%x init: %five) applies stablehlo.maximum across dimensions = [2]
      : (T[SHAPE], T[]) -> T[ROWS]
  %tops = stablehlo.broadcast_in_dim %top, dims = [0, 1] : (T[ROWS]) -> T[SHAPE]
  %below = stablehlo.subtract %tops, %x : T[SHAPE]
  %all = stablehlo.reduce(%below init: %five) applies stablehlo.add across dimensions = [0, 1, 2]
      : (T[SHAPE], T[]) -> T[]
  %square = stablehlo.multiply %below, %below : T[SHAPE]
  %down = stablehlo.reduce(%square init: %five) applies stablehlo.add across dimensions = [0, 1]
      : (T[SHAPE], T[]) -> T[LAST]
  %most = stablehlo.reduce(%square init: %five) applies stablehlo.maximum across dimensions = [0, 1]
      : (T[SHAPE], T[]) -> T[LAST]
  %early = stablehlo.add %square, %x : T[SHAPE]
  %both = stablehlo.add %down, %most : T[LAST]
  %spread = stablehlo.broadcast_in_dim %both, dims = [2] : (T[LAST]) -> T[SHAPE]
  %late = stablehlo.add %spread, %below : T[SHAPE]
  return %all, %down, %early, %late : T[], T[LAST], T[SHAPE], T[SHAPE]
}"""


def total_cases() -> Iterator[Case]:
    for shape, element in product([(3, 101, 400), (1, 9000, 9), (5, 2, 9000)], ("f32", "s32")):
        x = data(element, *shape)
        below = x.max(2, keepdims=True, initial=5) - x
        square = below * below
        total, down = np.asarray(below.sum() + 5, x.dtype), square.sum((0, 1), x.dtype) + 5
        results = [total, down, square + x, below + down + square.max((0, 1), initial=5)]
        words = {"SHAPE": shape, "ROWS": shape[:2], "LAST": shape[2], "FIVE": x.dtype.type(5)}
        program = filled(TOTALS, **words, T=element)
        yield Case(f"totals of {type_of(x)}", program, [Run([x], results)])


def long_case(shape: tuple[int, ...], inputs: int, length: int, reach: int) -> Case:
    """Each op takes a new constant or a value from up to `reach` back, and some are results."""
    kind = f"u32[{','.join(map(str, shape))}]"
    values = [data("u32", *shape, top=1 << 30) for _ in range(inputs)]
    lines, ops = [], {"add": np.add, "xor": np.bitwise_xor, "subtract": np.subtract}
    for i in range(inputs, inputs + length):
        name, other = RANDOM.choice(list(ops)), max(0, i - 1 - int(RANDOM.integers(reach)))
        operand, value = f"%v{other}", values[other]
        if i % 3 == 0:
            operand, value = f"%c{i}", np.uint32(RANDOM.integers(1 << 32))
            lines.append(f"{operand} = stablehlo.constant dense<{value}> : {kind}")
        lines.append(f"%v{i} = stablehlo.{name} %v{i - 1}, {operand} : {kind}")
        values.append(ops[name](values[-1], value))
    kept = range(len(values) - 1, inputs, -7)
    kinds = ", ".join([kind] * len(kept))
    arguments = ", ".join(f"%v{i}: {kind}" for i in range(inputs))
    lines.append(f"return {', '.join(f'%v{i}' for i in kept)} : {kinds}")
    program = f"func.func @main({arguments}) -> ({kinds}) {{\n" + "\n".join(lines) + "\n}"
    run = Run(values[:inputs], [values[i] for i in kept])
    return Case(f"{length} ops on {inputs} of {kind}", program, [run])


def all_cases() -> Iterator[Case]:
    yield from argmax_cases()
    yield from epilogue_cases()
    yield from layout_cases()
    yield from total_cases()
    for shape in (100,), (3, 9, 130), (40, 600):
        yield long_case(shape, 2, 400, 3)
        yield long_case(shape, 60, 250, 150)
