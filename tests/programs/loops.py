# SPDX-License-Identifier: MIT
"""Seeded random nests of loops and branches that read and update arrays, old versions included.

They hold what the compiler rewrites for speed: updates that could be made in place, slices of
computed arrays, arrays of a few elements, and work that needs no earlier turn. All is in s32, which
wraps, so every result is exact. LOOP_SEEDS=FIRST:LAST chooses other programs.
"""

import os
import random
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from cases import Array, Case, Run, generator, ints, numbers, region

Shape = tuple[int, ...]
Values = dict[str, Any]
Step = Callable[[Values], None]

ROWS = 40
GRID = (ROWS, 90)
SHAPES: list[Shape] = [
    GRID,
    *[(ROWS, 6)] * 2,
    (ROWS,),
    (ROWS, 2, 3),
    (6,),
    (2, 3),
    (3, 3),
    (2,),
    (),
]
BINARY = {"add": np.add, "subtract": np.subtract, "multiply": np.multiply, "xor": np.bitwise_xor}
COMPARISONS = {"LT": np.less, "GE": np.greater_equal, "GT": np.greater, "NE": np.not_equal}


@dataclass(frozen=True)
class Value:
    name: str
    shape: Shape
    element: str = "s32"

    @property
    def type(self) -> str:
        return f"{self.element}[{','.join(map(str, self.shape))}]"


def names(values: Sequence[Value]) -> str:
    return ", ".join(value.name for value in values)


def types(values: Sequence[Value]) -> str:
    return ", ".join(value.type for value in values)


def declared(values: Sequence[Value]) -> str:
    return ", ".join(f"{value.name}: {value.type}" for value in values)


def clamped(array: Array, starts: Sequence[Array], sizes: Shape) -> tuple[slice, ...]:
    firsts = [
        max(0, min(int(s), n - k)) for s, n, k in zip(starts, array.shape, sizes, strict=True)
    ]
    return tuple(slice(first, first + size) for first, size in zip(firsts, sizes, strict=True))


