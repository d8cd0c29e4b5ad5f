# SPDX-License-Identifier: MIT
"""Fourier transforms, triangular solves, Cholesky factors and batch normalisation."""

from collections.abc import Iterator
from functools import partial
from itertools import product

import numpy as np
from cases import TYPES, Array, Case, Run, generator, ints, op_cases

RANDOM = generator("linear_algebra")


def normal(element: str, *shape: int) -> Array:
    values = RANDOM.normal(size=shape) + (1j * RANDOM.normal(size=shape) if "c" in element else 0)
    return np.asarray(values).astype(TYPES[element][0])


def epsilon(element: str) -> float:
    return float(np.finfo(TYPES[element][0]).eps)


def fft(kind: str, lengths: tuple[int, ...], x: Array) -> Array:
    function = getattr(np.fft, f"{kind.lower()}n")
    result: Array = function(x, lengths, range(-len(lengths), 0))
    part = np.finfo(x.dtype).dtype
    return result.astype(part if kind == "IRFFT" else np.result_type(part, np.complex64))


def transforms() -> Iterator[Case]:
    # One factor, several, a prime above the largest factor, such a prime times others, and lengths
    # that are taken as a matrix.
    lengths = [
        (1,),
        (2,),
        (7,),
        (64,),
        (100,),
        (251,),
        (257,),
        (2 * 263,),
        (8192,),
        (2 * 3 * 5 * 7 * 11,),
        (3**7,),
        (5, 6),
        (3, 4, 9),
        (20, 36),
    ]
    for number, (kind, length) in enumerate(product(("FFT", "IFFT", "RFFT", "IRFFT"), lengths)):
        real, whole = ("f64", "c128") if number % 3 == 0 else ("f32", "c64")
        shape = (*length[:-1], length[-1] // 2 + 1) if kind == "IRFFT" else length
        size = float(np.prod(length)) ** (-0.5 if kind[0] == "I" else 0.5)
        batches: list[tuple[int, ...]] = [(2,) * (number % 2)]
        if length in ((100,), (257,)):
            batches = [(2,), (37,), (0,)]
        yield from op_cases(
            f"{kind} of length {length} in {real}",
            f"fft {{fft_type = #stablehlo<fft_type {kind}>, {ints('fft_length', length)}}}",
            partial(fft, kind, length),
            *([normal(real if kind == "RFFT" else whole, *batch, *shape)] for batch in batches),
            tolerance=30 * epsilon(real) * size,
        )


def real_image() -> Case:
    program = """func.func @main(%x: f32[<=3,33,40]) -> c64[<=3,33,40] {
      %z = stablehlo.convert %x : (f32[<=3,33,40]) -> c64[<=3,33,40]
      %y = stablehlo.fft %z, type = FFT, length = [33, 40] : (c64[<=3,33,40]) -> c64[<=3,33,40]
      return %y : c64[<=3,33,40]
    }"""
    x = normal("f32", 2, 33, 40)
    runs = [Run([x], [fft("FFT", (33, 40), x)])]
    return Case("FFT of a real image", program, runs, tolerance=1000 * epsilon("f32"))


def adjoint(x: Array) -> Array:
    return x.swapaxes(-1, -2).conj()


def only_triangle(a: Array, lower: bool) -> Array:
    """The other triangle must never be read."""
    kept = np.tri(a.shape[-1], dtype=bool)
    return np.where(kept if lower else kept.T, a, np.nan).astype(a.dtype)


def solve(left: bool, unit: bool, form: str, a: Array, b: Array) -> Array:
    a = np.nan_to_num(a).astype(np.result_type(a, np.float64))
    a = np.where(np.eye(a.shape[-1], dtype=bool), 1, a) if unit else a
    a = {"NO_TRANSPOSE": a, "TRANSPOSE": a.swapaxes(-1, -2), "ADJOINT": adjoint(a)}[form]
    x = np.linalg.solve(a, b) if left else adjoint(np.linalg.solve(adjoint(a), adjoint(b)))
    return np.asarray(x, b.dtype)


def solves() -> Iterator[Case]:
    flags, forms = (True, False), ("NO_TRANSPOSE", "TRANSPOSE", "ADJOINT")
    for number, (left, lower, form) in enumerate(product(flags, flags, forms)):
        element, unit = ("f32", "c64", "c128", "f64")[number % 4], number % 5 == 0
        runs = []
        shapes = [(2, 70, 3), (1, 1, 1), (11, 32, 5), (2, 0, 2), (1, 290, 100)]
        for batch, n, m in shapes[: 5 if number % 3 else 1] if number % 6 else [(9, 6, 7)]:
            a = normal(element, batch, n, n) / max(n, 4) + 2 * np.eye(n, dtype=np.float32)
            b = normal(element, batch, *((n, m) if left else (m, n)))
            runs.append([only_triangle(a, lower), b])
        attributes = f"left_side = {left}, lower = {lower}, unit_diagonal = {unit}".lower()
        yield from op_cases(
            f"solve {element} with {attributes}, {form}",
            f"triangular_solve {{{attributes}, transpose_a = #stablehlo<transpose {form}>}}",
            partial(solve, left, unit, form),
            *runs,
            tolerance=30 * epsilon(element),
        )


def cholesky(lower: bool, a: Array) -> Array:
    half = np.nan_to_num(a if lower else adjoint(a)).astype(np.result_type(a, np.float64))
    factor = np.linalg.cholesky(half + adjoint(np.tril(half, -1)))
    return (factor if lower else adjoint(factor)).astype(a.dtype)


def factors() -> Iterator[Case]:
    for element, lower in (("f32", True), ("f64", False), ("c64", False), ("c128", True)):
        runs = []
        for batch, n in ((2, 75), (1, 1), (9, 32), (1, 33), (2, 0), (1, 250)):
            x = normal(element, batch, n, n)
            a = x @ adjoint(x) / max(n, 1) + np.eye(n, dtype=np.float32)
            runs.append([only_triangle((a + adjoint(a)) / 2, lower)])
        yield from op_cases(
            f"cholesky of {element}",
            f"cholesky {{lower = {str(lower).lower()}}}",
            partial(cholesky, lower),
            *runs,
            tolerance=30 * epsilon(element),
        )
    yield from op_cases(
        "cholesky of a matrix that is not positive definite, beside one that is",
        "cholesky {lower = true}",
        lambda _: np.array([[[np.nan] * 2] * 2, [[2, 0], [1, 3]]], np.float32),
        [np.array([[[1, 2], [2, 1]], [[4, 2], [2, 10]]], np.float32)],
        tolerance=1e-6,
    )
    for batch, n in ((21, 5), (2, 300)):
        a = np.stack([np.eye(n, dtype=np.float32)] * batch)
        expected = a.copy()
        a[1, n // 2, n // 2], expected[1] = -1, np.nan
        yield from op_cases(
            f"cholesky of {batch} matrices of size {n}, of which one has a negative pivot",
            "cholesky {lower = true}",
            lambda _, expected=expected: expected,
            [a],
        )


def normalisations() -> Iterator[Case]:
    """Features are the middle dimension of three."""

    def inference(x: Array, scale: Array, offset: Array, mean: Array, variance: Array) -> Array:
        y: Array = (x - mean[:, None]) * (scale / np.sqrt(variance + 0.5))[:, None] + offset[
            :, None
        ]
        return y

    def training(x: Array, scale: Array, offset: Array) -> tuple[Array, ...]:
        mean, variance = x.mean((0, 2)), x.var((0, 2))
        return inference(x, scale, offset, mean, variance), mean, variance

    def grad(x: Array, scale: Array, _mean: Array, _variance: Array, g: Array) -> list[Array]:
        """By differences, through the training op."""

        def loss(*point: Array) -> float:
            return float((training(*point)[0] * g).sum())

        point, gradients = [x, scale, np.zeros_like(scale)], []
        for which, value in enumerate(point):
            gradients.append(np.zeros_like(value))
            for index, sign in product(np.ndindex(value.shape), (1, -1)):
                moved = value.copy()
                moved[index] += sign * 1e-5
                gradients[-1][index] += (
                    sign * loss(*point[:which], moved, *point[which + 1 :]) / 2e-5
                )
        return gradients

    attributes = "{epsilon = 0.5 : f32, feature_index = 1 : i64}"
    batches = [normal("f64", *shape) for shape in ((4, 3, 5), (1, 2, 9))]
    given = [(x, normal("f64", x.shape[1]), x.mean((0, 2)), x.var((0, 2))) for x in batches]
    for op, reference, runs in (
        ("inference", inference, [[x, s, 2 * s, mean, v] for x, s, mean, v in given]),
        ("training", training, [[x, s, 2 * s] for x, s, _, _ in given]),
        ("grad", grad, [[*values, normal("f64", *values[0].shape)] for values in given]),
    ):
        name = f"batch_norm_{op}"
        yield from op_cases(name, f"{name} {attributes}", reference, *runs, tolerance=1e-7)


def all_cases() -> Iterator[Case]:
    yield from transforms()
    yield real_image()
    yield from solves()
    yield from factors()
    yield from normalisations()
