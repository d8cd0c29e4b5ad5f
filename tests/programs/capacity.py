# SPDX-License-Identifier: MIT
"""No valid program fails for want of VMEM.

Seeded random ops, in sizes up to real models', are only compiled. A few of those whose first choice
of blocks does not fit are run too.
"""

import math
from collections.abc import Iterator, Sequence
from functools import partial
from typing import TypeVar

import numpy as np
from cases import Array, Case, Run, generator, ints, numbers, one_op, op_cases

T = TypeVar("T")
RANDOM = generator("capacity")
data = partial(numbers, RANDOM)

# Widths of heads and of layers, counts of tokens, and vocabularies.
SIZES = [1, 2, 7, 8, 9, 64, 128, 320, 576, 768, 1000, 1024, 1152, 2048, 3072, 4096, 8192, 14336]
SIZES += [16384, 28672, 32000, 50257, 128256, 256000]
MOST_ELEMENTS = 2**37

HALVES, FLOATS = ["bf16", "f16"], ["bf16", "f16", "f32", "f64"]
# The operands' type, and the result's.
PRODUCT_TYPES = [
    *((operand, result) for operand in FLOATS for result in FLOATS),
    *((half, half) for half in 3 * HALVES),
    *((f"i{bits}", f"i{wide}") for bits in (8, 16, 32, 64) for wide in (8, 32, 64) if wide >= bits),
    *((name, name) for name in ("i1", "ui8", "complex<f32>", "complex<f64>")),
    ("i8", "f32"),
]


def pick(items: Sequence[T]) -> T:
    return items[RANDOM.integers(len(items))]


def size() -> int:
    return pick(SIZES) if RANDOM.integers(4) else int(2 ** RANDOM.uniform(0, 18))


def shuffled(letters: str) -> str:
    return "".join(RANDOM.permutation(list(letters)))


def tensor(element: str, letters: str, sizes: dict[str, int], dynamic: str = "") -> str:
    """The dimension that `dynamic` names has its size as a bound."""
    shape = "".join("?x" if letter in dynamic else f"{sizes[letter]}x" for letter in letters)
    bounds = ", ".join(str(sizes[letter]) if letter in dynamic else "?" for letter in letters)
    encoding = f", #stablehlo.bounds<{bounds}>" if "?" in shape else ""
    return f"tensor<{shape}{element}{encoding}>"


def fits(sizes: dict[str, int], *arrays: str) -> bool:
    return all(math.prod(sizes[letter] for letter in each) <= MOST_ELEMENTS for each in arrays)


def places(letters: str, wanted: str) -> list[int]:
    return [letters.index(letter) for letter in wanted]


def product() -> str | None:
    batch, m, k, n = (pick([each[:1], each[:1], each, ""]) for each in ("ab", "mo", "kl", "np"))
    sizes = {letter: size() for letter in "mkn"} | {x: pick([1, 3, 8, 32, 128]) for x in "abolp"}
    left, right = shuffled(batch + m + k), shuffled(batch + k + n)
    result = batch + "".join(letter for letter in left + right if letter in m + n)
    if not fits(sizes, left, right, result):
        return None
    operand, element = pick(PRODUCT_TYPES)
    typed = partial(tensor, sizes=sizes, dynamic=pick(["", "", "", "m", "k"]))
    return one_op(
        f"""dot_general {{dot_dimension_numbers = #stablehlo.dot<
            lhs_batching_dimensions = {places(left, batch)},
            rhs_batching_dimensions = {places(right, batch)},
            lhs_contracting_dimensions = {places(left, k)},
            rhs_contracting_dimensions = {places(right, k)}>}}""",
        [typed(operand, left), typed(operand, right)],
        [typed(element, result)],
    )


def convolution() -> str | None:
    """A kernel as large as the image, with the batch as its features, is a kernel's gradient."""
    spatial = "012"[: RANDOM.integers(1, 4)]
    groups = pick([1, 1, 1, 4, 64])
    image = {d: pick([3, 7, 14, 56, 224, 1024]) for d in spatial}
    taps = {d: pick([1, 3, image[d] - 2, image[d]]) for d in spatial}
    batch, features, outputs = (pick(SIZES[:17]) for _ in range(3))
    arrays = [
        (shuffled("bf" + spatial), image | {"b": batch, "f": features * groups}),
        (shuffled("io" + spatial), taps | {"i": features, "o": outputs * groups}),
        (
            shuffled("bf" + spatial),
            {d: image[d] - taps[d] + 1 for d in spatial} | {"b": batch, "f": outputs * groups},
        ),
    ]
    windows = math.prod(taps.values()) * features * math.prod(arrays[2][1].values()) // outputs
    if windows > MOST_ELEMENTS or not all(fits(sizes, letters) for letters, sizes in arrays):
        return None
    operand, element = pick(PRODUCT_TYPES)
    orders = [f"[{', '.join(letters)}]" for letters, _ in arrays]
    return one_op(
        f"""convolution {{dimension_numbers = #stablehlo.conv<{orders[0]}x{orders[1]}->{orders[2]}>,
            feature_group_count = {groups} : i64, batch_group_count = 1 : i64}}""",
        [tensor(operand, *array) for array in arrays[:2]],
        [tensor(element, *arrays[2])],
    )