class Writer:
    """Writes a region's text, together with the steps that evaluate it.

    A tidy program indexes by its outer counter alone, so its turns tend to keep to their own rows.
    """

    def __init__(self, chance: random.Random, outer: "Writer | None" = None) -> None:
        self.chance = chance
        self.is_tidy: bool = outer.is_tidy if outer else chance.random() < 0.3
        self.lines: list[str] = []
        self.steps: list[Step] = []
        self.numbers: Iterator[int] = outer.numbers if outer else iter(range(10**6))
        self.visible: list[Value] = list(outer.visible) if outer else []
        self.counters: list[Value] = list(outer.counters) if outer else []

    def value(self, shape: Shape, element: str = "s32") -> Value:
        return Value(f"%v{next(self.numbers)}", shape, element)

    def op(
        self,
        text: str,
        operands: Sequence[Value],
        shape: Shape,
        function: Callable[..., Any],
        element: str = "s32",
    ) -> Value:
        result = self.value(shape, element)
        name, _, rest = text.partition(" ")
        self.lines.append(
            f'{result.name} = "stablehlo.{name}"({names(operands)}) {rest}'
            f" : ({types(operands)}) -> {result.type}"
        )
        dtype = np.int32 if element == "s32" else np.bool_

        def step(values: Values) -> None:
            values[result.name] = np.asarray(function(*(values[x.name] for x in operands)), dtype)

        self.steps.append(step)
        return result

    def finish(self, results: Sequence[Value]) -> tuple[str, Callable[[Values], list[Array]]]:
        def run(values: Values) -> list[Array]:
            for step in self.steps:
                step(values)
            return [values[result.name] for result in results]

        ending = f"stablehlo.return {names(results)} : {types(results)}"
        return "\n".join([*self.lines, ending]), run

    def constant(self, number: int, shape: Shape = ()) -> Value:
        text = f"constant {{value = dense<{number}> : {Value('', shape).type}}}"
        return self.op(text, [], shape, lambda: np.full(shape, number))

    def binary(self, name: str, x: Value, y: Value) -> Value:
        return self.op(name, [x, y], x.shape, {**BINARY, "remainder": np.fmod}[name])

    def compare(self, direction: str, x: Value, y: Value) -> Value:
        text = f"compare {{comparison_direction = #stablehlo<comparison_direction {direction}>}}"
        return self.op(text, [x, y], x.shape, COMPARISONS[direction], "pred")

    def reshape(self, x: Value, shape: Shape) -> Value:
        return self.op("reshape", [x], shape, lambda x: x.reshape(shape))

    def broadcast(self, x: Value, shape: Shape, first: int) -> Value:
        dims = range(first, first + len(x.shape))
        ones = x.shape + (1,) * (len(shape) - dims.stop)
        text = f"broadcast_in_dim {{{ints('broadcast_dimensions', dims)}}}"
        return self.op(
            text, [x], shape, lambda x: np.broadcast_to(x.reshape(ones), shape), x.element
        )

    def slice(self, x: Value, starts: Sequence[Value], sizes: Shape) -> Value:
        text = f"dynamic_slice {{{ints('slice_sizes', sizes)}}}"
        return self.op(text, [x, *starts], sizes, lambda x, *at: x[clamped(x, at, sizes)])

    def update(self, x: Value, part: Value, starts: Sequence[Value]) -> Value:
        def updated(x: Array, part: Array, *at: Array) -> Array:
            x = x.copy()
            x[clamped(x, at, part.shape)] = part
            return x

        return self.op("dynamic_update_slice", [x, part, *starts], x.shape, updated)

    def scatter(self, x: Value, indices: Value, rows: Value, adds: bool) -> Value:
        """`indices` has a last dimension of size 1."""

        def scattered(x: Array, indices: Array, rows: Array) -> Array:
            x = x.copy()
            for i, row in zip(indices.flat, rows.reshape(-1, *x.shape[1:]), strict=True):
                if 0 <= i < len(x):
                    x[i] = x[i] + row if adds else row
            return x

        rank = len(indices.shape) - 1
        body = "add" if adds else "%r = stablehlo.convert %y : T"
        text = f"""scatter ({region("s32", body)}) {{scatter_dimension_numbers = #stablehlo.scatter<
            update_window_dims = {list(range(rank, len(rows.shape)))}, inserted_window_dims = [0],
            scatter_dims_to_operand_dims = [0], index_vector_dim = {rank}>}}"""
        return self.op(text, [x, indices, rows], x.shape, scattered)

    def index(self) -> Value:
        """Mostly a line in a counter. It may be out of range."""
        pick = self.chance.choice
        if self.is_tidy and self.counters:
            return self.counters[0]
        if not self.counters or self.chance.random() < 0.15:
            if self.chance.random() < 0.5:
                return self.constant(pick([0, 1, 2, 50]))
            return self.binary("remainder", self.compute((), 1), self.constant(pick([4, 45])))
        counter = pick([*self.counters, self.counters[-1]])
        name = pick(["", "", "", "add", "subtract", "multiply", "remainder", "reversed"])
        if name == "reversed":
            return self.binary("subtract", self.constant(ROWS - 1), counter)
        return self.binary(name, counter, self.constant(pick([1, 2, 3]))) if name else counter

    def starts(self, x: Value) -> list[Value]:
        moving = [
            d == 0 or (not self.is_tidy and self.chance.random() < 0.3) for d in range(len(x.shape))
        ]
        return [self.index() if moves else self.constant(0) for moves in moving]

    def read(self, x: Value, shape: Shape) -> Value:
        sizes = (1,) * (len(x.shape) - len(shape)) + shape
        return self.reshape(self.slice(x, self.starts(x), sizes), shape)

    def at_hand(self, shape: Shape) -> Value:
        def holds(x: Value) -> bool:
            pairs = zip(reversed(x.shape), reversed(shape), strict=False)
            return len(x.shape) >= len(shape) and all(have >= need for have, need in pairs)

        found = [x for x in self.visible if holds(x)]
        if not found:
            return self.broadcast(self.at_hand(shape[1:]), shape, 1)
        x = self.chance.choice(found)
        return x if x.shape == shape else self.read(x, shape)

    def joined(self, shape: Shape, make: Callable[[Shape], Value]) -> Value:
        """A concatenation or a pad, of parts from `make`."""
        axis = self.chance.choice([d for d, size in enumerate(shape) if size > 1])
        first = self.chance.choice([1, shape[axis] // 2, shape[axis] - 1])
        rest = shape[axis] - first
        x = make((*shape[:axis], first, *shape[axis + 1 :]))
        if self.chance.random() < 0.6:
            y = make((*shape[:axis], rest, *shape[axis + 1 :]))
            text = f"concatenate {{dimension = {axis}}}"
            return self.op(text, [x, y], shape, lambda *parts: np.concatenate(parts, axis))
        low = self.chance.randint(0, rest)
        edges = [(low, rest - low) if d == axis else (0, 0) for d in range(len(shape))]
        lows, highs = zip(*edges, strict=True)
        text = f"""pad {{{ints("edge_padding_low", lows)}, {ints("edge_padding_high", highs)},
            {ints("interior_padding", [0] * len(shape))}}}"""
        fill = self.compute((), 0)
        return self.op(text, [x, fill], shape, lambda x, c: np.pad(x, edges, constant_values=c))

    def stencil(self, x: Value) -> Value:
        def anywhere() -> list[Value]:
            return [self.constant(self.chance.choice([0, 1, 99])) for _ in x.shape]

        def part(shape: Shape) -> Value:
            return self.slice(x, anywhere(), shape)

        def any_part(shape: Shape) -> Value:
            fits = all(need <= have for need, have in zip(shape, x.shape, strict=True))
            return part(shape) if fits else self.joined(shape, any_part)

        if self.chance.random() < 0.5:
            inside = tuple(size - self.chance.choice([0, 2]) for size in x.shape)
            return self.update(x, self.binary("add", part(inside), part(inside)), anywhere())
        wider = self.joined(tuple(size + 1 for size in x.shape), any_part)
        for_each = [
            self.slice(wider, anywhere(), x.shape) if shifts else self.joined(x.shape, part)
            for shifts in self.chance.choices([False, True], k=3)
        ]
        return self.binary("subtract", self.binary("xor", *for_each[:2]), for_each[2])

    def product(self, shape: Shape, depth: int) -> Value:
        batch = self.chance.randint(0, min(1, len(shape)))
        cut, length = self.chance.randint(batch, len(shape)), self.chance.choice([2, 3, 6])
        x = self.compute((*shape[:cut], length), depth)
        y = self.compute((*shape[:batch], length, *shape[cut:]), depth)
        both, own, other = "abcdef"[:batch], "abcdef"[batch:cut], "abcdef"[cut : len(shape)]
        formula = f"{both}{own}k,{both}k{other}->{both}{own}{other}"
        text = f"""dot_general {{dot_dimension_numbers = #stablehlo.dot<
            lhs_batching_dimensions = {[0] * batch}, rhs_batching_dimensions = {[0] * batch},
            lhs_contracting_dimensions = [{cut}], rhs_contracting_dimensions = [{batch}]>}}"""
        return self.op(text, [x, y], shape, lambda x, y: np.einsum(formula, x, y))

    def compute(self, shape: Shape, depth: int) -> Value:
        """A formula, of at most that depth, in what is visible."""
        pick = self.chance.choice
        kinds = ["binary"] * 4 + ["slice", "slice", "sum", "product", "spread", "turn", "join"]
        kind, depth = pick([*kinds, "iota", "gather", ""]) if depth else "", depth - 1
        axis = self.chance.randint(0, len(shape))
        if kind == "binary":
            x, y = self.compute(shape, depth), self.compute(shape, depth)
            return self.binary(pick(list(BINARY)), x, y)
        if kind == "slice":
            larger = tuple(size + pick([0, 1, 2 * size]) for size in shape) or (5,)
            return self.read(self.compute(larger, depth + pick([0, 1])), shape)
        if kind == "sum":
            x = self.compute((*shape[:axis], pick([2, 3]), *shape[axis:]), depth)
            text = f"reduce ({region('s32', 'add')}) {{{ints('dimensions', [axis])}}}"
            return self.op(text, [x, self.constant(1)], shape, lambda x, c: x.sum(axis) + c)
        if kind == "product":
            return self.product(shape, depth)
        if kind == "spread":
            return self.broadcast(self.compute(shape[axis:], depth), shape, axis)
        if kind == "turn":
            text = f"transpose {{{ints('permutation', range(len(shape))[::-1])}}}"
            return self.op(text, [self.compute(shape[::-1], depth)], shape, np.transpose)
        if kind == "join" and max(shape, default=1) > 1:
            return self.joined(shape, lambda part: self.compute(part, depth))
        if kind == "gather" and shape:
            table, at = self.compute((5, *shape[1:]), depth), self.at_hand(shape[:1])
            at = self.binary("remainder", at, self.constant(7, at.shape))
            text = f"""gather {{{ints("slice_sizes", (1, *shape[1:]))}, dimension_numbers =
                #stablehlo.gather<offset_dims = {list(range(1, len(shape)))},
                collapsed_slice_dims = [0], start_index_map = [0], index_vector_dim = 1>}}"""
            return self.op(text, [table, at], shape, lambda table, at: table[at.clip(0, 4)])
        if kind == "iota" and axis < len(shape):
            text = f"iota {{iota_dimension = {axis}}}"
            return self.op(text, [], shape, lambda: np.indices(shape)[axis])
        return self.index() if kind == "iota" and not shape else self.at_hand(shape)

    def condition(self, shape: Shape) -> Value:
        x = self.compute(shape, 1) if shape else self.index()
        return self.compare(self.chance.choice(list(COMPARISONS)), x, self.constant(3, shape))

    def changed(self, x: Value, depth: int = 2) -> Value:
        """A new version of x. The old one stays visible."""
        pick = self.chance.choice
        kinds = ["update"] * 3 + ["row", "row", "rows", "select", "select", "flat", "back", "sum"]
        kind = pick(kinds[2:5] if self.is_tidy else kinds if depth else kinds[:6])
        if x.shape == GRID and self.chance.random() < 0.6:
            result = self.stencil(x)
        elif not x.shape or self.chance.random() < (0.1 if x.shape[0] == ROWS else 0.6):
            result = self.binary(pick(list(BINARY)), x, self.compute(x.shape, 2))
        elif kind == "update":
            sizes = (pick([1, 1, 2]), *(pick([1, size, size]) for size in x.shape[1:]))
            result = self.update(x, self.compute(sizes, 2), self.starts(x))
        elif kind in ("row", "rows"):
            count = (3,) if kind == "rows" else ()
            at = self.broadcast(self.index(), (*count, 1), 0)
            if count:
                other = self.binary("remainder", self.at_hand(at.shape), self.constant(3, at.shape))
                at = self.binary("add", at, other)
            result = self.scatter(x, at, self.compute(count + x.shape[1:], 2), pick([True, False]))
        elif kind == "select":
            sides = [x, x]
            for side in pick([[0], [1], [0, 0], [1, 1], [0, 1], [0, 0, 1]]):
                sides[side] = self.changed(sides[side], depth - 1)
            where = self.broadcast(self.condition(x.shape[: pick([0, 1, 3])]), x.shape, 0)
            result = self.op("select", [where, *sides], x.shape, np.where)
        elif kind == "flat":
            flat = self.reshape(x, (int(np.prod(x.shape)),))
            result = self.reshape(
                self.update(flat, self.compute((2,), 1), self.starts(flat)), x.shape
            )
        elif kind == "back":
            starts = self.starts(x)
            part = self.changed(self.slice(x, starts, (2, *x.shape[1:])), 0)
            result = self.update(x, part, starts)
        else:
            result = self.binary("add", x, self.changed(self.constant(0, x.shape), 0))
        if self.chance.random() < 0.7:
            self.visible.append(result)
        return result

    def nested(
        self, text: str, shapes: Sequence[Value], run: Callable[[Values], Any]
    ) -> list[Value]:
        results = [self.value(x.shape) for x in shapes]
        self.lines.append(f"{names(results)} = {text} -> ({types(results)})")
        self.steps.append(lambda v: v.update(zip((x.name for x in results), run(v), strict=True)))
        self.visible += results
        return list(results)

    def case(self, state: Sequence[Value], depth: int, turns: int) -> list[Value]:
        index = self.binary("remainder", self.index(), self.constant(3))
        branches = []
        for _ in range(self.chance.choice([2, 2, 3])):
            if self.chance.random() < 0.2:
                handed = [self.changed(state[0], 0), *state[1:]]
                branches.append(Writer(self.chance, self).finish(handed))
                continue
            inner = Writer(self.chance, self)
            branches.append(
                inner.finish(inner.block(state, self.chance.randint(0, 2), depth, turns))
            )
        regions = ", ".join(f"{{\n{text}\n}}" for text, _ in branches)

        def run(values: Values) -> list[Array]:
            chosen = int(values[index.name])
            return branches[chosen if 0 <= chosen < len(branches) else -1][1](values)

        return self.nested(f'"stablehlo.case"({index.name}) ({regions}) : (s32[])', state, run)

    def loop(self, state: Sequence[Value], depth: int, turns: int) -> list[Value]:
        """`turns` is how many times the loops around it run."""
        pick = self.chance.choice
        count = pick([33, ROWS, ROWS, 2] if turns <= 3 else [0, 1, 2, 3] if turns <= ROWS else [1])
        step = pick([1, 1, 1, -1, 2])
        first = pick([0, 0, 1]) if step > 0 else count - 1
        limit = self.constant(first + count * step)
        if self.counters and count < 4 and self.chance.random() < 0.3:
            limit = self.binary("remainder", self.index(), self.constant(3))
        inits = [self.constant(first), *state]
        carried = [self.value(x.shape) for x in inits]
        test, body = Writer(self.chance, self), Writer(self.chance, self)
        if self.chance.random() < 0.7:
            body.visible = [x for x in body.visible if x not in state]
        body.visible += [x for x in carried[1:] if self.chance.random() < 0.7]
        body.counters.append(carried[0])
        nexts = body.block(carried[1:], self.chance.randint(1, 4), depth, turns * max(count, 1))
        test_text, goes_on = test.finish(
            [test.compare("LT" if step > 0 else "GT", carried[0], limit)]
        )
        body_text, turn = body.finish([body.binary("add", carried[0], body.constant(step)), *nexts])
        label = f"^bb0({declared(carried)}):"

        def run(values: Values) -> list[Array]:
            current = [values[x.name] for x in inits]
            while True:
                values.update(zip((x.name for x in carried), current, strict=True))
                if not goes_on(values)[0]:
                    return current
                current = turn(values)

        regions = f"{{\n{label}\n{test_text}\n}}, {{\n{label}\n{body_text}\n}}"
        text = f'"stablehlo.while"({names(inits)}) ({regions}) : ({types(inits)})'
        return self.nested(text, inits, run)[1:]

    def block(self, given: Sequence[Value], length: int, depth: int, turns: int) -> list[Value]:
        state = list(given)
        for _ in range(length):
            i, j = (self.chance.randrange(len(state)) for _ in range(2))
            kind = self.chance.choice(["loop", "case", "case", "swap", *[""] * 5])
            if depth and kind in ("loop", "case"):
                state = (self.loop if kind == "loop" else self.case)(state, depth - 1, turns)
            elif kind == "swap" and state[i].shape == state[j].shape:
                state[i], state[j] = state[j], state[i]
            else:
                state[i] = self.changed(state[i])
        return state


def random_case(seed: int) -> Case:
    chance = random.Random(seed)
    main = Writer(chance)
    state = [main.value(chance.choice(SHAPES)) for _ in range(chance.randint(1, 3))]
    arguments = [*state, main.value((ROWS, 6)), main.value((6, 6))]
    main.visible += arguments
    results = main.block(main.loop(state, 3, 1), chance.randint(0, 1), 1, 1)
    text, run = main.finish(results)
    arrays = [numbers(generator(f"{seed} {x.name}"), "s32", *x.shape, top=99) for x in arguments]
    with np.errstate(over="ignore"):
        expected = run({x.name: array for x, array in zip(arguments, arrays, strict=True)})
    donor = " {jax.buffer_donor = true}" * (seed % 2)
    signature = ", ".join(declared([x]) + donor for x in arguments)
    text = f"func.func @main({signature}) -> ({types(results)}) {{\n{text}\n}}"
    ending = text.rindex("stablehlo.return")
    program = text[:ending] + text[ending:].removeprefix("stablehlo.")
    return Case(f"random loops {seed}.", program, [Run(arrays, expected)])


def all_cases() -> Iterator[Case]:
    first, last = map(int, os.environ.get("LOOP_SEEDS", "0:250").split(":"))
    yield from map(random_case, range(first, last))