def reducer(element: str, count: int, padding: int) -> str:
    """A region that sums so many arrays, after so many negations, which must be even."""
    arguments = ", ".join(f"%{side}{i}: T" for side in "xy" for i in range(count))
    lines = [f"%n{i + 1} = stablehlo.negate {f'%n{i}' if i else '%x0'} : T" for i in range(padding)]
    firsts = [f"%n{padding}" if padding else "%x0", *(f"%x{i}" for i in range(1, count))]
    lines += [f"%r{i} = stablehlo.add {x}, %y{i} : T" for i, x in enumerate(firsts)]
    results = ", ".join(f"%r{i}" for i in range(count))
    lines.append(f"stablehlo.return {results} : {', '.join(count * 'T')}")
    return "\n".join([f"{{ ^bb0({arguments}):", *lines, "}"]).replace("T", f"tensor<{element}>")


def reduction(count: int, padding: int) -> str | None:
    letters = shuffled(pick(["k", "mk", "mkn", "mkl"]))
    sizes = {letter: size() for letter in letters}
    if not fits(sizes, letters):
        return None
    element, reduced = pick([*FLOATS, "i8", "i64"]), [x for x in letters if x in "kl"]
    kept = "".join(letter for letter in letters if letter not in reduced)
    return one_op(
        f"""reduce ({reducer(element, count, padding)})
            {{{ints("dimensions", places(letters, "".join(reduced)))}}}""",
        count * [tensor(element, letters, sizes)] + count * [f"tensor<{element}>"],
        count * [tensor(element, kept, sizes)],
    )


def random_programs() -> Iterator[Case]:
    programs = [product() for _ in range(1500)] + [convolution() for _ in range(600)]
    programs += [reduction(pick([1, 1, 2, 5, 40]), pick([0, 0, 2, 60])) for _ in range(300)]
    for count, padding in 3 * [(300, 0), (2, 1000), (1500, 0), (1, 12_000)]:
        programs.append(reduction(count, padding))
    for number, program in enumerate(programs):
        if program:
            yield Case(f"random op {number}", program)


def sums_of_columns(count: int, *arrays: Array) -> list[Array]:
    return [array.sum(0) for array in arrays[:count]]


def over_five_dimensions(a: Array, b: Array) -> Array:
    return np.tensordot(a.astype("f"), b.astype("f"), ([5, 4, 3, 2, 1], range(5))).astype(a.dtype)


def programs_that_run() -> Iterator[Case]:
    # Short dimensions make short blocks of k, and so a tree of them, at little cost.
    for element, m in (("f16", 2304), ("f64", 1152)):
        yield from op_cases(
            f"a tree of large blocks in {element}",
            """dot_general {dot_dimension_numbers = #stablehlo.dot<
                lhs_contracting_dimensions = [1, 2, 3, 4, 5],
                rhs_contracting_dimensions = [4, 3, 2, 1, 0]>}""",
            over_five_dimensions,
            [data(element, m, 65, 2, 2, 2, 2, top=1), data(element, 2, 2, 2, 2, 65, 1024, top=1)],
        )
    for count, padding, rows in ((60, 0, 3000), (2, 1000, 3000), (1, 3000, 37)):
        arguments = count * [data("f64", rows, 3)] + count * [np.array(0.0)]
        yield from op_cases(
            f"{count} sums after {padding} ops",
            f"reduce ({reducer('f64', count, padding)}) {{{ints('dimensions', [0])}}}",
            partial(sums_of_columns, count),
            arguments,
        )


def long_formula() -> Case:
    """Its scalars are many, but few are needed at once."""
    count = 530_000
    lines = "\n".join(f"%{i + 1} = stablehlo.add %{i}, %y : !s" for i in range(count))
    program = f"""!s = s32[] func.func @main(%0: !s, %y: !s) -> !s {{
        {lines} return %{count} : !s }}"""
    x, y, total = (np.array(value, "int32") for value in (5, 3, 5 + 3 * count))
    return Case("a long formula", program, [Run([x, y], [total])])


def many_live_scalars() -> Case:
    """A loop carries far more scalars than there are registers, and hands each on to the next."""
    count, turns = 600, 7
    names = range(count)
    firsts = "\n".join(
        f"%c{i} = stablehlo.constant dense<{i}> : !s %f{i} = stablehlo.multiply %x, %c{i} : !s"
        for i in names
    )
    nexts = "\n".join(f"%n{i} = stablehlo.add %v{(i + 1) % count}, %turn : !s" for i in names)
    hashes = "\n".join(
        f"%m{i} = stablehlo.multiply {f'%h{i - 1}' if i else '%c0'}, %c3 : !s "
        f"%h{i} = stablehlo.add %m{i}, %r#{i + 1} : !s"
        for i in names
    )
    types = ", ".join((count + 1) * ["!s"])
    program = f"""!s = s32[] func.func @main(%x: !s, %turns: !s) -> !s {{ {firsts}
        %r:{count + 1} = stablehlo.while(%turn = %c0, {", ".join(f"%v{i} = %f{i}" for i in names)})
            : {types}
        cond {{ %more = stablehlo.compare LT, %turn, %turns : (!s, !s) -> pred[]
            stablehlo.return %more : pred[] }}
        do {{ {nexts} %next = stablehlo.add %turn, %c1 : !s
            stablehlo.return %next, {", ".join(f"%n{i}" for i in names)} : {types} }}
        {hashes} return %h{count - 1} : !s }}"""
    total = 0
    for i in names:
        total = (3 * total + 3 * ((i + turns) % count) + sum(range(turns))) % 2**32
    arguments = [np.array(value, "int32") for value in (3, turns)]
    run = Run(arguments, [np.array(total, "uint32").view("int32")])
    return Case("many live scalars", program, [run])


def all_cases() -> Iterator[Case]:
    yield from random_programs()
    yield from programs_that_run()
    yield long_formula()
    yield many_live_scalars()
